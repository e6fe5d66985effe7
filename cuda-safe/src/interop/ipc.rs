//! Memory and events that two processes on one machine share.

use std::any::type_name;

use bytemuck::{Pod, cast};

use super::pointer::attributes;
use crate::driver::sys::{
    CUipcEventHandle, CUipcMem_flags, CUipcMemHandle, CUpointer_attribute, CUresult,
};
use crate::driver::{cu, cu_get};
use crate::error::{ensure, error};
use crate::handle::Handle;
use crate::memory::bytes_of;
use crate::order::scope;
use crate::{Buffer, Context, ErrorKind, Event, Result, Span, Stream};

const OPENING: &str = "opening an IPC handle, which must be of another process that still runs";

/// A handle with which another process can [open](Span::open_ipc) a span. Send its bytes over any
/// channel, such as a pipe or a socket.
///
/// ```no_run
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let shared = gpu.shareable::<f32>(100)?;
/// let message = shared.ipc_handle()?.to_bytes();
/// // The other process passes this to `Span::open_ipc`.
/// let handle = cuda_safe::IpcMemory::from_bytes(message);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "CUipcMemHandle", alias = "IPCMemoryHandle")]
pub struct IpcMemory {
    allocation: [u64; 8],
    offset: u64,
    bytes: u64,
}

impl IpcMemory {
    /// The handle as bytes, for sending.
    pub fn to_bytes(self) -> [u8; 80] {
        let [a, b, c, d, e, f, g, h] = self.allocation;
        cast([a, b, c, d, e, f, g, h, self.offset, self.bytes])
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: [u8; 80]) -> Self {
        let [allocation @ .., offset, bytes]: [u64; 10] = cast(bytes);
        Self { allocation, offset, bytes }
    }
}

/// A handle with which another process can [open](Event::open_ipc) an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "CUipcEventHandle")]
pub struct IpcEvent([u8; 64]);

impl IpcEvent {
    /// The handle as bytes, for sending.
    pub fn to_bytes(self) -> [u8; 64] {
        self.0
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: [u8; 64]) -> Self {
        Self(bytes)
    }
}

impl Stream {
    /// A new buffer of zeros that has an [`ipc_handle`](Span::ipc_handle). The buffer gets an
    /// allocation of its own, outside the [`Pool`](crate::Pool) and the pool's limit. The call
    /// waits until the buffer is zeroed.
    ///
    /// # Errors
    /// As for [`zeros`](Self::zeros); if the buffer would be empty; or inside a capture.
    pub fn shareable<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        scope::check_may_wait("allocating memory to share")?;
        let (context, bytes) = (self.context(), bytes_of::<T>(len)?);
        ensure!(bytes > 0, InvalidArgument, "a buffer to share cannot be empty");
        // SAFETY: the allocation is new and aligned, and is filled before anyone sees it.
        let span = context.with_current(|| unsafe {
            let address = context.allocating(bytes, || cu_get!(cuMemAlloc_v2(_, bytes)))?;
            Span::from_raw(context, address, len)
        })?;
        self.fill(&span, T::zeroed())?;
        self.synchronize()?;
        Ok(Buffer::new(self, span))
    }
}

impl<T: Pod> Span<T> {
    /// A handle with which another process can open these elements. They must be all or part of a
    /// [`shareable`](Stream::shareable) buffer, or of other memory from `cuMemAlloc`.
    ///
    /// Whoever has the handle can access the whole allocation, and any other memory that shares a 2
    /// MiB page with it.
    ///
    /// # Errors
    /// If the span is in any other kind of memory, or the system has no IPC.
    #[doc(alias = "cuIpcGetMemHandle", alias = "mem_get_ipc_handle")]
    pub fn ipc_handle(&self) -> Result<IpcMemory> {
        let (context, address) = (self.context(), self.as_raw());
        let capable = CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE;
        ensure!(
            !self.is_empty() && attributes(&context, address, [capable])? != [0],
            Unsupported,
            "{self:?} has no IPC handle: only memory from `Stream::shareable` has, where the driver \
             supports IPC"
        );
        let (mut base, mut size) = (0, 0);
        // SAFETY: the memory is alive, and only locals are written.
        let handle: CUipcMemHandle = context.with_current(|| unsafe {
            cu!(cuMemGetAddressRange_v2(&mut base, &mut size, address))?;
            cu_get!(cuIpcGetMemHandle(_, base))
        })?;
        let (offset, bytes) = (address - base, self.byte_len() as u64);
        Ok(IpcMemory { allocation: cast(handle.reserved), offset, bytes })
    }

    /// Maps another process's memory into `context`. The memory is unmapped once the span is
    /// dropped and its last use has finished.
    ///
    /// ```compile_fail,E0133
    /// # use cuda_safe::{Context, IpcMemory, Result, Span};
    /// fn open(context: &Context, handle: IpcMemory) -> Result<Span<u8>> {
    ///     Span::open_ipc(context, handle) // no type can vouch for the other process
    /// }
    /// ```
    ///
    /// # Safety
    /// `handle` came from [`ipc_handle`](Self::ipc_handle), and the exporting process keeps the
    /// memory alive until it is unmapped here. The two processes must order their work on the
    /// memory themselves, for example with an [`IpcEvent`]. If this process opens the same memory
    /// twice, it must order the work on the two spans too.
    ///
    /// # Errors
    /// If the handle is this process's own, or its bytes are not a whole number of aligned `T`.
    #[doc(alias = "cuIpcOpenMemHandle", alias = "cuIpcCloseMemHandle")]
    pub unsafe fn open_ipc(context: &Context, handle: IpcMemory) -> Result<Self> {
        let IpcMemory { allocation, offset, bytes } = handle;
        let len = (bytes as usize).checked_div(size_of::<T>());
        let len = len.filter(|len| len * size_of::<T>() == bytes as usize).ok_or_else(|| {
            error!(InvalidArgument, "{bytes} bytes are not a whole number of {}", type_name::<T>())
        })?;
        let raw = CUipcMemHandle { reserved: cast(allocation) };
        let flags = CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS.0;
        // SAFETY: by this function's contract; the range is checked, and a `Handle` closes once.
        context.with_current(|| unsafe {
            let base =
                cu_get!(cuIpcOpenMemHandle_v2(_, raw, flags)).map_err(|e| e.during(OPENING))?;
            let mapping =
                Handle::owned(context.core(), base, |base| cu!(cuIpcCloseMemHandle(base)));
            let (mut start, mut size) = (0, 0);
            cu!(cuMemGetAddressRange_v2(&mut start, &mut size, base))?;
            ensure!(
                offset.checked_add(bytes).is_some_and(|end| end <= start + size as u64 - base),
                InvalidArgument,
                "the IPC handle is damaged: it names {bytes} bytes at offset {offset} of {size}"
            );
            Self::borrow_raw(context, base + offset, len, Opened { _mapping: mapping })
        })
    }
}

/// A mapping of another process's memory. It has a type of its own because `into_raw` would take a
/// bare `Handle` for an allocation that it can give away.
struct Opened {
    _mapping: Handle<u64>,
}

impl Event {
    /// A handle with which another process can open this event.
    ///
    /// # Errors
    /// If the event was not made with [`INTERPROCESS`](crate::EventFlags::INTERPROCESS), or the
    /// system has no IPC.
    #[doc(alias = "cuIpcGetEventHandle")]
    pub fn ipc_handle(&self) -> Result<IpcEvent> {
        // SAFETY: the event is alive, and only a local is written.
        let handle: Result<CUipcEventHandle> = self
            .context()
            .with_current(|| unsafe { cu_get!(cuIpcGetEventHandle(_, self.as_raw())) });
        handle.map(|handle| IpcEvent(cast(handle.reserved))).map_err(|error| {
            if !error.is(CUresult::CUDA_ERROR_INVALID_HANDLE)
                && error.kind() != ErrorKind::InvalidArgument
            {
                return error;
            }
            let why = format!("an event needs `EventFlags::INTERPROCESS` to be shared: {error}");
            error.reworded(ErrorKind::InvalidArgument, why)
        })
    }

    /// Opens another process's event. Both processes can then record it and wait for it.
    ///
    /// # Safety
    /// `handle` came from [`ipc_handle`](Self::ipc_handle), and the exporting process keeps the
    /// event alive while it is used here.
    ///
    /// # Errors
    /// If the handle is this process's own.
    #[doc(alias = "cuIpcOpenEventHandle", alias = "from_ipc_handle")]
    pub unsafe fn open_ipc(context: &Context, handle: IpcEvent) -> Result<Self> {
        let raw = CUipcEventHandle { reserved: cast(handle.0) };
        // SAFETY: by this function's contract, and the opened event is ours to destroy.
        context.with_current(|| unsafe {
            let event = cu_get!(cuIpcOpenEventHandle(_, raw)).map_err(|e| e.during(OPENING))?;
            Ok(Self::from_raw(context, event))
        })
    }
}
