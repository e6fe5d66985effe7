//! The design of FIR filters, which have no feedback.

use std::f64::consts::PI;

use cuda_safe::Result;

use super::design::check_rate;
use super::windows::sinc;
use super::{Symmetry, Window, setters};
use crate::extend::{ensure, named};

/// The options of [`firwin`]. A [`Window`] converts to these.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Fir {
    window: Window,
    pass_zero: bool,
    scale: bool,
    fs: f64,
}

impl Default for Fir {
    fn default() -> Self {
        Window::Hamming.into()
    }
}

impl From<Window> for Fir {
    fn from(window: Window) -> Self {
        Self { window, pass_zero: true, scale: true, fs: 2.0 }
    }
}

impl Fir {
    setters! {
        /// [`Window::Hamming`] by default.
        window(window: Window) = window;
        /// Whether the band from 0 to the first cutoff passes, as it does by default.
        pass_zero(passes: bool) = passes;
        /// Whether the gain in the first pass band is made exactly 1, as it is by default.
        scale(is_scaled: bool) = is_scaled;
        /// The sampling rate, in the unit of the cutoffs: 2 by default.
        fs(rate: f64) = rate;
    }
}

/// The taps of a linear-phase filter, by the window method. `cutoffs` must be ascending, and
/// separate alternate pass and stop bands. The gain at a cutoff is a half.
///
/// ```
/// use cuda_array::signal::{Fir, firwin};
/// let bandpass = firwin(101, &[300.0, 3400.0], Fir::default().pass_zero(false).fs(16_000.0))?;
/// assert!(bandpass.iter().sum::<f64>().abs() < 0.01);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// If the cutoffs do not rise between 0 and half the sampling rate, or an even number of taps is to
/// pass that frequency.
pub fn firwin(numtaps: usize, cutoffs: &[f64], options: impl Into<Fir>) -> Result<Vec<f64>> {
    let Fir { window, pass_zero, scale, fs } = options.into();
    named("firwin", || {
        check_rate(fs)?;
        let nyquist = fs / 2.0;
        let edges = Vec::from_iter(
            [&[0.0], cutoffs, &[nyquist]].concat().iter().map(|edge| edge / nyquist),
        );
        ensure!(
            !cutoffs.is_empty() && edges.is_sorted_by(|a, b| a < b),
            "the cutoffs {cutoffs:?} do not rise between 0 and {nyquist}"
        );
        let bands = edges[usize::from(!pass_zero)..].as_chunks::<2>().0;
        ensure!(numtaps > 0, "numtaps is 0");
        ensure!(
            numtaps % 2 == 1 || bands.iter().all(|band| band[1] < 1.0),
            "numtaps is {numtaps}, but an even number of taps cannot pass half the sampling rate"
        );
        let centre = match bands[0] {
            [0.0, _] => 0.0,
            [_, 1.0] => 1.0,
            [low, high] => (low + high) / 2.0,
        };
        let (mut taps, mut gain) = (window.values(numtaps, Symmetry::Symmetric)?, 0.0);
        for (i, tap) in taps.iter_mut().enumerate() {
            let time = i as f64 - (numtaps - 1) as f64 / 2.0;
            let below = |edge: f64| edge * sinc(edge * time);
            *tap *= bands.iter().map(|&[low, high]| below(high) - below(low)).sum::<f64>();
            gain += *tap * (PI * time * centre).cos();
        }
        if scale {
            ensure!(gain != 0.0, "the window leaves {numtaps} taps no gain to scale");
            taps.iter_mut().for_each(|tap| *tap /= gain);
        }
        Ok(taps)
    })
}
