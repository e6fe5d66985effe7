//! The incomplete gamma and beta functions on the CPU. `special.cuh` has the same methods, and
//! explains them.

use super::complete::{NORMAL_PEAK, log_rise, peak, stirling_rest};

const MOST_TERMS: u32 = 400;

/// m - a - a log(m / a), where m = scale x = a + gap.
fn deviance(a: f64, scale: f64, x: f64, gap: f64) -> f64 {
    let (v, ratio) = (gap / a / (2.0 + gap / a), scale / a * x);
    if v.abs() < 1.0 / 3.0 {
        let sum = (1..18).rev().fold(0f64, |sum, k| sum.mul_add(v * v, 2.0 / f64::from(2 * k + 1)));
        return v * (gap - a * v * v * sum);
    }
    gap - a * if ratio.is_normal() { ratio.ln() } else { scale.ln() - a.ln() + x.ln() }
}

fn continued_fraction(start: f64, terms: impl Fn(f64) -> (f64, f64)) -> f64 {
    let (mut value, mut above, mut below) = (start, start, 0.0);
    for (numerator, denominator) in (1..MOST_TERMS).map(f64::from).map(terms) {
        (below, above) =
            (1.0 / numerator.mul_add(below, denominator), denominator + numerator / above);
        value *= above * below;
        if (above * below - 1.0).abs() <= f64::EPSILON {
            break;
        }
    }
    value
}

/// The sum from n = 1 of `ratio(1) … ratio(n) / divisor(n)`.
fn series(ratio: impl Fn(f64) -> f64, divisor: impl Fn(f64) -> f64) -> f64 {
    let (mut sum, mut product) = (0f64, 1.0);
    for n in (1..MOST_TERMS).map(f64::from) {
        product *= ratio(n);
        sum += product / divisor(n);
        if (product / divisor(n)).abs() <= f64::EPSILON / 2.0 * sum.abs() {
            break;
        }
    }
    sum
}

fn is_near_mean(size: f64, deviance: f64) -> bool {
    size >= 30.0 && deviance <= size / 8.0
}

fn near_tail(size: f64, deviance: f64, skew: f64, pq: f64) -> f64 {
    const TERMS: usize = 20;
    let (mut f, mut square) = ([1.0; TERMS], [1.0; TERMS]);
    let (eta, mut edge) = ((2.0 * deviance / size).sqrt(), NORMAL_PEAK / size.sqrt());
    let mut moments = [pxfm::f_erfcx(deviance.sqrt()) / 2.0, edge];
    let (normal, mut sum) = (moments[0], 0.0);
    for k in 1..TERMS {
        let times_f = |other: &[f64]| (1..k).map(|i| other[i] * f[k - i]).sum::<f64>();
        let (squared, cubed) = (
            times_f(&f),
            times_f(&square) + skew * square[k - 1] - if k > 1 { pq * f[k - 2] } else { 0.0 },
        );
        f[k] = -(squared + cubed) / (k + 2) as f64;
        square[k] = 2.0 * f[k] + squared;
        if k > 1 {
            edge *= eta;
            moments[k % 2] = edge + (k - 1) as f64 / size * moments[k % 2];
        }
        sum += f[k] * moments[k % 2];
    }
    (normal + sum) * (-deviance).exp()
}

/// 1 - exp(exponent) (1 + rest), where both are small.
fn complement(exponent: f64, rest: f64) -> f64 {
    -exponent.exp_m1() - exponent.exp() * rest
}

/// P(a, x), or Q(a, x) if `upper`.
pub(super) fn gamma(a: f64, x: f64, upper: bool) -> f64 {
    let from = |is_upper: bool, tail: f64| {
        if is_upper == upper { tail.min(1.0) } else { (1.0 - tail).max(0.0) }
    };
    if !(a >= 0.0 && x >= 0.0) || (a == x && (a == 0.0 || a.is_infinite())) {
        return f64::NAN;
    }
    let fall = deviance(a, 1.0, x, x - a);
    match peak(a) * (-fall).exp() {
        _ if a == 0.0 || x.is_infinite() => from(true, 0.0),
        _ if x == 0.0 || a.is_infinite() => from(false, 0.0),
        _ if is_near_mean(a, fall) => from(
            x > a,
            near_tail(a, fall, if x > a { 1.0 } else { -1.0 }, 0.0) * (-stirling_rest(a)).exp(),
        ),
        0.0 => from(x > a, 0.0),
        front if x > a && x > 1.0 => from(
            true,
            a * front / continued_fraction(x - a + 1.0, |m| (m * (a - m), x - a + (2.0 * m + 1.0))),
        ),
        _ if upper && a < 1.0 => {
            complement(a * x.ln() - log_rise(1.0, a), a * series(|n| -x / n, |n| a + n))
        }
        front => from(false, front * (1.0 + series(|n| x / (a + n), |_| 1.0))),
    }
}

pub(super) fn beta(mut a: f64, mut b: f64, mut x: f64) -> f64 {
    match () {
        _ if !(a >= 0.0 && b >= 0.0 && (0.0..=1.0).contains(&x)) => return f64::NAN,
        _ if a == b && (a == 0.0 || a.is_infinite()) => return f64::NAN,
        _ if x == 0.0 || x == 1.0 => return x.abs(),
        _ if a == 0.0 || b.is_infinite() => return 1.0,
        _ if b == 0.0 || a.is_infinite() => return 0.0,
        _ if a == b && x == 0.5 => return x,
        _ if (a + b).is_infinite() => (a, b) = (a / 2.0, b / 2.0),
        _ => {}
    }
    let (sum, mut y) = (a + b, 1.0 - x);
    let mut gap = (-sum).mul_add(x, a) - (a.min(b) - (sum - a.max(b))) * x;
    let (fall, size) = (deviance(a, sum, x, -gap) + deviance(b, sum, y, gap), a / sum * b);
    let is_near = is_near_mean(size, fall);
    let upper = if is_near { gap < 0.0 } else { gap + 1.0 <= 2.0 * x };
    if upper {
        (a, b, x, y, gap) = (b, a, y, x, -gap);
    }
    let terms = |m: f64| {
        let odd = a + (2.0 * m - 1.0);
        let even = m * ((b - m) * x / odd);
        let numerator =
            if m == 1.0 { 1.0 } else { a + (m - 1.0) } / odd * ((sum + (m - 1.0)) * x) * even;
        (numerator, m + even + (a + m) / (odd + 2.0) * (gap + 1.0 + m * (1.0 + y)))
    };
    let tail = match peak(a) * (peak(b) / peak(sum)) * (-fall).exp() {
        _ if is_near => {
            near_tail(size, fall, (a - b) / sum, size / sum)
                * (stirling_rest(sum) - stirling_rest(a) - stirling_rest(b)).exp()
        }
        _ if upper && a < 1.0 && a < b => {
            return complement(
                a * x.ln() + log_rise(b, a) - log_rise(1.0, a),
                a * series(|n| (n - b) * x / n, |n| a + n),
            );
        }
        0.0 => 0.0,
        front => front * (b / sum / continued_fraction((gap + 1.0) / (a + 1.0), terms)),
    };
    if upper { 1.0 - tail.min(1.0) } else { tail.min(1.0) }
}
