//! A block's shared memory, and the search for races in it.
//!
//! Each four-byte word remembers a reader and a writer. Two accesses are ordered if a barrier came
//! between them, or a warp operation did within one warp, or the first one's warp has since fenced.

use super::{Mask, Pc, WARP, lanes_of, window};
use crate::memory::{Access, POISON};
use std::ops::Range;

#[derive(Clone, Copy, Default)]
pub(super) struct Visit {
    time: u32,
    pub(super) pc: Pc,
    pub(super) thread: u16,
    /// Which bytes of the word.
    bytes: u8,
    atomic: bool,
}

#[derive(Clone, Copy, Default)]
struct Word {
    read: Visit,
    write: Visit,
}

#[inline(always)]
fn bytes_of_word(offset: usize, len: usize) -> u8 {
    ((1 << len.min(4)) - 1) << (offset % 4)
}

/// When the block and each of its warps last synchronised.
#[derive(Default)]
struct Times {
    now: u32,
    barrier: u32,
    converged: [u32; 32],
    fenced: [u32; 32],
}

impl Times {
    fn advance(&mut self) -> u32 {
        self.now = self.now.saturating_add(1);
        self.now
    }

    #[inline(always)]
    fn races(&self, earlier: Visit, later: Visit) -> bool {
        if earlier.time < self.barrier || earlier.bytes & later.bytes == 0 {
            return false;
        }
        let warp = usize::from(earlier.thread) / WARP % 32;
        let same_warp = warp == usize::from(later.thread) / WARP;
        // Older code relies on `volatile` and lockstep within a warp.
        let in_step = earlier.time < self.converged[warp] || earlier.atomic || later.atomic;
        !(earlier.thread == later.thread
            || earlier.atomic && later.atomic
            || same_warp && in_step
            || earlier.time < self.fenced[warp]
            || self.now == u32::MAX)
    }
}

pub(super) struct Shared {
    pub(super) bytes: Vec<u8>,
    words: Vec<Word>,
    times: Times,
}

impl Shared {
    pub(super) fn new(size: usize) -> Self {
        let words = vec![Word::default(); size.div_ceil(4)];
        Self { bytes: vec![POISON; size], words, times: Times::default() }
    }

    /// Prepares the memory for another block.
    pub(super) fn reset(&mut self) {
        self.bytes.fill(POISON);
        self.barrier();
    }

    pub(super) fn barrier(&mut self) {
        self.times.barrier = self.times.advance();
    }

    pub(super) fn converge(&mut self, warp: usize) {
        self.times.converged[warp] = self.times.advance();
    }

    pub(super) fn fence(&mut self, warp: usize) {
        self.times.fenced[warp] = self.times.advance();
    }

    /// The fast path of a load. It loads for the lanes of `mask` until one needs the full checks,
    /// and returns the lanes that are left.
    #[inline(always)]
    pub(super) fn load_plainly<const N: usize>(
        &mut self,
        addresses: &[u64; WARP],
        mut mask: Mask,
        (warp, pc): (usize, Pc),
        values: &mut [[u8; N]; WARP],
    ) -> Mask {
        let (elements, _) = self.bytes.as_chunks::<N>();
        let Times { now, barrier, .. } = self.times;
        for lane in lanes_of(mask) {
            let offset = addresses[lane].wrapping_sub(window::SHARED) as usize;
            let Some(value) = elements.get(offset / N).filter(|_| offset.is_multiple_of(N)) else {
                break;
            };
            let thread = (warp * WARP + lane) as u16;
            let visit =
                Visit { time: now, pc, thread, bytes: bytes_of_word(offset, N), atomic: false };
            for word in &mut self.words[offset / 4..][..N.div_ceil(4)] {
                if word.write.time >= barrier {
                    return mask;
                }
                if !self.times.races(word.read, visit) {
                    word.read = visit;
                }
            }
            values[lane] = *value;
            mask ^= 1 << lane;
        }
        mask
    }

    /// Notes an aligned access that is in bounds, or gives the earlier one that it races with.
    ///
    /// A write that does not change the bytes is harmless, as when many threads set one flag.
    #[inline(always)]
    pub(super) fn visit(
        &mut self,
        range: Range<usize>,
        access: Access,
        changes: bool,
        (thread, pc): (usize, Pc),
    ) -> Result<(), (Visit, Access)> {
        let times = &self.times;
        let bytes = bytes_of_word(range.start, range.len());
        let atomic = access.is_atomic();
        let visit = Visit { time: times.now, pc, thread: thread as u16, bytes, atomic };
        for word in &mut self.words[range.start / 4..range.end.div_ceil(4)] {
            let after_write = times.races(word.write, visit);
            if access.writes() && !changes {
                if after_write {
                    word.write = Visit::default();
                }
                continue;
            }
            if after_write {
                return Err((word.write, Access::Write));
            }
            match (access.writes(), times.races(word.read, visit)) {
                (true, true) => return Err((word.read, Access::Read)),
                // A plain write stays on record, since later atomics race with it but not with each
                // other.
                (true, false)
                    if atomic && !word.write.atomic && word.write.time >= times.barrier => {}
                (true, false) => word.write = visit,
                // Keep the earlier reader, which this thread's next write would race with.
                (false, true) => {}
                (false, false) => word.read = visit,
            }
        }
        Ok(())
    }
}
