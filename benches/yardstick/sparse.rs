//! Sparse products and conjugate gradients, on the matrices of `peers.py`.

use cuda_array::sparse::linalg::{CgOptions, cg};
use cuda_array::sparse::{self, Matrix};
use cuda_array::{Array, Expr, Float, Result, Side, Stream};

use crate::data::{Workload, at, measure, scaled};
use crate::support::time;

pub(crate) const WORKLOADS: &[(&str, Workload)] = &[
    ("sparse.spmv", poisson_product::<f64>),
    ("sparse.cg", |gpu| {
        let (a, b) = (poisson::<f64>(gpu)?, scaled::<f64>(gpu, 1, &[GRID.pow(3)], 1.0)?);
        let solve = || cg(&a, &b, CgOptions::default().rtol(0.0).maxiter(100));
        let solution = solve()?;
        let residual = (&b - a.dot(&solution.x)?).square().sum(..).sqrt().item()?;
        assert!(solution.iterations == 100 && (residual / solution.residual - 1.0).abs() < 1e-6);
        time(gpu, 1, solve)
    }),
    ("near.spmv_f32", poisson_product::<f32>),
    // Zipf's law: a few rows hold most entries, and the longest is full.
    ("near.spmv_skewed", |gpu| scattered(gpu, |row| SIDE / (row * 7919 % SIDE + 1) + 1)),
    ("near.spmv_rows_of_100", |gpu| scattered(gpu, |row| if row % 8 == 0 { 100 } else { 0 })),
];

const GRID: usize = 200;
const SIDE: usize = 1 << 21;

/// The 7-point Laplacian of a cube.
fn poisson<T: Float>(gpu: &Stream) -> Result<Matrix<T>> {
    let (side, middle) = (Array::full(gpu, [], -1.0)?, Array::full(gpu, [], 2.0)?);
    let line = sparse::diags([GRID; 2], &[&side, &middle, &side], &[-1, 0, 1])?;
    let eye = |axes: u32| sparse::eye::<f64>(gpu, [GRID.pow(axes); 2], 0);
    let along = |axis| sparse::kron(&sparse::kron(&eye(axis)?, &line)?, &eye(2 - axis)?);
    along(0)?.add(&along(1)?)?.add(&along(2)?)?.cast()
}

fn poisson_product<T: Float>(gpu: &Stream) -> Result<f64> {
    // Whole numbers, so that no rounding is left where the terms cancel.
    let x = scaled::<T>(gpu, 1, &[GRID.pow(3)], 100.0)?.trunc().eval()?;
    let (a, own) = (poisson::<T>(gpu)?, |i| crate::data::percent(1, i));
    let along = |i: usize, step: usize| {
        let place = i / step % GRID;
        let before = if place > 0 { own(i - step) } else { 0.0 };
        2.0 * own(i) - before - if place < GRID - 1 { own(i + step) } else { 0.0 }
    };
    measure(gpu, || a.dot(&x), |i| along(i, 1) + along(i, GRID) + along(i, GRID * GRID))
}

/// A product with rows of ones of these lengths, in columns that are spread over the whole width.
fn scattered(gpu: &Stream, length: fn(usize) -> usize) -> Result<f64> {
    const STEP: usize = 1_000_003;
    let mut starts = vec![0];
    (0..SIDE).for_each(|row| starts.push(starts[row] + length(row).min(SIDE) as i64));
    let (len, indptr) = (starts[SIDE] as usize, Array::from_slice(gpu, [SIDE + 1], &starts)?);
    let places = Expr::index(gpu, [len], 0);
    let columns = (&places * STEP as i64 + indptr.searchsorted(&places, Side::Right)) % SIDE as i64;
    let a = sparse::csr_matrix([SIDE; 2], Array::<f64>::ones(gpu, [len])?, columns, &indptr)?;
    let x = scaled::<f64>(gpu, 1, &[SIDE], 1.0)?;
    let term = |row: usize, place: i64| at(1, (place as usize * STEP + row + 1) % SIDE);
    measure(gpu, || a.dot(&x), |row| (starts[row]..starts[row + 1]).map(|k| term(row, k)).sum())
}
