//! Shadow memory: the accesses that are remembered for each element of global memory, in pages that
//! are made on first use.

use super::Visit;
use std::collections::HashMap;

const PAGE_BYTES: usize = 1024;
const CACHED_PAGES: usize = 256;

#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    /// The last plain write.
    pub(super) write: Visit,
    /// Reads and atomics since then.
    pub(super) others: [Visit; 2],
}

impl Cell {
    #[inline(always)]
    pub(super) fn visits(self) -> [Visit; 3] {
        [self.write, self.others[0], self.others[1]]
    }
}

/// A page's cells are as wide as its narrowest access so far. So bytes are told apart, and vector
/// accesses still take one cell each.
#[derive(Clone, Copy)]
struct Page {
    number: u64,
    first_cell: usize,
    /// A cell stands for `1 << shift` bytes.
    shift: u32,
}

pub(super) struct Shadow {
    cells: Vec<Cell>,
    pages: HashMap<u64, Page>,
    cache: [Page; CACHED_PAGES],
}

impl Default for Shadow {
    fn default() -> Self {
        let none = Page { number: u64::MAX, first_cell: 0, shift: 0 };
        Self { cells: Vec::new(), pages: HashMap::new(), cache: [none; CACHED_PAGES] }
    }
}

impl Shadow {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.cells[..])
    }

    pub(super) fn clear(&mut self) {
        *self = Self::default();
    }

    /// The cells of `len` bytes: a power of two up to 32, of which `address` is a multiple.
    #[inline(always)]
    pub(super) fn cells(&mut self, address: u64, len: usize) -> &mut [Cell] {
        let (number, offset) = (address / PAGE_BYTES as u64, address as usize % PAGE_BYTES);
        // Allocations start at similar offsets, so the low bits alone would collide.
        let slot = (number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize % CACHED_PAGES;
        if self.cache[slot].number != number || self.cache[slot].shift > len.ilog2() {
            self.cache[slot] = self.page(number, len.ilog2());
        }
        let Page { first_cell, shift, .. } = self.cache[slot];
        &mut self.cells[first_cell + (offset >> shift)..][..len >> shift]
    }

    /// The page, with cells of at most `1 << shift` bytes.
    #[inline(never)]
    fn page(&mut self, number: u64, shift: u32) -> Page {
        let new = Page { number, first_cell: self.cells.len(), shift };
        match self.pages.get(&number) {
            Some(&page) if page.shift <= shift => return page,
            Some(&coarse) => {
                for index in 0..PAGE_BYTES >> shift {
                    self.cells
                        .push(self.cells[coarse.first_cell + (index >> (coarse.shift - shift))]);
                }
            }
            None => self.cells.resize(new.first_cell + (PAGE_BYTES >> shift), Cell::default()),
        }
        self.pages.insert(number, new);
        new
    }
}
