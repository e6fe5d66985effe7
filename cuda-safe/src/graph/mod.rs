//! Graphs: work that is captured once and replayed at a fraction of the cost of submitting it.
//!
//! A [`Capture`] records submissions into a [recording], which has a *branch* for each stream and a
//! *step* for each submission. The buffers that are made meanwhile are [temporaries], placed in an
//! [arena] that a [`Scratch`] can share between graphs. The result is a [`Work`], from which a
//! [`Graph`] is instantiated.

mod alarm;
mod arena;
pub(crate) mod capture;
mod clusters;
mod condition;
mod failure;
mod guard;
mod history;
mod nodes;
mod recording;
mod replay;
mod scratch;
mod temporaries;
mod touched;
pub(crate) mod work;

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};

pub(crate) use self::alarm::Alarms;
pub use self::guard::Capture;
use self::replay::Plan;
pub use self::scratch::Scratch;
use self::touched::Touched;
use self::work::{Companion, Work};
use crate::driver::sys::{CUgraphExec, CUgraphExecUpdateResultInfo, CUresult};
use crate::driver::{cu, cu_get};
use crate::handle::Handle;
use crate::{Access, Context, Resource, Result};

/// Captured work that can be replayed. A graph keeps alive everything that the work uses. Clones
/// refer to the same graph.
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
pub struct Graph(Arc<Instance>);

struct Instance {
    // Dropped before the executable, whose companions may wait for the definition to be destroyed.
    work: Work,
    executable: Resource<Executable>,
    /// How to submit the graph. The first replay makes the plan.
    plan: Mutex<Option<Plan>>,
}

struct Executable {
    handle: Handle<CUgraphExec>,
    _outliving_it: Vec<Arc<dyn Companion>>,
}

/// The identity of a capture, from [`Graph::current_capture`]. No two captures have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CaptureId(u64);

fn destroy(graph: CUgraphExec) -> Result<()> {
    // SAFETY: a `Handle` calls this once, after the graph's record has seen its last replay finish.
    unsafe { cu!(cuGraphExecDestroy(graph)) }
}

impl Graph {
    /// Takes ownership of a graph that other code instantiated. The graph keeps the resources of
    /// `accesses` alive, and each replay is ordered as a submission with those accesses.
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
        let (mut touched, shares, companions): (Touched, _, _) = Default::default();
        accesses.iter().for_each(|access| touched.add(access));
        Self::new(
            handle,
            Work {
                core: Arc::clone(context.core()),
                definition: None,
                touched,
                shares,
                companions,
            },
        )
    }

    fn new(handle: Handle<CUgraphExec>, work: Work) -> Self {
        let executable = Executable { handle, _outliving_it: work.companions.clone() };
        let executable = Resource::in_core(&work.core, executable);
        Self(Arc::new(Instance { work, executable, plan: Mutex::default() }))
    }

    fn instantiate(work: Work) -> Result<Self> {
        let context = Context::of(&work.core);
        let definition = work.definition.as_ref().expect("a capture has a definition").graph.raw();
        // SAFETY: the definition is alive, and only a local is written.
        let instantiate = || unsafe { cu_get!(cuGraphInstantiateWithFlags(_, definition, 0)) };
        let raw = context.with_current(|| context.allocating(0, instantiate))?;
        Ok(Self::new(Handle::owned(context.core(), raw, destroy), work))
    }

    /// Replaces the graph's work, and returns whether the driver's graph was updated in place.
    fn update(&mut self, work: Work) -> Result<bool> {
        if let Some(instance) = Arc::get_mut(&mut self.0)
            && instance.work.core.raw() == work.core.raw()
            && let (Some(old), Some(new)) = (instance.work.updatable(), work.updatable())
            && let _bound = work.core.bind()?
            && clusters::stay_the_same(old, new)?
        {
            let (raw, mut why) =
                (instance.executable.handle.raw(), CUgraphExecUpdateResultInfo::default());
            // SAFETY: both graphs are alive, and nobody else can use the executable. Pending
            // replays are unaffected, and the records keep their resources alive.
            match unsafe { cu!(cuGraphExecUpdate_v2(raw, new.graph.raw(), &mut why)) } {
                Ok(()) => {
                    (instance.plan, instance.work) = (Mutex::default(), work);
                    return Ok(true);
                }
                Err(error) if error.is(CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) => {}
                Err(error) => return Err(error),
            }
        }
        *self = Self::instantiate(work)?;
        Ok(false)
    }

    fn scratch(&self) -> Option<&Scratch> {
        self.0.work.definition.as_ref()?.scratch.as_ref()
    }

    /// The capture that this thread is in, if any.
    #[inline]
    pub fn current_capture() -> Option<CaptureId> {
        capture::is_active()
            .then(|| capture::current_ticket().map(|ticket| CaptureId(ticket.id)))?
    }

    /// Runs `work` with this thread's capture suspended, so that its submissions run at once. This
    /// is for one-time set-up, such as uploading a table.
    ///
    /// Allocate inside `work` any buffer that `work` uses. A buffer that was made in the capture
    /// may share its memory with other buffers, so using it outside the capture is an error until
    /// the capture has ended.
    pub fn outside_capture<R>(work: impl FnOnce() -> R) -> R {
        capture::suspended(work)
    }

    /// The driver's handle, which is valid while `self` lives and is not [captured anew](Capture::end_into).
    pub fn as_raw(&self) -> CUgraphExec {
        self.0.executable.handle.raw()
    }

    /// The context that the graph belongs to.
    pub fn context(&self) -> Context {
        Context::of(&self.0.work.core)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({:?}, touching {} resources)", self.as_raw(), self.0.work.touched.len())
    }
}
