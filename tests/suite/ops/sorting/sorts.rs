//! Sorts of whole lines.

use super::reference::{Key, bits, for_all_keys, mixed, order_of, patterns, picked};
use crate::fixtures::random_layouts::{Layout::*, Placed, assert_same, groups, padded};
use cuda_safe::{
    Buffer, Matrix, Stream, c64, f16,
    ops::{self, Ascending, Descending, Order},
};
use cuda_safe_tests::{Outcome, Random, assert_refused, double, on_both, on_gpu, stream, streams};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

on_both!(
    short_and_long_lines_sort_stably,
    any_axis_and_layout_is_sorted,
    values_of_any_size_follow_their_keys,
    a_closure_gives_the_key,
    a_graph_sorts_anew_at_each_replay,
    bad_arguments_change_nothing,
    keys_that_a_graph_changes_meanwhile_stay_inside_the_output,
);
on_gpu!(every_type_sorts_at_every_length, threads_sort_side_by_side);

/// Checks `sort`, `argsort`, and both at once.
fn check<T: Key>(stream: &Stream, order: Order, [lines, len]: [usize; 2], host: &[T]) -> Outcome {
    let (x, case) =
        (Matrix::from_row_major(stream, lines, len, host)?, (std::any::type_name::<T>(), order, lines, len));
    let wanted = Vec::from_iter(host.chunks(len.max(1)).flat_map(|line| order_of(order, line)));
    let sorted = bits(&Vec::from_iter(wanted.iter().enumerate().map(|(at, index)| host[at / len * len + index])));
    assert_same(&bits(&ops::sort_new(stream, order, 1, &x)?.to_vec(stream)?), &sorted, case);
    assert_same(&ops::argsort_new::<usize, _, 2>(stream, order, 1, &x)?.to_vec(stream)?, &wanted, case);
    let (both, indices) = ops::top_k_new::<usize, _, 2>(stream, order, 1, &x, len)?;
    assert_same(&bits(&both.to_vec(stream)?), &sorted, case);
    assert_same(&indices.to_vec(stream)?, &wanted, case);
    Ok(())
}

fn check_shapes<T: Key>(stream: &Stream, shapes: &[[usize; 2]], how_many: usize) -> Outcome {
    let random = &mut Random(31);
    for (case, &[lines, len]) in shapes.iter().enumerate() {
        for (pattern, host) in patterns::<T>(random, lines * len).iter().take(how_many).enumerate() {
            check(stream, [Ascending, Descending][(case + pattern) % 2], [lines, len], host)?;
        }
    }
    Ok(())
}

fn short_and_long_lines_sort_stably() -> Outcome {
    let stream = stream();
    check_shapes::<f32>(
        &stream,
        &[[1, 0], [0, 5], [1, 1], [300, 2], [7, 33], [2, 1000], [1, 4352], [1, 4353], [2, 9000]],
        1,
    )?;
    check_shapes::<i8>(&stream, &[[3, 100], [1, 20_000]], 2)?;
    check_shapes::<f64>(&stream, &[[1, 2304], [1, 2305]], 1)
}

fn every_type_sorts_at_every_length() -> Outcome {
    let stream = stream();
    let few = [1, 2, 5, 6, 17, 160, 161, 545, 2304, 2305, 4352, 4353, 8192, 8193, 40_000].map(|len| [3, len]);
    for_all_keys!(check_shapes(&stream, &few, 5));
    for_all_keys!(check_shapes(&stream, &[[70_000, 11], [1200, 545], [150, 4352]], 1): u8, f32, i64);
    for_all_keys!(check_shapes(&stream, &[[2000, 5000]], 1): f16);
    // A block goes through several tiles.
    let random = &mut Random(32);
    let host = Vec::from_iter((0..30_000_001).map(|_| random.bits() as u32));
    let sorted = ops::sort_new(&stream, Ascending, 0, &Buffer::from_slice(&stream, &host)?)?.to_vec(&stream)?;
    let sum = |all: &[u32]| all.iter().fold(0u64, |sum, &x| sum.wrapping_add(u64::from(x).pow(2)));
    assert!(sorted.is_sorted() && sum(&sorted) == sum(&host));
    Ok(())
}

fn any_axis_and_layout_is_sorted() -> Outcome {
    let (stream, random) = (stream(), &mut Random(33));
    let cases: [(&[usize], _, _); 5] = [
        (&[90], 7, Wild),
        (&[20, 30], 6, Dense),
        (&[20, 30], 6, Backwards),
        (&[3, 9, 2, 4], 5, Wild),
        (&[2, 4400], 7, Wild),
    ];
    for (shape, axis, layout) in cases {
        let shape = padded(shape);
        let mut x = Placed::new(&stream, shape, layout, random, mixed::<f32>)?;
        let mut out = Placed::new(&stream, shape, Wild, random, |_| 1.0f32)?;
        let mut indices = Placed::new(&stream, shape, layout, random, |_| -1i16)?;
        ops::sort(&stream, Descending, axis, x.view(), out.view_mut())?;
        ops::argsort(&stream, Descending, axis, x.view(), indices.view_mut())?;
        ops::sort_in_place(&stream, Descending, axis, x.view_mut())?;
        let (before, after, indices) = (x.before(), out.after(&stream)?, indices.after(&stream)?);
        assert_same(&bits(&x.after(&stream)?), &bits(&after), shape);
        for line in groups(shape, &[axis]).1 {
            let order = order_of(Descending, &picked(&before, &line));
            assert_same(&bits(&picked(&after, &line)), &bits(&picked(&before, &picked(&line, &order))), shape);
            assert!(picked(&indices, &line).iter().map(|&index| index as usize).eq(order));
        }
    }
    let row = Buffer::from_slice(&stream, &[3, 1, 2])?;
    assert_eq!(
        ops::sort_new(&stream, Ascending, 1, row.as_view().broadcast([2, 3])?)?.to_vec(&stream)?,
        [1, 2, 3, 1, 2, 3]
    );
    assert_eq!(
        ops::argsort_new::<u8, _, 2>(&stream, Descending, 0, row.as_view().broadcast([2, 3])?)?.to_vec(&stream)?,
        [0, 0, 0, 1, 1, 1]
    );
    Ok(())
}

fn values_of_any_size_follow_their_keys() -> Outcome {
    fn follow<V: cuda_safe::expr::Stored + PartialEq + std::fmt::Debug>(
        stream: &Stream,
        value: fn(usize) -> V,
    ) -> Outcome {
        for len in [77, 7000] {
            let (keys, values) =
                (patterns::<u16>(&mut Random(34), len)[0].clone(), Vec::from_iter((0..len).map(value)));
            let (mut sorted, mut moved) = (Buffer::zeros(stream, len)?, Buffer::zeros(stream, len)?);
            let inputs = (&Buffer::from_slice(stream, &keys)?, &Buffer::from_slice(stream, &values)?);
            ops::sort_by_key(stream, Ascending, 0, inputs, (&mut sorted, &mut moved))?;
            let order = order_of(Ascending, &keys);
            assert_same(&sorted.to_vec(stream)?, &picked(&keys, &order), len);
            assert_same(&moved.to_vec(stream)?, &picked(&values, &order), len);
        }
        Ok(())
    }
    let stream = stream();
    follow(&stream, |at| at as u8)?;
    follow(&stream, |at| f16::from_f32(at as f32))?;
    follow(&stream, |at| at as f32)?;
    follow(&stream, |at| c64::new(at as f64, 1.0))
}

fn a_closure_gives_the_key() -> Outcome {
    let stream = stream();
    let z = Buffer::from_slice(&stream, &[c64::new(3.0, 4.0), c64::new(0.0, -1.0), c64::new(-5.0, 0.0)])?;
    let (mut out, mut order) = (Buffer::zeros(&stream, 3)?, Buffer::<u8>::zeros(&stream, 3)?);
    ops::sort_by(&stream, Descending, 0, &z, z.as_view().conj(), &mut out, |z| z.norm_sqr())?;
    assert_eq!(out.to_vec(&stream)?, [c64::new(3.0, -4.0), c64::new(-5.0, 0.0), c64::new(0.0, 1.0)]);
    ops::argsort_by(&stream, Ascending, 0, (&z, ops::Index), &mut order, |(z, [at])| z.im().cast::<i64>() - at)?;
    assert_eq!(order.to_vec(&stream)?, [1, 2, 0]);
    Ok(())
}

fn a_graph_sorts_anew_at_each_replay() -> Outcome {
    let (stream, random, len) = (stream(), &mut Random(35), 5000);
    let (mut x, mut out) = (Buffer::<i16>::zeros(&stream, len)?, Buffer::<i16>::zeros(&stream, len)?);
    ops::compile_ahead(&stream, [len], |_| ops::sort(&stream, Ascending, 0, &x, &mut out))?;
    let compiled = ops::compilations(stream.device());
    let (graph, ()) = stream.capture(|| ops::sort(&stream, Ascending, 0, &x, &mut out))?;
    assert!(compiled > 0 && (!cuda_safe_tests::double::is_loaded() || ops::compilations(stream.device()) == compiled));
    for host in &patterns::<i16>(random, len)[..3] {
        ops::copy(&stream, &Buffer::from_slice(&stream, host)?, &mut x)?;
        graph.replay(&stream)?;
        assert_same(&out.to_vec(&stream)?, &picked(host, &order_of(Ascending, host)), len);
    }
    Ok(())
}

fn threads_sort_side_by_side() -> Outcome {
    std::thread::scope(|scope| {
        for (seed, stream) in (0..).zip(streams::<6>()) {
            scope.spawn(move || {
                check(&stream, Descending, [2, 300_000], &patterns::<f32>(&mut Random(seed), 600_000)[0]).unwrap()
            });
        }
    });
    Ok(())
}

fn bad_arguments_change_nothing() -> Outcome {
    let stream = stream();
    let (x, mut out) = (Matrix::<f32>::zeros(&stream, 2, 300)?, Matrix::full(&stream, [2, 299], 7.0f32)?);
    assert_refused(ops::sort(&stream, Ascending, 2, &x, &mut out), &["sort", "no axis 2", "2x300"]);
    assert_refused(ops::sort(&stream, Ascending, 1, &x, &mut out), &["sort", "must be 2x300, not 2x299"]);
    assert_refused(ops::argsort_new::<u8, _, 2>(&stream, Ascending, 1, &x), &["argsort_new", "299", "u8"]);
    assert_refused(ops::sort_by(&stream, Ascending, 1, &x, &x, &mut out, |x| -x), &["sort_by", "sorted values"]);
    assert_eq!(out.to_vec(&stream)?, [7.0; 598]);
    Ok(())
}

/// A graph borrows nothing, so another thread's replay can come between two kernels of a sort.
fn keys_that_a_graph_changes_meanwhile_stay_inside_the_output() -> Outcome {
    const LEN: usize = 20_000;
    let [ours, theirs] = streams();
    let (mut keys, mut out) = (Buffer::<u8>::zeros(&ours, LEN)?, Buffer::full(&ours, 2 * LEN, 7u8)?);
    let (flip, ()) = theirs.capture(|| ops::map_in_place(&theirs, &mut keys, |key| !key))?;
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let flips = scope.spawn(|| {
            while !is_done.load(Relaxed) {
                flip.replay(&theirs).and_then(|()| theirs.synchronize())?;
            }
            cuda_safe::Result::Ok(())
        });
        let rounds = if double::is_loaded() { 20 } else { 2000 };
        let sorted = (0..rounds).try_for_each(|_| ops::sort(&ours, Ascending, 0, &keys, out.slice_mut(..LEN)?));
        is_done.store(true, Relaxed);
        sorted.and(flips.join().expect("no panic"))
    })?;
    assert!(out.slice(LEN..)?.to_vec(&ours)? == [7; LEN]);
    Ok(())
}
