//! Spectrograms, and the short-time Fourier transform and its inverse.

#![allow(unsafe_code)]

use cuda_safe::Result;

use super::layout::{from_rows, to_rows, with_len};
use super::segments::{Defaults, Segments};
use super::table::upload;
use super::{Scaling, Spectral, Trend, Window};
use crate::extend::{Header, Table, checked_len, ensure, header, invalid, named};
use crate::fft::{self, Over, Signal};
use crate::{Array, Element, Expr, Function, Operand};

static OVERLAP_ADD_SOURCE: Header = header!("overlap_add.cuh" in "kernels");
// SAFETY: the function checks each index against its table's length, and `hop` is positive. Its
// loop ends, since each round takes an earlier segment.
static OVERLAP_ADD: Function =
    unsafe { Function::from_header(&OVERLAP_ADD_SOURCE, "cuda_array::signal::overlap_add") };

const STFT: Defaults =
    Defaults { window: Window::Hann, overlap_divisor: 2, trend: None, scaling: Scaling::Spectrum };
/// A sample whose windows' squares sum to less than this cannot be recovered.
const LEAST_WEIGHT: f64 = 1e-10;

/// A value for each frequency and time.
#[derive(Debug)]
#[non_exhaustive]
pub struct ShortTime<T: Element> {
    /// The bins' frequencies, in the unit of the sampling rate. They are computed only if they are
    /// used.
    pub frequencies: Expr<f64>,
    /// The times of the segments' middles. They too are computed only if they are used.
    pub times: Expr<f64>,
    /// The values have the signal's shape, with the bins in place of the samples, and then an axis
    /// for the segments. They are a transposed view: a segment's bins are adjacent in memory.
    pub values: Array<T>,
}

impl<T: Element> ShortTime<T> {
    /// `first` is the time of the first segment, in samples.
    fn new(
        segments: &Segments,
        first: f64,
        rows: &Array<T>,
        shape: &[usize],
        axis: usize,
    ) -> Result<Self> {
        let number = Expr::index(rows.stream(), [rows.shape()[1]], 0).cast::<f64>();
        Ok(Self {
            frequencies: segments.frequencies(rows.stream()),
            times: (number * segments.hop as f64 + first) / segments.fs,
            values: from_rows(rows, shape, axis)?,
        })
    }
}

/// The power spectrum of each segment. For amplitudes or phases, take `abs` or `angle` of [`stft`].
///
/// ```
/// use cuda_array::signal::{Spectral, spectrogram};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = cuda_array::Array::<f32>::arange(&gpu, 0.0, 1024.0, 1.0)?.sin();
/// let found = spectrogram(x, Spectral::default().noverlap(0))?;
/// assert_eq!(found.values.shape(), [129, 4]);
/// assert_eq!(found.times.to_vec()?, [128.0, 384.0, 640.0, 896.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
pub fn spectrogram<T: Signal>(x: impl Operand<T>, options: Spectral) -> Result<ShortTime<T::Real>> {
    named("spectrogram", || {
        let x = Expr::of(x).into_array()?;
        let (window, trend) = (Window::Tukey(0.25), Some(Trend::Constant));
        let defaults = Defaults { window, overlap_divisor: 8, trend, scaling: Scaling::Density };
        let axis = options.axis_among(x.ndim())?;
        let segments = options.segments::<T>(defaults, x.shape()[axis])?;
        let powers = segments.powers(&to_rows(&x, axis)?)?;
        ShortTime::new(&segments, segments.len as f64 / 2.0, &powers, x.shape(), axis)
    })
}

/// The short-time Fourier transform: the complex spectrum of each segment.
pub fn stft<T: Signal>(x: impl Operand<T>, options: Spectral) -> Result<ShortTime<T::Spectrum>> {
    named("stft", || {
        let x = Expr::of(x).into_array()?;
        let axis = options.axis_among(x.ndim())?;
        let (len, mut rows) = (x.shape()[axis], to_rows(&x, axis)?);
        let segments = options.segments::<T>(STFT, len)?;
        let edge = options.boundary.map_or(0, |_| segments.len / 2);
        let past_first = len + 2 * edge - segments.len;
        let total = segments.len
            + if options.padded { past_first.next_multiple_of(segments.hop) } else { past_first };
        if total > len {
            let extended = Array::zeros(x.stream(), [rows.shape()[0], total])?;
            extended.slice_axis(1, edge..edge + len)?.assign(&rows)?;
            if let Some(extension) = options.boundary {
                let [before, after] = extension.ends(&rows, 1, edge)?;
                extended.slice_axis(1, ..edge)?.assign(before)?;
                extended.slice_axis(1, edge + len..len + 2 * edge)?.assign(after)?;
            }
            rows = extended;
        }
        let first = options.boundary.map_or(segments.len as f64 / 2.0, |_| 0.0);
        ShortTime::new(&segments, first, &segments.spectra(&rows, 1.0)?, x.shape(), axis)
    })
}

/// The inverse of [`stft`] with the same options: the signal whose transform is nearest to
/// `spectra`. It is longer than the original where that was padded.
///
/// The last axis of `spectra` has the segments. `T` is the signal's type. If it is real, the
/// spectra are taken to be one-sided, unless the options say otherwise. Without `nperseg`, the
/// length of a segment follows from the number of bins.
///
/// ```
/// use cuda_array::signal::{Spectral, istft, stft};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = cuda_array::Array::<f32>::arange(&gpu, 0.0, 1024.0, 1.0)?.sin().eval()?;
/// let again = istft::<f32>(stft(&x, Spectral::default())?.values, Spectral::default())?;
/// assert!((again - x).abs().max(..).item()? < 1e-5);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// Besides the module's errors, if the windows leave some samples with no weight.
pub fn istft<T: Signal>(spectra: impl Operand<T::Spectrum>, options: Spectral) -> Result<Array<T>> {
    named("istft", || {
        let spectra = Expr::of(spectra).into_array()?;
        let (stream, all) = (spectra.stream(), spectra.shape());
        let (&count, shape) = all
            .split_last()
            .filter(|(count, shape)| **count > 0 && !shape.is_empty())
            .ok_or_else(|| invalid!("shape {all:?} does not have both bins and segments"))?;
        let axis = options.axis_among(shape.len())?;
        let (bins, is_onesided) = (shape[axis], options.return_onesided && !T::DTYPE.is_complex());
        let natural = if is_onesided { 2 * bins.saturating_sub(1) } else { bins };
        let len = options.given_len().unwrap_or(natural);
        let nfft =
            options.nfft.unwrap_or(if is_onesided && len == natural + 1 { len } else { natural });
        let segments = options.clone().nperseg(len).nfft(nfft).segments::<T>(STFT, usize::MAX)?;
        let (window, hop) = (segments.window(1.0, len)?, segments.hop);
        let weight = |phase: usize| window[phase..].iter().step_by(hop).map(|x| x * x).sum::<f64>();
        ensure!(
            (0..hop).all(|phase| weight(phase) > LEAST_WEIGHT),
            "the window with noverlap {} leaves some samples with no weight",
            len - hop
        );

        let (by_segment, over) = (spectra.moveaxis(axis, -1)?, Over::axes(-1).lens([nfft]));
        let frames: Array<T> = match is_onesided {
            true => fft::irfftn(by_segment, over)?.view_as()?,
            false => fft::ifftn(by_segment, over)?.cast().into_array()?,
        };
        let edge = options.boundary.map_or(0, |_| len / 2);
        let result = [checked_len(&with_len(shape, axis, 1))?, len + (count - 1) * hop - 2 * edge];
        let (row, time) =
            (Expr::index(stream, result, 0), Expr::index(stream, result, 1) + edge as i64);
        let (frames, window) =
            (Table::new(frames.ravel()?), Table::new(upload::<T::Real>(stream, &window)?));
        let sizes = [count, nfft, hop].map(|size| size as i64);
        let joined = OVERLAP_ADD
            .call::<T>(&[&row, &time, &frames, &window, &sizes[0], &sizes[1], &sizes[2]]);
        from_rows(&(joined * segments.norm).eval()?, shape, axis)
    })
}
