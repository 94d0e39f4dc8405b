//! Events: points in a stream that can be waited for and timed.

use super::{
    handle::Stream,
    reclaim::deferred::Deleter,
    sticky_error,
    submit::submission::Submission,
    thread,
    track::{recorded::is_ready, timeline::Timeline},
};
use crate::{
    Device, Result,
    error::{During, UNNAMED, ensure},
    raw::{Raw, out},
};
use cuda_sys::driver::*;
use std::{
    fmt,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

/// A point in a stream, which is reached when all work queued before it is done.
///
/// Correctness never needs one. It is for timing, and for waiting for a part of a stream.
pub struct Event {
    raw: Raw<CUevent_st>,
    device: Device,
    origin: Origin,
}

enum Origin {
    /// Behind this submission.
    Ours { timeline: Arc<Timeline>, number: u64, timed: bool },
    /// The lock only lets threads share the event.
    Foreign { _deleter: Mutex<Option<Deleter>> },
}

impl Stream {
    /// Marks the present end of the stream.
    ///
    /// NVIDIA's manual: <https://docs.nvidia.com/cuda/cuda-driver-api/group__CUDA__EVENT.html>.
    ///
    /// ```no_run
    /// # use cuda_safe::*;
    /// # let stream = Device::new(0)?.new_stream()?;
    /// let (other, event) = (stream.device().new_stream()?, stream.record_event()?);
    /// other.wait(&event)?;
    /// other.synchronize()?;
    /// assert!(event.is_reached()?);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// It is refused in a capture.
    #[doc(alias("cuEventRecord", "cudaEventRecord"))]
    pub fn record_event(&self) -> Result<Event> {
        self.record("Stream::record_event", CUevent_flags::CU_EVENT_DISABLE_TIMING.0)
    }

    /// Marks the present end of the stream with an event that notes the time, for [`Event::elapsed_since`].
    pub fn record_timed_event(&self) -> Result<Event> {
        self.record("Stream::record_timed_event", CUevent_flags::CU_EVENT_DEFAULT.0)
    }

    /// Calls `work`, waits for what it queued on this stream, and returns the device's time for that with its result.
    ///
    /// Earlier work on the stream does not count. Time in which the stream stands idle does: while the host loads a
    /// kernel, say, or another stream has yet to write an input. So warm up first, or time a graph's replay.
    ///
    /// ```no_run
    /// # use cuda_safe::*;
    /// # let stream = Device::new(0)?.new_stream()?;
    /// let mut x = Buffer::<f32>::zeros(&stream, 1 << 20)?;
    /// let (time, ()) = stream.time(|| ops::fill(&stream, 1.0, &mut x))?;
    /// println!("{time:?}");
    /// assert_eq!(x.slice(..1)?.to_vec(&stream)?, [1.0]);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `work`. During a capture, it is refused before `work` is called.
    pub fn time<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<(Duration, R)> {
        const OPERATION: &str = "Stream::time";
        thread::check_can_wait(OPERATION)?;
        let start = self.record(OPERATION, CUevent_flags::CU_EVENT_DEFAULT.0)?;
        let result = work()?;
        let end = self.record(OPERATION, CUevent_flags::CU_EVENT_DEFAULT.0)?;
        Ok((end.elapsed_since(&start).on_behalf_of(OPERATION)?, result))
    }

    pub(crate) fn record(&self, operation: &'static str, flags: u32) -> Result<Event> {
        self.check_uncaptured(operation)?;
        // SAFETY: the event is all that is queued.
        unsafe { self.submit(operation, &[], |submission| submission.record_event(flags, submission.progress().0)) }
    }

    /// Makes later work on this stream wait, on the device, until `event` is reached.
    ///
    /// The automatic ordering counts this, and adds no wait of its own for the work before the event.
    ///
    /// # Errors
    /// It is refused in a capture.
    #[doc(alias("cuStreamWaitEvent", "cudaStreamWaitEvent"))]
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.check_uncaptured("Stream::wait")?;
        // SAFETY: the event is alive, and the wait touches no memory.
        unsafe {
            self.submit("Stream::wait", &[], |submission| {
                cuStreamWaitEvent(submission.raw_stream(), event.raw.0, 0)?;
                if let Origin::Ours { timeline, number, .. } = &event.origin {
                    submission.state.waited.note(timeline, *number);
                }
                Ok(())
            })
        }
    }
}

impl Submission<'_> {
    /// Records an event. All of submission `number` has been queued.
    pub(crate) fn record_event(&self, flags: u32, number: u64) -> Result<Event> {
        thread::check_uncaptured(UNNAMED, self.is_capturing())?;
        // SAFETY: the output is valid for a write.
        let raw = Raw(unsafe { out(|event| cuEventCreate(event, flags)) }?);
        let timed = flags & CUevent_flags::CU_EVENT_DISABLE_TIMING.0 == 0;
        let origin = Origin::Ours { timeline: self.timeline().clone(), number, timed };
        let event = Event { raw, device: self.device().clone(), origin };
        // SAFETY: the event and the stream are alive, and of the current context.
        unsafe { cuEventRecord(raw.0, self.raw_stream()) }?;
        Ok(event)
    }
}

impl Event {
    pub(super) fn foreign(device: &Device, raw: CUevent, deleter: Option<Deleter>) -> Self {
        Self { raw: Raw(raw), device: device.clone(), origin: Origin::Foreign { _deleter: Mutex::new(deleter) } }
    }

    /// The device whose stream it marks.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// For a foreign event, the driver has the answer.
    fn may_be_timed(&self) -> bool {
        !matches!(self.origin, Origin::Ours { timed: false, .. })
    }

    /// Blocks the host until the event is reached.
    #[doc(alias("cuEventSynchronize", "cudaEventSynchronize"))]
    pub fn synchronize(&self) -> Result<()> {
        self.wait_on_host("Event::synchronize")
    }

    pub(crate) fn wait_on_host(&self, operation: &'static str) -> Result<()> {
        thread::check_can_wait(operation)?;
        let _current = self.device.enter().during(operation)?;
        // SAFETY: the event is alive.
        unsafe { cuEventSynchronize(self.raw.0) }.during(operation)?;
        if let Origin::Ours { timeline, number, .. } = &self.origin {
            timeline.progress.note_done(*number);
        }
        sticky_error::check()
    }

    /// Whether the event has been reached. It does not wait.
    pub fn is_reached(&self) -> Result<bool> {
        let _current = self.device.enter().during("Event::is_reached")?;
        // SAFETY: the event is alive.
        is_ready(unsafe { cuEventQuery(self.raw.0) }).during("Event::is_reached")
    }

    /// The device's time from `start` to this event, or zero if `start` came later. Waits until both are reached.
    ///
    /// # Errors
    /// If either was not made by [`Stream::record_timed_event`], or they are on different devices.
    #[doc(alias("cuEventElapsedTime", "cudaEventElapsedTime"))]
    pub fn elapsed_since(&self, start: &Event) -> Result<Duration> {
        const OPERATION: &str = "Event::elapsed_since";
        static HAS_V2: LazyLock<bool> = LazyLock::new(|| LIBRARY.is_available("cuEventElapsedTime_v2"));
        let (here, there) = (self.device.ordinal(), start.device.ordinal());
        ensure!(
            self.may_be_timed() && start.may_be_timed(),
            Argument,
            OPERATION,
            "both events must come from `record_timed_event`"
        );
        ensure!(here == there, Argument, OPERATION, "the events are on devices {there} and {here}");
        start.wait_on_host(OPERATION)?;
        self.wait_on_host(OPERATION)?;
        let _current = self.device.enter().during(OPERATION)?;
        let elapsed = if *HAS_V2 { cuEventElapsedTime_v2 } else { cuEventElapsedTime_v1 };
        // SAFETY: both events are alive, and the output is valid for a write.
        let milliseconds = unsafe { out(|time| elapsed(time, start.raw.0, self.raw.0)) }.during(OPERATION)?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    /// The driver's handle, valid while the event lives. It must not be recorded again.
    pub fn raw(&self) -> CUevent {
        self.raw.0
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Origin::Ours { .. } = self.origin
            && let Ok(_current) = self.device.enter()
        {
            // SAFETY: the event is ours. Waits that are already queued on it are not affected.
            let _ = unsafe { cuEventDestroy(self.raw.0) };
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("device", &self.device.ordinal()).field("raw", &self.raw.0).finish()
    }
}
