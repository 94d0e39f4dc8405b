//! What values can do as the tiles of a tile kernel.

use super::{
    constant::Const,
    indices::Indices,
    lookup::Lookup,
    tape::Tape,
    target::{Place, Target},
    types::{Arithmetic, Integer, Ordered, Stored, ValueType},
    value::{IntoValue, Literal, Value},
};
use crate::{
    element::{E4m3, E5m2, Type, Typed},
    ir::{Id, Op, Reducer},
};
use half::{bf16, f16};
use std::array;

/// An index that is outside every view. A greater one could wrap round into the view.
const FAR: i64 = 1 << 62;

/// One that is too large for a field is too large for the verifier.
fn field(number: usize) -> Id {
    number.try_into().unwrap_or(Id::MAX)
}

impl Tape {
    fn shape(&self, sizes: &[usize]) -> Id {
        sizes.iter().fold(self.node(Op::NoAxes, Type::Bool, [0; 3]), |shape, &size| {
            self.node(Op::Axis, Type::Bool, [shape, field(size), 0])
        })
    }
}

/// These methods are for tile kernels, in which a value is a tile or a single number. Each side of a tile is a power of
/// two, and tiles of different shapes are broadcast as in NumPy.
impl<'e, T: ValueType> Value<'e, T> {
    fn rearranged(self, op: Op, [b, c]: [Id; 2]) -> Self {
        Self::new(self.tape, op, [self.id, b, c])
    }

    /// The same elements, in row-major order, in another shape.
    pub fn reshape<const N: usize>(self, shape: [usize; N]) -> Self {
        self.rearranged(Op::Reshape, [self.tape.shape(&shape), 0])
    }

    /// The tile, or the single value, repeated to fill a shape.
    #[doc(alias = "splat")]
    pub fn broadcast<const N: usize>(self, shape: [usize; N]) -> Self {
        self.rearranged(Op::Broadcast, [self.tape.shape(&shape), 0])
    }

    /// The tile with its last two axes exchanged.
    pub fn t(self) -> Self {
        self.rearranged(Op::Transpose, [0; 2])
    }

    /// The tile with two axes exchanged.
    pub fn swap_axes(self, a: usize, b: usize) -> Self {
        self.rearranged(Op::SwapAxes, [a, b].map(field))
    }

    /// The tile, cut into `K` equal parts along an axis.
    #[doc(alias = "chunk")]
    pub fn split<const K: usize>(self, axis: usize) -> [Self; K] {
        array::from_fn(|part| self.rearranged(Op::Part, [field(16 * K + axis.min(15)), field(part)]))
    }

    /// `result[.., i, ..] = self[.., indices[.., i, ..], ..]` along `axis`, at the nearest index that is inside.
    ///
    /// Along the other axes, the tile and the indices are broadcast. A single index gives that axis the size 1.
    #[doc(alias = "gather", alias = "take_along_axis")]
    pub fn pick<I: Integer>(self, axis: usize, indices: impl IntoValue<'e, I>) -> Self {
        self.rearranged(Op::Pick, [indices.into_value(self.tape).on(self.tape), field(axis)])
    }
}

impl<'e, T: Integer> Value<'e, T> {
    /// A tile that counts up from `self` in row-major order. So `i.iota([8, 1])` numbers eight rows from `i` on.
    #[doc(alias = "arange")]
    pub fn iota<const N: usize>(self, shape: [usize; N]) -> Self {
        self + Value::<i32>::new(self.tape, Op::Iota, [self.tape.shape(&shape), 0, 0]).cast::<T>()
    }

    /// Cuts each element into fields of 1, 2, 4, 8 or 16 bits, the lowest first, which lengthens the last axis. The
    /// fields are signed if `T` is.
    #[doc(alias = "nibbles", alias = "int4")]
    pub fn unpack(self, bits: usize) -> Value<'e, i32> {
        Value::new(self.tape, Op::Unpack, [self.id, field(bits), 0])
    }
}

macro_rules! along {
    ($(impl[$($generics:tt)*] $type:ty { $($doc:literal $name:ident = $op:ident $reducer:ident;)* })*) => {$(
        impl<$($generics)*> Value<'_, $type> {$(
            #[doc = $doc]
            pub fn $name(self, axis: usize) -> Self {
                self.rearranged(Op::$op, [Reducer::$reducer as Id, field(axis)])
            }
        )*}
    )*};
}

along! {
    impl[T: Arithmetic] T {
        "The sums along an axis of a tile, which then has the size 1." sum_along = Total Sum;
        "The products along an axis of a tile, which then has the size 1." product_along = Total Prod;
        "The inclusive running sums along an axis of a tile." cumsum = Running Sum;
        "The inclusive running products along an axis of a tile." cumprod = Running Prod;
    }
    impl[T: Ordered] T {
        "The greatest values along an axis of a tile, which then has the size 1. A NaN wins." max_along = Total Max;
        "The least values along an axis of a tile, which then has the size 1. A NaN wins." min_along = Total Min;
        "The greatest values so far along an axis of a tile." cummax = Running Max;
        "The least values so far along an axis of a tile." cummin = Running Min;
    }
    impl[] bool {
        "Whether any value is true along an axis of a tile, which then has the size 1." any_along = Total Any;
        "Whether all values are true along an axis of a tile, which then has the size 1." all_along = Total All;
    }
}

/// A type whose tiles can be multiplied. This trait is sealed.
///
/// | factors | sums | on tensor cores |
/// | --- | --- | --- |
/// | [`f16`](struct@f16), [`bf16`], [`E4m3`], [`E5m2`] | `f32` | yes |
/// | `i8`, `u8` | `i32`, which wrap | yes |
/// | `f32` | `f32` | only with [`mma_tf32`](Value::mma_tf32) |
/// | `f64` | `f64` | no |
#[diagnostic::on_unimplemented(
    message = "tiles of `{Self}` cannot be multiplied",
    note = "`cast` both to `f16`, `bf16`, `E4m3`, `E5m2`, `i8`, `u8`, `f32` or `f64`"
)]
pub trait Factor: ValueType + Stored<Loaded = Self> {
    /// The type in which the products are added up.
    type Sum: Ordered + Stored<Computed = Self::Sum, Loaded = Self::Sum>;
}

macro_rules! factors {
    ($($($type:ty),+ => $sum:ty;)*) => {$($(
        impl Factor for $type {
            type Sum = $sum;
        }
    )+)*};
}

factors! {
    f16, bf16, E4m3, E5m2, f32 => f32;
    i8, u8 => i32;
    f64 => f64;
}

impl<'e, T: Factor> Value<'e, T> {
    fn multiplied<S: ValueType>(self, op: Op, other: Self, sum: impl IntoValue<'e, S>) -> Value<'e, S> {
        Value::new(self.tape, op, [self.id, other.on(self.tape), sum.into_value(self.tape).on(self.tape)])
    }

    /// The matrix product of two tiles, plus `sum`.
    ///
    /// Tensor cores take it if the product is at least 16 x 8, and a row of `self` has at least 32 bytes. The order of
    /// the terms, and so the last bits of a float, depend on the GPU and the shapes.
    #[doc(alias = "dot", alias = "wgmma")]
    pub fn mma(self, other: Self, sum: impl IntoValue<'e, T::Sum>) -> Value<'e, T::Sum> {
        self.multiplied(Op::Mma, other, sum)
    }

    /// [`mma`](Self::mma) with nothing added.
    pub fn matmul(self, other: Self) -> Value<'e, T::Sum> {
        self.mma(other, self.literal::<T::Sum>(0))
    }
}

impl<'e> Value<'e, f32> {
    /// [`mma`](Self::mma) on tensor cores, which drop the lowest 13 bits of each factor.
    pub fn mma_tf32(self, other: Self, sum: impl IntoValue<'e, f32>) -> Self {
        self.multiplied(Op::MmaTf32, other, sum)
    }
}

/// A tile's size along each of a view's axes. It has the last ones.
fn sides<const N: usize, const M: usize>(shape: [usize; M]) -> [usize; N] {
    const { assert!(M <= N, "the tile has more axes than the view") };
    array::from_fn(|axis| (axis + M).checked_sub(N).map_or(1, |own| shape[own]))
}

/// These methods are for tile kernels. A tile with fewer axes than the view has its last ones, and takes one index of each
/// other. Its elements keep the type that they have in memory, so halves need a [`cast`](Value::cast) for arithmetic.
impl<'e, T: Stored, const N: usize> Lookup<'e, T, N> {
    /// How many tiles of this size cover an axis.
    ///
    /// # Panics
    /// If there is no such axis.
    pub fn tiles(self, axis: usize, size: usize) -> Value<'e, i64> {
        (self.shape()[axis] + Const(size as i64 - 1)) / Const(size as i64)
    }

    /// The tile at an index that counts whole tiles. It has zeros beyond the view's edges.
    pub fn load<I, const M: usize>(self, index: impl Indices<'e, I, N>, shape: [usize; M]) -> Value<'e, T::Loaded> {
        self.load_at(self.first_of(index, shape), shape)
    }

    /// The tile whose first element is at `start`, which may be anywhere. It has zeros beyond the view's edges.
    pub fn load_at<I, const M: usize>(self, start: impl Indices<'e, I, N>, shape: [usize; M]) -> Value<'e, T::Loaded> {
        let (tape, starts) = (self.object.tape, self.widened(start));
        let narrow = |window, (start, size): (Value<'e, i64>, usize)| {
            tape.node(Op::Window, T::TYPE, [window, start.id, field(size)])
        };
        let window = starts.into_iter().zip(sides::<N, M>(shape)).fold(self.object.id, narrow);
        let tile = tape.conjugated_if(self.conjugated, tape.node(Op::LoadTile, T::TYPE, [window, 0, 0]), T::TYPE);
        let tile = Value::<T::Loaded>::converted(tape, tile, T::TYPE);
        if M == N { tile } else { tile.reshape(shape) }
    }

    /// [`load_at`](Self::load_at), with `fill` beyond the edges.
    pub fn load_or<I, const M: usize>(
        self,
        start: impl Indices<'e, I, N>,
        shape: [usize; M],
        fill: impl IntoValue<'e, T::Loaded>,
    ) -> Value<'e, T::Loaded> {
        let starts = self.widened(start);
        let is_inside = indices_from(starts, shape)
            .into_iter()
            .zip(self.shape())
            .map(|(index, size)| index.cast::<u64>().lt(size.cast::<u64>()));
        let tile = self.load_at(starts, shape);
        is_inside.reduce(|all, one| all & one).map_or(tile, |is_inside| is_inside.select(tile, fill))
    }

    fn widened<I>(self, index: impl Indices<'e, I, N>) -> [Value<'e, i64>; N] {
        let tape = self.object.tape;
        index.nodes(tape).map(|id| match tape.type_of(id) {
            Some(Type::U64) => Value::<u64>::converted(tape, id, Type::U64).min(Const(FAR as u64)).cast(),
            of => Value::converted(tape, id, of.unwrap_or(i64::TYPE)),
        })
    }

    fn first_of<I, const M: usize>(self, index: impl Indices<'e, I, N>, shape: [usize; M]) -> [Value<'e, i64>; N] {
        let (index, sides) = (self.widened(index), sides::<N, M>(shape).map(|side| i64::from(field(side))));
        array::from_fn(|axis| match sides[axis] {
            ..2 => index[axis],
            side => index[axis].max(Const(-FAR / side)).min(Const(FAR / side)) * Const(side),
        })
    }
}

/// The indices along each axis, of the tile that has this first element.
fn indices_from<'e, const N: usize, const M: usize>(
    start: [Value<'e, i64>; N],
    shape: [usize; M],
) -> [Value<'e, i64>; N] {
    let along = |axis: usize| array::from_fn::<_, M, _>(|own| if own + N == axis + M { shape[own] } else { 1 });
    array::from_fn(|axis| start[axis].iota(along(axis)))
}

impl<'e, T: Stored, const N: usize> Target<'e, T, N> {
    /// In a tile kernel, the places of the tile at an index that counts whole tiles, as in [`Lookup::load`]. Those
    /// beyond the view's edges are skipped. For any other places, give [`or_skip`](Self::or_skip) tiles of indices.
    pub fn tile<I, const M: usize>(self, index: impl Indices<'e, I, N>, shape: [usize; M]) -> Place<'e, T> {
        self.or_skip(indices_from(self.0.first_of(index, shape), shape))
    }
}
