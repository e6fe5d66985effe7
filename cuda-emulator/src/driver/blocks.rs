//! Who owns each allocation, and how much of a device's memory is left.

use super::{Context, Driver, Handle, Outcome, code, ensure};
use crate::memory::{Allocation, Kind, Reach, space};
use crate::{Report, ReportKind, config};
use cuda_sys::v12_9::driver::CUDA_ARRAY3D_DESCRIPTOR;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Plain,
    Pool(Handle<Pool>),
    /// A reserved range of addresses, to which memory is mapped separately.
    Reserved,
    /// A module's code or variable.
    Module,
    Array(CUDA_ARRAY3D_DESCRIPTOR),
}

pub(crate) struct Block {
    pub(crate) allocation: Arc<Allocation>,
    /// `None` for memory from a pool, which outlives contexts.
    pub(crate) context: Option<Handle<Context>>,
    pub(crate) device: usize,
    pub(crate) origin: Origin,
}

impl Block {
    /// How much of its device's memory the block uses, not counting memory from a pool.
    fn charge(&self) -> usize {
        match (self.origin, &self.allocation.kind) {
            (Origin::Plain | Origin::Array(_), Kind::Device | Kind::Array) => self.allocation.size,
            _ => 0,
        }
    }
}

/// A pool only keeps count of bytes, and reuses no memory. Each allocation from it is new memory at
/// a new address.
pub(crate) struct Pool {
    pub(crate) device: usize,
    pub(crate) is_default: bool,
    pub(crate) reach: Reach,
    pub(crate) limit: usize,
    pub(crate) threshold: u64,
    pub(crate) reuse: [bool; 3],
    pub(crate) used: usize,
    /// The bytes whose free is queued but has not run. They can be allocated again, but not given
    /// back to the device.
    pub(crate) pending: usize,
    pub(crate) reserved: usize,
    pub(crate) most_used: usize,
    pub(crate) most_reserved: usize,
}

impl Pool {
    pub(crate) fn new(device: usize) -> Self {
        Self {
            device,
            is_default: false,
            reach: Reach::only(device),
            limit: usize::MAX,
            threshold: 0,
            reuse: [true; 3],
            used: 0,
            pending: 0,
            reserved: 0,
            most_used: 0,
            most_reserved: 0,
        }
    }

    /// Gives back unused memory until at most `keep` bytes are reserved, and returns how many bytes
    /// it gave back.
    pub(crate) fn trim(&mut self, keep: usize) -> usize {
        let spare = self.reserved.saturating_sub(keep.max(self.used + self.pending));
        self.reserved -= spare;
        spare
    }
}

impl Driver {
    pub(crate) fn free_memory(&self, device: usize) -> usize {
        config::current().memory - self.devices[device].used
    }

    pub(super) fn add(&mut self, block: Block) -> u64 {
        let address = block.allocation.address;
        self.devices[block.device].used += block.charge();
        space::insert(&block.allocation);
        self.blocks.insert(address, block);
        address
    }

    /// Gives an allocation to a context, and makes its address usable.
    pub(crate) fn adopt(
        &mut self,
        context: Handle<Context>,
        allocation: Arc<Allocation>,
        origin: Origin,
    ) -> Outcome<u64> {
        let device = self.context(context)?.device;
        Ok(self.add(Block { allocation, context: Some(context), device, origin }))
    }

    /// Allocates in the current context.
    pub(crate) fn allocate(&mut self, kind: Kind, size: usize, origin: Origin) -> Outcome<u64> {
        let handle = self.current()?;
        self.forbid_during_capture()?;
        ensure(size != 0, code::INVALID_VALUE)?;
        let Context { device, reach, .. } = self.context(handle)?;
        let (device, reach) = (*device, reach.clone());
        let (room, reach) = match kind {
            // Host memory has a limit too, so that a huge request fails as it would on a real
            // machine.
            Kind::Pinned | Kind::Managed => {
                (config::current().memory.max(1 << 34), Reach::everywhere())
            }
            Kind::Image(_) => (size, reach),
            _ => (self.free_memory(device), reach),
        };
        ensure(size <= room, code::OUT_OF_MEMORY)?;
        self.adopt(handle, Allocation::new(kind, size, reach).ok_or(code::OUT_OF_MEMORY)?, origin)
    }

    pub(crate) fn allocate_from(
        &mut self,
        handle: Handle<Pool>,
        size: usize,
    ) -> Outcome<Arc<Allocation>> {
        let device = self.pools.get(handle)?.device;
        let room = self.free_memory(device);
        let pool = self.pools.get(handle)?;
        let used = pool.used.saturating_add(size);
        let growth = used.saturating_sub(pool.reserved);
        ensure(growth <= room && used <= pool.limit, code::OUT_OF_MEMORY)?;
        let allocation =
            Allocation::new(Kind::Device, size, pool.reach.clone()).ok_or(code::OUT_OF_MEMORY)?;
        (pool.used, pool.reserved) = (used, pool.reserved + growth);
        pool.most_used = pool.most_used.max(pool.used);
        pool.most_reserved = pool.most_reserved.max(pool.reserved);
        self.devices[device].used += growth;
        self.add(Block {
            allocation: allocation.clone(),
            context: None,
            device,
            origin: Origin::Pool(handle),
        });
        Ok(allocation)
    }

    /// Destroys a pool. Its live allocations become ordinary ones.
    pub(crate) fn destroy_pool(&mut self, handle: Handle<Pool>) -> Outcome {
        let pool = self.pools.remove(handle)?;
        self.devices[pool.device].used -= pool.reserved - pool.used;
        for block in self.blocks.values_mut() {
            if matches!(block.origin, Origin::Pool(own) if own == handle) {
                block.origin = Origin::Plain;
            }
        }
        Ok(())
    }

    /// Lets each pool give back what is above its threshold, as any synchronisation does.
    pub(super) fn relax_pools(&mut self) {
        self.sweep_graph_memory();
        for pool in self.pools.values_mut() {
            self.devices[pool.device].used -= pool.trim(pool.threshold as usize);
        }
    }

    /// The block that holds `address`.
    pub(crate) fn block_at(&self, address: u64) -> Option<&Block> {
        let (_, block) = self.blocks.range(..=address).next_back()?;
        block.allocation.offset_of(address, 1).map(|_| block)
    }

    /// Removes the block at `address` from the driver's books. `is_right` says whether the calling
    /// function may free that kind of block.
    pub(crate) fn retire(
        &mut self,
        address: u64,
        is_right: impl Fn(&Block) -> bool,
    ) -> Outcome<Block> {
        let block = match self.blocks.remove(&address) {
            Some(block) if is_right(&block) => block,
            Some(block) => {
                self.blocks.insert(address, block);
                return Err(code::INVALID_VALUE.into());
            }
            None if self.block_at(address).is_none() && space::was_allocated(address) => {
                let message = format_args!("{address:#x} has already been released");
                return Err(
                    Report::new(ReportKind::DoubleFree, message).failing_with(code::INVALID_VALUE)
                );
            }
            None => return Err(code::INVALID_VALUE.into()),
        };
        self.devices[block.device].used -= block.charge();
        if let Origin::Pool(pool) = block.origin {
            self.pools.get(pool)?.used -= block.allocation.size;
        }
        Ok(block)
    }

    /// Frees a block from the host, which must know that nothing is using it.
    pub(crate) fn free(&mut self, address: u64, is_right: impl Fn(&Block) -> bool) -> Outcome {
        Ok(self.retire(address, is_right)?.allocation.release(None)?)
    }

    /// Frees every block, even if one of them is in use.
    pub(crate) fn free_all(&mut self, addresses: Vec<u64>) -> Outcome {
        let outcomes: Vec<_> =
            addresses.into_iter().map(|address| self.free(address, |_| true)).collect();
        outcomes.into_iter().collect()
    }
}
