//! The QR decomposition.

#![allow(unsafe_code)]

use cuda_safe::{Result, solver};

use super::copy::{Copying, Lines, Part, are_moderate, moderating, negated};
use super::kernels::QR;
use super::stack::{Packed, Scalar, merge_batch, sizes_of, with_batch_of};
use super::teams::{Failure, Work, column_pitch, on_chip_bytes};
use crate::error::named;
use crate::expr::materialize;
use crate::linalg::matrices::Matrices;
use crate::{Array, Operand, Stream};

/// For matrices too large for shared memory, our kernel is faster than one call of cuSOLVER for each
/// matrix only if the stack is long: it needs a matrix for every this many elements in one matrix.
const CELLS_PER_CALL: usize = 5000;

/// How many columns an orthonormal factor has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "full_matrices")]
pub enum Factors {
    /// As many as the matrix has rows or columns, whichever is fewer.
    #[default]
    Reduced,
    /// Enough to make it square.
    #[doc(alias = "complete")]
    Full,
}

impl Factors {
    /// The number of columns of the left factor of a matrix.
    pub(super) fn side(self, rows: usize, columns: usize) -> usize {
        if self == Self::Full { rows } else { rows.min(columns) }
    }
}

/// The `Q` and `R` of `a = Q R`: orthonormal columns, and an upper triangle.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn qr<T: Scalar>(a: impl Operand<T>, factors: Factors) -> Result<(Array<T>, Array<T>)> {
    named("qr", || {
        let a = materialize(a)?;
        let (q, r) = factorise(&merge_batch(&a)?, factors)?;
        Ok((with_batch_of(&a, &q, 2)?.to_contiguous()?, with_batch_of(&a, &r, 2)?))
    })
}

/// The first `columns` of the identity, for each of `count` matrices.
pub(super) fn identities<T: Scalar>(
    gpu: &Stream,
    shape @ [count, rows, columns]: [usize; 3],
) -> Result<Array<T>> {
    if count == 0 {
        return Array::zeros(gpu, shape);
    }
    Array::eye(gpu, [rows, columns], 0)?.broadcast_to(shape)?.copy()
}

/// The `Q` and `R` of a stack. `Q` may have gaps between its matrices.
pub(super) fn factorise<T: Scalar>(a: &Array<T>, factors: Factors) -> Result<(Array<T>, Array<T>)> {
    let (gpu, [count, m, n]) = (a.stream(), sizes_of(a));
    let (side, pitch) = (factors.side(m, n), column_pitch(m));
    if a.is_empty() {
        return Ok((identities(gpu, [count, m, side])?, Array::zeros(gpu, [count, side, n])?));
    }
    let work = Work::new(
        &QR,
        "qr",
        [count, m, n],
        pitch.saturating_mul(n.max(side)).saturating_add(3 * n),
    );
    let is_split = side == n && leaf_rows::<T>(gpu, n)?.is_some_and(|rows| m > 2 * rows);
    let is_many = m.saturating_mul(n) / CELLS_PER_CALL <= count;
    if is_split || !(work.fits_on_chip::<T>(gpu)? || (work.is_long_stack() && is_many)) {
        return match factorise_large::<T, T>(a, side)? {
            Some(both) => Ok(both),
            None => Ok(factorise_large::<T, T::Double>(a, side)?
                .expect("double precision is never graded")),
        };
    }
    // SAFETY: the kernel writes all of `q` and `r`.
    let (q, r) =
        unsafe { (Array::uninit(gpu, [count, m, side])?, Array::uninit(gpu, [count, side, n])?) };
    let stacks = [Matrices::read(a), Matrices::write(&q)?, Matrices::write(&r)?];
    // SAFETY: the stacks have the shapes of Q and R, and `work` has the workspace that the kernel
    // needs: the columns of `a` or Q, and three lists.
    unsafe { work.run::<T>(gpu, &[m, n, side, pitch], &stacks) }?;
    Ok((q, r))
}

/// The height of the leaves that tall-skinny QR splits a matrix of `n` columns into. `None` unless
/// a leaf that fits in shared memory has several times as many rows as columns.
pub(super) fn leaf_rows<T: Scalar>(gpu: &Stream, n: usize) -> Result<Option<usize>> {
    // The pitch and the kernel's lists take the room of a few rows.
    let most = (on_chip_bytes(gpu)? / size_of::<T>() / n).saturating_sub(12);
    Ok((most >= 3 * n).then(|| most.min((8 * n).max(512))))
}

/// Computes in `W`, or returns `None` if `W` is not precise enough.
fn factorise_large<T: Scalar, W: Scalar>(
    a: &Array<T>,
    side: usize,
) -> Result<Option<(Array<T>, Array<T>)>> {
    let (gpu, [count, m, n]) = (a.stream(), sizes_of(a));
    // Copies `a` with its columns scaled into range, and returns the `Copying` that undoes the
    // scaling in R.
    let copy_to = |to: &Array<W>, lines| -> Result<_> {
        let sizes = Copying::default().measure(a, Some(to), lines)?.finite(Failure::BadMatrix)?;
        let columns = moderating::<W>(&sizes.columns);
        let back = Copying { columns: negated(&columns), ..Copying::of(Part::Upper) };
        if !are_moderate::<W>(&sizes.columns) {
            Copying { columns, ..Copying::default() }.copy(a, to)?;
        }
        Ok((!sizes.are_graded::<W>(false)).then_some(back))
    };
    if let Some(height) = leaf_rows::<W>(gpu, n)?.filter(|&rows| side == n && m > rows) {
        let leaves = m.div_ceil(height);
        let padded = Array::<W>::zeros(gpu, [count, leaves * m.div_ceil(leaves), n])?;
        // Each leaf finds out for itself whether its rows are graded.
        let Some(back) = copy_to(&padded.slice_axis(1, ..m)?, Lines::Columns)? else {
            return Ok(None);
        };
        let (q, r) = by_leaves(&padded, leaves)?;
        let q = q.slice_axis(1, ..m)?;
        let q = if T::DTYPE == W::DTYPE { q.view_as()? } else { Copying::default().to_new(&q)? };
        return Ok(Some((q, back.to_new(&r)?)));
    }
    // Q is formed where the matrix was, and may be wider.
    let (room, steps) = (Packed::<W>::zeros(gpu, [count, m, n.max(side)])?, m.min(n));
    let Some(back) = copy_to(&room.array.slice_axis(2, ..n)?, Lines::RowsToo)? else {
        return Ok(None);
    };
    let taus = Array::<W>::zeros(gpu, [count, 1, steps])?.span()?;
    solver::geqrf(gpu, room.matrices()?.block(0..m, 0..n)?, &taus)?;
    let r = back.to_new(&room.array.slice_axis(2, ..n)?.slice_axis(1, ..side)?)?;
    solver::orgqr(gpu, room.matrices()?.block(0..m, 0..side)?, &taus)?;
    Ok(Some((Copying::default().to_new(&room.array.slice_axis(2, ..side)?)?, r)))
}

/// Tall-skinny QR: each leaf is factorised by itself, and then the matrix of all their `R`s.
/// Rounding errors grow only with the depth of that tree, and not with the number of rows.
fn by_leaves<T: Scalar>(a: &Array<T>, leaves: usize) -> Result<(Array<T>, Array<T>)> {
    let [count, m, n] = sizes_of(a);
    let (inner, tops) = factorise(&a.reshape([count * leaves, m / leaves, n])?, Factors::Reduced)?;
    let (outer, r) = factorise(&tops.reshape([count, leaves * n, n])?, Factors::Reduced)?;
    Ok((inner.matmul(outer.reshape([count * leaves, n, n])?)?.reshape([count, m, n])?, r))
}
