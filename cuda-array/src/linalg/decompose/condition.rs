//! Condition numbers.

use cuda_safe::Result;

use super::stack::Scalar;
use super::{MatrixNorm, inv, matrix_norm, slogdet, svdvals};
use crate::error::{ensure, named};
use crate::expr::materialize;
use crate::linalg::matmul::split;
use crate::linalg::products::square;
use crate::linalg::scaling::{largest_size, ldexp};
use crate::{Array, Element, Expr, Keep, Operand, where_};

/// The condition number of each matrix: its norm times that of its inverse. NumPy's default is
/// [`MatrixNorm::Spectral`].
///
/// That norm and [`MatrixNorm::MinSingular`] give the quotient of two singular values, and take
/// matrices of any shape. With the other norms, a singular matrix gives infinity.
///
/// ```
/// use cuda_array::Array;
/// use cuda_array::linalg::{MatrixNorm, cond};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let a = Array::from_slice(&gpu, [2, 2], &[8.0f32, 0.0, 0.0, 2.0])?;
/// assert_eq!(cond(&a, MatrixNorm::MaxRow)?.item()?, 4.0);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// If the matrices have no elements, or are not square and need to be; or as [the
/// module](crate::linalg) says.
pub fn cond<T: Scalar>(a: impl Operand<T>, which: MatrixNorm) -> Result<Array<T::Real>> {
    named("cond", || {
        let a = materialize(a)?;
        split(a.shape())?;
        let sides = &a.shape()[a.ndim() - 2..];
        ensure!(!sides.contains(&0), "the matrices of shape {:?} have no elements", a.shape());
        // Scaling changes no condition number, and keeps both norms in range.
        let scaled = ldexp(&a, -largest_size(&a, Keep([-2, -1])).frexp().1).eval()?;
        let infinity = T::Real::nearest(f64::INFINITY);
        let product = match which {
            MatrixNorm::Spectral | MatrixNorm::MinSingular => {
                let values = svdvals(&scaled)?;
                let (most, least) = (values.slice_axis(-1, 0)?, values.slice_axis(-1, -1)?);
                if which == MatrixNorm::Spectral { most / least } else { least / most }
            }
            _ => {
                let identity = Array::<T>::eye(a.stream(), [square(a.shape())?.1; 2], 0)?;
                let matrices = |each: Expr<bool>| each.expand_dims(-1).expand_dims(-1);
                let is_singular = slogdet(&scaled)?.0.equal(T::nearest(0.0));
                let inverses = inv(where_(matrices(is_singular.clone()), &identity, &scaled))?;
                // Replace an inverse that has overflowed, since its singular values cannot be
                // computed.
                let is_infinite = (is_singular | !inverses.isfinite().all([-2, -1])).eval()?;
                let inverses = where_(matrices(is_infinite.expr()), identity, inverses);
                where_(
                    is_infinite,
                    infinity,
                    matrix_norm(&scaled, which)? * matrix_norm(inverses, which)?,
                )
            }
        };
        where_(product.clone().isnan(), infinity, product).eval()
    })
}
