//! Streams that come from other code or go to it, and CUDA's per-thread default stream.

use std::any::Any;
use std::cell::RefCell;
use std::sync::{Arc, Weak};

use super::{Shared, destroy};
use crate::driver::sys::{CU_STREAM_PER_THREAD, CUcontext, CUstream};
use crate::handle::{Handle, IntoRawError, Raw, check_sole_holder};
use crate::{Context, Stream};

impl Stream {
    /// The calling thread's default stream in `context`. Code that was compiled with
    /// `--default-stream per-thread` runs on this stream. While a clone lives, later calls on the
    /// same thread return the same `Stream`.
    ///
    /// CUDA gives other threads no way to name this stream. They can wait for it, and use its
    /// buffers on streams of their own, but submitting work to it from another thread is an error.
    /// Otherwise it is like a [borrowed](Self::borrow_raw) stream.
    ///
    /// ```
    /// # let context = cuda_safe::Stream::on_device(0)?.context().clone();
    /// let gpu = cuda_safe::Stream::per_thread(&context);
    /// assert_eq!(gpu.full(2, 7u8)?.to_vec()?, [7, 7]);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    #[doc(alias = "CU_STREAM_PER_THREAD", alias = "cudaStreamPerThread", alias = "ptds")]
    pub fn per_thread(context: &Context) -> Self {
        thread_local! {
            static OWN: RefCell<Vec<(Raw<CUcontext>, Weak<Shared>)>> = RefCell::default();
        }
        // SAFETY: the driver keeps the stream until its thread ends, and no other thread uses it.
        let new = || unsafe { Self::borrow_raw(context, CU_STREAM_PER_THREAD, ()) };
        let key = Raw::new(context.as_raw());
        let find_or_add = |own: &RefCell<Vec<(_, Weak<Shared>)>>| {
            let known = own.borrow().iter().filter(|it| it.0 == key).find_map(|it| it.1.upgrade());
            known.map(Self).unwrap_or_else(|| {
                let (stream, mut own) = (new(), own.borrow_mut());
                own.retain(|it| it.1.strong_count() > 0);
                own.push((key, Arc::downgrade(&stream.0)));
                stream
            })
        };
        // The list is gone while the thread's other locals are dropped.
        OWN.try_with(find_or_add).unwrap_or_else(|_| new())
    }

    /// Takes ownership of a stream that other code made.
    ///
    /// # Safety
    /// `raw` is a live stream of `context`, which nothing else will destroy or capture.
    pub unsafe fn from_raw(context: &Context, raw: CUstream) -> Self {
        Self::wrap(context, Handle::owned(context.core(), raw, destroy), false)
    }

    /// Uses a stream that other code owns, such as PyTorch's current one. Null is the legacy
    /// default stream, and `CU_STREAM_PER_THREAD` the calling [thread's](Self::per_thread).
    /// `keep_alive` is dropped after the last clone, and the last [`Buffer`] made on it.
    ///
    /// Each submission to a borrowed stream also records an event. No memory is freed on it, except
    /// on the legacy stream, once more than three large buffers of this `Stream`, with over 512 MiB
    /// in all, would be waiting to be freed on other streams.
    ///
    /// # Safety
    /// `raw` is a stream of `context` that lives at least as long as `keep_alive`.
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

    /// Waits for the stream's work, and gives up ownership of the stream. The caller must destroy
    /// it.
    ///
    /// # Errors
    /// If the stream is borrowed, if a clone or a [`Buffer`](crate::Buffer) still holds it, or as
    /// for [`synchronize`](Self::synchronize). The error gives the stream back.
    pub fn into_raw(self) -> Result<CUstream, IntoRawError<Self>> {
        let timeline = self.timeline();
        let idle = check_sole_holder("stream", !timeline.is_borrowed(), Arc::strong_count(&self.0))
            .and_then(|()| self.synchronize());
        if let Err(error) = idle {
            return Err(IntoRawError::new(self, error));
        }
        timeline.disown();
        Ok(timeline.raw())
    }
}
