//! The distribution that needs a factorisation.

use cuda_safe::Result;

use super::Generator;
use crate::error::{ensure, numerical};
use crate::expr::materialize;
use crate::linalg::{Scalar, eigh};
use crate::{Array, Float, Operand};

impl Generator {
    /// Normal vectors with this `mean` and `covariance`, along one more axis after those of `shape`.
    /// It waits for the GPU.
    ///
    /// # Errors
    /// If the covariance does not fit the mean, or is not symmetric and positive semidefinite; or as for
    /// [`eigh`].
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
            let (variances, directions) = eigh(&covariance)?;
            let slack =
                variances.abs().max(..) * T::nearest(if size_of::<T>() == 8 { 1e-8 } else { 1e-4 });
            let is_symmetric = (&covariance - covariance.t()).abs().less_equal(&slack).all(..);
            ensure!(is_symmetric.item()?, "it is not symmetric");
            if variances.less(-slack).any(..).item()? {
                return Err(numerical!("it is not positive semidefinite"));
            }
            let root = (directions * variances.maximum(T::nearest(0.0)).sqrt()).eval()?;
            (self.standard_normal::<T>([shape.as_ref(), &[len]].concat()).matmul(root.t())? + mean)
                .eval()
        })
    }
}
