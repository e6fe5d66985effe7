//! A context's memory pool, as its user sees it.

mod block;
mod state;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use block::{Block, allocate};
pub(crate) use state::PoolState;

use crate::handle::lock;
use crate::order::scope;
use crate::{Context, Result};

/// Where a context's buffers come from. It keeps freed memory for the next buffer, which makes
/// allocation about a hundred times as quick, and gives it back when memory runs out.
///
/// On a device without stream-ordered pools, each buffer is allocated by itself and nothing is kept.
#[derive(Clone, Copy, Debug)]
#[doc(alias = "DeviceMemoryPool", alias = "MemoryPool")]
#[doc(alias = "PinnedMemoryPool", alias = "cuMemPoolCreate")]
#[doc(alias = "cuMemPoolDestroy")]
pub struct Pool<'a>(&'a Context);

/// A pool's sizes in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// What live buffers hold.
    #[doc(alias = "active_bytes", alias = "used_bytes")]
    #[doc(alias = "cuMemPoolGetAttribute")]
    pub in_use: usize,
    /// The most that `in_use` has been since [`Pool::reset_peak`].
    pub peak: usize,
    /// What the pool has taken from the device, in use or not.
    pub reserved: usize,
    /// Pinned host memory that is kept for the next [`Context::pinned`].
    pub pinned_kept: usize,
}

impl Context {
    /// The pool that this context's buffers come from.
    pub fn pool(&self) -> Pool<'_> {
        Pool(self)
    }
}

impl Pool<'_> {
    /// Its sizes now.
    ///
    /// # Errors
    /// If the context is lost.
    pub fn stats(self) -> Result<PoolStats> {
        let core = self.0.core();
        let _bound = core.bind()?;
        let in_use = core.pool.in_use.load(Relaxed);
        Ok(PoolStats {
            in_use,
            peak: core.pool.peak.load(Relaxed),
            reserved: core.pool.reserved()?.unwrap_or(in_use),
            pinned_kept: core.pinned.kept_bytes(),
        })
    }

    /// Starts [`PoolStats::peak`] again from what is in use now.
    pub fn reset_peak(self) {
        let pool = &self.0.core().pool;
        pool.peak.store(pool.in_use.load(Relaxed), Relaxed);
    }

    /// The most that live buffers may hold together, if there is a limit.
    pub fn limit(self) -> Option<usize> {
        Some(self.0.core().pool.limit.load(Relaxed)).filter(|&limit| limit != usize::MAX)
    }

    /// Makes allocations past `limit` bytes in all an error. Buffers that exist are unaffected.
    pub fn set_limit(self, limit: Option<usize>) {
        self.0.core().pool.limit.store(limit.unwrap_or(usize::MAX), Relaxed);
    }

    /// Drops what is cached, waits for the context's work, and gives all unused device and pinned
    /// memory back to the system, for other libraries and processes.
    ///
    /// # Errors
    /// If earlier work failed, or inside a capture, a submission or a callback.
    #[doc(alias = "cuMemPoolTrimTo", alias = "free_held", alias = "free_all_blocks")]
    pub fn trim(self) -> Result<()> {
        scope::check_may_wait("trimming the pool")?;
        self.reclaim()
    }

    /// Has `drop_caches` called by [`trim`](Self::trim), and before an allocation is given up. It
    /// should drop the device memory that your crate merely caches. It must not take a lock that is
    /// held while allocating. If it allocates or trims, it is not called again for that.
    ///
    /// The context keeps the closure, so one that captures anything made in the context (a stream,
    /// a span, a module, a resource) keeps the context alive for good. Keep the cache in
    /// [`Context::local`], and reach it through the closure's argument.
    pub fn on_trim(self, drop_caches: impl Fn(&Context) + Send + Sync + 'static) {
        if !crate::driver::forked() {
            lock(&self.0.core().pool.cache_droppers).push(Arc::new(drop_caches));
        }
    }

    pub(crate) fn reclaim(self) -> Result<()> {
        let core = self.0.core();
        core.pool.drop_caches(self.0);
        core.synchronize()?;
        let _bound = core.bind()?;
        // What that wait released may have been freed in stream order.
        core.pool.wait_for_frees()?;
        if let Some(_no_capture) = core.gate.exclude_captures() {
            core.pinned.free_all();
        }
        core.pool.trim()
    }
}
