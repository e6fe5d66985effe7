//! Which steps of a capture have used which bytes, and so what a new step must come after.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

/// A vector clock. It stands for a set of steps: the first so many of each branch of a capture.
#[derive(Clone, Default)]
pub(super) struct Clock(SmallVec<[usize; 4]>);

impl Clock {
    pub(super) fn steps_of(&self, branch: usize) -> usize {
        self.0.get(branch).copied().unwrap_or(0)
    }

    /// Each branch, with the number of its steps that are in the set.
    pub(super) fn branches(&self) -> impl Iterator<Item = (usize, usize)> {
        self.0.iter().copied().enumerate()
    }

    pub(super) fn add(&mut self, branch: usize, steps: usize) {
        self.0.resize(self.0.len().max(branch + 1), 0);
        self.0[branch] = self.0[branch].max(steps);
    }

    pub(super) fn join(&mut self, other: &Self) {
        other.branches().for_each(|(branch, steps)| self.add(branch, steps));
    }

    fn includes(&self, other: &Self) -> bool {
        other.branches().all(|(branch, steps)| steps <= self.steps_of(branch))
    }
}

/// One submission in a capture.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) branch: usize,
    /// The step's position in its branch, from 1.
    pub(super) number: usize,
    /// A timestamp that grows with each step of any branch.
    pub(super) time: u64,
}

impl From<Step> for Clock {
    fn from(step: Step) -> Self {
        let mut clock = Self::default();
        clock.add(step.branch, step.number);
        clock
    }
}

/// The uses of one resource, as disjoint byte ranges keyed by their starts.
#[derive(Default)]
pub(super) struct History(BTreeMap<usize, Stretch>);

#[derive(Clone, Default)]
struct Stretch {
    end: usize,
    /// The last write.
    written: Clock,
    /// That write, and the reads since.
    used: Clock,
    last_time: u64,
}

impl History {
    /// Adds to `needed` the steps that a read or a write of `bytes` must come after.
    pub(super) fn add_conflicts(&self, bytes: Range<usize>, write: bool, needed: &mut Clock) {
        let before_end = self.0.range(..bytes.end).rev().map(|(_, stretch)| stretch);
        for stretch in before_end.take_while(|stretch| stretch.end > bytes.start) {
            needed.join(if write { &stretch.used } else { &stretch.written });
        }
    }

    /// Notes a use that has been ordered after its conflicts.
    pub(super) fn note(&mut self, bytes: Range<usize>, write: bool, step: Step) {
        self.split_at(bytes.start);
        self.split_at(bytes.end);
        if write {
            while let Some((&start, _)) = self.0.range(bytes.clone()).next() {
                self.0.remove(&start);
            }
        }
        let mut start = bytes.start;
        while start < bytes.end {
            let end = self.0.range(start..bytes.end).next().map_or(bytes.end, |(&next, _)| next);
            let stretch = self.0.entry(start).or_insert(Stretch { end, ..Stretch::default() });
            stretch.used.add(step.branch, step.number);
            if write {
                stretch.written.add(step.branch, step.number);
            }
            (stretch.last_time, start) = (step.time, stretch.end);
        }
    }

    fn split_at(&mut self, position: usize) {
        if let Some((_, front)) = self.0.range_mut(..position).next_back()
            && front.end > position
        {
            let back = front.clone();
            front.end = position;
            self.0.insert(position, back);
        }
    }

    /// The byte ranges that are used by steps outside `clock`, each with the time of its last use.
    pub(super) fn used_outside(&self, clock: &Clock) -> impl Iterator<Item = (Range<usize>, u64)> {
        let outside = self.0.iter().filter(|(_, stretch)| !clock.includes(&stretch.used));
        outside.map(|(&start, stretch)| (start..stretch.end, stretch.last_time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conflicts_are_those_of_each_byte_by_itself() {
        let (mut random, mut history) = (fastrand::Rng::with_seed(4), History::default());
        let mut bytes: Vec<[Clock; 2]> = vec![Default::default(); 60];
        for number in 1..2000 {
            let (start, write, branch) = (random.usize(..50), random.bool(), random.usize(..3));
            let range = start..start + random.usize(1..=10);
            let (mut found, mut expected) = (Clock::default(), Clock::default());
            history.add_conflicts(range.clone(), write, &mut found);
            history.note(range.clone(), write, Step { branch, number, time: 0 });
            for [written, used] in &mut bytes[range] {
                expected.join(if write { used } else { written });
                if write {
                    (*written, *used) = Default::default();
                    written.add(branch, number);
                }
                used.add(branch, number);
            }
            assert!(found.includes(&expected) && expected.includes(&found));
        }
    }
}
