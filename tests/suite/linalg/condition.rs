//! Least squares of any rank, the pseudo-inverse, and condition numbers.

use crate::fixtures::{
    cases::{Case, Classic},
    dense::Number,
    matrices::*,
};
use cuda_safe::{
    Batch, Buffer, Matrix,
    linalg::{self, Cholesky, Lu},
    ops::{self, All},
};
use cuda_safe_tests::{Outcome, assert_refused, on_both, on_gpu, stream};

sweeps!(any_rank, condition);
on_both!(blas: cutoffs_and_faults_are_heeded);
on_gpu!(a_long_fit_in_f32_keeps_its_rank);

fn any_rank<T: Classic>(case: &mut Case) -> Outcome {
    let ((count, m, n), cols, stream) = (rectangular(case), case.pick(&[1, 3, 0]), &case.stream.clone());
    let kind = case.pick(&[
        Kind::RankDeficient,
        Kind::RankDeficient,
        Kind::Plain,
        Kind::Zero,
        Kind::Scaled(1.7),
        Kind::Scaled(-1.5),
    ]);
    let a = Vec::from_iter((0..count).map(|_| general::<T>(&mut case.random, kind, m, n)));
    let b = Vec::from_iter((0..count).map(|_| noise::<T>(&mut case.random, m, cols)));
    let sides = case.inputs::<T>(m, cols, &b)?;
    // Making a matrix of low rank leaves errors of a few epsilon.
    let cutoff = (m.max(n) < 20).then_some(20.0 * epsilon::<T>());
    let fit = given!(case, a = &a, [m, n] => linalg::least_squares_any_rank(stream, a, sides.batch(), cutoff));
    let inverses = fetch(stream, &given!(case, a = &a, [m, n] => linalg::pseudo_inverse(stream, a, cutoff)))?;
    assert_eq!(fit.ranks, vec![spectrum::<T>(kind, m.min(n)).iter().filter(|&&value| value > 0.0).count(); count]);
    for (i, x) in fetch(stream, &fit.x)?.iter().enumerate() {
        let (a, inverse) = (&a[i], &inverses[i]);
        assert_eq!([inverse.shape(), x.shape()], [[n, m], [n, cols]]);
        // Penrose's four conditions.
        same::<T>("a * p * a", &[a, inverse, a], &[a], norm(a))?;
        same::<T>("p * a * p", &[inverse, a, inverse], &[inverse], norm(inverse))?;
        for product in [a * inverse, inverse * a] {
            same::<T>("a projection", &[&product], &[&product.adjoint()], 4.0)?;
        }
        same::<T>("the solution", &[inverse, &b[i]], &[x], norm(inverse) * norm(&b[i]))?;
    }
    Ok(())
}

fn condition<T: Classic>(case: &mut Case) -> Outcome {
    let ((count, n), kind, stream) = (square(case), case.pick(REGULAR), &case.stream.clone());
    let is_hermitian = case.pick(&[false, true]);
    let mut new = |_| {
        if is_hermitian {
            hermitian::<T>(&mut case.random, &spectrum::<T>(kind, n))
        } else {
            general::<T>(&mut case.random, kind, n, n)
        }
    };
    let a = Vec::from_iter((0..count).map(&mut new));
    let (matrices, mut found) = (upload::<T>(stream, [n, n], &a, true)?, Buffer::<T::Real>::zeros(stream, count)?);
    let lu = Lu::new(stream, &matrices)?;
    let cholesky = is_hermitian.then(|| Cholesky::new(stream, &matrices)).transpose()?;
    case.queue(|| match &cholesky {
        Some(cholesky) => cholesky.condition_into(stream, &mut found),
        None => lu.condition_into(stream, &mut found),
    })?;
    for ((a, inverse), found) in a.iter().zip(fetch(stream, &lu.inverse(stream)?)?).zip(found.to_vec(stream)?) {
        let (wanted, found) = ((norm(&a.t()) * norm(&inverse.t())).max(1.0), found.to_c64().re);
        assert!((0.4..1.02).contains(&(found / wanted)), "{found} should be {wanted}, for {kind:?} of order {n}");
    }
    Ok(())
}

fn cutoffs_and_faults_are_heeded() -> Outcome {
    let stream = &stream();
    let diagonal = |values: [f32; 2]| Matrix::from_row_major(stream, 2, 2, &[values[0], 0.0, 0.0, values[1]]).unwrap();
    let (a, b) = (diagonal([4.0, 1.0 / 1024.0]), Buffer::from_slice(stream, &[8.0, 1.0])?);
    for (cutoff, rank, x) in [(None, 2, [2.0, 1024.0]), (Some(1e-3), 1, [2.0, 0.0]), (Some(1.0), 0, [0.0; 2])] {
        let fit = linalg::least_squares_any_rank(stream, &a, &b, cutoff)?;
        assert_eq!((fit.ranks, fit.x.to_vec(stream)?), (vec![rank], x.to_vec()));
    }
    let top = Matrix::full(stream, [2, 2], f32::MAX)?;
    let x = linalg::least_squares_any_rank(stream, &top, top.row(0)?, None)?.x.to_vec(stream)?;
    assert!(x.iter().all(|x| (x - 0.5).abs() < 1e-6), "{x:?}");
    let (wide, huge) = (Matrix::full(stream, [1, 100], 1e-9f64)?, Buffer::full(stream, 1, 1e300)?);
    let x = linalg::least_squares_any_rank(stream, &wide, &huge, None)?.x.to_vec(stream)?;
    assert!(x.iter().all(|x| (x / 1e307 - 1.0).abs() < 1e-12), "{x:?}");
    assert_refused(linalg::pseudo_inverse(stream, &a, Some(f64::NAN)), &["pseudo_inverse: ", "cutoff"]);
    assert_refused(linalg::pseudo_inverse(stream, diagonal([1.0, f32::NAN]), None), &["pseudo_inverse: ", "NaN"]);
    assert_refused(
        linalg::least_squares_any_rank(stream, &a, b.slice(..1)?, None),
        &["least_squares_any_rank: ", "2x2"],
    );

    assert_eq!([Lu::new(stream, &a)?.condition(stream)?, Cholesky::new(stream, &a)?.condition(stream)?], [4096.0; 2]);
    assert_eq!(Lu::new(stream, diagonal([2f32.powi(-125), 2f32.powi(-125) / 1024.0]))?.condition(stream)?, 1024.0);
    for singular in [[1.0, 0.0], [0.0; 2], [1e30, 1e-30]] {
        assert_eq!(Lu::with_status(stream, diagonal(singular))?.0.condition(stream)?, f32::INFINITY, "{singular:?}");
    }
    assert_refused(Lu::new(stream, a.block(..1, ..)?)?.condition(stream), &["Lu::condition: ", "not square"]);
    assert_refused(
        Lu::new(stream, Batch::<f32>::zeros(stream, 0, 2, 2)?)?
            .condition_into(stream, &mut b.as_view().to_array(stream)?),
        &["has to be of length 0"],
    );
    Ok(())
}

/// The last column is the sum of the other two, so the shortest way to it takes a third of each and two thirds of itself.
fn a_long_fit_in_f32_keeps_its_rank() -> Outcome {
    let stream = &stream();
    let a = Matrix::<f32>::from_fn(stream, [10_000_000, 3], |[row, col]| {
        let [first, second] = [7, 11].map(|period| (row % period - 3).cast::<f32>());
        col.eq(1).select(0.0, first) + col.eq(0).select(0.0, second)
    })?;
    let fit = linalg::least_squares_any_rank(stream, &a, a.col(2)?, None)?;
    assert_eq!(fit.ranks, [2]);
    let thirds = Buffer::from_slice(stream, &[1.0f32, 1.0, 2.0])?;
    assert!(
        ops::reduce_to_host(stream, All, (&fit.x, &thirds), |(x, thirds)| (3.0 * x - thirds).abs().lt(1e-2))?,
        "{:?}",
        fit.x.to_vec(stream)
    );
    Ok(())
}
