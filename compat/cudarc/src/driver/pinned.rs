//! Page-locked host memory, which a copy reaches with no staging.

use super::{
    allocation::Span,
    capture::relaxed,
    context::CudaContext,
    copy::HostSlice,
    element::{DeviceRepr, ValidAsZeroBits},
    pointer::SyncOnDrop,
    result::{free_host, malloc_host},
    stream::CudaStream,
};
use crate::error::DriverError;
use cuda_safe::{Error, Stream, sys::driver::*};
use std::{ffi::c_void, ptr::NonNull, sync::Arc};

/// Elements in page-locked host memory. A copy is finished with them when it returns.
#[derive(Debug)]
pub struct PinnedHostSlice<T> {
    elements: NonNull<[T]>,
    context: Arc<CudaContext>,
}

// SAFETY: it owns its elements as a box does.
unsafe impl<T: Send> Send for PinnedHostSlice<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for PinnedHostSlice<T> {}

impl CudaContext {
    /// `len` elements of write-combined memory, which the host is slow to read.
    ///
    /// # Safety
    /// None is read before it is written.
    pub unsafe fn alloc_pinned<T: DeviceRepr>(self: &Arc<Self>, len: usize) -> Result<PinnedHostSlice<T>, DriverError> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.alloc_pinned_with_flags(len, CU_MEMHOSTALLOC_WRITECOMBINED) }
    }

    /// The same, with the flags of `cuMemHostAlloc`.
    ///
    /// # Safety
    /// The same.
    ///
    /// # Panics
    /// If no slice can be that long.
    pub unsafe fn alloc_pinned_with_flags<T: DeviceRepr>(
        self: &Arc<Self>,
        len: usize,
        flags: u32,
    ) -> Result<PinnedHostSlice<T>, DriverError> {
        // cudarc's tests look for this message.
        let bytes = std::alloc::Layout::array::<T>(len).expect("Pinned host allocation size overflow").size();
        self.bind_to_thread()?;
        // SAFETY: the driver checks the size and the flags.
        let start = relaxed(|| unsafe { malloc_host(bytes.max(1), flags) })?;
        let start = NonNull::new(start.cast()).unwrap_or(NonNull::dangling());
        Ok(PinnedHostSlice { elements: NonNull::slice_from_raw_parts(start, len), context: self.clone() })
    }
}

impl<T> PinnedHostSlice<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.elements.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T: ValidAsZeroBits> PinnedHostSlice<T> {
    /// The elements.
    pub fn as_slice(&self) -> Result<&[T], DriverError> {
        // SAFETY: they are ours, and no copy outlasts its call.
        Ok(unsafe { self.elements.as_ref() })
    }

    /// The elements, for writing.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T], DriverError> {
        // SAFETY: as above.
        Ok(unsafe { self.elements.as_mut() })
    }
}

impl<T> HostSlice<T> for PinnedHostSlice<T> {
    fn len(&self) -> usize {
        Self::len(self)
    }

    unsafe fn stream_synced_slice<'a>(&'a self, _: &'a CudaStream) -> (&'a [T], SyncOnDrop<'a>) {
        // SAFETY: they are ours, and are borrowed.
        (unsafe { self.elements.as_ref() }, SyncOnDrop { _guard: None })
    }

    unsafe fn stream_synced_mut_slice<'a>(&'a mut self, _: &'a CudaStream) -> (&'a mut [T], SyncOnDrop<'a>) {
        // SAFETY: as above.
        (unsafe { self.elements.as_mut() }, SyncOnDrop { _guard: None })
    }
}

impl<T> Drop for PinnedHostSlice<T> {
    fn drop(&mut self) {
        if self.context.make_current().is_ok() {
            // SAFETY: it came from `malloc_host`, and no copy outlasts its call.
            let _ = relaxed(|| unsafe { free_host(self.elements.as_ptr().cast()) });
        }
    }
}

/// For a copy of fewer bytes, asking the driver whether they are pinned would cost too much.
pub(super) const LEAST_DIRECT: usize = 4096;

/// Whether a copy gains from going straight to these bytes.
pub(super) fn is_direct(stream: &Stream, bytes: &[u8]) -> bool {
    use CUpointer_attribute as Attribute;
    if bytes.len() < LEAST_DIRECT || stream.is_capturing() {
        return false;
    }
    let (address, mut kind, mut start, mut len) = (bytes.as_ptr() as CUdeviceptr, CUmemorytype(0), 0u64, 0usize);
    let mut attributes = [
        Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    ];
    let mut outputs: [*mut c_void; 3] = [(&raw mut kind).cast(), (&raw mut start).cast(), (&raw mut len).cast()];
    // SAFETY: each output has its attribute's type, and the address is only looked up.
    let asked = unsafe { cuPointerGetAttributes(3, attributes.as_mut_ptr(), outputs.as_mut_ptr(), address) };
    asked.is_ok()
        && kind == CUmemorytype::CU_MEMORYTYPE_HOST
        && start <= address
        && address - start + bytes.len() as u64 <= len as u64
}

/// Copies between a prepared span and pinned bytes, and waits for that.
///
/// # Safety
/// Both sides have that many bytes, and one of them is the span. The destination is borrowed mutably.
pub(super) unsafe fn copy(
    stream: &Stream,
    span: Span<'_>,
    [to, from]: [CUdeviceptr; 2],
    bytes: usize,
) -> Result<(), Error> {
    // A refusal to wait must come before the copy is queued.
    stream.synchronize()?;
    // SAFETY: the span is declared, and the wait below ends the use of the host's bytes.
    let queued = unsafe {
        stream.submit("memcpy", &[span.access()], |work| Ok(cuMemcpyAsync(to, from, bytes, work.raw_stream())?))
    };
    queued.and(stream.synchronize())
}
