//! How a fused call gets from its key to a launch. The compiler crate traces the closure and writes the source.
//!
//! | step | file | how often |
//! | --- | --- | --- |
//! | write the operands' layouts and the closure's nodes as words: the key | `call` | every call |
//! | find the thread's program for that key, put in addresses and host numbers, and launch | `scratch`, `program` | every call |
//! | have the key verified and lowered | `program` | for a new key |
//! | compile | `cache` | for a new source |
//!
//! `template` launches the kernels that need no closure, such as those of a sort, through the same cache.
//!
//! A program is made from the key alone, so one that is found again cannot be stale.

mod cache;
mod call;
mod program;
mod scratch;
mod template;
mod watch;

pub use call::FusedCall;
pub(crate) use scratch::Scratch;
pub(crate) use template::Template;
pub use watch::{compilations, compile_ahead, with_sources};
