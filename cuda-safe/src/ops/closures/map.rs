//! Elementwise kernels that are written as closures.

use super::{
    inputs::{Inputs, Shaped, shape_of},
    outputs::Accepts,
    trace::{Kind, trace},
};
use crate::{
    Array, Result, Stream,
    expr::{Closure, Results, Value, ValueType, Values},
    ops::InPlace,
};
use cuda_safe_compiler::ir::Skeleton;

/// `outputs = function(inputs)` for each element, in one kernel.
///
/// The closure runs once on the host at each call, on [`Value`]s. The first call with its structure, and with a new kind of
/// layout, compiles it. The host numbers that it uses are parameters of the kernel. [`Inputs`] lists what it can read.
///
/// ```no_run
/// use cuda_safe::{Device, Matrix, ops::{self, Index, InPlace, Table}};
///
/// let stream = Device::new(0)?.new_stream()?;
/// let (x, y) = (Matrix::<f32>::identity(&stream, 64)?, Matrix::<f32>::identity(&stream, 64)?);
/// let (mut out, mut sign) = (Matrix::<f32>::zeros(&stream, 64, 64)?, Matrix::<i8>::zeros(&stream, 64, 64)?);
/// let (a, b) = (1.5, -0.75);
///
/// ops::map(&stream, (&x, y.t()), &mut out, |(x, y)| a * x + b * y.sin())?;
/// ops::map(&stream, (InPlace, &x), &mut out, |(out, x)| out.max(x))?;
/// ops::map(&stream, &x, (&mut out, &mut sign), |x| (x.abs(), x.signum().cast()))?;
/// ops::map(&stream, (Index, Table(&x)), &mut out, |([i, j], x)| x.clamped([i - 1, j]) + x.clamped([i + 1, j]))?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// If the shapes differ, an operand is on another device, the expression is too large, a value leaves its loop or branch, or NVRTC is missing.
#[inline]
#[doc(alias = "fuse", alias = "elementwise", alias = "zip")]
pub fn map<A: Values, B: Results, Old: Results, InputForm, OutputForm, Types>(
    stream: &Stream,
    inputs: impl Inputs<InputForm, Old, Values = A>,
    outputs: impl Accepts<OutputForm, Types, Results = B, Values = Old>,
    function: impl for<'e> Closure<A::In<'e>, B::In<'e>>,
) -> Result<()> {
    map_as::<A, B, Old, _, _, _>(Kind::map("map"), stream, inputs, outputs, function)
}

/// [`map`], with the outputs as the only inputs. Beside others, pass [`InPlace`] to `map`.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let mut x = Buffer::from_slice(&stream, &[1.0f32, -2.0])?;
/// ops::map_in_place(&stream, &mut x, |x| x * x.abs())?;
/// assert_eq!(x.to_vec(&stream)?, [1.0, -4.0]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// As for [`map`].
#[inline]
pub fn map_in_place<B: Results, Old: Results, Form, Types>(
    stream: &Stream,
    values: impl Accepts<Form, Types, Results = B, Values = Old>,
    function: impl for<'e> Closure<Old::In<'e>, B::In<'e>>,
) -> Result<()> {
    map_as::<Old, B, Old, _, _, _>(Kind::map("map_in_place"), stream, InPlace, values, function)
}

/// [`map`] into a new row-major array, which has the shape of the first input and the type that the closure returns.
///
/// ```no_run
/// # use cuda_safe::{Device, Matrix, bf16, ops};
/// # let stream = Device::new(0)?.new_stream()?;
/// # let x = Matrix::<f32>::identity(&stream, 64)?;
/// let halves = ops::map_new(&stream, &x, |x| (x * 3.0).cast::<bf16>())?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// As for [`map`], and if there is no room for the result.
pub fn map_new<T: ValueType, const N: usize, A: Values, Form>(
    stream: &Stream,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    function: impl for<'e> Closure<A::In<'e>, Value<'e, T>>,
) -> Result<Array<T::Stored, N>> {
    map_new_as(Kind::map("map_new"), stream, inputs, function)
}

/// Runs `function(inputs)` for each element, for what it writes to [`Atomic`](super::Atomic) views.
///
/// The first input with axes gives the shape.
///
/// ```no_run
/// # use cuda_safe::{Buffer, Device, ops::{self, Atomic}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let (groups, prices) = (Buffer::from_slice(&stream, &[1u8, 0, 1])?, Buffer::from_slice(&stream, &[5, 7, 3])?);
/// let mut least = Buffer::full(&stream, 2, i32::MAX)?;
/// ops::for_each(&stream, (&groups, &prices, Atomic(&mut least)), |(group, price, least)| {
///     least.or_skip([group]).min(price);
/// })?;
/// assert_eq!(least.to_vec(&stream)?, [7, 3]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// As for [`map`].
#[inline]
#[doc(alias = "atomicAdd")]
pub fn for_each<A: Values, Form>(
    stream: &Stream,
    inputs: impl Inputs<Form, Values = A>,
    function: impl for<'e> Closure<A::In<'e>, ()>,
) -> Result<()> {
    trace::<A, (), _, _, _>(Kind::map("for_each"), stream, inputs, (), function, |_, _| None)
}

/// [`map`], whose closure can also reduce along `axis` with [`Value::line_sum`] and its like.
///
/// ```no_run
/// # use cuda_safe::{Buffer, Device, Matrix, bf16, ops::{self, Broadcast, Index}};
/// # let stream = Device::new(0)?.new_stream()?;
/// # let (x, mut y) = (Matrix::<bf16>::zeros(&stream, 8, 64)?, Matrix::<bf16>::zeros(&stream, 8, 64)?);
/// # let gain = Buffer::<f32>::zeros(&stream, 64)?;
/// // RMSNorm of each row.
/// ops::map_lines(&stream, 1, (&x, Broadcast(&gain)), &mut y, |(x, g)| x * ((x * x).line_mean() + 1e-5).rsqrt() * g)?;
/// // A causal softmax.
/// ops::map_lines(&stream, 1, (&x, Index), &mut y, |(x, [i, j])| {
///     let x = j.le(i).select(x, f32::NEG_INFINITY);
///     let weight = (x - x.line_max()).exp();
///     weight * weight.line_sum().recip()
/// })?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// An output in [`PerLine`](super::PerLine) gets one value for each line.
///
/// It is one kernel that reads its inputs once, if a block can hold a line. A longer line is read again for each
/// reduction.
///
/// # Errors
/// Those of [`map`]; also if there is no such axis, or the expression has more than eight reductions.
#[inline]
#[doc(alias = "layernorm", alias = "rmsnorm")]
pub fn map_lines<A: Values, B: Results, Old: Results, InputForm, OutputForm, Types>(
    stream: &Stream,
    axis: usize,
    inputs: impl Inputs<InputForm, Old, Values = A>,
    outputs: impl Accepts<OutputForm, Types, Results = B, Values = Old>,
    function: impl for<'e> Closure<A::In<'e>, B::In<'e>>,
) -> Result<()> {
    map_as::<A, B, Old, _, _, _>(Kind::along("map_lines", Skeleton::MapLines, axis)?, stream, inputs, outputs, function)
}

/// [`map_lines`] into a new array, as in [`map_new`].
pub fn map_lines_new<T: ValueType, const N: usize, A: Values, Form>(
    stream: &Stream,
    axis: usize,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    function: impl for<'e> Closure<A::In<'e>, Value<'e, T>>,
) -> Result<Array<T::Stored, N>> {
    map_new_as(Kind::along("map_lines_new", Skeleton::MapLines, axis)?, stream, inputs, function)
}

#[inline]
pub(crate) fn map_as<A: Values, B: Results, Old: Results, InputForm, OutputForm, Types>(
    kind: Kind,
    stream: &Stream,
    inputs: impl Inputs<InputForm, Old, Values = A>,
    outputs: impl Accepts<OutputForm, Types, Results = B, Values = Old>,
    function: impl for<'e> Closure<A::In<'e>, B::In<'e>>,
) -> Result<()> {
    trace::<A, B, _, _, _>(kind, stream, inputs, outputs, function, |_, _| None)
}

pub(crate) fn map_new_as<T: ValueType, const N: usize, A: Values, Form>(
    kind: Kind,
    stream: &Stream,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    function: impl for<'e> Closure<A::In<'e>, Value<'e, T>>,
) -> Result<Array<T::Stored, N>> {
    let mut out = Array::row_major(kind.operation, stream, shape_of(&inputs), false)?;
    trace::<A, Value<'static, T>, _, _, _>(kind, stream, inputs, &mut out, function, |_, _| None)?;
    Ok(out)
}
