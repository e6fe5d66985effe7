//! The ranks of a program, and the steps that they take together.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use cuda_safe::nccl::{Communicator, Job};
use cuda_safe::{Graph, Lock, Result, Stream};

use super::agreement::{Note, NoteBuffer};
use crate::error::named;

/// How long a rank that exits after a failure tries to tell the others. The wait is limited because
/// they may make no further collective call.
const FAREWELL: Duration = Duration::from_secs(5);

/// One rank's handle to the group of ranks that share [`Sharded`](super::Sharded) arrays. A clone
/// is another handle to the same world.
///
/// If the last handle is dropped in a panic, or after a call has failed, the drop waits up to 5
/// seconds for the other ranks' next collective call. That call then fails at once, instead of
/// waiting for the time limit.
#[derive(Clone, Debug)]
#[doc(alias = "MPI_COMM_WORLD")]
pub struct World(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    stream: Stream,
    /// The lock is held from an exchange of notes to the end of its transfer, so that no other
    /// thread's call comes between them.
    link: Option<(Communicator, Lock<NoteBuffer>)>,
    /// How many calls have failed since the last note. A rank that has failed alone may have
    /// skipped a collective call, and its next call must not be mistaken for the skipped one.
    failures: AtomicU64,
}

/// Tells the other ranks of a failure. A rank that fails usually returns its error and exits.
/// Without a note, the others would think it was late, and wait out the time limit.
impl Drop for Shared {
    fn drop(&mut self) {
        let Some((communicator, note_buffer)) = &self.link else { return };
        let failures = self.failures.load(Relaxed);
        if communicator.ranks() == 1 || (failures == 0 && !thread::panicking()) {
            return;
        }
        let call = if thread::panicking() { "a panic" } else { "the drop of its `World`" };
        let note = Note::new(call.into(), failures, None);
        thread::scope(|scope| {
            let (_until_told, told) = mpsc::channel::<()>();
            let give_up = move || {
                if told.recv_timeout(FAREWELL) == Err(mpsc::RecvTimeoutError::Timeout) {
                    let _ = communicator.abort();
                }
            };
            // Without the thread, the time limit still ends the wait.
            let _ = thread::Builder::new().spawn_scoped(scope, give_up);
            let _ = Graph::outside_capture(|| note_buffer.lock()?.agree(communicator, &note));
        });
    }
}

impl World {
    /// Joins the ranks that `mpirun`, `srun` or `torchrun` has started, each on the GPU that
    /// [`Job::device`] gives it. The ranks find each other through `shared`, a folder that all can
    /// write to. With one rank or no launcher, neither the folder nor NCCL is used.
    ///
    /// No rank waits for another for longer than `time_limit`, now or later.
    ///
    /// # Errors
    /// As for [`Job::from_env`] and [`Job::join`], or if there is no GPU.
    pub fn from_env(shared: impl AsRef<Path>, time_limit: Duration) -> Result<Self> {
        let job = Job::from_env()?;
        let gpu = Stream::on_device(job.device()?.ordinal())?;
        match job.ranks() {
            1 => Ok(Self::alone(&gpu)),
            _ => Self::new(job.join(&gpu, shared, time_limit)?),
        }
    }

    /// A world of one rank, which needs no NCCL.
    pub fn alone(stream: &Stream) -> Self {
        Self(Arc::new(Shared { stream: stream.clone(), link: None, failures: 0.into() }))
    }

    /// The ranks of a communicator, such as the threads of [`Communicator::all`].
    ///
    /// # Errors
    /// If memory runs out.
    pub fn new(communicator: Communicator) -> Result<Self> {
        let (stream, note_buffer) =
            (communicator.stream().clone(), NoteBuffer::new(&communicator)?);
        let link = Some((communicator, Lock::new(note_buffer)));
        Ok(Self(Arc::new(Shared { stream, link, failures: 0.into() })))
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.communicator().map_or(0, Communicator::rank)
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.communicator().map_or(1, Communicator::ranks)
    }

    /// The stream of this rank's parts.
    pub fn stream(&self) -> &Stream {
        &self.0.stream
    }

    /// The communicator, if there is one. Use it for its time limit, and for NCCL calls of your
    /// own.
    pub fn communicator(&self) -> Option<&Communicator> {
        self.0.link.as_ref().map(|link| &link.0)
    }

    /// Runs local work that may fail on only some ranks, and returns `Ok` on all ranks or on none.
    /// The ranks can go on after such a failure. This call is collective, and `name` must be the
    /// same on all ranks.
    ///
    /// ```
    /// # use cuda_array::{Array, sharded::World};
    /// # let world = World::alone(&cuda_array::Stream::on_device(0)?);
    /// let zeros = |len| world.together("scratch", || Array::<u8>::zeros(world.stream(), [len]));
    /// let scratch = zeros(1 << 50).or_else(|_| zeros(1 << 10))?;  // the same size on all ranks
    /// # assert_eq!(scratch.len(), 1 << 10);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// This rank's own error, or else an error that names the first rank that failed and quotes its
    /// message. Also as [the module](super) says.
    #[doc(alias = "barrier")]
    pub fn together<R>(&self, name: &str, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.counted(name, || self.agreed(format_args!("{name}"), work))
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Runs the body of a public function, and adds `name` to its error. An error or a panic is
    /// counted as a failure for the next note.
    pub(super) fn counted<R>(&self, name: &str, body: impl FnOnce() -> Result<R>) -> Result<R> {
        struct Failure<'a>(&'a AtomicU64);
        impl Drop for Failure<'_> {
            fn drop(&mut self) {
                self.0.fetch_add(1, Relaxed);
            }
        }
        let failure = Failure(&self.0.failures);
        named(name, body).inspect(|_| std::mem::forget(failure))
    }

    /// Runs the checks that the collective call `name` must make before it can describe itself as
    /// "`name` of …". A failure is sent as this rank's note for the call, so that no other rank
    /// keeps waiting for this one.
    pub(super) fn checked<R>(&self, name: &str, check: impl FnOnce() -> Result<R>) -> Result<R> {
        check().or_else(|error| self.agreed(format_args!("{name}"), || Err(error)))
    }

    /// Runs `work`, and returns its result if all ranks are in `call` and `work` has succeeded on
    /// each.
    pub(super) fn agreed<R>(
        &self,
        call: fmt::Arguments<'_>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        self.agreed_then(call, work, |_, _| Ok(()))
    }

    /// Like `agreed`, and then runs `communicate`, unless this is the only rank.
    pub(super) fn agreed_then<R>(
        &self,
        call: fmt::Arguments<'_>,
        work: impl FnOnce() -> Result<R>,
        communicate: impl FnOnce(&Communicator, &R) -> Result<()>,
    ) -> Result<R> {
        let Some((communicator, note_buffer)) = self.0.link.as_ref().filter(|_| self.ranks() > 1)
        else {
            return work();
        };
        let earlier_failures = self.0.failures.load(Relaxed);
        let outcome = work();
        let note = Note::new(call.to_string(), earlier_failures, outcome.as_ref().err());
        let mut note_buffer = note_buffer.lock()?;
        self.0.failures.store(0, Relaxed);
        let agreement = note_buffer.agree(communicator, &note);
        let result = outcome?;
        agreement?;
        communicate(communicator, &result).map(|()| result)
    }
}
