//! What host and device code both know: parameter structs, operation codes and constants.
//!
//! Each file holds one `shared!` block, from which `header` writes `NAME_parameters.cuh`, with assertions on every size and
//! offset. The precompiled kernels keep theirs in the same way.

pub mod header;
pub mod schema;

crate::shared_files!(bulk, grid, lines, map, sort);
