//! Communicators, and the ids by which their ranks find each other.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use cuda_sys::Library;
use cuda_sys::v12_9::nccl::ncclUniqueId;

use super::agreement::{Board, agree};
use super::call::Call;
use super::link::Link;
use crate::error::{ensure, error};
use crate::handle::lock;
use crate::order::{release, scope};
use crate::{Result, Stream, driver, vendor};

/// Each rank pins 160 bytes for every rank.
const MAX_RANKS: usize = 1 << 20;

/// What the ranks of one new [`Communicator`] need to find each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "ncclUniqueId")]
pub struct UniqueId([u8; 128]);

impl UniqueId {
    /// A new id. This process listens for the ranks, on the interface that `NCCL_SOCKET_IFNAME`
    /// names, and must live until they have joined.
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

    /// Its bytes, to send to the other ranks by any means.
    pub fn to_bytes(self) -> [u8; 128] {
        self.0
    }

    /// The id with these bytes.
    pub fn from_bytes(bytes: [u8; 128]) -> Self {
        Self(bytes)
    }
}

/// One rank's end of a set of GPUs that exchange data. Each rank needs a thread or a process.
///
/// Its work runs on the stream that it was made with, and is ordered against other streams like any
/// other. Whatever waits for another rank for longer than the time limit, or loses the connection,
/// aborts the communicator: that call and all later ones are an `Err`, and the outputs of
/// unfinished calls are meaningless. The limit also counts earlier work on the stream.
///
/// A drop waits for its work, within the limit. Its calls cannot be captured in a graph.
///
/// # Errors
/// Each collective and transfer is an `Err` if the lengths do not fit, if there is no such rank, if
/// an output overlaps another span, if the ranks disagree, or if the communicator is aborted.
#[derive(Debug)]
#[doc(alias = "ncclComm_t", alias = "NcclCommunicator")]
pub struct Communicator {
    link: Arc<Link>,
    gpu: Stream,
    /// Keeps each group together with the check before it.
    turn: Mutex<Board>,
}

impl Communicator {
    /// Joins as number `rank` of `ranks`, and waits for the others to join.
    ///
    /// # Errors
    /// If they have not within `time_limit`, if there are over 2²⁰ ranks or two share a GPU, or if
    /// the stream is not of a primary context, which is all that NCCL works in.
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
        vendor::check_primary(gpu.context(), Library::Nccl)?;
        let id = ncclUniqueId { internal: bytemuck::cast(id.0) };
        let turn = Mutex::new(Board::new(gpu.context(), ranks)?);
        let link = Link::join(gpu.context(), id, rank, ranks, time_limit)?;
        Ok(Self { link, gpu: gpu.clone(), turn })
    }

    /// All the ranks at once, for streams on different GPUs of this process. Give each to a thread.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    #[doc(alias = "ncclCommInitAll", alias = "initAll")]
    pub fn all(gpus: &[Stream], time_limit: Duration) -> Result<Vec<Self>> {
        scope::check_may_wait("making a communicator")?;
        // Or the other ranks would wait out the limit, and report that in place of the cause.
        gpus.iter().try_for_each(|gpu| vendor::check_primary(gpu.context(), Library::Nccl))?;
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

    /// Changes the time limit, which for joining must often be longer than suits the work after it.
    pub fn set_time_limit(&self, time_limit: Duration) {
        *lock(&self.link.limit) = time_limit;
    }

    /// The stream that its work runs on.
    pub fn stream(&self) -> &Stream {
        &self.gpu
    }

    /// Waits for what [`Group::enqueue`](super::Group::enqueue) has started. Only this tells whether
    /// the data has arrived: after an abort, the stream itself goes on as if it had.
    ///
    /// # Errors
    /// If the communicator is aborted, before or meanwhile.
    #[doc(alias = "ncclCommGetAsyncError")]
    pub fn synchronize(&self) -> Result<()> {
        scope::check_may_wait("synchronising a communicator")?;
        self.link.synchronize()
    }

    /// Ends its work at once, also where another thread is waiting in a call. All later calls are
    /// an `Err`.
    ///
    /// # Errors
    /// Inside a capture, a submission or a callback.
    #[doc(alias = "ncclCommAbort")]
    pub fn abort(&self) -> Result<()> {
        scope::check_may_wait("aborting a communicator")?;
        self.link.abort(error!(InvalidState, "`abort` was called"));
        Ok(())
    }

    /// What a drop does, with the error if its work did not finish.
    ///
    /// # Errors
    /// As for [`synchronize`](Self::synchronize).
    #[doc(alias = "ncclCommDestroy", alias = "ncclCommFinalize")]
    pub fn close(self) -> Result<()> {
        scope::check_may_wait("closing a communicator")?;
        self.link.close()
    }

    pub(super) fn run(&self, calls: &[Call]) -> Result<()> {
        scope::check_may_wait("an NCCL call")?;
        let mut board = lock(&self.turn);
        self.link.check_alive()?;
        if calls.is_empty() {
            return Ok(());
        }
        // A span that this stream cannot use is refused before the others count on this rank.
        let accesses: Vec<_> = calls.iter().flat_map(Call::accesses).collect();
        self.gpu.submit(&accesses, |_| Ok(()))?;
        let out_of_step = |error| self.link.abort(error);
        agree(&self.link, &self.gpu, &mut board, calls).map_err(out_of_step)??;
        // SAFETY: the ranks have agreed, and it is our turn.
        unsafe { self.link.enqueue(&self.gpu, calls) }.map_err(out_of_step)?;
        self.link.synchronize()
    }

    /// # Safety
    /// As for [`Group::enqueue`](super::Group::enqueue).
    pub(super) unsafe fn enqueue(&self, calls: &[Call]) -> Result<()> {
        scope::check_may_wait("an NCCL call")?;
        let _turn = lock(&self.turn);
        // SAFETY: by this function's contract, and it is our turn.
        unsafe { self.link.enqueue(&self.gpu, calls) }.map_err(|error| self.link.abort(error))
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        let link = Arc::clone(&self.link);
        release::after(self.gpu.context().core(), Vec::new(), move || drop(link.close()));
    }
}
