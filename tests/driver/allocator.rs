//! Allocators and pools that the user supplies.

use std::sync::{Arc, Mutex};

use cuda_safe::ErrorKind::{InvalidArgument, InvalidState, Other, OutOfMemory};
use cuda_safe::sys::handles::{CUdeviceptr, CUstream};
use cuda_safe::sys::v12_9::driver::{Api, CUpointer_attribute};
use cuda_safe::{
    Allocator, Buffer, DeviceAttribute, DriverPool, Error, ErrorKind, Result, Span, Stream,
};

use support::{gpu, private_gpu, refused, sibling};

const SLOT: usize = 256;

/// Hands out the slots of one buffer, with no regard for streams.
struct Arena {
    _memory: Span<u8>,
    free: Arc<Mutex<Vec<CUdeviceptr>>>,
}

// SAFETY: each slot is given to one buffer at a time, and nothing else uses the memory.
unsafe impl Allocator for Arena {
    unsafe fn allocate(&self, bytes: usize, _: CUstream) -> Result<CUdeviceptr> {
        let slot = (bytes <= SLOT).then(|| self.free.lock().unwrap().pop()).flatten();
        slot.ok_or_else(|| Error::new(OutOfMemory, "the arena is full"))
    }

    unsafe fn free(&self, address: CUdeviceptr, _: usize, _: CUstream) -> Result<()> {
        self.free.lock().unwrap().push(address);
        Ok(())
    }
}

#[test]
fn an_arenas_memory_comes_back_only_after_its_work() -> Result<()> {
    let gpu = private_gpu();
    let (other, pool, memory) =
        (sibling(&gpu), gpu.context().pool(), gpu.zeros::<u8>(2 * SLOT)?.into_span());
    gpu.synchronize()?;
    let slots = [memory.as_raw(), memory.as_raw() + SLOT as u64];
    let free = Arc::new(Mutex::new(slots.to_vec()));
    pool.set_allocator(Arena { _memory: memory, free: Arc::clone(&free) })?;

    let total = gpu.zeros::<u32>(2)?;
    // There is one slot left, so each round must wait for the last one's work on the other stream.
    for round in 0..8 {
        let stream = [&gpu, &other][round as usize % 2];
        let x = stream.full(2, round)?;
        assert!(slots.contains(&x.as_raw()));
        stream.copy(&x, &total)?;
    }
    refused(gpu.zeros::<u8>(SLOT + 1), OutOfMemory, &["the arena is full"]);
    let total = total.into_raw().unwrap_err().into_inner();
    assert_eq!((total.to_vec()?, pool.stats()?.in_use), (vec![7, 7], 2 * SLOT + 8));

    pool.clear_allocator();
    assert!(!slots.contains(&gpu.zeros::<u8>(SLOT + 1)?.as_raw()));
    assert_eq!(Arc::strong_count(&free), 2);
    drop(total);
    pool.trim()?;
    assert_eq!((free.lock().unwrap().len(), Arc::strong_count(&free)), (2, 1));
    Ok(())
}

#[test]
fn an_allocator_that_misbehaves_gives_an_error_and_no_hang() -> Result<()> {
    struct Odd(fn(&Stream) -> Result<CUdeviceptr>, Stream);
    // SAFETY: no address that it gives is accepted.
    unsafe impl Allocator for Odd {
        unsafe fn allocate(&self, _: usize, _: CUstream) -> Result<CUdeviceptr> {
            self.0(&self.1)
        }

        unsafe fn free(&self, _: CUdeviceptr, _: usize, _: CUstream) -> Result<()> {
            Ok(())
        }
    }
    let gpu = private_gpu();
    let fails = |allocate, kind: ErrorKind, word| {
        gpu.context().pool().set_allocator(Odd(allocate, gpu.clone())).unwrap();
        refused(gpu.zeros::<u8>(1), kind, &[word]);
    };
    fails(|_| Ok(0), InvalidArgument, "null");
    fails(|_| Ok(0x1010), InvalidArgument, "0x1010");
    fails(|gpu| Ok(gpu.zeros::<u8>(1)?.as_raw()), InvalidState, "inside a submission");
    fails(|_| std::panic::resume_unwind(Box::new(())), Other, "panicked");
    gpu.context().pool().clear_allocator();
    assert_eq!(gpu.context().pool().stats()?.in_use, 0);
    assert_eq!(gpu.full(1, 3u8)?.to_vec()?, [3]);
    Ok(())
}

#[test]
fn buffers_can_come_from_the_devices_default_pool() -> Result<()> {
    if gpu().device().attribute(DeviceAttribute::MemoryPoolsSupported)? == 0 {
        refused(DriverPool::default_of(gpu().device()), ErrorKind::Unsupported, &["pools"]);
        return Ok(());
    }
    let gpu = private_gpu();
    let pool_of = |buffer: &Buffer<u32>| -> Result<usize> {
        let (attribute, mut pool) =
            (CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, 0usize);
        // SAFETY: the attribute is a pointer.
        unsafe {
            Api::get()?.cuPointerGetAttribute((&raw mut pool).cast(), attribute, buffer.as_raw())
        }?
        .result()?;
        Ok(pool)
    };
    let (before, theirs) = (gpu.full(2, 1u32)?, DriverPool::default_of(gpu.device())?);
    let raw = theirs.as_raw().addr();
    gpu.context().pool().set_allocator(theirs)?;
    let after = sibling(&gpu).zeros::<u32>(2)?;
    gpu.copy(&before, &after)?;
    assert_eq!([pool_of(&before)? == raw, pool_of(&after)? == raw], [false, true]);
    assert_eq!(after.to_vec()?, [1, 1]);
    drop((before, after));
    gpu.context().pool().trim()?;
    assert_eq!(gpu.context().pool().stats()?.in_use, 0);
    Ok(())
}

/// The driver reuses memory at once only on the stream that has freed it.
#[test]
fn a_large_block_is_freed_on_its_own_stream_if_that_follows_all_its_uses() -> Result<()> {
    const MIB: usize = 1 << 20;
    struct Recorder(Span<u8>, Arc<Mutex<Vec<usize>>>);
    // SAFETY: the test allocates from it once.
    unsafe impl Allocator for Recorder {
        unsafe fn allocate(&self, _: usize, _: CUstream) -> Result<CUdeviceptr> {
            Ok(self.0.as_raw())
        }

        unsafe fn free(&self, _: CUdeviceptr, _: usize, stream: CUstream) -> Result<()> {
            self.1.lock().unwrap().push(stream as usize);
            Ok(())
        }

        fn is_stream_ordered(&self) -> bool {
            true
        }
    }
    let gpu = private_gpu();
    let (other, freed_on) = (sibling(&gpu), Arc::default());
    let (memory, baton) = (gpu.zeros(MIB)?.into_span(), gpu.zeros::<u8>(1)?.into_span());
    gpu.synchronize()?;
    gpu.context().pool().set_allocator(Recorder(memory, Arc::clone(&freed_on)))?;

    let block = gpu.zeros::<u8>(MIB)?.into_span();
    // Memory cannot be freed on a borrowed stream, such as that of a Python library.
    let raw = other.submit(&[], Ok)?;
    // SAFETY: the handle keeps that stream alive.
    let consumer = unsafe { Stream::borrow_raw(gpu.context(), raw, other) };
    consumer.submit(&[block.read(), baton.write()], |_| Ok(()))?;
    let own = gpu.submit(&[baton.write()], |raw| Ok(raw as usize))?;
    drop(block);
    gpu.context().pool().trim()?;
    // A device without pools frees only after the work has finished, and names no stream.
    let has_pools = gpu.device().attribute(DeviceAttribute::MemoryPoolsSupported)? != 0;
    assert_eq!(*freed_on.lock().unwrap(), [if has_pools { own } else { 0 }]);
    gpu.context().pool().clear_allocator();
    Ok(())
}
