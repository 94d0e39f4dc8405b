//! The calling thread's open capture.

use super::{
    contents::Contents,
    recorder::{Control, Recorder},
};
use crate::stream::{thread, track::resource::Resource};
use cuda_sys::driver::CUdeviceptr;
use std::{cell::RefCell, sync::Arc};

pub struct Capture {
    /// The id of the timeline whose work is recorded.
    pub stream: u64,
    pub recorder: Arc<Recorder>,
    pub contents: Contents,
}

thread_local! {
    static OPEN: RefCell<Option<Capture>> = const { RefCell::new(None) };
}

/// Keeps a capture open on this thread until it is closed or dropped.
pub struct Open(());

impl Open {
    pub fn new(capture: Capture) -> Self {
        OPEN.with(|open| open.replace(Some(capture)));
        thread::set_capture(true);
        Self(())
    }

    pub fn close(self) -> Contents {
        OPEN.with(RefCell::take).expect("only its opener closes a capture").contents
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        thread::set_capture(false);
        // Its guard may be in a thread-local value that is dropped after this one.
        let _ = OPEN.try_with(RefCell::take);
    }
}

/// A loop's or a branch's body in the thread's capture. Dropping it discards its work, unless it has a `control`.
pub struct Body {
    start: usize,
    pub control: Option<Control>,
}

impl Body {
    pub fn begin() -> Self {
        with_open(|capture| {
            capture.contents.begin_body();
            let start = capture.recorder.begin_body();
            capture.recorder.resume_if_exposed();
            Self { start, control: None }
        })
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        with_open(|capture| {
            capture.contents.end_body();
            capture.recorder.end_body(self.start, self.control);
            capture.recorder.resume_if_exposed();
        });
    }
}

pub fn with_open<R>(use_it: impl FnOnce(&mut Capture) -> R) -> R {
    OPEN.with(|open| use_it(open.borrow_mut().as_mut().expect("the caller has checked that the thread is recording")))
}

/// Whether the thread is recording the work of this timeline. It is not inside a submission.
#[inline]
pub fn is_recording_on(stream: u64) -> bool {
    let is_open = |open: &RefCell<Option<Capture>>| open.borrow().as_ref().is_some_and(|open| open.stream == stream);
    thread::is_recording() && OPEN.try_with(is_open).unwrap_or(false)
}

/// Offers the memory of a buffer that is being dropped to later allocations in the thread's capture.
#[inline]
pub(crate) fn recycle(resource: &Arc<Resource>, address: CUdeviceptr) {
    #[cold]
    fn offer(resource: &Arc<Resource>, address: CUdeviceptr) {
        // Inside a submission the capture is in use, and the memory just stays with the graph.
        let _ = OPEN.try_with(|open| {
            if let Ok(Some(capture)) = open.try_borrow_mut().as_deref_mut() {
                capture.contents.offer(resource, address);
            }
        });
    }

    if thread::is_recording() {
        offer(resource, address);
    }
}
