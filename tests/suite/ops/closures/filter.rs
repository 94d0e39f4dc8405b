//! Filters.

use crate::fixtures::random_layouts::{Layout::*, Placed, assert_same, padded};
use cuda_safe::{
    Buffer, Matrix, Scalar, Vector, bf16,
    ops::{self, Atomic, Grid, Index, Table},
};
use cuda_safe_tests::{Outcome, Random, assert_refused, on_both, on_gpu, stream};

on_both!(
    elements_are_kept_in_row_major_order_from_any_layout,
    an_output_keeps_its_rest_and_may_be_too_short,
    a_count_stays_on_the_device_in_a_graph,
    what_does_not_fit_is_refused
);
on_gpu!(any_share_of_many_elements_is_kept);

fn elements_are_kept_in_row_major_order_from_any_layout() -> Outcome {
    let (stream, random) = (stream(), &mut Random(44));
    let cases: [(&[usize], _); 7] = [
        (&[1], Dense),
        (&[0, 3], Dense),
        (&[1025], Wild),
        (&[40, 50], Backwards),
        (&[3, 9, 2, 40], Wild),
        (&[270_001], Dense),
        (&[3, 90_000], Wild),
    ];
    for (shape, layout) in cases {
        let x = Placed::new(&stream, padded(shape), layout, random, |random| random.bits() as i32)?;
        let (positions, values): (Vec<u32>, Vec<i32>) = (0..).zip(x.before()).filter(|(_, x)| x % 3 != 0).unzip();
        assert_same(&ops::filter_new(&stream, x.view(), |x| ((x % 3).ne(0), x))?.to_vec(&stream)?, &values, shape);
        let found: Vector<u32> = ops::indices_where_new(&stream, x.view(), |x| (x % 3).ne(0))?;
        assert_same(&found.to_vec(&stream)?, &positions, shape);
    }
    Ok(())
}

fn any_share_of_many_elements_is_kept() -> Outcome {
    let (stream, len) = (stream(), 50_000_001);
    for step in [1, 2, 1000, len as i64] {
        let kept = ops::filter_new(&stream, Grid([len]), |[at]| ((at % step).eq(0), at.cast::<u32>()))?;
        let is_right: bool =
            ops::reduce_to_host(&stream, ops::All, (&kept, Index), |(kept, [at])| kept.cast::<i64>().eq(at * step))?;
        assert!(is_right && kept.len() == len.div_ceil(step as usize), "{step}");
    }
    Ok(())
}

fn an_output_keeps_its_rest_and_may_be_too_short() -> Outcome {
    let stream = stream();
    let (mut all, mut halves) = (Buffer::full(&stream, 12, -1i64)?, Buffer::<bf16>::zeros(&stream, 5)?);
    let (mut count, mut visits) = (Scalar::<u16>::zero(&stream)?, Buffer::<u32>::zeros(&stream, 1)?);
    let outputs = (all.as_view_mut().reversed().step_by(2)?, halves.slice_mut(1..3)?);
    ops::filter(&stream, (Grid([2, 2000]), Atomic(&mut visits)), outputs, &mut count, |([row, col], visits)| {
        visits.or_skip([0]).add(1);
        ((col % 1500).eq(7), (10_000 * row + col, row.cast::<f32>() + 0.5))
    })?;
    assert_eq!((count.to_host(&stream)?, visits.to_vec(&stream)?), (4, vec![4000]));
    assert_eq!(all.to_vec(&stream)?, [-1, -1, -1, -1, -1, 11_507, -1, 10_007, -1, 1507, -1, 7]);
    assert_eq!(halves.to_vec(&stream)?, [0.0, 0.5, 0.5, 0.0, 0.0].map(bf16::from_f32));

    let nothing = Buffer::<i64>::zeros(&stream, 0)?;
    ops::filter(&stream, (&nothing, Table(&nothing)), &mut all, &mut count, |(at, table)| {
        (table.clamped([at]).gt(0), at)
    })?;
    assert_eq!(count.to_host(&stream)?, 0);
    Ok(())
}

fn a_count_stays_on_the_device_in_a_graph() -> Outcome {
    let stream = stream();
    let (mut limit, mut count) = (Scalar::<i64>::zero(&stream)?, Scalar::<u32>::zero(&stream)?);
    let (mut kept, mut sum) = (Buffer::<u32>::zeros(&stream, 3000)?, Scalar::<u32>::zero(&stream)?);
    let (graph, ()) = stream.capture(|| {
        assert_refused(ops::filter_new(&stream, &kept, |x| (x.gt(0), x)), &["filter_new", "`filter`"]);
        ops::indices_where(&stream, (Grid([3000]), &limit), &mut kept, &mut count, |([at], limit)| at.ge(limit))?;
        ops::reduce(&stream, ops::Sum, .., (&kept, Index, &count), &mut sum, |(x, [at], count)| {
            at.lt(count.cast::<i64>()).select(x, 0)
        })
    })?;
    for from in [0, 2990, 3000] {
        ops::fill(&stream, i64::from(from), &mut limit)?;
        graph.replay(&stream)?;
        assert_eq!(sum.to_host(&stream)?, (from..3000).sum::<u32>());
    }
    Ok(())
}

fn what_does_not_fit_is_refused() -> Outcome {
    let stream = stream();
    let (x, mut out, mut count) =
        (Buffer::<f32>::zeros(&stream, 256)?, Matrix::<f32>::zeros(&stream, 2, 2)?, Scalar::<u8>::zero(&stream)?);
    assert_refused(
        ops::filter(&stream, &x, &mut out, &mut count, |x| (x.gt(0.0), x)),
        &["filter", "output 0 is 2x2", "vector"],
    );
    assert_refused(ops::filter(&stream, &x, out.row_mut(0)?, &mut count, |x| (x.gt(0.0), x)), &["256 elements", "u8"]);
    assert_refused(
        ops::indices_where_new::<i8, 1, _, _>(&stream, &x, |x| x.gt(0.0)),
        &["indices_where_new", "255", "i8"],
    );
    Ok(())
}
