//! Turns a key into launches. It sees no address and no host number, so its result serves every call with that key.

mod bins;
mod filter;
mod launch;
mod line_map;
mod list;
mod lowering;
mod map;
mod operands;
mod pass;
mod reduce;
mod reduction;
mod request;
mod scan;
mod tiles;
mod windows;

pub use launch::{Gpu, KERNEL_NAME, Launch, Lowered, Parameters, entry_point};
pub use request::lower;
