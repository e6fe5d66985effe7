//! The norms of vectors.

use crate::{Axes, DType, Element, Expr, Float, Inexact, Operand, Ordered};

/// The Euclidean norm over `axes`, which over two is a matrix's Frobenius norm. It fuses like any
/// reduction.
pub fn norm<T: Inexact<Real: Float>>(x: impl Operand<T>, axes: impl Into<Axes>) -> Expr<T::Real> {
    vector_norm(x, 2.0, axes)
}

/// `sum(|x|^order)^(1/order)` over `axes`. An infinite order gives the largest or the smallest
/// magnitude, and 0 the number of elements that are not zero.
pub fn vector_norm<T: Inexact<Real: Float>>(
    x: impl Operand<T>,
    order: f64,
    axes: impl Into<Axes>,
) -> Expr<T::Real> {
    let (x, axes) = (Expr::of(x), axes.into());
    match T::DTYPE {
        // The powers of a 16-bit float soon leave its range.
        DType::F16 | DType::BF16 => of_order(x.cast::<f32>(), order, axes).cast(),
        _ => of_order(x, order, axes),
    }
}

fn of_order<T: Inexact<Real: Float>>(x: Expr<T>, order: f64, axes: Axes) -> Expr<T::Real> {
    let total = |terms: Expr<T::Real>| terms.sum(axes.clone()).cast::<T::Real>();
    match order {
        0.0 => x.count_nonzero(axes).cast(),
        1.0 => total(x.abs()),
        2.0 if T::DTYPE.is_complex() => total(x.clone().real().square() + x.imag().square()).sqrt(),
        2.0 => total(x.real().square()).sqrt(),
        f64::INFINITY => largest(x.abs(), axes),
        f64::NEG_INFINITY => x.abs().min(axes),
        _ => total(x.abs().power(number::<T::Real>(order))).power(number::<T::Real>(1.0 / order)),
    }
}

/// The largest of some magnitudes, and 0 of none.
pub(super) fn largest<T: Ordered>(magnitudes: Expr<T>, axes: impl Into<Axes>) -> Expr<T> {
    match magnitudes.shape().is_ok_and(|shape| shape.contains(&0)) {
        true => magnitudes.sum(axes).cast(),
        false => magnitudes.max(axes),
    }
}

pub(super) fn number<T: Element>(value: f64) -> T {
    T::nearest(value)
}
