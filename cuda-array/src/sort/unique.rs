//! Distinct elements or slices, with their first indices, inverse and counts. These functions wait
//! for the GPU.

use cuda_safe::Result;

use super::refine;
use crate::error::named;
use crate::expr::{materialize, methods};
use crate::layout::axis_of;
use crate::{Array, Element, Expr, Int, Ordered, where_};

/// What [`unique_all`](Expr::unique_all) and [`unique_along`](Expr::unique_along) find.
///
/// ```
/// # use cuda_array::Array;
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let found = Array::from_slice(&gpu, [4], &[7i32, 3, 7, 7])?.unique_all()?;
/// assert_eq!(found.values.to_vec()?, [3, 7]);
/// assert_eq!(found.counts.to_vec()?, [1, 3]);
/// assert_eq!(found.inverse_indices.to_vec()?, [1, 0, 1, 1]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Unique<T: Element> {
    /// The distinct elements or slices, in ascending order.
    pub values: Array<T>,
    /// The index of each value's first occurrence.
    #[doc(alias = "return_index")]
    pub indices: Array<i64>,
    /// For each element or slice of the array, its index among the values.
    pub inverse_indices: Array<i64>,
    /// How often each value occurs.
    pub counts: Array<i64>,
}

/// Finds the distinct slices. A stable sort by each column in turn, from the last, puts equal
/// slices side by side.
fn along<T: Ordered>(array: &Array<T>, axis: usize) -> Result<Unique<T>> {
    let (stream, len) = (array.stream(), array.shape()[axis]);
    let rows = array.moveaxis(axis, 0)?.reshape([len, array.len() / len.max(1)])?;
    let mut order = None;
    for column in (0..rows.shape()[1]).rev() {
        order = Some(refine(order, rows.slice_axis(1, column)?.expr(), 0)?);
    }
    let place = Expr::index(stream, [len], 0);
    let order = order.map_or_else(|| place.eval(), Ok)?;
    let row = |place: Expr<i64>| rows.at_axis(order.look_up(place), 0).trusted().get();
    let differs = row(place.clone()).not_equal(row(&place - 1)).any(1);
    let starts = (place.equal(0) | differs).eval()?;

    let inverse_indices = order.zeros_like()?;
    inverse_indices.at(&order).trusted().distinct().set(starts.cumsum(0) - 1)?;
    let firsts = starts.flatnonzero()?;
    let next = Expr::index(stream, firsts.shape(), 0) + 1;
    let ends = where_(next.clone().equal(firsts.len() as i64), len as i64, firsts.look_up(next));
    let (indices, counts) = crate::eval_all((order.look_up(&firsts), ends - &firsts))?;
    let values = array.at_axis(&indices, axis).trusted().get().eval()?;
    Ok(Unique { values, indices, inverse_indices, counts })
}

methods! {
    /// The distinct elements, with their counts and the row-major index of each one's first
    /// occurrence. The inverse indices have this array's shape. As in NumPy, each NaN is distinct
    /// here.
    ///
    /// ```
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let found = cuda_array::Array::from_slice(&gpu, [3], &[7, 4, 7])?.unique_all()?;
    /// assert_eq!((found.values.to_vec()?, found.indices.to_vec()?), (vec![4, 7], vec![1, 0]));
    /// assert_eq!((found.inverse_indices.to_vec()?, found.counts.to_vec()?), (vec![1, 0, 1], vec![1, 2]));
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn unique_all(&self) -> Result<Unique<T>> where T: Ordered {
        named("unique_all", || {
            let found = along(&materialize(self)?.ravel()?, 0)?;
            Ok(Unique { inverse_indices: found.inverse_indices.reshape(self.shape()?)?, ..found })
        })
    }

    /// The distinct slices along `axis`, such as the rows of a matrix for 0, in lexicographic
    /// order. A slice with a NaN equals no other. It takes a sort for each element of a slice.
    ///
    /// # Errors
    /// If there is no such axis, or as for [`eval`](Self::eval).
    pub fn unique_along(&self, axis: impl Int) -> Result<Unique<T>> where T: Ordered {
        named("unique_along", || along(&materialize(self)?, axis_of(axis, self.shape()?.len())?))
    }
}
