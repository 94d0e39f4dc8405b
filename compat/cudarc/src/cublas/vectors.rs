//! A matrix times a vector, and a sum of absolute values.

use super::{handle::CudaBlas, result::CublasError, spread::Operand};
use crate::driver::{DevicePtr, DevicePtrMut};
use cuda_safe::{cublas_sys::*, sys::driver::CUdeviceptr};
use std::{array, ffi::c_int};

/// `y = alpha * op(a) * x + beta * y`, in column-major order, with the arguments that BLAS gives those names.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct GemvConfig<T> {
    pub trans: cublasOperation_t,
    pub m: c_int,
    pub n: c_int,
    pub alpha: T,
    pub lda: c_int,
    pub incx: c_int,
    pub beta: T,
    pub incy: c_int,
}

impl<T> GemvConfig<T> {
    fn operands(&self, addresses: [CUdeviceptr; 3]) -> [Operand; 3] {
        let [m, n] = [self.m, self.n].map(i64::from);
        let [x_len, y_len] = if self.trans == cublasOperation_t::CUBLAS_OP_N { [n, m] } else { [m, n] };
        // cuBLAS touches no operand of an empty product.
        let shapes = if m.min(n) > 0 { [[m, n], [1, x_len], [1, y_len]] } else { [[0; 2]; 3] };
        let lds = [self.lda.into(), i64::from(self.incx).abs(), i64::from(self.incy).abs()];
        let element_bytes = size_of::<T>() as i64;
        array::from_fn(|index| Operand {
            address: addresses[index],
            shape: shapes[index],
            ld: lds[index],
            element_bytes,
        })
    }
}

/// `n` elements that are `incx` apart.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct AsumConfig {
    pub n: c_int,
    pub incx: c_int,
}

/// Products with a vector of `f32` or `f64`.
pub trait Gemv<T> {
    /// Queues the product.
    ///
    /// # Safety
    /// With this configuration, the matrix and the vectors are inside their operands.
    unsafe fn gemv<A: DevicePtr<T>, X: DevicePtr<T>, Y: DevicePtrMut<T>>(
        &self,
        cfg: GemvConfig<T>,
        a: &A,
        x: &X,
        y: &mut Y,
    ) -> Result<(), CublasError>;
}

/// Sums of the absolute values of `f32` or `f64`.
pub trait Asum<T> {
    /// Waits for the sum.
    ///
    /// # Safety
    /// With this configuration, the vector is inside its operand.
    unsafe fn asum<X: DevicePtr<T>>(&self, cfg: AsumConfig, x: &X, result: &mut T) -> Result<(), CublasError>;
}

macro_rules! reals {
    ($($type:ty, $gemv:ident, $asum:ident;)*) => {$(
        impl Gemv<$type> for CudaBlas {
            unsafe fn gemv<A: DevicePtr<$type>, X: DevicePtr<$type>, Y: DevicePtrMut<$type>>(
                &self, cfg: GemvConfig<$type>, a: &A, x: &X, y: &mut Y,
            ) -> Result<(), CublasError> {
                let (stream, GemvConfig { trans, m, n, alpha, incx, beta, incy, .. }) = (&self.0.stream, cfg);
                let ((a, _a), (x, _x), (y, _y)) = (a.device_ptr(stream), x.device_ptr(stream), y.device_ptr_mut(stream));
                // SAFETY: the operands are lent to the stream, and the caller vouches for the sizes.
                unsafe {
                    self.0.call_packed(cfg.operands([a, x, y]), |_, [a, x, y]| {
                        let [incx, incy] = [(x, incx), (y, incy)].map(|(vector, inc)| (vector.ld * i64::from(inc.signum())) as c_int);
                        let (raw, lda) = (self.0.raw, a.ld as c_int);
                        Ok($gemv(raw, trans, m, n, &alpha, a.address as _, lda, x.address as _, incx, &beta, y.address as _, incy)?)
                    })
                }
            }
        }

        impl Asum<$type> for CudaBlas {
            unsafe fn asum<X: DevicePtr<$type>>(&self, cfg: AsumConfig, x: &X, result: &mut $type) -> Result<(), CublasError> {
                let (x, _x) = x.device_ptr(&self.0.stream);
                // SAFETY: as above, and the call is finished with the result when it returns.
                unsafe { self.raw_call(|raw| $asum(raw, cfg.n, x as _, cfg.incx, result)) }
            }
        }
    )*};
}

reals! {
    f32, cublasSgemv, cublasSasum;
    f64, cublasDgemv, cublasDasum;
}
