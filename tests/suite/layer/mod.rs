//! `compat/cudarc`, through cudarc's API alone. `scripts/check-outside` runs other crates on it.

mod convolution;
mod failures;
mod graphs;
mod handover;
mod libraries;
mod memory;
mod ordering;
mod spread;
mod vectors;

use cuda_safe::{
    Device, Stream,
    sys::driver::{CUdeviceptr, cuMemsetD32Async},
};
use cuda_safe_tests::{Outcome, double, gpu::Gate};
use cudarc_layer::{
    cublas::{CudaBlas, Gemm, GemmConfig, StridedBatchedConfig, result::CublasError, sys::cublasOperation_t},
    driver::{CudaContext, CudaFunction, CudaSlice, CudaStream, DevicePtr, LaunchConfig},
};
use std::sync::Arc;

const ONE: LaunchConfig = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };

fn context() -> Outcome<Arc<CudaContext>> {
    if double::is_loaded() {
        double::set("allow_blocking_streams", 1);
    }
    Ok(CudaContext::new(0)?)
}

/// New streams on device 0, each with a context object of its own, as candle's devices have.
fn streams<const N: usize>() -> [Arc<CudaStream>; N] {
    std::array::from_fn(|_| context().unwrap().new_stream().unwrap())
}

/// A kernel that stores a `u32` behind a pointer. On the double it only counts as a write.
fn store(stream: &CudaStream) -> Outcome<CudaFunction> {
    const PTX: &str = ".version 7.0\n.target sm_70\n.address_size 64\n\
                       .visible .entry probe_wi(.param .u64 to, .param .u32 value) { .reg .u64 a; .reg .u32 v;\n\
                       ld.param.u64 a, [to]; ld.param.u32 v, [value]; st.u32 [a], v; ret; }\n";
    Ok(stream.context().load_module(PTX.into())?.load_function("probe_wi")?)
}

fn hold(gate: &Gate, stream: &CudaStream) -> Outcome {
    // SAFETY: the stream outlives the borrow.
    Ok(gate.hold(&unsafe { Stream::borrow_raw(&Device::new(0)?, stream.cu_stream()) }?)?)
}

/// The pointer without its guard, as candle takes it for a C launcher.
fn bare_pointer(x: &CudaSlice<u32>, stream: &CudaStream) -> CUdeviceptr {
    x.device_ptr(stream).0
}

/// Stands for a C launcher that writes `value` to all of `x`.
fn fill_raw(stream: &CudaStream, x: &CudaSlice<u32>, value: u32) -> Outcome {
    // SAFETY: the call writes the slice's elements, on the stream that they were lent to.
    Ok(unsafe { cuMemsetD32Async(bare_pointer(x, stream), value, x.len(), stream.cu_stream()) }?)
}

/// `c = a b`, for batches of 2 x 2 matrices in column-major order.
fn multiply<T: From<f32>>(
    blas: &CudaBlas,
    a: &CudaSlice<T>,
    b: &CudaSlice<T>,
    c: &mut CudaSlice<T>,
) -> Result<(), CublasError>
where
    CudaBlas: Gemm<T>,
{
    assert!(a.len() == c.len() && b.len() == c.len());
    let (plain, alpha, beta) = (cublasOperation_t::CUBLAS_OP_N, 1.0.into(), 0.0.into());
    let gemm = GemmConfig { transa: plain, transb: plain, m: 2, n: 2, k: 2, alpha, lda: 2, ldb: 2, beta, ldc: 2 };
    let config = StridedBatchedConfig { gemm, batch_size: c.len() as i32 / 4, stride_a: 4, stride_b: 4, stride_c: 4 };
    // SAFETY: each operand has that many matrices.
    unsafe { blas.gemm_strided_batched(config, a, b, c) }
}
