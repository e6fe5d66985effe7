//! Giving the same elements, in row-major order, another shape.

use cuda_safe::Result;

use super::{Int, Layout, Shape, checked_len};
use crate::error::ensure;

impl Layout {
    /// The shape that `sizes` asks for, in which one -1 stands for whatever is left.
    pub(crate) fn resolve_shape(&self, sizes: &[impl Int]) -> Result<Shape> {
        let sizes: Vec<_> = sizes.iter().map(|size| size.wide()).collect();
        let known: Shape = sizes.iter().filter_map(|&size| usize::try_from(size).ok()).collect();
        let unknown = sizes.iter().filter(|&&size| size == -1).count();
        let rest = self.len().checked_div(checked_len(&known)?);
        let shape: Option<Shape> =
            sizes.iter().map(|&size| usize::try_from(size).ok().or(rest)).collect();
        let is_valid = unknown <= 1 && known.len() + unknown == sizes.len();
        let shape = shape.filter(|shape| is_valid && shape.iter().product::<usize>() == self.len());
        ensure!(shape.is_some(), "shape {:?} cannot become {sizes:?}", &self.shape[..]);
        shape.map_or(Ok(Shape::new()), |shape| checked_len(&shape).map(|_| shape))
    }

    /// The same elements in `shape`, which must have as many elements. `None` if no strides can
    /// express that.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let mut new = Self { offset: self.offset, ..Self::contiguous(shape) };
        if self.len() == 0 {
            return Some(new);
        }
        // From the fastest axis on, new axes use up a run of `left` elements, `stride` apart. Old
        // axes lengthen the run where they continue it.
        let mut old = self.axes().rev().filter(|axis| axis.0 != 1);
        let (mut left, mut stride) = (1, 1);
        for (place, &size) in new.strides.iter_mut().zip(shape).rev() {
            while left % size != 0 {
                let (old_size, old_stride) = old.next()?;
                if left == 1 {
                    stride = old_stride;
                } else if stride.checked_mul(left as isize) != Some(old_stride) {
                    return None;
                }
                left *= old_size;
            }
            *place = stride;
            (left, stride) = (left / size, stride.wrapping_mul(size as isize));
        }
        Some(new)
    }
}
