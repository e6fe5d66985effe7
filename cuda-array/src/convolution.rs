//! Convolution of vectors.

use cuda_safe::Result;

use crate::error::ensure;
use crate::expr::{Term, materialize, methods};
use crate::{Array, Expr, Number, Operand, Pad, where_};

/// How much of a convolution to give: NumPy's `mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Overlap {
    /// Wherever the two vectors overlap at all.
    Full,
    /// The middle of that, as long as the longer one.
    Same,
    /// Wherever the shorter one lies within the longer.
    Valid,
}

/// The convolution of two vectors. Of an even kernel, `Same` has the later middle if `is_late`.
fn convolution<T: Number>(
    a: Array<T>,
    b: Array<T>,
    overlap: Overlap,
    is_late: bool,
) -> Result<Array<T>> {
    let is_vector = |array: &Array<T>| array.ndim() == 1 && !array.is_empty();
    ensure!(
        is_vector(&a) && is_vector(&b),
        "shapes {:?} and {:?} are not both vectors with elements",
        a.shape(),
        b.shape()
    );
    let (long, short) = if a.len() >= b.len() { (a.view(), b) } else { (b.on(a.stream())?, a) };
    let (len, reach) = (long.len(), short.len() - 1);
    let before = match overlap {
        Overlap::Full => reach,
        Overlap::Same if is_late => reach / 2,
        Overlap::Same => reach.div_ceil(2),
        Overlap::Valid => 0,
    };
    let after = if overlap == Overlap::Same { reach - before } else { before };
    let padded = if reach > 0 && overlap != Overlap::Valid {
        long.pad([(before, after)], Pad::Constant(T::nearest(0.0)))?
    } else {
        long
    };
    let (windows, weights) = (padded.sliding_window_view([short.len()])?, short.flip(0)?);
    // The padding must not meet an infinite weight.
    let place = Expr::<i64>::new(Term::indices(padded.stream(), windows.shape(), &[1, 1]));
    let is_inside = (place - before as i64).cast::<u64>().less(len as u64);
    let weights = where_(is_inside, weights, T::nearest(0.0));
    if size_of::<T>() == 2 && T::DTYPE.is_float() {
        return (windows.cast::<f32>() * weights.cast::<f32>()).sum(1).cast().eval();
    }
    (windows * weights).sum(1).cast().eval()
}

methods! {
    /// The convolution of two vectors, computed directly: its cost is the product of their lengths.
    ///
    /// # Errors
    /// If either is no vector or is empty, or as for [`eval`](Self::eval).
    pub fn convolve(&self, other: impl Operand<T>, overlap: Overlap) -> Result<Array<T>> where T: Number {
        convolution(materialize(self)?, materialize(self.beside(other))?, overlap, false).map_err(|error| error.during("convolve"))
    }

    /// The cross-correlation of two vectors: the convolution with `other` reversed and conjugated.
    ///
    /// # Errors
    /// As for [`convolve`](Self::convolve).
    pub fn correlate(&self, other: impl Operand<T>, overlap: Overlap) -> Result<Array<T>> where T: Number {
        let (own, other) = (materialize(self)?, self.beside(other));
        let other = if T::DTYPE.is_complex() { other.conj().eval() } else { materialize(other) }?.flip(..)?;
        let is_late = own.len() < other.len();
        convolution(own, other, overlap, is_late).map_err(|error| error.during("correlate"))
    }
}
