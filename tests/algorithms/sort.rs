use std::sync::atomic::Ordering::Relaxed;

use cuda_array::ErrorKind::InvalidArgument;
use cuda_array::{Array, Closed, Expr, Ordered, Result, Side, Stream, bf16, f16, idx, lexsort};

use crate::{numpy, same, sample, vector};
use support::expected::Near::{Bits, Value};
use support::{gpu, private_gpu, refused, sibling};

/// Each type's extremes, both zeros and NaN of both signs, by the network and then by digits.
fn edge_values<T: Ordered>(by_digits: bool) -> Result<()> {
    let mut numpy = numpy(&T::DTYPE.to_string());
    let x = numpy.input::<T>("x");
    // With 400 copies of each element, the first of each stands where that did.
    let copies = if by_digits { 400 } else { 1 };
    let long = x.repeat(copies, 1)?;
    numpy.check("sort", Value, long.sort(1)?.slice(idx![.., ..;copies]));
    numpy.check(
        "argsort",
        Bits,
        (long.argsort(1)?.slice(idx![.., ..;copies])? / copies as i64).eval(),
    );
    numpy.finish();
    Ok(())
}

fn check_rows<T: Ordered>(
    gpu: &Stream,
    shapes: &[[usize; 2]],
    draw: fn(&mut fastrand::Rng) -> T,
) -> Result<()> {
    for shape in shapes {
        let (host, x) = sample(gpu, shape, draw);
        let (mut sorted, mut order) = (Vec::new(), Vec::new());
        for row in host.chunks(shape[1]) {
            let mut places: Vec<_> = (0..row.len()).collect();
            places.sort_by(|&a, &b| row[a].partial_cmp(&row[b]).unwrap());
            sorted.extend(places.iter().map(|&place| row[place]));
            order.extend(places.iter().map(|&place| place as i64));
        }
        same(&x.sort(1)?.to_vec()?, &sorted, (T::DTYPE, shape));
        same(&x.argsort(1)?.to_vec()?, &order, (T::DTYPE, shape));
        same(&x.to_vec()?, &host, "the input");
    }
    Ok(())
}

/// With many ties.
fn coarse(rng: &mut fastrand::Rng) -> f32 {
    rng.i32(-2000..2000) as f32 / 7.0
}

fn check_partition<T: Ordered>(x: &Array<T>, kth: usize) -> Result<()> {
    let (sorted, parted) = (x.sort(1)?, x.partition(kth, 1)?);
    let pivot = sorted.slice(idx![.., kth..=kth])?;
    assert!(parted.slice(idx![.., kth..=kth])?.array_equal(&pivot)?);
    assert!(parted.slice(idx![.., ..kth])?.less_equal(&pivot).all(..).item()?);
    assert!(parted.sort(1)?.array_equal(&sorted)?);
    assert!(parted.slice(idx![.., kth..])?.greater_equal(&pivot).all(..).item()?);
    Ok(())
}

/// Checks both ends of each row against a stable sort on the host, also along the first axis.
fn check_top_k(gpu: &Stream, shape: [usize; 2], ks: &[usize]) -> Result<()> {
    let special = [f32::NAN, -f32::NAN, 0.0, -0.0, f32::INFINITY];
    let (host, x) = sample(gpu, &shape, |rng| {
        special.get(rng.usize(..3000)).copied().unwrap_or_else(|| coarse(rng))
    });
    let rising = |a: f32, b: f32| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
    for (&k, is_top) in ks.iter().flat_map(|k| [(k, true), (k, false)]) {
        let (mut bits, mut order) = (Vec::new(), Vec::new());
        for row in host.chunks(shape[1]) {
            let mut places: Vec<_> = (0..row.len()).collect();
            places.sort_by(
                |&a, &b| if is_top { rising(row[b], row[a]) } else { rising(row[a], row[b]) },
            );
            bits.extend(places[..k].iter().map(|&place| row[place].to_bits()));
            order.extend(places[..k].iter().map(|&place| place as i64));
        }
        let (values, indices) = match is_top {
            true => x.top_k(k, -1)?,
            false => x.t().bottom_k(k, 0).map(|(values, indices)| (values.t(), indices.t()))?,
        };
        same(&indices.to_vec()?, &order, (shape, k, is_top));
        same(
            &Vec::from_iter(values.to_vec()?.into_iter().map(f32::to_bits)),
            &bits,
            (shape, k, is_top),
        );
    }
    Ok(())
}

/// Checks the three forms of `unique` against a map on the host.
fn check_unique<T: Ordered + Ord>(gpu: &Stream, draw: fn(&mut fastrand::Rng) -> T) -> Result<()> {
    let (host, x) = sample(gpu, &[2, 1 << 16], draw);
    let mut counts = std::collections::BTreeMap::new();
    host.iter().for_each(|&element| *counts.entry(element).or_insert(0i64) += 1);
    let (distinct, counts): (Vec<_>, Vec<_>) = counts.into_iter().unzip();
    let inverse: Vec<_> =
        host.iter().map(|element| distinct.binary_search(element).unwrap() as i64).collect();
    let (counted, inverted) = (x.unique_counts()?, x.unique_inverse()?);
    for values in [x.unique()?, counted.0, inverted.0] {
        same(&values.to_vec()?, &distinct, T::DTYPE);
    }
    same(&counted.1.to_vec()?, &counts, T::DTYPE);
    same(&inverted.1.to_vec()?, &inverse, T::DTYPE);
    assert_eq!(inverted.1.shape(), x.shape());
    Ok(())
}

fn is_sorted<T: Ordered>(x: &Array<T>) -> Result<bool> {
    x.slice(idx![..-1])?.less_equal(x.slice(idx![1..])?).all(..).item()
}

tests! {
    fn edge_values_sort_as_in_numpy() {
        edge_values::<bool>(false)?;
        edge_values::<i8>(true)?;
        edge_values::<f16>(true)?;
        edge_values::<bf16>(false)?;
        edge_values::<f32>(true)?;
        edge_values::<i64>(false)?;
        edge_values::<f64>(true)
    }

    fn rows_on_both_sides_of_each_size_of_block_and_tile() {
        let shapes = [[300, 1], [37, 7], [5, 9], [3, 256], [3, 257], [2, 1025], [1, 8192], [2, 8193], [1, 16384], [1, 16385]];
        check_rows(&gpu(), &shapes, coarse)
    }

    fn isin_finds_just_the_members() {
        fn check<T: cuda_array::Ordered>(members: &[T], others: &[T]) -> Result<()> {
            let (gpu, all) = (gpu(), [members, others].concat());
            let set = Array::from_slice(&gpu, [members.len()], members)?;
            let found = Array::from_slice(&gpu, [all.len()], &all)?.isin(set.flip(0)?).to_vec()?;
            assert_eq!(found, Vec::from_iter(all.iter().map(|x| members.contains(x))));
            Ok(())
        }
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = |len| Vec::from_iter((0..len).map(|_| rng.i64(-900..900) << 40));
        check(&draw(1024), &draw(2000))?;
        check(&[u64::MAX, 0], &[1, u64::MAX - 1])?;
        check(&[-1i8], &[127, -128, 0])?;
        check(&[true, true], &[false])?;
        check(&[1e-45, -0.0, f32::INFINITY, f32::NAN], &[0.0, -1e-45, f32::NEG_INFINITY])?;
        check(&[f64::NAN, 0.0], &[-0.0, 5e-324])
    }

    fn searchsorted_is_right_in_nearly_consecutive_integers() {
        let (gpu, values) = (gpu(), Vec::from_iter([i32::MIN, i32::MAX].into_iter().chain(-5..9)));
        let queries = Array::from_slice(&gpu, [values.len()], &values)?;
        for table in [&[-2, -1, 0, 1, 2, 3][..], &[0, 0, 1, 1, 3, 3, 3, 6], &[4], &[i32::MAX - 1, i32::MAX]] {
            let sorted = Array::from_slice(&gpu, [table.len()], table)?;
            for (side, has_equals) in [(Side::Left, false), (Side::Right, true)] {
                let place = |x| table.partition_point(|own| own < x || (has_equals && own == x)) as i64;
                assert_eq!(sorted.searchsorted(&queries, side).to_vec()?, Vec::from_iter(values.iter().map(place)));
            }
        }
        Ok(())
    }

    fn sets_and_searches_match_numpy() {
        let mut numpy = numpy("sets");
        let [x, y, edges] = ["x", "y", "edges"].map(|name| numpy.input::<f64>(name));
        let ties = numpy.input::<u8>("ties");
        numpy.check("sort_axis0", Value, (&x + 0.0).sort(0));
        numpy.check("argsort_view", Bits, x.flip(0)?.t().argsort(1));
        numpy.check("lexsort", Bits, lexsort(&[&x, &ties], 1));
        numpy.check("unique", Value, x.unique());
        let ((values, counts), (distinct, inverse)) = (x.unique_counts()?, y.unique_inverse()?);
        numpy.check("counts_values", Value, Ok(values));
        numpy.check("counts", Bits, Ok(counts));
        numpy.check("inverse_values", Value, Ok(distinct));
        numpy.check("inverse", Bits, Ok(inverse));
        numpy.check("isin", Bits, x.isin(&y).eval());
        numpy.check("isin_nothing", Bits, x.isin(y.slice(idx![..0])?).eval());
        numpy.check("intersect1d", Value, x.intersect1d(&y));
        numpy.check("union1d", Value, x.union1d(&y));
        numpy.check("setdiff1d", Value, x.setdiff1d(&y));
        numpy.check("setxor1d", Value, x.setxor1d(&y));
        numpy.check("left", Bits, y.sort(0)?.searchsorted(&x, Side::Left).eval());
        numpy.check("right", Bits, y.sort(0)?.searchsorted(&x, Side::Right).eval());
        numpy.check("digitize", Bits, x.digitize(&edges, Closed::Lower).eval());
        numpy.check("digitize_right", Bits, x.digitize(&edges, Closed::Upper).eval());
        numpy.check("digitize_falling", Bits, x.digitize(edges.flip(0)?, Closed::Lower).eval());
        numpy.check("digitize_falling_right", Bits, x.digitize(edges.flip(0)?, Closed::Upper).eval());
        refused(x.digitize(&y, Closed::Lower).eval(), InvalidArgument, &["neither rise nor fall"]);
        numpy.finish();
        Ok(())
    }

    fn long_views_and_expressions_are_sorted_within_the_result() {
        let (mut host, x) = sample(&gpu(), &[9001, 1], coarse);
        host.sort_by(|a, b| b.total_cmp(a));
        same(&(-(-&x).sort(0)?).to_vec()?, &host, "sort");
        same(&x.take_along_axis((-&x).argsort(0)?, 0).to_vec()?, &host, "argsort");
        Ok(())
    }

    fn a_sort_sees_its_input_before_or_after_another_threads_write() {
        let gpu = gpu();
        let x = Array::<u8>::zeros(&gpu, [9000])?;
        let (other, is_done) = (x.on(&sibling(&gpu))?, std::sync::atomic::AtomicBool::new(false));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for value in (1..=2).cycle().take(2000).take_while(|_| !is_done.load(Relaxed)) {
                    other.assign(value).and_then(|()| other.stream().synchronize()).unwrap();
                }
            });
            let sorts: Result<Vec<_>> = (0..20).map(|_| x.sort(0)?.to_vec()).collect();
            is_done.store(true, Relaxed);
            assert!(sorts?.iter().all(|sorted| sorted[0] <= 2 && sorted.iter().all(|&y| y == sorted[0])));
            Ok(())
        })
    }

    fn a_sort_takes_one_more_copy_and_a_tenth() {
        fn check<T: Ordered>() -> Result<()> {
            let (gpu, len) = (private_gpu(), 65_537);
            let (x, pool) = (Array::<T>::ones(&gpu, [len])?, gpu.context().pool());
            // The bytes for each element that `work` needs beside its result, of `result` bytes each.
            let extra = |result: usize, work: &dyn Fn() -> Result<()>| -> Result<f64> {
                gpu.synchronize()?;
                pool.reset_peak();
                let before = pool.stats()?.in_use;
                work()?;
                Ok((pool.stats()?.peak - before) as f64 / len as f64 - result as f64)
            };
            let (key, index) = (size_of::<T>(), size_of::<i64>());
            for input in [x.expr(), x.flip(0)?.expr()] {
                let sorting = extra(key, &|| input.sort(0).map(drop))?;
                assert!((0.0..=1.1 * key as f64).contains(&sorting), "{}: {sorting}", T::DTYPE);
                let ordering = extra(index, &|| input.argsort(0).map(drop))?;
                assert!((0.0..=1.1 * (key + index) as f64).contains(&ordering), "{}: {ordering}", T::DTYPE);
            }
            Ok(())
        }
        check::<f16>().and_then(|()| check::<f32>()).and_then(|()| check::<f64>())
    }

    fn a_scalar_is_a_set_of_one() {
        let x = vector(&gpu(), &[2.0, 0.0, 1.0, 2.0]);
        assert_eq!((x.setdiff1d(0.0)?.to_vec()?, x.union1d(3.0)?.len()), (vec![1.0, 2.0], 4));
        Ok(())
    }

    fn a_partition_has_the_kth_in_place() {
        let gpu = gpu();
        check_partition(&sample(&gpu, &[3, 20], coarse).1, 7)?;
        let long = sample(&gpu, &[2, 8200], coarse).1;
        check_partition(&long, 5000)?;
        long.slice(idx![0, 3..5])?.assign(f32::NAN)?;
        let parted = long.partition(-2, 1)?.slice(idx![0])?;
        assert_eq!(parted.isnan().flatnonzero()?.to_vec()?, [8198, 8199]);
        refused(long.partition(8200, 1), InvalidArgument, &["index 8200", "size 8200"]);
        Ok(())
    }

    fn the_largest_and_smallest_few_come_in_stable_order() {
        let gpu = gpu();
        check_top_k(&gpu, [3, 20], &[0, 4, 20])?;
        check_top_k(&gpu, [2, 2301], &[1, 70])?;
        check_top_k(&gpu, [1, 33_001], &[60])?;
        assert_eq!(Array::<f32>::zeros(&gpu, [0, 5])?.top_k(2, 1)?.1.shape(), [0, 2]);
        refused(vector(&gpu, &[1f32, 2.0]).top_k(3, 0), InvalidArgument, &["top_k", "3 elements", "[2]"]);
        Ok(())
    }

    fn the_largest_few_are_found_along_any_axis_of_any_view() {
        let gpu = gpu();
        for (shape, k) in [([3, 17, 5], 4), ([2, 2100, 3], 9), ([2, 2100, 2], 1500)] {
            let x = sample(&gpu, &shape, coarse).1;
            for x in [x.view(), x.to_column_major()?, x.flip([0, 1])?] {
                let order = x.argsort_descending(1)?.slice_axis(1, ..k)?;
                let (values, indices) = x.top_k(k, 1)?;
                assert!(values.is_contiguous() && indices.is_contiguous());
                same(&indices.to_vec()?, &order.to_vec()?, (shape, x.strides()));
                assert!(values.array_equal(x.take_along_axis(&order, 1))?);
            }
        }
        Ok(())
    }

    fn a_scalar_quantile_equals_the_same_one_in_an_array() {
        use cuda_array::QuantileMethod::{Higher, Linear, Lower, Midpoint, Nearest};
        let gpu = gpu();
        for length in [1, 6, 101, 2101] {
            let x = sample(&gpu, &[2, length], coarse).1;
            for method in [Linear, Lower, Higher, Nearest, Midpoint] {
                let shares = [0.0, 0.3, 0.5, 1.0];
                let together = x.quantile_with(vector(&gpu, &shares), 1, method)?.to_vec()?;
                for (&share, wanted) in shares.iter().zip(together.chunks(2)) {
                    same(&x.quantile_with(share, 1, method)?.to_vec()?, wanted, (length, method, share));
                }
            }
        }
        Ok(())
    }

    fn ranks_among_a_few_elements_are_found_along_any_axes() {
        let gpu = gpu();
        for (shape, axes) in [([5, 9, 3], &[1][..]), ([25, 2, 70], &[0]), ([3, 4, 2], &[0, 2]), ([2, 8, 8], &[1, 2]), ([4, 3, 1], &[2])] {
            let x = sample(&gpu, &shape, coarse).1;
            let others = (0..3).filter(|axis| !axes.contains(axis));
            let length: usize = axes.iter().map(|&axis| shape[axis]).product();
            let mut rows = x.transpose(Vec::from_iter(others.chain(axes.iter().copied())))?.to_vec()?;
            rows.chunks_mut(length).for_each(|row| row.sort_by(f32::total_cmp));
            let medians: Vec<_> = rows.chunks(length).map(|row| row[(length - 1) / 2].midpoint(row[length / 2])).collect();
            same(&x.median(axes)?.to_vec()?, &medians, shape);
            let ends: Vec<_> = [0, length - 1].iter().flat_map(|&end| rows.chunks(length).map(move |row| row[end])).collect();
            same(&x.quantile(vector(&gpu, &[0.0, 1.0]), axes)?.to_vec()?, &ends, shape);
        }
        Ok(())
    }

    fn many_close_integers_are_counted() {
        // Half are one value, as in a mask of labels.
        check_unique(&gpu(), |rng| if rng.bool() { u64::MAX } else { u64::MAX - 3 * rng.u64(..9000) })
    }

    fn empty_arrays_sort_and_bad_axes_do_not() {
        let gpu = gpu();
        let empty = Array::<f32>::zeros(&gpu, [3, 0])?;
        assert_eq!(empty.sort(0)?.shape(), [3, 0]);
        assert_eq!(empty.argsort(1)?.shape(), [3, 0]);
        assert_eq!(empty.unique_counts()?.1.shape(), [0]);
        assert_eq!(empty.unique_inverse()?.1.shape(), [3, 0]);
        refused(empty.sort(2), InvalidArgument, &["sort", "axis 2", "[3, 0]"]);
        refused(lexsort(&[], 0), InvalidArgument, &["no keys"]);
        refused(lexsort(&[&vector(&gpu, &[1f32]), &vector(&gpu, &[1f32, 2.0])], 0), InvalidArgument, &["[1]", "[2]"]);
        Ok(())
    }
}

gpu_tests! {
    fn every_type_sorts_by_both_methods() {
        let types = [
            edge_values::<bool>, edge_values::<i8>, edge_values::<i16>, edge_values::<i32>, edge_values::<i64>,
            edge_values::<u8>, edge_values::<u16>, edge_values::<u32>, edge_values::<u64>,
            edge_values::<f16>, edge_values::<bf16>, edge_values::<f32>, edge_values::<f64>,
        ];
        types.iter().try_for_each(|check| check(false).and(check(true)))
    }

    fn long_and_many_rows_sort() {
        let (gpu, shapes) = (gpu(), [[1, 700_001], [3000, 100], [9, 2049], [9, 4096], [9, 4097], [40, 8193], [3, 36864]]);
        check_rows(&gpu, &shapes, coarse)?;
        check_rows(&gpu, &shapes, |rng| rng.u8(..))?;
        check_rows(&gpu, &shapes, |rng| rng.i16(..))?;
        check_rows(&gpu, &shapes, |rng| rng.i64(..))?;
        check_partition(&sample(&gpu, &[2, 1_000_003], |rng| rng.f64()).1, 1000)
    }

    fn many_and_long_rows_give_their_largest_few() {
        let gpu = gpu();
        check_top_k(&gpu, [5, 8192], &[5000])?;
        check_top_k(&gpu, [100_000, 30], &[3])?;
        check_top_k(&gpu, [700, 2049], &[1, 1024, 1025])?;
        check_top_k(&gpu, [3, 1_000_003], &[100, 20_000])?;
        check_partition(&sample(&gpu, &[600, 8000], |rng| rng.u8(..9)).1, 4000)
    }

    fn integers_are_distinct_however_they_are_spread() {
        let gpu = gpu();
        check_unique(&gpu, |rng| rng.i8(..))?;
        check_unique(&gpu, |rng| rng.bool())?;
        check_unique(&gpu, |rng| rng.i32(-30_000..30_000))?;
        check_unique(&gpu, |rng| [i64::MIN, i64::MAX, 0][rng.usize(..3)])?;
        check_unique(&gpu, |rng| rng.u64(..9).wrapping_sub(4))
    }

    fn huge_rows_are_sorted() {
        let _turn = support::much_memory();
        let (gpu, len) = (gpu(), (1usize << 32) + 256);
        let sorted = (Expr::index(&gpu, [len], 0) * 7).cast::<u8>().sort(0)?;
        assert!(sorted.array_equal((Expr::index(&gpu, [len], 0) / (len as i64 / 256)).cast::<u8>())?);
        assert_eq!(sorted.median(..)?.item()?, 127.5);
        drop(sorted);
        // Past 2^30 the counts are wide, and so are the places.
        let keys = (Expr::index(&gpu, [(1 << 30) + 3], 0) * 2_654_435_761).cast::<u32>().eval()?;
        let order = keys.argsort(0)?;
        let sorted = keys.take(&order).eval()?;
        assert!(is_sorted(&sorted)? && sorted.sum(..).item()? == keys.sum(..).item()?);
        assert!(sorted.array_equal(keys.sort(0)?)?);
        Ok(())
    }
}
