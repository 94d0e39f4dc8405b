//! A tracked resource: something that queued work uses, and that is released only behind that work.

use super::{
    timeline::Timeline,
    uses::{Uses, Work},
};
use crate::{
    Device, Result,
    device::PlainMemory,
    error::During,
    stream::{
        reclaim::{
            block_cache::Block,
            deferred::{Deleter, Kind},
            free,
        },
        sticky_error, thread,
    },
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::*},
        lock,
    },
};
use std::{
    mem,
    sync::{Arc, PoisonError},
};

/// What kind of memory a resource is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Device,
    /// Page-locked host memory, which every device can reach.
    Pinned,
    /// A module's globals. Any launch from the module may touch them, and counts as a read; so any use through a
    /// view counts as a write.
    Module,
}

pub(crate) struct Resource {
    pub device: Device,
    pub place: Place,
    pub(in crate::stream) uses: Mutex<Uses>,
    /// Held by the work that lists it in an exclusive access.
    pub(in crate::stream) turn: Mutex<()>,
    /// Of a module that has had no view: the bits of the streams whose launches are not noted in `uses`. Nothing can
    /// conflict with those, so threads that share a kernel write no memory in common. It changes under that lock.
    pub(in crate::stream) launching: AtomicU64,
    release: Mutex<Release>,
}

enum Release {
    Nothing,
    Pooled(Block),
    /// On a device without pools.
    Plain(PlainMemory),
    /// A value whose drop releases the resource.
    Owner(Kind, Box<dyn Send>),
}

impl Resource {
    #[inline]
    fn new(device: &Device, place: Place, uses: Uses, release: Release) -> Arc<Self> {
        Arc::new(Self {
            device: device.clone(),
            place,
            uses: Mutex::new(uses),
            turn: Mutex::new(()),
            launching: AtomicU64::new(0),
            release: Mutex::new(release),
        })
    }

    /// Stands for an allocation of no bytes, or for memory that is not ours to release.
    pub fn empty(device: &Device, place: Place) -> Arc<Self> {
        Self::new(device, place, Uses::default(), Release::Nothing)
    }

    /// Tracks something that is ready for use now. `owner`, whose drop may wait for the device, is dropped some time
    /// after all work on it is done.
    pub fn owned_by(device: &Device, place: Place, owner: impl Send + 'static) -> Arc<Self> {
        Self::new(device, place, Uses::default(), Release::Owner(Kind::Waits, Box::new(owner)))
    }

    /// The same, for an owner whose drop does not wait.
    pub fn keeping(device: &Device, owner: impl Send + 'static) -> Arc<Self> {
        Self::new(device, Place::Device, Uses::default(), Release::Owner(Kind::Cheap, Box::new(owner)))
    }

    /// Tracks memory from outside a pool.
    pub(in crate::stream) fn plain(device: &Device, uses: Uses, memory: PlainMemory) -> Arc<Self> {
        Self::new(device, Place::Device, uses, Release::Plain(memory))
    }

    /// Tracks pool memory.
    #[inline]
    pub(in crate::stream) fn pooled(device: &Device, uses: Uses, block: Block) -> Arc<Self> {
        Self::new(device, Place::Device, uses, Release::Pooled(block))
    }

    /// Has `deleter` called some time after the resource is dropped and its work is done. Nothing else releases it.
    pub fn set_deleter(&self, deleter: Deleter) {
        *lock(&self.release) = Release::Owner(Kind::Foreign, Box::new(deleter));
    }

    pub fn is_owned(&self) -> bool {
        !matches!(*lock(&self.release), Release::Nothing)
    }

    /// Has nothing ever release it.
    pub fn disown(&self) {
        match mem::replace(&mut *lock(&self.release), Release::Nothing) {
            Release::Plain(mut memory) => memory.disown(),
            release => mem::forget(release),
        }
    }

    /// Has every launch from a module count as a read, the earlier ones too. It comes before any view of a global.
    pub fn track_launches(&self) {
        let mut uses = lock(&self.uses);
        uses.has_views = true;
        add_launches(&self.device, self.launching.swap(0, AcqRel), &mut uses);
    }

    /// Waits until the host may read, or write, the resource, and keeps graphs from it for the time of the loan.
    pub fn lend_to_host(&self, operation: &'static str, write: bool) -> Result<HostLoan<'_>> {
        thread::check_can_wait(operation)?;
        // Counted first, so that no replay can slip in behind the wait.
        let mut uses = lock(&self.uses);
        uses.host_loans += 1;
        if !unfinished(&uses, write).is_empty() {
            uses.note_crossing();
        }
        drop(uses);
        let loan = HostLoan(self);
        self.wait_on_host(operation, write).map(|()| loan)
    }

    /// Blocks the host until it may read, or write, the resource.
    pub fn wait_on_host(&self, operation: &'static str, write: bool) -> Result<()> {
        thread::check_can_wait(operation)?;
        let work = self.unfinished(write);
        work.iter().try_for_each(|(timeline, number)| timeline.wait_until_done(*number)).during(operation)?;
        sticky_error::check()
    }

    /// The work that an access conflicts with, and that is not known to be done.
    pub(in crate::stream) fn unfinished(&self, write: bool) -> Work {
        unfinished(&lock(&self.uses), write)
    }
}

fn unfinished(uses: &Uses, write: bool) -> Work {
    let work = uses.conflicts(write).filter(|(timeline, number)| timeline.progress.done() < *number);
    work.map(|(timeline, number)| (timeline.clone(), number)).collect()
}

/// A stream's last launch from any module stands for its last from this one. It came by the fast path and so waits
/// for nobody, which makes it safe to wait for.
fn add_launches(device: &Device, streams: u64, uses: &mut Uses) {
    if streams != 0 {
        let launching: Vec<Arc<Timeline>> = device.timelines();
        for timeline in launching.iter().filter(|timeline| streams & timeline.bit() != 0) {
            uses.add_earlier_read(timeline, timeline.progress.last_launch());
        }
    }
}

/// The host's use of pinned memory. Borrows keep other work away, but a graph borrows nothing.
pub(crate) struct HostLoan<'a>(&'a Resource);

impl Drop for HostLoan<'_> {
    fn drop(&mut self) {
        lock(&self.0.uses).host_loans -= 1;
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        let uses = self.uses.get_mut().unwrap_or_else(PoisonError::into_inner);
        match mem::replace(self.release.get_mut().unwrap_or_else(PoisonError::into_inner), Release::Nothing) {
            Release::Nothing => {}
            Release::Plain(memory) => self.device.defer_behind(unfinished(uses, true), Kind::Waits, Box::new(memory)),
            Release::Owner(kind, owner) => {
                add_launches(&self.device, *self.launching.get_mut(), uses);
                self.device.defer_behind(unfinished(uses, true), kind, owner);
            }
            // SAFETY: the block is ours, and that is all its work.
            Release::Pooled(block) => unsafe {
                match uses.sole_user() {
                    Some((timeline, last)) if timeline.device == self.device => free::behind_one(timeline, last, block),
                    _ => free::behind(&self.device, unfinished(uses, true), block),
                }
            },
        }
    }
}
