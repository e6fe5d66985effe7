//! Happens-before, as sparse vector clocks over streams.
//!
//! All host threads count as one actor, which has no entry in a clock. Instead, each piece of work
//! remembers when the host first *saw* it finished, and whatever is enqueued after that moment
//! follows it. So a clock needs entries only for work that is still in flight.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// A moment on the host's timeline.
pub(crate) type Tick = u64;

pub(crate) fn tick() -> Tick {
    static NOW: AtomicU64 = AtomicU64::new(1);
    NOW.fetch_add(1, SeqCst)
}

/// The identity and progress of one piece of queued work.
#[derive(Debug)]
pub(crate) struct Stamp {
    pub(crate) stream: usize,
    pub(crate) enqueued: Tick,
    label: Arc<str>,
    finished: OnceLock<Instant>,
    seen: AtomicU64,
    /// Whether the host has polled for the work, and so is waiting for it.
    pub(crate) wanted: AtomicBool,
}

impl Stamp {
    pub(crate) fn finish(&self) {
        self.finished.get_or_init(Instant::now);
    }

    pub(crate) fn finished(&self) -> Option<Instant> {
        self.finished.get().copied()
    }

    pub(crate) fn mark_seen(&self) {
        self.seen.fetch_min(tick(), SeqCst);
    }

    /// Whether the host knew before `moment` that the work had finished.
    pub(crate) fn seen_before(&self, moment: Tick) -> bool {
        self.seen.load(SeqCst) < moment
    }

    pub(crate) fn is_seen(&self) -> bool {
        self.seen_before(Tick::MAX)
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on stream {:#x}", self.label, self.stream)
    }
}

/// A point in the order of work: for each stream, the last work that comes before the point,
/// directly or indirectly.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock(Vec<Arc<Stamp>>);

impl Clock {
    pub(crate) fn stamps(&self) -> &[Arc<Stamp>] {
        &self.0
    }

    fn include(&mut self, stamp: &Arc<Stamp>) {
        match self.0.iter_mut().find(|own| own.stream == stamp.stream) {
            Some(own) if own.enqueued < stamp.enqueued => *own = stamp.clone(),
            Some(_) => {}
            None => self.0.push(stamp.clone()),
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|stamp| self.include(stamp));
        self.0.retain(|stamp| !stamp.is_seen());
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.0.iter().all(|stamp| stamp.finished().is_some())
    }

    /// Makes the next task of `stream` at this point, and moves the clock past it.
    pub(crate) fn advance(&mut self, stream: usize, label: Arc<str>) -> Task {
        self.0.retain(|stamp| !stamp.is_seen());
        let stamp = Arc::new(Stamp {
            stream,
            enqueued: tick(),
            label,
            finished: OnceLock::new(),
            seen: AtomicU64::new(Tick::MAX),
            wanted: AtomicBool::new(false),
        });
        let after = self.clone();
        self.include(&stamp);
        Task { stamp, after, horizon: 0 }
    }
}

/// A piece of work's place in the order.
#[derive(Debug)]
pub(crate) struct Task {
    pub(crate) stamp: Arc<Stamp>,
    pub(crate) after: Clock,
    /// No unfinished work was enqueued before this tick, so uses that the host saw finish before it
    /// can be forgotten.
    pub(crate) horizon: Tick,
}

impl Task {
    /// The point just after this task.
    pub(crate) fn end(&self) -> Clock {
        let mut clock = self.after.clone();
        clock.include(&self.stamp);
        clock
    }

    pub(crate) fn follows(&self, earlier: &Stamp) -> bool {
        let covers =
            |own: &Arc<Stamp>| own.stream == earlier.stream && own.enqueued >= earlier.enqueued;
        covers(&self.stamp)
            || earlier.seen_before(self.stamp.enqueued)
            || self.after.0.iter().any(covers)
    }
}
