//! The part of cudarc 0.19's API that candle uses, on [`cuda_safe`]. An application selects it with
//! `[patch.crates-io]`, as `docs/candle.md` describes.
//!
//! It has cudarc's signatures, so it promises what cudarc does and no more. What it lacks fails to compile.

pub mod cublas;
pub mod curand;
pub mod driver;
mod error;
pub mod nvrtc;
