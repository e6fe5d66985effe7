//! The history of an allocation's uses, and the check that each new use is ordered after those that
//! conflict with it.

use super::{Allocation, Ranges};
use crate::order::{Stamp, Task, Tick, tick};
use crate::{Report, ReportKind, lock};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// An atomic, volatile or acquiring read, which may race with other accesses of its kind.
    AtomicRead,
    AtomicWrite,
}

impl Access {
    pub(crate) const ALL: [Self; 4] =
        [Self::Read, Self::Write, Self::AtomicRead, Self::AtomicWrite];

    #[inline]
    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Write | Self::AtomicWrite)
    }

    #[inline]
    pub(crate) fn is_atomic(self) -> bool {
        matches!(self, Self::AtomicRead | Self::AtomicWrite)
    }

    fn conflicts_with(self, other: Self) -> bool {
        (self.writes() || other.writes()) && !(self.is_atomic() && other.is_atomic())
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.writes() { "writes" } else { "reads" })
    }
}

/// The bytes that one piece of work used in one way.
pub(crate) struct Use {
    stamp: Arc<Stamp>,
    access: Access,
    bytes: Ranges,
}

impl Use {
    fn race(&self, allocation: &Allocation, access: Access, bytes: Range<usize>) -> Report {
        let Self { stamp, access: earlier, .. } = self;
        Report::new(
            ReportKind::Unordered,
            format_args!(
                "{access} bytes {bytes:?} of {allocation}, which {stamp} {earlier}, \
                 and neither waits for the other"
            ),
        )
    }

    /// Checks one access by work that is not ordered after this use.
    pub(crate) fn check(
        &self,
        allocation: &Allocation,
        access: Access,
        bytes: &Range<usize>,
    ) -> Result<(), Report> {
        match self.bytes.overlap(bytes) {
            Some(bytes) if access.conflicts_with(self.access) => {
                Err(self.race(allocation, access, bytes))
            }
            _ => Ok(()),
        }
    }
}

/// How an allocation ended.
#[derive(Clone)]
pub(super) enum Release {
    Host(Tick),
    Stream(Arc<Stamp>),
}

impl Release {
    /// The report for a use of `what`, enqueued at `enqueued`, that runs after the release.
    pub(super) fn report(&self, what: impl fmt::Display, enqueued: Tick) -> Report {
        match self {
            Self::Host(moment) if enqueued < *moment => Report::new(
                ReportKind::DestroyedInUse,
                format_args!("uses {what}, which the host released without waiting for it"),
            ),
            Self::Host(_) => Report::new(
                ReportKind::UseAfterFree,
                format_args!("uses {what}, which the host has released"),
            ),
            Self::Stream(stamp) => Report::new(
                ReportKind::UseAfterFree,
                format_args!("uses {what}, and is not ordered before {stamp}"),
            ),
        }
    }
}

#[derive(Default)]
pub(super) struct History {
    /// The stream-ordered allocation, which every use must follow.
    birth: Option<Arc<Stamp>>,
    uses: Vec<Arc<Use>>,
    /// For a reserved range of addresses, the bytes that have accessible memory.
    mapped: Option<Ranges>,
    pub(super) release: Option<Release>,
}

impl History {
    fn check_alive(&self, allocation: &Allocation, task: &Task) -> Result<(), Report> {
        if let Some(release) = &self.release {
            return Err(release.report(allocation, task.stamp.enqueued));
        }
        match &self.birth {
            Some(birth) if !task.follows(birth) => Err(Report::new(
                ReportKind::Unordered,
                format_args!("uses {allocation} without waiting for {birth}"),
            )),
            _ => Ok(()),
        }
    }
}

impl Allocation {
    pub(crate) fn set_birth(&self, stamp: Arc<Stamp>) {
        lock(&self.history).birth = Some(stamp);
    }

    pub(crate) fn set_mapped(&self, bytes: Ranges) {
        lock(&self.history).mapped = Some(bytes);
    }

    /// Checks that `task` may use the allocation, and gives the uses that it does not follow.
    pub(crate) fn rivals(&self, task: &Task) -> Result<Vec<Arc<Use>>, Report> {
        let history = lock(&self.history);
        history.check_alive(self, task)?;
        Ok(history.uses.iter().filter(|other| !task.follows(&other.stamp)).cloned().collect())
    }

    /// Checks a use against all earlier ones, and remembers it for the later ones.
    pub(crate) fn record(&self, task: &Task, access: Access, bytes: Ranges) -> Result<(), Report> {
        let mut history = lock(&self.history);
        history.check_alive(self, task)?;
        if history.mapped.as_ref().is_some_and(|mapped| !mapped.covers(&bytes)) {
            let message = format_args!("{access} a part of {self} to which no memory is mapped");
            return Err(Report::new(ReportKind::OutOfBounds, message));
        }
        for other in &history.uses {
            if access.conflicts_with(other.access)
                && !task.follows(&other.stamp)
                && let Some(shared) = other.bytes.intersection(&bytes)
            {
                return Err(other.race(self, access, shared));
            }
        }
        // An earlier use can be forgotten if this one supersedes it, since anything that would race
        // with it races with this one too.
        history.uses.retain(|other| {
            let superseded = (access == Access::Write || access == other.access)
                && bytes.covers(&other.bytes)
                && task.follows(&other.stamp);
            !superseded && !other.stamp.seen_before(task.horizon)
        });
        history.uses.push(Arc::new(Use { stamp: task.stamp.clone(), access, bytes }));
        Ok(())
    }

    /// Ends the allocation's life: in stream order by `task`, or else now, by the host.
    pub(crate) fn release(&self, task: Option<&Task>) -> Result<(), Report> {
        let mut history = lock(&self.history);
        let (release, kind) = match task {
            Some(task) => (Release::Stream(task.stamp.clone()), ReportKind::UseAfterFree),
            None => (Release::Host(tick()), ReportKind::DestroyedInUse),
        };
        history.release = Some(release.clone());
        let (birth, uses) = (history.birth.take(), std::mem::take(&mut history.uses));
        drop(history);
        super::space::bury(self, release);
        let awaited = |stamp: &Stamp| task.map_or(stamp.is_seen(), |task| task.follows(stamp));
        match uses.iter().map(|other| &other.stamp).chain(&birth).find(|stamp| !awaited(stamp)) {
            Some(stamp) => {
                Err(Report::new(kind, format_args!("releases {self} without waiting for {stamp}")))
            }
            None => Ok(()),
        }
    }
}
