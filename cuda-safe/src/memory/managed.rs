//! Memory that the driver moves between the host and the GPUs on demand.

use std::ops::Deref;

use bytemuck::Pod;

use super::bytes_of;
use crate::driver::sys::{CUdevice, CUmem_advise, CUmemAttach_flags};
use crate::driver::{cu, cu_get};
use crate::error::{Bytes, ensure};
use crate::handle::Handle;
use crate::order::{Owner, scope};
use crate::{Context, Device, DeviceAttribute, HostBuffer, HostMut, HostRef, Result, Span, Stream};

/// Unified memory: its pages move to whichever processor touches them.
///
/// The buffer dereferences to its [`Span`]. The host reaches the elements through a guard, as with
/// a [`HostBuffer`].
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let mut managed = gpu.context().managed::<u32>(3)?;
/// gpu.fill(&managed, 7)?;
/// managed.host_mut()?[0] = 1; // waits for the fill
/// assert_eq!(*managed.host()?, [1, 7, 7]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// The buffer is not `Clone`. Calling `clone` would only clone its span and share the memory, so
/// the compiler warns about the call:
///
/// ```compile_fail
/// #![deny(deprecated)]
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let copy = gpu.context().managed::<u32>(3)?.clone();
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias = "ManagedAllocation", alias = "unified")]
pub struct ManagedBuffer<T>(HostBuffer<T>);

/// A place where managed pages can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// The host's memory.
    Host,
    /// A GPU's memory.
    Device(Device),
}

impl Location {
    fn raw(self) -> CUdevice {
        match self {
            Self::Host => cuda_sys::handles::CU_DEVICE_CPU,
            Self::Device(device) => device.as_raw(),
        }
    }
}

/// A hint about how managed memory will be used. It changes speed, never results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "CUmem_advise")]
pub enum Advice {
    /// Whether each reader keeps a copy, which makes writes costly.
    ReadMostly(bool),
    /// Where the pages should stay, if anywhere.
    PreferredLocation(Option<Location>),
    /// Whether a processor keeps the pages mapped, and reads them where they are.
    AccessedBy(Location, bool),
}

impl Advice {
    fn raw(self) -> (CUmem_advise, Location) {
        use CUmem_advise as A;
        match self {
            Self::ReadMostly(true) => (A::CU_MEM_ADVISE_SET_READ_MOSTLY, Location::Host),
            Self::ReadMostly(false) => (A::CU_MEM_ADVISE_UNSET_READ_MOSTLY, Location::Host),
            Self::PreferredLocation(Some(at)) => (A::CU_MEM_ADVISE_SET_PREFERRED_LOCATION, at),
            Self::PreferredLocation(None) => {
                (A::CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, Location::Host)
            }
            Self::AccessedBy(by, true) => (A::CU_MEM_ADVISE_SET_ACCESSED_BY, by),
            Self::AccessedBy(by, false) => (A::CU_MEM_ADVISE_UNSET_ACCESSED_BY, by),
        }
    }
}

/// The size of the host's physical memory, on the systems that have managed memory.
fn host_memory() -> Option<usize> {
    #[cfg(unix)]
    {
        // SAFETY: `sysconf` only reads.
        let ask = |name| usize::try_from(unsafe { libc::sysconf(name) }).ok();
        ask(libc::_SC_PHYS_PAGES)?.checked_mul(ask(libc::_SC_PAGESIZE)?)
    }
    #[cfg(not(unix))]
    None
}

impl Context {
    /// Managed memory, filled with zeros.
    ///
    /// # Errors
    /// If the size overflows or is more than the host's memory. On Windows, WSL and some Jetson
    /// boards the call always fails, because there the host crashes if it touches managed memory
    /// while any kernel runs.
    #[doc(alias = "cuMemAllocManaged", alias = "managed_empty", alias = "malloc_managed")]
    pub fn managed<T: Pod>(&self, len: usize) -> Result<ManagedBuffer<T>> {
        let bytes = bytes_of::<T>(len)?;
        self.device().require(DeviceAttribute::ConcurrentManagedAccess, "managed memory")?;
        if bytes == 0 {
            return HostBuffer::empty(self, len).map(ManagedBuffer);
        }
        // The driver would overcommit, and the system would kill the process while it zeroes the
        // pages.
        let most = host_memory().unwrap_or(usize::MAX);
        ensure!(
            bytes <= most,
            OutOfMemory,
            "cannot allocate {} of managed memory: the host has {}",
            Bytes(bytes),
            Bytes(most)
        );
        let _bound = self.core().bind()?;
        let flags = CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL.0;
        // SAFETY: the allocation is new, aligned and large enough; the host sees it at the same
        // address, zeros are a valid `T`, and a `Handle` frees once.
        unsafe {
            let address = self.allocating(bytes, || cu_get!(cuMemAllocManaged(_, bytes, flags)))?;
            let owner = Handle::owned(self.core(), address, |address| cu!(cuMemFree_v2(address)));
            let first = std::ptr::with_exposed_provenance_mut::<T>(address as usize);
            first.write_bytes(0, len);
            Ok(ManagedBuffer(HostBuffer::new(
                self,
                first,
                address,
                len,
                Owner::Value(Box::new(owner)),
            )))
        }
    }

    /// Tells the driver how `span`, all or part of a [`ManagedBuffer`], will be used.
    ///
    /// # Errors
    /// If the span is not managed memory.
    #[doc(alias = "cuMemAdvise", alias = "memAdvise")]
    pub fn advise<T: Pod>(&self, span: &Span<T>, advice: Advice) -> Result<()> {
        if span.byte_len() == 0 {
            return Ok(());
        }
        let (advice, at) = advice.raw();
        // SAFETY: the span is alive, and the driver refuses memory that is not managed.
        self.with_current(|| unsafe {
            cu!(cuMemAdvise(span.as_raw(), span.byte_len(), advice, at.raw()))
        })
        .map_err(|error| error.during("advice, which is for managed memory"))
    }
}

impl Stream {
    /// Moves the pages of `span`, all or part of a [`ManagedBuffer`], ahead of their use.
    ///
    /// # Errors
    /// If the span is not managed memory, or inside a capture.
    #[doc(alias = "cuMemPrefetchAsync", alias = "memPrefetchAsync")]
    pub fn prefetch<T: Pod>(&self, span: &Span<T>, to: Location) -> Result<()> {
        scope::check_not_capturing("a prefetch")?;
        if span.byte_len() == 0 {
            return Ok(());
        }
        // SAFETY: the span is named, and the driver refuses memory that is not managed.
        self.submit(&[span.read()], |stream| unsafe {
            cu!(cuMemPrefetchAsync(span.as_raw(), span.byte_len(), to.raw(), stream))
                .map_err(|error| error.during("a prefetch, which is for managed memory"))
        })
    }
}

impl<T: Pod> ManagedBuffer<T> {
    /// As [`HostBuffer::host`].
    ///
    /// # Errors
    /// As for that method.
    pub fn host(&self) -> Result<HostRef<'_, T>> {
        self.0.host()
    }

    /// As [`HostBuffer::host_mut`].
    ///
    /// # Errors
    /// As for that method.
    pub fn host_mut(&mut self) -> Result<HostMut<'_, T>> {
        self.0.host_mut()
    }

    /// As [`HostBuffer::to_vec`].
    ///
    /// # Errors
    /// As for that method.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.0.to_vec()
    }

    /// Another handle to the same memory, for the GPU's use.
    pub fn span(&self) -> Span<T> {
        self.0.span()
    }

    // Without this, `buffer.clone()` would silently find `Span::clone`, and alias.
    #[doc(hidden)]
    #[deprecated = "this aliases the buffer: use `to_vec` to copy it, or `span` to share it"]
    #[expect(clippy::should_implement_trait)]
    pub fn clone(&self) -> Span<T> {
        self.span()
    }
}

impl<T> Deref for ManagedBuffer<T> {
    type Target = Span<T>;

    fn deref(&self) -> &Span<T> {
        &self.0
    }
}
