//! Launching `search.cu`.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result, Stream};

use super::KDTree;
use crate::extend::{Header, Instance, Pointer, cpp_name, ensure, header, invalid, on_stream};
use crate::{Array, Expr, Precision};

static SEARCH: Header = header!("search.cu");

/// As in `search.cu`.
const THREADS: usize = 128;
/// Up to this many coordinates stay in registers.
const FEW_AXES: usize = 4;
/// From this many queries on, it pays to sort them by their leaves.
const MANY_QUERIES: usize = 4096;
/// Heaps up to this size fit in the shared memory that every GPU gives a block.
const MAX_SHARED_HEAP: usize = 32;
/// A heap's entry is a measure and a place.
const ENTRY_BYTES: usize = size_of::<f64>() + size_of::<u32>();

/// Points whose neighbours are wanted.
pub(super) struct Queries<'a, T: Precision> {
    tree: &'a KDTree<T>,
    /// Contiguous, with the coordinates along the last axis.
    points: Array<T>,
    /// The order in which threads take the queries, or `None` for their own order.
    order: Option<Array<i64>>,
    p: f64,
    /// Whether the queries are the tree's own points, each of which pairs only with later ones.
    is_own: bool,
}

impl<'a, T: Precision> Queries<'a, T> {
    fn unordered(tree: &'a KDTree<T>, points: Array<T>, p: f64, is_own: bool) -> Result<Self> {
        ensure!(p >= 1.0, "p must be at least 1, not {p}");
        Ok(Self { tree, points, order: None, p, is_own })
    }

    pub(super) fn own_points(tree: &'a KDTree<T>, p: f64) -> Result<Self> {
        Self::unordered(tree, tree.points.view(), p, true)
    }

    pub(super) fn new(tree: &'a KDTree<T>, x: Expr<T>, p: f64) -> Result<Self> {
        let (stream, shape, axes) = (tree.points.stream(), x.shape()?, tree.m());
        ensure!(
            shape.last() == Some(&axes),
            "points of shape {shape:?} do not have {axes} coordinates"
        );
        let points = on_stream(stream, x).into_array()?.to_contiguous()?;
        let mut queries = Self::unordered(tree, points, p, false)?;
        if queries.len() >= MANY_QUERIES && tree.depth > 0 {
            let kernel = SEARCH.instance(
                "tree::first_leaves",
                &[&cpp_name(T::DTYPE), &queries.fixed_axes(), &tree.periods.is_some()],
            );
            // SAFETY: each thread descends only through nodes that exist, and writes its query's
            // element of `leaves`.
            let leaves = unsafe {
                let leaves = Array::<f32>::uninit(stream, [queries.len()])?;
                let (from, to) = (queries.points.pointer(), leaves.pointer_mut()?);
                let arguments = (tree.boxes.pointer(), tree.periods(), queries.sizes(), from, to);
                stream.launch(&*kernel.load(stream)?, queries.launch(), arguments)?;
                leaves
            };
            queries.order = Some(leaves.argsort(0)?);
        }
        Ok(queries)
    }

    fn stream(&self) -> &Stream {
        self.tree.points.stream()
    }

    fn len(&self) -> usize {
        self.points.len() / self.tree.m()
    }

    fn shape(&self) -> &[usize] {
        &self.points.shape()[..self.points.ndim() - 1]
    }

    /// `Sizes` of `search.cu`.
    fn sizes(&self) -> [usize; 5] {
        let tree = self.tree;
        [tree.n(), tree.m(), tree.leaf_size, 1 << tree.depth, self.len()]
    }

    fn fixed_axes(&self) -> usize {
        if self.tree.m() <= FEW_AXES { self.tree.m() } else { 0 }
    }

    fn kernel(&self, name: &str) -> Instance {
        let is_euclidean = self.p == 2.0;
        let axes = if is_euclidean { self.fixed_axes() } else { 0 };
        SEARCH.instance(
            name,
            &[&cpp_name(T::DTYPE), &axes, &is_euclidean, &self.tree.periods.is_some()],
        )
    }

    fn launch(&self) -> Launch {
        Launch::new(self.len().div_ceil(THREADS), THREADS)
    }

    /// Waits for a search, and returns an error for any invalid query that it recorded.
    fn check(&self, flaws: &Array<u64>) -> Result<()> {
        let query = |noted: u64| self.len() - noted as usize;
        match flaws.to_vec()?[..] {
            [0, 0] => Ok(()),
            [0, noted] => Err(invalid!("the radius of point {} is negative or NaN", query(noted))),
            ref noted => Err(invalid!("point {} is not finite", query(noted[0]))),
        }
    }

    pub(super) fn nearest(&self, k: usize, bound: f64) -> Result<(Array<T>, Array<i64>)> {
        let (stream, tree, shape) = (self.stream(), self.tree, [self.shape(), &[k]].concat());
        // SAFETY: the kernel writes every element of both arrays, unless it records a flaw. In that
        // case they are dropped unread.
        let (distances, indices) =
            unsafe { (Array::uninit(stream, &shape)?, Array::uninit(stream, &shape)?) };
        if distances.is_empty() {
            return Ok((distances, indices));
        }
        let kept = k.min(tree.n()).max(1);
        let (spill, shared_bytes) = match kept {
            ..=MAX_SHARED_HEAP => (None, THREADS * kept * ENTRY_BYTES),
            _ => {
                let words = (self.len() * kept * ENTRY_BYTES).div_ceil(size_of::<f64>());
                // SAFETY: a thread fills its heap before it reads it.
                (Some(unsafe { Array::<f64>::uninit(stream, [words]) }?), 0)
            }
        };
        let (flaws, kernel) =
            (Array::zeros(stream, [2])?, self.kernel("tree::nearest").load(stream)?);
        let arguments = (
            tree.points.pointer(),
            tree.rows.pointer(),
            tree.boxes.pointer(),
            tree.periods(),
            self.sizes(),
            self.points.pointer(),
            Pointer::or_null(self.order.as_ref().map(Array::pointer)),
            self.p,
            bound,
            k,
            kept as u32,
            Pointer::or_null(spill.as_ref().map(Array::pointer_mut).transpose()?),
            distances.pointer_mut()?,
            indices.pointer_mut()?,
            flaws.pointer_mut()?,
        );
        // SAFETY: the sizes passed are those of the arrays, the order is a permutation of the
        // queries, a search visits each node at most once, and each thread has room for its heap.
        unsafe { stream.launch(&kernel, self.launch().shared_memory(shared_bytes), arguments) }?;
        self.check(&flaws).map(|()| (distances, indices))
    }

    /// A vector with a radius for each query.
    pub(super) fn radii(&self, r: Expr<f64>) -> Result<Array<f64>> {
        let r = on_stream(self.stream(), r).into_array()?;
        let all = r.broadcast_to(self.shape()).map_err(|error| error.during("the radius"))?;
        if r.len() == 1 { r.ravel()?.broadcast_to([self.len()]) } else { all.ravel() }
    }

    /// Without `pairs`, fills `counts`. With `pairs`, fills those, and reads `counts` as their
    /// `indptr`.
    fn within(
        &self,
        radii: &Array<f64>,
        counts: &Array<i64>,
        pairs: Option<&Array<i64>>,
    ) -> Result<()> {
        let (stream, tree) = (self.stream(), self.tree);
        assert!(radii.shape() == [self.len()] && counts.is_contiguous());
        assert_eq!(counts.len(), self.len() + usize::from(pairs.is_some()));
        if self.len() == 0 {
            return Ok(());
        }
        let (flaws, kernel) =
            (Array::zeros(stream, [2])?, self.kernel("tree::within").load(stream)?);
        let arguments = (
            tree.points.pointer(),
            tree.rows.pointer(),
            tree.boxes.pointer(),
            tree.periods(),
            self.sizes(),
            self.points.pointer(),
            Pointer::or_null(self.order.as_ref().map(Array::pointer)),
            self.p,
            radii.pointer(),
            radii.strides()[0],
            u32::from(self.is_own),
            counts.pointer_mut()?,
            Pointer::or_null(pairs.map(Array::pointer_mut).transpose()?),
            flaws.pointer_mut()?,
        );
        // SAFETY: the sizes passed are those of the arrays, and the order is a permutation of the
        // queries. A query writes pairs only between its two offsets, and the last offset is the
        // length of `pairs`.
        unsafe { stream.launch(&kernel, self.launch(), arguments) }?;
        self.check(&flaws)
    }

    pub(super) fn count_within(&self, radii: &Array<f64>) -> Result<Array<i64>> {
        let counts = Array::zeros(self.stream(), self.shape())?;
        self.within(radii, &counts, None).map(|()| counts)
    }

    /// Where each query's pairs start, and all pairs in ascending order, as `query << 32 | row`.
    pub(super) fn pairs_within(&self, radii: &Array<f64>) -> Result<(Array<i64>, Array<i64>)> {
        ensure!(self.len() <= 1 << 31, "{} points are more than 2^31", self.len());
        let counts = Array::zeros(self.stream(), [self.len() + 1])?;
        self.within(radii, &counts.slice_axis(0, 1..)?, None)?;
        let indptr = counts.cumsum(0).eval()?;
        let pairs = Array::zeros(self.stream(), [indptr.slice_axis(0, -1)?.item()? as usize])?;
        if !pairs.is_empty() {
            self.within(radii, &indptr, Some(&pairs))?;
        }
        Ok((indptr, pairs.sort(0)?))
    }
}
