//! Arrays over memory that another library describes.

use cuda_safe::{Graph, Result, Span, Stream};

use crate::error::invalid;
use crate::layout::Layout;
use crate::{Array, DType, Element};

/// Where another library says that its elements are.
pub(super) struct Foreign {
    /// The address of the element whose indices are all 0.
    pub(super) first: u64,
    pub(super) dtype: DType,
    /// Its offset means nothing.
    pub(super) layout: Layout,
    pub(super) is_read_only: bool,
}

impl Foreign {
    /// Makes the array. The caller must have checked that `T` is the right type. `borrow` gets the
    /// address of the lowest element, and the number of elements from there through the highest.
    pub(super) fn into_array<T: Element>(
        self,
        stream: &Stream,
        borrow: impl FnOnce(u64, usize) -> Result<Span<T::Stored>>,
    ) -> Result<Array<T>> {
        debug_assert_eq!(self.dtype, T::DTYPE);
        super::overdue::retry();
        let (first, Layout { shape, strides, .. }) = (self.first, &self.layout);
        let (address, offset, len) = self.extent().ok_or_else(|| {
            invalid!(
                "shape {shape:?} with strides {strides:?} at {first:#x} is outside the address space"
            )
        })?;
        let span = borrow(address, len)?;
        // Record the producer's work as a write on this stream, so that other streams wait for it.
        Graph::outside_capture(|| stream.submit(&[span.write()], |_| Ok(())))?;
        let array = Array::from_parts(stream, span, offset, shape, strides)?;
        array.parts().1.mark_as_shared();
        Ok(if self.is_read_only { array.read_only() } else { array })
    }

    /// The address of the lowest element, the number of elements from there to the first element,
    /// and the number from there through the highest.
    fn extent(&self) -> Option<(u64, usize, usize)> {
        if self.layout.len() == 0 {
            return Some((0, 0, 0));
        }
        let (mut below, mut len) = (0usize, 1usize);
        for (count, stride) in self.layout.axes() {
            let reach = (count - 1).checked_mul(stride.unsigned_abs())?;
            len = len.checked_add(reach)?;
            below += if stride < 0 { reach } else { 0 };
        }
        let lowest = self.first.checked_sub(below.checked_mul(self.dtype.size())? as u64)?;
        (self.first != 0 && self.first != u64::MAX).then_some((lowest, below, len))
    }
}
