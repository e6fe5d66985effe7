//! The fast path for work that stays on one stream.
//!
//! A resource is *settled* on a stream once its record shows that stream using all of it in the
//! current epoch. Another such use by that stream would wait for nothing and leave the record as it
//! is, so it needs neither the record nor its lock.
//!
//! No conflicting use can slip in unnoticed. It would have to wait for the recorded use, and so end
//! that use's epoch, and an epoch cannot end while its stream is enqueuing.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many streams can read one resource on the fast path at once. Further streams lock the
/// record.
const READERS: usize = 7;

/// The epochs in which the record shows a use of the whole resource. An epoch identifies its
/// timeline too.
#[derive(Default)]
pub(super) struct Settled {
    written: AtomicU64,
    read: [AtomicU64; READERS],
}

impl Settled {
    #[inline]
    pub(super) fn note_write(&self, epoch: u64) {
        self.written.store(epoch, Relaxed);
    }

    /// Stores `epoch` in a slot that is empty or whose epoch has ended. If it took another stream's
    /// live slot, the two streams would only keep evicting each other.
    #[inline]
    pub(super) fn note_read(&self, epoch: u64, is_current: impl Fn(u64) -> bool) {
        let is_usable = |place: &&AtomicU64| match place.load(Relaxed) {
            0 => true,
            other => other == epoch || !is_current(other),
        };
        if let Some(place) = self.read.iter().find(is_usable) {
            place.store(epoch, Relaxed);
        }
    }

    #[inline]
    pub(super) fn allows(&self, epoch: u64, write: bool) -> bool {
        self.written.load(Relaxed) == epoch
            || (!write && self.read.iter().any(|place| place.load(Relaxed) == epoch))
    }
}
