//! Keeps the elements for which a closure holds.

use super::{
    inputs::{Inputs, Shaped, sealed::Token, shape_of},
    outputs::Accepts,
    trace::{Kind, trace},
};
use crate::{
    AsViewMut, Result, Scalar, Stream, Vector, ViewMut,
    copy::row_major_copy,
    element::{Type, type_of},
    error::{During, ensure},
    expr::{Closure, Integer, Results, Stored, Value, ValueType, Values},
    jit::Scratch,
    view::Layout,
};
use cuda_safe_compiler::ir::{Along, Node, Op, Role, Skeleton};

fn kind(operation: &'static str) -> Kind {
    Kind { operation, skeleton: Skeleton::Filter, along: Along::NONE }
}

/// Keeps the elements for which `function(inputs)` gives `true`, in row-major order, and writes their number to `count`.
/// It does not wait.
///
/// The closure returns that condition, and then a value for each of the `outputs`, which are vectors. An output stays as
/// it is beyond the count. One that is too short gets the first values, and `count` still gets the number of all.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let x = Matrix::from_row_major(&stream, 2, 2, &[0.0f32, 5.0, 7.0, 0.0])?;
/// let (mut values, mut rows) = (Buffer::<f32>::zeros(&stream, 4)?, Buffer::<i64>::zeros(&stream, 4)?);
/// let mut count = Scalar::<u32>::zero(&stream)?;
/// ops::filter(&stream, (&x, ops::Index), (&mut values, &mut rows), &mut count, |(x, [row, _])| (x.ne(0.0), (x, row)))?;
/// assert_eq!((count.to_host(&stream)?, values.to_vec(&stream)?), (2, vec![5.0, 7.0, 0.0, 0.0]));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`map`](super::map); also if an output is no vector, or `C` cannot hold the number of elements.
#[doc(alias = "compact", alias = "copy_if", alias = "masked_select", alias = "compress")]
pub fn filter<A: Values, B: Results, C: Integer, InputForm, OutputForm, Types>(
    stream: &Stream,
    inputs: impl Inputs<InputForm, Values = A>,
    outputs: impl Accepts<OutputForm, Types, Results = B>,
    mut count: impl AsViewMut<C, 0>,
    function: impl for<'e> Closure<A::In<'e>, (Value<'e, bool>, B::In<'e>)>,
) -> Result<()> {
    let outputs = (count.as_view_mut(), outputs);
    trace::<A, (Value<'static, bool>, B), _, _, _>(kind("filter"), stream, inputs, outputs, function, |_, _| None)
}

/// [`filter`] into a new vector of the right length. It waits for the stream.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let x = Buffer::from_slice(&stream, &[3, -1, 4])?;
/// assert_eq!(ops::filter_new(&stream, &x, |x| (x.gt(0), x))?.to_vec(&stream)?, [3, 4]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of `filter`, and during a capture.
pub fn filter_new<T: ValueType, const N: usize, A: Values, Form>(
    stream: &Stream,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    function: impl for<'e> Closure<A::In<'e>, (Value<'e, bool>, Value<'e, T>)>,
) -> Result<Vector<T::Stored>> {
    let kind = kind("filter_new");
    shortened(kind.operation, stream, shape_of(&inputs), |out, count| {
        trace::<A, (Value<'static, bool>, Value<'static, T>), _, _, _>(
            kind,
            stream,
            inputs,
            (count, out),
            function,
            |_, _| None,
        )
    })
}

/// The row-major positions at which `condition(inputs)` holds, and their number, as [`filter`] writes them.
///
/// For an index on each axis, give `filter` an [`Index`](super::Index).
///
/// # Errors
/// Those of `filter`, and if `I` cannot hold every position.
#[doc(alias = "nonzero", alias = "flatnonzero", alias = "argwhere")]
pub fn indices_where<I: Integer, C: Integer, const N: usize, A: Values, Form>(
    stream: &Stream,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    mut out: impl AsViewMut<I, 1>,
    mut count: impl AsViewMut<C, 0>,
    condition: impl for<'e> Closure<A::In<'e>, Value<'e, bool>>,
) -> Result<()> {
    positions("indices_where", stream, inputs, (out.as_view_mut(), count.as_view_mut()), condition)
}

/// [`indices_where`] into a new vector of the right length, whose type you name. It waits for the stream.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let x = Buffer::from_slice(&stream, &[3, -1, 4])?;
/// let positive: Vector<u32> = ops::indices_where_new(&stream, &x, |x| x.gt(0))?;
/// assert_eq!(positive.to_vec(&stream)?, [0, 2]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of `indices_where`, and during a capture.
pub fn indices_where_new<I: Integer, const N: usize, A: Values, Form>(
    stream: &Stream,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    condition: impl for<'e> Closure<A::In<'e>, Value<'e, bool>>,
) -> Result<Vector<I>> {
    const OPERATION: &str = "indices_where_new";
    shortened(OPERATION, stream, shape_of(&inputs), |out, count| {
        positions(OPERATION, stream, inputs, (out, count), condition)
    })
}

/// Gives `work` room for all elements of a shape, and returns as many as it has counted.
fn shortened<T: Stored, const N: usize>(
    operation: &'static str,
    stream: &Stream,
    shape: [usize; N],
    work: impl FnOnce(ViewMut<'_, T, 1>, ViewMut<'_, usize, 0>) -> Result<()>,
) -> Result<Vector<T>> {
    const { assert!(N > 0, "the first input gives the shape, so it needs an axis") };
    stream.check_can_return(operation, operation.trim_end_matches("_new"))?;
    let len = Layout::row_major(operation, shape)?.len();
    let (mut all, mut count) =
        (Vector::row_major(operation, stream, [len], false)?, Scalar::row_major(operation, stream, [], false)?);
    work(all.as_view_mut(), count.as_view_mut())?;
    let count = count.to_host(stream).on_behalf_of(operation)?;
    if count == len { Ok(all) } else { row_major_copy(operation, stream, all.as_view().narrow(0, ..count)?) }
}

fn positions<I: Integer, C: Integer, const N: usize, A: Values, Form>(
    operation: &'static str,
    stream: &Stream,
    mut inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    (out, count): (ViewMut<'_, I, 1>, ViewMut<'_, C, 0>),
    condition: impl for<'e> Closure<A::In<'e>, Value<'e, bool>>,
) -> Result<()> {
    const { assert!(N > 0, "the first input gives the shape, so it needs an axis") };
    let (last, of) = (Layout::row_major(operation, shape_of(&inputs))?.len().saturating_sub(1), type_of::<I>());
    ensure!(of.holds(last), TooLarge, operation, "a position can reach {last}, which {} cannot hold", of.name());
    let mut scratch = Scratch::take();
    let mut call = scratch.begin(operation, stream);
    let (count, out, recorder) = (call.view(Role::Output, count.0), call.view(Role::Output, out.0), call.recorder);
    recorder.push(Node::new(Op::Store, Type::Bool, [recorder.id(condition(inputs.bind(&mut call))), 0, count]));
    recorder.push(Node::new(Op::Store, Type::I64, [recorder.id(call.position()), 0, out]));
    let len = call.launch(Skeleton::Filter, Along::NONE)?;
    drop(call);
    drop(scratch);
    inputs.after(stream, len, Token).on_behalf_of(operation)
}
