//! Recording events on a stream, and waiting for them.

use std::time::Duration;

use crate::driver::cu;
use crate::driver::sys::{CUevent_record_flags, CUevent_wait_flags};
use crate::error::ensure;
use crate::graph::capture;
use crate::order::scope;
use crate::{Event, EventFlags, Resource, Result, Stream};

impl Stream {
    /// Records `event` after the work submitted so far, replacing any earlier recording. In a
    /// capture, each replay records the event, so events can time a part of a graph or wait for
    /// one.
    ///
    /// # Errors
    /// If the event belongs to another context, or in the body of a condition in a capture.
    #[doc(alias = "cuEventRecord", alias = "cuEventRecordWithFlags")]
    pub fn record(&self, event: &Event) -> Result<()> {
        ensure!(
            event.context() == *self.context(),
            InvalidArgument,
            "an event can be recorded only on a stream of its own context"
        );
        if !capture::is_active() {
            // SAFETY: both handles are alive.
            return self
                .submit(&[], |stream| unsafe { cu!(cuEventRecord(event.as_raw(), stream)) });
        }
        capture::check_outermost(self.context().core(), "recording an event")?;
        let as_node = CUevent_record_flags::CU_EVENT_RECORD_EXTERNAL.0;
        // SAFETY: both handles are alive, and the graph keeps the event alive.
        self.submit(&[Resource::new(self.context(), event.clone()).read()], |stream| unsafe {
            cu!(cuEventRecordWithFlags(event.as_raw(), stream, as_node))
        })?;
        capture::note_event(self.timeline(), event.as_raw())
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

    /// Makes later work on this stream wait for the latest recording of `event`. Work that shares
    /// buffers is ordered without this call.
    ///
    /// In a capture that has not itself recorded the event, each replay waits for the recording
    /// that is the latest when the replay is submitted.
    ///
    /// # Errors
    /// In the body of a condition in a capture.
    #[doc(alias = "cuStreamWaitEvent", alias = "wait_for_event")]
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are alive, and a graph keeps the event alive.
        let wait = |stream, flags| unsafe { cu!(cuStreamWaitEvent(stream, event.as_raw(), flags)) };
        if !capture::is_active() {
            return self.submit(&[], |stream| wait(stream, 0));
        }
        capture::check_outermost(self.context().core(), "waiting for an event")?;
        if capture::follow_event(self.timeline(), event.as_raw())? {
            return Ok(());
        }
        let as_node = CUevent_wait_flags::CU_EVENT_WAIT_EXTERNAL.0;
        let kept = Resource::new(self.context(), event.clone());
        self.submit(&[kept.read()], |stream| wait(stream, as_node))
    }

    /// Makes later work on this stream wait for all work submitted so far in its context, including
    /// work on other libraries' streams.
    ///
    /// The host does not wait. But with a driver older than CUDA 12.5, or while another thread
    /// captures a graph, the call falls back to
    /// [`Context::synchronize`](crate::Context::synchronize).
    ///
    /// # Errors
    /// If the context is lost, or inside a capture, a submission or a callback.
    #[doc(alias = "cuCtxRecordEvent")]
    pub fn wait_for_context(&self) -> Result<()> {
        scope::check_may_wait("waiting for a context")?;
        let context = self.context();
        let event = Event::new(context, EventFlags::NO_TIMING)?;
        // SAFETY: both handles are alive.
        let record = || unsafe { cu!(cuCtxRecordEvent(context.as_raw(), event.as_raw())) };
        // `cuCtxRecordEvent` would invalidate a capture, and older drivers lack it.
        let no_capture = context.core().gate.exclude_captures();
        match no_capture.is_some_and(|_held| context.with_current(record).is_ok()) {
            true => self.wait_for(&event),
            false => context.synchronize(),
        }
    }

    /// The time that the GPU takes for the work that `submit` puts on this stream.
    ///
    /// # Errors
    /// If `submit` or its work fails, or inside a capture.
    #[doc(alias = "prepared_timed_call", alias = "benchmark")]
    pub fn time(&self, submit: impl FnOnce() -> Result<()>) -> Result<Duration> {
        scope::check_may_wait("timing work")?;
        let start = self.event()?;
        submit()?;
        self.event()?.duration_since(&start)
    }
}
