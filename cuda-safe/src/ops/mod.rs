//! Built-in operations on views of any layout.
//!
//! Each takes the stream first and the output last, and returns without waiting. There is one function for an
//! operation, and the views select the variant: pass `a.t()` for a transposed operand, or a
//! [`broadcast`](crate::View::broadcast) to repeat a row or a column.
//!
//! ```no_run
//! use cuda_safe::{Buffer, Device, Matrix, ops::{self, InPlace}};
//!
//! let stream = Device::new(0)?.new_stream()?;
//! let a = Matrix::from_row_major(&stream, 2, 2, &[1.0f32, 2.0, 3.0, 4.0])?;
//! let bias = Buffer::from_slice(&stream, &[0.5, -0.5])?;
//! let mut c = Matrix::zeros(&stream, 2, 2)?;
//!
//! ops::add(&stream, a.t(), bias.as_view().broadcast([2, 2])?, &mut c)?;
//! ops::sub(&stream, 1.0, InPlace, &mut c)?; // c = 1 - c
//! ops::softmax_in_place(&stream, 1, &mut c)?; // each row sums to 1
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! Halves are computed in `f32` and rounded once. NaN propagates, nothing uses fast-math, and the same call on the
//! same layouts and alignments gives the same bits.
//! Error bounds are in units of ε, the `EPSILON` of the type computed in, and hold
//! where the result is a normal number.
//!
//! [`map`], [`map_lines`], [`for_each`], [`reduce`] and [`scan`] make one kernel of a formula of your own: see [`expr`](crate::expr).
//! [`gather`] and [`scatter`] pick at indices that are on the device. Where those repeat, a scatter is not deterministic.
//! [`sort`], [`top_k`], [`quantiles`], [`filter`], [`unique`] and [`reduce_by_key`] order, select and group.

#[cfg(feature = "ops")]
pub(crate) mod closures;
#[cfg(feature = "ops")]
pub(crate) mod index;
#[cfg(feature = "ops")]
mod precompiled;
#[cfg(feature = "ops")]
pub(crate) mod sorting;

pub use crate::copy::{copy, fill};
#[cfg(feature = "ops")]
pub use {
    crate::jit::{compilations, compile_ahead, with_sources},
    closures::*,
    index::*,
    precompiled::*,
    sorting::{Order::*, *},
};
