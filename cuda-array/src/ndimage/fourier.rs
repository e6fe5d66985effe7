//! Filters on an image's Fourier transform.

#![allow(unsafe_code)]

use std::f64::consts::{PI, TAU};

use cuda_safe::Result;

use super::PerAxis;
use crate::extend::{self, Header, ensure, header, invalid};
use crate::special::j1;
use crate::{Complex, Element, Expr, Float, Function, Inexact, Operand, where_};

static FOURIER: Header = header!("fourier.cuh" in "kernels");
// SAFETY: the function uses only its arguments, and touches no memory.
static ATTENUATE: Function =
    unsafe { Function::from_header(&FOURIER, "cuda_array::ndimage::attenuate") };
// SAFETY: the function uses only its arguments, and its loop has a fixed length.
static BALL: Function =
    unsafe { Function::from_header(&FOURIER, "cuda_array::ndimage::ball_spectrum") };

/// Which transform made a spectrum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Spectrum {
    /// `fftn`.
    Full,
    /// `rfftn`, which keeps only the non-negative frequencies along one axis.
    Half {
        /// That axis.
        axis: isize,
        /// The image's size along that axis: SciPy's `n`.
        size: usize,
    },
}

impl Spectrum {
    /// For each axis of `input`: each element's frequency in periods per image, in a shape that
    /// broadcasts, and the image's size along the axis.
    fn frequencies<T: Element>(self, input: &Expr<T>) -> Result<Vec<(Expr<f64>, f64)>> {
        let (stream, shape) = (input.stream()?, input.shape()?);
        let half = match self {
            Self::Full => None,
            Self::Half { axis, size } => {
                ensure!(size > 0, "the size of the real transform is 0");
                Some((extend::axis(axis, shape.len())?, size))
            }
        };
        let along = |axis: usize| {
            let mut line = vec![1; shape.len() - axis];
            line[0] = shape[axis];
            let index = Expr::index(stream, line, 0).cast::<f64>();
            match half {
                Some((halved, size)) if halved == axis => (index, size as f64),
                _ => {
                    let size = shape[axis] as f64;
                    (where_(index.clone().less(size / 2.0), &index, &index - size), size)
                }
            }
        };
        Ok((0..shape.len()).map(along).collect())
    }
}

/// The spectrum of the image shifted circularly by `shift` towards higher indices.
///
/// Evaluating it is an error if `shift` or the spectrum's axis does not fit, or its size is 0.
#[track_caller]
pub fn fourier_shift<F: Float>(
    input: impl Operand<Complex<F>>,
    shift: impl Into<PerAxis<f64>>,
    spectrum: Spectrum,
) -> Expr<Complex<F>>
where
    Complex<F>: Inexact,
{
    extend::attempt("fourier_shift", || {
        let input = Expr::of(input);
        let axes = spectrum.frequencies(&input)?;
        let shifts = shift.into().for_axes(axes.len(), "shift")?;
        axes.into_iter().zip(shifts).try_fold(input, |product, ((frequency, size), shift)| {
            // Whole turns change nothing, and would only cost the angle its precision.
            let angle = (frequency * (-TAU * (shift % size) / size)).cast::<Complex<f64>>();
            // Evaluating one line of factors for each axis saves a sine and a cosine for each
            // element.
            Ok(product * (angle * Complex::I).exp().cast::<Complex<F>>().eval()?)
        })
    })
}

/// The product over the axes of `factor`, which is evaluated into one line of memory for each axis.
fn separable(periods: Vec<Expr<f64>>, factor: fn(Expr<f64>) -> Expr<f64>) -> Result<Expr<f64>> {
    periods.into_iter().try_fold(Expr::of(1.0), |product, line| Ok(product * factor(line).eval()?))
}

fn ellipsoid(periods: Vec<Expr<f64>>) -> Result<Expr<f64>> {
    let rank = periods.len();
    if rank < 2 {
        return uniform(periods);
    }
    let mut lines = periods.into_iter().map(|line| (line * PI).eval());
    let radius =
        lines.try_fold(Expr::of(0.0), |radius, line| line.map(|line| radius.hypot(line)))?;
    match rank {
        // Below this radius the quotient is 1 to the last bit.
        2 => Ok(where_(radius.clone().less(1e-9), 1.0, j1(&radius) * 2.0 / &radius)),
        3 => Ok(BALL.call(&[&radius])),
        _ => Err(invalid!("an ellipsoid has at most 3 axes, not {rank}")),
    }
}

/// A line for each function: its docs, the name of its width, and its factor from the number of
/// periods within that width along each axis.
macro_rules! fourier_filters {
    ($($(#[$doc:meta])+ $name:ident($width:ident) = $factor:expr;)+) => {$(
        $(#[$doc])+
        ///
        #[doc = concat!("Evaluating it is an error if `", stringify!($width), "` or the spectrum's axis")]
        /// does not fit, or its size is 0.
        #[track_caller]
        pub fn $name<T: Inexact>(
            input: impl Operand<T>,
            $width: impl Into<PerAxis<f64>>,
            spectrum: Spectrum,
        ) -> Expr<T> {
            extend::attempt(stringify!($name), || {
                let input = Expr::of(input);
                let axes = spectrum.frequencies(&input)?;
                let widths = $width.into().for_axes(axes.len(), stringify!($width))?;
                let periods = axes.into_iter().zip(widths).map(|((frequency, size), width)| frequency / size * width);
                Ok(ATTENUATE.call(&[&input, &$factor(periods.collect())?]))
            })
        }
    )+};
}

fn gaussian(periods: Vec<Expr<f64>>) -> Result<Expr<f64>> {
    separable(periods, |line| (line.square() * (-2.0 * PI * PI)).exp())
}

fn uniform(periods: Vec<Expr<f64>>) -> Result<Expr<f64>> {
    separable(periods, Expr::sinc)
}

fourier_filters! {
    /// The spectrum of the image blurred by a Gaussian with the standard deviation `sigma`.
    fourier_gaussian(sigma) = gaussian;
    /// The spectrum of the image averaged over a box with the sides `size`.
    fourier_uniform(size) = uniform;
    /// The spectrum of the image averaged over an ellipsoid with the diameters `size`, for up to 3
    /// axes.
    fourier_ellipsoid(size) = ellipsoid;
}
