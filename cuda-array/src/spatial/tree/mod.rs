//! A k-d tree, for the neighbours of many points at once.

mod build;
mod search;

use cuda_safe::Result;

use self::search::Queries;
use crate::extend::{Pointer, ensure, host, named, on_stream};
use crate::{Array, Expr, Operand, Precision};

/// A k-d tree, for finding the points near a given one. It holds a copy of the points, and its
/// searches are exact.
///
/// ```
/// use cuda_array::Array;
/// use cuda_array::spatial::KDTree;
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let points = Array::from_slice(&gpu, [3, 2], &[0.0f32, 0.0, 3.0, 0.0, 0.0, 4.0])?;
/// let tree = KDTree::new(&points)?;
/// let (distances, indices) = tree.query(&points, 2)?;
/// assert_eq!(distances.to_vec()?, [0.0, 3.0, 0.0, 3.0, 0.0, 4.0]);
/// assert_eq!(indices.to_vec()?, [0, 1, 1, 0, 2, 0]);
///
/// let near = tree.query_ball_point(&points, 3.5, 2.0)?;
/// assert_eq!(near.indptr.to_vec()?, [0, 2, 4, 5]);
/// assert_eq!(near.indices.to_vec()?, [0, 1, 0, 1, 2]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// Each method takes points `x` whose last axis holds the coordinates, and waits for the GPU to
/// check that they are finite. `p` chooses the Minkowski distance: it is at least 1, and may be
/// infinite.
#[derive(Debug)]
#[doc(alias = "cKDTree")]
pub struct KDTree<T: Precision> {
    /// The matrix of the points, leaf after leaf.
    points: Array<T>,
    /// The row that each point had in the caller's matrix.
    rows: Array<u32>,
    /// For each node the lowest and then the highest coordinates of its points. The root is node 1,
    /// and the children of node `i` are `2i` and `2i + 1`.
    boxes: Array<T>,
    /// For each axis, the length at which space wraps around, or infinity.
    periods: Option<Array<f64>>,
    /// All leaves are this many levels below the root.
    depth: u32,
    /// How many points each leaf has. The last leaves may have fewer, or none.
    leaf_size: usize,
}

/// The options of [`KDTree::query_with`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Query {
    p: f64,
    distance_upper_bound: f64,
}

impl Default for Query {
    fn default() -> Self {
        Self { p: 2.0, distance_upper_bound: f64::INFINITY }
    }
}

impl Query {
    /// The power of the Minkowski distance, by default 2.
    #[must_use]
    pub fn p(self, p: f64) -> Self {
        Self { p, ..self }
    }

    /// Only points nearer than this are found. By default it is infinite.
    #[must_use]
    pub fn distance_upper_bound(self, distance_upper_bound: f64) -> Self {
        Self { distance_upper_bound, ..self }
    }
}

/// A list of the tree's points for each query, stored like the rows of a CSR matrix.
#[derive(Debug)]
#[non_exhaustive]
pub struct Neighbours {
    /// Query `i`, counted in row-major order, has the indices from `indptr[i]` up to
    /// `indptr[i + 1]`.
    pub indptr: Array<i64>,
    /// The lists one after another, each in ascending order.
    pub indices: Array<i64>,
}

impl<T: Precision> KDTree<T> {
    /// The tree of the rows of `data`. This waits for the GPU, to check them.
    ///
    /// # Errors
    /// If `data` is not a finite matrix with at least one column and at most 2³¹ rows, or if memory
    /// runs out.
    pub fn new(data: impl Operand<T>) -> Result<Self> {
        Self::checked(Expr::of(data), None)
    }

    /// [`new`](Self::new) with periodic boundaries. `boxsize` has the period along each axis, or
    /// one for all axes. A period of 0 makes an axis not periodic. Queries may lie outside the box.
    ///
    /// # Errors
    /// As for `new`; or if `boxsize` does not fit or is negative, or a point is outside
    /// `0..boxsize`.
    #[doc(alias = "boxsize")]
    pub fn periodic(data: impl Operand<T>, boxsize: impl AsRef<[f64]>) -> Result<Self> {
        Self::checked(Expr::of(data), Some(boxsize.as_ref()))
    }

    fn checked(data: Expr<T>, boxsize: Option<&[f64]>) -> Result<Self> {
        named("KDTree", || {
            let shape = data.shape()?;
            ensure!(
                shape.len() == 2 && shape[1] > 0,
                "shape {shape:?} is not that of a matrix with a point in each row"
            );
            let (rows, axes) = (shape[0], shape[1]);
            ensure!(rows <= 1 << 31, "{rows} points are more than 2^31");
            let periods = boxsize.map(|sides| {
                ensure!(
                    [1, axes].contains(&sides.len()),
                    "boxsize has {} values, for {axes} axes",
                    sides.len()
                );
                ensure!(
                    sides.iter().all(|&side| side >= 0.0),
                    "boxsize must not be negative or NaN"
                );
                let mut periods = host::room_for(axes)?;
                let period = |&side: &f64| if side > 0.0 { side } else { f64::INFINITY };
                periods.extend(sides.iter().cycle().take(axes).map(period));
                Array::from_slice(data.stream()?, [axes], &periods)
            });
            Self::build(&data.into_array()?.to_contiguous()?, periods.transpose()?)
        })
    }

    fn periods(&self) -> Pointer<'_> {
        Pointer::or_null(self.periods.as_ref().map(Array::pointer))
    }

    /// The number of points.
    pub fn n(&self) -> usize {
        self.points.shape()[0]
    }

    /// The number of coordinates of each point.
    pub fn m(&self) -> usize {
        self.points.shape()[1]
    }

    /// The Euclidean distances and the indices of the `k` points nearest to each of `x`, nearest
    /// first. They lie along a last axis that replaces the coordinates. A missing neighbour has the
    /// distance infinity and the index [`n`](Self::n). The order of points at equal distances is
    /// unspecified, but the same on every run.
    ///
    /// # Errors
    /// If `k` is 0, if `x` is not finite or has another number of coordinates, or if memory runs
    /// out.
    pub fn query(&self, x: impl Operand<T>, k: usize) -> Result<(Array<T>, Array<i64>)> {
        self.query_with(x, k, Query::default())
    }

    /// [`query`](Self::query) with another distance, or a bound on it.
    ///
    /// # Errors
    /// As for `query`, or if `p` is below 1 or the bound is negative or NaN.
    pub fn query_with(
        &self,
        x: impl Operand<T>,
        k: usize,
        options: Query,
    ) -> Result<(Array<T>, Array<i64>)> {
        named("query", || {
            let Query { p, distance_upper_bound: bound } = options;
            ensure!(k > 0, "k must be at least 1");
            ensure!(bound >= 0.0, "distance_upper_bound must be at least 0, not {bound}");
            Queries::new(self, Expr::of(x), p)?.nearest(k, bound)
        })
    }

    /// The points within the distance `r` of each of `x`, that distance included. `r` broadcasts to
    /// the shape of `x` without its last axis.
    ///
    /// # Errors
    /// If `x` is not finite or has another number of coordinates, if `r` is negative or NaN or does
    /// not broadcast, if `p` is below 1, or if memory runs out.
    pub fn query_ball_point(
        &self,
        x: impl Operand<T>,
        r: impl Operand<f64>,
        p: f64,
    ) -> Result<Neighbours> {
        named("query_ball_point", || {
            let queries = Queries::new(self, Expr::of(x), p)?;
            let (indptr, pairs) = queries.pairs_within(&queries.radii(Expr::of(r))?)?;
            Ok(Neighbours { indptr, indices: (pairs & i64::from(u32::MAX)).eval()? })
        })
    }

    /// How many points [`query_ball_point`](Self::query_ball_point) would find for each of `x`.
    ///
    /// # Errors
    /// As for `query_ball_point`.
    #[doc(alias = "return_length")]
    pub fn count_ball_point(
        &self,
        x: impl Operand<T>,
        r: impl Operand<f64>,
        p: f64,
    ) -> Result<Array<i64>> {
        named("count_ball_point", || {
            let queries = Queries::new(self, Expr::of(x), p)?;
            queries.count_within(&queries.radii(Expr::of(r))?)
        })
    }

    /// The pairs `i < j` of the tree's points that are within the distance `r`, as the sorted rows
    /// of a matrix with two columns.
    ///
    /// # Errors
    /// If `r` is negative or NaN, if `p` is below 1, or if memory runs out.
    pub fn query_pairs(&self, r: f64, p: f64) -> Result<Array<i64>> {
        named("query_pairs", || {
            let (stream, queries) = (self.points.stream(), Queries::own_points(self, p)?);
            ensure!(r >= 0.0, "the radius must be at least 0, not {r}");
            let (_, pairs) = queries.pairs_within(&queries.radii(on_stream(stream, r))?)?;
            let shifts = (1 - Expr::index(stream, [2], 0)) * 32;
            ((pairs.expand_dims(1)? >> shifts) & i64::from(u32::MAX)).eval()
        })
    }
}
