//! Gathers and scatters along an axis, at indices that are on the device.

use super::{
    Index, Max,
    copy::fill_as,
    fused::{Along, Call, Role, Scratch, Skeleton},
    inputs::sealed::Token,
    policy::{GatherPolicy, IndexStatus, Policy, ScatterPolicy, sealed::Rule},
    reduce,
};
use crate::{
    Array, AsView, AsViewMut, Result, Stream, View, ViewMut, bf16, c32, c64,
    error::{During, ensure},
    expr::{Extent, Integer, Node, Op, Stored, Type, Value, sealed::Typed},
    f16,
    view::{Layout, Shape},
};

/// A type that [`scatter_add`] can add to: a float, a complex number, or an integer of 16 bits or more. This trait is
/// sealed.
pub trait Addable: Stored + crate::Number {}

macro_rules! addable {
    ($($type:ty),*) => { $(impl Addable for $type {})* };
}

addable!(i16, u16, i32, u32, i64, u64, isize, usize, f16, bf16, f32, f64, c32, c64);

/// `out[.., i, ..] = from[.., indices[i], ..]` along `axis`.
///
/// `indices` is either a vector, which picks whole slices, or has the shape of `out` and picks for each element. Along
/// the other axes, `from` and `out` have the same sizes.
///
/// ```no_run
/// use cuda_safe::{Buffer, Device, Matrix, ops::{self, Checked, Wrap}};
///
/// let stream = Device::new(0)?.new_stream()?;
/// let embedding = Matrix::<f32>::identity(&stream, 100)?;
/// let tokens = Buffer::from_slice(&stream, &[7u32, 99, 7])?;
/// let mut rows = Matrix::zeros(&stream, 3, 100)?;
///
/// ops::gather(&stream, Wrap, 0, &embedding, &tokens, &mut rows)?;
/// let status = ops::gather(&stream, Checked, 0, &embedding, &tokens, &mut rows)?;
/// status.check(&stream)?; // the only wait
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, the shapes do not fit, an operand is on another device, or NVRTC is missing. To clamp or
/// to wrap, the axis must not be empty.
#[doc(alias = "take", alias = "index_select", alias = "embedding", alias = "take_along_axis")]
pub fn gather<T: Stored, I: Integer, P: GatherPolicy<T>, const N: usize, const M: usize>(
    stream: &Stream,
    policy: P,
    axis: usize,
    from: impl AsView<T, N>,
    indices: impl AsView<I, M>,
    mut out: impl AsViewMut<T, N>,
) -> Result<P::Status> {
    gather_as("gather", stream, policy, axis, from.as_view(), indices.as_view(), out.as_view_mut())
}

/// [`gather`] into a new row-major array.
pub fn gather_new<T: Stored, I: Integer, P: GatherPolicy<T>, const N: usize, const M: usize>(
    stream: &Stream,
    policy: P,
    axis: usize,
    from: impl AsView<T, N>,
    indices: impl AsView<I, M>,
) -> Result<(Array<T, N>, P::Status)> {
    const OPERATION: &str = "gather_new";
    let (from, indices) = (from.as_view(), indices.as_view());
    let picked = indices.shape().get(if M == 1 { 0 } else { axis }).copied().unwrap_or(1);
    let shape = std::array::from_fn(|other| if other == axis { picked } else { from.shape()[other] });
    let mut out = Array::row_major(OPERATION, stream, shape, false)?;
    gather_as(OPERATION, stream, policy, axis, from, indices, out.as_view_mut()).map(|status| (out, status))
}

/// `out[.., indices[i], ..] = values[.., i, ..]` along `axis`. The rest of `out` stays as it is.
///
/// The indices are as for [`gather`], with `values` in place of its output. Where they repeat, each element gets one of
/// its values; which one is unspecified, and may differ from element to element and from run to run.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let values = Buffer::from_slice(&stream, &[7, 8])?;
/// let indices = Buffer::from_slice(&stream, &[2u32, 0])?;
/// let mut out = Buffer::zeros(&stream, 3)?;
/// ops::scatter(&stream, ops::Checked, 0, &values, &indices, &mut out)?.check(&stream)?;
/// assert_eq!(out.to_vec(&stream)?, [8, 0, 7]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`gather`].
#[doc(alias = "index_copy", alias = "put_along_axis")]
pub fn scatter<T: Stored, I: Integer, P: ScatterPolicy, const N: usize, const M: usize>(
    stream: &Stream,
    _policy: P,
    axis: usize,
    values: impl AsView<T, N>,
    indices: impl AsView<I, M>,
    mut out: impl AsViewMut<T, N>,
) -> Result<P::Status> {
    let (values, out) = (values.as_view(), out.as_view_mut());
    let picks = Picks::new::<P, M>("scatter", axis, ("values", values.layout), indices.as_view(), ("out", out.0))?;
    picks.scatter::<P>(stream, Effect::Store, Some(values))
}

/// `out[.., indices[i], ..] += values[.., i, ..]` along `axis`, as in [`scatter`]. All values of a repeated index are
/// added.
///
/// They are added atomically, in no fixed order. So integer sums are exact and repeat, and floating-point ones may differ
/// from run to run in their last bits. Halves may be rounded after each term, and subnormal `f32` may count as 0.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let values = Buffer::from_slice(&stream, &[1, 2, 4])?;
/// let indices = Buffer::from_slice(&stream, &[2u32, 0, 2])?;
/// let mut out = Buffer::zeros(&stream, 3)?;
/// ops::scatter_add(&stream, ops::Skip, 0, &values, &indices, &mut out)?;
/// assert_eq!(out.to_vec(&stream)?, [2, 0, 5]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`gather`].
#[doc(alias = "index_add")]
pub fn scatter_add<T: Addable, I: Integer, P: ScatterPolicy, const N: usize, const M: usize>(
    stream: &Stream,
    _policy: P,
    axis: usize,
    values: impl AsView<T, N>,
    indices: impl AsView<I, M>,
    mut out: impl AsViewMut<T, N>,
) -> Result<P::Status> {
    let (values, out) = (values.as_view(), out.as_view_mut());
    let picks = Picks::new::<P, M>("scatter_add", axis, ("values", values.layout), indices.as_view(), ("out", out.0))?;
    picks.scatter::<P>(stream, Effect::Add, Some(values))
}

/// `sums[label] = ` the sum of the `values[i]` for which `labels[i]` is that label. Each is a slice along the first axis,
/// such as a row. It is [`scatter_add`] to zeros.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let values = Buffer::from_slice(&stream, &[1, 2, 4])?;
/// let labels = Buffer::from_slice(&stream, &[2u32, 0, 2])?;
/// let mut sums = Buffer::zeros(&stream, 3)?;
/// ops::sum_by_label(&stream, ops::Skip, &values, &labels, &mut sums)?;
/// assert_eq!(sums.to_vec(&stream)?, [2, 0, 5]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`gather`].
#[doc(alias = "segment_sum")]
pub fn sum_by_label<T: Addable, I: Integer, P: ScatterPolicy, const N: usize>(
    stream: &Stream,
    _policy: P,
    values: impl AsView<T, N>,
    labels: impl AsView<I, 1>,
    mut sums: impl AsViewMut<T, N>,
) -> Result<P::Status> {
    let (values, sums) = (values.as_view(), sums.as_view_mut());
    let picks = Picks::new::<P, 1>("sum_by_label", 0, ("values", values.layout), labels.as_view(), ("sums", sums.0))?;
    picks.scatter::<P>(stream, Effect::Sum, Some(values))
}

/// `counts[label] = ` how many of the `labels` are that label. The counts are exact, unless they wrap.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let labels = Buffer::from_slice(&stream, &[2u8, 0, 2, 9])?;
/// let mut counts = Buffer::<u32>::zeros(&stream, 3)?;
/// ops::count(&stream, ops::Skip, &labels, &mut counts)?;
/// assert_eq!(counts.to_vec(&stream)?, [1, 0, 2]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// If an operand is on another device, or NVRTC is missing. To clamp or to wrap, `counts` must not be empty.
#[doc(alias = "bincount", alias = "histogram")]
pub fn count<C: Addable + Integer, I: Integer, P: ScatterPolicy, const N: usize>(
    stream: &Stream,
    _policy: P,
    labels: impl AsView<I, N>,
    mut counts: impl AsViewMut<C, 1>,
) -> Result<P::Status> {
    let (labels, counts) = (labels.as_view(), counts.as_view_mut().0);
    let picks = Picks::of::<P>("count", 0, labels, counts, [0; N])?;
    picks.scatter::<P>(stream, Effect::Sum, None)
}

fn gather_as<T: Stored, I: Integer, P: GatherPolicy<T>, const N: usize, const M: usize>(
    operation: &'static str,
    stream: &Stream,
    policy: P,
    axis: usize,
    from: View<'_, T, N>,
    indices: View<'_, I, M>,
    out: ViewMut<'_, T, N>,
) -> Result<P::Status> {
    let picks = Picks::new::<P, M>(operation, axis, ("out", out.layout()), indices, ("from", from))?;
    let fill = policy.fill(Token).unwrap_or(T::zeroed());
    let status = picks.status::<P>(stream)?;
    let mut scratch = Scratch::take();
    let mut call = scratch.begin(operation, stream);
    let (output, tape) = (call.view(Role::Output, out.0), call.tape);
    call.declare(from.access(false));
    let (is_inside, offset) = picks.locate(&mut call, P::RULE, status.as_ref());
    // The bits are moved as they are, so halves do not pass through `f32`.
    let address = offset + from.address as i64;
    let read = tape.push(Node::new(Op::Read, T::TYPE, [address.id, is_inside.id, 0]));
    let choice = [is_inside.id, tape.conjugated_if(from.conjugated, read, T::TYPE), tape.number(T::TYPE, fill.words())];
    let value = tape.push(Node::new(Op::Select, T::TYPE, choice));
    tape.push(Node::new(Op::Store, T::TYPE, [value, 0, output]));
    // SAFETY: `locate` leads to an element of `from`, which is declared, wherever it says that the index is inside.
    unsafe { call.launch(Skeleton::Map, Along::NONE) }?;
    drop(call);
    Ok(P::status(status, Token))
}

/// What a scatter does to its target.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Store,
    Add,
    /// Adds to zeros.
    Sum,
}

/// Which element of `indexed` each element of a call with `N` axes picks.
struct Picks<'a, T, I, const N: usize, const K: usize> {
    operation: &'static str,
    /// In the call's shape.
    indices: View<'a, I, N>,
    /// As the user gave them, and the strides that lead from the call's shape to a position among those.
    own_shape: smallvec::SmallVec<[usize; 8]>,
    positions: [isize; N],
    indexed: View<'a, T, K>,
    axis: usize,
    /// Of `indexed` along the call's other axes, in bytes.
    strides: [isize; N],
}

impl<'a, T: Stored, I: Integer, const N: usize> Picks<'a, T, I, N, N> {
    /// `walked` is the side that has an element for each of the call's.
    fn new<P: Policy, const M: usize>(
        operation: &'static str,
        axis: usize,
        (walked_name, walked): (&str, Layout<N>),
        indices: View<'a, I, M>,
        (indexed_name, indexed): (&str, View<'a, T, N>),
    ) -> Result<Self> {
        let (shape, other, given) = (walked.shape, indexed.shape(), indices.shape());
        ensure!(
            axis < N,
            OutOfBounds,
            operation,
            "there is no axis {axis} in {indexed_name}, which is {}",
            Shape(other)
        );
        ensure!(
            (0..N).all(|each| each == axis || shape[each] == other[each]),
            Shape,
            operation,
            "{indexed_name} is {} but {walked_name} is {}; they may differ only along axis {axis}",
            Shape(other),
            Shape(shape)
        );
        let is_vector = given[..] == [shape[axis]];
        ensure!(
            is_vector || given[..] == shape[..],
            Shape,
            operation,
            "the indices are {} but {walked_name} is {}; they need that shape, or to be a vector of {}",
            Shape(given),
            Shape(shape),
            shape[axis]
        );
        let spread = |strides: [isize; M]| -> [isize; N] {
            std::array::from_fn(|each| {
                if !is_vector {
                    strides[each]
                } else if each == axis {
                    strides[0]
                } else {
                    0
                }
            })
        };
        let size = size_of::<T>() as isize;
        // The strides of an empty view, and of an axis of size 1, may be anything.
        let moves = |each: usize| each != axis && other[each] > 1 && !indexed.is_empty();
        let strides = std::array::from_fn(|each| if moves(each) { indexed.strides()[each] * size } else { 0 });
        let repeated = indices.part((Layout { shape, strides: spread(indices.strides()) }, 0));
        let picks = Picks::of::<P>(operation, axis, repeated, indexed, strides)?;
        Ok(Self {
            own_shape: given[..].into(),
            positions: spread(Layout::row_major(operation, given)?.strides),
            ..picks
        })
    }
}

impl<'a, T: Stored, I: Integer, const N: usize, const K: usize> Picks<'a, T, I, N, K> {
    fn of<P: Policy>(
        operation: &'static str,
        axis: usize,
        indices: View<'a, I, N>,
        indexed: View<'a, T, K>,
        strides: [isize; N],
    ) -> Result<Self> {
        ensure!(
            !(matches!(P::RULE, Rule::Clamp | Rule::Wrap) && indexed.shape()[axis] == 0 && !indices.is_empty()),
            OutOfBounds,
            operation,
            "the indexed axis is empty, so no index can be clamped or wrapped into it"
        );
        let positions = Layout::row_major(operation, indices.shape())?.strides;
        Ok(Self { operation, indices, own_shape: indices.shape()[..].into(), positions, indexed, axis, strides })
    }

    fn status<P: Policy>(&self, stream: &Stream) -> Result<Option<IndexStatus>> {
        let size = self.indexed.shape()[self.axis];
        if P::RULE != Rule::Report {
            return Ok(None);
        }
        let mut status = IndexStatus::new(self.operation, stream, &self.own_shape, size)?;
        if let (true, &[len @ (1..)]) = (self.indices.is_empty(), &self.own_shape[..]) {
            // The slices that the indices pick are empty, so the call itself will not look at them.
            let indices = self.indices.part((Layout { shape: [len], strides: [self.indices.strides()[self.axis]] }, 0));
            let marked = reduce(stream, Max, .., (indices, Index), &mut status.first, |(index, [at])| {
                index.cast::<u64>().lt(size as u64).select(0, !at.cast::<u64>())
            });
            marked.on_behalf_of(self.operation)?;
        }
        Ok(Some(status))
    }

    /// Whether the element's index is inside, and if so the offset in bytes of what it picks.
    fn locate<'c>(
        &self,
        call: &mut Call<'c>,
        rule: Rule,
        status: Option<&'c IndexStatus>,
    ) -> (Value<'c, bool>, Value<'c, i64>)
    where
        'a: 'c,
    {
        let (shape, index) = (self.indices.shape(), call.load(Role::Input, self.indices));
        let extent = Extent::new::<T>(call.tape, self.indexed.shape()[self.axis], self.indexed.strides()[self.axis]);
        let (is_inside, offset) = match rule {
            Rule::Clamp => (index.literal(1), extent.clamped(index)),
            Rule::Wrap => (index.literal(1), extent.wrapped(index)),
            Rule::Report | Rule::Ignore => extent.checked(index),
        };
        if let Some(status) = status {
            let (target, first) =
                (call.view(Role::Target, status.first.as_view()), !call.linear(shape, self.positions));
            let offset = is_inside.select(nowhere(offset), index.literal::<i64>(0));
            call.tape.push(Node::new(Op::ScatterMax, Type::U64, [first.cast::<u64>().id, offset.id, target]));
        }
        (is_inside, call.linear(shape, self.strides) + offset)
    }

    /// `indexed` came from a mutable view. With no `values`, each is the integer 1.
    fn scatter<P: Policy>(&self, stream: &Stream, effect: Effect, values: Option<View<'_, T, N>>) -> Result<P::Status> {
        let status = self.status::<P>(stream)?;
        let mut scratch = Scratch::take();
        let mut call = scratch.begin(self.operation, stream);
        let target = call.view(Role::Target, self.indexed);
        let (value, of) = match (values, effect) {
            (Some(values), Effect::Store) => (call.load_stored(Role::Input, values), T::TYPE),
            (Some(values), _) => (call.load(Role::Input, values).id, T::Computed::TYPE),
            (None, _) => (call.tape.push(Node::new(Op::Literal, T::TYPE, [1, 0, 0])), T::TYPE),
        };
        let (is_inside, offset) = self.locate(&mut call, P::RULE, status.as_ref());
        let op = if effect == Effect::Store { Op::Scatter } else { Op::ScatterAdd };
        call.tape.push(Node::new(op, of, [value, is_inside.select(offset, nowhere(offset)).id, target]));
        // The zeros wait until nothing is left that could refuse the call.
        let clear = || match effect {
            Effect::Sum => fill_as(self.operation, stream, T::zeroed(), ViewMut(self.indexed)),
            _ => Ok(()),
        };
        // SAFETY: `locate` leads to an element of the target wherever it says that the index is inside.
        unsafe { call.launch_after(Skeleton::Map, Along::NONE, Some(&clear)) }?;
        drop(call);
        Ok(P::status(status, Token))
    }
}

/// `NOWHERE` in `scatter.cuh`.
fn nowhere(beside: Value<'_, i64>) -> Value<'_, i64> {
    beside.literal::<i64>(1) << beside.literal::<u32>(63)
}
