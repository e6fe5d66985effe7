//! Sorting, selecting and searching. NaN comes last, as in NumPy.

#![allow(unsafe_code)]

mod members;
mod partition;
mod rows;
mod search;
mod select;
mod sets;
mod ties;
mod unique;

use cuda_safe::Result;
pub use search::{Closed, Side};
pub use unique::Unique;

use self::rows::{Job, before_sorting};
pub(crate) use self::select::Ranks;
use crate::error::{ensure, invalid};
use crate::expr::{materialize, methods};
use crate::graph::{Term, View};
use crate::kernel::{Header, header};
use crate::layout::{Layout, axis_of};
use crate::{Array, DType, Element, Expr, Int, Ordered};

pub(crate) static SEARCH: Header = header!("search.cuh");

impl<T: Element> Expr<T> {
    /// Maps the elements one to one so that their order is reversed. Applying it twice restores
    /// them. NaN stays NaN.
    fn opposite(&self) -> Self {
        let function = if T::DTYPE.is_float() { "op::negative" } else { "op::invert" };
        Self::new(Term::call(function, T::DTYPE, [self.term.clone()]))
    }

    /// The sorted elements, or if `is_order`, the indices that sort them.
    fn sorted<R: Element>(&self, name: &str, axis: impl Int, is_order: bool) -> Result<Array<R>> {
        let sorted = || {
            let (stream, shape) = (self.stream()?, self.shape()?);
            let axis = axis_of(axis, shape.len())
                .map_err(|error| error.during(format_args!("shape {shape:?}")))?;
            let (length, mut rows_last) = (shape[axis], shape.to_vec());
            rows_last[axis..].rotate_left(1);
            // SAFETY: the sort writes every element.
            let result = unsafe { Array::<R>::uninit(stream, &rows_last) }?;
            if !result.is_empty() {
                let view = result.parts().1;
                let (sorted, order) = ((!is_order).then_some(view), is_order.then_some(view));
                let given = self.as_array().map(|array| array.moveaxis(axis, -1)).transpose()?;
                let run = |input: &Array<T>| {
                    Job {
                        stream,
                        length,
                        input: input.parts().1,
                        sorted,
                        order,
                        bytes: size_of::<T>(),
                    }
                    .run()
                };
                let is_done = match given.filter(Array::is_contiguous) {
                    Some(input) => input.undisturbed(|| run(&input))? && self.as_array().is_some(),
                    None => false,
                };
                if !is_done {
                    let input = match Job::spare(sorted, order, T::DTYPE, length) {
                        Some(spare) => Array::new(stream, spare),
                        // SAFETY: `fill` writes every element before the sort reads any.
                        None => unsafe { Array::uninit(stream, &rows_last) }?,
                    };
                    let (rows, fill) =
                        (input.len() / length, || input.moveaxis(-1, axis)?.assign(self));
                    before_sorting(stream, T::DTYPE, [rows, length], is_order, fill)?;
                    run(&input)?;
                }
            }
            let result = result.moveaxis(-1, axis)?.to_contiguous()?;
            if is_order {
                result.parts().1.note_interval(0..=length as i64 - 1);
            }
            Ok(result)
        };
        sorted().map_err(|error: cuda_safe::Error| error.during(name))
    }
}

impl<T: Ordered> Array<T> {
    /// Sorts a new contiguous vector of unsigned integers, none of which is above `highest`.
    /// Returns the sorted elements and their original indices.
    pub(crate) fn sort_with_order(&self, highest: u64) -> Result<(Self, Array<i64>)> {
        let (stream, input) = self.parts();
        // SAFETY: the sort writes every element of both.
        let [sorted, order] = [T::DTYPE, DType::I64]
            .map(|dtype| unsafe { View::uninit(stream, dtype, self.shape()) });
        let (sorted, order, bytes) = (sorted?, order?, (highest | 1).ilog2() as usize / 8 + 1);
        if !self.is_empty() {
            Job {
                stream,
                length: self.len(),
                input,
                sorted: Some(&sorted),
                order: Some(&order),
                bytes,
            }
            .run()?;
        }
        Ok((Self::new(stream, sorted), Array::new(stream, order)))
    }
}

impl<T: Element> Array<T> {
    /// The array as a contiguous matrix. There is a row for each index along the other axes, and a
    /// row holds the elements along `axes`.
    fn as_rows(&self, axes: crate::layout::AxisSet) -> Result<Self> {
        let mut order: Vec<_> = (0..self.ndim()).collect();
        order.sort_by_key(|&axis| axes.contains(axis));
        let rows = axes.reduced_shape(self.shape(), false).iter().product();
        let matrix = self.transpose(order)?.to_contiguous()?;
        let layout = Layout::contiguous(&[rows, axes.count(self.shape())]);
        Ok(matrix.with(Layout { offset: matrix.parts().1.layout.offset, ..layout }))
    }
}

methods! {
    /// A copy sorted in ascending order along `axis`, with NaN last. -0 comes before 0.
    ///
    /// ```
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = cuda_array::Array::from_slice(&gpu, [2, 3], &[3, 1, 2, 9, 7, 7])?;
    /// assert_eq!(x.sort(-1)?.to_vec()?, [1, 2, 3, 7, 7, 9]);
    /// assert_eq!((-&x).argsort(-1)?.to_vec()?, [0, 2, 1, 0, 1, 2]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis, or as for [`eval`](Self::eval).
    pub fn sort(&self, axis: impl Int) -> Result<Array<T>> where T: Ordered {
        self.sorted("sort", axis, false)
    }

    /// The indices along `axis` that would sort the elements. Equal elements stay in their order.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// assert_eq!(Array::from_slice(&gpu, [3], &[7, 5, 7])?.argsort(0)?.to_vec()?, [1, 0, 2]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`sort`](Self::sort).
    pub fn argsort(&self, axis: impl Int) -> Result<Array<i64>> where T: Ordered {
        self.sorted("argsort", axis, true)
    }

    /// A copy sorted in descending order along `axis`. As in NumPy, NaN is last here too.
    ///
    /// # Errors
    /// As for [`sort`](Self::sort).
    pub fn sort_descending(&self, axis: impl Int) -> Result<Array<T>> where T: Ordered {
        let sorted = self.opposite().sorted::<T>("sort_descending", axis, false)?;
        sorted.assign(sorted.expr().opposite()).map(|()| sorted)
    }

    /// The indices along `axis` that would sort the elements in descending order, with NaN last.
    /// Equal elements stay in their order.
    ///
    /// # Errors
    /// As for [`sort`](Self::sort).
    pub fn argsort_descending(&self, axis: impl Int) -> Result<Array<i64>> where T: Ordered {
        self.opposite().sorted("argsort_descending", axis, true)
    }
}

/// The indices along `axis` that sort by several keys. The last key is the primary one, the key
/// before it breaks ties, and so on. The keys must have the same shape, and may differ in type.
///
/// # Errors
/// If there are no keys, their shapes differ or one is complex, or as for [`Expr::sort`].
pub fn lexsort(keys: &[&dyn crate::Argument], axis: impl Int) -> Result<Array<i64>> {
    let mut order: Option<Array<i64>> = None;
    for key in keys {
        let key = key.term();
        let dtype = key.node.as_ref().map_err(Clone::clone)?.dtype;
        ensure!(!dtype.is_complex(), "lexsort: {dtype} has no order");
        // Cast narrow types to a wider one that holds them exactly, so that they share its kernels.
        order = Some(match dtype {
            DType::U64 => refine(order, Expr::<u64>::new(key), axis),
            DType::I64 | DType::U32 => refine(order, Expr::<i64>::new(key.cast(DType::I64)), axis),
            DType::F64 => refine(order, Expr::<f64>::new(key), axis),
            _ if dtype.is_float() => refine(order, Expr::<f32>::new(key.cast(DType::F32)), axis),
            _ => refine(order, Expr::<i32>::new(key.cast(DType::I32)), axis),
        }?);
    }
    order.ok_or_else(|| invalid!("lexsort: there are no keys"))
}

/// The indices that sort by `key`. Ties keep the given `order`.
fn refine<T: Ordered>(
    order: Option<Array<i64>>,
    key: Expr<T>,
    axis: impl Int,
) -> Result<Array<i64>> {
    let Some(order) = order else { return key.argsort(axis) };
    let (first, own) = (order.shape(), key.shape()?);
    ensure!(first == own, "lexsort: the keys have shapes {first:?} and {own:?}");
    let next = materialize(key)?.along_axis(&order, axis).trusted().get().argsort(axis)?;
    order.along_axis(next, axis).trusted().get().eval()
}
