//! The reductions that [`reduce`](crate::ops::reduce) and [`scan`](crate::ops::scan) take, and the types that each works on.

use crate::expr::{Arithmetic, Fractional, Identity, Integer, Merge, Ordered, Real, Results, Value, ValueType, Values};
use cuda_safe_compiler::{for_tuples, ir::Reducer, trace::Recorder};

/// One of the structs such as [`Sum`], or a tuple of them with one output and one value from the closure for each.
///
/// | reduction | of values that are | into | of no elements |
/// | --- | --- | --- | --- |
/// | [`Sum`], [`Prod`] | [`Arithmetic`] | the same type | 0, 1 |
/// | [`Min`], [`Max`] | [`Ordered`] | the same type | an error |
/// | [`Mean`] | [`Fractional`] | the same type | NaN |
/// | [`Variance`], [`SampleVariance`] | [`Real`] | the same type | NaN |
/// | [`ArgMin`], [`ArgMax`] | [`Ordered`] | any [`Integer`] that holds every index | an error |
/// | [`Any`], [`All`] | `bool` | [`Bool`](crate::Bool) | false, true |
/// | [`Custom`], which is in no tuple | its state | its state | its identity |
///
/// An output of halves or 8-bit floats takes `f32`. `Form` and `Out` are always inferred. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reduction into these outputs",
    note = "a mean or a variance needs floats, `ArgMin` and `ArgMax` give integers, and `Any` and `All` give `Bool`"
)]
pub trait ReduceOp<Form, Out> {
    /// What the closure returns.
    type Values: Results;

    /// That of output `k`. It is asked once for each, in order.
    #[doc(hidden)]
    fn reducer(&self, k: usize, recorder: &Recorder) -> Reducer;
}

/// One reduction, and not a tuple.
trait Single {
    const REDUCER: Reducer;
}

/// A [`ReduceOp`] that [`scan`](crate::ops::scan) takes: [`Sum`], [`Prod`], [`Min`], [`Max`], [`Any`], [`All`]
/// or [`Custom`].
pub trait Cumulative: Known {}

/// Seals [`Cumulative`].
trait Known {}

impl<R: Single> Known for R {}

/// A reduction with an identity and a merge of your own. Its state is a number, or a tuple or an array of them.
///
/// The call's closure gives each element's state. There is an output for each part of the state, which may be
/// [`Discard`](super::Discard).
///
/// ```no_run
/// # use cuda_safe::{Buffer, Device, ops::{self, Custom, Discard}};
/// # let stream = Device::new(0)?.new_stream()?;
/// // y[i] = decay[i] * y[i - 1] + x[i]
/// let (decay, x) = (Buffer::from_slice(&stream, &[0.5f32; 3])?, Buffer::from_slice(&stream, &[4.0f32; 3])?);
/// let mut y = Buffer::<f32>::zeros(&stream, 3)?;
/// let recurrence = Custom::new((1.0, 0.0), |(a, b), (c, d)| (a * c, b * c + d));
/// ops::scan(&stream, recurrence, 0, (&decay, &x), (Discard, &mut y), |pair| pair)?;
/// assert_eq!(y.to_vec(&stream)?, [4.0, 6.0, 7.0]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Copy)]
#[doc(alias = "associative_scan", alias = "monoid")]
pub struct Custom<S, F> {
    pub(crate) identity: S,
    pub(crate) merge: F,
}

impl<S: Identity, F: for<'e> Merge<<S::Values as Values>::In<'e>>> Custom<S, F> {
    /// `merge(left, right)` must be associative, and leave any state as it is beside `identity`.
    ///
    /// It need not be commutative: `left` always stands for the earlier elements, in row-major order. The state can
    /// have 256 bytes.
    pub fn new(identity: S, merge: F) -> Self {
        Self { identity, merge }
    }
}

impl<S: std::fmt::Debug, F> std::fmt::Debug for Custom<S, F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Custom").field("identity", &self.identity).finish_non_exhaustive()
    }
}

impl<S, F> Known for Custom<S, F> {}
impl<S, F> Cumulative for Custom<S, F> {}

impl<S: Identity, F: for<'e> Merge<<S::Values as Values>::In<'e>>> ReduceOp<S, S::Values> for Custom<S, F> {
    type Values = S::Values;

    #[inline]
    fn reducer(&self, k: usize, recorder: &Recorder) -> Reducer {
        if k == 0 {
            recorder.reducer::<S::Values>(self.identity, &self.merge);
        }
        Reducer::Custom
    }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident $($cumulative:ident)?: [$($generics:tt)*] $value:ty => $out:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name;

        impl Single for $name {
            const REDUCER: Reducer = Reducer::$name;
        }

        $(impl $cumulative for $name {})?

        impl<$($generics)*> ReduceOp<$value, Value<'static, $out>> for $name {
            type Values = Value<'static, $value>;

            #[inline]
            fn reducer(&self, _: usize, _: &Recorder) -> Reducer {
                Self::REDUCER
            }
        }
    )*};
}

reductions! {
    /// The sum. Floats are added in pairs, and integers wrap.
    Sum Cumulative: [T: Arithmetic] T => T;
    /// The product. Integers wrap.
    #[doc(alias = "Product")]
    Prod Cumulative: [T: Arithmetic] T => T;
    /// The least value, or NaN if there is one.
    Min Cumulative: [T: Ordered] T => T;
    /// The greatest value, or NaN if there is one.
    Max Cumulative: [T: Ordered] T => T;
    /// Whether any value is true.
    Any Cumulative: [] bool => bool;
    /// Whether all values are true.
    All Cumulative: [] bool => bool;
    /// The sum over the count.
    Mean: [T: Fractional] T => T;
    /// The mean of the squared distances from the mean. It stays accurate where the mean is far larger than those.
    Variance: [T: Real] T => T;
    /// [`Variance`], divided by one less than the count.
    SampleVariance: [T: Real] T => T;
    /// The index of the first least value, or of the first NaN. Over several axes, it counts them in row-major order.
    ArgMin: [T: Ordered, I: Integer] T => I;
    /// The index of the first greatest value, or of the first NaN. Over several axes, it counts them in row-major order.
    ArgMax: [T: Ordered, I: Integer] T => I;
}

macro_rules! tuple {
    ($([$name:ident $form:ident $out:ident $index:tt])*) => {
        impl<$($form: ValueType, $out, $name: ReduceOp<$form, $out> + Single),*> ReduceOp<($($form,)*), ($($out,)*)> for ($($name,)*) {
            type Values = ($(Value<'static, $form>,)*);

            #[inline]
            fn reducer(&self, k: usize, _: &Recorder) -> Reducer {
                [$($name::REDUCER),*][k]
            }
        }
    };
}

for_tuples!(tuple);
