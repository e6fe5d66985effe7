//! Prefetching and advice for managed memory. The memory never moves here, so these calls only
//! check their arguments.

use super::memory::memory_at;
use crate::driver::{Driver, Handle, Locked, Outcome, Stream, Work, code, ensure};
use crate::memory::Kind;
use cuda_sys::v12_9::driver::{
    CU_DEVICE_CPU, CU_DEVICE_INVALID, CUmem_advise, CUmemLocation, CUmemLocationType,
};

fn check_managed(driver: &Driver, address: u64, len: usize) -> Outcome {
    let allocation = &memory_at(driver, address).ok_or(code::INVALID_VALUE)?.allocation;
    let fits = allocation.offset_of(address, len).is_some();
    ensure(matches!(allocation.kind, Kind::Managed) && fits, code::INVALID_VALUE)
}

fn check_processor(driver: &Driver, device: i32) -> Outcome {
    if device == CU_DEVICE_CPU { Ok(()) } else { driver.device(device).map(drop) }
}

/// A location as the older calls give it: a device, or the host.
fn processor(location: CUmemLocation) -> i32 {
    match location.type_ {
        CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE if location.id >= 0 => location.id,
        CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST
        | CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST_NUMA
        | CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT => CU_DEVICE_CPU,
        _ => CU_DEVICE_INVALID,
    }
}

fn prefetch(
    driver: &mut Driver,
    address: u64,
    len: usize,
    device: i32,
    stream: Handle<Stream>,
) -> Outcome {
    ensure(len != 0, code::INVALID_VALUE)?;
    check_managed(driver, address, len)?;
    check_processor(driver, device)?;
    driver.submit(stream, "a prefetch", Work::Marker)
}

fn advise(
    driver: &mut Driver,
    address: u64,
    len: usize,
    advice: CUmem_advise,
    device: i32,
) -> Outcome {
    driver.current()?;
    ensure(len != 0, code::INVALID_VALUE)?;
    check_managed(driver, address, len)?;
    let name = advice.name().ok_or(code::INVALID_VALUE)?;
    let names_no_device =
        name.ends_with("READ_MOSTLY") || name.ends_with("UNSET_PREFERRED_LOCATION");
    if names_no_device { Ok(()) } else { check_processor(driver, device) }
}

calls!(
    fn cuMemPrefetchAsync(
        driver: &mut Locked,
        address: u64,
        len: usize,
        device: i32,
        stream: Handle<Stream>,
    ) -> Outcome {
        prefetch(driver, address, len, device, stream)
    }

    fn cuMemPrefetchAsync_v2(
        driver: &mut Locked,
        address: u64,
        len: usize,
        location: CUmemLocation,
        flags: u32,
        stream: Handle<Stream>,
    ) -> Outcome {
        ensure(flags == 0, code::INVALID_VALUE)?;
        prefetch(driver, address, len, processor(location), stream)
    }

    fn cuMemAdvise(
        driver: &mut Locked,
        address: u64,
        len: usize,
        advice: CUmem_advise,
        device: i32,
    ) -> Outcome {
        advise(driver, address, len, advice, device)
    }

    fn cuMemAdvise_v2(
        driver: &mut Locked,
        address: u64,
        len: usize,
        advice: CUmem_advise,
        location: CUmemLocation,
    ) -> Outcome {
        advise(driver, address, len, advice, processor(location))
    }

    fn cuStreamAttachMemAsync(
        driver: &mut Locked,
        stream: Handle<Stream>,
        address: u64,
        len: usize,
        flags: u32,
    ) -> Outcome {
        check_managed(driver, address, len)?;
        let is_whole =
            driver.blocks.get(&address).is_some_and(|it| len == 0 || len == it.allocation.size);
        ensure(is_whole && matches!(flags, 1 | 2 | 4), code::INVALID_VALUE)?;
        driver.enqueue(stream, "an attachment".into(), Work::Marker).map(drop)
    }
);
