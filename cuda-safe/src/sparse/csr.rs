//! A compressed sparse row (CSR) matrix whose structure has been checked.

use std::borrow::Cow;
use std::ptr::null_mut;

use bytemuck::Pod;
use cuda_sys::v12_9::cusparse::{cusparseIndexBase_t, cusparseIndexType_t, cusparseSpMatDescr_t};

use super::aligned::is_aligned;
use super::handle::{Descriptor, cusparse};
use crate::blas::Scalar;
use crate::blas::handle::{Operand, check_operands, named};
use crate::error::ensure;
use crate::order::scope;
use crate::{Address, Launch, Reaches, Result, Span, Stream, vendor};

const SOURCE: &str = include_str!("kernels.cu");

/// The type of offsets and columns: `i32` or `i64`.
pub trait Index: Pod + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

impl sealed::Sealed for i32 {}
impl sealed::Sealed for i64 {}
impl Index for i32 {}
impl Index for i64 {}

/// A sparse matrix in compressed sparse row (CSR) form. It owns a copy of its offsets and columns,
/// and shares its values with the caller. The [module's page](super) has an example.
#[derive(Clone)]
#[doc(alias = "cusparseCreateCsr", alias = "cusparseDestroySpMat")]
pub struct Csr<T> {
    shape: [usize; 2],
    /// These two are never written or handed out.
    pub(super) offsets: Span<u8>,
    pub(super) columns: Span<u8>,
    pub(super) is_wide: bool,
    values: Span<T>,
}

impl<T: Scalar> Csr<T> {
    /// The matrix whose row `i` has `values[offsets[i]..offsets[i + 1]]`, in the columns that the
    /// same range of `columns` gives. The call copies the offsets and the columns, and waits for
    /// the GPU to check them.
    ///
    /// # Errors
    /// If the structure is invalid, if a size does not fit `I`, or in a capture. A valid structure
    /// has one more offset than rows, and its offsets go from 0 to the number of values without
    /// decreasing. The columns of each row are strictly increasing, and inside the shape.
    pub fn new<I: Index>(
        gpu: &Stream,
        shape: [usize; 2],
        offsets: &Span<I>,
        columns: &Span<I>,
        values: &Span<T>,
    ) -> Result<Self> {
        named("Csr::new", || {
            scope::check_may_wait("checking a sparse structure")?;
            let ([height, width], len, is_wide) = (shape, values.len(), size_of::<I>() == 8);
            let most = if is_wide { i64::MAX as usize } else { i32::MAX as usize };
            ensure!(
                height.max(width).max(len) <= most,
                InvalidArgument,
                "a {height}x{width} matrix with {len} values is too large for its index type"
            );
            ensure!(
                (offsets.len(), columns.len()) == (height + 1, len),
                InvalidArgument,
                "{height} rows with {len} values cannot have {} offsets and {} columns",
                offsets.len(),
                columns.len()
            );
            check_operands(&[Operand::whole(values, false)])?;
            let copy = |span: &Span<I>| {
                let own = gpu.zeros::<I>(span.len())?.into_span();
                gpu.copy(span, &own).map(|()| own)
            };
            let (offsets, columns, first) =
                (copy(offsets)?, copy(columns)?, gpu.full(3, u64::MAX)?);
            let name = if is_wide { "check_structure<long long>" } else { "check_structure<int>" };
            let arguments = (offsets.read(), columns.read(), height, width, len, first.write());
            let launch = Launch::over(len.max(height + 1));
            // SAFETY: whatever they hold, the kernel keeps to the lengths checked above.
            unsafe { gpu.launch(&vendor::kernel(gpu, SOURCE, name)?, launch, arguments) }?;
            let faults = [
                ("offset", format!("breaks their rise from 0 to {len}")),
                ("the column of value", format!("is outside 0..{width}")),
                ("the column of value", "is not above the one before it in its row".into()),
            ];
            for (place, (what, fault)) in first.to_vec()?.into_iter().zip(faults) {
                ensure!(place == u64::MAX, InvalidArgument, "{what} {place} {fault}");
            }
            let (offsets, columns) = (offsets.bytes(), columns.bytes());
            Ok(Self { shape, offsets, columns, is_wide, values: values.clone() })
        })
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The values, which may be written between calls.
    pub fn values(&self) -> &Span<T> {
        &self.values
    }

    /// Reads of the matrix's three arrays, followed by `others`.
    pub(super) fn operands<'a>(&'a self, others: [Operand<'a>; 2]) -> [Operand<'a>; 5] {
        let [offsets, columns] =
            [&self.offsets, &self.columns].map(|own| Operand::whole(own, false));
        [offsets, columns, Operand::whole(&self.values, false), others[0], others[1]]
    }

    /// This matrix, or one with a copy of its values if those are not aligned as cuSPARSE needs.
    pub(super) fn aligned(&self, gpu: &Stream) -> Result<Cow<'_, Self>> {
        if is_aligned(self.values.as_raw()) {
            return Ok(Cow::Borrowed(self));
        }
        // SAFETY: every element is written here.
        let values = unsafe { gpu.uninit(self.values.len()) }?.into_span();
        gpu.copy(&self.values, &values)?;
        Ok(Cow::Owned(Self { values, ..self.clone() }))
    }

    pub(super) fn describe(&self) -> Result<Descriptor<cusparseSpMatDescr_t>> {
        let index = match self.is_wide {
            true => cusparseIndexType_t::CUSPARSE_INDEX_64I,
            false => cusparseIndexType_t::CUSPARSE_INDEX_32I,
        };
        let mut raw = null_mut();
        // SAFETY: the call only stores the addresses, and writes a local.
        unsafe {
            cusparse!(cusparseCreateCsr(
                &mut raw,
                self.shape[0] as i64,
                self.shape[1] as i64,
                self.values.len() as i64,
                self.offsets.as_raw() as _,
                self.columns.as_raw() as _,
                self.values.as_raw() as _,
                index,
                index,
                cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO,
                T::DATA
            ))?;
            Ok(Descriptor::new(raw, |raw| cusparse!(cusparseDestroySpMat(raw))))
        }
    }

    /// Checks that the matrix is square, and returns its number of rows.
    pub(super) fn side(&self) -> Result<usize> {
        let [height, width] = self.shape;
        ensure!(height == width, InvalidArgument, "the {height}x{width} matrix is not square");
        Ok(height)
    }

    /// Refuses a zero on the diagonal, by which cuSPARSE would silently divide. The matrix must be
    /// square and not empty.
    pub(super) fn check_diagonal(&self, gpu: &Stream) -> Result<()> {
        let name = match (self.is_wide, size_of::<T::Real>()) {
            (false, 4) => "find_zero_pivot<int, float>",
            (false, _) => "find_zero_pivot<int, double>",
            (true, 4) => "find_zero_pivot<long long, float>",
            (true, _) => "find_zero_pivot<long long, double>",
        };
        let (first, parts) = (gpu.full(1, u64::MAX)?, size_of::<T>() / size_of::<T::Real>());
        let (spans, height) = ([&self.offsets, &self.columns, &self.values.bytes()], self.shape[0]);
        let [offsets, columns, values] = spans.map(|span| Address(span.as_raw()));
        let [a, b, c] = spans.map(|span| Reaches(span.read()));
        let arguments = (offsets, columns, values, parts, height, first.write(), a, b, c);
        // SAFETY: the structure has been checked, and all that the kernel reads is named.
        unsafe {
            gpu.launch(&vendor::kernel(gpu, SOURCE, name)?, Launch::over(height), arguments)
        }?;
        let row = first.to_vec()?[0];
        ensure!(
            row == u64::MAX,
            Numerical,
            "the matrix is singular: its diagonal is 0 in row {row}"
        );
        Ok(())
    }
}

impl<T: Scalar> std::fmt::Debug for Csr<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Csr({}x{}, {} values)", self.shape[0], self.shape[1], self.values.len())
    }
}
