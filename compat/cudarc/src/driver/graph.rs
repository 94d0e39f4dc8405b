//! Capturing a thread's work on a stream, and replaying it.

use super::stream::CudaStream;
use crate::error::{DriverError, status_of};
use cuda_safe::{
    Capture, Error, Graph, Stream,
    sys::driver::{CUgraphInstantiate_flags, CUresult, CUstreamCaptureMode, CUstreamCaptureStatus},
};
use std::{cell::RefCell, sync::Arc};

struct Open {
    stream: Stream,
    capture: Capture,
    afterwards: Vec<Box<dyn FnOnce()>>,
}

thread_local! {
    static OPEN: RefCell<Option<Open>> = const { RefCell::new(None) };
}

/// Has `undo` called once the thread's capture has ended.
pub(crate) fn after_capture(undo: impl FnOnce() + 'static) {
    let _ = OPEN.try_with(|open| open.borrow_mut().as_mut().map(|open| open.afterwards.push(Box::new(undo))));
}

/// Recorded work. It keeps alive the memory and the modules that the work uses.
#[derive(Debug)]
pub struct CudaGraph {
    graph: Graph,
    stream: Arc<CudaStream>,
}

impl CudaStream {
    /// Records this thread's work on this stream from now on. Other threads' work runs as usual, whatever the mode.
    ///
    /// Allocations and uploads can be recorded. Waits, downloads, events and this thread's work on other streams are
    /// refused, and the capture can go on. A program that also calls `cuda-safe` itself keeps to the condition of
    /// [`Stream::begin_capture`], which cudarc's signature has no way to ask for.
    pub fn begin_capture(&self, _mode: CUstreamCaptureMode) -> Result<(), DriverError> {
        self.run(|stream| {
            let keep = |open: &RefCell<Option<Open>>| {
                // SAFETY: this crate gives `cuda-safe` no code of its users to run, so none of the calls that it makes
                // is under way, here or at the capture's end.
                let capture = unsafe { stream.begin_capture() }?;
                open.replace(Some(Open { stream: stream.clone(), capture, afterwards: Vec::new() }));
                Ok(())
            };
            OPEN.try_with(keep).map_err(|_| Error::other("begin_capture", "the thread is ending"))?
        })
    }

    /// Ends this thread's capture of the stream. The graph owns its memory, so the flags have nothing to change.
    pub fn end_capture(self: &Arc<Self>, _flags: CUgraphInstantiate_flags) -> Result<Option<CudaGraph>, DriverError> {
        let open = OPEN.try_with(|open| open.borrow_mut().take_if(|open| open.stream == self.inner));
        let Ok(Some(Open { capture, afterwards, .. })) = open else {
            let error = Error::other("end_capture", "this thread is not capturing the stream");
            return Err(DriverError(status_of(error, CUresult::CUDA_ERROR_ILLEGAL_STATE)));
        };
        let graph = capture.end();
        afterwards.into_iter().for_each(|undo| undo());
        self.run(|_| graph).map(|graph| Some(CudaGraph { graph, stream: self.clone() }))
    }

    /// Whether this thread is capturing the stream.
    pub fn capture_status(&self) -> Result<CUstreamCaptureStatus, DriverError> {
        let is_open = OPEN.try_with(|open| open.borrow().as_ref().is_some_and(|open| open.stream == self.inner));
        Ok(match is_open {
            Ok(true) => CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE,
            _ => CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE,
        })
    }
}

impl CudaGraph {
    /// Queues the work on the stream that it was captured on.
    pub fn launch(&self) -> Result<(), DriverError> {
        self.stream.run(|stream| self.graph.replay(stream))
    }
}
