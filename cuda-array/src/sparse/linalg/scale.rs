//! Brings vectors and operators to a moderate size by powers of two, so that the iterations neither
//! overflow nor underflow. What is moderate already is left as it is.

use cuda_safe::Result;

use super::LinearOperator;
use crate::extend::scaling::{largest_size, ldexp, moderate_exponent};
use crate::{Array, Inexact};

/// `value` times 2 to the power `exponent`, even where that power alone is out of range.
pub(super) fn shifted_number(value: f64, exponent: i32) -> f64 {
    value * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}

/// `x` times 2 to the power `exponent`. For 0 it is `x` itself.
pub(super) fn shifted<T: Inexact>(x: &Array<T>, exponent: i32) -> Result<Array<T>> {
    if exponent == 0 { Ok(x.view()) } else { ldexp(x, exponent).eval() }
}

/// The binary exponent of a number that is finite and above 0.
pub(super) fn exponent_of(size: f64) -> Option<i32> {
    (size > 0.0 && size.is_finite()).then(|| size.log2().floor() as i32)
}

/// How far `exponent` lies beyond the moderate ones.
pub(super) fn excess<T: Inexact>(exponent: i32) -> i32 {
    exponent - exponent.clamp(-moderate_exponent::<T>(), moderate_exponent::<T>())
}

/// A vector scaled to a moderate size. The original is `vector * 2^shift`.
pub(super) struct Moderate<T> {
    pub(super) vector: Array<T>,
    pub(super) shift: i32,
    /// The binary exponent of the largest element of `vector`, unless that is 0 or not finite.
    exponent: Option<i32>,
}

impl<T: Inexact> Moderate<T> {
    pub(super) fn new(x: &Array<T>) -> Result<Self> {
        let exponent = exponent_of(largest_size(x, ..).item()?);
        let shift = exponent.filter(|&exponent| excess::<T>(exponent) != 0).unwrap_or(0);
        Ok(Self { vector: shifted(x, -shift)?, shift, exponent: exponent.map(|own| own - shift) })
    }

    /// The binary exponent of the factor by which `a` enlarges this vector, or `None` if no product
    /// is finite and above 0.
    pub(super) fn gain(&self, a: &LinearOperator<'_, T>) -> Result<Option<i32>> {
        let Some(own) = self.exponent else { return Ok(None) };
        // A product that overflows or vanishes is tried again with a smaller or a larger vector.
        for shift in [0, -2, 2].map(|steps| steps * moderate_exponent::<T>()) {
            let image = a.matvec(shifted(&self.vector, shift)?)?;
            if let Some(exponent) = exponent_of(largest_size(image, ..).item()?) {
                return Ok(Some(exponent - shift - own));
            }
        }
        Ok(None)
    }

    /// `a` scaled to a moderate gain, and the exponent of the power of two that it was divided by.
    pub(super) fn moderated<'a>(
        &self,
        a: LinearOperator<'a, T>,
    ) -> Result<(LinearOperator<'a, T>, i32)> {
        let shift = self.gain(&a)?.map_or(0, excess::<T>);
        Ok((a.shifted(-shift), shift))
    }
}
