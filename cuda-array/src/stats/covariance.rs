//! Covariance and correlation.

use cuda_safe::Result;

use crate::error::ensure;
use crate::expr::{materialize, methods};
use crate::{Array, Complex, Element, Expr, Inexact, eval_all, where_};

/// The sums of the products of each pair of centred variables, in the wide type `W`, and an
/// exponent for each variable. The variable has been divided by 2 to that power.
fn products<T: Element, W: Inexact>(observations: &Expr<T>) -> Result<(Array<W>, Array<i32>)> {
    let shape = observations.shape()?;
    ensure!(matches!(shape.len(), 1 | 2), "cov: shape {shape:?} is neither a vector nor a matrix");
    let (count, variables) = (shape[shape.len() - 1], shape[..shape.len() - 1].iter().product());
    let (centred, exponents) = observations.centred::<W>((-1).into());
    let (centred, exponents) = eval_all((centred, observations.beside(exponents)))?;
    let (centred, exponents) = (centred.reshape([variables, count])?, exponents.ravel()?);
    let conjugate =
        if W::DTYPE.is_complex() { centred.conj().eval() } else { materialize(&centred) }?;
    let products = centred.matmul(conjugate.t())?;
    if W::DTYPE.is_complex() {
        // A variance is real, but fused multiply-adds leave it an imaginary part.
        let squares = products.diagonal(0)?;
        squares.assign(squares.cast::<f64>().cast::<W>())?;
    }
    Ok((products, exponents))
}

/// Casts the matrix to the result's type. For a single variable, the result has no axes.
fn finished<W: Element, R: Element>(matrix: Expr<W>) -> Result<Array<R>> {
    let matrix = matrix.cast().eval()?;
    if matrix.len() == 1 { matrix.squeeze(..) } else { Ok(matrix) }
}

fn covariance<T: Element, W: Inexact>(
    observations: &Expr<T>,
    ddof: usize,
) -> Result<Array<T::Mean>> {
    let (products, exponents) = products::<T, W>(observations)?;
    let divisor = observations.shape()?.last().map_or(0, |count| count.saturating_sub(ddof));
    finished((products / W::nearest(divisor as f64)).shifted(exponents.expand_dims(1)? + exponents))
}

fn correlation<T: Element, W: Inexact>(observations: &Expr<T>) -> Result<Array<T::Mean>> {
    let (products, _) = products::<T, W>(observations)?;
    let squares = products.diagonal(0)?;
    let sizes = (squares.expand_dims(1)?.cast::<f64>() * squares.cast::<f64>()).sqrt();
    let ratio = products / sizes.cast::<W>();
    // Rounding may have taken the ratio's magnitude past 1.
    let is_beyond = ratio.clone().abs().cast::<f64>().greater(1.0);
    finished(where_(is_beyond, ratio.clone().sign(), ratio))
}

methods! {
    /// The sample covariance of each pair of rows. Each row is a variable, and each column an
    /// observation. For a single variable, the result has no axes.
    ///
    /// # Errors
    /// If the input is neither a vector nor a matrix, or as for [`matmul`](Self::matmul).
    pub fn cov(&self) -> Result<Array<T::Mean>> {
        self.cov_ddof(1)
    }

    /// [`cov`](Self::cov), dividing by `n - ddof` instead of `n - 1` for `n` observations.
    ///
    /// # Errors
    /// As for [`cov`](Self::cov).
    pub fn cov_ddof(&self, ddof: usize) -> Result<Array<T::Mean>> {
        match T::DTYPE.is_complex() {
            true => covariance::<T, Complex<f64>>(self, ddof),
            false => covariance::<T, f64>(self, ddof),
        }
    }

    /// Pearson's correlation of each pair of rows; NaN if either is constant.
    ///
    /// # Errors
    /// As for [`cov`](Self::cov).
    pub fn corrcoef(&self) -> Result<Array<T::Mean>> {
        match T::DTYPE.is_complex() {
            true => correlation::<T, Complex<f64>>(self),
            false => correlation::<T, f64>(self),
        }
    }
}
