//! The matrix type, its parts and its conversions.

#![allow(unsafe_code)]

use std::fmt;
use std::sync::Arc;

use cuda_safe::{Result, Stream};

use super::entries::{Entries, Repeats};
use super::pattern::Pattern;
use crate::extend::{ensure, invalid, look_up, named, set_distinct};
use crate::{Array, Expr, Number, Operand};

/// How a [`Matrix`] is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Compressed rows, which multiply vectors quickest.
    Csr,
    /// Compressed columns.
    Csc,
    /// A row and a column for each entry, and no memory for empty rows or columns.
    Coo,
}

/// A sparse matrix on the GPU. Every method works in every [`Format`].
///
/// The stored entries are always sorted, without duplicates. The matrix owns its indices, and
/// returns only copies of them. Its [`data`](Self::data) can be written.
///
/// ```
/// # use cuda_array::{Array, sparse::{Format, Matrix}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let dense = Array::from_slice(&gpu, [2, 3], &[0.0f32, 2.0, 0.0, 3.0, 0.0, 1.0])?;
/// let a = Matrix::from_dense(&dense, Format::Csr)?;
/// assert_eq!(a.nnz(), 3);
/// assert_eq!(a.dot(Array::ones(&gpu, [3])?)?.to_vec()?, [2.0, 4.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[doc(alias = "csr_array", alias = "csc_array", alias = "coo_array", alias = "spmatrix")]
pub struct Matrix<T> {
    pub(super) pattern: Arc<Pattern>,
    /// Contiguous, with a value for each entry of the pattern.
    pub(super) data: Array<T>,
    /// Whether the pattern's lines are columns.
    pub(super) by_columns: bool,
    pub(super) is_compressed: bool,
}

/// For errors, see [the module](super#errors).
impl<T: Number> Matrix<T> {
    /// A sparse matrix that stores the non-zero elements of a dense one.
    pub fn from_dense(matrix: impl Operand<T>, format: Format) -> Result<Self> {
        named("from_dense", || {
            let matrix = Expr::of(matrix).into_array()?;
            let &[rows, columns] = matrix.shape() else {
                return Err(invalid!("shape {:?} is not a matrix", matrix.shape()));
            };
            let places = matrix.flatnonzero()?;
            let width = columns.max(1) as i64;
            let at = [(&places / width).eval()?, (&places % width).eval()?];
            let values = matrix.take(&places).eval()?;
            Entries { at, values }.assemble([rows, columns], format, Repeats::Add)
        })
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.swapped(self.pattern.size)
    }

    /// The number of stored entries, which may include zeros.
    pub fn nnz(&self) -> usize {
        self.pattern.len
    }

    /// How the matrix is stored.
    pub fn format(&self) -> Format {
        match (self.is_compressed, self.by_columns) {
            (true, false) => Format::Csr,
            (true, true) => Format::Csc,
            (false, _) => Format::Coo,
        }
    }

    /// The stream that its work goes to.
    pub fn stream(&self) -> &Stream {
        self.data.stream()
    }

    /// A view that shares the values, and whose products with dense operands go to `stream`. Work
    /// on the indices stays on the stream that the indices were made on.
    pub fn on(&self, stream: &Stream) -> Result<Self> {
        Ok(self.holding(self.data.on(stream)?))
    }

    /// The values of its entries, which can be assigned to.
    pub fn data(&self) -> &Array<T> {
        &self.data
    }

    /// A copy of the row and of the column of each entry.
    #[doc(alias = "row", alias = "col")]
    pub fn coords(&self) -> Result<[Array<i64>; 2]> {
        Ok(self.swapped(self.pattern.coordinates()?))
    }

    /// A copy of each entry's column in CSR, or its row in CSC. For COO this is an `Err`.
    pub fn indices(&self) -> Result<Array<i64>> {
        ensure!(self.is_compressed, "indices: a COO matrix has `coords` instead");
        self.pattern.indices.all().eval()
    }

    /// A copy of the offsets at which each row starts in CSR, or each column in CSC, followed by
    /// the number of entries. For COO this is an `Err`.
    pub fn indptr(&self) -> Result<Array<i64>> {
        ensure!(self.is_compressed, "indptr: a COO matrix has `coords` instead");
        self.pattern.pointers()?.all().eval()
    }

    /// A matrix with the same structure, and a copy of `data` as its values. Pass an expression of
    /// [`data`](Self::data) to apply any function to the stored entries.
    pub fn with_data<U: Number>(&self, data: impl Operand<U>) -> Result<Matrix<U>> {
        named("with_data", || {
            // SAFETY: the assignment writes every element.
            let own = unsafe { Array::uninit(self.stream(), [self.nnz()]) }?;
            own.assign(data).map(|()| self.holding(own))
        })
    }

    /// The same matrix with values of its own.
    pub fn copy(&self) -> Result<Self> {
        Ok(self.holding(self.data.copy()?))
    }

    /// The same matrix in another type.
    #[doc(alias = "astype")]
    pub fn cast<U: Number>(&self) -> Result<Matrix<U>> {
        self.with_data(self.data.cast::<U>())
    }

    /// The complex conjugate.
    pub fn conj(&self) -> Result<Self> {
        self.with_data(self.data.conj())
    }

    /// The transpose, which shares the values and costs nothing. The transpose of CSR is CSC.
    #[doc(alias = "transpose", alias = "T")]
    pub fn t(&self) -> Self {
        Self { by_columns: !self.by_columns, ..self.holding(self.data.view()) }
    }

    /// The same matrix in `format`. It shares the values if it is in that format already.
    pub fn asformat(&self, format: Format) -> Result<Self> {
        match format == self.format() {
            true => Ok(self.holding(self.data.view())),
            false => self.copy()?.entries()?.assemble(self.shape(), format, Repeats::Add),
        }
    }

    /// [`asformat`](Self::asformat) for CSR.
    pub fn tocsr(&self) -> Result<Self> {
        self.asformat(Format::Csr)
    }

    /// [`asformat`](Self::asformat) for CSC.
    pub fn tocsc(&self) -> Result<Self> {
        self.asformat(Format::Csc)
    }

    /// [`asformat`](Self::asformat) for COO.
    pub fn tocoo(&self) -> Result<Self> {
        self.asformat(Format::Coo)
    }

    /// The same matrix as a dense one.
    #[doc(alias = "todense")]
    pub fn toarray(&self) -> Result<Array<T>> {
        named("toarray", || {
            let result = Array::zeros(self.stream(), self.shape())?;
            if self.nnz() > 0 {
                set_distinct(result.at(self.coords()?), &self.data)?;
            }
            Ok(result)
        })
    }

    /// Removes the entries whose value is 0.
    pub fn eliminate_zeros(&mut self) -> Result<()> {
        *self = self.like(self.entries()?.without_zeros()?)?;
        Ok(())
    }

    /// Converts a (row, column) pair to a (line, index) pair, or back.
    pub(super) fn swapped<V>(&self, [first, second]: [V; 2]) -> [V; 2] {
        if self.by_columns { [second, first] } else { [first, second] }
    }

    /// A matrix with this pattern and `data`, which must be contiguous, with a value for each
    /// entry.
    pub(super) fn holding<U>(&self, data: Array<U>) -> Matrix<U> {
        let Self { by_columns, is_compressed, .. } = *self;
        Matrix { pattern: Arc::clone(&self.pattern), data, by_columns, is_compressed }
    }

    /// The list of entries. It shares the values with the matrix.
    pub(super) fn entries(&self) -> Result<Entries<T>> {
        Ok(Entries { at: self.coords()?, values: self.data.view() })
    }

    /// A matrix of this shape and format from `entries`. Of duplicates, the last one wins.
    pub(super) fn like(&self, entries: Entries<T>) -> Result<Self> {
        entries.assemble(self.shape(), self.format(), Repeats::KeepLast)
    }

    pub(super) fn by_rows(&self) -> Result<Self> {
        self.with_lines_as(false)
    }

    /// The same matrix with columns or rows as its lines. The pattern caches the permutation.
    pub(super) fn with_lines_as(&self, by_columns: bool) -> Result<Self> {
        if self.by_columns == by_columns {
            return Ok(self.holding(self.data.view()));
        }
        let (pattern, order) = self.pattern.flipped()?;
        let data = look_up(&self.data, order).eval()?.on(self.stream())?;
        Ok(Self { pattern: Arc::clone(pattern), data, by_columns, ..*self })
    }

    /// The elements at these rows and columns, which must meet the conditions of [`Pattern::find`].
    pub(super) fn elements(&self, at: &[Array<i64>; 2]) -> Result<Array<T>> {
        look_up(&self.data, self.pattern.find(self.swapped(at.each_ref()))?).eval()
    }

    /// The number of rows, or an error if the matrix is not square.
    pub(super) fn side(&self) -> Result<usize> {
        let shape @ [rows, columns] = self.shape();
        ensure!(rows == columns, "shape {shape:?} is not square");
        Ok(rows)
    }
}

impl<T: Number> fmt::Debug for Matrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (format, shape, len) = (self.format(), self.shape(), self.nnz());
        write!(f, "Matrix({}, {shape:?}, {format:?} with {len} entries)", T::DTYPE)
    }
}
