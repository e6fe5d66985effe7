//! Geometric transforms: each output is the image's spline at some point. Integers are rounded, and
//! saturate.

use cuda_safe::Result;

use super::options::setters;
use super::spline::{Points, check_order, interpolation_setters};
use super::table::Table;
use super::{Interpolation, Mode, PerAxis, named};
use crate::extend::{self, ensure, invalid};
use crate::{Array, Axes, DType, Element, Expr, Number, Operand, Real};

/// A point within this many rounding errors of an edge counts as on it.
const ROUNDINGS: f64 = 8.0;
/// A point further than this many elements from an edge never counts as on it, however large the
/// map's numbers are.
const MAX_SLACK: f64 = 1e-5;

/// The options of [`affine_transform`].
///
/// ```
/// # use cuda_array::{Array, ndimage::{self, Affine}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// // Element `i` of the result is read at `0.5 * i + 1`.
/// let options = Affine::default().offset(1.0).order(1);
/// assert_eq!(ndimage::affine_transform(&x, &[[0.5]], options)?.to_vec()?, [2.0, 3.0, 4.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Affine {
    spline: Interpolation,
    offset: Option<PerAxis<f64>>,
    output_shape: Option<Vec<usize>>,
}

/// The options of [`rotate`].
///
/// ```
/// # use cuda_array::{Array, ndimage::{self, Rotation}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let image = Array::<f32>::ones(&gpu, [2, 6])?;
/// assert_eq!(ndimage::rotate(&image, 90.0, Rotation::default())?.shape(), [6, 2]);
/// assert_eq!(ndimage::rotate(&image, 90.0, Rotation::default().reshape(false))?.shape(), [2, 6]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Rotation {
    spline: Interpolation,
    axes: Axes,
    reshape: bool,
}

impl Default for Rotation {
    fn default() -> Self {
        Self { spline: Interpolation::default(), axes: [0, 1].into(), reshape: true }
    }
}

/// The options of [`zoom`].
///
/// ```
/// # use cuda_array::{Array, ndimage::{self, Zoom}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// let stretched = ndimage::zoom(&x, 5.0 / 3.0, Zoom::default().order(1))?;
/// assert_eq!(stretched.to_vec()?, [1.0, 1.5, 2.0, 3.0, 4.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Zoom {
    spline: Interpolation,
    grid_mode: bool,
}

interpolation_setters!(Affine.spline);
interpolation_setters!(Rotation.spline);
interpolation_setters!(Zoom.spline);

impl Affine {
    setters! {
        /// The point of the image at which the first output is sampled: 0 by default.
        offset(offset: impl Into<PerAxis<f64>>) => offset = Some(offset.into());
        /// The shape of the result: the image's by default.
        output_shape(shape: impl AsRef<[usize]>) => output_shape = Some(shape.as_ref().into());
    }
}

impl Rotation {
    setters! {
        /// The two axes of the plane, in either order: the first two by default.
        axes(axes: impl Into<Axes>) => axes = axes.into();
        /// Whether the result grows to hold the whole image: true by default.
        reshape(reshape: bool) => reshape = reshape;
    }
}

impl Zoom {
    setters! {
        /// If true, the outer edges of the first and last elements line up with the result's. If
        /// false, the default, their centres line up.
        grid_mode(grid_mode: bool) => grid_mode = grid_mode;
    }
}

/// The output at `index` lies at `matrix (index + before) + after`.
struct Map {
    before: Vec<f64>,
    /// Each row of the matrix, and then its element of `after`.
    rows: Vec<Vec<f64>>,
}

impl Map {
    fn diagonal(before: Vec<f64>, scales: &[f64], after: f64) -> Self {
        let row = |axis: usize| {
            let mut row = vec![0.0; scales.len() + 1];
            (row[axis], row[scales.len()]) = (scales[axis], after);
            row
        };
        Self { before, rows: (0..scales.len()).map(row).collect() }
    }

    /// A bound on how far rounding can move an output's point, including the rounding of the map's
    /// own numbers.
    fn slack(&self, shape: &[usize]) -> f64 {
        let reach: f64 = shape.iter().zip(&self.before).map(|(&n, by)| n as f64 + by.abs()).sum();
        let size = |row: &Vec<f64>| {
            let steepest = row[..shape.len()].iter().fold(0.0, |most, x| x.abs().max(most));
            steepest * reach + row[shape.len()].abs()
        };
        (ROUNDINGS * f64::EPSILON * self.rows.iter().map(size).fold(0.0, f64::max)).min(MAX_SLACK)
    }

    fn points<T: Element>(self, image: &Array<T>, shape: Vec<usize>) -> Result<Points> {
        let slack = self.slack(&shape);
        let is_on_diagonal =
            |(axis, row): (usize, &Vec<f64>)| (0..shape.len()).all(|i| i == axis || row[i] == 0.0);
        let is_diagonal =
            self.rows.len() == shape.len() && self.rows.iter().enumerate().all(is_on_diagonal);
        let table = Table::new(image.stream(), &[self.before, self.rows.concat()].concat())?;
        Ok(Points {
            shape,
            moving: (0..image.ndim()).collect(),
            table,
            slack,
            given: None,
            is_diagonal,
        })
    }
}

fn check_finite(name: &str, values: &[f64]) -> Result<()> {
    let bad = values.iter().find(|value| !value.is_finite());
    bad.map_or(Ok(()), |value| Err(invalid!("the {name} has {value}, which is not finite")))
}

/// Interpolates the image at `coordinates`, whose first axis has an entry for each axis of the
/// image. The result has the shape of the coordinates' other axes. A point with a NaN gives the
/// constant `cval`.
pub fn map_coordinates<T: Number, C: Real>(
    input: impl Operand<T>,
    coordinates: impl Operand<C>,
    options: impl Into<Interpolation>,
) -> Result<Array<T>> {
    named("map_coordinates", input, |image| {
        let coordinates = Expr::of(coordinates);
        let (shape, rank) = (coordinates.shape()?, image.ndim());
        ensure!(
            shape.first() == Some(&rank),
            "the shape {shape:?} of the coordinates does not start with {rank}"
        );
        let (shape, moving, stream) = (shape[1..].into(), (0..rank).collect(), image.stream());
        let (given, table) = match C::DTYPE {
            DType::F32 => (
                DType::F32,
                Table::unaligned(&coordinates.cast::<f32>().into_array()?.on(stream)?)?,
            ),
            _ => (
                DType::F64,
                Table::unaligned(&coordinates.cast::<f64>().into_array()?.on(stream)?)?,
            ),
        };
        options.into().sample(
            image,
            &Points { shape, moving, table, slack: 0.0, given: Some(given), is_diagonal: false },
        )
    })
}

/// The output at each `index` is the image at `matrix · index + offset`.
///
/// `matrix` has a row for each axis of the image and a column for each axis of the output. It may
/// have an extra column for the offset, and then also the extra row `[0, …, 0, 1]`.
#[doc(alias = "warp")]
pub fn affine_transform<T: Number>(
    input: impl Operand<T>,
    matrix: &[impl AsRef<[f64]>],
    options: impl Into<Affine>,
) -> Result<Array<T>> {
    named("affine_transform", input, |image| {
        let Affine { spline, offset, output_shape } = options.into();
        let shape = output_shape.unwrap_or_else(|| image.shape().into());
        let (rank, columns) = (image.ndim(), shape.len());
        let mut rows: Vec<_> = matrix.iter().map(|row| row.as_ref().to_vec()).collect();
        let has_offsets = rows.first().is_some_and(|row| row.len() == columns + 1);
        if has_offsets && rows.len() == rank + 1 {
            let last = [vec![0.0; columns], vec![1.0]].concat();
            ensure!(rows.pop() == Some(last), "the matrix's last row is not [0, ..., 0, 1]");
        }
        let width = columns + usize::from(has_offsets);
        ensure!(
            rows.len() == rank && rows.iter().all(|row| row.len() == width),
            "the matrix does not have {rank} rows of {columns}, or of one more"
        );
        check_finite("matrix", &rows.concat())?;
        if has_offsets {
            ensure!(offset.is_none(), "the option `offset` is set, but the matrix has one");
        } else {
            let offset = offset.unwrap_or(0.0.into()).for_axes(rank, "offset")?;
            check_finite("offset", &offset)?;
            rows.iter_mut().zip(offset).for_each(|(row, offset)| row.push(offset));
        }
        spline.sample(image, &Map { before: vec![0.0; columns], rows }.points(image, shape)?)
    })
}

/// The image moved by `shift` towards higher indices.
pub fn shift<T: Number>(
    input: impl Operand<T>,
    shift: impl Into<PerAxis<f64>>,
    options: impl Into<Interpolation>,
) -> Result<Array<T>> {
    named("shift", input, |image| {
        let shift = shift.into().for_axes(image.ndim(), "shift")?;
        check_finite("shift", &shift)?;
        let map = Map::diagonal(shift.iter().map(|by| -by).collect(), &vec![1.0; shift.len()], 0.0);
        options.into().sample(image, &map.points(image, image.shape().into())?)
    })
}

/// The image resampled to `factor` times its size, rounded. With the prefilter, a factor of 1 along
/// every axis gives an exact copy.
#[doc(alias = "resize")]
pub fn zoom<T: Number>(
    input: impl Operand<T>,
    factor: impl Into<PerAxis<f64>>,
    options: impl Into<Zoom>,
) -> Result<Array<T>> {
    named("zoom", input, |image| {
        let Zoom { spline, grid_mode } = options.into();
        let factors = factor.into().for_axes(image.ndim(), "zoom")?;
        if spline.prefilter && image.ndim() > 0 && factors.iter().all(|&factor| factor == 1.0) {
            check_order(spline.order)?;
            return image.expr().eval();
        }
        let (mut shape, mut scales) = (Vec::new(), Vec::new());
        for (&size, factor) in image.shape().iter().zip(factors) {
            let (old, new) = (size as f64, (size as f64 * factor).round_ties_even());
            ensure!(
                factor >= 0.0 && new < isize::MAX as f64,
                "the zoom {factor:?} is negative or too large"
            );
            let ends = if grid_mode { 0.0 } else { 1.0 };
            shape.push(new as usize);
            scales.push(if new == ends { 1.0 } else { (old - ends) / (new - ends) });
        }
        let half = if grid_mode { 0.5 } else { 0.0 };
        let map = Map::diagonal(vec![half; shape.len()], &scales, -half);
        spline.sample(image, &map.points(image, shape)?)
    })
}

/// The sine and the cosine, exact at right angles.
fn sin_cos_degrees(angle: f64) -> (f64, f64) {
    let angle = angle % 360.0;
    let quarters = (angle / 90.0).round();
    let start = (angle - 90.0 * quarters).to_radians().sin_cos();
    (0..quarters.rem_euclid(4.0) as u32).fold(start, |(sin, cos), _| (cos, -sin))
}

/// The image turned about its centre by `angle` degrees; anticlockwise, if its rows run downwards.
pub fn rotate<T: Number>(
    input: impl Operand<T>,
    angle: f64,
    options: impl Into<Rotation>,
) -> Result<Array<T>> {
    named("rotate", input, |image| {
        let Rotation { spline, axes, reshape } = options.into();
        check_finite("angle", &[angle])?;
        let (rank, mut plane) = (image.ndim(), extend::axes(axes, image.ndim())?);
        plane.sort_unstable();
        let [y, x] = plane[..] else { return Err(invalid!("the axes {plane:?} are not two")) };
        let (sin, cos) = sin_cos_degrees(angle);
        let turn = [(y, [cos, sin]), (x, [-sin, cos])];

        let (old, mut shape) = (image.shape(), image.shape().to_vec());
        for (axis, [down, across]) in turn.into_iter().filter(|_| reshape) {
            shape[axis] =
                (down.abs() * old[y] as f64 + across.abs() * old[x] as f64 + 0.5) as usize;
        }
        let centre = |size: usize| (size as f64 - 1.0) / 2.0;
        let mut map = Map::diagonal(vec![0.0; rank], &vec![1.0; rank], 0.0);
        for (axis, [down, across]) in turn {
            let offset = centre(old[axis]) - (down * centre(shape[y]) + across * centre(shape[x]));
            let row = &mut map.rows[axis];
            (row[y], row[x], row[rank]) = (down, across, offset);
        }
        spline.sample(image, &Points { moving: plane, ..map.points(image, shape)? })
    })
}
