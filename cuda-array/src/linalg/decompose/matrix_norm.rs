//! The norms of matrices.

use cuda_safe::Result;

use super::stack::Scalar;
use super::svd::svdvals;
use crate::error::named;
use crate::linalg::matmul::split;
use crate::linalg::norms::{largest, norm};
use crate::{Array, Expr, Operand};

/// A norm of a matrix, with NumPy's `ord`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// `"fro"`: the Euclidean norm of all elements.
    Frobenius,
    /// `"nuc"`: the sum of the singular values.
    Nuclear,
    /// 2: the largest singular value.
    Spectral,
    /// -2: the smallest singular value.
    MinSingular,
    /// 1: the largest sum of a column's magnitudes.
    MaxColumn,
    /// -1: the smallest sum of a column's magnitudes.
    MinColumn,
    /// ∞: the largest sum of a row's magnitudes.
    MaxRow,
    /// -∞: the smallest sum of a row's magnitudes.
    MinRow,
}

/// A norm of each matrix. Only the norms that need singular values wait for the GPU.
///
/// # Errors
/// If the norm is a minimum and there are no elements, or as for [`svdvals`].
pub fn matrix_norm<T: Scalar>(a: impl Operand<T>, which: MatrixNorm) -> Result<Array<T::Real>> {
    named("matrix_norm", || {
        let a = Expr::of(a);
        split(a.shape()?)?;
        let sums = |axis: i32| a.clone().abs().sum(axis).cast::<T::Real>();
        match which {
            MatrixNorm::Frobenius => norm(&a, [-2, -1]),
            MatrixNorm::Nuclear => svdvals(&a)?.sum(-1).cast(),
            MatrixNorm::Spectral => largest(svdvals(&a)?.expr(), -1),
            MatrixNorm::MinSingular => svdvals(&a)?.min(-1),
            MatrixNorm::MaxColumn => largest(sums(-2), -1),
            MatrixNorm::MinColumn => sums(-2).min(-1),
            MatrixNorm::MaxRow => largest(sums(-1), -1),
            MatrixNorm::MinRow => sums(-1).min(-1),
        }
        .eval()
    })
}
