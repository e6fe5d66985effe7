//! The Fourier, cosine and sine transforms.

use std::f64::consts::TAU;

use cuda_array::ErrorKind::{InvalidArgument, InvalidState, OutOfMemory};
use cuda_array::fft::{self, Norm, Over, PlanCache, Signal, Type};
use cuda_array::{Array, Element, Float, Index, Result, Stream, idx};

use crate::checks::*;
use support::{alone, gpu, refused};

/// Checks one family: over the last axis, the last two, and any.
macro_rules! check_family {
    ($numpy:ident, $T:ty: $($one:ident $two:ident $any:ident),+) => {$({
        let (gpu, name) = (gpu(), |label: &str| format!("{} {label}", stringify!($any)));
        let a = sample::<$T>(&gpu, 1, &[2, 3, 4]);
        $numpy.check(stringify!($one), fft::$one(&a));
        $numpy.check(stringify!($two), fft::$two(&a));
        $numpy.check(name("all"), fft::$any(&a + &a - &a, ..));
        $numpy.check(name("first"), fft::$any(&a, Over::axes(0).norm(Norm::Ortho)));
        $numpy.check(name("middle"), fft::$any(&a, Over::axes(1).lens([5]).norm(Norm::Forward)));
        $numpy.check(name("apart"), fft::$any(&a, Over::axes([2, 0]).lens([3, 3])));
        $numpy.check(name("one"), fft::$any(&a, Over::axes(2).lens([1])));
        $numpy.check(name("five"), fft::$any(sample::<$T>(&gpu, 2, &[2, 2, 2, 2, 3]), ..));
        $numpy.check(name("many"), fft::$any(sample::<$T>(&gpu, 2, &[9, 3, 2]), 1));
        $numpy.check(name("view"), fft::$any(a.t().slice(idx![..;-1, 1..]).unwrap(), [0, 1]));
        assert_eq!(host(&a).unwrap(), host(&sample::<$T>(&gpu, 1, &[2, 3, 4])).unwrap());
    })+};
}

fn check_any_signal<T: Signal>() -> Reference {
    let mut scipy = Reference::of::<T>("transforms", 0.2);
    check_family!(scipy, T: fft fft2 fftn, ifft ifft2 ifftn, irfft irfft2 irfftn, hfft hfft2 hfftn);
    scipy
}

fn complex_signals<T: Signal>() {
    check_any_signal::<T>().finish();
}

fn real_signals<T: Signal + Float>() {
    let mut scipy = check_any_signal::<T>();
    check_family!(scipy, T: rfft rfft2 rfftn, ihfft ihfft2 ihfftn);
    scipy.finish();
}

for_each_type!(complex_signals, c64: C; c128: Z);
for_each_type!(real_signals, f32: f32; f64: f64);

fn cosines_and_sines<T: Signal>() {
    let (gpu, mut scipy) = (gpu(), Reference::of::<T>("cosines", 0.2));
    let x = |shape: &[usize]| sample::<T>(&gpu, 1, shape);
    macro_rules! check {
        ($($one:ident $any:ident),+) => {$(
            for (number, kind) in (1..).zip([Type::One, Type::Two, Type::Three, Type::Four]) {
                let name = |label: &str| format!("{} {number}{label}", stringify!($one));
                let (ortho, padded) = (Over::default().norm(Norm::Ortho), Over::axes(0).lens([6]));
                let short = ortho.clone().lens([if kind == Type::One { 2 } else { 1 }]);
                scipy.check(name(""), fft::$one(x(&[2, 5]), kind));
                scipy.check(name(" all"), fft::$any(x(&[4, 3]), kind, ortho));
                scipy.check(name(" padded"), fft::$any(x(&[3, 2]), kind, padded.norm(Norm::Forward)));
                scipy.check(name(" short"), fft::$any(x(&[3]), kind, short));
            }
        )+};
    }
    check!(dct dctn, idct idctn, dst dstn, idst idstn);
    scipy.finish();
}

for_each_type!(cosines_and_sines, f32);

#[test]
fn frequencies_and_shifts_match_numpy() -> Result<()> {
    let (gpu, mut numpy) = (gpu(), Reference::of::<f64>("helpers", 0.0));
    for n in [1, 4, 5] {
        numpy.check(format!("fftfreq {n}"), fft::fftfreq::<f64>(&gpu, n, 0.3));
        numpy.check(format!("rfftfreq {n}"), fft::rfftfreq::<f64>(&gpu, n, 0.3));
    }
    numpy.check("fftshift", fft::fftshift(sample::<f64>(&gpu, 1, &[3, 2, 5, 1, 2]), ..));
    numpy.check("ifftshift", fft::ifftshift(sample::<f64>(&gpu, 1, &[3, 4, 5]), [0, 2]));
    numpy.finish();
    let is_fast = |&len: &usize| 210u128.pow(11).is_multiple_of(len as u128);
    for len in 1..1100 {
        assert_eq!(Some(fft::next_fast_len(len)?), (len..).find(is_fast));
    }
    refused(fft::next_fast_len(usize::MAX), InvalidArgument, &["no fast length"]);
    Ok(())
}

#[test]
fn bad_axes_and_lengths_are_refused_and_empty_batches_are_not() -> Result<()> {
    let x = |shape: &[usize]| Array::<f32>::zeros(&gpu(), shape).unwrap();
    let refusals = [
        (fft::fft(x(&[])).map(drop), "out of range"),
        (fft::fft2(x(&[4])).map(drop), "out of range"),
        (fft::fftn(x(&[4]), [0, -1]).map(drop), "twice"),
        (fft::fft(x(&[2, 0])).map(drop), "no points along axis 1"),
        (fft::irfft(x(&[1])).map(drop), "no points"),
        (fft::rfftn(x(&[]), ..).map(drop), "needs an axis"),
        (fft::rfftn(x(&[4]), Over::default().lens([4, 4])).map(drop), "not one for each"),
        (fft::ifftn(x(&[4]), Over::default().lens([usize::MAX])).map(drop), "overflows"),
        (fft::dct(x(&[1]), Type::One).map(drop), "needs 2 points"),
        (fft::fftfreq::<f32>(&gpu(), 0, 1.0).map(drop), "no frequencies"),
    ];
    for (result, words) in refusals {
        refused(result, InvalidArgument, &[words]);
    }
    assert_eq!(fft::rfft(x(&[0, 8]))?.shape(), [0, 5]);
    assert_eq!(fft::irfftn(x(&[3, 0]), 0)?.shape(), [4, 0]);
    assert_eq!(fft::dct(x(&[0, 8]), Type::Two)?.shape(), [0, 8]);
    Ok(())
}

fn check<T: Element>(result: Result<Array<T>>, wanted: &[f64]) -> Result<()> {
    let wanted = Vec::from_iter(wanted.iter().map(Z::from));
    near("the result", &host(&result?)?, &wanted, 0.1 * tolerance::<T>())
}

#[test]
fn real_transforms_keep_their_input_and_ignore_what_numpy_does() {
    let (gpu, mut wrong) = (gpu(), Mismatches::default());
    wrong.note("twice on one input", || {
        let bins = [10.0, -2.0, -4.0, 0.0].map(Z::from);
        let spectrum = Array::from_slice(&gpu, [2, 2], &bins)?;
        (0..2).try_for_each(|_| check(fft::irfft2(&spectrum), &[1.0, 2.0, 3.0, 4.0]))?;
        require(spectrum.to_vec()? == bins, "the input has changed")
    });
    wrong.note("a misaligned row", || {
        let rows = Array::from_slice(&gpu, [2, 3], &[9.0, 9.0, 9.0, 2.0, 1.0, 1.0])?;
        check(fft::rfft(rows.slice_axis(0, 1)?), &[4.0, 1.0])
    });
    wrong.note("odd and default lengths", || {
        let bins = Array::from_slice(&gpu, [2], &[4.0, 1.0])?;
        check(fft::irfftn(&bins, Over::axes(0).lens([3])), &[2.0, 1.0, 1.0])?;
        check(fft::irfft(&bins), &[2.5, 1.5])
    });
    wrong.note("imaginary parts at the ends", || {
        let bins = Array::zeros(&gpu, [4097])?;
        bins.slice_axis(0, 0)?.assign(C::new(8192.0, 819_200.0))?;
        check(fft::irfft(bins), &[1.0; 8192])?;
        let bins = Array::from_slice(&gpu, [3], &[C::new(4.0, 8.0), C::ZERO, C::new(0.0, 4.0)])?;
        check(fft::irfft(bins), &[1.0; 4])
    });
    wrong.note("a kept expression", || {
        let ones = Array::<Z>::ones(&gpu, [3, 2])?.sum(1);
        check(fft::irfft(&ones), &[2.0, 0.0, 0.0, 0.0])?;
        check(fft::fft(&ones), &[6.0, 0.0, 0.0])?;
        check(ones.eval(), &[2.0; 3])
    });
    wrong.finish();
}

#[test]
fn a_transposed_array_gives_what_its_copy_gives() -> Result<()> {
    let gpu = gpu();
    let (real, complex) =
        (sample::<f64>(&gpu, 1, &[3, 10, 5, 6]), sample::<Z>(&gpu, 2, &[3, 10, 5, 6]));
    for order in [[3, 2, 1, 0], [1, 3, 0, 2], [0, 1, 3, 2]] {
        let (real, complex) = (real.transpose(order)?, complex.transpose(order)?);
        for axes in [&[0][..], &[1], &[2], &[3], &[0, 1], &[0, 2]] {
            let what = format!("along {axes:?} of the order {order:?}");
            let [got, wanted] = [complex.view(), complex.copy()?].map(|x| fft::fftn(x, axes));
            near(&what, &host(&got?)?, &host(&wanted?)?, 1e-13)?;
            let [got, wanted] = [real.view(), real.copy()?].map(|x| fft::rfftn(x, axes));
            near(&what, &host(&got?)?, &host(&wanted?)?, 1e-13)?;
        }
    }
    Ok(())
}

/// A middle axis takes one of three routes, and an odd length puts real data off its alignment.
#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "cuFFT needs a GPU")]
fn large_transforms_along_any_axis_match_the_sum_that_defines_them() {
    let (gpu, mut wrong) = (gpu(), Mismatches::default());
    for [outer, n, inner] in [
        [70_000, 6, 1],
        [1, 4099, 3],
        [8, 35, 7],
        [9, 35, 7],
        [4, 236, 14],
        [2, 51, 3],
        [2, 512, 3],
        [1, 493, 1100],
        [9, 1023, 1025],
    ] {
        wrong.note(format_args!("{:?}", [outer, n, inner]), || {
            let x = sample::<f32>(&gpu, 1, &[outer, n, inner]);
            let line = host(&x.slice(idx![-1, .., -1])?)?;
            let turn =
                |j: usize, k: usize| Z::from_polar(1.0, -TAU * (j * k % n) as f64 / n as f64);
            let bins = Vec::from_iter((0..n).map(|k| (0..n).map(|j| line[j] * turn(j, k)).sum()));
            let (full, half) = (fft::fftn(&x, 1)?, fft::rfftn(&x, 1)?);
            near("fft", &host(&full.slice(idx![-1, .., -1])?)?, &bins, 1e-5)?;
            near("rfft", &host(&half.slice(idx![-1, .., -1])?)?, &bins[..n / 2 + 1], 1e-5)?;
            let restores =
                |what, back: Array<f32>| require((back - &x).abs().max(..).item()? < 2e-5, what);
            restores("irfft", fft::irfftn(half, Over::axes(1).lens([n]))?)?;
            restores("idct", fft::idctn(fft::dctn(&x, Type::Two, 1)?, Type::Two, 1)?)
        });
    }
    wrong.finish();
}

fn of_constant(gpu: &Stream, n: usize, value: f64) -> Result<Array<Z>> {
    fft::fft(Array::full(gpu, [n], value)?)
}

fn check_peak(bins: &Array<Z>, peak: f64) -> Result<()> {
    let mut wanted = vec![Z::ZERO; bins.len()];
    wanted[0] = peak.into();
    near("the spectrum", &bins.to_vec()?, &wanted, 1e-12 / 131.0)
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "cuFFT needs a GPU")]
fn two_streams_share_a_plan_and_get_their_own_bits() -> Result<()> {
    let alone = [1.0, 2.0].map(|value| (value, of_constant(&gpu(), 4099, value).unwrap()));
    alone.iter().try_for_each(|(value, bins)| check_peak(bins, 4099.0 * value))?;
    std::thread::scope(|scope| {
        for (value, bins) in &alone {
            scope.spawn(move || {
                let (gpu, bins) = (gpu(), bins.to_vec().unwrap());
                let all =
                    Vec::from_iter((0..100).map(|_| of_constant(&gpu, 4099, *value).unwrap()));
                assert!(all.iter().all(|each| each.to_vec().unwrap() == bins));
            });
        }
    });
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "cuFFT needs a GPU")]
fn a_prime_length_is_captured_once_it_has_been_planned() {
    let test = || {
        let gpu = gpu();
        refused(gpu.capture(|| of_constant(&gpu, 131, 1.0)), InvalidState, &["prime factor"]);
        check_peak(&of_constant(&gpu, 131, 1.0)?, 131.0)?;
        let x = Array::<f64>::zeros(&gpu, [131])?;
        let (graph, bins) = gpu.capture(|| fft::fft(&x))?;
        x.assign(1.0)?;
        gpu.replay(&graph)?;
        check_peak(&bins, 131.0)
    };
    alone(|| test().unwrap());
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "cuFFT needs a GPU")]
fn short_lived_threads_leave_one_plan_and_no_memory() {
    let test = || {
        // A limit stands in for the end of the device's memory, which other tests are using.
        const FREE: usize = 256 << 20;
        let context = gpu().context().clone();
        let pool = context.pool();
        pool.set_limit(Some(FREE));
        for _ in 0..100 {
            let transform = || check_peak(&of_constant(&gpu(), 4099, 1.0)?, 4099.0);
            std::thread::spawn(transform).join().unwrap()?;
        }
        let stats = PlanCache::of(&context)?.stats();
        assert_eq!((stats.plans, stats.misses), (1, 1));
        assert_eq!(pool.stats()?.in_use, 0);
        let last_of = |len: usize| Array::<u8>::zeros(&gpu(), [len])?.slice(idx![-1])?.item();
        assert_eq!(last_of(FREE)?, 0);
        // Running out gives back the plan and the pool's memory.
        refused(last_of(FREE + 1), OutOfMemory, &[]);
        assert_eq!((PlanCache::of(&context)?.stats().plans, pool.stats()?.reserved), (0, 0));
        assert_eq!(last_of(FREE)?, 0);
        Result::<()>::Ok(())
    };
    alone(|| test().unwrap());
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "cuFFT needs a GPU")]
fn huge_batches_are_transformed() -> Result<()> {
    let _turn = support::much_memory();
    let row = cuda_array::Expr::index(&gpu(), [(1 << 23) + 5, 256], 0) % 7;
    let sums = fft::rfft(row.cast::<f32>())?.slice(idx![.., 0])?;
    let wanted = cuda_array::Expr::index(sums.stream(), sums.shape(), 0) % 7 * 256;
    assert!(sums.real().array_equal(wanted.cast::<f32>())?);
    Ok(())
}

/// The transform of `x` along `axis`, from the sum that defines it.
fn by_definition<T: Element>(x: &Array<T>, axis: usize) -> Result<Vec<Z>> {
    let (n, inner) = (x.shape()[axis], x.shape()[axis + 1..].iter().product::<usize>());
    let values = host(x)?;
    let bin = |place: usize| {
        let k = place / inner % n;
        let turn = |j: usize| Z::from_polar(1.0, -TAU * (j * k % n) as f64 / n as f64);
        (0..n).map(|j| values[place - k * inner + j * inner] * turn(j)).sum()
    };
    Ok((0..values.len()).map(bin).collect())
}

#[test]
fn short_transforms_of_any_layout_match_the_sum_that_defines_them() -> Result<()> {
    let gpu = gpu();
    for (shape, axis) in [
        (&[1100, 2][..], 1),
        (&[3, 29, 37], 0),
        (&[45, 3, 19], 1),
        (&[5, 7, 3, 11], 2),
        (&[2, 3, 2, 3, 2, 3], 3),
        (&[131, 12], 1),
        (&[31, 130], 0),
        (&[9, 32, 15], 1),
    ] {
        let reversed = Vec::from_iter(shape.iter().rev().copied());
        let mut doubled = shape.to_vec();
        doubled[shape.len() - 1] *= 2;
        for (layout, x) in [
            ("plain", sample::<C>(&gpu, 1, shape)),
            ("transposed", sample(&gpu, 2, &reversed).t()),
            ("strided", sample(&gpu, 3, &doubled).slice_axis(-1, Index::from(..).step(-2))?),
        ] {
            let (what, n) = (format!("{layout} {shape:?}"), shape[axis]);
            let bins = fft::fftn(&x, axis)?;
            near(&what, &host(&bins)?, &by_definition(&x, axis)?, 5e-7)?;
            near(&what, &host(&fft::ifftn(&bins, axis)?)?, &host(&x)?, 1e-6)?;

            let real = x.real().cast::<f64>().eval()?;
            let wanted = Array::from_slice(&gpu, shape, &by_definition(&real, axis)?)?;
            let half = fft::rfftn(&real, axis)?;
            near(&what, &host(&half)?, &host(&wanted.slice_axis(axis, ..n / 2 + 1)?)?, 4e-15)?;
            let back = fft::irfftn(half, Over::axes(axis).lens([n]))?;
            near(&what, &host(&back)?, &host(&real)?, 4e-15)?;

            fft::fftn_into(&x, axis, &x)?;
            assert!(x.to_vec()? == bins.to_vec()?, "{what} in place");
        }
    }
    Ok(())
}

#[test]
fn a_short_transform_has_the_same_bits_however_many_axes_the_batch_has() -> Result<()> {
    let x = sample::<C>(&gpu(), 1, &[2, 3, 2, 3, 2, 31]);
    assert!(fft::fft(&x)?.to_vec()? == fft::fft(x.reshape([72, 31])?)?.to_vec()?);
    Ok(())
}
