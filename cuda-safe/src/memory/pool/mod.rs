//! A context's memory pool, as its user sees it.

mod allocator;
mod backlog;
mod block;
mod pages;
mod peers;
mod reservation;
mod state;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use allocator::{Allocator, DriverPool};
pub(crate) use backlog::Backlog;
pub(crate) use block::{Block, allocate};
pub(crate) use pages::Pages;
pub(super) use reservation::Reservation;
pub(crate) use state::PoolState;

use self::allocator::Supplied;
use self::peers::ForPeers;
use crate::order::{lock, scope};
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
    /// What the pool has taken from the device, in use or not. An [`Allocator`]'s is not counted.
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
            reserved: core
                .pool
                .reserved()?
                .map_or(in_use, |own| own + core.pool.in_pages.load(Relaxed)),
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
    /// memory back to the system, for other libraries and processes. That includes what the idle
    /// handles of cuBLAS, cuSOLVER and cuSPARSE hold. While another thread is capturing, the pinned
    /// memory and the handles are kept.
    ///
    /// # Errors
    /// If earlier work failed, or inside a capture, a submission or a callback.
    #[doc(alias = "cuMemPoolTrimTo", alias = "free_held", alias = "free_all_blocks")]
    pub fn trim(self) -> Result<()> {
        scope::check_may_wait("trimming the pool")?;
        self.reclaim()?;
        let core = self.0.core();
        let _bound = core.bind()?;
        if let Some(_no_capture) = core.gate.exclude_captures() {
            let releasers = lock(&core.pool.releasers).clone();
            releasers.iter().for_each(|release| release(self.0));
        }
        Ok(())
    }

    /// Has `release` called at the end of [`trim`](Self::trim), with the context bound, unless a
    /// capture is under way. It is for what becomes idle only once the streams' caches are empty
    /// and their work has finished.
    #[cfg(feature = "cublas")]
    pub(crate) fn after_trim(self, release: fn(&Context)) {
        lock(&self.0.core().pool.releasers).push(release);
    }

    /// Has `drop_caches` called by [`trim`](Self::trim), and before an allocation is given up. It
    /// should drop the device memory that your crate merely caches. A mutex that it takes and that is
    /// held while allocating must be a [`Lock`](crate::Lock). If it allocates or trims, it is not called again for that.
    ///
    /// The context keeps the closure, so one that captures anything made in the context (a stream,
    /// a span, a module, a resource) keeps the context alive for good. Keep the cache in
    /// [`Context::local`], and reach it through the closure's argument.
    pub fn on_trim(self, drop_caches: impl Fn(&Context) + Send + Sync + 'static) {
        if !crate::driver::forked() {
            lock(&self.0.core().pool.cache_droppers).push(Arc::new(drop_caches));
        }
    }

    /// Takes the memory of this context's later buffers from `allocator`: those of `cuda-array` and of
    /// the libraries too. Each buffer goes back to where it came from, and an allocator that has been
    /// replaced is dropped after its last. The limit and [`PoolStats::in_use`] still apply.
    ///
    /// An allocator that holds anything made in the context, such as a buffer for an arena, keeps the
    /// context alive until it is replaced.
    ///
    /// # Errors
    /// If peers have access to the context, and the allocator cannot give it. Nothing changes then.
    #[doc(alias = "cuDeviceSetMemPool")]
    pub fn set_allocator(self, allocator: impl Allocator) -> Result<()> {
        let (core, supplied) = (self.0.core(), Arc::new(Supplied::new(allocator)));
        let _bound = core.bind()?;
        core.pool.peers.register(Arc::<Supplied>::downgrade(&supplied));
        core.pool.peers.devices().into_iter().try_for_each(|peer| supplied.open_to(peer))?;
        core.pool.supply(Some(supplied));
        Ok(())
    }

    /// Takes later buffers from the context's own pool again.
    pub fn clear_allocator(self) {
        if !crate::driver::forked() {
            self.0.core().pool.supply(None);
        }
    }

    pub(crate) fn reclaim(self) -> Result<()> {
        let core = self.0.core();
        if scope::may_run_user_code() {
            core.pool.drop_caches(self.0);
        }
        core.synchronize()?;
        let _bound = core.bind()?;
        // What that wait released may have been freed in stream order.
        core.pool.wait_for_frees()?;
        if let Some(_no_capture) = core.gate.exclude_captures() {
            core.pinned.free_all();
        }
        core.pool.supplied().map_or(Ok(()), |supplied| supplied.trim())?;
        core.pool.trim()
    }
}
