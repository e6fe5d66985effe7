//! The records that one submission has locked. The submission waits for the conflicting uses in
//! them, and then adds its own.

use std::sync::{Arc, RwLockReadGuard, RwLockWriteGuard};

use smallvec::SmallVec;

use super::locks::{Guard, Ranked};
use super::record::Record;
use super::standing::Standing;
use super::submit::Enqueue;
use super::{Access, Reach, Timeline, Tracked};
use crate::Result;
use crate::driver::cu;
use crate::driver::sys::CUstreamCaptureStatus;
use crate::error::ensure;

/// The most accesses that a launch with a tuple can have: 16 arguments and the module.
pub(crate) const INLINE_ACCESSES: usize = 17;

/// Accesses in the order in which their records are locked.
pub(super) type Sorted<'a> = SmallVec<[&'a Access<'a>; INLINE_ACCESSES]>;

/// Fills `sorted` with the accesses that are not empty, in locking order. Fails if the stream
/// cannot reach one of them.
#[inline]
pub(super) fn sort<'a>(
    sorted: &mut Sorted<'a>,
    accesses: impl Iterator<Item = &'a Access<'a>>,
    timeline: &Timeline,
) -> Result<()> {
    for access in accesses.filter(|access| access.start < access.end) {
        if !Arc::ptr_eq(&access.tracked.core, timeline.core()) {
            check_reach(access, timeline)?;
        }
        sorted.push(access);
    }
    sorted.sort_unstable_by_key(|access| Arc::as_ptr(access.tracked));
    Ok(())
}

#[cold]
fn check_reach(access: &Access<'_>, timeline: &Timeline) -> Result<()> {
    let (here, there) = (timeline.core(), &access.tracked.core);
    let reachable = here.raw() == there.raw()
        || match access.tracked.reach {
            Reach::Context => false,
            Reach::Peers => access.by_copy || here.reaches(there),
            Reach::Host => true,
        };
    let advice = match access.tracked.reach {
        Reach::Peers => ": copy it over, or enable peer access",
        _ => "",
    };
    ensure!(
        reachable,
        InvalidArgument,
        "a stream on {} cannot use what belongs to another context, on {}{advice}",
        here.device,
        there.device
    );
    Ok(())
}

/// The locked resources of one submission. If the submission panics, the drop still records the
/// work that it may have enqueued.
pub(super) struct Locked<'a> {
    timeline: &'a Arc<Timeline>,
    held: SmallVec<[Held<'a>; INLINE_ACCESSES]>,
    /// The epoch of work that may have been enqueued but is not in the records yet.
    unrecorded: Option<u64>,
    needs_mark: bool,
}

/// One resource, and every access that names it.
struct Held<'a> {
    accesses: &'a [&'a Access<'a>],
    lock: Lock<'a>,
}

/// The lock on one record. A read that the record already shows takes a shared lock, so that a
/// thread which blocks on one stream's full queue does not hold up other streams that use the same
/// module or weights.
enum Lock<'a> {
    Shared(Ranked<RwLockReadGuard<'a, Record>>),
    Exclusive(Ranked<RwLockWriteGuard<'a, Record>>),
}

impl<'a> Lock<'a> {
    #[inline]
    fn exclusive(accesses: &[&'a Access<'a>], timeline: &Timeline) -> Self {
        let mut record = accesses[0].tracked.exclusive();
        record.lapse_for(Some(timeline), accesses.iter().any(|access| access.write));
        Self::Exclusive(record)
    }

    #[inline]
    fn record(&self) -> &Record {
        match self {
            Self::Shared(record) => record,
            Self::Exclusive(record) => record,
        }
    }
}

impl<'a> Locked<'a> {
    #[inline]
    pub(super) fn new(timeline: &'a Arc<Timeline>) -> Self {
        Self { timeline, held: SmallVec::new(), unrecorded: None, needs_mark: false }
    }

    #[inline]
    pub(super) fn lock(&mut self, sorted: &'a [&'a Access<'a>]) {
        let (timeline, epoch) = (&**self.timeline, self.timeline.epoch());
        for accesses in sorted.chunk_by(|a, b| a.is_of_same(b)) {
            let only_reads = accesses.iter().all(|access| !access.write);
            let shared = only_reads.then(|| accesses[0].tracked.shared()).filter(|record| {
                accesses.iter().all(|read| record.stand_in(read, timeline, epoch).is_some())
                    && !record.has_standing_conflict(Some(timeline), false)
            });
            let lock = shared.map_or_else(|| Lock::exclusive(accesses, timeline), Lock::Shared);
            self.held.push(Held { accesses, lock });
        }
    }

    pub(super) fn lock_exclusively(&mut self, sorted: &'a [&'a Access<'a>]) {
        for accesses in sorted.chunk_by(|a, b| a.is_of_same(b)) {
            self.held.push(Held { accesses, lock: Lock::exclusive(accesses, self.timeline) });
        }
    }

    /// Adds a standing use to a record that is [locked exclusively](Self::lock_exclusively).
    pub(super) fn stand(&mut self, tracked: &Arc<Tracked>, standing: Standing) {
        let address = |held: &Held<'_>| Arc::as_ptr(held.accesses[0].tracked);
        let place = self.held.binary_search_by_key(&Arc::as_ptr(tracked), address);
        match place.map(|index| &mut self.held[index].lock) {
            Ok(Lock::Exclusive(record)) => record.stand(standing),
            _ => unreachable!("a routine locks each record that it visits"),
        }
    }

    #[inline]
    pub(super) fn wait_for_conflicts(&self) -> Result<()> {
        if self.timeline.is_borrowed() {
            self.timeline.check_usable_here()?;
            check_not_captured_by_lender(self.timeline)?;
        }
        // The last epoch that was waited for, since slices of one buffer mostly conflict with the
        // same use. An epoch identifies its timeline too.
        let mut followed = 0;
        for held in &self.held {
            let (tracked, record) = (held.accesses[0].tracked, held.lock.record());
            tracked.check_born()?;
            for access in held.accesses {
                ensure!(
                    tracked.reach != Reach::Host || !tracked.host_forbids(access.write),
                    InvalidState,
                    "a host guard of the buffer is still alive"
                );
                for earlier in record.conflicts(access, self.timeline) {
                    let epoch = earlier.epoch();
                    // SAFETY: the caller's `Stream` keeps the timeline open, and its context is bound.
                    let follow = || unsafe { self.timeline.follow(&earlier.timeline, epoch) };
                    if epoch != followed && follow()? {
                        record.note_hand_over();
                    }
                    followed = epoch;
                }
            }
        }
        Ok(())
    }

    /// Ends the epochs of the recorded uses, so that no other submission can take the fast path to
    /// these resources. A capture waits for nothing, but its closure still needs exclusive access.
    #[cold]
    pub(super) fn unsettle(&mut self) {
        for Held { accesses, lock } in &mut self.held {
            if let Lock::Exclusive(record) = lock {
                record.lapse_for(None, accesses.iter().any(|access| access.write));
            }
            for earlier in lock.record().uses.iter().filter(|earlier| earlier.is_current()) {
                earlier.timeline.end_epoch();
            }
        }
    }

    /// Runs `enqueue`, releases the stream's enqueuing lock, and adds the work to the records.
    #[inline]
    pub(super) fn enqueue(&mut self, enqueuing: Guard<'_, ()>, enqueue: Enqueue<'_>) -> Result<()> {
        self.unrecorded = Some(self.timeline.epoch());
        self.needs_mark = self.timeline.owes_mark();
        self.timeline.count_submission();
        let enqueued = enqueue(self.timeline.raw());
        drop(enqueuing);
        enqueued.and(self.record())
    }

    #[inline]
    fn record(&mut self) -> Result<()> {
        let (timeline, Some(epoch)) = (self.timeline, self.unrecorded.take()) else {
            return Ok(());
        };
        let mut needs_mark = self.needs_mark;
        for Held { accesses, lock } in &mut self.held {
            let tracked = accesses[0].tracked;
            // The host or another stream will wait for this work. A mark here keeps that wait from
            // covering later work too.
            needs_mark |= tracked.reach == Reach::Host;
            needs_mark |= lock.record().take_owed_mark();
            for access in *accesses {
                match lock {
                    Lock::Shared(record) => record.renew(access, timeline, epoch),
                    Lock::Exclusive(record) => record.note(access, timeline, epoch),
                }
                let is_whole = access.start == 0 && access.end >= tracked.extent;
                match is_whole && !needs_mark && tracked.has_short_cuts_on(timeline) {
                    true if access.write => tracked.settled.note_write(epoch),
                    true => tracked.settled.note_read(epoch, |it| lock.record().is_current(it)),
                    false => {}
                }
            }
        }
        if needs_mark { timeline.mark() } else { Ok(()) }
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        // If the mark cannot be recorded, waiters use a later mark.
        let _ = self.record();
    }
}

/// Refuses a borrowed stream that its owner is capturing. The owner's graph would use our memory at
/// times that no record shows.
#[cold]
fn check_not_captured_by_lender(timeline: &Timeline) -> Result<()> {
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the caller's `Stream` keeps the stream alive, and only a local is written.
    unsafe { cu!(cuStreamIsCapturing(timeline.raw(), &mut status)) }?;
    ensure!(
        status == CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE,
        InvalidState,
        "the borrowed stream is being captured by other code"
    );
    Ok(())
}
