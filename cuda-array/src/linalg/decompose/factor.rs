//! Cholesky and QR.

use cuda_safe::{Result, solver};

use super::stack::{Scalar, Stack, check_finite};
use crate::error::named;
use crate::linalg::products::square;
use crate::{Array, Ellipsis, Expr, Operand, idx};

/// How many columns an orthonormal factor has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "full_matrices")]
pub enum Factors {
    /// As many as the matrix has rows or columns, whichever is fewer.
    #[default]
    Reduced,
    /// Enough to make it square.
    #[doc(alias = "complete")]
    Full,
}

/// The lower triangular `L` of `a = L Lᴴ`. Only the lower triangle of `a` counts.
///
/// # Errors
/// As [the module](crate::linalg) says, or if a matrix is not positive definite.
pub fn cholesky<T: Scalar>(a: impl Operand<T>) -> Result<Array<T>> {
    named("cholesky", || {
        let a = Expr::of(a);
        square(a.shape()?)?;
        let lower = Stack::of(&a.tril(0))?;
        check_finite("the matrix", &lower.array)?;
        solver::potrf(lower.stream(), lower.matrices()?)?;
        lower.array.tril(0).eval()
    })
}

/// The `Q` and `R` of `a = Q R`: orthonormal columns, and an upper triangle.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn qr<T: Scalar>(a: impl Operand<T>, factors: Factors) -> Result<(Array<T>, Array<T>)> {
    named("qr", || {
        let a = Stack::of(&Expr::of(a))?;
        check_finite("the matrix", &a.array)?;
        let (gpu, [m, n]) = (a.stream(), a.shape);
        let (reflections, side) = (m.min(n), if factors == Factors::Full { m } else { m.min(n) });
        let tau = a.list::<T>(reflections)?.span()?;
        solver::geqrf(gpu, a.matrices()?, &tau)?;
        let r = a.array.slice(idx![Ellipsis, ..side, ..])?.triu(0).eval()?;
        let q = if side == n {
            a
        } else {
            let q = a.beside([m, side])?;
            q.array
                .slice_axis(-1, ..reflections)?
                .assign(a.array.slice_axis(-1, ..reflections)?)?;
            q
        };
        solver::orgqr(q.stream(), q.matrices()?, &tau)?;
        Ok((q.array.to_contiguous()?, r))
    })
}
