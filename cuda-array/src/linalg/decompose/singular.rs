//! Whether a matrix is exactly singular, which its rounded factors cannot tell.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::kernels::SINGULAR;
use super::stack::Scalar;
use crate::Array;
use crate::linalg::products::square;

/// Whether the determinant of each finite, square matrix is 0 modulo a prime of 62 bits. That holds
/// for every singular matrix, and for one non-singular matrix in 10¹⁸. The array must not be empty.
pub(super) fn are_singular<T: Scalar<Real = f64>>(a: &Array<T>) -> Result<Array<bool>> {
    let (gpu, a) = (a.stream(), a.to_contiguous()?);
    let (batch, n) = square(a.shape())?;
    let count = a.len() / (n * n);
    let convert = SINGULAR.instance("to_residues", &[&T::DTYPE.cpp()]).load(gpu)?;
    let eliminate = SINGULAR.instance("eliminate", &[&"u64"]).load(gpu)?;
    // Row `side - 1` holds the pivots of the submatrices of that side.
    let pivots = Array::full(gpu, [n, count], u32::MAX)?;
    let of_side = |side: usize| pivots.slice_axis(0, side - 1);
    let residues = || Array::<u64>::zeros(gpu, [a.len()]);
    let (mut from, mut to, first) = (residues()?, residues()?, of_side(n)?);
    let arguments = (a.pointer(), from.pointer_mut()?, first.pointer_mut()?, a.len(), n);
    // SAFETY: there is a residue for each element, and a pivot for each matrix.
    unsafe { gpu.launch(&convert, Launch::over(a.len()), arguments) }?;
    for side in (1..n).rev() {
        let (given, found, len) = (of_side(side + 1)?, of_side(side)?, count * side * side);
        let arguments =
            (from.pointer(), given.pointer(), to.pointer_mut()?, found.pointer_mut()?, len, side);
        // SAFETY: both buffers have room for the residues of the whole matrices, and `given` and
        // `found` have a pivot for each matrix. A pivot is a row of its matrix unless it is
        // `u32::MAX`.
        unsafe { gpu.launch(&eliminate, Launch::over(len), arguments) }?;
        std::mem::swap(&mut from, &mut to);
    }
    of_side(1)?.equal(u32::MAX).eval()?.reshape(batch)
}
