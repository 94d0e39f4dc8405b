//! The host's waits for a stream.

use super::{
    handle::Stream,
    reclaim::{block_cache::BlockCache, free},
    thread,
    track::recorded::is_ready,
};
use crate::{
    Result,
    error::{During, ensure},
};
use cuda_sys::driver::{cuStreamQuery, cuStreamSynchronize};
use std::fmt::Display;

impl Stream {
    /// Waits until all work queued so far is done.
    ///
    /// ```no_run
    /// # use cuda_safe::*;
    /// # let stream = Device::new(0)?.new_stream()?;
    /// let mut x = Buffer::<f32>::zeros(&stream, 2)?;
    /// ops::fill(&stream, 1.0, &mut x)?;
    /// stream.synchronize()?;
    /// assert!(stream.is_idle()?);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If any work on the device has faulted.
    #[doc(alias("cuStreamSynchronize", "cudaStreamSynchronize"))]
    pub fn synchronize(&self) -> Result<()> {
        self.wait_for_all("Stream::synchronize")
    }

    pub(crate) fn wait_for_all(&self, operation: &'static str) -> Result<()> {
        self.wait_for_queue(operation).and_then(|()| self.device().after_waiting())
    }

    /// The wait alone. Whoever uses what the work made calls `Device::after_waiting` too.
    pub(crate) fn wait_for_queue(&self, operation: &'static str) -> Result<()> {
        self.check_can_wait(operation)?;
        let timeline = &self.0.timeline;
        let (queued, current) = (timeline.progress.queued(), self.device().enter().during(operation)?);
        // The pool can keep to a limit only with the blocks that it has.
        let is_limited = self.device().has_retention_limit();
        free::from_cache(timeline, if is_limited { BlockCache::take_all } else { BlockCache::take_unused });
        // SAFETY: the stream lives as long as `self`.
        unsafe { cuStreamSynchronize(self.0.raw.0) }.during(operation)?;
        drop(current);
        timeline.progress.note_done(queued);
        Ok(())
    }

    /// Refuses a call that would wait for this stream inside a submission or a capture.
    pub(crate) fn check_can_wait(&self, operation: &'static str) -> Result<()> {
        thread::check_not_submitting(operation).and_then(|()| self.check_uncaptured(operation))
    }

    /// The same for a call that returns a result, with the name of its form that does not. It comes first, so that a
    /// refusal records nothing.
    pub(crate) fn check_can_return(&self, operation: &'static str, instead: impl Display) -> Result<()> {
        ensure!(
            !self.is_capturing(),
            Capture,
            operation,
            "a graph cannot hold a call that waits for its result; `{instead}` leaves it on the device, and can be captured"
        );
        thread::check_not_submitting(operation)
    }

    /// Whether all work queued so far is done. It does not wait.
    #[doc(alias("cuStreamQuery", "cudaStreamQuery"))]
    pub fn is_idle(&self) -> Result<bool> {
        self.check_uncaptured("Stream::is_idle")?;
        let _current = self.device().enter().during("Stream::is_idle")?;
        // SAFETY: the stream lives as long as `self`.
        is_ready(unsafe { cuStreamQuery(self.0.raw.0) }).during("Stream::is_idle")
    }

    /// Gives all work so far an event, so that whoever waits for it does not wait for what comes next.
    #[cfg(feature = "nccl")]
    pub(crate) fn ensure_event(&self) -> Result<()> {
        self.check_uncaptured(crate::error::UNNAMED)?;
        self.0.timeline.event_behind(self.0.timeline.progress.queued()).map(drop)
    }
}
