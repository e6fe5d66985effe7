//! Filters that go through a signal once.

use cuda_safe::Result;

use super::layout::{from_lines, to_lines, with_axis, with_len};
use super::recursion::{Section, Target, from_rest, from_state};
use crate::extend::{ensure, invalid, named, on_stream};
use crate::fft::Signal;
use crate::ndimage::{Mode, median_filter};
use crate::{Array, Expr, Int, Operand, Real};

fn filtered<T: Signal>(
    sections: &[Section],
    x: impl Operand<T>,
    axis: impl Int,
) -> Result<Array<T>> {
    let (x, axis) = with_axis(x, axis)?;
    from_lines(&from_rest(sections, &to_lines(&x, axis)?)?, x.shape(), axis)
}

/// The operand `zi` in the shape of a state.
fn state_of<T: Signal>(x: &Array<T>, zi: impl Operand<T>, shape: &[usize]) -> Result<Array<T>> {
    let zi = on_stream(x.stream(), zi).into_array()?;
    let fitted = zi.broadcast_to(shape).ok().filter(|_| [0, shape.len()].contains(&zi.ndim()));
    fitted.ok_or_else(|| invalid!("zi has the shape {:?}, and not {shape:?}", zi.shape()))
}

/// Filters along `axis` with the numerator `b` and the denominator `a`:
/// `a[0] y[n] = b[0] x[n] + b[1] x[n-1] + … - a[1] y[n-1] - …`.
///
/// ```
/// # use cuda_array::{Array, signal};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[8.0f32, 0.0, 0.0])?;
/// assert_eq!(signal::lfilter(&[1.0], &[1.0, -0.5], &x, -1)?.to_vec()?, [8.0, 4.0, 2.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// Feedback is computed in double precision, in parallel along the signal up to order 32.
pub fn lfilter<T: Signal>(
    b: &[f64],
    a: &[f64],
    x: impl Operand<T>,
    axis: impl Int,
) -> Result<Array<T>> {
    named("lfilter", || filtered(&[Section::new(b, a)?], x, axis))
}

/// [`lfilter`], starting from the state `zi`. It also returns the final state, with which to filter
/// the signal's next block.
///
/// A state has the shape of `x`, with the filter's order as its length along `axis`. `zi` is a
/// scalar, or has the same number of axes and broadcasts to that shape.
#[doc(alias = "zi")]
pub fn lfilter_with_state<T: Signal>(
    b: &[f64],
    a: &[f64],
    x: impl Operand<T>,
    axis: impl Int,
    zi: impl Operand<T>,
) -> Result<(Array<T>, Array<T>)> {
    named("lfilter", || {
        let (section, (x, axis)) = (Section::new(b, a)?, with_axis(x, axis)?);
        let zi = state_of(&x, zi, &with_len(x.shape(), axis, section.order()))?;
        let initial = to_lines(&zi, axis)?.cast().eval()?;
        let (y, last) = from_state(&[section], &to_lines(&x, axis)?, Target::New, &initial)?;
        Ok((from_lines(&y, x.shape(), axis)?, from_lines(&last.cast().eval()?, x.shape(), axis)?))
    })
}

/// Filters along `axis` with second-order sections `[b0, b1, b2, 1, a1, a2]`, one after another, in
/// double precision. The [module](super) has an example.
pub fn sosfilt<T: Signal>(
    sos: &[[f64; 6]],
    x: impl Operand<T>,
    axis: impl Int,
) -> Result<Array<T>> {
    named("sosfilt", || filtered(&Section::cascade(sos)?, x, axis))
}

/// [`sosfilt`], starting from the state `zi`. It also returns the final state, with which to filter
/// the signal's next block.
///
/// A state has an axis for the sections, and then the shape of `x` with a length of 2 along `axis`.
/// `zi` is a scalar, or has the same number of axes and broadcasts to that shape.
///
/// ```
/// # use cuda_array::{Array, signal};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let running_sum = [[1.0, 0.0, 0.0, 1.0, -1.0, 0.0]];
/// let block = Array::<f32>::ones(&gpu, [2])?;
/// let (_, state) = signal::sosfilt_with_state(&running_sum, &block, -1, 0.0)?;
/// let (y, _) = signal::sosfilt_with_state(&running_sum, &block, -1, &state)?;
/// assert_eq!(y.to_vec()?, [3.0, 4.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[doc(alias = "zi")]
pub fn sosfilt_with_state<T: Signal>(
    sos: &[[f64; 6]],
    x: impl Operand<T>,
    axis: impl Int,
    zi: impl Operand<T>,
) -> Result<(Array<T>, Array<T>)> {
    named("sosfilt", || {
        let (sections, (x, axis)) = (Section::cascade(sos)?, with_axis(x, axis)?);
        let zi = state_of(&x, zi, &[&[sos.len()], &with_len(x.shape(), axis, 2)[..]].concat())?;
        // The sections move to just before the axis, and merge with it.
        let zi = zi.moveaxis(0, axis)?;
        let merged = zi.reshape(with_len(x.shape(), axis, 2 * sos.len()))?;
        let initial = to_lines(&merged, axis)?.cast().eval()?;
        let (y, last) = from_state(&sections, &to_lines(&x, axis)?, Target::New, &initial)?;
        let last = from_lines::<T>(&last.cast().eval()?, x.shape(), axis)?.reshape(zi.shape())?;
        Ok((from_lines(&y, x.shape(), axis)?, last.moveaxis(axis, 0)?.to_contiguous()?))
    })
}

/// The median over a box round each element, with zeros past the edges. The box has an odd size for
/// each axis, or one size for all.
pub fn medfilt<T: Real>(x: impl Operand<T>, kernel_size: impl AsRef<[usize]>) -> Result<Array<T>> {
    named("medfilt", || {
        let sizes = kernel_size.as_ref();
        ensure!(sizes.iter().all(|size| size % 2 == 1), "kernel_size {sizes:?} is not all odd");
        match *sizes {
            [size] => median_filter(Expr::of(x), size, Mode::Constant),
            _ => median_filter(Expr::of(x), sizes, Mode::Constant),
        }
    })
}
