//! Interpolation on a rectilinear grid.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::INTERVALS;
use super::columns::{around, parts, to_reals};
use super::slopes::{Condition, Curves};
use crate::extend::{Header, Pointer, cpp_name, ensure, header, host, invalid, named, on_stream};
use crate::{Array, DType, Element, Expr, Inexact, Operand, Real};

static GRID: Header = header!("grid.cu" in "kernels"; INTERVALS);

const MAX_AXES: usize = 16;
/// A cubic reads 4 numbers along each axis, and each axis doubles the size of its table.
const MAX_CUBIC_AXES: usize = 8;
const COLUMNS_PER_THREAD: usize = 4;

/// How a [`RegularGridInterpolator`] finds values between the knots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// The value at the nearest knot; halfway between two, at the lower coordinate.
    Nearest,
    /// Linear interpolation along each axis.
    #[doc(alias = "slinear")]
    Linear,
    /// A not-a-knot [cubic spline](super::CubicSpline) along each axis, which needs 4 knots. For
    /// `n` axes it keeps 2ⁿ numbers of `f64` for each value.
    Cubic,
}

/// What a [`RegularGridInterpolator`] does with a point outside its grid.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[doc(alias = "bounds_error", alias = "fill_value")]
pub enum Outside<T> {
    /// Such a point is an error, as is NaN. The check makes evaluation wait for the GPU. This is
    /// the default.
    Refuse,
    /// The point gets this value.
    Fill(T),
    /// The outermost cells are extended to the point.
    Extrapolate,
}

/// The values that the kernel reads. `Values` is an expression so that it keeps the values that the
/// caller's array had, and copies them only if that array is written.
#[derive(Debug)]
enum Table<T: Inexact> {
    Values(Expr<T>),
    /// The values and all their mixed first derivatives.
    WithSlopes(Array<f64>),
}

/// Values on a grid whose axes may be unevenly spaced.
///
/// ```
/// use cuda_array::Array;
/// use cuda_array::interpolate::{Method, Outside, RegularGridInterpolator};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let axis = Array::from_slice(&gpu, [2], &[0.0f32, 4.0])?;
/// let heights = Array::from_slice(&gpu, [2, 2], &[0.0f32, 4.0, 40.0, 44.0])?;
/// let map = RegularGridInterpolator::new([&axis, &axis], &heights, Method::Linear)?;
/// let points = Array::from_slice(&gpu, [2, 2], &[1.0f32, 2.0, 5.0, 0.0])?;
/// assert!(map.evaluate(&points).is_err());
/// assert_eq!(map.outside(Outside::Fill(-1.0)).evaluate(&points)?.to_vec()?, [12.0, -1.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias = "interpn")]
pub struct RegularGridInterpolator<T: Inexact> {
    /// The knots of all axes, one axis after another, each in ascending order.
    knots: Array<f64>,
    /// The first and last knot of each axis.
    ranges: Vec<[f64; 2]>,
    /// The shape of the values: the grid's axes, then those of one value.
    shape: Vec<usize>,
    /// The values, contiguous and in the order of the ascending knots.
    table: Table<T>,
    method: Method,
    outside: Outside<T>,
}

/// The knots of an axis in ascending order, and whether they were given in descending order.
fn rising_knots<X: Real>(given: Expr<X>, len: usize) -> Result<(Vec<f64>, bool)> {
    let shape = given.shape()?;
    ensure!(shape == [len], "its points have shape {shape:?}, but it has {len} values");
    ensure!(len > 0, "it has no points");
    let mut knots = host::room_for(len)?;
    knots.extend(given.into_array()?.to_vec()?.into_iter().map(X::approximate));
    if let Some(place) = knots.iter().position(|knot| !knot.is_finite()) {
        return Err(invalid!("point {place} is {}", knots[place]));
    }
    ensure!((knots[len - 1] - knots[0]).is_finite(), "its points span more than f64 holds");
    let falls = knots[0] > knots[len - 1];
    let is_out_of_order = |pair: &[f64]| pair[0] == pair[1] || (pair[0] > pair[1]) != falls;
    if let Some(place) = knots.windows(2).position(is_out_of_order) {
        let (next, [a, b]) = (place + 1, [knots[place], knots[place + 1]]);
        return Err(invalid!(
            "its points must rise or fall strictly, but points {place} and {next} are {a} and {b}"
        ));
    }
    if falls {
        knots.reverse();
    }
    Ok((knots, falls))
}

/// Each axis doubles the table: the new half holds the slopes of the old one along that axis.
fn with_slopes<T: Inexact>(values: Expr<T>, knots: &Array<f64>, rank: usize) -> Result<Array<f64>> {
    ensure!(rank <= MAX_CUBIC_AXES, "a cubic has at most {MAX_CUBIC_AXES} axes, not {rank}");
    let (shape, mut first) = (values.shape()?.to_vec(), 0);
    let mut table = to_reals(values)?;
    for axis in 0..rank {
        let [outer, len, inner] = around::<T>(&shape, axis);
        ensure!(len >= 4, "a cubic needs 4 points along each axis, but axis {axis} has {len}");
        let x = knots.slice_axis(0, first..first + len)?;
        let ends = [(); 2].map(|()| (Condition::NotAKnot, None));
        let slopes = Curves::new(&x, &table, [outer << axis, len, inner]).spline_slopes(&ends)?;
        (table, first) = (Array::concatenate([&table, &slopes], 0)?, first + len);
    }
    // One value that is not finite would spoil the slopes of the whole grid.
    ensure!(table.isfinite().all(..).item()?, "a cubic needs finite values and slopes");
    Ok(table)
}

impl<T: Inexact> RegularGridInterpolator<T> {
    /// The first axes of `values` are the grid's, and `points` has the coordinates along each. Any
    /// further axes are those of one value. This waits for the GPU, to check the coordinates.
    ///
    /// # Errors
    /// Unless there are 1 to 16 axes, whose points are finite, strictly increasing or decreasing,
    /// and as many as `values` has along that axis. A cubic also needs finite values, 4 points
    /// along each axis, and at most 8 axes.
    pub fn new<X: Real>(
        points: impl IntoIterator<Item = impl Operand<X>>,
        values: impl Operand<T>,
        method: Method,
    ) -> Result<Self> {
        named("RegularGridInterpolator", || {
            let points: Vec<_> = points.into_iter().take(MAX_AXES + 1).map(Expr::of).collect();
            let mut values = Expr::of(values);
            let (stream, shape, rank) =
                (values.stream()?.clone(), values.shape()?.to_vec(), points.len());
            ensure!((1..=MAX_AXES).contains(&rank), "a grid must have 1 to {MAX_AXES} axes");
            ensure!(
                rank <= shape.len(),
                "values of shape {shape:?} do not fill a grid of {rank} axes"
            );
            let (mut all, mut ranges) = (Vec::new(), Vec::new());
            for (axis, given) in points.into_iter().enumerate() {
                let (knots, falls) = rising_knots(on_stream(&stream, given), shape[axis])
                    .map_err(|error| error.during(format_args!("axis {axis}")))?;
                if falls {
                    values = values.flip(axis);
                }
                ranges.push([knots[0], knots[knots.len() - 1]]);
                all.push(knots);
            }
            let mut joined = host::room_for(all.iter().map(Vec::len).sum())?;
            joined.extend(all.into_iter().flatten());
            let knots = Array::from_slice(&stream, [joined.len()], &joined)?;
            let table = match method {
                Method::Cubic => Table::WithSlopes(with_slopes(values, &knots, rank)?),
                _ => Table::Values(values.into_array()?.to_contiguous()?.expr()),
            };
            Ok(Self { knots, ranges, shape, table, method, outside: Outside::Refuse })
        })
    }

    /// The same interpolator, with another rule for points outside the grid.
    #[must_use]
    pub fn outside(self, outside: Outside<T>) -> Self {
        Self { outside, ..self }
    }

    /// The values at `points`. The last axis of `points` holds the coordinates, and in the result
    /// it is replaced by the axes of one value. A vector is read as a flat list of points, each
    /// with as many coordinates as the grid has axes. A NaN coordinate that is not refused gives
    /// NaN.
    ///
    /// # Errors
    /// If the points have another number of coordinates, or one is [refused](Outside::Refuse).
    #[doc(alias = "__call__", alias = "call")]
    pub fn evaluate<X: Real>(&self, points: impl Operand<X>) -> Result<Array<T>> {
        named("evaluate", || {
            let (stream, rank) = (self.knots.stream(), self.ranges.len());
            let points = on_stream(stream, points).into_array()?.to_contiguous()?;
            let leading = match points.shape() {
                &[len] if len % rank == 0 => vec![len / rank],
                [leading @ .., last] if *last == rank => leading.to_vec(),
                shape => {
                    return Err(invalid!(
                        "points of shape {shape:?} do not have {rank} coordinates"
                    ));
                }
            };
            // SAFETY: the kernel writes every element.
            let results =
                unsafe { Array::uninit(stream, [&leading, &self.shape[rank..]].concat()) }?;
            match &self.table {
                _ if points.is_empty() => {}
                Table::WithSlopes(table) => {
                    self.launch(table.pointer(), DType::F64, &points, &results)?
                }
                Table::Values(values) => {
                    let values = values.clone().into_array()?.to_contiguous()?;
                    self.launch(values.pointer(), T::Real::DTYPE, &points, &results)?;
                }
            }
            Ok(results)
        })
    }

    /// `Axes` of `grid.cu`.
    fn axes(&self) -> [[usize; 4]; MAX_AXES] {
        let (mut axes, mut first_knot) = ([[0; 4]; MAX_AXES], 0);
        for (axis, facts) in axes.iter_mut().enumerate().take(self.ranges.len()) {
            let [outer, knots, inner] = around::<T>(&self.shape, axis);
            // An axis of one knot has no next one.
            let stride = if knots > 1 { inner } else { 0 };
            *facts = [first_knot, knots, stride, (outer * knots * inner) << axis];
            first_knot += knots;
        }
        axes
    }

    fn launch<X: Real>(
        &self,
        table: Pointer<'_>,
        stored: DType,
        points: &Array<X>,
        results: &Array<T>,
    ) -> Result<()> {
        let (stream, rank) = (self.knots.stream(), self.ranges.len());
        let count = points.len() / rank;
        let columns = results.len() / count * parts::<T>();
        let sharing = columns.div_ceil(COLUMNS_PER_THREAD).next_power_of_two().ilog2();
        let taps = match self.method {
            Method::Nearest => 1,
            Method::Linear => 2,
            Method::Cubic => 4,
        };
        let (outside, fill) = match self.outside {
            Outside::Refuse => (0u32, T::nearest(0.0)),
            Outside::Fill(fill) => (1, fill),
            Outside::Extrapolate => (2, T::nearest(0.0)),
        };
        let imaginary = match T::DTYPE {
            DType::C64 => bytemuck::cast_slice::<T, f32>(&[fill])[1].into(),
            DType::C128 => bytemuck::cast_slice::<T, f64>(&[fill])[1],
            _ => fill.approximate(),
        };
        let refuses = matches!(self.outside, Outside::Refuse);
        let flaw = refuses.then(|| Array::<u64>::zeros(stream, [1])).transpose()?;
        let [x, value, result] = [X::DTYPE, stored, T::Real::DTYPE].map(cpp_name);
        let kernel =
            GRID.instance("interpolate::evaluate_grid", &[&x, &value, &result, &rank, &taps]);
        let arguments = (
            self.knots.pointer(),
            self.axes(),
            table,
            columns,
            sharing,
            points.pointer(),
            count,
            outside,
            fill.approximate(),
            imaginary,
            results.pointer_mut()?,
            Pointer::or_null(flaw.as_ref().map(Array::pointer_mut).transpose()?),
        );
        // SAFETY: all arrays are contiguous with the sizes given, and a search always ends on an
        // interval of its axis. `flaw` is written only for `Refuse`, in which case it is not null.
        unsafe {
            stream.launch(&*kernel.load(stream)?, Launch::over(count << sharing), arguments)
        }?;
        match flaw.map_or(Ok(0), |flaw| flaw.item())? {
            0 => Ok(()),
            noted => {
                let place = points.len() - noted as usize;
                let (point, axis) = (place / rank, place % rank);
                let (x, [low, high]) =
                    (points.ravel()?.slice_axis(0, place)?.item()?, self.ranges[axis]);
                Err(invalid!(
                    "point {point} is outside the grid: {x:?} is not in {low}..={high} on axis {axis}"
                ))
            }
        }
    }
}
