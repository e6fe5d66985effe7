//! Naming axes, as NumPy does: from 0, or from the end with negative numbers.

use std::ops::RangeFull;

use cuda_safe::Result;
use smallvec::SmallVec;

use super::Shape;
use crate::error::ensure;

/// An integer that can be an index, an axis or a size: `i32`, `i64`, `isize`, `u32`, `u64` or
/// `usize`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an index, an axis or a size",
    note = "one axis is an integer such as `0` or `-1`; where there may be several, write `..` for all, `[0, 2]`, or `Keep(1)`"
)]
pub trait Int: Copy + sealed::Sealed {}

pub(crate) mod sealed {
    pub trait Sealed {
        fn wide(self) -> i128;
    }
}

macro_rules! ints {
    ($($int:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl Int for $int {}
        impl sealed::Sealed for $int {
            #[inline]
            fn wide(self) -> i128 { self as i128 }
        }
    )+};
}
ints!(i32, i64, isize, u32, u64, usize);

/// The index from 0 of `axis`, in an array with `rank` axes.
pub(crate) fn axis_of(axis: impl Int, rank: usize) -> Result<usize> {
    resolve(axis.wide(), rank)
}

fn resolve(axis: i128, rank: usize) -> Result<usize> {
    let count = rank as i128;
    ensure!((-count..count).contains(&axis), "axis {axis} is out of range for {rank} axes");
    Ok(axis.rem_euclid(count) as usize)
}

/// Some of an array's axes: `..` for all, `0`, `-1`, `[0, 2]`, or any of those in [`Keep`]. NumPy's
/// `None` and `(0, 2)` serve too.
///
/// ```
/// # use cuda_array::{Array, Keep};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::<f32>::ones(&gpu, [2, 3, 4])?;
/// assert_eq!(x.sum([0, -1]).to_vec()?, [8.0; 3]);
/// assert_eq!(x.sum(Keep(1)).eval()?.shape(), [2, 1, 4]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes {
    /// `None` for all.
    named: Option<SmallVec<[i128; 2]>>,
    pub(crate) keep: bool,
}

/// Makes a reduction keep its axes with size 1, so that the result broadcasts against its input.
///
/// ```
/// # use cuda_array::{Array, Keep};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::<f32>::zeros(&gpu, [5, 3])?;
/// assert_eq!(x.mean(1).shape()?, [5]);
/// assert_eq!(x.mean(Keep(1)).shape()?, [5, 1]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[doc(alias = "keepdims")]
pub struct Keep<A>(pub A);

impl From<RangeFull> for Axes {
    #[inline]
    fn from(_: RangeFull) -> Self {
        Self { named: None, keep: false }
    }
}

impl<I: Int> From<I> for Axes {
    #[inline]
    fn from(axis: I) -> Self {
        Self { named: Some(SmallVec::from_buf_and_len([axis.wide(), 0], 1)), keep: false }
    }
}

impl<I: Int, const N: usize> From<[I; N]> for Axes {
    fn from(axes: [I; N]) -> Self {
        axes[..].into()
    }
}

impl<I: Int> From<(I, I)> for Axes {
    fn from(axes: (I, I)) -> Self {
        <[I; 2]>::from(axes).into()
    }
}

impl<I: Int> From<(I, I, I)> for Axes {
    fn from(axes: (I, I, I)) -> Self {
        <[I; 3]>::from(axes).into()
    }
}

// This impl is for one integer type only, so that a bare `None` needs no annotation.
impl From<Option<isize>> for Axes {
    fn from(axis: Option<isize>) -> Self {
        axis.map_or(Self::from(..), Self::from)
    }
}

impl<I: Int> From<&[I]> for Axes {
    fn from(axes: &[I]) -> Self {
        Self { named: Some(axes.iter().map(|axis| axis.wide()).collect()), keep: false }
    }
}

impl<A: Into<Axes>> From<Keep<A>> for Axes {
    fn from(Keep(axes): Keep<A>) -> Self {
        Self { keep: true, ..axes.into() }
    }
}

impl Axes {
    /// The axes in the order given.
    pub(crate) fn list(&self, rank: usize) -> Result<Shape> {
        let Some(named) = &self.named else { return Ok((0..rank).collect()) };
        let mut list = Shape::new();
        for &name in named {
            let axis = resolve(name, rank)?;
            ensure!(!list.contains(&axis), "axis {axis} is named twice");
            list.push(axis);
        }
        Ok(list)
    }

    #[inline]
    pub(crate) fn set(&self, rank: usize) -> Result<AxisSet> {
        match self.named.as_deref() {
            None => Ok(AxisSet::all(rank)),
            Some(&[only]) => resolve(only, rank).map(AxisSet::only),
            Some(_) => Ok(AxisSet(self.list(rank)?.iter().map(|axis| 1 << axis).sum())),
        }
    }
}

/// A bit for each axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AxisSet(u64);

impl AxisSet {
    #[inline]
    pub(crate) fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    #[inline]
    pub(crate) fn all(rank: usize) -> Self {
        Self((1 << rank) - 1)
    }

    pub(crate) fn only(axis: usize) -> Self {
        Self(1 << axis)
    }

    pub(crate) fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    pub(crate) fn bits(self) -> u64 {
        self.0
    }

    pub(crate) fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether the set consists of the first few axes.
    pub(crate) fn is_leading(self) -> bool {
        (self.0 + 1).is_power_of_two()
    }

    /// The product of its axes' sizes.
    pub(crate) fn count(self, shape: &[usize]) -> usize {
        shape.iter().enumerate().filter(|axis| self.contains(axis.0)).map(|axis| axis.1).product()
    }

    /// What is left of `shape` when these axes are reduced.
    pub(crate) fn reduced_shape(self, shape: &[usize], keep: bool) -> Shape {
        let mut left = Shape::new();
        for (axis, &size) in shape.iter().enumerate().filter(|axis| keep || !self.contains(axis.0))
        {
            left.push(if self.contains(axis) { 1 } else { size });
        }
        left
    }
}
