//! A stream for each thread, in place of CUDA's per-thread default stream.

use super::{handle::Stream, reclaim::deferred::Sweep, track::timeline::Timeline};
use crate::{Device, Result, error::During};
use cuda_sys::driver::CUstream_flags;
use std::cell::RefCell;

thread_local! {
    /// At most one for each device.
    static STREAMS: RefCell<Vec<Stream>> = const { RefCell::new(Vec::new()) };
}

impl Device {
    /// The calling thread's stream on this device, which the first call makes.
    ///
    /// It stands in for CUDA's per-thread default stream, and like that one it is ordered both ways against the
    /// [legacy stream](Self::legacy_stream). Unlike that one it has a handle of its own, so it is the same stream on
    /// any thread that it is sent to, and may outlive its thread. Give foreign code that [handle](Stream::raw): work on
    /// `CU_STREAM_PER_THREAD` is not ordered against it.
    pub fn per_thread_stream(&self) -> Result<Stream> {
        let known = STREAMS.try_with(|streams| streams.borrow().iter().find(|stream| stream.device() == self).cloned());
        if let Ok(Some(stream)) = known {
            return Ok(stream);
        }
        let make = || Timeline::with_flags(self, CUstream_flags::CU_STREAM_DEFAULT);
        let stream = self.with_reclaim(make).map(Stream::of).during("Device::per_thread_stream")?;
        // A thread that is ending keeps none.
        let _ = STREAMS.try_with(|streams| streams.borrow_mut().push(stream.clone()));
        self.sweep(Sweep::Cheap);
        Ok(stream)
    }
}
