//! Views whose element type is known only at run time, since one product mixes up to five.

use std::fmt;

use cuda_sys::v12_9::cublas::cudaDataType as Data;

use crate::blas::handle::Operand;
use crate::blas::layout::Layout;
use crate::blas::{Matrix, MatrixElement};
use crate::{Access, Span};

/// An element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Type {
    pub(super) data: Data,
    pub(super) size: usize,
    name: &'static str,
}

impl Type {
    pub(super) const fn of<T: MatrixElement>() -> Self {
        Self { data: T::DATA, size: size_of::<T>(), name: T::NAME }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A span of any element type.
pub(super) trait AnySpan: fmt::Debug + Sync {
    fn bytes(&self) -> Span<u8>;
    fn address(&self) -> u64;
    fn access(&self, written: bool) -> Access<'_>;
}

impl<T: MatrixElement> AnySpan for Span<T> {
    fn bytes(&self) -> Span<u8> {
        Span::bytes(self)
    }

    fn address(&self) -> u64 {
        self.as_raw()
    }

    fn access(&self, written: bool) -> Access<'_> {
        if written { self.write() } else { self.read() }
    }
}

/// A [`Matrix`] of any element type. Products take only real types, so it is never conjugated.
#[derive(Clone, Copy, Debug)]
pub(super) struct AnyMatrix<'a> {
    pub(super) span: &'a dyn AnySpan,
    pub(super) layout: Layout,
    pub(super) element: Type,
}

impl<'a, T: MatrixElement> From<Matrix<'a, T>> for AnyMatrix<'a> {
    fn from(matrix: Matrix<'a, T>) -> Self {
        Self { span: matrix.span, layout: matrix.layout, element: Type::of::<T>() }
    }
}

impl<'a> AnyMatrix<'a> {
    /// All of `span`, as one row.
    pub(super) fn row<T: MatrixElement>(span: &'a Span<T>) -> Self {
        Self { span, layout: Layout::packed(1, span.len(), true), element: Type::of::<T>() }
    }

    /// The length of a [`row`](Self::row).
    pub(super) fn len(self) -> usize {
        self.layout.columns
    }

    pub(super) fn shape(self) -> [usize; 2] {
        [self.layout.rows, self.layout.columns]
    }

    pub(super) fn t(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// The same elements as a view in the given order, if there is such a view.
    pub(super) fn in_order(self, row_major: bool) -> Option<Self> {
        let is_already = self.layout.row_major == row_major;
        Some(Self {
            layout: if is_already { self.layout } else { self.layout.reordered()? },
            ..self
        })
    }

    pub(super) fn address(self) -> u64 {
        self.span.address() + (self.layout.offset * self.element.size) as u64
    }

    /// The greatest power of two up to `most` that divides its address and its steps, in bytes.
    pub(super) fn alignment(self, most: usize) -> usize {
        let steps = (self.layout.lead | self.layout.stride).wrapping_mul(self.element.size);
        1 << (self.address() as usize | steps | most).trailing_zeros()
    }

    pub(super) fn is_same_as(self, other: Self) -> bool {
        let place = |it: Self| (it.address(), Layout { offset: 0, ..it.layout }, it.element);
        place(self) == place(other)
    }

    pub(super) fn read(self) -> Operand<'a> {
        self.operand(false)
    }

    pub(super) fn write(self) -> Operand<'a> {
        self.operand(true)
    }

    fn operand(self, written: bool) -> Operand<'a> {
        let Self { span, layout, element } = self;
        Operand::at(span.access(written), span.address(), layout, element.size, written)
    }
}
