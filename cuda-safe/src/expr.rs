//! The values that the closure of a fused kernel computes with.
//!
//! [`ops::map`](crate::ops::map) and its kin run their closure once on the host, on [`Value`]s that stand for one
//! element of each input. What it does with them is recorded, compiled and run for every element.
//!
//! ```no_run
//! use cuda_safe::{Buffer, Device, expr::Value, ops};
//!
//! // A helper is an ordinary function.
//! fn gelu(x: Value<'_, f32>) -> Value<'_, f32> {
//!     0.5 * x * (1.0 + (x * std::f32::consts::FRAC_1_SQRT_2).erf())
//! }
//!
//! let stream = Device::new(0)?.new_stream()?;
//! let x = Buffer::linspace(&stream, -4.0f32, 4.0, 1000)?;
//! let mut y = Buffer::<f32>::zeros(&stream, 1000)?;
//! let limit = 3.0;
//! ops::map(&stream, &x, &mut y, |x| x.gt(limit).select(x, gelu(x)))?;
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! The host never sees an element, so `if`, `<` and `==` do not apply to values: compare with [`Value::lt`] and its
//! like, choose with [`Value::select`] or [`Value::branch`], and loop with [`repeat`] or [`fold`]. Rust's own `if` and
//! `for` do work on host values, and shape the expression.
//!
//! ```no_run
//! # use cuda_safe::{Buffer, Device, expr, ops};
//! # let stream = Device::new(0)?.new_stream()?;
//! // How many steps the Collatz sequence takes to reach 1.
//! let starts = Buffer::from_slice(&stream, &[1u64, 6, 27])?;
//! let steps = ops::map_new(&stream, &starts, |start| {
//!     let (_, steps) = expr::repeat(1000, (start, 0u32), |(n, _)| n.gt(1), |(n, steps)| {
//!         ((n & 1).eq(0).select(n >> 1, 3 * n + 1), steps + 1)
//!     });
//!     steps
//! })?;
//! assert_eq!(steps.to_vec(&stream)?, [0, 8, 111]);
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! Every operation has a defined result. Integers wrap, casts are those of `as`, and each floating-point operation is
//! rounded by itself: only [`Value::mul_add`], and complex `*` and `/`, fuse.

#[doc(inline)]
pub use cuda_safe_compiler::trace::{
    Arithmetic, AtomicNumber, Bitwise, Bounds, Closure, Const, Factor, Fractional, Identity, Indices, Integer,
    IntoValue, Local, Lookup, Merge, Ordered, Place, Real, Results, State, Stored, StoredFrom, Target, Term, Value,
    ValueType, Values, fold, fold_while, partition_point, repeat,
};
