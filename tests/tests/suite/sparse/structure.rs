//! Calls that make one matrix from another.

use super::model::{Dense, Element, number};
use cuda_safe::{
    Matrix, Scalar, c32, c64,
    sparse::{self, Csr, SparseIndex},
};
use cuda_safe_tests::{Outcome, Random, assert_refused, double, on_both, on_double, stream};

on_both!(
    dense_forms_and_diagonals_agree,
    transposes_sums_and_products_agree,
    entries_that_never_meet_give_an_empty_product
);
on_double!(a_product_that_cusparse_gives_up_is_sorted_instead, thin_and_random_shapes_agree);

fn dense_forms<T: Element, I: SparseIndex>(seed: u64, shape: [usize; 2]) -> Outcome {
    let (stream, host) = (stream(), Dense::sparse::<T>(&mut Random(seed), shape));
    let a = Csr::<T, I>::from_dense(&stream, host.adjoint().to_matrix::<T>(&stream)?.adjoint())?;
    assert_eq!(a.to_host(&stream)?, host.arrays());
    assert_eq!(Dense::of(&stream, &a.adjoint().to_dense(&stream)?)?, host.adjoint());
    let mut turned = Matrix::<T>::uninitialized(&stream, shape[1], shape[0])?;
    a.to_dense_into(&stream, turned.t_mut())?;
    assert_eq!(Dense::of(&stream, &turned)?, host.t());
    let diagonal = Dense::from_fn([shape[0].min(shape[1]), 1], |row, _| host.at(row, row));
    assert_eq!(a.diagonal(&stream)?.to_vec(&stream)?, diagonal.elements::<T>());
    Ok(())
}

fn dense_forms_and_diagonals_agree() -> Outcome {
    dense_forms::<c32, i32>(1, [19, 23])
}

fn combinations<T: Element, I: SparseIndex>(seed: u64, [rows, cols]: [usize; 2]) -> Outcome {
    let (stream, random) = (stream(), &mut Random(seed));
    let (first, second) = (Dense::sparse::<T>(random, [rows, cols]), Dense::sparse::<T>(random, [cols, rows]));
    let (a, b) = (first.to_csr::<T, I>(&stream)?, second.to_csr::<T, I>(&stream)?);
    assert_eq!(a.adjoint().to_csr(&stream)?.to_host(&stream)?, first.adjoint().arrays());
    let (alpha, beta) = (number::<T>(random), number::<T>(random));
    let sum = sparse::add(&stream, T::narrow(alpha), &a, &Scalar::new(&stream, T::narrow(beta))?, b.t())?;
    assert_eq!(Dense::of_csr(&stream, &sum)?, first.plus(alpha, &second.t(), beta));
    assert_eq!(Dense::of_csr(&stream, &sparse::spgemm(&stream, &a, &b)?)?, first.times(&second));
    assert_eq!(Dense::of_csr(&stream, &sparse::spgemm(&stream, a.adjoint(), &a)?)?, first.adjoint().times(&first));
    Ok(())
}

fn transposes_sums_and_products_agree() -> Outcome {
    combinations::<c32, i32>(3, [23, 19])?;
    combinations::<f64, i32>(1, [19, 23]).and(combinations::<c64, i64>(2, [19, 23]))
}

fn a_product_that_cusparse_gives_up_is_sorted_instead() -> Outcome {
    double::set("spgemm_gives_up", 1);
    combinations::<f64, i32>(1, [19, 23])?;
    assert_eq!((double::calls("SpGEMM_workEstimation"), double::calls("SpGEMM_copy")), (4, 0));
    let (stream, n) = (stream(), 50_000);
    let column = Csr::<f32>::from_triplets(&stream, [n, 1], &Vec::from_iter(0..n), &vec![0; n], &vec![1.0; n])?;
    assert_refused(sparse::spgemm(&stream, &column, column.t()), &["spgemm: ", "2500000000 products"]);
    Ok(())
}

fn thin_and_random_shapes_agree() -> Outcome {
    for (seed, shape) in [(7, [1, 1]), (5, [1, 16]), (6, [17, 1])] {
        dense_forms::<f64, i32>(seed, shape).and(combinations::<f64, i32>(seed, shape))?;
    }
    Ok(())
}

fn entries_that_never_meet_give_an_empty_product() -> Outcome {
    let (stream, host) = (stream(), Dense::from_fn([2, 2], |row, col| c64::from(f64::from(row < col))));
    let a = host.to_csr::<f64, i32>(&stream)?;
    assert_eq!(sparse::spgemm(&stream, &a, &a)?.to_host::<u8>(&stream)?, (vec![0; 3], vec![], vec![]));
    Ok(())
}
