//! A value, and what can stand for one.

use super::{
    tape::Tape,
    types::{Arithmetic, ValueType},
};
use crate::{
    element::Type,
    ir::{Id, Node, Op},
};
use std::{any::type_name, cell::Cell, fmt, marker::PhantomData};

/// Stands for one element inside the closure of a fused kernel, or for a tile of them in a tile kernel. See the [module](super) for an example.
///
/// `'e` is that closure. A value cannot leave it, or meet one of another.
pub struct Value<'e, T> {
    pub(super) tape: &'e Tape,
    pub(super) id: Id,
    /// The cell keeps the lifetime from being shortened to fit another's.
    brand: PhantomData<(Cell<&'e ()>, T)>,
}

impl<T> Value<'_, T> {
    /// Its node, for use on this tape. On another, the number would name some other node.
    #[inline]
    pub(super) fn on(self, tape: &Tape) -> Id {
        assert!(std::ptr::eq(self.tape, tape), "the value is from another call");
        self.id
    }
}

impl<T> Clone for Value<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Value<'_, T> {}

impl<T> fmt::Debug for Value<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Value<{}>(v{})", type_name::<T>(), self.id)
    }
}

impl<'e, T: ValueType> Value<'e, T> {
    /// The node has the type `T`.
    #[inline]
    pub(crate) fn at(tape: &'e Tape, id: Id) -> Self {
        Self { tape, id, brand: PhantomData }
    }

    #[inline]
    pub(crate) fn new(tape: &'e Tape, op: Op, fields: [Id; 3]) -> Self {
        Self::at(tape, tape.push(Node::new(op, T::TYPE, fields)))
    }

    /// A node of any type, as a `T`.
    #[inline]
    pub(crate) fn converted(tape: &'e Tape, id: Id, of: Type) -> Self {
        if of == T::TYPE { Self::at(tape, id) } else { Self::new(tape, Op::Cast, [id, 0, 0]) }
    }

    #[inline]
    pub(crate) fn unary<U: ValueType>(self, op: Op) -> Value<'e, U> {
        Value::new(self.tape, op, [self.id, 0, 0])
    }

    #[inline]
    pub(crate) fn binary<U: ValueType, B>(self, op: Op, other: Value<'e, B>) -> Value<'e, U> {
        Value::new(self.tape, op, [self.id, other.on(self.tape), 0])
    }

    /// A host number, as a value of the same closure. It starts an accumulator, for example.
    #[inline]
    pub fn constant<U: ValueType>(self, value: U) -> Value<'e, U> {
        value.into_value(self.tape)
    }

    /// The value in another type, as `as` gives it.
    ///
    /// So integers wrap, a real number is cut towards 0 and saturates, and NaN gives 0. Narrowing a float rounds once,
    /// to the nearest; the 8-bit floats saturate. A complex number gives its real part, and whatever is not 0 is `true`.
    #[inline]
    pub fn cast<U: ValueType>(self) -> Value<'e, U> {
        Value::converted(self.tape, self.id, T::TYPE)
    }
}

/// For `cuda-safe`'s own closures.
pub trait Literal<'e> {
    /// An integer that is a part of the kernel's code.
    fn literal<U: ValueType>(self, value: i32) -> Value<'e, U>;
}

impl<'e, T> Literal<'e> for Value<'e, T> {
    #[inline]
    fn literal<U: ValueType>(self, value: i32) -> Value<'e, U> {
        let bits = if matches!(U::TYPE, Type::F32 | Type::F64) { (value as f32).to_bits() } else { value as u32 };
        Value::new(self.tape, Op::Literal, [bits as Id, (bits >> 16) as Id, 0])
    }
}

impl<'e, T: Arithmetic> Value<'e, T> {
    /// `self == other`.
    #[inline]
    pub fn eq(self, other: impl IntoValue<'e, T>) -> Value<'e, bool> {
        self.binary(Op::Eq, other.into_value(self.tape))
    }

    /// `self != other`.
    #[inline]
    pub fn ne(self, other: impl IntoValue<'e, T>) -> Value<'e, bool> {
        self.eq(other).unary(Op::Not)
    }
}

impl<'e> Value<'e, bool> {
    /// `if self { then } else { otherwise }`. Both are computed, and a NaN in the other one does no harm.
    /// [`branch`](Self::branch) computes only one.
    #[inline]
    #[doc(alias = "if", alias = "where")]
    pub fn select<T: ValueType>(self, then: impl IntoValue<'e, T>, otherwise: impl IntoValue<'e, T>) -> Value<'e, T> {
        Value::new(
            self.tape,
            Op::Select,
            [self.id, then.into_value(self.tape).on(self.tape), otherwise.into_value(self.tape).on(self.tape)],
        )
    }
}

/// A [`Value`] of `T`, a host number of `T`, or a [`Const`](super::Const). A host number is a parameter of the kernel, so a new one compiles
/// nothing. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a value nor a host number of `{T}`",
    note = "types do not mix by themselves: `cast` a value, and use `as` on a host number",
    note = "a closure cannot capture a buffer or a view: pass it as an input, or in a `Table`"
)]
pub trait IntoValue<'e, T>: Copy {
    #[doc(hidden)]
    fn into_value(self, tape: &'e Tape) -> Value<'e, T>;
}

impl<'e, T: ValueType> IntoValue<'e, T> for Value<'e, T> {
    #[inline]
    fn into_value(self, _: &'e Tape) -> Self {
        self
    }
}

impl<'e, T: ValueType> IntoValue<'e, T> for T {
    #[inline]
    fn into_value(self, tape: &'e Tape) -> Value<'e, T> {
        Value::at(tape, tape.number(T::TYPE, self.words()))
    }
}
