//! How things are timed. The two sides take turns, so that clock changes fall on both, and each gives its median.

use crate::{Figures, Result};
use cuda_safe::{
    Buffer, Pod, Stream, ops,
    random::{self, Generator},
};
use std::time::Instant;

/// One side of a comparison: it runs one round, and returns the seconds that it took.
pub type Round<'a> = &'a mut dyn FnMut() -> Result<f64>;

/// What the rounds of a comparison took.
#[derive(Clone, Copy)]
pub struct Times {
    /// Ours, and the baseline's.
    pub medians: [f64; 2],
    /// The first and third quartile of the baseline's time over ours, round by round.
    pub quartiles: [f64; 2],
}

/// Runs `rounds` rounds of each side, after three that do not count.
pub fn compare(rounds: usize, sides: [Round<'_>; 2]) -> Result<Times> {
    compare_after(3, rounds, sides)
}

pub fn compare_after(uncounted: usize, rounds: usize, sides: [Round<'_>; 2]) -> Result<Times> {
    let mut times: [Vec<f64>; 2] = Default::default();
    for round in 0..rounds + uncounted {
        for side in [round % 2, 1 - round % 2] {
            let time = sides[side]()?;
            times[side].extend((round >= uncounted).then_some(time));
        }
    }
    let sorted = |mut values: Vec<f64>| {
        values.sort_by(f64::total_cmp);
        values
    };
    let ratios = sorted(times[1].iter().zip(&times[0]).map(|(baseline, ours)| baseline / ours).collect());
    let quartiles = [ratios[rounds / 4], ratios[rounds - 1 - rounds / 4]];
    Ok(Times { medians: times.map(|times| sorted(times)[rounds / 2]), quartiles })
}

const CALLS: u32 = 200;

/// The host's time for one call, out of 200 in a row. That many fit the driver's queue, so none waits for the GPU.
pub fn host_time(mut call: impl FnMut() -> Result<()>, wait: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    (0..CALLS).try_for_each(|_| call())?;
    let time = start.elapsed();
    wait()?;
    Ok(time.as_secs_f64() / f64::from(CALLS))
}

/// The time of one call, out of 200 in a row and a wait for the stream.
pub fn time_with_wait(stream: &Stream, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    (0..CALLS).try_for_each(|_| call())?;
    stream.synchronize()?;
    Ok(start.elapsed().as_secs_f64() / f64::from(CALLS))
}

/// The device's time for one call, out of `calls` in a row on `stream`.
pub fn device_time(stream: &Stream, calls: u32, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    // One call ahead of the first event keeps the device from starting idle.
    call()?;
    let start = stream.record_timed_event()?;
    (0..calls).try_for_each(|_| call())?;
    Ok(stream.record_timed_event()?.elapsed_since(&start)?.as_secs_f64() / f64::from(calls))
}

/// Values made from random numbers between -1 and 1. Zeros would run faster than real data does.
pub fn random<T: Pod>(len: usize, make: impl Fn(f64, f64) -> T) -> Vec<T> {
    let mut state: u64 = 0x2545_f491_4f6c_dd1d;
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 11) as f64 / (1u64 << 52) as f64 - 1.0
    };
    (0..len).map(|_| make(next(), next())).collect()
}

pub fn uniform(stream: &Stream, len: usize) -> Result<Buffer<f32>> {
    let mut x = Buffer::uninitialized(stream, len)?;
    random::uniform(stream, &mut Generator::new(stream, 1)?, &mut x)?;
    Ok(x)
}

/// For work that must move this many bytes.
pub fn against_copy(stream: &Stream, bytes: usize, mut work: impl FnMut() -> cuda_safe::Result<()>) -> Result<Figures> {
    let (from, mut to) = (uniform(stream, 1 << 26)?, uniform(stream, 1 << 26)?);
    let mut ours = || device_time(stream, 10, || Ok(work()?));
    let mut copy = || device_time(stream, 10, || Ok(ops::copy(stream, &from, &mut to)?));
    Ok(Figures::bandwidths(compare(15, [&mut ours, &mut copy])?, [bytes, 8 << 26]))
}
