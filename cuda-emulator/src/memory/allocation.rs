//! One block of memory, which knows which of its bytes have been written.

use super::history::History;
use super::storage::Storage;
use super::{Image, space};
use std::fmt;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

/// The value that a byte which was never written reads as. It is NaN in every float type, and far
/// out of range as an index.
pub(crate) const POISON: u8 = 0xFF;

/// Compilers copy a struct's padding along with its fields. So a read is a fault only if nothing
/// has been written in the aligned range of this many bytes around it.
const GRANULE: usize = 16;

#[derive(Debug)]
pub(crate) enum Kind {
    Device,
    /// A module's variable in the constant bank.
    Constant,
    /// From `malloc` in a kernel.
    Heap,
    Managed,
    Pinned,
    Registered,
    /// Ordinary host memory, or a copy of it, for the length of one transfer.
    Pageable,
    /// The elements of a CUDA array.
    Array,
    /// A module's instructions, which each launch reads.
    Code,
    /// A texture or surface object, whose handle is this allocation's address.
    Image(Box<Image>),
}

/// The devices whose kernels may use an allocation, as a mask shared with its context or pool.
#[derive(Clone, Debug)]
pub(crate) struct Reach(Arc<AtomicU64>);

impl Reach {
    pub(crate) fn only(device: usize) -> Self {
        Self(Arc::new(AtomicU64::new(1 << device)))
    }

    pub(crate) fn everywhere() -> Self {
        Self(Arc::new(AtomicU64::new(u64::MAX)))
    }

    pub(crate) fn includes(&self, device: usize) -> bool {
        self.0.load(SeqCst) >> device & 1 != 0
    }

    pub(crate) fn set(&self, device: usize, allowed: bool) {
        match allowed {
            true => self.0.fetch_or(1 << device, SeqCst),
            false => self.0.fetch_and(!(1 << device), SeqCst),
        };
    }
}

pub(crate) struct Allocation {
    pub(crate) address: u64,
    pub(crate) size: usize,
    pub(crate) kind: Kind,
    pub(crate) reach: Reach,
    data: Storage,
    /// 1 for each byte that has been written. Unused once `complete` is set.
    written: Storage,
    complete: AtomicBool,
    pub(super) history: Mutex<History>,
}

impl Allocation {
    /// Gives `None` if the host has no room.
    pub(crate) fn new(kind: Kind, size: usize, reach: Reach) -> Option<Arc<Self>> {
        // The emulator cannot see the host's own writes, so memory that the host can reach counts
        // as written.
        let on_host = matches!(kind, Kind::Managed | Kind::Pinned);
        let tracked = matches!(kind, Kind::Device | Kind::Heap | Kind::Array);
        let data = if on_host { Storage::pages(size) } else { Storage::zeroed(size) }?;
        let address = if on_host { data.pointer(0, 0) as u64 } else { space::reserve(size) };
        let written = Storage::zeroed(if tracked { size } else { 0 })?;
        let (complete, history) = (AtomicBool::new(!tracked), Mutex::default());
        Some(Arc::new(Self { address, size, kind, reach, data, written, complete, history }))
    }

    /// Wraps the caller's own memory.
    ///
    /// # Safety
    ///
    /// The `size` bytes at `start` must be valid for each access made through the result.
    pub(crate) unsafe fn borrowed(kind: Kind, start: *mut u8, size: usize) -> Arc<Self> {
        // SAFETY: the caller guarantees that the first range is valid, and the second is empty.
        let (data, written) =
            unsafe { (Storage::borrowed(start, size), Storage::borrowed(start, 0)) };
        let (address, reach) = (start as u64, Reach::everywhere());
        let (complete, history) = (AtomicBool::new(true), Mutex::default());
        Arc::new(Self { address, size, kind, reach, data, written, complete, history })
    }

    pub(crate) fn is_on_host(&self) -> bool {
        matches!(self.kind, Kind::Managed | Kind::Pinned | Kind::Registered | Kind::Pageable)
    }

    /// The offset of `address`, if all `len` bytes there are inside.
    #[inline(always)]
    pub(crate) fn offset_of(&self, address: u64, len: usize) -> Option<usize> {
        let offset = address.wrapping_sub(self.address) as usize;
        (offset < self.size && len <= self.size - offset).then_some(offset)
    }

    #[inline(always)]
    fn is_complete(&self) -> bool {
        self.complete.load(Relaxed)
    }

    /// Notes that every byte has been written, which spares all later checks.
    pub(crate) fn set_complete(&self) {
        self.complete.store(true, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn is_all_written(&self, range: Range<usize>) -> bool {
        self.is_complete() || self.written.fold(range, 1, |all, byte| all & byte) != 0
    }

    /// Whether a read of `range` is a fault: nothing in or beside it has been written.
    pub(crate) fn is_blank(&self, range: Range<usize>) -> bool {
        let end = range.end.next_multiple_of(GRANULE).min(self.size);
        let around = range.start / GRANULE * GRANULE..end;
        !self.is_complete() && self.written.fold(around, 0, |any, byte| any | byte) == 0
    }

    #[inline(always)]
    fn mark_written(&self, range: Range<usize>) {
        if range.len() == self.size {
            self.set_complete();
        } else if !self.is_complete() {
            self.written.fill(range, 1);
        }
    }

    /// Sets the bytes of `range` that were never written to [`POISON`].
    #[cold]
    pub(crate) fn poison(&self, range: Range<usize>) {
        for offset in range.filter(|&offset| !self.is_all_written(offset..offset + 1)) {
            self.data.write(offset, &[POISON]);
        }
    }

    #[inline(always)]
    pub(crate) fn read(&self, offset: usize, bytes: &mut [u8]) {
        self.data.read(offset, bytes);
    }

    #[inline(always)]
    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) {
        self.data.write(offset, bytes);
        self.mark_written(offset..offset + bytes.len());
    }

    /// Repeats `pattern` over `range`, whose length is a multiple of it.
    pub(crate) fn fill(&self, range: Range<usize>, pattern: &[u8]) {
        let chunk = pattern.repeat(range.len().min(4096) / pattern.len());
        for offset in range.clone().step_by(4096) {
            self.data.write(offset, &chunk[..chunk.len().min(range.end - offset)]);
        }
        self.mark_written(range);
    }

    /// Copies bytes, and with them whether they have been written.
    pub(crate) fn copy_from(&self, offset: usize, source: &Self, range: Range<usize>) {
        if source.is_all_written(range.clone()) {
            self.mark_written(offset..offset + range.len());
        } else if self.is_complete() {
            source.poison(range.clone());
        } else {
            self.written.copy_from(offset, &source.written, range.clone());
        }
        self.data.copy_from(offset, &source.data, range);
    }

    /// Atomically replaces an aligned integer of 2, 4 or 8 bytes, and gives the old one.
    #[inline]
    pub(crate) fn update(&self, offset: usize, len: usize, f: impl Fn(u64) -> u64) -> u64 {
        let pointer = self.data.pointer(offset, len);
        assert!(pointer.addr().is_multiple_of(len), "alignment is checked first");
        self.mark_written(offset..offset + len);
        macro_rules! update {
            ($atomic:ty) => {{
                // SAFETY: the bytes are in range and aligned, and outlive the borrow.
                let atomic = unsafe { <$atomic>::from_ptr(pointer.cast()) };
                let (Ok(old) | Err(old)) =
                    atomic.fetch_update(SeqCst, SeqCst, |old| Some(f(old.into()) as _));
                old.into()
            }};
        }
        match len {
            2 => update!(AtomicU16),
            4 => update!(AtomicU32),
            8 => update!(AtomicU64),
            _ => unreachable!("no atomic has {len} bytes"),
        }
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.kind {
            Kind::Device | Kind::Heap => "allocation",
            Kind::Constant => "constant",
            Kind::Managed => "managed allocation",
            Kind::Pinned => "pinned allocation",
            Kind::Registered => "registered host memory",
            Kind::Pageable => "host memory",
            Kind::Array => "CUDA array",
            Kind::Code => return f.write_str("the kernel's module"),
            Kind::Image(_) => return write!(f, "texture or surface object {:#x}", self.address),
        };
        write!(f, "the {}-byte {what} at {:#x}", self.size, self.address)
    }
}
