//! Giving work to a stream, with the rules of the default streams and of capture.

use super::queue::Lane;
use super::{Action, Context, Driver, Handle, Locked, Outcome, Stream, Work, code, thread};
use crate::order::{Clock, Stamp};
use std::sync::Arc;

const LEGACY: usize = 1;
const PER_THREAD: usize = 2;

impl Driver {
    /// Resolves a stream argument. Its context must not have failed.
    pub(crate) fn stream(
        &mut self,
        handle: Handle<Stream>,
    ) -> Outcome<(Handle<Stream>, Handle<Context>)> {
        if handle.0 > PER_THREAD {
            let context = self.streams.get(handle)?.context;
            return self.healthy(context).map(|_| (handle, context));
        }
        let current = self.current()?;
        let Self { contexts, streams, .. } = self;
        let context = contexts.get(current)?;
        let stream = match handle.0 {
            0 | LEGACY => context.legacy,
            _ => *context
                .per_thread
                .entry(thread::id())
                .or_insert_with(|| streams.insert(Stream::new(current))),
        };
        Ok((stream, current))
    }

    /// The point that a stream's next work would start from. If the stream is capturing, this
    /// invalidates the capture and fails.
    pub(crate) fn position(&mut self, handle: Handle<Stream>) -> Outcome<(Lane, Clock)> {
        let (handle, context) = self.stream(handle)?;
        let legacy = self.context(context)?.legacy;
        let Stream { is_blocking, clock, capture, .. } = self.streams.get(handle)?;
        let (is_blocking, mut clock) = (*is_blocking, clock.clone());
        if let Some(capture) = capture.as_ref().map(|frontier| frontier.capture) {
            return Err(self.invalidate(capture, code::CAPTURE_UNSUPPORTED));
        }
        if handle == legacy {
            if let Some(capture) = self.blocking_capture(context) {
                return Err(self.invalidate(capture, code::CAPTURE_IMPLICIT));
            }
            self.queues.ends(context, true).for_each(|end| clock.join(end));
        } else if is_blocking {
            clock.join(&self.streams.get(legacy)?.clock);
        }
        Ok((Lane { id: handle.0, context, is_blocking }, clock))
    }

    /// Queues work that cannot be captured.
    pub(crate) fn enqueue(
        &mut self,
        handle: Handle<Stream>,
        label: Arc<str>,
        work: Work,
    ) -> Outcome<Arc<Stamp>> {
        let (handle, _) = self.stream(handle)?;
        let (lane, mut clock) = self.position(handle)?;
        let stamp = self.queues.push(lane, &mut clock, label, work);
        self.streams.get(handle)?.clock = clock;
        Ok(stamp)
    }

    /// Queues a marker after all the work of a context, without delaying any of its streams.
    pub(crate) fn mark_context(&mut self, context: Handle<Context>) -> (Clock, Arc<Stamp>) {
        let mut clock = Clock::default();
        self.queues.ends(context, false).for_each(|end| clock.join(end));
        // Handles are unique, so the context's handle can serve as the id of a lane of its own.
        let lane = Lane { id: context.0, context, is_blocking: false };
        let stamp = self.queues.push(lane, &mut clock, "an event".into(), Work::Marker);
        (clock, stamp)
    }

    pub(crate) fn is_capturing(&mut self, handle: Handle<Stream>) -> Outcome<bool> {
        let (handle, _) = self.stream(handle)?;
        Ok(self.streams.get(handle)?.capture.is_some())
    }

    /// Queues work, or adds it to the graph that the stream is capturing.
    pub(crate) fn submit(
        &mut self,
        handle: Handle<Stream>,
        label: impl Into<Arc<str>>,
        work: Work,
    ) -> Outcome {
        self.current()?;
        match self.is_capturing(handle)? {
            true => self.capture(handle, label.into(), Action::Work(work)),
            false => self.enqueue(handle, label.into(), work).map(drop),
        }
    }
}

impl Locked {
    pub(crate) fn synchronize(&mut self, handle: Handle<Stream>) -> Outcome {
        let (lane, clock) = self.position(handle)?;
        self.wait(&clock);
        self.healthy(lane.context).map(drop)
    }
}
