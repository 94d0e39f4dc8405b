//! The traits by which a closure takes and returns several values.

use super::{
    tape::Recorder,
    types::ValueType,
    value::{IntoValue, Value},
};
use crate::{element::Type, ir::Id};

/// The types of what a closure takes or returns, named with the lifetime `'static`. They are always inferred. This
/// trait is sealed.
pub trait Values {
    /// The same, for the closure `'e`.
    type In<'e>;

    /// `X`, once `Self` is known. Until all of a closure's types are, the compiler must see none: it would tie those
    /// that come later to one lifetime.
    #[doc(hidden)]
    type Then<X: Values>: Values;

    #[doc(hidden)]
    fn then<'e, X: Values>(values: X::In<'e>, recorder: &'e Recorder) -> <Self::Then<X> as Values>::In<'e>;
}

/// [`Values`] that a closure can return: a [`Value`], or a tuple or an array of them. This trait is sealed.
pub trait Results: Values {
    /// The same on the host: a number, or a tuple or an array of them.
    type Host;

    #[doc(hidden)]
    fn from_host(host: Self::Host, recorder: &Recorder) -> Self::In<'_>;

    #[doc(hidden)]
    fn for_each(values: Self::In<'_>, recorder: &Recorder, visit: &mut impl FnMut(Id, Type));

    /// `next` gives a node of the type that it is asked for.
    #[doc(hidden)]
    fn from_each<'e>(recorder: &'e Recorder, next: &mut impl FnMut(Type) -> Id) -> Self::In<'e>;
}

/// Any `FnOnce(A) -> R`. A call's signature can name its closure only by way of this trait.
pub trait Closure<A, R>: FnOnce(A) -> R {}

impl<A, R, F: FnOnce(A) -> R> Closure<A, R> for F {}

/// Implements [`Values`] for a type, given what it is for the closure `'e`.
macro_rules! single {
    ([$($generics:tt)*] $type:ty, |$e:lifetime| $inside:ty) => {
        impl<$($generics)*> $crate::trace::Values for $type {
            type In<$e> = $inside;
            type Then<X: $crate::trace::Values> = X;

            #[inline]
            fn then<'e, X: $crate::trace::Values>(values: X::In<'e>, _: &'e $crate::trace::Recorder) -> X::In<'e> {
                values
            }
        }
    };
}

pub(crate) use single;

single!([] (), |'e| ());
single!([T] Value<'static, T>, |'e| Value<'e, T>);
single!([A: Values] Option<A>, |'e| Option<A::In<'e>>);
single!([A: Values, const N: usize] [A; N], |'e| [A::In<'e>; N]);

impl Results for () {
    type Host = ();

    fn from_host((): (), _: &Recorder) -> Self::In<'_> {}

    fn for_each((): (), _: &Recorder, _: &mut impl FnMut(Id, Type)) {}

    fn from_each<'e>(_: &'e Recorder, _: &mut impl FnMut(Type) -> Id) -> Self::In<'e> {}
}

impl<T: ValueType> Results for Value<'static, T> {
    type Host = T;

    #[inline]
    fn from_host(host: T, recorder: &Recorder) -> Value<'_, T> {
        host.into_value(&recorder.0)
    }

    #[inline]
    fn for_each(value: Value<'_, T>, recorder: &Recorder, visit: &mut impl FnMut(Id, Type)) {
        visit(value.on(&recorder.0), T::TYPE);
    }

    #[inline]
    fn from_each<'e>(recorder: &'e Recorder, next: &mut impl FnMut(Type) -> Id) -> Value<'e, T> {
        Value::at(&recorder.0, next(T::TYPE))
    }
}

impl<A: Results, const N: usize> Results for [A; N] {
    type Host = [A::Host; N];

    #[inline]
    fn from_host(host: Self::Host, recorder: &Recorder) -> Self::In<'_> {
        host.map(|each| A::from_host(each, recorder))
    }

    #[inline]
    fn for_each(values: Self::In<'_>, recorder: &Recorder, visit: &mut impl FnMut(Id, Type)) {
        values.into_iter().for_each(|value| A::for_each(value, recorder, visit));
    }

    #[inline]
    fn from_each<'e>(recorder: &'e Recorder, next: &mut impl FnMut(Type) -> Id) -> Self::In<'e> {
        std::array::from_fn(|_| A::from_each(recorder, next))
    }
}

/// Calls a macro for each length of tuple, with three type parameters and the index for each element.
#[macro_export]
macro_rules! for_tuples {
    ($macro:ident) => {
        $crate::for_tuples!($macro [] [A FA OA 0] [B FB OB 1] [C FC OC 2] [D FD OD 3] [E FE OE 4] [F FF OF 5] [G FG OG 6] [H FH OH 7]);
    };
    ($macro:ident [$($done:tt)*]) => {};
    ($macro:ident [$($done:tt)*] $next:tt $($rest:tt)*) => {
        $macro!($($done)* $next);
        $crate::for_tuples!($macro [$($done)* $next] $($rest)*);
    };
}

macro_rules! tuple {
    ($([$name:ident $form:ident $out:ident $index:tt])*) => {
        single!([$($name: Values),*] ($($name,)*), |'e| ($($name::In<'e>,)*));

        impl<$($name: Results),*> Results for ($($name,)*) {
            type Host = ($($name::Host,)*);

            #[inline]
            fn from_host(host: Self::Host, recorder: &Recorder) -> Self::In<'_> {
                ($($name::from_host(host.$index, recorder),)*)
            }

            #[inline]
            fn for_each(values: Self::In<'_>, recorder: &Recorder, visit: &mut impl FnMut(Id, Type)) {
                $($name::for_each(values.$index, recorder, visit);)*
            }

            #[inline]
            fn from_each<'e>(recorder: &'e Recorder, next: &mut impl FnMut(Type) -> Id) -> Self::In<'e> {
                ($($name::from_each(recorder, next),)*)
            }
        }
    };
}

for_tuples!(tuple);
