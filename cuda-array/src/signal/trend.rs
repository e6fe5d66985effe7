//! Subtracting a mean or a straight line.

use cuda_safe::Result;

use super::layout::{with_axis, with_len};
use crate::extend::{ensure, named};
use crate::fft::Signal;
use crate::{Array, Expr, Int, Keep, Operand};

/// The trend that is fitted by least squares and subtracted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Trend {
    /// The mean.
    Constant,
    /// A straight line.
    Linear,
}

impl Trend {
    pub(super) fn taken_from<T: Signal>(self, x: &Array<T>, axis: usize) -> Expr<T> {
        let (centred, len) = (x - x.mean(Keep(axis)), x.shape()[axis] as f64);
        if self == Self::Constant || len < 2.0 {
            return centred;
        }
        let shape = with_len(&vec![1; x.ndim()], axis, x.shape()[axis]);
        let time = Expr::index(x.stream(), shape, axis).cast::<f64>() - (len - 1.0) / 2.0;
        let weights = &time * (12.0 / (len * (len * len - 1.0)));
        let slope = (&centred * weights.cast::<T>()).sum(Keep(axis));
        centred - slope * time.cast::<T>()
    }
}

/// The signal without its trend along `axis`.
///
/// ```
/// use cuda_array::signal::{Trend, detrend};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = cuda_array::Array::from_slice(&gpu, [3], &[1.0f32, 5.0, 3.0])?;
/// assert_eq!(detrend(&x, Trend::Linear, -1)?.to_vec()?, [-1.0, 2.0, -1.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
pub fn detrend<T: Signal>(x: impl Operand<T>, trend: Trend, axis: impl Int) -> Result<Array<T>> {
    named("detrend", || {
        let (x, axis) = with_axis(x, axis)?;
        if x.is_empty() { x.copy() } else { trend.taken_from(&x, axis).eval() }
    })
}

/// [`detrend`] with a separate straight line for each piece. A new piece begins at each of
/// `breakpoints`.
#[doc(alias = "bp")]
pub fn detrend_between<T: Signal>(
    x: impl Operand<T>,
    breakpoints: &[usize],
    axis: impl Int,
) -> Result<Array<T>> {
    named("detrend", || {
        let (x, axis) = with_axis(x, axis)?;
        let len = x.shape()[axis];
        let mut edges = [breakpoints, &[0, len]].concat();
        edges.sort_unstable();
        edges.dedup();
        ensure!(
            edges.last() == Some(&len),
            "the breakpoints {breakpoints:?} go past the {len} samples"
        );
        let result = x.zeros_like()?;
        for piece in edges.windows(2).map(|ends| ends[0]..ends[1]) {
            let residual = Trend::Linear.taken_from(&x.slice_axis(axis, piece.clone())?, axis);
            result.slice_axis(axis, piece)?.assign(residual)?;
        }
        Ok(result)
    })
}
