//! Images of shapes that get different tiles, against each filter's definition.

use cuda_array::ndimage::{self as nd, Filter, Mode};
use cuda_array::{Array, Real, Result};
use fastrand::Rng;

use support::gpu;

const OUTSIDE: f64 = 7.0;

/// The elements under the window of `size` around `place`, in row-major order.
fn window(image: &[f64], shape: &[usize], size: &[usize], place: usize, wraps: bool) -> Vec<f64> {
    let (mut places, mut stride) = (vec![Some(0)], image.len());
    for (&len, &size) in shape.iter().zip(size) {
        stride /= len;
        let first = (place / stride % len) as isize - size as isize / 2;
        let steps = (first..first + size as isize).map(|index| {
            let wrapped = index.rem_euclid(len as isize);
            (wraps || wrapped == index).then_some(wrapped as usize * stride)
        });
        let sums = |start: &Option<usize>| {
            Vec::from_iter(steps.clone().map(|step| Some((*start)? + step?)))
        };
        places = places.iter().flat_map(sums).collect();
    }
    places.into_iter().map(|place| place.map_or(OUTSIDE, |place| image[place])).collect()
}

fn options(wraps: bool) -> Filter {
    Filter::from(if wraps { Mode::Wrap } else { Mode::Constant }).cval(OUTSIDE)
}

/// The values are small integers, so every sum is exact.
fn assert_correlates<T: Real>(shape: &[usize], size: &[usize], wraps: bool) -> Result<()> {
    let (gpu, mut random) = (gpu(), Rng::with_seed(5));
    let mut noise = |shape: &[usize]| {
        Vec::from_iter((0..shape.iter().product()).map(|_| f64::from(random.u8(1..16))))
    };
    let (image, weights) = (noise(shape), noise(size));
    let x = Array::from_slice(&gpu, shape, &image)?.cast::<T>();
    let got = nd::correlate(x, Array::from_slice(&gpu, size, &weights)?, options(wraps))?;
    // A large image is sampled.
    let step = if image.len() > 50_000 { 37 } else { 1 };
    for (place, got) in got.cast::<f64>().eval()?.to_vec()?.into_iter().enumerate().step_by(step) {
        let taps = window(&image, shape, size, place, wraps);
        let wanted: f64 = taps.iter().zip(&weights).map(|(x, weight)| x * weight).sum();
        assert_eq!(got, wanted, "at {place} of {shape:?} under {size:?}");
    }
    Ok(())
}

#[test]
fn small_images_of_any_proportions_are_correlated() -> Result<()> {
    for (shape, size) in [
        (&[19, 41, 18][..], &[4, 4, 4][..]),
        (&[61, 5, 22], &[3, 2, 6]),
        (&[37, 9, 17], &[1, 3, 3]),
        (&[301, 16], &[8, 8]),
        (&[3, 1301], &[2, 9]),
        (&[1500], &[300]),
        (&[3, 7, 9, 21], &[2, 3, 2, 3]),
    ] {
        assert_correlates::<f32>(shape, size, true)?;
        assert_correlates::<f64>(shape, size, false)?;
    }
    Ok(())
}

#[test]
fn larger_images_that_are_narrow_or_under_a_tall_window_are_correlated() -> Result<()> {
    assert_correlates::<f32>(&[131, 113, 18], &[2, 3, 2], false)?;
    assert_correlates::<f32>(&[515, 513], &[99, 1], true)
}

#[test]
fn wide_keys_are_ranked_among_ties_and_far_apart() -> Result<()> {
    let (gpu, mut random, shape, size) = (gpu(), Rng::with_seed(9), [13, 23], [4, 5]);
    let mut value = |_| match random.u8(..8) {
        0 => f64::INFINITY,
        1 | 2 => f64::from(random.i8(-2..3)),
        3 | 4 => 1.0 + f64::from(random.u8(..4)) * f64::from(f32::EPSILON),
        _ => -(2f64.powi(random.i32(-100..100))),
    };
    let image = Vec::from_iter((0..13 * 23).map(&mut value));
    let x = Array::from_slice(&gpu, shape, &image)?;
    for (rank, wraps) in [(1, true), (7, false), (10, true), (18, false)] {
        let wanted = Vec::from_iter((0..image.len()).map(|place| {
            let mut taps = window(&image, &shape, &size, place, wraps);
            taps.sort_by(f64::total_cmp);
            taps[rank as usize]
        }));
        assert_eq!(nd::rank_filter(&x, rank, size, options(wraps))?.to_vec()?, wanted);
        let single = nd::rank_filter(x.cast::<f32>(), rank, size, options(wraps))?;
        assert_eq!(single.cast::<f64>().eval()?.to_vec()?, wanted);
    }
    Ok(())
}
