//! Changing the sampling rate.

use cuda_safe::Result;

use super::layout::{check_has_samples, with_axis, with_len};
use super::polyphase::{Ratio, polyphase};
use super::table::{remembered, upload};
use super::{Band, Fir, Padding, Symmetry, Window, cheby1, firwin, setters, sosfilt, sosfiltfilt};
use crate::extend::{ensure, named};
use crate::fft::{self, Norm, Over, Signal};
use crate::{Array, Index, Int, Operand};

/// Puts `up - 1` zeros after each sample along `axis`, convolves with the taps `h`, and keeps every
/// `down`th output.
///
/// ```
/// # use cuda_array::{Array, signal};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [2], &[2.0f32, 4.0])?;
/// assert_eq!(signal::upfirdn(&[0.5, 1.0, 0.5], &x, 2, 1, -1)?.to_vec()?, [1.0, 2.0, 3.0, 4.0, 2.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
pub fn upfirdn<T: Signal>(
    h: &[f64],
    x: impl Operand<T>,
    up: usize,
    down: usize,
    axis: impl Int,
) -> Result<Array<T>> {
    named("upfirdn", || {
        let (x, axis) = with_axis(x, axis)?;
        check_has_samples(x.shape(), axis)?;
        check_taps(h)?;
        let (len, taps) = (x.shape()[axis], upload(x.stream(), h)?);
        let ratio = Ratio::new(up, down, len)?;
        polyphase((&x, axis), &taps, ratio, 0, ((len - 1) * up + h.len()).div_ceil(down))
    })
}

/// Changes the rate along `axis` by `up / down`, with a zero-phase lowpass filter. The signal is
/// taken to be 0 past its ends.
///
/// The filter is [`firwin`]'s with `window`, which by default is `Window::Kaiser(5.0)`.
/// [`Window::Values`] are the taps themselves.
pub fn resample_poly<T: Signal>(
    x: impl Operand<T>,
    up: usize,
    down: usize,
    axis: impl Int,
    window: Option<&Window>,
) -> Result<Array<T>> {
    named("resample_poly", || {
        let (x, axis) = with_axis(x, axis)?;
        let (len, common) = (x.shape()[axis], greatest_common_divisor(up, down).max(1));
        let ratio @ Ratio { up, down } = Ratio::new(up / common, down / common, len)?;
        if up == down {
            return x.copy();
        }
        let amplified = |taps: &[f64]| Vec::from_iter(taps.iter().map(|tap| tap * up as f64));
        let taps = match window.unwrap_or(&Window::Kaiser(5.0)) {
            Window::Values(taps) => {
                check_taps(taps)?;
                upload(x.stream(), &amplified(taps))?
            }
            window => {
                remembered(x.stream(), format!("resample_poly {up} {down} {window:?}"), || {
                    let rate = up.max(down);
                    Ok(amplified(&firwin(20 * rate + 1, &[1.0 / rate as f64], window.clone())?))
                })?
            }
        };
        polyphase(
            (&x, axis),
            &taps,
            ratio,
            taps.len().saturating_sub(1) / 2,
            (len * up).div_ceil(down),
        )
    })
}

fn check_taps(taps: &[f64]) -> Result<()> {
    for (index, tap) in taps.iter().enumerate() {
        ensure!(tap.is_finite(), "tap {index} of the filter is {tap}");
    }
    Ok(())
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// Resamples a periodic signal to `num` samples along `axis`, by cutting or padding its spectrum. A
/// `window` tapers the spectrum first, with its middle at frequency 0; [`Window::Values`] are in
/// the order of [`fft::fftfreq`].
pub fn resample<T: Signal>(
    x: impl Operand<T>,
    num: usize,
    axis: impl Int,
    window: Option<&Window>,
) -> Result<Array<T>> {
    named("resample", || {
        let (x, axis) = with_axis(x, axis)?;
        check_has_samples(x.shape(), axis)?;
        ensure!(num > 0, "num, the number of samples of the result, is 0");
        let (len, over) = (x.shape()[axis], Over::axes(axis).norm(Norm::Forward));
        let spectrum: Array<T::Spectrum> = match T::DTYPE.is_complex() {
            true => fft::fftn(&x, over.clone())?,
            false => fft::rfftn(x.view_as::<T::Real>()?, over.clone())?.view_as()?,
        };
        if let Some(window) = window {
            let gains = upload::<T::Real>(x.stream(), &taper(window, len, T::DTYPE.is_complex())?)?;
            spectrum.moveaxis(axis, -1)?.mul_assign(gains.cast::<T::Spectrum>())?;
        }
        // If the shorter length is even, its Nyquist bin corresponds to two bins of the longer
        // signal.
        let (common, bin) =
            (len.min(num), |x: &Array<T::Spectrum>, k: usize| x.slice_axis(axis, k..=k));
        let (middle, is_split) = (common / 2, common % 2 == 0 && len != num);
        if is_split && num > len {
            bin(&spectrum, middle)?.mul_assign(0.5)?;
        } else if is_split {
            let mirrored =
                bin(&spectrum, if T::DTYPE.is_complex() { len - middle } else { middle })?;
            bin(&spectrum, middle)?.add_assign(&mirrored)?;
        }
        if !T::DTYPE.is_complex() {
            return fft::irfftn(spectrum, over.lens([num]))?.view_as();
        }
        let resized = Array::zeros(x.stream(), with_len(x.shape(), axis, num))?;
        resized
            .slice_axis(axis, num - middle..)?
            .assign(spectrum.slice_axis(axis, len - middle..)?)?;
        resized.slice_axis(axis, ..=middle)?.assign(spectrum.slice_axis(axis, ..=middle)?)?;
        fft::ifftn_into(&resized, over, &resized)?;
        resized.view_as()
    })
}

/// The gain of each bin. In a half spectrum, it is the mean of the gains at the positive and the
/// negative frequency.
fn taper(window: &Window, len: usize, is_whole: bool) -> Result<Vec<f64>> {
    let mut gains = window.values(len, Symmetry::Periodic)?;
    if !matches!(window, Window::Values(_)) {
        gains.rotate_right(len / 2);
    }
    if !is_whole {
        for k in 1..=len / 2 {
            gains[k] = (gains[k] + gains[len - k]) / 2.0;
        }
        gains.truncate(len / 2 + 1);
    }
    Ok(gains)
}

/// The filter of [`decimate`]. By default it is [`cheby1`]'s of order 8, forwards and backwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Decimation {
    is_fir: bool,
    order: Option<usize>,
    zero_phase: bool,
}

impl Default for Decimation {
    fn default() -> Self {
        Self { is_fir: false, order: None, zero_phase: true }
    }
}

impl Decimation {
    /// [`firwin`]'s filter, whose order by default is 20 times the factor.
    #[doc(alias = "ftype")]
    pub fn fir() -> Self {
        Self { is_fir: true, ..Self::default() }
    }

    setters! {
        /// The filter's order.
        #[doc(alias = "n")]
        order(order: usize) = Some(order);
        /// Whether the filter's delay is cancelled, as it is by default.
        zero_phase(is_cancelled: bool) = is_cancelled;
    }
}

/// Keeps every `q`th sample along `axis`, after an anti-aliasing filter.
pub fn decimate<T: Signal>(
    x: impl Operand<T>,
    q: usize,
    axis: impl Int,
    options: Decimation,
) -> Result<Array<T>> {
    named("decimate", || {
        let (x, axis) = with_axis(x, axis)?;
        let len = x.shape()[axis];
        let ratio = Ratio::new(1, q, len)?;
        if options.is_fir {
            let order = options.order.unwrap_or(20 * q);
            let design = || firwin(order.saturating_add(1), &[1.0 / q as f64], Fir::default());
            let taps = remembered(x.stream(), format!("decimate {q} {order}"), design)?;
            let first = if options.zero_phase { order / 2 } else { 0 };
            return polyphase((&x, axis), &taps, ratio, first, len.div_ceil(q));
        }
        let sos = cheby1(options.order.unwrap_or(8), 0.05, Band::Lowpass(0.8 / q as f64))?.sos();
        let filtered = match options.zero_phase {
            true => sosfiltfilt(&sos, &x, axis, Padding::default())?,
            false => sosfilt(&sos, &x, axis)?,
        };
        filtered.slice_axis(axis, Index::from(..).step(q))?.to_contiguous()
    })
}
