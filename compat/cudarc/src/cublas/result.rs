//! Raw calls that return a `Result`.

pub use crate::error::CublasError;

use super::{handle::Handle, spread::Operand, sys};
use cuda_safe::{
    RawGemm, Submission,
    cublas_sys::{cublasGemmAlgo_t as Algorithm, cublasGemmStridedBatchedEx},
};
use std::ffi::{c_int, c_longlong, c_void};

/// [`cublasGemmStridedBatchedEx`]. With the handle of a [`CudaBlas`](super::CudaBlas), no other thread's work on that
/// stream comes between the kernels of one product, a small `f32` matrix times a vector may take a kernel of cuda-safe, and a product
/// that cuBLAS would get wrong takes another way.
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
    let gemm = RawGemm {
        ops: [transa, transb],
        sizes: [m, n, k].map(i64::from),
        addresses: [a as _, b as _, c as _],
        types: [a_type, b_type, c_type],
        lds: [lda, ldb, ldc].map(i64::from),
        strides: [stride_a, stride_b, stride_c],
        count: batch_count.into(),
        compute: compute_type,
        scalars: [alpha.cast(), beta.cast()],
    };
    // SAFETY: it gets the caller's products, whose operands may have been packed.
    #[rustfmt::skip]
    let product = |&RawGemm { addresses: [a, b, c], lds: [lda, ldb, ldc], count, .. }: &RawGemm| unsafe {
        cublasGemmStridedBatchedEx(
            handle, transa, transb, m, n, k, alpha, a as _, a_type, lda as _, stride_a, b as _, b_type, ldb as _, stride_b,
            beta, c as _, c_type, ldc as _, stride_c, count as _, compute_type, algo,
        )
    };
    let Some(ours) = Handle::find(handle) else { return product(&gemm).map_err(CublasError::of) };
    let guarded = |submission: &mut Submission<'_>, gemm: &RawGemm| {
        // SAFETY: as above, and the handle is on the submission's stream.
        let is_queued = unsafe { gemm.queue_if_affected(submission, handle) }?;
        if is_queued { Ok(()) } else { Ok(product(gemm)?) }
    };
    if Operand::of_gemv(&gemm, 0).is_some_and(|operands| operands.iter().any(Operand::is_spread)) {
        let one = |submission: &mut Submission<'_>, packed: [Operand; 3]| {
            let (addresses, lds) = (packed.map(|operand| operand.address), packed.map(|operand| operand.ld));
            guarded(submission, &RawGemm { addresses, lds, count: 1, ..gemm })
        };
        let mut items = (0..).map_while(|item| Operand::of_gemv(&gemm, item));
        // SAFETY: these are the caller's products, one at a time.
        return items.try_for_each(|item| unsafe { ours.call_packed(item, one) });
    }
    let is_default = [Algorithm::CUBLAS_GEMM_DEFAULT, Algorithm::CUBLAS_GEMM_DEFAULT_TENSOR_OP].contains(&algo);
    let small = if is_default { ours.small_gemv(&gemm).map_err(CublasError::of)? } else { None };
    // SAFETY: the call makes the context current, and the caller vouches for the memory.
    let queued = unsafe {
        ours.call(|submission| match small {
            Some(small) if small.try_queue(handle)? => Ok(()),
            _ => guarded(submission, &gemm),
        })
    };
    queued.map_err(CublasError::of)
}

macro_rules! products {
    ($($name:ident, $type:ty, $data:ident, $compute:ident;)*) => {$(
        #[doc = concat!("One product in `", stringify!($type), "`, by [`gemm_strided_batched_ex`].")]
        ///
        /// # Safety
        /// The same.
        #[allow(clippy::too_many_arguments)]
        pub unsafe fn $name(
            handle: sys::cublasHandle_t, transa: sys::cublasOperation_t, transb: sys::cublasOperation_t,
            m: c_int, n: c_int, k: c_int, alpha: *const $type, a: *const $type, lda: c_int,
            b: *const $type, ldb: c_int, beta: *const $type, c: *mut $type, ldc: c_int,
        ) -> Result<(), CublasError> {
            let (data, compute) = (sys::cudaDataType::$data, sys::cublasComputeType_t::$compute);
            // SAFETY: the caller's promises are passed on.
            unsafe {
                gemm_strided_batched_ex(
                    handle, transa, transb, m, n, k, alpha.cast(), a.cast(), data, lda, 0, b.cast(), data, ldb, 0,
                    beta.cast(), c.cast(), data, ldc, 0, 1, compute, Algorithm::CUBLAS_GEMM_DEFAULT,
                )
            }
        }
    )*};
}

products! {
    sgemm, f32, CUDA_R_32F, CUBLAS_COMPUTE_32F;
    dgemm, f64, CUDA_R_64F, CUBLAS_COMPUTE_64F;
}
