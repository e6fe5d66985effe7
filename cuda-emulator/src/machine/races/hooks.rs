//! The calls through which a warp's accesses and synchronisations reach the race detector.

use super::{Accessor, Kind, Visit};
use crate::machine::access::is_global;
use crate::machine::{Core, Mask, Trap, WARP, lanes_of};
use crate::memory::{Access, space};
use crate::{Report, ReportKind};

impl Core<'_, '_> {
    /// Makes the warp's earlier accesses visible to whoever then synchronises with it.
    pub(crate) fn fence(&mut self, is_device_wide: bool) {
        self.shared.fence(self.warp);
        if self.races.are_sought {
            self.races.releases.fence(self.order, self.warp, is_device_wide);
        }
    }

    /// Notes that the warp's lanes have waited for each other.
    pub(in crate::machine) fn converge(&mut self) {
        self.shared.converge(self.warp);
        self.races.releases.converge(self.order, self.warp);
    }

    /// Called before an atomic or volatile write.
    pub(crate) fn signal(&mut self) {
        if self.races.are_sought {
            self.races.releases.signal(self.order, self.warp);
        }
    }

    /// Called after an atomic or volatile read.
    pub(crate) fn acquire(&mut self) {
        self.races.releases.acquire(self.order, self.warp);
    }

    #[inline]
    fn begin(&mut self, kind: Kind) -> Visit {
        self.races.begin(self.order, self.warp, self.pc, kind)
    }

    /// Checks a load that has been made.
    #[inline(always)]
    pub(in crate::machine) fn check_load(
        &mut self,
        addresses: &[u64; WARP],
        len: usize,
        mask: Mask,
        access: Access,
    ) -> Result<(), Trap> {
        if !self.races.are_sought {
            return Ok(());
        }
        let visit = self.begin(if access.is_atomic() { Kind::AtomicRead } else { Kind::Read });
        for lane in lanes_of(mask).filter(|&lane| is_global(addresses[lane])) {
            self.check(addresses[lane], len, visit.by(lane))
                .map_err(|report| report.in_lane(lane))?;
        }
        Ok(())
    }

    /// Records a store to global memory before it is made, and returns `true`, if the store is free
    /// of races whatever its values. Otherwise each lane must go through [`Self::check_store`].
    #[inline(always)]
    pub(in crate::machine) fn is_store_clear(
        &mut self,
        addresses: &[u64; WARP],
        len: usize,
        mask: Mask,
        access: Access,
    ) -> bool {
        if !self.races.are_sought {
            return true;
        }
        let visit = self.begin(kind_of_store(access));
        lanes_of(mask)
            .all(|lane| self.races.admit(self.order, addresses[lane], len, visit.by(lane)))
    }

    /// Checks one lane's aligned store to global memory, before it is made.
    #[inline(always)]
    pub(in crate::machine) fn check_store(
        &mut self,
        lane: usize,
        address: u64,
        bytes: &[u8],
        access: Access,
    ) -> Result<(), Report> {
        if !self.races.are_sought {
            return Ok(());
        }
        let (visit, len) = (self.begin(kind_of_store(access)).by(lane), bytes.len());
        if self.races.admit(self.order, address, len, visit) {
            return Ok(());
        }
        let (allocation, offset) = self.global.enter(address, len, access)?;
        let old = &mut [0; 32][..len];
        allocation.read(offset, old);
        if old != bytes {
            return self.settle(address, len, visit);
        }
        self.races.excuse(address, len, visit);
        Ok(())
    }

    /// Checks one lane's atomic update of global memory.
    #[inline]
    pub(in crate::machine) fn check_update(
        &mut self,
        lane: usize,
        (address, len): (u64, usize),
        kind: Kind,
    ) -> Result<(), Report> {
        if !self.races.are_sought {
            return Ok(());
        }
        let visit = self.begin(kind).by(lane);
        self.check(address, len, visit)
    }

    #[inline(always)]
    fn check(&mut self, address: u64, len: usize, visit: Visit) -> Result<(), Report> {
        let is_clear = self.races.admit(self.order, address, len, visit);
        if is_clear { Ok(()) } else { self.settle(address, len, visit) }
    }

    /// Reports an access's race, or keeps the report until a replay has judged it.
    #[cold]
    fn settle(&mut self, address: u64, len: usize, visit: Visit) -> Result<(), Report> {
        match self.races.settle(self.order, address, len, visit) {
            Some((earlier, false)) => return Err(self.global_race(address, len, visit, earlier)),
            Some((earlier, true)) if self.races.suspects.report.is_none() => {
                let Accessor { block, thread, pc, .. } = Accessor::of(visit, &self.races.steps);
                let report = self.global_race(address, len, visit, earlier);
                self.races.suspects.report = Some(self.launch.blame(block, thread, pc, report));
            }
            _ => {}
        }
        Ok(())
    }

    fn global_race(&self, address: u64, len: usize, visit: Visit, earlier: Visit) -> Report {
        let Accessor { block, thread, pc, kind } = Accessor::of(earlier, &self.races.steps);
        let (block, thread) = (self.launch.block_index(block), self.launch.thread_index(thread));
        let origin = &self.launch.program.origins[pc as usize];
        let place = space::find(address).map_or(format!("{len} bytes at {address:#x}"), |found| {
            let offset = (address - found.address) as usize;
            format!("bytes {:?} of {found}", offset..offset + len)
        });
        let (does, did) = (visit.kind().verb(), kind.verb());
        let message = format_args!(
            "{does} {place}, which block {block:?}, thread {thread:?} {did} at {origin}, with no \
             barrier, or fence and atomic, between"
        );
        Report::new(ReportKind::GlobalMemoryRace, message)
    }
}

fn kind_of_store(access: Access) -> Kind {
    if access.is_atomic() { Kind::AtomicWrite } else { Kind::Write }
}
