//! The inner products of a solve, and its decision to go on. All of it stays on the device.
//!
//! Sums are in double precision, of vectors that are scaled so that the largest element of `b` is 1. So no size of `b`
//! makes a square overflow, or vanish and pass for convergence.

use super::status::{DRIFT, Ending, SolverStatus, Stop};
use crate::{
    Bool, Result, Scalar, ScalarMut, ScalarRef, Stream, VectorMut, VectorRef, c64,
    element::is_complex,
    expr::Value,
    ops::{self, InPlace, Index, Max, Sum},
    sparse::element::SparseElement,
};

pub type Wide<T> = <T as SparseElement>::Wide;

fn is_finite<T: SparseElement>(value: Value<'_, T>) -> Value<'_, bool> {
    (value * T::ZERO).eq(T::ZERO)
}

/// `top / bottom`, or 0 where that is no number. The step then changes nothing, and the monitor ends the loop.
pub fn ratio<'e, T: SparseElement>(top: Value<'e, Wide<T>>, bottom: Value<'e, Wide<T>>) -> Value<'e, T> {
    let quotient = (top / bottom).cast::<T>();
    is_finite(quotient).select::<T>(quotient, T::ZERO)
}

/// `y + factor * x`, where a factor of 0 keeps a NaN in `x` out.
pub fn moved<'e, T: SparseElement>(y: Value<'e, T>, factor: Value<'e, T>, x: Value<'e, T>) -> Value<'e, T> {
    factor.eq(T::ZERO).select::<T>(y, y + factor * x)
}

/// A term of the inner product of `x` and `y`.
fn term<'e, T: SparseElement>(scale: Value<'e, f64>, x: Value<'e, T>, y: Value<'e, T>) -> Value<'e, Wide<T>> {
    if is_complex::<T>() {
        ((x.cast::<c64>().conj() * scale) * (y.cast::<c64>() * scale)).cast()
    } else {
        ((x.cast::<f64>() * scale) * (y.cast::<f64>() * scale)).cast()
    }
}

pub struct Monitor<'a, T: SparseElement> {
    stream: &'a Stream,
    stop: Stop,
    scale: Scalar<f64>,
    /// The squared norms of `b` and of the residual.
    whole: Scalar<f64>,
    squared: Scalar<f64>,
    /// The inner product of the residual and its partner, before the step and after it.
    pub rho: Scalar<Wide<T>>,
    pub next_rho: Scalar<Wide<T>>,
    /// One more than the steps.
    verdicts: Scalar<u64>,
    ending: Scalar<u8>,
}

impl<'a, T: SparseElement> Monitor<'a, T> {
    /// `b` is not empty. If it is all zeros, `x` becomes so too, since no other would meet a relative tolerance.
    pub fn new(stream: &'a Stream, stop: Stop, b: VectorRef<'_, T>, x: VectorMut<'_, T>) -> Result<Self> {
        let (mut scale, mut whole) = (scalar::<f64>(stream)?, scalar::<f64>(stream)?);
        ops::reduce(stream, Max, .., b, &mut scale, |b| b.cast::<c64>().re().abs().max(b.cast::<c64>().im().abs()))?;
        ops::map(stream, (InPlace, &scale), x, |(x, largest)| largest.eq(0.0).select::<T>(T::ZERO, x))?;
        ops::map_in_place(stream, &mut scale, |largest| {
            largest.gt(0.0).select::<f64>(largest.recip().min(f64::MAX), 1.0)
        })?;
        ops::reduce(stream, Sum, .., (b, &scale), &mut whole, |(b, scale)| term(scale, b, b).cast::<f64>())?;
        let (rho, next_rho, squared, ending) = (scalar(stream)?, scalar(stream)?, scalar(stream)?, scalar(stream)?);
        Ok(Self { stream, stop, scale, whole, squared, rho, next_rho, verdicts: Scalar::zero(stream)?, ending })
    }

    pub fn dot(&self, x: VectorRef<'_, T>, y: VectorRef<'_, T>, out: &mut Scalar<Wide<T>>) -> Result<()> {
        ops::reduce(self.stream, Sum, .., (x, y, &self.scale), out, |(x, y, scale)| term(scale, x, y))
    }

    /// The inner product of `x` and `y`, and the squared norm of `y`, in one pass.
    fn dot_and_square(
        stream: &Stream,
        (x, y, scale): (VectorRef<'_, T>, VectorRef<'_, T>, &Scalar<f64>),
        outputs: (&mut Scalar<Wide<T>>, &mut Scalar<f64>),
    ) -> Result<()> {
        ops::reduce(stream, (Sum, Sum), .., (x, y, scale), outputs, |(x, y, scale)| {
            (term(scale, x, y), term(scale, y, y).cast::<f64>())
        })
    }

    /// Finds the two sums of the projection of `x` on `y`. The first is the conjugate of its numerator.
    pub fn project(
        &self,
        x: VectorRef<'_, T>,
        y: VectorRef<'_, T>,
        sums: (&mut Scalar<Wide<T>>, &mut Scalar<f64>),
    ) -> Result<()> {
        Self::dot_and_square(self.stream, (x, y, &self.scale), sums)
    }

    /// Finds `next_rho`, and the residual's norm.
    pub fn measure(&mut self, partner: VectorRef<'_, T>, residual: VectorRef<'_, T>) -> Result<()> {
        Self::dot_and_square(self.stream, (partner, residual, &self.scale), (&mut self.next_rho, &mut self.squared))
    }

    /// The greatest squared norm that meets the tolerance.
    fn goal<'e>(stop: Stop, scale: Value<'e, f64>, whole: Value<'e, f64>) -> Value<'e, f64> {
        (whole.sqrt() * stop.relative).max(scale * stop.absolute).powi(2)
    }

    /// Ends a step that has divided by `divisors`, or the start if there are none, and tells whether another follows.
    pub fn judge(&mut self, divisors: Option<[ScalarRef<'_, Wide<T>>; 2]>, goes_on: ScalarMut<'_, Bool>) -> Result<()> {
        let Self { stream, stop, scale, whole, squared, rho, next_rho, verdicts, ending } = self;
        let [first, second] = divisors.unwrap_or([next_rho.as_view(); 2]);
        let inputs = (InPlace, &*scale, &*whole, &*squared, &*next_rho, first, second);
        ops::map(
            stream,
            inputs,
            (goes_on, rho, verdicts, ending),
            |(old, scale, whole, squared, rho, first, second)| {
                let zero = <Wide<T> as crate::Number>::ZERO;
                let is_zero = rho.eq(zero) | first.eq(zero) | second.eq(zero);
                let mut ending = is_zero.select::<u8>(Ending::Breakdown.code(), Ending::OutOfSteps.code());
                ending = (is_finite(rho) & is_finite(first) & is_finite(second))
                    .select::<u8>(ending, Ending::NotFinite.code());
                ending = squared.le(Self::goal(*stop, scale, whole)).select::<u8>(Ending::Converged.code(), ending);
                ending = (squared.is_finite() & whole.is_finite()).select::<u8>(ending, Ending::NotFinite.code());
                (ending.eq(Ending::OutOfSteps.code()), rho, old.2 + 1u64, ending)
            },
        )
    }

    /// Reports, given the true residual.
    pub fn finish(mut self, residual: VectorRef<'_, T>, status: &mut SolverStatus) -> Result<()> {
        self.measure(residual, residual)?;
        let inputs = (Index::<1>, &self.scale, &self.whole, &self.squared, &self.verdicts, &self.ending);
        ops::map(self.stream, inputs, &mut status.numbers, |([index], scale, whole, squared, verdicts, ending)| {
            let has_drifted =
                ending.eq(Ending::Converged.code()) & squared.gt(Self::goal(self.stop, scale, whole) * (DRIFT * DRIFT));
            let ending = has_drifted.select::<u8>(Ending::Stalled.code(), ending);
            let ending = squared.is_finite().select::<u8>(ending, Ending::NotFinite.code());
            let residual = squared.eq(0.0).select::<f64>(squared, (squared / whole).sqrt());
            index
                .eq(0)
                .select::<f64>(ending.cast::<f64>(), index.eq(1).select::<f64>(verdicts.cast::<f64>() - 1.0, residual))
        })
    }
}

/// A scalar that is written before it is read.
pub fn scalar<X: crate::Pod>(stream: &Stream) -> Result<Scalar<X>> {
    Scalar::uninitialized_with_shape(stream, [])
}
