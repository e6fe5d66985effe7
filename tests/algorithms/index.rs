use cuda_array::ErrorKind::{InvalidArgument, InvalidState};
use cuda_array::{
    Array, Bounds, Complex, Expr, Result, Stream, f16, idx, ravel_multi_index, select,
};

use crate::{numpy, same, sample, vector};
use support::expected::Near::Bits;
use support::{gpu, refused, sibling};

fn stacked(parts: impl IntoIterator<Item = Result<Array<i64>>>) -> Result<Array<i64>> {
    Array::stack(&parts.into_iter().collect::<Result<Vec<_>>>()?, 0)
}

fn check_masks(gpu: &Stream, lengths: &[usize]) -> Result<()> {
    for &len in lengths {
        let (host, x) = sample(gpu, &[len], |rng| rng.f32());
        for least in [-1.0, 0.5, 0.99, 2.0] {
            let kept: Vec<_> = host.iter().copied().filter(|&x| x > least).collect();
            same(&x.extract(x.greater(least))?.to_vec()?, &kept, (len, least));
        }
    }
    Ok(())
}

/// Whole numbers, whose sums are exact in any order. Only sums of many wide rows are sorted.
fn check_scatters(gpu: &Stream, sizes: &[(usize, usize)], widths: &[usize]) -> Result<()> {
    for (&(picks, size), &width) in
        sizes.iter().flat_map(|sizes| widths.iter().map(move |width| (sizes, width)))
    {
        let (places, indices) = sample(gpu, &[picks], |rng| rng.i64(0..size as i64));
        let (host, values) = sample(gpu, &[picks, width], |rng| f32::from(rng.i8(..)));
        let [mut last, mut sums, mut least] = [(); 3].map(|()| vec![0.0f32; width * size]);
        for (i, &value) in host.iter().enumerate() {
            let place = width * places[i / width] as usize + i % width;
            (last[place], sums[place], least[place]) =
                (value, sums[place] + value, least[place].min(value));
        }
        let [set, added, lowered] =
            [(); 3].map(|()| Array::<f32>::zeros(gpu, [size, width]).unwrap());
        set.at(&indices).set(&values)?;
        added.at(&indices).add(&values)?;
        lowered.at(&indices).minimum(&values)?;
        same(&set.to_vec()?, &last, (picks, size, width));
        same(&added.to_vec()?, &sums, (picks, size, width));
        same(&lowered.to_vec()?, &least, (picks, size, width));
    }
    Ok(())
}

tests! {
    fn triangles_of_indices_take_time_for_their_own_elements_alone() {
        let gpu = gpu();
        let lists = |pair: [Array<i64>; 2]| pair.map(|list| list.to_vec().unwrap());
        for (shape @ [rows, columns], k) in [[0, 3], [1, 1], [3, 5], [5, 3]].into_iter().flat_map(|shape| {
            [i64::MIN, -5, -4, -2, -1, 0, 1, 2, 4, 5, i64::MAX].map(|k| (shape, k))
        }) {
            let all = (0..rows as i64).flat_map(|i| (0..columns as i64).map(move |j| (i, j)));
            let upper: (Vec<_>, Vec<_>) = all.clone().filter(|(i, j)| j - i >= k).unzip();
            let lower: (Vec<_>, Vec<_>) = all.filter(|(i, j)| j - i <= k).unzip();
            assert_eq!(lists(Array::triu_indices(&gpu, shape, k)?), [upper.0, upper.1], "{shape:?} {k}");
            assert_eq!(lists(Array::tril_indices(&gpu, shape, k)?), [lower.0, lower.1], "{shape:?} {k}");
        }
        let n = 1i64 << 40;
        let corner = [vec![0, 0, 1], vec![n - 2, n - 1, n - 1]];
        assert_eq!(lists(Array::triu_indices(&gpu, [n as usize; 2], n - 2)?), corner);
        let corner = [vec![n - 2, n - 1, n - 1], vec![0, 0, 1]];
        assert_eq!(lists(Array::tril_indices(&gpu, [n as usize; 2], 2 - n)?), corner);
        assert!(Array::triu_indices(&gpu, [n as usize; 2], 0).is_err());
        Ok(())
    }

    fn indexing_matches_numpy() {
        let mut numpy = numpy("indexing");
        let (gpu, x) = (numpy.gpu.clone(), numpy.input::<i16>("x"));
        let [i, j, wild] = ["i", "j", "wild"].map(|name| numpy.input::<i64>(name));
        let (order, view) = (x.argsort(1)?, x.slice(idx![..;-1, 1.., ..;2])?.transpose([1, 0, 2])?);
        let rows = x.slice(idx![.., .., 0])?.greater(0);
        let reads = [
            ("first", x.at(&i)),
            ("two", x.at((&i, &j))),
            ("three", x.at((&i, 1, &j))),
            ("second", x.at((.., &i))),
            ("apart", x.at((&i, .., &j))),
            ("last_two", x.at((.., &i, &j))),
            ("view", view.at([&j, &i])),
            ("view_flat", view.flat(&i * 7)),
            ("axis", x.at_axis(&j, -1)),
            ("clip", x.flat(&wild).bounds(Bounds::Clip)),
            ("wrap", x.flat(&wild).bounds(Bounds::Wrap)),
            ("along", x.along_axis(order.slice(idx![..1, ..2])?, 1)),
            ("mask_rows", x.at(&rows)),
            ("mask_inner", x.at((.., x.slice(idx![0])?.greater(0)))),
        ];
        for (name, selection) in reads {
            numpy.check(name, Bits, selection.get().eval());
        }
        numpy.check("mask", Bits, x.extract(x.greater(0)));
        numpy.check("mask_view", Bits, view.extract(view.greater(0)));
        numpy.check("compress", Bits, x.compress(vector(&gpu, &[true, false, true]), 1));
        numpy.check("flatnonzero", Bits, view.greater(0).flatnonzero());
        numpy.check("nonzero", Bits, Array::stack(&x.greater(5).nonzero()?, 0));
        numpy.check("argwhere", Bits, x.greater(5).argwhere());
        numpy.check("select", Bits, select([(x.greater(5), x.expr()), (x.greater(0), -&x)], 100).eval());
        numpy.check("indices", Bits, Array::indices(&gpu, [2, 3]));
        numpy.check("unravel", Bits, stacked((&i + 20).unravel_index([4, 5, 3]).iter().map(Expr::eval)));
        numpy.check("ravel_wrap", Bits, ravel_multi_index([&i, &j], [3, 2], Bounds::Wrap).eval());
        numpy.check("ravel_clip", Bits, ravel_multi_index([&i, &j], [3, 2], Bounds::Clip).eval());
        numpy.check("triu", Bits, Array::stack(&Array::triu_indices(&gpu, [3, 4], 1)?, 0));
        numpy.check("tril", Bits, Array::stack(&Array::tril_indices(&gpu, [4, 3], -1)?, 0));

        let values = Array::arange(&gpu, 0i16, 60, 1)?.reshape([2, 2, 5, 3])?;
        let mut check = |name: &str, change: &dyn Fn(&Array<i16>) -> Result<()>| {
            numpy.check(name, Bits, x.copy().and_then(|y| change(&y).map(|()| y)));
        };
        check("set", &|y| y.at(&i).set(&values));
        check("set_inner", &|y| y.flip(0)?.at((.., &i)).set(y.slice(idx![0, 0])?));
        check("set_mask", &|y| y.at(&rows).set(y.at(&rows).get().eval()?.flip(0)?));
        check("add", &|y| y.at(&i).add(&values));
        check("min", &|y| y.at((&i, .., &j)).minimum((-values.slice_axis(-1, 0)?).floor_divide(5)));
        check("max", &|y| y.at(&i).maximum(&values / 9));
        check("put", &|y| y.t().put(&i * 7, 50));
        check("put_along", &|y| y.put_along_axis(order.slice(idx![.., ..1])?, 50, 1));
        check("putmask", &|y| y.putmask(x.greater(0), -&x));
        let matrix = x.slice(idx![0])?.copy()?;
        numpy.check("fill_diagonal", Bits, matrix.fill_diagonal(50).map(|()| matrix));
        numpy.finish();
        Ok(())
    }

    fn a_bad_index_is_named_and_changes_nothing() {
        let gpu = gpu();
        let (x, bad) = (vector(&gpu, &[0, 1, 2]), vector(&gpu, &[0i64, 5]));
        let (target, named) = (vector(&gpu, &[7, 7]), ["index 5", "size 3"]);
        refused(x.take(&bad).eval(), InvalidArgument, &named);
        refused(x.take(&bad).sum(..).item(), InvalidArgument, &named);
        refused(x.take(&bad).cumsum(0).eval(), InvalidArgument, &named);
        refused(target.assign(x.take(&bad)), InvalidArgument, &named);
        refused(x.put(&bad, 9), InvalidArgument, &named);
        refused(x.at(&bad).add(9), InvalidArgument, &named);
        refused(x.take(-&bad).eval(), InvalidArgument, &["index -5", "size 3"]);
        refused(x.take(i64::MIN).eval(), InvalidArgument, &["index -9223372036854775808"]);
        assert_eq!((x.to_vec()?, bad.to_vec()?, target.to_vec()?), (vec![0, 1, 2], vec![0, 5], vec![7, 7]));
        assert_eq!(x.take(vector(&gpu, &[-1i64])).to_vec()?, [2]);
        // Lanes past the end of three indices would be out of range, but do not exist.
        assert_eq!(x.take(Expr::index(&gpu, [3], 0)).to_vec()?, [0, 1, 2]);

        let empty = x.slice(idx![..0])?;
        refused(empty.flat(&bad).bounds(Bounds::Wrap).get().eval(), InvalidArgument, &["size 0"]);
        assert!(empty.take(bad.slice(idx![..0])?).to_vec()?.is_empty());
        assert_eq!(x.slice(idx![1])?.take(&bad * 0).to_vec()?, [1, 1]);
        refused(x.at((0, 0)).get().eval(), InvalidArgument, &["more picks than axes"]);
        refused(x.at(bad.greater(0)).set(1), InvalidArgument, &["[2]", "[3]"]);
        refused(x.extract(bad.greater(0)), InvalidArgument, &["[2]", "[3]"]);
        refused(x.at(0).set(&target), InvalidArgument, &["[2]", "broadcast"]);
        refused(x.broadcast_to([2, 3])?.put(0, 1), InvalidArgument, &["read-only"]);
        refused(ravel_multi_index([-&bad], [9], Bounds::Check).eval(), InvalidArgument, &["index -5"]);
        Ok(())
    }

    fn only_unchecked_indices_can_be_captured() {
        let gpu = gpu();
        let (x, indices) = (vector(&gpu, &[1f32, 2.0, 3.0]), vector(&gpu, &[0i64, 5, 2]));
        refused(gpu.capture(|| x.take(&indices).eval()), InvalidState, &["Bounds::Clip"]);
        let (graph, ()) = gpu.capture(|| x.at(&indices).bounds(Bounds::Wrap).add(1.0))?;
        (0..2).try_for_each(|_| gpu.replay(&graph))?;
        assert_eq!(x.to_vec()?, [3.0, 2.0, 7.0]);
        Ok(())
    }

    fn of_duplicate_indices_the_last_wins() {
        let gpu = gpu();
        for _run in 0..if cfg!(feature = "gpu") { 200 } else { 2 } {
            let x = Array::<i32>::zeros(&gpu, [3])?;
            let before = &x + 1;
            x.put(vector(&gpu, &[0, 1, 0, 1]), vector(&gpu, &[5, 6, 7, 8]))?;
            assert_eq!((x.to_vec()?, before.to_vec()?), (vec![7, 8, 0], vec![1; 3]));
            let (pair, index) = (Array::<i32>::zeros(&gpu, [2])?, Expr::index(&gpu, [100_000], 0));
            pair.put(&index % 2, index.cast::<i32>())?;
            assert_eq!(pair.to_vec()?, [99998, 99999]);
        }
        Ok(())
    }

    fn scatters_on_both_sides_of_each_change_of_method() {
        check_scatters(&gpu(), &[(0, 3), (1, 1), (16, 2), (17, 1), (18, 40), (64, 3), (65, 3), (300, 500), (2048, 3), (2049, 3), (40_001, 37), (2100, 500), (2100, 90_000), (8300, 100), (8300, 40000)], &[1, 2, 5])
    }

    fn many_wide_rows_are_sorted_and_combined_in_rounds() {
        // Each has just over 2¹⁸ values, below which nothing is sorted.
        [(129, 3), (257, 1), (2049, 300), (40_001, 37)].into_iter().try_for_each(|(picks, size)| check_scatters(&gpu(), &[(picks, size)], &[(1 << 18) / picks + 1]))
    }

    fn every_kind_of_element_is_scattered() {
        let gpu = gpu();
        let (indices, ones) = (Expr::index(&gpu, [6000], 0) % 2, Array::<f16>::zeros(&gpu, [2])?);
        // Added one by one in 16 bits, these would stop at 2048.
        ones.at(&indices).add(f16::ONE)?;
        assert_eq!(ones.to_vec()?, [f16::from_f32(3000.0); 2]);
        let integers = vector(&gpu, &[5i64, -5]);
        integers.at(&indices).maximum(&indices * 3)?;
        integers.at(&indices).add(-1)?;
        assert_eq!(integers.to_vec()?, [-2995, -2997]);
        let complex = Array::<Complex<f64>>::zeros(&gpu, [2])?;
        complex.at(&indices).add(Complex::new(1.0, 2.0))?;
        assert_eq!(complex.extract(complex.real().greater(0.0))?.to_vec()?, [Complex::new(3000.0, 6000.0); 2]);
        Ok(())
    }

    fn some_rows_of_a_long_array_are_picked_once_and_others_often() {
        let (gpu, rows, picks) = (gpu(), 20_000, 2500);
        // Each third pick is one of five rows, which no other pick has.
        let row = |pick: usize| if pick.is_multiple_of(3) { pick % 5 * 7 + 1 } else { pick * 7 };
        let places = Array::from_slice(&gpu, [picks], &Vec::from_iter((0..picks).map(|pick| row(pick) as i64)))?;
        for columns in [1, 3, 9] {
            let term = |cell: usize| (cell % 11) as f64 - 5.0;
            let values = Array::from_slice(&gpu, [picks, columns], &Vec::from_iter((0..picks * columns).map(term)))?;
            let wanted = |update: fn(f64, f64) -> f64| {
                let mut all = vec![1.0; rows * columns];
                for cell in 0..picks * columns {
                    let element = &mut all[row(cell / columns) * columns + cell % columns];
                    *element = update(*element, term(cell));
                }
                all
            };
            let (real, bytes) = (Array::<f64>::ones(&gpu, [rows, columns])?, Array::<i8>::ones(&gpu, [rows, columns])?);
            let complex = Array::<Complex<f32>>::ones(&gpu, [rows, columns])?;
            real.at(&places).minimum(&values)?;
            same(&real.to_vec()?, &wanted(f64::min), "minimum");
            real.at(&places).set(&values)?;
            same(&real.to_vec()?, &wanted(|_, new| new), "set");
            bytes.at(&places).add(values.cast::<i8>())?;
            complex.at(&places).add(values.cast::<Complex<f32>>() * Complex::new(1.0, -1.0))?;
            let sums = wanted(|old, new| old + new);
            same(&bytes.to_vec()?, &Vec::from_iter(sums.iter().map(|&sum| sum as i64 as i8)), "bytes");
            let sums = sums.iter().map(|&sum| Complex::new(sum as f32, 1.0 - sum as f32));
            assert!(complex.to_vec()?.into_iter().eq(sums), "{columns} complex columns");
        }
        Ok(())
    }

    fn rows_and_columns_are_scattered_in_any_layout() {
        let gpu = gpu();
        let whole = Array::<f32>::zeros(&gpu, [4, 5, 6, 7])?;
        for view in [whole.view(), whole.flip([0, 3])?, whole.t(), whole.slice(idx![.., 1.., .., ..2])?] {
            for (axis, picks) in [(0, 7), (1, 7), (3, 7), (2, 70), (2, 2100)] {
                let (size, index) = (view.shape()[axis] as i64, Expr::index(&gpu, view.shape(), axis));
                whole.assign(0.0)?;
                view.at_axis(Expr::index(&gpu, [picks], 0) % size, axis).add(1.0)?;
                let counts = (-index + (picks as i64 + size - 1)) / size;
                assert!(view.array_equal(counts.cast::<f32>())?, "{view:?}, axis {axis}");
                assert_eq!(whole.sum(..).item()?, view.sum(..).item()?);
            }
        }
        Ok(())
    }

    fn long_rows_are_updated_to_their_ends() {
        let gpu = gpu();
        let (x, rows) = (Array::<i32>::zeros(&gpu, [4, 90_001])?, vector(&gpu, &[3i64, 0, 3]));
        x.at(&rows).add(Expr::index(&gpu, [90_001], 0).cast::<i32>())?;
        let wanted = [1, 0, 0, 2].map(|count| (0..90_001).map(move |column| count * column));
        same(&x.to_vec()?, &Vec::from_iter(wanted.into_iter().flatten()), "rows");
        Ok(())
    }

    fn many_integers_are_added_to_few_elements() {
        let gpu = gpu();
        let (index, sums) = (Expr::index(&gpu, [50_001], 0), Array::<i64>::ones(&gpu, [9])?);
        sums.at(index.clone().square() % 9).add((&index - 30_000) * 1_000_003)?;
        let of = |place| (0..50_001i64).filter(move |i| i * i % 9 == place).map(|i| (i - 30_000) * 1_000_003);
        assert_eq!(sums.to_vec()?, Vec::from_iter((0..9).map(|place| 1 + of(place).sum::<i64>())));
        Ok(())
    }

    fn each_element_of_a_scattered_sum_keeps_its_own_scale() {
        let (gpu, inf, nan, least) = (gpu(), f64::INFINITY, f64::NAN, f64::from_bits(1));
        let cases: [(&[f64], f64); 11] = [
            (&[f64::MAX, f64::MAX, -f64::MAX], f64::MAX),
            (&[f64::MAX, f64::MAX], inf),
            (&[least, 2.0 * least], 3.0 * least),
            (&[1e20, 1.0, -1e20], 1.0),
            (&[1.0, -1.0, -1e-9, 3e-9, -3e-9], -1e-9),
            (&[-inf, 1e300], -inf),
            (&[inf, -inf], nan),
            (&[1.0, nan], nan),
            (&[-0.0, -0.0], -0.0),
            (&[-0.0, 0.0], 0.0),
            (&[], -0.0),
        ];
        let places = Vec::from_iter((0..).zip(cases).flat_map(|(place, case)| vec![place; case.0.len()]));
        let values = cases.map(|case| case.0).concat();
        // More picks, of a zero that changes nothing, lead to groups of threads and then to slots. A
        // long target's slots are hashed.
        for (step, more) in [(1, 0), (1, 300), (1, 2100), (10_000, 2100), (1, 40_000)] {
            let sums = Array::full(&gpu, [step * cases.len()], -0.0)?.slice(idx![..;step as isize])?;
            let places = vector(&gpu, &[&places[..], &vec![10; more]].concat());
            sums.at(places).add(vector(&gpu, &[&values[..], &vec![-0.0; more]].concat()))?;
            assert_eq!(format!("{:?}", sums.to_vec()?), format!("{:?}", cases.map(|case| case.1)));
        }
        let (bytes, twice) = (vector(&gpu, &[-100i8, 3]), Expr::index(&gpu, [3], 0) / 2);
        bytes.at(&twice).add(vector(&gpu, &[-20, -20, 0]))?;
        bytes.at(&twice).maximum(vector(&gpu, &[-7, 5, 4]))?;
        assert_eq!(bytes.to_vec()?, [116, 4]);
        let peaks = vector(&gpu, &[0.0, -inf]);
        peaks.at(&twice).maximum(vector(&gpu, &[-nan, 1.0, -2.0]))?;
        assert_eq!(format!("{:?}", peaks.to_vec()?), "[NaN, -2.0]");
        Ok(())
    }

    fn many_terms_are_added_exactly_whether_or_not_one_scale_suits_them() {
        // Only a GPU has time for enough picks to look for one scale.
        let (gpu, picks) = (gpu(), if cfg!(feature = "gpu") { 3 << 20 } else { 2100 });
        for (len, tiny, idle) in [(9, 1.0, 7.0), (9, 1e-30, 7.0), (9, 1.0, -0.0), (picks / 5, 1.0, 0.5), (picks / 5, 1e-30, -0.0)] {
            // The last element is never picked, and the terms of the first are `tiny` times the others.
            let places = Vec::from_iter((0..picks).map(|pick| (pick % (len - 1)) as i64));
            let term = |pick: usize| (pick % 7) as f32 - 2.5;
            let scale = |place: usize| if place == 0 { 2f32.powi(f32::log2(tiny) as i32) } else { 1.0 };
            let terms = Vec::from_iter((0..picks).map(|pick| term(pick) * scale(pick % (len - 1))));
            let mut sums = vec![0.0f64; len];
            places.iter().zip(&terms).for_each(|(&place, &term)| sums[place as usize] += f64::from(term));
            let mut expected = Vec::from_iter(sums.iter().map(|&sum| sum as f32));
            expected[len - 1] = idle;
            let target = Array::<f32>::zeros(&gpu, [len])?;
            target.slice(idx![-1..])?.assign(idle)?;
            target.at(Array::from_slice(&gpu, [picks], &places)?).add(Array::from_slice(&gpu, [picks], &terms)?)?;
            let bits = |all: Vec<f32>| Vec::from_iter(all.into_iter().map(f32::to_bits));
            assert!(bits(target.to_vec()?) == bits(expected), "{len} elements, {tiny}, {idle}");
        }
        Ok(())
    }

    fn one_value_goes_through_a_mask_without_a_wait() {
        let gpu = gpu();
        let (x, rows) = (Array::arange(&gpu, 0, 6, 1)?.reshape([3, 2])?, vector(&gpu, &[true, false, true]));
        let columns = vector(&gpu, &[false, true]);
        let (graph, ()) = gpu.capture(|| {
            x.at(x.equal(3)).set(-3)?;
            x.at(&rows).add(10)?;
            x.at((.., &columns)).minimum(12)
        })?;
        gpu.replay(&graph)?;
        assert_eq!(x.to_vec()?, [10, 11, 2, -3, 14, 12]);
        Ok(())
    }

    fn work_on_one_half_is_not_disturbed_by_a_thread_on_the_other() {
        let gpu = gpu();
        let (whole, rounds) = (Array::<i32>::zeros(&gpu, [2, 9000])?, 20);
        let (top, bottom) = (whole.slice(idx![0])?.on(&sibling(&gpu))?, whole.slice(idx![1])?);
        let waiting = &bottom + 5;
        std::thread::scope(|scope| {
            let scatters = scope.spawn(|| (0..rounds).try_for_each(|_| top.at(7).add(1)));
            for round in 1..=rounds {
                bottom.assign(&bottom + 1)?;
                assert_eq!(bottom.median(..)?.item()?, f64::from(round));
            }
            scatters.join().unwrap()
        })?;
        assert_eq!((top.sum(..).item()?, waiting.max(..).item()?), (rounds.into(), 5));
        Ok(())
    }

    fn masks_on_both_sides_of_each_tile() {
        check_masks(&gpu(), &[0, 1, 1023, 8191, 8193, 16385, 24579])
    }
}

gpu_tests! {
    fn long_masks_and_scatters() {
        let gpu = gpu();
        check_masks(&gpu, &[8192 * 256, 8192 * 256 + 1, 10_000_019])?;
        check_scatters(&gpu, &[(2_000_003, 5), (2_000_003, 9_000_000)], &[1, 2, 5])
    }

    fn huge_arrays_are_indexed() {
        let _turn = support::much_memory();
        let (gpu, len) = (gpu(), (1i64 << 32) + 9);
        let (x, far) = (Array::<u8>::zeros(&gpu, [len as usize])?, vector(&gpu, &[len - 1, 3, len - 5, len - 1]));
        x.at(&far).add(vector(&gpu, &[1, 2, 3, 4]))?;
        assert_eq!(x.take(&far).to_vec()?, [5, 2, 3, 5]);
        assert_eq!(x.flatnonzero()?.to_vec()?, [3, len - 5, len - 1]);
        let rest = x.extract(x.not_equal(2))?;
        assert_eq!((rest.len() as i64, rest.slice(idx![-5..])?.to_vec()?), (len - 1, vec![3, 0, 0, 0, 5]));
        assert_eq!(vector(&gpu, &[1u8]).bincount(1 << 32)?.slice(idx![..3])?.to_vec()?, [0, 1, 0]);
        assert_eq!(x.bincount(0)?.to_vec()?, [len - 3, 0, 1, 1, 0, 1]);
        Ok(())
    }
}
