//! The rows of distances between points.

use cuda_array::spatial::{self, Metric};
use cuda_array::{Float, Result, Stream};

use crate::data::{SIDE, Workload, at, measure, scaled};

pub(crate) const WORKLOADS: &[(&str, Workload)] = &[
    ("spatial.cdist", |gpu| cdist::<f32>(gpu, SIDE, SIDE, 64)),
    ("near.cdist_3", |gpu| cdist::<f32>(gpu, SIDE, SIDE, 3)),
    ("near.cdist_3_odd", |gpu| cdist::<f32>(gpu, SIDE + 1, SIDE - 1, 3)),
    ("near.cdist_odd", |gpu| cdist::<f32>(gpu, SIDE + 1, SIDE - 1, 63)),
    ("near.cdist_to_32", |gpu| cdist::<f32>(gpu, SIDE * SIDE / 32, 32, 16)),
    ("near.cdist_from_32", |gpu| cdist::<f32>(gpu, 32, SIDE * SIDE / 32, 16)),
    ("near.cdist_256", |gpu| cdist::<f32>(gpu, SIDE / 2, SIDE / 2, 256)),
    ("near.cdist_1000", |gpu| cdist::<f32>(gpu, SIDE / 2, SIDE / 2, 1000)),
    ("near.cdist_f64", |gpu| cdist::<f64>(gpu, SIDE / 2, SIDE / 2, 64)),
    ("near.pdist", |gpu| pdist(gpu, 64)),
    ("near.pdist_3", |gpu| pdist(gpu, 3)),
];

/// Between row `i` of input 1 and row `j` of input `other`.
fn distance(i: usize, other: u32, j: usize, columns: usize) -> f64 {
    let gaps = (0..columns).map(|k| at(1, i * columns + k) - at(other, j * columns + k));
    gaps.map(|gap| gap * gap).sum::<f64>().sqrt()
}

fn cdist<T: Float>(gpu: &Stream, rows: usize, others: usize, columns: usize) -> Result<f64> {
    let a = scaled::<T>(gpu, 1, &[rows, columns], 1.0)?;
    let b = scaled::<T>(gpu, 2, &[others, columns], 1.0)?;
    let expected = |place| distance(place / others, 2, place % others, columns);
    measure(gpu, || spatial::cdist(&a, &b, Metric::Euclidean), expected)
}

fn pdist(gpu: &Stream, columns: usize) -> Result<f64> {
    let points = scaled::<f32>(gpu, 1, &[SIDE, columns], 1.0)?;
    let first = |row: usize| row * SIDE - row * (row + 1) / 2;
    let expected = |place| {
        let row = (0..SIDE).rfind(|&row| first(row) <= place).unwrap();
        distance(row, 1, row + 1 + place - first(row), columns)
    };
    measure(gpu, || spatial::pdist(&points, Metric::Euclidean), expected)
}
