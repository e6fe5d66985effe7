//! Ranks, pseudo-inverses and fits, from the singular values above a cutoff.

use cuda_safe::Result;

use super::qr::Factors;
use super::rank::{Truncated, in_double, largest_exponent};
use super::stack::{Scalar, adjoint, is_single};
use crate::error::{ensure, named};
use crate::expr::{materialize, methods};
use crate::linalg::matmul::{column, split};
use crate::linalg::norms::norm;
use crate::linalg::scaling::ldexp;
use crate::{Array, Element, Expr, Keep, Operand, eval_all, where_};

/// `V diag(1 / s)`, with zeros for the singular values that are cut off.
fn inverted<D: Scalar<Real = f64>>(
    Truncated { svd, counts, .. }: &Truncated<D>,
) -> Result<Expr<D>> {
    let reciprocals = where_(counts, svd.s.reciprocal(), 0.0);
    Ok(adjoint(&svd.vh)? * reciprocals.expand_dims(-2).cast::<D>())
}

/// The number of singular values above `cutoff` times the largest. By default, it counts the values
/// that are too large to be rounding error, however many rows there are.
///
/// # Errors
/// As [the module](crate::linalg) says, or if the cutoff is negative or NaN.
pub fn matrix_rank<T: Scalar>(a: impl Operand<T>, cutoff: Option<f64>) -> Result<Array<i64>> {
    named("matrix_rank", || Truncated::of(&materialize(a)?, cutoff, None)?.counts.sum(-1).eval())
}

/// The pseudo-inverse of each matrix, from the singular values that [`matrix_rank`] counts.
///
/// # Errors
/// As for [`matrix_rank`].
pub fn pinv<T: Scalar>(a: impl Operand<T>, cutoff: Option<f64>) -> Result<Array<T>> {
    named("pinv", || {
        let parts = Truncated::of(&materialize(a)?, cutoff, Some(Factors::Reduced))?;
        ldexp(inverted(&parts)?.matmul(adjoint(&parts.svd.u)?)?, -parts.exponent).cast().eval()
    })
}

/// What [`lstsq`] finds.
///
/// ```
/// # use cuda_array::{Array, Tolerance, linalg};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// // The line through (0, 1), (1, 3) and (2, 5), as its intercept and slope.
/// let a = Array::from_slice(&gpu, [3, 2], &[1.0f64, 0.0, 1.0, 1.0, 1.0, 2.0])?;
/// let fit = linalg::lstsq(&a, Array::from_slice(&gpu, [3], &[1.0, 3.0, 5.0])?, None)?;
/// assert!(fit.x.allclose(Array::from_slice(&gpu, [2], &[1.0, 2.0])?, Tolerance::default())?);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct LeastSquares<T: Scalar> {
    /// The `x` of least norm among those that bring `a x` nearest to `b`.
    pub x: Array<T>,
    /// The squared norm of each column of `b - a x`, whatever the rank.
    pub residuals: Array<T::Real>,
    /// The rank of `a`, as [`matrix_rank`] gives it.
    pub rank: Array<i64>,
    /// The singular values of `a`, in descending order.
    pub s: Array<T::Real>,
}

/// Solves `a x = b` in the least-squares sense, with the singular values that [`matrix_rank`]
/// counts. `b` is one vector, or matrices whose batch is broadcast with that of `a`.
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
        let parts = Truncated::of(&a, cutoff, Some(Factors::Reduced))?;
        let (b, b_exponents) = in_double("the right-hand side", &b, Keep(-2))?;
        let x = inverted(&parts)?.matmul(adjoint(&parts.svd.u)?.matmul(&b)?)?;
        let Truncated { a, exponent, svd, counts } = parts;
        let distances = norm(a.matmul(&x)? - b, -2).ldexp(b_exponents.squeeze(-2)?);
        let (residuals, x, s, rank) = eval_all((
            distances.square().cast(),
            ldexp(x, b_exponents - &exponent).cast(),
            svd.s.ldexp(exponent.squeeze(-1)?).cast(),
            counts.sum(-1),
        ))?;
        let (x, residuals) = match given.ndim() {
            1 => (x.squeeze(-1)?, residuals.squeeze(-1)?),
            _ => (x, residuals),
        };
        Ok(LeastSquares { x, residuals, rank, s })
    })
}

methods! {
    /// Fits a polynomial of `degree` to the values `y` at these points, by least squares. Returns
    /// its coefficients, from the highest power down. Each column of a matrix `y` is fitted
    /// separately.
    ///
    /// # Errors
    /// If `self` is not a vector with a point for each row of `y`, or as for [`lstsq`].
    pub fn polyfit(&self, y: impl Operand<T>, degree: usize) -> Result<Array<T>> where T: Scalar {
        named("polyfit", || polyfit(&materialize(self)?, &materialize(y)?, degree))
    }
}

fn polyfit<T: Scalar>(x: &Array<T>, y: &Array<T>, degree: usize) -> Result<Array<T>> {
    let (points, values) = (x.shape(), y.shape());
    let fits = x.ndim() == 1 && !x.is_empty() && y.ndim() <= 2 && values.starts_with(points);
    ensure!(fits, "points {points:?} do not fit values {values:?}");
    let (x_exponent, y_exponents) = (largest_exponent(x, 0)?, largest_exponent(y, 0)?);
    let x = ldexp(x.cast::<T::Double>(), -&x_exponent).eval()?;
    // The powers ascend here, so that each column is the one before times `x`.
    let orders = Expr::index(x.stream(), [degree.saturating_add(1)], 0).cast::<i32>().eval()?;
    let factors = where_(orders.equal(0), T::Double::nearest(1.0), x.expand_dims(1)?);
    let powers = factors.cumprod(1).cast::<T::Double>().eval()?;
    // The problem is far better conditioned if all columns have the same norm.
    let lengths = norm(&powers, 0).eval()?;
    let lengths = where_(lengths.equal(0.0), 1.0, lengths).cast::<T::Double>().eval()?;
    // Below this cutoff, a singular value improves the fit by less than rounding the coefficients
    // would harm it.
    let cutoff = is_single::<T>().then(|| T::DTYPE.epsilon() / 4.0);
    let fit = lstsq(powers / &lengths, ldexp(y.cast::<T::Double>(), -&y_exponents), cutoff)?;
    let (lengths, orders) = match y.ndim() {
        2 => (lengths.expand_dims(1)?, orders.expand_dims(1)?),
        _ => (lengths, orders),
    };
    ldexp(fit.x / lengths, y_exponents - orders * x_exponent).eval()?.flip(0)?.cast().eval()
}
