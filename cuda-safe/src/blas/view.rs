//! Checked views of spans as vectors, matrices and triangles.

use std::ops::Range;

use cuda_sys::v12_9::cublas::{cublasDiagType_t, cublasFillMode_t, cublasOperation_t as Op};

use super::MatrixElement;
use super::handle::Operand;
use super::layout::Layout;
use crate::error::ensure;
use crate::{Buffer, Result, Span};

/// A matrix, or a batch of equally spaced matrices, that lies within a span. Views are free to
/// make and to copy.
///
/// ```
/// use cuda_safe::blas::Matrix;
///
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let buffer = gpu.zeros::<f32>(12)?;
/// let a = Matrix::row_major(&buffer, 3, 4)?;
/// assert_eq!(a.t().block(0..2, 0..3)?.shape(), [2, 3]);
/// assert_eq!(a.diagonal()?.len(), 3);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    pub(crate) span: &'a Span<T>,
    pub(crate) layout: Layout,
    /// Never set for a real type.
    pub(crate) conjugated: bool,
}

impl<'a, T: MatrixElement> Matrix<'a, T> {
    #[inline]
    pub(super) fn checked(span: &'a Span<T>, layout: Layout) -> Result<Self> {
        Ok(Self { span, layout: layout.within(span.len())?, conjugated: false })
    }

    /// Rows that follow one another from the start of `span`, as in C and NumPy.
    ///
    /// # Errors
    /// If the span is too short.
    #[inline]
    pub fn row_major(span: &'a Span<T>, rows: usize, columns: usize) -> Result<Self> {
        Self::checked(span, Layout::packed(rows, columns, true))
    }

    /// Columns that follow one another from the start of `span`, as in Fortran.
    ///
    /// # Errors
    /// If the span is too short.
    #[inline]
    pub fn column_major(span: &'a Span<T>, rows: usize, columns: usize) -> Result<Self> {
        Self::checked(span, Layout::packed(rows, columns, false))
    }

    /// The matrix whose element `(i, j)` is at `i * steps[0] + j * steps[1]`.
    ///
    /// # Errors
    /// If the span is too short, or if the steps are neither row- nor column-major. One step must
    /// be 1, and the other at least the length of a row or column along that first step. The step
    /// of an axis of one element does not matter.
    #[inline]
    #[doc(alias = "lda")]
    pub fn strided(span: &'a Span<T>, shape: [usize; 2], steps: [usize; 2]) -> Result<Self> {
        Self::checked(span, Layout::strided(shape, steps)?)
    }

    /// A batch of `count` such matrices, each `stride` elements after the previous one. The
    /// matrices of an input may overlap.
    ///
    /// # Errors
    /// If the span is too short.
    #[inline]
    pub fn batch(self, count: usize, stride: usize) -> Result<Self> {
        Ok(Self { layout: self.layout.batched(count, stride).within(self.span.len())?, ..self })
    }

    /// The numbers of rows and of columns.
    #[inline]
    pub fn shape(self) -> [usize; 2] {
        [self.layout.rows, self.layout.columns]
    }

    /// The transpose.
    #[inline]
    #[must_use]
    pub fn t(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// The conjugate transpose, for an input.
    #[inline]
    #[must_use]
    #[doc(alias = "adjoint")]
    pub fn h(self) -> Self {
        Self { conjugated: T::IS_COMPLEX && !self.conjugated, ..self.t() }
    }

    /// Some of the rows and columns.
    ///
    /// # Errors
    /// If a range is backwards or ends outside the matrix.
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Result<Self> {
        Ok(Self { layout: self.layout.block(rows, columns)?, ..self })
    }

    /// One column. For a row, take a column of the transpose.
    ///
    /// # Errors
    /// If there is no such column, or the matrix is a batch or conjugated.
    pub fn column(self, index: usize) -> Result<Vector<'a, T>> {
        let column = self.block(0..self.layout.rows, index..index.saturating_add(1))?;
        column.vector(self.layout.rows, self.layout.steps()[0])
    }

    /// The main diagonal.
    ///
    /// # Errors
    /// If the matrix is a batch or conjugated.
    pub fn diagonal(self) -> Result<Vector<'a, T>> {
        let len = self.layout.rows.min(self.layout.columns);
        self.vector(len, self.layout.lead.saturating_add(1))
    }

    fn vector(self, len: usize, step: usize) -> Result<Vector<'a, T>> {
        self.single()?;
        ensure!(!self.conjugated, InvalidArgument, "a vector cannot be conjugated");
        let layout = Layout { offset: self.layout.offset, ..Layout::strided([len, 1], [step, 1])? };
        Self::checked(self.span, layout).map(Vector)
    }

    /// The diagonal and what lies below it.
    ///
    /// # Errors
    /// If the matrix is a batch or is not square.
    pub fn lower(self) -> Result<Triangle<'a, T>> {
        self.single()?.square()?;
        Ok(Triangle { matrix: self, lower: true, unit: false })
    }

    /// The diagonal and what lies above it.
    ///
    /// # Errors
    /// If the matrix is a batch or is not square.
    pub fn upper(self) -> Result<Triangle<'a, T>> {
        Ok(Triangle { lower: false, ..self.lower()? })
    }

    #[inline]
    pub(super) fn single(self) -> Result<Self> {
        let layout = self.layout;
        ensure!(layout.count == 1, InvalidArgument, "{layout} must be a single matrix");
        Ok(self)
    }

    /// Checks that the matrix is square, and returns its number of rows.
    pub(crate) fn square(self) -> Result<usize> {
        let layout = self.layout;
        ensure!(layout.rows == layout.columns, InvalidArgument, "{layout} is not square");
        Ok(layout.rows)
    }

    /// Checks that the matrix can be written, and has the shape of the result.
    #[inline]
    pub(crate) fn output(self, shape: [usize; 2]) -> Result<Self> {
        let (layout, [rows, columns]) = (self.layout, shape);
        ensure!(
            self.shape() == shape,
            InvalidArgument,
            "the result is {rows}x{columns}, but the output is {layout}"
        );
        ensure!(!self.conjugated, InvalidArgument, "an output cannot be conjugated");
        ensure!(layout.is_writable(), InvalidArgument, "the output {layout} overlaps itself");
        Ok(self)
    }

    /// The operation that turns the column-major matrix in memory into this view, if cuBLAS has
    /// one.
    #[inline]
    pub(super) fn op(self) -> Option<Op> {
        match (self.layout.row_major, self.conjugated) {
            (false, false) => Some(Op::CUBLAS_OP_N),
            (true, false) => Some(Op::CUBLAS_OP_T),
            (true, true) => Some(Op::CUBLAS_OP_C),
            (false, true) => None,
        }
    }

    #[inline]
    pub(crate) fn address(self) -> u64 {
        self.span.as_raw() + (self.layout.offset * size_of::<T>()) as u64
    }

    #[inline]
    pub(super) fn pointer<U>(self) -> *mut U {
        self.address() as *mut U
    }

    #[inline]
    pub(crate) fn lead(self) -> i64 {
        self.layout.lead as i64
    }

    /// The shape as cuBLAS takes it. The lengths fit in an `i64` unless the view is empty.
    #[inline]
    pub(crate) fn sizes(self) -> [i64; 2] {
        self.shape().map(|len| len as i64)
    }

    #[inline]
    pub(crate) fn read(self) -> Operand<'a> {
        Operand::new(self.span, self.layout, false)
    }

    /// A read of the view. If it has exactly the elements of `output`, the read is empty, since the
    /// output's write covers them.
    pub(super) fn read_unless(self, output: Self) -> Operand<'a> {
        let place = |m: Self| (m.address(), Layout { offset: 0, ..m.layout }, m.conjugated);
        let count = if place(self) == place(output) { 0 } else { self.layout.count };
        Operand::new(self.span, Layout { count, ..self.layout }, false)
    }

    #[inline]
    pub(crate) fn write(self) -> Operand<'a> {
        Operand::new(self.span, self.layout, true)
    }
}

/// Equally spaced elements of a span. A reference to a span or a buffer converts into one.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let buffer = gpu.zeros::<f32>(10)?;
/// let every_third = cuda_safe::blas::Vector::strided(&buffer, 4, 3)?;
/// assert_eq!(every_third.len(), 4);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
// One column in row-major order, whose `lead` is the step.
pub struct Vector<'a, T>(pub(super) Matrix<'a, T>);

impl<'a, T: MatrixElement> Vector<'a, T> {
    /// `len` elements from the start of `span`, each `step` after the last.
    ///
    /// # Errors
    /// If the span is too short, or the step is 0.
    #[doc(alias = "incx")]
    pub fn strided(span: &'a Span<T>, len: usize, step: usize) -> Result<Self> {
        ensure!(step > 0, InvalidArgument, "a vector's step must be at least 1");
        Matrix::strided(span, [len, 1], [step, 1]).map(Self)
    }

    /// The number of elements.
    #[inline]
    pub fn len(self) -> usize {
        self.0.layout.rows
    }

    /// Whether the vector has no elements.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }
}

impl<'a, T: MatrixElement> From<&'a Span<T>> for Vector<'a, T> {
    #[inline]
    fn from(span: &'a Span<T>) -> Self {
        Self(Matrix { span, layout: Layout::packed(span.len(), 1, true), conjugated: false })
    }
}

impl<'a, T: MatrixElement> From<&'a Buffer<T>> for Vector<'a, T> {
    #[inline]
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self::from(&**buffer)
    }
}

/// One triangle of a square matrix, from [`Matrix::lower`] or [`Matrix::upper`]. It stands for a
/// triangular, symmetric or Hermitian matrix, depending on the function that takes it. The other
/// triangle is ignored and left unchanged.
#[derive(Clone, Copy, Debug)]
#[doc(alias = "uplo", alias = "cublasFillMode_t")]
pub struct Triangle<'a, T> {
    pub(super) matrix: Matrix<'a, T>,
    lower: bool,
    unit: bool,
}

impl<'a, T: MatrixElement> Triangle<'a, T> {
    /// The triangular matrix with ones on its diagonal, whatever is stored there.
    #[must_use]
    pub fn unit_diagonal(self) -> Self {
        Self { unit: true, ..self }
    }

    /// The transpose.
    #[must_use]
    pub fn t(self) -> Self {
        Self { matrix: self.matrix.t(), lower: !self.lower, ..self }
    }

    /// The conjugate transpose, for an input.
    #[must_use]
    pub fn h(self) -> Self {
        Self { matrix: self.matrix.h(), ..self.t() }
    }

    /// The same symmetric or Hermitian matrix, in column-major order.
    pub(super) fn mirrored(self, hermitian: bool) -> Result<Self> {
        ensure!(!self.unit, InvalidArgument, "only a triangular matrix can have a unit diagonal");
        Ok(match (self.matrix.layout.row_major, hermitian) {
            (false, _) => self,
            (true, false) => self.t(),
            (true, true) => self.h(),
        })
    }

    /// The same triangle of a copy.
    pub(super) fn of<'b>(self, matrix: Matrix<'b, T>) -> Triangle<'b, T> {
        Triangle { matrix, lower: self.lower, unit: self.unit }
    }

    /// Which triangle this is of the column-major matrix in memory.
    pub(super) fn fill(self) -> cublasFillMode_t {
        match self.lower != self.matrix.layout.row_major {
            true => cublasFillMode_t::CUBLAS_FILL_MODE_LOWER,
            false => cublasFillMode_t::CUBLAS_FILL_MODE_UPPER,
        }
    }

    pub(super) fn diagonal(self) -> cublasDiagType_t {
        match self.unit {
            true => cublasDiagType_t::CUBLAS_DIAG_UNIT,
            false => cublasDiagType_t::CUBLAS_DIAG_NON_UNIT,
        }
    }
}

/// The shape of the product of `a` and `b`.
#[inline]
pub(super) fn product<T: MatrixElement>(a: Matrix<'_, T>, b: Matrix<'_, T>) -> Result<[usize; 2]> {
    let (a, b) = (a.layout, b.layout);
    ensure!(a.columns == b.rows, InvalidArgument, "{a} cannot be multiplied by {b}");
    Ok([a.rows, b.columns])
}

#[inline]
pub(super) fn same_shape<T: MatrixElement>(a: Matrix<'_, T>, b: Matrix<'_, T>) -> Result<()> {
    ensure!(a.shape() == b.shape(), InvalidArgument, "{} and {} differ", a.layout, b.layout);
    Ok(())
}
