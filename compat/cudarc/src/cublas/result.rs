//! Raw calls that return a `Result`.

pub use crate::error::CublasError;

use super::{handle::Handle, sys};
use cuda_safe::cublas_sys::cublasGemmStridedBatchedEx;
use std::ffi::{c_int, c_longlong, c_void};

/// [`cublasGemmStridedBatchedEx`]. With the handle of a [`CudaBlas`](super::CudaBlas), no other thread's work on that
/// stream comes between its kernels.
///
/// # Safety
/// That of the C function. The pointers came from `device_ptr` for the handle's stream, or the caller orders their uses.
#[allow(clippy::too_many_arguments)]
pub unsafe fn gemm_strided_batched_ex(
    handle: sys::cublasHandle_t,
    transa: sys::cublasOperation_t,
    transb: sys::cublasOperation_t,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: *const c_void,
    a: *const c_void,
    a_type: sys::cudaDataType,
    lda: c_int,
    stride_a: c_longlong,
    b: *const c_void,
    b_type: sys::cudaDataType,
    ldb: c_int,
    stride_b: c_longlong,
    beta: *const c_void,
    c: *mut c_void,
    c_type: sys::cudaDataType,
    ldc: c_int,
    stride_c: c_longlong,
    batch_count: c_int,
    compute_type: sys::cublasComputeType_t,
    algo: sys::cublasGemmAlgo_t,
) -> Result<(), CublasError> {
    // SAFETY: the caller's promises are passed on.
    #[rustfmt::skip]
    let product = || unsafe {
        cublasGemmStridedBatchedEx(
            handle, transa, transb, m, n, k, alpha, a, a_type, lda, stride_a, b, b_type, ldb, stride_b, beta, c, c_type,
            ldc, stride_c, batch_count, compute_type, algo,
        )
    };
    match Handle::find(handle) {
        // SAFETY: the caller vouches for the memory.
        Some(ours) => unsafe { ours.call(product) }.map_err(CublasError::of),
        None => product().map_err(CublasError::of),
    }
}
