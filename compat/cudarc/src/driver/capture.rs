//! The capture that a thread has open, and those of other libraries.

use cuda_safe::{
    Capture, Stream,
    sys::driver::{CUstreamCaptureMode, cuThreadExchangeStreamCaptureMode},
};
use std::{cell::RefCell, rc::Rc};

pub(super) struct Open {
    pub stream: Stream,
    pub capture: Capture,
    pub afterwards: RefCell<Vec<Box<dyn FnOnce()>>>,
}

thread_local! {
    pub(super) static OPEN: RefCell<Option<Rc<Open>>> = const { RefCell::new(None) };
}

#[inline]
pub(super) fn open() -> Option<Rc<Open>> {
    OPEN.try_with(|open| open.borrow().clone()).ok().flatten()
}

pub(crate) fn is_capturing() -> bool {
    open().is_some()
}

/// Makes calls of `cuda-safe` as part of the thread's capture, if it has one.
#[inline]
pub(crate) fn recorded<R>(calls: impl FnOnce() -> R) -> R {
    match open() {
        Some(open) => open.capture.record(calls),
        None => calls(),
    }
}

/// Has `undo` called once the thread's capture has ended.
pub(crate) fn after_capture(undo: impl FnOnce() + 'static) {
    if let Some(open) = open() {
        open.afterwards.borrow_mut().push(Box::new(undo));
    }
}

/// Makes a call that would otherwise end another library's capture in the global mode.
pub(crate) fn relaxed<R>(call: impl FnOnce() -> R) -> R {
    let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the mode is valid for a read and a write.
    let mut exchange = || unsafe { cuThreadExchangeStreamCaptureMode(&mut mode) };
    let (entered, result) = (exchange(), call());
    let _ = entered.and_then(|()| exchange());
    result
}
