//! The kernel compiler of `cuda-safe`: from a closure to CUDA C++ and the parameters of its launches.
//!
//! It calls no CUDA. `cuda-safe` gives it addresses and layouts as numbers, has NVRTC compile what it writes, and launches
//! that. Programs use it through `cuda_safe::expr`; the rest changes in step with that crate.
//!
//! # Words
//!
//! | word | meaning |
//! | --- | --- |
//! | value | what a closure computes with; it stands for one element |
//! | node | one operation on values, in one word |
//! | tape | the nodes that a closure has left, and its host numbers |
//! | scope | the nodes between a marker, such as that of a loop, and its end |
//! | operand | a view, a list or an index that a call runs over, with a stride for each of the call's axes |
//! | object | an operand that is reached at computed indices: a table is only read, and a target only atomically |
//! | place | an object or a local, with a checked coordinate for each axis |
//! | effect | a write to a target |
//! | slice | some nodes, with all that they need |
//! | key | the operands' layouts and the nodes. It holds no address and no host number, which are kernel parameters |
//! | skeleton | a C++ template in `include/` that shares elements among threads: a map, a reduction, a scan or a filter |
//! | tile | in a tile kernel, what a value stands for: elements that the threads of a block hold together |
//! | iteration space | the axes of a call, sorted and merged |
//! | line | the elements along the axis of a reduction or a scan |
//! | vector load | one access of up to 16 bytes to neighbouring elements |
//!
//! # Stages
//!
//! | module | makes | how often |
//! | --- | --- | --- |
//! | `trace` | a tape, by running the closure on values | at every call, with no heap allocation |
//! | `ir` | the key, as words that compare quickly | at every call |
//! | `ir::verify` | an expression, which is all that the later stages take | for a new key |
//! | `lower` | the launches of a key, after checking that its operands fit together | for a new key |
//! | `plan` | each launch's tiles or lines, and its grid | for a new key, and for each precompiled kernel's call |
//! | `emit` | each launch's source | for a new key |
//!
//! `element` has the number types, and `parameters` the structs that host and device code share.
//!
//! # Why its kernels are safe
//!
//! The verifier is the one boundary of trust. Nothing below relies on how the nodes were made.
//!
//! 1. No text of the user's reaches the C++ compiler. The source is made of this crate's tables and of numbers.
//! 2. Every operation has a defined result: integers wrap, division by 0 has a value, and casts saturate.
//! 3. A kernel writes only its own element or tile of each output, or a target. No other operand overlaps either.
//! 4. Memory at computed indices is reached only through a place, or a window of a table. A check may be hoisted, but is never dropped.
//! 5. A value is used only inside the scope that made it, and a local starts as zeros.
//! 6. Every loop has a bound, and no closure can wait for another thread, so every kernel ends.
//! 7. Barriers are the compiler's own. They stand outside all scopes, or in a tile kernel, whose loops and branches are
//!    the same for the whole block.
//! 8. An effect runs once for each element. The elements that pad a block start no loop and reach no target.

#![forbid(unsafe_code)]
#![allow(missing_docs, missing_debug_implementations, reason = "most items are public only for `cuda-safe`")]
#![allow(private_bounds, reason = "private supertraits seal the public ones")]

pub mod element;
#[cfg(feature = "closures")]
mod emit;
pub mod include;
#[cfg(feature = "closures")]
pub mod ir;
#[cfg(feature = "closures")]
pub mod lower;
pub mod parameters;
pub mod plan;
pub mod refusal;
pub mod shape;
#[cfg(feature = "closures")]
pub mod trace;
