//! Streams: queues of work on a GPU.

mod callback;
mod future;

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub use future::Finished;

use crate::driver::sys::{CUstream, CUstream_flags};
use crate::driver::{self, cu, cu_get};
use crate::error::ensure;
use crate::handle::Handle;
use crate::locals::Locals;
use crate::order::{Timeline, release, scope};
use crate::{Context, Device, Event, EventFlags, Result};

/// A queue of work on a GPU, and the starting point for nearly everything. Clones are the same
/// stream.
///
/// Work on one stream runs in order. Work on different streams overlaps, unless it touches the same
/// memory and one side writes: then it runs in the order in which it was submitted, with no events
/// to manage. A stream does not synchronise with CUDA's legacy default stream.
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
    timeline: Arc<Timeline>,
    context: Context,
}

impl Drop for Shared {
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.locals));
        let timeline = Arc::clone(&self.timeline);
        release::soon(self.context.core(), move || timeline.close());
        release::collect();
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

    /// A new stream whose kernels start before those of streams with a higher number.
    ///
    /// # Errors
    /// If `priority` is outside [`Context::stream_priorities`].
    #[doc(alias = "cuStreamCreateWithPriority")]
    pub fn with_priority(context: &Context, priority: i32) -> Result<Self> {
        let range = context.stream_priorities()?;
        ensure!(
            range.contains(&priority),
            InvalidArgument,
            "priority {priority} is outside {range:?}"
        );
        Self::create(context, priority)
    }

    fn create(context: &Context, priority: i32) -> Result<Self> {
        Ok(Self::wrap(context, create_stream(context, priority)?, false))
    }

    /// Takes a stream that other code made.
    ///
    /// # Safety
    /// `raw` is a live stream of `context`, which nothing else will destroy or capture.
    pub unsafe fn from_raw(context: &Context, raw: CUstream) -> Self {
        Self::wrap(context, Handle::owned(context.core(), raw, destroy), false)
    }

    /// Uses a stream that other code owns, such as PyTorch's current one. Null is the legacy
    /// default stream. `keep_alive` is dropped after the last clone, and the last [`Buffer`] made
    /// on it.
    ///
    /// Each submission to a borrowed stream also records an event, and no memory is freed on it.
    ///
    /// # Safety
    /// `raw` is a stream of `context` that lives at least as long as `keep_alive`. It is not the
    /// per-thread default stream, which is another stream on each thread.
    ///
    /// [`Buffer`]: crate::Buffer
    #[doc(alias = "from_external", alias = "ExternalStream")]
    pub unsafe fn borrow_raw(
        context: &Context,
        raw: CUstream,
        keep_alive: impl Any + Send + Sync,
    ) -> Self {
        Self::wrap(context, Handle::borrowed(context.core(), raw, Box::new(keep_alive)), true)
    }

    fn wrap(context: &Context, handle: Handle<CUstream>, borrowed: bool) -> Self {
        let timeline = Timeline::new(handle, borrowed);
        Self(Arc::new(Shared { locals: Locals::default(), timeline, context: context.clone() }))
    }

    /// The driver's handle, which is valid while `self` lives. Raw work that touches this library's
    /// memory belongs in [`submit`](Self::submit).
    pub fn as_raw(&self) -> CUstream {
        self.0.timeline.raw()
    }

    #[inline]
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.0.timeline
    }

    /// The context that it belongs to.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The GPU that it runs on.
    pub fn device(&self) -> Device {
        self.0.context.device()
    }

    /// Its priority.
    ///
    /// # Errors
    /// If the context is lost.
    #[doc(alias = "cuStreamGetPriority")]
    pub fn priority(&self) -> Result<i32> {
        // SAFETY: the stream is alive, and only a local is written.
        self.context().with_current(|| unsafe {
            let mut priority = 0;
            cu!(cuStreamGetPriority(self.as_raw(), &mut priority)).map(|()| priority)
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
        let epoch = self.timeline().end_epoch();
        // SAFETY: the stream is alive.
        self.context().with_current(|| unsafe { cu!(cuStreamSynchronize(self.as_raw())) })?;
        self.timeline().note_finished(epoch);
        release::collect();
        Ok(())
    }

    /// Whether all work submitted so far has finished.
    ///
    /// # Errors
    /// As for [`synchronize`](Self::synchronize).
    #[doc(alias = "cuStreamQuery", alias = "is_done")]
    pub fn is_finished(&self) -> Result<bool> {
        scope::check_may_wait("asking whether a stream has finished")?;
        // SAFETY: `self` keeps the timeline open, and the context is bound.
        self.context().with_current(|| unsafe { self.timeline().is_idle() })
    }

    /// Makes `event` stand for the work submitted so far, in place of what it stood for.
    ///
    /// # Errors
    /// If the event is of another context, or inside a capture.
    #[doc(alias = "cuEventRecord")]
    pub fn record(&self, event: &Event) -> Result<()> {
        scope::check_not_capturing("recording an event")?;
        ensure!(
            event.context() == *self.context(),
            InvalidArgument,
            "an event can be recorded only on a stream of its own context"
        );
        // SAFETY: both handles are alive.
        self.submit(&[], |stream| unsafe { cu!(cuEventRecord(event.as_raw(), stream)) })
    }

    /// A new event, recorded now, that can be timed.
    ///
    /// # Errors
    /// As for [`record`](Self::record).
    pub fn event(&self) -> Result<Event> {
        let event = Event::new(self.context(), EventFlags::empty())?;
        self.record(&event)?;
        Ok(event)
    }

    /// Holds later work back until what `event` now stands for has finished. Work that shares
    /// buffers needs no such call.
    ///
    /// # Errors
    /// Inside a capture.
    #[doc(alias = "cuStreamWaitEvent", alias = "wait_for_event")]
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        scope::check_not_capturing("waiting for an event")?;
        // SAFETY: both handles are alive.
        self.submit(&[], |stream| unsafe { cu!(cuStreamWaitEvent(stream, event.as_raw(), 0)) })
    }

    /// The time that the GPU takes for the work that `submit` puts on this stream.
    ///
    /// # Errors
    /// Those of `submit` and of that work, or inside a capture.
    #[doc(alias = "prepared_timed_call", alias = "benchmark")]
    pub fn time(&self, submit: impl FnOnce() -> Result<()>) -> Result<std::time::Duration> {
        let start = self.event()?;
        submit()?;
        self.event()?.duration_since(&start)
    }

    /// This stream's value of type `T`, made by `make` on first use: the place for a library's
    /// handle or scratch memory.
    ///
    /// The value may hold spans and resources. One that holds this `Stream`, or a `Buffer` made on
    /// it, keeps the stream alive for good.
    ///
    /// # Errors
    /// Those of `make`, which is then tried again on the next call.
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
        write!(f, "Stream({:?} on {})", self.as_raw(), self.device())
    }
}
