//! A cache of each stream's last few small results, whose memory is reused once they have been
//! dropped. Allocating and freeing would be a fifth of what a small expression costs.

#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::storage::Storage;
use cuda_safe::{Graph, Result, Stream};

/// Above this, the kernel takes longer than the allocation.
const MAX_BYTES: usize = 64 << 10;
const MAX_SPARES: usize = 8;

/// Oldest first. Nothing that waits or drops is called under the lock.
#[derive(Default)]
struct Spares(Mutex<Vec<Arc<Storage>>>);

impl Spares {
    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Storage>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Memory for a result.
///
/// # Safety
/// Each byte must be written before it is read.
#[inline]
pub(crate) unsafe fn storage(stream: &Stream, bytes: usize) -> Result<Arc<Storage>> {
    // SAFETY: the caller promises to write each byte before it is read.
    let new = || Ok(Storage::new(unsafe { stream.uninit(bytes) }?.into_span(), false));
    // In a capture, the CUDA graph reuses memory by itself.
    if !(1..=MAX_BYTES).contains(&bytes) || Graph::current_capture().is_some() {
        return new();
    }
    let spares = || stream.cached(|| Ok(Spares::default()));
    // If the list holds the only handle, nothing else can make another one.
    let is_spare = |old: &&Arc<Storage>| {
        old.span.len() == bytes && Arc::strong_count(old) == 1 && old.span.is_private_to(stream)
    };
    if let Some(spare) = spares()?.lock().iter().rfind(is_spare) {
        return Ok(Arc::clone(spare));
    }
    // Do not hold the list while allocating, so that an allocation that runs out of memory can free
    // the list.
    let (storage, spares) = (new()?, spares()?);
    let mut spares = spares.lock();
    let oldest = (spares.len() == MAX_SPARES).then(|| spares.remove(0));
    spares.push(Arc::clone(&storage));
    drop((spares, oldest));
    Ok(storage)
}
