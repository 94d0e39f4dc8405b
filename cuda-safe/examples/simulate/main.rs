//! Simulations and data jobs that loop, branch, scatter and sort, with no `unsafe`. Each has a twin in CuPy and CUDA C:
//! `bench/twins/simulate.py`.
//!
//! Usage: `simulate [JOB...] [small]`. With no job named, all run. Each prints its name, its median time in
//! milliseconds, and a figure of its result that the twin prints too.

#![forbid(unsafe_code)]

mod bfs;
mod data;
mod fluid;
mod groupby;
mod mandelbrot;
mod ode;
mod particles;

use cuda_safe::{Device, Error, Result, Stream};
use std::{env, time::Instant};

/// It takes whether to be small, and gives its time and its figure.
type Job = fn(&Stream, bool) -> Result<(f64, f64)>;

const JOBS: &[(&str, Job)] = &[
    ("mandelbrot", mandelbrot::run),
    ("ode", ode::run),
    ("bfs", bfs::run),
    ("fluid", fluid::run),
    ("particles", particles::run),
    ("groupby", groupby::run),
];

/// The median time of three runs after a first, in milliseconds, and the last result.
fn timed<R>(stream: &Stream, mut job: impl FnMut() -> Result<R>) -> Result<(f64, R)> {
    let (mut result, mut times) = (job()?, [0.0; 3]);
    for time in &mut times {
        stream.synchronize()?;
        let start = Instant::now();
        result = job()?;
        stream.synchronize()?;
        *time = start.elapsed().as_secs_f64() * 1e3;
    }
    times.sort_by(f64::total_cmp);
    Ok((times[1], result))
}

fn main() -> Result<()> {
    let (small, named): (Vec<String>, Vec<String>) = env::args().skip(1).partition(|word| word == "small");
    let known: Vec<&str> = JOBS.iter().map(|job| job.0).collect();
    if let Some(name) = named.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(Error::other("simulate", format!("there is no job `{name}`; the jobs are {}", known.join(", "))));
    }
    let stream = Device::new(0)?.new_stream()?;
    for (name, job) in JOBS.iter().filter(|(name, _)| named.is_empty() || named.iter().any(|given| given == name)) {
        let (time, figure) = job(&stream, !small.is_empty())?;
        println!("{name}\t{time:.4}\t{figure}");
    }
    Ok(())
}
