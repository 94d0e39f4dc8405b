//! Seeded random numbers, in arrays and inside [fused kernels](crate::ops::map).
//!
//! ```no_run
//! use cuda_safe::{Device, Matrix, ops::{self, Grid, InPlace, Mean}, random::{self, Generator}};
//!
//! let stream = Device::new(0)?.new_stream()?;
//! let mut generator = Generator::new(&stream, 42)?;
//! let mut x = Matrix::<f32>::zeros(&stream, 128, 256)?;
//!
//! random::normal(&stream, &mut generator, &mut x)?;
//! // Dropout.
//! ops::map(&stream, (InPlace, &mut generator), &mut x, |(x, r)| r.uniform::<f32>().lt(0.1).select(0.0, x / 0.9))?;
//! // A billion points, of which none is stored.
//! let pi: f64 = ops::reduce_to_host(&stream, Mean, (Grid([1 << 30]), &mut generator), |(_, r)| {
//!     r.uniform::<f64>().hypot(r.uniform::<f64>()).lt(1.0).select(4.0, 0.0)
//! })?;
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! The bits are those of Philox4x32-10, with the seed as its key. They depend on the seed and the element's position
//! alone: not on the layout, the device or the number of threads. They are not for cryptography.

mod choose;
mod fill;
mod generator;

pub use choose::{Sampling, choose};
#[doc(inline)]
pub use cuda_safe_compiler::trace::Random;
pub use fill::{integers, normal, uniform};
pub use generator::Generator;
