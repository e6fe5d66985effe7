//! Savitzky and Golay's filter, from the polynomials that are orthonormal on a window's samples.

use cuda_safe::Result;

use super::layout::with_axis;
use super::setters;
use super::table::remembered;
use crate::extend::{checked_len, ensure, host, named};
use crate::fft::Signal;
use crate::ndimage::{Filter, Mode, convolve1d};
use crate::{Array, Expr, Int, Operand};

/// The options of [`savgol_filter`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Savgol {
    deriv: usize,
    delta: f64,
    mode: Option<Mode>,
    cval: f64,
}

impl Default for Savgol {
    fn default() -> Self {
        Self { deriv: 0, delta: 1.0, mode: None, cval: 0.0 }
    }
}

impl Savgol {
    setters! {
        /// Which derivative of the polynomial is the result: 0 by default.
        deriv(order: usize) = order;
        /// The spacing of the samples, for a derivative: 1 by default.
        delta(spacing: f64) = spacing;
        /// How the signal is extended past its ends. If this is not set, the outputs near the ends
        /// come from the polynomials of the first and the last window, which is SciPy's `"interp"`.
        mode(mode: Mode) = Some(mode);
        /// The value of [`Mode::Constant`]: 0 by default.
        cval(value: f64) = value;
    }
}

/// Gram's polynomials for a window of `len` samples, up to a degree of `terms - 1`.
#[derive(Clone, Copy, Debug)]
struct Basis {
    len: usize,
    terms: usize,
}

impl Basis {
    /// The highest degree at which the recurrence keeps half its digits. Its errors grow as much as
    /// the polynomials shrink at the ends of the window.
    fn highest_degree(len: usize) -> usize {
        let mut growth = 1.0;
        let is_accurate = |&k: &usize| {
            growth *= ((len + k) as f64 / (len - k) as f64).sqrt();
            growth <= 1e8
        };
        (1..len).take_while(is_accurate).count()
    }

    /// Each polynomial's derivative of the order `deriv` at `place`, by their three-term
    /// recurrence.
    fn at(self, place: f64, deriv: usize, delta: f64) -> Vec<f64> {
        let (len, mut values) = (self.len as f64, vec![0.0; self.terms]);
        let x = place - (len - 1.0) / 2.0;
        let coupling = |k: usize| {
            let square = (k as f64).powi(2);
            (square * (len * len - square) / (16.0 * square - 4.0)).sqrt()
        };
        for order in 0..=deriv.min(self.terms) {
            let lower = std::mem::replace(&mut values, vec![0.0; self.terms]);
            values[0] = if order == 0 { len.sqrt().recip() } else { 0.0 };
            for k in 1..self.terms {
                let before = if k > 1 { coupling(k - 1) * values[k - 2] } else { 0.0 };
                values[k] = (x * values[k - 1] + order as f64 * lower[k - 1] / delta - before)
                    / coupling(k);
            }
        }
        values
    }

    /// A row of [`at`](Self::at) for each of the first `count` samples, times `factor`.
    fn table(self, count: usize, deriv: usize, delta: f64, factor: f64) -> Result<Vec<f64>> {
        let mut table = host::room_for(checked_len(&[count, self.terms])?)?;
        table.extend(
            (0..count).flat_map(|i| self.at(i as f64, deriv, delta)).map(|value| value * factor),
        );
        Ok(table)
    }

    /// The taps whose convolution gives the fit in the middle of the window.
    fn taps(self, deriv: usize, delta: f64) -> Result<Vec<f64>> {
        let (mut taps, middle) =
            (host::room_for(self.len)?, self.at((self.len - 1) as f64 / 2.0, deriv, delta));
        let tap = |i: usize| {
            self.at(i as f64, 0, 1.0).iter().zip(&middle).map(|(a, b)| a * b).sum::<f64>()
        };
        taps.extend((0..self.len).rev().map(tap));
        Ok(taps)
    }
}

/// Smooths along `axis`. For each output, a polynomial of degree `polyorder` is fitted to the
/// `window_length` samples around it, and evaluated at the window's middle.
///
/// ```
/// use cuda_array::signal::{Savgol, savgol_filter};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let squares = cuda_array::Array::from_slice(&gpu, [6], &[0.0f32, 1.0, 4.0, 9.0, 16.0, 25.0])?;
/// let slope = savgol_filter(&squares, 5, 2, -1, Savgol::default().deriv(1))?;
/// assert_eq!(slope.rint().to_vec()?, [0.0, 2.0, 4.0, 6.0, 8.0, 10.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
pub fn savgol_filter<T: Signal>(
    x: impl Operand<T>,
    window_length: usize,
    polyorder: usize,
    axis: impl Int,
    options: Savgol,
) -> Result<Array<T>> {
    named("savgol_filter", || {
        let (Savgol { deriv, delta, mode, cval }, (x, axis)) = (options, with_axis(x, axis)?);
        let (stream, len) = (x.stream(), x.shape()[axis]);
        ensure!(
            polyorder < window_length,
            "polyorder {polyorder} is not below window_length {window_length}"
        );
        ensure!(window_length <= 1 << 22, "window_length {window_length} is more than 2^22");
        let highest = Basis::highest_degree(window_length);
        ensure!(
            polyorder <= highest,
            "polyorder {polyorder} is above {highest}, past which a fit to {window_length} samples is not accurate"
        );
        ensure!(delta.is_finite() && delta != 0.0, "the spacing delta is {delta}");
        ensure!(
            mode.is_some() || window_length <= len,
            "window_length {window_length} is more than the {len} samples, and no mode says what lies past them"
        );
        let basis = Basis { len: window_length, terms: polyorder + 1 };
        let key = |name: &str| format!("savgol {name} {basis:?} {deriv} {delta}");
        let taps = remembered::<T::Real>(stream, key("taps"), || basis.taps(deriv, delta))?;
        let y =
            convolve1d(&x, taps, axis, Filter::from(mode.unwrap_or(Mode::Constant)).cval(cval))?;
        let half = window_length / 2;
        if mode.is_some() || half == 0 || y.is_empty() {
            return Ok(y);
        }

        // With this scale, no coefficient of a fit is larger than the samples.
        let scale = (window_length as f64).sqrt();
        let table = |name: &str, count: usize, deriv: usize, factor: f64| -> Result<Expr<T>> {
            let values = remembered::<T::Real>(stream, key(name), || {
                basis.table(count, deriv, delta, factor)
            })?;
            Ok(values.reshape([count, basis.terms])?.cast())
        };
        let (to_fit, from_fit) =
            (table("to", window_length, 0, scale.recip())?, table("from", half, deriv, scale)?);
        let (x, ends) = (x.moveaxis(axis, -1)?, y.moveaxis(axis, -1)?);
        // Handle the far end as the start of the reversed signal, whose odd derivatives have the
        // opposite sign.
        let reversed = (x.flip(-1)?, ends.flip(-1)?, if deriv % 2 == 1 { -1.0 } else { 1.0 });
        for (x, end, sign) in [(x, ends, 1.0), reversed] {
            let fit =
                (x.slice_axis(-1, ..window_length)?.expand_dims(-1)? * &to_fit).sum(-2).eval()?;
            end.slice_axis(-1, ..half)?
                .assign((fit.expand_dims(-2)? * &from_fit).sum(-1) * sign)?;
        }
        Ok(y)
    })
}
