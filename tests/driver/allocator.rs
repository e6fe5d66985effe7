//! Allocators and pools that the user supplies.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use cuda_safe::ErrorKind::{InvalidArgument, InvalidState, Other, OutOfMemory};
use cuda_safe::sys::handles::{CU_STREAM_LEGACY, CUdeviceptr, CUstream};
use cuda_safe::sys::v12_9::driver::{Api, CUpointer_attribute, CUstreamCaptureMode};
use cuda_safe::{
    Allocator, Buffer, DeviceAttribute, DriverPool, Error, ErrorKind, Result, Span, Stream,
};

use support::{alone, gpu, hold, private_gpu, refused, sibling};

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

const MIB: usize = 1 << 20;

/// Hands out successive parts of one buffer, and notes the stream of each free.
struct Recorder {
    memory: Span<u8>,
    used: AtomicUsize,
    freed_on: Arc<Mutex<Vec<usize>>>,
}

impl Recorder {
    /// Makes one of `bytes` the allocator of `gpu`'s context, and returns its list of streams.
    fn install(gpu: &Stream, bytes: usize) -> Result<Arc<Mutex<Vec<usize>>>> {
        // SAFETY: only the buffers that are made from it read it.
        let (memory, freed_on) = (unsafe { gpu.uninit(bytes) }?.into_span(), Arc::default());
        gpu.synchronize()?;
        let recorder = Self { memory, used: AtomicUsize::new(0), freed_on: Arc::clone(&freed_on) };
        gpu.context().pool().set_allocator(recorder)?;
        Ok(freed_on)
    }
}

// SAFETY: no part is given out twice, and nothing else uses the memory.
unsafe impl Allocator for Recorder {
    unsafe fn allocate(&self, bytes: usize, _: CUstream) -> Result<CUdeviceptr> {
        let start = self.used.fetch_add(bytes, Ordering::Relaxed);
        assert!(start + bytes <= self.memory.len());
        Ok(self.memory.as_raw() + start as CUdeviceptr)
    }

    unsafe fn free(&self, _: CUdeviceptr, _: usize, stream: CUstream) -> Result<()> {
        self.freed_on.lock().unwrap().push(stream as usize);
        Ok(())
    }

    fn is_stream_ordered(&self) -> bool {
        true
    }
}

/// The driver reuses memory at once only on the stream that has freed it.
#[test]
fn a_large_block_is_freed_on_its_own_stream_if_that_follows_all_its_uses() -> Result<()> {
    let gpu = private_gpu();
    let (other, baton) = (sibling(&gpu), gpu.zeros::<u8>(1)?.into_span());
    let freed_on = Recorder::install(&gpu, MIB)?;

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

/// Large blocks that the legacy stream allocates and another stream reads.
struct FromLegacy {
    legacy: Stream,
    consumer: Stream,
    freed_on: Arc<Mutex<Vec<usize>>>,
    has_pools: bool,
}

impl FromLegacy {
    /// Four of these are over 512 MiB.
    const BLOCK: usize = 130 * MIB;

    fn new(consumer: Stream) -> Result<Self> {
        Ok(Self {
            // SAFETY: the legacy stream lives as long as its context.
            legacy: unsafe { Stream::borrow_raw(consumer.context(), std::ptr::null_mut(), ()) },
            freed_on: Recorder::install(&consumer, 6 * Self::BLOCK)?,
            has_pools: consumer.device().attribute(DeviceAttribute::MemoryPoolsSupported)? != 0,
            consumer,
        })
    }

    fn consumed_block(&self) -> Result<Span<u8>> {
        // SAFETY: nothing reads its contents.
        let block = unsafe { self.legacy.uninit(Self::BLOCK) }?.into_span();
        self.consumer.submit(&[block.read()], |_| Ok(()))?;
        Ok(block)
    }

    /// Whether each block was freed on the legacy stream. A device without pools frees only after
    /// the work has finished, and names no stream.
    fn finish(self) -> Result<Vec<bool>> {
        let context = self.legacy.context();
        context.synchronize()?;
        context.pool().trim()?;
        context.pool().clear_allocator();
        let is_legacy = |&stream: &usize| stream == CU_STREAM_LEGACY.addr();
        Ok(self.freed_on.lock().unwrap().iter().map(is_legacy).collect())
    }
}

#[test]
fn the_legacy_stream_frees_its_own_large_blocks_once_three_are_waiting_elsewhere() {
    let check = |consumer: Stream| -> Result<()> {
        let blocks = FromLegacy::new(consumer)?;
        let (held, has_pools) = (hold(&blocks.consumer), blocks.has_pools);
        (0..5).try_for_each(|_| blocks.consumed_block().map(drop))?;
        // A free on the legacy stream comes after the block's use.
        assert!(!has_pools || !blocks.legacy.is_finished()?);
        drop(held);
        blocks.legacy.context().synchronize()?;
        drop(blocks.consumed_block()?);
        assert_eq!(blocks.finish()?, [false, false, false, has_pools, has_pools, false]);
        Ok(())
    };
    alone(|| {
        check(private_gpu()).unwrap();
        let owner = private_gpu();
        // SAFETY: the clone keeps that stream alive.
        check(unsafe { Stream::borrow_raw(owner.context(), owner.as_raw(), owner.clone()) })
            .unwrap();
    });
}

#[test]
fn a_drop_stays_off_the_legacy_stream_while_other_code_captures_a_blocking_stream() {
    let check = || -> Result<()> {
        let blocks = FromLegacy::new(private_gpu())?;
        let (api, context) = (Api::get()?, blocks.legacy.context().clone());
        let (mut theirs, mut graph) = (std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: only a local is written.
        context.with_current(|| Ok(unsafe { api.cuStreamCreate(&mut theirs, 0) }?.result()?))?;

        let held = hold(&blocks.consumer);
        (0..3).try_for_each(|_| blocks.consumed_block().map(drop))?;
        let fourth = blocks.consumed_block()?;
        // SAFETY: the stream and the graph are ours, and are destroyed after their last use.
        context.with_current(|| unsafe {
            let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
            api.cuStreamBeginCapture_v2(theirs, mode)?.result()?;
            drop(fourth);
            api.cuStreamEndCapture(theirs, &mut graph)?.result()?;
            api.cuGraphDestroy(graph)?.result()?;
            Ok(api.cuStreamDestroy_v2(theirs)?.result()?)
        })?;
        drop(held);
        assert_eq!(blocks.finish()?, [false; 4]);
        Ok(())
    };
    alone(|| check().unwrap());
}
