//! The word on the GPU that tells the rest of a replay that one of its kernels has failed.

use std::sync::Arc;

use super::work::Companion;
use super::{Graph, capture};
use crate::driver::cu;
use crate::driver::sys::CUstream;
use crate::{Kernel, Launch, Module, Result, Span, Stream};

/// Clears the flag after each replay, ready for the next. A node of the graph could not do this:
/// the first alarm may be made in a body, which may run many times or never.
struct Clearer(Span<u64>);

impl Companion for Clearer {
    fn before_replay(&self, _: &Stream) -> Result<()> {
        Ok(())
    }

    unsafe fn after_replay(&self, stream: CUstream) -> Result<()> {
        // SAFETY: the submission names all that the graph touches, and so a write of the flag.
        unsafe { cu!(cuMemsetD8Async(self.0.as_raw(), 0, self.0.byte_len(), stream)) }
    }
}

impl Stream {
    /// The failure flag of this thread's capture: a word of device memory that is 0 when a replay
    /// starts. Returns `None` until the capture has an [alarm](Self::alarm).
    ///
    /// A kernel that fails sets the flag. Later kernels can read it to avoid using the failed
    /// kernel's output, and a [loop](Self::repeat_while) ends once the flag is set.
    pub fn failure_flag(&self) -> Option<Span<u64>> {
        let flag = |state: &mut capture::State| Ok(state.contents.failure_flag.clone());
        capture::is_active().then(|| capture::with_current(self.context().core(), flag).ok()?)?
    }

    pub(super) fn make_failure_flag(&self) -> Result<Span<u64>> {
        if let Some(flag) = self.failure_flag() {
            return Ok(flag);
        }
        let flag = Span::clone(&*Graph::outside_capture(|| self.zeros::<u64>(1))?);
        self.submit(&[flag.write()], |_| Ok(()))?;
        capture::with_current(self.context().core(), |state| {
            state.contents.failure_flag = Some(flag.clone());
            state.companions.push(Arc::new(Clearer(flag.clone())));
            Ok(flag)
        })
    }

    /// Adds a kernel that sets this capture's failure flag if `inner`, the flag of an embedded
    /// graph, is set.
    pub(super) fn pass_on_failure(&self, inner: &Span<u64>) -> Result<()> {
        struct Passer(Kernel);
        // SAFETY: the file is well-formed PTX.
        let module =
            || unsafe { Module::load(self.context(), include_str!("failure.ptx").as_bytes()) };
        let load = || Graph::outside_capture(|| module()?.kernel("pass_on").map(Passer));
        let (passer, outer) = (self.context().local(load)?, self.make_failure_flag()?);
        // SAFETY: one thread reads one word, and writes another.
        unsafe { self.launch(&passer.0, Launch::new(1, 1), (inner.read(), outer.write())) }
    }
}
