//! Finding plane rotations, and the modified ones that need no square root.

use bytemuck::Zeroable;

use super::Vector;
use super::element::{Aligned, Scalar};
use super::handle::{cublas, named, submit};
use super::level1::pair;
use crate::error::ensure;
use crate::order::scope;
use crate::{Result, Stream};

/// Finds the rotation with which [`rot`](super::rot) turns `(a, b)` into `(r, 0)`, and returns
/// `(cos, sin, r)`. The call may wait for the GPU.
#[doc(alias = "cublasSrotg", alias = "cublasDrotg", alias = "cublasCrotg")]
#[doc(alias = "cublasZrotg")]
pub fn rotg<T: Scalar>(gpu: &Stream, a: T, b: T) -> Result<(T::Real, T, T)> {
    named("rotg", || {
        scope::check_may_wait("returning a number to the host")?;
        let ([mut r, mut b, mut sin], mut cos) =
            ([a, b, T::zeroed()].map(Aligned), T::Real::zeroed());
        // SAFETY: only locals are passed. In the host pointer mode, cuBLAS has finished with them
        // when the call returns.
        submit(gpu, &[], |handle| unsafe {
            cublas!(T: cublasSrotg_v2 cublasDrotg_v2 cublasCrotg_v2 cublasZrotg_v2
                (handle, (&raw mut r).cast(), (&raw mut b).cast(), (&raw mut cos).cast(),
                    (&raw mut sin).cast()))
        })?;
        Ok((cos, sin.0, r.0))
    })
}

/// What [`rotmg`] finds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModifiedRotation<T> {
    /// The rows of the matrix for [`rotm`]. The elements that BLAS implies by a flag are filled in.
    pub matrix: [[T; 2]; 2],
    /// The new weights.
    pub weights: [T; 2],
    /// The value that the rotation turns `x` into.
    pub x: T,
}

/// Finds the matrix that turns the real `(x, y)` into `(x', 0)`, and new weights that preserve the
/// sum `weights[0] x² + weights[1] y²`. The call may wait for the GPU.
///
/// The call also fails if a number is not finite, or a weight is over 10³⁰ (10²⁹⁰ for `f64`).
#[doc(alias = "cublasSrotmg", alias = "cublasDrotmg")]
pub fn rotmg<T: Scalar<Real = T> + From<f32> + Into<f64>>(
    gpu: &Stream,
    mut weights: [T; 2],
    [mut x, y]: [T; 2],
) -> Result<ModifiedRotation<T>> {
    named("rotmg", || {
        scope::check_may_wait("returning a number to the host")?;
        // The routine rescales a weight until it is in range, so it would loop forever on an
        // infinity.
        let most = if size_of::<T>() == 4 { 1e30 } else { 1e290 };
        let [own, point] = [weights, [x, y]].map(|pair| pair.map(Into::<f64>::into));
        let fits =
            own.iter().all(|weight| weight.abs() <= most) && point.iter().all(|x| x.is_finite());
        ensure!(
            fits,
            InvalidArgument,
            "{point:?} must be finite, and the weights {own:?} at most {most:e}"
        );
        let mut found = [T::zeroed(); 5];
        let ([first, second], y) = (weights.each_mut().map(std::ptr::from_mut), &raw const y);
        // SAFETY: as in `rotg`.
        submit(gpu, &[], |handle| unsafe {
            let (x, found) = (&raw mut x, found.as_mut_ptr());
            match size_of::<T>() {
                4 => cublas!(cublasSrotmg_v2(
                    handle,
                    first.cast(),
                    second.cast(),
                    x.cast(),
                    y.cast(),
                    found.cast()
                )),
                _ => cublas!(cublasDrotmg_v2(
                    handle,
                    first.cast(),
                    second.cast(),
                    x.cast(),
                    y.cast(),
                    found.cast()
                )),
            }
        })?;
        let ([flag, h11, h21, h12, h22], [zero, one, minus_one]) =
            (found, [0.0f32, 1.0, -1.0].map(T::from));
        let matrix = match flag.into() as i32 {
            -1 => [[h11, h12], [h21, h22]],
            0 => [[one, h12], [h21, one]],
            1 => [[h11, one], [minus_one, h22]],
            _ => [[one, zero], [zero, one]],
        };
        Ok(ModifiedRotation { matrix, weights, x })
    })
}

/// Multiplies each real pair `(x[i], y[i])` by the matrix with these rows.
#[doc(alias = "cublasSrotm", alias = "cublasDrotm")]
pub fn rotm<'a, T: Scalar<Real = T> + From<f32>>(
    gpu: &Stream,
    x: impl Into<Vector<'a, T>>,
    y: impl Into<Vector<'a, T>>,
    [[h11, h12], [h21, h22]]: [[T; 2]; 2],
) -> Result<()> {
    named("rotm", || {
        // The flag says that all four elements are given.
        let ((x, y, n), given) = (pair(x, y)?, Aligned([T::from(-1.0), h11, h21, h12, h22]));
        // SAFETY: the vectors are checked views of equal length, and are named.
        submit(gpu, &[x.write(), y.write()], |handle| unsafe {
            match size_of::<T>() {
                4 => cublas! { cublasSrotm_v2_64(handle, n, x.pointer(), x.lead(), y.pointer(),
                y.lead(), given.pointer()) },
                _ => cublas! { cublasDrotm_v2_64(handle, n, x.pointer(), x.lead(), y.pointer(),
                y.lead(), given.pointer()) },
            }
        })
    })
}
