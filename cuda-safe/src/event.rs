//! Events: points in a stream's work, to wait for and to time.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use crate::context::Core;
use crate::driver::sys::{CUevent, CUevent_flags, CUresult};
use crate::driver::{self, cu, cu_get};
use crate::error::error;
use crate::handle::{Handle, IntoRawError, check_sole_holder};
use crate::order::scope;
use crate::{Context, ErrorKind, Result};

bitflags::bitflags! {
    /// How an [`Event`] behaves.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    #[doc(alias = "event_flags")]
    pub struct EventFlags: u32 {
        /// A thread that waits for the event sleeps instead of spinning.
        const BLOCKING = CUevent_flags::CU_EVENT_BLOCKING_SYNC.0;
        /// The event stores no timestamp, which makes it cheaper to record.
        const NO_TIMING = CUevent_flags::CU_EVENT_DISABLE_TIMING.0;
        /// Another process can open the event. This implies `NO_TIMING`.
        const INTERPROCESS = CUevent_flags::CU_EVENT_INTERPROCESS.0 | Self::NO_TIMING.bits();
    }
}

/// A point in a stream's work. Clones refer to the same event. An event that was never recorded
/// counts as finished.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let start = gpu.event()?;
/// let _buffer = gpu.zeros::<f32>(1000)?;
/// println!("{:?}", gpu.event()?.duration_since(&start)?);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "CUevent", alias = "cuEventDestroy")]
pub struct Event(Arc<Handle<CUevent>>);

fn destroy(event: CUevent) -> Result<()> {
    // SAFETY: a `Handle` calls this once, on an event that it owns. Pending waits are unaffected.
    unsafe { cu!(cuEventDestroy_v2(event)) }
}

/// The context must be bound.
pub(crate) fn create_event(core: &Arc<Core>, flags: u32) -> Result<Handle<CUevent>> {
    // SAFETY: only a local is written.
    unsafe { cu_get!(cuEventCreate(_, flags)) }.map(|raw| Handle::owned(core, raw, destroy))
}

impl Event {
    /// An event for [`Stream::record`](crate::Stream::record).
    ///
    /// # Errors
    /// If the context is lost.
    #[doc(alias = "cuEventCreate")]
    pub fn new(context: &Context, flags: EventFlags) -> Result<Self> {
        let handle = context.with_current(|| create_event(context.core(), flags.bits()))?;
        Ok(Self(Arc::new(handle)))
    }

    /// Takes ownership of an event that other code made.
    ///
    /// # Safety
    /// `raw` is a live event of `context`, which nothing else will destroy.
    pub unsafe fn from_raw(context: &Context, raw: CUevent) -> Self {
        Self(Arc::new(Handle::owned(context.core(), raw, destroy)))
    }

    /// Uses an event that other code owns. `keep_alive` is dropped after the last clone.
    ///
    /// # Safety
    /// `raw` is an event of `context` that lives at least as long as `keep_alive`.
    pub unsafe fn borrow_raw(
        context: &Context,
        raw: CUevent,
        keep_alive: impl Any + Send + Sync,
    ) -> Self {
        Self(Arc::new(Handle::borrowed(context.core(), raw, Box::new(keep_alive))))
    }

    /// The driver's handle, which is valid while `self` lives.
    pub fn as_raw(&self) -> CUevent {
        self.0.raw()
    }

    /// Gives up ownership of the event. The caller must destroy it.
    ///
    /// # Errors
    /// If the event is borrowed, or a clone or a graph still holds it. The error gives the event
    /// back.
    pub fn into_raw(self) -> Result<CUevent, IntoRawError<Self>> {
        if let Err(error) =
            check_sole_holder("event", self.0.is_owned(), Arc::strong_count(&self.0))
        {
            return Err(IntoRawError::new(self, error));
        }
        self.0.disown();
        Ok(self.as_raw())
    }

    /// The context that the event belongs to.
    pub fn context(&self) -> Context {
        Context::of(self.0.core())
    }

    /// Blocks until the work before the event's latest recording has finished.
    ///
    /// # Errors
    /// If that work failed, or inside a capture, a submission or a callback.
    #[doc(alias = "cuEventSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        scope::check_may_wait("synchronising an event")?;
        let _bound = self.0.core().bind()?;
        // SAFETY: the event is alive.
        unsafe { cu!(cuEventSynchronize(self.as_raw())) }?;
        self.0.core().alarms.check(None)
    }

    /// Whether the work before the event's latest recording has finished.
    ///
    /// # Errors
    /// If that work failed.
    #[doc(alias = "cuEventQuery", alias = "query")]
    pub fn is_finished(&self) -> Result<bool> {
        let _bound = self.0.core().bind()?;
        // SAFETY: the event is alive.
        driver::check_ready("cuEventQuery", unsafe { driver::api()?.cuEventQuery(self.as_raw()) })
    }

    /// Waits for both events, and gives the time on the GPU from `earlier` to this one, to about
    /// half a microsecond.
    ///
    /// # Errors
    /// If either event has no timing or was never recorded, or if `earlier` is the later of the
    /// two.
    #[doc(alias = "cuEventElapsedTime", alias = "time_since", alias = "get_elapsed_time")]
    pub fn duration_since(&self, earlier: &Event) -> Result<Duration> {
        earlier.synchronize()?;
        self.synchronize()?;
        let _bound = self.0.core().bind()?;
        // SAFETY: both events are alive, and only a local is written.
        let elapsed = unsafe { cu_get!(cuEventElapsedTime(_, earlier.as_raw(), self.as_raw())) };
        let milliseconds: f32 = elapsed.map_err(|error| {
            if !error.is(CUresult::CUDA_ERROR_INVALID_HANDLE) {
                return error;
            }
            let why =
                format!("both events must keep time, be recorded and share a context: {error}");
            error.reworded(ErrorKind::InvalidArgument, why)
        })?;
        Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).map_err(|_| {
            error!(InvalidArgument, "the earlier event is the later one, by {} ms", -milliseconds)
        })
    }
}
