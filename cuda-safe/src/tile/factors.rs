//! The factors of the products: views, which may go through a closure first.

use super::Blocking;
use crate::{
    AsView, Device, View,
    expr::{Const, Factor, Lookup, Stored, Value, Values},
    jit::FusedCall,
    ops::{
        Inputs,
        closures::inputs::sealed::{Token, Viewed, Wrapped},
    },
};
use cuda_safe_compiler::ir::Role;
use std::{array, fmt, marker::PhantomData};

/// A factor with `N` axes of [`gemm`](super::gemm) or [`grouped_gemm`](super::grouped_gemm): anything [`AsView`] whose
/// type is a [`Factor`], or [`Mapped`]. `Form` is always inferred. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a factor with {N} axes",
    note = "pass a view of halves, 8-bit numbers, `f32` or `f64`, or any other in `tile::Mapped::new`"
)]
pub trait Operand<Form, const N: usize> {
    /// The type that is multiplied.
    type Element: Factor;

    #[doc(hidden)]
    fn shape_of(operand: &Self, _: Token) -> [usize; N];

    /// For a product of this shape, whose second factor it is.
    #[doc(hidden)]
    fn blocking(operand: &Self, device: &Device, shape: [usize; 2], _: Token) -> Blocking;

    /// Gives what loads the tile at an index that counts tiles. It has zeros beyond the edges.
    #[doc(hidden)]
    fn bind<'a>(
        &'a mut self,
        call: &mut FusedCall<'a>,
    ) -> impl FnOnce([Value<'a, i64>; N], [usize; 2]) -> Value<'a, Self::Element> + use<'a, Self, Form, N>;
}

fn table<'a, T: Stored, const N: usize>(call: &mut FusedCall<'a>, view: View<'a, T, N>) -> Lookup<'a, T, N> {
    call.recorder.lookup(call.view(Role::Table, view), view.is_conjugated())
}

impl<T: Factor, const N: usize, V: AsView<T, N>> Operand<Viewed<T, N>, N> for V {
    type Element = T;

    fn shape_of(operand: &Self, _: Token) -> [usize; N] {
        operand.as_view().shape()
    }

    fn blocking(operand: &Self, device: &Device, shape: [usize; 2], _: Token) -> Blocking {
        Blocking::with::<T>(device, shape, size_of::<T>(), operand.as_view().strides()[N - 2] == 1)
    }

    fn bind<'a>(
        &'a mut self,
        call: &mut FusedCall<'a>,
    ) -> impl FnOnce([Value<'a, i64>; N], [usize; 2]) -> Value<'a, T> + use<'a, T, N, V> {
        let table = table(call, V::as_view(self));
        move |index, shape| table.load(index, shape)
    }
}

/// A view whose elements go through a closure on their way into a product, for example to dequantise or to scale them.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Atomic, Broadcast, Grid, InPlace, Table}};
/// # let stream = Device::new(0)?.new_stream()?;
/// # let (x, mut y) = (Matrix::<bf16>::zeros(&stream, 4, 512)?, Matrix::<bf16>::zeros(&stream, 4, 256)?);
/// # let (codes, scales) = (Matrix::<i8>::zeros(&stream, 512, 256)?, Buffer::<f32>::zeros(&stream, 256)?);
/// let weights = tile::Mapped::new(&codes, Table(&scales), |code, [_, col], scales| {
///     (code.cast::<f32>() * scales.clamped([col])).cast::<bf16>()
/// });
/// tile::gemm(&stream, &x, weights, (), &mut y, |sum, ()| sum)?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
pub struct Mapped<V, I, F, Types> {
    view: V,
    inputs: I,
    function: F,
    types: PhantomData<fn() -> Types>,
}

impl<V, I, F, T: Stored, const N: usize, U: Factor, Form> Mapped<V, I, F, (Viewed<T, N>, U, Form)> {
    /// `function(element, index, inputs)` gives the element that is multiplied. It must treat each element by itself.
    ///
    /// `inputs` may have [`Table`](crate::ops::Table)s and device scalars, and is `()` for none.
    pub fn new<A: Values>(view: V, inputs: I, function: F) -> Self
    where
        V: AsView<T, N>,
        I: Inputs<Form, Values = A>,
        F: for<'e> Fn(Value<'e, T::Computed>, [Value<'e, i64>; N], A::In<'e>) -> Value<'e, U>,
    {
        Self { view, inputs, function, types: PhantomData }
    }
}

impl<V: fmt::Debug, I, F, Types> fmt::Debug for Mapped<V, I, F, Types> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mapped").field("view", &self.view).finish_non_exhaustive()
    }
}

impl<V, I, F, T: Stored, const N: usize, U: Factor, Form> Operand<Wrapped<Form, Viewed<T, N>>, N>
    for Mapped<V, I, F, (Viewed<T, N>, U, Form)>
where
    V: AsView<T, N>,
    I: Inputs<Form>,
    F: for<'e> Fn(Value<'e, T::Computed>, [Value<'e, i64>; N], <I::Values as Values>::In<'e>) -> Value<'e, U>,
{
    type Element = U;

    fn shape_of(operand: &Self, _: Token) -> [usize; N] {
        operand.view.as_view().shape()
    }

    fn blocking(_: &Self, device: &Device, shape: [usize; 2], _: Token) -> Blocking {
        Blocking::with::<U>(device, shape, size_of::<T>(), false)
    }

    fn bind<'a>(
        &'a mut self,
        call: &mut FusedCall<'a>,
    ) -> impl FnOnce([Value<'a, i64>; N], [usize; 2]) -> Value<'a, U> + use<'a, V, I, F, T, N, U, Form> {
        let (view, function) = (self.view.as_view(), &self.function);
        let (table, inputs) = (table(call, view), call.without_shape("`Mapped`", |call| self.inputs.bind(call)));
        move |index, [rows, cols]| {
            let side = |axis: usize| [cols, rows, 1][(N - 1 - axis).min(2)];
            let indices = array::from_fn(|axis| {
                (index[axis] * Const(side(axis) as i64)).iota(if axis + 1 == N { [1, cols] } else { [side(axis), 1] })
            });
            let mapped = function(table.load(index, [rows, cols]).cast(), indices, inputs).broadcast([rows, cols]);
            let ragged = (0..N).filter(|&axis| !view.shape()[axis].is_multiple_of(side(axis)));
            let is_inside = ragged.map(|axis| indices[axis].lt(table.shape()[axis])).reduce(|all, one| all & one);
            is_inside.map_or(mapped, |is_inside| is_inside.select(mapped, Const(U::zeroed())))
        }
    }
}
