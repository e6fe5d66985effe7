//! What a graph reads and writes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use crate::Access;
use crate::order::{Touch, Tracked};

/// Ranges that neither overlap nor touch, in order.
#[derive(Clone, Default)]
pub(super) struct Ranges(SmallVec<[Range<usize>; 1]>);

impl Ranges {
    pub(super) fn add(&mut self, new: Range<usize>) {
        let first = self.0.partition_point(|old| old.end < new.start);
        let end = self.0.partition_point(|old| old.start <= new.end);
        let joined = (self.0.drain(first..end))
            .fold(new, |all, old| all.start.min(old.start)..all.end.max(old.end));
        self.0.insert(first, joined);
    }

    pub(super) fn add_all(&mut self, others: &Self) {
        others.0.iter().for_each(|other| self.add(other.clone()));
    }

    pub(super) fn overlaps(&self, range: &Range<usize>) -> bool {
        let first = self.0.partition_point(|own| own.end <= range.start);
        self.0.get(first).is_some_and(|own| own.start < range.end)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The resources that a graph keeps alive and how it uses them, keyed by their records' addresses.
#[derive(Default)]
pub(super) struct Touched(HashMap<usize, Uses>);

/// A graph's use of one resource. Other work can use the gaps between the ranges concurrently.
struct Uses {
    tracked: Arc<Tracked>,
    read: Ranges,
    /// Reads that are ordered as writes.
    read_alone: Ranges,
    written: Ranges,
}

/// A key that is unique among live resources.
pub(super) fn key(tracked: &Arc<Tracked>) -> usize {
    Arc::as_ptr(tracked).addr()
}

impl Touched {
    pub(super) fn add(&mut self, access: &Access<'_>) {
        let uses = self.0.entry(key(access.tracked)).or_insert_with(|| {
            let (read, read_alone, written) = Default::default();
            Uses { tracked: Arc::clone(access.tracked), read, read_alone, written }
        });
        let ranges = match (access.write, access.changes_nothing) {
            (false, _) => &mut uses.read,
            (true, true) => &mut uses.read_alone,
            (true, false) => &mut uses.written,
        };
        ranges.add(access.start..access.end);
    }

    pub(super) fn contains(&self, tracked: &Arc<Tracked>) -> bool {
        self.0.contains_key(&key(tracked))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The accesses of a replay that is submitted now.
    pub(super) fn accesses(&self) -> Vec<Access<'_>> {
        let mut accesses = Vec::with_capacity(self.len());
        for Uses { tracked, read, read_alone, written } in self.0.values() {
            let part = |write, changes_nothing, &Range { start, end }: &Range<usize>| {
                Touch { start, end, write, changes_nothing }.of(tracked)
            };
            // A launch names all of its module, which may have given out a variable since the capture.
            let launches_write = tracked.is_written_by_launches.load(Relaxed);
            let is_write = |read: &Range<usize>| launches_write && read.end == usize::MAX;
            accesses.extend(read.0.iter().map(|read| part(is_write(read), false, read)));
            accesses.extend(read_alone.0.iter().map(|read| part(true, true, read)));
            accesses.extend(written.0.iter().map(|written| part(true, false, written)));
        }
        accesses
    }
}
