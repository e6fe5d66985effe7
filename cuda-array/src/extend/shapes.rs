//! Axes, shapes and slices, with the rules and the errors of this crate's own functions.

use cuda_safe::Result;

use crate::error::ensure;
use crate::layout::{self, Layout};
use crate::{Axes, Index, Int};

/// The index from 0 of `axis`, in an array with `rank` axes. A negative axis counts from the end.
///
/// # Errors
/// If there is no such axis.
#[doc(alias = "normalize_axis_index")]
pub fn axis(axis: impl Int, rank: usize) -> Result<usize> {
    layout::axis_of(axis, rank)
}

/// The index from 0 of each of `axes`, in the order given.
///
/// ```
/// # use cuda_array::extend;
/// assert_eq!(extend::axes([-1, 0], 3)?, [2, 0]);
/// assert_eq!(extend::axes(.., 2)?, [0, 1]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, one is named twice, or `rank` is above [`MAX_RANK`](crate::MAX_RANK).
#[doc(alias = "normalize_axis_tuple")]
pub fn axes(axes: impl Into<Axes>, rank: usize) -> Result<Vec<usize>> {
    ensure!(rank <= layout::MAX_RANK, "{rank} axes are more than the {} allowed", layout::MAX_RANK);
    axes.into().list(rank).map(|list| list.into_vec())
}

/// The shape that results from reducing `shape` over `axes`. With [`Keep`](crate::Keep), the
/// reduced axes stay with size 1.
///
/// # Errors
/// As for [`axes`] and [`checked_len`].
pub fn reduced_shape(shape: &[usize], axes: impl Into<Axes>) -> Result<Vec<usize>> {
    let axes = checked_len(shape).map(|_| axes.into())?;
    Ok(axes.set(shape.len())?.reduced_shape(shape, axes.keep).into_vec())
}

/// The shape that both broadcast to.
///
/// # Errors
/// If the shapes do not broadcast, or the result's size overflows.
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let shape = layout::broadcast_shapes(a, b)?;
    checked_len(&shape).map(|_| shape.into_vec())
}

/// The number of elements of an array of this shape.
///
/// # Errors
/// If the shape has too many axes, or its size overflows.
pub fn checked_len(shape: &[usize]) -> Result<usize> {
    layout::checked_len(shape)
}

/// What an [`Index`] picks along one axis: `first`, `first + step`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Positions {
    /// The first position, if there is any.
    pub first: usize,
    /// The distance between positions. It is 1 if there are fewer than two.
    pub step: isize,
    /// The number of positions.
    pub len: usize,
}

/// What an integer, a range or an [`Index`] with a step picks along an axis of `size`.
///
/// # Errors
/// As for [`Array::slice`](crate::Array::slice), or if `index` is a new axis.
#[doc(alias = "indices")]
pub fn positions(index: impl Into<Index>, size: usize) -> Result<Positions> {
    checked_len(&[size])?;
    let part = Layout::contiguous(&[size]).sliced(&[index.into()], 1)?;
    ensure!(part.shape.len() < 2, "there cannot be a new axis here");
    let step = part.strides.first().copied().filter(|_| part.len() > 1).unwrap_or(1);
    Ok(Positions { first: part.offset, step, len: part.len() })
}
