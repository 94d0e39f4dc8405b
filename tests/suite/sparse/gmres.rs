//! GMRES, and the incomplete factorisations.

use crate::fixtures::{dense::Dense, sparse::Element};
use cuda_safe::{
    Buffer, Result, Stream, VectorMut, VectorRef, c32, c64, ops,
    sparse::{self, Csr, Ending, Incomplete, Report, SolverStatus, Stop},
};
use cuda_safe_tests::{Outcome, Random, assert_refused, double, on_both, on_gpu, stream, streams};

on_both!(
    gmres_solves_systems_of_any_type_and_scale,
    gmres_tells_why_it_stops,
    incomplete_factors_are_exact_without_fill_in,
    a_bad_pivot_is_named_by_its_row,
);
on_gpu!(preconditioners_cut_the_steps_of_large_problems, a_long_cycle_stays_orthogonal);

/// Convection and diffusion on a square grid, or with a `wind` of 0 the Laplacian.
pub fn grid(stream: &Stream, side: usize, wind: f64) -> Result<Csr<f64>> {
    let entries = (0..side * side).flat_map(|at| {
        let (i, j) = (at / side, at % side);
        let others = [
            (i > 0, at.wrapping_sub(side), -wind),
            (j > 0, at.wrapping_sub(1), -wind),
            (j + 1 < side, at + 1, wind),
            (i + 1 < side, at + side, wind),
        ];
        others
            .into_iter()
            .filter(|other| other.0)
            .map(move |(_, to, wind)| (at, (to, wind - 1.0)))
            .chain([(at, (at, 4.0))])
    });
    let (rows, (columns, values)): (Vec<_>, (Vec<_>, Vec<_>)) = entries.unzip();
    Csr::from_triplets(stream, [side * side; 2], &rows, &columns, &values)
}

fn gmres<T: Element>(stream: &Stream, stop: Stop, restart: usize, a: &Csr<T>, b: &[T]) -> Result<(Report, Buffer<T>)> {
    let (b, mut x, mut status) =
        (Buffer::from_slice(stream, b)?, Buffer::zeros(stream, b.len())?, SolverStatus::new(stream)?);
    let operator = |p: VectorRef<'_, T>, q: VectorMut<'_, T>| sparse::spmv(stream, T::ONE, a, p, T::ZERO, q);
    let (graph, ()) = stream.capture(|| {
        sparse::gmres_into(stream, stop, restart, operator, |r, z| ops::copy(stream, r, z), &b, &mut x, &mut status)
    })?;
    assert!(graph.host_control().is_none());
    graph.replay(stream)?;
    Ok((status.report(stream)?, x))
}

fn norm(x: &Dense) -> f64 {
    x.values.iter().map(c64::norm_sqr).sum::<f64>().sqrt()
}

fn solves<T: Element>(restart: usize, [of_a, of_b]: [f64; 2], tolerance: f64) -> Outcome {
    let (stream, random, n) = (&stream(), &mut Random(3), 20);
    let a =
        Dense::sparse::<T>(random, [n, n]).map(|row, col, x| if row == col { (14.0 + row as f64).into() } else { x });
    let b = Dense::full::<T>(random, [n, 1]);
    let (scaled, side) =
        (a.map(|_, _, x| x * of_a).to_csr::<T, i32>(stream)?, b.map(|_, _, x| x * of_b).elements::<T>());
    let (report, x) = gmres(stream, Stop::new(tolerance, 200), restart, &scaled, &side)?;
    let x = Dense::of(stream, x.as_view().into_col())?.map(|_, _, x| x * (of_a / of_b));
    let residual = norm(&b.plus(c64::ONE, &a.times(&x), -c64::ONE)) / norm(&b);
    assert!(report.ending == Ending::Converged && residual < 1.01 * tolerance, "{report:?}, and it is {residual:e}");
    assert!((report.residual - residual).abs() < 0.1 * tolerance && (restart < n || report.steps <= n), "{report:?}");
    let (short, _) = gmres(stream, Stop::new(tolerance, report.steps - 1), restart, &scaled, &side)?;
    assert_eq!((short.ending, short.steps), (Ending::OutOfSteps, report.steps - 1));
    Ok(())
}

fn gmres_solves_systems_of_any_type_and_scale() -> Outcome {
    solves::<f64>(usize::MAX, [1.0; 2], 1e-11)?;
    solves::<f64>(4, [2f64.powi(900), 2f64.powi(1000)], 1e-6)?;
    solves::<c32>(5, [2f64.powi(-100), 2f64.powi(-60)], 1e-4)?;
    if !double::is_loaded() {
        solves::<f32>(1, [2f64.powi(100), 1.0], 1e-4).and(solves::<c64>(30, [1.0; 2], 1e-12))?;
    }
    Ok(())
}

fn gmres_tells_why_it_stops() -> Outcome {
    let (stream, stop) = (&stream(), Stop::new(1e-12, 100));
    let cycle = Csr::<f64>::from_triplets(stream, [4, 4], &[0, 1, 2, 3], &[1, 2, 3, 0], &[1.0; 4])?;
    let singular = Csr::<f64>::from_triplets(stream, [4, 4], &[0, 1], &[0, 1], &[1.0, 2.0])?;
    let cases = [
        (&cycle, 4, [1.0, 0.0, 0.0, 0.0], Ending::Converged, [0.0, 1.0, 0.0, 0.0]),
        (&cycle, 3, [1.0, 0.0, 0.0, 0.0], Ending::Stalled, [0.0; 4]),
        (&cycle, 3, [0.0; 4], Ending::Converged, [0.0; 4]),
        (&cycle, 3, [f64::NAN; 4], Ending::NotFinite, [0.0; 4]),
        (&singular, 4, [2.0, 0.0, 0.0, 0.0], Ending::Converged, [2.0, 0.0, 0.0, 0.0]),
        (&singular, 4, [0.0, 0.0, 1.0, 0.0], Ending::Breakdown, [0.0; 4]),
    ];
    for (a, restart, b, ending, wanted) in cases {
        let (report, x) = gmres(stream, stop, restart, a, &b)?;
        assert_eq!((report.ending, x.to_vec(stream)?), (ending, wanted.to_vec()), "{b:?}");
    }
    let (same, mut x) =
        (|r: VectorRef<'_, f64>, z: VectorMut<'_, f64>| ops::copy(stream, r, z), Buffer::zeros(stream, 4)?);
    assert_refused(sparse::gmres(stream, stop, 0, same, same, cycle.values(), &mut x), &["gmres: ", "restart is 0"]);
    assert_eq!(sparse::gmres(stream, stop, 30, same, same, cycle.values(), &mut x)?.steps, 1);
    Ok(())
}

fn incomplete_factors_are_exact_without_fill_in() -> Outcome {
    let (stream, random, n) = (&stream(), &mut Random(4), 12);
    let band = Dense::new(n, n, |i, j| {
        if i.abs_diff(j) <= 2 {
            c64::new(random.signed(), random.signed()) + 8.0 * f64::from(i == j)
        } else {
            c64::ZERO
        }
    });
    let hermitian = band.plus(c64::ONE, &band.adjoint(), c64::ONE);
    let spoiled = hermitian
        .map(|i, j, x| if i < j { x * f64::NAN * f64::from(j - i <= 2) } else { x + c64::I * f64::from(i == j) });
    let spoiled = spoiled.map(|i, j, x| if j > i + 2 { c64::ZERO } else { x });
    let (x, general) = (Dense::full::<c64>(random, [n, 1]), band.to_csr::<c64, i64>(stream)?);
    let cases = [
        (Incomplete::lu(stream, &general)?, &band),
        (Incomplete::lu(stream, general.adjoint())?, &band.adjoint()),
        (Incomplete::cholesky(stream, &spoiled.to_csr::<c64, i64>(stream)?)?, &hermitian),
    ];
    for (factors, a) in cases {
        let mut found = Buffer::zeros(stream, n)?;
        factors.solve_into(stream, &Buffer::from_slice(stream, &a.times(&x).elements())?, &mut found)?;
        assert!(norm(&Dense::of(stream, found.as_view().into_col())?.plus(c64::ONE, &x, -c64::ONE)) < 1e-13);
    }
    // The fill-in of 1 at (1, 2) and (2, 1) is dropped, so the factors are those of a matrix that has it.
    let arrow = Csr::<f32>::from_triplets(
        stream,
        [3, 3],
        &[0, 0, 0, 1, 1, 2, 2],
        &[0, 1, 2, 0, 1, 0, 2],
        &[1.0, 1.0, 1.0, 1.0, 5.0, 1.0, 5.0],
    )?;
    for factors in [Incomplete::lu(stream, &arrow)?, Incomplete::cholesky(stream, &arrow)?] {
        let mut found = Buffer::zeros(stream, 3)?;
        factors.solve_into(stream, &Buffer::from_slice(stream, &[3.0, 7.0, 7.0])?, &mut found)?;
        assert_eq!(found.to_vec(stream)?, [1.0; 3]);
        assert_refused(factors.solve_into(stream, arrow.values(), &mut found), &["Incomplete::solve_into: ", "3 rows"]);
    }
    Incomplete::lu(stream, &Csr::<f32>::zeros(stream, [0, 0])?)?;
    Ok(())
}

fn a_bad_pivot_is_named_by_its_row() -> Outcome {
    let stream = &stream();
    let new =
        |values: [f64; 4]| Csr::<f64>::from_triplets(stream, [2, 2], &[0, 0, 1, 1], &[0, 1, 0, 1], &values).unwrap();
    assert_refused(Incomplete::lu(stream, &new([49.0; 4])), &["Incomplete::lu: ", "row 1 is 0"]);
    assert_refused(Incomplete::lu(stream, &new([1.0, f64::NAN, 1.0, 2.0])), &["row 0", "NaN"]);
    assert_refused(
        Incomplete::cholesky(stream, &new([1.0, 2.0, 2.0, 1.0])),
        &["Incomplete::cholesky: ", "row 1 is -3e0"],
    );
    let steep = Csr::<f32>::from_triplets(stream, [2, 2], &[0, 0, 1, 1], &[0, 1, 0, 1], &[1e-20, 1e10, 1e10, 1.0])?;
    assert_refused(Incomplete::lu(stream, &steep), &["row 1", "overflow"]);
    let gap = Csr::<f64>::from_triplets(stream, [3, 3], &[0, 1, 2], &[0, 1, 0], &[1.0; 3])?;
    assert_refused(Incomplete::cholesky(stream, &gap), &["row 2", "not stored"]);
    assert_refused(Incomplete::lu(stream, &Csr::<f64>::zeros(stream, [2, 3])?), &["2x3", "square"]);
    Ok(())
}

fn preconditioners_cut_the_steps_of_large_problems() -> Outcome {
    let run = |stream: &Stream, wind: f64| -> Outcome<[usize; 2]> {
        let (a, stop) = (grid(stream, 300, wind)?, Stop::new(1e-9, 20_000));
        let factors = if wind == 0.0 { Incomplete::cholesky(stream, &a) } else { Incomplete::lu(stream, &a) }?;
        let (ones, mut b) = (Buffer::full(stream, a.rows(), 1.0)?, Buffer::zeros(stream, a.rows())?);
        let operator = |p: VectorRef<'_, f64>, q: VectorMut<'_, f64>| sparse::spmv(stream, 1.0, &a, p, 0.0, q);
        operator(ones.as_view(), b.as_view_mut())?;
        let solve = |is_plain: bool| -> Outcome<usize> {
            let inverse = |r: VectorRef<'_, f64>, z: VectorMut<'_, f64>| {
                if is_plain { ops::copy(stream, r, z) } else { factors.solve_into(stream, r, z) }
            };
            let mut x = Buffer::zeros(stream, a.rows())?;
            let report = if wind == 0.0 {
                sparse::cg(stream, stop, operator, inverse, &b, &mut x)
            } else {
                sparse::gmres(stream, stop, 30, operator, inverse, &b, &mut x)
            }?;
            assert!(x.to_vec(stream)?.iter().all(|x| (x - 1.0).abs() < 1e-5));
            Ok(report.steps)
        };
        Ok([solve(true)?, solve(false)?])
    };
    let all: [Stream; 3] = streams();
    let steps = std::thread::scope(|scope| {
        [(0, 0.0), (1, 0.5), (2, 0.5)]
            .map(|(at, wind)| {
                scope.spawn({
                    let stream = &all[at];
                    move || run(stream, wind).unwrap()
                })
            })
            .map(|thread| thread.join().unwrap())
    });
    assert!(steps.iter().all(|[plain, helped]| 2 * helped < *plain), "{steps:?}");
    Ok(())
}

/// Without restarts, GMRES needs no more steps than there are distinct eigenvalues, unless its basis decays.
fn a_long_cycle_stays_orthogonal() -> Outcome {
    let (stream, n) = (&stream(), 10_000_019);
    let diagonal = Buffer::<f64>::from_fn(stream, n, |at| ((at % 100).cast::<f64>() * 0.12).exp())?;
    let (b, mut x) = (Buffer::full(stream, n, 1.0)?, Buffer::zeros(stream, n)?);
    let operator = |p: VectorRef<'_, f64>, q: VectorMut<'_, f64>| ops::mul(stream, &diagonal, p, q);
    let report =
        sparse::gmres(stream, Stop::new(1e-9, 500), 150, operator, |r, z| ops::copy(stream, r, z), &b, &mut x)?;
    assert!(report.steps <= 105, "{report:?}");
    Ok(())
}
