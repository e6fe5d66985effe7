//! The matrix exponential, by scaling and squaring a Padé approximant.

use cuda_safe::Result;

use super::lu::solve;
use super::stack::{Scalar, check_finite, named};
use crate::error::ensure;
use crate::expr::materialize;
use crate::linalg::norms::number;
use crate::linalg::products::square;
use crate::{Array, Complex, Keep, Operand, where_};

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
        let norms = a.cast::<Complex<f64>>().abs().sum(Keep(-2)).max(Keep(-1));
        // Each matrix is halved only as often as it needs, since every squaring loses accuracy.
        let halvings = (norms / MAX_NORM).log2().ceil().maximum(0.0).eval()?;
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
