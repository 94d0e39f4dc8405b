//! Runs and times the jobs that the command line names.

use cuda_safe::{Device, Error, Result, Stream};
use std::{env, time::Instant};

/// It takes whether to be small, and gives its time and its figure.
type Job = fn(&Stream, bool) -> Result<(f64, f64)>;

/// The median time of three runs after a first, in milliseconds, and the last result.
pub fn timed<R>(stream: &Stream, mut job: impl FnMut() -> Result<R>) -> Result<(f64, R)> {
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

pub fn run(program: &'static str, jobs: &[(&str, Job)]) -> Result<()> {
    let (small, named): (Vec<String>, Vec<String>) = env::args().skip(1).partition(|word| word == "small");
    let known: Vec<&str> = jobs.iter().map(|job| job.0).collect();
    if let Some(name) = named.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(Error::other(program, format!("there is no job `{name}`; the jobs are {}", known.join(", "))));
    }
    let stream = Device::new(0)?.new_stream()?;
    for (name, job) in jobs.iter().filter(|(name, _)| named.is_empty() || named.iter().any(|given| given == name)) {
        let (time, figure) = job(&stream, !small.is_empty())?;
        println!("{name}\t{time:.4}\t{figure}");
    }
    Ok(())
}
