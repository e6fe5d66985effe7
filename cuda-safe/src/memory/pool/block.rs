//! Allocating and freeing one block of device memory, in stream order.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::allocator::Supplied;
use super::backlog::{Backlog, LARGE};
use crate::context::Core;
use crate::driver::sys::{CU_STREAM_LEGACY, CUdeviceptr, CUresult, CUstream};
use crate::driver::{self, cu, cu_get};
use crate::error::{Bytes, error};
use crate::graph::capture;
use crate::order::{Owner, Reach, Tracked, Use, release, scope};
use crate::{Context, Error, ErrorKind, Result, Stream};

pub(crate) struct Block {
    address: CUdeviceptr,
    bytes: usize,
    /// Of a large block: the stream that allocated it, by its timeline's id, and its backlog.
    origin: Option<(u64, Weak<Backlog>)>,
    /// The user's allocator that it came from, if it is not from the context's pool.
    supplier: Option<Arc<Supplied>>,
    /// Whether other code has taken it over.
    is_disowned: AtomicBool,
}

/// A new block and its address. The allocation is the first write in its record.
#[inline]
pub(crate) fn allocate(stream: &Stream, bytes: usize) -> Result<(Arc<Tracked>, CUdeviceptr)> {
    if bytes == 0 {
        driver::api()?;
        return Ok((Tracked::new(stream.context().core(), Reach::Peers, Owner::Nothing, 0), 0));
    }
    if capture::is_active() {
        return capture::allocate(stream, bytes);
    }
    stream.context().allocating(bytes, || try_allocate(stream, bytes))
}

#[inline]
fn try_allocate(stream: &Stream, bytes: usize) -> Result<(Arc<Tracked>, CUdeviceptr)> {
    let core = stream.context().core();
    stream.submit(&[], |raw| {
        let (pool, supplier) = (core.pool.handles()?.pool, core.pool.supplied());
        let backlog = (bytes >= LARGE).then(|| stream.backlog());
        if let Some(backlog) = backlog {
            let own_pool = pool.filter(|_| supplier.is_none()).map(|pool| pool.get());
            // SAFETY: this is inside a submission on that stream, and the context owns the pool.
            unsafe { backlog.catch_up(raw, own_pool) }?;
        }
        let in_use = count_in(core, bytes)?;
        // SAFETY: the handles are alive, and only a local is written.
        let address = unsafe {
            match (&supplier, pool) {
                (Some(supplier), _) => supplier.allocate(bytes, raw),
                (None, Some(pool)) => cu_get!(cuMemAllocFromPoolAsync(_, bytes, pool.get(), raw)),
                (None, None) => cu_get!(cuMemAlloc_v2(_, bytes)),
            }
        };
        let address = address.inspect_err(|_| count_out(core, bytes))?;
        if in_use > core.pool.peak.load(Relaxed) {
            core.pool.peak.fetch_max(in_use, Relaxed);
        }
        let origin = backlog.map(|backlog| (stream.timeline().id(), Arc::downgrade(backlog)));
        let block = Block { address, bytes, origin, supplier, is_disowned: AtomicBool::new(false) };
        Ok((Tracked::allocated(stream.timeline(), block, bytes), address))
    })
}

#[inline]
pub(super) fn count_in(core: &Core, bytes: usize) -> Result<usize> {
    let limit = core.pool.limit.load(Relaxed);
    let add = |in_use: usize| in_use.checked_add(bytes).filter(|&sum| sum <= limit);
    core.pool.in_use.fetch_update(Relaxed, Relaxed, add).map(|before| before + bytes).map_err(
        |in_use| {
            error!(
                OutOfMemory,
                "cannot allocate {} on {}: {} of the pool's limit of {} are in use",
                Bytes(bytes),
                core.device,
                Bytes(in_use),
                Bytes(limit)
            )
        },
    )
}

#[inline]
pub(super) fn count_out(core: &Core, bytes: usize) {
    core.pool.in_use.fetch_sub(bytes, Relaxed);
}

impl Context {
    /// Runs `allocate`, which asks for `bytes` of device memory. If there is not enough, it makes
    /// room and tries once more.
    #[inline]
    pub(crate) fn allocating<R>(
        &self,
        bytes: usize,
        mut allocate: impl FnMut() -> Result<R>,
    ) -> Result<R> {
        match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                let hopeless = bytes > self.device().total_memory()?;
                let error = if hopeless || !scope::may_order_work() {
                    error
                } else {
                    self.pool().reclaim()?;
                    match allocate() {
                        Err(error) => error,
                        allocated => return allocated,
                    }
                };
                Err(self.explain_shortage(error, bytes))
            }
            result => result,
        }
    }

    #[cold]
    fn explain_shortage(&self, error: Error, bytes: usize) -> Error {
        match self.memory_info() {
            Ok(memory) if error.is(CUresult::CUDA_ERROR_OUT_OF_MEMORY) => error.reworded(
                ErrorKind::OutOfMemory,
                format!(
                    "cannot allocate {} on {}: {} of {} free (CUDA_ERROR_OUT_OF_MEMORY)",
                    Bytes(bytes),
                    self.device(),
                    Bytes(memory.free),
                    Bytes(memory.total)
                ),
            ),
            _ => error,
        }
    }
}

impl Block {
    pub(crate) fn is_supplied(&self) -> bool {
        self.supplier.is_some()
    }

    /// Leaves the free to other code.
    pub(crate) fn disown(&self, core: &Core) {
        self.is_disowned.store(true, Relaxed);
        count_out(core, self.bytes);
    }

    /// Frees the block after `uses`, without blocking. If the driver refuses, the block is leaked, and
    /// still counts as in use.
    pub(crate) fn free(self, core: &Arc<Core>, uses: &[Use]) {
        if driver::forked() || self.is_disowned.load(Relaxed) {
            return;
        }
        let takes_order = self.supplier.as_ref().is_none_or(|supplier| supplier.is_stream_ordered);
        if takes_order && scope::may_order_work() && self.free_in_order(core, uses).is_some() {
            return;
        }
        let owner = Arc::clone(core);
        release::after(core, uses.iter().map(Use::fence).collect(), move || {
            // SAFETY: there is no pool, so it came from `cuMemAlloc` or from the user's allocator. All
            // its uses have finished, so any stream comes after them.
            let free = || unsafe {
                match &self.supplier {
                    Some(supplier) => supplier.free(self.address, self.bytes, std::ptr::null_mut()),
                    None => cu!(cuMemFree_v2(self.address)),
                }
            };
            if self.free_in_order(&owner, &[]).is_none() && free().is_ok() {
                count_out(&owner, self.bytes);
            }
        });
        release::collect_in_turn();
    }

    /// `None` if the free could not be ordered, and so was not tried.
    #[inline]
    fn free_in_order(&self, core: &Arc<Core>, uses: &[Use]) -> Option<()> {
        let (freeing_stream, _bound) = (core.pool.freeing_stream()?, core.bind().ok()?);
        let free = |stream: CUstream, timeline: Option<u64>| {
            // SAFETY: the block goes back to where it came from, has no owner left, and `stream` comes
            // after all its uses.
            let freed = unsafe {
                match &self.supplier {
                    Some(supplier) => supplier.free(self.address, self.bytes, stream),
                    None => cu!(cuMemFreeAsync(self.address, stream)),
                }
            };
            if freed.is_err() {
                return;
            }
            count_out(core, self.bytes);
            let elsewhere = self.origin.as_ref().filter(|origin| Some(origin.0) != timeline);
            if let Some(backlog) = elsewhere.and_then(|origin| origin.1.upgrade()) {
                // Without its event, the block is only used again later.
                // SAFETY: the stream is of `core`, which is bound, and is alive as above.
                let _ = unsafe { backlog.add(core, stream, self.bytes) };
            }
        };

        let all = uses.iter().map(|earlier| (&*earlier.timeline, earlier.epoch()));
        let wait_and_free = |stream: CUstream, id: Option<u64>| {
            for (timeline, epoch) in all.clone() {
                // SAFETY: this is the legacy or the freeing stream, which live as long as `core`,
                // and that is bound.
                unsafe { timeline.hold_up(stream, epoch) }.ok()?;
            }
            free(stream, id);
            Some(())
        };
        if let Some((id, backlog)) = &self.origin
            && backlog.upgrade().is_some_and(|it| it.needs_free_on_legacy_stream(self.bytes))
        {
            return wait_and_free(CU_STREAM_LEGACY, Some(*id));
        }

        // On the stream that used it last, the next allocation there can take it at once. The uses
        // are not always in order of time, so a large block also tries the stream that allocated it.
        let free_after_all = |candidate: &Use| {
            let own = &candidate.timeline;
            own.core().raw() == core.raw()
                && own.if_after(all.clone(), |stream| free(stream, Some(own.id()))).is_some()
        };
        let at_origin = |origin: &(u64, _)| uses.iter().find(|it| it.timeline.id() == origin.0);
        if uses.last().is_some_and(free_after_all)
            || self.origin.as_ref().and_then(at_origin).is_some_and(free_after_all)
        {
            return Some(());
        }
        wait_and_free(freeing_stream, None)
    }
}
