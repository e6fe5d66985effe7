//! Other views of the same memory.

use cuda_safe::Result;

use crate::error::{ensure, invalid};
use crate::layout::{Layout, Shape, axis_of, checked_len};
use crate::view::View;
use crate::{Array, Axes, Element, Index, Int, idx};

/// Each is an `Err`, which names the shape, if an index or an axis does not fit.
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

    /// The part that [`idx!`](crate::idx) describes. Axes that it leaves out are taken whole.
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

    /// The part that `index` describes of one axis, and all of the others.
    pub fn slice_axis(&self, axis: impl Int, index: impl Into<Index>) -> Result<Self> {
        let mut indices =
            vec![Index::from(..); self.during("slice", || axis_of(axis, self.ndim()))?];
        indices.push(index.into());
        self.slice(indices)
    }

    /// The same elements, in row-major order, in another shape; one size may be -1. As in NumPy, it
    /// is a view where strides can express that, and a copy elsewhere.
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

    /// [`reshape`](Self::reshape) to one axis.
    #[doc(alias = "flatten")]
    pub fn ravel(&self) -> Result<Self> {
        self.reshape([self.len()])
    }

    /// The axes in reverse order.
    #[doc(alias = "T")]
    pub fn t(&self) -> Self {
        self.with(self.view.layout.reversed_axes())
    }

    /// The axes in the order given, which names each once.
    #[doc(alias = "permute")]
    pub fn transpose<I: Int>(&self, order: impl AsRef<[I]>) -> Result<Self> {
        self.derive("transpose", |layout| {
            let order = Axes::from(order.as_ref()).list(self.ndim())?;
            ensure!(
                order.len() == self.ndim(),
                "the order {:?} does not name every axis",
                &order[..]
            );
            Ok(layout.permuted(&order))
        })
    }

    /// Two axes in each other's place.
    pub fn swapaxes(&self, first: impl Int, second: impl Int) -> Result<Self> {
        self.derive("swapaxes", |layout| {
            let mut order: Shape = (0..self.ndim()).collect();
            order.swap(axis_of(first, self.ndim())?, axis_of(second, self.ndim())?);
            Ok(layout.permuted(&order))
        })
    }

    /// One axis in another place, and the others in their order.
    pub fn moveaxis(&self, from: impl Int, to: impl Int) -> Result<Self> {
        self.derive("moveaxis", |layout| {
            let mut order: Shape = (0..self.ndim()).collect();
            let moved = order.remove(axis_of(from, self.ndim())?);
            order.insert(axis_of(to, self.ndim())?, moved);
            Ok(layout.permuted(&order))
        })
    }

    /// A read-only view that repeats the elements to fill `shape`.
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let layout = self.view.layout.broadcast_to(shape.as_ref());
        Ok(self.with(layout.map_err(|error| error.during("broadcast_to"))?).read_only())
    }

    /// Values that are to be stored in `shape`: broadcast, and as in NumPy without any leading axes of
    /// size 1 that it lacks.
    pub(crate) fn stored_in(&self, shape: &[usize]) -> Result<Self> {
        let extra = self.ndim().saturating_sub(shape.len());
        let single = self.shape()[..extra].iter().take_while(|&&size| size == 1).count();
        let layout = &self.view.layout;
        self.with(layout.with_axes(layout.axes().skip(single))).broadcast_to(shape)
    }

    /// With a new axis of size 1, which is `axis` of the result.
    #[doc(alias = "unsqueeze")]
    pub fn expand_dims(&self, axis: impl Int) -> Result<Self> {
        self.derive("expand_dims", |layout| {
            let axis = axis_of(axis, self.ndim() + 1)?;
            Ok(layout.with_axes(
                layout.axes().take(axis).chain([(1, 0)]).chain(layout.axes().skip(axis)),
            ))
        })
    }

    /// Without `axes`, which have size 1; with `..`, without all that have.
    pub fn squeeze(&self, axes: impl Into<Axes>) -> Result<Self> {
        let axes = axes.into();
        self.derive("squeeze", |layout| {
            let set = axes.set(self.ndim())?;
            let all_single =
                (0..self.ndim()).all(|axis| !set.contains(axis) || layout.shape[axis] == 1);
            ensure!(all_single || axes == Axes::from(..), "only an axis of size 1 can be removed");
            let kept = layout
                .axes()
                .enumerate()
                .filter(|(axis, (size, _))| *size != 1 || !set.contains(*axis));
            Ok(layout.with_axes(kept.map(|axis| axis.1)))
        })
    }

    /// Backwards along `axes`.
    pub fn flip(&self, axes: impl Into<Axes>) -> Result<Self> {
        let set = self.during("flip", || axes.into().set(self.ndim()))?;
        let index = |axis| Index::from(..).step(if set.contains(axis) { -1 } else { 1 });
        self.slice((0..self.ndim()).map(index).collect::<Vec<_>>())
    }

    /// Turned by `quarters` quarter turns, from the first of `axes` towards the second.
    pub fn rot90<I: Int>(&self, quarters: i64, axes: [I; 2]) -> Result<Self> {
        let [first, second] = axes;
        self.during("rot90", || Axes::from(axes).set(self.ndim()))?;
        match quarters.rem_euclid(4) {
            0 => Ok(self.view()),
            1 => self.flip(second)?.swapaxes(first, second),
            2 => self.flip(axes),
            _ => self.swapaxes(first, second)?.flip(second),
        }
    }

    /// The diagonal of the last two axes that is `k` above the main one, as the last axis.
    pub fn diagonal(&self, k: i64) -> Result<Self> {
        ensure!(self.ndim() >= 2, "diagonal: shape {:?} has fewer than two axes", self.shape());
        let corner = self.slice(idx![crate::Ellipsis, k.min(0).unsigned_abs().., k.max(0)..])?;
        let mut axes: Vec<_> = corner.view.layout.axes().collect();
        let [(rows, down), (columns, across)] = [axes[axes.len() - 2], axes[axes.len() - 1]];
        axes.splice(axes.len() - 2.., [(rows.min(columns), down.wrapping_add(across))]);
        Ok(corner.with(corner.view.layout.with_axes(axes)))
    }

    /// A read-only view of every window of that shape in the last axes; the windows' own axes come
    /// after the others.
    pub fn sliding_window_view(&self, window: impl AsRef<[usize]>) -> Result<Self> {
        let window = window.as_ref();
        let windows = self.derive("sliding_window_view", |layout| {
            let refused = || invalid!("a window of {window:?} does not fit");
            let first = self.ndim().checked_sub(window.len()).ok_or_else(refused)?;
            let mut axes: Vec<_> = layout.axes().collect();
            for (axis, &size) in (first..).zip(window) {
                axes[axis].0 = axes[axis].0.checked_sub(size).ok_or_else(refused)? + 1;
                axes.push((size, axes[axis].1));
            }
            Ok(layout.with_axes(axes))
        });
        Ok(windows?.read_only())
    }

    /// The parts between the given places along `axis`.
    pub fn split_at(&self, places: &[usize], axis: impl Int) -> Result<Vec<Self>> {
        let (starts, ends) = ([0].iter().chain(places), places.iter().chain([&usize::MAX]));
        starts.zip(ends).map(|(&start, &end)| self.slice_axis(axis, start..end)).collect()
    }

    /// `count` parts along `axis`, of which the first few are longer by one where it does not divide.
    /// There may be up to 2²⁰.
    pub fn array_split(&self, count: usize, axis: impl Int) -> Result<Vec<Self>> {
        let size = self.shape()[self.during("split", || axis_of(axis, self.ndim()))?];
        ensure!((1..=1 << 20).contains(&count), "split: {count} is not 1 to 1048576 parts");
        let places: Vec<_> =
            (1..count).map(|part| part * (size / count) + part.min(size % count)).collect();
        self.split_at(&places, axis)
    }

    /// `count` equal parts along `axis`.
    pub fn split(&self, count: usize, axis: impl Int) -> Result<Vec<Self>> {
        let parts = self.array_split(count, axis)?;
        let are_equal = parts.iter().all(|part| part.shape() == parts[0].shape());
        ensure!(are_equal, "split: shape {:?} does not make {count} equal parts", self.shape());
        Ok(parts)
    }

    /// The same bytes as elements of another type. If its size differs, so does the last axis, which
    /// must then be contiguous.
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
        // An empty view stands at the start of its storage.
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
