//! Reserved addresses, and the physical memory that is mapped to them.
//!
//! A reservation is one allocation, which knows which of its bytes are mapped. The contents are
//! stored with the addresses and not with the physical memory, so physical memory can be mapped
//! only once.

use super::{Block, Driver, Handle, Origin, Outcome, code, ensure};
use crate::memory::{Allocation, Kind, Reach};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub(crate) const PAGE: usize = 2 << 20;

/// What `cuMemCreate` made, until its handle is released.
pub(crate) struct Physical {
    device: usize,
    size: usize,
    was_mapped: bool,
}

/// The mappings of physical memory, keyed by address.
pub(crate) type Mappings = BTreeMap<u64, Mapping>;

pub(crate) struct Mapping {
    memory: Handle<Physical>,
    device: usize,
    size: usize,
    is_accessible: bool,
}

fn check_pages(address: u64, size: usize) -> Outcome {
    ensure(size != 0 && (address as usize | size).is_multiple_of(PAGE), code::INVALID_VALUE)
}

fn addresses(start: u64, size: usize) -> Range<u64> {
    start..start.saturating_add(size as u64)
}

impl Driver {
    pub(crate) fn reserve(&mut self, size: usize) -> Outcome<u64> {
        check_pages(0, size)?;
        let nobody = Reach::only(0);
        nobody.set(0, false);
        let mut allocation =
            Allocation::new(Kind::Device, size, nobody).ok_or(code::OUT_OF_MEMORY)?;
        // The gap before every allocation leaves room to start it on a page.
        Arc::get_mut(&mut allocation).expect("it is new").address &= !(PAGE as u64 - 1);
        allocation.set_mapped([].into_iter().collect());
        Ok(self.add(Block { allocation, context: None, device: 0, origin: Origin::Reserved }))
    }

    pub(crate) fn unreserve(&mut self, address: u64, size: usize) -> Outcome {
        ensure(
            self.mappings.range(addresses(address, size)).next().is_none(),
            code::INVALID_VALUE,
        )?;
        self.free(address, |it| matches!(it.origin, Origin::Reserved) && it.allocation.size == size)
    }

    pub(crate) fn create_physical(
        &mut self,
        device: usize,
        size: usize,
    ) -> Outcome<Handle<Physical>> {
        check_pages(0, size)?;
        ensure(size <= self.free_memory(device), code::OUT_OF_MEMORY)?;
        self.devices[device].used += size;
        Ok(self.physical.insert(Physical { device, size, was_mapped: false }))
    }

    /// Releases the handle. The memory itself lasts until it is also unmapped.
    pub(crate) fn release_physical(&mut self, memory: Handle<Physical>) -> Outcome {
        let Physical { device, size, .. } = self.physical.remove(memory)?;
        if !self.mappings.values().any(|mapping| mapping.memory == memory) {
            self.devices[device].used -= size;
        }
        Ok(())
    }

    pub(crate) fn map(&mut self, address: u64, size: usize, memory: Handle<Physical>) -> Outcome {
        let start = self.reservation(address, size)?.address;
        let before = self.mappings.range(..addresses(address, size).end).next_back();
        let is_free =
            before.is_none_or(|(&at, mapping)| addresses(at, mapping.size).end <= address);
        let physical = self.physical.get(memory)?;
        ensure(is_free && size <= physical.size, code::INVALID_VALUE)?;
        ensure(size == physical.size && !physical.was_mapped, code::NOT_SUPPORTED)?;
        physical.was_mapped = true;
        let device = physical.device;
        self.mappings.insert(address, Mapping { memory, device, size, is_accessible: false });
        self.blocks.entry(start).and_modify(|block| block.device = device);
        Ok(())
    }

    pub(crate) fn unmap(&mut self, address: u64, size: usize) -> Outcome {
        let reservation = self.reservation(address, size)?;
        for start in self.whole_mappings(address, size)? {
            let mapping = self.mappings.remove(&start).expect("it was just listed");
            if self.physical.find(mapping.memory).is_none() {
                self.devices[mapping.device].used -= mapping.size;
            }
        }
        self.publish(&reservation);
        Ok(())
    }

    /// Access is tracked by reservation: a device that may use any of its pages may use all those
    /// that are accessible.
    pub(crate) fn set_access(
        &mut self,
        address: u64,
        size: usize,
        device: usize,
        may: bool,
    ) -> Outcome {
        let reservation = self.reservation(address, size)?;
        for start in self.whole_mappings(address, size)? {
            self.mappings.entry(start).and_modify(|mapping| mapping.is_accessible |= may);
        }
        reservation.reach.set(device, may);
        self.publish(&reservation);
        Ok(())
    }

    /// The reservation that holds all of these pages.
    fn reservation(&self, address: u64, size: usize) -> Outcome<Arc<Allocation>> {
        check_pages(address, size)?;
        let block = self.block_at(address).filter(|block| {
            matches!(block.origin, Origin::Reserved)
                && block.allocation.offset_of(address, size).is_some()
        });
        Ok(block.ok_or(code::INVALID_VALUE)?.allocation.clone())
    }

    /// The addresses of the mappings that make up exactly these pages.
    fn whole_mappings(&self, address: u64, size: usize) -> Outcome<Vec<u64>> {
        let pages = addresses(address, size);
        let follow = |end, (&start, it): (&u64, &Mapping)| {
            (start == end).then(|| addresses(start, it.size).end)
        };
        let end = self.mappings.range(pages.clone()).try_fold(address, follow);
        ensure(end == Some(pages.end), code::INVALID_VALUE)?;
        Ok(self.mappings.range(pages).map(|(&start, _)| start).collect())
    }

    fn publish(&self, reservation: &Allocation) {
        let all = self.mappings.range(addresses(reservation.address, reservation.size));
        let offsets = all.filter(|(_, mapping)| mapping.is_accessible).map(|(start, mapping)| {
            let offset = (start - reservation.address) as usize;
            offset..offset + mapping.size
        });
        reservation.set_mapped(offsets.collect());
    }
}
