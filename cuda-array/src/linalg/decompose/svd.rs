//! The singular value decomposition.

use cuda_safe::{Result, solver};

use super::factor::Factors;
use super::stack::{Scalar, Stack, adjoint};
use crate::error::named;
use crate::expr::materialize;
use crate::linalg::matmul::split;
use crate::{Array, Operand};

/// The factors of `a = u diag(s) vh`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Svd<T: Scalar> {
    /// The left singular vectors, as orthonormal columns.
    pub u: Array<T>,
    /// The singular values, in falling order.
    pub s: Array<T::Real>,
    /// The conjugates of the right singular vectors, as orthonormal rows.
    pub vh: Array<T>,
}

/// The vectors are views in any order, and without `factors` are meaningless.
pub(super) fn decompose<T: Scalar>(a: &Array<T>, factors: Option<Factors>) -> Result<Svd<T>> {
    let [m, n] = split(a.shape())?.1;
    if m < n {
        let Svd { u, s, vh } = decompose(&a.swapaxes(-1, -2)?, factors)?;
        return Ok(Svd { u: vh.swapaxes(-1, -2)?, s, vh: u.swapaxes(-1, -2)? });
    }
    let (a, scale) = Stack::scaled(&a.expr())?;
    let (gpu, values) = (a.stream(), a.list::<T::Real>(n)?);
    let columns = if factors == Some(Factors::Full) { m } else { n };
    let (u, vh) = if a.is_many_within(solver::MAX_JACOBI_SIDE) {
        let (u, v) = (a.beside([m, m])?, a.beside([n, n])?);
        solver::gesvdj(gpu, a.matrices()?, &values.span()?.cast()?, u.matrices()?, v.matrices()?)?;
        (u.array.slice_axis(-1, ..columns)?, materialize(adjoint(&v.array)?)?)
    } else {
        let [u, vh] = if factors.is_some() { [[m, columns], [n, n]] } else { [[0; 2]; 2] };
        let (u, vh) = (a.beside(u)?, a.beside(vh)?);
        let vectors = factors.and(Some([u.matrices()?, vh.matrices()?]));
        solver::gesvd(gpu, a.matrices()?, &values.span()?.cast()?, vectors)?;
        (u.array, vh.array)
    };
    Ok(Svd { u, s: (values * scale).eval()?, vh })
}

/// The singular value decomposition of each matrix. NumPy's default is [`Factors::Full`].
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn svd<T: Scalar>(a: impl Operand<T>, factors: Factors) -> Result<Svd<T>> {
    named("svd", || {
        let Svd { u, s, vh } = decompose(&materialize(a)?, Some(factors))?;
        Ok(Svd { u: u.to_contiguous()?, s, vh: vh.to_contiguous()? })
    })
}

/// The singular values alone, in falling order.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn svdvals<T: Scalar>(a: impl Operand<T>) -> Result<Array<T::Real>> {
    named("svdvals", || Ok(decompose(&materialize(a)?, None)?.s))
}
