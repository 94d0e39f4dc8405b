//! What the tests share: where they run, the double's controls, their kernels, and seeded random numbers.

pub mod double;
pub mod gpu;
pub mod harness;
pub mod heap;
mod random;

pub use random::Random;

use cuda_safe::{
    Device, Stream,
    blas::{Backend, Options},
};

/// What a test returns.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// `N` new streams on device 0.
pub fn streams<const N: usize>() -> [Stream; N] {
    std::array::from_fn(|_| stream())
}

/// A new stream on device 0.
pub fn stream() -> Stream {
    Device::new(0).and_then(|device| device.new_stream()).unwrap_or_else(|error| panic!("{error}"))
}

/// The stream, for a BLAS call that is to go to cuBLAS however small it is.
pub fn cublas(stream: &Stream) -> (&Stream, Options) {
    (stream, Options::new().backend(Backend::Cublas))
}

/// Fails a test on a GPU that is older than `architecture`, such as 89.
///
/// Put such a test in a module named `needs_sm_89`. The scripts then leave it out on those GPUs, and say so.
#[track_caller]
pub fn require(device: &Device, architecture: u32) {
    let (major, minor) = device.compute_capability();
    assert!(10 * major + minor >= architecture, "this test needs sm_{architecture}, and the GPU is sm_{major}{minor}");
}

/// Asserts that a call failed, with a message that holds each of `parts`.
#[track_caller]
pub fn assert_refused<T, E: std::fmt::Display>(result: Result<T, E>, parts: &[&str]) {
    let Err(error) = result else { panic!("the call succeeded, but should have failed with {parts:?}") };
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "`{message}` lacks one of {parts:?}");
}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
