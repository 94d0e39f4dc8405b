//! The kernels of gathers and scatters, in which each element of a call picks one of another view.

use super::{
    policy::{Policy, sealed::Rule},
    status::{Complaint, IndexStatus},
};
use crate::{
    Result, Stream, View, ViewMut,
    copy::fill_as,
    element::{Type, type_of},
    error::{During, ensure},
    expr::{Integer, Stored},
    jit::{FusedCall, Scratch},
    ops::{InPlace, Index, Max, closures::inputs::sealed::Token, map, reduce_new},
    view::{Layout, Shape},
};
use cuda_safe_compiler::ir::{self, Along, Id, Node, Op, Role, Skeleton};

/// What a scatter does to its target.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Store,
    /// Adds atomically. The target has integers of 32 bits or more, `f64` or `c64`.
    Add,
    /// The same, to zeros.
    Sum,
    /// Adds in the type of the values, and rounds. Of all that pick one element, at most one is not 0.
    Merge,
}

/// Which element of `indexed` each element of a call with `N` axes picks.
pub(super) struct Picks<'a, T, I, const N: usize, const K: usize> {
    pub operation: &'static str,
    pub rule: Rule,
    /// In the call's shape.
    pub indices: View<'a, I, N>,
    /// As the user gave them, and the strides that lead from the call's shape to a position among those.
    own_shape: smallvec::SmallVec<[usize; 8]>,
    pub positions: [isize; N],
    pub indexed: View<'a, T, K>,
    pub axis: usize,
    /// Whether `indexed` has other axes, which are the call's.
    follows: bool,
}

impl<'a, T: Stored, I: Integer, const N: usize> Picks<'a, T, I, N, N> {
    /// `walked` is the side that has an element for each of the call's.
    pub fn new<const M: usize>(
        operation: &'static str,
        rule: Rule,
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
        let repeated = indices.part((Layout { shape, strides: spread(indices.strides()) }, 0));
        let picks = Picks::of(operation, rule, axis, repeated, indexed)?;
        Ok(Self {
            follows: N > 1,
            own_shape: given[..].into(),
            positions: spread(Layout::row_major(operation, given)?.strides),
            ..picks
        })
    }
}

impl<'a, T: Stored, I: Integer, const N: usize, const K: usize> Picks<'a, T, I, N, K> {
    pub fn of(
        operation: &'static str,
        rule: Rule,
        axis: usize,
        indices: View<'a, I, N>,
        indexed: View<'a, T, K>,
    ) -> Result<Self> {
        ensure!(
            !(matches!(rule, Rule::Clamp | Rule::Wrap) && indexed.shape()[axis] == 0 && !indices.is_empty()),
            OutOfBounds,
            operation,
            "the indexed axis is empty, so no index can be clamped or wrapped into it"
        );
        let positions = Layout::row_major(operation, indices.shape())?.strides;
        Ok(Self {
            operation,
            rule,
            indices,
            own_shape: indices.shape()[..].into(),
            positions,
            indexed,
            axis,
            follows: false,
        })
    }

    /// The same picks, in a view that has the shape of `indexed`.
    pub fn with_target<'b, U: Stored>(&'b self, indexed: View<'b, U, K>) -> Picks<'b, U, I, N, K> {
        assert_eq!(indexed.shape(), self.indexed.shape());
        let Self { operation, rule, indices, positions, axis, follows, .. } = *self;
        Picks { operation, rule, indices, own_shape: self.own_shape.clone(), positions, indexed, axis, follows }
    }

    /// Runs the work of a call, with a status if its policy has one.
    pub fn reporting<P: Policy>(
        &self,
        stream: &Stream,
        work: impl FnOnce(Option<&IndexStatus>) -> Result<()>,
    ) -> Result<P::Status> {
        let status = self.status(stream)?;
        work(status.as_ref()).map(|()| P::status(status, Token))
    }

    fn status(&self, stream: &Stream) -> Result<Option<IndexStatus>> {
        let size = self.indexed.shape()[self.axis];
        if self.rule != Rule::Report {
            return Ok(None);
        }
        let mut status = IndexStatus::new(self.operation, stream, &self.own_shape, Complaint::Index(size))?;
        if let (true, &[len @ (1..)]) = (self.indices.is_empty(), &self.own_shape[..]) {
            // The slices that the indices pick are empty, so the call itself will not look at them.
            let indices = self.indices.part((Layout { shape: [len], strides: [self.indices.strides()[self.axis]] }, 0));
            let marked = reduce_new::<u64, 0, _, 1, _, _, _>(stream, Max, .., (indices, Index), |(index, [at])| {
                index.cast::<u64>().lt(size as u64).select(0, !at.cast::<u64>())
            })
            .and_then(|found| {
                map(stream, (InPlace, &found), status.first.values.at_mut(0)?, |(first, found)| first.max(found))
            });
            marked.on_behalf_of(self.operation)?;
        }
        Ok(Some(status))
    }

    /// The place in `indexed` that the element picks. A bad index is noted in the status.
    fn locate<'c>(&self, call: &mut FusedCall<'c>, role: Role, status: Option<&'c IndexStatus>) -> Id
    where
        'a: 'c,
    {
        let (index, recorder) = (call.load_stored(Role::Input, self.indices), call.recorder);
        let operand =
            if self.follows { call.picked(role, self.axis, self.indexed) } else { call.view(role, self.indexed) };
        let policy = match self.rule {
            Rule::Clamp => ir::Policy::Clamp,
            Rule::Wrap => ir::Policy::Wrap,
            Rule::Report | Rule::Ignore => ir::Policy::Skip,
        };
        let object = recorder.push(Node::new(Op::Object, type_of::<T>(), [operand, 0, 0]));
        let place = recorder.push(Node::new(Op::Coordinate, type_of::<T>(), [object, index, policy as Id]));
        if let Some(status) = status {
            let first = recorder.target::<u64, 1>(call.view(Role::Target, status.first.values.as_view()));
            let is_inside = recorder.push(Node::new(Op::IsInside, Type::Bool, [place, 0, 0]));
            let position = call.linear(self.indices.shape(), self.positions);
            IndexStatus::report(first, !recorder.value::<bool>(is_inside, Type::Bool), position);
        }
        place
    }

    /// `out` has the call's shape.
    pub fn gather(&self, stream: &Stream, status: Option<&IndexStatus>, fill: T, out: ViewMut<'_, T, N>) -> Result<()> {
        let (mut scratch, of) = (Scratch::take(), type_of::<T>());
        let mut call = scratch.begin(self.operation, stream);
        let (output, recorder) = (call.view(Role::Output, out.0), call.recorder);
        let node = |op, of, fields| recorder.push(Node::new(op, of, fields));
        let place = self.locate(&mut call, Role::Table, status);
        // The bits are moved as they are, so halves do not pass through `f32`.
        let element = recorder.conjugated_if(self.indexed.conjugated, node(Op::Load, of, [place, 0, 0]), of);
        let value =
            node(Op::Select, of, [node(Op::IsInside, Type::Bool, [place, 0, 0]), element, recorder.number(fill)]);
        node(Op::Store, of, [value, 0, output]);
        call.launch(Skeleton::Map, Along::NONE).map(drop)
    }

    /// `indexed` came from a mutable view. With no `values`, each is the integer 1. To store, `V` is `T`.
    pub fn scatter<V: Stored>(
        &self,
        stream: &Stream,
        status: Option<&IndexStatus>,
        effect: Effect,
        values: Option<View<'_, V, N>>,
    ) -> Result<()> {
        let (mut scratch, of, given) = (Scratch::take(), type_of::<T>(), type_of::<V>());
        let mut call = scratch.begin(self.operation, stream);
        let recorder = call.recorder;
        let node = |op, of, fields| recorder.push(Node::new(op, of, fields));
        let cast = |id, from: Type, to: Type| if from == to { id } else { node(Op::Cast, to, [id, 0, 0]) };
        let value = match values {
            Some(values) => call.load_stored(Role::Input, values),
            None => node(Op::Literal, given, [1, 0, 0]),
        };
        let place = self.locate(&mut call, Role::Target, status);
        let write = |op, value| _ = node(op, of, [place, cast(value, given, of), 0]);
        match effect {
            Effect::Store => write(Op::Write, value),
            Effect::Add | Effect::Sum => write(Op::AtomicAdd, value),
            Effect::Merge => recorder.value::<bool>(value, given).then(|| {
                write(Op::Write, node(Op::Add, given, [cast(node(Op::Load, of, [place, 0, 0]), of, given), value, 0]));
            }),
        }
        // The zeros wait until nothing is left that could refuse the call.
        let clear = || match effect {
            Effect::Sum => fill_as(self.operation, stream, T::zeroed(), ViewMut(self.indexed)),
            _ => Ok(()),
        };
        call.launch_after(Skeleton::Map, Along::NONE, Some(&clear)).map(drop)
    }
}
