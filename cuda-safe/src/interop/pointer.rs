//! What the driver knows of an address.

use std::ops::Range;

use crate::driver::cu;
use crate::driver::sys::{CUdeviceptr, CUmemorytype, CUpointer_attribute};
use crate::{Context, Device, Result};

/// Where memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// On a GPU.
    Device,
    /// On the host, pinned or registered.
    Pinned,
    /// Managed memory, which migrates to the processor that uses it.
    Managed,
}

/// What [`Context::pointer_info`] tells of an address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PointerInfo {
    /// Where the memory is.
    pub kind: MemoryKind,
    /// The GPU that the memory is on, or for which it was allocated or registered.
    pub device: Device,
    /// The range of the driver's allocation that contains the address. One allocation may hold
    /// several buffers.
    pub allocation: Range<CUdeviceptr>,
}

/// Attributes of an address. Those that the driver does not know are 0.
pub(super) fn attributes<const N: usize>(
    context: &Context,
    address: CUdeviceptr,
    mut names: [CUpointer_attribute; N],
) -> Result<[u64; N]> {
    // A narrower value fills the low bytes, since every host that CUDA runs on is little-endian.
    let mut values = [0u64; N];
    let mut places = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
    // SAFETY: both lists have `N` items, and this crate asks for nothing wider than 64 bits.
    context.with_current(|| unsafe {
        cu!(cuPointerGetAttributes(N as u32, names.as_mut_ptr(), places.as_mut_ptr(), address))
    })?;
    Ok(values)
}

impl Context {
    /// Describes the memory at `address`, or returns `None` if CUDA does not know the address, as
    /// with that of a `Vec`. Use it to check another library's pointer before
    /// [borrowing](crate::Span::borrow_raw) the memory.
    ///
    /// # Errors
    /// If the context is lost.
    #[doc(alias = "cuPointerGetAttributes", alias = "pointerGetAttributes")]
    pub fn pointer_info(&self, address: CUdeviceptr) -> Result<Option<PointerInfo>> {
        use CUpointer_attribute as A;
        let names = [
            A::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            A::CU_POINTER_ATTRIBUTE_IS_MANAGED,
            A::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            A::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            A::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let [memory, is_managed, ordinal, start, size] = attributes(self, address, names)?;
        let kind = match CUmemorytype(memory as u32) {
            CUmemorytype(0) => return Ok(None),
            _ if is_managed != 0 => MemoryKind::Managed,
            CUmemorytype::CU_MEMORYTYPE_HOST => MemoryKind::Pinned,
            _ => MemoryKind::Device,
        };
        let device = Device::get(ordinal as usize)?;
        Ok(Some(PointerInfo { kind, device, allocation: start..start + size }))
    }
}
