//! What slices and views have in common, and their raw pointers.

use super::{
    allocation::{Loan, Span},
    stream::CudaStream,
};
use cuda_safe::sys::driver::CUdeviceptr;
use std::sync::Arc;

/// It cannot be named outside, which seals the traits below.
pub trait HasSpan<T> {
    fn span(&self) -> Span<'_>;
}

/// Elements in device memory. This trait is sealed.
pub trait DeviceSlice<T>: HasSpan<T> {
    /// The number of elements.
    fn len(&self) -> usize;

    /// The number of bytes.
    fn num_bytes(&self) -> usize {
        self.span().bytes.len()
    }

    /// Whether there are no elements.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The stream that the memory was allocated on.
    fn stream(&self) -> &Arc<CudaStream> {
        &self.span().allocation.stream
    }
}

/// Elements that raw work can read.
pub trait DevicePtr<T>: DeviceSlice<T> {
    /// The address of the first element, for raw work on `stream`, which first waits for all other streams' uses.
    ///
    /// Raw work on that stream is tracked even if it is queued after the guard is dropped, except against a graph's
    /// launch on another stream. A failure, such as a stream of another device, is returned by the context's next call.
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        lend(self.span(), stream)
    }
}

/// Elements that raw work can write.
pub trait DevicePtrMut<T>: DeviceSlice<T> {
    /// [`DevicePtr::device_ptr`], for writing.
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        lend(self.span(), stream)
    }
}

/// Counts the raw work on a stream as a use of some memory, when it is dropped.
#[derive(Debug)]
#[must_use]
pub struct SyncOnDrop<'a> {
    pub(super) _guard: Option<Loan<'a>>,
}

#[inline]
fn lend<'a>(span: Span<'a>, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
    let context = stream.context();
    context.defer(context.make_current());
    let guard = context.defer(span.lend(&stream.inner));
    (span.bytes.into_vector().address(), SyncOnDrop { _guard: guard })
}
