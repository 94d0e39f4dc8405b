//! Comparisons with the scripts in `twins`, in which each side prints a time and a figure of its result.

use crate::{
    Figures, Result,
    jobs::{example, python},
};
use cuda_safe::Stream;
use std::{sync::OnceLock, time::Instant};

#[path = "../../examples/simulate/data.rs"]
pub mod data;

/// Some jobs of the twin, which run in one process when the first is asked for.
pub struct Twins {
    script: &'static str,
    example: &'static str,
    jobs: &'static [&'static str],
    printed: OnceLock<String>,
}

impl Twins {
    /// For jobs of `simulate.py`.
    pub const fn new(example: &'static str, jobs: &'static [&'static str]) -> Self {
        Self::in_script(include_str!("../twins/simulate.py"), example, jobs)
    }

    pub const fn in_script(script: &'static str, example: &'static str, jobs: &'static [&'static str]) -> Self {
        Self { script, example, jobs, printed: OnceLock::new() }
    }

    /// Compares our time with the twin's, if both have the same figure.
    pub fn compare(&self, name: &str, [time, figure]: [f64; 2]) -> Result<Figures> {
        if self.printed.get().is_none() {
            self.printed.set(python(self.script, self.jobs)?)?;
        }
        let [their_time, wanted] = printed(self.printed.get().map_or("", String::as_str), name)?;
        // The two sides round differently.
        match (figure - wanted).abs() <= 1e-3 * wanted.abs() {
            true => Ok(Figures::costs([1e3 * time, 1e3 * their_time], "us")),
            false => Err(format!("`{name}` gives {figure}, and its twin {wanted}").into()),
        }
    }

    /// For a job of the example.
    pub fn job(&self, name: &str) -> Result<Figures> {
        self.compare(name, printed(&example(self.example, &[name])?, name)?)
    }
}

/// The time and the figure on the line for this name.
pub fn printed(text: &str, name: &str) -> Result<[f64; 2]> {
    match text.lines().map(|line| Vec::from_iter(line.split('\t'))).find(|fields| fields[0] == name).as_deref() {
        Some([_, time, figure]) => Ok([time.parse()?, figure.parse()?]),
        _ => Err(format!("nothing was printed for `{name}`").into()),
    }
}

/// As the twins time themselves: the median of three runs after a first, with a wait, in milliseconds.
pub fn wall_time(stream: &Stream, mut work: impl FnMut() -> cuda_safe::Result<()>) -> Result<f64> {
    let mut times = [0.0; 4];
    for time in &mut times {
        stream.synchronize()?;
        let start = Instant::now();
        work()?;
        stream.synchronize()?;
        *time = start.elapsed().as_secs_f64() * 1e3;
    }
    times[1..].sort_by(f64::total_cmp);
    Ok(times[2])
}

/// The time of one of `calls` in a row, and the last result.
pub fn timed<R>(stream: &Stream, calls: u32, mut work: impl FnMut() -> cuda_safe::Result<R>) -> Result<(f64, R)> {
    let mut result = work()?;
    let time = wall_time(stream, || (0..calls).try_for_each(|_| work().map(|new| result = new)))?;
    Ok((time / f64::from(calls), result))
}
