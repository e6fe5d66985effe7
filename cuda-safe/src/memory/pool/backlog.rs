//! Keeping a stream from running far ahead of the streams that use what it allocates.
//!
//! A block that is freed on another stream can be used again only once that stream has got there. A
//! loop that produces on one stream and consumes on another, and never waits, would take new memory
//! in every round. So once a stream has several large blocks in that state, its next large allocation
//! comes after their frees, and the stream takes those blocks back.
//!
//! For blocks that the legacy default stream allocated, the pool was seen to grow despite that wait.
//! So once that stream has several such blocks, it frees the further ones itself.

use std::sync::{Arc, Mutex};

use crate::Result;
use crate::context::Core;
use crate::driver::sys::{
    CU_STREAM_LEGACY, CUevent, CUevent_flags, CUmemoryPool, CUstream, CUstreamCaptureStatus,
};
use crate::driver::{self, cu, cu_get};
use crate::event::create_event;
use crate::handle::Handle;
use crate::order::lock;

/// Smaller blocks are not worth an event.
pub(super) const LARGE: usize = 1 << 20;
/// A stream is never held up by its last few blocks, so that a pipeline still overlaps,
const FREE_BLOCKS: usize = 3;
/// nor by any number of blocks that together are no larger than this.
const FREE_BYTES: usize = 512 << 20;

/// The event after a block's free, and the block's size.
type Free = (Handle<CUevent>, usize);

/// The large blocks that one stream allocated and others have freed.
pub(crate) struct Backlog {
    frees: Mutex<Vec<Free>>,
    is_of_legacy_stream: bool,
}

impl Backlog {
    pub(crate) fn of(stream: CUstream) -> Self {
        let is_of_legacy_stream = stream.is_null() || stream == CU_STREAM_LEGACY;
        Self { frees: Mutex::default(), is_of_legacy_stream }
    }

    /// Notes that `stream` has just been given the free of a block.
    ///
    /// # Safety
    /// `stream` is a live stream of `core`, which is bound.
    pub(super) unsafe fn add(
        &self,
        core: &Arc<Core>,
        stream: CUstream,
        bytes: usize,
    ) -> Result<()> {
        let event = create_event(core, CUevent_flags::CU_EVENT_DISABLE_TIMING.0)?;
        // SAFETY: by this function's contract, and the event is held.
        unsafe { cu!(cuEventRecord(event.raw(), stream)) }?;
        lock(&self.frees).push((event, bytes));
        Ok(())
    }

    /// Whether this is the legacy stream's backlog, and has no room for a block of `bytes`. The
    /// stream's context must be bound.
    pub(super) fn needs_free_on_legacy_stream(&self, bytes: usize) -> bool {
        if !self.is_of_legacy_stream {
            return false;
        }
        // While other code captures a blocking stream, work on the legacy stream would invalidate
        // that capture. This query then fails, and does no harm.
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the legacy stream always exists, and only a local is written.
        if unsafe { cu!(cuStreamIsCapturing(CU_STREAM_LEGACY, &mut status)) }.is_err() {
            return false;
        }
        let Ok(Some(mut overdue)) = self.take_if_too_many(Some(bytes)) else { return false };
        lock(&self.frees).append(&mut overdue);
        true
    }

    /// If the frees are too many, makes `stream` wait for them all, and moves their memory to it.
    ///
    /// The wait alone is not enough. The driver gives a stream another's freed memory only while it
    /// has waited for that other's latest free, so it would reuse one block and take new memory for
    /// the next. Memory that the stream has allocated and freed itself stays within its reach.
    ///
    /// # Safety
    /// `stream` and `pool` are alive, and their context is bound.
    pub(super) unsafe fn catch_up(
        &self,
        stream: CUstream,
        pool: Option<CUmemoryPool>,
    ) -> Result<()> {
        if self.is_of_legacy_stream {
            return Ok(());
        }
        let Some(overdue) = self.take_if_too_many(None)? else { return Ok(()) };
        // SAFETY: by this function's contract, and the events are held. Nothing uses the memory
        // between its allocation and its free.
        unsafe {
            overdue.iter().try_for_each(|free| cu!(cuStreamWaitEvent(stream, free.0.raw(), 0)))?;
            // A block that cannot be had has been put to use elsewhere.
            let take =
                |free: &Free| cu_get!(cuMemAllocFromPoolAsync(_, free.1, pool?, stream)).ok();
            let blocks = Vec::from_iter(overdue.iter().filter_map(take));
            blocks.into_iter().try_for_each(|address| cu!(cuMemFreeAsync(address, stream)))
        }
    }

    /// Takes out the frees that have yet to happen, if they exceed the limits. `next` is the size
    /// of a block that is about to be freed, which counts as one of them.
    fn take_if_too_many(&self, next: Option<usize>) -> Result<Option<Vec<Free>>> {
        let are_too_many = |frees: &[Free]| {
            let sizes = frees.iter().map(|free| free.1).chain(next);
            sizes.clone().count() > FREE_BLOCKS && sizes.sum::<usize>() > FREE_BYTES
        };
        let frees = match &mut *lock(&self.frees) {
            frees if are_too_many(frees) => std::mem::take(frees),
            _ => return Ok(None),
        };
        // Any stream can have the memory of a free that has happened.
        let mut pending = Vec::new();
        for free in frees {
            // SAFETY: the event is held.
            let status = unsafe { driver::api()?.cuEventQuery(free.0.raw()) };
            pending.extend((!driver::check_ready("cuEventQuery", status)?).then_some(free));
        }
        if are_too_many(&pending) {
            return Ok(Some(pending));
        }
        lock(&self.frees).append(&mut pending);
        Ok(None)
    }
}
