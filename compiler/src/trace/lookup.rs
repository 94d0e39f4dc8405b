//! Reads of a table at computed indices.

use super::{
    indices::Indices,
    tape::Tape,
    types::Stored,
    value::{IntoValue, Value},
    values::single,
};
use crate::{
    element::{Type, c32, c64},
    ir::{Id, Op, Policy},
};
use std::{marker::PhantomData, ops};

impl Tape {
    /// The conjugate of node `id`, if its type is complex and it is `conjugated`.
    #[inline]
    pub(super) fn conjugated_if(&self, conjugated: bool, id: Id, of: Type) -> Id {
        match of {
            Type::C32 if conjugated => Value::<c32>::at(self, id).conj().id,
            Type::C64 if conjugated => Value::<c64>::at(self, id).conj().id,
            _ => id,
        }
    }
}

/// A `Table` of `T` with `N` axes, inside the closure. It can be read at any [`Indices`]; each method says what happens
/// outside.
#[derive(Clone, Copy, Debug)]
pub struct Lookup<'e, T, const N: usize> {
    /// Its `Object` node. The type only brands it.
    pub(super) object: Value<'e, bool>,
    operand: Id,
    pub(super) conjugated: bool,
    element: PhantomData<T>,
}

single!([T, const N: usize] Lookup<'static, T, N>, |'e| Lookup<'e, T, N>);

impl<'e, T: Stored, const N: usize> Lookup<'e, T, N> {
    #[inline]
    pub(super) fn new(tape: &'e Tape, operand: Id, conjugated: bool) -> Self {
        let object = Value::at(tape, tape.node(Op::Object, T::TYPE, [operand, 0, 0]));
        Self { object, operand, conjugated, element: PhantomData }
    }

    /// The size of each axis.
    pub fn shape(self) -> [Value<'e, i64>; N] {
        std::array::from_fn(|axis| Value::new(self.object.tape, Op::Size, [self.operand, axis as Id, 0]))
    }

    /// The element at the nearest index that is inside. The call is refused if the table has none.
    #[inline]
    pub fn clamped<I>(self, index: impl Indices<'e, I, N>) -> Value<'e, T::Computed> {
        self.read(self.place(index, Policy::Clamp))
    }

    /// The element at the index modulo the shape, so -1 is the last. The call is refused if the table has none.
    #[inline]
    pub fn wrapped<I>(self, index: impl Indices<'e, I, N>) -> Value<'e, T::Computed> {
        self.read(self.place(index, Policy::Wrap))
    }

    /// The element at the index, or `fill` if that is outside.
    #[inline]
    pub fn get_or<I>(
        self,
        index: impl Indices<'e, I, N>,
        fill: impl IntoValue<'e, T::Computed>,
    ) -> Value<'e, T::Computed> {
        let place = self.place(index, Policy::Skip);
        Value::<bool>::new(self.object.tape, Op::IsInside, [place, 0, 0]).select(self.read(place), fill)
    }

    #[inline]
    pub(super) fn place<I>(self, index: impl Indices<'e, I, N>, policy: Policy) -> Id {
        let tape = self.object.tape;
        tape.place(self.object.id, T::TYPE, index.nodes(tape), policy)
    }

    #[inline]
    fn read(self, place: Id) -> Value<'e, T::Computed> {
        let tape = self.object.tape;
        let element = tape.node(Op::Load, T::TYPE, [place, 0, 0]);
        Value::converted(tape, tape.conjugated_if(self.conjugated, element, T::TYPE), T::TYPE)
    }
}

/// Nothing implements it. It is there for what the compiler then says of `table[i]`.
#[diagnostic::on_unimplemented(
    message = "a computed index may be outside, so a read has to say what happens then",
    label = "this does not",
    note = "use the method `clamped`, `wrapped` or `get_or`"
)]
pub trait NeverOutside {}

#[doc(hidden)]
impl<'e, T: Stored, const N: usize, I: NeverOutside> ops::Index<I> for Lookup<'e, T, N> {
    type Output = Value<'e, T::Computed>;

    fn index(&self, _: I) -> &Self::Output {
        unreachable!("no index is never outside")
    }
}
