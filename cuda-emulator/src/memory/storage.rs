//! The host memory behind an allocation.

use memmap2::{MmapOptions, MmapRaw};
use std::ops::Range;
use std::sync::atomic::AtomicU64;

/// Below this size, the heap is quicker than a mapping from the system.
const SMALLEST_MAPPING: usize = 1 << 18;

enum Owner {
    Heap { _words: Box<[AtomicU64]> },
    Mapping { _pages: MmapRaw },
    Caller,
}

/// Bytes that several threads use at once, as they do a GPU's memory.
///
/// No reference to the bytes is ever made. Work that is ordered on the emulated GPU is also ordered
/// on the host, by the driver's lock, so two accesses race only where the program under test races.
pub(super) struct Storage {
    start: *mut u8,
    len: usize,
    _owner: Owner,
}

// SAFETY: the bytes are plain data, tied to no thread.
unsafe impl Send for Storage {}
// SAFETY: see the type's description.
unsafe impl Sync for Storage {}

impl Storage {
    /// Zeroed bytes, aligned for atomics.
    pub(super) fn zeroed(len: usize) -> Option<Self> {
        if len >= SMALLEST_MAPPING {
            return Self::pages(len);
        }
        let words: Box<[_]> = (0..len.div_ceil(8)).map(|_| AtomicU64::new(0)).collect();
        let start = words.as_ptr().cast_mut().cast();
        Some(Self { start, len, _owner: Owner::Heap { _words: words } })
    }

    /// Zeroed pages, which cost nothing until they are written.
    pub(super) fn pages(len: usize) -> Option<Self> {
        let pages = MmapRaw::from(MmapOptions::new().len(len).no_reserve_swap().map_anon().ok()?);
        Some(Self { start: pages.as_mut_ptr(), len, _owner: Owner::Mapping { _pages: pages } })
    }

    /// # Safety
    ///
    /// The `len` bytes at `start` must be valid for each access made through the result.
    pub(super) unsafe fn borrowed(start: *mut u8, len: usize) -> Self {
        Self { start, len, _owner: Owner::Caller }
    }

    #[inline(always)]
    pub(super) fn pointer(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len <= self.len - offset, "accesses are checked first");
        self.start.wrapping_add(offset)
    }

    #[inline(always)]
    pub(super) fn read(&self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: `pointer` checks the range.
        unsafe { self.pointer(offset, bytes.len()).copy_to(bytes.as_mut_ptr(), bytes.len()) }
    }

    #[inline(always)]
    pub(super) fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: `pointer` checks the range.
        unsafe { self.pointer(offset, bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    #[inline(always)]
    pub(super) fn fill(&self, range: Range<usize>, byte: u8) {
        // SAFETY: `pointer` checks the range.
        unsafe { self.pointer(range.start, range.len()).write_bytes(byte, range.len()) }
    }

    pub(super) fn copy_from(&self, offset: usize, source: &Self, range: Range<usize>) {
        let from = source.pointer(range.start, range.len());
        // SAFETY: `pointer` checks both ranges, and `copy_from` lets them overlap.
        unsafe { self.pointer(offset, range.len()).copy_from(from, range.len()) }
    }

    #[inline(always)]
    pub(super) fn fold(&self, range: Range<usize>, first: u8, f: impl Fn(u8, u8) -> u8) -> u8 {
        let start = self.pointer(range.start, range.len());
        // SAFETY: `pointer` checks the range, and `index` stays inside it.
        (0..range.len()).fold(first, |result, index| f(result, unsafe { start.add(index).read() }))
    }
}
