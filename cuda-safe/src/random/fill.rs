//! Fills arrays from a distribution.

use super::generator::Generator;
use crate::{
    AsViewMut, Float, Result, Stream,
    element::{Type, type_of},
    error::ensure,
    expr::{Integer, Real, Stored},
    ops::closures::{map_as, trace::Kind},
};
use cuda_safe_compiler::trace;
use std::{
    fmt::Debug,
    ops::{Bound, RangeBounds},
};

/// Fills `out` with numbers in [0, 1), as [`Random::uniform`](super::Random::uniform) gives them. Halves get as many bits as
/// they hold, so that none is rounded up to 1.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let mut generator = random::Generator::new(&stream, 42)?;
/// let mut x = Buffer::<f32>::zeros(&stream, 100)?;
/// random::uniform(&stream, &mut generator, &mut x)?;
/// assert!(x.to_vec(&stream)?.iter().all(|x| (0.0..1.0).contains(x)));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// If an operand is on another device, or NVRTC is missing.
#[doc(alias("curandGenerateUniform"))]
#[doc(alias = "rand")]
pub fn uniform<T: Float + Stored<Computed: Real>, const N: usize>(
    stream: &Stream,
    generator: &mut Generator,
    mut out: impl AsViewMut<T, N>,
) -> Result<()> {
    let digits = match type_of::<T>() {
        Type::F16 => crate::f16::MANTISSA_DIGITS,
        Type::Bf16 => crate::bf16::MANTISSA_DIGITS,
        Type::F32 => f32::MANTISSA_DIGITS,
        _ => f64::MANTISSA_DIGITS,
    };
    map_as(Kind::map("random::uniform"), stream, generator, out.as_view_mut(), |random| {
        trace::fraction(&random, digits)
    })
}

/// Fills `out` from the standard normal distribution, as [`Random::normal`](super::Random::normal) does.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let mut generator = random::Generator::new(&stream, 42)?;
/// let mut x = Buffer::<f64>::zeros(&stream, 10000)?;
/// random::normal(&stream, &mut generator, &mut x)?;
/// let variance: f64 = ops::reduce_to_host(&stream, ops::Variance, &x, |x| x)?;
/// assert!((variance - 1.0).abs() < 0.1);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// If an operand is on another device, or NVRTC is missing.
#[doc(alias("curandGenerateNormal"))]
#[doc(alias = "randn", alias = "gaussian")]
pub fn normal<T: Float + Stored<Computed: Real>, const N: usize>(
    stream: &Stream,
    generator: &mut Generator,
    mut out: impl AsViewMut<T, N>,
) -> Result<()> {
    map_as(Kind::map("random::normal"), stream, generator, out.as_view_mut(), |random| random.normal())
}

/// Fills `out` with integers from a range such as `1..=6`, `0..n` or `..`, as [`Random::between`](super::Random::between) does.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let mut generator = random::Generator::new(&stream, 42)?;
/// let mut dice = Buffer::<u8>::zeros(&stream, 100)?;
/// random::integers(&stream, &mut generator, 1..=6, &mut dice)?;
/// assert!(dice.to_vec(&stream)?.iter().all(|face| (1..=6).contains(face)));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// If the range is empty, an operand is on another device, or NVRTC is missing.
#[doc(alias = "randint")]
pub fn integers<T: Integer, const N: usize>(
    stream: &Stream,
    generator: &mut Generator,
    range: impl RangeBounds<T> + Debug,
    mut out: impl AsViewMut<T, N>,
) -> Result<()> {
    const OPERATION: &str = "random::integers";
    let (spare, is_signed) = (128 - 8 * size_of::<T>(), type_of::<T>().is_signed());
    let widened = |value: &T| {
        let mut bytes = [0; 16];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(value));
        let bits = i128::from_le_bytes(bytes);
        if is_signed { bits << spare >> spare } else { bits }
    };
    let bound = |bound: Bound<&T>, inward: i128, extreme: i128| match bound {
        Bound::Included(value) => widened(value),
        Bound::Excluded(value) => widened(value) + inward,
        Bound::Unbounded => extreme,
    };
    let greatest = i128::MAX >> (spare - usize::from(!is_signed));
    let least = bound(range.start_bound(), 1, if is_signed { !greatest } else { 0 });
    let most = bound(range.end_bound(), -1, greatest);
    ensure!(least <= most, Argument, OPERATION, "the range {range:?} is empty");
    let [least, most] =
        [least, most].map(|end| bytemuck::pod_read_unaligned::<T>(&end.to_le_bytes()[..size_of::<T>()]));
    map_as(Kind::map(OPERATION), stream, generator, out.as_view_mut(), |random| random.between(least, most))
}
