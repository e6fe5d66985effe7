//! Communicators, and the ids by which their ranks find each other.

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cuda_sys::Library;
use cuda_sys::v12_9::nccl::{ncclComm_t, ncclUniqueId};

use super::agreement::{SummaryBuffer, agree};
use super::call::Call;
use super::link::Link;
use super::peers::Joining;
use crate::driver::sys::CUstream;
use crate::error::{ensure, error};
use crate::graph::capture;
use crate::graph::work::Companion;
use crate::order::{Rank, lock, lock_as, release, scope};
use crate::{Access, Result, Stream, driver, vendor};

/// Each rank pins 160 bytes for every rank.
const MAX_RANKS: usize = 1 << 20;

/// The id with which the ranks of a new [`Communicator`] find each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "ncclUniqueId")]
pub struct UniqueId([u8; 128]);

impl UniqueId {
    /// A new id. This process then listens for the ranks, on the interface that
    /// `NCCL_SOCKET_IFNAME` names, and must stay alive until they have joined.
    ///
    /// # Errors
    /// If NCCL is missing, or finds no network interface.
    #[doc(alias = "ncclGetUniqueId", alias = "get_unique_id")]
    pub fn new() -> Result<Self> {
        driver::api()?;
        let mut id = ncclUniqueId::default();
        // SAFETY: only a local is written.
        unsafe { nccl!(ncclGetUniqueId(&mut id)) }?;
        Ok(Self(bytemuck::cast(id.internal)))
    }

    /// The id's bytes, to send to the other ranks by any means.
    pub fn to_bytes(self) -> [u8; 128] {
        self.0
    }

    /// The id with these bytes.
    pub fn from_bytes(bytes: [u8; 128]) -> Self {
        Self(bytes)
    }
}

/// One rank's handle to a set of GPUs that exchange data. Each rank needs a thread or a process of
/// its own. The [module's page](super) has an example.
///
/// The communicator's work runs on the stream that it was made with, and is ordered against other
/// streams like any other work. If a call waits for another rank for longer than the time limit, or
/// loses the connection, the communicator is aborted. That call and all later ones then return an
/// error, and the outputs of unfinished calls are meaningless. Time spent on earlier work on the
/// stream counts towards the limit.
///
/// Dropping the communicator waits for its work, up to the time limit. Only
/// [`Group::enqueue`](super::Group::enqueue) can be captured in a graph, and such a graph keeps the
/// communicator open.
///
/// # Errors
/// Each collective and transfer returns an error if the lengths do not fit, if there is no such
/// rank, if an output overlaps another span, if the ranks disagree, or if the communicator is
/// aborted.
#[derive(Debug)]
#[doc(alias = "ncclComm_t", alias = "NcclCommunicator")]
pub struct Communicator {
    link: Arc<Open>,
    gpu: Stream,
    /// Held from a group's check until its calls are made, so that no other thread's calls come
    /// between.
    turn: Mutex<SummaryBuffer>,
}

/// A link that is closed once its communicator and all graphs with its calls have been dropped.
#[derive(Debug)]
struct Open(Arc<Link>);

impl Deref for Open {
    type Target = Link;

    fn deref(&self) -> &Link {
        &self.0
    }
}

impl Companion for Open {
    fn before_replay(&self, _: &Stream) -> Result<()> {
        self.check_alive()
    }

    unsafe fn after_replay(&self, stream: CUstream) -> Result<()> {
        // SAFETY: by this function's contract.
        unsafe { self.watch(stream) }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let link = Arc::clone(&self.0);
        release::after(self.context.core(), Vec::new(), move || drop(link.close()));
    }
}

impl Communicator {
    /// Joins as number `rank` of `ranks`, and waits for the others to join. Ranks in one process get
    /// access to each other's memory pools, where their GPUs allow it.
    ///
    /// # Errors
    /// If the others have not joined within `time_limit`, if there are over 2²⁰ ranks, or if two
    /// ranks share a GPU. Also if the stream is a per-thread default stream or is not in a primary
    /// context, since NCCL works only in primary contexts.
    #[doc(alias = "ncclCommInitRank", alias = "ncclCommInitRankConfig")]
    pub fn new(
        gpu: &Stream,
        id: &UniqueId,
        rank: usize,
        ranks: usize,
        time_limit: Duration,
    ) -> Result<Self> {
        scope::check_may_wait("making a communicator")?;
        ensure!(rank < ranks, InvalidArgument, "there is no rank {rank} of {ranks}");
        ensure!(ranks <= MAX_RANKS, InvalidArgument, "{ranks} ranks are more than {MAX_RANKS}");
        check_stream(gpu)?;
        let _joining = Joining::announce(*id, gpu.context())?;
        let id = ncclUniqueId { internal: bytemuck::cast(id.0) };
        let turn = Mutex::new(SummaryBuffer::new(gpu.context(), ranks)?);
        let link = Link::join(gpu.context(), id, rank, ranks, time_limit)?;
        Ok(Self { link: Arc::new(Open(link)), gpu: gpu.clone(), turn })
    }

    /// Makes all the ranks at once, for streams on different GPUs of this process. Give each
    /// communicator to a thread of its own.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    #[doc(alias = "ncclCommInitAll", alias = "initAll")]
    pub fn all(gpus: &[Stream], time_limit: Duration) -> Result<Vec<Self>> {
        scope::check_may_wait("making a communicator")?;
        // Check first, or the other ranks would wait until the time limit, and report a timeout in
        // place of the cause.
        gpus.iter().try_for_each(check_stream)?;
        let id = &UniqueId::new()?;
        std::thread::scope(|scope| {
            let start = |(rank, gpu)| {
                let join = move || Self::new(gpu, id, rank, gpus.len(), time_limit);
                std::thread::Builder::new().spawn_scoped(scope, join)
            };
            let threads: Vec<_> = gpus.iter().enumerate().map(start).collect();
            let finish = |thread: std::io::Result<std::thread::ScopedJoinHandle<'_, _>>| {
                let thread =
                    thread.map_err(|error| crate::Error::io("starting a thread", error))?;
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            threads.into_iter().map(finish).collect()
        })
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.link.rank
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.link.ranks
    }

    /// Changes the time limit. Joining often needs a longer limit than suits the work after it.
    pub fn set_time_limit(&self, time_limit: Duration) {
        *lock(&self.link.limit) = time_limit;
    }

    /// The stream that the communicator's work runs on.
    pub fn stream(&self) -> &Stream {
        &self.gpu
    }

    /// [`Stream::submit`] with the raw communicator and its stream, for NCCL calls that this crate
    /// does not wrap. The calls form one group and are under the time limit, as in
    /// [`Group::enqueue`](super::Group::enqueue). Your `unsafe` calls must keep that method's
    /// contract.
    ///
    /// The raw communicator is in NCCL's non-blocking mode. It is valid only inside `enqueue`,
    /// which must not destroy it.
    ///
    /// # Errors
    /// If the communicator is aborted. Any failure here aborts it, and so does a panic in `enqueue`.
    #[doc(alias = "as_raw", alias = "ncclComm_t")]
    pub fn submit(
        &self,
        accesses: &[Access<'_>],
        enqueue: impl FnOnce(ncclComm_t, CUstream) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: `in_turn` excludes other threads' calls.
        self.in_turn(|| unsafe { self.link.in_group(&self.gpu, accesses, enqueue) })
    }

    /// Waits for the calls that [`Group::enqueue`](super::Group::enqueue) has started. Only this
    /// method tells whether the data has arrived, since after an abort the stream goes on as if it
    /// had.
    ///
    /// # Errors
    /// If the communicator was aborted before the call or during it.
    #[doc(alias = "ncclCommGetAsyncError")]
    pub fn synchronize(&self) -> Result<()> {
        scope::check_may_wait("synchronising a communicator")?;
        self.link.synchronize()
    }

    /// Ends the communicator's work at once, even if another thread is waiting in a call. All later
    /// calls return an error.
    ///
    /// # Errors
    /// Inside a capture, a submission or a callback.
    #[doc(alias = "ncclCommAbort")]
    pub fn abort(&self) -> Result<()> {
        scope::check_may_wait("aborting a communicator")?;
        self.link.abort(error!(InvalidState, "`abort` was called"));
        Ok(())
    }

    /// Closes the communicator as a drop would, but returns an error if its work did not finish.
    ///
    /// # Errors
    /// As for [`synchronize`](Self::synchronize), or if a graph still holds calls of the
    /// communicator. In that case it is closed when the last such graph is dropped.
    #[doc(alias = "ncclCommDestroy", alias = "ncclCommFinalize")]
    pub fn close(self) -> Result<()> {
        scope::check_may_wait("closing a communicator")?;
        self.link.synchronize()?;
        if Arc::strong_count(&self.link) > 1 {
            // A dropped graph releases the link only once its last replay is seen to have finished.
            release::collect_all();
        }
        ensure!(
            Arc::strong_count(&self.link) == 1,
            InvalidState,
            "a graph still holds calls of the communicator: drop the graph first"
        );
        self.link.close()
    }

    pub(super) fn run(&self, calls: &[Call]) -> Result<()> {
        scope::check_free("an NCCL call")?;
        scope::check_not_capturing("an NCCL call other than `Group::enqueue`")?;
        let mut buffer = lock_as(Rank::Turn, &self.turn);
        self.link.check_alive()?;
        if calls.is_empty() {
            return Ok(());
        }
        // A span that this stream cannot use is refused before the others count on this rank.
        let accesses: Vec<_> = calls.iter().flat_map(Call::accesses).collect();
        self.gpu.submit(&accesses, |_| Ok(()))?;
        let out_of_step = |error| self.link.abort(error);
        agree(&self.link, &self.gpu, &mut buffer, calls).map_err(out_of_step)??;
        // SAFETY: the ranks have agreed, and the lock excludes other threads' calls.
        unsafe { self.link.enqueue(&self.gpu, calls) }.map_err(out_of_step)?;
        self.link.synchronize()
    }

    /// # Safety
    /// As for [`Group::enqueue`](super::Group::enqueue).
    pub(super) unsafe fn enqueue(&self, calls: &[Call]) -> Result<()> {
        // SAFETY: by this function's contract, and `in_turn` excludes other threads' calls.
        self.in_turn(|| unsafe { self.link.enqueue(&self.gpu, calls) })
    }

    /// Runs `enqueue` while no other thread makes a call. In a capture, it also ties the
    /// communicator to the graph.
    fn in_turn(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<()> {
        scope::check_free("an NCCL call")?;
        if capture::is_active() {
            let core = self.gpu.context().core();
            capture::check_outermost(core, "an NCCL call")?;
            self.link.is_in_graphs.store(true, Relaxed);
            capture::accompany(core, Arc::<Open>::clone(&self.link))?;
        }
        let _turn = lock_as(Rank::Turn, &self.turn);
        enqueue().map_err(|error| self.link.abort(error))
    }
}

fn check_stream(gpu: &Stream) -> Result<()> {
    ensure!(
        !gpu.timeline().is_per_thread(),
        InvalidArgument,
        "NCCL launches from threads of its own, so it cannot use a per-thread default stream"
    );
    vendor::check_primary(gpu.context(), Library::Nccl)
}
