//! The draws in which cuRAND also sets up its state or a table.
//!
//! cuRAND assumes that every stream waits for the default stream, which ours do not. It uploads on
//! the default stream, and launches without waiting for the upload. It may also wait for the whole
//! device.

use cuda_sys::handles::CUstream;

use crate::context::Pass;
use crate::driver::{cu, cu_get};
use crate::{Context, Event, EventFlags, Result, vendor};

/// More than the tables of the largest Poisson mean.
const TABLE_BYTES: usize = 32 << 20;

pub(super) struct SetUp<'a> {
    event: Event,
    _no_captures: Pass<'a>,
}

impl<'a> SetUp<'a> {
    #[cold]
    pub(super) fn begin(context: &'a Context, builds_table: bool) -> Result<Self> {
        let no_captures = vendor::exclude_captures(context, "setting a generator up")?;
        // Earlier draws may be using what is about to be replaced.
        context.synchronize()?;
        if builds_table {
            // cuRAND frees a host table twice if it cannot upload the table. The wait above has
            // ruled out a lost context, and this trial allocation rules out a lack of memory.
            // SAFETY: the memory is new, and is never used.
            let probe = || unsafe {
                let address = cu_get!(cuMemAlloc_v2(_, TABLE_BYTES))?;
                cu!(cuMemFree_v2(address))
            };
            context.with_current(|| context.allocating(TABLE_BYTES, probe))?;
        }
        Ok(Self { event: Event::new(context, EventFlags::NO_TIMING)?, _no_captures: no_captures })
    }

    /// Runs `draw` on the default stream, ordered after the earlier work on `stream` and before its
    /// later work.
    #[cold]
    pub(super) fn enqueue(
        &self,
        stream: CUstream,
        draw: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()> {
        let (event, default) = (self.event.as_raw(), std::ptr::null_mut());
        // SAFETY: this is inside a submission on `stream`, and the event is alive.
        let order = |first, then| unsafe {
            cu!(cuEventRecord(event, first))?;
            cu!(cuStreamWaitEvent(then, event, 0))
        };
        order(stream, default)?;
        let drawn = draw(default);
        drawn.and(order(default, stream))
    }
}
