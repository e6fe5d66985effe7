//! One launch's view of global memory: what it has touched, and whether it may.

use crate::memory::{Access, Allocation, Bitmap, Kind, Use, space};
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
}

pub(crate) struct Global<'a> {
    task: &'a Task,
    device: usize,
    touched: Vec<Touched>,
    by_address: BTreeMap<u64, usize>,
    recent: usize,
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
        Self { task, device, touched: Vec::new(), by_address: BTreeMap::new(), recent: 0 }
    }

    /// Makes the allocation that holds the bytes the recent one, and gives their offset.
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
        self.touched.push(Touched { allocation, rivals, footprints: Default::default() });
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
        let Touched { allocation, rivals, footprints } = &mut self.touched[self.recent];
        let range = offset..offset + len;
        for rival in rivals.iter() {
            rival.check(allocation, access, &range)?;
        }
        if access.writes() && matches!(allocation.kind, Kind::Constant) {
            return Err(Report::new(ReportKind::OutOfBounds, format_args!("writes {allocation}")));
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
        let (allocation, offset) = self.enter(address, bytes.len(), access)?;
        allocation.write(offset, bytes);
        Ok(())
    }

    /// Frees an allocation from inside the kernel.
    pub(super) fn release(&mut self, allocation: &Allocation) -> Result<(), Report> {
        self.touched.retain(|touched| touched.allocation.address != allocation.address);
        let addresses = self.touched.iter().map(|touched| touched.allocation.address);
        self.by_address = addresses.zip(0..).collect();
        allocation.release(Some(self.task))
    }

    /// Adds the launch to the history of all that it touched.
    pub(super) fn commit(self) -> Result<(), Report> {
        for Touched { allocation, footprints, .. } in self.touched {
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
