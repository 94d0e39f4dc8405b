//! The types that values and stored elements can have, and what each can do.

use crate::element::{Bool, E4m3, E5m2, Typed, c32, c64};
use bytemuck::Pod;
use half::{bf16, f16};
use std::fmt::Debug;

/// A type that can be a kernel's parameter.
pub(crate) trait Parameter: Typed {
    fn words(self) -> [u64; 2];
}

/// An element type that fused kernels read and write. This trait is sealed.
///
/// | in memory | in the closure |
/// | --- | --- |
/// | an integer, `f32`, `f64`, [`c32`], [`c64`] | the same |
/// | [`f16`](struct@f16), [`bf16`], [`E4m3`], [`E5m2`] | `f32`, which is rounded once as it is written |
/// | [`Bool`] | `bool` |
#[diagnostic::on_unimplemented(message = "fused kernels cannot read or write `{Self}`")]
pub trait Stored: Pod + Parameter + StoredFrom<<Self as Stored>::Computed> {
    /// The type of its values in the closure.
    type Computed: ValueType;

    /// The type of the tiles that are loaded from it: its own, except that [`Bool`] gives `bool`.
    type Loaded: ValueType;
}

/// A [`Stored`] type into which a map can write values of `U`: those that it is computed as, or its own. This trait is
/// sealed.
#[diagnostic::on_unimplemented(
    message = "an output of `{Self}` cannot take values of `{U}`",
    note = "types do not mix by themselves: `cast` the value"
)]
pub trait StoredFrom<U>: Parameter {}

/// A type that a [`Value`](super::Value) can have. This trait is sealed.
///
/// Halves and 8-bit floats are among them only to be [cast](super::Value::cast) to and from.
pub trait ValueType: Copy + Debug + 'static + Parameter {
    /// The element type of a new array of such values: the same, except that `bool` gives [`Bool`].
    type Stored: Stored;

    #[doc(hidden)]
    fn from_stored(stored: Self::Stored) -> Self;
}

/// A type with `+`, `-`, `*` and `/`: an [`Integer`], a [`Real`], [`c32`] or [`c64`]. This trait is sealed.
#[diagnostic::on_unimplemented(message = "values of `{Self}` have no arithmetic", note = "`cast` them first")]
pub trait Arithmetic: ValueType + Pod {}

/// A type that can be compared: an [`Integer`] or a [`Real`]. This trait is sealed.
pub trait Ordered: Arithmetic + PartialOrd {}

/// A [`Real`], [`c32`] or [`c64`]. This trait is sealed.
pub trait Fractional: Arithmetic {}

/// `f32` or `f64`. This trait is sealed.
pub trait Real: Ordered + Fractional {
    /// The unsigned integer of its size.
    type Bits: Integer;
}

/// A type with `&`, `|`, `^` and `!`: an [`Integer`] or `bool`. This trait is sealed.
pub trait Bitwise: ValueType {}

/// Any primitive integer of up to 64 bits. This trait is sealed.
pub trait Integer: Ordered + Bitwise + Ord + Stored<Computed = Self> {}

impl Parameter for bool {
    #[inline]
    fn words(self) -> [u64; 2] {
        [self.into(), 0]
    }
}

impl ValueType for bool {
    type Stored = Bool;

    fn from_stored(stored: Bool) -> bool {
        stored.into()
    }
}

impl Bitwise for bool {}

macro_rules! stored {
    ($($type:ty as $computed:ty, $loaded:ty),*) => {$(
        impl Parameter for $type {
            #[inline]
            fn words(self) -> [u64; 2] {
                let mut words = [0; 2];
                bytemuck::bytes_of_mut(&mut words)[..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(&self));
                words
            }
        }

        impl Stored for $type {
            type Computed = $computed;
            type Loaded = $loaded;
        }

        impl StoredFrom<$computed> for $type {}
    )*};
}

macro_rules! values {
    ($($traits:tt for $($type:ty),+ as $computed:ty;)*) => {$($(
        stored!($type as $computed, Self);
        values!(@traits $type, $traits);

        impl ValueType for $type {
            type Stored = Self;

            fn from_stored(stored: Self) -> Self {
                stored
            }
        }
    )+)*};
    (@traits $type:ty, [$($trait:ident),*]) => { $(impl $trait for $type {})* };
}

stored!(Bool as bool, bool);

values! {
    [Arithmetic, Ordered, Bitwise, Integer] for
        i8, i16, i32, i64, isize, u8, u16, u32, u64, usize as Self;
    [Arithmetic, Ordered, Fractional] for f32, f64 as Self;
    [Arithmetic, Fractional] for c32, c64 as Self;
    [] for f16, bf16, E4m3, E5m2 as f32;
}

impl StoredFrom<Self> for f16 {}
impl StoredFrom<Self> for bf16 {}
impl StoredFrom<Self> for E4m3 {}
impl StoredFrom<Self> for E5m2 {}

impl Real for f32 {
    type Bits = u32;
}

impl Real for f64 {
    type Bits = u64;
}
