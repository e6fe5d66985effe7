//! The one bound that code needs to be generic over `f32` and `f64`.

use std::fmt::{Display, LowerExp};
use std::iter::{Product, Sum};
use std::ops::{Add, Div, Mul, Sub};

use crate::element::sealed::{HasPair, Part};
use crate::{Array, Complex, Expr, Float, RightOperand};

/// `f32` or `f64`, with all that the two have in common.
///
/// Under this bound, sums and means have the type `T`, `Complex<T>` is an element type, and every
/// module accepts both. On the host, `T` has Rust's operators, the constants below, and the
/// functions of [`num_traits::Float`].
///
/// ```
/// use cuda_array::{Array, Precision, Result};
///
/// fn blend<T: Precision>(x: &Array<T>, weight: T) -> Result<T> {
///     let logit = (x / (1 - x).maximum(T::EPSILON)).log();
///     (weight.sqrt() * logit * 0.5).mean(..).item()
/// }
///
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// assert_eq!(blend(&Array::full(&gpu, [3], 0.5f32)?, 4.0)?, 0.0);
/// assert_eq!(blend(&Array::full(&gpu, [3], 0.5f64)?, 4.0)?, 0.0);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// A scalar to the left of a generic array must be a `T` or an integer literal, as in `1 - &x`.
/// Write any other literal on the right, or as [`T::nearest(0.5)`](crate::Element::nearest).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `f32` or `f64`",
    note = "convert an array with `.cast::<f32>()`; in generic code, use the bound `T: Precision`"
)]
#[doc(alias = "floating", alias = "finfo")]
pub trait Precision:
    Float
    + Part
    + num_traits::Float
    + num_traits::NumAssign
    + Sum
    + Product
    + Default
    + Display
    + LowerExp
    + Into<f64>
    + HasPair<Pair: RightOperand<Self, Output = Complex<Self>>>
    + LeftOf<Self>
    + LeftOf<Complex<Self>>
{
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;
    /// π.
    const PI: Self;
    /// The distance from 1 to the next number.
    const EPSILON: Self;
    /// The largest finite number.
    const MAX: Self;
    /// The smallest finite number, `-MAX`.
    const MIN: Self;
    /// The smallest positive normal number.
    #[doc(alias = "tiny")]
    const MIN_POSITIVE: Self;
    /// Infinity.
    const INFINITY: Self;
    /// Minus infinity.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
}

macro_rules! precisions {
    ($($type:ident)+) => {$(
        #[diagnostic::do_not_recommend]
        impl Precision for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const PI: Self = std::$type::consts::PI;
            const EPSILON: Self = $type::EPSILON;
            const MAX: Self = $type::MAX;
            const MIN: Self = $type::MIN;
            const MIN_POSITIVE: Self = $type::MIN_POSITIVE;
            const INFINITY: Self = $type::INFINITY;
            const NEG_INFINITY: Self = $type::NEG_INFINITY;
            const NAN: Self = $type::NAN;
        }

        impl LeftOf<Self> for $type {}
        impl LeftOf<Complex<Self>> for $type {}
    )+};
}
precisions!(f32 f64);

macro_rules! left_of {
    ($($operator:ident)+) => {
        /// A scalar that may stand to the left of an array of `T`. The orphan rule forbids
        /// implementing an operator for a generic scalar type, so generic code gets the impls for
        /// `f32` and `f64` through this bound.
        pub trait LeftOf<T>: Sized $(
            + $operator<Array<T>, Output = Expr<T>>
            + $operator<Expr<T>, Output = Expr<T>>
            + for<'a> $operator<&'a Array<T>, Output = Expr<T>>
            + for<'a> $operator<&'a Expr<T>, Output = Expr<T>>
        )+ {}
    };
}
left_of!(Add Sub Mul Div);
