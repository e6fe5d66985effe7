//! Gaussian smoothing and derivatives.

use cuda_safe::Result;

use super::linear::{line_passes, sum_of};
use super::options::setters;
use super::stencil::run_in_turn;
use super::{Filter, MAX_WINDOW, Mode, PerAxis, filtered};
use crate::extend::{ensure, host, widened};
use crate::{Array, Axes, DType, Expr, Float, Int, Number, Operand, Real};

const MAX_ORDER: usize = 32;
/// An axis with a sigma up to this is left as it is.
const NEGLIGIBLE_SIGMA: f64 = 1e-15;

/// A Gaussian filter's options. A [`Mode`], or an array of them, converts to these.
///
/// ```
/// # use cuda_array::{Array, ndimage::{self, Gaussian}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let ramp = Array::<f64>::arange(&gpu, 0.0, 21.0, 1.0)?;
/// let slope = ndimage::gaussian_filter(&ramp, 1.5, Gaussian::default().order(1))?;
/// assert!((slope.to_vec()?[10] - 1.0).abs() < 1e-3);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Gaussian {
    filter: Filter,
    order: PerAxis<usize>,
    truncate: f64,
    radius: Option<PerAxis<usize>>,
}

impl Default for Gaussian {
    fn default() -> Self {
        Self { filter: Filter::default(), order: 0.into(), truncate: 4.0, radius: None }
    }
}

impl<M: Into<PerAxis<Mode>>> From<M> for Gaussian {
    fn from(mode: M) -> Self {
        Self::default().mode(mode)
    }
}

impl Gaussian {
    setters! {
        /// What lies past the edges: [`Mode::Reflect`] by default.
        mode(mode: impl Into<PerAxis<Mode>>) => filter.mode = mode.into();
        /// The value of [`Mode::Constant`]: 0 by default.
        cval(value: f64) => filter.cval = value;
        /// The axes to filter along: all by default. Per-axis options refer to these axes.
        axes(axes: impl Into<Axes>) => filter.axes = axes.into();
        /// Which derivative to take, up to 32: none by default.
        order(order: impl Into<PerAxis<usize>>) => order = order.into();
        /// How many sigmas the window reaches to each side: 4 by default.
        truncate(sigmas: f64) => truncate = sigmas;
        /// How many elements the window reaches to each side, in place of `truncate`.
        radius(radius: impl Into<PerAxis<usize>>) => radius = Some(radius.into());
    }

    fn apply<T: Number>(&self, image: &Array<T>, sigma: &PerAxis<f64>) -> Result<Array<T>> {
        let lines = self.filter.lines(image.ndim())?;
        let sigmas = sigma.for_axes(lines.len(), "sigma")?;
        let orders = self.order.for_axes(lines.len(), "order")?;
        let radii = self.radius.as_ref().map(|radius| radius.for_axes(lines.len(), "radius"));
        let (radii, mut curves) = (radii.transpose()?, Vec::new());
        for (i, (&sigma, &order)) in sigmas.iter().zip(&orders).enumerate() {
            let radius = self.checked_radius(sigma, radii.as_ref().map(|radii| radii[i]))?;
            ensure!(order <= MAX_ORDER, "the order {order} is above {MAX_ORDER}");
            curves.push((sigma, order, radius));
        }
        let (mut rest, mut passes) = (&lines[..], Vec::new());
        for alike in curves.chunk_by(PartialEq::eq) {
            let ((sigma, order, radius), own) = (alike[0], &rest[..alike.len()]);
            rest = &rest[alike.len()..];
            if sigma > NEGLIGIBLE_SIGMA {
                host::check_room::<[f64; 2]>(2 * radius + 1)?;
                passes.extend(line_passes(image, own, &weights(sigma, order, radius))?);
            }
        }
        run_in_turn(image, &passes)
    }

    fn checked_radius(&self, sigma: f64, given: Option<usize>) -> Result<usize> {
        let (truncate, limit) = (self.truncate, (MAX_WINDOW - 1) / 2);
        for (name, value) in [("sigma", sigma), ("truncate", truncate)] {
            ensure!(
                value >= 0.0 && value.is_finite(),
                "{name} {value:?} is negative or not finite"
            );
        }
        let radius = given.unwrap_or((truncate * sigma + 0.5) as usize);
        ensure!(given.is_none() || radius <= limit, "the radius {radius} is above {limit}");
        ensure!(
            radius <= limit,
            "sigma {sigma:?} with truncate {truncate:?} needs a radius above {limit}"
        );
        Ok(radius)
    }

    /// The derivative of `order` along each filtered axis. As in SciPy, the derivative along an
    /// axis uses that axis's mode at the edges of every axis.
    fn derivatives<T: Number>(
        self,
        image: &Array<T>,
        sigma: &PerAxis<f64>,
        order: usize,
    ) -> Result<Vec<Expr<T>>> {
        ensure!(self.order == 0.into(), "the option `order` is set, but the function chooses it");
        let count = self.filter.lines(image.ndim())?.len();
        let modes = self.filter.mode.for_axes(count, "mode")?;
        let derivative = |along: usize| {
            let orders: Vec<_> = (0..count).map(|i| if i == along { order } else { 0 }).collect();
            let options = self.clone().order(orders).mode(modes[along]);
            Ok(options.apply(image, sigma)?.expr())
        };
        (0..count).map(derivative).collect()
    }
}

/// The sum in NumPy's order. The order matters because an integer image's results are truncated, so
/// even the weights' last bits can change them.
fn pairwise_sum(values: &[f64]) -> f64 {
    if values.len() > 128 {
        let (front, back) = values.split_at(values.len() / 16 * 8);
        return pairwise_sum(front) + pairwise_sum(back);
    }
    let (whole, rest) = values.split_at(values.len() / 8 * 8);
    let lane = |first: usize| whole.iter().skip(first).step_by(8).sum::<f64>();
    let four = |first: usize| (lane(first) + lane(first + 1)) + (lane(first + 2) + lane(first + 3));
    rest.iter().fold(four(0) + four(4), |sum, value| sum + value)
}

/// The correlation weights for the Gaussian's derivative of `order`.
fn weights(sigma: f64, order: usize, radius: usize) -> Vec<f64> {
    let variance = sigma * sigma;
    let places = || (0..=2 * radius).map(|i| radius as f64 - i as f64);
    let bell: Vec<_> = places().map(|x| (-0.5 / variance * (x * x)).exp()).collect();
    let total = pairwise_sum(&bell);
    // Each derivative is a polynomial q times the bell, and the next one's is q' - q x / variance.
    let mut polynomial = vec![1.0];
    for _ in 0..order {
        let at = |power: usize| polynomial.get(power).copied().unwrap_or(0.0);
        let next = |power: usize| {
            (power + 1) as f64 * at(power + 1)
                + power.checked_sub(1).map_or(0.0, at) * (-1.0 / variance)
        };
        polynomial = (0..=polynomial.len()).map(next).collect();
    }
    let factor = |x: f64| (0..).zip(&polynomial).map(|(power, c)| c * x.powi(power)).sum::<f64>();
    places().zip(bell).map(|(x, height)| factor(x) * (height / total)).collect()
}

/// Smooths by a Gaussian of standard deviation `sigma`, or takes a derivative of that, along one
/// axis after another. An axis whose sigma is 0 is left as it is.
///
/// ```
/// # use cuda_array::{Array, ndimage::{self, Mode}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let rgb = Array::<f32>::ones(&gpu, [8, 8, 3])?;
/// let blurred = ndimage::gaussian_filter(&rgb, [2.0, 2.0, 0.0], Mode::Nearest)?; // each colour apart
/// assert!(blurred.to_vec()?.iter().all(|pixel| (pixel - 1.0).abs() < 1e-6));
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[doc(alias = "blur")]
pub fn gaussian_filter<T: Number>(
    input: impl Operand<T>,
    sigma: impl Into<PerAxis<f64>>,
    options: impl Into<Gaussian>,
) -> Result<Array<T>> {
    filtered("gaussian_filter", input, |image| options.into().apply(image, &sigma.into()))
}

/// [`gaussian_filter`] along one axis.
pub fn gaussian_filter1d<T: Number>(
    input: impl Operand<T>,
    sigma: f64,
    axis: impl Int,
    options: impl Into<Gaussian>,
) -> Result<Array<T>> {
    filtered("gaussian_filter1d", input, |image| {
        let options = options.into();
        Gaussian { filter: options.filter.only(axis)?, ..options }.apply(image, &sigma.into())
    })
}

/// The sum of the Gaussian second derivatives along the axes. With a mode for each axis, the
/// derivative along an axis takes that mode at every edge.
pub fn gaussian_laplace<T: Number>(
    input: impl Operand<T>,
    sigma: impl Into<PerAxis<f64>>,
    options: impl Into<Gaussian>,
) -> Result<Array<T>> {
    filtered("gaussian_laplace", input, |image| {
        let sum = sum_of(options.into().derivatives(image, &sigma.into(), 2)?.into_iter().map(Ok))?;
        sum.map_or_else(|| Ok(image.view()), |sum| sum.eval())
    })
}

/// The length of the gradient of Gaussian first derivatives. Modes are as in [`gaussian_laplace`].
pub fn gaussian_gradient_magnitude<T: Real>(
    input: impl Operand<T>,
    sigma: impl Into<PerAxis<f64>>,
    options: impl Into<Gaussian>,
) -> Result<Array<T>> {
    filtered("gaussian_gradient_magnitude", input, |image| {
        let slopes = options.into().derivatives(image, &sigma.into(), 1)?.into_iter();
        let length = match widened(T::DTYPE) {
            DType::F32 => length::<T, f32>(slopes),
            DType::F64 => length::<T, f64>(slopes),
            _ => {
                // In an unsigned type a negative slope has wrapped around, and its negation is the
                // magnitude.
                let sizes = slopes.map(|slope| slope.clone().minimum(-slope).cast::<f64>());
                sizes.map(Expr::square).reduce(|sum, term| sum + term).map(|sum| sum.sqrt().cast())
            }
        };
        length.map_or_else(|| Ok(image.view()), |length| length.eval())
    })
}

/// The length of the vector of `parts`, computed in `F` with `hypot`, so no square overflows.
fn length<T: Real, F: Float>(parts: impl Iterator<Item = Expr<T>>) -> Option<Expr<T>> {
    parts.map(|part| part.cast::<F>().abs()).reduce(|sum, part| sum.hypot(part)).map(Expr::cast)
}
