//! The frequencies of a spectrum's bins, and their order.

use cuda_safe::{Result, Stream};

use crate::error::{ensure, invalid};
use crate::{Array, Axes, Element, Expr, Float, Operand, where_};

fn frequencies<T: Float>(cycles: Expr<i64>, n: usize, spacing: f64) -> Result<Array<T>> {
    let span = n as f64 * spacing;
    let step = if span.is_finite() { 1.0 / span } else { 1.0 / n as f64 / spacing };
    ensure!(step.is_finite(), "{n} samples that are {spacing} apart have no frequencies");
    (cycles.cast::<f64>() * step).cast().eval()
}

/// The frequency of each bin of [`fft`](super::fft) for `n` samples that are `spacing` apart: 0,
/// the positive ones, and then the negative ones.
///
/// # Errors
/// If `n` or the spacing is 0, or memory runs out.
pub fn fftfreq<T: Float>(stream: &Stream, n: usize, spacing: f64) -> Result<Array<T>> {
    let bin = Expr::index(stream, [n], 0);
    frequencies(where_(bin.clone().less(n.div_ceil(2) as i64), &bin, &bin - n as i64), n, spacing)
}

/// The frequency of each bin of [`rfft`](super::rfft).
///
/// # Errors
/// As for [`fftfreq`].
pub fn rfftfreq<T: Float>(stream: &Stream, n: usize, spacing: f64) -> Result<Array<T>> {
    frequencies(Expr::index(stream, [n / 2 + 1], 0), n, spacing)
}

/// A copy with bin 0 moved to the middle along `axes`, so that the frequencies are in ascending
/// order.
///
/// # Errors
/// If an axis is out of range or named twice, or memory runs out.
pub fn fftshift<T: Element>(x: impl Operand<T>, axes: impl Into<Axes>) -> Result<Array<T>> {
    rolled(x, &axes.into(), |n| n / 2).map_err(|error| error.during("fftshift"))
}

/// The inverse of [`fftshift`], from which it differs for odd lengths.
///
/// # Errors
/// As for `fftshift`.
pub fn ifftshift<T: Element>(x: impl Operand<T>, axes: impl Into<Axes>) -> Result<Array<T>> {
    rolled(x, &axes.into(), |n| n.div_ceil(2)).map_err(|error| error.during("ifftshift"))
}

fn rolled<T: Element>(
    x: impl Operand<T>,
    axes: &Axes,
    shift: fn(usize) -> usize,
) -> Result<Array<T>> {
    let x = Expr::of(x);
    let shape = x.shape()?;
    let shifts = axes.list(shape.len())?.into_iter().map(|axis| (axis, shift(shape[axis]) as i64));
    x.rolled(shifts).eval()
}

/// The least length from `len` on that has no prime factor above 7. cuFFT is fastest for such
/// lengths.
///
/// # Errors
/// If that is over `usize::MAX`.
pub fn next_fast_len(len: usize) -> Result<usize> {
    fn least(product: usize, primes: &[usize], len: usize) -> Option<usize> {
        if product >= len {
            return Some(product);
        }
        let extended =
            |first: usize| least(product.checked_mul(primes[first])?, &primes[first..], len);
        (0..primes.len()).filter_map(extended).min()
    }
    least(len.min(1), &[2, 3, 5, 7], len).ok_or_else(|| invalid!("no fast length is {len} or more"))
}
