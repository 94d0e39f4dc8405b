//! The long way through the door: orders a submission behind what it conflicts with, and publishes its accesses.

use super::{
    Access, Place, Resource, State, Stream, Submission, capture, latch::Guard, submission::Publishing,
    timeline::Timeline, uses::Uses,
};
use crate::{Result, error::ensure};
use smallvec::SmallVec;
use std::sync::{Arc, atomic::Ordering};

/// How many different allocations a submission can use without a heap allocation.
const INLINE: usize = 33;

/// The work keeps its own result.
type Work<'w> = &'w mut dyn FnMut(&mut Submission<'_>);

/// Locked allocations, and whether each is written.
type Held<'a> = SmallVec<[(Guard<'a, Uses>, bool); INLINE]>;

/// Notes a submission's accesses when dropped, however its work ended, and releases their locks.
struct Passage<'a, 'b> {
    timeline: &'a Arc<Timeline>,
    number: u64,
    held: &'a mut Held<'b>,
}

impl Drop for Passage<'_, '_> {
    fn drop(&mut self) {
        let mut early = false;
        while let Some((mut uses, write)) = self.held.pop() {
            early |= uses.record(self.timeline, self.number, write);
        }
        if early {
            self.timeline.mark_early();
        }
    }
}

impl Stream {
    /// Returns whether the work left something to be kept alive.
    pub(super) fn order_and_run(
        &self,
        operation: &'static str,
        state: &mut State,
        accesses: &[Access<'_>],
        extra: Option<&Access<'_>>,
        work: Work<'_>,
    ) -> Result<bool> {
        let mut resources: SmallVec<[(&Arc<Resource>, bool); INLINE]> = SmallVec::new();
        for access in accesses.iter().chain(extra) {
            access.check_device(operation, self.device())?;
            resources.push((access.resource, access.write));
        }
        resources.sort_unstable_by_key(|(resource, write)| (Arc::as_ptr(resource), !write));
        resources.dedup_by_key(|(resource, _)| Arc::as_ptr(resource));
        if capture::is_open() {
            return self.record_into_graph(operation, state, accesses, &resources, work).map(|()| false);
        }

        let mut held = Held::new();
        for &(resource, write) in &resources {
            let mut uses = resource.uses.lock();
            let mut crossed = false;
            for (other, number) in uses.blockers(write) {
                if !Arc::ptr_eq(other, &self.0.timeline) && !state.waited.covers(other, number) {
                    // SAFETY: the stream lives as long as `self`, and its context is current.
                    let reached = unsafe { other.hold_back(self.0.raw.0, number) }?;
                    state.waited.note(other, reached);
                    crossed = true;
                }
            }
            if crossed {
                uses.note_crossing();
            }
            held.push((uses, write));
        }
        let is_lent = |access: &Access<'_>| access.unborrowed && access.resource.host_loans.load(Ordering::Acquire) > 0;
        ensure!(
            !accesses.iter().any(is_lent),
            Capture,
            operation,
            "a guard on its pinned memory is alive, or was forgotten"
        );
        let submission = Submission::new(self, state, accesses, None);
        // In this order, the submission is published before any lock is released.
        let _passage = Passage { timeline: &self.0.timeline, number: submission.progress().0, held: &mut held };
        let mut publishing = Publishing(submission);
        work(&mut publishing.0);
        Ok(publishing.0.keeps_something())
    }

    /// Ordering is left to each replay, which declares all that is noted here.
    fn record_into_graph(
        &self,
        operation: &'static str,
        state: &mut State,
        accesses: &[Access<'_>],
        resources: &[(&Arc<Resource>, bool)],
        work: Work<'_>,
    ) -> Result<()> {
        let is_near = |resource: &Resource| resource.device == *self.device() || resource.place == Place::Pinned;
        let are_near = resources.iter().all(|(resource, _)| is_near(resource));
        ensure!(are_near, Capture, operation, "a graph cannot hold a copy between devices");
        // Work may rely on the locks to have a library's handle to itself, as a transform does with its plan.
        let _locks = Vec::from_iter(resources.iter().map(|(resource, _)| resource.uses.lock()));
        capture::with_open(|capture| {
            let open = &capture.stream;
            ensure!(open == self, Capture, operation, "this thread is capturing {open:?}, and {self:?} is another");
            resources.iter().for_each(|&(resource, write)| capture.note(resource, write));
            work(&mut Publishing(Submission::new(self, state, accesses, Some(capture))).0);
            Ok(())
        })
    }
}
