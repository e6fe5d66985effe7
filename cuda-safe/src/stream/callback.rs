//! Host code that runs in a stream's order.

use std::ffi::c_void;

use crate::driver::cu;
use crate::driver::sys::{CUresult, CUstream};
use crate::order::scope::{self, Scope};
use crate::{Error, Result, Stream};

impl Stream {
    /// Runs `callback` on one of the driver's threads once the work submitted so far has finished.
    /// Later work waits until the callback returns. If the earlier work failed, the callback still
    /// runs, and gets the error.
    ///
    /// Inside the callback, every call of this library returns an error, and drops take effect
    /// later. A panic ends the callback and nothing else. Callbacks may share a thread, so one
    /// callback should not wait for another.
    ///
    /// ```
    /// # let gpu = cuda_safe::Stream::on_device(0)?;
    /// let (done, progress) = std::sync::mpsc::channel();
    /// gpu.then(move |status| done.send(status.is_ok()).unwrap())?;
    /// assert!(progress.recv().unwrap());
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the context is already lost, or inside a capture. The callback is then dropped.
    #[doc(alias = "cuLaunchHostFunc", alias = "cuStreamAddCallback", alias = "launchHostFunc")]
    pub fn then<F: FnOnce(Result<()>) + Send + 'static>(&self, callback: F) -> Result<()> {
        scope::check_not_capturing("a host callback")?;
        // The callback stays in this variable until the driver has accepted it, so that after a
        // failure it is dropped outside the submission.
        let mut ours = Some(Box::new(callback));
        self.submit(&[], |stream| {
            let callback = ours.take().map_or(std::ptr::null_mut(), Box::into_raw);
            // `cuLaunchHostFunc` would never run, or free, the callback after an error.
            // SAFETY: this closure runs once, so the pointer is the box, which `run::<F>` takes
            // back. If the call fails, `run` is never called, and the box is still ours.
            unsafe {
                cu!(cuStreamAddCallback(stream, Some(run::<F>), callback.cast(), 0))
                    .inspect_err(|_| ours = Some(Box::from_raw(callback)))
            }
        })
    }
}

/// # Safety
/// `callback` is a `Box<F>` that nothing else owns.
unsafe extern "C" fn run<F: FnOnce(Result<()>)>(
    _: CUstream,
    status: CUresult,
    callback: *mut c_void,
) {
    // SAFETY: by this function's contract.
    let callback = unsafe { Box::from_raw(callback.cast::<F>()) };
    let _scope = scope::enter(Scope::Callback);
    let status = match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        failure => Err(Error::from_driver("work before a host callback", failure.0)),
    };
    scope::contain_panic(|| callback(status));
}
