//! An array without its element type in the signature, and without a stream.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use cuda_safe::{Access, Result, Span, Stream};

use super::storage::{Claim, Storage};
use crate::DType;
use crate::error::{ensure, invalid};
use crate::kernel::Pointer;
use crate::layout::{Layout, checked_len};

/// Invariant: the layout's own invariants hold for this storage, and the elements are aligned.
pub(crate) struct View {
    pub(crate) storage: Arc<Storage>,
    pub(crate) layout: Layout,
    pub(crate) dtype: DType,
    pub(crate) writable: bool,
}

impl Clone for View {
    #[inline]
    fn clone(&self) -> Self {
        self.with(self.layout.clone())
    }
}

impl View {
    /// A new row-major array.
    ///
    /// # Safety
    /// Each element must be written before it is read.
    #[inline]
    pub(crate) unsafe fn uninit(stream: &Stream, dtype: DType, shape: &[usize]) -> Result<Self> {
        let bytes = checked_len(shape)?.checked_mul(dtype.size());
        let bytes =
            bytes.ok_or_else(|| invalid!("the size of shape {shape:?} of {dtype} overflows"))?;
        // SAFETY: the caller promises to write each element before it is read.
        let storage = unsafe { super::spares::storage(stream, bytes) }?;
        Ok(Self { storage, layout: Layout::contiguous(shape), dtype, writable: true })
    }

    /// A stand-in for a new row-major array, for planning only. Its address differs from that of
    /// every other array.
    ///
    /// # Safety
    /// The view has no memory, so it must never reach a kernel or the user.
    pub(crate) unsafe fn placeholder(
        stream: &Stream,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self> {
        let storage = Storage::new(stream.zeros(0)?.into_span(), false);
        // No real address has the top bit set, and the `Storage`'s own address tells placeholders
        // apart.
        let offset = 1 << 63 | (Arc::as_ptr(&storage) as usize) << 8;
        Ok(Self {
            storage,
            layout: Layout { offset, ..Layout::contiguous(shape) },
            dtype,
            writable: false,
        })
    }

    pub(crate) fn zeros(stream: &Stream, dtype: DType, shape: &[usize]) -> Result<Self> {
        // SAFETY: the fill writes every element.
        let view = unsafe { Self::uninit(stream, dtype, shape) }?;
        stream.fill(&view.storage.span, 0).map(|()| view)
    }

    /// Checks `layout` against `span`, and makes a view of them. `span` must be aligned for
    /// `dtype`.
    pub(crate) fn checked(span: Span<u8>, dtype: DType, layout: Layout) -> Result<Self> {
        let Layout { offset, shape, strides } = &layout;
        ensure!(
            shape.len() == strides.len(),
            "shape {shape:?} and strides {strides:?} differ in length"
        );
        if checked_len(shape)? > 0 {
            let reach = |sign: i128| {
                let steps = layout
                    .axes()
                    .map(|(size, stride)| ((size - 1) as i128 * stride as i128 * sign).max(0));
                steps.fold(0, i128::saturating_add).saturating_mul(dtype.size() as i128)
            };
            let room_above = span.len() as i128 - *offset as i128 - dtype.size() as i128;
            ensure!(
                reach(-1) <= *offset as i128 && reach(1) <= room_above,
                "shape {shape:?} with strides {strides:?} from element {} does not fit in {} elements",
                offset / dtype.size(),
                span.len() / dtype.size()
            );
        }
        // An empty layout can have any strides, so replace them before later arithmetic overflows.
        let layout = if layout.len() == 0 { Layout::contiguous(shape) } else { layout };
        Ok(Self {
            storage: Storage::new(span, true),
            writable: !layout.may_repeat(),
            layout,
            dtype,
        })
    }

    /// Another view of the storage, by a layout that was derived from this one's.
    #[inline]
    pub(crate) fn with(&self, layout: Layout) -> Self {
        Self { storage: Arc::clone(&self.storage), layout, ..*self }
    }

    #[inline]
    pub(crate) fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    #[inline]
    pub(crate) fn address(&self) -> u64 {
        self.storage.span.as_raw().wrapping_add(self.layout.offset as u64)
    }

    #[inline]
    pub(crate) fn bounds(&self) -> Range<usize> {
        self.layout.bounds(self.dtype.size())
    }

    /// The address, the length and the stride of a vector, or of all elements of a row-major array.
    #[inline]
    pub(crate) fn as_table(&self) -> [u64; 3] {
        let stride = if let [stride] = self.layout.strides[..] { stride } else { 1 };
        [self.address(), self.layout.len() as u64, stride as u64]
    }

    /// The bytes from its lowest element to its highest.
    pub(crate) fn span(&self) -> Result<Span<u8>> {
        self.storage.span.slice(self.bounds())
    }

    #[inline]
    pub(crate) fn read(&self) -> Access<'_> {
        self.storage.read(self.bounds())
    }

    /// A write access that does not warn the expressions that read the view.
    #[inline]
    pub(crate) fn write(&self) -> Access<'_> {
        self.storage.span.write().within(self.bounds()).expect("a view is inside its storage")
    }

    #[inline]
    pub(crate) fn claim(&self) -> Claim {
        self.storage.claim(self.bounds())
    }

    /// Whether the bounds of the two views overlap, even if their storages differ.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        let addresses = |view: &Self| {
            let (base, bounds) = (view.storage.span.as_raw(), view.bounds());
            base + bounds.start as u64..base + bounds.end as u64
        };
        let (a, b) = (addresses(self), addresses(other));
        a.start.max(b.start) < a.end.min(b.end)
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        ensure!(
            self.writable,
            "the view of shape {:?} is read-only, as broadcasts and windows are: write to a copy",
            self.shape()
        );
        Ok(())
    }
}

impl View {
    /// An argument for a kernel that reads the view.
    pub(crate) fn pointer(&self) -> Pointer<'_> {
        Pointer::new(self.address(), self.read())
    }

    /// An argument for a kernel that writes the view. No live expression may read the view.
    pub(crate) fn pointer_mut(&self) -> Pointer<'_> {
        Pointer::new(self.address(), self.write())
    }
}
