//! Other views of the same memory.

use cuda_safe::Result;

use crate::error::{ensure, invalid};
use crate::graph::View;
use crate::layout::{Layout, axis_of, checked_len};
use crate::{Array, Axes, Element, Index, Int};

/// The indices at which to cut `axis` of `shape` into `count` parts.
pub(crate) fn split_places(
    shape: &[usize],
    count: usize,
    axis: impl Int,
    are_equal: bool,
) -> Result<Vec<usize>> {
    let axis = axis_of(axis, shape.len())
        .map_err(|error| error.during(format_args!("split of shape {shape:?}")))?;
    ensure!((1..=1 << 20).contains(&count), "split: {count} is not 1 to 1048576 parts");
    let (each, more) = (shape[axis] / count, shape[axis] % count);
    ensure!(!are_equal || more == 0, "split: shape {shape:?} does not make {count} equal parts");
    Ok((1..count).map(|part| part * each + part.min(more)).collect())
}

/// These methods fail if an index or an axis does not fit. The error names the shape.
impl<T: Element> Array<T> {
    /// Names the operation and the shape in an error.
    pub(crate) fn during<R>(&self, name: &str, operation: impl FnOnce() -> Result<R>) -> Result<R> {
        operation()
            .map_err(|error| error.during(format_args!("{name} of shape {:?}", self.shape())))
    }

    fn derive(&self, name: &str, change: impl FnOnce(&Layout) -> Result<Layout>) -> Result<Self> {
        let layout = self.during(name, || {
            change(&self.view.layout).and_then(|new| checked_len(&new.shape).map(|_| new))
        })?;
        Ok(self.with(layout))
    }

    /// A view of the part that [`idx!`](crate::idx) describes. Axes that are not mentioned are
    /// taken whole.
    ///
    /// ```
    /// # use cuda_array::{Array, idx};
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = Array::arange(&gpu, 0, 12, 1)?.reshape([3, 4])?;
    /// assert_eq!(x.slice(idx![-1, ..;-2])?.to_vec()?, [11, 9]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    #[doc(alias = "__getitem__")]
    pub fn slice(&self, indices: impl AsRef<[Index]>) -> Result<Self> {
        let layout = self.view.layout.sliced(indices.as_ref(), size_of::<T>());
        Ok(self.with(layout.map_err(|error| error.during("slice"))?))
    }

    /// A view that applies `index` to one axis, and takes the other axes whole.
    pub fn slice_axis(&self, axis: impl Int, index: impl Into<Index>) -> Result<Self> {
        self.derive("slice", |layout| layout.sliced_along(axis, index.into(), size_of::<T>()))
    }

    /// The same elements, in row-major order, in another shape; one size may be -1. As in NumPy,
    /// the result is a view if strides can express it, and otherwise a copy.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// assert_eq!(Array::<f32>::zeros(&gpu, [12])?.reshape([-1, 4])?.shape(), [3, 4]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    pub fn reshape<I: Int>(&self, shape: impl AsRef<[I]>) -> Result<Self> {
        let shape = self
            .view
            .layout
            .resolve_shape(shape.as_ref())
            .map_err(|error| error.during("reshape"))?;
        match self.view.layout.reshaped(&shape) {
            Some(layout) => Ok(self.with(layout)),
            None => Ok(self.copy()?.with(Layout::contiguous(&shape))),
        }
    }

    /// [`reshape`](Self::reshape) with the elements counted in column-major order: NumPy's
    /// `order="F"`.
    pub fn reshape_column_major<I: Int>(&self, shape: impl AsRef<[I]>) -> Result<Self> {
        let shape = self.view.layout.resolve_shape(shape.as_ref());
        let mut shape = shape.map_err(|error| error.during("reshape_column_major"))?;
        shape.reverse();
        Ok(self.t().reshape(shape)?.t())
    }

    /// [`reshape`](Self::reshape) to one axis.
    #[doc(alias = "flatten")]
    pub fn ravel(&self) -> Result<Self> {
        self.reshape([self.len()])
    }

    /// A view with the axes in reverse order.
    #[doc(alias = "T")]
    pub fn t(&self) -> Self {
        self.with(self.view.layout.reversed_axes())
    }

    /// A view with the axes in `order`, which must name each axis once.
    #[doc(alias = "permute")]
    pub fn transpose<I: Int>(&self, order: impl AsRef<[I]>) -> Result<Self> {
        self.derive("transpose", |layout| layout.transposed(order.as_ref()))
    }

    /// A view with two axes swapped.
    pub fn swapaxes(&self, first: impl Int, second: impl Int) -> Result<Self> {
        self.derive("swapaxes", |layout| layout.swapped(first, second))
    }

    /// A view with one axis moved. The other axes keep their order.
    pub fn moveaxis(&self, from: impl Int, to: impl Int) -> Result<Self> {
        self.derive("moveaxis", |layout| layout.moved(from, to))
    }

    /// A read-only view that repeats the elements to fill `shape`.
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let layout = self.view.layout.broadcast_to(shape.as_ref());
        Ok(self.with(layout.map_err(|error| error.during("broadcast_to"))?).read_only())
    }

    /// Broadcasts values that are to be stored in an array of `shape`. As in NumPy, extra leading
    /// axes of size 1 are dropped first.
    pub(crate) fn stored_in(&self, shape: &[usize]) -> Result<Self> {
        let extra = self.ndim().saturating_sub(shape.len());
        let single = self.shape()[..extra].iter().take_while(|&&size| size == 1).count();
        let layout = &self.view.layout;
        self.with(layout.with_axes(layout.axes().skip(single))).broadcast_to(shape)
    }

    /// A view with a new axis of size 1, which is `axis` of the result.
    #[doc(alias = "unsqueeze")]
    pub fn expand_dims(&self, axis: impl Int) -> Result<Self> {
        self.derive("expand_dims", |layout| layout.expanded(axis))
    }

    /// A view without `axes`, which must have size 1. `..` removes all axes of size 1.
    pub fn squeeze(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.derive("squeeze", |layout| layout.squeezed(&axes.into()))
    }

    /// A view that runs backwards along `axes`.
    pub fn flip(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.derive("flip", |layout| layout.flipped(&axes.into(), size_of::<T>()))
    }

    /// A view rotated by `quarters` quarter turns, from the first of `axes` towards the second.
    pub fn rot90<I: Int>(&self, quarters: i64, axes: [I; 2]) -> Result<Self> {
        self.derive("rot90", |layout| layout.rotated(quarters, axes, size_of::<T>()))
    }

    /// The diagonal of the last two axes that is `k` above the main one, as the last axis.
    pub fn diagonal(&self, k: i64) -> Result<Self> {
        self.derive("diagonal", |layout| layout.diagonal(k, size_of::<T>()))
    }

    /// A read-only view of every window of shape `window` in the last axes. The windows' own axes
    /// come after the others.
    pub fn sliding_window_view(&self, window: impl AsRef<[usize]>) -> Result<Self> {
        Ok(self
            .derive("sliding_window_view", |layout| layout.windows(window.as_ref()))?
            .read_only())
    }

    /// The parts between the given places along `axis`.
    pub fn split_at(&self, places: &[usize], axis: impl Int) -> Result<Vec<Self>> {
        let (starts, ends) = ([0].iter().chain(places), places.iter().chain([&usize::MAX]));
        starts.zip(ends).map(|(&start, &end)| self.slice_axis(axis, start..end)).collect()
    }

    /// Splits `axis` into `count` parts, up to 2²⁰. If `count` does not divide the size, the first
    /// few parts are longer by one.
    pub fn array_split(&self, count: usize, axis: impl Int) -> Result<Vec<Self>> {
        self.split_at(&split_places(self.shape(), count, axis, false)?, axis)
    }

    /// `count` equal parts along `axis`.
    pub fn split(&self, count: usize, axis: impl Int) -> Result<Vec<Self>> {
        self.split_at(&split_places(self.shape(), count, axis, true)?, axis)
    }

    /// The same bytes as elements of another type. If the types differ in size, the last axis
    /// changes its length, and must be contiguous.
    #[doc(alias = "bitcast", alias = "reinterpret")]
    pub fn view_as<U: Element>(&self) -> Result<Array<U>> {
        let (old, new) = (size_of::<T>(), size_of::<U>());
        let mut axes: Vec<_> = self.view.layout.axes().collect();
        let refused = || {
            invalid!(
                "view_as: shape {:?} and strides {:?} of {} cannot be seen as {}",
                self.shape(),
                self.strides(),
                T::DTYPE,
                U::DTYPE
            )
        };
        if old != new {
            let rescale = |count: isize| {
                count
                    .checked_mul(old as isize)
                    .filter(|bytes| bytes % new as isize == 0)
                    .map(|bytes| bytes / new as isize)
            };
            let (size, _) = axes
                .pop()
                .filter(|&(size, stride)| stride == 1 || size <= 1)
                .ok_or_else(refused)?;
            for (size, stride) in &mut axes {
                *stride = if *size > 1 { rescale(*stride).ok_or_else(refused)? } else { 0 };
            }
            axes.push((rescale(size as isize).ok_or_else(refused)? as usize, 1));
        }
        let layout = self.view.layout.with_axes(axes);
        // An empty view's address is the start of its storage.
        let address = if checked_len(&layout.shape)? > 0 {
            self.as_raw()
        } else {
            self.view.storage.span.as_raw()
        };
        if !(address | self.view.storage.span.as_raw()).is_multiple_of(align_of::<U>() as u64) {
            return Err(refused().during("misaligned"));
        }
        Ok(Array::new(&self.stream, View { dtype: U::DTYPE, ..self.view.with(layout) }))
    }
}
