//! Copies and fills that the GPU makes by itself, in stream order.

use bytemuck::Pod;

use crate::driver::cu;
use crate::driver::sys::{CUdeviceptr, CUstream};
use crate::error::ensure;
use crate::graph::capture;
use crate::order::Reach;
use crate::{Access, Result, Span, Stream};

pub(super) fn check_same_len(from: usize, to: usize) -> Result<()> {
    ensure!(
        from == to,
        InvalidArgument,
        "copy: the source has {from} elements, but the target {to}"
    );
    Ok(())
}

impl Stream {
    /// Copies `from` into `to`, without waiting. Each may be device, pinned, registered or managed
    /// memory, of any context. If neither is device memory, the driver may make the copy on the
    /// host, so outside a capture the call first waits for the stream.
    ///
    /// # Errors
    /// If the lengths differ, the two overlap, or a host guard conflicts.
    #[doc(alias = "cuMemcpyAsync", alias = "cuMemcpyPeerAsync", alias = "memcpy_dtod")]
    #[doc(alias = "memcpy_htod_async", alias = "memcpy_dtoh_async", alias = "memcpy_peer")]
    pub fn copy<T: Pod>(&self, from: &Span<T>, to: &Span<T>) -> Result<()> {
        check_same_len(from.len(), to.len())?;
        ensure!(!from.overlaps(to), InvalidArgument, "copy: {from:?} and {to:?} overlap");
        let (source, target, bytes) = (from.tracked(), to.tracked(), from.byte_len());
        if bytes == 0 {
            return Ok(());
        }
        let on_device = source.reach != Reach::Host && target.reach != Reach::Host;
        let (from_context, to_context) = (source.core.raw(), target.core.raw());
        let here = self.context().as_raw();
        let accesses = [from.read().by_copy(), to.write().by_copy()];
        self.wait_if_on_host(&accesses)?;
        // SAFETY: both spans hold `bytes` bytes, do not overlap, and are named in the submission.
        self.submit(&accesses, |stream| unsafe {
            if on_device && (from_context, to_context) != (here, here) {
                let (to, from) = (to.as_raw(), from.as_raw());
                cu!(cuMemcpyPeerAsync(to, to_context, from, from_context, bytes, stream))
            } else {
                cu!(cuMemcpyAsync(to.as_raw(), from.as_raw(), bytes, stream))
            }
        })
    }

    /// Sets every element of `span` to `value`, without waiting. The one exception is a span that
    /// is not device memory, with a value that does not repeat a pattern of at most four bytes.
    /// That fill waits as [`copy`](Self::copy) does.
    ///
    /// # Errors
    /// If the span is of another context, or a host guard conflicts.
    #[doc(alias = "cuMemsetD8Async", alias = "cuMemsetD32Async")]
    #[doc(alias = "memset", alias = "zero", alias = "cuMemsetD16Async")]
    pub fn fill<T: Pod>(&self, span: &Span<T>, value: T) -> Result<()> {
        if span.byte_len() == 0 {
            return Ok(());
        }
        let pattern = bytemuck::bytes_of(&value);
        if span.tracked().reach == Reach::Host && repeated_word(span.as_raw(), pattern).is_none() {
            self.wait_if_on_host(&[span.write()])?;
        }
        // SAFETY: the span holds a whole number of values, and is named.
        self.submit(&[span.write()], |stream| unsafe {
            repeat(stream, span.as_raw(), span.byte_len(), pattern)
        })
    }

    /// Waits for the stream if all of `accesses` are to host memory. The driver blocks in a copy
    /// from host to host, and it is better to do that waiting here, while no lock is held.
    pub(super) fn wait_if_on_host(&self, accesses: &[Access<'_>]) -> Result<()> {
        let on_host = accesses.iter().all(|access| access.tracked.reach == Reach::Host);
        if on_host && !capture::is_active() { self.wait_until_free(accesses) } else { Ok(()) }
    }

    /// Waits for this stream, and for the work elsewhere that `accesses` conflict with.
    pub(crate) fn wait_until_free(&self, accesses: &[Access<'_>]) -> Result<()> {
        self.submit(accesses, |_| Ok(()))?;
        self.synchronize()
    }
}

/// The word sizes of the driver's `memset` calls that divide both `address` and the length of
/// `pattern`.
fn units(address: CUdeviceptr, pattern: &[u8]) -> impl Iterator<Item = usize> {
    let both = address as usize | pattern.len();
    [1, 2, 4].into_iter().take_while(move |&unit| both.is_multiple_of(unit))
}

/// The word that `pattern` repeats, if the driver can set such words at `address`.
pub(super) fn repeated_word(address: CUdeviceptr, pattern: &[u8]) -> Option<&[u8]> {
    let mut words = units(address, pattern).map(|unit| &pattern[..unit]);
    words.find(|first| pattern.chunks(first.len()).all(|word| word == *first))
}

/// Fills with a pattern of any length. The driver repeats at most four bytes, so a longer pattern
/// is written once and then doubled.
///
/// # Safety
/// `stream` may write `bytes` bytes at `address`, a multiple of the pattern's length.
unsafe fn repeat(
    stream: CUstream,
    address: CUdeviceptr,
    bytes: usize,
    pattern: &[u8],
) -> Result<()> {
    // SAFETY: every call stays inside the `bytes` bytes, at a multiple of its unit.
    unsafe {
        if let Some(word) = repeated_word(address, pattern) {
            return set(stream, address, bytes / word.len(), word);
        }
        let unit = units(address, pattern).last().unwrap_or(1);
        for (index, word) in pattern.chunks(unit).enumerate() {
            set(stream, address + (index * unit) as u64, 1, word)?;
        }
        let mut done = pattern.len();
        while done < bytes {
            let more = done.min(bytes - done);
            cu!(cuMemcpyAsync(address + done as u64, address, more, stream))?;
            done += more;
        }
    }
    Ok(())
}

/// # Safety
/// `stream` may write `count` such words at `address`, which is aligned to one.
unsafe fn set(stream: CUstream, address: CUdeviceptr, count: usize, word: &[u8]) -> Result<()> {
    use bytemuck::pod_read_unaligned as read;
    // SAFETY: by this function's contract.
    unsafe {
        match word.len() {
            1 => cu!(cuMemsetD8Async(address, word[0], count, stream)),
            2 => cu!(cuMemsetD16Async(address, read(word), count, stream)),
            _ => cu!(cuMemsetD32Async(address, read(word), count, stream)),
        }
    }
}
