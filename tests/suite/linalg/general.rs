//! The eigenproblem of a general matrix.

use crate::fixtures::{
    cases::Classic,
    dense::{Dense, Number},
    matrices::*,
};
use cuda_safe::{
    Batch, Matrix, Stream, c32, c64,
    linalg::{Eig, Vectors},
};
use cuda_safe_tests::{Outcome, Random, assert_refused, double, on_both, on_gpu, stream};

on_both!(blas: small_matrices_of_every_kind_have_small_residuals, structure_and_scales_do_not_cost_digits, a_cycle_has_its_roots_at_any_weights, faults_are_reported_for_their_own_matrix);
on_gpu!(large_and_awkward_matrices_have_small_residuals);

fn check<T: Classic>(stream: &Stream, [n, _]: [usize; 2], all: &[Dense], what: &str) -> Outcome
where
    T::Complex: Classic,
{
    let a = upload::<T>(stream, [n, n], all, true)?;
    let (eig, bare) = (Eig::new(stream, &a, Vectors::Full)?, Eig::new(stream, &a, Vectors::None)?);
    assert_eq!(bare.vectors.shape(), [all.len(), n, 0]);
    let [values, bare] = [&eig.values, &bare.values].map(|values| values.to_vec(stream).unwrap());
    for (item, (a, vectors)) in all.iter().zip(fetch(stream, &eig.vectors)?).enumerate() {
        let (what, value) = (format!("{what} of order {n} in {}", std::any::type_name::<T>()), |i: usize| {
            values[item * n + i].to_c64()
        });
        let scaled = vectors.map(|_, col, x| x * value(col));
        same::<T>(&format!("a * v - v * w for {what}"), &[a, &vectors], &[&scaled], norm(a))?;
        for col in 0..n {
            let length: f64 = (0..n).map(|row| vectors[(row, col)].norm_sqr()).sum();
            assert!(
                (length - 1.0).abs() < 100.0 * epsilon::<T>() * n as f64,
                "a vector of {what} has the squared norm {length}"
            );
        }
        for values in [&values, &bare] {
            let excess: c64 = (0..n).map(|i| values[item * n + i].to_c64() - a[(i, i)]).sum();
            assert!(
                excess.norm() <= 30.0 * n as f64 * epsilon::<T>() * norm(a),
                "the trace of {what} is off by {excess}"
            );
        }
    }
    Ok(())
}

type Shaping<'a> = &'a dyn Fn(usize, usize, c64) -> c64;

fn awkward<T: Classic>(n: usize) -> Outcome
where
    T::Complex: Classic,
{
    let (stream, random) = (&stream(), &mut Random(n as u64));
    for kind in ANY {
        check::<T>(stream, [n; 2], &[0, 1].map(|_| general::<T>(random, *kind, n, n)), &format!("{kind:?}"))?;
    }
    let plain = noise::<T>(random, n, n);
    let shaped: [(&str, Shaping<'_>); 9] = [
        ("noise", &|_, _, x| x),
        ("ones", &|_, _, _| c64::ONE),
        ("rank one", &|i, j, _| plain[(i, 0)] * plain[(j, 0)]),
        ("a cycle", &|i, j, _| f64::from((i + 1) % n == j).into()),
        ("a ring with leaks", &|i, j, _| (f64::from((j + 1) % n == i) + 0.125 / n as f64).into()),
        ("three cycles", &|i, j, _| f64::from((i + 3) % n == j).into()),
        ("a Jordan block", &|i, j, _| f64::from(i == j || i + 1 == j).into()),
        ("repeated rotations", &|i, j, _| if i ^ 1 == j { (j as f64 - i as f64).into() } else { c64::ZERO }),
        ("graded rows", &|i, _, x| x * epsilon::<T>().powf(3.0 * i as f64 / n as f64)),
    ];
    shaped.into_iter().try_for_each(|(name, at)| check::<T>(stream, [n; 2], &[rounded::<T>(&plain.map(at))], name))
}

fn in_all_types(n: usize) -> Outcome {
    awkward::<f32>(n).and(awkward::<f64>(n)).and(awkward::<c32>(n)).and(awkward::<c64>(n))
}

fn structure_and_scales_do_not_cost_digits() -> Outcome {
    let (stream, n) = (&stream(), 12);
    let sorted_values = |at: &dyn Fn(i32, i32) -> f64| -> Outcome<Vec<c64>> {
        let all: Vec<f64> = (0..n * n).map(|place| at(place / n, place % n)).collect();
        let a = Matrix::from_row_major(stream, n as usize, n as usize, &all)?;
        let mut values = Eig::new(stream, a, Vectors::None)?.values.to_vec(stream)?;
        values.sort_by(|a, b| b.re.total_cmp(&a.re));
        Ok(values)
    };
    // A triangle of ones, with its rows and columns shuffled alike.
    assert_eq!(sorted_values(&|i, j| f64::from(i * 5 % n >= j * 5 % n))?, [c64::ONE; 12]);
    let uneven = sorted_values(&|i, j| if (i - j).abs() == 1 { 1e9f64.powi(i - j) } else { 0.0 })?;
    for (value, k) in uneven.into_iter().zip(1..) {
        let exact = 2.0 * (std::f64::consts::PI * f64::from(k) / 13.0).cos();
        assert!((value - exact).norm() < 1e-6, "{value} is not {exact}");
    }
    Ok(())
}

/// The eigenvalues of a weighted cycle are the roots of the product of its weights. An element on the diagonal follows it.
fn cycle<T: Classic>(weights: &[f64], last: f64) -> Outcome
where
    T::Complex: Classic,
{
    let (stream, len) = (&stream(), weights.len());
    let mut all = vec![0.0; (len + 1) * (len + 1)];
    (0..len).for_each(|row| all[row * (len + 1) + (row + 1) % len] = weights[row]);
    all[len * (len + 2)] = last;
    let a =
        Matrix::from_row_major(stream, len + 1, len + 1, &Vec::from_iter(all.iter().map(|&x| T::from_c64(x.into()))))?;
    let values = Eig::new(stream, a, Vectors::Full)?.values.to_vec(stream)?;
    let radius: f64 = weights.iter().map(|weight| weight.powf(1.0 / len as f64)).product();
    let roots = (0..len).map(|k| c64::from_polar(radius, std::f64::consts::TAU * k as f64 / len as f64));
    for root in roots.chain([last.into()]) {
        let is_near = |value: &T::Complex| (value.to_c64() - root).norm() <= 1e-4 * radius.max(last);
        assert!(values.iter().any(is_near), "{root} of {weights:?} and {last} in {}", std::any::type_name::<T>());
    }
    Ok(())
}

fn a_cycle_has_its_roots_at_any_weights() -> Outcome {
    for last in [0.0, 1.0] {
        for weights in [&[1e30, 1e-30][..], &[1.0, 1e-36, 1e-36], &[1e-12; 4], &[1e-30; 5], &[1e-40; 3], &[3e38; 3]] {
            cycle::<f32>(weights, last).and(cycle::<c32>(weights, last))?;
        }
        for weights in [&[1e200, 1e-200][..], &[1.0, 1e-250, 1e-250], &[1e-160; 4], &[1e-310; 5], &[1e308; 3]] {
            cycle::<f64>(weights, last).and(cycle::<c64>(weights, last))?;
        }
    }
    Ok(())
}

fn small_matrices_of_every_kind_have_small_residuals() -> Outcome {
    [0, 1, 2, 9].into_iter().try_for_each(in_all_types)
}

fn large_and_awkward_matrices_have_small_residuals() -> Outcome {
    [70, 300].into_iter().try_for_each(in_all_types)
}

fn faults_are_reported_for_their_own_matrix() -> Outcome {
    let stream = &stream();
    let a = Batch::from_row_major(stream, 2, 2, 2, &[1.0, f64::INFINITY, 0.0, 1.0, 0.0, -2.0, 2.0, 0.0])?;
    let (eig, status) = Eig::with_status(stream, &a, Vectors::Thin)?;
    assert!(matches!(status.failures(stream)?[..], [(0, cuda_safe::Error::NotFinite { .. })]));
    assert!(
        eig.values.to_vec(stream)?[2..]
            .iter()
            .zip([2.0, -2.0])
            .all(|(value, im)| (value - c64::new(0.0, im)).norm() < 1e-14)
    );
    assert_refused(Eig::new(stream, Matrix::<f32>::zeros(stream, 2, 3)?, Vectors::None), &["Eig::new: ", "not square"]);
    if double::is_loaded() {
        double::set("no_convergence", 1);
        assert_refused(Eig::new(stream, a.matrix(1)?, Vectors::None), &["did not converge"]);
        double::set("cusolver_version", 110_700);
        assert_refused(Eig::new(stream, &a, Vectors::None), &["CUDA 12.6 Update 2"]);
    }
    Ok(())
}
