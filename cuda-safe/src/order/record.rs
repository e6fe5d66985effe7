//! Who has used which bytes of a resource: the last writers, and the readers since.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use super::standing::Standing;
use super::{Access, Fence, Timeline, Touch};

/// A record with more uses than this is searched for finished ones.
const TIDY_FROM: usize = 32;
/// Past this many unfinished uses, each stream's uses are merged, which can only make waits longer.
const MAX_USES: usize = 256;
/// A resource that has passed from one stream to another is likely to do so again, so this many of
/// its next uses end with a mark.
const MARKS_AFTER_HAND_OVER: u8 = 8;

/// Work on one stream, up to an epoch, that reads or writes `start..end`.
pub(crate) struct Use {
    pub(crate) timeline: Arc<Timeline>,
    /// Atomic, so that a repeated read can move the use to a later epoch under the shared lock.
    epoch: AtomicU64,
    start: usize,
    end: usize,
    write: bool,
}

impl Use {
    #[inline]
    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Relaxed)
    }

    pub(crate) fn fence(&self) -> Fence {
        Fence { timeline: Arc::clone(&self.timeline), epoch: self.epoch() }
    }

    /// Whether the use's epoch has not ended yet.
    #[inline]
    pub(super) fn is_current(&self) -> bool {
        self.epoch() == self.timeline.epoch()
    }

    #[inline]
    fn is_on(&self, timeline: &Timeline) -> bool {
        self.timeline.is(timeline)
    }

    fn absorb(&mut self, other: &Self) {
        self.epoch.fetch_max(other.epoch(), Relaxed);
        (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
    }

    #[inline]
    fn overlaps(&self, access: &Access<'_>) -> bool {
        self.start < access.end && access.start < self.end
    }

    /// Whether moving this use to `epoch` would record everything that `access` does.
    #[inline]
    fn stands_for(&self, access: &Access<'_>, timeline: &Timeline, epoch: u64) -> bool {
        let same = (self.start, self.end, self.write) == (access.start, access.end, access.write);
        let covers = self.start <= access.start && access.end <= self.end;
        self.is_on(timeline)
            && ((same && !access.write)
                || (covers && self.write >= access.write && self.epoch() == epoch))
    }
}

/// How finely a record tells one stream's uses apart.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Grain {
    #[default]
    Fine,
    /// The record has many uses, and keeps them apart only because their stream was
    /// [sharing](Timeline::is_sharing).
    FineForNow,
    /// The record has merged its uses. It goes on merging them even while there are few, since each
    /// access scans them all.
    Coarse,
}

#[derive(Default)]
pub(super) struct Record {
    /// Oldest first. A use is removed once it has finished, or a later use supersedes it.
    pub(super) uses: SmallVec<[Use; 2]>,
    standing: Vec<Standing>,
    tidy_above: usize,
    grain: Grain,
    /// Atomic, for readers under the shared lock.
    owed_marks: AtomicU8,
}

impl Record {
    #[inline]
    pub(super) fn written(timeline: &Arc<Timeline>, epoch: u64, end: usize) -> Self {
        let (timeline, epoch) = (Arc::clone(timeline), AtomicU64::new(epoch));
        let mut record = Self::default();
        record.uses.push(Use { timeline, epoch, start: 0, end, write: true });
        record
    }

    /// Whether the record has a use in `epoch`, and that epoch has not ended.
    #[inline]
    pub(super) fn is_current(&self, epoch: u64) -> bool {
        self.uses.iter().any(|earlier| earlier.epoch() == epoch && earlier.is_current())
    }

    /// Whether no other stream has a use.
    #[inline]
    pub(super) fn is_only_on(&self, timeline: &Timeline) -> bool {
        self.uses.iter().all(|earlier| earlier.is_on(timeline))
            && !self.has_standing_conflict(Some(timeline), true)
    }

    pub(super) fn note_hand_over(&self) {
        self.owed_marks.store(MARKS_AFTER_HAND_OVER, Relaxed);
    }

    /// Whether the use that is being recorded must end with a mark. If so, one fewer is owed.
    #[inline]
    pub(super) fn take_owed_mark(&self) -> bool {
        self.owed_marks.fetch_update(Relaxed, Relaxed, |owed| owed.checked_sub(1)).is_ok()
    }

    pub(super) fn stand(&mut self, standing: Standing) {
        // Remove the standing uses of old graphs here. On weights that are only ever read, nothing
        // else would.
        self.flatten(Standing::is_over, |over| over.series.epoch.load(Relaxed));
        self.standing.push(standing);
    }

    /// Whether a read or a write from `timeline`, or from the host, needs [`lapse_for`](Self::lapse_for).
    #[inline]
    pub(super) fn has_standing_conflict(&self, timeline: Option<&Timeline>, write: bool) -> bool {
        self.standing.iter().any(|standing| standing.may_conflict(timeline, write))
    }

    /// Converts to ordinary uses every standing use that conflicts with a read or a write from
    /// `timeline`, or from the host if that is `None`.
    #[inline]
    pub(super) fn lapse_for(&mut self, timeline: Option<&Timeline>, write: bool) {
        if self.has_standing_conflict(timeline, write) {
            self.flatten(|standing| standing.may_conflict(timeline, write), Standing::lapse);
        }
    }

    /// All the uses of a resource that is being dropped, and so is held by no routine. Takes no
    /// lock.
    #[inline]
    pub(super) fn final_uses(&mut self) -> &[Use] {
        if !self.standing.is_empty() {
            self.flatten(|_| true, |over| over.series.epoch.load(Relaxed));
        }
        &self.uses
    }

    /// Turns the `chosen` standing uses into ordinary ones. The new uses supersede nothing, since
    /// they may be older than the uses that the record already has.
    #[cold]
    fn flatten(&mut self, chosen: impl Fn(&Standing) -> bool, epoch_of: impl Fn(&Standing) -> u64) {
        for standing in self.standing.extract_if(.., |standing| chosen(standing)) {
            let (timeline, epoch) = (&standing.series.timeline, epoch_of(&standing));
            let known = self.uses.len();
            for &Touch { start, end, write, .. } in &*standing.touches {
                let is_same = |earlier: &&Use| {
                    earlier.is_on(timeline)
                        && (earlier.start, earlier.end, earlier.write) == (start, end, write)
                };
                match self.uses[..known].iter().find(is_same) {
                    Some(same) => _ = same.epoch.fetch_max(epoch, Relaxed),
                    None => {
                        let (timeline, epoch) = (Arc::clone(timeline), AtomicU64::new(epoch));
                        self.uses.push(Use { timeline, epoch, start, end, write });
                    }
                }
            }
        }
    }

    /// The uses on other streams that `access` must come after.
    #[inline]
    pub(super) fn conflicts<'a>(
        &'a self,
        access: &'a Access<'_>,
        timeline: &'a Timeline,
    ) -> impl Iterator<Item = &'a Use> {
        self.uses.iter().filter(move |earlier| {
            !earlier.is_on(timeline) && (earlier.write || access.write) && earlier.overlaps(access)
        })
    }

    /// The uses that the host must wait for before it reads, or writes.
    pub(super) fn host_conflicts(&mut self, write: bool) -> Vec<Fence> {
        self.lapse_for(None, write);
        self.uses.iter().filter(|earlier| earlier.write || write).map(Use::fence).collect()
    }

    /// An existing use that can be moved to `epoch`, so that `access` needs no new one.
    #[inline]
    pub(super) fn stand_in(
        &self,
        access: &Access<'_>,
        timeline: &Timeline,
        epoch: u64,
    ) -> Option<&Use> {
        self.uses.iter().find(|earlier| earlier.stands_for(access, timeline, epoch))
    }

    /// Notes a read under the shared lock, for which [`stand_in`](Self::stand_in) found a use.
    #[inline]
    pub(super) fn renew(&self, access: &Access<'_>, timeline: &Timeline, epoch: u64) {
        // If the epoch has ended since the lock was taken, `stand_in` no longer finds that use.
        // Then renew every use that could be the one.
        let renew = |earlier: &Use| {
            if earlier.epoch() < epoch {
                earlier.epoch.fetch_max(epoch, Relaxed);
            }
        };
        match self.stand_in(access, timeline, epoch) {
            Some(earlier) => renew(earlier),
            None => {
                self.uses.iter().filter(|u| u.is_on(timeline) && u.overlaps(access)).for_each(renew)
            }
        }
    }

    /// Notes an access that has been ordered after its [`conflicts`](Self::conflicts).
    #[inline]
    pub(super) fn note(&mut self, access: &Access<'_>, timeline: &Arc<Timeline>, epoch: u64) {
        match self.stand_in(access, timeline, epoch) {
            Some(earlier) => earlier.epoch.store(epoch, Relaxed),
            None => self.add(access, timeline, epoch),
        }
    }

    fn add(&mut self, access: &Access<'_>, timeline: &Arc<Timeline>, epoch: u64) {
        self.remove_superseded(access, timeline);
        let &Access { start, end, write, .. } = access;
        match self.uses.last_mut() {
            Some(last)
                if last.is_on(timeline)
                    && (last.write, last.epoch()) == (write, epoch)
                    && (last.end == start || last.start == end) =>
            {
                (last.start, last.end) = (last.start.min(start), last.end.max(end));
            }
            _ => {
                let (timeline, epoch) = (Arc::clone(timeline), AtomicU64::new(epoch));
                self.uses.push(Use { timeline, epoch, start, end, write });
            }
        }
        let (count, is_sharing) = (self.uses.len(), timeline.is_sharing());
        if self.grain == Grain::Coarse && (is_sharing || count == 1) {
            self.grain = Grain::Fine;
        }
        let is_due = match self.grain {
            Grain::Fine => count > self.tidy_above.max(TIDY_FROM),
            Grain::FineForNow => count > TIDY_FROM && (count > self.tidy_above || !is_sharing),
            Grain::Coarse => count > self.tidy_above,
        };
        if is_due {
            self.tidy(timeline);
        }
    }

    /// Removes the bytes of `access` from the uses that it supersedes. A write supersedes every use
    /// that it overlaps, and a read supersedes earlier reads on its own stream.
    fn remove_superseded(&mut self, access: &Access<'_>, timeline: &Timeline) {
        let mut index = 0;
        while let Some(earlier) = self.uses.get_mut(index) {
            index += 1;
            let superseded = access.write || (!earlier.write && earlier.is_on(timeline));
            if !superseded || !earlier.overlaps(access) {
                continue;
            }
            match (earlier.start < access.start, access.end < earlier.end) {
                (false, false) => {
                    index -= 1;
                    self.uses.remove(index);
                }
                (true, false) => earlier.end = access.start,
                (false, true) => earlier.start = access.end,
                (true, true) => {
                    let tail = Use {
                        timeline: Arc::clone(&earlier.timeline),
                        epoch: AtomicU64::new(earlier.epoch()),
                        start: access.end,
                        ..*earlier
                    };
                    earlier.end = access.start;
                    self.uses.insert(index, tail);
                }
            }
        }
    }

    #[cold]
    fn tidy(&mut self, timeline: &Timeline) {
        let asks_driver = self.uses.len() > TIDY_FROM;
        self.uses.retain(|earlier| {
            let finished = if asks_driver && !earlier.is_on(timeline) {
                earlier.timeline.poll(earlier.epoch()).unwrap_or(false)
            } else {
                earlier.timeline.is_known_finished(earlier.epoch())
            };
            !finished
        });
        self.grain = if timeline.is_sharing() { Grain::FineForNow } else { Grain::Coarse };
        if self.grain == Grain::Coarse {
            self.merge_neighbours(timeline);
        }
        if self.uses.len() > MAX_USES {
            self.merge_by_stream();
        }
        self.tidy_above = self.uses.len() * 2;
    }

    /// Merges neighbouring uses of `timeline`, and neighbouring uses that `timeline` already
    /// follows. It never merges across bytes that another stream may be using concurrently.
    fn merge_neighbours(&mut self, timeline: &Timeline) {
        let is_before = |u: &Use| u.is_on(timeline) || timeline.follows(&u.timeline, u.epoch());
        let (mut before, beside): (Vec<_>, Vec<_>) = self.uses.drain(..).partition(is_before);
        // The uses of `timeline` itself go last, since they are the latest.
        before.sort_unstable_by_key(|u| (u.is_on(timeline), u.timeline.id(), u.write, u.start));
        before.dedup_by(|next, merged| {
            let is_between = |other: &Use| {
                (next.write || other.write) && other.start < next.start && merged.end < other.end
            };
            let merges = next.is_on(&merged.timeline)
                && next.write == merged.write
                && (next.is_on(timeline) || next.epoch() == merged.epoch())
                && (next.start <= merged.end || !beside.iter().any(is_between));
            if merges {
                merged.absorb(next);
            }
            merges
        });
        self.uses.extend(beside.into_iter().chain(before));
    }

    fn merge_by_stream(&mut self) {
        for next in std::mem::take(&mut self.uses) {
            let alike = |u: &&mut Use| u.is_on(&next.timeline) && u.write == next.write;
            match self.uses.iter_mut().find(alike) {
                Some(merged) => merged.absorb(&next),
                None => self.uses.push(next),
            }
        }
    }
}
