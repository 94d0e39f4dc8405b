//! Raw bindings to cuBLAS, with its `_64` and Xt routines, and to cuBLASLt in [`lt`].
//!
//! They are loaded and called as [`cuda_sys`] describes, and share its stream, data-type and complex types.
//! NVIDIA's manual: <https://docs.nvidia.com/cuda/cublas/>.
//!
//! ```no_run
//! use cublas_sys::cublasGetProperty;
//! use cuda_sys::types::libraryPropertyType;
//!
//! let mut major = 0;
//! // SAFETY: the output is valid for a write.
//! unsafe { cublasGetProperty(libraryPropertyType::MAJOR_VERSION, &mut major) }?;
//! # Ok::<(), cuda_sys::Error>(())
//! ```

mod blas;
pub mod lt;

pub use blas::*;
pub use cuda_sys::{
    Error, Status,
    runtime::cudaStream_t,
    types::{__half, __nv_bfloat16, cuComplex, cuDoubleComplex, cudaDataType, cudaDataType_t},
};
