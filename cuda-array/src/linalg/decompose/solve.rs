//! Square systems and inverses, by LU factors.

#![allow(unsafe_code)]

use cuda_safe::Result;

use super::copy::Copying;
use super::kernels::LU;
use super::lu::{Given, Lu};
use super::qr::identities;
use super::stack::{Scalar, merge_batch, sizes_of, with_batch_of};
use super::teams::{Work, has_known_side, tile_len};
use crate::error::{ensure, named};
use crate::expr::materialize;
use crate::graph::check_same_context;
use crate::kernel::multiprocessors;
use crate::layout::broadcast_shapes;
use crate::linalg::matmul::{column, joined, split};
use crate::linalg::matrices::Matrices;
use crate::linalg::products::square;
use crate::{Array, Operand};

/// Square matrices, or their LU factors or triangles, as `given` says.
struct Systems<T: Scalar> {
    a: Array<T>,
    given: Given,
    /// The pivots of given factors, each list as a matrix of one row.
    pivots: Option<Array<i64>>,
}

impl<T: Scalar> Systems<T> {
    fn new(a: Array<T>, given: Given) -> Self {
        Self { a, given, pivots: None }
    }

    /// Solves for one vector, or for matrices whose batch is broadcast with that of `a`.
    fn solve(&self, b: &Array<T>) -> Result<Array<T>> {
        let (own, other, sides) = (self.a.shape(), b.shape(), column(b)?);
        let ((own_batch, n), (other_batch, [rows, k])) = (square(own)?, split(sides.shape())?);
        ensure!(rows == n, "the right-hand side {other:?} does not fit the matrix {own:?}");
        check_same_context(self.a.stream(), b.stream())?;
        let batch = broadcast_shapes(own_batch, other_batch)?;
        let sides = sides.broadcast_to(joined(&batch, &[n, k]))?.on(self.a.stream())?;
        let x = if sides.is_empty() { sides.copy()? } else { self.solve_broadcast(&sides)? };
        if b.ndim() == 1 { x.squeeze(-1)? } else { x }.to_contiguous()
    }

    /// `b` has all the batch axes. The axes along which a matrix is repeated become extra columns
    /// of `b`, so that no matrix is factorised twice.
    fn solve_broadcast(&self, b: &Array<T>) -> Result<Array<T>> {
        let (a, rows) = (merge_batch(&self.a)?, b.ndim() - 2);
        let own_len = |axis: usize| {
            (axis + self.a.ndim()).checked_sub(b.ndim()).map_or(1, |own| self.a.shape()[own])
        };
        let (kept, repeated): (Vec<_>, Vec<_>) = (0..rows).partition(|&axis| own_len(axis) > 1);
        let order = [&kept[..], &[rows], &repeated, &[rows + 1]].concat();
        let (moved, [count, n, _]) = (b.transpose(&order)?, sizes_of(&a));
        let pivots = self.pivots.as_ref().map(merge_batch).transpose()?;
        let sides = moved.reshape([count, n, b.len() / (count * n)])?;
        let x = Self { a, pivots, ..*self }.solve_stack(Some(&sides))?;
        let mut back = Vec::from_iter(0..order.len());
        back.sort_by_key(|&place| order[place]);
        x.reshape(moved.shape())?.transpose(back)
    }

    /// Solves for the stack `b`, or without `b` gives the inverses. Neither stack may be empty.
    fn solve_stack(&self, b: Option<&Array<T>>) -> Result<Array<T>> {
        let (gpu, [count, n, _]) = (self.a.stream(), sizes_of(&self.a));
        let k = b.map_or(n, |b| sizes_of(b)[2]);
        if b.is_none() && has_known_side([count, n, n]) {
            return invert_tiny(&self.a);
        }
        let mut chunk = k.div_ceil(k.div_ceil(n.clamp(4, 32)));
        let len = tile_len(n, n).saturating_add(tile_len(n, chunk) + n);
        let mut work = Work::new(&LU, "solve", [count, n, n], len);
        work.is_unbounded = true;
        // The columns of a few matrices are shared among enough jobs to fill the GPU.
        // Each job factorises its matrix again, so many jobs pay only if there are many columns.
        let cells: usize = if k > n { 1 << 22 } else { 1 << 20 };
        let jobs = (cells / (n * n)).clamp(multiprocessors(gpu.context())?, 1 << 16);
        work.parts = k.div_ceil(chunk).min(jobs / count).max(1);
        // A kernel compiled for a fixed side takes one column at a time, and a careful team must
        // redo the same columns.
        if has_known_side([count * work.parts, n, n]) {
            chunk = 1;
        }
        if !work.suits::<T>(gpu)? {
            let sides = b.map_or_else(
                || identities(gpu, [1, n, n])?.broadcast_to([count, n, n]),
                |b| Ok(b.view()),
            )?;
            if let Some(x) = self.by_library(&sides)? {
                return Ok(x);
            }
            // With no factors to make, a job for each chunk costs only a copy.
            if self.given != Given::Matrix {
                work.parts = k.div_ceil(chunk);
            }
        }
        // SAFETY: the kernel writes all of `x`.
        let x = unsafe { Array::uninit(gpu, [count, n, k]) }?;
        let stacks = [
            Matrices::read(&self.a),
            Matrices::read_if(self.pivots.as_ref()),
            Matrices::read_if(b),
            Matrices::write(&x)?,
        ];
        // SAFETY: the stacks' shapes fit each other, and given factors come with pivots. `work` has
        // the workspace that `Lu` in lu.cuh needs, and a tile for a chunk of columns.
        unsafe { work.run::<T>(gpu, &[self.given as usize, n, k, chunk, work.parts], &stacks) }?;
        Ok(x)
    }

    /// `None` if the numbers are too extreme for cuSOLVER.
    fn by_library(&self, b: &Array<T>) -> Result<Option<Array<T>>> {
        let first = match self.given {
            Given::Matrix => Lu::reliable(&self.a)?,
            given => Lu::given(&self.a, given, self.pivots.as_ref())?,
        };
        let x = first.map_or(Ok(None), |lu| lu.solve(b))?;
        if x.is_some() || self.given != Given::Matrix {
            return Ok(x);
        }
        Lu::careful(&self.a)?.map_or(Ok(None), |lu| lu.solve(b))
    }
}

/// The inverses of a long stack of tiny matrices.
fn invert_tiny<T: Scalar>(a: &Array<T>) -> Result<Array<T>> {
    let (gpu, n) = (a.stream(), sizes_of(a)[1]);
    let mut work = Work::new(&LU, "invert", sizes_of(a), 2 * tile_len(n, n) + n);
    work.is_unbounded = true;
    // SAFETY: the kernel writes all of `x`. `work` has the workspace that `Lu` in lu.cuh needs, and
    // one more tile.
    unsafe {
        let x = Array::uninit(gpu, a.shape())?;
        work.run::<T>(gpu, &[n], &[Matrices::read(a), Matrices::write(&x)?]).map(|()| x)
    }
}

/// The `x` of `a x = b`. `b` is one vector, or matrices whose batch is broadcast with that of `a`.
///
/// ```
/// # use cuda_array::{Array, linalg};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let a = Array::from_slice(&gpu, [2, 2], &[2.0f64, 1.0, 0.0, 4.0])?;
/// let b = Array::from_slice(&gpu, [2], &[4.0, 8.0])?;
/// assert_eq!(linalg::solve(&a, &b)?.to_vec()?, [1.0, 2.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// As [the module](crate::linalg) says, or if a matrix is singular: exactly, or so nearly that a
/// pivot rounds to 0 in double precision.
pub fn solve<T: Scalar>(a: impl Operand<T>, b: impl Operand<T>) -> Result<Array<T>> {
    named("solve", || Systems::new(materialize(a)?, Given::Matrix).solve(&materialize(b)?))
}

/// The inverse of each matrix.
///
/// # Errors
/// As for [`solve`].
pub fn inv<T: Scalar>(a: impl Operand<T>) -> Result<Array<T>> {
    named("inv", || {
        let a = materialize(a)?;
        square(a.shape())?;
        if a.is_empty() {
            return a.copy();
        }
        Systems::new(merge_batch(&a)?, Given::Matrix).solve_stack(None)?.reshape(a.shape())
    })
}

/// The factors `P a = L U` of square matrices, in SciPy's form. The first array holds `U`, with `L`
/// below its diagonal. The second holds the pivots: the row that each row was swapped with in turn.
/// A singular matrix has factors too.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn lu_factor<T: Scalar>(a: impl Operand<T>) -> Result<(Array<T>, Array<i64>)> {
    named("lu_factor", || {
        let given = materialize(a)?;
        let (gpu, n, a) = (given.stream(), square(given.shape())?.1, merge_batch(&given)?);
        let work = Work::new(&LU, "lu_factor", sizes_of(&a), tile_len(n, n).saturating_add(n));
        let found = if a.is_empty() || work.suits::<T>(gpu)? { None } else { Lu::plain(&a)? };
        let (factors, pivots) = if let Some(Lu { factors, pivots: Some(pivots), .. }) = found {
            (Copying::default().to_new(&factors.array)?, (pivots - 1).eval()?)
        } else {
            // SAFETY: the kernel writes all of `factors` and `pivots`.
            let (factors, pivots) = unsafe {
                (Array::uninit(gpu, a.shape())?, Array::uninit(gpu, [sizes_of(&a)[0], 1, n])?)
            };
            let stacks =
                [Matrices::read(&a), Matrices::write(&factors)?, Matrices::write(&pivots)?];
            // SAFETY: `pivots` has an element for each row, and `work` has the workspace that `Lu`
            // in lu.cuh needs.
            unsafe { work.run::<T>(gpu, &[n], &stacks) }?;
            (factors, pivots)
        };
        Ok((with_batch_of(&given, &factors, 2)?, with_batch_of(&given, &pivots, 1)?))
    })
}

/// [`solve`], from the results of [`lu_factor`].
///
/// # Errors
/// As for [`solve`], or if `lu_factor` could not have given these pivots.
pub fn lu_solve<T: Scalar>(
    lu: impl Operand<T>,
    pivots: impl Operand<i64>,
    b: impl Operand<T>,
) -> Result<Array<T>> {
    named("lu_solve", || {
        let (lu, pivots) = (materialize(lu)?, materialize(pivots)?);
        let (shape, given) = (lu.shape(), pivots.shape());
        square(shape)?;
        ensure!(
            *given == shape[..shape.len() - 1],
            "pivots {given:?} do not fit factors {shape:?}"
        );
        let pivots = Some(pivots.on(lu.stream())?.expand_dims(-2)?);
        Systems { a: lu, given: Given::Factors, pivots }.solve(&materialize(b)?)
    })
}

/// Which part of a square matrix is used as a triangular matrix. The rest is ignored.
///
/// ```
/// # use cuda_array::{Array, linalg::{self, Triangle}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let a = Array::from_slice(&gpu, [2, 2], &[2.0f64, 1.0, 99.0, 4.0])?; // the 99 is ignored
/// let b = Array::from_slice(&gpu, [2], &[4.0, 8.0])?;
/// assert_eq!(linalg::solve_triangular(&a, &b, Triangle::Upper)?.to_vec()?, [1.0, 2.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// The diagonal and what lies below it.
    Lower,
    /// The diagonal and what lies above it.
    Upper,
    /// What lies below the diagonal. The diagonal itself is taken as ones.
    #[doc(alias = "unit_diagonal")]
    UnitLower,
    /// What lies above the diagonal. The diagonal itself is taken as ones.
    UnitUpper,
}

/// [`solve`] for triangular matrices.
///
/// # Errors
/// As for [`solve`].
pub fn solve_triangular<T: Scalar>(
    a: impl Operand<T>,
    b: impl Operand<T>,
    triangle: Triangle,
) -> Result<Array<T>> {
    named("solve_triangular", || {
        let (a, b) = (materialize(a)?, materialize(b)?);
        square(a.shape())?;
        let is_unit = matches!(triangle, Triangle::UnitLower | Triangle::UnitUpper);
        let given = if is_unit { Given::UnitUpper } else { Given::Upper };
        if matches!(triangle, Triangle::Upper | Triangle::UnitUpper) {
            return Systems::new(a, given).solve(&b);
        }
        // With the equations and the unknowns in reverse order, a lower triangle becomes an upper
        // one.
        let rows = if b.ndim() == 1 { -1 } else { -2 };
        Systems::new(a.flip([-2, -1])?, given).solve(&b.flip(rows)?)?.flip(rows)?.to_contiguous()
    })
}
