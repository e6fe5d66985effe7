//! The driver's pool behind a context, and the count of what is taken from it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, ThreadId};

use super::allocator::Supplied;
use super::peers::{Peers, location, read_write_for};
use crate::driver::sys::{
    CUmemAllocationType, CUmemPool_attribute, CUmemPoolProps, CUmemoryPool, CUstream,
    CUstream_flags,
};
use crate::driver::{cu, cu_get};
use crate::handle::Raw;
use crate::order::lock;
use crate::stream::StreamCache;
use crate::{Context, Device, DeviceAttribute, Result};

type CacheDropper = Arc<dyn Fn(&Context) + Send + Sync>;

pub(crate) struct PoolState {
    device: Device,
    supported: bool,
    /// Made on first use, so that borrowing a context costs nothing.
    handles: OnceLock<PoolHandles>,
    supplied: Mutex<Option<Arc<Supplied>>>,
    /// Spares allocations the lock of `supplied` while there is none.
    has_supplied: AtomicBool,
    pub(crate) peers: Peers,
    pub(super) in_use: AtomicUsize,
    /// The part of `in_use` that is virtual memory, outside the driver's pool.
    pub(super) in_pages: AtomicUsize,
    pub(super) peak: AtomicUsize,
    pub(super) limit: AtomicUsize,
    pub(super) cache_droppers: Mutex<Vec<CacheDropper>>,
    /// The hooks of `after_trim`.
    pub(super) releasers: Mutex<Vec<fn(&Context)>>,
    stream_caches: Mutex<Vec<Weak<StreamCache>>>,
    /// The threads that are running the hooks.
    dropping: Mutex<Vec<ThreadId>>,
}

#[derive(Default)]
pub(crate) struct PoolHandles {
    pub(super) pool: Option<Raw<CUmemoryPool>>,
    /// Frees what several streams have used, so that none of them waits for another.
    freeing_stream: Option<Raw<CUstream>>,
}

impl PoolState {
    pub(crate) fn new(device: Device) -> Result<Self> {
        Ok(Self {
            device,
            supported: device.attribute(DeviceAttribute::MemoryPoolsSupported)? != 0,
            handles: OnceLock::new(),
            supplied: Mutex::default(),
            has_supplied: AtomicBool::new(false),
            peers: Peers::default(),
            in_use: AtomicUsize::new(0),
            in_pages: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            limit: AtomicUsize::new(usize::MAX),
            cache_droppers: Mutex::default(),
            releasers: Mutex::default(),
            stream_caches: Mutex::default(),
            dropping: Mutex::default(),
        })
    }

    /// The user's allocator, if there is one.
    #[inline]
    pub(super) fn supplied(&self) -> Option<Arc<Supplied>> {
        self.has_supplied.load(Relaxed).then(|| lock(&self.supplied).clone()).flatten()
    }

    pub(super) fn supply(&self, new: Option<Arc<Supplied>>) {
        let mut supplied = lock(&self.supplied);
        self.has_supplied.store(new.is_some(), Relaxed);
        let _dropped_after_the_lock = std::mem::replace(&mut *supplied, new);
        drop(supplied);
    }

    pub(crate) fn register(&self, cache: &Arc<StreamCache>) {
        let mut caches = lock(&self.stream_caches);
        if caches.len() == caches.capacity() {
            caches.retain(|cache| cache.strong_count() > 0);
        }
        caches.push(Arc::downgrade(cache));
    }

    /// Runs the hooks of `on_trim` and empties the streams' caches, unless that has led here.
    pub(super) fn drop_caches(&self, context: &Context) {
        struct Leave<'a>(&'a Mutex<Vec<ThreadId>>, ThreadId);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                lock(self.0).retain(|&thread| thread != self.1);
            }
        }
        let thread = thread::current().id();
        if lock(&self.dropping).contains(&thread) {
            return;
        }
        lock(&self.dropping).push(thread);
        let _leave = Leave(&self.dropping, thread);
        let droppers = lock(&self.cache_droppers).clone();
        droppers.iter().for_each(|drop_caches| drop_caches(context));
        let caches = lock(&self.stream_caches).clone();
        caches.iter().filter_map(Weak::upgrade).for_each(|cache| cache.clear());
    }

    /// Both handles are `None` on a device without pools. The context must be bound.
    #[inline]
    pub(super) fn handles(&self) -> Result<&PoolHandles> {
        match self.handles.get() {
            Some(handles) => Ok(handles),
            None => self.make_handles(),
        }
    }

    #[cold]
    fn make_handles(&self) -> Result<&PoolHandles> {
        let mut new = PoolHandles::default();
        let made = if self.supported { new.create(self.device) } else { Ok(()) };
        let handles = made.map(|()| self.handles.get_or_init(|| std::mem::take(&mut new)));
        // SAFETY: what is left here failed halfway or lost a race, and was never used.
        unsafe { new.destroy() };
        handles
    }

    pub(crate) fn take_handles(&mut self) -> PoolHandles {
        self.handles.take().unwrap_or_default()
    }

    fn existing(&self) -> Option<CUmemoryPool> {
        self.handles.get()?.pool.map(Raw::get)
    }

    #[inline]
    pub(super) fn freeing_stream(&self) -> Option<CUstream> {
        self.handles.get()?.freeing_stream.map(Raw::get)
    }

    pub(super) fn reserved(&self) -> Result<Option<usize>> {
        let Some(pool) = self.existing() else { return Ok(None) };
        let (attribute, mut bytes) =
            (CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 0u64);
        // SAFETY: the pool is alive, and this attribute is 64 bits wide.
        unsafe { cu!(cuMemPoolGetAttribute(pool, attribute, (&raw mut bytes).cast())) }?;
        Ok(Some(bytes as usize))
    }

    pub(super) fn trim(&self) -> Result<()> {
        // SAFETY: the pool is alive.
        self.existing().map_or(Ok(()), |pool| unsafe { cu!(cuMemPoolTrimTo(pool, 0)) })
    }

    pub(crate) fn wait_for_frees(&self) -> Result<()> {
        self.handles.get().map_or(Ok(()), PoolHandles::wait_for_frees)
    }

    /// Lets kernels on `peer` use the context's memory. The context must be bound.
    pub(crate) fn open_to(&self, peer: Device) -> Result<()> {
        self.peers.add(peer)?;
        let (pool, access) = (self.handles()?.pool, read_write_for(peer));
        // SAFETY: the pool is alive, and there is one description.
        pool.map_or(Ok(()), |pool| unsafe { cu!(cuMemPoolSetAccess(pool.get(), &access, 1)) })
    }
}

impl PoolHandles {
    pub(crate) fn wait_for_frees(&self) -> Result<()> {
        let Some(stream) = self.freeing_stream else { return Ok(()) };
        // SAFETY: the stream is alive.
        unsafe { cu!(cuStreamSynchronize(stream.get())) }
    }

    fn create(&mut self, device: Device) -> Result<()> {
        let properties = CUmemPoolProps {
            allocType: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            location: location(device),
            ..Default::default()
        };
        // By default a pool gives its memory back at each synchronisation.
        let (threshold, mut keep) =
            (CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING.0;
        // SAFETY: every pointer is to a local, and the threshold is 64 bits wide.
        unsafe {
            let pool = cu_get!(cuMemPoolCreate(_, &properties))?;
            self.pool = Some(Raw::new(pool));
            cu!(cuMemPoolSetAttribute(pool, threshold, (&raw mut keep).cast()))?;
            self.freeing_stream = Some(Raw::new(cu_get!(cuStreamCreate(_, flags))?));
        }
        Ok(())
    }

    /// # Safety
    /// The context is bound, and nothing will be allocated or freed through these again.
    pub(crate) unsafe fn destroy(self) {
        // SAFETY: by this function's contract. The driver keeps both until pending frees are done.
        unsafe {
            self.freeing_stream.map(|stream| cu!(cuStreamDestroy_v2(stream.get())));
            self.pool.map(|pool| cu!(cuMemPoolDestroy(pool.get())));
        }
    }
}
