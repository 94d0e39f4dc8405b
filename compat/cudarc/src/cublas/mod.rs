//! cuBLAS handles, and matrix products.

mod gemm;
mod handle;
pub mod result;
mod spread;
mod vectors;

pub use gemm::{Gemm, GemmConfig, StridedBatchedConfig};
pub use handle::CudaBlas;
pub use vectors::{Asum, AsumConfig, Gemv, GemvConfig};

/// cuBLAS's types. Its enums are integer newtypes here, with constants of the same names.
pub mod sys {
    pub use cuda_safe::{
        cublas_sys::{
            cublasComputeType_t, cublasGemmAlgo_t, cublasHandle_t, cublasOperation_t, cublasPointerMode_t,
            cublasStatus_t,
        },
        sys::types::{cudaDataType, cudaDataType_t},
    };
}
