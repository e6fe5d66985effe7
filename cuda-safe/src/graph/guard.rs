//! Beginning and ending a capture.

use std::fmt;
use std::rc::Rc;

use super::capture::{self, Ticket};
use super::{Graph, Scratch};
use crate::error::error;
use crate::{Result, Stream};

/// The guard of a capture on this thread, which lasts from [`Stream::begin_capture`] until
/// [`end`](Self::end). Dropping the guard abandons the capture, and the thread's later work runs
/// normally again.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let x = gpu.zeros::<u32>(4)?;
/// let capture = gpu.begin_capture()?;
/// gpu.fill(&x, 7)?;
/// let graph = capture.end()?;
/// gpu.replay(&graph)?;
/// assert_eq!(x.to_vec()?, [7; 4]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// A capture records one thread's work, so its guard cannot move to another thread:
///
/// ```compile_fail,E0277
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let capture = gpu.begin_capture()?;
/// std::thread::spawn(move || capture.end());
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// If the guard is passed to `mem::forget`, the capture goes on until a new guard from
/// [`resume`](Self::resume) ends it, or the thread exits.
#[must_use = "dropping it abandons the capture"]
pub struct Capture(Rc<Ticket>);

impl Stream {
    /// Records what `work` submits into a graph instead of running it. Returns the graph and the
    /// closure's result.
    ///
    /// The capture takes this thread's submissions to any stream of this context; other threads are
    /// unaffected. A replay orders them as if they had run directly: the work of two streams
    /// overlaps unless it conflicts or [waits](Self::wait_for). Raw work is captured too, if it is
    /// enqueued on the handle that [`as_raw`](Self::as_raw) returns inside `work`.
    ///
    /// A buffer that is made and dropped in `work` is a *temporary*, whose memory later temporaries
    /// reuse. A buffer that outlives `work` can be used outside the graph once the capture has
    /// ended, and holds zeros until the first replay.
    ///
    /// Calls that a graph cannot replay return an error inside `work`: waits, host callbacks, host
    /// guards, and copies from or to borrowed slices. [`Graph::outside_capture`] runs such calls at
    /// once. After an error or a panic, the stream is unchanged.
    ///
    /// # Errors
    /// If `work` fails; inside another capture, a submission, a callback or a
    /// [`Resource`](crate::Resource)'s drop; or under a [`Lock`](crate::Lock).
    #[doc(alias = "cuGraphInstantiateWithFlags")]
    pub fn capture<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<(Graph, R)> {
        let (capture, value) = self.capture_in(None, work)?;
        Ok((capture.end()?, value))
    }

    /// Like [`capture`](Self::capture), with the temporaries in memory that other graphs share.
    ///
    /// # Errors
    /// As for `capture`, or if `scratch` belongs to another context or is in use by another
    /// capture.
    pub fn capture_with<R>(
        &self,
        scratch: &Scratch,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<(Graph, R)> {
        let (capture, value) = self.capture_in(Some(scratch), work)?;
        Ok((capture.end()?, value))
    }

    /// Replaces the work of `graph` with what `work` submits; see [`Capture::end_into`]. If the
    /// graph was captured with a [`Scratch`], the new capture uses the same one.
    ///
    /// ```
    /// # let gpu = cuda_safe::Stream::on_device(0)?;
    /// let x = gpu.zeros::<u32>(4)?;
    /// let (mut graph, ()) = gpu.capture(|| gpu.fill(&x, 7))?;
    /// gpu.recapture(&mut graph, || gpu.fill(&x, 8))?;
    /// gpu.replay(&graph)?;
    /// assert_eq!(x.to_vec()?, [8; 4]);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`capture_with`](Self::capture_with). The graph is then unchanged.
    #[doc(alias = "cuGraphExecUpdate", alias = "update")]
    pub fn recapture<R>(&self, graph: &mut Graph, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let (capture, value) = self.capture_in(graph.scratch(), work)?;
        capture.end_into(graph).map(|_| value)
    }

    fn capture_in<R>(
        &self,
        scratch: Option<&Scratch>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<(Capture, R)> {
        Ok((Capture(capture::begin(self, scratch, false)?), work()?))
    }

    /// Starts a [capture](Self::capture) that lasts until its guard ends it.
    ///
    /// # Errors
    /// As for [`capture`](Self::capture).
    #[doc(alias = "cuStreamBeginCapture", alias = "capture_begin")]
    pub fn begin_capture(&self) -> Result<Capture> {
        capture::begin(self, None, true).map(Capture)
    }

    /// Like [`begin_capture`](Self::begin_capture), with the temporaries in memory that other graphs
    /// share.
    ///
    /// # Errors
    /// As for [`capture_with`](Self::capture_with).
    pub fn begin_capture_with(&self, scratch: &Scratch) -> Result<Capture> {
        capture::begin(self, Some(scratch), true).map(Capture)
    }
}

impl Capture {
    /// A new guard for the capture that [`Stream::begin_capture`] started on this thread. This is
    /// for code that has nowhere to keep a guard between its own `begin` and `end` functions: it
    /// can forget the first guard, and call this in `end`.
    ///
    /// # Errors
    /// If there is no such capture.
    pub fn resume() -> Result<Self> {
        let ticket = capture::current_ticket().filter(|ticket| ticket.is_resumable);
        ticket.map(Self).ok_or_else(|| {
            error!(InvalidState, "this thread is in no capture that `begin_capture` started")
        })
    }

    /// Ends the capture, and makes its graph.
    ///
    /// # Errors
    /// If a raw call or a failed body has invalidated the capture, if another guard has ended it,
    /// or inside a submission, a body or [`Graph::outside_capture`]. The capture is then abandoned.
    #[doc(alias = "cuStreamEndCapture", alias = "end_capture", alias = "capture_end")]
    pub fn end(self) -> Result<Graph> {
        Graph::instantiate(capture::end(&self.0)?)
    }

    /// Ends the capture, and replaces the work of `graph` with the captured work. Earlier replays
    /// are unaffected, and so are clones of `graph` and graphs that contain it.
    ///
    /// If the old and the new work differ only in kernels, arguments, launch shapes and addresses,
    /// the driver's graph is updated in place, which is quicker than instantiating a new one, and
    /// the result is `true`. Otherwise the driver's graph is replaced. It is also replaced if
    /// `graph` has clones, conditions, [alarms](Stream::alarm) or NCCL calls, if a kernel's cluster
    /// size changes, or if the work has both clusters and several streams.
    ///
    /// # Errors
    /// As for [`end`](Self::end). The graph is then unchanged.
    #[doc(alias = "cuGraphExecUpdate")]
    pub fn end_into(self, graph: &mut Graph) -> Result<bool> {
        graph.update(capture::end(&self.0)?)
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        capture::abandon(&self.0);
    }
}

impl fmt::Debug for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Capture").field(&self.0.id).finish()
    }
}
