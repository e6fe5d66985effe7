//! Piecewise cubics through given points.

use std::ops::Deref;

use cuda_safe::Result;

use super::columns::{around, to_reals};
use super::slopes::{Condition, Constraint, Curves};
use super::{Extrapolate, PPoly};
use crate::extend::{self, ensure, named, on_stream};
use crate::{Array, Expr, Float, Inexact, Int, Operand, Real};

/// The boundary condition at an end of a [`CubicSpline`]. Pass one for both ends, or an array of
/// two.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[doc(alias = "bc_type")]
pub enum End<T: Inexact> {
    /// The two outermost pieces are one polynomial.
    #[default]
    NotAKnot,
    /// The second derivative is 0.
    Natural,
    /// The first derivative is 0.
    Clamped,
    /// The curve repeats smoothly. Both ends must have this condition, and the same value.
    Periodic,
    /// The first derivative, which broadcasts to the shape of `y` without its axis.
    FirstDerivative(Expr<T>),
    /// The second derivative, which broadcasts to the shape of `y` without its axis.
    SecondDerivative(Expr<T>),
}

impl<T: Inexact> End<T> {
    /// [`FirstDerivative`](Self::FirstDerivative) of a scalar, an array or an expression.
    pub fn first_derivative(value: impl Operand<T>) -> Self {
        Self::FirstDerivative(Expr::of(value))
    }

    /// [`SecondDerivative`](Self::SecondDerivative) of a scalar, an array or an expression.
    pub fn second_derivative(value: impl Operand<T>) -> Self {
        Self::SecondDerivative(Expr::of(value))
    }

    fn constraint(self, data: &Data) -> Result<Constraint> {
        let (condition, given) = match self {
            Self::NotAKnot => (Condition::NotAKnot, None),
            Self::Natural => (Condition::SecondDerivative, None),
            Self::Clamped => (Condition::FirstDerivative, None),
            Self::Periodic => (Condition::Periodic, None),
            Self::FirstDerivative(given) => (Condition::FirstDerivative, Some(given)),
            Self::SecondDerivative(given) => (Condition::SecondDerivative, Some(given)),
        };
        let for_each_column = |given| {
            let given = on_stream(data.knots.stream(), given).broadcast_to(&data.others);
            to_reals(given).map_err(|error| error.during("the derivative at an end"))
        };
        Ok((condition, given.map(for_each_column).transpose()?))
    }
}

impl<T: Inexact> From<End<T>> for [End<T>; 2] {
    fn from(end: End<T>) -> Self {
        [end.clone(), end]
    }
}

/// The points that a curve goes through.
struct Data {
    knots: Array<f64>,
    curves: Curves,
    /// The shape of the values without `axis`.
    others: Vec<usize>,
    axis: usize,
}

impl Data {
    fn new<X: Real, T: Inexact>(x: Expr<X>, y: Expr<T>, axis: impl Int) -> Result<Self> {
        let mut others = y.shape()?.to_vec();
        let axis = extend::axis(axis, others.len())?;
        let (shape, given) = (around::<T>(&others, axis), x.shape()?);
        ensure!(given.len() == 1, "x has shape {given:?}, not one axis");
        ensure!(given[0] >= 2, "x must have at least 2 points, not {}", given[0]);
        ensure!(
            given[0] == shape[1],
            "x has {} points, but y has {} along axis {axis}",
            given[0],
            shape[1]
        );
        others.remove(axis);
        let stream = y.stream()?.clone();
        let knots = on_stream(&stream, x).cast::<f64>().eval()?;
        let curves = Curves::new(&knots, &to_reals(y)?, shape);
        Ok(Self { knots, curves, others, axis })
    }

    fn with<T: Inexact>(self, coefficients: Array<f64>) -> PPoly<T> {
        PPoly::from_parts(self.knots, coefficients, self.others, self.axis)
    }
}

/// A piecewise cubic through given points, with a continuous second derivative. It has the methods
/// of [`PPoly`].
///
/// ```
/// use cuda_array::Array;
/// use cuda_array::interpolate::{CubicSpline, End};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [2], &[0.0f64, 1.0])?;
/// let cube = CubicSpline::new(&x, &x, 0, [End::Clamped, End::first_derivative(3.0)])?;
/// assert_eq!(cube.evaluate(&x + 0.5)?.to_vec()?, [0.125, 3.375]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Debug)]
pub struct CubicSpline<T: Inexact>(PPoly<T>);

impl<T: Inexact> CubicSpline<T> {
    /// The spline that has the values `y`, along `axis`, at the knots `x`. This waits for the GPU,
    /// to check them.
    ///
    /// # Errors
    /// If `x` is not a strictly increasing vector of at least 2 points, as many as `y` has along
    /// `axis`; if `x`, `y` or the slopes are not finite; or if `ends` do not fit `y`.
    pub fn new<X: Real>(
        x: impl Operand<X>,
        y: impl Operand<T>,
        axis: impl Int,
        ends: impl Into<[End<T>; 2]>,
    ) -> Result<Self> {
        named("CubicSpline", || {
            let (data, [start, end]) = (Data::new(Expr::of(x), Expr::of(y), axis)?, ends.into());
            let is_periodic = matches!(start, End::Periodic);
            ensure!(
                is_periodic == matches!(end, End::Periodic),
                "only one of the ends is periodic"
            );
            let ends = [start.constraint(&data)?, end.constraint(&data)?];
            let (tolerance, extrapolate) = match is_periodic {
                true => (5.0 * T::DTYPE.epsilon(), Extrapolate::Periodically),
                false => (f64::INFINITY, Extrapolate::Ends),
            };
            let coefficients =
                data.curves.pieces(|curves| curves.spline_slopes(&ends), tolerance)?;
            Ok(Self(data.with(coefficients).extrapolate(extrapolate)))
        })
    }
}

/// A piecewise cubic through given points that is monotonic wherever the points are, and so never
/// overshoots. Its first derivative is continuous. It has the methods of [`PPoly`].
///
/// ```
/// use cuda_array::Array;
/// use cuda_array::interpolate::PchipInterpolator;
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [4], &[0.0f32, 1.0, 2.0, 3.0])?;
/// let step = PchipInterpolator::new(&x, x.greater(1.0).cast::<f32>(), 0)?;
/// assert_eq!(step.evaluate(&x * 0.5)?.to_vec()?, [0.0, 0.0, 0.0, 0.5]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias = "pchip", alias = "pchip_interpolate")]
pub struct PchipInterpolator<T: Inexact>(PPoly<T>);

impl<T: Float> PchipInterpolator<T> {
    /// The curve that has the values `y`, along `axis`, at the knots `x`. This waits for the GPU,
    /// to check them.
    ///
    /// # Errors
    /// As for [`CubicSpline::new`].
    pub fn new<X: Real>(x: impl Operand<X>, y: impl Operand<T>, axis: impl Int) -> Result<Self> {
        named("PchipInterpolator", || {
            let data = Data::new(Expr::of(x), Expr::of(y), axis)?;
            let coefficients = data.curves.pieces(Curves::monotone_slopes, f64::INFINITY)?;
            Ok(Self(data.with(coefficients)))
        })
    }
}

macro_rules! piecewise {
    ($($curve:ident)+) => {$(
        impl<T: Inexact> $curve<T> {
            /// The same curve, with another rule for points outside its knots.
            #[must_use]
            pub fn extrapolate(self, rule: Extrapolate) -> Self {
                Self(self.0.extrapolate(rule))
            }
        }

        impl<T: Inexact> Deref for $curve<T> {
            type Target = PPoly<T>;

            fn deref(&self) -> &PPoly<T> {
                &self.0
            }
        }

        impl<T: Inexact> From<$curve<T>> for PPoly<T> {
            fn from(curve: $curve<T>) -> Self {
                curve.0
            }
        }
    )+};
}
piecewise!(CubicSpline PchipInterpolator);
