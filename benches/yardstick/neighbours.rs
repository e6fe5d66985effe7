//! Shapes beside the yardstick's, which should be about as quick for each byte, and the time that a
//! new expression takes to compile. The peers have no such rows.

use std::time::Instant;

use cuda_array::{Array, Expr, Keep, NewAxis, Result, Stream, idx};
use cuda_safe::{Context, ContextFlags, KernelCache};

use crate::arrays::{add_row, black_scholes, sum_along};
use crate::data::{N, Workload, at, measure, percent, random, scaled};

pub(crate) const WORKLOADS: &[(&str, Workload)] = &[
    ("near.add_offset_u8", |gpu| {
        let (a, b) = (scaled::<u8>(gpu, 1, &[N], 100.0)?, scaled::<u8>(gpu, 2, &[N], 100.0)?);
        measure(
            gpu,
            || (a.slice(idx![1..])? + b.slice(idx![..-1])?).eval(),
            |i| percent(1, i + 1) + percent(2, i),
        )
    }),
    ("near.assign_offset_u8", |gpu| {
        let (a, b) = (scaled::<u8>(gpu, 1, &[N], 100.0)?, scaled::<u8>(gpu, 2, &[N], 100.0)?);
        let target = Array::zeros(gpu, [N + 1])?.slice(idx![1..])?;
        measure(
            gpu,
            || target.assign(&a + &b).map(|()| target.view()),
            |i| percent(1, i) + percent(2, i),
        )
    }),
    ("near.add_row_of_3", |gpu| add_row(gpu, N / 3, 3)),
    ("near.sum_tall_axis0_of_3", |gpu| sum_along(gpu, N / 3, 3, 0)),
    ("near.sum_tall_axis1_of_15", |gpu| sum_along(gpu, N / 15, 15, 1)),
    ("near.distances_16", |gpu| distances(gpu, 16)),
    ("near.distances_10", |gpu| distances(gpu, 10)),
    // Computed indices are checked on every call, unlike an array that has passed before.
    ("near.take_computed_10k", |gpu| {
        let (x, indices) = (random(gpu, 1, &[1 << 20])?, Expr::index(gpu, [10_000], 0).eval()?);
        measure(gpu, || x.take(&indices * 97).eval(), |i| at(1, 97 * i))
    }),
    ("near.put_computed_10k", |gpu| {
        let (x, indices) = (random(gpu, 1, &[1 << 20])?, Expr::index(gpu, [10_000], 0).eval()?);
        let values = random(gpu, 2, &[10_000])?;
        let wanted = |i| if i % 97 == 0 && i < 970_000 { at(2, i / 97) } else { at(1, i) };
        measure(gpu, || x.put(&indices * 97, &values).map(|()| x.view()), wanted)
    }),
    ("first.add", |gpu| first_run(gpu, |x| x + x * 2.0)),
    ("first.sum_axis0", |gpu| first_run(gpu, |x| x.sum(0))),
    ("first.black_scholes", |gpu| first_run(gpu, |x| black_scholes(x, x, x))),
    ("first.softmax", |gpu| {
        first_run(gpu, |x| {
            let e = (x - x.max(Keep(1))).exp();
            &e / e.sum(Keep(1))
        })
    }),
];

/// From points in the plane to `centres` centres, as in k-means, moving 1 GiB in all.
fn distances(gpu: &Stream, centres: usize) -> Result<f64> {
    let (x, c) = (random(gpu, 1, &[N / (centres + 2), 2])?, random(gpu, 2, &[centres, 2])?);
    let along = |i: usize, axis: usize| {
        (at(1, i / centres * 2 + axis) - at(2, i % centres * 2 + axis)).powi(2)
    };
    measure(
        gpu,
        || (x.slice(idx![.., NewAxis])? - &c).square().sum(-1).eval(),
        |i| along(i, 0) + along(i, 1),
    )
}

/// The median of three runs, each in a context that has compiled nothing, with no disk cache.
fn first_run(gpu: &Stream, build: fn(&Array<f32>) -> Expr<f32>) -> Result<f64> {
    let (cache, mut samples) = (KernelCache::current(), Vec::new());
    for _ in 0..3 {
        let fresh = Stream::new(&Context::new(gpu.device(), ContextFlags::empty())?)?;
        let x = random(&fresh, 1, &[1024, 4096])?;
        KernelCache::set_current(None);
        let start = Instant::now();
        build(&x).eval().and_then(|_| fresh.synchronize())?;
        samples.push(start.elapsed().as_secs_f64() * 1e6);
        KernelCache::set_current(cache.clone());
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[1])
}
