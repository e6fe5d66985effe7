//! A handle to a range of memory that the GPU can reach.

use std::any::{Any, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;

use super::bytes_of;
use crate::driver::cu;
use crate::driver::sys::CUdeviceptr;
use crate::error::{ensure, error};
use crate::handle::Handle;
use crate::launch::Pointer;
use crate::order::{Owner, Tracked};
use crate::{Access, Context, Result, Stream};

/// A range of elements in memory that the GPU can reach. It has no lifetime: each clone or slice
/// keeps the whole allocation alive.
///
/// Every kind of buffer dereferences to its span, and every copy and library call takes spans.
/// Spans may alias freely, since work is ordered by the bytes that it reads and writes. Disjoint
/// spans of one buffer can be used on two streams at once.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let buffer = gpu.upload(&[1, 2, 3, 4])?;
/// let (front, back) = buffer.split_at(2)?;
/// gpu.copy(&front, &back)?;
/// assert_eq!(buffer.to_vec()?, [1, 2, 1, 2]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
pub struct Span<T> {
    tracked: Arc<Tracked>,
    address: CUdeviceptr,
    /// The offset in bytes at which the resource's record tracks the first element.
    start: usize,
    len: usize,
    /// Set for a module's writable variable, whose reads are ordered as writes. Earlier launches
    /// may have written the variable although they were recorded as reads.
    always_writes: bool,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> Span<T> {
    /// # Safety
    /// `tracked` keeps `len` elements at `address` alive, and they are aligned.
    #[inline]
    pub(crate) unsafe fn whole(tracked: Arc<Tracked>, address: CUdeviceptr, len: usize) -> Self {
        Self { tracked, address, start: 0, len, always_writes: false, element: PhantomData }
    }

    /// # Safety
    /// As for [`whole`](Self::whole), where `module` holds several such variables.
    pub(crate) unsafe fn variable(
        module: Arc<Tracked>,
        address: CUdeviceptr,
        len: usize,
        always_writes: bool,
    ) -> Self {
        // SAFETY: by this function's contract.
        Self {
            start: address as usize,
            always_writes,
            ..unsafe { Self::whole(module, address, len) }
        }
    }

    /// Takes ownership of memory that other code allocated with `cuMemAlloc`.
    ///
    /// # Safety
    /// `address` starts such an allocation in `context`, of at least `len` initialised elements. No
    /// work on it is pending, and nothing else will use or free it.
    ///
    /// # Errors
    /// If the size overflows or the address is misaligned. The memory is then still yours.
    pub unsafe fn from_raw(context: &Context, address: CUdeviceptr, len: usize) -> Result<Self> {
        check_foreign::<T>(address, len)?;
        // SAFETY: by this function's contract, and a `Handle` frees once.
        unsafe {
            let owner =
                Handle::owned(context.core(), address, |address| cu!(cuMemFree_v2(address)));
            Self::borrow_raw(context, address, len, owner)
        }
    }

    /// Uses device memory that other code owns. `keep_alive` is dropped after the last use has
    /// finished. Borrowed spans that overlap are ordered against each other, as slices of one
    /// buffer are, and against a span that was [lent](Self::lend).
    ///
    /// # Safety
    /// `address` holds `len` initialised elements that `context` can read and write for as long as
    /// `keep_alive` lives. The caller must order other code's work on those elements against the
    /// work on this span, for example by enqueuing it in [`Stream::submit`](crate::Stream::submit).
    ///
    /// # Errors
    /// If the size overflows or the address is misaligned.
    #[doc(alias = "UnownedMemory", alias = "PointerHolderBase")]
    pub unsafe fn borrow_raw(
        context: &Context,
        address: CUdeviceptr,
        len: usize,
        keep_alive: impl Any + Send + Sync,
    ) -> Result<Self> {
        // SAFETY: by this function's contract.
        unsafe { Self::foreign(context, address, len, Owner::Value(Box::new(keep_alive))) }
    }

    /// Like [`borrow_raw`](Self::borrow_raw), for an owner that frees in stream order, as the pools
    /// of CuPy and PyTorch do. When the span's last handle is dropped, `stream` is made to wait for
    /// all uses of the span, and then `keep_alive` is dropped. The host does not wait for the GPU.
    ///
    /// # Safety
    /// As for `borrow_raw`, in the context of `stream`. After `keep_alive` is dropped, the memory
    /// must stay valid and unchanged until the work submitted to `stream` by then has finished.
    ///
    /// # Errors
    /// As for `borrow_raw`.
    pub unsafe fn borrow_raw_in_order(
        stream: &Stream,
        address: CUdeviceptr,
        len: usize,
        keep_alive: impl Any + Send + Sync,
    ) -> Result<Self> {
        let owner = Owner::InOrder(stream.clone(), Box::new(keep_alive));
        // SAFETY: by this function's contract.
        unsafe { Self::foreign(stream.context(), address, len, owner) }
    }

    /// # Safety
    /// `address` holds `len` initialised elements, which `owner` keeps for all work on them.
    unsafe fn foreign(
        context: &Context,
        address: CUdeviceptr,
        len: usize,
        owner: Owner,
    ) -> Result<Self> {
        check_foreign::<T>(address, len)?;
        let tracked = Tracked::borrowed(context.core(), owner, address, len * size_of::<T>());
        // SAFETY: by this function's contract.
        Ok(unsafe { Self::whole(tracked, address, len) })
    }

    /// The device address of the first element, which is valid while `self` lives. Work that uses
    /// it must name the span when it is submitted.
    #[inline]
    #[doc(alias = "ptr", alias = "get_device_pointer")]
    #[doc(alias = "cuMemHostGetDevicePointer")]
    pub fn as_raw(&self) -> CUdeviceptr {
        self.address
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the span has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The size in bytes.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.len * size_of::<T>()
    }

    /// The context that the memory belongs to.
    pub fn context(&self) -> Context {
        Context::of(&self.tracked.core)
    }

    /// A read of these elements, as a kernel argument or for [`submit`](crate::Stream::submit).
    #[inline]
    pub fn read(&self) -> Access<'_> {
        Access { changes_nothing: true, ..self.access(self.always_writes) }
    }

    /// A write of these elements, which may read them too.
    #[inline]
    pub fn write(&self) -> Access<'_> {
        self.access(true)
    }

    #[inline]
    fn access(&self, write: bool) -> Access<'_> {
        Access {
            tracked: &self.tracked,
            start: self.start,
            end: self.start + self.byte_len(),
            write,
            changes_nothing: false,
            by_copy: false,
            pointer: Some(Pointer::to::<T>(self.address)),
            unless_written: None,
        }
    }

    /// The elements in `range`.
    ///
    /// # Errors
    /// If the range is backwards or ends past the last element.
    #[inline]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&before) => before as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len as u128,
        };
        ensure!(
            start <= end && end <= self.len as u128,
            InvalidArgument,
            "the range {start}..{end} does not fit in {} elements",
            self.len
        );
        Ok(self.part(start as usize * size_of::<T>(), (end - start) as usize))
    }

    /// The elements before `middle`, and the rest.
    ///
    /// # Errors
    /// If `middle` is past the end.
    pub fn split_at(&self, middle: usize) -> Result<(Self, Self)> {
        Ok((self.slice(..middle)?, self.slice(middle..)?))
    }

    /// Consecutive spans of `len` elements; the last may be shorter.
    ///
    /// # Errors
    /// If `len` is 0.
    pub fn chunks(&self, len: usize) -> Result<impl ExactSizeIterator<Item = Self> + use<T>> {
        ensure!(len > 0, InvalidArgument, "a chunk needs at least one element");
        let whole = self.clone();
        let starts = (0..self.len).step_by(len);
        Ok(starts.map(move |start| whole.part(start * size_of::<T>(), len.min(whole.len - start))))
    }

    /// The same bytes as elements of another type.
    ///
    /// # Errors
    /// If the size is no multiple of `U`'s, or the address is not aligned for it.
    #[inline]
    pub fn cast<U: Pod>(&self) -> Result<Span<U>> {
        let (bytes, name) = (self.byte_len(), type_name::<U>);
        check_aligned::<U>(self.address)?;
        let len = bytes.checked_div(size_of::<U>()).filter(|len| len * size_of::<U>() == bytes);
        let len = len.ok_or_else(|| {
            error!(InvalidArgument, "{bytes} bytes are not a whole number of {}", name())
        })?;
        Ok(self.part(0, len))
    }

    /// The same memory as bytes.
    #[inline]
    pub fn bytes(&self) -> Span<u8> {
        self.part(0, self.byte_len())
    }

    /// A part of the span, at a byte offset. The caller must keep it inside `self`, and aligned.
    #[inline]
    fn part<U>(&self, offset: usize, len: usize) -> Span<U> {
        Span {
            tracked: Arc::clone(&self.tracked),
            address: self.address + offset as u64,
            start: self.start + offset,
            len,
            always_writes: self.always_writes,
            element: PhantomData,
        }
    }

    /// Whether the two spans have a byte in common.
    #[inline]
    pub fn overlaps<U: Pod>(&self, other: &Span<U>) -> bool {
        let end =
            (self.address + self.byte_len() as u64).min(other.address + other.byte_len() as u64);
        self.address.max(other.address) < end
    }

    /// Whether no other span, buffer or graph holds the allocation, and a write on `stream` would
    /// not have to wait for another stream. If so, the memory can be reused on `stream`, which is
    /// quicker than allocating.
    #[inline]
    pub fn is_private_to(&self, stream: &crate::Stream) -> bool {
        Arc::strong_count(&self.tracked) == 1
            && !crate::driver::forked()
            && self.tracked.is_only_on(stream.timeline())
    }

    /// How many times a submission or a host guard has named any part of the allocation as written.
    /// While the count stays the same, so do the contents, unless a guard for writing is still
    /// alive. To track these elements alone, use [`Access::watch`].
    #[inline]
    pub fn write_count(&self) -> u64 {
        self.tracked.write_count()
    }

    #[inline]
    pub(crate) fn tracked(&self) -> &Arc<Tracked> {
        &self.tracked
    }
}

fn check_foreign<T>(address: CUdeviceptr, len: usize) -> Result<()> {
    let fits = address.checked_add(bytes_of::<T>(len)? as u64).is_some();
    ensure!(fits, InvalidArgument, "{len} elements at {address:#x} overflow the address space");
    check_aligned::<T>(address)
}

#[inline]
fn check_aligned<T>(address: CUdeviceptr) -> Result<()> {
    ensure!(
        address.is_multiple_of(align_of::<T>() as u64),
        InvalidArgument,
        "the address {address:#x} is not aligned to the {} bytes that {} needs",
        align_of::<T>(),
        type_name::<T>()
    );
    Ok(())
}

impl<T> Clone for Span<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self { tracked: Arc::clone(&self.tracked), ..*self }
    }
}

impl<T> fmt::Debug for Span<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}] at {:#x}", type_name::<T>(), self.len, self.address)
    }
}
