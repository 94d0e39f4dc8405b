//! Gathers, scatters and sums at indices that are on the device.

mod calls;
mod picks;
mod policy;
mod scatter_sum;
mod status;

pub use calls::{count, gather, gather_new, scatter, scatter_add, sum_by_label};
pub use policy::{Checked, Clamp, Fill, GatherPolicy, Policy, ScatterPolicy, Skip, Wrap};
pub use scatter_sum::Addable;
pub(crate) use status::Complaint;
pub use status::IndexStatus;
