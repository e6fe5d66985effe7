//! The matrix exponential, by scaling and squaring a Taylor polynomial in double precision.
//!
//! A matrix is halved until even its fastest-growing variable changes little. The exponential of
//! the slow variables then differs from the identity by less than a rounding error. So the
//! squarings work on the difference from the identity, not on the exponential itself. Only matrix
//! products are used. They keep each zero of a triangular or block matrix, and do not depend on the
//! units of the variables.

use cuda_safe::Result;

use super::stack::{Scalar, check_finite};
use crate::error::named;
use crate::expr::materialize;
use crate::linalg::products::square;
use crate::linalg::scaling::ldexp;
use crate::{Array, Keep, Operand, where_};

/// The polynomial has this many groups of four terms. If the matrix's powers do not grow, the
/// omitted terms are below 10⁻¹⁹.
const GROUPS: usize = 5;

/// The exponential of each square matrix. An element that overflows is infinite or NaN, and spoils
/// only the elements that depend on it.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn expm<T: Scalar>(a: impl Operand<T>) -> Result<Array<T>> {
    named("expm", || {
        let a = materialize(a)?;
        square(a.shape())?;
        if a.is_empty() {
            return a.copy();
        }
        check_finite("the matrix", &a)?;
        let a = materialize(a.cast::<T::Double>())?;
        let mut result = exponential(&a, |x| x.matmul(x))?;
        if !result.isfinite().all(..).item()? {
            result = exponential(&a, square_with_infinities)?;
        }
        result.cast().eval()
    })
}

fn exponential<D: Scalar<Real = f64>>(
    a: &Array<D>,
    square_of: fn(&Array<D>) -> Result<Array<D>>,
) -> Result<Array<D>> {
    let (n, zero, one) = (square(a.shape())?.1, D::nearest(0.0), D::nearest(1.0));
    let (halvings, on_diagonal) = (halvings(a)?, Array::<bool>::eye(a.stream(), [n, n], 0)?);
    let is_zero = |part: crate::Expr<D>| part.equal(zero).all(Keep([-2, -1]));
    let is_triangular = (is_zero(a.tril(-1)) | is_zero(a.triu(1))).eval()?;
    let diagonal_of = |x: &Array<D>| x.diagonal(0)?.expand_dims(-1);

    // The exponential so far is `rest`, plus 1 on the diagonal of each row that `is_near` the
    // identity's.
    let mut rest = series(&ldexp(a, -&halvings).eval()?)?;
    let mut is_near = Array::full(a.stream(), diagonal_of(a)?.shape(), true)?;
    for done in 0..=halvings.max(..).item()? {
        if done > 0 {
            let across = is_near.swapaxes(-1, -2)?;
            let squared =
                square_of(&rest)? + where_(&is_near, &rest, zero) + where_(across, &rest, zero);
            rest = where_(halvings.greater_equal(done), squared, rest).eval()?;
        }
        let own = diagonal_of(&rest)?;
        let stays_near = (&is_near & own.abs().less_equal(0.5)).eval()?;
        let known = ldexp(diagonal_of(a)?, (-&halvings + done).minimum(0)).exp();
        let far = where_(&is_triangular, known, &own + where_(is_near, one, zero));
        let diagonal = where_(&stays_near, own, far).eval()?;
        (rest, is_near) = (where_(&on_diagonal, diagonal, rest).eval()?, stays_near);
    }
    where_(on_diagonal & is_near, &rest + one, &rest).eval()
}

/// How often to halve each matrix so that the norms of its high powers do not grow. The
/// polynomial's error depends only on that growth, which may be far below the norm (Al-Mohy and
/// Higham, 2009).
fn halvings<D: Scalar<Real = f64>>(a: &Array<D>) -> Result<Array<i32>> {
    let magnitudes = a.abs().eval()?;
    // The column sums of each power of the magnitudes, from the first.
    let mut sums = vec![magnitudes.sum(Keep(-2)).eval()?];
    for power in 1..6 {
        sums.push(sums[power - 1].matmul(&magnitudes)?);
    }
    let root = |power: usize| sums[power - 1].max(Keep(-1)).log2() / power as f64;
    // This many halvings are enough even if the norm overflows.
    let most = f64::from(f64::MAX_EXP + 1) + (square(a.shape())?.1 as f64).log2();
    // This bounds the growth of all later powers too, and does not depend on the variables' units.
    let ratio = where_(sums[5].equal(0.0), 0.0, &sums[5] / &sums[4]).max(Keep(-1)).log2();
    root(5).maximum(root(6)).fmin(root(1)).fmin(ratio).clip(0.0, most).ceil().cast().eval()
}

/// The Taylor polynomial without its first term, the identity, by Horner's rule in `a⁴`.
fn series<D: Scalar>(a: &Array<D>) -> Result<Array<D>> {
    let a2 = a.matmul(a)?;
    let (a3, a4) = (a2.matmul(a)?, a2.matmul(&a2)?);
    let weight = |power: usize| D::nearest(1.0 / (1..=power).map(|k| k as f64).product::<f64>());
    let group = |index: usize| {
        let [first, second, third, fourth] = [1, 2, 3, 4].map(|power| weight(4 * index + power));
        &a4 * fourth + &a3 * third + &a2 * second + a * first
    };
    let last = group(GROUPS - 1).eval()?;
    (0..GROUPS - 1).rev().try_fold(last, |later, index| (a4.matmul(later)? + group(index)).eval())
}

/// The matrix product `x x`, in which an overflowed element times 0 is 0.
fn square_with_infinities<D: Scalar<Real = f64>>(x: &Array<D>) -> Result<Array<D>> {
    let zero = D::nearest(0.0);
    let finite = where_(x.isfinite(), x, zero).eval()?;
    let (is_lost, is_used) = ((!x.isfinite()).cast::<f64>(), x.not_equal(zero).cast::<f64>());
    let is_reached = (is_lost.matmul(&is_used)? + is_used.matmul(&is_lost)?).greater(0.0);
    let directions = where_(x.isnan(), zero, x.sign()).eval()?;
    let overflowed = ldexp(directions.matmul(&directions)?.sign(), i32::from(i16::MAX));
    let overflowed = where_(overflowed.clone().equal(zero), D::nearest(f64::NAN), overflowed);
    where_(is_reached, overflowed, finite.matmul(&finite)?).eval()
}
