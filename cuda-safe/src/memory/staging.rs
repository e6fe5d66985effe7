//! The pinned staging buffers, or *chunks*, that copies from and to ordinary slices go through.
//!
//! The driver's own copy of pageable memory is slow. It also blocks, except for a small upload, and
//! nothing may block while it holds a resource's lock.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex};

use crate::order::lock;
use crate::{Context, HostBuffer, Result};

pub(super) const CHUNK: usize = 2 << 20;

/// A context's staging chunks. They are allocated as needed, up to 60 MiB in all.
pub(super) struct Staging {
    /// For copies that fit in one chunk. Such a copy may be queued behind long work, so no thread
    /// waits for one of these chunks.
    pub(super) single: ChunkPool,
    /// For other copies, which first wait for their stream, so that the chunks come back soon.
    pub(super) bulk: ChunkPool,
}

impl Staging {
    pub(super) fn of(context: &Context) -> Result<&Self> {
        context.local(|| Ok(Self { single: ChunkPool::new(6), bulk: ChunkPool::new(24) }))
    }
}

pub(super) struct ChunkPool {
    free: Mutex<FreeList>,
    returned: Condvar,
}

struct FreeList {
    /// The chunks that are not lent out, in the order of their return. A stream may still be
    /// reading any of them.
    chunks: VecDeque<HostBuffer<u8>>,
    still_to_make: usize,
}

/// A borrowed chunk, which goes back to its pool when dropped.
pub(super) struct Chunk<'a> {
    pool: &'a ChunkPool,
    buffer: Option<HostBuffer<u8>>,
}

impl ChunkPool {
    fn new(count: usize) -> Self {
        let free = Mutex::new(FreeList { chunks: VecDeque::new(), still_to_make: count });
        Self { free, returned: Condvar::new() }
    }

    /// A chunk that no stream is using, if one can be had without waiting.
    pub(super) fn try_take(&self, context: &Context) -> Result<Option<Chunk<'_>>> {
        let oldest = lock(&self.free).chunks.pop_front().map(|buffer| self.lend(buffer));
        match oldest {
            Some(chunk) if chunk.tracked().is_idle() => Ok(Some(chunk)),
            _ => self.make(context),
        }
    }

    /// A chunk, which may still be in use: taking its host guard then waits for the pending copy.
    pub(super) fn take(&self, context: &Context) -> Result<Chunk<'_>> {
        loop {
            if let Some(chunk) = self.make_unless_idle(context)? {
                return Ok(chunk);
            }
            let none_to_be_had =
                |free: &mut FreeList| free.chunks.is_empty() && free.still_to_make == 0;
            let oldest =
                lock(&self.free).wait_while(&self.returned, none_to_be_had).chunks.pop_front();
            if let Some(buffer) = oldest {
                return Ok(self.lend(buffer));
            }
        }
    }

    /// An idle or a new chunk, while there are chunks left to make. After that it returns `None`
    /// and leaves the queue alone, so that the oldest chunk stays first to be waited for.
    fn make_unless_idle(&self, context: &Context) -> Result<Option<Chunk<'_>>> {
        if lock(&self.free).still_to_make == 0 { Ok(None) } else { self.try_take(context) }
    }

    fn make(&self, context: &Context) -> Result<Option<Chunk<'_>>> {
        {
            let mut free = lock(&self.free);
            let Some(fewer) = free.still_to_make.checked_sub(1) else { return Ok(None) };
            free.still_to_make = fewer;
        }
        // If pinning fails, dropping the empty chunk restores `still_to_make`.
        let mut chunk = Chunk { pool: self, buffer: None };
        chunk.buffer = Some(context.pinned(CHUNK)?);
        Ok(Some(chunk))
    }

    fn lend(&self, buffer: HostBuffer<u8>) -> Chunk<'_> {
        Chunk { pool: self, buffer: Some(buffer) }
    }
}

impl Drop for Chunk<'_> {
    fn drop(&mut self) {
        let mut free = lock(&self.pool.free);
        let was_bare = free.chunks.is_empty();
        match self.buffer.take() {
            Some(buffer) => free.chunks.push_back(buffer),
            None => free.still_to_make += 1,
        }
        if was_bare {
            self.pool.returned.notify_all();
        }
    }
}

impl Deref for Chunk<'_> {
    type Target = HostBuffer<u8>;

    fn deref(&self) -> &HostBuffer<u8> {
        self.buffer.as_ref().expect("only chunks with a buffer are lent")
    }
}

impl DerefMut for Chunk<'_> {
    fn deref_mut(&mut self) -> &mut HostBuffer<u8> {
        self.buffer.as_mut().expect("only chunks with a buffer are lent")
    }
}
