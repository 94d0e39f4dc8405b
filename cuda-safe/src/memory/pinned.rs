//! Page-locked host memory, and the guards through which the host reaches it.

use super::{Region, bytes_of, registered::Registration};
use crate::{
    Device, Rejected, Result,
    error::{During, ensure, refusal},
    raw::{Raw, out},
    stream::{HostLoan, Place, Resource, Sweep, capture},
};
use bytemuck::Pod;
use cuda_sys::driver::*;
use std::{
    any::type_name,
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
    sync::{Arc, Mutex, PoisonError, Weak, atomic},
};

/// Untyped page-locked memory. Dropping it may wait for the whole device.
pub(super) struct PinnedMemory {
    device: Device,
    pub start: Raw<u8>,
}

impl PinnedMemory {
    /// With unified addressing, which every supported system has, each device sees it at the host's address.
    pub fn new(device: &Device, bytes: usize) -> Result<Self> {
        let _current = device.enter()?;
        let flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the output is valid for a write.
        let start = unsafe { out(|start| cuMemHostAlloc(start, bytes, flags)) }?;
        Ok(Self { device: device.clone(), start: Raw(start.cast()) })
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        if let Ok(_current) = self.device.enter() {
            // SAFETY: the memory came from `cuMemHostAlloc`, and its owner drops this only once its work is done.
            let _ = unsafe { cuMemFreeHost(self.start.0.cast()) };
        }
    }
}

/// Elements in page-locked host memory, to and from which copies run without holding up the host.
///
/// It has the same views as a [`Buffer`](crate::Buffer), on the streams of any device. The host reaches the
/// elements through [`read`](Self::read) and [`write`](Self::write), which first wait for queued work.
pub struct PinnedBuffer<T> {
    pub(crate) region: Region,
    /// Of memory that is the user's. The resource owns it.
    registration: Weak<Mutex<Registration>>,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> PinnedBuffer<T> {
    /// `len` elements whose bytes are all zero. Locking pages is slow, and may wait for the device: reuse them.
    ///
    /// ```no_run
    /// # use cuda_safe::*;
    /// # let stream = Device::new(0)?.new_stream()?;
    /// let x = Buffer::from_slice(&stream, &[1, 2])?;
    /// let mut host = PinnedBuffer::zeros(stream.device(), 2)?;
    /// ops::copy(&stream, &x, &mut host)?; // does not wait
    /// assert_eq!(host.read()?[..], [1, 2]); // waits for the copy
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the host cannot lock that much memory.
    #[doc(alias("cuMemHostAlloc", "cudaMallocHost", "cudaHostAlloc"))]
    pub fn zeros(device: &Device, len: usize) -> Result<Self> {
        const OPERATION: &str = "PinnedBuffer::zeros";
        let bytes = bytes_of::<T>(OPERATION, len)?;
        if bytes == 0 {
            let address = NonNull::<T>::dangling().as_ptr() as CUdeviceptr;
            let region = Region { resource: Resource::empty(device, Place::Pinned), address, len };
            return Ok(Self { region, registration: Weak::new(), element: PhantomData });
        }
        device.sweep(Sweep::All);
        let memory = device
            .with_reclaim(|| PinnedMemory::new(device, bytes))
            .map_err(|error| error.allocating(OPERATION, bytes))?;
        // SAFETY: the allocation is new, and has that many bytes.
        unsafe { memory.start.0.write_bytes(0, bytes) };
        let address = memory.start.0 as CUdeviceptr;
        let region = Region { resource: Resource::owned_by(device, Place::Pinned, memory), address, len };
        Ok(Self { region, registration: Weak::new(), element: PhantomData })
    }

    /// A copy of `values`.
    pub fn from_slice(device: &Device, values: &[T]) -> Result<Self> {
        let buffer = Self::zeros(device, values.len()).on_behalf_of("PinnedBuffer::from_slice")?;
        // SAFETY: the buffer is new, so nothing else uses its elements, and it has the slice's length.
        unsafe { (buffer.region.address as *mut T).copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        Ok(buffer)
    }

    /// Page-locks the elements of `owner`, such as a `Vec`, a boxed slice or a memory map, where they are.
    ///
    /// [`unpin`](Self::unpin) gives `owner` back. Otherwise it is dropped some time after the buffer and its work.
    ///
    /// ```no_run
    /// # use cuda_safe::*;
    /// # let stream = Device::new(0)?.new_stream()?;
    /// let mut host = PinnedBuffer::pin(stream.device(), vec![0u32; 2])?;
    /// ops::fill(&stream, 7, &mut host)?;
    /// let values: Vec<u32> = host.unpin()?;
    /// assert_eq!(values, [7, 7]);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the elements are pinned already or not aligned for a device, or the system cannot pin them. The error holds
    /// `owner`.
    #[doc(alias("cuMemHostRegister", "cudaHostRegister"))]
    pub fn pin<O: AsMut<[T]> + Send + 'static>(device: &Device, owner: O) -> Result<Self, Rejected<O>> {
        const OPERATION: &str = "PinnedBuffer::pin";
        let (mut registration, elements) = Registration::new(device, owner);
        let len = elements.len();
        if len > 0 {
            device.sweep(Sweep::All);
            if let Err(error) = device.with_reclaim(|| registration.lock(OPERATION, elements)) {
                // SAFETY: no work has been queued on the elements, and none will be.
                let owner = unsafe {
                    let _ = registration.unlock();
                    registration.take().expect("it was made from an `O`")
                };
                return Err(Rejected::new(error.allocating(OPERATION, len * size_of::<T>()), owner));
            }
        }
        let owned = Arc::new(Mutex::new(registration));
        let (registration, address) = (Arc::downgrade(&owned), elements.cast::<T>() as CUdeviceptr);
        let region = Region { resource: Resource::owned_by(device, Place::Pinned, owned), address, len };
        Ok(Self { region, registration, element: PhantomData })
    }

    /// Waits for all queued work on the buffer, unlocks its pages, and returns what was given to [`pin`](Self::pin).
    ///
    /// # Errors
    /// If the buffer was not made from an `O`, a graph that uses it is alive, or this thread or the owner of a borrowed
    /// stream is capturing. The error holds the buffer.
    pub fn unpin<O: 'static>(self) -> Result<O, Rejected<Self>> {
        const OPERATION: &str = "PinnedBuffer::unpin";
        let take = || {
            let other =
                |made: &str| refusal!(Argument, OPERATION, "the buffer holds {made}, not a {}", type_name::<O>());
            let owned = self.registration.upgrade().ok_or_else(|| other("memory of its own"))?;
            let mut registration = owned.lock().unwrap_or_else(PoisonError::into_inner);
            if !registration.holds::<O>() {
                return Err(other(&format!("a {}", registration.owner_name)));
            }
            let is_alone = Arc::strong_count(&self.region.resource) == 1;
            ensure!(
                is_alone,
                Capture,
                OPERATION,
                "a graph uses the buffer, and could still be replayed; drop that first"
            );
            // The last replay of a graph that another thread has just dropped must be seen.
            atomic::fence(atomic::Ordering::Acquire);
            self.region.resource.wait_on_host(OPERATION, true)?;
            // Unlocking may synchronise the context, which would end any capture with an error.
            let device = &self.region.resource.device;
            ensure!(!device.has_owners_capture(), Capture, OPERATION, "the owner of a borrowed stream is capturing it");
            // SAFETY: all work is done, and nothing is left that could queue more.
            unsafe {
                capture::paused(device, || registration.unlock()).during(OPERATION)?;
                Ok(registration.take().expect("it holds an `O`"))
            }
        };
        take().map_err(|error| Rejected::new(error, self))
    }

    /// Waits for the queued work that writes the buffer, and lends its elements.
    ///
    /// # Errors
    /// If queued work has faulted. It is refused in a capture.
    pub fn read(&self) -> Result<PinnedRead<'_, T>> {
        self.guard("PinnedBuffer::read", false).map(PinnedRead)
    }

    /// Waits for all queued work on the buffer, and lends its elements for changing.
    ///
    /// # Errors
    /// If queued work has faulted. It is refused in a capture.
    pub fn write(&mut self) -> Result<PinnedWrite<'_, T>> {
        self.guard("PinnedBuffer::write", true).map(PinnedWrite)
    }

    /// The elements are initialised, and aligned: they come from a slice, or from the driver, which aligns to 256.
    fn guard(&self, operation: &'static str, write: bool) -> Result<Guard<'_, T>> {
        let _loan = self.region.resource.lend_to_host(operation, write)?;
        Ok(Guard { start: Raw(self.region.address as *mut T), len: self.region.len, _loan, _elements: PhantomData })
    }
}

impl<T> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PinnedBuffer<{}>({})", type_name::<T>(), self.region.len)
    }
}

// The guards hold pointers and not references, which would have to stay valid while a guard is being dropped.

/// The elements of a [`PinnedBuffer`], while no queued work writes them.
pub struct PinnedRead<'a, T>(Guard<'a, T>);

/// The elements of a [`PinnedBuffer`], while no queued work uses them.
pub struct PinnedWrite<'a, T>(Guard<'a, T>);

struct Guard<'a, T> {
    start: Raw<T>,
    len: usize,
    _loan: HostLoan<'a>,
    _elements: PhantomData<&'a mut [T]>,
}

macro_rules! guards {
    ($($guard:ident),*) => {$(
        impl<T> Deref for $guard<'_, T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                // SAFETY: no queued work writes the elements. Queueing any needs a mutable borrow of the buffer,
                // or a replay, which the loan rules out.
                unsafe { slice::from_raw_parts(self.0.start.0, self.0.len) }
            }
        }

        impl<T: fmt::Debug> fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.deref().fmt(f)
            }
        }
    )*};
}

guards!(PinnedRead, PinnedWrite);

impl<T> DerefMut for PinnedWrite<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: no queued work uses the elements, and the guard has the only borrow of the buffer.
        unsafe { slice::from_raw_parts_mut(self.0.start.0, self.0.len) }
    }
}
