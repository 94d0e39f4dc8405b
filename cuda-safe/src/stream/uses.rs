//! One allocation's last writer, and every reader since.

use super::timeline::Timeline;
use smallvec::SmallVec;
use std::sync::Arc;

/// For how many uses an allocation has events recorded early, after each time that it made someone wait.
const EARLY_MARKS: u8 = 16;

/// From this many streams on, finished ones are dropped before another is added.
const CROWD: usize = 8;

/// What one stream has done to the allocation since the last write, by submission number.
struct Use {
    timeline: Arc<Timeline>,
    /// 0 if another stream made the last write.
    wrote: u64,
    last: u64,
}

impl Use {
    #[inline(always)]
    fn advance(&mut self, number: u64, write: bool) {
        self.last = number;
        if write {
            self.wrote = number;
        }
    }
}

#[derive(Default)]
pub(super) struct Uses {
    streams: SmallVec<[Use; 2]>,
    early_marks: u8,
}

impl Uses {
    #[inline]
    pub fn written(timeline: &Arc<Timeline>, number: u64) -> Self {
        let mut streams = SmallVec::new();
        streams.push(Use { timeline: timeline.clone(), wrote: number, last: number });
        Self { streams, early_marks: 0 }
    }

    /// Whether a stream can go on with no wait and no event. If so, it is now the first on the list.
    #[inline(always)]
    pub fn settle(&mut self, timeline: &Arc<Timeline>, write: bool) -> bool {
        self.early_marks == 0
            && match &self.streams[..] {
                [only] if !self.streams.spilled() => Arc::ptr_eq(&only.timeline, timeline),
                _ => self.settle_among_others(timeline, write),
            }
    }

    /// A stream that is on the list has waited for the last writer.
    #[cold]
    fn settle_among_others(&mut self, timeline: &Arc<Timeline>, write: bool) -> bool {
        let own = self.streams.iter().position(|used| Arc::ptr_eq(&used.timeline, timeline));
        own.filter(|_| !write || self.streams.len() == 1).map(|own| self.streams.swap(0, own)).is_some()
    }

    /// [`record`](Self::record), for the stream that was last [settled](Self::settle).
    #[inline(always)]
    pub fn record_settled(&mut self, number: u64, write: bool) {
        if let Some(own) = self.streams.first_mut() {
            own.advance(number, write);
        }
    }

    /// The submissions that must finish before a new read or write may start.
    #[inline]
    pub fn blockers(&self, write: bool) -> impl Iterator<Item = (&Arc<Timeline>, u64)> {
        // Every reader has waited for the writer, so whoever waits for the readers need not.
        let readers = write && self.streams.iter().any(|used| used.last > used.wrote);
        self.streams.iter().filter_map(move |used| match readers {
            true => (used.last > used.wrote).then_some((&used.timeline, used.last)),
            false => (used.wrote > 0).then_some((&used.timeline, used.wrote)),
        })
    }

    /// Notes that someone had to wait for this allocation's work, as they probably will again.
    pub fn note_crossing(&mut self) {
        self.early_marks = EARLY_MARKS;
    }

    /// Notes a submission that was ordered behind its blockers. Returns whether it is worth an event at once.
    pub fn record(&mut self, timeline: &Arc<Timeline>, number: u64, write: bool) -> bool {
        let is_own = |used: &Use| Arc::ptr_eq(&used.timeline, timeline);
        if write {
            self.streams.retain(|used| is_own(used));
        }
        match self.streams.iter_mut().find(|used| is_own(used)) {
            Some(own) => own.advance(number, write),
            None => {
                self.make_room();
                self.streams.push(Use {
                    timeline: timeline.clone(),
                    wrote: if write { number } else { 0 },
                    last: number,
                });
            }
        }
        let early = self.early_marks > 0;
        self.early_marks -= u8::from(early);
        early
    }

    /// Keeps the list from growing with the number of streams that ever read the allocation.
    fn make_room(&mut self) {
        if self.streams.len() >= CROWD && self.streams.len() == self.streams.capacity() {
            self.streams.retain(|used| !(used.timeline.is_closed() && used.timeline.is_done(used.last)));
            self.streams.reserve(self.streams.len() + 1);
        }
    }
}
