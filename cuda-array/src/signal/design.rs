//! The design of recursive filters: an analogue lowpass, moved to its band, and then the bilinear
//! transform.

use std::f64::consts::{LN_10, PI};

use cuda_safe::Result;

use crate::extend::{ensure, named};

type Complex = crate::Complex<f64>;

/// Far past any order that double precision can carry out.
const MAX_ORDER: usize = 1000;

/// The frequencies that a filter passes: SciPy's `btype` and `Wn`. Cutoffs are fractions of half
/// the sampling rate. To give them in other units, use [`at_rate`](Self::at_rate).
#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(alias = "btype", alias = "Wn")]
pub enum Band {
    /// Frequencies below the cutoff.
    Lowpass(f64),
    /// Frequencies above the cutoff.
    Highpass(f64),
    /// Frequencies between the two cutoffs. The filter has twice the order that is asked for.
    Bandpass(f64, f64),
    /// Frequencies outside the two cutoffs. The filter has twice the order that is asked for.
    Bandstop(f64, f64),
}

impl Band {
    /// Converts cutoffs that are given in the unit of the sampling rate `fs`.
    #[doc(alias = "fs")]
    #[must_use]
    pub fn at_rate(self, fs: f64) -> Self {
        self.map(|cutoff| 2.0 * cutoff / fs)
    }

    fn map(self, change: impl Fn(f64) -> f64) -> Self {
        match self {
            Self::Lowpass(cutoff) => Self::Lowpass(change(cutoff)),
            Self::Highpass(cutoff) => Self::Highpass(change(cutoff)),
            Self::Bandpass(low, high) => Self::Bandpass(change(low), change(high)),
            Self::Bandstop(low, high) => Self::Bandstop(change(low), change(high)),
        }
    }

    fn is_valid(self) -> bool {
        match self {
            Self::Lowpass(cutoff) | Self::Highpass(cutoff) => 0.0 < cutoff && cutoff < 1.0,
            Self::Bandpass(low, high) | Self::Bandstop(low, high) => {
                0.0 < low && low < high && high < 1.0
            }
        }
    }
}

pub(super) fn check_rate(fs: f64) -> Result<()> {
    ensure!(fs > 0.0 && fs.is_finite(), "the sampling rate fs is {fs}, and not a positive number");
    Ok(())
}

/// A digital recursive (IIR) filter. Its methods give the three forms of SciPy's `output`.
#[derive(Clone, Debug, PartialEq)]
pub struct Design {
    /// The zeros are all real, or all copies of one conjugate pair.
    zeros: Vec<Complex>,
    poles: Vec<Complex>,
    gain: f64,
}

/// Butterworth's filter, whose pass band is as flat as can be. Its gain at a cutoff is `1/√2`.
///
/// ```
/// use cuda_array::signal::{Band, butter};
/// let (b, a) = butter(1, Band::Lowpass(0.5))?.ba();
/// assert!((b[0] - 0.5).abs() < 1e-15 && a[1].abs() < 1e-15);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// If the order is not from 1 to 1,000, the cutoffs do not rise between 0 and half the sampling
/// rate, or the gain underflows.
pub fn butter(order: usize, band: Band) -> Result<Design> {
    named("butter", || Design::from_ellipse(order, [1.0, 1.0], 1.0, band))
}

/// Chebyshev's filter of type I, whose gain ripples by `ripple` decibels in the pass band, and
/// falls below that at a cutoff.
///
/// # Errors
/// As for [`butter`], or if the ripple is not positive.
pub fn cheby1(order: usize, ripple: f64, band: Band) -> Result<Design> {
    named("cheby1", || {
        let epsilon = (ripple * LN_10 / 10.0).exp_m1().sqrt();
        ensure!(epsilon > 0.0 && epsilon.is_finite(), "a ripple of {ripple} dB is out of range");
        let spread = epsilon.recip().asinh() / order as f64;
        let gain_at_0 = if order % 2 == 1 { 1.0 } else { epsilon.hypot(1.0).recip() };
        Design::from_ellipse(order, [spread.sinh(), spread.cosh()], gain_at_0, band)
    })
}

impl Design {
    /// The digital filter from an analogue lowpass whose poles lie evenly on the left half of an
    /// ellipse with these semi-axes.
    fn from_ellipse(
        order: usize,
        [real, imag]: [f64; 2],
        gain_at_0: f64,
        band: Band,
    ) -> Result<Self> {
        ensure!((1..=MAX_ORDER).contains(&order), "the order {order} is not from 1 to {MAX_ORDER}");
        ensure!(
            band.is_valid(),
            "the cutoffs of {band:?} do not rise between 0 and 1, which is half the sampling rate"
        );
        let one = Complex::ONE;
        let to_digital = |s: Complex| (one + s) / (one - s);
        let mut design = Self { zeros: Vec::new(), poles: Vec::new(), gain: 0.0 };
        let mut gain = one * gain_at_0;
        for k in 0..order {
            let angle = PI * ((2 * k + 1) as f64 - order as f64) / (2 * order) as f64;
            let pole = -Complex::new(real * angle.cos(), imag * angle.sin());
            // The two roots of `s² - 2 half s + product`.
            let pair = |half: Complex, product: f64| {
                let root = (half * half - product).sqrt();
                vec![half + root, half - root]
            };
            // What the factor `-pole / (s - pole)` becomes: zeros, analogue poles and a constant.
            let (zeros, poles, constant) = match band.map(|cutoff| (PI / 2.0 * cutoff).tan()) {
                Band::Lowpass(cutoff) => (vec![-one], vec![pole * cutoff], -pole * cutoff),
                Band::Highpass(cutoff) => (vec![one], vec![cutoff / pole], one),
                Band::Bandpass(low, high) => (
                    vec![one, -one],
                    pair(pole * (high - low) / 2.0, low * high),
                    pole * (low - high),
                ),
                Band::Bandstop(low, high) => {
                    let notch = to_digital(Complex::I * (low * high).sqrt());
                    let poles = pair((high - low) / 2.0 / pole, low * high);
                    (vec![notch, notch.conj()], poles, one + low * high)
                }
            };
            gain *= poles.iter().fold(constant, |factor, pole| factor / (one - pole));
            design.zeros.extend(zeros);
            design.poles.extend(poles.into_iter().map(to_digital));
        }
        ensure!(
            gain.re.is_normal(),
            "the gain of order {order} for {band:?} is out of the range of f64"
        );
        Ok(Self { gain: gain.re, ..design })
    }

    /// The zeros, the poles and the gain.
    pub fn zpk(&self) -> (&[Complex], &[Complex], f64) {
        (&self.zeros, &self.poles, self.gain)
    }

    /// The numerator and the denominator, for [`lfilter`](super::lfilter). Rounding them ruins a
    /// narrow filter of a high order. Use [`sos`](Self::sos) for such a filter.
    pub fn ba(&self) -> (Vec<f64>, Vec<f64>) {
        (polynomial(&self.zeros, self.gain), polynomial(&self.poles, 1.0))
    }

    /// Second-order sections `[b0, b1, b2, 1, a1, a2]`, for [`sosfilt`](super::sosfilt). The poles
    /// nearest the unit circle come last, each with the zeros nearest to it, and the first section
    /// has the gain.
    #[doc(alias = "zpk2sos")]
    pub fn sos(&self) -> Vec<[f64; 6]> {
        let [mut zeros, mut poles] = [&self.zeros, &self.poles].map(|roots| {
            // One root stands for each conjugate pair, and one at 0 evens out an odd order.
            let mut upper =
                Vec::from_iter(roots.iter().copied().filter(|root| root.im > 0.0 || is_real(root)));
            upper.extend((roots.len() % 2 == 1).then_some(Complex::ZERO));
            upper.sort_by(|a, b| a.re.total_cmp(&b.re));
            upper
        });
        let mut sections = Vec::new();
        while !poles.is_empty() {
            let a = take_pair(&mut poles, |pole| (1.0 - pole.norm()).abs());
            let b = take_pair(&mut zeros, |zero| (zero - a[0]).norm());
            let gain = if poles.is_empty() { self.gain } else { 1.0 };
            let (b, a) = (polynomial(&b, gain), polynomial(&a, 1.0));
            sections.push([b[0], b[1], b[2], a[0], a[1], a[2]]);
        }
        sections.reverse();
        sections
    }
}

fn is_real(root: &Complex) -> bool {
    root.im == 0.0
}

/// Removes the root with the least `cost`, and returns it with its conjugate. A real root is paired
/// with the next best real root instead.
fn take_pair(roots: &mut Vec<Complex>, cost: impl Fn(Complex) -> f64) -> [Complex; 2] {
    let mut take = |only_real: bool| {
        let allowed = (0..roots.len()).filter(|&i| !only_real || is_real(&roots[i]));
        let best = allowed.min_by(|&i, &j| cost(roots[i]).total_cmp(&cost(roots[j])));
        best.map_or(Complex::ZERO, |best| roots.remove(best))
    };
    let first = take(false);
    [first, if is_real(&first) { take(true) } else { first.conj() }]
}

/// The real polynomial with these roots, from its highest coefficient down.
fn polynomial(roots: &[Complex], highest: f64) -> Vec<f64> {
    let mut terms = vec![Complex::ONE];
    for root in roots {
        terms.push(Complex::ZERO);
        for k in (1..terms.len()).rev() {
            terms[k] = terms[k] - terms[k - 1] * root;
        }
    }
    terms.iter().map(|term| term.re * highest).collect()
}
