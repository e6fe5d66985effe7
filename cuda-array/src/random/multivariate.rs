//! The multivariate normal distribution, which needs a matrix factorisation.

use cuda_safe::Result;

use super::Generator;
use crate::error::{ensure, numerical};
use crate::expr::materialize;
use crate::linalg::{Scalar, eigh, norm};
use crate::{Array, Float, Operand, where_};

/// A matrix whose product with its own transpose is `covariance`. It is computed from the
/// correlations, so that each variable is checked and stays accurate at its own scale. The
/// correlations may have relative errors up to `slack`.
fn root(covariance: &Array<f64>, slack: f64) -> Result<Array<f64>> {
    ensure!(covariance.isfinite().all(..).item()?, "it holds NaN or an infinity");
    let indefinite = || numerical!("it is not positive semidefinite");
    let deviations = covariance.diagonal(0)?.sqrt().eval()?;
    let down = deviations.expand_dims(1)?;
    // A negative variance gives NaN here, and a variance of 0 with any covariance an infinity.
    let correlations =
        where_(covariance.equal(0.0), 0.0, covariance / &down / deviations).eval()?;
    if !correlations.abs().less_equal(2.0).all(..).item()? {
        return Err(indefinite());
    }
    let slack = (norm(&correlations, ..) * slack).eval()?;
    let is_symmetric = (&correlations - correlations.t()).abs().less_equal(&slack).all(..);
    ensure!(is_symmetric.item()?, "it is not symmetric");
    let (variances, directions) = eigh(&correlations)?;
    if variances.less(-slack).any(..).item()? {
        return Err(indefinite());
    }
    (directions * variances.maximum(0.0).sqrt() * down).eval()
}

impl Generator {
    /// Normal vectors with this `mean` and `covariance`. The vectors lie along an extra axis after
    /// those of `shape`. This waits for the GPU.
    ///
    /// # Errors
    /// If the covariance does not fit the mean, or is not symmetric and positive semidefinite at
    /// the scale of each variable; or as for [`eigh`].
    pub fn multivariate_normal<T: Float + Scalar>(
        &self,
        mean: impl Operand<T>,
        covariance: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Result<Array<T>> {
        let (mean, covariance) = (materialize(mean)?, materialize(covariance)?);
        covariance.during("multivariate_normal with a covariance", || {
            let len = mean.len();
            ensure!(
                mean.ndim() == 1 && len > 0 && covariance.shape() == [len, len],
                "the mean has shape {:?}",
                mean.shape()
            );
            let slack = if size_of::<T>() == 8 { 1e-8 } else { 1e-5 };
            let root = root(&covariance.cast().eval()?, slack)?.cast::<T>().eval()?;
            (self.standard_normal::<T>([shape.as_ref(), &[len]].concat()).matmul(root.t())? + mean)
                .eval()
        })
    }
}
