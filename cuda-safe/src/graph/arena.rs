//! The memory that captures place their buffers in.
//!
//! Small buffers get blocks from the pool, so that a small graph stays small. Other buffers lie in
//! pages of virtual memory, where the space of several dropped buffers can merge into room for a
//! larger one.

use std::ops::Range;
use std::sync::Arc;

use super::touched::Ranges;
use crate::memory::Pages;
use crate::order::{Touch, Tracked};
use crate::{Access, Result, Span, Stream};

/// The alignment that the pool gives, and that textures over pitched memory need.
const ALIGNMENT: usize = 512;
/// The most bytes that the arena takes from the pool in all, if the device has virtual memory.
const IN_BLOCKS: usize = 1 << 20;

/// Device addresses.
pub(super) type Addresses = Range<usize>;

/// A set of *chunks* of memory. Each chunk has a record of its own, through which graphs that share
/// it are ordered.
#[derive(Default)]
pub(super) struct Arena {
    /// Sorted by address.
    chunks: Vec<Span<u8>>,
    blocks: Vec<Addresses>,
    /// The last one can grow.
    pages: Vec<Pages>,
    /// The addresses that earlier captured graphs write.
    pub(super) used: Ranges,
}

pub(super) fn addresses(span: &Span<u8>) -> Addresses {
    span.as_raw() as usize..span.as_raw() as usize + span.len()
}

impl Arena {
    pub(super) fn size(&self) -> usize {
        self.chunks.iter().map(Span::len).sum()
    }

    pub(super) fn chunks(&self) -> &[Span<u8>] {
        &self.chunks
    }

    /// A use of these addresses, as one access for each chunk that they lie in.
    pub(super) fn accesses(
        &self,
        range: Addresses,
        write: bool,
    ) -> impl Iterator<Item = Access<'_>> {
        let first = self.chunks.partition_point(|chunk| addresses(chunk).end <= range.start);
        let chunks = self.chunks[first..].iter().map(|chunk| (addresses(chunk), chunk.tracked()));
        chunks.take_while(move |(own, _)| own.start < range.end).map(move |(own, tracked)| {
            let (start, end) = (range.start.max(own.start), range.end.min(own.end));
            let (start, end) = (start - own.start, end - own.start);
            Touch { start, end, write, changes_nothing: false }.of(tracked)
        })
    }

    /// The chunks that these addresses lie in.
    pub(super) fn memory_of(&self, range: Addresses) -> Vec<Arc<Tracked>> {
        self.accesses(range, false).map(|access| Arc::clone(access.tracked)).collect()
    }

    /// Whether a buffer of `bytes` belongs in a block of the pool, new or old.
    pub(super) fn is_small(&self, bytes: usize) -> bool {
        bytes <= IN_BLOCKS.saturating_sub(self.blocks.iter().map(Range::len).sum())
    }

    /// The start of the smallest gap that holds `bytes`. `taken` must be sorted by start.
    ///
    /// The gap at the end of the pages is the last choice. A small buffer that stayed there would
    /// keep the space before it from growing, so a larger buffer could not reuse that space.
    pub(super) fn find(&self, bytes: usize, taken: &[Addresses]) -> Option<usize> {
        let pages = if self.is_small(bytes) { &[] } else { &self.pages[..] };
        let regions = self.blocks.iter().cloned().chain(pages.iter().map(Pages::mapped));
        let gaps = regions.flat_map(|region| gaps(region, taken));
        let end = self.pages.last().map(|pages| pages.mapped().end);
        let rank = |gap: &Addresses| (Some(gap.end) == end, gap.len());
        gaps.filter(|gap| gap.len() >= bytes).min_by_key(rank).map(|gap| gap.start)
    }

    /// Adds memory for a buffer of `bytes` that fits in no gap, and returns the buffer's address.
    pub(super) fn grow(
        &mut self,
        stream: &Stream,
        bytes: usize,
        taken: &[Addresses],
    ) -> Result<usize> {
        let start_in = |pages: &Pages| {
            let start = gaps(pages.mapped(), taken).last()?.start;
            pages.can_reach(start.checked_add(bytes)?).then_some(start)
        };
        let is_small = self.is_small(bytes);
        if !is_small && self.pages.last().and_then(start_in).is_none() {
            self.pages.extend(Pages::reserve(stream.context(), bytes)?);
        }
        let last = self.pages.last_mut().filter(|_| !is_small);
        let (start, new) = match last.and_then(|pages| Some((start_in(pages)?, pages))) {
            Some((start, pages)) => (start, pages.extend_to(stream.context(), start + bytes)?),
            None => {
                // SAFETY: only buffers that are uninitialised themselves are placed in it.
                let block = unsafe { stream.uninit::<u8>(bytes) }?.into_span();
                self.blocks.push(addresses(&block));
                (addresses(&block).start, vec![block])
            }
        };
        self.chunks.extend(new);
        self.chunks.sort_by_key(Span::as_raw);
        Ok(start)
    }
}

/// The aligned gaps in `region` between the `taken` ranges. The last gap reaches the region's end.
fn gaps(region: Addresses, taken: &[Addresses]) -> impl Iterator<Item = Addresses> {
    let first = taken.partition_point(|range| range.start < region.start);
    let inside = taken[first..].iter().take_while(move |range| range.start < region.end).cloned();
    let mut free_from = region.start;
    inside.chain(std::iter::once(region.end..region.end)).map(move |range| {
        let gap = free_from..range.start;
        let aligned = region.start + (range.end - region.start).next_multiple_of(ALIGNMENT);
        free_from = free_from.max(aligned);
        gap
    })
}
