//! Correlation, and the filters that are made of it.

use cuda_safe::Result;

use super::operation::Operation;
use super::stencil::{Pass, run_in_turn, with_kernels_of};
use super::table::{Table, sum_type, weight_type};
use super::window::Line;
use super::{Filter, PerAxis, filtered};
use crate::extend::{self, ensure, invalid};
use crate::{Array, Complex, DType, Element, Expr, Int, Number, Operand};

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Correlate,
    Convolve,
}

/// Correlates or convolves. The weights stay on the device, so this does not wait for the GPU.
fn weighted<T: Number, W: Element>(
    image: &Array<T>,
    weights: impl Operand<W>,
    options: &Filter,
    direction: Direction,
    is_line: bool,
) -> Result<Array<T>> {
    let weights = Expr::of(weights).into_array()?.on(image.stream())?;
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
    Pass { operation: Operation::Correlate { weights, is_complex, is_line }, window }.run(image)
}

/// The sum of each element's neighbours times `weights`, which have an axis for each filtered axis.
///
/// Complex weights are conjugated. Weights of 0 are left out, so that a NaN under them does not
/// spread.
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

/// [`correlate`] along one axis. Here, weights of 0 are not left out.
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

/// [`convolve`] along one axis. Here, weights of 0 are not left out.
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

/// A pass that correlates an image like `image` along one axis, with weights from the host.
pub(super) fn line_pass<T: Element>(
    image: &Array<T>,
    line: &Line,
    weights: &[f64],
) -> Result<Pass<'static>> {
    line_passes(image, std::slice::from_ref(line), weights).map(|mut passes| passes.swap_remove(0))
}

/// [`line_pass`] for several axes, with one upload of the weights.
pub(super) fn line_passes<T: Element>(
    image: &Array<T>,
    lines: &[Line],
    weights: &[f64],
) -> Result<Vec<Pass<'static>>> {
    let windows =
        lines.iter().map(|line| line.window(weights.len())).collect::<Result<Vec<_>>>()?;
    let table = Table::of_floats(image.stream(), weights, weight_type(T::DTYPE))?;
    let operation =
        || Operation::Correlate { weights: table.share(), is_complex: false, is_line: true };
    Ok(windows.into_iter().map(|window| Pass { operation: operation(), window }).collect())
}

fn uniform<T: Number>(image: &Array<T>, size: PerAxis<usize>, options: Filter) -> Result<Array<T>> {
    let (lines, mut passes) = (options.lines(image.ndim())?, Vec::new());
    for (line, size) in lines.iter().zip(size.for_axes(lines.len(), "size")?) {
        let window = line.window(size)?;
        passes.extend((size > 1).then_some(Pass { operation: Operation::Mean, window }));
    }
    run_in_turn(image, &passes)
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
    let (axis, lines) = (extend::axis(axis, image.ndim())?, options.lines(image.ndim())?);
    let along = lines.iter().find(|line| line.axis == axis);
    let along = along.ok_or_else(|| invalid!("axis {axis} is not among the option `axes`"))?;
    let mut passes = vec![line_pass(image, along, &[-1.0, 0.0, 1.0])?];
    for line in lines.iter().filter(|line| line.axis != axis) {
        passes.push(line_pass(image, line, &smoothing)?);
    }
    run_in_turn(image, &passes)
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

/// The sum of the terms from the first to the last, or `None` if there are none.
pub(super) fn sum_of<T: Number>(
    terms: impl Iterator<Item = Result<Expr<T>>>,
) -> Result<Option<Expr<T>>> {
    terms.reduce(|sum, term| Ok(sum? + term?)).transpose()
}

/// The sum of the second differences `[1, -2, 1]` along the axes.
pub fn laplace<T: Number>(input: impl Operand<T>, options: impl Into<Filter>) -> Result<Array<T>> {
    filtered("laplace", input, |image| {
        let second = |line| line_pass(image, line, &[1.0, -2.0, 1.0]);
        let lines = options.into().lines(image.ndim())?;
        let passes = lines.iter().map(second).collect::<Result<Vec<_>>>()?;
        let terms = passes.iter().map(|pass| Ok(pass.run(image)?.expr()));
        let sum = with_kernels_of(image, &passes, || sum_of(terms))?;
        sum.map_or_else(|| Ok(image.view()), |sum| sum.eval())
    })
}
