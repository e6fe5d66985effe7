//! A cache of pinned host memory, which is slow to allocate and to free.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::context::Core;
use crate::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE};
use crate::driver::{cu, cu_get};
use crate::error::Bytes;
use crate::handle::Raw;
use crate::order::{lock, release};
use crate::{Context, ErrorKind, Result};

/// Pinned memory cannot be paged out, so only this much is kept unused.
const MAX_KEPT_BYTES: usize = 2 << 30;
const PAGE: usize = 4096;

#[derive(Default)]
pub(crate) struct PinnedCache(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// The unused allocations, keyed by size and flags.
    pages: HashMap<(usize, u32), Vec<Pages>>,
    bytes: usize,
}

#[derive(Clone, Copy)]
struct Pages {
    address: Raw<*mut c_void>,
    bytes: usize,
    flags: u32,
}

impl Pages {
    /// # Safety
    /// Nothing uses the pages, or will.
    unsafe fn free(self) {
        // SAFETY: by this function's contract.
        let _ = unsafe { cu!(cuMemFreeHost(self.address.get())) };
    }
}

impl PinnedCache {
    pub(crate) fn kept_bytes(&self) -> usize {
        lock(&self.0).bytes
    }

    /// The context must be bound.
    pub(crate) fn free_all(&self) {
        let kept = std::mem::take(&mut *lock(&self.0));
        // SAFETY: kept pages are unused, and these have left the cache.
        kept.pages.into_values().flatten().for_each(|pages| unsafe { pages.free() });
    }

    fn take(&self, bytes: usize, flags: u32) -> Option<Pages> {
        let mut kept = lock(&self.0);
        let found = kept.pages.get_mut(&(bytes, flags))?.pop()?;
        kept.bytes -= bytes;
        Some(found)
    }

    /// Keeps `pages` for reuse if the cache has room, and returns whether it did.
    fn keep(&self, pages: Pages) -> bool {
        let mut kept = lock(&self.0);
        let has_room = kept.bytes + pages.bytes <= MAX_KEPT_BYTES;
        if has_room {
            kept.bytes += pages.bytes;
            kept.pages.entry((pages.bytes, pages.flags)).or_default().push(pages);
        }
        has_room
    }
}

/// Pinned pages that go back to the cache when dropped. The buffer's record drops them after the
/// last use, with the context bound.
pub(super) struct Pinned {
    pages: Pages,
    core: Arc<Core>,
    is_disowned: AtomicBool,
}

impl Pinned {
    /// Uninitialised pages of at least `bytes` bytes. The caller has checked the size with
    /// `bytes_of`.
    pub(super) fn new(context: &Context, bytes: usize, flags: u32) -> Result<Self> {
        let core = context.core();
        let _bound = core.bind()?;
        // There are eight size classes per power of two, so that similar requests share a class and
        // little is wasted.
        let step = (bytes.next_power_of_two() / 16).max(PAGE);
        let bytes = bytes.next_multiple_of(step);
        let flags = flags | CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        let allocate = || {
            // SAFETY: only a local is written.
            let address = unsafe { cu_get!(cuMemHostAlloc(_, bytes, flags)) }?;
            Ok(Pages { address: Raw::new(address), bytes, flags })
        };
        release::collect_in_turn();
        let pages =
            match core.pinned.take(bytes, flags).map_or_else(allocate, Ok::<_, crate::Error>) {
                Err(error)
                    if error.kind() == ErrorKind::OutOfMemory && core.pinned.kept_bytes() > 0 =>
                {
                    core.gate.exclude_captures().inspect(|_| core.pinned.free_all());
                    allocate()
                }
                pages => pages,
            };
        let pages =
            pages.map_err(|error| error.during(format_args!("pinning {}", Bytes(bytes))))?;
        Ok(Self { pages, core: Arc::clone(core), is_disowned: AtomicBool::new(false) })
    }

    /// Leaves the free to other code.
    pub(super) fn disown(&self) {
        self.is_disowned.store(true, Relaxed);
    }

    pub(super) fn address(&self) -> *mut c_void {
        self.pages.address.get()
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if !*self.is_disowned.get_mut() && !self.core.pinned.keep(self.pages) {
            // SAFETY: the last use has finished.
            unsafe { self.pages.free() };
        }
    }
}
