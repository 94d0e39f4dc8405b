//! Scaling, adding, copying and exchanging vectors.

use super::common_len;
use crate::{
    AsView, AsViewMut, Result, ScalarArg, VectorMut,
    blas::{
        BlasElement, StreamArg,
        call::Call,
        element::Native,
        handle::HOST,
        operand::{Steps, VectorInput, VectorOutput},
        table::{In, Out, Outcome},
    },
    ops::copy_as,
    view::ScalarValue,
};
use cublas_sys::cublasHandle_t;

/// `y = alpha * x + y`.
#[inline]
pub fn axpy<T: BlasElement>(
    stream: impl StreamArg,
    alpha: impl ScalarArg<T>,
    x: impl AsView<T, 1>,
    mut y: impl AsViewMut<T, 1>,
) -> Result<()> {
    let (call, x, y) = (Call::new("axpy", &stream), x.as_view(), y.as_view_mut());
    let n = common_len(call, x.len(), y.len())?;
    if n == 0 {
        return Ok(());
    }
    let (x, y) = (VectorInput::new(call, "x", x, Steps::Any)?, VectorOutput::in_place(y));
    let (from, from_inc, to, to_inc) = (x.pointer(), x.inc, y.pointer(), y.inc);
    // SAFETY: each pointer and increment describes a declared view of `n` elements.
    unsafe {
        call.scaled_by(&[x.access(), y.access()], alpha.to_scalar(), move |handle, alpha| {
            T::AXPY(handle, n, alpha, from, from_inc, to, to_inc)
        })
    }
}

/// `x = alpha * x`. A NaN stays one even if `alpha` is 0; to clear a vector, use [`fill`](crate::ops::fill).
pub fn scal<T: BlasElement>(
    stream: impl StreamArg,
    alpha: impl ScalarArg<T>,
    mut x: impl AsViewMut<T, 1>,
) -> Result<()> {
    scale(Call::new("scal", &stream), T::SCAL, alpha.to_scalar(), x.as_view_mut())
}

/// [`scal`] with a real `alpha`.
pub fn scal_real<T: BlasElement>(
    stream: impl StreamArg,
    alpha: impl ScalarArg<T::Real>,
    mut x: impl AsViewMut<T, 1>,
) -> Result<()> {
    scale(Call::new("scal_real", &stream), T::SCAL_REAL, alpha.to_scalar(), x.as_view_mut())
}

fn scale<T: Native, S: Native>(
    call: Call<'_>,
    routine: unsafe fn(cublasHandle_t, i64, In<S>, Out<T>, i64) -> Outcome,
    alpha: ScalarValue<'_, S>,
    x: VectorMut<'_, T>,
) -> Result<()> {
    if x.is_empty() {
        return Ok(());
    }
    let (n, x) = (x.len() as i64, VectorOutput::in_place(x));
    // SAFETY: the pointer is the lowest of the declared view's `n` elements. With a negative increment cuBLAS would
    // do nothing, and the order does not matter.
    unsafe { call.scaled_by(&[x.access()], alpha, |handle, alpha| routine(handle, n, alpha, x.pointer(), x.inc.abs())) }
}

/// `y = x`. It never needs a temporary.
pub fn copy<T: BlasElement>(stream: impl StreamArg, x: impl AsView<T, 1>, mut y: impl AsViewMut<T, 1>) -> Result<()> {
    let (call, x, y) = (Call::new("copy", &stream), x.as_view(), y.as_view_mut());
    let n = common_len(call, x.len(), y.len())?;
    if n == 0 || x.conjugated || x.strides() == [0] {
        call.check_device(x).and(call.check_device(y.0))?;
        return copy_as(call.operation, call.stream, x, y);
    }
    let (x, y) = (VectorInput::new(call, "x", x, Steps::Any)?, VectorOutput::in_place(y));
    // SAFETY: each pointer and increment describes a declared view of `n` elements.
    unsafe {
        call.run(&[x.access(), y.access()], HOST, |handle| T::COPY(handle, n, x.pointer(), x.inc, y.pointer(), y.inc))
    }
}

/// Exchanges the elements of `x` and `y`.
pub fn swap<T: BlasElement>(
    stream: impl StreamArg,
    mut x: impl AsViewMut<T, 1>,
    mut y: impl AsViewMut<T, 1>,
) -> Result<()> {
    let (call, x, y) = (Call::new("swap", &stream), x.as_view_mut(), y.as_view_mut());
    let n = common_len(call, x.len(), y.len())?;
    if n == 0 {
        return Ok(());
    }
    let (x, y) = (VectorOutput::in_place(x), VectorOutput::in_place(y));
    // SAFETY: each pointer and increment describes a declared view of `n` elements.
    unsafe {
        call.run(&[x.access(), y.access()], HOST, |handle| T::SWAP(handle, n, x.pointer(), x.inc, y.pointer(), y.inc))
    }
}
