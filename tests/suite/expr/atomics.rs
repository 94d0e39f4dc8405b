//! Writes at computed indices.

use crate::fixtures::random_layouts::assert_same;
use cuda_safe::{
    Bool, Buffer, Matrix, Scalar, bf16, c64, expr,
    ops::{self, Atomic, Grid, Skip, Sum, Table},
};
use cuda_safe_tests::{Outcome, Random, assert_refused, on_both, stream};

on_both!(
    every_type_has_its_operations,
    old_values_hand_out_each_ticket_once,
    a_hash_set_is_built_with_compare_exchange,
    floats_keep_nan_and_subnormal_numbers,
    each_policy_keeps_a_write_inside,
    any_type_is_loaded_and_stored,
    the_two_parts_of_a_complex_number_stay_together,
    an_effect_runs_once_in_every_kind_of_call,
    counts_are_exact_for_any_distribution
);

fn every_type_has_its_operations() -> Outcome {
    let stream = stream();
    macro_rules! check {
        ($($t:ty),*) => {$(
            let mut x = Buffer::from_slice(&stream, &[50 as $t; 7])?;
            let olds = ops::map_new(&stream, (Grid([1]), Atomic(&mut x)), |(_, x)| {
                let at = |index: usize| x.or_skip([index]);
                let olds = [at(0).add(3 as $t), at(1).min(7 as $t), at(2).max(-1i8 as $t), at(3).swap(9 as $t), at(4).load()];
                olds.iter().sum::<expr::Value<'_, $t>>() + at(5).compare_exchange(50 as $t, 1 as $t) + at(6).compare_exchange(2 as $t, 1 as $t)
            })?;
            let greatest = if -1i8 as $t > 50 as $t { -1i8 as $t } else { 50 as $t };
            assert_eq!(x.to_vec(&stream)?, [53 as $t, 7 as $t, greatest, 9 as $t, 50 as $t, 1 as $t, 50 as $t]);
            assert_eq!(olds.to_vec(&stream)?, [350 as $t]);
        )*};
    }
    check!(i32, u32, i64, u64, f32, f64);
    Ok(())
}

fn old_values_hand_out_each_ticket_once() -> Outcome {
    let (stream, len) = (stream(), 300_001);
    let (mut kept, mut count) = (Buffer::<i64>::zeros(&stream, len)?, Scalar::<u32>::zero(&stream)?);
    ops::for_each(&stream, (Grid([len]), Atomic(&mut count), Atomic(&mut kept)), |([i], count, kept)| {
        (i % 3).eq(0).then(|| kept.or_skip([count.or_skip(()).add(1)]).store(i));
    })?;
    let mut found = kept.to_vec(&stream)?[..count.to_host(&stream)? as usize].to_vec();
    found.sort_unstable();
    assert_same(&found, &Vec::from_iter((0..len as i64).step_by(3)), "");
    Ok(())
}

fn a_hash_set_is_built_with_compare_exchange() -> Outcome {
    let (stream, random) = (stream(), &mut Random(4));
    let mut keys = Vec::from_iter((0..5000).map(|_| 1 + random.below(900) as u64));
    let (input, mut slots) = (Buffer::from_slice(&stream, &keys)?, Buffer::<u64>::zeros(&stream, 1024)?);
    let distinct: u32 = ops::reduce_to_host(&stream, Sum, (&input, Atomic(&mut slots)), |(key, slots)| {
        let is_taken = |found| key.ne(found) & key.constant(0).ne(found);
        let found = expr::fold_while(0..1024u64, !key, is_taken, |_, probe| {
            slots.wrapped([key * 7 + probe]).compare_exchange(0, key)
        });
        found.eq(0).cast()
    })?;
    let mut found = slots.to_vec(&stream)?;
    found.retain(|&key| key != 0);
    found.sort_unstable();
    keys.sort_unstable();
    keys.dedup();
    assert_eq!((distinct as usize, found), (keys.len(), keys));
    Ok(())
}

fn floats_keep_nan_and_subnormal_numbers() -> Outcome {
    let stream = stream();
    let tiny = f32::from_bits(1);
    for len in [100, 10_000] {
        let mut x = Buffer::from_slice(&stream, &[0.0, tiny, 0.0, 0.0, f32::NAN, -1.0])?;
        ops::for_each(&stream, (Grid([len]), Atomic(&mut x)), |([i], x)| {
            let (at, real) = (|index: u8| x.or_skip([index]), i.cast::<f32>());
            _ = (at(0).add(tiny), at(1).add(0.0), at(2).min(-real), at(3).max(i.eq(7).select(f32::NAN, real)));
            _ = (at(4).min(real), at(5).max(-real - 0.5));
        })?;
        let wanted = [f32::from_bits(len as u32), tiny, 1.0 - len as f32, f32::NAN, f32::NAN, -0.5];
        assert_eq!(format!("{:?}", x.to_vec(&stream)?), format!("{wanted:?}"));
        // A target that is only added to goes through shared memory.
        let mut sum = Scalar::new(&stream, tiny)?;
        ops::for_each(&stream, (Grid([len]), Atomic(&mut sum)), |(_, sum)| _ = sum.clamped(()).add(tiny))?;
        assert_eq!(sum.to_host(&stream)?.to_bits(), len as u32 + 1);
    }
    Ok(())
}

fn each_policy_keeps_a_write_inside() -> Outcome {
    let stream = stream();
    let (indices, mut all) =
        (Buffer::from_slice(&stream, &[i64::MIN, -1, 1, 3, 1 << 32])?, Matrix::<u32>::zeros(&stream, 5, 5)?);
    let inner = all.as_view_mut().block(1..4, 1..4)?.t().reverse_axis(1)?;
    let inside = ops::map_new(&stream, (&indices, Atomic(inner)), |(at, x)| {
        _ = (x.clamped((0, at)).add(1), x.wrapped((1, at)).add(1), x.or_skip((2, at)).add(1), x.or_skip((3, 0)).add(1));
        x.or_skip([at, at]).is_inside()
    })?;
    assert_eq!(all.to_vec(&stream)?, [[0; 5], [0, 2, 1, 0, 0], [0, 1, 3, 1, 0], [0, 2, 1, 0, 0], [0; 5]].concat());
    assert_eq!(inside.to_vec(&stream)?, [false, false, true, false, false].map(Bool::from));

    let mut empty = Buffer::<u32>::zeros(&stream, 0)?;
    ops::for_each(&stream, (&indices, Atomic(&mut empty)), |(at, x)| x.or_skip([at]).store(1))?;
    let clamped = ops::for_each(&stream, (&indices, Atomic(&mut empty)), |(at, x)| x.clamped([at]).store(1));
    assert_refused(clamped, &["for_each", "no elements"]);
    assert_refused(ops::for_each(&stream, Atomic(&mut all), |x| x.clamped([0, 0]).store(1)), &["no input has a shape"]);
    Ok(())
}

fn any_type_is_loaded_and_stored() -> Outcome {
    let stream = stream();
    let (mut flags, mut halves) = (Buffer::<Bool>::zeros(&stream, 3)?, Buffer::full(&stream, 3, bf16::ONE)?);
    let mut complex = Buffer::full(&stream, 3, c64::new(1.0, 2.0))?;
    ops::for_each(
        &stream,
        (Grid([2]), Atomic(&mut flags), Atomic(&mut halves), Atomic(&mut complex)),
        |(i, flags, halves, complex)| {
            flags.or_skip(i).store(!flags.or_skip(i).load());
            halves.or_skip(i).store(halves.or_skip(i).load() * 0.1);
            complex.or_skip(i).store(complex.or_skip(i).load().conj());
        },
    )?;
    assert_eq!(flags.to_vec(&stream)?, [true, true, false].map(Bool::from));
    assert_eq!(halves.to_vec(&stream)?, [0.1, 0.1, 1.0].map(bf16::from_f32));
    assert_eq!(complex.to_vec(&stream)?, [-2.0, -2.0, 2.0].map(|im| c64::new(1.0, im)));
    Ok(())
}

fn the_two_parts_of_a_complex_number_stay_together() -> Outcome {
    let (stream, len) = (stream(), if cuda_safe_tests::double::is_loaded() { 1000 } else { 1 << 22 });
    let mut slots = Buffer::<c64>::zeros(&stream, 3)?;
    let seen = ops::map_new(&stream, (Grid([len]), Atomic(&mut slots)), |([index], slots)| {
        slots.wrapped([index]).store(index.cast::<f64>().cast::<c64>() * c64::new(1.0, -1.0));
        slots.wrapped([index + 1]).load()
    })?;
    assert!([seen.to_vec(&stream)?, slots.to_vec(&stream)?].concat().iter().all(|z| z.re == -z.im));
    Ok(())
}

fn an_effect_runs_once_in_every_kind_of_call() -> Outcome {
    let stream = stream();
    for [rows, cols] in [[7, 33], [2, 40_001], [0, 5]] {
        let (x, mut runs) = (Matrix::full(&stream, [rows, cols], 1u32)?, Buffer::<u32>::zeros(&stream, 3)?);
        let totals = ops::map_lines_new(&stream, 1, (&x, Atomic(&mut runs)), |(x, runs)| {
            runs.or_skip([0]).add(x);
            (x + x.line_max()).line_sum()
        })?;
        let _: Matrix<u32> =
            ops::reduce_new(&stream, Sum, 1, (&x, Atomic(&mut runs)), |(x, runs)| runs.or_skip([1]).add(x))?;
        ops::scan_new(&stream, Sum, 1, (&x, Atomic(&mut runs)), |(x, runs)| runs.or_skip([2]).add(x))?;
        assert_eq!(runs.to_vec(&stream)?, [(rows * cols) as u32; 3]);
        assert_eq!(totals.to_vec(&stream)?, vec![2 * cols as u32; rows * cols]);
        let total =
            ops::map_lines_new(&stream, 1, (&x, Atomic(&mut runs)), |(x, runs)| runs.or_skip([0]).add(x).line_sum());
        assert_refused(total, &["cannot depend on an `Atomic`"]);
    }
    Ok(())
}

/// The target is too large for a bin each, so blocks hash its frequent elements.
fn counts_are_exact_for_any_distribution() -> Outcome {
    let (stream, random, len, bins) = (stream(), &mut Random(6), 270_000, 20_000);
    let kinds: [fn(usize, &mut Random) -> usize; 3] =
        [|_, _| 19_999, |_, random| random.below(20_010), |at, random| at / 9000 * random.below(2)];
    for kind in kinds {
        let (labels, mut wanted) = (Vec::from_iter((0..len).map(|at| kind(at, random))), vec![0i64; bins]);
        labels.iter().filter(|&&label| label < bins).for_each(|&label| wanted[label] += 1);
        let (labels, mut counts) = (Buffer::from_slice(&stream, &labels)?, Buffer::<i64>::zeros(&stream, bins)?);
        ops::count(&stream, Skip, &labels, &mut counts)?;
        assert_same(&counts.to_vec(&stream)?, &wanted, "counts");
        // Backwards, and with terms that carry into the upper word.
        let (term, targets) = (Buffer::from_slice(&stream, &[-3i64 << 30])?, Atomic(counts.as_view_mut().reversed()));
        ops::for_each(&stream, (&labels, Table(&term), targets), |(label, term, sums)| {
            sums.or_skip([bins - 1 - label]).add(term.clamped([0]));
        })?;
        assert_same(
            &counts.to_vec(&stream)?,
            &Vec::from_iter(wanted.iter().map(|count| count + count * (-3 << 30))),
            "sums",
        );
    }
    Ok(())
}
