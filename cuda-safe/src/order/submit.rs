//! The one way to put work on a stream.

use std::sync::Arc;

use super::locked::{Locked, Sorted, sort};
use super::scope::{self, Scope};
use super::zones::with_zones;
use super::{Access, Timeline, Watch, release};
use crate::driver::sys::CUstream;
use crate::error::ensure;
use crate::graph::capture;
use crate::{Result, Stream};

impl Stream {
    /// Puts your own raw work on this stream. `enqueue` gets the raw stream and enqueues the work,
    /// and `accesses` names everything that the work reads and writes.
    ///
    /// Every launch, copy and library call goes through this method, and so can another crate's raw
    /// calls. It binds the context, makes the stream wait for conflicting work on other streams,
    /// and keeps the named resources alive until the work has finished. A resource may be named
    /// more than once. If `enqueue` fails or panics, whatever it did enqueue is still tracked.
    ///
    /// The resources are locked while `enqueue` runs, so it should not wait for the GPU or for
    /// another thread.
    ///
    /// ```
    /// use cuda_safe::sys::v12_9::driver::Api;
    /// # let gpu = cuda_safe::Stream::on_device(0)?;
    /// let buffer = gpu.zeros::<u32>(4)?;
    /// gpu.submit(&[buffer.write()], |stream| {
    ///     // SAFETY: the buffer holds four words, and was named as written.
    ///     let status = unsafe { Api::get()?.cuMemsetD32Async(buffer.as_raw(), 7, 4, stream) }?;
    ///     Ok(status.result()?)
    /// })?;
    /// assert_eq!(buffer.to_vec()?, [7; 4]);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `enqueue` fails. The call also fails, without running `enqueue`, if a resource belongs to
    /// another context, if a host guard conflicts, if a watch given to [`Access::unless_written`]
    /// has seen a write, or inside another submission or a host callback.
    #[inline]
    pub fn submit<R>(
        &self,
        accesses: &[Access<'_>],
        enqueue: impl FnOnce(CUstream) -> Result<R>,
    ) -> Result<R> {
        // Through `dyn`, so that the work below is compiled once and not for each closure.
        let (mut enqueue, mut value) = (Some(enqueue), None);
        submit_dynamic(self.timeline(), accesses, &mut |stream| {
            value = enqueue.take().map(|enqueue| enqueue(stream)).transpose()?;
            Ok(())
        })?;
        Ok(value.expect("a submission that succeeds has run its closure"))
    }
}

pub(super) type Enqueue<'a> = &'a mut dyn FnMut(CUstream) -> Result<()>;

fn submit_dynamic(
    timeline: &Arc<Timeline>,
    accesses: &[Access<'_>],
    enqueue: Enqueue<'_>,
) -> Result<()> {
    submit(timeline, accesses, enqueue)
}

/// [`Stream::submit`], with the fast path inlined into the caller.
#[inline(always)]
pub(crate) fn submit(
    timeline: &Arc<Timeline>,
    accesses: &[Access<'_>],
    mut enqueue: impl FnMut(CUstream) -> Result<()>,
) -> Result<()> {
    if capture::is_active() {
        return submit_to_capture(timeline, accesses, &mut enqueue);
    }
    inside_submission(
        timeline,
        #[inline(always)]
        || {
            let enqueuing = timeline.start_enqueuing();
            let epoch = timeline.epoch();
            let is_ready =
                |access: &Access<'_>| access.is_settled_in(epoch) && !is_outdated(access);
            if timeline.owes_mark() || !accesses.iter().all(is_ready) {
                drop(enqueuing);
                return submit_with_records(timeline, accesses, &mut enqueue);
            }
            // The records already say all that this submission would.
            timeline.count_submission();
            note_writes(accesses);
            enqueue(timeline.raw())
        },
    )
}

/// Runs `work` with the context bound, in a scope that refuses any call which could deadlock on the
/// submission's locks.
#[inline(always)]
pub(super) fn inside_submission(
    timeline: &Timeline,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    scope::check_free("submitting work")?;
    let result = {
        let _bound = timeline.core().bind()?;
        let _scope = scope::enter(Scope::Submission);
        work()
    };
    release::collect_if_due();
    result
}

#[inline]
fn is_outdated(access: &Access<'_>) -> bool {
    access.unless_written.is_some_and(Watch::is_written)
}

#[inline(always)]
fn note_writes(accesses: &[Access<'_>]) {
    let writes = accesses.iter().filter(|access| access.changes());
    writes.for_each(|access| access.tracked.note_write(access.start..access.end));
}

/// Checks the submission's [`unless_written`](Access::unless_written) conditions, and then
/// announces its writes. The caller has already locked out conflicting submissions.
#[inline]
pub(super) fn admit(accesses: &[Access<'_>]) -> Result<()> {
    ensure!(!accesses.iter().any(is_outdated), InvalidState, "the watched memory has been written");
    note_writes(accesses);
    Ok(())
}

/// The slow path. It locks the records of the accesses that are not settled. If the epoch ends
/// meanwhile, it starts again and locks all the records.
///
/// Settled accesses can leave out the zones, whose records show whatever a settled span's does.
#[inline(never)]
fn submit_with_records(
    timeline: &Arc<Timeline>,
    accesses: &[Access<'_>],
    enqueue: Enqueue<'_>,
) -> Result<()> {
    with_zones(accesses, |accesses| lock_and_enqueue(timeline, accesses, enqueue))
}

/// Locks the records of the accesses that are not settled, or of all if the epoch ends meanwhile.
fn lock_and_enqueue(
    timeline: &Arc<Timeline>,
    accesses: &[Access<'_>],
    enqueue: Enqueue<'_>,
) -> Result<()> {
    let mut trusted = Some(timeline.epoch());
    loop {
        let needs_record =
            |access: &&Access<'_>| trusted.is_none_or(|epoch| !access.is_settled_in(epoch));
        let mut sorted = Sorted::new();
        sort(&mut sorted, accesses.iter().filter(needs_record), timeline)?;
        let mut locked = Locked::new(timeline);
        locked.lock(&sorted);
        locked.wait_for_conflicts()?;
        let enqueuing = timeline.start_enqueuing();
        if trusted.take().is_none_or(|epoch| epoch == timeline.epoch()) {
            admit(accesses)?;
            return locked.enqueue(enqueuing, enqueue);
        }
    }
}

#[cold]
fn submit_to_capture(
    timeline: &Arc<Timeline>,
    accesses: &[Access<'_>],
    enqueue: Enqueue<'_>,
) -> Result<()> {
    capture::check_not_abandoned()?;
    with_zones(accesses, |accesses| {
        inside_submission(timeline, || {
            let mut sorted = Sorted::new();
            sort(&mut sorted, accesses.iter(), timeline)?;
            let mut locked = Locked::new(timeline);
            locked.lock_exclusively(&sorted);
            locked.unsettle();
            capture::check_may_take(timeline, &sorted)?;
            admit(accesses)?;
            capture::take(timeline, &sorted, enqueue)
        })
    })
}
