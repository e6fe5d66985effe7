//! Cholesky's factor.

#![allow(unsafe_code)]

use cuda_safe::{Result, solver};

use super::copy::{Copying, Lines, Part, are_moderate, diagonal_sizes, moderating, negated};
use super::kernels::CHOLESKY;
use super::stack::{Scalar, merge_batch, sizes_of, with_batch_of};
use super::teams::{Failure, Work, tile_len};
use crate::error::named;
use crate::expr::materialize;
use crate::linalg::matrices::Matrices;
use crate::linalg::products::square;
use crate::linalg::scaling::moderate_exponent;
use crate::{Array, Operand};

/// The lower triangular `L` of `a = L Lᴴ`. Only the lower triangle of `a` is used.
///
/// # Errors
/// As [the module](crate::linalg) says, or if a matrix is not positive definite.
pub fn cholesky<T: Scalar>(a: impl Operand<T>) -> Result<Array<T>> {
    named("cholesky", || {
        let given = materialize(a)?;
        let (gpu, n, a) = (given.stream(), square(given.shape())?.1, merge_batch(&given)?);
        let work = Work::new(&CHOLESKY, "cholesky", sizes_of(&a), tile_len(n, n) + n);
        if a.is_empty() {
            return given.copy();
        }
        if !work.fits_on_chip::<T>(gpu)? {
            return with_batch_of(&given, &by_library(&a)?, 2);
        }
        // SAFETY: the kernel writes all of `lower`, a stack of side `n`. It needs the workspace
        // that `work` has: a tile, and a shift for each row.
        unsafe {
            let lower = Array::<T>::uninit(gpu, a.shape())?;
            work.run::<T>(gpu, &[n], &[Matrices::read(&a), Matrices::write(&lower)?])?;
            with_batch_of(&given, &lower, 2)
        }
    })
}

fn by_library<T: Scalar>(a: &Array<T>) -> Result<Array<T>> {
    let (gpu, [count, n, _]) = (a.stream(), sizes_of(a));
    let mut copying = Copying::of(Part::Lower);
    let (packed, sizes) = copying.pack::<T, T>(a, Lines::RowsToo)?;
    if !are_moderate::<T>(&sizes.finite(Failure::BadMatrix)?.rows) {
        // Scale each variable by a power of two, so that its diagonal element is of moderate size.
        let diagonal = diagonal_sizes(a)?;
        copying.rows = moderating::<T>(&diagonal).iter().map(|shift| shift / 2).collect();
        copying.columns.clone_from(&copying.rows);
        // No element of a definite matrix exceeds both of its diagonal elements. Refuse a far
        // larger one here, since it might overflow.
        let rows = copying.measure(a, Some(&packed.array), Lines::RowsToo)?.rows;
        if let Some(row) = rows.iter().position(|&size| size > 3 * moderate_exponent::<T>() / 2) {
            return Err(Failure::Indefinite(row % n + 1).of(row / n, count));
        }
    }
    solver::potrf(gpu, packed.matrices()?)?;
    Copying { rows: negated(&copying.rows), ..Copying::of(Part::Lower) }.to_new(&packed.array)
}
