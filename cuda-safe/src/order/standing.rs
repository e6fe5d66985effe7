//! Uses that stand for every run of a [`Routine`](super::Routine) on one stream.
//!
//! A record normally holds the epoch of each use, so a run over a thousand resources would have to
//! update a thousand records. A *standing* use reads its epoch from the [`Series`] of runs that it
//! belongs to, so one store updates them all.
//!
//! An access from another stream or from the host that may conflict with a standing use first makes
//! that use *lapse*: the standing use turns into ordinary uses, and the next run visits the record
//! again. So as long as a use stands, its stream is ordered after all conflicting work.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use super::locks::{Guard, Rank, lock_as};
use super::{Timeline, Touch};

/// The runs of one routine on one stream.
pub(super) struct Series {
    pub(super) timeline: Arc<Timeline>,
    /// The epoch of the latest run. It changes only under the lock of `lapsed`.
    pub(super) epoch: AtomicU64,
    /// The routine's resources, by index, whose records hold no standing use of this series.
    lapsed: Mutex<Vec<usize>>,
    /// Set once there will be no further run.
    pub(super) is_over: AtomicBool,
}

impl Series {
    pub(super) fn new(timeline: &Arc<Timeline>, resources: usize) -> Self {
        let (timeline, lapsed) = (Arc::clone(timeline), Mutex::new((0..resources).collect()));
        Self { timeline, epoch: AtomicU64::new(0), lapsed, is_over: AtomicBool::new(false) }
    }

    #[inline]
    pub(super) fn lapsed(&self) -> Guard<'_, Vec<usize>> {
        lock_as(Rank::Series, &self.lapsed)
    }
}

/// What each run of a series does to one resource.
pub(super) struct Standing {
    pub(super) series: Arc<Series>,
    /// The resource's index in the routine.
    pub(super) index: usize,
    pub(super) touches: Arc<[Touch]>,
    pub(super) writes: bool,
}

impl Standing {
    /// Whether a read or a write from `timeline`, or from the host, may have to wait for this use.
    #[inline]
    pub(super) fn may_conflict(&self, timeline: Option<&Timeline>, write: bool) -> bool {
        (write || self.writes) && timeline.is_none_or(|own| !self.series.timeline.is(own))
    }

    pub(super) fn is_over(&self) -> bool {
        self.series.is_over.load(Relaxed)
    }

    /// Makes the next run visit the record again, and returns the epoch of the latest run so far.
    pub(super) fn lapse(&self) -> u64 {
        let mut lapsed = self.series.lapsed();
        lapsed.push(self.index);
        self.series.epoch.load(Relaxed)
    }
}
