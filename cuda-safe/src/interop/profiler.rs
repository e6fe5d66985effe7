//! Telling a profiler which part of a program to record.

use crate::driver::cu;
use crate::{Context, Result};

/// Controls a profiler that was told to wait, as by `ncu --profile-from-start off` or
/// `nsys profile --capture-range=cudaProfilerApi`. With no profiler attached, these methods do
/// nothing. Each returns an error if the context is lost.
impl Context {
    /// Starts recording this context's work.
    #[doc(alias = "cuProfilerStart")]
    pub fn start_profiler(&self) -> Result<()> {
        // SAFETY: the call takes no arguments.
        self.with_current(|| unsafe { cu!(cuProfilerStart()) })
    }

    /// Stops recording.
    #[doc(alias = "cuProfilerStop")]
    pub fn stop_profiler(&self) -> Result<()> {
        // SAFETY: the call takes no arguments.
        self.with_current(|| unsafe { cu!(cuProfilerStop()) })
    }
}
