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
        context.local(|| {
            // A handle holds device memory outside the pool: cuBLAS's has tens of mebibytes.
            context.pool().after_trim(|context| {
                // SAFETY: `after_trim` calls this with the context bound.
                let _ = Self::of(context).map(|spares| unsafe { spares.destroy_all() });
            });
            Ok(Resource::new(context, Self(Mutex::default())))
        })
    }

    pub(crate) fn take(&self) -> Option<H> {
        lock(&self.0).pop()
    }

    pub(crate) fn put(&self, handle: H) {
        lock(&self.0).push(handle);
    }

    /// # Safety
    /// The handles' context is bound.
    unsafe fn destroy_all(&self) {
        let handles = std::mem::take(&mut *lock(&self.0));
        for handle in handles {
            // SAFETY: a spare's work has finished, and nothing else has this one any more.
            unsafe { handle.destroy() };
        }
    }
}

impl<H: Reusable> Drop for Spares<H> {
    fn drop(&mut self) {
        // SAFETY: a resource is dropped with its context bound.
        unsafe { self.destroy_all() };
    }
}
