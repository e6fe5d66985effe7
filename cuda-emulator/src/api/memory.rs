//! Device, pinned, registered and managed memory, and questions about pointers.

use super::pointers::{In, Out};
use crate::config;
use crate::device::TEXTURE_ALIGNMENT;
use crate::driver::{Block, Driver, Locked, Origin, Outcome, code, ensure};
use crate::memory::{Allocation, Kind, space};
use cuda_sys::v12_9::driver::{CUmemorytype, CUpointer_attribute as Attribute};

pub(super) fn is_device_memory(block: &Block) -> bool {
    matches!(block.origin, Origin::Plain | Origin::Pool(_))
        && matches!(block.allocation.kind, Kind::Device | Kind::Managed)
}

/// The block of memory at `address`. Arrays and other objects are left out, since their addresses
/// are internal to the emulator.
pub(super) fn memory_at(driver: &Driver, address: u64) -> Option<&Block> {
    driver
        .block_at(address)
        .filter(|block| !matches!(block.allocation.kind, Kind::Array | Kind::Code | Kind::Image(_)))
}

/// Frees from the host. Freeing null does nothing.
pub(super) fn free(
    driver: &mut Driver,
    address: u64,
    is_right: impl Fn(&Block) -> bool,
) -> Outcome {
    driver.current()?;
    driver.forbid_during_capture()?;
    if address == 0 { Ok(()) } else { driver.free(address, is_right) }
}

/// Stores one attribute of `address`. If `block` is `None`, stores the value for an unknown
/// pointer.
fn describe(block: Option<&Block>, address: u64, attribute: Attribute, out: Out<u64>) -> Outcome {
    let of = |read: &dyn Fn(&Block) -> u64| block.map_or(0, read);
    let is_managed = |block: &Block| matches!(block.allocation.kind, Kind::Managed);
    let small = |value: u64| out.cast::<u32>().set(value as u32);
    match attribute {
        Attribute::CU_POINTER_ATTRIBUTE_CONTEXT => {
            out.set(of(&|it| it.context.map_or(0, |it| it.0 as u64)))
        }
        Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE => {
            small(of(&|it| match it.allocation.is_on_host() && !is_managed(it) {
                true => CUmemorytype::CU_MEMORYTYPE_HOST.0.into(),
                false => CUmemorytype::CU_MEMORYTYPE_DEVICE.0.into(),
            }))
        }
        Attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER => out.set(of(&|_| address)),
        Attribute::CU_POINTER_ATTRIBUTE_HOST_POINTER => {
            out.set(of(&|it| if it.allocation.is_on_host() { address } else { 0 }))
        }
        Attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED => small(of(&|it| is_managed(it).into())),
        Attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => {
            small(block.map_or(-2, |it| it.device as i64) as u64)
        }
        Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR
        | Attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID => out.set(of(&|it| it.allocation.address)),
        Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE => out.set(of(&|it| it.allocation.size as u64)),
        Attribute::CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => {
            out.set(of(&|it| if let Origin::Pool(pool) = it.origin { pool.0 as u64 } else { 0 }))
        }
        Attribute::CU_POINTER_ATTRIBUTE_MAPPED => small(of(&|_| 1)),
        Attribute::CU_POINTER_ATTRIBUTE_ACCESS_FLAGS => small(of(&|_| 3)),
        Attribute::CU_POINTER_ATTRIBUTE_SYNC_MEMOPS
        | Attribute::CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE
        | Attribute::CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE => small(0),
        _ if attribute.name().is_some() => Err(code::NOT_SUPPORTED.into()),
        _ => Err(code::INVALID_VALUE.into()),
    }
}

fn allocate_pinned(driver: &mut Driver, size: usize) -> Outcome<u64> {
    if size == 0 {
        driver.current().map(|_| 0)
    } else {
        driver.allocate(Kind::Pinned, size, Origin::Plain)
    }
}

calls!(
    fn cuMemGetInfo_v2(driver: &mut Locked, free: Out<usize>, total: Out<usize>) -> Outcome {
        let device = driver.current_context()?.device;
        free.offer(driver.free_memory(device));
        total.offer(config::current().memory);
        Ok(())
    }

    fn cuMemAlloc_v2(driver: &mut Locked, address: Out<u64>, size: usize) -> Outcome {
        address.make(|| driver.allocate(Kind::Device, size, Origin::Plain))
    }

    fn cuMemAllocPitch_v2(
        driver: &mut Locked,
        address: Out<u64>,
        pitch: Out<usize>,
        width: usize,
        height: usize,
        element: u32,
    ) -> Outcome {
        ensure(matches!(element, 4 | 8 | 16), code::INVALID_VALUE)?;
        let row = width
            .checked_next_multiple_of(TEXTURE_ALIGNMENT as usize)
            .ok_or(code::OUT_OF_MEMORY)?;
        pitch.set(row)?;
        address.make(|| driver.allocate(Kind::Device, row.saturating_mul(height), Origin::Plain))
    }

    fn cuMemAllocManaged(
        driver: &mut Locked,
        address: Out<u64>,
        size: usize,
        flags: u32,
    ) -> Outcome {
        ensure(matches!(flags, 1 | 2), code::INVALID_VALUE)?;
        address.make(|| driver.allocate(Kind::Managed, size, Origin::Plain))
    }

    fn cuMemFree_v2(driver: &mut Locked, address: u64) -> Outcome {
        let is_graphs = driver.free_from_graph(address).is_some();
        if is_graphs { Ok(()) } else { free(driver, address, is_device_memory) }
    }

    fn cuMemHostAlloc(driver: &mut Locked, address: Out<u64>, size: usize, flags: u32) -> Outcome {
        ensure(flags < 8, code::INVALID_VALUE)?;
        address.make(|| allocate_pinned(driver, size))
    }

    fn cuMemAllocHost_v2(driver: &mut Locked, address: Out<u64>, size: usize) -> Outcome {
        address.make(|| allocate_pinned(driver, size))
    }

    fn cuMemFreeHost(driver: &mut Locked, address: In<u8>) -> Outcome {
        free(driver, address.address(), |block| matches!(block.allocation.kind, Kind::Pinned))
    }

    fn cuMemHostRegister_v2(
        driver: &mut Locked,
        start: *mut u8,
        size: usize,
        flags: u32,
    ) -> Outcome {
        let (context, address) = (driver.current()?, start as u64);
        driver.forbid_during_capture()?;
        let is_host_range =
            address != 0 && !space::is_device_address(address.saturating_add(size as u64));
        ensure(is_host_range && size != 0 && flags < 16, code::INVALID_VALUE)?;
        ensure(flags < 4, code::NOT_SUPPORTED)?;
        ensure(space::overlapping(address, size).is_none(), code::ALREADY_REGISTERED)?;
        // SAFETY: the caller keeps the memory valid until it is unregistered, which ends all use.
        let allocation = unsafe { Allocation::borrowed(Kind::Registered, start, size) };
        driver.adopt(context, allocation, Origin::Plain).map(drop)
    }

    fn cuMemHostUnregister(driver: &mut Locked, address: In<u8>) -> Outcome {
        driver.current()?;
        let address = address.address();
        ensure(driver.block_at(address).is_some(), code::NOT_REGISTERED)?;
        free(driver, address, |block| matches!(block.allocation.kind, Kind::Registered))
    }

    fn cuMemHostGetDevicePointer_v2(
        driver: &mut Locked,
        device: Out<u64>,
        host: In<u8>,
        flags: u32,
    ) -> Outcome {
        driver.current()?;
        let is_mapped =
            memory_at(driver, host.address()).is_some_and(|it| it.allocation.is_on_host());
        ensure(is_mapped && flags == 0, code::INVALID_VALUE)?;
        device.set(host.address())
    }

    fn cuMemGetAddressRange_v2(
        driver: &mut Locked,
        base: Out<u64>,
        size: Out<usize>,
        address: u64,
    ) -> Outcome {
        driver.current()?;
        let allocation = &memory_at(driver, address).ok_or(code::NOT_FOUND)?.allocation;
        base.offer(allocation.address);
        size.offer(allocation.size);
        Ok(())
    }

    fn cuPointerGetAttribute(
        driver: &mut Locked,
        value: Out<u64>,
        attribute: Attribute,
        address: u64,
    ) -> Outcome {
        let block = memory_at(driver, address).ok_or(code::INVALID_VALUE)?;
        let wants_host = attribute == Attribute::CU_POINTER_ATTRIBUTE_HOST_POINTER;
        ensure(!wants_host || block.allocation.is_on_host(), code::INVALID_VALUE)?;
        describe(Some(block), address, attribute, value)
    }

    fn cuPointerGetAttributes(
        driver: &mut Locked,
        count: u32,
        attributes: In<Attribute>,
        values: In<Out<u64>>,
        address: u64,
    ) -> Outcome {
        let mut pairs =
            attributes.list(count as usize)?.into_iter().zip(values.list(count as usize)?);
        pairs.try_for_each(|(attribute, value)| {
            describe(memory_at(driver, address), address, attribute, value)
        })
    }
);
