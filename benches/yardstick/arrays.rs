//! The rows of element-wise expressions, copies and reductions.

use cuda_array::{Array, Expr, Keep, Result, Stream, f16, idx, special};

use crate::data::{N, SIDE, Workload, at, measure, percent, random, scaled, sum};

pub(crate) const WORKLOADS: &[(&str, Workload)] = &[
    ("tiny.add", |gpu| add(gpu, 1024)),
    ("tiny.sum", |gpu| sum_along(gpu, 1, 1024, 1)),
    ("map.add_f32", |gpu| add(gpu, N)),
    ("map.add_f16", |gpu| {
        let (a, b) = (scaled::<f16>(gpu, 1, &[N], 1.0)?, scaled::<f16>(gpu, 2, &[N], 1.0)?);
        measure(gpu, || (&a + &b).eval(), |i| at(1, i) + at(2, i))
    }),
    ("map.add_u8", |gpu| {
        let (a, b) = (scaled::<u8>(gpu, 1, &[N], 100.0)?, scaled::<u8>(gpu, 2, &[N], 100.0)?);
        measure(gpu, || (&a + &b).eval(), |i| percent(1, i) + percent(2, i))
    }),
    ("map.add_row", |gpu| add_row(gpu, SIDE, SIDE)),
    ("map.add_transposed", |gpu| {
        let (a, b) = (random(gpu, 1, &[SIDE, SIDE])?, random(gpu, 2, &[SIDE, SIDE])?);
        measure(gpu, || (&a + b.t()).eval(), |i| at(1, i) + at(2, i % SIDE * SIDE + i / SIDE))
    }),
    ("copy.transpose", |gpu| transpose(gpu, SIDE)),
    ("copy.hwc_to_chw_u8", |gpu| {
        let (images, pixels) = (scaled::<u8>(gpu, 1, &[64, 1080, 1920, 3], 100.0)?, 1080 * 1920);
        let source = |i: usize| (i / pixels / 3 * pixels + i % pixels) * 3 + i / pixels % 3;
        measure(gpu, || images.transpose([0, 3, 1, 2])?.to_contiguous(), |i| percent(1, source(i)))
    }),
    ("expr.axpby", |gpu| {
        let (a, b) = (random(gpu, 1, &[N])?, random(gpu, 2, &[N])?);
        measure(
            gpu,
            || (&a * 2.0 + &b * 3.0 + 1.0).eval(),
            |i| at(1, i) * 2.0 + at(2, i) * 3.0 + 1.0,
        )
    }),
    ("expr.black_scholes", |gpu| {
        let (s, k, t) =
            (random(gpu, 1, &[N / 4])?, random(gpu, 2, &[N / 4])?, random(gpu, 3, &[N / 4])?);
        // A price near 0 is the difference of two that are not, so it is checked as an amount over 1.
        measure(
            gpu,
            || (black_scholes(&s, &k, &t) + 1.0).eval(),
            |i| price(at(1, i), at(2, i), at(3, i)) + 1.0,
        )?;
        crate::support::time(gpu, 1, || black_scholes(&s, &k, &t).eval())
    }),
    ("expr.laplace", laplace),
    ("expr.mse", |gpu| {
        let (a, b) = (random(gpu, 1, &[N])?, random(gpu, 2, &[N])?);
        let expected = |_| (0..N).map(|i| (at(1, i) - at(2, i)).powi(2)).sum::<f64>() / N as f64;
        measure(gpu, || (&a - &b).square().mean(..).eval(), expected)
    }),
    ("expr.softmax_rows", |gpu| softmax(gpu, 1 << 16, 4096)),
    ("reduce.sum", |gpu| sum_along(gpu, 1, N, 1)),
    ("reduce.sum_axis0", |gpu| sum_along(gpu, SIDE, SIDE, 0)),
    ("reduce.sum_axis1", |gpu| sum_along(gpu, SIDE, SIDE, 1)),
    ("reduce.sum_tall_axis0", |gpu| sum_along(gpu, N / 16, 16, 0)),
    ("reduce.sum_tall_axis1", |gpu| sum_along(gpu, N / 16, 16, 1)),
    ("reduce.argmax", |gpu| {
        let a = random(gpu, 1, &[N])?;
        let first_best =
            |best: (f64, usize), i| if at(1, i) > best.0 { (at(1, i), i) } else { best };
        measure(gpu, || a.argmax(..).eval(), |_| (0..N).fold((0.0, 0), first_best).1 as f64)
    }),
    ("reduce.var", |gpu| {
        let (a, mean) = (random(gpu, 1, &[N])?, sum(0, 1, N) / N as f64);
        measure(
            gpu,
            || a.var(..).eval(),
            |_| (0..N).map(|i| (at(1, i) - mean).powi(2)).sum::<f64>() / N as f64,
        )
    }),
];

fn add(gpu: &Stream, len: usize) -> Result<f64> {
    let (a, b) = (random(gpu, 1, &[len])?, random(gpu, 2, &[len])?);
    measure(gpu, || (&a + &b).eval(), |i| at(1, i) + at(2, i))
}

pub(crate) fn add_row(gpu: &Stream, rows: usize, columns: usize) -> Result<f64> {
    let (a, b) = (random(gpu, 1, &[rows, columns])?, random(gpu, 2, &[columns])?);
    measure(gpu, || (&a + &b).eval(), |i| at(1, i) + at(2, i % columns))
}

fn transpose(gpu: &Stream, side: usize) -> Result<f64> {
    let a = random(gpu, 1, &[side, side])?;
    measure(gpu, || a.t().to_contiguous(), |i| at(1, i % side * side + i / side))
}

pub(crate) fn sum_along(gpu: &Stream, rows: usize, columns: usize, axis: usize) -> Result<f64> {
    let a = random(gpu, 1, &[rows, columns])?;
    let expected = |i| if axis == 0 { sum(i, columns, rows) } else { sum(i * columns, 1, columns) };
    if rows == 1 {
        let a = a.ravel()?;
        return measure(gpu, || a.sum(..).eval(), expected);
    }
    measure(gpu, || a.sum(axis).eval(), expected)
}

fn softmax(gpu: &Stream, rows: usize, columns: usize) -> Result<f64> {
    let x = random(gpu, 1, &[rows, columns])?;
    let work = || {
        let e = (&x - x.max(Keep(1))).exp();
        (&e / e.sum(Keep(1))).eval()
    };
    measure(gpu, work, |i| {
        at(1, i).exp() / (0..columns).map(|j| at(1, i - i % columns + j).exp()).sum::<f64>()
    })
}

fn laplace(gpu: &Stream) -> Result<f64> {
    let u = random(gpu, 1, &[SIDE, SIDE])?;
    let work = || {
        let around = u.slice(idx![..-2, 1..-1])?
            + u.slice(idx![2.., 1..-1])?
            + u.slice(idx![1..-1, ..-2])?
            + u.slice(idx![1..-1, 2..])?;
        (around * 0.25).eval()
    };
    measure(gpu, work, |i| {
        let middle = (i / (SIDE - 2) + 1) * SIDE + i % (SIDE - 2) + 1;
        [middle - SIDE, middle + SIDE, middle - 1, middle + 1]
            .map(|place| at(1, place))
            .iter()
            .sum::<f64>()
            / 4.0
    })
}

pub(crate) fn black_scholes(s: &Array<f32>, k: &Array<f32>, t: &Array<f32>) -> Expr<f32> {
    let (s, k, t) = (s * 25.0 + 5.0, k * 99.0 + 1.0, t * 9.75 + 0.25);
    let volatility = t.clone().sqrt() * 0.3;
    let d1 = ((&s / &k).log() + &t * 0.065) / &volatility;
    let cdf = |d: Expr<f32>| special::erf(d * std::f32::consts::FRAC_1_SQRT_2) * 0.5 + 0.5;
    s * cdf(d1.clone()) - k * (t * -0.02).exp() * cdf(d1 - volatility)
}

fn price(s: f64, k: f64, t: f64) -> f64 {
    let (s, k, t) = (s * 25.0 + 5.0, k * 99.0 + 1.0, t * 9.75 + 0.25);
    let volatility = 0.3 * t.sqrt();
    let d1 = ((s / k).ln() + 0.065 * t) / volatility;
    // The density's integral from 0, by the midpoint rule.
    let density = |x: f64| (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt();
    let cdf = |d: f64| {
        0.5 + (0..100_000).map(|i| density(d * (f64::from(i) + 0.5) / 1e5)).sum::<f64>() * d / 1e5
    };
    s * cdf(d1) - k * (-0.02 * t).exp() * cdf(d1 - volatility)
}
