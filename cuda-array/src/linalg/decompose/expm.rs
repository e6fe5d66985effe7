//! The matrix exponential, by scaling and squaring a Padé approximant.

use cuda_safe::Result;

use super::lu::solve;
use super::stack::{Scalar, check_finite};
use crate::error::{ensure, named};
use crate::expr::materialize;
use crate::linalg::norms::number;
use crate::linalg::products::square;
use crate::{Array, Complex, Expr, Keep, Operand, where_};

const DEGREE: usize = 13;
/// Up to this 1-norm, the approximant is exact in double precision (Higham, 2005).
const MAX_NORM: f64 = 5.37;

/// Of the numerator, the lowest power's first. The denominator is the numerator of `-a`.
fn coefficients() -> [f64; DEGREE + 1] {
    let mut all = [1.0; DEGREE + 1];
    for k in 1..=DEGREE {
        all[k] = all[k - 1] * (DEGREE + 1 - k) as f64 / (k * (2 * DEGREE + 1 - k)) as f64;
    }
    all
}

/// The exponential of each square matrix.
///
/// # Errors
/// As [the module](crate::linalg) says, or if the sum of a column's magnitudes overflows `f64`.
pub fn expm<T: Scalar>(a: impl Operand<T>) -> Result<Array<T>> {
    named("expm", || {
        let a = materialize(a)?;
        square(a.shape())?;
        if a.is_empty() {
            return a.copy();
        }
        check_finite("the matrix", &a)?;
        // Each matrix is halved only as often as it needs, since every squaring loses accuracy.
        let halvings = (growth(&a)? / MAX_NORM).log2().ceil().maximum(0.0).eval()?;
        let most = halvings.max(..).item()?;
        ensure!(most.is_finite(), "the matrix's norm overflows");
        let mut result = approximant(&(&a * (-&halvings).exp2().cast::<T>()).eval()?)?;
        for done in 0..most as u32 {
            result = where_(halvings.greater(f64::from(done)), result.matmul(&result)?, result)
                .eval()?;
        }
        Ok(result)
    })
}

/// A bound on how quickly the norms of each matrix's high powers grow. It is all that the approximant
/// feels, and may be far below the norm (Al-Mohy and Higham, 2009).
fn growth<T: Scalar>(a: &Array<T>) -> Result<Expr<f64>> {
    let magnitudes = a.cast::<Complex<f64>>().abs().eval()?;
    // The column sums of each power of the magnitudes, from the first.
    let mut sums = vec![magnitudes.sum(Keep(-2)).eval()?];
    for power in 1..10 {
        sums.push(sums[power - 1].matmul(&magnitudes)?);
    }
    let root = |power: usize| sums[power - 1].max(Keep(-1)).power(1.0 / power as f64);
    Ok(root(8).maximum(root(10)).fmin(root(1)))
}

fn approximant<T: Scalar>(a: &Array<T>) -> Result<Array<T>> {
    let (c, n) = (coefficients().map(number::<T>), square(a.shape())?.1);
    let (identity, a2) = (Array::<T>::eye(a.stream(), [n, n], 0)?, a.matmul(a)?);
    let a4 = a2.matmul(&a2)?;
    let a6 = a4.matmul(&a2)?;
    // The sum of `c[first + 2k] a^(2k)`, with one more product.
    let every_other = |first: usize| -> Result<_> {
        let three = |k: usize| &a2 * c[k] + &a4 * c[k + 2] + &a6 * c[k + 4];
        Ok(a6.matmul(three(first + 8))? + three(first + 2) + &identity * c[first])
    };
    let (even, odd) = (every_other(0)?, a.matmul(every_other(1)?)?);
    solve(&even - &odd, &even + &odd)
}
