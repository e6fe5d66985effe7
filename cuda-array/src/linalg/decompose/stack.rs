//! Working copies of matrices, in the order that LAPACK's routines want.

use cuda_safe::blas::{self, Matrix};
use cuda_safe::{Result, Span, Stream};

use crate::error::ensure;
use crate::linalg::matmul::{joined, split};
use crate::linalg::norms::number;
use crate::{Array, Complex, DType, Element, Expr, Float, Inexact, Keep, Operand};

/// What can be factorised: `f32`, `f64`, and [`Complex`] of either.
pub trait Scalar: Inexact<Stored: blas::Scalar, Real: Float> {
    /// The complex type of the same precision.
    type Complex: Scalar<Real = Self::Real>;
}

macro_rules! scalars {
    ($($real:ty),+) => {$(
        impl Scalar for $real {
            type Complex = Complex<$real>;
        }

        impl Scalar for Complex<$real> {
            type Complex = Self;
        }
    )+};
}
scalars!(f32, f64);

/// Column-major matrices, one straight after another, that nothing else has.
pub(super) struct Stack<T: Scalar> {
    /// Indexed by the batch axes, the row and the column.
    pub(super) array: Array<T>,
    span: Span<T::Stored>,
    pub(super) count: usize,
    pub(super) shape: [usize; 2],
}

impl<T: Scalar> Stack<T> {
    /// `value`, broadcast to the matrices of a batch.
    pub(super) fn new(
        stream: &Stream,
        batch: &[usize],
        shape @ [rows, columns]: [usize; 2],
        value: impl Operand<T>,
    ) -> Result<Self> {
        // SAFETY: every element is assigned.
        let stored = unsafe { Array::<T>::uninit(stream, joined(batch, &[columns, rows])) }?;
        let array = stored.swapaxes(-1, -2)?;
        array.assign(value)?;
        Ok(Self { array, span: stored.span()?, count: batch.iter().product(), shape })
    }

    pub(super) fn of(value: &Expr<T>) -> Result<Self> {
        let (batch, shape) = split(value.shape()?)?;
        Self::new(value.stream()?, batch, shape, value)
    }

    /// Matrices of zeros, for the same batch.
    pub(super) fn beside(&self, shape: [usize; 2]) -> Result<Self> {
        Self::new(self.stream(), self.batch(), shape, number::<T>(0.0))
    }

    /// `len` zeros for each matrix.
    pub(super) fn list<U: Element>(&self, len: usize) -> Result<Array<U>> {
        Array::zeros(self.stream(), joined(self.batch(), &[len]))
    }

    pub(super) fn stream(&self) -> &Stream {
        self.array.stream()
    }

    pub(super) fn batch(&self) -> &[usize] {
        &self.array.shape()[..self.array.ndim() - 2]
    }

    pub(super) fn matrices(&self) -> Result<Matrix<'_, T::Stored>> {
        let [rows, columns] = self.shape;
        // The span of an empty batch cannot hold even one.
        let one = if self.count == 0 { [0, 0] } else { self.shape };
        Matrix::column_major(&self.span, one[0], one[1])?.batch(self.count, rows * columns)
    }

    /// All the columns of the batch, as one matrix.
    pub(super) fn side_by_side(&self) -> Result<Matrix<'_, T::Stored>> {
        Matrix::column_major(&self.span, self.shape[0], self.count * self.shape[1])
    }

    /// Whether the routines that take a whole batch at once suit it, given their largest `side`.
    pub(super) fn is_many_within(&self, side: usize) -> bool {
        self.count > 1 && self.shape[0].max(self.shape[1]) <= side
    }

    /// A copy in which each matrix's largest part is near 1, so that no square overflows or
    /// vanishes, and the powers of two that undo that, with one last axis.
    pub(super) fn scaled(value: &Expr<T>) -> Result<(Self, Array<T::Real>)> {
        let (batch, shape) = split(value.shape()?)?;
        if shape.contains(&0) {
            return Ok((Self::of(value)?, Array::ones(value.stream()?, joined(batch, &[1]))?));
        }
        let largest = value.clone().real().abs().cast::<T::Real>();
        let largest = largest.maximum(value.clone().imag().abs().cast()).max(Keep([-2, -1]));
        let limit = if T::Real::DTYPE == DType::F32 { 126 } else { 1022 };
        let one = Array::<T::Real>::ones(value.stream()?, [])?;
        let scale = one.ldexp(largest.frexp().1.clip(-limit, limit)).eval()?;
        Ok((Self::of(&(value * scale.reciprocal().cast::<T>()))?, scale.squeeze(-1)?))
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

pub(super) fn epsilon<T: Scalar>() -> f64 {
    if T::Real::DTYPE == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}
