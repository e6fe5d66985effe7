//! Where an array's elements lie in its storage. Everything here is arithmetic on the host.

mod axes;
mod index;
mod reshape;
mod views;

use std::ops::Range;

pub use axes::{Axes, Int, Keep};
pub(crate) use axes::{AxisSet, axis_of};
use cuda_safe::Result;
pub use index::{Ellipsis, Index, NewAxis};
use smallvec::SmallVec;

use crate::error::{ensure, invalid};

/// The most axes that an array can have.
pub const MAX_RANK: usize = 32;

pub(crate) type Shape = SmallVec<[usize; 4]>;
pub(crate) type Strides = SmallVec<[isize; 4]>;

/// A map from indices to elements of some storage. These invariants hold for every layout in a
/// `View`:
///
/// 1. It has at most [`MAX_RANK`] axes, and the product of its nonzero sizes fits an `isize`.
/// 2. Every index within the shape gives an element inside the storage.
/// 3. If it is empty, its offset and strides mean nothing.
///
/// Each method preserves the invariants, since its result reaches only elements that `self` does.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// The offset of the first element, in bytes.
    pub(crate) offset: usize,
    pub(crate) shape: Shape,
    /// In elements.
    pub(crate) strides: Strides,
}

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        Self { offset: self.offset, shape: copy(&self.shape), strides: copy(&self.strides) }
    }
}

/// The same as `clone`, without a call to `memcpy` for a few words.
#[inline]
pub(crate) fn copy<T: Copy + Default>(list: &[T]) -> SmallVec<[T; 4]> {
    match list.len() {
        ..=4 => SmallVec::from_buf_and_len(
            std::array::from_fn(|i| list.get(i).copied().unwrap_or_default()),
            list.len(),
        ),
        _ => SmallVec::from_slice(list),
    }
}

/// The number of elements, if the shape keeps the first invariant of [`Layout`].
#[inline]
pub(crate) fn checked_len(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, "{} axes are more than the {MAX_RANK} allowed", shape.len());
    let bound =
        shape.iter().try_fold(1isize, |len, &size| len.checked_mul(size.max(1).try_into().ok()?));
    bound
        .map(|_| shape.iter().product())
        .ok_or_else(|| invalid!("the size of shape {shape:?} overflows"))
}

/// The shape that both broadcast to.
#[inline]
pub(crate) fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(
            *size == other || *size == 1 || other == 1,
            "shapes {a:?} and {b:?} do not broadcast"
        );
        *size = if other == 1 { *size } else { other };
    }
    checked_len(&shape)?;
    Ok(shape)
}

impl Layout {
    /// Row-major. The shape has passed [`checked_len`].
    #[inline]
    pub(crate) fn contiguous(shape: &[usize]) -> Self {
        let (mut strides, mut stride) = (copy(bytemuck::cast_slice::<usize, isize>(shape)), 1);
        for (place, &size) in strides.iter_mut().zip(shape).rev() {
            *place = stride;
            stride *= size.max(1) as isize;
        }
        Self { offset: 0, shape: copy(shape), strides }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Each axis's size and stride.
    #[inline]
    pub(crate) fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + Clone {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    pub(crate) fn with_axes(&self, axes: impl IntoIterator<Item = (usize, isize)>) -> Self {
        let (shape, strides) = axes.into_iter().unzip();
        Self { offset: self.offset, shape, strides }
    }

    /// With axes of size 1 in front, if it has fewer than `rank`.
    pub(crate) fn with_rank(&self, rank: usize) -> Self {
        let added = std::iter::repeat_n((1, 0), rank.saturating_sub(self.shape.len()));
        self.with_axes(added.chain(self.axes()))
    }

    /// Whether the elements follow each other in row-major order.
    pub(crate) fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        self.len() == 0
            || self.axes().rev().all(|(size, stride)| {
                let fits = size == 1 || stride == expected;
                expected *= size as isize;
                fits
            })
    }

    /// The bytes of the storage from its lowest element to its highest.
    #[inline]
    pub(crate) fn bounds(&self, element_size: usize) -> Range<usize> {
        if self.len() == 0 {
            return 0..0;
        }
        let (mut below, mut above) = (0, 1);
        for (size, stride) in self.axes() {
            *(if stride < 0 { &mut below } else { &mut above }) +=
                (size - 1) * stride.unsigned_abs();
        }
        self.offset - below * element_size..self.offset + above * element_size
    }

    /// Whether two indices may give the same element. The answer is conservative: it may be `true`
    /// when they do not.
    pub(crate) fn may_repeat(&self) -> bool {
        let mut axes: SmallVec<[_; 4]> = self.axes().filter(|axis| axis.0 > 1).collect();
        axes.sort_unstable_by_key(|axis| axis.1.unsigned_abs());
        let mut reach = 0;
        self.len() > 0
            && axes.iter().any(|&(size, stride)| {
                let repeats = stride.unsigned_abs() <= reach;
                reach += (size - 1) * stride.unsigned_abs();
                repeats
            })
    }

    pub(crate) fn reversed_axes(&self) -> Self {
        self.with_axes(self.axes().rev())
    }

    /// `order` lists each axis once.
    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        self.with_axes(order.iter().map(|&axis| (self.shape[axis], self.strides[axis])))
    }

    pub(crate) fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        let fits = broadcast_shapes(&self.shape, shape).is_ok_and(|both| both[..] == *shape);
        ensure!(fits, "shape {:?} does not broadcast to {shape:?}", &self.shape[..]);
        let own = self.axes().map(|(size, stride)| if size == 1 { 0 } else { stride });
        let strides = std::iter::repeat_n(0, shape.len() - self.shape.len()).chain(own);
        Ok(self.with_axes(shape.iter().copied().zip(strides)))
    }

    /// The same elements, with each axis of stride 0 cut to one.
    pub(crate) fn without_repeats(&self) -> Self {
        self.with_axes(
            self.axes()
                .map(|(size, stride)| (if stride == 0 { size.min(1) } else { size }, stride)),
        )
    }
}
