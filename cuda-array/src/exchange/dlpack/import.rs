//! Arrays over other libraries' tensors.

#![allow(unsafe_code)]

use cuda_safe::{Result, Span, Stream};

use super::Tensor;
use super::abi::{self, Description};
use crate::error::{ensure, invalid};
use crate::exchange::foreign::Foreign;
use crate::layout::{Layout, Shape, checked_len};
use crate::{Array, Element, MAX_RANK};

impl<T: Element> Array<T> {
    /// An array over another library's tensor, without a copy. The array is read-only if the tensor
    /// says so, or if its strides may reach an element twice.
    ///
    /// The deleter is called once the array and its views are gone and all work on them has
    /// finished. That happens in the last drop, or else in a later synchronisation, on whichever
    /// thread runs it.
    ///
    /// # Safety
    /// The tensor must describe live, initialised memory that the context of `stream` can reach.
    /// The producer must have ordered its work so far before `stream`, as `__dlpack__` does when it
    /// is given [`stream_number`](super::stream_number). Later work on the memory must be ordered
    /// against this array's, unless it goes through an array that imported or exported the memory.
    /// If the tensor is read-only, nothing may be written through a span of the array.
    ///
    /// # Errors
    /// If the elements are of another type or misaligned, the tensor is on another device, or its
    /// shape is not a valid one. The deleter is called all the same.
    #[doc(alias = "fromDlpack")]
    pub unsafe fn from_dlpack(stream: &Stream, tensor: Tensor) -> Result<Self> {
        // SAFETY: `import` has the same contract as this function.
        unsafe { import(stream, tensor) }.map_err(|error| error.during("from_dlpack"))
    }
}

/// # Safety
/// As for [`Array::from_dlpack`].
unsafe fn import<T: Element>(stream: &Stream, tensor: Tensor) -> Result<Array<T>> {
    let (dtype, device) = (tensor.dtype()?, tensor.device()?);
    ensure!(dtype == T::DTYPE, "the tensor holds {dtype}, not {}", T::DTYPE);
    ensure!(
        device == stream.device() || tensor.description().device_type == abi::CUDA_MANAGED,
        "the tensor is on {device}, but the stream is on {}",
        stream.device()
    );
    // SAFETY: the span covers the tensor's elements from the lowest to the highest. The caller
    // vouches for that memory, and the span owns the tensor, which keeps the memory alive.
    tensor.elements()?.into_array(stream, |address, len| unsafe {
        Span::borrow_raw(stream.context(), address, len, tensor)
    })
}

impl Tensor {
    pub(in crate::exchange) fn elements(&self) -> Result<Foreign> {
        let (dtype, Description { data, byte_offset, .. }) = (self.dtype()?, self.description());
        let first = if data.is_null() { 0 } else { (data as u64).saturating_add(byte_offset) };
        let layout = layout_of(self, dtype.size())?;
        Ok(Foreign { first, dtype, layout, is_read_only: self.is_read_only() })
    }
}

/// The tensor's shape and strides. The layout's offset means nothing.
fn layout_of(tensor: &Tensor, element_size: usize) -> Result<Layout> {
    let Description { ndim, shape, strides, .. } = tensor.description();
    ensure!((0..=MAX_RANK as i32).contains(&ndim), "{ndim} axes are not 0 to {MAX_RANK}");
    ensure!(ndim == 0 || !shape.is_null(), "the shape is a null pointer");
    // SAFETY: in a valid tensor, each list that is not null has `ndim` numbers.
    let read = |list: *const i64| (0..ndim as usize).map(move |axis| unsafe { *list.add(axis) });
    let sizes: Result<Shape, _> = read(shape).map(usize::try_from).collect();
    let sizes =
        sizes.map_err(|_| invalid!("shape {:?} is negative", read(shape).collect::<Vec<_>>()))?;
    let is_empty = checked_len(&sizes)? == 0;
    let mut layout = Layout::contiguous(&sizes);
    if !strides.is_null() && !is_empty {
        // CuPy divides a negative stride in bytes as if it were unsigned. Going back through bytes,
        // which wrap as addresses do, restores the sign.
        let size = element_size as isize;
        layout.strides =
            read(strides).map(|step| (step as isize).wrapping_mul(size) / size).collect();
    }
    Ok(layout)
}
