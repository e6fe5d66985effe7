//! Library handles that are kept for reuse, since destroying one may wait for the whole device.

use std::sync::Mutex;

use crate::order::lock;
use crate::{Context, Resource, Result};

/// A handle of one of NVIDIA's libraries.
pub(crate) trait Reusable: Copy + Send + 'static {
    /// # Safety
    /// The handle's work has finished, its context is bound, and it is not used again.
    unsafe fn destroy(self);
}

/// A context's handles of one type whose work has finished.
pub(crate) struct Spares<H: Reusable>(Mutex<Vec<H>>);

impl<H: Reusable> Spares<H> {
    pub(crate) fn of(context: &Context) -> Result<&Resource<Self>> {
        context.local(|| Ok(Resource::new(context, Self(Mutex::default()))))
    }

    pub(crate) fn take(&self) -> Option<H> {
        lock(&self.0).pop()
    }

    pub(crate) fn put(&self, handle: H) {
        lock(&self.0).push(handle);
    }
}

impl<H: Reusable> Drop for Spares<H> {
    fn drop(&mut self) {
        for handle in lock(&self.0).drain(..) {
            // SAFETY: its work has finished, and a resource is dropped with its context bound.
            unsafe { handle.destroy() };
        }
    }
}
