//! The decisions of a solve, all of which stay on the device.
//!
//! A solve is a loop of cycles. Each computes the true residual of the iterate, and then takes steps towards a correction
//! until the residual that the steps update is small enough, or the method breaks down. Mostly the second cycle only finds
//! that the first has met the tolerance. `x` is replaced only by an iterate whose true residual is smaller.

use super::{
    status::{Ending, SolverStatus, Stop},
    units::{Linear, Unit, Units, Wide, scalar, scaled, term},
};
use crate::{
    Bool, Buffer, Number, Result, Scalar, ScalarMut, ScalarRef, Stream, VectorMut, VectorRef,
    expr::Value,
    library::magnitude::{epsilon, power_below, size},
    ops::{self, InPlace, Index, Max, Sum, Table},
    sparse::element::SparseElement,
};
use cuda_safe_compiler::trace::Literal;

/// A solve ends after this many cycles in a row that have not cut the least residual to `progress` of itself.
const MOST_FRUITLESS: u8 = 3;

/// A cycle aims this far below the tolerance if rounding has kept the one before from meeting it.
const OVERSHOOT: f64 = 0.5;

fn is_finite<T: SparseElement>(value: Value<'_, T>) -> Value<'_, bool> {
    (value * T::ZERO).eq(T::ZERO)
}

/// `top / bottom`, or 0 where that is no number. The step then changes nothing, and the monitor ends the cycle.
pub fn ratio<'e, W: SparseElement>(top: Value<'e, W>, bottom: Value<'e, W>) -> Value<'e, W> {
    let quotient = top / bottom;
    is_finite(quotient).select::<W>(quotient, W::ZERO)
}

/// `y + factor * x` in double precision, where a factor of 0 keeps a NaN in `x` out.
pub fn moved<'e, T: SparseElement>(y: Value<'e, T>, factor: Value<'e, Wide<T>>, x: Value<'e, T>) -> Value<'e, T> {
    factor.eq(Wide::<T>::ZERO).select::<T>(y, (y.cast::<Wide<T>>() + factor * x.cast::<Wide<T>>()).cast::<T>())
}

/// A vector, and which kind it is.
pub type Measured<'a, T> = (&'a Buffer<T>, Unit);

pub struct Monitor<'a, T: SparseElement> {
    stream: &'a Stream,
    stop: Stop,
    pub progress: f64,
    pub units: Units,
    iterate: Buffer<T>,
    /// What the steps of this cycle add to the iterate, as a multiple of `weight`.
    pub correction: Buffer<T>,
    weight: Scalar<f64>,
    /// The greatest element of the true residual.
    greatest: Scalar<f64>,
    /// The squared norm of the scaled residual, and the one at which the cycle ends.
    squared: Scalar<f64>,
    target: Scalar<f64>,
    /// The inner product of the residual and its partner, before the step and after it.
    pub rho: Scalar<Wide<T>>,
    pub next_rho: Scalar<Wide<T>>,
    pub steps: Scalar<u64>,
    /// The relative residual of `x`.
    least: Scalar<f64>,
    fruitless: Scalar<u8>,
    /// How the last cycle has ended, and how the solve would end now. Both are 0 at first.
    cycle_ending: Scalar<u8>,
    pub ending: Scalar<u8>,
}

impl<'a, T: SparseElement> Monitor<'a, T> {
    /// `goes_on` becomes true, for the loop of cycles.
    pub fn new(
        stream: &'a Stream,
        stop: Stop,
        units: Units,
        x: VectorRef<'_, T>,
        goes_on: &mut Scalar<Bool>,
    ) -> Result<Self> {
        let vector = || Buffer::uninitialized(stream, x.len());
        #[rustfmt::skip]
        let mut this = Self {
            stream, stop, progress: 0.9, units, iterate: vector()?, correction: vector()?, weight: scalar(stream)?,
            greatest: scalar(stream)?, squared: scalar(stream)?, target: scalar(stream)?, rho: scalar(stream)?,
            next_rho: scalar(stream)?, steps: scalar(stream)?, least: scalar(stream)?, fruitless: scalar(stream)?,
            cycle_ending: scalar(stream)?, ending: scalar(stream)?,
        };
        ops::map(stream, x, (&mut this.iterate, &mut this.correction), |x| (x, x.constant(T::ZERO)))?;
        let Self { weight, steps, least, fruitless, cycle_ending, ending, units, .. } = &mut this;
        let outputs = (goes_on, [weight, least], steps, [fruitless, cycle_ending, ending]);
        ops::map(stream, units.get(Unit::Shrink)?, outputs, |any| {
            (any.literal::<bool>(1), [any.literal::<f64>(0); 2], any.literal::<u64>(0), [any.literal::<u8>(0); 3])
        })?;
        Ok(this)
    }

    /// A bound for the loop of cycles that is never reached: a cycle takes a step, or is fruitless.
    pub fn most_cycles(&self) -> usize {
        self.stop.max_steps.saturating_add(2).saturating_mul(usize::from(MOST_FRUITLESS) + 1)
    }

    /// Starts a cycle: corrects the iterate, and writes its scaled true residual to `r`. It overwrites `spare`.
    pub fn renew_residual(
        &mut self,
        operator: Linear<'_, T>,
        b: VectorRef<'_, T>,
        r: &mut Buffer<T>,
        spare: &mut Buffer<T>,
    ) -> Result<()> {
        let (stream, shrink) = (self.stream, self.units.get(Unit::Shrink)?);
        let outputs = (&mut self.iterate, &mut self.correction, &mut *spare);
        ops::map(stream, (InPlace, &self.weight, shrink), outputs, |((iterate, correction, _), weight, shrink)| {
            let iterate = moved(iterate, weight.cast(), correction);
            (iterate, iterate.constant(T::ZERO), scaled(shrink, iterate).cast::<T>())
        })?;
        operator(spare.as_view(), r.as_view_mut())?;
        ops::reduce(stream, Max, .., (&*r, b, shrink), &mut self.greatest, |(image, b, shrink)| {
            size(scaled(shrink, b) - image.cast::<Wide<T>>())
        })?;
        let inputs = (InPlace, b, shrink, &self.greatest, self.units.get(Unit::Residual)?);
        ops::map(stream, inputs, r, |(image, b, shrink, greatest, unit)| {
            let residual = scaled(shrink, b) - image.cast::<Wide<T>>();
            scaled(unit.recip(), scaled(power_below(greatest).recip(), residual)).cast::<T>()
        })
    }

    pub fn dot(&self, (x, of_x): Measured<'_, T>, (y, of_y): Measured<'_, T>, out: &mut Scalar<Wide<T>>) -> Result<()> {
        let inputs = ((x, self.units.get(of_x)?), (y, self.units.get(of_y)?));
        ops::reduce(self.stream, Sum, .., inputs, out, |(x, y)| term(x, y))
    }

    /// Finds `next_rho`, and the residual's norm, in one pass.
    pub fn measure(&mut self, (partner, of_partner): Measured<'_, T>, r: &Buffer<T>) -> Result<()> {
        let inputs = ((partner, self.units.get(of_partner)?), (r, self.units.get(Unit::Residual)?));
        ops::reduce(self.stream, (Sum, Sum), .., inputs, (&mut self.next_rho, &mut self.squared), |(partner, r)| {
            (term(partner, r), term(r, r).cast::<f64>())
        })
    }

    /// Follows the measure of a true residual. It updates `x`, and tells whether this cycle takes steps and so is followed
    /// by another.
    pub fn judge_cycle(&mut self, x: VectorMut<'_, T>, goes_on: ScalarMut<'_, Bool>) -> Result<()> {
        let Self { stream, stop, units, squared, greatest, steps, cycle_ending, .. } = self;
        let Stop { relative, absolute, max_steps } = *stop;
        let progress = self.progress;
        let mut is_better = scalar::<Bool>(stream)?;
        let inputs = (InPlace, Table(&units.0), &*squared, &*greatest, &*steps, &*cycle_ending);
        let state = (&mut self.least, &mut self.fruitless, &mut self.ending);
        let outputs = (state, goes_on, &mut is_better, &mut self.target, &mut self.weight);
        ops::map(
            stream,
            inputs,
            outputs,
            |(((least, fruitless, ending), ..), units, squared, greatest, steps, cycle)| {
                let [image, shrink, size_of_b, norm_of_b] =
                    [Unit::Image, Unit::Shrink, Unit::SizeOfB, Unit::NormOfB].map(|unit| unit.of(units, squared));
                let (greatest, is_first) = (power_below(greatest), ending.eq(0));
                let residual = squared.sqrt() / norm_of_b * (greatest / (size_of_b * shrink));
                let residual = squared.eq(0.0).select::<f64>(0.0, residual);
                // A residual that has overflowed must not meet a goal that has too.
                let goal = (absolute / norm_of_b / size_of_b).max(relative).min(f64::MAX);
                let goal = squared.eq(0.0).select::<f64>(0.0, goal);
                let is_better = is_first | residual.lt(least);
                let fruitless = (is_first | residual.lt(least * progress)).select::<u8>(0, fruitless + 1);

                let is_stuck = fruitless.ge(MOST_FRUITLESS);
                let stuck = cycle.eq(Ending::Breakdown.code()).select::<u8>(cycle, Ending::Stalled.code());
                let mut ending = is_stuck.select::<u8>(stuck, Ending::OutOfSteps.code());
                ending = cycle.eq(Ending::NotFinite.code()).select::<u8>(cycle, ending);
                ending = residual.le(goal).select::<u8>(Ending::Converged.code(), ending);
                ending = (squared.is_finite() & norm_of_b.is_finite()).select::<u8>(ending, Ending::NotFinite.code());
                let goes_on = ending.eq(Ending::OutOfSteps.code()) & steps.lt(max_steps as u64);

                // Below epsilon, the updated residual no longer tells anything of the true one.
                let reduction = (goal / residual * cycle.eq(Ending::Converged.code()).select::<f64>(OVERSHOOT, 1.0))
                    .max(epsilon::<T>());
                let state = (is_better.select(residual, least), fruitless, ending);
                (state, goes_on, is_better, squared * reduction * reduction, image * (greatest / shrink))
            },
        )?;
        ops::map(stream, (InPlace, &self.iterate, &is_better), x, |(x, iterate, is_better)| {
            is_better.select(iterate, x)
        })
    }

    /// Ends a step that has divided by `divisors`, and tells whether another follows. With none, it starts a cycle's steps,
    /// provided that the cycle `has_steps`.
    pub fn judge_step(
        &mut self,
        has_steps: ScalarRef<'_, Bool>,
        divisors: Option<[ScalarRef<'_, Wide<T>>; 2]>,
        goes_on: ScalarMut<'_, Bool>,
    ) -> Result<()> {
        self.judge_step_by(None, has_steps, divisors, goes_on)
    }

    /// The same, for a method that may know the squared norm of its residual without a measure.
    pub fn judge_step_by(
        &mut self,
        known: Option<ScalarRef<'_, f64>>,
        has_steps: ScalarRef<'_, Bool>,
        divisors: Option<[ScalarRef<'_, Wide<T>>; 2]>,
        goes_on: ScalarMut<'_, Bool>,
    ) -> Result<()> {
        let Self { stream, stop, squared, target, rho, next_rho, steps, cycle_ending, .. } = self;
        let (taken, [first, second]) = (u64::from(divisors.is_some()), divisors.unwrap_or([next_rho.as_view(); 2]));
        let inputs =
            (InPlace, has_steps, known.unwrap_or(squared.as_view()), &*target, [next_rho.as_view(), first, second]);
        ops::map(
            stream,
            inputs,
            (steps, goes_on, rho, cycle_ending),
            |((steps, ..), has_steps, squared, target, numbers)| {
                let [is_zero, is_finite] = [numbers.map(|number| number.eq(Wide::<T>::ZERO)), numbers.map(is_finite)];
                let mut ending = (is_zero[0] | is_zero[1] | is_zero[2])
                    .select::<u8>(Ending::Breakdown.code(), Ending::OutOfSteps.code());
                ending = (is_finite[0] & is_finite[1] & is_finite[2]).select::<u8>(ending, Ending::NotFinite.code());
                ending = squared.le(target).select::<u8>(Ending::Converged.code(), ending);
                ending = squared.is_finite().select::<u8>(ending, Ending::NotFinite.code());
                let steps = steps + taken;
                (
                    steps,
                    has_steps & ending.eq(Ending::OutOfSteps.code()) & steps.lt(stop.max_steps as u64),
                    numbers[0],
                    ending,
                )
            },
        )
    }

    /// Reports. In a loop of the user's, the report of the first solve that failed stays.
    pub fn finish(self, status: &mut SolverStatus) -> Result<()> {
        let (stream, numbers) = (self.stream, &mut status.numbers.values);
        ops::map(
            stream,
            (Index::<1>, &self.ending, &self.steps, &self.least),
            &mut *numbers,
            |([index], ending, steps, least)| {
                index.eq(0).select::<f64>(ending.cast::<f64>(), index.eq(1).select::<f64>(steps.cast::<f64>(), least))
            },
        )?;
        let Some(mut kept) = Buffer::<f64>::outliving_iterations(status.numbers.operation, stream, numbers.len())?
        else {
            return Ok(());
        };
        ops::map(stream, (InPlace, &kept, kept.at(0)?), &mut *numbers, |(latest, kept, ending)| {
            ending.gt(f64::from(Ending::Converged.code())).select(kept, latest)
        })?;
        ops::copy(stream, &*numbers, &mut kept)
    }
}
