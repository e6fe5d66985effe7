//! B-splines through an image: their coefficients, and their values at any points.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::linear::line_pass;
use super::stencil::run_in_turn;
use super::table::{Table, sum_type, total_type, weight_type};
use super::{Filter, MAX_WINDOW, Mode, filtered};
use crate::extend::scaling::ldexp;
use crate::extend::{Header, Instance, checked_len, compile_ahead, cpp_name, ensure, header};
use crate::{Array, Axes, Complex, DType, Element, Expr, Int, MAX_RANK, Number, Operand, Pad};

static INTERPOLATE: Header =
    header!("interpolate.cu" in "kernels"; header!("boundary.cuh" in "kernels"));

const MAX_ORDER: usize = 5;
const THREADS: usize = 256;
/// For the modes that are not periodic, SciPy filters the image with this many more elements at
/// each end.
const PADDING: usize = 12;

/// The options of interpolation.
///
/// ```
/// # use cuda_array::{Array, ndimage::{self, Interpolation}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// let points = Array::from_slice(&gpu, [1, 2], &[0.5f64, 1.5])?; // a row for each axis
/// let linear = Interpolation::default().order(1);
/// assert_eq!(ndimage::map_coordinates(&x, &points, linear)?.to_vec()?, [1.5, 3.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Interpolation {
    pub(super) order: usize,
    pub(super) mode: Mode,
    pub(super) cval: f64,
    pub(super) prefilter: bool,
}

impl Default for Interpolation {
    fn default() -> Self {
        Self { order: 3, mode: Mode::Constant, cval: 0.0, prefilter: true }
    }
}

/// Defines the setters of [`Interpolation`] for an options struct that is or contains one, and the
/// conversion from a [`Mode`] to that struct.
macro_rules! interpolation_setters {
    ($options:ident $(. $field:ident)?) => {
        impl $options {
            super::options::setters! {
                /// The degree of the spline, 0 to 5: 3 by default.
                order(order: usize) => $($field.)? order = order;
                /// What lies past the edges: [`Mode::Constant`] by default.
                mode(mode: Mode) => $($field.)? mode = mode;
                /// The value of the constant modes: 0 by default.
                cval(value: f64) => $($field.)? cval = value;
                /// Whether to compute the spline's coefficients first: true by default. If false,
                /// the input must already be the coefficients, such as
                /// [`spline_filter`](super::spline_filter) gives.
                prefilter(prefilter: bool) => $($field.)? prefilter = prefilter;
            }
        }

        impl From<Mode> for $options {
            fn from(mode: Mode) -> Self {
                Self::default().mode(mode)
            }
        }
    };
}
pub(super) use interpolation_setters;

interpolation_setters!(Interpolation);

pub(super) fn check_order(order: usize) -> Result<()> {
    ensure!(order <= MAX_ORDER, "the spline order {order} is not 0 to {MAX_ORDER}");
    Ok(())
}

/// A pass of the prefilter can magnify an image by 3, or at order 5 by 7.5. Each pass also divides
/// by this number, so that it cannot overflow.
fn headroom(order: usize) -> f64 {
    if order < 4 { 4.0 } else { 8.0 }
}

/// The poles of the prefilter, which is the inverse of the spline's own filter. The largest is
/// first, and each comes with its weight in the partial fraction expansion.
fn poles(order: usize) -> Vec<(f64, f64)> {
    // The values of `z + 1 / z` at which the filters (1, 76, 230, 76, 1) and (1, 26, 66, 26, 1) are
    // 0.
    let (far, product) = match order {
        2 => return vec![(8f64.sqrt() - 3.0, 1.0)],
        3 => return vec![(3f64.sqrt() - 2.0, 1.0)],
        4 => (-38.0 - 1216f64.sqrt(), 228.0),
        _ => (-13.0 - 105f64.sqrt(), 64.0),
    };
    let pole = |own: f64, other: f64| {
        (2.0 / (own - (own * own - 4.0).sqrt()), (2.0 - other) / (own - other))
    };
    vec![pole(product / far, far), pole(far, product / far)]
}

/// The prefilter as correlation weights. Its impulse response decays geometrically, so it can be
/// cut off below the precision of `dtype`, and then needs no recursion along a line.
fn inverse_weights(order: usize, dtype: DType) -> Vec<f64> {
    let (poles, headroom) = (poles(order), headroom(order));
    let radius = (weight_type(dtype).epsilon() / headroom).log(-poles[0].0) as i32;
    let term = |(pole, share): (f64, f64), i: i32| {
        share * (1.0 - pole) / (1.0 + pole) * pole.powi(i.abs())
    };
    (-radius..=radius)
        .map(|i| poles.iter().map(|&pole| term(pole, i)).sum::<f64>() / headroom)
        .collect()
}

/// The spline's coefficients divided by a power of two, and that divisor.
fn coefficients<C: Element>(
    image: Array<C>,
    axes: Axes,
    order: usize,
    mode: Mode,
) -> Result<(Array<C>, f64)> {
    check_order(order)?;
    let extension = match mode {
        Mode::Reflect | Mode::Nearest => Mode::Reflect,
        Mode::GridWrap => Mode::GridWrap,
        _ => Mode::Mirror,
    };
    let lines = Filter::from(extension).axes(axes).lines(image.ndim())?;
    let filtered = lines.iter().filter(|line| order > 1 && image.shape()[line.axis] != 1);
    let passes = filtered.map(|line| line_pass(&image, line, &inverse_weights(order, C::DTYPE)));
    let passes = passes.collect::<Result<Vec<_>>>()?;
    Ok((run_in_turn(&image, &passes)?, headroom(order).powi(passes.len() as i32)))
}

/// The spline's coefficients, without the scaling.
fn prefiltered<T: Element>(
    image: &Array<T>,
    axes: Axes,
    order: usize,
    mode: Mode,
) -> Result<Array<T::Mean>> {
    // The scaled coefficients of a 16-bit float would be among its subnormal numbers.
    if size_of::<T::Mean>() == 2 {
        return prefiltered(&image.cast::<f32>().eval()?, axes, order, mode)?.cast().eval();
    }
    let (scaled, gain) =
        coefficients(Expr::of(image.cast::<T::Mean>()).into_array()?, axes, order, mode)?;
    ldexp(scaled, gain.log2() as i32).eval()
}

/// The coefficients of the spline of `order` that passes through the image. SciPy's defaults are 3
/// and [`Mode::Mirror`]. Integers give `f64`, and other types their own.
pub fn spline_filter<T: Element>(
    input: impl Operand<T>,
    order: usize,
    mode: Mode,
) -> Result<Array<T::Mean>> {
    filtered("spline_filter", input, |image| prefiltered(image, (..).into(), order, mode))
}

/// [`spline_filter`] along one axis.
pub fn spline_filter1d<T: Element>(
    input: impl Operand<T>,
    order: usize,
    axis: impl Int,
    mode: Mode,
) -> Result<Array<T::Mean>> {
    filtered("spline_filter1d", input, |image| prefiltered(image, axis.into(), order, mode))
}

/// Where in the image each output lies.
#[derive(Debug)]
pub(super) struct Points {
    pub(super) shape: Vec<usize>,
    /// The axes of the image along which points may lie between elements.
    pub(super) moving: Vec<usize>,
    /// As the kernel's `Affine` or `Given` reads it.
    pub(super) table: Table,
    /// A point that lies up to this far past an edge counts as on it.
    pub(super) slack: f64,
    /// The type of the coordinates, if the table has those and not an affine map.
    pub(super) given: Option<DType>,
    /// Whether the map's matrix is square and diagonal.
    pub(super) is_diagonal: bool,
}

impl Interpolation {
    /// How many coefficients each point depends on.
    fn terms(&self, points: &Points) -> usize {
        (self.order + 1).saturating_pow(points.moving.len() as u32)
    }

    pub(super) fn sample<T: Number>(&self, image: &Array<T>, points: &Points) -> Result<Array<T>> {
        let (order, moving) = (self.order, points.moving.len());
        check_order(order)?;
        ensure!(moving > 0, "there is no axis to interpolate along");
        ensure!(
            self.terms(points) <= MAX_WINDOW,
            "a spline of order {order} along {moving} axes has more than {MAX_WINDOW} terms"
        );
        if checked_len(&points.shape)? == 0 {
            return Array::zeros(image.stream(), &points.shape);
        }
        if image.is_empty() && matches!(self.mode, Mode::Constant | Mode::GridConstant) {
            let is_inexact = T::DTYPE.is_float() || T::DTYPE.is_complex();
            let cval = if is_inexact { self.cval } else { self.cval.round() };
            return Array::full(image.stream(), &points.shape, T::nearest(cval));
        }
        ensure!(!image.is_empty(), "there are no elements to interpolate between");
        match sum_type(T::DTYPE) {
            _ if order < 2 || !self.prefilter => self.evaluate(image, points, 0, 1.0),
            DType::F32 => self.filter_and_evaluate::<T, f32>(image, points),
            DType::F64 => self.filter_and_evaluate::<T, f64>(image, points),
            DType::C64 => self.filter_and_evaluate::<T, Complex<f32>>(image, points),
            _ => self.filter_and_evaluate::<T, Complex<f64>>(image, points),
        }
    }

    fn filter_and_evaluate<T: Number, C: Number>(
        &self,
        image: &Array<T>,
        points: &Points,
    ) -> Result<Array<T>> {
        let mut image = image.cast::<C>().into_array()?;
        let pad = match self.mode {
            Mode::Nearest => Some(Pad::Edge),
            Mode::GridConstant => Some(Pad::Constant(C::nearest(self.cval))),
            _ => None,
        };
        if let Some(pad) = pad {
            let mut widths = vec![(0, 0); image.ndim()];
            points.moving.iter().for_each(|&axis| widths[axis] = (PADDING, PADDING));
            image = image.pad(widths, pad)?;
        }
        let (stream, kernel) = (image.stream().clone(), self.kernel::<T, C>(&image, points));
        let (filtered, gain) = compile_ahead(&stream, [&kernel], || {
            coefficients(image, points.moving[..].into(), self.order, self.mode)
        })?;
        self.evaluate(&filtered, points, pad.map_or(0, |_| PADDING), gain)
    }

    /// The kernel that makes elements of `T` from coefficients like these.
    fn kernel<T: Number, C: Number>(&self, coefficients: &Array<C>, points: &Points) -> Instance {
        let (rank, axes) =
            (coefficients.ndim(), coefficients.shape().iter().zip(coefficients.strides()));
        let reach: usize = axes.map(|(size, stride)| size * stride.unsigned_abs().max(1)).sum();
        // The limit leaves a margin: a point is folded only to within two lengths of an axis, and a
        // thread may count past the last output.
        let index = if reach.max(points.shape.iter().product()) < 1 << 29 { "i32" } else { "i64" };
        let total = total_type(T::DTYPE, self.terms(points));
        let [element, coefficient, sum, real] =
            [T::DTYPE, C::DTYPE, total, weight_type(total)].map(cpp_name);
        let moving = format!("{}u", points.moving.iter().map(|axis| 1 << axis).sum::<u32>());
        let source = match points.given {
            Some(dtype) => format!("ndimage::Given<{}>", cpp_name(dtype)),
            None => format!("ndimage::Affine<{}, {}>", points.shape.len(), points.is_diagonal),
        };
        INTERPOLATE.instance(
            "ndimage::interpolate",
            &[&element, &coefficient, &sum, &real, &index, &rank, &moving, &self.order, &source],
        )
    }

    fn evaluate<T: Number, C: Number>(
        &self,
        coefficients: &Array<C>,
        points: &Points,
        padding: usize,
        gain: f64,
    ) -> Result<Array<T>> {
        let (stream, rank) = (coefficients.stream(), coefficients.ndim());
        let mut axes = [[0, 0, padding, 0]; MAX_RANK];
        for (axis, packed) in axes.iter_mut().enumerate().take(rank) {
            packed[0] = coefficients.shape()[axis];
            packed[1] = coefficients.strides()[axis] as usize;
        }
        axes.iter_mut().zip(&points.shape).for_each(|(packed, &size)| packed[3] = size);
        let kernel = self.kernel::<T, C>(coefficients, points).load(stream)?;
        // SAFETY: the threads write every output. The table has all that `Affine` or `Given` reads.
        // The coefficients are not empty, and every index into them is folded into its axis.
        unsafe {
            let output = Array::<T>::uninit(stream, &points.shape)?;
            let (from, to, count) = (coefficients.pointer(), output.pointer_mut()?, output.len());
            let (table, mode, cval) = (points.table.pointer(), self.mode as i32, self.cval / gain);
            let line = if points.is_diagonal { count / points.shape[0] } else { 1 };
            let lines = THREADS.div_ceil(line);
            // A thread makes several outputs, which share the work that does not depend on the
            // point.
            let most = if points.is_diagonal { points.shape[0].min(32) } else { 4 };
            let (each, step) = ((count >> 19).clamp(1, most), lines * line);
            let blocks = (count.div_ceil(each * step) * step).div_ceil(THREADS);
            let share = [each, step, lines];
            let arguments =
                (from, to, axes, table, count, share, mode, cval, points.slack, gain as f32);
            stream.launch(&kernel, Launch::new(blocks, THREADS), arguments)?;
            Ok(output)
        }
    }
}
