//! Distances between points and their neighbours, with the names of `scipy.spatial` and
//! `scipy.spatial.distance`.
//!
//! ```
//! use cuda_array::Array;
//! use cuda_array::spatial::{Metric, pdist, squareform};
//! # let gpu = cuda_array::Stream::on_device(0)?;
//! let corners = Array::from_slice(&gpu, [3, 2], &[0.0f32, 0.0, 3.0, 0.0, 0.0, 4.0])?;
//! let sides = pdist(&corners, Metric::Euclidean)?;
//! assert_eq!(sides.to_vec()?, [3.0, 4.0, 5.0]);
//! assert_eq!(squareform(&sides)?.shape(), [3, 3]);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! Each row is a point. Distances have the points' type, or are `f64` for integers and `bool`.

mod kernel;
mod metric;
mod tree;

use cuda_safe::Result;
use kernel::Formula;
pub use metric::Metric;
use metric::{Points, check_power};
pub use tree::{KDTree, Neighbours, Query};

use crate::extend::{self, check_same_context, ensure, invalid, look_up};
use crate::linalg::vector_norm;
use crate::{Array, Element, Expr, Operand, Ordered, where_};

fn measure<T: Ordered>(
    points: Points<T>,
    metric: Metric<'_>,
    largest: Formula<'_>,
) -> Result<Array<T::Mean>> {
    let Points(first, second) = &points;
    let other = second.as_ref().unwrap_or(first);
    let (a, b) = (first.shape()?, other.shape()?);
    for shape in [a, b] {
        ensure!(
            shape.len() == 2,
            "shape {shape:?} is not that of a matrix with a point in each row"
        );
    }
    ensure!(a[1] == b[1], "shapes {a:?} and {b:?} have different numbers of columns");
    check_same_context(first.stream()?, other.stream()?)?;
    match size_of::<T::Mean>() {
        8 => points.distances::<f64, _>(metric, largest),
        _ => points.distances::<f32, _>(metric, largest),
    }
}

/// The matrix of the distances from each row of `a` to each row of `b`.
///
/// # Errors
/// If `a` and `b` are not matrices with the same number of columns, if the metric's parameter does
/// not fit them, or if memory runs out.
pub fn cdist<T: Ordered>(
    a: impl Operand<T>,
    b: impl Operand<T>,
    metric: Metric<'_>,
) -> Result<Array<T::Mean>> {
    measure(Points(Expr::of(a), Some(Expr::of(b))), metric, Formula::Chebyshev)
        .map_err(|error| error.during("cdist"))
}

/// The distances between the rows `i < j`, in the condensed order: `(0, 1)`, `(0, 2)`, … `(1, 2)`,
/// ….
///
/// # Errors
/// As for [`cdist`].
pub fn pdist<T: Ordered>(points: impl Operand<T>, metric: Metric<'_>) -> Result<Array<T::Mean>> {
    measure(Points(Expr::of(points), None), metric, Formula::Chebyshev)
        .map_err(|error| error.during("pdist"))
}

/// [`cdist`] with [`Metric::Minkowski`], except that an infinite `p` does not ignore NaN.
///
/// # Errors
/// As for [`cdist`].
pub fn distance_matrix<T: Ordered>(
    a: impl Operand<T>,
    b: impl Operand<T>,
    p: f64,
) -> Result<Array<T::Mean>> {
    measure(Points(Expr::of(a), Some(Expr::of(b))), Metric::Minkowski(p), Formula::MaxNorm)
        .map_err(|error| error.during("distance_matrix"))
}

/// The `p`-norm of `a - b` along the last axis; the two broadcast. `p` is above 0, and may be
/// infinite.
#[track_caller]
pub fn minkowski_distance<T: Ordered>(
    a: impl Operand<T>,
    b: impl Operand<T>,
    p: f64,
) -> Expr<T::Mean> {
    let (a, b) = (Expr::of(a), Expr::of(b));
    extend::attempt("minkowski_distance", || {
        check_power(p)?;
        Ok(match size_of::<T::Mean>() {
            8 => vector_norm(a.cast::<f64>() - b.cast::<f64>(), p, -1).cast(),
            _ => vector_norm(a.cast::<f32>() - b.cast::<f32>(), p, -1).cast(),
        })
    })
}

/// Converts a vector of condensed distances to a square matrix, or the reverse. Checking a matrix
/// waits for the GPU.
///
/// # Errors
/// If a vector's length is not `n (n - 1) / 2`, if a matrix is not symmetric with zeros on its
/// diagonal, or if the input is neither a vector nor a square matrix.
pub fn squareform<T: Element>(distances: impl Operand<T>) -> Result<Array<T>> {
    let converted =
        Expr::of(distances).into_array().and_then(|distances| match *distances.shape() {
            [_] => expanded(&distances),
            [rows, columns] if rows == columns => condensed(&distances),
            ref shape => Err(invalid!("shape {shape:?} is neither a vector nor a square matrix")),
        });
    converted.map_err(|error| error.during("squareform"))
}

fn expanded<T: Element>(distances: &Array<T>) -> Result<Array<T>> {
    let (stream, len) = (distances.stream(), distances.len());
    let side = (2 * len).isqrt() + 1;
    ensure!(side * (side - 1) / 2 == len, "the length {len} is not n (n - 1) / 2 for any n");
    if len == 0 {
        return Array::zeros(stream, [1, 1]);
    }
    let [row, column] = [0, 1].map(|axis| Expr::index(stream, [side; 2], axis));
    let (low, high) = (row.clone().minimum(&column), row.clone().maximum(&column));
    let place = &low * side as i64 + high - (&low + 1) * (&low + 2) / 2;

    where_(row.equal(column), T::nearest(0.0), look_up(distances, place)).eval()
}

fn condensed<T: Element>(matrix: &Array<T>) -> Result<Array<T>> {
    ensure!(matrix.array_equal(matrix.t())?, "the matrix is not symmetric");
    ensure!(!matrix.diagonal(0)?.any(..).item()?, "the matrix's diagonal is not all zeros");
    let [row, column] = [0, 1].map(|axis| Expr::index(matrix.stream(), matrix.shape(), axis));
    matrix.extract(row.less(column))
}
