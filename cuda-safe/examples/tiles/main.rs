//! Tile kernels, with no `unsafe`: a GEMM, all-pairs forces and a mixture of experts. The last two have twins in
//! `bench/twins/simulate.py`.
//!
//! Usage: `tiles [JOB...] [small]`. With no job named, all run. Each prints its name, its median time in milliseconds, and
//! a figure of its result.

#![forbid(unsafe_code)]

#[path = "../simulate/data.rs"]
mod data;
mod experts;
mod gemm;
#[path = "../simulate/jobs.rs"]
mod jobs;
mod nbody;

fn main() -> cuda_safe::Result<()> {
    jobs::run("tiles", &[("gemm", gemm::run), ("nbody", nbody::run), ("moe", experts::run)])
}
