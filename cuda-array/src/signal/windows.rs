//! Window functions, on the host.

use std::f64::consts::{PI, TAU};

use cuda_safe::Result;

use crate::extend::{ensure, host, named};

/// The shape of a window, with SciPy's name and parameters.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Window {
    /// All ones.
    Boxcar,
    /// A triangle that does not reach 0.
    Triang,
    /// A triangle that ends in 0.
    Bartlett,
    /// A raised cosine that ends in 0.
    #[doc(alias = "hanning")]
    Hann,
    /// A raised cosine that ends in 0.08.
    Hamming,
    /// Three cosine terms.
    Blackman,
    /// Four cosine terms, with side lobes 92 dB down.
    BlackmanHarris,
    /// Nuttall's four cosine terms with the lowest side lobes.
    Nuttall,
    /// Five cosine terms with a flat main lobe, for measuring amplitudes.
    Flattop,
    /// The convolution of two half periods of a cosine.
    Bohman,
    /// A cubic B-spline.
    Parzen,
    /// A mix of [`Bartlett`](Self::Bartlett) and [`Hann`](Self::Hann).
    Barthann,
    /// Half a period of a sine.
    Cosine,
    /// The main lobe of a sinc.
    Lanczos,
    /// Flat, with cosine tapers over this fraction of its length.
    Tukey(f64),
    /// Kaiser's window, which narrows as this `beta` grows.
    Kaiser(f64),
    /// A Gaussian with this standard deviation, in samples.
    Gaussian(f64),
    /// An exponential decay from the middle, by a factor of e in this many samples.
    Exponential(f64),
    /// A sum of cosines with these weights, centred on the middle.
    GeneralCosine(Vec<f64>),
    /// The given values, which also set the length.
    Values(Vec<f64>),
}

/// What a window is for: SciPy's `fftbins`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symmetry {
    /// For spectra: the symmetric window of one more point, without its last.
    #[doc(alias = "fftbins")]
    Periodic,
    /// For filter design.
    Symmetric,
}

/// The `len` values of a window.
///
/// ```
/// use cuda_array::signal::{Symmetry, Window, get_window};
/// assert_eq!(get_window(&Window::Bartlett, 4, Symmetry::Periodic)?, [0.0, 0.5, 1.0, 0.5]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// If a parameter is not finite, a width is not positive, or given values have another length.
pub fn get_window(window: &Window, len: usize, symmetry: Symmetry) -> Result<Vec<f64>> {
    named("get_window", || window.values(len, symmetry))
}

impl Window {
    pub(super) fn values(&self, len: usize, symmetry: Symmetry) -> Result<Vec<f64>> {
        self.check(len)?;
        let mut values = host::filled(1.0, len)?;
        if let Self::Values(given) = self {
            values.copy_from_slice(given);
        } else if len > 1 && *self != Self::Boxcar {
            let last = if symmetry == Symmetry::Periodic { len } else { len - 1 };
            for i in 0..len {
                values[i] =
                    if 2 * i <= last { self.at(i as f64, last as f64) } else { values[last - i] };
            }
        }
        Ok(values)
    }

    fn check(&self, len: usize) -> Result<()> {
        match self {
            Self::Tukey(x) | Self::Kaiser(x) => {
                ensure!(x.is_finite(), "the window {self:?} is not finite")
            }
            Self::Gaussian(width) | Self::Exponential(width) => {
                ensure!(*width > 0.0, "the width of the window {self:?} is not positive");
            }
            Self::GeneralCosine(numbers) | Self::Values(numbers) => {
                ensure!(
                    numbers.iter().all(|x| x.is_finite()),
                    "a number of the window is not finite"
                );
            }
            _ => {}
        }
        if let Self::Values(given) = self {
            ensure!(given.len() == len, "the window has {} values, and not {len}", given.len());
        }
        Ok(())
    }

    /// Point `i`, in the first half, of the symmetric window whose points are `0..=last`.
    fn at(&self, i: f64, last: f64) -> f64 {
        // `apart` is the distance from the middle in samples. `rise` goes from 0 at the end to 1 in
        // the middle.
        let (apart, rise) = (last / 2.0 - i, 2.0 * i / last);
        let out = 1.0 - rise;
        let cosines = |weights: &[f64]| {
            weights
                .iter()
                .zip(0..)
                .map(|(weight, k)| weight * (PI * out * f64::from(k)).cos())
                .sum()
        };
        let hann = |rise: f64| (PI / 2.0 * rise).sin().powi(2);
        match self {
            Self::Boxcar | Self::Values(_) => 1.0,
            Self::Triang => 1.0 - apart / ((last / 2.0).floor() + 1.0),
            Self::Bartlett => rise,
            Self::Hann => hann(rise),
            Self::Hamming => cosines(&[0.54, 0.46]),
            Self::Blackman => hann(rise) * (0.36 + 0.64 * hann(rise)),
            Self::BlackmanHarris => cosines(&[0.35875, 0.48829, 0.14128, 0.01168]),
            Self::Nuttall => cosines(&[0.3635819, 0.4891775, 0.1365995, 0.0106411]),
            Self::Flattop => {
                cosines(&[0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368])
            }
            Self::Bohman => (PI * rise).sin() / PI - rise * (PI * rise).cos(),
            Self::Parzen => match 2.0 * apart / (last + 1.0) {
                x if x <= 0.5 => 1.0 - 6.0 * x * x * (1.0 - x),
                x => 2.0 * (1.0 - x).powi(3),
            },
            Self::Barthann => 0.24 * rise + 0.76 * hann(rise),
            Self::Cosine => (PI * (i + 0.5) / (last + 1.0)).sin(),
            Self::Lanczos => sinc(out),
            &Self::Tukey(share) if rise < share => hann(rise / share.min(1.0)),
            Self::Tukey(_) => 1.0,
            Self::Kaiser(beta) => {
                let (beta, root) = (beta.abs(), (rise * (2.0 - rise)).sqrt());
                i0e(beta * root) / i0e(beta) * (-beta * out * out / (1.0 + root)).exp()
            }
            Self::Gaussian(sigma) => (-0.5 * (apart / sigma).powi(2)).exp(),
            Self::Exponential(tau) => (-apart / tau).exp(),
            Self::GeneralCosine(weights) => cosines(weights),
        }
    }
}

/// `sin(πx) / (πx)`.
pub(super) fn sinc(x: f64) -> f64 {
    if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) }
}

/// `exp(-x) I₀(x)` for `x ≥ 0`: the power series, or the asymptotic one where that reaches full
/// precision.
fn i0e(x: f64) -> f64 {
    let series = |ratio: &dyn Fn(f64) -> f64| {
        let (mut sum, mut term, mut k) = (1.0, 1.0, 1.0);
        while term > sum * f64::EPSILON / 4.0 {
            term *= ratio(k);
            (sum, k) = (sum + term, k + 1.0);
        }
        sum
    };
    match x < 25.0 {
        true => series(&|k| (x / (2.0 * k)).powi(2)) * (-x).exp(),
        false => series(&|k| (2.0 * k - 1.0).powi(2) / (8.0 * k) / x) / (TAU.sqrt() * x.sqrt()),
    }
}
