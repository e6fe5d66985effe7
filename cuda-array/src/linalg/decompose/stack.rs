//! Stacks of matrices: merging the batch axes, and working copies in the order that cuSOLVER wants.

use cuda_safe::blas::{self, Matrix};
use cuda_safe::{Result, Span, Stream};

use crate::error::ensure;
use crate::linalg::matmul::{joined, split, three};
use crate::{Array, Complex, DType, Element, Expr, Float, Inexact, Precision};

/// What can be factorised: `f32`, `f64`, and [`Complex`] of either.
#[diagnostic::on_unimplemented(
    message = "the solvers take `f32`, `f64` or `Complex` of those, not `{Self}`",
    note = "convert the array with `.cast::<f32>()`; in generic code, use the bound `T: Precision`"
)]
pub trait Scalar: Inexact<Stored: blas::Scalar, Real: Float> {
    /// The complex type of the same precision.
    type Complex: Scalar<Real = Self::Real>;
    /// The double-precision type that is real if this type is real, and complex otherwise.
    type Double: Scalar<Real = f64, Double = Self::Double>;
}

#[diagnostic::do_not_recommend]
impl<P: Precision> Scalar for P {
    type Complex = Complex<P>;
    type Double = f64;
}

#[diagnostic::do_not_recommend]
impl<P: Precision> Scalar for Complex<P> {
    type Complex = Self;
    type Double = Complex<f64>;
}

pub(super) fn is_single<T: Scalar>() -> bool {
    matches!(T::DTYPE, DType::F32 | DType::C64)
}

/// The matrices of `a` along one batch axis. It is a view wherever strides allow that.
pub(super) fn merge_batch<T: Element>(a: &Array<T>) -> Result<Array<T>> {
    let (batch, [rows, columns]) = split(a.shape())?;
    a.reshape([batch.iter().product(), rows, columns])
}

/// Reshapes a stack of results to the batch axes of `a`, followed by the stack's last `kept` axes.
pub(super) fn with_batch_of<T: Element, U: Element>(
    a: &Array<T>,
    results: &Array<U>,
    kept: usize,
) -> Result<Array<U>> {
    results.reshape(joined(split(a.shape())?.0, &results.shape()[3 - kept..]))
}

/// The count, the rows and the columns.
pub(super) fn sizes_of<T: Element>(stack: &Array<T>) -> [usize; 3] {
    three(stack.shape(), 1)
}

/// A stack of column-major matrices, with no gaps between them.
pub(super) struct Packed<T: Scalar> {
    /// Indexed by the matrix, the row and the column.
    pub(super) array: Array<T>,
    span: Span<T::Stored>,
}

impl<T: Scalar> Packed<T> {
    pub(super) fn zeros(gpu: &Stream, [count, rows, columns]: [usize; 3]) -> Result<Self> {
        Self::from_transposes(&Array::zeros(gpu, [count, columns, rows])?)
    }

    /// Views a row-major stack as the column-major stack of its transposes, without a copy.
    pub(super) fn from_transposes(stored: &Array<T>) -> Result<Self> {
        Ok(Self { array: stored.swapaxes(1, 2)?, span: stored.span()? })
    }

    /// The stack as a batch for cuSOLVER. It must not be empty.
    pub(super) fn matrices(&self) -> Result<Matrix<'_, T::Stored>> {
        let [count, rows, columns] = sizes_of(&self.array);
        Matrix::column_major(&self.span, rows, columns)?.batch(count, rows * columns)
    }

    /// One of the matrices.
    pub(super) fn matrix(&self, index: usize) -> Result<Matrix<'_, T::Stored>> {
        let [count, rows, columns] = sizes_of(&self.array);
        Matrix::column_major(&self.span, rows, count * columns)?
            .block(0..rows, index * columns..(index + 1) * columns)
    }
}

pub(super) fn check_finite<T: Scalar>(what: &str, x: &Array<T>) -> Result<()> {
    ensure!(x.isfinite().all(..).item()?, "{what} holds NaN or an infinity");
    Ok(())
}

/// The conjugate transpose of each matrix.
pub(super) fn adjoint<T: Scalar>(x: &Array<T>) -> Result<Expr<T>> {
    let transposed = x.swapaxes(-1, -2)?.expr();
    Ok(if T::DTYPE.is_complex() { transposed.conj() } else { transposed })
}
