//! Conjugate gradients and BiCGSTAB.

use crate::fixtures::{dense::Dense, sparse::Element};
use cuda_safe::{
    Buffer, Error, Result, Stream, VectorMut, VectorRef, c32, c64, ops,
    sparse::{self, Csr, Diagonal, Ending, Report, SolverStatus, Stop, Triangle, Triangular},
};
use cuda_safe_tests::{Outcome, Random, assert_refused, double, on_both, on_double, stream};

on_both!(
    both_methods_solve_real_and_complex_systems,
    a_captured_solve_runs_on_the_device_with_a_triangular_preconditioner,
    every_failure_is_an_error_with_its_steps_and_residual,
    any_size_of_b_and_any_start_are_solved,
    success_means_that_the_true_residual_meets_the_tolerance,
    any_scales_of_the_matrix_and_of_b_are_solved,
    bicgstab_restarts_after_a_breakdown,
    a_failed_solve_leaves_nothing_worse_than_the_first_guess,
    a_failure_in_an_early_iteration_of_a_loop_is_kept,
);
on_double!(the_host_waits_once_and_an_old_driver_gives_the_same_bits, bad_arguments_and_closures_keep_their_names);

const N: usize = 24;

/// Its diagonal dominates, and varies.
fn system<T: Element>(random: &mut Random, is_hermitian: bool) -> Dense {
    let others = Dense::sparse::<T>(random, [N, N]);
    let others = if is_hermitian { others.plus(c64::ONE, &others.adjoint(), c64::ONE) } else { others };
    let weight = |row| (0..N).map(|col| others[(row, col)].l1_norm()).sum::<f64>() + 1.0;
    Dense::new(N, N, |row, col| if row == col { weight(row).into() } else { others[(row, col)] })
}

fn solve<T: Element>(
    stream: &Stream,
    is_cg: bool,
    stop: Stop,
    a: &Csr<T>,
    b: &[T],
    x: &mut Buffer<T>,
) -> Result<Report> {
    let operator = |p: VectorRef<'_, T>, q: VectorMut<'_, T>| sparse::spmv(stream, T::ONE, a, p, T::ZERO, q);
    let (same, b) =
        (|r: VectorRef<'_, T>, z: VectorMut<'_, T>| ops::copy(stream, r, z), Buffer::from_slice(stream, b)?);
    if is_cg {
        sparse::cg(stream, stop, operator, same, &b, x)
    } else {
        sparse::bicgstab(stream, stop, operator, same, &b, x)
    }
}

fn norm(x: &Dense) -> f64 {
    x.values.iter().map(c64::norm_sqr).sum::<f64>().sqrt()
}

fn solves<T: Element>(seed: u64, is_cg: bool, tolerance: f64) -> Outcome {
    let (stream, random) = (stream(), &mut Random(seed));
    let (host, b, mut x) = (system::<T>(random, is_cg), Dense::full::<T>(random, [N, 1]), Buffer::zeros(&stream, N)?);
    let (a, elements) = (host.to_csr::<T, i32>(&stream)?, b.elements());
    let report = solve(&stream, is_cg, Stop::new(tolerance, 200), &a, &elements, &mut x)?;
    let residual =
        norm(&b.plus(c64::ONE, &host.times(&Dense::of(&stream, x.as_view().into_col())?), -c64::ONE)) / norm(&b);
    assert!(
        residual < 1.01 * tolerance && (report.residual - residual).abs() < 0.1 * tolerance,
        "{report:?}, but it is {residual:e}"
    );
    assert!((4..=N + 4).contains(&report.steps), "{report:?}");
    // The count is exact: one step fewer does not do, and the bound may be met.
    for (steps, is_enough) in [(report.steps - 1, false), (report.steps, true)] {
        let again = solve(&stream, is_cg, Stop::new(tolerance, steps), &a, &elements, &mut Buffer::zeros(&stream, N)?);
        assert_eq!(again.is_ok(), is_enough, "{again:?} with {steps} steps");
    }
    Ok(())
}

fn both_methods_solve_real_and_complex_systems() -> Outcome {
    solves::<f64>(1, true, 1e-10)
        .and(solves::<f64>(2, false, 1e-10))
        .and(solves::<c32>(3, true, 1e-4))
        .and(solves::<c32>(4, false, 1e-4))
}

fn a_captured_solve_runs_on_the_device_with_a_triangular_preconditioner() -> Outcome {
    let (stream, random) = (stream(), &mut Random(5));
    let host = system::<f64>(random, false);
    let (a, mut status) = (host.to_csr::<f64, i32>(&stream)?, SolverStatus::new(&stream)?);
    let lower = Triangular::new(&stream, Triangle::Lower, Diagonal::NonUnit, &a)?;
    let (mut b, mut x, stop) = (Buffer::zeros(&stream, N)?, Buffer::zeros(&stream, N)?, Stop::new(1e-12, 100));
    let operator = |p: VectorRef<'_, f64>, q: VectorMut<'_, f64>| sparse::spmv(&stream, 1.0, &a, p, 0.0, q);
    let (graph, ()) = stream.capture(|| {
        assert_refused(sparse::cg(&stream, stop, operator, operator, &b, &mut x), &["cg: ", "`cg_into`"]);
        sparse::bicgstab_into(&stream, stop, operator, |r, z| lower.solve_into(&stream, r, z), &b, &mut x, &mut status)
    })?;
    assert_eq!(graph.host_control().map(Error::to_string), None);
    assert_refused(status.report(&stream), &["SolverStatus::report: ", "no solve has run"]);
    for _ in 0..2 {
        let truth = Dense::full::<f64>(random, [N, 1]);
        b.copy_from_host(&stream, &host.times(&truth).elements())?;
        graph.replay(&stream)?;
        let (report, found) = (status.check(&stream)?, Dense::of(&stream, x.as_view().into_col())?);
        assert!(
            norm(&found.plus(c64::ONE, &truth, -c64::ONE)) < 1e-8 && (2..12).contains(&report.steps),
            "{report:?}: {found:?}"
        );
    }
    b.copy_from_host(&stream, &[f64::NAN; N])?;
    graph.replay(&stream)?;
    assert_eq!(status.report(&stream)?.ending, Ending::NotFinite);
    assert_refused(status.check(&stream), &["bicgstab_into: ", "NaN"]);
    Ok(())
}

fn every_failure_is_an_error_with_its_steps_and_residual() -> Outcome {
    let stream = stream();
    let host = system::<f64>(&mut Random(1), true);
    let swaps = Dense::new(N, N, |row, col| f64::from(row ^ 1 == col).into());
    let zeros = Dense::new(N, N, |_, _| c64::ZERO);
    let spoiled = Dense::new(N, N, |row, col| if row + col == 0 { f64::INFINITY.into() } else { host[(row, col)] });
    let even: [f64; N] = std::array::from_fn(|row| f64::from(row % 2 == 0));
    for is_cg in [true, false] {
        let cases = [
            (&host, Stop::new(1e-10, 2), "did not converge", 2..=2),
            (&host, Stop::new(1e-10, 0), "did not converge", 0..=0),
            (if is_cg { &swaps } else { &zeros }, Stop::new(1e-10, 50), "broke down", 1..=4),
            (&spoiled, Stop::new(1e-10, 50), "NaN or an infinity", 0..=0),
            (&host, Stop::new(1e-22, 500), "stalled", 10..=200),
        ];
        for (matrix, stop, message, range) in cases {
            let mut x = Buffer::zeros(&stream, N)?;
            let result = solve(&stream, is_cg, stop, &matrix.to_csr(&stream)?, &even, &mut x);
            let is_expected = matches!(&result, Err(Error::Unsolved { steps, residual, .. }) if range.contains(steps) && *residual != 0.0);
            assert!(
                is_expected && x.to_vec(&stream)?.iter().all(|x| x.is_finite()),
                "{message}, by cg {is_cg}: {result:?}"
            );
            assert_refused(result, &[if is_cg { "cg: " } else { "bicgstab: " }, message]);
        }
    }
    Ok(())
}

fn any_size_of_b_and_any_start_are_solved() -> Outcome {
    let (stream, random, stop) = (stream(), &mut Random(1), Stop::new(1e-12, 100));
    let (host, truth) = (system::<f64>(random, true), Dense::full::<f64>(random, [N, 1]));
    let (a, b) = (host.to_csr::<f64, i32>(&stream)?, host.times(&truth).elements::<f64>());
    for is_cg in [true, false] {
        for scale in [1e-250, 1e250] {
            let mut x = Buffer::zeros(&stream, N)?;
            solve(&stream, is_cg, stop, &a, &Vec::from_iter(b.iter().map(|b| b * scale)), &mut x)?;
            let found = x.to_vec(&stream)?;
            assert!(
                found.iter().zip(&truth.values).all(|(x, y)| (x / scale - y.re).abs() < 1e-8),
                "{found:?} at {scale:e}"
            );
        }
        let mut x = Buffer::from_slice(&stream, &truth.elements())?;
        let brief = |report: Report| (report.steps, report.residual);
        assert_eq!(brief(solve(&stream, is_cg, stop, &a, &b, &mut x)?), (0, 0.0));
        assert_eq!(
            (brief(solve(&stream, is_cg, stop, &a, &[0.0; N], &mut x)?), x.to_vec(&stream)?),
            ((0, 0.0), vec![0.0; N])
        );
        assert_eq!(brief(solve(&stream, is_cg, stop.or_absolute(1e6), &a, &b, &mut x)?), (0, 1.0));
        // Over the norm of `b`, both the first residual and the tolerance are beyond the range of `f64`.
        let (one, mut far) =
            (Csr::from_triplets(&stream, [1, 1], &[0], &[0], &[1.0])?, Buffer::full(&stream, 1, 1e10f64)?);
        solve(&stream, is_cg, stop.or_absolute(1.0), &one, &[1e-310], &mut far)?;
        assert!(far.to_vec(&stream)?[0].abs() <= 1.0);
        assert_eq!(
            brief(solve(
                &stream,
                is_cg,
                stop,
                &Csr::zeros(&stream, [0, 0])?,
                &[],
                &mut Buffer::<f64>::zeros(&stream, 0)?
            )?),
            (0, 0.0)
        );
        // One step is exact, which leaves BiCGSTAB's second half nothing to divide by.
        let twice = Dense::new(N, N, |row, col| (2.0 * f64::from(row == col)).into()).to_csr(&stream)?;
        assert_eq!(brief(solve(&stream, is_cg, stop, &twice, &b, &mut x)?), (1, 0.0));
    }
    Ok(())
}

/// With these values below, on and above the diagonal.
fn tridiagonal(n: usize, bands: [f64; 3]) -> Dense {
    Dense::new(n, n, |row, col| bands.get((col + 1).wrapping_sub(row)).copied().unwrap_or(0.0).into())
}

/// Solves in `f32` from zeros, and gives the true relative residual too.
fn residual_of(is_cg: bool, stop: Stop, a: &Dense, b: &[f32]) -> Outcome<(Result<Report>, f64)> {
    let stream = stream();
    let mut x = Buffer::zeros(&stream, b.len())?;
    let result = solve(&stream, is_cg, stop, &a.to_csr(&stream)?, b, &mut x);
    let b = Dense::new(b.len(), 1, |row, _| f64::from(b[row]).into());
    let image = a.times(&Dense::of(&stream, x.as_view().into_col())?);
    Ok((result, norm(&b.plus(c64::ONE, &image, -c64::ONE)) / norm(&b)))
}

fn success_means_that_the_true_residual_meets_the_tolerance() -> Outcome {
    let (a, mut random) = (tridiagonal(100, [-1.0, 2.0, -1.0]), Random(3));
    let b = Vec::from_iter((0..100).map(|_| random.signed() as f32));
    for (is_cg, tolerance) in [(true, 1e-3), (true, 1e-5), (true, 1e-7), (false, 1e-3), (false, 1e-5)] {
        let (result, residual) = residual_of(is_cg, Stop::new(tolerance, 2000), &a, &b)?;
        // The solver's own residual is rounded to `f32`.
        let is_true = result.is_err() || residual < tolerance + 2e-6;
        assert!(is_true && residual < 1e-3 && (tolerance < 1e-3 || result.is_ok()), "{result:?}, but {residual:e}");
    }
    Ok(())
}

fn any_scales_of_the_matrix_and_of_b_are_solved() -> Outcome {
    for (of_a, of_b) in [(1e10, 1e30), (1e-30, 1.0), (1e37, 1e37), (1e-35, 1e-36), (1e30, 1e-3), (1.0, 3e38)] {
        let a = tridiagonal(N, [-1.0, 4.0, -1.0].map(|value: f32| f64::from(value * of_a)));
        for is_cg in [true, false] {
            let (result, residual) = residual_of(is_cg, Stop::new(1e-5, 100), &a, &[of_b; N])?;
            assert!(result.is_ok() && residual < 1.1e-5, "{of_a:e} and {of_b:e}: {result:?}, {residual:e}");
        }
    }
    Ok(())
}

fn bicgstab_restarts_after_a_breakdown() -> Outcome {
    let first: [f32; N] = std::array::from_fn(|row| f32::from(row == 0));
    for bands in [[-1.0, 2.0, 0.0], [1.0, 0.0, 1.0]] {
        let (result, residual) = residual_of(false, Stop::new(1e-5, 500), &tridiagonal(N, bands), &first)?;
        assert!(result.is_ok() && residual < 1.1e-5, "{bands:?}: {result:?}, {residual:e}");
    }
    Ok(())
}

fn a_failed_solve_leaves_nothing_worse_than_the_first_guess() -> Outcome {
    let b: [f32; N] = std::array::from_fn(|row| (row % 5) as f32 - 1.0);
    for (is_cg, steps) in [(true, 1), (true, 7), (false, 1), (false, 3)] {
        let (result, residual) = residual_of(is_cg, Stop::new(1e-6, steps), &tridiagonal(N, [3.0, 0.125, -2.0]), &b)?;
        assert!(result.is_err() && residual <= 1.0, "{result:?}, {residual:e}");
    }
    Ok(())
}

fn a_failure_in_an_early_iteration_of_a_loop_is_kept() -> Outcome {
    let stream = stream();
    let (mut b, mut x) = (Buffer::from_slice(&stream, &[f64::NAN; 2])?, Buffer::zeros(&stream, 2)?);
    let (mut status, same) =
        (SolverStatus::new(&stream)?, |r: VectorRef<'_, f64>, z: VectorMut<'_, f64>| ops::copy(&stream, r, z));
    stream.repeat_while(&mut cuda_safe::Scalar::new(&stream, true.into())?, 2, |_| {
        ops::fill(&stream, 0.0, &mut x)?;
        sparse::cg_into(&stream, Stop::new(1e-9, 9), same, same, &b, &mut x, &mut status)?;
        ops::fill(&stream, 2.0, &mut b)
    })?;
    assert_eq!((x.to_vec(&stream)?, status.report(&stream)?.ending), (vec![2.0; 2], Ending::NotFinite));
    Ok(())
}

fn the_host_waits_once_and_an_old_driver_gives_the_same_bits() -> Outcome {
    let stream = stream();
    let a = system::<f64>(&mut Random(1), true).to_csr::<f64, i32>(&stream)?;
    let run = || -> Outcome<_> {
        let (mut x, before) = (Buffer::zeros(&stream, N)?, double::calls("Synchronize"));
        let report = solve(&stream, true, Stop::new(1e-10, 100), &a, &[1.0; N], &mut x)?;
        Ok((double::calls("Synchronize") - before, report, x.to_vec(&stream)?))
    };
    let (waits, report, x) = run()?;
    double::set("no_conditional_nodes", 1);
    assert_eq!((waits, run()?), (1, (report.steps as u64 + 6, report, x)));
    Ok(())
}

fn bad_arguments_and_closures_keep_their_names() -> Outcome {
    let (stream, stop) = (stream(), Stop::new(1e-10, 9));
    let (a, b, mut x) =
        (Csr::<f64>::zeros(&stream, [2, 2])?, Buffer::<f64>::zeros(&stream, N)?, Buffer::zeros(&stream, N)?);
    let same = |r: VectorRef<'_, f64>, z: VectorMut<'_, f64>| ops::copy(&stream, r, z);
    assert_refused(
        sparse::cg(&stream, stop, same, same, b.slice(1..)?, &mut x),
        &["cg: b has 23 elements, but x has 24"],
    );
    assert_refused(
        sparse::bicgstab(&stream, Stop::new(f64::NAN, 9), same, same, &b, &mut x),
        &["bicgstab: a tolerance is NaN"],
    );
    assert_refused(sparse::cg(&stream, stop.or_absolute(-1.0), same, same, &b, &mut x), &["cg: a tolerance is -1"]);
    assert_refused(
        sparse::cg(&stream, stop, |p, q| sparse::spmv(&stream, 1.0, &a, p, 0.0, q), same, &b, &mut x),
        &["spmv: "],
    );
    let waits = sparse::cg(&stream, stop, same, |r, z| r.to_vec(&stream).and_then(|_| same(r, z)), &b, &mut x);
    assert_refused(waits, &["to_vec: ", "graph cannot hold"]);
    Ok(())
}
