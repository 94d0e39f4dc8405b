//! Distinct elements, and reductions by key and by offsets.

use super::reference::{Key, compare, for_all_keys, order_of, patterns, picked};
use crate::fixtures::random_layouts::{Layout::*, Placed, assert_same, padded};
use cuda_safe::{
    Bool, Buffer, Matrix, Scalar, Stream, bf16,
    ops::{self, Any, Ascending, Custom, Discard, Grid, Max, Min, Prod, Sum, Unique},
};
use cuda_safe_tests::{Outcome, Random, assert_refused, on_both, on_gpu, stream};

on_both!(
    distinct_elements_come_with_counts_and_an_inverse,
    a_graph_finds_distinct_elements_in_any_layout,
    segments_of_any_length_are_reduced,
    each_reduction_has_its_identity,
    bad_offsets_are_reported,
    runs_of_keys_are_reduced,
);
on_gpu!(every_type_has_distinct_elements, a_long_run_is_summed_accurately_and_always_alike);

fn check_unique<T: Key>(stream: &Stream, lengths: &[usize]) -> Outcome {
    for host in lengths.iter().map(|&len| patterns::<T>(&mut Random(41), len)[0].clone()) {
        let Unique { values, counts, inverse, .. } =
            ops::unique_new::<usize, _, 1>(stream, &Buffer::from_slice(stream, &host)?)?;
        let (values, sorted) = (values.to_vec(stream)?, picked(&host, &order_of(Ascending, &host)));
        let lengths = Vec::from_iter(sorted.chunk_by(|&a, &b| compare(Ascending, a, b).is_eq()).map(<[T]>::len));
        assert_same(&counts.to_vec(stream)?, &lengths, host.len());
        assert!(values.len() == lengths.len() && values.is_sorted_by(|&a, &b| compare(Ascending, a, b).is_lt()));
        assert!(
            picked(&values, &inverse.to_vec(stream)?)
                .iter()
                .zip(&host)
                .all(|(&a, &b)| compare(Ascending, a, b).is_eq())
        );
    }
    Ok(())
}

fn distinct_elements_come_with_counts_and_an_inverse() -> Outcome {
    check_unique::<f32>(&stream(), &[0, 1, 5000])
}

fn every_type_has_distinct_elements() -> Outcome {
    for_all_keys!(check_unique(&stream(), &[300_001]));
    Ok(())
}

fn a_graph_finds_distinct_elements_in_any_layout() -> Outcome {
    let (stream, random, shape) = (stream(), &mut Random(42), padded(&[4, 9, 3]));
    let x = Placed::new(&stream, shape, Wild, random, |random| 10 * random.below(5) as i32)?;
    let mut inverse = Placed::new(&stream, shape, Wild, random, |_| 99u8)?;
    let (mut distinct, mut few, mut counts) =
        (Buffer::full(&stream, 6, -1)?, Buffer::zeros(&stream, 2)?, Buffer::<u8>::zeros(&stream, 2)?);
    let mut len = Scalar::<u8>::zero(&stream)?;
    let (graph, ()) = stream.capture(|| {
        assert_refused(ops::unique_new::<u32, _, 8>(&stream, x.view()), &["unique_new", "`unique`"]);
        ops::unique(&stream, x.view(), (&mut distinct, Discard, inverse.view_mut()), &mut len)?;
        ops::unique(&stream, x.view(), (&mut few, &mut counts, Discard), &mut len)
    })?;
    (0..2).try_for_each(|_| graph.replay(&stream))?;
    assert_eq!(
        (distinct.to_vec(&stream)?, few.to_vec(&stream)?, len.to_host(&stream)?),
        (vec![0, 10, 20, 30, 40, -1], vec![0, 10], 5)
    );
    assert_eq!(
        counts.to_vec(&stream)?,
        [0, 10].map(|value| x.before().iter().filter(|&&each| each == value).count() as u8)
    );
    assert_eq!(inverse.after(&stream)?, Vec::from_iter(x.before().iter().map(|value| (value / 10) as u8)));
    assert_refused(
        ops::unique(&stream, x.view(), (&mut distinct, &mut counts, Discard), &mut len),
        &["6 distinct", "2 counts"],
    );
    assert_refused(
        ops::unique(&stream, &Buffer::<i32>::zeros(&stream, 256)?, (&mut few, Discard, Discard), &mut len),
        &["256", "u8"],
    );
    Ok(())
}

fn segments_of_any_length_are_reduced() -> Outcome {
    let (stream, random, len) = (stream(), &mut Random(43), 30_000);
    let host = Vec::from_iter((0..3 * len).map(|_| random.bits() as i32));
    let mut ends = Vec::from_iter((0..200).map(|_| 5 + random.below(400) as u32).chain([25_000, 25_000, 29_990]));
    ends.sort();
    let (x, offsets) = (Matrix::from_row_major(&stream, 3, len, &host)?, Buffer::from_slice(&stream, &ends)?);
    let mut out = Matrix::<i32>::zeros(&stream, 3, ends.len() - 1)?;
    ops::reduce_segments(&stream, Sum, &offsets, x.t(), out.t_mut(), |x| x ^ 5)?.check(&stream)?;
    let sum = |line: &[i32], ends: &[u32]| {
        line[ends[0] as usize..ends[1] as usize].iter().fold(0i32, |sum, x| sum.wrapping_add(x ^ 5))
    };
    let wanted = host.chunks(len).flat_map(|line| ends.windows(2).map(move |ends| sum(line, ends)));
    assert_same(&out.to_vec(&stream)?, &Vec::from_iter(wanted), len);
    Ok(())
}

fn each_reduction_has_its_identity() -> Outcome {
    let stream = stream();
    let (x, offsets) = (Buffer::from_slice(&stream, &[2i8, -3, 4])?, Buffer::from_slice(&stream, &[0, 0, 3])?);
    macro_rules! reduced {
        ($reduction:expr, $type:ty) => {{
            let mut out = Buffer::<$type>::zeros(&stream, 2)?;
            ops::reduce_segments(&stream, $reduction, &offsets, &x, &mut out, |x| x.cast())?.check(&stream)?;
            out.to_vec(&stream)?
        }};
    }
    assert_eq!(reduced!(Prod, i64), [1, -24]);
    assert_eq!(reduced!(Min, i16), [i16::MAX, -3]);
    assert_eq!(reduced!(Max, i64), [i64::MIN, 4]);
    assert_eq!(reduced!(Min, u8), [255, 2]);
    assert_eq!(reduced!(Max, bf16), [bf16::NEG_INFINITY, bf16::from_f32(4.0)]);
    assert_eq!(reduced!(Any, Bool), [false, true].map(Bool::from));
    let first_that_is_not_0 = Custom::new(0i32, |left, right| left.ne(0).select(left, right));
    assert_eq!(reduced!(first_that_is_not_0, i32), [0, 2]);
    Ok(())
}

fn bad_offsets_are_reported() -> Outcome {
    let stream = stream();
    let (x, mut out) = (Buffer::full(&stream, 5, 1)?, Buffer::<i32>::zeros(&stream, 2)?);
    for (offsets, bad) in
        [([0, 6, 7], "[1]"), ([-1, 2, 5], "[0]"), ([0, 4, 3], "[2]"), ([0, i64::MAX, i64::MIN], "[1]")]
    {
        let status = ops::reduce_segments(&stream, Sum, &Buffer::from_slice(&stream, &offsets)?, &x, &mut out, |x| x)?;
        assert_refused(status.check(&stream), &["reduce_segments", bad, "0..=5"]);
    }
    assert_refused(ops::reduce_segments(&stream, Sum, &x, &x, &mut out, |x| x), &["5 offsets", "of length 4"]);
    ops::reduce_segments(&stream, Sum, &Buffer::<u8>::zeros(&stream, 3)?, x.slice(..0)?, &mut out, |x| x)?
        .check(&stream)?;
    assert_eq!(out.to_vec(&stream)?, [0, 0]);
    Ok(())
}

fn runs_of_keys_are_reduced() -> Outcome {
    let stream = stream();
    let keys = Buffer::from_slice(&stream, &[7.0, 7.0, f32::NAN, f32::NAN, 0.0, -0.0, 7.0])?;
    let x = Matrix::<i32>::from_fn(&stream, [7, 2], |[row, col]| (row * (1 + 9 * col)).cast())?;
    let (names, sums) = ops::reduce_by_key_new(&stream, Sum, &keys, &x, |x| x)?;
    assert_eq!(
        (format!("{:?}", names.to_vec(&stream)?), sums.to_vec(&stream)?),
        ("[7.0, NaN, 0.0, 7.0]".into(), vec![1, 10, 5, 50, 9, 90, 6, 60])
    );
    assert!(ops::reduce_by_key_new(&stream, Sum, keys.slice(..0)?, x.block(..0, ..)?, |x| x)?.1.is_empty());

    let mut len = Scalar::<u32>::zero(&stream)?;
    for wanted in [&[2, 2][..], &[2, 2, 2, 1, 0]] {
        let (mut names, mut counts) = (Buffer::zeros(&stream, wanted.len())?, Buffer::full(&stream, wanted.len(), 9)?);
        let count = || {
            ops::reduce_by_key(&stream, Sum, &keys, Grid([7]), (&mut names, &mut counts), &mut len, |[at]| {
                at.constant(1)
            })
        };
        stream.capture(count)?.0.replay(&stream)?;
        assert_eq!((&counts.to_vec(&stream)?[..], len.to_host(&stream)?), (wanted, 4));
    }
    assert_refused(
        ops::reduce_by_key_new(&stream, Sum, &keys, x.t(), |x| x),
        &["reduce_by_key_new", "7 keys", "size 2"],
    );
    Ok(())
}

fn a_long_run_is_summed_accurately_and_always_alike() -> Outcome {
    let (stream, len) = (stream(), 40_000_000);
    let keys = Buffer::<u8>::from_fn(&stream, len, |at| at.gt(2).cast())?;
    let sums = || {
        ops::reduce_by_key_new(&stream, Sum, &keys, Grid([len]), |[at]| (at % 3).cast::<f32>() * 0.1)?.1.to_vec(&stream)
    };
    let first = sums()?;
    assert!((first[1] / 4e6 - 1.0).abs() < 1e-5, "{first:?}");
    assert!((0..5).all(|_| sums().is_ok_and(|again| again == first)));
    Ok(())
}
