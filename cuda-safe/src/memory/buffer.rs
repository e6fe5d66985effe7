//! Device memory with a stream of its own.

use std::ops::Deref;

use bytemuck::Pod;

use super::{bytes_of, pool};
use crate::order::scope;
use crate::{Result, Span, Stream};

/// An array of `T` in device memory, and the stream that its own methods use. It can be used on
/// any stream.
///
/// As a kernel argument, `&buffer` says that the kernel reads it and `&mut buffer` that it may
/// write. It dereferences to its [`Span`], for slices and for calls that take one.
///
/// A drop does not block: the memory goes back to the [`Pool`](crate::Pool) in stream order, after
/// the last span of it is gone and all work on it has finished.
///
/// It cannot be cloned by mistake, which would share the memory:
///
/// ```compile_fail
/// #![deny(deprecated)]
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let copy = gpu.zeros::<u32>(3)?.clone();
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// Its elements are valid whatever bits the GPU writes, which a `bool` or a reference is not:
///
/// ```compile_fail,E0277
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let flags = gpu.upload(&[true, false])?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias = "DeviceAllocation", alias = "cuMemFree")]
#[doc(alias = "cuMemFreeAsync")]
pub struct Buffer<T> {
    span: Span<T>,
    stream: Stream,
}

/// Allocation. Each is an `Err` if the size overflows, or if memory runs out even after waiting for
/// pending frees and giving back what is cached.
impl Stream {
    /// A new buffer whose contents are whatever the memory held.
    ///
    /// # Safety
    /// Each element is written before it is read.
    #[inline]
    #[doc(alias = "cuMemAlloc", alias = "cuMemAllocAsync", alias = "mem_alloc")]
    #[doc(alias = "malloc", alias = "cuMemAllocFromPoolAsync")]
    pub unsafe fn uninit<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let (tracked, address) = pool::allocate(self, bytes_of::<T>(len)?)?;
        // SAFETY: `bytes_of` has checked the alignment, and `tracked` owns that many bytes.
        Ok(Buffer::new(self, unsafe { Span::whole(tracked, address, len) }))
    }

    /// A new buffer of zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.full(len, T::zeroed())
    }

    /// A new buffer of `len` copies of `value`.
    pub fn full<T: Pod>(&self, len: usize, value: T) -> Result<Buffer<T>> {
        // SAFETY: it is filled before anyone sees it.
        let mut buffer = unsafe { self.uninit(len) }?;
        buffer.fill(value)?;
        Ok(buffer)
    }

    /// A new buffer that holds a copy of `host`; see [`copy_from_host`](Self::copy_from_host).
    #[doc(alias = "to_device")]
    pub fn upload<T: Pod>(&self, host: &[T]) -> Result<Buffer<T>> {
        scope::check_may_wait("a copy from a borrowed slice")?;
        // SAFETY: it is filled before anyone sees it.
        let mut buffer = unsafe { self.uninit(host.len()) }?;
        buffer.copy_from_slice(host)?;
        Ok(buffer)
    }
}

impl<T: Pod> Buffer<T> {
    /// Gives a span a stream, such as one of another library's memory. Nothing is copied.
    #[inline]
    pub fn new(stream: &Stream, span: Span<T>) -> Self {
        Self { span, stream: stream.clone() }
    }

    /// The stream that it was made on.
    #[inline]
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Another handle to the same memory.
    #[inline]
    pub fn span(&self) -> Span<T> {
        self.span.clone()
    }

    /// The memory, without the stream.
    #[inline]
    pub fn into_span(self) -> Span<T> {
        self.span
    }

    /// A new buffer with the same contents.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn try_clone(&self) -> Result<Self> {
        // SAFETY: it is filled before anyone sees it.
        let copy = unsafe { self.stream.uninit(self.len()) }?;
        self.stream.copy(self, &copy)?;
        Ok(copy)
    }

    // Without this, `buffer.clone()` would silently find `Span::clone`, and alias.
    #[doc(hidden)]
    #[deprecated = "this aliases the buffer: use `try_clone` to copy it, or `span` to share it"]
    #[expect(clippy::should_implement_trait)]
    pub fn clone(&self) -> Span<T> {
        self.span()
    }

    /// [`Stream::download`] on its own stream.
    ///
    /// # Errors
    /// As there.
    #[doc(alias = "from_device", alias = "to_host")]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.stream.download(self)
    }

    /// [`Stream::copy_to_host`] on its own stream.
    ///
    /// # Errors
    /// As there.
    pub fn copy_to_slice(&self, host: &mut [T]) -> Result<()> {
        self.stream.copy_to_host(self, host)
    }

    /// [`Stream::copy_from_host`] on its own stream.
    ///
    /// # Errors
    /// As there.
    pub fn copy_from_slice(&mut self, host: &[T]) -> Result<()> {
        self.stream.copy_from_host(host, self)
    }

    /// [`Stream::fill`] on its own stream.
    ///
    /// # Errors
    /// As there.
    pub fn fill(&mut self, value: T) -> Result<()> {
        self.stream.fill(self, value)
    }
}

impl<T> Deref for Buffer<T> {
    type Target = Span<T>;

    #[inline]
    fn deref(&self) -> &Span<T> {
        &self.span
    }
}
