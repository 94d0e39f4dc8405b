//! All integration tests, as one program. Its modules mirror those of `cuda-safe/src`, and `src/harness.rs` says how each
//! test is run.

#[macro_use]
mod fixtures;

mod blas;
mod copy;
mod device;
mod dlpack;
mod error;
mod expr;
mod fft;
mod future;
mod jit;
mod kernel;
mod layer;
mod library;
mod linalg;
mod manual;
mod memory;
mod nccl;
mod nn;
mod nvrtc;
mod ops;
mod random;
mod setup;
mod sparse;
mod stream;
mod sweep;
mod sys;
mod tile;
mod view;
