//! Host memory that the GPU can reach: pinned by the driver, or registered from a `Vec`.

use std::ffi::c_void;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;

use bytemuck::Pod;

use super::pinned_cache::Pinned;
use super::{bytes_of, room_for};
use crate::driver::sys::{
    CU_MEMHOSTALLOC_WRITECOMBINED, CU_MEMHOSTREGISTER_DEVICEMAP, CU_MEMHOSTREGISTER_PORTABLE,
    CUdeviceptr,
};
use crate::driver::{cu, cu_get};
use crate::error::Bytes;
use crate::handle::{KeepAlive, Raw};
use crate::order::{Owner, Reach, Tracked, scope};
use crate::{Context, DeviceAttribute, HostMut, HostRef, Result, Span};

/// Page-locked host memory. [`Stream::copy`](crate::Stream::copy) moves it at the bus's full speed
/// without waiting, and kernels of any context can take it as an argument.
///
/// The buffer dereferences to its [`Span`]. The host reaches the elements through a guard, from
/// [`host`](Self::host) or [`host_mut`](Self::host_mut), which first waits for conflicting work.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let mut host = gpu.context().pinned::<u32>(3)?;
/// host.host_mut()?.copy_from_slice(&[1, 2, 3]);
/// let device = gpu.zeros(3)?;
/// gpu.copy(&host, &device)?;
/// host.host_mut()?.fill(0); // waits for the copy
/// assert_eq!(device.to_vec()?, [1, 2, 3]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// A guard cannot outlive its buffer:
///
/// ```compile_fail,E0505
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let host = gpu.context().pinned::<u32>(3)?;
/// let elements = host.host()?;
/// drop(host);
/// assert_eq!(elements[0], 0);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// The elements cannot be reached without a guard:
///
/// ```compile_fail,E0608
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let host = gpu.context().pinned::<u32>(3)?;
/// assert_eq!(host[0], 0);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// The buffer is not `Clone`. Calling `clone` would only clone its span and share the memory, so
/// the compiler warns about the call:
///
/// ```compile_fail
/// #![deny(deprecated)]
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let copy = gpu.context().pinned::<u32>(3)?.clone();
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[doc(alias = "pagelocked", alias = "pinned", alias = "cuMemFreeHost")]
#[doc(alias = "cuMemHostUnregister")]
pub struct HostBuffer<T> {
    span: Span<T>,
    first: Raw<NonNull<T>>,
}

/// Host memory. Each method returns an error if the size overflows, or if the system will not
/// page-lock that much.
impl Context {
    /// Pinned memory, filled with zeros. Dropped buffers are kept for reuse, up to 2 GiB.
    #[doc(alias = "cuMemHostAlloc", alias = "pagelocked_empty", alias = "empty_pinned")]
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<HostBuffer<T>> {
        HostBuffer::pin(self, len, 0)
    }

    /// Pinned memory that holds a copy of `host`.
    pub fn pinned_from<T: Pod>(&self, host: &[T]) -> Result<HostBuffer<T>> {
        let buffer = self.pinned::<T>(host.len())?;
        // SAFETY: the buffer is new, and of that length.
        unsafe { buffer.first.get().as_ptr().copy_from_nonoverlapping(host.as_ptr(), host.len()) };
        Ok(buffer)
    }

    /// Pinned, write-combined memory, filled with zeros. It bypasses the CPU's caches, so it is
    /// quicker to upload on some machines, and very slow for the host to read.
    pub fn write_combined<T: Pod>(&self, len: usize) -> Result<HostBuffer<T>> {
        HostBuffer::pin(self, len, CU_MEMHOSTALLOC_WRITECOMBINED)
    }

    /// Pins the elements of `host` in place, and takes ownership of them. `host` is left empty on
    /// success, and untouched after an error.
    #[doc(alias = "cuMemHostRegister", alias = "register_host_memory", alias = "host_pin")]
    pub fn register<T: Pod + Send + Sync>(&self, host: &mut Vec<T>) -> Result<HostBuffer<T>> {
        let (first, len) = (host.as_mut_ptr(), host.len());
        if size_of_val(&host[..]) == 0 {
            return self.pinned(len).inspect(|_| host.clear());
        }
        // SAFETY: the `Vec` holds those elements, and moving a `Vec` does not move its elements.
        unsafe { Registration::buffer(self, first, len, || Box::new(std::mem::take(host))) }
    }
}

/// # Safety
/// The context is bound.
pub(super) unsafe fn device_address(host: *mut c_void) -> Result<CUdeviceptr> {
    // SAFETY: by this function's contract, and only a local is written.
    unsafe { cu_get!(cuMemHostGetDevicePointer_v2(_, host, 0)) }
}

/// Memory that was pinned in place. The buffer's record drops the registration after the last use,
/// with the context bound.
pub(super) struct Registration {
    first: Raw<*mut c_void>,
    owner: ManuallyDrop<KeepAlive>,
}

impl Registration {
    /// Pins the elements, and calls `take_owner` only if pinning succeeds.
    ///
    /// # Safety
    /// There are `len` elements at `first`, and their total size is not zero. They stay there as
    /// long as the owner lives, and nothing else accesses them.
    pub(super) unsafe fn buffer<T: Pod>(
        context: &Context,
        first: *mut T,
        len: usize,
        take_owner: impl FnOnce() -> KeepAlive,
    ) -> Result<HostBuffer<T>> {
        context
            .device()
            .require(DeviceAttribute::HostRegisterSupported, "registering host memory")?;
        let (_bound, bytes) = (context.core().bind()?, len * size_of::<T>());
        let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: by this function's contract. The owner is kept until the memory is unregistered.
        unsafe {
            cu!(cuMemHostRegister_v2(first.cast(), bytes, flags))
                .map_err(|error| error.during(format_args!("registering {}", Bytes(bytes))))?;
            let address = device_address(first.cast())
                .inspect_err(|_| drop(cu!(cuMemHostUnregister(first.cast()))))?;
            let owner =
                Self { first: Raw::new(first.cast()), owner: ManuallyDrop::new(take_owner()) };
            Ok(HostBuffer::new(context, first, address, len, Owner::Value(Box::new(owner))))
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the memory was registered, and the owner is dropped once. Pages that cannot be
        // unregistered are leaked.
        unsafe {
            if cu!(cuMemHostUnregister(self.first.get())).is_ok() {
                ManuallyDrop::drop(&mut self.owner);
            }
        }
    }
}

impl<T: Pod> HostBuffer<T> {
    /// # Safety
    /// `owner` keeps `len` initialised elements alive at `first`, which is aligned and not null.
    /// The GPU sees the elements at `address`. Nothing else accesses them.
    pub(super) unsafe fn new(
        context: &Context,
        first: *mut T,
        address: CUdeviceptr,
        len: usize,
        owner: Owner,
    ) -> Self {
        let tracked = Tracked::new(context.core(), Reach::Host, owner, len * size_of::<T>());
        // SAFETY: by this function's contract.
        unsafe {
            let first = Raw::new(NonNull::new_unchecked(first));
            Self { span: Span::whole(tracked, address, len), first }
        }
    }

    pub(super) fn into_parts(self) -> (Span<T>, NonNull<T>) {
        (self.span, self.first.get())
    }

    /// Undoes [`into_parts`](Self::into_parts).
    pub(super) fn from_parts(span: Span<T>, first: NonNull<T>) -> Self {
        Self { span, first: Raw::new(first) }
    }

    /// The host's pointer to the elements. Accesses through it are not ordered against the GPU's
    /// work.
    pub(crate) fn first(&self) -> *mut T {
        self.first.get().as_ptr()
    }

    /// A buffer of no bytes.
    pub(super) fn empty(context: &Context, len: usize) -> Result<Self> {
        crate::driver::api()?;
        // SAFETY: there are no bytes to keep alive.
        Ok(unsafe { Self::new(context, std::ptr::dangling_mut(), 0, len, Owner::Nothing) })
    }

    fn pin(context: &Context, len: usize, flags: u32) -> Result<Self> {
        let bytes = bytes_of::<T>(len)?;
        if bytes == 0 {
            return Self::empty(context, len);
        }
        scope::check_free("pinning memory")?;
        let _bound = context.core().bind()?;
        let pages = Pinned::new(context, bytes, flags)?;
        let first = pages.address();
        // SAFETY: the pages are ours, aligned and large enough, and zeros are a valid `T`.
        unsafe {
            let address = device_address(first)?;
            first.cast::<u8>().write_bytes(0, bytes);
            Ok(Self::new(context, first.cast(), address, len, Owner::Value(Box::new(pages))))
        }
    }

    fn elements(&self) -> NonNull<[T]> {
        NonNull::slice_from_raw_parts(self.first.get(), self.len())
    }

    /// Waits for the work that writes the buffer, and lends its elements.
    ///
    /// # Errors
    /// If that work failed, or inside a capture, a submission or a callback.
    pub fn host(&self) -> Result<HostRef<'_, T>> {
        let claim = self.span.tracked().claim_for_host(false)?;
        // SAFETY: the claim excludes the GPU's writes, and `&self` excludes the host's.
        Ok(unsafe { HostRef::new(self.elements(), claim) })
    }

    /// Waits for all work that uses the buffer, and lends its elements for writing.
    ///
    /// # Errors
    /// As for [`host`](Self::host).
    pub fn host_mut(&mut self) -> Result<HostMut<'_, T>> {
        let claim = self.span.tracked().claim_for_host(true)?;
        // SAFETY: the claim excludes the GPU, and `&mut self` excludes other host access.
        Ok(unsafe { HostMut::new(self.elements(), claim) })
    }

    /// Waits for the work that writes the buffer, and copies its elements.
    ///
    /// # Errors
    /// As for [`host`](Self::host), or if the host has no room for the copy.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut copy = room_for(self.len())?;
        copy.extend_from_slice(&self.host()?);
        Ok(copy)
    }

    /// Another handle to the same memory, for the GPU's use.
    pub fn span(&self) -> Span<T> {
        self.span.clone()
    }

    // Without this, `buffer.clone()` would silently find `Span::clone`, and alias.
    #[doc(hidden)]
    #[deprecated = "this aliases the buffer: use `to_vec` to copy it, or `span` to share it"]
    #[expect(clippy::should_implement_trait)]
    pub fn clone(&self) -> Span<T> {
        self.span()
    }
}

impl<T> Deref for HostBuffer<T> {
    type Target = Span<T>;

    fn deref(&self) -> &Span<T> {
        &self.span
    }
}

impl<T> fmt::Debug for HostBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostBuffer").field(&self.span).finish()
    }
}
