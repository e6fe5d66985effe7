//! The norms of vectors.

use crate::{Axes, Complex, Expr, Float, Inexact, Operand, Ordered};

/// The Euclidean norm over `axes`. Over two axes it is a matrix's Frobenius norm. It fuses like any
/// reduction, and overflows or underflows only if the result itself is out of range.
#[track_caller]
pub fn norm<T: Inexact<Real: Float>>(x: impl Operand<T>, axes: impl Into<Axes>) -> Expr<T::Real> {
    let _site = crate::error::Site::enter();
    vector_norm(x, 2.0, axes)
}

/// `sum(|x|^order)^(1/order)` over `axes`. An infinite order gives the largest or the smallest
/// magnitude, and 0 the number of elements that are not zero.
#[track_caller]
pub fn vector_norm<T: Inexact<Real: Float>>(
    x: impl Operand<T>,
    order: f64,
    axes: impl Into<Axes>,
) -> Expr<T::Real> {
    let _site = crate::error::Site::enter();
    let (x, axes) = (Expr::of(x), axes.into());
    match order {
        0.0 => x.count_nonzero(axes).cast(),
        1.0 if T::DTYPE.is_complex() => x.cast::<Complex<f64>>().abs().sum(axes).cast(),
        1.0 => x.abs().cast::<f64>().sum(axes).cast(),
        2.0 => x.euclidean_norm(axes),
        f64::INFINITY => largest(x.abs(), axes),
        f64::NEG_INFINITY => x.abs().min(axes),
        _ => x.power_norm(order, axes),
    }
}

/// The largest of some magnitudes, or 0 if there are none.
pub(super) fn largest<T: Ordered>(magnitudes: Expr<T>, axes: impl Into<Axes>) -> Expr<T> {
    match magnitudes.shape().is_ok_and(|shape| shape.contains(&0)) {
        true => magnitudes.sum(axes).cast(),
        false => magnitudes.max(axes),
    }
}
