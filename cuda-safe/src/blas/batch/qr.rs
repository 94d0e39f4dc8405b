//! QR factorisation of a batch, and least squares.

use super::{BatchStatus, pointers::Table};
use crate::{
    AsViewMut, Result,
    blas::{
        BlasElement, StreamArg,
        call::Call,
        handle::HOST,
        level3::problem::check_counts,
        operand::{OP_N, Output},
    },
    error::ensure,
    view::Shape,
};

/// Factors each `m x n` matrix in place as `a = q * r`, in LAPACK's form.
///
/// `r` replaces the upper triangle. `q` is the product of the reflections `I - tau[j] * v * adjoint(v)` for `j` from
/// 0 up, where `v` is 0 above row `j`, 1 in it, and column `j` of `a` below it. `tau` has a row of `min(m, n)`
/// elements for each matrix.
///
/// NVIDIA's manual: <https://docs.nvidia.com/cuda/cublas/#cublas-t-geqrfbatched>.
///
/// # Errors
/// Also if one matrix spans 2^31 elements or more, or there are that many matrices.
#[doc(alias("cublasSgeqrfBatched", "cublasDgeqrfBatched", "cublasCgeqrfBatched", "cublasZgeqrfBatched"))]
pub fn geqrf_batched<T: BlasElement>(
    stream: impl StreamArg,
    mut a: impl AsViewMut<T, 3>,
    mut tau: impl AsViewMut<T, 2>,
) -> Result<()> {
    let (call, a, tau) = (Call::new("geqrf_batched", &stream), a.as_view_mut(), tau.as_view_mut());
    let [count, m, n] = a.shape();
    let (shape, wanted) = (tau.shape(), [count, m.min(n)]);
    ensure!(
        shape == wanted,
        Shape,
        call.operation,
        "a is {count}x{m}x{n}, but tau is {}, not {}",
        Shape(shape),
        Shape(wanted)
    );
    if a.is_empty() {
        return Ok(());
    }
    let narrow_count = call.narrow("the number of matrices", count)?;
    let a = Output::new(call, "a", a, true)?;
    let tau = Output::new(call, "tau", tau.into_batch().swap_axes(0, 1)?.t(), false)?;
    let lda = a.narrow_ld(call, "a")?;
    #[cfg(feature = "linalg")]
    if super::large::geqrf(call, &a, &tau)? {
        return a.finish(call).and_then(|()| tau.finish(call));
    }
    let (matrices, factors) = (Table::of_output(call, &a, count)?, Table::of_output(call, &tau, count)?);
    // SAFETY: the declared tables list `count` declared `m x n` matrices and as many columns of `min(m, n)`. The
    // check of the leading dimension keeps the sizes within 32 bits, and `info` is set before the call returns.
    unsafe {
        call.run(&[a.access(), tau.access(), matrices.access(), factors.access()], HOST, |handle| {
            let (matrices, factors) = (matrices.outputs::<T>(0), factors.outputs::<T>(0));
            T::GEQRF(handle, m as i32, n as i32, matrices, lda, factors, &mut 0, narrow_count)
        })
    }?;
    a.finish(call).and_then(|()| tau.finish(call))
}

/// Finds the `x` that minimises the norm of `a[i] * x - b[i]`, for `m x n` matrices with `m >= n`.
///
/// `x` replaces the first `n` rows of `b[i]`. The other rows and `a` are overwritten. The status reports the
/// matrices that lack full rank.
///
/// NVIDIA's manual: <https://docs.nvidia.com/cuda/cublas/#cublas-t-gelsbatched>.
///
/// # Errors
/// Also if `m < n`, one matrix spans 2^31 elements or more, or there are that many matrices.
#[doc(alias("cublasSgelsBatched", "cublasDgelsBatched", "cublasCgelsBatched", "cublasZgelsBatched"))]
pub fn gels_batched<T: BlasElement>(
    stream: impl StreamArg,
    mut a: impl AsViewMut<T, 3>,
    mut b: impl AsViewMut<T, 3>,
) -> Result<BatchStatus> {
    let (call, a, b) = (Call::new("gels_batched", &stream), a.as_view_mut(), b.as_view_mut());
    let ([count, m, n], [b_count, rows, cols]) = (a.shape(), b.shape());
    ensure!(m >= n, Shape, call.operation, "a is {m}x{n}, and cuBLAS needs at least as many rows as columns");
    ensure!(rows == m, Shape, call.operation, "a is {m}x{n} but b is {rows}x{cols}; the numbers of rows differ");
    check_counts(call, ["a", "b"], [count, b_count])?;
    let (narrow_count, status) = (call.narrow("the number of matrices", count)?, BatchStatus::new(call, count)?);
    if a.is_empty() || b.is_empty() {
        return Ok(status);
    }
    let (a, b) = (Output::new(call, "a", a, true)?, Output::new(call, "b", b, true)?);
    let (lda, ldb) = (a.narrow_ld(call, "a")?, b.narrow_ld(call, "b")?);
    #[cfg(feature = "linalg")]
    if super::large::gels(call, &a, &b, &status)? {
        return a.finish(call).and_then(|()| b.finish(call)).map(|()| status);
    }
    let (matrices, sides) = (Table::of_output(call, &a, count)?, Table::of_output(call, &b, count)?);
    let [m, n, cols] = [m, n, cols].map(|size| size as i32);
    // SAFETY: the declared tables list `count` declared matrices of these sizes, which the checks of the leading
    // dimensions keep within 32 bits. The status has an entry for each, and `info` is set before the call returns.
    unsafe {
        call.run(&[a.access(), b.access(), matrices.access(), sides.access(), status.access()], HOST, |handle| {
            let (matrices, sides) = (matrices.outputs::<T>(0), sides.outputs::<T>(0));
            T::GELS(handle, OP_N, m, n, cols, matrices, lda, sides, ldb, &mut 0, status.pointer(), narrow_count)
        })
    }?;
    a.finish(call).and_then(|()| b.finish(call)).map(|()| status)
}
