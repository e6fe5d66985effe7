//! Device memory with a stream of its own.

use std::ops::Deref;

use bytemuck::Pod;

use super::{bytes_of, pool};
use crate::order::scope;
use crate::{Result, Span, Stream};

/// An array of `T` in device memory. Its own methods run on the stream that it was made on, but any
/// stream can use the buffer.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let mut buffer = gpu.upload(&[1, 2, 3])?;
/// let copy = buffer.try_clone()?;
/// buffer.fill(7)?;
/// assert_eq!((buffer.to_vec()?, copy.to_vec()?), (vec![7, 7, 7], vec![1, 2, 3]));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// As a kernel argument, `&buffer` says that the kernel reads the buffer, and `&mut buffer` that
/// the kernel may write it. A buffer dereferences to its [`Span`], for slicing and for calls that
/// take a span.
///
/// Dropping a buffer does not block. The memory goes back to the [`Pool`](crate::Pool) in stream
/// order, after its last span is gone and all work on it has finished.
///
/// A buffer is not `Clone`. Calling `clone` would only clone its span and share the memory, so
/// the compiler warns about the call:
///
/// ```compile_fail
/// #![deny(deprecated)]
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let copy = gpu.zeros::<u32>(3)?.clone();
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// The element type must be valid for any bits that the GPU writes, which rules out `bool` and
/// references:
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

/// Allocation. Each method returns an error if the size overflows, or if memory runs out even after
/// waiting for pending frees and releasing cached memory.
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
        // SAFETY: the buffer is filled before anything reads it.
        let mut buffer = unsafe { self.uninit(len) }?;
        buffer.fill(value)?;
        Ok(buffer)
    }

    /// A new buffer that holds a copy of `host`; see [`copy_from_host`](Self::copy_from_host).
    #[doc(alias = "to_device")]
    pub fn upload<T: Pod>(&self, host: &[T]) -> Result<Buffer<T>> {
        scope::check_may_wait("a copy from a borrowed slice")?;
        // SAFETY: the buffer is filled before anything reads it.
        let mut buffer = unsafe { self.uninit(host.len()) }?;
        buffer.copy_from_slice(host)?;
        Ok(buffer)
    }
}

impl<T: Pod> Buffer<T> {
    /// Makes a buffer from a span, such as a span of another library's memory, and a stream for its
    /// methods. Nothing is copied.
    #[inline]
    pub fn new(stream: &Stream, span: Span<T>) -> Self {
        Self { span, stream: stream.clone() }
    }

    /// The stream that the buffer was made on.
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
        // SAFETY: the buffer is filled before anything reads it.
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

    /// Calls [`Stream::download`] on the buffer's stream.
    ///
    /// # Errors
    /// As for that method.
    #[doc(alias = "from_device", alias = "to_host")]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.stream.download(self)
    }

    /// Calls [`Stream::copy_to_host`] on the buffer's stream.
    ///
    /// # Errors
    /// As for that method.
    pub fn copy_to_slice(&self, host: &mut [T]) -> Result<()> {
        self.stream.copy_to_host(self, host)
    }

    /// Calls [`Stream::copy_from_host`] on the buffer's stream.
    ///
    /// # Errors
    /// As for that method.
    pub fn copy_from_slice(&mut self, host: &[T]) -> Result<()> {
        self.stream.copy_from_host(host, self)
    }

    /// Calls [`Stream::fill`] on the buffer's stream.
    ///
    /// # Errors
    /// As for that method.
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
