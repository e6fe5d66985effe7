//! Triangular and general systems.

use std::ffi::c_int;
use std::ptr::{from_mut, null_mut};

use cuda_sys::v12_9::cusparse::{
    cusparseDiagType_t as Diag, cusparseFillMode_t as Fill, cusparseSpMatAttribute_t as Attribute,
    cusparseSpSMAlg_t,
};

use super::Csr;
use super::aligned::with_aligned;
use super::handle::{Descriptor, check_dense, cusparse, describe, submit};
use super::products::{PLAIN, checked_columns};
use crate::blas::element::Aligned;
use crate::blas::handle::{check_operands, named};
use crate::blas::{self, Matrix, Scalar};
use crate::error::ensure;
use crate::solver::runner::cusolver;
use crate::{Result, Span, Stream, vendor};

/// Which triangle of a matrix to use. Entries in the other triangle are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Part {
    /// What lies below the diagonal.
    Lower,
    /// What lies above the diagonal.
    Upper,
}

/// What a triangle has on its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Diagonal {
    /// The matrix's own values.
    Stored,
    /// Ones, whatever is stored.
    Unit,
}

/// Solves `a x = b`, using only one triangle of `a`. The call waits for the GPU, so it cannot be
/// captured.
///
/// # Errors
/// If `diagonal` is [`Diagonal::Stored`] and the diagonal has a 0, or as [the module](super#errors)
/// says.
#[doc(alias = "cusparseSpSM", alias = "cusparseSpSV")]
#[doc(alias = "cusparseSpSM_solve")]
pub fn spsm<T: Scalar>(
    gpu: &Stream,
    a: &Csr<T>,
    part: Part,
    diagonal: Diagonal,
    b: Matrix<'_, T>,
    x: Matrix<'_, T>,
) -> Result<()> {
    named("spsm", || {
        check_dense([a.side()?; 2], b, x)?;
        check_operands(&a.operands([b.read(), x.write()]))?;
        // The analysis may wait for the whole device.
        let _no_captures = vendor::exclude_captures(gpu.context(), "a triangular solve")?;
        if diagonal == Diagonal::Stored && a.side()? > 0 {
            a.check_diagonal(gpu)?;
        }
        if a.values().is_empty() || x.layout.is_empty() {
            return blas::geam(gpu, T::ONE, b, T::zeroed(), b, x);
        }
        with_aligned(gpu, a, [b, x], |a, b, x| substitute(gpu, a, (part, diagonal), b, x))
    })
}

/// [`spsm`], for operands that are checked, aligned and not empty, while no capture is open.
fn substitute<T: Scalar>(
    gpu: &Stream,
    a: &Csr<T>,
    (part, diagonal): (Part, Diagonal),
    b: Matrix<'_, T>,
    x: Matrix<'_, T>,
) -> Result<()> {
    let operands = a.operands([b.read(), x.write()]);
    // The analysis waits for the GPU with the operands locked. Finish the earlier work first, so
    // that it waits only for its own.
    gpu.wait_until_free(&operands.map(|operand| operand.access))?;
    let mut fill = match part {
        Part::Lower => Fill::CUSPARSE_FILL_MODE_LOWER,
        Part::Upper => Fill::CUSPARSE_FILL_MODE_UPPER,
    };
    let mut unit = match diagonal {
        Diagonal::Stored => Diag::CUSPARSE_DIAG_TYPE_NON_UNIT,
        Diagonal::Unit => Diag::CUSPARSE_DIAG_TYPE_UNIT,
    };
    let (a, b, x, one) = (a.describe()?, describe(b)?, describe(x)?, Aligned(T::ONE));
    let attributes = [
        (Attribute::CUSPARSE_SPMAT_FILL_MODE, from_mut(&mut fill).cast()),
        (Attribute::CUSPARSE_SPMAT_DIAG_TYPE, from_mut(&mut unit).cast()),
    ];
    // SAFETY: each attribute is a C enum, and the descriptors are ours.
    let plan = unsafe {
        for (name, value) in attributes {
            cusparse!(cusparseSpMatSetAttribute(a.raw, name, value, size_of::<c_int>()))?;
        }
        let mut raw = null_mut();
        cusparse!(cusparseSpSM_createDescr(&mut raw))?;
        Descriptor::new(raw, |raw| cusparse!(cusparseSpSM_destroyDescr(raw)))
    };
    macro_rules! call {
        ($function:ident($handle:ident $(, $last:ident)?)) => {
            // SAFETY: the structure and the shapes are checked, and the plan outlives the work.
            unsafe {
                cusparse!($function($handle, PLAIN, PLAIN, one.pointer(), a.raw, b.raw, x.raw,
                    T::DATA, cusparseSpSMAlg_t::CUSPARSE_SPSM_ALG_DEFAULT, plan.raw $(, $last)?))
            }
        };
    }
    let size = |handle, bytes: &mut usize| call!(cusparseSpSM_bufferSize(handle, bytes));
    let solved = submit(gpu, &operands, size, |handle, workspace| {
        call!(cusparseSpSM_analysis(handle, workspace))?;
        call!(cusparseSpSM_solve(handle))
    });
    gpu.synchronize().and(solved)
}

/// Solves `a x = b` by cuSOLVER's sparse QR factorisation, in the reverse Cuthill-McKee order. The
/// call waits for the GPU, so it cannot be captured. cuSOLVER allocates the factors itself.
///
/// # Errors
/// If the matrix has 64-bit indices, if it is singular, or as [the module](super#errors) says. The
/// matrix counts as singular if the diagonal of `R` has an element of at most `tolerance`, and `x`
/// is then meaningless.
#[doc(alias = "csrlsvqr", alias = "cusolverSpScsrlsvqr")]
#[doc(alias = "cusolverSpDcsrlsvqr", alias = "cusolverSpCcsrlsvqr")]
#[doc(alias = "cusolverSpZcsrlsvqr")]
pub fn solve_qr<T: Scalar>(
    gpu: &Stream,
    a: &Csr<T>,
    tolerance: f64,
    b: &Span<T>,
    x: &Span<T>,
) -> Result<()> {
    named("solve_qr", || {
        let (side, len) = (a.side()?, a.values().len());
        let columns = checked_columns(a, b, x)?;
        ensure!(!a.is_wide, InvalidArgument, "the indices must have 32 bits");
        let is_valid = tolerance >= 0.0;
        ensure!(is_valid, InvalidArgument, "the tolerance {tolerance} is not at least 0");
        ensure!(len >= side, Numerical, "the matrix is singular: it has an empty row");
        let _no_captures = vendor::exclude_captures(gpu.context(), "a sparse factorisation")?;
        if side == 0 {
            return Ok(());
        }
        with_aligned(gpu, a, columns, |a, b, x| factor_and_solve(gpu, a, tolerance, b, x))
    })
}

/// [`solve_qr`], for columns that are checked, aligned and not empty, while no capture is open.
fn factor_and_solve<T: Scalar>(
    gpu: &Stream,
    a: &Csr<T>,
    tolerance: f64,
    b: Matrix<'_, T>,
    x: Matrix<'_, T>,
) -> Result<()> {
    const CUTHILL_MCKEE: c_int = 1;
    let (side, len) = (a.side()? as c_int, a.values().len() as c_int);
    let accesses = a.operands([b.read(), x.write()]).map(|operand| operand.access);
    // The routine waits for the GPU with the operands locked. Finish the earlier work first, so
    // that it waits only for its own.
    gpu.wait_until_free(&accesses)?;
    let mut singular = -1;
    // SAFETY: the structure and the lengths are checked, and all that is used is named. The
    // handle is destroyed with its context bound, after the stream has finished.
    gpu.context().with_current(|| unsafe {
        let (mut handle, mut general) = (null_mut(), null_mut());
        cusolver!(cusolverSpCreate(&mut handle))?;
        let handle = Descriptor::new(handle, |raw| cusolver!(cusolverSpDestroy(raw)));
        cusparse!(cusparseCreateMatDescr(&mut general))?;
        let general = Descriptor::new(general, |raw| cusparse!(cusparseDestroyMatDescr(raw)));
        let solved = gpu.submit(&accesses, |stream| {
            cusolver!(cusolverSpSetStream(handle.raw, stream))?;
            cusolver!(T: cusolverSpScsrlsvqr cusolverSpDcsrlsvqr cusolverSpCcsrlsvqr cusolverSpZcsrlsvqr(
                handle.raw, side, len, general.raw, a.values().as_raw() as _,
                a.offsets.as_raw() as _, a.columns.as_raw() as _, b.address() as _,
                tolerance as _, CUTHILL_MCKEE, x.address() as _, &mut singular))
        });
        gpu.synchronize().and(solved)
    })?;
    ensure!(singular < 0, Numerical, "the matrix is singular");
    Ok(())
}
