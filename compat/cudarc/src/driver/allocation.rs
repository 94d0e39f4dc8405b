//! Untyped device memory, and the rule by which its uses are ordered.
//!
//! candle passes most outputs as `&`, so every use counts as a write. It also drops a pointer's guard before the launch
//! that uses the pointer. So an allocation remembers the streams that it was lent to, and before it is used on another
//! or freed, all that is on those by then counts as using it.

use super::{graph::recorded, stream::CudaStream};
use cuda_safe::{Access, Buffer, Error, RawAccess, Slice, Stream, ViewMut};
use std::{
    mem::ManuallyDrop,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU8, Ordering::*},
    },
};

/// The bits of `Allocation::lent`.
const TO_OWN: u8 = 1;
const TO_OTHERS: u8 = 2;

#[derive(Debug)]
pub struct Allocation {
    buffer: ManuallyDrop<Buffer<u8>>,
    pub stream: Arc<CudaStream>,
    lent: AtomicU8,
    /// The streams that it was lent to, beside its own.
    others: Mutex<Vec<Stream>>,
}

/// A range of an allocation.
#[derive(Clone, Copy, Debug)]
pub struct Span<'a> {
    pub allocation: &'a Allocation,
    pub bytes: Slice<'a, u8>,
}

impl Allocation {
    #[inline]
    pub fn new(stream: &Arc<CudaStream>, buffer: Buffer<u8>) -> Self {
        let (buffer, stream) = (ManuallyDrop::new(buffer), stream.clone());
        Self { buffer, stream, lent: AtomicU8::new(0), others: Mutex::default() }
    }

    #[inline]
    pub fn span(&self) -> Span<'_> {
        Span { allocation: self, bytes: self.buffer.as_slice() }
    }

    /// Counts all that is on the streams that it was lent to as its use. `next` orders its own work anyway.
    #[inline]
    fn count_raw_work(&self, next: Option<&Stream>) -> Result<(), Error> {
        let lent = self.lent.load(Acquire);
        let count = |stream: &Stream| match Some(stream) == next {
            true => Ok(()),
            false => stream.raw_access(self.span().access()).map(drop),
        };
        if lent & TO_OWN != 0 {
            count(&self.stream.inner)?;
        }
        if lent & TO_OTHERS != 0 {
            let others = self.others.lock().unwrap_or_else(PoisonError::into_inner).clone();
            others.iter().try_for_each(count)?;
        }
        Ok(())
    }

    #[inline]
    fn note_lent(&self, stream: &Stream) {
        let is_own = *stream == self.stream.inner;
        if !is_own {
            let mut others = self.others.lock().unwrap_or_else(PoisonError::into_inner);
            if !others.contains(stream) {
                others.push(stream.clone());
            }
        }
        self.lent.fetch_or(if is_own { TO_OWN } else { TO_OTHERS }, Release);
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // A free that cannot be ordered is left out.
        // SAFETY: the field is not used again.
        let _ = recorded(|| self.count_raw_work(None).map(|()| unsafe { ManuallyDrop::drop(&mut self.buffer) }));
    }
}

impl<'a> Span<'a> {
    /// It comes before tracked work on `stream` uses the span.
    #[inline]
    pub fn prepare(self, stream: &Stream) -> Result<Self, Error> {
        self.allocation.count_raw_work(Some(stream)).map(|()| self)
    }

    #[inline]
    pub fn access(self) -> Access<'a> {
        // SAFETY: it is device memory, of which the host holds no reference.
        unsafe { Access::write_shared(self.bytes) }.concurrent()
    }

    /// Lets raw work on `stream` use the span for as long as the allocation lives.
    #[inline]
    pub fn lend(self, stream: &'a Stream) -> Result<RawAccess<'a>, Error> {
        // The pointer is given out after a failure too, so that is no reason to free the memory early.
        if stream.device() == self.allocation.stream.inner.device() {
            self.allocation.note_lent(stream);
        }
        recorded(|| stream.raw_access(self.prepare(stream)?.access()))
    }

    /// The first `bytes` of it, as the output of a copy.
    ///
    /// # Safety
    /// The span is borrowed mutably, so the copy's input is no part of it.
    #[inline]
    pub unsafe fn output(self, operation: &'static str, bytes: usize) -> Result<ViewMut<'a, u8, 1>, Error> {
        let room = self.bytes.len();
        let short = |_| Error::other(operation, format!("the source has {bytes} bytes, and the destination {room}"));
        // SAFETY: it is our own device memory, and the caller vouches for the other operand.
        unsafe { self.bytes.slice(..bytes).map_err(short)?.into_vector().assume_mut() }
    }
}
