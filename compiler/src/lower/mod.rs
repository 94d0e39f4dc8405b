//! Turns a key into launches. It sees no address and no host number, so its result serves every call with that key.

mod bins;
mod filter;
mod launch;
mod line_map;
mod list;
mod lowering;
mod map;
mod map_tiles;
mod operands;
mod pass;
mod reduce;
mod reduction;
mod request;
mod scan;
mod tile;
mod windows;

pub use launch::{FOR_HOPPER, Gpu, KERNEL_NAME, Launch, Lowered, MappedView, Parameters, entry_point};
pub use request::lower;
