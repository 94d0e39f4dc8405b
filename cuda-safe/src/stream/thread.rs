//! What the calling thread is in the middle of, and the calls that this rules out.

use crate::{Error, Result, error::ensure, hint::rarely};
use std::cell::Cell;

/// It has no destructor, so it can be read while the thread ends.
struct Flags {
    is_submitting: Cell<bool>,
    is_recording: Cell<bool>,
    has_capture: Cell<bool>,
    is_background: Cell<bool>,
}

thread_local! {
    static FLAGS: Flags = const {
        Flags {
            is_submitting: Cell::new(false),
            is_recording: Cell::new(false),
            has_capture: Cell::new(false),
            is_background: Cell::new(false),
        }
    };
}

/// A number that no other live thread has.
pub fn id() -> usize {
    FLAGS.with(|flags| std::ptr::from_ref(flags) as usize)
}

#[inline]
pub fn is_submitting() -> bool {
    FLAGS.with(|flags| flags.is_submitting.get())
}

/// Whether the work that this thread queues goes into a capture of ours.
#[inline]
pub fn is_recording() -> bool {
    FLAGS.with(|flags| flags.is_recording.get())
}

/// Whether the thread has a capture, even one that is set aside.
pub fn has_capture() -> bool {
    FLAGS.with(|flags| flags.has_capture.get())
}

pub fn set_capture(is_open: bool) {
    FLAGS.with(|flags| flags.has_capture.set(is_open));
}

/// Runs `work` with the thread's capture set aside, so that what it queues happens once, now.
pub fn aside<R>(work: impl FnOnce() -> R) -> R {
    recording(false, work)
}

/// Runs `work` with the thread recording or not. That changes only for a closure, so no call sees it change midway.
pub fn recording<R>(is_recording: bool, work: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            FLAGS.with(|flags| flags.is_recording.set(self.0));
        }
    }

    let _restore = Restore(FLAGS.with(|flags| flags.is_recording.replace(is_recording)));
    work()
}

/// Marks the thread as one of ours. It then drops no user's value, and takes no error that a user might never see.
#[cfg(any(feature = "async", feature = "nccl"))]
pub fn become_background(device: &crate::Device) {
    FLAGS.with(|flags| flags.is_background.set(true));
    // The context and the relaxed capture mode stay for as long as the thread does.
    std::mem::forget(device.enter());
}

pub fn is_background() -> bool {
    FLAGS.with(|flags| flags.is_background.get())
}

/// Others may be waiting for the thread's submission, so it may neither start another nor wait for the device.
#[inline]
pub fn check_not_submitting(operation: &'static str) -> Result<()> {
    if is_submitting() {
        rarely();
        return Err(Error::Reentered { operation });
    }
    Ok(())
}

/// Refuses, during the thread's capture, a call that cannot be recorded.
#[inline]
pub fn check_not_recording(operation: &'static str) -> Result<()> {
    check_uncaptured(operation, is_recording())
}

#[inline]
pub fn check_uncaptured(operation: &'static str, is_captured: bool) -> Result<()> {
    ensure!(!is_captured, Capture, operation, "a graph cannot hold this call; make it before or after the capture");
    Ok(())
}

/// Refuses a call that blocks the host, where the thread is inside a submission or a capture.
#[inline]
pub fn check_can_wait(operation: &'static str) -> Result<()> {
    check_not_submitting(operation).and_then(|()| check_not_recording(operation))
}

/// Marks the thread as inside a submission.
pub struct Submitting(());

impl Submitting {
    #[inline]
    pub fn begin(operation: &'static str) -> Result<Self> {
        check_not_submitting(operation)?;
        FLAGS.with(|flags| flags.is_submitting.set(true));
        Ok(Self(()))
    }
}

impl Drop for Submitting {
    #[inline]
    fn drop(&mut self) {
        FLAGS.with(|flags| flags.is_submitting.set(false));
    }
}
