//! cuBLAS's handle, its routines by element type, and the guards against its bugs.

mod algorithm;
pub mod element;
pub mod errata;
pub mod handle;
pub mod matmul_plan;
pub mod native;
pub mod raw_gemm;
pub mod small_gemv;
pub mod table;
