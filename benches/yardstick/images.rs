//! The image rows, and neighbours of them that should be about as quick for their work.

use cuda_array::ndimage::{self, Gaussian, Interpolation, Mode};
use cuda_array::{Array, Element, Expr, Result, Stream, idx};

use crate::data::{Workload, at, measure, percent, random, scaled, sum};
use crate::support::time;

const SIDE: usize = 8192;
const SQUARE: &[usize] = &[SIDE, SIDE];
const ODD: &[usize] = &[SIDE - 1, SIDE - 1];

pub(crate) const WORKLOADS: &[(&str, Workload)] = &[
    ("image.gaussian_s3", |gpu| gaussian(gpu, SQUARE, &[3.0; 2])),
    ("image.median_3x3", |gpu| median::<f32>(gpu, SQUARE, 3)),
    ("image.convolve_7x7", |gpu| convolve(gpu, SIDE, 0, 7)),
    ("image.gaussian_3d", |gpu| gaussian(gpu, &[256, 512, 512], &[2.0; 3])),
    ("image.label", |gpu| label(gpu, 0.5)),
    ("near.image_gaussian_odd", |gpu| gaussian(gpu, ODD, &[3.0; 2])),
    ("near.image_gaussian_s1", |gpu| gaussian(gpu, SQUARE, &[1.0; 2])),
    ("near.image_gaussian_s10", |gpu| gaussian(gpu, SQUARE, &[10.0; 2])),
    ("near.image_gaussian_s20", |gpu| gaussian(gpu, SQUARE, &[20.0; 2])),
    ("near.image_gaussian_rgb", |gpu| gaussian(gpu, &[4096, 5461, 3], &[3.0, 3.0, 0.0])),
    ("near.image_gaussian_line", |gpu| gaussian(gpu, &[SIDE * SIDE], &[3.0])),
    ("near.image_gaussian_u8", gaussian_u8),
    ("near.image_median_odd", |gpu| median::<f32>(gpu, ODD, 3)),
    ("near.image_median_u8", |gpu| median::<u8>(gpu, SQUARE, 3)),
    ("near.image_median_5x5", |gpu| median::<f32>(gpu, SQUARE, 5)),
    ("near.image_median_9x9", |gpu| median::<f32>(gpu, SQUARE, 9)),
    ("near.image_convolve_offset", |gpu| convolve(gpu, SIDE, 1, 7)),
    ("near.image_convolve_3x3", |gpu| convolve(gpu, SIDE, 0, 3)),
    ("near.image_convolve_15x15", |gpu| convolve(gpu, SIDE, 0, 15)),
    ("near.image_label_dense", |gpu| label(gpu, 0.1)),
    ("near.image_sum_labels", sum_labels),
    ("near.image_shift", shift),
    ("near.image_distance", distance),
];

/// The places of the box of `radii` around `place`, in row-major order, reflected at the edges.
fn around(shape: &[usize], radii: &[usize], place: usize) -> Vec<usize> {
    let mut stride: usize = shape.iter().product();
    shape.iter().zip(radii).fold(vec![0], |places, (&size, &radius)| {
        stride /= size;
        let first = place / stride % size + 2 * size - radius;
        let reflected = |index: usize| (index % (2 * size)).min(2 * size - 1 - index % (2 * size));
        let steps = (first..=first + 2 * radius).map(|index| reflected(index) * stride);
        places.iter().flat_map(|start| steps.clone().map(move |step| start + step)).collect()
    })
}

fn smoothed(shape: &[usize], sigmas: &[f64], place: usize, value: fn(u32, usize) -> f64) -> f64 {
    let radii: Vec<_> = sigmas.iter().map(|sigma| (4.0 * sigma) as usize).collect();
    let weights = sigmas.iter().zip(&radii).fold(vec![1.0], |weights, (sigma, &radius)| {
        let bell = |i: usize| (-0.5 * (i.abs_diff(radius) as f64 / sigma.max(1e-9)).powi(2)).exp();
        weights.iter().flat_map(|outer| (0..=2 * radius).map(move |i| outer * bell(i))).collect()
    });
    let terms = around(shape, &radii, place).into_iter().zip(&weights);
    terms.map(|(place, weight)| value(1, place) * weight).sum::<f64>() / weights.iter().sum::<f64>()
}

fn gaussian(gpu: &Stream, shape: &[usize], sigmas: &[f64]) -> Result<f64> {
    let image = random(gpu, 1, shape)?;
    measure(
        gpu,
        || ndimage::gaussian_filter(&image, sigmas, Gaussian::default()),
        |place| smoothed(shape, sigmas, place, at),
    )
}

fn gaussian_u8(gpu: &Stream) -> Result<f64> {
    let image = scaled::<u8>(gpu, 1, SQUARE, 100.0)?;
    let work = || ndimage::gaussian_filter(&image, 3.0, Gaussian::default());
    // Each of the two passes truncates.
    let lost = smoothed(SQUARE, &[3.0; 2], 0, percent) - f64::from(first(&work()?)?);
    assert!((0.0..2.0).contains(&lost), "the first element is short by {lost}");
    time(gpu, 1, work)
}

fn first<T: Element>(image: &Array<T>) -> Result<T> {
    image.slice(idx![0, 0])?.item()
}

fn median<T: cuda_array::Real>(gpu: &Stream, shape: &[usize], size: usize) -> Result<f64> {
    let (scale, value) =
        if size_of::<T>() == 1 { (100.0, percent as fn(_, _) -> _) } else { (1.0, at as _) };
    let image = scaled::<T>(gpu, 1, shape, scale)?;
    let middle = |place| {
        let places = around(shape, &[size / 2; 2], place).into_iter();
        let mut values: Vec<f64> = places.map(|place| value(1u32, place)).collect();
        *values.select_nth_unstable_by(size * size / 2, f64::total_cmp).1
    };
    measure(gpu, || ndimage::median_filter(&image, size, Mode::Reflect), middle)
}

/// Of a view that starts `offset` elements into each row.
fn convolve(gpu: &Stream, side: usize, offset: usize, size: usize) -> Result<f64> {
    let image = random(gpu, 1, &[side, side + offset])?.slice(idx![.., offset..])?;
    let weights = random(gpu, 2, &[size, size])?;
    let sum = |place| {
        let places = around(&[side; 2], &[size / 2; 2], place).into_iter().rev().enumerate();
        places.map(|(tap, place)| at(2, tap) * at(1, place + (place / side + 1) * offset)).sum()
    };
    measure(gpu, || ndimage::convolve(&image, &weights, Mode::Reflect), sum)
}

/// Checks the count against a flood fill on the host.
fn label(gpu: &Stream, threshold: f32) -> Result<f64> {
    let image = random(gpu, 1, SQUARE)?.greater(threshold).eval()?;
    let (mut unseen, mut count, mut reached) = (image.to_vec()?, 0, Vec::new());
    for start in 0..unseen.len() {
        count += usize::from(unseen[start]);
        reached.push(start);
        while let Some(place) = reached.pop() {
            if std::mem::take(&mut unseen[place]) {
                let (row, column) = (place / SIDE, place % SIDE);
                let near = |index: usize| [index.saturating_sub(1), (index + 1).min(SIDE - 1)];
                reached.extend(near(row).map(|row| row * SIDE + column));
                reached.extend(near(column).map(|column| row * SIDE + column));
            }
        }
    }
    assert_eq!(ndimage::label(&image, None)?.1, count);
    time(gpu, 1, || ndimage::label(&image, None))
}

/// Over 4096 stripes of two rows each.
fn sum_labels(gpu: &Stream) -> Result<f64> {
    let image = random(gpu, 1, SQUARE)?;
    let labels = (Expr::index(gpu, SQUARE, 0) / 2).cast::<i32>().eval()?;
    let index = Array::arange(gpu, 0, SIDE as i32 / 2, 1)?;
    measure(
        gpu,
        || ndimage::sum_labels(&image, &labels, &index),
        |label| sum(label * 2 * SIDE, 1, 2 * SIDE),
    )
}

/// A cubic spline passes through the image, so a whole shift can be checked.
fn shift(gpu: &Stream) -> Result<f64> {
    let image = (random(gpu, 1, SQUARE)? + 1.0).eval()?;
    measure(
        gpu,
        || ndimage::shift(&image, [1.0, 0.0], Interpolation::default()),
        |place| place.checked_sub(SIDE).map_or(0.0, |from| at(1, from) + 1.0),
    )
}

fn distance(gpu: &Stream) -> Result<f64> {
    const RARE: f32 = 0.001;
    let image = random(gpu, 1, SQUARE)?.greater(RARE).eval()?;
    let nearest = |place: usize| {
        let gaps =
            around(SQUARE, &[200; 2], place).into_iter().filter(|&i| at(1, i) <= RARE.into());
        let apart = |a: usize, b: usize| a.abs_diff(b) as f64;
        let away = |i: usize| apart(i / SIDE, place / SIDE).hypot(apart(i % SIDE, place % SIDE));
        gaps.map(away).fold(f64::INFINITY, f64::min)
    };
    measure(gpu, || ndimage::distance_transform_edt(&image, 1.0), nearest)
}
