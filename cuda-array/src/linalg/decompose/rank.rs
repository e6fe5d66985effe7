//! Deciding which singular values count towards the rank. The decision is made in double precision,
//! so the cutoff need not allow for the method's errors, which grow with the number of rows.

use cuda_safe::Result;

use super::copy::{Copying, Lines};
use super::qr::{Factors, qr};
use super::stack::{Scalar, adjoint, check_finite, is_single, merge_batch, with_batch_of};
use super::svd::{Svd, by_gram_matrix, decompose, kernels};
use super::teams::Failure;
use crate::error::ensure;
use crate::expr::materialize;
use crate::kernel::compile_ahead;
use crate::linalg::matmul::split;
use crate::linalg::norms::norm;
use crate::linalg::scaling::{largest_size, ldexp, moderate_exponent, sizes};
use crate::{Array, Axes, Expr, Keep, Operand, where_};

/// The default cutoff grows with the longer side only until that is this many times the shorter.
const MAX_ASPECT: usize = 8;
/// With fewer rows, one kernel decomposes a matrix as quickly as its Gram matrix.
const MIN_GRAM_ROWS: usize = 1024;
/// A fit magnifies the rounding errors of a Gram matrix by the ratio of its eigenvalues. Down to
/// this ratio they stay below single precision, however long its sums are.
const MIN_GRAM_SQUARE: f64 = 1e-5;

/// The decomposition of matrices that have each been divided by a power of two.
pub(super) struct Truncated<D: Scalar> {
    pub(super) a: Array<D>,
    /// The exponents of those powers. The array has the matrices' two axes, with size 1.
    pub(super) exponent: Array<i32>,
    pub(super) svd: Svd<D>,
    /// Whether each singular value counts towards the rank.
    pub(super) counts: Expr<bool>,
}

impl<D: Scalar<Real = f64>> Truncated<D> {
    pub(super) fn of<T: Scalar<Double = D>>(
        a: &Array<T>,
        cutoff: Option<f64>,
        factors: Option<Factors>,
    ) -> Result<Self> {
        let [m, n] = split(a.shape())?.1;
        let (short, long) = (m.min(n), m.max(n));
        let fraction = cutoff.unwrap_or(long.min(MAX_ASPECT * short) as f64 * f64::EPSILON);
        ensure!((0.0..).contains(&fraction), "the cutoff must be at least 0, not {fraction}");
        if is_single::<T>()
            && let Some((a, svd)) = well_conditioned(a, factors)?
        {
            let counts = svd.s.greater(svd.s.slice_axis(-1, ..1)? * fraction);
            return Ok(Self { exponent: Array::zeros(a.stream(), [1, 1])?, a, svd, counts });
        }
        let (a, exponent, mut svd) =
            compile_ahead(a.stream(), &kernels::<D>(a.stream(), [m, n])?, || {
                let (a, exponent) = in_double("the matrix", a, Keep([-2, -1]))?;
                let svd = decompose(&a, factors)?;
                Ok((a, exponent, svd))
            })?;
        let exceeds = |svd: &Svd<D>, fraction: f64| -> Result<_> {
            Ok(svd.s.greater(svd.s.slice_axis(-1, ..1)? * fraction))
        };
        let (mut clean, mut may_count) = (a.view(), Expr::of(true));
        // Rounding the elements changes no singular value by more than this fraction of the
        // largest.
        let rounding = 2.0 * T::DTYPE.epsilon() * (short as f64).sqrt();
        if is_single::<T>() && cutoff.is_none() && !exceeds(&svd, rounding)?.all(..).item()? {
            if let Some(found) = without_rounding(&a, T::DTYPE.epsilon())? {
                (clean, may_count) = found;
                svd = decompose(&clean, factors)?;
            }
        } else if is_single::<T>() || cutoff.is_some() {
            return Ok(Self { counts: exceeds(&svd, fraction)?, a, exponent, svd });
        }
        if long > MAX_ASPECT * short {
            let is_doubtful =
                exceeds(&svd, fraction)? & !exceeds(&svd, long as f64 * f64::EPSILON)?;
            if (is_doubtful & &may_count).any(..).item()? {
                svd = refined(&clean)?;
            }
        }
        Ok(Self { counts: exceeds(&svd, fraction)? & may_count, a, exponent, svd })
    }
}

/// A single-precision `a` in double precision and its decomposition, if `a` is tall, and so well
/// conditioned that its Gram matrix gives that to more than single precision.
fn well_conditioned<T: Scalar<Double = D>, D: Scalar<Real = f64>>(
    a: &Array<T>,
    factors: Option<Factors>,
) -> Result<Option<(Array<D>, Svd<D>)>> {
    let (stack, [m, n]) = (merge_batch(a)?, split(a.shape())?.1);
    if a.is_empty() || m < MIN_GRAM_ROWS.max(2 * n) {
        return Ok(None);
    }
    let (double, sizes) = Copying::default().pack::<T, D>(&stack, Lines::Columns)?;
    // The other way names the cause.
    if sizes.finite(Failure::BadMatrix).is_err() {
        return Ok(None);
    }
    let Some(svd) = by_gram_matrix(&double.array, factors, Some(MIN_GRAM_SQUARE))? else {
        return Ok(None);
    };
    Ok(Some((with_batch_of(a, &double.array, 2)?, svd.with_batch_of(a)?)))
}

/// The binary exponent of the largest element along `axes`, and 0 if there are only zeros.
pub(super) fn largest_exponent<T: Scalar>(
    x: impl Operand<T>,
    axes: impl Into<Axes>,
) -> Result<Array<i32>> {
    largest_size(x, axes).frexp().1.eval()
}

/// `x` in double precision, divided by powers of two along `axes` if that is needed to keep it in
/// range. Also returns their exponents, with at least two axes. If `x` is not finite, the error
/// calls it `what`.
pub(super) fn in_double<T: Scalar>(
    what: &str,
    x: &Array<T>,
    axes: impl Into<Axes>,
) -> Result<(Array<T::Double>, Array<i32>)> {
    let (sizes, limit) = (sizes(x), 2f64.powi(2 * moderate_exponent::<T::Double>()));
    let is_in_range =
        sizes.clone().less(limit) & (sizes.clone().greater(1.0 / limit) | sizes.equal(0.0));
    if is_in_range.all(..).item()? {
        return Ok((materialize(x.cast())?, Array::zeros(x.stream(), [1, 1])?));
    }
    check_finite(what, x)?;
    let exponents = largest_exponent(x, axes)?;
    Ok((ldexp(x.cast::<T::Double>(), -&exponents).eval()?, exponents))
}

/// Removes the part of `a` that rounding its elements to within `epsilon` may have added to the
/// rank. Returns the cleaned matrices and whether each singular value remains, or `None` if all
/// remain. Rounding errors are relative to each element. So they are judged with the columns scaled
/// to one size, and a small variable is not mistaken for noise.
fn without_rounding<D: Scalar<Real = f64>>(
    a: &Array<D>,
    epsilon: f64,
) -> Result<Option<(Array<D>, Expr<bool>)>> {
    let columns = largest_exponent(a, Keep(-2))?;
    let rows = largest_exponent(ldexp(a, -&columns), Keep(-1))?;
    // Large rows are scaled down. Small ones are not scaled up, since they may be small by
    // cancellation.
    let shifts = rows.maximum(rows.mean(Keep(-2)).cast::<i32>()).eval()? + columns;
    let balanced = ldexp(a, -&shifts).eval()?;
    let values = decompose(&balanced, None)?.s;
    let is_left = values.greater(norm(&values, Keep(-1)) * (2.0 * epsilon)).eval()?;
    if is_left.all(..).item()? {
        return Ok(None);
    }
    let Svd { u, s, vh } = decompose(&balanced, Some(Factors::Reduced))?;
    let removed = where_(&is_left, 0.0, s).eval()?.expand_dims(-2)?;
    let noise = (u * removed.cast::<D>()).matmul(vh)?;
    Ok(Some(((a - ldexp(noise, shifts)).eval()?, is_left.expr())))
}

/// The decomposition, with errors that do not grow with the longer side. In the basis of a first
/// decomposition's vectors, each small singular value has a small column, and QR's error in a
/// column is proportional to that column.
fn refined<D: Scalar>(a: &Array<D>) -> Result<Svd<D>> {
    let [m, n] = split(a.shape())?.1;
    if m < n {
        return refined(&a.swapaxes(-1, -2)?)?.transposed();
    }
    let first = decompose(a, Some(Factors::Reduced))?.vh;
    let (q, r) = qr(a.matmul(adjoint(&first)?)?, Factors::Reduced)?;
    let Svd { u, s, vh } = decompose(&r, Some(Factors::Reduced))?;
    Ok(Svd { u: q.matmul(u)?, s, vh: vh.matmul(first)? })
}
