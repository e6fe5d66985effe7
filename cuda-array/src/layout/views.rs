//! The layouts of NumPy's views. Methods that may move the offset take the element size as `size`.

use cuda_safe::Result;

use super::{Axes, AxisSet, Ellipsis, Index, Int, Layout, Shape, axis_of};
use crate::error::{ensure, invalid};

impl Layout {
    fn rank(&self) -> usize {
        self.shape.len()
    }

    pub(crate) fn sliced_along(&self, axis: impl Int, index: Index, size: usize) -> Result<Self> {
        let mut indices = vec![Index::from(..); axis_of(axis, self.rank())?];
        indices.push(index);
        self.sliced(&indices, size)
    }

    pub(crate) fn transposed(&self, order: &[impl Int]) -> Result<Self> {
        let order = Axes::from(order).list(self.rank())?;
        ensure!(order.len() == self.rank(), "the order {:?} does not name every axis", &order[..]);
        Ok(self.permuted(&order))
    }

    pub(crate) fn swapped(&self, first: impl Int, second: impl Int) -> Result<Self> {
        let mut order: Shape = (0..self.rank()).collect();
        order.swap(axis_of(first, self.rank())?, axis_of(second, self.rank())?);
        Ok(self.permuted(&order))
    }

    pub(crate) fn moved(&self, from: impl Int, to: impl Int) -> Result<Self> {
        let mut order: Shape = (0..self.rank()).collect();
        let moved = order.remove(axis_of(from, self.rank())?);
        order.insert(axis_of(to, self.rank())?, moved);
        Ok(self.permuted(&order))
    }

    pub(crate) fn expanded(&self, axis: impl Int) -> Result<Self> {
        let axis = axis_of(axis, self.rank() + 1)?;
        Ok(self.with_axes(self.axes().take(axis).chain([(1, 0)]).chain(self.axes().skip(axis))))
    }

    pub(crate) fn squeezed(&self, axes: &Axes) -> Result<Self> {
        let set = axes.set(self.rank())?;
        let all_single = (0..self.rank()).all(|axis| !set.contains(axis) || self.shape[axis] == 1);
        ensure!(all_single || *axes == Axes::from(..), "only an axis of size 1 can be removed");
        let kept = self.axes().enumerate().filter(|(axis, own)| own.0 != 1 || !set.contains(*axis));
        Ok(self.with_axes(kept.map(|axis| axis.1)))
    }

    pub(crate) fn flipped(&self, axes: &Axes, size: usize) -> Result<Self> {
        let set: AxisSet = axes.set(self.rank())?;
        let index = |axis| Index::from(..).step(if set.contains(axis) { -1 } else { 1 });
        self.sliced(&(0..self.rank()).map(index).collect::<Vec<_>>(), size)
    }

    pub(crate) fn rotated<I: Int>(&self, quarters: i64, axes: [I; 2], size: usize) -> Result<Self> {
        let [first, second] = axes;
        Axes::from(axes).set(self.rank())?;
        match quarters.rem_euclid(4) {
            0 => Ok(self.clone()),
            1 => self.flipped(&second.into(), size)?.swapped(first, second),
            2 => self.flipped(&axes.into(), size),
            _ => self.swapped(first, second)?.flipped(&second.into(), size),
        }
    }

    pub(crate) fn diagonal(&self, k: i64, size: usize) -> Result<Self> {
        ensure!(self.rank() >= 2, "it has fewer than two axes");
        let corner = [Ellipsis.into(), (k.min(0).unsigned_abs()..).into(), (k.max(0)..).into()];
        let corner = self.sliced(&corner, size)?;
        let mut axes: Vec<_> = corner.axes().collect();
        let [(rows, down), (columns, across)] = [axes[axes.len() - 2], axes[axes.len() - 1]];
        axes.splice(axes.len() - 2.., [(rows.min(columns), down.wrapping_add(across))]);
        Ok(corner.with_axes(axes))
    }

    pub(crate) fn windows(&self, window: &[usize]) -> Result<Self> {
        let refused = || invalid!("a window of {window:?} does not fit");
        let first = self.rank().checked_sub(window.len()).ok_or_else(refused)?;
        let mut axes: Vec<_> = self.axes().collect();
        for (axis, &size) in (first..).zip(window) {
            axes[axis].0 = axes[axis].0.checked_sub(size).ok_or_else(refused)? + 1;
            axes.push((size, axes[axis].1));
        }
        Ok(self.with_axes(axes))
    }
}
