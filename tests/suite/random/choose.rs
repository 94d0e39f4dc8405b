//! Draws by weight.

use cuda_safe::{
    Buffer, Matrix, Stream, bf16,
    random::{self, Generator, Sampling},
};
use cuda_safe_tests::{Outcome, assert_refused, on_both, on_gpu, stream};

on_both!(
    draws_follow_the_weights_that_are_left,
    each_line_and_replay_has_its_own_draw,
    what_cannot_be_drawn_is_refused_or_reported
);
on_gpu!(a_weight_of_0_is_never_drawn_among_millions);

fn drawn(stream: &Stream, sampling: Sampling, weights: &[f32], draws: usize) -> Outcome<Vec<usize>> {
    let (x, mut out) = (Buffer::from_slice(stream, weights)?, Buffer::<usize>::zeros(stream, draws)?);
    random::choose(stream, &mut Generator::new(stream, 5)?, sampling, 0, &x, &mut out)?.check(stream)?;
    Ok(out.to_vec(stream)?)
}

fn draws_follow_the_weights_that_are_left() -> Outcome {
    let (stream, draws, plain) = (stream(), 20_000, Sampling::weights());
    let (weights, infinite) = ([1.0, 0.0, 4.0, -2.0, 2.0, f32::NAN, 1.0], f32::INFINITY);
    let cases = [
        (plain, weights, [1, 0, 4, 0, 2, 0, 1]),
        (plain, weights.map(|weight| weight * 8e37), [1, 0, 4, 0, 2, 0, 1]),
        (plain, weights.map(|weight| weight * 1e-45), [1, 0, 4, 0, 2, 0, 1]),
        (plain.top_k(3), weights, [1, 0, 4, 0, 2, 0, 0]),
        (plain.top_k(99), weights, [1, 0, 4, 0, 2, 0, 1]),
        (plain.top_p(0.75), weights, [0, 0, 4, 0, 2, 0, 0]),
        (plain.top_p(0.0), weights, [0, 0, 1, 0, 0, 0, 0]),
        (plain.top_k(2).top_p(0.6), weights, [0, 0, 1, 0, 0, 0, 0]),
        (plain, [infinite, 3.0, 0.0, 0.0, infinite, 1e38, 0.0], [1, 0, 0, 0, 1, 0, 0]),
        (Sampling::logits(0.5), weights.map(|weight| weight.ln() / 2.0 + 500.0), [1, 0, 4, 0, 2, 0, 1]),
        (Sampling::logits(0.0), weights, [0, 0, 1, 0, 0, 0, 0]),
    ];
    for (sampling, input, shares) in cases {
        let all = drawn(&stream, sampling, &input, draws)?;
        for (index, share) in shares.iter().enumerate() {
            let wanted = f64::from(*share) / f64::from(shares.iter().sum::<u8>()) * draws as f64;
            let found = all.iter().filter(|&&each| each == index).count() as f64;
            assert!(
                (found - wanted).abs() <= 4.0 * wanted.sqrt(),
                "{sampling:?} of {input:?}: {found} at {index}, not {wanted}"
            );
        }
    }
    Ok(())
}

/// A running sum of these in `f32` would not rise at every weight, nor stay level at every 0.
fn a_weight_of_0_is_never_drawn_among_millions() -> Outcome {
    let weights = Vec::from_iter((0..8_000_000).map(|at| if at % 2 == 1 { 0.0 } else { 0.1 + (at % 7) as f32 }));
    for sampling in [Sampling::weights(), Sampling::weights().top_p(0.999_999_9), Sampling::weights().top_k(7_000_000)]
    {
        let all = drawn(&stream(), sampling, &weights, 4_000_000)?;
        assert!(all.iter().all(|index| index % 2 == 0));
        assert!((all.iter().sum::<usize>() as f64 / 16e12 - 1.0).abs() < 0.002);
    }
    Ok(())
}

fn each_line_and_replay_has_its_own_draw() -> Outcome {
    let stream = stream();
    // Column `c` favours the 20 rows from `100 c` on.
    let logits = Matrix::<bf16>::from_fn(&stream, [5000, 40], |[row, col]| {
        (row - 100 * col).cast::<u64>().lt(20).select(3.0, 2.0)
    })?;
    let (mut generator, mut tokens) = (Generator::new(&stream, 1)?, Buffer::<u16>::zeros(&stream, 40)?);
    let sampling = Sampling::logits(0.7).top_k(20).top_p(0.9);
    let (graph, status) =
        stream.capture(|| random::choose(&stream, &mut generator, sampling, 0, &logits, &mut tokens))?;
    let replay = || graph.replay(&stream).and_then(|()| status.check(&stream)).and_then(|()| tokens.to_vec(&stream));
    let (first, second) = (replay()?, replay()?);
    assert!(first != second && (0..).zip(&first).all(|(col, token)| (100 * col..100 * col + 19).contains(token)));
    Ok(())
}

fn what_cannot_be_drawn_is_refused_or_reported() -> Outcome {
    let stream = stream();
    let x = Matrix::from_row_major(&stream, 2, 2, &[0.0f64, 1.0, -1.0, f64::NAN])?;
    let (mut generator, mut out, plain) =
        (Generator::new(&stream, 1)?, Buffer::full(&stream, 2, 9u8)?, Sampling::weights());
    let mut choose = |sampling, x| random::choose(&stream, &mut generator, sampling, 1, x, &mut out);
    assert_refused(choose(plain.top_k(0), x.as_view()), &["random::choose", "top_k"]);
    assert_refused(choose(plain.top_p(1.5), x.as_view()), &["1.5"]);
    assert_refused(choose(Sampling::logits(-1.0), x.as_view()), &["temperature -1"]);
    assert_refused(choose(plain, x.block(.., ..0)?), &["empty"]);
    assert_refused(choose(plain, x.block(..1, ..)?), &["1x2", "of length 2"]);
    assert_refused(choose(plain, x.as_view())?.check(&stream), &["random::choose", "line at [1]", "no weight"]);
    assert_eq!(out.to_vec(&stream)?, [1, 0]);
    Ok(())
}
