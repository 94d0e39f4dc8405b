//! Tile kernels. The double runs them with plain arithmetic, and a GPU with each kind of instructions that it has.

mod interpreter;
mod kernels;
mod products;
mod programs;
mod refusals;

use cuda_safe::{Stream, tile::Instructions};
use cuda_safe_tests::double;

/// The double cannot run the instructions of tensor cores, so it plays a GPU that has none.
pub fn stream() -> Stream {
    if double::is_loaded() {
        double::set("architecture", 75);
    }
    cuda_safe_tests::stream()
}

pub fn all_instructions() -> &'static [Instructions] {
    if double::is_loaded() {
        &[Instructions::Plain]
    } else {
        &[Instructions::Wgmma, Instructions::MmaSync, Instructions::Plain]
    }
}
