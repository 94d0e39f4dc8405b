//! Maps, reductions, scans and filters that are written as closures.

mod axes;
mod constructors;
mod filter;
mod fold;
pub(crate) mod inputs;
mod map;
mod outputs;
mod reductions;
mod several;
pub(crate) mod trace;

pub use axes::Axes;
pub use filter::{filter, filter_new, indices_where, indices_where_new};
pub use fold::{reduce, reduce_new, reduce_to_host, scan, scan_new};
pub(crate) use inputs::shape_of;
pub use inputs::{Atomic, Broadcast, Grid, Index, Inputs, Shaped, Table};
pub use map::{for_each, map, map_in_place, map_lines, map_lines_new, map_new};
pub(crate) use map::{map_as, map_new_as};
pub use outputs::{Accepts, Discard, Outputs, PerLine};
pub use reductions::{
    All, Any, ArgMax, ArgMin, Cumulative, Custom, Max, Mean, Min, Prod, ReduceOp, SampleVariance, Sum, Variance,
};
pub use several::{List, Planes};
