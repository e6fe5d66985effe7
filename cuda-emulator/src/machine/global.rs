//! One launch's view of global memory: which bytes it has accessed, and whether it is allowed to.

use crate::memory::{Access, Allocation, Bitmap, Kind, Originals, Use, space};
use crate::order::Task;
use crate::{Report, ReportKind};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

struct Touched {
    allocation: Arc<Allocation>,
    /// Earlier uses that the launch is not ordered after.
    rivals: Vec<Arc<Use>>,
    /// The bytes used, for each kind of [`Access`].
    footprints: [Bitmap; 4],
    originals: Originals,
}

/// What becomes of the bytes that a launch overwrites.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Plain,
    /// The original bytes are kept, so that the launch can be replayed.
    Keeping,
    /// This run is a replay, which reads and writes the kept bytes and leaves memory alone.
    Replaying,
}

pub(crate) struct Global<'a> {
    task: &'a Task,
    device: usize,
    touched: Vec<Touched>,
    by_address: BTreeMap<u64, usize>,
    recent: usize,
    pub(super) mode: Mode,
}

pub(super) fn check_written(allocation: &Allocation, range: Range<usize>) -> Result<(), Report> {
    if allocation.is_blank(range.clone()) {
        let message =
            format_args!("reads bytes {range:?} of {allocation}, which nothing has written");
        return Err(Report::new(ReportKind::UninitializedRead, message));
    }
    allocation.poison(range);
    Ok(())
}

impl<'a> Global<'a> {
    pub(super) fn new(task: &'a Task, device: usize) -> Self {
        Self {
            task,
            device,
            touched: Vec::new(),
            by_address: BTreeMap::new(),
            recent: 0,
            mode: Mode::Plain,
        }
    }

    /// Makes the allocation that holds the bytes the most recently used one, and returns their
    /// offset in it.
    #[inline(never)]
    fn switch(&mut self, address: u64, len: usize, access: Access) -> Result<usize, Report> {
        if let Some((_, &index)) = self.by_address.range(..=address).next_back()
            && let Some(offset) = self.touched[index].allocation.offset_of(address, len)
        {
            self.recent = index;
            return Ok(offset);
        }
        let found = space::find(address);
        let Some((offset, allocation)) =
            found.and_then(|found| Some((found.offset_of(address, len)?, found)))
        else {
            let enqueued = self.task.stamp.enqueued;
            return Err(space::explain(&access.to_string(), address, len, enqueued));
        };
        if !allocation.reach.includes(self.device) {
            let device = self.device;
            let message = format_args!("{access} {allocation}, which device {device} cannot reach");
            return Err(Report::new(ReportKind::OutOfBounds, message));
        }
        let rivals = allocation.rivals(self.task)?;
        self.recent = self.touched.len();
        self.by_address.insert(allocation.address, self.recent);
        let (footprints, originals) = Default::default();
        self.touched.push(Touched { allocation, rivals, footprints, originals });
        Ok(offset)
    }

    /// Checks an access and notes it. Gives the allocation and the offset in it.
    #[inline(always)]
    pub(crate) fn enter(
        &mut self,
        address: u64,
        len: usize,
        access: Access,
    ) -> Result<(&Arc<Allocation>, usize), Report> {
        let recent = self.touched.get(self.recent);
        let offset = match recent.and_then(|recent| recent.allocation.offset_of(address, len)) {
            Some(offset) => offset,
            None => self.switch(address, len, access)?,
        };
        let Touched { allocation, rivals, footprints, originals } = &mut self.touched[self.recent];
        let range = offset..offset + len;
        for rival in rivals.iter() {
            rival.check(allocation, access, &range)?;
        }
        if access.writes() && matches!(allocation.kind, Kind::Constant) {
            return Err(Report::new(ReportKind::OutOfBounds, format_args!("writes {allocation}")));
        }
        if access.writes() && self.mode != Mode::Plain {
            originals.keep(allocation, &range);
        }
        footprints[access as usize].insert(range);
        Ok((allocation, offset))
    }

    #[inline(always)]
    pub(crate) fn read(
        &mut self,
        address: u64,
        bytes: &mut [u8],
        access: Access,
    ) -> Result<(), Report> {
        if self.mode == Mode::Replaying {
            let (_, offset) = self.enter(address, bytes.len(), access)?;
            let Touched { allocation, originals, .. } = &mut self.touched[self.recent];
            originals.read(allocation, offset, bytes);
            return Ok(());
        }
        let (allocation, offset) = self.enter(address, bytes.len(), access)?;
        if !allocation.is_all_written(offset..offset + bytes.len()) {
            check_written(allocation, offset..offset + bytes.len())?;
        }
        allocation.read(offset, bytes);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        address: u64,
        bytes: &[u8],
        access: Access,
    ) -> Result<(), Report> {
        let is_replaying = self.is_replaying();
        match self.enter(address, bytes.len(), access)? {
            (_, offset) if is_replaying => self.touched[self.recent].originals.write(offset, bytes),
            (allocation, offset) => allocation.write(offset, bytes),
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn is_replaying(&self) -> bool {
        self.mode == Mode::Replaying
    }

    /// Whether a replay has written to the kept bytes exactly what the launch wrote to memory.
    pub(super) fn replay_agrees(&mut self) -> bool {
        self.touched.iter_mut().all(|Touched { allocation, footprints, originals, .. }| {
            [Access::Write, Access::AtomicWrite].into_iter().all(|access| {
                let written = footprints[access as usize].ranges();
                written.iter().all(|range| originals.agree(allocation, range))
            })
        })
    }

    /// Frees an allocation from inside the kernel.
    pub(super) fn release(&mut self, allocation: &Allocation) -> Result<(), Report> {
        self.touched.retain(|touched| touched.allocation.address != allocation.address);
        let addresses = self.touched.iter().map(|touched| touched.allocation.address);
        self.by_address = addresses.zip(0..).collect();
        allocation.release(Some(self.task))
    }

    /// Adds the launch to the history of all that it touched.
    pub(super) fn commit(&self) -> Result<(), Report> {
        for Touched { allocation, footprints, .. } in &self.touched {
            for (access, footprint) in Access::ALL.into_iter().zip(footprints) {
                let bytes = footprint.ranges();
                if access.writes() && bytes.contains(&(0..allocation.size)) {
                    allocation.set_complete();
                }
                if !bytes.is_empty() {
                    allocation.record(self.task, access, bytes)?;
                }
            }
        }
        Ok(())
    }
}
