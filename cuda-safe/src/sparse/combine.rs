//! Sums and products of two sparse matrices.

use super::{
    csr::{Csr, CsrRef},
    descriptors::Operation,
    element::{SparseElement, SparseIndex},
    entries::{Entries, Parts},
    pattern::{rows_of_entries, search},
    spgemm_bands as banded,
};
use crate::{
    Buffer, Result, ScalarArg, Stream,
    error::ensure,
    library::scalar::Coefficient,
    ops::{self, Index, Skip},
    view::Shape,
};

/// Gives `work` both matrices as their views show them.
fn with_stored<T: SparseElement, I: SparseIndex>(
    operation: &'static str,
    stream: &Stream,
    [a, b]: [CsrRef<'_, T, I>; 2],
    work: impl FnOnce(&Csr<T, I>, &Csr<T, I>) -> Result<Parts<T, I>>,
) -> Result<Csr<T, I>> {
    [a, b].iter().try_for_each(|view| view.stored.check_device(operation, stream))?;
    Csr::make(operation, stream, || {
        let copy =
            |view: CsrRef<'_, T, I>| (view.operation != Operation::Plain).then(|| view.to_csr(stream)).transpose();
        work(copy(a)?.as_ref().unwrap_or(a.stored), copy(b)?.as_ref().unwrap_or(b.stored))
    })
}

/// `alpha * a + beta * b`, with an entry wherever either has one. It waits for the stream.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// use cuda_safe::sparse::{self, Csr};
///
/// let a = Csr::<f64>::from_triplets(&stream, [2, 2], &[0, 0, 1], &[0, 1, 1], &[1.0, 2.0, 3.0])?;
/// let symmetric = sparse::add(&stream, 0.5, &a, 0.5, a.t())?;
/// assert_eq!(symmetric.to_dense(&stream)?.to_vec(&stream)?, [1.0, 1.0, 1.0, 3.0]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// If the shapes differ or the entries of both together do not fit `I`, and during a capture.
#[doc(alias("cusparseScsrgeam2", "cusparseDcsrgeam2", "cusparseCcsrgeam2", "cusparseZcsrgeam2"))]
#[doc(alias = "geam", alias = "sum")]
pub fn add<'a, T: SparseElement, I: SparseIndex>(
    stream: &Stream,
    alpha: impl ScalarArg<T>,
    a: impl Into<CsrRef<'a, T, I>>,
    beta: impl ScalarArg<T>,
    b: impl Into<CsrRef<'a, T, I>>,
) -> Result<Csr<T, I>> {
    const OPERATION: &str = "add";
    let (a, b) = (a.into(), b.into());
    ensure!(a.shape() == b.shape(), Shape, OPERATION, "a is {}, but b is {}", Shape(a.shape()), Shape(b.shape()));
    with_stored(OPERATION, stream, [a, b], |a, b| {
        let mut merged = Entries::<T, I>::uninitialized(OPERATION, stream, a.shape(), a.nnz() + b.nnz())?;
        // An entry follows those of the other matrix that come before it, and `b` yields to `a` in the same column.
        for (own, factor, other, tie) in [(a, alpha.to_scalar(), b, 0), (b, beta.to_scalar(), a, 1i64)] {
            let (rows, columns) = (rows_of_entries(stream, &own.pattern.offsets, own.nnz())?, own.columns());
            let factor = Coefficient::on_device(OPERATION, stream, factor)?;
            let (mut places, mut values) =
                (Buffer::<I>::uninitialized(stream, own.nnz())?, Buffer::<T>::uninitialized(stream, own.nnz())?);
            let inputs = (&rows, columns, own.values(), factor.view(), Index::<1>, other.pattern.tables());
            ops::map(stream, inputs, (&mut places, &mut values), |(row, column, value, factor, [entry], tables)| {
                let [others, _] = search(tables, [row.cast(), column.cast::<i64>() + tie]);
                ((entry + others).cast::<I>(), factor * value)
            })?;
            ops::scatter(stream, Skip, 0, &rows, &places, &mut merged.rows)?;
            ops::scatter(stream, Skip, 0, columns, &places, &mut merged.columns)?;
            ops::scatter(stream, Skip, 0, &values, &places, &mut merged.values)?;
        }
        merged.compress(stream)
    })
}

/// `a * b`, with an entry wherever two entries meet. It waits for the stream.
///
/// With 64-bit indices, or where cuSPARSE gives up, the products of two entries are formed, sorted and added up, which is
/// slower. If they are too many for either way, bands of the rows of `a` are multiplied in turn.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// use cuda_safe::sparse::{self, Csr};
///
/// let a = Csr::<f64>::from_triplets(&stream, [2, 2], &[0, 0, 1], &[0, 1, 1], &[1.0, 2.0, 3.0])?;
/// assert_eq!(sparse::spgemm(&stream, &a, &a)?.values().to_vec(&stream)?, [1.0, 8.0, 9.0]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// If the shapes do not fit together or the result does not fit `I`, and during a capture.
#[doc(alias("cusparseSpGEMM", "cusparseSpGEMM_compute"))]
#[doc(alias = "matmul")]
pub fn spgemm<'a, T: SparseElement, I: SparseIndex>(
    stream: &Stream,
    a: impl Into<CsrRef<'a, T, I>>,
    b: impl Into<CsrRef<'a, T, I>>,
) -> Result<Csr<T, I>> {
    const OPERATION: &str = "spgemm";
    let (a, b) = (a.into(), b.into());
    let ([_, inner], [b_rows, _]) = (a.shape(), b.shape());
    ensure!(
        inner == b_rows,
        Shape,
        OPERATION,
        "a is {}, so b needs {inner} rows, but is {}",
        Shape(a.shape()),
        Shape(b.shape())
    );
    with_stored(OPERATION, stream, [a, b], |a, b| banded::multiply(OPERATION, stream, a, b))
}
