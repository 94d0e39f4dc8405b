//! Owned memory: on the device, pinned on the host, and for staging transfers.

mod buffer;
mod foreign;
#[cfg(feature = "dlpack")]
pub(crate) mod handover;
mod pageable;
mod pinned;
mod registered;
pub(crate) mod staging;
pub(crate) mod transfer;

pub use buffer::Buffer;
pub use foreign::Exported;
pub use pinned::{PinnedBuffer, PinnedRead, PinnedWrite};

use crate::{Access, Result, element::device_align, error::refusal, stream::Resource};
use bytemuck::Pod;
use cuda_sys::driver::CUdeviceptr;
use std::{any::type_name, sync::Arc};

/// A run of elements in a tracked resource. Its owner has the only mutable way to them.
pub(crate) struct Region {
    pub resource: Arc<Resource>,
    pub address: CUdeviceptr,
    pub len: usize,
}

impl Region {
    fn access(&self, write: bool) -> Access<'_> {
        Access::new(&self.resource, self.address, write)
    }
}

/// The size of `len` elements, which is at most `isize::MAX`.
#[inline]
fn bytes_of<T: Pod>(operation: &'static str, len: usize) -> Result<usize> {
    device_align::<T>();
    len.checked_mul(size_of::<T>()).filter(|&bytes| bytes <= isize::MAX as usize).ok_or_else(|| {
        refusal!(TooLarge, operation, "{len} elements of {} are more than the address space holds", type_name::<T>())
    })
}
