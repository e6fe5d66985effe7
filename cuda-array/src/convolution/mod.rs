//! Convolution of vectors.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use crate::error::ensure;
use crate::expr::{materialize, methods};
use crate::graph::{View, check_same_context};
use crate::kernel::{Header, header, multiprocessors};
use crate::{Array, DType, Number, Operand};

static CONVOLVE: Header = header!("convolve.cu");

const THREADS: usize = 128;
/// The bytes of the sums in a thread's run of outputs.
const RUN_BYTES: usize = 64;
/// How many taps a block holds at once.
const STRETCH: usize = 256;
/// Up to this many outputs that need no padding are computed as reductions, since they would leave
/// most of a block idle.
const FEW_OUTPUTS: usize = 64;

/// How much of a convolution to give: NumPy's `mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Overlap {
    /// Wherever the two vectors overlap at all.
    Full,
    /// The middle of the full result, as long as the longer vector.
    Same,
    /// Wherever the shorter vector lies entirely within the longer.
    Valid,
}

/// The convolution of two vectors. If the shorter has an even length, `Same` has two possible
/// middles, and takes the later one if `is_late`.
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
    let (outputs, weights) = (len + before + after - reach, short.flip(0)?);
    if before + after > 0 || outputs > FEW_OUTPUTS {
        return in_tiles(&long, &weights, before, outputs);
    }
    let windows = long.sliding_window_view([weights.len()])?;
    if size_of::<T>() == 2 && T::DTYPE.is_float() {
        return (windows.cast::<f32>() * weights.cast::<f32>()).sum(1).cast().eval();
    }
    (windows * weights).sum(1).cast().eval()
}

/// The sums of `convolve.cu`.
fn in_tiles<T: Number>(
    x: &Array<T>,
    weights: &Array<T>,
    before: usize,
    outputs: usize,
) -> Result<Array<T>> {
    let stream = x.stream();
    check_same_context(stream, weights.stream())?;
    // Integers wrap, so the low bits of a wider sum are right.
    let sum = if T::DTYPE.widened().size() < 4 { DType::I32 } else { T::DTYPE.widened() };
    let run = RUN_BYTES / sum.size();
    let tiles = outputs.div_ceil(THREADS * run);
    // If there are too few tiles to fill the GPU, several blocks share each tile's taps.
    let wanted = (4 * multiprocessors(stream.context())? / tiles).max(1);
    let share = weights.len().div_ceil(wanted).next_multiple_of(2 * STRETCH);
    let parts = weights.len().div_ceil(share);
    let out = if parts > 1 { sum } else { T::DTYPE };
    let [element, sum_name, out_name] = [T::DTYPE, sum, out].map(DType::cpp);
    let kernel =
        CONVOLVE.instance("convolve", &[&element, &sum_name, &out_name, &THREADS, &run, &STRETCH]);
    // SAFETY: the kernel writes every element.
    let sums = unsafe { View::uninit(stream, out, &[parts, outputs]) }?;
    let [x_axis, weights_axis] =
        [x, weights].map(|vector| [vector.len() as isize, vector.strides()[0]]);
    let arguments = (
        x.pointer(),
        x_axis,
        weights.pointer(),
        weights_axis,
        [before, share],
        sums.pointer_mut(),
        outputs,
    );
    // SAFETY: the kernel checks each index against its vector's length, and exactly one thread
    // writes each sum.
    unsafe {
        stream.launch(&*kernel.load(stream)?, Launch::new([tiles, parts], THREADS), arguments)
    }?;
    match (parts, sum) {
        (1, _) => Array::new(stream, sums).squeeze(0),
        (_, DType::I32) => Array::<i32>::new(stream, sums).sum(0).cast().eval(),
        (_, DType::F32) => Array::<f32>::new(stream, sums).sum(0).cast().eval(),
        _ => Array::<T>::new(stream, sums).sum(0).cast().eval(),
    }
}

methods! {
    /// The convolution of two vectors, computed directly: its cost is the product of their lengths.
    ///
    /// # Errors
    /// If either operand is not a vector or is empty, or as for [`eval`](Self::eval).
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
