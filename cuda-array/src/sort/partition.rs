//! Partitioning around a rank, and finding the `k` largest or smallest elements.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::rows::{SHORT, SHORT_ROW, parts, short_shape};
use super::select::{Ranks, SORTED_ROW};
use crate::error::ensure;
use crate::expr::{materialize, methods};
use crate::graph::View;
use crate::kernel::{Header, Pointer, compile_ahead, header};
use crate::layout::{AxisSet, axis_of};
use crate::{Array, DType, Int, Ordered};

static PARTITION: Header = header!("partition.cu");

/// As in `partition.cu`.
const WARPS: usize = 16;
/// An array of up to this many bytes stays in the cache, so it is read quickly in any order.
const CACHED_BYTES: usize = 4 << 20;

/// Which end of the order comes first.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Rising,
    Falling,
}

impl<T: Ordered> Array<T> {
    /// The first `limit` indices along `axis` of a stable partition. The pivot is the element that
    /// sorting in `direction` would put at `rank`. The array must not be empty, and `rank` and
    /// `limit` must fit the axis. That axis is the last of the result, which is row-major.
    fn arranged(
        &self,
        axis: usize,
        direction: Direction,
        rank: usize,
        limit: usize,
    ) -> Result<Array<i64>> {
        let (stream, length) = (self.stream(), self.shape()[axis]);
        let (rows, is_falling) =
            (self.as_rows(AxisSet::only(axis))?, direction == Direction::Falling);
        let count = rows.shape()[0];
        let (kernel, parts) =
            (PARTITION.instance("arrange", &[&T::DTYPE.cpp()]), parts(stream, 2, count, length)?);
        let mut shape = self.shape().to_vec();
        shape.remove(axis);
        shape.push(limit);
        // SAFETY: a row's elements all go to different positions, so the last launch writes every
        // element of `order`. If there are two launches, the first writes every tally.
        let (order, tallies) = unsafe {
            let tallies = || View::uninit(stream, DType::I64, &[count * parts, WARPS + 1, 2]);
            (Array::<i64>::uninit(stream, shape)?, (parts > 1).then(tallies).transpose()?)
        };
        let is_done = rows.undisturbed(|| {
            let pivots = compile_ahead(stream, [&kernel], || {
                let ranks = Ranks::Same(if is_falling { length - 1 - rank } else { rank });
                let [pivots, _] = rows.at_ranks(AxisSet::only(1), &ranks, false)?;
                materialize(pivots)?.to_contiguous()
            })?;
            let launch = |order: Option<Pointer>| {
                let tallies = Pointer::or_null(tallies.as_ref().map(View::pointer_mut));
                let (rows, order) = (rows.pointer(), Pointer::or_null(order));
                let arguments = (
                    rows,
                    length,
                    pivots.pointer(),
                    is_falling,
                    parts as u32,
                    tallies,
                    limit,
                    order,
                );
                // SAFETY: a block touches only its own row and that row's tallies, and writes only
                // the positions below `limit`.
                unsafe {
                    stream.launch(
                        &*kernel.load(stream)?,
                        Launch::new(count * parts, 32 * WARPS),
                        arguments,
                    )
                }
            };
            if parts > 1 {
                launch(None)?;
            }
            launch(Some(order.pointer_mut()?))
        })?;
        if !is_done {
            return self.copy()?.arranged(axis, direction, rank, limit);
        }
        Ok(order)
    }

    /// [`first_k`](Self::first_k) by one launch, which sorts whole lines of at most [`SHORT_ROW`]
    /// elements, or else the elements that [`arranged`](Self::arranged) has `chosen`. `k` is from 1
    /// to that number of elements.
    fn first_k_in_blocks(
        &self,
        k: usize,
        axis: usize,
        direction: Direction,
        chosen: Option<&Array<i64>>,
    ) -> Result<(Self, Array<i64>)> {
        let (stream, along, mut shape) = (self.stream(), self.shape()[axis], self.shape().to_vec());
        let (count, inner) = (self.len() / along, shape[axis + 1..].iter().product::<usize>());
        let length = chosen.map_or(along, |chosen| chosen.len() / count);
        let (group, threads) = short_shape(length);
        let kernel = SHORT.instance("first_k", &[&T::DTYPE.cpp(), &threads]).load(stream)?;
        let reads_well = self.strides()[axis] == 1
            || chosen.is_some()
            || self.len() * size_of::<T>() <= CACHED_BYTES;
        let lines = match self.parts().1.layout.reshaped(&[count / inner, along, inner]) {
            // Where few threads share a line, a warp's loads from neighbouring lines fill sectors.
            Some(layout) if reads_well || (group <= 4 && layout.strides[2] == 1) => {
                self.with(layout)
            }
            _ => {
                let rows = self.as_rows(AxisSet::only(axis))?;
                rows.reshape([count / inner, inner, along])?.swapaxes(1, 2)?
            }
        };
        let sizes = [&[count as isize, inner as isize], lines.strides()].concat();
        shape[axis] = k;
        // SAFETY: a group of threads reads only its own line, at places below `length` or at chosen
        // indices, which are in range. It writes all `k` elements of that line in both results.
        unsafe {
            let (values, indices) = (Self::uninit(stream, &shape)?, Array::uninit(stream, &shape)?);
            let arguments = (
                lines.pointer(),
                std::array::from_fn::<_, 5, _>(|word| sizes[word]),
                Pointer::or_null(chosen.map(Array::pointer)),
                length as u32,
                group as u32,
                k as u32,
                direction == Direction::Falling,
                values.pointer_mut()?,
                indices.pointer_mut()?,
            );
            let launch = Launch::new((count * group).div_ceil(threads), threads);
            stream.launch(&kernel, launch, arguments).map(|()| (values, indices))
        }
    }

    /// As `argsort`, in either direction.
    fn order_along(&self, axis: usize, direction: Direction) -> Result<crate::Expr<i64>> {
        Ok(match direction {
            Direction::Rising => self.argsort(axis)?.expr(),
            // Flipping before and after the sort keeps equal elements in their order.
            Direction::Falling => {
                self.shape()[axis] as i64 - 1 - self.flip(axis)?.argsort(axis)?.flip(axis)?
            }
        })
    }

    /// The first `k` elements in the order of `direction`, and their indices.
    fn first_k(
        &self,
        k: usize,
        axis: impl Int,
        direction: Direction,
    ) -> Result<(Self, Array<i64>)> {
        let axis = axis_of(axis, self.ndim())?;
        let length = self.shape()[axis];
        ensure!(
            k <= length,
            "there are not {k} elements along axis {axis} of shape {:?}",
            self.shape()
        );
        if k == 0 || self.is_empty() {
            let none = self.slice_axis(axis, ..k)?;
            return Ok((none.copy()?, Array::zeros(self.stream(), none.shape())?));
        }
        let sorts_all = length <= SORTED_ROW || k > length / 2;
        if sorts_all && length <= SHORT_ROW {
            return self.first_k_in_blocks(k, axis, direction, None);
        }
        let pick = |indices: &Array<i64>| self.along_axis(indices, axis).trusted().get().eval();
        let indices = if sorts_all {
            self.order_along(axis, direction)?.slice_axis(axis, ..k).eval()?
        } else {
            let chosen = self.arranged(axis, direction, k - 1, k)?;
            if k <= SHORT_ROW {
                return self.first_k_in_blocks(k, axis, direction, Some(&chosen));
            }
            let chosen = chosen.moveaxis(-1, axis)?;
            let order = pick(&chosen)?.order_along(axis, direction)?;
            chosen.along_axis(order, axis).trusted().get().eval()?
        };
        Ok((pick(&indices)?, indices))
    }
}

methods! {
    /// A copy in which the element at `kth` along `axis` is the one that sorting would put there,
    /// with none larger before it and none smaller after it.
    ///
    /// # Errors
    /// If there is no such axis or index, or as for [`eval`](Self::eval).
    pub fn partition(&self, kth: impl Int, axis: impl Int) -> Result<Array<T>> where T: Ordered {
        let array = materialize(self)?;
        array.along_axis(array.argpartition(kth, axis)?, axis).trusted().get().eval()
    }

    /// The indices along `axis` that would [`partition`](Self::partition) the elements.
    ///
    /// # Errors
    /// As for [`partition`](Self::partition).
    pub fn argpartition(&self, kth: impl Int, axis: impl Int) -> Result<Array<i64>> where T: Ordered {
        let array = materialize(self)?;
        array.during("partition", || {
            let axis = axis_of(axis, array.ndim())?;
            let length = array.shape()[axis];
            if array.is_empty() {
                return array.argsort(axis);
            }
            let kth = kth.wide();
            ensure!((-(length as i128)..length as i128).contains(&kth), "index {kth} is out of range for size {length}");
            if length <= SORTED_ROW {
                return array.argsort(axis);
            }
            let kth = kth.rem_euclid(length as i128) as usize;
            array.arranged(axis, Direction::Rising, kth, length)?.moveaxis(-1, axis)?.to_contiguous()
        })
    }

    /// The `k` largest elements along `axis`, from the largest down, and their indices. NaN is
    /// larger than any number, and of equal elements the earlier comes first.
    ///
    /// ```
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let scores = cuda_array::Array::from_slice(&gpu, [5], &[3, 9, 1, 9, 4])?;
    /// let (best, tokens) = scores.top_k(3, -1)?;
    /// assert_eq!((best.to_vec()?, tokens.to_vec()?), (vec![9, 9, 4], vec![1, 3, 4]));
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis or it has fewer than `k` elements, or as for [`eval`](Self::eval).
    #[doc(alias = "topk", alias = "nlargest")]
    pub fn top_k(&self, k: usize, axis: impl Int) -> Result<(Array<T>, Array<i64>)> where T: Ordered {
        let array = materialize(self)?;
        array.during("top_k", || array.first_k(k, axis, Direction::Falling))
    }

    /// The `k` smallest elements along `axis`, from the smallest up, and their indices: the start
    /// of what [`argsort`](Self::argsort) gives.
    ///
    /// # Errors
    /// As for [`top_k`](Self::top_k).
    #[doc(alias = "nsmallest")]
    pub fn bottom_k(&self, k: usize, axis: impl Int) -> Result<(Array<T>, Array<i64>)> where T: Ordered {
        let array = materialize(self)?;
        array.during("bottom_k", || array.first_k(k, axis, Direction::Rising))
    }
}
