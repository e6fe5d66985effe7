//! An allocation as it was before a launch wrote to it.

use super::Allocation;
use std::ops::Range;

const PAGE_BYTES: usize = 4096;

/// Copies of the pages that have been written. The others are still as they were.
#[derive(Default)]
pub(crate) struct Originals(Vec<Option<Box<[u8]>>>);

impl Originals {
    /// Saves the pages of `range` that are not saved yet. Called before each write.
    #[inline(always)]
    pub(crate) fn keep(&mut self, allocation: &Allocation, range: &Range<usize>) {
        for page in range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES) {
            if !matches!(self.0.get(page), Some(Some(_))) {
                self.copy_page(allocation, page);
            }
        }
    }

    #[inline(never)]
    fn copy_page(&mut self, allocation: &Allocation, page: usize) {
        let mut bytes = vec![0; PAGE_BYTES.min(allocation.size - page * PAGE_BYTES)];
        allocation.read(page * PAGE_BYTES, &mut bytes);
        self.0.resize(self.0.len().max(page + 1), None);
        self.0[page] = Some(bytes.into());
    }

    fn copy_of(&mut self, offset: usize) -> Option<&mut u8> {
        Some(&mut self.0.get_mut(offset / PAGE_BYTES)?.as_mut()?[offset % PAGE_BYTES])
    }

    pub(crate) fn read(&mut self, allocation: &Allocation, offset: usize, bytes: &mut [u8]) {
        allocation.read(offset, bytes);
        for (byte, offset) in bytes.iter_mut().zip(offset..) {
            *byte = self.copy_of(offset).map_or(*byte, |copy| *copy);
        }
    }

    /// Changes the copies of bytes that have been kept, and not the allocation.
    pub(crate) fn write(&mut self, offset: usize, bytes: &[u8]) {
        for (&byte, offset) in bytes.iter().zip(offset..) {
            *self.copy_of(offset).expect("what is written is kept first") = byte;
        }
    }

    /// Whether the copies of `range` hold what the allocation does.
    pub(crate) fn agree(&mut self, allocation: &Allocation, mut range: Range<usize>) -> bool {
        range.all(|offset| {
            let mut own = [0];
            allocation.read(offset, &mut own);
            self.copy_of(offset).is_none_or(|copy| [*copy] == own)
        })
    }
}
