//! Kernels whose closure computes with whole tiles, and so can use shared memory and tensor cores.
//!
//! A block of threads owns one tile of each output. In the closure a [`Value`](crate::expr::Value) is a tile or a single
//! number, with all its usual operations, and the compiler decides which thread has which element.
//!
//! ```no_run
//! use cuda_safe::{Device, Matrix, bf16, expr, ops::Table, tile};
//!
//! let stream = Device::new(0)?.new_stream()?;
//! let (a, b) = (Matrix::<bf16>::zeros(&stream, 1000, 512)?, Matrix::<bf16>::zeros(&stream, 512, 3000)?);
//! let mut c = Matrix::<bf16>::zeros(&stream, 1000, 3000)?;
//! tile::map(&stream, [128, 256], (Table(&a), Table(&b)), &mut c, |[i, j], (a, b)| {
//!     let sum = expr::fold((0, a.tiles(1, 64)), 0.0, |sum, k| {
//!         a.load([i, k], [128, 64]).mma(b.load([k, j], [64, 256]), sum)
//!     });
//!     sum.relu()
//! })?;
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! [`Lookup::load`](crate::expr::Lookup::load) reads a tile, and [`Value::mma`](crate::expr::Value::mma) multiplies two.
//! [`gemm`] and [`grouped_gemm`] are such kernels, with closures for what goes in and what comes out.

mod blocking;
mod factors;
mod grouped;
mod kernels;
mod products;

pub use blocking::Blocking;
#[doc(inline)]
pub use cuda_safe_compiler::ir::Instructions;
pub use factors::{Mapped, Operand};
pub use grouped::grouped_gemm;
pub use kernels::{Tiling, for_each, map};
pub use products::gemm;
