//! Keeping a stream from running far ahead of the streams that use what it allocates.
//!
//! A block that is freed on another stream can be used again only once that stream has got there. A
//! loop that produces on one stream and consumes on another, and never waits, would take new memory
//! in every round. So once a stream has several large blocks in that state, its next large allocation
//! comes after their frees, and the stream takes those blocks back.

use std::sync::{Arc, Mutex};

use crate::Result;
use crate::context::Core;
use crate::driver::sys::{CUevent, CUevent_flags, CUmemoryPool, CUstream};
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

/// The large blocks that one stream allocated and others have freed: the event after
/// each free, and the size.
#[derive(Default)]
pub(crate) struct Backlog(Mutex<Vec<(Handle<CUevent>, usize)>>);

impl Backlog {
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
        lock(&self.0).push((event, bytes));
        Ok(())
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
        let are_too_many = |frees: &[(_, usize)]| {
            frees.len() > FREE_BLOCKS && frees.iter().map(|free| free.1).sum::<usize>() > FREE_BYTES
        };
        let mut overdue = match &mut *lock(&self.0) {
            frees if are_too_many(frees) => std::mem::take(frees),
            _ => return Ok(()),
        };
        // Any stream can have the memory of a free that has happened.
        for free in std::mem::take(&mut overdue) {
            // SAFETY: by this function's contract, and the event is held.
            let status = unsafe { driver::api()?.cuEventQuery(free.0.raw()) };
            overdue.extend((!driver::check_ready("cuEventQuery", status)?).then_some(free));
        }
        if !are_too_many(&overdue) {
            lock(&self.0).append(&mut overdue);
            return Ok(());
        }
        // SAFETY: by this function's contract, and the events are held. Nothing uses the memory
        // between its allocation and its free.
        unsafe {
            overdue.iter().try_for_each(|free| cu!(cuStreamWaitEvent(stream, free.0.raw(), 0)))?;
            // A block that cannot be had has been put to use elsewhere.
            let take =
                |free: &(_, usize)| cu_get!(cuMemAllocFromPoolAsync(_, free.1, pool?, stream)).ok();
            let blocks = Vec::from_iter(overdue.iter().filter_map(take));
            blocks.into_iter().try_for_each(|address| cu!(cuMemFreeAsync(address, stream)))
        }
    }
}
