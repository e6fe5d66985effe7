//! The rows of matrix products and Fourier transforms.

use std::f64::consts::TAU;

use cuda_array::{Complex, Element, Result, Stream, f16, fft, idx};

use crate::data::{Workload, at, measure, random, scaled};
use crate::support::time;

pub(crate) const WORKLOADS: &[(&str, Workload)] = &[
    ("tiny.matmul", |gpu| matmul::<f32>(gpu, &[32, 32])),
    ("blas.matmul_f32", |gpu| matmul::<f32>(gpu, &[8192, 8192])),
    ("blas.matmul_f16", |gpu| matmul::<f16>(gpu, &[8192, 8192])),
    ("blas.batched_64", |gpu| matmul::<f32>(gpu, &[16384, 64, 64])),
    ("fft.rfft_rows", rfft_rows),
    ("fft.filter_2d", filter_2d),
];

fn matmul<T: Element>(gpu: &Stream, shape: &[usize]) -> Result<f64> {
    let (a, b) = (scaled::<T>(gpu, 1, shape, 1.0)?, scaled::<T>(gpu, 2, shape, 1.0)?);
    let n = shape[shape.len() - 1];
    let term = |i: usize, k| at(1, i / n * n + k) * at(2, (i / n / n * n + k) * n + i % n);
    measure(gpu, || a.matmul(&b), |i| (0..n).map(|k| term(i, k)).sum())
}

/// One bin of the spectrum of `rows` rows of input 1, from row `first` on.
fn bin(first: usize, [rows, n]: [usize; 2], [down, across]: [usize; 2]) -> Complex<f64> {
    let turn = |j: usize, k: usize, n: usize| Complex::cis(-TAU * (j * k % n) as f64 / n as f64);
    let turns = Vec::from_iter((0..n).map(|j| turn(j, across, n)));
    let of_row = |i| (0..n).map(|j| turns[j] * at(1, (first + i) * n + j)).sum::<Complex<f64>>();
    (0..rows).map(|i| of_row(i) * turn(i, down, rows)).sum()
}

fn check(got: Complex<f32>, wanted: Complex<f64>, typical: f64) {
    let error = (Complex::<f64>::new(got.re.into(), got.im.into()) - wanted).norm();
    assert!(error <= 1e-3 * typical, "a bin is {got}, not {wanted}");
}

fn rfft_rows(gpu: &Stream) -> Result<f64> {
    let (rows, n) = (1 << 15, 4096);
    let a = random(gpu, 1, &[rows, n])?;
    for (row, k) in [(0, 0), (777, 5), (rows - 1, n / 2)] {
        check(fft::rfft(&a)?.slice(idx![row, k])?.item()?, bin(row, [1, n], [0, k]), 18.0);
    }
    time(gpu, 1, || fft::rfft(&a))
}

fn filter_2d(gpu: &Stream) -> Result<f64> {
    let (n, bins) = (8192, 4097);
    let (a, h) = (random(gpu, 1, &[n, n])?, random(gpu, 2, &[n, bins])?);
    let filter = || fft::irfft2(fft::rfft2(&a)? * h.cast());
    let (down, across) = (5000, 1234);
    let got = fft::rfft2(filter()?)?.slice(idx![down, across])?.item()?;
    check(got, bin(0, [n, n], [down, across]) * at(2, down * bins + across), 2400.0);
    time(gpu, 1, filter)
}
