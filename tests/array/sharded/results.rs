//! With 1, 2 and 3 ranks, each operation gives what it gives on one GPU.

use cuda_array::ndimage::{self, Mode};
use cuda_array::random::Generator;
use cuda_array::sharded::Sharded;
use cuda_array::{Array, Axes, Complex, Element, Expr, Keep, Pad, Result, f16, fft};

use super::ranks::as_ranks;
use super::{numbers, stand_in};

#[track_caller]
fn same<T: Element>(found: &Array<T>, expected: &Array<T>) -> Result<()> {
    assert_eq!((found.shape(), found.to_vec()?), (expected.shape(), expected.to_vec()?));
    Ok(())
}

/// For `f32` and its complex type.
#[track_caller]
fn close<T: Element>(found: &Array<T>, expected: &Array<T>) -> Result<()> {
    assert_eq!(found.shape(), expected.shape());
    let [found, expected] = [found.to_vec()?, expected.to_vec()?];
    let [found, expected]: [&[f32]; 2] = [&found, &expected].map(|all| bytemuck::cast_slice(all));
    let largest = expected.iter().fold(0.0, |most: f32, value| most.max(value.abs()));
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 2e-6 * largest);
    assert!(is_close, "{found:?} is not {expected:?}");
    Ok(())
}

#[support::test_with_nvrtc]
fn any_split_gathers_and_becomes_any_other() {
    as_ranks(&[1, 2, 3], |world, _| {
        for shape in [[5, 2, 4], [2, 0, 3]] {
            let whole = numbers(&world, &shape)?;
            for from in 0..3 {
                let x = Sharded::from_whole(&world, &whole, from)?;
                same(&x.gather()?, &whole)?;
                for to in 0..3 {
                    let y = x.resplit(to)?;
                    assert_eq!((y.shape(), y.axis()), (&shape[..], to));
                    same(y.local(), &whole.array_split(world.ranks(), to)?[world.rank()])?;
                }
            }
        }
        // The first rank has no rows, unless it is the only one.
        let whole = numbers(&world, &[2, 7])?;
        let part = whole.split_at(&[0, 6][..world.ranks() - 1], 1)?.remove(world.rank());
        let x = Sharded::from_parts(&world, part, -1)?;
        same(&x.gather()?, &whole)?;
        same(x.resplit(1)?.local(), &whole.array_split(world.ranks(), 1)?[world.rank()])
    });
}

#[support::test_with_nvrtc]
fn indices_draws_and_whole_operands_line_up_with_the_rows() {
    as_ranks(&[1, 2, 3], |world, _| {
        let draw = || Generator::new(world.stream(), 5).random::<f32>([2, 5]);
        for axis in 0..2 {
            same(&Sharded::from_whole(&world, draw(), axis)?.gather()?, &draw().eval()?)?;
        }
        let x = Sharded::from_fn(&world, [2, 5], 1, |i| (&i[0] * 5 + &i[1]).cast::<f32>())?;
        let y = Sharded::from_whole(&world, numbers(&world, &[2, 5])?, 1)?;
        let (row, column) = (numbers(&world, &[5])?, numbers(&world, &[2, 1])?);
        let z = x.map(|part| part * x.beside(&y) + x.part_of(&row) * x.part_of(&column))?;
        let [y, row, column] = [y.gather()?.to_vec()?, row.to_vec()?, column.to_vec()?];
        let expected = (0..10).map(|i| i as f32 * y[i] + row[i % 5] * column[i / 5]);
        assert_eq!(z.gather()?.to_vec()?, Vec::from_iter(expected));
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn reductions_over_any_axes_are_those_of_the_whole() {
    as_ranks(&[1, 2, 3], |world, _| {
        // The ranks' shares differ, and along axis 0 the third has none.
        let whole = numbers(&world, &[2, 7])?;
        for axis in 0..2 {
            let x = Sharded::from_whole(&world, &whole, axis)?;
            for axes in [Axes::from(..), 0.into(), Keep(-1).into()] {
                same(&x.sum(axes.clone())?, &whole.sum(axes).eval()?)?;
            }
            same(&x.min(..)?, &whole.min(..).eval()?)?;
            same(&x.reduce(0, Expr::sum)?, &whole.sum(0).eval()?)?;
            same(&world.sum(x.local().sum(..))?, &whole.sum(..).eval()?)?;
            close(&x.mean(..)?, &whole.mean(..).eval()?)?;
        }
        let empty = Sharded::from_whole(&world, numbers(&world, &[0, 2])?, 0)?;
        assert_eq!(empty.sum(0)?.to_vec()?, [0.0; 2]);
        assert!(empty.min(0).is_err() && empty.min(1)?.is_empty());
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn the_first_extreme_or_nan_is_found_on_whichever_rank_it_is() {
    as_ranks(&[3], |world, _| {
        for (values, place) in
            [([3.0, 2.0, 1.0, 5.0, 1.0, 1.0], 2), ([0.0, 2.0, 1.0, f32::NAN, f32::NAN, 1.0], 3)]
        {
            let whole = Array::from_slice(world.stream(), [2, 3], &values)?;
            assert_eq!(Sharded::from_whole(&world, whole, 1)?.argmin(..)?.item()?, place);
        }
        Ok(())
    });
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "it compiles many kernels")]
fn reductions_of_each_kind_keep_their_range_and_precision() {
    fn agree<T: Element>(found: Array<T>, expected: Expr<T>) -> Result<()> {
        assert_eq!(found.shape(), expected.shape()?);
        for (found, expected) in found.to_vec()?.into_iter().zip(expected.to_vec()?) {
            let [a, b] = [found, expected].map(T::approximate);
            assert!(a == b || (a - b).abs() <= 1e-13 * b.abs(), "{a} is not {b}");
        }
        Ok(())
    }
    as_ranks(&[3], |world, _| {
        let small = numbers(&world, &[7, 3])?.cast::<f64>().eval()?;
        for (scale, offset) in
            [(1.0, 0.0), (1.0, 1e8), (1.2e307, 0.0), (1e306, 1.6e308), (1e-200, 0.0)]
        {
            let whole = (&small * scale + offset).eval()?;
            let x = Sharded::from_whole(&world, &whole, 0)?;
            agree(x.mean(0)?, whole.mean(0))?;
            agree(x.std(0)?, whole.std(0))?;
            agree(x.var(..)?, whole.var(..))?;
            agree(x.std_ddof(0, 1)?, whole.std_ddof(0, 1))?;
            agree(x.var_ddof(1, 2)?, whole.var_ddof(1, 2))?;
            agree(x.max(0)?, whole.max(0))?;
            agree(x.argmax(0)?, whole.argmax(0))?;
        }
        let complex = cuda_array::complex(&small, small.square()).eval()?;
        let x = Sharded::from_whole(&world, &complex, 1)?;
        agree(x.mean(1)?.imag().eval()?, complex.mean(1).imag())?;
        agree(x.std(..)?, complex.std(..))?;
        let mask = small.greater(5.0).eval()?;
        let x = Sharded::from_whole(&world, &mask, 1)?;
        agree(x.any(1)?, mask.any(1))?;
        agree(x.all(1)?, mask.all(1))?;
        agree(x.sum(..)?, mask.sum(..))?;
        agree(x.mean(..)?, mask.mean(..))?;
        // The first two ranks' sums are out of range.
        let halves = [6e4, 6e4, -6e4, -6e4, 1.0, 2.0].map(f16::from_f32);
        let x = Sharded::from_whole(&world, Array::from_slice(world.stream(), [6], &halves)?, 0)?;
        assert_eq!(x.sum(..)?.item()?, f16::from_f32(3.0));
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn a_variance_loses_nothing_to_a_large_mean() {
    as_ranks(&[2], |world, _| {
        // Neither mean is an `f64`, nor are three of the integers.
        let integers =
            Array::from_slice(world.stream(), [4], &[0, 1, 2, 3].map(|i| i + (1i64 << 60)))?;
        let floats =
            Array::from_slice(world.stream(), [4], &[0.0, 2.0, 2.0, 2.0].map(|x| x + 1e16))?;
        let of_integers = Sharded::from_whole(&world, integers, 0)?.var(..)?.item()?;
        let of_floats: f64 = Sharded::from_whole(&world, &floats, 0)?.var(..)?.item()?;
        assert!((of_integers - 1.25).abs() < 1e-15, "{of_integers}");
        assert!((of_floats - 0.75).abs() < 1e-15, "{of_floats}");

        // The squared distances from the mean add up to 3.
        let x = Sharded::<f64>::from_whole(&world, floats, 0)?;
        let (sample, root) = (x.var_ddof(.., 1)?.item()?, x.std_ddof(.., 2)?.item()?);
        assert!((sample - 1.0).abs() < 1e-15, "{sample}");
        assert!((root - 1.5f64.sqrt()).abs() < 1e-15, "{root}");
        assert_eq!([x.var_ddof(.., 4)?.item()?, x.var_ddof(.., 5)?.item()?], [f64::INFINITY; 2]);
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn a_product_of_16_bit_floats_is_rounded_only_at_the_end() {
    as_ranks(&[2], |world, _| {
        let vector = |values: [f32; 4]| {
            let whole = Array::from_slice(world.stream(), [4], &values.map(f16::from_f32))?;
            Sharded::from_whole(&world, whole, 0)
        };
        let (a, b) = (vector([300.0, 1.0, 300.0, 1.0])?, vector([300.0, 1.0, -300.0, 1.0])?);
        assert_eq!(a.t_matmul(&b)?.item()?, f16::from_f32(2.0));
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn a_rank_with_no_rows_takes_part_in_what_needs_a_row() {
    as_ranks(&[2], |world, _| {
        let whole = numbers(&world, &[1, 3])?;
        let x = Sharded::from_whole(&world, &whole, 0)?;
        same(&x.map(|_| x.part_of(&whole))?.gather()?, &whole)?;
        let shifted = |x: &Array<f32>| x.pad([(1, 0), (0, 0)], Pad::Edge)?.slice_axis(0, ..-1);
        same(&x.stencil(1, shifted)?.gather()?, &whole)?;
        same(&x.stencil_periodic(1, shifted)?.gather()?, &whole)
    });
}

#[support::test_with_nvrtc]
fn products_are_those_of_the_whole() {
    as_ranks(&[1, 2, 3], |world, _| {
        let weights = numbers(&world, &[3, 2])?;
        for rows in [2, 7] {
            let whole = numbers(&world, &[rows, 3])?;
            let a = Sharded::from_whole(&world, &whole, 0)?;
            let (b, product) = (a.matmul(&weights)?, whole.matmul(&weights)?);
            same(&b.gather()?, &product)?;
            same(&a.t_matmul(&b)?, &whole.t().matmul(&product)?)?;
        }
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn a_filter_with_halos_is_that_of_the_whole() {
    as_ranks(&[1, 2, 3], |world, _| {
        // A halo spans two neighbours, and along axis 1 the third rank has no rows.
        let (whole, weights) = (numbers(&world, &[4, 2])?, numbers(&world, &[5, 5])?);
        for axis in 0..2 {
            let x = Sharded::from_whole(&world, &whole, axis)?;
            for mode in [Mode::Mirror, Mode::Constant, Mode::Wrap] {
                let filter = |x: &Array<f32>| ndimage::correlate(x, &weights, mode);
                let y = match mode {
                    Mode::Wrap => x.stencil_periodic(2, filter)?,
                    _ => x.stencil(2, filter)?,
                };
                same(&y.gather()?, &filter(&whole)?)?;
            }
        }
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn transforms_in_two_and_three_dimensions_are_those_of_the_whole() {
    as_ranks(&[1, 2, 3], |world, _| {
        // The half spectrum of the first leaves the third rank no rows.
        for shape in [&[5, 3][..], &[2, 3, 6]] {
            let (real, len) = (numbers(&world, shape)?, shape[shape.len() - 1]);
            let (half, full) = (fft::rfftn(&real, ..)?, fft::fftn(&real, ..)?);
            let twice: Array<Complex<f32>> = fft::fftn(&full, ..)?;
            for axis in 0..if world.ranks() == 3 { shape.len() } else { 1 } {
                let spectrum = Sharded::from_whole(&world, &real, axis)?.rfftn()?;
                assert_eq!(spectrum.axis(), usize::from(axis != 1 || shape.len() == 2));
                close(&spectrum.gather()?, &half)?;
                close(&spectrum.resplit(axis)?.irfftn(len)?.gather()?, &real)?;
                let spectrum = Sharded::from_whole(&world, &full, axis)?.fftn()?;
                assert_eq!(spectrum.axis(), usize::from(axis == 0));
                close(&spectrum.gather()?, &twice)?;
                close(&spectrum.resplit(axis)?.ifftn()?.gather()?, &full)?;
            }
        }
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn files_are_those_of_the_whole() {
    as_ranks(&[1, 3], |world, folder| {
        let [saved, own] = ["saved".into(), world.rank().to_string()].map(|name| folder.join(name));
        for shape in [[5, 2, 4], [2, 0, 3]] {
            let whole = numbers(&world, &shape)?;
            for axis in (0..3).filter(|&axis| axis == 1 || !whole.is_empty()) {
                for stored in [whole.to_column_major()?, whole.view()] {
                    stored.save(&own)?;
                    same(&Sharded::load(&world, &own, axis)?.gather()?, &whole)?;
                }
                Sharded::from_whole(&world, &whole, axis)?.save(&saved)?;
                assert_eq!(std::fs::read(&saved)?, std::fs::read(&own)?);
            }
        }
        Ok(())
    });
}

#[support::test_with_nvrtc]
#[cfg_attr(feature = "gpu", ignore = "only the stand-in for NCCL counts bytes")]
fn a_rank_receives_the_bytes_that_the_guide_gives() {
    as_ranks(&[3], |world, _| {
        let x = Sharded::from_whole(&world, numbers(&world, &[6, 9])?, 0)?;
        let (whole, row) = (6 * 9 * 4, 9 * 4);
        // The communicator's own check takes 64 bytes from each of the two peers.
        let received = |done: Result<()>| done.map(|()| stand_in::take_bytes_received() - 2 * 64);
        assert_eq!(received(x.gather().map(drop))?, whole * 2 / 3);
        assert_eq!(received(x.resplit(1).map(drop))?, whole * 2 / 9);
        assert_eq!(received(x.sum(0).map(drop))?, 2 * row);
        assert_eq!(received(x.sum(1).map(drop))?, 6 * 4 * 2 / 3);
        assert_eq!(received(x.t_matmul(&x).map(drop))?, 2 * 9 * row);
        assert_eq!(received(x.stencil_periodic(1, Array::copy).map(drop))?, 2 * row);
        assert_eq!(received(x.rfftn().map(drop))?, 2 * 2 * [2, 2, 1][world.rank()] * 8);
        Ok(())
    });
}
