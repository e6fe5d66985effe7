//! A filter's frequency response and steady state, computed on the host.

use std::f64::consts::PI;

use cuda_safe::Result;

use super::recursion::Section;
use crate::Complex;
use crate::extend::{ensure, host, named};

/// The frequencies at which [`freqz`] evaluates, in radians per sample: SciPy's `worN` and `whole`.
/// A count converts to [`Half`](Self::Half).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[doc(alias = "worN")]
pub enum Frequencies<'a> {
    /// This many frequencies, evenly spaced from 0 to just below π.
    Half(usize),
    /// This many frequencies, evenly spaced from 0 to just below 2π.
    Whole(usize),
    /// The given frequencies.
    At(&'a [f64]),
}

impl From<usize> for Frequencies<'_> {
    fn from(count: usize) -> Self {
        Self::Half(count)
    }
}

/// The frequencies, and at each the complex gain of the filter with the numerator `b` and the
/// denominator `a`.
///
/// ```
/// let (_, gains) = cuda_array::signal::freqz(&[0.5, 0.5], &[1.0], 2)?;
/// assert!((gains[1].norm() - 0.5f64.sqrt()).abs() < 1e-15);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// If `b` or `a` is empty.
pub fn freqz<'a>(
    b: &[f64],
    a: &[f64],
    frequencies: impl Into<Frequencies<'a>>,
) -> Result<(Vec<f64>, Vec<Complex<f64>>)> {
    named("freqz", || {
        ensure!(
            !b.is_empty() && !a.is_empty(),
            "b has {} coefficients and a has {}",
            b.len(),
            a.len()
        );
        let even = |count: usize, end: f64| -> Result<Vec<f64>> {
            let mut all = host::room_for(count)?;
            all.extend((0..count).map(|k| end * k as f64 / count as f64));
            Ok(all)
        };
        let frequencies = match frequencies.into() {
            Frequencies::Half(count) => even(count, PI)?,
            Frequencies::Whole(count) => even(count, 2.0 * PI)?,
            Frequencies::At(given) => given.to_vec(),
        };
        let mut gains = host::room_for(frequencies.len())?;
        gains.extend(frequencies.iter().map(|&frequency| {
            let delay = Complex::cis(-frequency);
            let at =
                |terms: &[f64]| terms.iter().rfold(Complex::ZERO, |sum, term| sum * delay + term);
            at(b).fdiv(at(a))
        }));
        Ok((frequencies, gains))
    })
}

/// The state that [`lfilter`](super::lfilter) settles in under a constant input of 1. Multiply it
/// by a signal's first sample to start the filter without a transient.
///
/// # Errors
/// If the coefficients are invalid, or if `a` sums to 0, so that the filter never settles.
pub fn lfilter_zi(b: &[f64], a: &[f64]) -> Result<Vec<f64>> {
    named("lfilter_zi", || steady_state(&[Section::new(b, a)?]))
}

/// As [`lfilter_zi`], for each section of [`sosfilt`](super::sosfilt).
///
/// # Errors
/// As for `lfilter_zi`.
pub fn sosfilt_zi(sos: &[[f64; 6]]) -> Result<Vec<[f64; 2]>> {
    named("sosfilt_zi", || Ok(steady_state(&Section::cascade(sos)?)?.as_chunks().0.to_vec()))
}

/// The states of all the sections, one after another.
pub(super) fn steady_state(sections: &[Section]) -> Result<Vec<f64>> {
    let (mut states, mut input) = (Vec::new(), 1.0);
    for Section { b, a } in sections {
        ensure!(
            exact_sum(a) != 0.0,
            "the coefficients a sum to 0, so the filter has no steady state"
        );
        let output = input * (exact_sum(b) / exact_sum(a));
        let (first, mut state) = (states.len(), 0.0);
        for (b, a) in b.iter().zip(a).skip(1).rev() {
            state += b * input - a * output;
            states.push(state);
        }
        states[first..].reverse();
        input = output;
    }
    Ok(states)
}

/// Neumaier's compensated sum. A narrow filter's coefficients cancel in all but their last digits.
fn exact_sum(terms: &[f64]) -> f64 {
    let (sum, lost) = terms.iter().fold((0.0f64, 0.0), |(sum, lost), &term| {
        let (large, small) = if sum.abs() >= term.abs() { (sum, term) } else { (term, sum) };
        (sum + term, lost + (large - (sum + term) + small))
    });
    sum + lost
}
