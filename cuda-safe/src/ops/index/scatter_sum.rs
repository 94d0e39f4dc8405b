//! Sums at indices that are on the device.
//!
//! Atomic additions in a narrow type stall, flush subnormal numbers or take time that grows with the square of the
//! repeats. So the terms are added up in a temporary of a wide type, and each sum is rounded once.

use super::{
    picks::{Effect, Picks},
    policy::sealed::Rule,
    status::IndexStatus,
};
use crate::{
    Array, Number, Result, Stream, View, ViewMut, bf16, c32, c64,
    copy::fill_as,
    element::type_of,
    error::During,
    expr::{Arithmetic, Integer, Stored},
    f16,
    jit::Scratch,
    ops::{Grid, map_new},
    view::Layout,
};
use cuda_safe_compiler::ir::{Along, Node, Op, Role, Skeleton};
use std::array;

/// A type that [`scatter_add`](crate::ops::scatter_add) can add to: a float, a complex number, or an integer of 16 bits or
/// more. This trait is sealed.
pub trait Addable: Stored + Number {
    /// The type in which the terms are added up.
    #[doc(hidden)]
    type Sum: Stored<Computed = Self::Sum> + Arithmetic + Number;
}

macro_rules! addable {
    ($($($type:ty),+ => $sum:ty;)*) => {$($(
        impl Addable for $type {
            type Sum = $sum;
        }
    )+)*};
}

addable! {
    i16, i32 => i32;
    u16, u32 => u32;
    i64 => i64;
    u64 => u64;
    isize => isize;
    usize => usize;
    f16, bf16, f32, f64 => f64;
    c32, c64 => c64;
}

/// What the terms are added to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    Target,
    Zeros,
}

/// With a target that has more than this many elements for each term, the temporary follows the terms.
const DENSEST: usize = 4;

pub(super) fn add<T: Addable, I: Integer, const N: usize>(
    stream: &Stream,
    picks: &Picks<'_, T, I, N, N>,
    status: Option<&IndexStatus>,
    start: Start,
    values: View<'_, T, N>,
) -> Result<()> {
    let is_sparse = values.len() < picks.indexed.len() / DENSEST && values.shape()[picks.axis] < u32::MAX as usize;
    match is_sparse && !is_wide::<T>() {
        true => add_sparsely(stream, picks, status, start, values).on_behalf_of(picks.operation),
        false => add_densely(stream, picks, status, start, Some(values)),
    }
}

fn is_wide<T: Addable>() -> bool {
    type_of::<T>() == type_of::<T::Sum>()
}

/// With a sum for each element of the target. With no `values`, each is 1.
pub(super) fn add_densely<T: Addable, I: Integer, const N: usize, const K: usize>(
    stream: &Stream,
    picks: &Picks<'_, T, I, N, K>,
    status: Option<&IndexStatus>,
    start: Start,
    values: Option<View<'_, T, N>>,
) -> Result<()> {
    let (operation, target) = (picks.operation, picks.indexed);
    if is_wide::<T>() {
        return picks.scatter(stream, status, if start == Start::Zeros { Effect::Sum } else { Effect::Add }, values);
    }
    target.access(true).check_device(operation, stream.device())?;
    let sums = Array::<T::Sum, K>::allocate(operation, stream, target.layout.packed(target.layout.order()), true)?;
    picks.with_target(sums.as_view()).scatter(stream, status, Effect::Add, values)?;

    let mut scratch = Scratch::take();
    let mut call = scratch.begin(operation, stream);
    let (output, recorder) = (call.view(Role::Output, target), call.recorder);
    let mut sum = call.load(Role::Input, sums.as_view());
    if start == Start::Target {
        let old = recorder.value::<T::Sum>(call.load_output(output, type_of::<T::Sum>()), type_of::<T::Sum>());
        // Adding 0 would change the sign of -0.
        sum = sum.cast::<bool>().select(old + sum, old);
    }
    recorder.push(Node::new(Op::Store, type_of::<T::Sum>(), [recorder.id(sum), 0, output]));
    call.launch(Skeleton::Map, Along::NONE).map(drop)
}

/// With a sum for each term. Of the terms that pick one element, one leads, and the others are added to its sum.
fn add_sparsely<T: Addable, I: Integer, const N: usize>(
    stream: &Stream,
    picks: &Picks<'_, T, I, N, N>,
    status: Option<&IndexStatus>,
    start: Start,
    values: View<'_, T, N>,
) -> Result<()> {
    let (operation, axis, shape) = (picks.operation, picks.axis, values.shape());
    picks.indexed.access(true).check_device(operation, stream.device())?;
    // A vector of indices picks whole slices, which share their leaders.
    let own = array::from_fn(
        |each| if each == axis || picks.positions[each] != 0 { shape[each] } else { shape[each].min(1) },
    );
    let indices = picks.indices.part((Layout { shape: own, ..picks.indices.layout }, 0));
    let picked = array::from_fn(|each| if each == axis { picks.indexed.shape()[axis] } else { own[each] });
    // Only the elements that are picked are written, and only they are read.
    let by_element = Array::<u32, N>::row_major(operation, stream, picked, false)?;
    let mut leaders = Array::<u32, N>::row_major(operation, stream, own, false)?;
    let places = map_new(stream, Grid([shape[axis]]), |[place]| place.cast::<u32>())?;
    let places =
        places.as_view().part((Layout { shape: own, strides: array::from_fn(|each| (each == axis).into()) }, 0));
    let election = Picks::new(operation, picks.rule, axis, ("", indices.layout), indices, ("", by_element.as_view()))?;
    election.scatter(stream, None, Effect::Store, Some(places))?;
    election.gather(stream, None, u32::MAX, leaders.as_view_mut())?;

    let sums = Array::<T::Sum, N>::row_major(operation, stream, shape, true)?;
    let leaders = leaders.as_view().broadcast(shape)?;
    let to_leaders = Picks::new(operation, Rule::Ignore, axis, ("", values.layout), leaders, ("", sums.as_view()))?;
    to_leaders.scatter(stream, None, Effect::Add, Some(values))?;
    if start == Start::Zeros {
        fill_as(operation, stream, T::zeroed(), ViewMut(picks.indexed))?;
    }
    picks.scatter(stream, status, Effect::Merge, Some(sums.as_view()))
}
