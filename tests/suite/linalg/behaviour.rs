//! Single matrices and vectors, memory that is given up, graphs, and threads.

use crate::fixtures::matrices::*;
use cuda_safe::{
    Batch, Buffer, Matrix, Scalar, Stream, blas,
    linalg::{self, Cholesky, Eigh, Lu, Qr, Svd, Vectors},
};
use cuda_safe_tests::{Outcome, Random, assert_refused, on_both, on_gpu, on_gpu_alone, stream};
use std::thread;

on_both!(blas: one_matrix_takes_vectors_and_matrices, a_matrix_that_is_given_up_is_used_in_place,
    a_refused_call_leaves_the_capture_usable, a_replay_renews_the_status, threads_share_one_factorisation);
on_gpu!(cusolver_leaves_another_threads_capture_alone, a_batch_may_have_more_matrices_than_a_grid_has_rows);
on_gpu_alone!(the_first_calls_of_a_process_may_be_captured);

#[track_caller]
fn assert_near(found: Vec<f64>, expected: &[f64]) {
    let is_near = found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-10);
    assert!(is_near, "{found:?} is not {expected:?}");
}

/// A positive definite matrix whose rows add up to 1.
fn averaging(stream: &Stream, n: usize) -> cuda_safe::Result<Matrix<f64>> {
    let values = Vec::from_iter((0..n * n).map(|i| 0.5 / n as f64 + if i / n == i % n { 0.5 } else { 0.0 }));
    Matrix::from_row_major(stream, n, n, &values)
}

fn one_matrix_takes_vectors_and_matrices() -> Outcome {
    let s = &stream();
    let (a, b) = (Matrix::from_row_major(s, 2, 2, &[4.0, 2.0, 2.0, 5.0])?, Buffer::from_slice(s, &[8.0, 12.0])?);
    let (lu, cholesky, qr) = (Lu::new(s, &a)?, Cholesky::new(s, &a)?, Qr::new(s, &a)?);
    for x in [
        linalg::solve(s, &a, &b)?,
        linalg::least_squares(s, &a, &b)?,
        lu.solve(s, &b)?,
        cholesky.solve(s, &b)?,
        qr.least_squares(s, &b)?,
    ] {
        assert_near(x.to_vec(s)?, &[1.0, 2.0]);
    }
    assert_near(linalg::solve(s, &a, &a)?.to_vec(s)?, &[1.0, 0.0, 0.0, 1.0]);
    assert_near(linalg::inverse(s, &a)?.to_vec(s)?, &[5.0, -2.0, -2.0, 4.0].map(|x| x / 16.0));
    let (exchanged, mut log) = (linalg::log_determinant(s, a.as_view().reverse_axis(0)?)?, Scalar::zero(s)?);
    cholesky.log_determinant_into(s, &mut log)?;
    assert_near(
        vec![exchanged.log, lu.log_determinant(s)?.log, cholesky.log_determinant(s)?, log.to_host(s)?],
        &[16f64.ln(); 4],
    );
    assert_eq!(exchanged.sign, -1.0);
    assert_near(cholesky.into_l(s)?.to_vec(s)?, &[2.0, 0.0, 1.0, 2.0]);
    assert_near(linalg::least_squares(s, a.block(..1, ..)?, b.slice(..1)?)?.to_vec(s)?, &[1.6, 0.8]);
    let root = 17f64.sqrt();
    assert_near(Eigh::new(s, &a, Vectors::None)?.values.to_vec(s)?, &[4.5 - root / 2.0, 4.5 + root / 2.0]);
    let nothing = linalg::log_determinant(s, a.block(..0, ..0)?)?;
    assert_eq!((nothing.sign, nothing.log), (1.0, 0.0));
    Ok(())
}

fn a_matrix_that_is_given_up_is_used_in_place() -> Outcome {
    let s = &stream();
    for a in [averaging(s, 70)?, averaging(s, 70)?.into_transposed()] {
        let address = a.as_view().address();
        let l = Cholesky::new(s, a)?.into_l(s)?;
        assert_eq!(l.as_view().address(), address);
        let mut product = Matrix::zeros(s, 70, 70)?;
        blas::gemm(s, 1.0, &l, l.t(), 0.0, &mut product)?;
        assert_near(product.to_vec(s)?, &averaging(s, 70)?.to_vec(s)?);
    }
    // Memory that a graph uses is not the call's alone.
    let a = averaging(s, 70)?;
    let (graph, copy) = s.capture(|| a.as_view().to_array(s))?;
    Cholesky::new(s, a)?;
    graph.replay(s)?;
    assert_near(copy.to_vec(s)?, &averaging(s, 70)?.to_vec(s)?);
    Ok(())
}

fn a_refused_call_leaves_the_capture_usable() -> Outcome {
    let s = &stream();
    let (a, b, mut x) = (averaging(s, 120)?, Buffer::from_slice(s, &[3.0; 120])?, Buffer::zeros(s, 120)?);
    let (large, factor) = (a.at([0, 0])?.broadcast([600, 600])?, Cholesky::new(s, &a)?);
    let (graph, (y, status)) = s.capture(|| {
        assert_refused(linalg::solve(s, &a, &b), &["solve: ", "`solve_into`"]);
        assert_refused(Lu::new(s, &a), &["Lu::new: ", "`Lu::with_status`"]);
        assert_refused(linalg::log_determinant(s, &a), &["log_determinant: ", "`log_determinant_into`"]);
        assert_refused(Lu::with_status(s, large), &["Lu::with_status: ", "cuSOLVER"]);
        assert_refused(Qr::with_status(s, large), &["Qr::with_status: ", "cuSOLVER"]);
        assert_refused(Cholesky::with_status(s, &a), &["Cholesky::with_status: ", "cuSOLVER"]);
        assert_refused(Svd::new(s, &a, Vectors::Thin), &["Svd::new: ", "cuSOLVER"]);
        assert_refused(Eigh::with_status(s, &a, Vectors::Thin), &["Eigh::with_status: ", "cuSOLVER"]);
        let status = linalg::solve_into(s, &a, &b, &mut x)?;
        assert_refused(status.check(s), &["Status::check: "]);
        Ok((factor.solve(s, &b)?, status))
    })?;
    graph.replay(s).and(status.check(s))?;
    assert_near([x.to_vec(s)?, y.to_vec(s)?].concat(), &[3.0; 240]);
    Ok(())
}

fn a_replay_renews_the_status() -> Outcome {
    let s = &stream();
    for n in [4, 40] {
        let (mut a, mut inverse) = (Matrix::zeros(s, n, n)?, Matrix::zeros(s, n, n)?);
        let (graph, status) = s.capture(|| linalg::inverse_into(s, &a, &mut inverse))?;
        graph.replay(s)?;
        assert_refused(status.check(s), &["inverse_into: ", "singular"]);
        cuda_safe::ops::copy(s, averaging(s, n)?, &mut a)?;
        graph.replay(s).and(status.check(s))?;
        assert_near(vec![inverse.to_vec(s)?.iter().sum()], &[n as f64]);
    }
    Ok(())
}

fn the_first_calls_of_a_process_may_be_captured() -> Outcome {
    a_replay_renews_the_status()
}

fn threads_share_one_factorisation() -> Outcome {
    let (first, n) = (stream(), 100);
    let a = averaging(&first, n)?;
    let (lu, qr) = (Lu::with_status(&first, &a)?.0, Qr::with_status(&first, &a)?.0);
    let work = |value: f64| -> Outcome {
        let s = &stream();
        let b = Buffer::from_slice(s, &vec![value; n])?;
        for x in [lu.solve(s, &b)?, qr.least_squares(s, &b)?, Cholesky::new(s, &a)?.solve(s, &b)?] {
            assert_near(x.to_vec(s)?, &vec![value; n]);
        }
        assert_near(Eigh::new(s, &a, Vectors::None)?.values.slice(n - 2..)?.to_vec(s)?, &[0.5, 1.0]);
        Ok(())
    };
    thread::scope(|scope| {
        [1.0, 2.0, 3.0, 4.0]
            .map(|value| scope.spawn(move || work(value)))
            .into_iter()
            .try_for_each(|t| t.join().unwrap())
    })
}

fn cusolver_leaves_another_threads_capture_alone() -> Outcome {
    let s = &stream();
    let (a, mut x) = (averaging(s, 150)?, Buffer::<f64>::zeros(s, 2)?);
    type Call = fn(&Stream, &Matrix<f64>) -> cuda_safe::Result<()>;
    let calls: [(&str, Call); 6] = [
        ("LU", |s, a| Lu::new(s, a).map(drop)),
        ("Cholesky", |s, a| Cholesky::new(s, a).map(drop)),
        ("QR", |s, a| Qr::new(s, a)?.q(s).map(drop)),
        ("eigh", |s, a| Eigh::new(s, a, Vectors::Full).map(drop)),
        ("SVD", |s, a| Svd::new(s, a, Vectors::Thin).map(drop)),
        ("Jacobi", |s, a| Svd::new(s, a.block(..4, ..4)?.broadcast([3, 4, 4])?, Vectors::Thin).map(drop)),
    ];
    let outcomes = calls.map(|(name, call)| {
        let captured = s.capture(|| {
            cuda_safe::ops::fill(s, 7.0, &mut x)?;
            thread::scope(|scope| scope.spawn(|| call(&stream(), &a)).join().unwrap())
        });
        (name, captured.and_then(|(graph, ())| graph.replay(s)))
    });
    assert!(outcomes.iter().all(|(_, outcome)| outcome.is_ok()), "{outcomes:#?}");
    assert_eq!(x.to_vec(s)?, [7.0; 2]);
    Ok(())
}

fn a_batch_may_have_more_matrices_than_a_grid_has_rows() -> Outcome {
    type T = cuda_safe::c32;
    const COUNT: usize = 66_000;
    let (s, one) = (&stream(), hermitian::<T>(&mut Random(6), &[1.0, 4.0]));
    let single: Batch<T> = upload(s, [2, 2], std::slice::from_ref(&one), true)?;
    let a = single.as_view().broadcast([COUNT, 2, 2])?;
    for (values, expected) in
        [(Eigh::new(s, a, Vectors::Full)?.values, [1.0, 4.0]), (Svd::new(s, a, Vectors::Thin)?.values, [4.0, 1.0])]
    {
        let wrong = values.to_vec(s)?.iter().zip(expected.iter().cycle()).position(|(a, b)| (a - b).abs() > 1e-4);
        assert_eq!(wrong, None);
    }
    let last = |batch: Batch<T>| -> Outcome<_> { Ok(fetch(s, &batch.matrix(COUNT - 1)?.to_array(s)?)?.remove(0)) };
    inverts::<T>(&one, &last(linalg::inverse(s, a)?)?)?;
    let inverse = Cholesky::new(s, a)?.inverse(s)?;
    assert_eq!(inverse.as_view().strides(), Lu::new(s, a)?.inverse(s)?.as_view().strides());
    inverts::<T>(&one, &last(inverse)?)?;
    orthonormal::<T>("q", &last(Qr::new(s, a)?.q(s)?)?)
}
