//! How variables vary together.

use cuda_safe::Result;

use crate::error::ensure;
use crate::expr::{materialize, methods};
use crate::{Array, Expr, Inexact, Keep, where_};

fn covariance<T: Inexact>(observations: Expr<T>, ddof: usize) -> Result<Array<T>> {
    let shape = observations.shape()?;
    ensure!(matches!(shape.len(), 1 | 2), "cov: shape {shape:?} is neither a vector nor a matrix");
    let (count, variables) = (shape[shape.len() - 1], shape[..shape.len() - 1].iter().product());
    let centred =
        (&observations - observations.mean(Keep(-1))).eval()?.reshape([variables, count])?;
    let conjugate =
        if T::DTYPE.is_complex() { centred.conj().eval() } else { materialize(&centred) }?;
    let products =
        centred.matmul(conjugate.t())? * T::nearest(1.0 / count.saturating_sub(ddof) as f64);
    if variables == 1 { products.eval()?.squeeze(..) } else { products.eval() }
}

fn correlation<T: Inexact>(observations: Expr<T>) -> Result<Expr<T>> {
    let covariance = covariance(observations, 1)?;
    if covariance.ndim() == 0 {
        return Ok(covariance.view() / covariance);
    }
    let deviations = covariance.diagonal(0)?.sqrt().eval()?;
    let ratio = covariance / deviations.expand_dims(1)? / deviations;
    // Rounding may have taken it past 1.
    let is_beyond = ratio.clone().abs().cast::<f64>().greater(1.0);
    Ok(where_(is_beyond, ratio.clone().sign(), ratio))
}

methods! {
    /// The sample covariance of each pair of rows, which are variables with an observation in each
    /// column. That of a single variable has no axes.
    ///
    /// # Errors
    /// If it is neither a vector nor a matrix, or as for [`matmul`](Self::matmul).
    pub fn cov(&self) -> Result<Array<T::Mean>> {
        self.cov_ddof(1)
    }

    /// [`cov`](Self::cov), dividing by the number of observations less `ddof`, and not less 1.
    ///
    /// # Errors
    /// As for [`cov`](Self::cov).
    pub fn cov_ddof(&self, ddof: usize) -> Result<Array<T::Mean>> {
        let observations = self.clone().cast::<T::Mean>();
        // Sums of products outgrow 16 bits.
        match size_of::<T::Mean>() {
            2 => covariance(observations.cast::<f32>(), ddof)?.cast().eval(),
            _ => covariance(observations, ddof),
        }
    }

    /// Pearson's correlation of each pair of rows.
    ///
    /// # Errors
    /// As for [`cov`](Self::cov).
    pub fn corrcoef(&self) -> Result<Array<T::Mean>> {
        match size_of::<T::Mean>() {
            2 => correlation(self.clone().cast::<f32>())?.cast().eval(),
            _ => correlation(self.clone().cast::<T::Mean>())?.eval(),
        }
    }
}
