//! Events, for timing and for ordering work that is not tracked.

use super::stream::CudaStream;
use crate::error::DriverError;
use cuda_safe::{Event, sys::driver::CUevent_flags};

/// A point in a stream.
#[derive(Debug)]
pub struct CudaEvent(Event);

impl CudaStream {
    /// Marks the present end of the stream. It notes the time if there are `flags`, and they do not disable that.
    pub fn record_event(&self, flags: Option<CUevent_flags>) -> Result<CudaEvent, DriverError> {
        let is_timed = flags.is_some_and(|flags| flags.0 & CUevent_flags::CU_EVENT_DISABLE_TIMING.0 == 0);
        self.run(|stream| if is_timed { stream.record_timed_event() } else { stream.record_event() }).map(CudaEvent)
    }

    /// Makes later work on this stream wait for the event.
    pub fn wait(&self, event: &CudaEvent) -> Result<(), DriverError> {
        self.run(|stream| stream.wait(&event.0))
    }

    /// Makes later work on this stream wait for all that is on `other` now.
    pub fn join(&self, other: &CudaStream) -> Result<(), DriverError> {
        self.wait(&other.record_event(None)?)
    }
}

impl CudaEvent {
    /// Blocks the host until the event is reached.
    pub fn synchronize(&self) -> Result<(), DriverError> {
        self.0.synchronize().map_err(DriverError::of)
    }

    /// The milliseconds from this event to `end`. It waits for both.
    pub fn elapsed_ms(&self, end: &Self) -> Result<f32, DriverError> {
        end.0.elapsed_since(&self.0).map(|time| time.as_secs_f32() * 1e3).map_err(DriverError::of)
    }
}
