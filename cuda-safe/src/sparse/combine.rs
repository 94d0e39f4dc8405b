//! Sums and products of two sparse matrices.

use super::{
    csr::{Csr, CsrRef},
    descriptors::Operation,
    element::{SparseElement, SparseIndex},
    entries::{self, Entries, Parts, no_entries},
    operand::Coefficient,
    pattern::{index_at, partition_point, row_of, rows_of_entries},
    spgemm::by_cusparse,
};
use crate::{
    Buffer, Result, ScalarArg, Stream,
    error::ensure,
    ops::{self, Index, Skip, Sum, Table},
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
            let factor = Coefficient::new(OPERATION, stream, factor)?;
            let (mut places, mut values) =
                (Buffer::<I>::uninitialized(stream, own.nnz())?, Buffer::<T>::uninitialized(stream, own.nnz())?);
            let inputs = (&rows, columns, own.values(), factor.view(), Index::<1>, other.pattern.tables());
            ops::map(stream, inputs, (&mut places, &mut values), |(row, column, value, factor, [entry], tables)| {
                let [others, _] = other.pattern.search(tables, [row.cast(), column.cast::<i64>() + tie]);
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
/// With 64-bit indices, or where cuSPARSE gives up, all products of two entries are formed, sorted and added up. That is
/// slower, and needs memory for them all.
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
/// If the shapes do not fit together or the result does not fit `I`, and during a capture. Where cuSPARSE runs out of
/// room, all the products of entries are stored first, so their number has to fit `I` too.
#[doc(alias("cusparseSpGEMM", "cusparseSpGEMM_compute"))]
#[doc(alias = "matmul")]
pub fn spgemm<'a, T: SparseElement, I: SparseIndex>(
    stream: &Stream,
    a: impl Into<CsrRef<'a, T, I>>,
    b: impl Into<CsrRef<'a, T, I>>,
) -> Result<Csr<T, I>> {
    const OPERATION: &str = "spgemm";
    let (a, b) = (a.into(), b.into());
    let ([rows, inner], [b_rows, cols]) = (a.shape(), b.shape());
    ensure!(
        inner == b_rows,
        Shape,
        OPERATION,
        "a is {}, so b needs {inner} rows, but is {}",
        Shape(a.shape()),
        Shape(b.shape())
    );
    with_stored(OPERATION, stream, [a, b], |a, b| {
        if a.nnz() == 0 {
            return no_entries(stream, [rows, cols]);
        }
        // How many products each entry of `a` and those before it take part in.
        let mut ends = Buffer::<i64>::uninitialized(stream, a.nnz())?;
        ops::scan(stream, Sum, 0, (a.columns(), Table(b.offsets())), &mut ends, |(row, offsets)| {
            index_at(offsets, row.cast::<i64>() + 1) - index_at(offsets, row.cast())
        })?;
        let products = ends.at(a.nnz() - 1)?.to_host(stream)? as usize;
        if products == 0 {
            return no_entries(stream, [rows, cols]);
        }
        if let Some(arrays) = by_cusparse(OPERATION, stream, a, b)? {
            return entries::checked(OPERATION, stream, [rows, cols], arrays);
        }
        ensure!(
            products < I::LARGEST,
            TooLarge,
            OPERATION,
            "cuSPARSE has no room for the {products} products of entries, nor can the indices count them; multiply \
             bands of a's rows, or dense matrices"
        );
        let mut all = Entries::<T, I>::uninitialized(OPERATION, stream, [rows, cols], products)?;
        let inputs =
            (Index::<1>, Table(&ends), a.pattern.tables(), b.pattern.tables(), Table(a.values()), Table(b.values()));
        let outputs = (&mut all.rows, &mut all.columns, &mut all.values);
        ops::map(stream, inputs, outputs, |([product], ends, in_a, in_b, of_a, of_b)| {
            let everywhere = [product.literal(0), product.constant(a.nnz() as i64)];
            let left = partition_point(everywhere, a.nnz(), |entry| index_at(ends, entry).le(product));
            let right = index_at(in_b.0, index_at(in_a.1, left) + 1) - index_at(ends, left) + product;
            (
                row_of(in_a.0, rows, left).cast::<I>(),
                in_b.1.clamped([right]),
                of_a.clamped([left]) * of_b.clamped([right]),
            )
        })?;
        all.sort_and_compress(stream)
    })
}
