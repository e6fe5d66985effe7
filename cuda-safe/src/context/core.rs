//! The part of a context that is kept alive by everything made in the context.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};

use super::Shared;
use super::gate::Gate;
use crate::driver::sys::{Api, CUcontext};
use crate::driver::{self, cu};
use crate::graph::Alarms;
use crate::handle::{KeepAlive, Raw};
use crate::memory::{PinnedCache, PoolState};
use crate::order::{Rank, Timeline, lock, lock_as, release};
use crate::{Device, DeviceAttribute, Result};

/// Who destroys the context.
pub(crate) enum Ownership {
    /// Nobody destroys a primary context, since other code in the process may rely on it.
    Primary,
    Owned,
    Borrowed(#[expect(dead_code, reason = "held for its drop")] KeepAlive),
}

/// A context without its [locals](crate::Context::local). Modules and memory hold a `Core` and not
/// a `Context`, so the locals can hold modules and memory without forming a reference cycle.
pub(crate) struct Core {
    raw: Raw<CUcontext>,
    ownership: Mutex<Ownership>,
    pub(crate) device: Device,
    pub(crate) max_grid: [u32; 3],
    pub(crate) max_block: [u32; 3],
    pub(crate) shares_page_tables: bool,
    pub(crate) pool: PoolState,
    pub(crate) pinned: PinnedCache,
    pub(crate) gate: Gate,
    pub(crate) alarms: Alarms,
    /// Set once the driver has refused a cubin made for this very GPU.
    pub(crate) wants_ptx: AtomicBool,
    /// How many modules have given out a variable that their launches write. Graphs plan their
    /// replays again when this count changes.
    pub(crate) modules_with_globals: AtomicUsize,
    /// The other contexts whose memory this context's kernels may access.
    pub(super) peers: Mutex<Vec<Weak<Core>>>,
    pub(super) shared: Mutex<Weak<Shared>>,
    timelines: Mutex<Vec<Weak<Timeline>>>,
}

impl Core {
    /// The one `Core` of the context `raw`. All handles to a context share it, so that they have
    /// one pool and know of each other's captures. Ownership of `raw` is taken only on success.
    pub(super) fn of(raw: CUcontext, device: Device, ownership: Ownership) -> Result<Arc<Self>> {
        static LIVE: Mutex<Vec<(Raw<CUcontext>, Weak<Core>)>> = Mutex::new(Vec::new());
        let mut live = lock_as(Rank::Contexts, &LIVE);
        live.retain(|(_, core)| core.strong_count() > 0);
        let mut same = live.iter().filter(|(known, _)| known.get() == raw);
        let Some(core) = same.find_map(|(_, core)| core.upgrade()) else {
            let core = Self::new(raw, device, ownership)?;
            live.push((core.raw, Arc::downgrade(&core)));
            return Ok(core);
        };
        drop(live);
        if let Ownership::Owned = ownership {
            let _lender = std::mem::replace(&mut *lock(&core.ownership), ownership);
        }
        Ok(core)
    }

    fn new(raw: CUcontext, device: Device, ownership: Ownership) -> Result<Arc<Self>> {
        use DeviceAttribute as A;
        let three = |[x, y, z]: [A; 3]| -> Result<_> {
            Ok([device.attribute(x)?, device.attribute(y)?, device.attribute(z)?].map(|n| n as u32))
        };
        Ok(Arc::new(Self {
            max_grid: three([A::MaxGridDimX, A::MaxGridDimY, A::MaxGridDimZ])?,
            max_block: three([A::MaxBlockDimX, A::MaxBlockDimY, A::MaxBlockDimZ])?,
            shares_page_tables: device.attribute(A::PageableMemoryAccessUsesHostPageTables)? != 0,
            pool: PoolState::new(device)?,
            raw: Raw::new(raw),
            ownership: Mutex::new(ownership),
            device,
            pinned: PinnedCache::default(),
            alarms: Alarms::default(),
            gate: Gate::default(),
            wants_ptx: AtomicBool::new(false),
            modules_with_globals: AtomicUsize::new(0),
            peers: Mutex::default(),
            shared: Mutex::default(),
            timelines: Mutex::default(),
        }))
    }

    #[inline]
    pub(crate) fn raw(&self) -> CUcontext {
        self.raw.get()
    }

    /// Makes this the thread's current context until the guard is dropped.
    #[inline]
    pub(crate) fn bind(&self) -> Result<Bound> {
        // SAFETY: `self` keeps the context alive.
        unsafe { Bound::new(self.raw()) }
    }

    /// Whether this context's kernels may use the device memory of `other`.
    pub(crate) fn reaches(&self, other: &Core) -> bool {
        // Upgraded outside the lock, since the last reference may be dropped here.
        let peers = lock(&self.peers).clone();
        peers.iter().filter_map(Weak::upgrade).any(|peer| peer.raw == other.raw)
    }

    pub(crate) fn register(&self, timeline: &Arc<Timeline>) {
        let mut timelines = lock(&self.timelines);
        if timelines.len() == timelines.capacity() {
            timelines.retain(|timeline| timeline.strong_count() > 0);
        }
        timelines.push(Arc::downgrade(timeline));
    }

    /// Waits for all work in the context, and then runs the releases that were waiting for that
    /// work.
    pub(crate) fn synchronize(&self) -> Result<()> {
        let bound = self.bind()?;
        let timelines: Vec<_> = lock(&self.timelines).iter().filter_map(Weak::upgrade).collect();
        let fences: Vec<_> = timelines.iter().map(Timeline::fence_now).collect();
        if let Some(_no_capture) = self.gate.exclude_captures() {
            // SAFETY: the context is bound.
            unsafe { cu!(cuCtxSynchronize()) }?;
            fences.iter().for_each(|fence| fence.assume_finished());
        } else {
            fences.iter().try_for_each(|fence| fence.wait())?;
            self.pool.wait_for_frees()?;
        }
        drop(bound);
        release::collect_all();
        Ok(())
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        let raw = self.raw;
        let ownership = std::mem::replace(&mut *lock(&self.ownership), Ownership::Primary);
        let (pool, pinned) = (self.pool.take_handles(), std::mem::take(&mut self.pinned));
        release::unbound(move || {
            // SAFETY: `ownership` keeps the context alive, and no object of the context is left.
            unsafe {
                let ended = Bound::new(raw.get()).and_then(|_bound| {
                    // Frees may still be queued, behind copies on other contexts' streams too.
                    let waited = match ownership {
                        Ownership::Owned => cu!(cuCtxSynchronize()),
                        _ => pool.wait_for_frees(),
                    };
                    waited.or_else(|error| if error.is_sticky() { Ok(()) } else { Err(error) })?;
                    pool.destroy();
                    pinned.free_all();
                    Ok(())
                });
                if ended.is_err_and(|error| !error.is_sticky()) {
                    return std::mem::forget(ownership);
                }
                if let Ownership::Owned = ownership {
                    let _ = cu!(cuCtxDestroy_v2(raw.get()));
                }
            }
        });
    }
}

/// A guard that keeps a context *bound*, which means current on this thread. Its drop restores the
/// context that was current before.
pub(crate) struct Bound(&'static Api, PhantomData<*const ()>);

impl Bound {
    /// # Safety
    /// `context` is alive.
    #[inline]
    pub(super) unsafe fn new(context: CUcontext) -> Result<Self> {
        let api = driver::api()?;
        // SAFETY: by this function's contract.
        driver::check("cuCtxPushCurrent_v2", unsafe { api.cuCtxPushCurrent_v2(context) })?;
        Ok(Self(api, PhantomData))
    }

    /// Takes over a context that the driver has just pushed.
    pub(super) fn already_pushed() -> Result<Self> {
        Ok(Self(driver::api()?, PhantomData))
    }
}

impl Drop for Bound {
    #[inline]
    fn drop(&mut self) {
        if !driver::forked() {
            // SAFETY: guards are local variables of this thread, so they are dropped in the reverse
            // order of their pushes.
            let _ = unsafe { self.0.cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
        }
    }
}
