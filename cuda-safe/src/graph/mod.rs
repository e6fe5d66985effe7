//! Graphs: work that is captured once and replayed at a fraction of the cost of submitting it.

pub(crate) mod capture;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use self::capture::Touched;
use crate::driver::sys::CUgraphExec;
use crate::driver::{cu, cu_get};
use crate::handle::Handle;
use crate::order::scope;
use crate::{Access, Context, Resource, Result, Stream};

/// Captured work, with everything that it touches. Clones are the same graph.
///
/// A replay uses the same memory and the same scalar arguments each time, and is ordered against
/// other work like any submission.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let mut input = gpu.upload(&[1, 2])?;
/// let (graph, output) = gpu.capture(|| input.try_clone())?;
/// input.copy_from_slice(&[3, 4])?;
/// gpu.replay(&graph)?;
/// assert_eq!(output.to_vec()?, [3, 4]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "CUgraph", alias = "CUgraphExec", alias = "cuGraphDestroy")]
#[doc(alias = "cuGraphExecDestroy")]
pub struct Graph {
    executable: Resource<Handle<CUgraphExec>>,
    touched: Arc<[Touched]>,
}

/// Tells one capture from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CaptureId(u64);

fn destroy(graph: CUgraphExec) -> Result<()> {
    // SAFETY: a `Handle` calls this once, after the graph's record has seen its last replay finish.
    unsafe { cu!(cuGraphExecDestroy(graph)) }
}

impl Stream {
    /// Makes a graph of what `work` submits, in place of running it, and returns what `work` does.
    ///
    /// It takes this thread's submissions to any stream of this context, in their order; other
    /// threads are unaffected. A buffer made in `work` is real and holds zeros until the first
    /// replay; one that is dropped there is reused for the next.
    ///
    /// What a graph cannot replay is an `Err` inside `work`: waiting, events, host callbacks and
    /// guards, copies of borrowed slices, and other graphs. [`Graph::outside_capture`] runs such
    /// things at once. After an error or a panic, the stream is as it was.
    ///
    /// # Errors
    /// Those of `work`, or inside another capture, a submission, a callback or a [`Resource`]'s drop.
    #[doc(alias = "cuStreamBeginCapture", alias = "begin_capture")]
    #[doc(alias = "cuStreamEndCapture", alias = "cuGraphInstantiateWithFlags")]
    pub fn capture<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<(Graph, R)> {
        scope::check_may_wait("another capture")?;
        let (context, core) = (self.context(), self.context().core());
        let capturing = capture::begin(context)?;
        let value = work()?;
        let (definition, touched) = capturing.end()?;
        // SAFETY: the definition is alive, only a local is written, and a `Handle` destroys once.
        let executable = context.with_current(|| unsafe {
            let raw = context
                .allocating(0, || cu_get!(cuGraphInstantiateWithFlags(_, definition.raw(), 0)))?;
            Ok(Handle::owned(core, raw, destroy))
        })?;
        Ok((Graph { executable: Resource::new(context, executable), touched }, value))
    }

    /// Runs a graph's work, without waiting.
    ///
    /// # Errors
    /// If the graph is of another context, if a host guard conflicts, or inside a capture.
    #[doc(alias = "cuGraphLaunch")]
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        scope::check_not_capturing("replaying a graph")?;
        let mut accesses = SmallVec::<[Access<'_>; 8]>::new();
        accesses.push(graph.executable.write());
        accesses.extend(graph.touched.iter().flat_map(Touched::accesses));
        // SAFETY: the graph and all that its work touches are named.
        self.submit(&accesses, |stream| unsafe { cu!(cuGraphLaunch(graph.as_raw(), stream)) })
    }
}

impl Graph {
    /// Takes a graph that other code instantiated. It keeps what `accesses` name alive, and each
    /// replay is ordered by them.
    ///
    /// # Safety
    /// `raw` is a live graph of `context`, which nothing else will launch or destroy. Its work is
    /// sound to run at any time, and uses this library's memory only as `accesses` say.
    pub unsafe fn from_raw(context: &Context, raw: CUgraphExec, accesses: &[Access<'_>]) -> Self {
        Self::wrap(context, Handle::owned(context.core(), raw, destroy), accesses)
    }

    /// Like [`from_raw`](Self::from_raw), for a graph that other code owns. `keep_alive` is dropped
    /// after the last replay has finished.
    ///
    /// # Safety
    /// `raw` is a graph of `context` that lives at least as long as `keep_alive`. Its work is as
    /// `from_raw` requires.
    pub unsafe fn borrow_raw(
        context: &Context,
        raw: CUgraphExec,
        accesses: &[Access<'_>],
        keep_alive: impl Any + Send + Sync,
    ) -> Self {
        Self::wrap(context, Handle::borrowed(context.core(), raw, Box::new(keep_alive)), accesses)
    }

    fn wrap(context: &Context, handle: Handle<CUgraphExec>, accesses: &[Access<'_>]) -> Self {
        let touched = accesses.iter().map(Touched::by).collect();
        Self { executable: Resource::new(context, handle), touched }
    }

    /// The capture that this thread is in, if any.
    pub fn current_capture() -> Option<CaptureId> {
        capture::current_id().map(CaptureId)
    }

    /// Runs `work` at once even inside a capture, for one-time set-up such as
    /// uploading a table. Allocate in here what is filled in here: a buffer made in the capture may
    /// share its memory with earlier ones.
    pub fn outside_capture<R>(work: impl FnOnce() -> R) -> R {
        capture::suspended(work)
    }

    /// The driver's handle, which is valid while `self` lives.
    pub fn as_raw(&self) -> CUgraphExec {
        self.executable.raw()
    }

    /// The context that it belongs to.
    pub fn context(&self) -> Context {
        self.executable.context()
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({:?}, touching {} resources)", self.as_raw(), self.touched.len())
    }
}
