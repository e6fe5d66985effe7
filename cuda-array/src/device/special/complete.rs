//! The beta function on the CPU, and the parts of Stirling's formula. `special.cuh` has the same
//! methods, and explains them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI};

use pxfm::{f_cospi, f_digamma, f_sinpi, f_tgamma};

pub(super) const NORMAL_PEAK: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;
const STIRLING: f64 = 10.0;

fn bernoulli_slope(u: f64, v: f64) -> f64 {
    const BERNOULLI: [f64; 8] =
        [1. / 6., -1. / 30., 1. / 42., -1. / 30., 5. / 66., -691. / 2730., 7. / 6., -3617. / 510.];
    let terms = BERNOULLI
        .iter()
        .enumerate()
        .rev()
        .map(|(k, number)| number / ((2 * k + 2) * (2 * k + 1)) as f64);
    terms
        .fold((0.0, 0.0), |(value, slope), term| (value * v + term, slope * u + (value * v + term)))
        .1
}

/// The remainder of log Γ(z) after Stirling's formula.
pub(super) fn stirling_rest(z: f64) -> f64 {
    bernoulli_slope(1.0 / (z * z), 0.0) / z
}

/// z^z exp(-z) / Γ(z + 1).
pub(super) fn peak(z: f64) -> f64 {
    match z >= STIRLING {
        true => (-stirling_rest(z)).exp() * NORMAL_PEAK / z.sqrt(),
        false => {
            z.powf(z) * (-z).exp() / (f_tgamma(if z < 1.0 { z + 1.0 } else { z }) * z.max(1.0))
        }
    }
}

/// log Γ(z + step) - log Γ(z), for a step of at most 1.
pub(super) fn log_rise(mut z: f64, step: f64) -> f64 {
    let mut sum = 0.0;
    while z < STIRLING {
        (sum, z) = (sum - (step / z).ln_1p(), z + 1.0);
    }
    let (u, v) = (1.0 / (z + step), 1.0 / z);
    let rests = bernoulli_slope(v * v, 0.0) * v * v - bernoulli_slope(u * u, v * v) * (u + v) * v;
    sum + ((z + step - 0.5) * (step * v).ln_1p() - step) + step * (z.ln() + rests)
}

fn log_of_positive(x: f64, y: f64) -> f64 {
    let (a, b, sum) = (x.min(y), x.max(y), x + y);
    match () {
        _ if a.is_infinite() => f64::NAN,
        _ if b.is_infinite() => f64::NEG_INFINITY,
        _ if a == 1.0 || b == 1.0 => 0.0 - (a * b).ln(),
        _ if sum.is_infinite() => -a * (b / a).ln_1p() - b * (a / b).ln_1p(),
        _ => {
            let log_share = if (a / sum).is_normal() { (a / sum).ln() } else { a.ln() - sum.ln() };
            (peak(sum) / peak(b) / peak(a)).ln() - a.ln() + a * log_share
                - (b - 1.0) * (a / b).ln_1p()
        }
    }
}

/// The beta function as `(factor, exponent)`, meaning `factor * exp(exponent)`.
fn scaled(x: f64, y: f64) -> (f64, f64) {
    let is_whole = |z: f64| z == z.floor();
    if let Some((_, other)) =
        [(x, y), (y, x)].into_iter().find(|&(pole, _)| pole <= 0.0 && is_whole(pole))
    {
        let (rest, sign) = (1.0 - x - y, if (other % 2.0).abs() == 1.0 { -1.0 } else { 1.0 });
        return match is_whole(other) && rest > 0.0 && rest.is_finite() {
            true => (sign, if other > 0.0 { log_of_positive(rest, other) } else { f64::INFINITY }),
            false => (1.0, f64::INFINITY),
        };
    }
    let (a, b, sum) = (x.min(y), x.max(y), x + y);
    let sine = if is_whole(sum) { 0.0 } else { f_sinpi(sum) + PI * (b - (sum - a)) * f_cospi(sum) };
    match () {
        _ if x.is_nan() || y.is_nan() => (1.0, f64::NAN),
        _ if a > 0.0 => (1.0, log_of_positive(a, b)),
        _ if b.is_infinite() => (f_sinpi(a), f64::INFINITY),
        _ if sum > 0.0 => (PI / f_sinpi(a), -b.ln() - log_of_positive(1.0 - a, sum)),
        _ if b > 0.0 => (sine / f_sinpi(a), log_of_positive(1.0 - sum, b)),
        _ => (
            PI * sine / f_sinpi(a) / (f_sinpi(b) * (1.0 - sum)),
            -log_of_positive(1.0 - a, 1.0 - b),
        ),
    }
}

pub(super) fn beta(x: f64, y: f64) -> f64 {
    let (a, b, sum, are_positive) = (x.min(y), x.max(y), x + y, x > 0.0 && y > 0.0);
    match scaled(x, y) {
        _ if (x == 1.0 || y == 1.0) && x * y != 0.0 && (x * y).is_finite() => 1.0 / (x * y),
        _ if are_positive && b < 1e-20 => 1.0 / a + 1.0 / b,
        _ if are_positive && sum < 171.0 => {
            f_tgamma(b) / f_tgamma(sum) * (1.0 - (a - (sum - b)) * f_digamma(sum)) * f_tgamma(a)
        }
        (factor, exponent) => factor * exponent.exp(),
    }
}

pub(super) fn log_beta(x: f64, y: f64) -> f64 {
    let (factor, exponent) = scaled(x, y);
    factor.abs().ln() + exponent
}
