//! Tile kernels.
//!
//! Every size of a tile is a power of two, so the position of an element is a row of bits. A `Layout` gives some of those to
//! the bits of a thread's number, and the others count the thread's registers. Reshaping, transposing, broadcasting and
//! splitting only rename bits, and cost nothing.
//!
//! | step | file |
//! | --- | --- |
//! | check the outputs' tiles, and choose the number of threads | `kernel` |
//! | choose the loads that a producer warp makes ahead of time, with bulk copies | `pipeline` |
//! | go forwards, and note the layout that each value would like | `preferences` |
//! | go backwards, and write each node in the layouts that its users have asked for | `values` |
//! | wrap that in the loop over a block's tiles | `assemble` |
//!
//! `global`, `shared`, `collective`, `mma` and `wgmma` write the nodes that move or combine elements.
//!
//! Each node's code stands at the node's own place. All control flow is the same for the whole block, which the verifier
//! has seen to, so a barrier can stand anywhere. Threads that have the same element have the same bits of it, and only
//! the first of them writes.

mod assemble;
mod collective;
mod global;
mod kernel;
mod layout;
mod mma;
mod pipeline;
mod preferences;
mod shared;
mod values;
mod wgmma;
mod window;

pub(super) use assemble::lower;
pub(super) use kernel::declare;
