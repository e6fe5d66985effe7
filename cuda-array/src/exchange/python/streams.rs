//! The stream that calls from Python work on, and the streams of their callers.

#![allow(unsafe_code)]

use cuda_safe::{Context, Device, Event, EventFlags, Graph, Result, Stream};
use pyo3::prelude::*;

use super::release::Held;
use crate::exchange::dlpack::PER_THREAD_STREAM;

/// The stream that all arguments on GPU `ordinal` work on. Use it in a function that has no array
/// argument to take a stream from. It is CUDA's legacy default stream, on which CuPy, PyTorch and
/// Numba work unless told otherwise.
///
/// # Errors
/// If there is no driver or no such GPU.
pub fn stream(ordinal: usize) -> Result<Stream> {
    Ok(Streams::of(Device::get(ordinal)?)?.work)
}

#[derive(Clone)]
pub(super) struct Streams {
    pub(super) work: Stream,
    /// Runs the callbacks that signal finished work. On `work` itself they would stall later work.
    pub(super) notices: Stream,
}

impl Streams {
    pub(super) fn of(device: Device) -> Result<Self> {
        let context = Context::primary(device)?;
        let make = || {
            let notices = Stream::new(&context)?;
            // Wrap the stream as owned. A borrowed stream would record an event for each launch,
            // and could not have memory freed on it.
            // SAFETY: the legacy stream lives as long as its context, and cannot be captured.
            let work = unsafe { Stream::from_raw(&context, std::ptr::null_mut()) };
            // Leak a handle, since the last drop would try to destroy the legacy stream.
            std::mem::forget(work.clone());
            Ok(Self { work, notices })
        };
        context.local(make).cloned()
    }
}

/// Another library's stream that is not a default one.
pub(super) struct SideStream {
    handle: u64,
    owner: Held,
}

impl SideStream {
    /// `None` for a default stream, which CUDA itself keeps in order with the legacy one. `owner`
    /// keeps the stream alive.
    pub(super) fn new(handle: u64, owner: &Bound<'_, PyAny>) -> Option<Self> {
        (handle > PER_THREAD_STREAM as u64)
            .then(|| Self { handle, owner: Held::new(owner.clone().unbind()) })
    }

    pub(super) fn handle(&self) -> u64 {
        self.handle
    }

    pub(super) fn borrow(self, context: &Context) -> Stream {
        // SAFETY: the Python side is trusted to name a stream of the array's context, which lives
        // as long as the object that named it.
        unsafe { Stream::borrow_raw(context, self.handle as _, self.owner) }
    }
}

/// Makes `later` wait for what `earlier` has been given so far.
pub(super) fn order(earlier: &Stream, later: &Stream) -> Result<()> {
    Graph::outside_capture(|| {
        let event = Event::new(earlier.context(), EventFlags::NO_TIMING)?;
        earlier.record(&event)?;
        later.wait_for(&event)
    })
}
