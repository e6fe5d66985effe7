//! Ranks, pseudo-inverses and fits, from the singular values that count.

use cuda_safe::Result;

use super::factor::Factors;
use super::stack::{Scalar, adjoint, check_finite, epsilon};
use super::svd::{Svd, decompose};
use crate::error::{ensure, named};
use crate::expr::{materialize, methods};
use crate::linalg::matmul::{column, split};
use crate::linalg::norms::{norm, number};
use crate::{Array, Expr, Operand, where_};

/// Whether each singular value of `a` counts.
fn significant<T: Scalar>(
    a: &Array<T>,
    s: &Array<T::Real>,
    cutoff: Option<f64>,
) -> Result<Expr<bool>> {
    let [m, n] = split(a.shape())?.1;
    let cutoff = cutoff.unwrap_or(m.max(n) as f64 * epsilon::<T>());
    ensure!((0.0..).contains(&cutoff), "the cutoff must be at least 0, not {cutoff}");
    Ok(s.greater(s.slice_axis(-1, ..1)? * number::<T::Real>(cutoff)))
}

/// `V diag(1 / s)`, with zeros for the values that do not count.
fn inverted<T: Scalar>(svd: &Svd<T>, counts: &Expr<bool>) -> Result<Expr<T>> {
    let reciprocals = where_(counts, svd.s.reciprocal(), number::<T::Real>(0.0)).eval()?;
    Ok(adjoint(&svd.vh)? * reciprocals.expand_dims(-2)?.cast::<T>())
}

/// The number of singular values above `cutoff` times the largest. By default that is the type's
/// epsilon times the number of rows or columns, whichever is more.
///
/// # Errors
/// As [the module](crate::linalg) says, or if the cutoff is negative or NaN.
pub fn matrix_rank<T: Scalar>(a: impl Operand<T>, cutoff: Option<f64>) -> Result<Array<i64>> {
    named("matrix_rank", || {
        let a = materialize(a)?;
        significant(&a, &decompose(&a, None)?.s, cutoff)?.sum(-1).eval()
    })
}

/// The pseudo-inverse of each matrix, from the singular values that [`matrix_rank`] counts.
///
/// # Errors
/// As for [`matrix_rank`].
pub fn pinv<T: Scalar>(a: impl Operand<T>, cutoff: Option<f64>) -> Result<Array<T>> {
    named("pinv", || {
        let a = materialize(a)?;
        let svd = decompose(&a, Some(Factors::Reduced))?;
        inverted(&svd, &significant(&a, &svd.s, cutoff)?)?.matmul(adjoint(&svd.u)?)
    })
}

/// What [`lstsq`] finds.
#[derive(Debug)]
#[non_exhaustive]
pub struct LeastSquares<T: Scalar> {
    /// The shortest `x` among those that bring `a x` nearest to `b`.
    pub x: Array<T>,
    /// The squared norm of each column of `b - a x`, whatever the rank.
    pub residuals: Array<T::Real>,
    /// As [`matrix_rank`] gives it.
    pub rank: Array<i64>,
    /// The singular values of `a`, in falling order.
    pub s: Array<T::Real>,
}

/// Solves `a x = b` in the least-squares sense, with the singular values that [`matrix_rank`] counts.
/// `b` is one vector, or matrices whose batch is broadcast with that of `a`.
///
/// # Errors
/// As for [`matrix_rank`].
pub fn lstsq<T: Scalar>(
    a: impl Operand<T>,
    b: impl Operand<T>,
    cutoff: Option<f64>,
) -> Result<LeastSquares<T>> {
    named("lstsq", || {
        let (a, given) = (materialize(a)?, materialize(b)?);
        let (b, own, other) = (column(&given)?, a.shape(), given.shape());
        let fits = split(own)?.1[0] == split(b.shape())?.1[0];
        ensure!(fits, "the right-hand side {other:?} does not fit the matrix {own:?}");
        check_finite("the right-hand side", &b)?;
        let svd = decompose(&a, Some(Factors::Reduced))?;
        let counts = significant(&a, &svd.s, cutoff)?;
        let x = inverted(&svd, &counts)?.matmul(adjoint(&svd.u)?.matmul(&b)?)?;
        let residuals = (a.matmul(&x)? - b).abs().square().sum(-2).cast().eval()?;
        let (x, residuals) = match given.ndim() {
            1 => (x.squeeze(-1)?, residuals.squeeze(-1)?),
            _ => (x, residuals),
        };
        Ok(LeastSquares { x, residuals, rank: counts.sum(-1).eval()?, s: svd.s })
    })
}

methods! {
    /// The coefficients, the highest power's first, of the polynomial of `degree` that is nearest to
    /// `y` at these points in the least-squares sense. Each column of a matrix `y` is fitted.
    ///
    /// # Errors
    /// Unless this is a vector with a point for each row of `y`, or as for [`lstsq`].
    pub fn polyfit(&self, y: impl Operand<T>, degree: usize) -> Result<Array<T>> where T: Scalar {
        named("polyfit", || polyfit(&materialize(self)?, &materialize(y)?, degree))
    }
}

fn polyfit<T: Scalar>(x: &Array<T>, y: &Array<T>, degree: usize) -> Result<Array<T>> {
    let (points, values) = (x.shape(), y.shape());
    let fits = x.ndim() == 1 && !x.is_empty() && y.ndim() <= 2 && values.starts_with(points);
    ensure!(fits, "points {points:?} do not fit values {values:?}");
    // The exponents rise here, so that each column is the one before times `x`.
    let is_first = Expr::index(x.stream(), [degree.saturating_add(1)], 0).equal(0);
    let powers = where_(is_first, number::<T>(1.0), x.expand_dims(1)?)
        .cumprod(1)
        .cast::<T>()
        .eval()?
        .flip(1)?;
    // Columns of one length are far better conditioned.
    let lengths = norm(&powers, 0);
    let lengths =
        where_(lengths.clone().equal(number::<T::Real>(0.0)), number::<T::Real>(1.0), lengths);
    let lengths = lengths.cast::<T>().eval()?;
    let fit = lstsq(powers / &lengths, y, Some(x.len() as f64 * epsilon::<T>()))?;
    (fit.x / if y.ndim() == 2 { lengths.expand_dims(1)? } else { lengths }).eval()
}
