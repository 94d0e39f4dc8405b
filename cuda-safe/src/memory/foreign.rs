//! Device memory that comes from someone else, or goes to them.

use super::{Buffer, Region, bytes_of};
use crate::{
    Error, Rejected, Result, Stream,
    element::device_align,
    error::{During, ensure},
    stream::{Deleter, Place, Resource, Sweep},
};
use bytemuck::Pod;
use cuda_sys::driver::{CUpointer_attribute as Attribute, *};
use std::{any::type_name, ffi::c_void, fmt, mem, ptr, sync::Arc};

impl<T: Pod> Buffer<T> {
    /// Works on device memory that someone else owns, with no copy. All that is queued on `stream` so far counts
    /// as writing it, so pass the stream on which the owner last used it.
    ///
    /// # Errors
    /// If the address is misaligned, or is not memory of the stream's device; and during [`Stream::capture`].
    ///
    /// # Safety
    /// - `address` is the start of `len` elements. They stay valid until the buffer and every graph that uses it
    ///   are dropped, and the work on them is done.
    /// - The owner's earlier work on them is done, or ordered before the present end of `stream`.
    /// - Until then, no other buffer covers them, and the owner uses them only inside [`Stream::submit`]. Where
    ///   nobody writes them, anyone may read them.
    pub unsafe fn borrow_raw(stream: &Stream, address: CUdeviceptr, len: usize) -> Result<Self> {
        Self::import("Buffer::borrow_raw", stream, address, len)
    }

    /// [`borrow_raw`](Self::borrow_raw), and calls `deleter` once the memory is no longer needed. After an error it
    /// is not called.
    ///
    /// A drop never waits, so the deleter runs in some later call on the device, on that call's thread. The first
    /// [`Stream::synchronize`] or [`Device::trim`](crate::Device::trim) that finds the work done and no capture open
    /// calls it.
    ///
    /// # Safety
    /// The same, with the memory valid until `deleter` is called.
    pub unsafe fn from_raw(
        stream: &Stream,
        address: CUdeviceptr,
        len: usize,
        deleter: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        let buffer = Self::import("Buffer::from_raw", stream, address, len)?;
        buffer.region.resource.set_deleter(Deleter::new(deleter));
        Ok(buffer)
    }

    /// The caller keeps the promises of [`borrow_raw`](Self::borrow_raw).
    pub(crate) fn import(operation: &'static str, stream: &Stream, address: CUdeviceptr, len: usize) -> Result<Self> {
        Self::import_from(Place::Device, operation, stream, address, len)
    }

    /// [`import`](Self::import), of device memory or of pinned memory.
    pub(crate) fn import_from(
        place: Place,
        operation: &'static str,
        stream: &Stream,
        address: CUdeviceptr,
        len: usize,
    ) -> Result<Self> {
        let (bytes, align, name) = (bytes_of::<T>(operation, len)? as u64, device_align::<T>(), type_name::<T>());
        if bytes > 0 {
            let is_aligned = address.is_multiple_of(align as u64);
            ensure!(is_aligned, Layout, operation, "{name} is aligned to {align} bytes, and {address:#x} is not");
            check_place(operation, stream, place, address)?;
            check_place(operation, stream, place, address.saturating_add(bytes - 1))?;
        }
        stream.device().sweep(Sweep::Cheap);
        let resource = Resource::empty(stream.device(), place);
        stream.take_over(operation, &resource)?;
        Ok(Self::of(Region { resource, address, len }))
    }

    /// Hands the memory to foreign code that works on `stream`. That stream first waits for our work on it.
    ///
    /// # Errors
    /// If the stream is on another device, and during [`Stream::capture`].
    pub fn export(self, stream: &Stream) -> Result<Exported<T>, Rejected<Self>> {
        match stream.take_over("Buffer::export", &self.region.resource) {
            Ok(()) => Ok(self.into_exported(stream)),
            Err(error) => Err(Rejected::new(error, self)),
        }
    }

    /// Has this crate never free the memory, and never call its deleter. The buffer still works.
    ///
    /// Once the buffer and every graph that uses it are dropped, and their work is done, foreign code may call
    /// `cuMemFreeAsync` on memory that this crate allocated. After `cuMemFree`, the driver would go on counting it as used.
    /// On a device without pools, foreign code calls `cuMemFree` instead, and the memory stops counting as used at once.
    pub fn disown(&mut self) {
        self.region.resource.disown();
    }

    /// The stream has taken the memory over.
    pub(crate) fn into_exported(self, stream: &Stream) -> Exported<T> {
        Exported { loan: Loan(Some((stream.clone(), self.region.resource.clone()))), buffer: self }
    }
}

fn check_place(operation: &'static str, stream: &Stream, place: Place, address: CUdeviceptr) -> Result<()> {
    let _current = stream.device().enter().during(operation)?;
    let (mut kind, mut ordinal) = (CUmemorytype(0), -1i32);
    let mut attributes = [Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, Attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL];
    let mut values: [*mut c_void; 2] = [ptr::from_mut(&mut kind).cast(), ptr::from_mut(&mut ordinal).cast()];
    // SAFETY: each output has its attribute's type, and the address is only looked up.
    unsafe { cuPointerGetAttributes(2, attributes.as_mut_ptr(), values.as_mut_ptr(), address) }.during(operation)?;
    if place == Place::Pinned {
        // SAFETY: the output is valid for a write, and the address is only looked up.
        let mapped = || unsafe { crate::raw::out(|at| cuMemHostGetDevicePointer(at, address as *mut c_void, 0)) };
        let is_mapped = kind == CUmemorytype::CU_MEMORYTYPE_HOST && mapped().during(operation)? == address;
        ensure!(is_mapped, Argument, operation, "{address:#x} is not pinned memory that the device sees there");
        return Ok(());
    }
    ensure!(kind == CUmemorytype::CU_MEMORYTYPE_DEVICE, Argument, operation, "{address:#x} is not in device memory");
    match (stream.device().ordinal(), ordinal as usize) {
        (stream, operand) if stream != operand => Err(Error::WrongDevice { operation, stream, operand }),
        _ => Ok(()),
    }
}

/// A [`Buffer`] that foreign code may use at will, on the stream that it was [exported](Buffer::export) to.
///
/// Dropping it frees the memory behind all that is then on that stream. A graph that used the buffer still does.
pub struct Exported<T> {
    buffer: Buffer<T>,
    loan: Loan,
}

impl<T: Pod> Exported<T> {
    /// The device address of the first element.
    pub fn address(&self) -> CUdeviceptr {
        self.buffer.region.address
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.buffer.region.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes the buffer back. Later work on it follows all that is on the stream now.
    ///
    /// # Errors
    /// During a capture, and inside [`Stream::submit`].
    pub fn into_buffer(mut self) -> Result<Buffer<T>, Rejected<Self>> {
        if let Some((stream, resource)) = &self.loan.0
            && let Err(error) = take_back("Exported::into_buffer", stream, resource)
        {
            return Err(Rejected::new(error, self));
        }
        self.loan.0 = None;
        Ok(self.buffer)
    }
}

impl<T> fmt::Debug for Exported<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Exported").field(&self.buffer).finish()
    }
}

/// Counts the foreign work on the stream as the resource's last use, which cannot be done during any capture of it.
fn take_back(operation: &'static str, stream: &Stream, resource: &Arc<Resource>) -> Result<()> {
    stream.check_uncaptured(operation).and_then(|()| stream.take_over(operation, resource))
}

/// Keeps a resource until the foreign work on a stream has been counted as its last use.
struct Loan(Option<(Stream, Arc<Resource>)>);

impl Drop for Loan {
    fn drop(&mut self) {
        let Some((stream, resource)) = self.0.take() else { return };
        match take_back("Exported::drop", &stream, &resource) {
            Ok(()) => {}
            Err(Error::Reentered { .. } | Error::Capture { .. }) => stream.take_over_later(resource),
            // A free that cannot be ordered is left out.
            Err(_) => mem::forget(resource),
        }
    }
}
