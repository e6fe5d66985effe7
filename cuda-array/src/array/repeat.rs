//! New arrays that repeat or roll the elements of another.
//!
//! `Expr` has lazy forms of these, which compute each element's index. An array in memory needs no
//! index arithmetic: a repeat is a stride of 0, and a large roll is two copies.

#![allow(unsafe_code)]

use cuda_safe::Result;

use crate::layout::{Shape, axis_of};
use crate::{Array, Element, Int};

/// Up to this many elements, a roll takes as long as its launch, and a join is slower to launch than
/// an expression.
const SMALL: usize = 1 << 20;

/// These methods fail if the axis does not fit, the size overflows or memory runs out.
impl<T: Element> Array<T> {
    /// A copy in which each axis is split into an outer and an inner axis, which are then merged
    /// again. `pair` maps an axis's position, size and stride to the sizes and strides of the two.
    fn multiplied(
        &self,
        rank: usize,
        pair: impl Fn(usize, (usize, isize)) -> [(usize, isize); 2],
    ) -> Result<Self> {
        let layout = self.view.layout.with_rank(rank);
        let pairs: Vec<_> = layout.axes().enumerate().map(|(axis, own)| pair(axis, own)).collect();
        let shape: Shape =
            pairs.iter().map(|[outer, inner]| outer.0.saturating_mul(inner.0)).collect();
        // SAFETY: unless the result is empty, all of it is assigned below.
        let result = unsafe { Self::uninit(&self.stream, shape) }?;
        if !result.is_empty() {
            let repeated =
                self.view.layout.with_axes(pairs.into_iter().flatten().filter(|axis| axis.0 != 1));
            result.reshape(&repeated.shape)?.assign(self.with(repeated))?;
        }
        Ok(result)
    }

    /// The whole array, `counts` times along each of the last axes.
    pub fn tile(&self, counts: impl AsRef<[usize]>) -> Result<Self> {
        let counts = counts.as_ref();
        let rank = self.ndim().max(counts.len());
        let count =
            |axis: usize| (axis + counts.len()).checked_sub(rank).map_or(1, |index| counts[index]);
        self.during("tile", || self.multiplied(rank, |axis, own| [(count(axis), 0), own]))
    }

    /// Each element `count` times in a row along `axis`.
    pub fn repeat(&self, count: usize, axis: impl Int) -> Result<Self> {
        self.during("repeat", || {
            let repeated = axis_of(axis, self.ndim())?;
            self.multiplied(self.ndim(), |axis, own| {
                [own, (if axis == repeated { count } else { 1 }, 0)]
            })
        })
    }

    /// [`roll`](Self::roll) by each `(shift, axis)`, in one pass.
    pub fn roll_axes<I: Int>(&self, shifts: impl AsRef<[(i64, I)]>) -> Result<Self> {
        self.expr().roll_axes(shifts).eval()
    }

    /// The elements moved `shift` places along `axis`; those that fall off one end come in at the
    /// other.
    pub fn roll(&self, shift: i64, axis: impl Int) -> Result<Self> {
        let size = self.shape()[self.during("roll", || axis_of(axis, self.ndim()))?];
        if self.len() <= SMALL {
            return self.expr().roll(shift, axis).eval();
        }
        let cut = size - shift.checked_rem_euclid(size as i64).unwrap_or(0) as usize;
        Self::concatenate([self.slice_axis(axis, cut..)?, self.slice_axis(axis, ..cut)?], axis)
    }
}
