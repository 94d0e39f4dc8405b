//! Atomic reads and writes at computed indices.

use super::{
    indices::Indices,
    lookup::Lookup,
    types::{Ordered, Stored, ValueType},
    value::{IntoValue, Value},
    values::single,
};
use crate::{
    element::Typed,
    ir::{Id, Op, Policy},
};
use std::marker::PhantomData;

/// An `Atomic` view of `T` with `N` axes, inside the closure. Each method gives the [`Place`] at some [`Indices`], and
/// says what happens outside.
#[derive(Clone, Copy, Debug)]
pub struct Target<'e, T, const N: usize>(pub(super) Lookup<'e, T, N>);

single!([T, const N: usize] Target<'static, T, N>, |'e| Target<'e, T, N>);

impl<'e, T: Stored, const N: usize> Target<'e, T, N> {
    /// The size of each axis.
    pub fn shape(self) -> [Value<'e, i64>; N] {
        self.0.shape()
    }

    /// The element at the index. Outside, nothing is written, and the old value is 0.
    #[inline]
    pub fn or_skip<I>(self, index: impl Indices<'e, I, N>) -> Place<'e, T> {
        self.place(index, Policy::Skip)
    }

    /// The element at the nearest index that is inside. The call is refused if the view has none.
    #[inline]
    pub fn clamped<I>(self, index: impl Indices<'e, I, N>) -> Place<'e, T> {
        self.place(index, Policy::Clamp)
    }

    /// The element at the index modulo the shape, so -1 is the last. The call is refused if the view has none.
    #[inline]
    pub fn wrapped<I>(self, index: impl Indices<'e, I, N>) -> Place<'e, T> {
        self.place(index, Policy::Wrap)
    }

    #[inline]
    fn place<I>(self, index: impl Indices<'e, I, N>, policy: Policy) -> Place<'e, T> {
        Place(Value::at(self.0.object.tape, self.0.place(index, policy)), PhantomData)
    }
}

/// A type that the GPU can read and write in one step: an integer of 32 or 64 bits, `f32` or `f64`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "an element of `{Self}` can only be loaded and stored atomically",
    note = "the other operations need an integer of 32 or 64 bits, `f32` or `f64`"
)]
pub trait AtomicNumber: Ordered + Stored<Computed = Self> {}

macro_rules! atomic_numbers {
    ($($type:ty),*) => { $(impl AtomicNumber for $type {})* };
}

atomic_numbers!(i32, u32, i64, u64, isize, usize, f32, f64);

/// One element of a [`Target`].
///
/// Each operation is atomic, as with Rust's `Ordering::Relaxed`: those on one element happen in some order, which may
/// differ from run to run, and they order nothing else. With an NVRTC before 12.3, CUDA does not promise that
/// the two parts of a `c64` are loaded or stored together.
#[derive(Clone, Copy, Debug)]
pub struct Place<'e, T>(Value<'e, bool>, PhantomData<T>);

impl<'e, T: Stored> Place<'e, T> {
    /// Whether the index is inside.
    #[inline]
    pub fn is_inside(self) -> Value<'e, bool> {
        self.0.unary(Op::IsInside)
    }

    /// What the element holds.
    #[inline]
    pub fn load(self) -> Value<'e, T::Computed> {
        Value::converted(self.0.tape, self.access(Op::Load, [0; 2]), T::TYPE)
    }

    /// Writes the element. Of several values for one element, one stays.
    #[inline]
    pub fn store(self, value: impl IntoValue<'e, T::Computed>) {
        let (tape, value) = (self.0.tape, self.argument(value));
        let stored = if T::TYPE == T::Computed::TYPE { value } else { tape.node(Op::Cast, T::TYPE, [value, 0, 0]) };
        self.access(Op::Write, [stored, 0]);
    }

    #[inline]
    fn argument<U: ValueType>(self, value: impl IntoValue<'e, U>) -> Id {
        value.into_value(self.0.tape).on(self.0.tape)
    }

    #[inline]
    fn access(self, op: Op, [first, second]: [Id; 2]) -> Id {
        self.0.tape.node(op, T::TYPE, [self.0.id, first, second])
    }
}

macro_rules! updates {
    ($($(#[$doc:meta])* $name:ident = $op:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(self, value: impl IntoValue<'e, T>) -> Value<'e, T> {
            Value::at(self.0.tape, self.access(Op::$op, [self.argument(value), 0]))
        }
    )*};
}

/// Each of these returns what the element held before.
#[allow(clippy::should_implement_trait, reason = "`add` writes, which no operator should")]
impl<'e, T: AtomicNumber> Place<'e, T> {
    updates! {
        /// Stores the value.
        #[doc(alias = "exchange")]
        swap = Swap;
        /// Adds the value. Integers wrap. Floats are rounded in `T` at each addition, so a long sum needs `f64`.
        add = AtomicAdd;
        /// Keeps the lesser, or NaN if either is.
        min = AtomicMin;
        /// Keeps the greater, or NaN if either is.
        max = AtomicMax;
    }

    /// Stores `new` if the element has the bits of `expected`.
    #[inline]
    pub fn compare_exchange(self, expected: impl IntoValue<'e, T>, new: impl IntoValue<'e, T>) -> Value<'e, T> {
        Value::at(self.0.tape, self.access(Op::CompareExchange, [self.argument(expected), self.argument(new)]))
    }
}
