//! A raw communicator, called a *link*, and the time limit on all that it does.
//!
//! The communicator is in NCCL's non-blocking mode, the only mode in which a call that waits for a
//! missing rank can be aborted. Aborting also ends the kernels that wait for that rank.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cuda_sys::v12_9::nccl::{
    NCCL_VERSION_CODE, ncclComm_t, ncclConfig_t, ncclResult_t, ncclUniqueId,
};
use smallvec::SmallVec;

use super::call::Call;
use super::check;
use crate::driver::cu;
use crate::driver::sys::CUstream;
use crate::error::error;
use crate::graph::capture;
use crate::handle::Raw;
use crate::order::{Rank, lock, lock_as, scope};
use crate::{Access, Context, Error, Event, EventFlags, Resource, Result, Stream};

/// How often the watchdog thread checks the time limit.
const WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// How long a wait spins before it starts to sleep.
const SPIN: Duration = Duration::from_millis(2);
/// How long connections stay open after the last call. Over a network, a kernel ends once it has
/// handed its data to a thread of NCCL's. `ncclCommFinalize` does not wait for that thread, and an
/// abort would stop it, so that the other ranks' last call would fail.
const LINGER: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Link {
    pub(super) rank: usize,
    pub(super) ranks: usize,
    pub(super) limit: Mutex<Duration>,
    /// Whether a graph may hold calls of this communicator.
    pub(super) is_in_graphs: AtomicBool,
    /// All the communicator's work writes this resource, so that replays on other streams stay in
    /// order with the other calls.
    order: Resource<()>,
    pub(super) context: Context,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// The raw communicator, or the reason why it was aborted.
    raw: Result<Raw<ncclComm_t>>,
    /// An event after each unfinished group, oldest first.
    pending: VecDeque<Event>,
    spare: Vec<Event>,
    /// When the first event in `pending` became the first, or the last one was seen to finish.
    since: Instant,
}

impl Link {
    pub(super) fn join(
        context: &Context,
        id: ncclUniqueId,
        rank: usize,
        ranks: usize,
        limit: Duration,
    ) -> Result<Arc<Self>> {
        let (mut raw, mut config) = (std::ptr::null_mut(), non_blocking());
        // SAFETY: only locals are passed.
        context.with_current(|| unsafe {
            nccl!(ncclCommInitRankConfig(&mut raw, ranks as c_int, id, rank as c_int, &mut config))
        })?;
        let (pending, spare, since) = (VecDeque::new(), Vec::new(), Instant::now());
        let state = Mutex::new(State { raw: Ok(Raw::new(raw)), pending, spare, since });
        let (limit, order, context) = (limit.into(), Resource::new(context, ()), context.clone());
        let is_in_graphs = AtomicBool::new(false);
        let link = Arc::new(Self { rank, ranks, limit, is_in_graphs, order, context, state });
        link.settle()?;
        let watched = Arc::downgrade(&link);
        let watch = move || {
            while watched.upgrade().is_some_and(|link| link.is_idle().is_ok()) {
                std::thread::sleep(WATCH_INTERVAL);
            }
        };
        let started = std::thread::Builder::new().name("nccl-watchdog".into()).spawn(watch);
        started.map_err(|error| link.abort(Error::io("starting a thread", error)))?;
        Ok(link)
    }

    /// Runs `step` on a live communicator, and aborts it if that fails.
    fn step<R>(&self, step: impl FnOnce(ncclComm_t, &mut State) -> Result<R>) -> Result<R> {
        let mut state = lock_as(Rank::Vendor, &self.state);
        let raw = state.raw.clone()?.get();
        step(raw, &mut state).inspect_err(|error| {
            let (context, raw) = (self.context.clone(), Raw::new(raw));
            // SAFETY: the communicator is alive, and the lock is held until its handle has been
            // removed from the state.
            let abort = move || context.with_current(|| unsafe { nccl!(ncclCommAbort(raw.get())) });
            if self.is_in_graphs.load(Relaxed) {
                // NCCL stops its kernels at once, but the call returns only when those graphs are
                // destroyed.
                let _ = std::thread::Builder::new().name("nccl-abort".into()).spawn(abort);
            } else {
                let _ = abort();
            }
            state.raw = Err(error.clone().during("the communicator was aborted"));
        })
    }

    /// Aborts the communicator. Returns the reason for the first abort, which may be an earlier
    /// one.
    pub(super) fn abort(&self, reason: Error) -> Error {
        self.step(|_, _| Err::<(), _>(reason.clone())).err().unwrap_or(reason)
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        self.step(|_, _| Ok(()))
    }

    fn check_time(&self, since: Instant) -> Result<()> {
        let limit = *lock(&self.limit);
        if since.elapsed() <= limit {
            return Ok(());
        }
        let (rank, ranks) = (self.rank, self.ranks);
        Err(error!(
            Timeout,
            "rank {rank} of {ranks} waited {limit:?} for the others: one is missing, dead, or in \
             another call"
        ))
    }

    /// Waits for the host's part of the last call.
    fn settle(&self) -> Result<()> {
        let start = Instant::now();
        wait_until(|| {
            self.step(|raw, _| match in_progress(raw)? {
                true => self.check_time(start).map(|()| false),
                false => Ok(true),
            })
        })
    }

    /// Whether all that was enqueued has finished.
    fn is_idle(&self) -> Result<bool> {
        self.step(|raw, state| {
            while let Some(oldest) = state.pending.front() {
                let finished = oldest.is_finished()?;
                // Check for errors after the event, so that work which ended by failing is not
                // taken as done.
                in_progress(raw)?;
                if !finished {
                    return self.check_time(state.since).map(|()| false);
                }
                state.spare.extend(state.pending.pop_front());
                state.since = Instant::now();
            }
            Ok(true)
        })
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        wait_until(|| self.is_idle())
    }

    /// # Safety
    /// The other ranks make matching calls, and no other thread is in this function or in `close`.
    pub(super) unsafe fn enqueue(&self, gpu: &Stream, calls: &[Call]) -> Result<()> {
        let accesses: SmallVec<[Access<'_>; 4]> = calls.iter().flat_map(Call::accesses).collect();
        // SAFETY: by this function's contract, and the spans are named.
        unsafe {
            self.in_group(gpu, &accesses, |raw, stream| {
                calls.iter().try_for_each(|call| call.enqueue(raw, stream))
            })
        }
    }

    /// Submits the calls that `add` makes, as one group.
    ///
    /// # Safety
    /// No other thread is in this function or in `close`.
    pub(super) unsafe fn in_group(
        &self,
        gpu: &Stream,
        accesses: &[Access<'_>],
        add: impl FnOnce(ncclComm_t, CUstream) -> Result<()>,
    ) -> Result<()> {
        let accesses: SmallVec<[_; 4]> =
            accesses.iter().copied().chain([self.order.write()]).collect();
        gpu.submit(&accesses, |stream| {
            // SAFETY: the group always ends.
            self.step(|raw, _| unsafe {
                nccl!(ncclGroupStart())?;
                let mut added = None;
                scope::contain_panic(|| added = Some(add(raw, stream)));
                let ended = nccl!(ncclGroupEnd());
                added
                    .unwrap_or_else(|| Err(error!(Other, "a panic interrupted its calls")))
                    .and(ended)
            })?;
            // NCCL launches the kernels from a thread of its own, and must have done so before the
            // submission ends.
            self.settle()?;
            // SAFETY: this is inside a submission on that stream.
            if capture::is_active() { Ok(()) } else { unsafe { self.watch(stream) } }
        })
    }

    /// Puts the work so far on `stream` under the time limit.
    ///
    /// # Safety
    /// `stream` is alive, and is not being captured.
    pub(super) unsafe fn watch(&self, stream: CUstream) -> Result<()> {
        self.step(|_, state| {
            let new = || Event::new(&self.context, EventFlags::NO_TIMING);
            let event = state.spare.pop().map_or_else(new, Ok)?;
            // SAFETY: both handles are alive.
            unsafe { cu!(cuEventRecord(event.as_raw(), stream)) }?;
            if state.pending.is_empty() {
                state.since = Instant::now();
            }
            state.pending.push_back(event);
            Ok(())
        })
    }

    /// Waits for the communicator's work to finish and its last data to be sent, and frees it. No
    /// other call may be in progress, and no graph may hold any of its calls.
    pub(super) fn close(&self) -> Result<()> {
        self.is_in_graphs.store(false, Relaxed);
        self.synchronize()?;
        // SAFETY: the communicator is alive and idle.
        self.step(|raw, _| self.context.with_current(|| unsafe { nccl!(ncclCommFinalize(raw)) }))?;
        self.settle()?;
        if self.ranks > 1 {
            let idle = self.step(|_, state| Ok(state.since.elapsed()))?;
            std::thread::sleep(LINGER.saturating_sub(idle));
        }
        // `ncclCommDestroy` would wait for the other ranks of this host, with no limit.
        self.abort(error!(InvalidState, "it was closed"));
        Ok(())
    }
}

fn in_progress(raw: ncclComm_t) -> Result<bool> {
    let mut status = ncclResult_t::ncclSuccess;
    // SAFETY: callers hold the lock of a live communicator, and only a local is written.
    unsafe { nccl!(ncclCommGetAsyncError(raw, &mut status)) }?;
    check("communication", Ok(status))?;
    Ok(status == ncclResult_t::ncclInProgress)
}

fn wait_until(mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_done()? {
        match start.elapsed() {
            waited if waited < SPIN => std::thread::yield_now(),
            // Oversleeping by a hundredth of the wait costs little.
            waited => std::thread::sleep((waited / 100).min(WATCH_INTERVAL)),
        }
    }
    Ok(())
}

/// `NCCL_CONFIG_INITIALIZER`, but in non-blocking mode. Other versions of NCCL interpret the struct
/// by its `size` and `version`.
fn non_blocking() -> ncclConfig_t {
    const UNSET: c_int = c_int::MIN;
    ncclConfig_t {
        size: size_of::<ncclConfig_t>(),
        magic: 0xcafe_beef,
        version: NCCL_VERSION_CODE,
        blocking: 0,
        cgaClusterSize: UNSET,
        minCTAs: UNSET,
        maxCTAs: UNSET,
        netName: std::ptr::null(),
        splitShare: UNSET,
        trafficClass: UNSET,
        commName: std::ptr::null(),
        collnetEnable: UNSET,
        CTAPolicy: UNSET,
        shrinkShare: UNSET,
        nvlsCTAs: UNSET,
    }
}
