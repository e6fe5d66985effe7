//! The detector of races on global memory between the threads of one launch.
//!
//! For each element it remembers the last plain write and two other accesses. A new access races
//! with one of those if their kinds conflict and [`order`] does not put the earlier one first. A
//! race between two writes is reported at once. A race with a read is reported only if a [`replay`]
//! shows that it affects the result. The simplifications here can hide a race, but never invent
//! one.

mod hooks;
mod order;
mod replay;
mod shadow;

pub(super) use order::BlockOrder;

use super::{Pc, WARP};
use order::{Moment, Releases};
use replay::Suspects;
use shadow::{Cell, Shadow};

/// When the detector's records take this much host memory, they are cleared.
const MAX_BYTES: usize = 3 << 27;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Read,
    /// This includes an atomic update that changes nothing.
    AtomicRead,
    /// A store of the value that another thread has already stored, as when many threads set one
    /// flag.
    Rewrite,
    /// A compare-and-swap, minimum, maximum, `and` or `or`. Code often reads the value plainly
    /// before such an update, and a stale value does no harm there.
    Conditional,
    AtomicWrite,
    Write,
}

impl Kind {
    const ALL: [Self; 6] = [
        Self::Read,
        Self::AtomicRead,
        Self::Rewrite,
        Self::Conditional,
        Self::AtomicWrite,
        Self::Write,
    ];

    /// The kinds that this one conflicts with, a bit for each.
    #[inline(always)]
    fn rivals(self) -> u32 {
        let bit = |kind: Self| 1 << kind as u32;
        bit(Self::Write)
            | match self {
                Self::Read => bit(Self::AtomicWrite),
                Self::AtomicRead => 0,
                Self::Rewrite => bit(Self::Conditional) | bit(Self::AtomicWrite),
                Self::Conditional => bit(Self::Rewrite),
                Self::AtomicWrite => bit(Self::Read) | bit(Self::Rewrite),
                Self::Write => u32::MAX,
            }
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Read | Self::AtomicRead => "reads",
            Self::Rewrite | Self::Write => "writes",
            Self::Conditional | Self::AtomicWrite => "atomically writes",
        }
    }
}

/// One warp's run of one instruction.
#[derive(Clone, Copy, Default, PartialEq)]
struct Step {
    moment: Moment,
    pc: Pc,
}

/// One thread's access: the index of its step, then 3 bits of kind and 5 of lane. 0 is none.
#[derive(Clone, Copy, Default, PartialEq)]
struct Visit(u32);

impl Visit {
    const NONE: Self = Self(0);
    const MAX_STEPS: usize = 1 << 24;

    #[inline(always)]
    fn by(self, lane: usize) -> Self {
        Self(self.0 & !31 | lane as u32)
    }

    #[inline(always)]
    fn of_kind(self, kind: Kind) -> Self {
        Self(self.0 & !(7 << 5) | (kind as u32) << 5)
    }

    #[inline(always)]
    fn kind_index(self) -> u32 {
        self.0 >> 5 & 7
    }

    fn kind(self) -> Kind {
        Kind::ALL[self.kind_index() as usize]
    }

    #[inline(always)]
    fn lane(self) -> usize {
        self.0 as usize % WARP
    }

    #[inline(always)]
    fn step(self) -> usize {
        self.0 as usize >> 8
    }
}

/// Who made an access, for a report.
struct Accessor {
    block: u64,
    thread: u32,
    pc: Pc,
    kind: Kind,
}

impl Accessor {
    fn of(visit: Visit, steps: &[Step]) -> Self {
        let Step { moment: Moment { block, warp, .. }, pc } = steps[visit.step()];
        Self { block, thread: (warp * WARP + visit.lane()) as u32, pc, kind: visit.kind() }
    }
}

pub(super) struct Races {
    are_sought: bool,
    pub(super) releases: Releases,
    steps: Vec<Step>,
    /// A small cache of the latest step for each instruction, so that a loop adds no new steps.
    latest: [u32; 64],
    shadow: Shadow,
    suspects: Suspects,
    /// The number of branches taken so far, and the number at which a replay is stopped.
    jumps: u64,
    max_jumps: u64,
}

impl Races {
    pub(super) fn new(are_sought: bool) -> Self {
        let (releases, shadow, suspects) = Default::default();
        Self {
            are_sought,
            releases,
            steps: vec![Step::default()],
            latest: [0; 64],
            shadow,
            suspects,
            jumps: 0,
            max_jumps: u64::MAX,
        }
    }

    /// The visit of a warp's first lane, for the instruction that it is running.
    #[inline]
    fn begin(&mut self, block: &BlockOrder, warp: usize, pc: Pc, kind: Kind) -> Visit {
        const { assert!(MAX_BYTES / size_of::<Step>() + 1 < Visit::MAX_STEPS) };
        if size_of_val(&self.steps[..]) + self.shadow.bytes() + self.releases.bytes() > MAX_BYTES {
            self.forget();
        }
        let step = Step { moment: self.releases.moment(block, warp), pc };
        let latest = &mut self.latest[pc as usize % 64];
        if *latest == 0 || self.steps[*latest as usize] != step {
            *latest = self.steps.len() as u32;
            self.steps.push(step);
        }
        Visit(*latest << 8).of_kind(kind)
    }

    #[cold]
    fn forget(&mut self) {
        self.steps.truncate(1);
        self.latest.fill(0);
        self.shadow.clear();
        self.releases.forget();
    }

    /// Records an aligned access and returns `true`, unless the access races.
    #[inline(always)]
    fn admit(&mut self, block: &BlockOrder, address: u64, len: usize, visit: Visit) -> bool {
        let judge = Judge { steps: &self.steps, releases: &self.releases, block };
        for cell in self.shadow.cells(address, len) {
            let [write, first, second] = cell.visits();
            if judge.races(write, visit) || judge.races(first, visit) || judge.races(second, visit)
            {
                return false;
            }
            judge.record(cell, visit);
        }
        true
    }

    /// Records an access that races. Returns an earlier access that it races with, and whether each
    /// of its races involves a plain read. Those reads become suspects.
    #[cold]
    fn settle(
        &mut self,
        block: &BlockOrder,
        address: u64,
        len: usize,
        visit: Visit,
    ) -> Option<(Visit, bool)> {
        let judge = Judge { steps: &self.steps, releases: &self.releases, block };
        let (cells, mut first) = (self.shadow.cells(address, len), None);
        let width = len / cells.len();
        for (cell, start) in cells.iter_mut().zip((address..).step_by(width)) {
            for earlier in cell.visits().into_iter().filter(|&earlier| judge.races(earlier, visit))
            {
                let Some(read) = [earlier, visit].into_iter().find(|it| it.kind() == Kind::Read)
                else {
                    return Some((earlier, false));
                };
                let Accessor { block, thread, pc, .. } = Accessor::of(read, &self.steps);
                self.suspects.add((block, thread, pc), start..start + width as u64);
                first.get_or_insert((earlier, true));
            }
            judge.record(cell, visit);
        }
        first
    }

    /// Records a store that raced with another access but did not change the bytes.
    fn excuse(&mut self, address: u64, len: usize, visit: Visit) {
        for cell in self.shadow.cells(address, len) {
            // Each thread that stored the value may now read it.
            if cell.write != Visit::NONE {
                cell.others[0] = std::mem::take(&mut cell.write).of_kind(Kind::Rewrite);
            }
            cell.others[1] = visit.of_kind(Kind::Rewrite);
        }
    }
}

/// What it takes to compare a visit by a thread of `block` with earlier ones.
struct Judge<'a> {
    steps: &'a [Step],
    releases: &'a Releases,
    block: &'a BlockOrder,
}

impl Judge<'_> {
    /// Whether the two visits are by the same thread, or a barrier or a warp operation came between
    /// them.
    #[inline(always)]
    fn is_in_step(&self, earlier: Visit, later: Visit) -> bool {
        let (then, now) = (&self.steps[earlier.step()].moment, &self.steps[later.step()].moment);
        self.block.orders(then, now.warp, earlier.lane() == later.lane())
    }

    #[inline(never)]
    fn is_ordered(&self, earlier: Visit, later: Visit) -> bool {
        let (then, now) = (&self.steps[earlier.step()].moment, &self.steps[later.step()].moment);
        self.is_in_step(earlier, later)
            || self.releases.reach(then, earlier.kind(), self.block, now.warp)
    }

    #[inline(always)]
    fn races(&self, earlier: Visit, later: Visit) -> bool {
        earlier != Visit::NONE
            && later.kind().rivals() >> earlier.kind_index() & 1 != 0
            && !self.is_ordered(earlier, later)
    }

    #[inline(always)]
    fn record(&self, cell: &mut Cell, visit: Visit) {
        if visit.kind() == Kind::Write {
            *cell = Cell { write: visit, others: [Visit::NONE; 2] };
        } else {
            // Keep the accesses of two different threads, so that at least one is not by the next
            // writer.
            let first = cell.others[0];
            cell.others[usize::from(first != Visit::NONE && !self.is_in_step(first, visit))] =
                visit;
        }
    }
}
