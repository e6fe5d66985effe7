//! Cutting a signal into windowed segments, and their spectra.

#![allow(unsafe_code)]

use cuda_safe::{Result, Stream};

use super::design::check_rate;
use super::table::upload;
use super::{Extension, Symmetry, Trend, Window, setters};
use crate::extend::{self, BlockFft, Header, cpp_name, ensure, header, host};
use crate::fft::{self, Over, Signal};
use crate::{Array, Axes, Element, Expr, Index, Int, where_};

static SPECTRA: Header = header!("spectra.cu" in "kernels"; *BlockFft::<f32>::HEADER);

/// The powers of up to `LONGEST_RUN` segments are added up in registers. Runs are shorter if that
/// would leave fewer than `FEWEST_RUNS` of them.
const LONGEST_RUN: usize = 32;
const FEWEST_RUNS: usize = 1 << 14;

/// The unit of a spectrum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scaling {
    /// Power per unit of frequency, so that the integral is the signal's power.
    #[doc(alias = "psd")]
    Density,
    /// Power, so that a sinusoid's peak is its power.
    Spectrum,
}

/// How the segments' spectra are averaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Average {
    /// Their mean.
    Mean,
    /// Their median, corrected for its bias. A few loud segments do not affect it.
    Median,
}

/// The options of the spectral functions. An option that is not set has the default of SciPy's
/// function:
///
/// | | `window` | `noverlap` | `detrend` | `scaling` |
/// |---|---|---|---|---|
/// | [`welch`](super::welch), [`csd`](super::csd) | Hann | a half | constant | density |
/// | [`periodogram`](super::periodogram) | boxcar | | constant | density |
/// | [`spectrogram`](super::spectrogram) | Tukey, 0.25 | an eighth | constant | density |
/// | [`stft`](super::stft), [`istft`](super::istft) | Hann | a half | none | spectrum |
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Spectral {
    pub(super) fs: f64,
    pub(super) window: Option<Window>,
    pub(super) nperseg: Option<usize>,
    pub(super) noverlap: Option<usize>,
    pub(super) nfft: Option<usize>,
    detrend: Option<Option<Trend>>,
    pub(super) return_onesided: bool,
    scaling: Option<Scaling>,
    axis: Axes,
    pub(super) average: Average,
    pub(super) boundary: Option<Extension>,
    pub(super) padded: bool,
}

impl Default for Spectral {
    fn default() -> Self {
        Self {
            fs: 1.0,
            window: None,
            nperseg: None,
            noverlap: None,
            nfft: None,
            detrend: None,
            return_onesided: true,
            scaling: None,
            axis: (-1).into(),
            average: Average::Mean,
            boundary: Some(Extension::Zeros),
            padded: true,
        }
    }
}

impl Spectral {
    setters! {
        /// The sampling rate: 1 by default.
        fs(rate: f64) = rate;
        /// What each segment is multiplied by.
        window(window: Window) = Some(window);
        /// The length of a segment: by default 256, or that of [`Window::Values`]. A shorter signal
        /// is one segment.
        nperseg(len: usize) = Some(len);
        /// How many samples neighbouring segments share.
        noverlap(len: usize) = Some(len);
        /// The length that a segment is padded to with zeros: by default the segment's own length.
        nfft(len: usize) = Some(len);
        /// The trend to subtract from each segment, if any.
        detrend(trend: impl Into<Option<Trend>>) = Some(trend.into());
        /// Whether a real signal gives only the non-negative frequencies, as it does by default.
        return_onesided(is_onesided: bool) = is_onesided;
        /// The unit of the result.
        scaling(scaling: Scaling) = Some(scaling);
        /// The signal's axis: the last by default.
        axis(axis: impl Int) = axis.into();
        /// For `welch` and `csd`: [`Average::Mean`] by default.
        average(average: Average) = average;
        /// For `stft` and `istft`: how the signal is extended by half a segment at each end, if at
        /// all. [`Extension::Zeros`] by default.
        boundary(extension: impl Into<Option<Extension>>) = extension.into();
        /// For `stft`: whether zeros fill out the last segment, as they do by default.
        padded(is_padded: bool) = is_padded;
    }

    pub(super) fn axis_among(&self, rank: usize) -> Result<usize> {
        Ok(extend::axes(self.axis.clone(), rank)?[0])
    }

    /// The length of a segment, if the caller gave one.
    pub(super) fn given_len(&self) -> Option<usize> {
        match &self.window {
            Some(Window::Values(values)) => self.nperseg.or(Some(values.len())),
            _ => self.nperseg,
        }
    }

    /// The segments of a signal of `samples`.
    pub(super) fn segments<T: Signal>(
        &self,
        defaults: Defaults,
        samples: usize,
    ) -> Result<Segments> {
        check_rate(self.fs)?;
        ensure!(samples > 0, "the signal has no samples");
        let (window, len) =
            (self.window.as_ref().unwrap_or(&defaults.window), self.given_len().unwrap_or(256));
        ensure!(len > 0, "nperseg, the length of a segment, is 0");
        ensure!(
            len <= samples || !matches!(window, Window::Values(_)),
            "the window of {len} values is longer than the {samples} samples"
        );
        let len = len.min(samples);
        let (noverlap, nfft) =
            (self.noverlap.unwrap_or(len / defaults.overlap_divisor), self.nfft.unwrap_or(len));
        ensure!(noverlap < len, "noverlap {noverlap} is not below nperseg {len}");
        ensure!(nfft >= len, "nfft {nfft} is below nperseg {len}");
        // Store a flat window as one value, so that a long signal's periodogram need not upload a 1
        // for each sample.
        let is_flat = *window == Window::Boxcar;
        let window = if is_flat { vec![1.0] } else { window.values(len, Symmetry::Periodic)? };
        let repeats = (len / window.len()) as f64;
        let norm = match self.scaling.unwrap_or(defaults.scaling) {
            Scaling::Density => {
                self.fs.sqrt() * (repeats * window.iter().map(|x| x * x).sum::<f64>()).sqrt()
            }
            Scaling::Spectrum => (repeats * window.iter().sum::<f64>()).abs(),
        };
        ensure!(norm.is_normal(), "the window cannot be scaled, since its norm is {norm}");
        let (trend, is_onesided) = (
            self.detrend.unwrap_or(defaults.trend),
            self.return_onesided && !T::DTYPE.is_complex(),
        );
        Ok(Segments {
            len,
            hop: len - noverlap,
            nfft,
            window,
            norm,
            trend,
            is_onesided,
            fs: self.fs,
        })
    }
}

/// A function's defaults for the options that are not set.
pub(super) struct Defaults {
    pub(super) window: Window,
    pub(super) overlap_divisor: usize,
    pub(super) trend: Option<Trend>,
    pub(super) scaling: Scaling,
}

/// Checked options. The methods take rows from `to_rows`, which must be at least one segment long.
pub(super) struct Segments {
    pub(super) len: usize,
    pub(super) hop: usize,
    pub(super) nfft: usize,
    /// A single value stands for a flat window.
    window: Vec<f64>,
    /// What a spectrum is divided by.
    pub(super) norm: f64,
    trend: Option<Trend>,
    pub(super) is_onesided: bool,
    pub(super) fs: f64,
}

impl Segments {
    pub(super) fn count(&self, samples: usize) -> usize {
        (samples - self.len) / self.hop + 1
    }

    fn bins(&self) -> usize {
        if self.is_onesided { self.nfft / 2 + 1 } else { self.nfft }
    }

    pub(super) fn frequencies(&self, stream: &Stream) -> Expr<f64> {
        let (bin, nfft) = (Expr::index(stream, [self.bins()], 0), self.nfft as i64);
        let positive = if self.is_onesided { nfft } else { (nfft + 1) / 2 };
        where_(bin.clone().less(positive), &bin, &bin - nfft).cast::<f64>()
            * (self.fs / nfft as f64)
    }

    /// How many bins of the whole spectrum each bin stands for.
    pub(super) fn multiplicity<T: Element>(&self, stream: &Stream) -> Expr<T> {
        let bin = Expr::index(stream, [self.bins()], 0);
        let mirrored = if self.is_onesided { self.nfft.div_ceil(2) as i64 } else { 0 };
        where_(bin.clone().greater(0) & bin.less(mirrored), 2, 1).cast()
    }

    /// The window times `factor`, and then zeros up to `len`.
    pub(super) fn window(&self, factor: f64, len: usize) -> Result<Vec<f64>> {
        let mut scaled = host::filled(0.0, len)?;
        let values = self.window.iter().cycle().take(self.len);
        scaled.iter_mut().zip(values).for_each(|(scaled, value)| *scaled = value * factor);
        Ok(scaled)
    }

    fn block_fft<T: Signal>(&self) -> Option<BlockFft<T::Real>> {
        BlockFft::new(self.nfft >> u32::from(self.is_onesided))
            .filter(|_| self.nfft.is_power_of_two())
    }

    /// The spectra times `factor`, in the shape `[rows, segments, bins]`.
    pub(super) fn spectra<T: Signal>(
        &self,
        rows: &Array<T>,
        factor: f64,
    ) -> Result<Array<T::Spectrum>> {
        if let Some(fft) = self.block_fft::<T>() {
            return self.in_blocks(fft, rows, factor, 1);
        }
        if rows.is_empty() {
            return Array::zeros(rows.stream(), [0, self.count(rows.shape()[1]), self.bins()]);
        }
        let all = rows.sliding_window_view([1, self.len])?.squeeze(2)?;
        let segments = all.slice_axis(1, Index::from(..).step(self.hop))?;
        let detrended =
            self.trend.map_or_else(|| segments.expr(), |trend| trend.taken_from(&segments, 2));
        let window =
            upload::<T::Real>(rows.stream(), &self.window(factor / self.norm, self.window.len())?)?;
        let (windowed, over) = (detrended * window.cast::<T>(), Over::axes(2).lens([self.nfft]));
        match self.is_onesided {
            true => fft::rfftn(windowed.cast::<T::Real>(), over)?.view_as(),
            false => fft::fftn(windowed, over),
        }
    }

    /// The power in each bin, in the shape `[rows, segments, bins]`.
    pub(super) fn powers<T: Signal>(&self, rows: &Array<T>) -> Result<Array<T::Real>> {
        match self.block_fft::<T>() {
            Some(fft) => self.in_blocks(fft, rows, 1.0, 1),
            None => self.squared(&self.spectra(rows, 1.0)?).eval(),
        }
    }

    /// The mean power over the segments. Each spectrum is scaled down before it is squared, so that
    /// the sum does not overflow.
    pub(super) fn mean_power<T: Signal>(&self, rows: &Array<T>) -> Result<Array<T::Real>> {
        let count = self.count(rows.shape()[1]);
        let factor = (count as f64).sqrt().recip();
        let run =
            (rows.shape()[0].saturating_mul(count) / FEWEST_RUNS).clamp(2, LONGEST_RUN).min(count);
        match self.block_fft::<T>() {
            Some(fft) => self.in_blocks::<T, T::Real>(fft, rows, factor, run)?.sum(1).eval(),
            None => self.squared(&self.spectra(rows, factor)?).sum(1).eval(),
        }
    }

    fn squared<C: Signal>(&self, spectra: &Array<C>) -> Expr<C::Real> {
        (spectra.real().square() + spectra.imag().square())
            * self.multiplicity::<C::Real>(spectra.stream())
    }

    /// Launches `spectra.cu`. A real `U` asks for powers, which are added up over each `run` of
    /// segments.
    fn in_blocks<T: Signal, U: Element<Real = T::Real>>(
        &self,
        fft: BlockFft<T::Real>,
        rows: &Array<T>,
        factor: f64,
        run: usize,
    ) -> Result<Array<U>> {
        if !self.is_onesided && !T::DTYPE.is_complex() {
            return self.in_blocks::<T::Spectrum, U>(fft, &rows.cast().eval()?, factor, run);
        }
        let (stream, count) = (rows.stream(), self.count(rows.shape()[1]));
        // SAFETY: the kernel writes every element.
        let result =
            unsafe { Array::uninit(stream, [rows.shape()[0], count.div_ceil(run), self.bins()]) }?;
        if result.is_empty() {
            return Ok(result);
        }
        let loses_slope = self.trend == Some(Trend::Linear) && self.len > 1;
        let (real, is_power) = (cpp_name(T::Real::DTYPE), !U::DTYPE.is_complex());
        let kernel = SPECTRA.instance(
            "signal::spectra",
            &[&real, &fft.points(), &self.is_onesided, &is_power, &loses_slope],
        );
        let (kernel, roots) = (kernel.load(stream)?, fft.roots(stream)?);
        let window = upload::<T::Real>(stream, &self.window(factor / self.norm, self.nfft)?)?;
        let is_centred = usize::from(self.trend.is_some());
        let mut segments =
            [rows.shape()[0], 0, count, self.hop, self.len, run, is_centred].map(|n| n as isize);
        segments[1] = rows.strides()[0];
        let arguments =
            (rows.pointer(), segments, window.pointer(), roots.pointer(), result.pointer_mut()?);
        // SAFETY: each segment lies inside its row, and the window has the transform's length.
        unsafe { stream.launch(&kernel, fft.launch(result.len() / self.bins())?, arguments) }?;
        Ok(result)
    }
}
