//! Which accesses of a launch come before which.
//!
//! One clock counts the launch's synchronisations. Within a block, barriers and warp operations
//! order accesses. Between any threads, an access is *released* by a later fence. A warp *acquires*
//! it by any atomic or volatile read after that fence, and all that the warp does afterwards comes
//! after the access. The detector does not track which flag was read, so it needs no vector clocks.

use super::Kind;
use std::collections::HashMap;

type Time = u64;

/// When a warp did something.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Moment {
    pub(super) block: u64,
    pub(super) warp: usize,
    time: Time,
}

/// When a running block and each of its warps last synchronised.
#[derive(Default)]
pub(in crate::machine) struct BlockOrder {
    pub(super) number: u64,
    barrier: Time,
    converged: [Time; 32],
    acquired: [Time; 32],
}

impl BlockOrder {
    pub(in crate::machine) fn start(&mut self, number: u64) {
        *self = Self { number, ..Self::default() };
    }

    /// Whether program order or the block's own synchronisation puts `then` before what `warp`
    /// does now.
    #[inline(always)]
    pub(super) fn orders(&self, then: &Moment, warp: usize, is_same_lane: bool) -> bool {
        then.block == self.number
            && (then.time < self.barrier
                || then.warp == warp && (is_same_lane || then.time < self.converged[warp]))
    }
}

/// One block's releases, oldest first.
#[derive(Default)]
struct Log {
    /// For each warp, the times of the releases that the rest of the block sees.
    to_block: Vec<Vec<Time>>,
    /// The releases that other blocks see too, each with the time of the last barrier before it.
    to_device: Vec<(Time, Time)>,
}

impl Log {
    /// When an access was first released to its own block, or to the others.
    fn release_of(&self, access: &Moment, to_own_block: bool) -> Option<Time> {
        let own = self.to_block.get(access.warp).map_or(&[][..], |times| times);
        let within = own.get(own.partition_point(|&time| time <= access.time)).copied();
        if to_own_block {
            return within;
        }
        // A fence also releases all that its block had already seen through barriers or fences.
        let misses = |&(time, barrier): &(Time, Time)| {
            barrier <= access.time && within.is_none_or(|within| time < within)
        };
        self.to_device.get(self.to_device.partition_point(misses)).map(|&(time, _)| time)
    }
}

#[derive(Default)]
pub(in crate::machine) struct Releases {
    now: Time,
    /// By block: the releases of writes, and of reads.
    writes: HashMap<u64, Log>,
    reads: HashMap<u64, Log>,
    entries: usize,
}

impl Releases {
    fn tick(&mut self) -> Time {
        self.now += 1;
        self.now
    }

    #[inline]
    pub(super) fn moment(&self, block: &BlockOrder, warp: usize) -> Moment {
        Moment { block: block.number, warp, time: self.now }
    }

    /// Roughly what the logs take.
    pub(super) fn bytes(&self) -> usize {
        32 * self.entries + 256 * (self.writes.len() + self.reads.len())
    }

    pub(super) fn forget(&mut self) {
        *self = Self { now: self.now, ..Self::default() };
    }

    pub(in crate::machine) fn barrier(&mut self, block: &mut BlockOrder) {
        block.barrier = self.tick();
        block.acquired = [block.acquired.into_iter().max().unwrap_or(0); 32];
    }

    pub(in crate::machine) fn converge(&mut self, block: &mut BlockOrder, warp: usize) {
        block.converged[warp] = self.tick();
    }

    pub(in crate::machine) fn acquire(&mut self, block: &mut BlockOrder, warp: usize) {
        block.acquired[warp] = self.tick();
    }

    pub(in crate::machine) fn fence(
        &mut self,
        block: &BlockOrder,
        warp: usize,
        is_device_wide: bool,
    ) {
        self.release(false, block, warp, is_device_wide);
        self.signal(block, warp);
    }

    /// Called for an atomic or volatile write. Such a write releases earlier reads without a fence,
    /// since the thread already has their values.
    pub(in crate::machine) fn signal(&mut self, block: &BlockOrder, warp: usize) {
        self.release(true, block, warp, true);
    }

    fn release(&mut self, of_reads: bool, block: &BlockOrder, warp: usize, is_device_wide: bool) {
        let time = self.tick();
        let logs = if of_reads { &mut self.reads } else { &mut self.writes };
        let log = logs.entry(block.number).or_default();
        log.to_block.resize_with(log.to_block.len().max(warp + 1), Vec::new);
        log.to_block[warp].push(time);
        log.to_device.extend(is_device_wide.then_some((time, block.barrier)));
        self.entries += 1;
    }

    /// Whether `warp` of `block` has acquired the access of `kind` that was made `then`.
    pub(super) fn reach(&self, then: &Moment, kind: Kind, block: &BlockOrder, warp: usize) -> bool {
        let acquired = block.acquired[warp];
        let logs = match kind {
            // Atomics need no fence: the last block may reset the counter from which it learnt that
            // it is the last, and no fence follows the other blocks' updates of that counter.
            Kind::AtomicRead | Kind::Conditional | Kind::AtomicWrite => {
                return then.time < acquired;
            }
            Kind::Read => &self.reads,
            Kind::Rewrite | Kind::Write => &self.writes,
        };
        let log = logs.get(&then.block);
        let released = log.and_then(|log| log.release_of(then, then.block == block.number));
        released.is_some_and(|released| released < acquired)
    }
}
