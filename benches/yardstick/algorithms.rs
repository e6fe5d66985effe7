//! The rows of scans, sorts, indexing, statistics and random numbers, and shapes beside them.

use cuda_array::random::Generator;
use cuda_array::{Array, Bins, Expr, Result, Stream, idx};

use crate::data::{N, SIDE, Workload, at, measure, random, sum};
use crate::support::time;

pub(crate) const WORKLOADS: &[(&str, Workload)] = &[
    ("scan.cumsum", |gpu| cumsum(gpu, 1, N, 1)),
    ("scan.cumsum_axis0", |gpu| cumsum(gpu, SIDE, SIDE, 0)),
    ("sort.f32", |gpu| sort(gpu, 1, N / 4)),
    ("sort.argsort", |gpu| argsort(gpu, 1, N / 4)),
    ("sort.rows", |gpu| sort(gpu, 1 << 16, 1024)),
    ("sort.median", |gpu| median(gpu, 1, N / 4)),
    ("index.mask", |gpu| mask(gpu, N)),
    ("index.take", |gpu| {
        let (a, indices) = (random(gpu, 1, &[N / 4])?, indices(gpu, N / 4, N / 4)?);
        let host = indices.to_vec()?;
        measure(gpu, || a.take(&indices).eval(), |i| at(1, host[i] as usize))
    }),
    ("stats.histogram256", |gpu| histogram(gpu, N, 256)),
    ("random.uniform", |gpu| drawn(gpu, |rng| rng.random([N]), 0.5, 1.0 / 12.0)),
    ("random.normal", |gpu| drawn(gpu, |rng| rng.standard_normal([N]), 0.0, 1.0)),
    ("near.cumsum_axis1", |gpu| cumsum(gpu, SIDE, SIDE, 1)),
    ("near.cumsum_axis0_of_16", |gpu| cumsum(gpu, N / 16, 16, 0)),
    ("near.cumsum_axis1_of_16", |gpu| cumsum(gpu, N / 16, 16, 1)),
    ("near.sort_rows_of_999", |gpu| sort(gpu, 1 << 16, 999)),
    ("near.sort_rows_of_8192", |gpu| sort(gpu, 1 << 13, 8192)),
    ("near.sort_rows_of_16384", |gpu| sort(gpu, 1 << 12, SIDE)),
    ("near.argsort_rows", |gpu| argsort(gpu, 1 << 16, 1024)),
    ("near.median_rows_of_16384", |gpu| median(gpu, 1 << 12, SIDE)),
    ("near.histogram1000_odd", |gpu| histogram(gpu, N - 1, 1000)),
    ("near.scatter_add", |gpu| {
        let (indices, sums) = (indices(gpu, N / 4, 1000)?, Array::<f32>::zeros(gpu, [1000])?);
        sums.at(&indices).add(1.0)?;
        assert!(sums.array_equal(indices.bincount(1000)?.cast::<f32>())?);
        time(gpu, 1, || sums.at(&indices).add(1.0))
    }),
    ("near.normal_odd", |gpu| drawn(gpu, |rng| rng.standard_normal([SIDE, SIDE - 1]), 0.0, 1.0)),
];

fn indices(gpu: &Stream, len: usize, size: usize) -> Result<Array<i64>> {
    Generator::new(gpu, 1).integers(0, size as i64, [len]).eval()
}

fn cumsum(gpu: &Stream, rows: usize, columns: usize, axis: usize) -> Result<f64> {
    let a = random(gpu, 1, &[rows, columns])?;
    measure(
        gpu,
        || a.cumsum(axis).eval(),
        |i| match axis {
            0 => sum(i % columns, columns, i / columns + 1),
            _ => sum(i - i % columns, 1, i % columns + 1),
        },
    )
}

fn rises(rows: &Array<f32>) -> Result<bool> {
    rows.slice(idx![.., ..-1])?.less_equal(rows.slice(idx![.., 1..])?).all(..).item()
}

/// Whether they hold the same numbers, going by the sums of their bits and of the squares of those.
fn are_permutations(a: &Array<f32>, b: &Array<f32>) -> Result<bool> {
    let (a, b) = (a.view_as::<u32>()?.cast::<u64>(), b.view_as::<u32>()?.cast::<u64>());
    Ok(a.sum(1).array_equal(b.sum(1))? && a.square().sum(1).array_equal(b.square().sum(1))?)
}

fn sort(gpu: &Stream, rows: usize, length: usize) -> Result<f64> {
    let a = random(gpu, 1, &[rows, length])?;
    let sorted = a.sort(1)?;
    assert!(rises(&sorted)? && are_permutations(&a, &sorted)?);
    drop(sorted);
    time(gpu, 1, || a.sort(1))
}

fn argsort(gpu: &Stream, rows: usize, length: usize) -> Result<f64> {
    let a = random(gpu, 1, &[rows, length])?;
    let sorted = a.take_along_axis(a.argsort(1)?, 1).eval()?;
    assert!(rises(&sorted)? && are_permutations(&a, &sorted)?);
    drop(sorted);
    time(gpu, 1, || a.argsort(1))
}

fn median(gpu: &Stream, rows: usize, length: usize) -> Result<f64> {
    let a = random(gpu, 1, &[rows, length])?;
    measure(
        gpu,
        || a.median(1),
        |row| {
            let mut row: Vec<_> = (0..length).map(|i| at(1, row * length + i)).collect();
            let (lower, &mut upper, _) = row.select_nth_unstable_by(length / 2, f64::total_cmp);
            (lower.iter().copied().fold(0.0, f64::max) + upper) / 2.0
        },
    )
}

fn mask(gpu: &Stream, len: usize) -> Result<f64> {
    let a = random(gpu, 1, &[len])?;
    let kept = a.extract(a.greater(0.5))?;
    let (first, last) = (kept.slice(idx![..1000])?.to_vec()?, kept.slice(idx![-1000..])?.to_vec()?);
    let wanted = || (0..len).map(|i| at(1, i) as f32).filter(|&x| x > 0.5);
    assert!(wanted().take(1000).eq(first) && wanted().rev().take(1000).eq(last.into_iter().rev()));
    assert_eq!(kept.len() as i64, a.greater(0.5).sum(..).item()?);
    drop(kept);
    time(gpu, 1, || a.extract(a.greater(0.5)))
}

fn histogram(gpu: &Stream, len: usize, bins: usize) -> Result<f64> {
    let a = random(gpu, 1, &[len])?;
    let (counts, edges) = a.histogram(Bins::even(bins, 0.0..=1.0))?;
    let (totals, edges) = (counts.cumsum(0).to_vec()?, edges.to_vec()?);
    for bin in [0, bins / 3, bins - 1] {
        assert_eq!(totals[bin], a.less(edges[bin + 1]).sum(..).item()?);
    }
    time(gpu, 1, || a.histogram(Bins::even(bins, 0.0..=1.0)))
}

fn drawn(gpu: &Stream, draw: fn(&Generator) -> Expr<f32>, mean: f32, variance: f32) -> Result<f64> {
    let rng = Generator::new(gpu, 1);
    let x = draw(&rng).eval()?;
    assert!(
        (x.mean(..).item()? - mean).abs() < 3e-4 && (x.var(..).item()? - variance).abs() < 5e-4
    );
    drop(x);
    time(gpu, 1, || draw(&rng).eval())
}
