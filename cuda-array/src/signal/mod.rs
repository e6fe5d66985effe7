//! Filters, spectra and resampling, with the names and results of `scipy.signal`.
//!
//! ```
//! use cuda_array::signal::{self, Band, Spectral};
//! use cuda_array::{Array, Stream};
//!
//! let gpu = Stream::on_device(0)?;
//! let time = Array::<f32>::arange(&gpu, 0.0, 2048.0, 1.0)? / 1024.0;
//! let tone = |hertz: f32| (&time * (hertz * std::f32::consts::TAU)).sin();
//! let x = tone(40.0) + tone(300.0) * 5.0;
//!
//! let lowpass = signal::butter(8, Band::Lowpass(100.0).at_rate(1024.0))?.sos();
//! let quiet = signal::sosfilt(&lowpass, x, -1)?;
//! let power = signal::welch(&quiet, Spectral::default().fs(1024.0))?;
//! let strongest = power.values.argmax(0).item()?;
//! assert_eq!(power.frequencies.to_vec()?[strongest as usize], 40.0);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! A signal is any view or expression of `f32`, `f64` or [`Complex`](crate::Complex) of those, and
//! the result keeps its precision. Filters and windows are designed on the host in `f64`, and are
//! passed as slices.
//!
//! A result is a new array. If it comes from transforms along an axis other than the last, it is a
//! transposed view of a new array.
//!
//! # Errors
//! A function fails if an axis, a length, a cutoff, a window, an overlap or a coefficient is out of
//! range, and the error names that argument. It also fails if memory runs out, or if a transform
//! [needs cuFFT](crate::fft#errors) and that is missing.

mod circular;
mod convolution;
mod design;
mod extension;
mod filters;
mod fir;
mod layout;
mod peak_distance;
mod peaks;
mod polyphase;
mod recursion;
mod resampling;
mod response;
mod savgol;
mod scan;
mod segments;
mod short_time;
mod spectral;
mod table;
mod trend;
mod windows;
mod zero_phase;

pub use self::circular::{fft_filter, hilbert};
pub use self::convolution::{Method, convolve, convolve2d, correlate, fftconvolve, oaconvolve};
pub use self::design::{Band, Design, butter, cheby1};
pub use self::extension::Extension;
pub use self::filters::{lfilter, lfilter_with_state, medfilt, sosfilt, sosfilt_with_state};
pub use self::fir::{Fir, firwin};
pub use self::peaks::{PeakOptions, Peaks, Prominences, Widths, find_peaks};
pub use self::resampling::{Decimation, decimate, resample, resample_poly, upfirdn};
pub use self::response::{Frequencies, freqz, lfilter_zi, sosfilt_zi};
pub use self::savgol::{Savgol, savgol_filter};
pub use self::segments::{Average, Scaling, Spectral};
pub use self::short_time::{ShortTime, istft, spectrogram, stft};
pub use self::spectral::{Spectrum, csd, periodogram, welch};
pub use self::trend::{Trend, detrend, detrend_between};
pub use self::windows::{Symmetry, Window, get_window};
pub use self::zero_phase::{Padding, filtfilt, sosfiltfilt};

/// Defines the setters of an options struct: a line for each, with its docs, its parameter and the
/// value of the field of its name.
macro_rules! setters {
    ($($(#[$doc:meta])+ $name:ident($value:ident: $type:ty) = $new:expr;)+) => {$(
        $(#[$doc])+
        pub fn $name(mut self, $value: $type) -> Self {
            self.$name = $new;
            self
        }
    )+};
}
use setters;
