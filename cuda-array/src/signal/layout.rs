//! A signal of any shape and strides, as the kernels take it.

use cuda_safe::{Launch, Result};

use crate::extend::{self, checked_len, ensure};
use crate::fft::Signal;
use crate::{Array, Element, Expr, Int, Operand};

/// The operand in memory, and the axis counted from 0.
pub(super) fn with_axis<T: Element>(
    x: impl Operand<T>,
    axis: impl Int,
) -> Result<(Array<T>, usize)> {
    let x = Expr::of(x);
    let axis = extend::axis(axis, x.shape()?.len())?;
    Ok((x.into_array()?, axis))
}

pub(super) fn check_has_samples(shape: &[usize], axis: usize) -> Result<()> {
    ensure!(shape[axis] > 0, "shape {shape:?} has no samples along axis {axis}");
    Ok(())
}

/// `shape` with another length along `axis`.
pub(super) fn with_len(shape: &[usize], axis: usize, len: usize) -> Vec<usize> {
    [&shape[..axis], &[len], &shape[axis + 1..]].concat()
}

/// The signal as real lines, in the shape `[outer, len, inner]`. The real and imaginary parts of a
/// complex signal become two lines, since a real filter treats them separately. The result is a
/// view if the strides allow that.
pub(super) fn to_lines<T: Signal>(x: &Array<T>, axis: usize) -> Result<Array<T::Real>> {
    let shape = x.shape();
    let lines =
        x.reshape([checked_len(&shape[..axis])?, shape[axis], checked_len(&shape[axis + 1..])?])?;
    lines.view_as().or_else(|_| lines.copy()?.view_as())
}

/// The inverse of [`to_lines`], for row-major lines of any length from a signal of `shape`.
pub(super) fn from_lines<T: Signal>(
    lines: &Array<T::Real>,
    shape: &[usize],
    axis: usize,
) -> Result<Array<T>> {
    let shape = with_len(shape, axis, lines.shape()[1]);
    // The strides of empty lines need not be those of whole complex numbers.
    if lines.is_empty() {
        Array::zeros(lines.stream(), shape)
    } else {
        lines.view_as::<T>()?.reshape(shape)
    }
}

/// The sizes and the strides of lines.
pub(super) fn sizes_and_strides<T: Element>(lines: &Array<T>) -> ([usize; 3], [isize; 3]) {
    assert_eq!(lines.ndim(), 3);
    ([0, 1, 2].map(|axis| lines.shape()[axis]), [0, 1, 2].map(|axis| lines.strides()[axis]))
}

/// A matrix with a row for each line along `axis`, whose elements are neighbours in memory and
/// aligned to their size. It is a view where the strides allow that.
pub(super) fn to_rows<T: Element>(x: &Array<T>, axis: usize) -> Result<Array<T>> {
    let len = x.shape()[axis];
    let rows = x.moveaxis(axis, -1)?.reshape([checked_len(&with_len(x.shape(), axis, 1))?, len])?;
    let is_aligned = rows.as_raw().is_multiple_of(size_of::<T>() as u64);
    if is_aligned && (rows.strides()[1] == 1 || len == 1) { Ok(rows) } else { rows.copy() }
}

/// The inverse of [`to_rows`], where `rows` has a result for each row of a signal of `shape`. Each
/// result's last axis takes the place of `axis`, and its other axes come last.
pub(super) fn from_rows<T: Element>(
    rows: &Array<T>,
    shape: &[usize],
    axis: usize,
) -> Result<Array<T>> {
    rows.reshape([&shape[..axis], &shape[axis + 1..], &rows.shape()[1..]].concat())?
        .moveaxis(-1, axis)
}

/// The launch of blocks of `threads` for `tasks`, of which each block takes `per_block`.
pub(super) fn blocks_for(tasks: usize, per_block: usize, threads: usize) -> Result<Launch> {
    let blocks = tasks.div_ceil(per_block);
    ensure!(blocks <= i32::MAX as usize, "{blocks} blocks are more than one launch takes");
    Ok(Launch::new(blocks, threads))
}
