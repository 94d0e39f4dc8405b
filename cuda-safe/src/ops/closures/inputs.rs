//! What a fused call takes as its inputs.

use crate::{
    AsView, AsViewMut,
    expr::{Lookup, Results, Stored, Target, Value, Values},
    jit::FusedCall,
    ops::InPlace,
};
use cuda_safe_compiler::{for_tuples, ir::Role};
use sealed::{Token, Viewed, Wrapped};

/// As an input, the element's index: `[Value<i64>; N]`. A pattern such as `|[i, j]|` gives `N`; else write `Index::<N>`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Index<const N: usize>;

/// [`Index`] with a shape, for a call in which no view has one.
#[derive(Clone, Copy, Debug)]
pub struct Grid<const N: usize>(pub [usize; N]);

/// As an input, a view of any shape that the closure reads at computed indices, through a [`Lookup`].
#[derive(Clone, Copy, Debug)]
pub struct Table<V>(pub V);

/// As an input, a mutable view of any shape that the closure reads and writes at computed indices, through a [`Target`].
#[derive(Debug)]
pub struct Atomic<V>(pub V);

/// As an input, a view that is [repeated](crate::View::broadcast) to the call's shape.
#[derive(Clone, Copy, Debug)]
pub struct Broadcast<V>(pub V);

/// The inputs of a fused call: one of these, a tuple, an array or an `Option` of them, or `()` for none.
///
/// | input | the closure gets |
/// | --- | --- |
/// | anything [`AsView`] with the call's shape | its element, as a [`Value`] of the type that [`Stored`] names |
/// | a device scalar | its value, which is read when the work runs |
/// | [`Broadcast`] | the element of the repeated view |
/// | [`Table`] | a [`Lookup`] |
/// | [`Atomic`] | a [`Target`] |
/// | [`Planes`](super::Planes) | an array with the element of each plane |
/// | [`List`](super::List) | the element of any of its items |
/// | [`Index`], [`Grid`] | the element's index |
/// | [`InPlace`] | what the outputs hold before the call, in the form in which the closure returns them |
/// | `&mut` of a [`Generator`](crate::random::Generator) | a [`Random`](crate::random::Random) |
///
/// `Form` tells these apart, and `Old` are the outputs' values. Both are always inferred. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an input of a fused call",
    note = "pass views, `Broadcast`, `Table`, `Atomic`, `Index` or a tuple of them, and use host numbers directly in the closure"
)]
pub trait Inputs<Form, Old = ()> {
    /// What the closure gets.
    type Values: Values;

    #[doc(hidden)]
    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> <Self::Values as Values>::In<'a>;

    /// Follows a call over that many elements.
    #[doc(hidden)]
    #[inline]
    fn after(&self, _: &crate::Stream, _len: usize, _: sealed::Token) -> crate::Result<()> {
        Ok(())
    }
}

/// [`Inputs`] whose first is a view or a [`Grid`] with `N` axes, which gives a new array its shape. This trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` does not start with a view or a `Grid`, which would give the shape")]
pub trait Shaped<Form, const N: usize> {
    // As a method, it would hide the `shape` of a view behind a reference.
    #[doc(hidden)]
    fn shape_of(inputs: &Self, _: sealed::Token) -> [usize; N];
}

pub(crate) fn shape_of<Form, const N: usize>(inputs: &impl Shaped<Form, N>) -> [usize; N] {
    Shaped::shape_of(inputs, Token)
}

pub(crate) mod sealed {
    use std::marker::PhantomData;

    /// Keeps a hidden method from being called or implemented elsewhere.
    #[derive(Clone, Copy, Debug)]
    pub struct Token;

    #[derive(Debug)]
    pub struct Viewed<T, const N: usize>(PhantomData<T>);

    #[derive(Debug)]
    pub struct Wrapped<Marker, Form>(PhantomData<(Marker, Form)>);
}

impl<T: Stored, const N: usize, V: AsView<T, N>, Old> Inputs<Viewed<T, N>, Old> for V {
    type Values = Value<'static, T::Computed>;

    #[inline]
    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> Value<'a, T::Computed> {
        call.load(Role::Input, V::as_view(self))
    }
}

impl<T: Stored, const N: usize, V: AsView<T, N>, Old> Inputs<Wrapped<Broadcast<()>, Viewed<T, N>>, Old>
    for Broadcast<V>
{
    type Values = Value<'static, T::Computed>;

    #[inline]
    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> Value<'a, T::Computed> {
        call.load(Role::Repeated, self.0.as_view())
    }
}

impl<T: Stored, const N: usize, V: AsView<T, N>, Old> Inputs<Wrapped<Table<()>, Viewed<T, N>>, Old> for Table<V> {
    type Values = Lookup<'static, T, N>;

    #[inline]
    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> Lookup<'a, T, N> {
        let view = self.0.as_view();
        call.recorder.lookup(call.view(Role::Table, view), view.conjugated)
    }
}

impl<T: Stored, const N: usize, V: AsViewMut<T, N>, Old> Inputs<Wrapped<Atomic<()>, Viewed<T, N>>, Old> for Atomic<V> {
    type Values = Target<'static, T, N>;

    #[inline]
    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> Target<'a, T, N> {
        if call.is_pure {
            call.refuse(crate::error::refusal!(
                Argument,
                call.operation,
                "its closure cannot take `Atomic`; write the product with `tile::map`"
            ));
        }
        call.recorder.target(call.view(Role::Target, self.0.as_view_mut().0))
    }
}

impl<const N: usize, Old> Inputs<Self, Old> for Index<N> {
    type Values = [Value<'static, i64>; N];

    #[inline]
    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> [Value<'a, i64>; N] {
        call.index()
    }
}

impl<const N: usize, Old> Inputs<Self, Old> for Grid<N> {
    type Values = [Value<'static, i64>; N];

    #[inline]
    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> [Value<'a, i64>; N] {
        call.linear(self.0, [0; N]);
        call.index()
    }
}

impl<Old> Inputs<Self, Old> for () {
    type Values = ();

    #[inline]
    fn bind<'a>(&'a mut self, _: &mut FusedCall<'a>) {}
}

/// The inputs of a closure that the crate calls inside a kernel of its own, whose shape and outputs are not the user's.
#[cfg(feature = "nn")]
pub(crate) struct Unshaped<I>(pub I);

#[cfg(feature = "nn")]
impl<Form, Old, I: Inputs<Form>> Inputs<Wrapped<Unshaped<()>, Form>, Old> for Unshaped<I> {
    type Values = I::Values;

    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> <I::Values as Values>::In<'a> {
        call.without_shape("the closure", |call| self.0.bind(call))
    }
}

impl<Old: Results> Inputs<Self, Old> for InPlace {
    type Values = Old;

    #[inline]
    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> Old::In<'a> {
        let mut outputs = 0..;
        Old::from_each(call.recorder, &mut |of| call.load_output(outputs.next().unwrap_or_default(), of))
    }
}

impl<Form, Old: Values, A: Inputs<Form, Old>, const K: usize> Inputs<[Form; K], Old> for [A; K] {
    type Values = Old::Then<[A::Values; K]>;

    #[inline]
    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> <Self::Values as Values>::In<'a> {
        let values = self.each_mut().map(|input| bind_next(input, call));
        Old::then::<[A::Values; K]>(values, call.recorder)
    }

    fn after(&self, stream: &crate::Stream, len: usize, token: Token) -> crate::Result<()> {
        self.iter().try_for_each(|input| input.after(stream, len, token))
    }
}

impl<Form, Old: Values, A: Inputs<Form, Old>> Inputs<Option<Form>, Old> for Option<A> {
    type Values = Old::Then<Option<A::Values>>;

    #[inline]
    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> <Self::Values as Values>::In<'a> {
        let values = self.as_mut().map(|input| input.bind(call));
        Old::then::<Option<A::Values>>(values, call.recorder)
    }

    fn after(&self, stream: &crate::Stream, len: usize, token: Token) -> crate::Result<()> {
        self.iter().try_for_each(|input| input.after(stream, len, token))
    }
}

/// Binds one of several inputs. Errors number them from 0, through nested tuples too.
#[inline]
fn bind_next<'a, Form, Old, I: Inputs<Form, Old>>(
    input: &'a mut I,
    call: &mut FusedCall<'a>,
) -> <I::Values as Values>::In<'a> {
    let number = call.inputs;
    let values = input.bind(call);
    call.inputs = call.inputs.max(number + 1);
    values
}

impl<T: Stored, const N: usize, V: AsView<T, N>> Shaped<Viewed<T, N>, N> for V {
    fn shape_of(inputs: &Self, _: Token) -> [usize; N] {
        inputs.as_view().shape()
    }
}

impl<const N: usize> Shaped<Self, N> for Grid<N> {
    fn shape_of(inputs: &Self, _: Token) -> [usize; N] {
        inputs.0
    }
}

macro_rules! tuple {
    ($([$name:ident $form:ident $out:ident $index:tt])*) => {
        impl<Old: Values, $($form, $name: Inputs<$form, Old>),*> Inputs<($($form,)*), Old> for ($($name,)*) {
            type Values = Old::Then<($($name::Values,)*)>;

            #[inline]
            fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> <Self::Values as Values>::In<'a> {
                let values = ($(bind_next(&mut self.$index, call),)*);
                Old::then::<($($name::Values,)*)>(values, call.recorder)
            }

            #[inline]
            fn after(&self, stream: &crate::Stream, len: usize, token: Token) -> crate::Result<()> {
                $(self.$index.after(stream, len, token)?;)*
                Ok(())
            }
        }

        impl<const N: usize, $($form, $name),*> Shaped<($($form,)*), N> for ($($name,)*)
        where
            A: Shaped<FA, N>,
        {
            fn shape_of(inputs: &Self, token: Token) -> [usize; N] {
                A::shape_of(&inputs.0, token)
            }
        }
    };
}

for_tuples!(tuple);
