//! Streams: queues of work on a GPU.

mod cache;
mod callback;
mod events;
mod future;
mod raw;

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub(crate) use cache::StreamCache;
pub use future::Finished;

use crate::driver::sys::{CUstream, CUstream_flags};
use crate::driver::{self, cu, cu_get};
use crate::graph::capture;
use crate::handle::Handle;
use crate::locals::Locals;
use crate::memory::Backlog;
use crate::order::{Timeline, release, scope};
use crate::{Context, Device, Result};

/// A queue of work on a GPU, and the starting point for nearly everything. Clones refer to the same
/// stream.
///
/// Work on one stream runs in order. Work on different streams runs concurrently, unless both sides
/// use the same memory and one of them writes it. Such work runs in the order of submission, and
/// you need no events for that. A stream does not synchronise with CUDA's legacy default stream.
///
/// ```
/// use cuda_safe::Stream;
///
/// let first = Stream::on_device(0)?;
/// let second = Stream::new(first.context())?;
/// let buffer = first.full(3, 1.5f32)?;
/// assert_eq!(second.download(&buffer)?, [1.5; 3]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "CUstream", alias = "cuStreamDestroy")]
pub struct Stream(Arc<Shared>);

struct Shared {
    locals: Locals,
    cache: Arc<StreamCache>,
    backlog: Arc<Backlog>,
    timeline: Arc<Timeline>,
    context: Context,
}

impl Drop for Shared {
    fn drop(&mut self) {
        drop((std::mem::take(&mut self.locals), std::mem::take(&mut self.cache)));
        let timeline = Arc::clone(&self.timeline);
        release::soon(self.context.core(), move || timeline.close());
        release::collect_in_turn();
    }
}

fn destroy(stream: CUstream) -> Result<()> {
    // SAFETY: a `Handle` calls this once, on a stream that it owns. Pending work still finishes.
    unsafe { cu!(cuStreamDestroy_v2(stream)) }
}

pub(crate) fn create_stream(context: &Context, priority: i32) -> Result<Handle<CUstream>> {
    let flags = CUstream_flags::CU_STREAM_NON_BLOCKING.0;
    // SAFETY: only a local is written.
    let raw = context
        .with_current(|| unsafe { cu_get!(cuStreamCreateWithPriority(_, flags, priority)) })?;
    Ok(Handle::owned(context.core(), raw, destroy))
}

impl Stream {
    /// A new stream in the primary context of the GPU with this number.
    ///
    /// # Errors
    /// If there is no driver or no such GPU. The message says what was tried and what to do.
    #[doc(alias = "autoinit", alias = "make_default_context", alias = "cuInit")]
    pub fn on_device(ordinal: usize) -> Result<Self> {
        Self::new(&Context::primary(Device::get(ordinal)?)?)
    }

    /// A new stream in `context`.
    ///
    /// # Errors
    /// If the context is lost.
    #[doc(alias = "cuStreamCreate")]
    pub fn new(context: &Context) -> Result<Self> {
        Self::create(context, 0)
    }

    /// A new stream with a priority. Kernels of a stream with a lower number start first.
    ///
    /// # Errors
    /// If `priority` is outside [`Context::stream_priorities`].
    #[doc(alias = "cuStreamCreateWithPriority")]
    pub fn with_priority(context: &Context, priority: i32) -> Result<Self> {
        context.check_priority(priority)?;
        Self::create(context, priority)
    }

    fn create(context: &Context, priority: i32) -> Result<Self> {
        Ok(Self::wrap(context, create_stream(context, priority)?, false))
    }

    fn wrap(context: &Context, handle: Handle<CUstream>, borrowed: bool) -> Self {
        let backlog = Arc::new(Backlog::of(handle.raw()));
        let timeline = Timeline::new(handle, borrowed);
        let (locals, cache) = Default::default();
        context.core().pool.register(&cache);
        Self(Arc::new(Shared { locals, cache, backlog, timeline, context: context.clone() }))
    }

    /// The driver's handle, which is valid while `self` lives. Raw work that touches this library's
    /// memory belongs in [`submit`](Self::submit).
    ///
    /// While this thread [captures](Self::capture) in this context, the result is the raw stream
    /// that records this stream's work into the graph. That handle is valid only until the capture,
    /// or the body of the current condition, ends.
    pub fn as_raw(&self) -> CUstream {
        let captured = capture::is_active().then(|| capture::stream_of(self.timeline()));
        captured.and_then(Result::ok).unwrap_or(self.timeline().raw())
    }

    pub(crate) fn backlog(&self) -> &Arc<Backlog> {
        &self.0.backlog
    }

    #[inline]
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.0.timeline
    }

    /// The context that the stream belongs to.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The GPU that the stream runs on.
    pub fn device(&self) -> Device {
        self.0.context.device()
    }

    /// The stream's priority.
    ///
    /// # Errors
    /// If the context is lost.
    #[doc(alias = "cuStreamGetPriority")]
    pub fn priority(&self) -> Result<i32> {
        // SAFETY: the stream is alive, and only a local is written.
        self.context().with_current(|| unsafe {
            let mut priority = 0;
            cu!(cuStreamGetPriority(self.timeline().raw(), &mut priority)).map(|()| priority)
        })
    }

    /// Blocks until all work submitted so far has finished. `stream.await` does the
    /// same without blocking.
    ///
    /// # Errors
    /// If that work failed, or inside a capture, a submission or a callback.
    #[doc(alias = "cuStreamSynchronize", alias = "sync")]
    pub fn synchronize(&self) -> Result<()> {
        scope::check_may_wait("synchronising a stream")?;
        if !self.timeline().is_usable_here() {
            self.timeline().fence_now().wait()?;
            return self.timeline().check_alarms();
        }
        let epoch = self.timeline().end_epoch();
        // SAFETY: the stream is alive.
        self.context().with_current(|| unsafe { cu!(cuStreamSynchronize(self.as_raw())) })?;
        self.timeline().note_finished(epoch);
        release::collect();
        self.timeline().check_alarms()
    }

    /// Whether all work submitted so far has finished.
    ///
    /// # Errors
    /// As for [`synchronize`](Self::synchronize).
    #[doc(alias = "cuStreamQuery", alias = "is_done")]
    pub fn is_finished(&self) -> Result<bool> {
        scope::check_may_wait("asking whether a stream has finished")?;
        if !self.timeline().is_usable_here() {
            return self.timeline().poll(self.timeline().fence_now().epoch);
        }
        // SAFETY: `self` keeps the timeline open, and the context is bound.
        self.context().with_current(|| unsafe { self.timeline().is_idle() })
    }

    /// This stream's value of type `T`, which `make` creates on first use. Keep a library's handle
    /// here, and scratch memory in [`cached`](Self::cached).
    ///
    /// The value may hold spans and resources. If it holds this `Stream`, or a `Buffer` made on it,
    /// that is a reference cycle, and the stream is never freed.
    ///
    /// # Errors
    /// If `make` fails. Nothing is stored then, and the next call tries again.
    pub fn local<T: Any + Send + Sync>(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        driver::api()?;
        self.0.locals.get_or_make(make)
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Stream {}

impl Hash for Stream {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({:?} on {})", self.timeline().raw(), self.device())
    }
}
