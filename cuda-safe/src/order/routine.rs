//! A submission that is repeated, at a cost that hardly grows with the number of its accesses.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::locked::{Locked, Sorted, sort};
use super::standing::{Series, Standing};
use super::submit::{Enqueue, admit, inside_submission};
use super::{Access, Timeline, Touch, Tracked};
use crate::Result;

/// On how many streams a routine keeps its standing uses.
const STREAMS: usize = 4;

/// A fixed list of accesses. Its [standing uses](super::standing) let each run skip the records.
pub(crate) struct Routine {
    /// In the order of locking.
    resources: Vec<Named>,
    /// The bytes that each run changes.
    changes: Vec<(Arc<Tracked>, Range<usize>)>,
    /// One series for each stream that the routine has run on recently, oldest first.
    series: Vec<Arc<Series>>,
}

struct Named {
    tracked: Arc<Tracked>,
    touches: Arc<[Touch]>,
}

impl Routine {
    pub(crate) fn new(mut accesses: Vec<Access<'_>>) -> Self {
        accesses.retain(|access| access.start < access.end);
        accesses.sort_by_key(|access| Arc::as_ptr(access.tracked));
        let named = |same: &[Access<'_>]| Named {
            tracked: Arc::clone(same[0].tracked),
            touches: same.iter().map(Access::touch).collect(),
        };
        let changes = accesses.iter().filter(|access| access.changes());
        Self {
            resources: accesses.chunk_by(Access::is_of_same).map(named).collect(),
            changes: changes.map(|it| (Arc::clone(it.tracked), it.start..it.end)).collect(),
            series: Vec::new(),
        }
    }

    /// Like [`Stream::submit`](crate::Stream::submit) with the routine's accesses and `extra`. It
    /// must not be called in a capture.
    pub(crate) fn run(
        &mut self,
        timeline: &Arc<Timeline>,
        extra: &[Access<'_>],
        enqueue: Enqueue<'_>,
    ) -> Result<()> {
        inside_submission(timeline, || {
            let series = self.series_on(timeline);
            // Each further attempt locks more of the records, so the loop ends.
            while !self.try_run(&series, extra, enqueue)? {}
            Ok(())
        })
    }

    fn series_on(&mut self, timeline: &Arc<Timeline>) -> Arc<Series> {
        if let Some(known) = self.series.iter().find(|series| series.timeline.is(timeline)) {
            return Arc::clone(known);
        }
        if self.series.len() == STREAMS {
            self.series.remove(0).is_over.store(true, Relaxed);
        }
        let new = Arc::new(Series::new(timeline, self.resources.len()));
        self.series.push(Arc::clone(&new));
        new
    }

    /// Does nothing, and returns `false`, if another use lapsed while the records were being locked.
    fn try_run(
        &self,
        series: &Arc<Series>,
        extra: &[Access<'_>],
        enqueue: Enqueue<'_>,
    ) -> Result<bool> {
        let timeline = &series.timeline;
        let visited = SmallVec::<[usize; 8]>::from_slice(&series.lapsed());
        let accesses: SmallVec<[Access<'_>; 8]> = (visited.iter())
            .map(|&index| &self.resources[index])
            .flat_map(|Named { tracked, touches }| touches.iter().map(|touch| touch.of(tracked)))
            .collect();
        let mut sorted = Sorted::new();
        sort(&mut sorted, accesses.iter().chain(extra), timeline)?;
        let mut locked = Locked::new(timeline);
        locked.lock_exclusively(&sorted);
        locked.wait_for_conflicts()?;

        let enqueuing = timeline.start_enqueuing();
        let mut lapsed = series.lapsed();
        if lapsed.len() != visited.len() {
            return Ok(false);
        }
        admit(extra)?;
        series.epoch.store(timeline.epoch(), Relaxed);
        // This holds the series' lock, which excludes other streams' writers as a record's lock
        // would.
        self.changes.iter().for_each(|(tracked, bytes)| tracked.note_write(bytes.clone()));
        lapsed.retain(|&index| {
            let Named { tracked, touches } = &self.resources[index];
            let may_stand = tracked.has_short_cuts_on(timeline);
            if may_stand {
                let (series, writes) = (Arc::clone(series), touches.iter().any(|it| it.write));
                locked.stand(tracked, Standing { series, index, touches: touches.clone(), writes });
            }
            !may_stand
        });
        drop(lapsed);
        locked.enqueue(enqueuing, enqueue).map(|()| true)
    }
}

impl Drop for Routine {
    fn drop(&mut self) {
        self.series.iter().for_each(|series| series.is_over.store(true, Relaxed));
    }
}
