//! Products with dense vectors and matrices.

use std::ptr::null_mut;

use cuda_sys::v12_9::cusparse::{
    cusparseDnVecDescr_t, cusparseOperation_t, cusparseSpMMAlg_t, cusparseSpMVAlg_t,
};

use super::Csr;
use super::aligned::with_aligned;
use super::handle::{Descriptor, check_dense, cusparse, describe, submit};
use crate::blas::element::Aligned;
use crate::blas::handle::{Operand, check_operands, named};
use crate::blas::{self, Matrix, Scalar};
use crate::error::ensure;
use crate::{Result, Span, Stream};

pub(super) const PLAIN: cusparseOperation_t = cusparseOperation_t::CUSPARSE_OPERATION_NON_TRANSPOSE;

/// Checks that the input has one element for each column of `a`, and the output one for each row.
/// Returns each as a one-column matrix.
pub(super) fn checked_columns<'a, T: Scalar>(
    a: &Csr<T>,
    input: &'a Span<T>,
    output: &'a Span<T>,
) -> Result<[Matrix<'a, T>; 2]> {
    let (shape @ [height, width], lens @ [to, from]) = (a.shape(), [output.len(), input.len()]);
    ensure!(
        lens == shape,
        InvalidArgument,
        "a {height}x{width} matrix does not fit an input of {from} and an output of {to} elements"
    );
    check_operands(&a.operands([Operand::whole(input, false), Operand::whole(output, true)]))?;
    Ok([Matrix::column_major(input, from, 1)?, Matrix::column_major(output, to, 1)?])
}

/// The descriptor of a dense vector, which must be a packed column.
fn describe_vector<T: Scalar>(column: Matrix<'_, T>) -> Result<Descriptor<cusparseDnVecDescr_t>> {
    let mut raw = null_mut();
    // SAFETY: the call only stores the address, and writes a local.
    unsafe {
        cusparse!(cusparseCreateDnVec(
            &mut raw,
            column.sizes()[0],
            column.address() as _,
            T::DATA
        ))?;
        Ok(Descriptor::new(raw, |raw| cusparse!(cusparseDestroyDnVec(raw))))
    }
}

/// `c = beta c`. This is the product of a matrix with no values, which is never passed to cuSPARSE.
fn scale<T: Scalar>(gpu: &Stream, beta: T, c: Matrix<'_, T>) -> Result<()> {
    blas::geam(gpu, beta, c, T::zeroed(), c, c)
}

/// `y = alpha a x + beta y`. Where `beta` is 0, `y` is not read.
///
/// # Errors
/// See [the module](super#errors).
#[doc(alias = "cusparseSpMV")]
pub fn spmv<T: Scalar>(
    gpu: &Stream,
    alpha: T,
    a: &Csr<T>,
    x: &Span<T>,
    beta: T,
    y: &Span<T>,
) -> Result<()> {
    named("spmv", || {
        let [x, y] = checked_columns(a, x, y)?;
        if a.values().is_empty() {
            return scale(gpu, beta, y);
        }
        with_aligned(gpu, a, [x, y], |a, x, y| {
            let operands = a.operands([x.read(), y.write()]);
            let (a, x, y) = (a.describe()?, describe_vector(x)?, describe_vector(y)?);
            let (alpha, beta) = (Aligned(alpha), Aligned(beta));
            macro_rules! call {
                ($function:ident) => {
                    // SAFETY: the structure and the lengths are checked, and the factors are read now.
                    |handle, last| unsafe {
                        cusparse!($function(
                            handle,
                            PLAIN,
                            alpha.pointer(),
                            a.raw,
                            x.raw,
                            beta.pointer(),
                            y.raw,
                            T::DATA,
                            cusparseSpMVAlg_t::CUSPARSE_SPMV_CSR_ALG2,
                            last
                        ))
                    }
                };
            }
            submit(gpu, &operands, call!(cusparseSpMV_bufferSize), call!(cusparseSpMV))
        })
    })
}

/// `c = alpha a b + beta c`. Where `beta` is 0, `c` is not read.
///
/// # Errors
/// See [the module](super#errors).
#[doc(alias = "cusparseSpMM")]
pub fn spmm<T: Scalar>(
    gpu: &Stream,
    alpha: T,
    a: &Csr<T>,
    b: Matrix<'_, T>,
    beta: T,
    c: Matrix<'_, T>,
) -> Result<()> {
    named("spmm", || {
        check_dense(a.shape(), b, c)?;
        check_operands(&a.operands([b.read(), c.write()]))?;
        if a.values().is_empty() || c.layout.is_empty() {
            return scale(gpu, beta, c);
        }
        with_aligned(gpu, a, [b, c], |a, b, c| {
            let operands = a.operands([b.read(), c.write()]);
            let (a, b, c) = (a.describe()?, describe(b)?, describe(c)?);
            let (alpha, beta) = (Aligned(alpha), Aligned(beta));
            macro_rules! call {
                ($function:ident) => {
                    // SAFETY: the structure and the shapes are checked, and the factors are read now.
                    |handle, last| unsafe {
                        cusparse!($function(
                            handle,
                            PLAIN,
                            PLAIN,
                            alpha.pointer(),
                            a.raw,
                            b.raw,
                            beta.pointer(),
                            c.raw,
                            T::DATA,
                            cusparseSpMMAlg_t::CUSPARSE_SPMM_CSR_ALG3,
                            last
                        ))
                    }
                };
            }
            submit(gpu, &operands, call!(cusparseSpMM_bufferSize), call!(cusparseSpMM))
        })
    })
}
