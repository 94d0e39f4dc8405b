//! Reductions of the segments of an axis. A scan that starts afresh at each segment leaves its total at its end, so the
//! time does not depend on how long the segments are.

use super::sorter::{Order, Sorter};
use crate::{
    Array, AsView, AsViewMut, Bool, Result, Scalar, Stream, Vector, View, ViewMut,
    element::{Type, type_of},
    error::{During, ensure},
    expr::{Arithmetic, Closure, Integer, Merge, Ordered, Stored, Value, ValueType, Values},
    jit::Scratch,
    ops::{
        self, All, Any, Atomic, Custom, Index, IndexStatus, Inputs, Max, Min, Prod, Shaped, Sum, Table,
        closures::{inputs::sealed::Token, shape_of},
    },
    view::Layout,
};
use cuda_safe_compiler::ir::{Along, Id, Node, Op, Reducer, Role, Skeleton};
use std::array;

/// A reduction of values of `T` that has an identity: [`Sum`], [`Prod`], [`Min`], [`Max`], [`Any`], [`All`], or a
/// [`Custom`] whose state is one number. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reduction of segments of `{T}`",
    note = "use `Sum`, `Prod`, `Min`, `Max`, `Any`, `All`, or a `Custom` whose state is one number"
)]
pub trait Monoid<T> {
    #[doc(hidden)]
    fn identity(&self, _: Token) -> T;

    #[doc(hidden)]
    fn merge<'e>(&self, left: Value<'e, T>, right: Value<'e, T>) -> Value<'e, T>;
}

/// The greatest or the least value, which for a float is infinite.
fn extreme<T: Ordered>(is_greatest: bool) -> T {
    let infinity = if is_greatest { f64::INFINITY } else { f64::NEG_INFINITY };
    let bits = match type_of::<T>() {
        Type::F32 => (infinity as f32).to_bits().into(),
        Type::F64 => infinity.to_bits(),
        of => (u64::from(of.is_signed()) << (8 * of.size() - 1)).wrapping_sub(is_greatest.into()),
    };
    bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()])
}

macro_rules! monoids {
    ($([$($generics:tt)*] $reduction:ty, $type:ty: $identity:expr, $merge:expr;)*) => {$(
        impl<$($generics)*> Monoid<$type> for $reduction {
            fn identity(&self, _: Token) -> $type {
                $identity
            }

            fn merge<'e>(&self, left: Value<'e, $type>, right: Value<'e, $type>) -> Value<'e, $type> {
                $merge(left, right)
            }
        }
    )*};
}

monoids! {
    [T: Arithmetic + crate::Number] Sum, T: T::ZERO, std::ops::Add::add;
    [T: Arithmetic + crate::Number] Prod, T: T::ONE, std::ops::Mul::mul;
    [T: Ordered] Min, T: extreme(true), Value::min;
    [T: Ordered] Max, T: extreme(false), Value::max;
    [] Any, bool: false, std::ops::BitOr::bitor;
    [] All, bool: true, std::ops::BitAnd::bitand;
}

impl<T: ValueType, F: for<'e> Merge<Value<'e, T>>> Monoid<T> for Custom<T, F> {
    fn identity(&self, _: Token) -> T {
        self.identity
    }

    fn merge<'e>(&self, left: Value<'e, T>, right: Value<'e, T>) -> Value<'e, T> {
        (self.merge)(left, right)
    }
}

/// Reduces `function(inputs)` over the segments of the first axis: `out[s]` gets that of `offsets[s]..offsets[s + 1]`.
///
/// The first input gives the shape, and `out` has that of its other axes. An empty segment gives the identity, which
/// for [`Min`] and [`Max`] is the greatest and the least value. The results are deterministic.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Ascending, Descending}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let (x, offsets) = (Buffer::from_slice(&stream, &[1, 2, 3, 4])?, Buffer::from_slice(&stream, &[0u32, 3, 3, 4])?);
/// let mut squares = Buffer::<i32>::zeros(&stream, 3)?;
/// ops::reduce_segments(&stream, ops::Sum, &offsets, &x, &mut squares, |x| x * x)?.check(&stream)?;
/// assert_eq!(squares.to_vec(&stream)?, [14, 0, 16]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// An offset that is outside the axis, or below the one before it, is reported in the status. The results are then
/// unspecified, but nothing outside the operands is touched.
///
/// # Errors
/// Those of [`map`](ops::map), and if there is not one offset more than there are segments.
#[doc(alias = "reduceat", alias = "segment_reduce", alias = "embedding_bag")]
pub fn reduce_segments<T: ValueType, U: Stored<Computed = T>, O: Integer, const N: usize, A: Values, Form>(
    stream: &Stream,
    reduction: impl Monoid<T>,
    offsets: impl AsView<O, 1>,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    mut out: impl AsViewMut<U, N>,
    function: impl for<'e> Closure<A::In<'e>, Value<'e, T>>,
) -> Result<IndexStatus> {
    let call = Sorter { operation: "reduce_segments", stream, order: Order::Ascending };
    let (offsets, shape, out) = (offsets.as_view(), shape_of(&inputs), out.as_view_mut());
    let (len, count) = (call.len_along(0, &shape)?, offsets.len());
    ensure!(count > 0, Shape, call.operation, "there are no offsets, and even no segments need one");
    call.check_shape((&format!("with {count} offsets the output"), out.shape()), shape, Some([0, count - 1]))?;
    stream.check_devices(call.operation, &[out.0.access(true)])?;
    let work = || {
        let status = IndexStatus::of_offsets(call.operation, stream, offsets, len)?;
        let mut heads = Vector::<Bool>::row_major(call.operation, stream, [len], true)?;
        ops::for_each(stream, (offsets, Atomic(&mut heads)), |(offset, heads)| heads.or_skip([offset]).store(true))?;
        let totals = call.running_totals(&reduction, &heads, inputs, function)?;
        call.last_totals(reduction.identity(Token), offsets, &totals, out).map(|()| status)
    };
    work().on_behalf_of(call.operation)
}

/// Reduces `function(inputs)` over each run of equal neighbours among the `keys`, and writes the number of runs to
/// `len`. It does not wait.
///
/// There is a key for each index of the inputs' first axis. To reduce all that share a key, [sort](ops::sort_by_key)
/// first. `distinct` gets the key of each run, as in [`unique`](ops::unique). `out` has its length along the first axis,
/// and gets the results as in [`reduce_segments`]; beyond `len` it gets the identity.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Ascending, Descending}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let (keys, x) = (Buffer::from_slice(&stream, &[5u64, 5, 8])?, Buffer::from_slice(&stream, &[1.0f32, 2.0, 4.0])?);
/// let (mut names, mut sums) = (Buffer::zeros(&stream, 3)?, Buffer::<f32>::zeros(&stream, 3)?);
/// let mut len = Scalar::<u32>::zero(&stream)?;
/// ops::reduce_by_key(&stream, ops::Sum, &keys, &x, (&mut names, &mut sums), &mut len, |x| x)?;
/// assert_eq!((len.to_host(&stream)?, sums.to_vec(&stream)?), (2, vec![3.0, 4.0, 0.0]));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`map`](ops::map), and if the lengths do not fit or `L` cannot hold the number of keys.
#[doc(alias = "groupby", alias = "run_length_encode")]
pub fn reduce_by_key<
    T: ValueType,
    U: Stored<Computed = T>,
    K: Stored<Computed: Arithmetic>,
    L: Integer,
    const N: usize,
    A: Values,
    Form,
>(
    stream: &Stream,
    reduction: impl Monoid<T>,
    keys: impl AsView<K, 1>,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    (mut distinct, mut out): (impl AsViewMut<K, 1>, impl AsViewMut<U, N>),
    mut len: impl AsViewMut<L, 0>,
    function: impl for<'e> Closure<A::In<'e>, Value<'e, T>>,
) -> Result<()> {
    let call = Sorter { operation: "reduce_by_key", stream, order: Order::Ascending };
    let (keys, shape, distinct, out) = (keys.as_view(), shape_of(&inputs), distinct.as_view_mut(), out.as_view_mut());
    call.check_keys(keys.len(), &shape)?;
    call.check_holds::<L>("the number of runs", keys.len() + 1)?;
    let name = format!("with room for {} keys the output", distinct.len());
    call.check_shape((&name, out.shape()), shape, Some([0, distinct.len()]))?;
    stream.check_devices(
        call.operation,
        &[distinct.0.access(true), out.0.access(true), len.as_view_mut().0.access(true)],
    )?;
    let work = || {
        let heads = call.heads(keys)?;
        let totals = call.running_totals(&reduction, &heads, inputs, function)?;
        let offsets = call.runs((keys, &heads), distinct, len.as_view_mut())?;
        call.last_totals(reduction.identity(Token), offsets.as_view(), &totals, out)
    };
    work().on_behalf_of(call.operation)
}

/// [`reduce_by_key`] into new arrays of the right size: the keys of the runs, and their results. It waits for the stream.
///
/// # Errors
/// Those of `reduce_by_key`, and during a capture.
pub fn reduce_by_key_new<T: ValueType, K: Stored<Computed: Arithmetic>, const N: usize, A: Values, Form>(
    stream: &Stream,
    reduction: impl Monoid<T>,
    keys: impl AsView<K, 1>,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    function: impl for<'e> Closure<A::In<'e>, Value<'e, T>>,
) -> Result<(Vector<K>, Array<T::Stored, N>)> {
    let (operation, keys, mut shape) = ("reduce_by_key_new", keys.as_view(), shape_of(&inputs));
    let call = Sorter { operation, stream, order: Order::Ascending };
    stream.check_can_return(operation, "reduce_by_key")?;
    call.check_keys(keys.len(), &shape)?;
    let work = || {
        let heads = call.heads(keys)?;
        let totals = call.running_totals(&reduction, &heads, inputs, function)?;
        shape[0] = ops::reduce_to_host(stream, Sum, &heads, |is_head| is_head.cast::<usize>())?;
        let mut distinct = Vector::row_major(operation, stream, [shape[0]], false)?;
        let (mut out, mut len) = (
            Array::row_major(operation, stream, shape, false)?,
            Scalar::<usize>::row_major(operation, stream, [], false)?,
        );
        let offsets = call.runs((keys, &heads), distinct.as_view_mut(), len.as_view_mut())?;
        call.last_totals(reduction.identity(Token), offsets.as_view(), &totals, out.as_view_mut())
            .map(|()| (distinct, out))
    };
    work().on_behalf_of(operation)
}

/// A vector, repeated along all axes of a shape but the first.
fn along_first<T: Stored, const N: usize>(vector: View<'_, T, 1>, shape: [usize; N]) -> View<'_, T, N> {
    vector.part((Layout { shape, strides: array::from_fn(|axis| if axis == 0 { vector.strides()[0] } else { 0 }) }, 0))
}

impl Sorter<'_> {
    fn check_keys(self, keys: usize, shape: &[usize]) -> Result<()> {
        let len = self.len_along(0, shape)?;
        ensure!(
            keys == len,
            Shape,
            self.operation,
            "there are {keys} keys, but the first axis of the input has the size {len}"
        );
        Ok(())
    }

    /// The inclusive totals along the first axis, from the last of the `heads` on.
    fn running_totals<T: ValueType, const N: usize, A: Values, Form>(
        self,
        reduction: &impl Monoid<T>,
        heads: &Vector<Bool>,
        mut inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
        function: impl for<'e> Closure<A::In<'e>, Value<'e, T>>,
    ) -> Result<Array<T::Stored, N>> {
        let totals = Array::<T::Stored, N>::row_major(self.operation, self.stream, shape_of(&inputs), false)?;
        let mut scratch = Scratch::take();
        let mut call = scratch.begin(self.operation, self.stream);
        call.discard();
        let (output, recorder) = (call.view(Role::Output, totals.as_view()), call.recorder);
        let term = recorder.id(function(inputs.bind(&mut call)));
        let is_head = recorder.id(call.load(Role::Input, along_first(heads.as_view(), totals.shape())));
        recorder.reducer::<(Value<'static, bool>, Value<'static, T>)>(
            (false, reduction.identity(Token)),
            |(has_head, left): (Value<'_, bool>, _), (starts, right)| {
                (has_head | starts, starts.select(right, reduction.merge(left, right)))
            },
        );
        for (value, of, output) in [(is_head, Type::Bool, 0), (term, type_of::<T>(), output)] {
            recorder.push(Node::new(Op::Reduce, of, [value, Reducer::Custom as Id, output]));
        }
        let len = call.launch(Skeleton::Scan, Along(1))?;
        drop(call);
        drop(scratch);
        inputs.after(self.stream, len, Token).map(|()| totals)
    }

    /// Picks the total at the end of each segment.
    fn last_totals<T: ValueType, U: Stored, O: Integer, const N: usize>(
        self,
        identity: T,
        offsets: View<'_, O, 1>,
        totals: &Array<T::Stored, N>,
        out: ViewMut<'_, U, N>,
    ) -> Result<()> {
        let [starts, ends] = [offsets.narrow(0, ..offsets.len() - 1)?, offsets.narrow(0, 1..)?]
            .map(|part| along_first(part, out.shape()));
        ops::map(self.stream, (starts, ends, Index::<N>, Table(totals)), out, |(start, end, mut index, totals)| {
            index[0] = start.lt(end).select(end.cast::<i64>() - 1, -1);
            totals
                .get_or(index, start.constant(identity).cast::<<T::Stored as Stored>::Computed>())
                .cast::<U::Computed>()
        })
    }
}
