//! Reductions and running totals of an expression.

use super::{
    axes::Axes,
    inputs::{Inputs, Shaped, shape_of},
    outputs::Outputs,
    reductions::{Cumulative, ReduceOp},
    trace::{Kind, trace},
};
use crate::{
    Array, Result, Scalar, Stream,
    error::{During, ensure},
    expr::{Closure, Results, Stored, Value, ValueType, Values},
    view::Shape,
};
use cuda_safe_compiler::ir::Skeleton;

/// Reduces `function(inputs)` along some axes, without storing it.
///
/// The first input with axes gives the shape. An output has that shape, with the reduced axes left out or of size 1.
/// [`ReduceOp`] lists the reductions, and [`Inputs`] what the closure can read.
///
/// ```no_run
/// use cuda_safe::{Buffer, Device, Matrix, Scalar, ops::{self, ArgMax, Mean, Sum, Variance}};
///
/// let stream = Device::new(0)?.new_stream()?;
/// let (x, y) = (Matrix::<f32>::identity(&stream, 64)?, Matrix::<f32>::zeros(&stream, 64, 64)?);
/// let (mut best, mut mean, mut spread) = (Buffer::<u32>::zeros(&stream, 64)?, Scalar::zero(&stream)?, Scalar::zero(&stream)?);
/// # let _: [&Scalar<f32>; 2] = [&mean, &spread];
///
/// ops::reduce(&stream, ArgMax, 1, &x, &mut best, |x| x)?;
/// ops::reduce(&stream, (Mean, Variance), .., &x, (&mut mean, &mut spread), |x| (x, x))?;
/// let squares: f32 = ops::reduce_to_host(&stream, Sum, (&x, &y), |(x, y)| (x - y).powi(2))?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// There are no atomics, so the same call on the same shapes, strides and alignments gives the same bits.
///
/// # Errors
/// Those of [`map`](crate::ops::map); also if there is no such axis, or the reduction has no result for no elements.
#[inline]
#[doc(alias = "argmax", alias = "argmin", alias = "mean", alias = "variance")]
pub fn reduce<A: Values, B: Results, Out, R: ReduceOp<Form, Out, Values = B>, Form, InputForm, OutputForm>(
    stream: &Stream,
    reduction: R,
    axes: impl Axes,
    inputs: impl Inputs<InputForm, Values = A>,
    outputs: impl Outputs<OutputForm, Values = Out>,
    function: impl for<'e> Closure<A::In<'e>, B::In<'e>>,
) -> Result<()> {
    let kind = Kind::along("reduce", Skeleton::Reduce, axes)?;
    trace::<A, B, _, _, _>(kind, stream, inputs, outputs, function, |k, recorder| Some(reduction.reducer(k, recorder)))
}

/// [`reduce`] into a new row-major array, whose type you name. With `M` axes it lacks the reduced ones, and with as many
/// as the inputs it has them with size 1.
///
/// ```no_run
/// # use cuda_safe::{Array, Device, Matrix, ops::{self, Mean}};
/// # let stream = Device::new(0)?.new_stream()?;
/// # let x = Matrix::<f32>::identity(&stream, 64)?;
/// let row: Array<f32, 1> = ops::reduce_new(&stream, Mean, 0, &x, |x| x)?;
/// let column: Matrix<f32> = ops::reduce_new(&stream, Mean, 1, &x, |x| x)?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// As for [`reduce`], and if there is no room for the result.
pub fn reduce_new<U: Stored, const M: usize, T: ValueType, const N: usize, R, A: Values, Form>(
    stream: &Stream,
    reduction: R,
    axes: impl Axes,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    function: impl for<'e> Closure<A::In<'e>, Value<'e, T>>,
) -> Result<Array<U, M>>
where
    R: ReduceOp<T, Value<'static, U::Computed>>,
{
    const OPERATION: &str = "reduce_new";
    let (kind, shape) = (Kind::along(OPERATION, Skeleton::Reduce, axes)?, shape_of(&inputs));
    let kept = || (0..N).filter(|&axis| M == N || !kind.along.has(axis));
    let count = kept().count();
    ensure!(
        count == M,
        Shape,
        OPERATION,
        "the inputs are {}, so the result has {count} or {N} axes, not {M}",
        Shape(shape)
    );
    let mut sizes = kept().map(|axis| if kind.along.has(axis) { 1 } else { shape[axis] });
    let mut out = Array::row_major(OPERATION, stream, [(); M].map(|()| sizes.next().unwrap_or(1)), false)?;
    trace::<A, Value<'static, T>, _, _, _>(kind, stream, inputs, &mut out, function, |k, recorder| {
        Some(reduction.reducer(k, recorder))
    })?;
    Ok(out)
}

/// [`reduce`] along all axes. It waits for the stream, and returns the result.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let x = Buffer::from_slice(&stream, &[3.0f32, 4.0])?;
/// let squares: f32 = ops::reduce_to_host(&stream, ops::Sum, &x, |x| x * x)?;
/// assert_eq!(squares, 25.0);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of `reduce`, and during a capture.
pub fn reduce_to_host<U: ValueType, T: ValueType, R: ReduceOp<T, Value<'static, U>>, A: Values, Form>(
    stream: &Stream,
    reduction: R,
    inputs: impl Inputs<Form, Values = A>,
    function: impl for<'e> Closure<A::In<'e>, Value<'e, T>>,
) -> Result<U> {
    const OPERATION: &str = "reduce_to_host";
    stream.check_can_return(OPERATION, "reduce")?;
    let mut out = Scalar::<U::Stored>::row_major(OPERATION, stream, [], false)?;
    let kind = Kind::along(OPERATION, Skeleton::Reduce, ..)?;
    trace::<A, Value<'static, T>, _, _, _>(kind, stream, inputs, &mut out, function, |k, recorder| {
        Some(reduction.reducer(k, recorder))
    })?;
    out.to_host(stream).map(U::from_stored).on_behalf_of(OPERATION)
}

/// The running totals of `function(inputs)` along an axis: each element of `out` gets the inclusive reduction
/// of its line.
///
/// ```no_run
/// # use cuda_safe::{Buffer, Device, ops::{self, InPlace, Max, Sum}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let x = Buffer::from_slice(&stream, &[3, -1, 4, 1])?;
/// let mut y = Buffer::<i32>::zeros(&stream, 4)?;
/// ops::scan(&stream, Sum, 0, &x, &mut y, |x| x)?;
/// assert_eq!(y.to_vec(&stream)?, [3, 2, 6, 7]);
/// ops::scan(&stream, Max, 0, InPlace, y.as_view_mut().reversed(), |y| y)?; // from the other end
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// It passes over the memory once. The same call on the same shapes, strides and alignments gives the same bits.
///
/// # Errors
/// Those of [`map`](crate::ops::map); also if there is no such axis.
#[doc(alias = "cumsum", alias = "cumprod", alias = "cummax", alias = "cummin", alias = "prefix")]
pub fn scan<B: Results, R: Cumulative + ReduceOp<B::Host, B>, A: Values, InputForm, OutputForm>(
    stream: &Stream,
    reduction: R,
    axis: usize,
    inputs: impl Inputs<InputForm, B, Values = A>,
    out: impl Outputs<OutputForm, Values = B>,
    function: impl for<'e> Closure<A::In<'e>, B::In<'e>>,
) -> Result<()> {
    let kind = Kind::along("scan", Skeleton::Scan, axis)?;
    trace::<A, B, _, _, _>(kind, stream, inputs, out, function, |k, recorder| Some(reduction.reducer(k, recorder)))
}

/// [`scan`] into a new array, as in [`map_new`](crate::ops::map_new).
pub fn scan_new<T: ValueType, const N: usize, R: Cumulative + ReduceOp<T, Value<'static, T>>, A: Values, Form>(
    stream: &Stream,
    reduction: R,
    axis: usize,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    function: impl for<'e> Closure<A::In<'e>, Value<'e, T>>,
) -> Result<Array<T::Stored, N>> {
    let kind = Kind::along("scan_new", Skeleton::Scan, axis)?;
    let mut out = Array::row_major(kind.operation, stream, shape_of(&inputs), false)?;
    trace::<A, Value<'static, T>, _, _, _>(kind, stream, inputs, &mut out, function, |k, recorder| {
        Some(reduction.reducer(k, recorder))
    })?;
    Ok(out)
}
