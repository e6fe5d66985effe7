//! Correlation, and the filters that are made of it.

use cuda_safe::Result;

use super::stencil::Operation;
use super::table::{Table, sum_type, weight_type};
use super::window::Line;
use super::{Filter, PerAxis, filtered};
use crate::error::{ensure, invalid};
use crate::expr::materialize;
use crate::layout::axis_of;
use crate::{Array, Complex, DType, Element, Expr, Int, Number, Operand};

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Correlate,
    Convolve,
}

/// The weights stay on the device, and nothing waits for them.
fn weighted<T: Number, W: Element>(
    image: &Array<T>,
    weights: impl Operand<W>,
    options: &Filter,
    direction: Direction,
    is_line: bool,
) -> Result<Array<T>> {
    let weights = materialize(weights)?.on(image.stream())?;
    let is_complex = W::DTYPE.is_complex();
    ensure!(
        T::DTYPE.is_complex() || !is_complex,
        "the weights are complex and the image is {}: cast it",
        T::DTYPE
    );
    let window = options.window_of(image.ndim(), weights.shape(), "weights")?;
    let (window, weights) = match direction {
        Direction::Correlate => (window, weights),
        Direction::Convolve => (window.flipped(), weights.flip(..)?),
    };
    fn complex<C: Number>(weights: Expr<C>, direction: Direction) -> Result<Table> {
        Table::evaluate(if direction == Direction::Correlate { weights.conj() } else { weights })
    }
    let weights = match if is_complex { sum_type(T::DTYPE) } else { weight_type(T::DTYPE) } {
        DType::F32 => Table::evaluate(weights.cast::<f32>()),
        DType::F64 => Table::evaluate(weights.cast::<f64>()),
        DType::C64 => complex(weights.cast::<Complex<f32>>(), direction),
        _ => complex(weights.cast::<Complex<f64>>(), direction),
    }?;
    Operation::Correlate { weights: &weights, is_complex, is_line }.run(image, &window)
}

/// The sum of each element's neighbours times `weights`, which have an axis for each filtered one.
///
/// Complex weights are conjugated. Real ones of magnitude up to 2⁻⁵² are left out, so that a NaN
/// under them does not spread.
pub fn correlate<T: Number, W: Element>(
    input: impl Operand<T>,
    weights: impl Operand<W>,
    options: impl Into<Filter>,
) -> Result<Array<T>> {
    filtered("correlate", input, |image| {
        weighted(image, weights, &options.into(), Direction::Correlate, false)
    })
}

/// [`correlate`] with the weights reversed along every axis, and not conjugated.
pub fn convolve<T: Number, W: Element>(
    input: impl Operand<T>,
    weights: impl Operand<W>,
    options: impl Into<Filter>,
) -> Result<Array<T>> {
    filtered("convolve", input, |image| {
        weighted(image, weights, &options.into(), Direction::Convolve, false)
    })
}

/// [`correlate`] along one axis. No weight is left out.
pub fn correlate1d<T: Number, W: Element>(
    input: impl Operand<T>,
    weights: impl Operand<W>,
    axis: impl Int,
    options: impl Into<Filter>,
) -> Result<Array<T>> {
    filtered("correlate1d", input, |image| {
        weighted(image, weights, &options.into().only(axis)?, Direction::Correlate, true)
    })
}

/// [`convolve`] along one axis. No weight is left out.
pub fn convolve1d<T: Number, W: Element>(
    input: impl Operand<T>,
    weights: impl Operand<W>,
    axis: impl Int,
    options: impl Into<Filter>,
) -> Result<Array<T>> {
    filtered("convolve1d", input, |image| {
        weighted(image, weights, &options.into().only(axis)?, Direction::Convolve, true)
    })
}

/// Correlates along one axis with weights from the host.
pub(super) fn correlate_line<T: Element>(
    image: &Array<T>,
    line: &Line,
    weights: &[f64],
) -> Result<Array<T>> {
    let window = line.window(weights.len())?;
    let weights = Table::of_floats(image.stream(), weights, weight_type(T::DTYPE))?;
    Operation::Correlate { weights: &weights, is_complex: false, is_line: true }.run(image, &window)
}

fn uniform<T: Number>(image: &Array<T>, size: PerAxis<usize>, options: Filter) -> Result<Array<T>> {
    let lines = options.lines(image.ndim())?;
    let sizes = size.for_axes(lines.len(), "size")?;
    lines.iter().zip(sizes).try_fold(image.view(), |image, (line, size)| {
        Operation::Mean.run_separably(&image, &line.window(size)?)
    })
}

/// The mean over a box of `size`, taken along one axis after another.
pub fn uniform_filter<T: Number>(
    input: impl Operand<T>,
    size: impl Into<PerAxis<usize>>,
    options: impl Into<Filter>,
) -> Result<Array<T>> {
    filtered("uniform_filter", input, |image| uniform(image, size.into(), options.into()))
}

/// [`uniform_filter`] along one axis.
pub fn uniform_filter1d<T: Number>(
    input: impl Operand<T>,
    size: usize,
    axis: impl Int,
    options: impl Into<Filter>,
) -> Result<Array<T>> {
    filtered("uniform_filter1d", input, |image| {
        uniform(image, size.into(), options.into().only(axis)?)
    })
}

/// A central difference along `axis`, and `smoothing` along the other filtered axes.
fn edges<T: Number>(
    image: &Array<T>,
    axis: impl Int,
    options: Filter,
    smoothing: [f64; 3],
) -> Result<Array<T>> {
    let (axis, lines) = (axis_of(axis, image.ndim())?, options.lines(image.ndim())?);
    let along = lines.iter().find(|line| line.axis == axis);
    let along = along.ok_or_else(|| invalid!("axis {axis} is not among the option `axes`"))?;
    let difference = correlate_line(image, along, &[-1.0, 0.0, 1.0])?;
    let mut others = lines.iter().filter(|line| line.axis != axis);
    others.try_fold(difference, |image, line| correlate_line(&image, line, &smoothing))
}

/// The difference `[-1, 0, 1]` along `axis`, smoothed by `[1, 2, 1]` along the others.
pub fn sobel<T: Number>(
    input: impl Operand<T>,
    axis: impl Int,
    options: impl Into<Filter>,
) -> Result<Array<T>> {
    filtered("sobel", input, |image| edges(image, axis, options.into(), [1.0, 2.0, 1.0]))
}

/// The difference `[-1, 0, 1]` along `axis`, smoothed by `[1, 1, 1]` along the others.
pub fn prewitt<T: Number>(
    input: impl Operand<T>,
    axis: impl Int,
    options: impl Into<Filter>,
) -> Result<Array<T>> {
    filtered("prewitt", input, |image| edges(image, axis, options.into(), [1.0; 3]))
}

/// The sum of the terms from the first to the last, or `None` of none.
pub(super) fn sum_of<T: Number>(
    terms: impl Iterator<Item = Result<Expr<T>>>,
) -> Result<Option<Expr<T>>> {
    terms.reduce(|sum, term| Ok(sum? + term?)).transpose()
}

/// The sum of the second differences `[1, -2, 1]` along the axes.
pub fn laplace<T: Number>(input: impl Operand<T>, options: impl Into<Filter>) -> Result<Array<T>> {
    filtered("laplace", input, |image| {
        let second = |line: &Line| Ok(correlate_line(image, line, &[1.0, -2.0, 1.0])?.expr());
        let sum = sum_of(options.into().lines(image.ndim())?.iter().map(second))?;
        sum.map_or_else(|| Ok(image.view()), |sum| sum.eval())
    })
}
