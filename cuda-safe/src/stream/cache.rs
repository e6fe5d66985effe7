//! Values that a stream keeps only to save time, and drops when memory is needed.

use std::any::Any;
use std::sync::{Arc, Mutex};

use crate::order::lock;
use crate::{Result, Stream, driver};

/// One value of each type.
#[derive(Default)]
pub(crate) struct StreamCache(Mutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl StreamCache {
    pub(crate) fn clear(&self) {
        let values = std::mem::take(&mut *lock(&self.0));
        drop(values);
    }
}

#[inline]
fn find<T: Any + Send + Sync>(values: &[Arc<dyn Any + Send + Sync>]) -> Option<Arc<T>> {
    Arc::clone(values.iter().find(|value| value.is::<T>())?).downcast().ok()
}

impl Stream {
    /// Like [`local`](Self::local), for scratch memory and anything else that can be made again.
    /// The stream drops its reference to the value in [`Pool::trim`](crate::Pool::trim), and when
    /// memory runs out.
    ///
    /// ```
    /// # let gpu = cuda_safe::Stream::on_device(0)?;
    /// struct Workspace(cuda_safe::Span<u8>);
    /// let workspace = gpu.cached(|| Ok(Workspace(gpu.zeros(1 << 20)?.into_span())))?;
    /// assert_eq!(workspace.0.len(), 1 << 20);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `make` fails. Nothing is stored then, and the next call tries again.
    #[inline]
    pub fn cached<T: Any + Send + Sync>(&self, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        driver::api()?;
        let StreamCache(values) = &*self.0.cache;
        if let Some(value) = find(&lock(values)) {
            return Ok(value);
        }
        // If two threads race, the loser's value is dropped after the lock is released.
        let made = Arc::new(make()?);
        let mut values = lock(values);
        Ok(find(&values).unwrap_or_else(|| {
            values.push(Arc::<T>::clone(&made));
            Arc::clone(&made)
        }))
    }
}
