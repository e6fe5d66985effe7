//! Copies from and to ordinary slices, through pinned chunks and on several threads.

use std::mem::MaybeUninit;
use std::sync::{Mutex, OnceLock};
use std::thread;

use bytemuck::Pod;

use super::copy::check_same_len;
use super::room_for;
use super::staging::{CHUNK, Chunk, Staging};
use crate::driver::cu;
use crate::driver::sys::CUpointer_attribute;
use crate::order::locks::Holding;
use crate::order::{Rank, Reach, lock, scope};
use crate::{Access, Result, Span, Stream};

/// One thread copies host memory at a fraction of the bus's speed. This many saturate the bus.
const MAX_THREADS: usize = 16;
/// The driver puts an upload of up to this size into the stream itself, without blocking.
const MAX_INLINE: usize = 64 << 10;

/// Copies from and to ordinary slices. Each method has finished with its slice when it returns,
/// even after an error. A copy of more than 2 MiB is submitted in pieces, and other threads' work
/// may come between the pieces.
///
/// Each method returns an error if the lengths differ, if earlier work failed, or inside a capture,
/// a submission or a callback.
impl Stream {
    /// Copies `from` into `to`. A copy of up to 2 MiB rarely waits for the GPU. A larger copy, or
    /// one to pinned, registered or managed memory, first waits for the stream.
    #[doc(alias = "cuMemcpyHtoD", alias = "memcpy_htod")]
    #[doc(alias = "cuMemcpyHtoDAsync")]
    pub fn copy_from_host<T: Pod>(&self, from: &[T], to: &Span<T>) -> Result<()> {
        check_same_len(from.len(), to.len())?;
        self.send(bytemuck::cast_slice(from), &to.bytes())
    }

    /// Waits for the stream, and copies `from` into `to`.
    #[doc(alias = "cuMemcpyDtoH", alias = "memcpy_dtoh")]
    #[doc(alias = "cuMemcpyDtoHAsync")]
    pub fn copy_to_host<T: Pod>(&self, from: &Span<T>, to: &mut [T]) -> Result<()> {
        check_same_len(from.len(), to.len())?;
        // SAFETY: the bytes are those of `to`, and any that `receive` writes make valid elements.
        self.receive(&from.bytes(), unsafe { bytes_at(to.as_mut_ptr(), from.byte_len()) })
    }

    /// Waits for the stream, and copies `from` into a new `Vec`.
    pub fn download<T: Pod>(&self, from: &Span<T>) -> Result<Vec<T>> {
        let mut host = room_for(from.len())?;
        // SAFETY: that many bytes were reserved, and `receive` writes them all where it succeeds.
        unsafe {
            let bytes = bytes_at(host.as_mut_ptr(), from.byte_len());
            ask_for_huge_pages(bytes);
            self.receive(&from.bytes(), bytes)?;
            host.set_len(from.len());
        }
        Ok(host)
    }

    fn send(&self, from: &[u8], to: &Span<u8>) -> Result<()> {
        scope::check_may_wait("a copy from a borrowed slice")?;
        if (1..=MAX_INLINE).contains(&from.len()) && self.driver_stages(from, to)? {
            // SAFETY: both hold that many bytes, and the driver has copied `from` when it returns.
            return self.submit(&[to.write()], |stream| unsafe {
                cu!(cuMemcpyHtoDAsync_v2(to.as_raw(), from.as_ptr().cast(), from.len(), stream))
            });
        }
        self.in_chunks(
            to.write(),
            to.chunks(CHUNK)?.zip(from.chunks(CHUNK)),
            |mut chunk, (to, from)| {
                chunk.host_mut()?[..from.len()].copy_from_slice(from);
                self.copy(&chunk.slice(..from.len())?, &to)
            },
        )
    }

    /// Whether the driver would copy `from` before it returns. It does not if the memory is pinned,
    /// or if the GPU shares the host's page tables: it then reads the memory only when the stream
    /// reaches the copy.
    fn driver_stages(&self, from: &[u8], to: &Span<u8>) -> Result<bool> {
        let (core, target) = (self.context().core(), to.tracked());
        if core.shares_page_tables || target.reach == Reach::Host || target.core.raw() != core.raw()
        {
            return Ok(false);
        }
        let (mut attribute, mut kind) =
            (CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0u32);
        let mut answer = (&raw mut kind).cast();
        // SAFETY: there is one attribute, of 32 bits. Its value is 0 for memory that the driver
        // does not know.
        unsafe {
            cu!(cuPointerGetAttributes(1, &mut attribute, &mut answer, from.as_ptr() as u64))
        }?;
        Ok(kind == 0)
    }

    fn receive(&self, from: &Span<u8>, to: &mut [MaybeUninit<u8>]) -> Result<()> {
        scope::check_may_wait("a copy to a borrowed slice")?;
        // Two threads that fault in the same huge page would each clear one.
        let head = to.as_ptr().align_offset(CHUNK);
        if to.len() > MAX_THREADS * CHUNK && head > 0 {
            let ((from_head, from_rest), (to_head, to_rest)) =
                (from.split_at(head)?, to.split_at_mut(head));
            return self
                .receive(&from_head, to_head)
                .and_then(|()| self.receive(&from_rest, to_rest));
        }
        self.in_chunks(
            from.read(),
            from.chunks(CHUNK)?.zip(to.chunks_mut(CHUNK)),
            |chunk, (from, to)| {
                self.copy(&from, &chunk.slice(..to.len())?)?;
                let staged = chunk.host()?;
                // SAFETY: the chunk holds at least `to.len()` bytes, and is no part of `to`.
                unsafe {
                    to.as_mut_ptr().copy_from_nonoverlapping(staged.as_ptr().cast(), to.len())
                };
                Ok(())
            },
        )?;
        self.timeline().check_alarms()
    }

    /// Calls `copy` with a pinned chunk for each of the pieces that make up `access`.
    pub(super) fn in_chunks<P>(
        &self,
        access: Access<'_>,
        mut pieces: impl ExactSizeIterator<Item = P> + Send,
        copy: impl Fn(Chunk<'_>, P) -> Result<()> + Sync,
    ) -> Result<()> {
        let (context, staging) = (self.context(), Staging::of(self.context())?);
        let count = pieces.len();
        if count == 0 {
            return Ok(());
        }
        let copy = |chunk, piece| {
            let _holding = Holding::new(Rank::Staging);
            copy(chunk, piece)
        };
        if count == 1
            && let Some(chunk) = staging.single.try_take(context)?
            && let Some(all) = pieces.next()
        {
            return copy(chunk, all);
        }
        // Wait first: chunks that were queued behind long work would be unavailable to other
        // streams.
        self.wait_until_free(&[access.by_copy()])?;
        let threads = if self.timeline().is_per_thread() { 1 } else { count };
        in_parallel(threads, pieces, |piece| copy(staging.bulk.take(context)?, piece))
    }
}

/// Does `work` on every item, on up to `threads` threads, and stops at the first error.
fn in_parallel<I: Iterator + Send>(
    threads: usize,
    items: I,
    work: impl Fn(I::Item) -> Result<()> + Sync,
) -> Result<()> {
    static CORES: OnceLock<usize> = OnceLock::new();
    let cores = *CORES.get_or_init(|| thread::available_parallelism().map_or(1, usize::from));
    let (items, failure) = (Mutex::new(items), OnceLock::new());
    let next = || lock(&items).next().filter(|_| failure.get().is_none());
    let run = || {
        if let Err(error) = std::iter::from_fn(next).try_for_each(&work) {
            let _ = failure.set(error);
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads.min(cores).min(MAX_THREADS) {
            // If a thread cannot start, the other threads take its items.
            let _ = thread::Builder::new().spawn_scoped(scope, run);
        }
        run();
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// # Safety
/// `first` starts `len` bytes that are the caller's alone for `'a`.
unsafe fn bytes_at<'a, T>(first: *mut T, len: usize) -> &'a mut [MaybeUninit<u8>] {
    // SAFETY: by this function's contract.
    unsafe { std::slice::from_raw_parts_mut(first.cast(), len) }
}

/// Asks for huge pages, since faulting in new memory page by page takes longer than the copy.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn ask_for_huge_pages(memory: &mut [MaybeUninit<u8>]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let skip = memory.as_ptr().align_offset(HUGE_PAGE).min(memory.len());
        let whole_pages = (memory.len() - skip) / HUGE_PAGE * HUGE_PAGE;
        if whole_pages > 0 {
            // SAFETY: the range is the caller's, and the advice changes no contents.
            unsafe {
                libc::madvise(memory[skip..].as_mut_ptr().cast(), whole_pages, libc::MADV_HUGEPAGE)
            };
        }
    }
}
