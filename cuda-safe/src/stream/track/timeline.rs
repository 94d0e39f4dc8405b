//! Turns the number of a stream's submission into an event that others can wait for.
//!
//! A timeline outlives its stream for as long as some resource remembers work on it.

use super::{
    progress::Progress,
    recorded::{RecordedEvent, RecordedEvents, is_ready},
};
use crate::{
    Device, Error, Result,
    device::PerDevice,
    error::{UNNAMED, refusal},
    raw::{Raw, out},
    stream::{reclaim::block_cache::BlockCache, thread},
    sync::{
        Mutex, RwLock,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*},
        lock,
    },
};
use cuda_sys::driver::*;
use std::sync::{Arc, PoisonError, Weak};

static TIMELINES: PerDevice<Mutex<Vec<Weak<Timeline>>>> = PerDevice::new();

/// Whose a stream is.
#[derive(Clone, Copy, PartialEq)]
pub enum Ownership {
    Ours,
    /// Another's, which lives until its timeline is closed and all of it is done.
    Shared,
    /// Another's, which may be gone once its timeline is closed.
    Borrowed,
}

pub struct Timeline {
    pub id: u64,
    pub device: Device,
    pub progress: Progress,
    pub cache: Mutex<BlockCache>,
    pub ownership: Ownership,
    /// Only a `Stream` may use it as it is. All others go through `is_usable`.
    pub raw: Raw<CUstream_st>,
    /// Held for reading while `raw` is used. Once it is false, the last event follows all that the stream was given,
    /// unless that `is_lost`.
    is_usable: RwLock<bool>,
    is_lost: AtomicBool,
    is_closed: AtomicBool,
    events: Mutex<RecordedEvents>,
    /// How many frees were queued here, and how many of them the host has seen finish.
    frees: AtomicU64,
    frees_done: AtomicU64,
    /// Of another's stream: the thread that last made a call on it.
    user: AtomicUsize,
}

impl Device {
    pub(in crate::stream) fn timelines(&self) -> Vec<Arc<Timeline>> {
        lock(TIMELINES.get(self)).iter().filter_map(Weak::upgrade).collect()
    }

    /// Whether another library is capturing one of the streams that it has lent us.
    pub(crate) fn has_owners_capture(&self) -> bool {
        self.timelines().iter().any(|timeline| timeline.is_captured_by_owner())
    }
}

/// Whether work on a stream would go into a capture, or break one.
///
/// # Safety
/// The stream is alive, and its context is current.
pub unsafe fn is_captured(stream: CUstream) -> Result<bool> {
    // SAFETY: the caller vouches for the stream, and the output is valid for a write.
    match unsafe { out(|status| cuStreamIsCapturing(stream, status)) } {
        // The legacy stream, while a stream that blocks on it is captured.
        Err(error) if error.status() == Some(CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) => Ok(true),
        status => Ok(status? != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE),
    }
}

fn captured() -> Error {
    refusal!(Capture, UNNAMED, "it has to wait for earlier work on a borrowed stream, whose owner is capturing it")
}

fn lost() -> Error {
    refusal!(
        Capture,
        UNNAMED,
        "it has to wait for work on a borrowed stream that was dropped when no event could be recorded on it, as \
         during its owner's capture"
    )
}

impl Timeline {
    /// Makes a non-blocking stream.
    pub fn new(device: &Device) -> Result<Arc<Self>> {
        Self::with_flags(device, CUstream_flags::CU_STREAM_NON_BLOCKING)
    }

    pub fn with_flags(device: &Device, flags: CUstream_flags) -> Result<Arc<Self>> {
        let _current = device.enter()?;
        // SAFETY: the output is valid for a write.
        let stream = unsafe { out(|stream| cuStreamCreate(stream, flags.0)) }?;
        Ok(Self::of(device, stream, Ownership::Ours))
    }

    /// `stream` belongs to the device's context, and lives for as long as `ownership` says.
    pub fn of(device: &Device, stream: CUstream, ownership: Ownership) -> Arc<Self> {
        static NEXT_ID: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        let timeline = Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            device: device.clone(),
            progress: Progress::default(),
            cache: Mutex::default(),
            ownership,
            raw: Raw(stream),
            is_usable: RwLock::new(true),
            is_lost: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            events: Mutex::default(),
            frees: AtomicU64::new(0),
            frees_done: AtomicU64::new(0),
            user: AtomicUsize::new(0),
        });
        let mut timelines = lock(TIMELINES.get(device));
        if timelines.len() == timelines.capacity() {
            timelines.retain(|timeline| timeline.strong_count() > 0);
            let live = timelines.len();
            timelines.reserve(live + 1);
        }
        timelines.push(Arc::downgrade(&timeline));
        drop(timelines);
        timeline
    }

    /// Its place in a set of streams that is one word. Streams share these, so the set may seem larger than it is.
    #[inline(always)]
    pub fn bit(&self) -> u64 {
        1 << (self.id % 64)
    }

    /// Notes that this thread makes calls on another's stream.
    pub fn note_user(&self) {
        self.user.store(thread::id(), Relaxed);
    }

    /// Calls `use_it` in the stream's context, unless the stream is gone.
    fn with_stream<R>(&self, use_it: impl FnOnce(CUstream) -> Result<R>) -> Result<Option<R>> {
        let is_usable = self.is_usable.read().unwrap_or_else(PoisonError::into_inner);
        if !*is_usable {
            return Ok(None);
        }
        let current = self.device.enter()?;
        let result = use_it(self.raw.0)?;
        current.leave().map(|()| Some(result))
    }

    /// Takes a failure for no.
    #[inline]
    pub fn is_captured_by_owner(&self) -> bool {
        // SAFETY: the stream is kept alive, and its context is current.
        self.ownership != Ownership::Ours
            && matches!(self.with_stream(|raw| unsafe { is_captured(raw) }), Ok(Some(true)))
    }

    /// Records an event behind all that is queued now.
    ///
    /// # Safety
    /// The stream is alive, and its context is current.
    unsafe fn record_unless_captured(&self) -> Result<Arc<RecordedEvent>> {
        // SAFETY: by the caller's promise.
        let check = || match self.ownership != Ownership::Ours && unsafe { is_captured(self.raw.0) }? {
            true => Err(captured()),
            false => Ok(()),
        };
        check()?;
        // Read before recording, so that the event follows at least this much.
        let (number, spare) = (self.progress.queued(), lock(&self.events).take_spare());
        // SAFETY: by the caller's promise.
        let event = unsafe { RecordedEvent::record(spare, &self.device, self.raw.0, number) }?;
        // The owner may have begun on another thread just now, and the event is then of no use. It does no harm to a
        // capture of this stream. On the legacy stream it breaks that of a blocking one, which nothing can prevent.
        check()?;
        lock(&self.events).insert(event.clone());
        Ok(event)
    }

    /// An event behind all that is on the stream now, its owner's work included.
    pub fn record(&self) -> Result<Arc<RecordedEvent>> {
        if self.is_closed.load(Acquire) {
            self.record_last()?;
        }
        // SAFETY: the stream is kept alive, and its context is current.
        match self.with_stream(|_| unsafe { self.record_unless_captured() })? {
            Some(event) => Ok(event),
            None => lock(&self.events).last().filter(|_| !self.is_lost()).ok_or_else(lost),
        }
    }

    /// Records an event behind the submission that is under way, so that a wait for it takes in no later work.
    ///
    /// # Safety
    /// The caller is that submission, and has queued all its work.
    #[cold]
    #[inline(never)]
    pub unsafe fn record_behind(&self, number: u64) {
        let spare = lock(&self.events).take_spare();
        // Without it, the wait is merely longer.
        // SAFETY: a submission keeps its stream alive, and its context current.
        if let Ok(event) = unsafe { RecordedEvent::record(spare, &self.device, self.raw.0, number) } {
            lock(&self.events).insert(event);
        }
    }

    /// The earliest event that follows a number that has been taken. It waits until that is queued.
    #[inline]
    pub fn event_behind(&self, number: u64) -> Result<Arc<RecordedEvent>> {
        self.progress.wait_until_queued(number);
        let known = lock(&self.events).following(number);
        known.map_or_else(|| self.record(), Ok)
    }

    /// Makes `waiter` wait on the device for submission `number`, and returns how far that wait reaches.
    ///
    /// # Safety
    /// `waiter` is a live stream of the current context.
    #[inline]
    pub unsafe fn queue_wait(&self, waiter: CUstream, number: u64) -> Result<u64> {
        let event = self.event_behind(number)?;
        // SAFETY: the event is alive, and the caller vouches for the stream.
        unsafe { cuStreamWaitEvent(waiter, event.raw.0, 0) }?;
        Ok(event.number)
    }

    /// Whether submission `number` is done. It does not wait, and takes a failure for no.
    pub fn is_done(&self, number: u64) -> bool {
        let poll = || -> Result<()> {
            let known = lock(&self.events).following(number);
            // Recording would block with the thread that is queueing, if the queue is full.
            if known.is_none() && self.progress.is_queueing() {
                return Ok(());
            }
            let (wanted, _current) = (known.map_or_else(|| self.record(), Ok)?, self.device.enter()?);
            while self.progress.done() < number {
                let event = lock(&self.events).next_to_poll(wanted.clone(), self.progress.done());
                // SAFETY: the event is alive.
                if !is_ready(unsafe { cuEventQuery(event.raw.0) })? {
                    break;
                }
                self.progress.note_done(event.number);
            }
            Ok(())
        };
        let is_known = || self.progress.done() >= number;
        is_known() || (self.progress.queued() >= number && poll().is_ok() && is_known())
    }

    /// Whether nothing of ours is running or being queued here, as far as that can ever be known.
    pub fn is_idle(&self) -> bool {
        self.is_done(self.progress.queued()) || self.is_lost()
    }

    /// Whether the stream went back to its owner with no last event.
    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Acquire)
    }

    /// Blocks the host until a number that has been taken is done.
    pub fn wait_until_done(&self, number: u64) -> Result<()> {
        if self.progress.done() >= number { Ok(()) } else { self.wait_for(&*self.event_behind(number)?) }
    }

    fn wait_for(&self, event: &RecordedEvent) -> Result<()> {
        let _current = self.device.enter()?;
        // SAFETY: the event is alive.
        unsafe { cuEventSynchronize(event.raw.0) }?;
        self.progress.note_done(event.number);
        Ok(())
    }

    /// Frees pool memory behind all work so far. `false` if the stream cannot be used for that, and nothing was done.
    ///
    /// # Safety
    /// It is a live allocation of this device's pool, and all work on it is ordered before this point.
    pub unsafe fn queue_free(&self, address: CUdeviceptr) -> bool {
        let (is_ours, mut is_tried) = (self.ownership == Ownership::Ours, false);
        // A free would break the owner's capture. Only the thread that works on the stream can know that none begins.
        if is_ours || self.user.load(Relaxed) == thread::id() {
            // SAFETY: the stream is kept alive, its context is current, and the caller vouches for the rest.
            let _ = self.with_stream(|raw| unsafe {
                is_tried = is_ours || !is_captured(raw)?;
                if is_tried {
                    // A failure leaks.
                    cuMemFreeAsync(address, raw)?;
                    self.frees.fetch_add(1, Release);
                }
                Ok(())
            });
        }
        is_tried
    }

    /// Blocks the host until the frees queued here have run.
    pub fn wait_for_frees(&self) -> Result<()> {
        let frees = self.frees.load(Acquire);
        if frees > self.frees_done.load(Acquire) {
            self.wait_for(&*self.record()?)?;
            self.frees_done.fetch_max(frees, AcqRel);
        }
        Ok(())
    }

    /// Gives up the stream, and returns a number that follows all its work. No submission is under way, or will be.
    pub fn close(&self) -> u64 {
        let is_borrowed = self.ownership == Ownership::Borrowed;
        // A number of its own stands for the frees and for the owner's work, unless it could never have an event.
        if !(is_borrowed && self.is_captured_by_owner()) {
            self.progress.end(self.progress.begin());
        }
        self.is_closed.store(true, Release);
        // After a failure the stream stays if it can, so that the event can be recorded later.
        if self.record_last().is_err() && is_borrowed {
            self.is_lost.store(true, Release);
            *self.is_usable.write().unwrap_or_else(PoisonError::into_inner) = false;
        }
        self.progress.queued()
    }

    fn record_last(&self) -> Result<()> {
        let mut is_usable = self.is_usable.write().unwrap_or_else(PoisonError::into_inner);
        if !*is_usable {
            return Ok(());
        }
        let current = self.device.enter()?;
        // SAFETY: the stream is still usable, and its context is current.
        unsafe { self.record_unless_captured() }?;
        *is_usable = false;
        if self.ownership == Ownership::Ours {
            // SAFETY: nobody uses the handle from now on. The driver finishes the queue, and does not wait.
            let _ = unsafe { cuStreamDestroy(self.raw.0) };
        }
        current.leave()
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        if self.ownership == Ownership::Ours
            && *self.is_usable.get_mut().unwrap_or_else(PoisonError::into_inner)
            && let Ok(_current) = self.device.enter()
        {
            // SAFETY: the stream is ours, and nobody has its handle.
            let _ = unsafe { cuStreamDestroy(self.raw.0) };
        }
    }
}
