//! The one way to put work on a stream.

use std::sync::{Arc, MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use smallvec::SmallVec;

use super::record::Record;
use super::scope::{self, Scope};
use super::{Access, Reach, Timeline, release};
use crate::driver::cu;
use crate::driver::sys::{CUstream, CUstreamCaptureStatus};
use crate::error::{ensure, error};
use crate::graph::capture;
use crate::{Result, Stream};

impl Stream {
    /// On this stream, reads and writes `accesses` with the work that `enqueue` puts on the raw
    /// stream that it is given.
    ///
    /// Every launch, copy and library call goes through here, and so can another crate's raw
    /// calls. It binds the context, makes the stream wait for conflicting work on other streams,
    /// and keeps what was named alive until the work has finished. A resource may be named more
    /// than once. If `enqueue` fails or panics, whatever it did enqueue is still accounted for.
    ///
    /// Use only the stream that `enqueue` is given: during a capture it is not
    /// [`as_raw`](Self::as_raw). The resources are locked meanwhile, so `enqueue` should not wait
    /// for the GPU or for another thread.
    ///
    /// ```
    /// use cuda_safe::sys::v12_9::driver::Api;
    /// # let gpu = cuda_safe::Stream::on_device(0)?;
    /// let buffer = gpu.zeros::<u32>(4)?;
    /// gpu.submit(&[buffer.write()], |stream| {
    ///     // SAFETY: the buffer holds four words, and was named as written.
    ///     let status = unsafe { Api::get()?.cuMemsetD32Async(buffer.as_raw(), 7, 4, stream) }?;
    ///     match status.0 {
    ///         0 => Ok(()),
    ///         code => Err(cuda_safe::Error::from_driver("cuMemsetD32Async", code)),
    ///     }
    /// })?;
    /// assert_eq!(buffer.to_vec()?, [7; 4]);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `enqueue`. Before it runs: if a resource is of another context, if a host guard
    /// conflicts, or inside another submission or a host callback.
    #[inline]
    pub fn submit<R>(
        &self,
        accesses: &[Access<'_>],
        enqueue: impl FnOnce(CUstream) -> Result<R>,
    ) -> Result<R> {
        // Through `dyn`, so that the work below is compiled once and not for each closure.
        let (mut enqueue, mut value) = (Some(enqueue), None);
        submit(self.timeline(), accesses, &mut |stream| {
            value = enqueue.take().map(|enqueue| enqueue(stream)).transpose()?;
            Ok(())
        })?;
        Ok(value.expect("a submission that succeeds has run its closure"))
    }
}

type Enqueue<'a> = &'a mut dyn FnMut(CUstream) -> Result<()>;

fn submit(timeline: &Arc<Timeline>, accesses: &[Access<'_>], enqueue: Enqueue<'_>) -> Result<()> {
    scope::check_free("submitting work")?;
    let result = {
        let _bound = timeline.core().bind()?;
        let _scope = scope::enter(Scope::Submission);
        match start_if_settled(timeline, accesses) {
            Some(_enqueuing) => {
                count_writes(accesses);
                enqueue(timeline.raw())
            }
            None => submit_with_records(timeline, accesses, enqueue),
        }
    };
    release::collect_if_due();
    result
}

/// The right to enqueue, if the records already say all that this submission would.
#[inline]
fn start_if_settled<'a>(
    timeline: &'a Timeline,
    accesses: &[Access<'_>],
) -> Option<MutexGuard<'a, ()>> {
    if timeline.is_sharing() || capture::is_active() {
        return None;
    }
    let enqueuing = timeline.start_enqueuing();
    let epoch = timeline.epoch();
    let is_settled =
        |access: &Access<'_>| access.tracked.settled.allows(timeline, epoch, access.write);
    accesses.iter().all(is_settled).then_some(enqueuing)
}

#[inline]
fn count_writes(accesses: &[Access<'_>]) {
    let writes = accesses
        .iter()
        .filter(|access| access.write && !access.changes_nothing && access.start < access.end);
    writes.for_each(|access| access.tracked.count_write());
}

#[inline(never)]
fn submit_with_records(
    timeline: &Arc<Timeline>,
    accesses: &[Access<'_>],
    enqueue: Enqueue<'_>,
) -> Result<()> {
    let mut sorted = SmallVec::<[&Access<'_>; 8]>::new();
    for access in accesses.iter().filter(|access| access.start < access.end) {
        if !Arc::ptr_eq(&access.tracked.core, timeline.core()) {
            check_reach(access, timeline)?;
        }
        sorted.push(access);
    }
    sorted.sort_unstable_by_key(|access| Arc::as_ptr(access.tracked));

    let mut submission = Submission { timeline, held: SmallVec::new(), unrecorded: None };
    submission.lock(&sorted);
    if capture::is_active() {
        submission.unsettle();
        count_writes(accesses);
        return enqueue(capture::adopt(timeline.core(), &sorted)?);
    }
    submission.wait_for_conflicts()?;
    let enqueued = {
        let _enqueuing = timeline.start_enqueuing();
        submission.unrecorded = Some(timeline.epoch());
        count_writes(accesses);
        enqueue(timeline.raw())
    };
    enqueued.and(submission.record())
}

#[cold]
fn check_reach(access: &Access<'_>, timeline: &Timeline) -> Result<()> {
    let (here, there) = (timeline.core(), &access.tracked.core);
    let reachable = here.raw() == there.raw()
        || match access.tracked.reach {
            Reach::Context => false,
            Reach::Peers => access.by_copy || here.reaches(there),
            Reach::Host => true,
        };
    let advice = match access.tracked.reach {
        Reach::Peers => ": copy it over, or enable peer access",
        _ => "",
    };
    ensure!(
        reachable,
        InvalidArgument,
        "a stream on {} cannot use what belongs to another context, on {}{advice}",
        here.device,
        there.device
    );
    Ok(())
}

/// The locked resources of one submission. Its drop records what a panic would otherwise lose.
struct Submission<'a> {
    timeline: &'a Arc<Timeline>,
    held: SmallVec<[Held<'a>; 8]>,
    /// The epoch of work that may have been enqueued, until the records show it.
    unrecorded: Option<u64>,
}

/// One resource, and every access that names it.
struct Held<'a> {
    accesses: &'a [&'a Access<'a>],
    lock: Lock<'a>,
}

/// Reads that the record already shows share the lock, so that a thread which blocks on one
/// stream's full queue does not hold up other streams that use the same module or weights.
enum Lock<'a> {
    Shared(RwLockReadGuard<'a, Record>),
    Exclusive(RwLockWriteGuard<'a, Record>),
}

impl Lock<'_> {
    #[inline]
    fn record(&self) -> &Record {
        match self {
            Self::Shared(record) => record,
            Self::Exclusive(record) => record,
        }
    }
}

impl<'a> Submission<'a> {
    #[inline]
    fn lock(&mut self, sorted: &'a [&'a Access<'a>]) {
        let epoch = self.timeline.epoch();
        for accesses in sorted.chunk_by(|a, b| Arc::ptr_eq(a.tracked, b.tracked)) {
            let tracked = accesses[0].tracked;
            let only_reads = accesses.iter().all(|access| !access.write);
            let shared = only_reads.then(|| tracked.shared()).filter(|record| {
                accesses.iter().all(|read| record.stand_in(read, self.timeline, epoch).is_some())
            });
            let lock = shared.map_or_else(|| Lock::Exclusive(tracked.exclusive()), Lock::Shared);
            self.held.push(Held { accesses, lock });
        }
    }

    #[inline]
    fn wait_for_conflicts(&self) -> Result<()> {
        if self.timeline.is_borrowed() {
            check_not_captured_by_lender(self.timeline)?;
        }
        for held in &self.held {
            for access in held.accesses {
                if access.tracked.reach == Reach::Host && access.tracked.host_forbids(access.write)
                {
                    return Err(error!(InvalidState, "a host guard of the buffer is still alive"));
                }
                for earlier in held.lock.record().conflicts(access, self.timeline) {
                    // SAFETY: the caller's `Stream` keeps the timeline open, and `submit` has bound
                    // its context.
                    unsafe { self.timeline.follow(&earlier.timeline, earlier.epoch()) }?;
                }
            }
        }
        Ok(())
    }

    /// A capture waits for nothing, but its closure too must have the resources to itself.
    #[cold]
    fn unsettle(&self) {
        for earlier in self.held.iter().flat_map(|held| &held.lock.record().uses) {
            if earlier.epoch() == earlier.timeline.epoch() {
                earlier.timeline.end_epoch();
            }
        }
    }

    #[inline]
    fn record(&mut self) -> Result<()> {
        let (timeline, Some(epoch)) = (self.timeline, self.unrecorded.take()) else {
            return Ok(());
        };
        let mut needs_mark = timeline.is_sharing();
        for Held { accesses, lock } in &mut self.held {
            for access in *accesses {
                match lock {
                    Lock::Shared(record) => record.renew(access, timeline, epoch),
                    Lock::Exclusive(record) => record.note(access, timeline, epoch),
                }
                let tracked = access.tracked;
                // The host will wait for this, and should not wait for what comes after it.
                needs_mark |= tracked.reach == Reach::Host;
                let is_whole = access.start == 0 && access.end >= tracked.extent;
                if is_whole
                    && tracked.reach != Reach::Host
                    && Arc::ptr_eq(&tracked.core, timeline.core())
                {
                    tracked.settled.note(timeline, epoch, access.write);
                }
            }
        }
        if needs_mark { timeline.mark() } else { Ok(()) }
    }
}

impl Drop for Submission<'_> {
    #[inline]
    fn drop(&mut self) {
        // Without its mark, the work is waited for through a later one.
        let _ = self.record();
    }
}

/// A graph of the lender's would use our memory at times that no record shows.
#[cold]
fn check_not_captured_by_lender(timeline: &Timeline) -> Result<()> {
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the caller's `Stream` keeps the stream alive, and only a local is written.
    unsafe { cu!(cuStreamIsCapturing(timeline.raw(), &mut status)) }?;
    ensure!(
        status == CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE,
        InvalidState,
        "the borrowed stream is being captured by other code"
    );
    Ok(())
}
