//! The ways to run a function, and how its results fuse.

use cuda_array::device::{Accumulator, Border, Grid, Value, Window};
use cuda_array::extend::Table;
use cuda_array::{
    Array, Compilations, Complex, Expr, Function, Keep, Result, assign_all, device, eval_all,
};
use cuda_safe::ErrorKind::InvalidArgument;

use support::{gpu, private_gpu, refused};

fn counting(shape: &[usize]) -> Result<Array<i32>> {
    Expr::flat_index(&gpu(), shape).cast().eval()
}

#[device]
fn collatz(mut n: i32) -> (i32, i32) {
    let (mut steps, mut peak) = (0, n);
    while n != 1 {
        n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
        (steps, peak) = (steps + 1, peak.max(n));
    }
    (steps, peak)
}

fn calls<T: cuda_array::Element>(expr: &Expr<T>) -> Result<Vec<usize>> {
    Ok(expr
        .explain()?
        .kernels()
        .iter()
        .map(|kernel| kernel.source().matches("::entry(").count())
        .collect())
}

#[support::test_with_nvrtc]
fn several_results_take_one_call_wherever_they_are_used() -> Result<()> {
    let n = (counting(&[3, 5])? + 1).eval()?;
    let (expected, (steps, peak)) = (Vec::from_iter((1..16).map(collatz)), collatz::map(&n));
    assert_eq!(calls(&(&steps + &peak))?, [1]);

    let (views, broadcast) =
        (steps.flip(0) * peak.flip(1), steps.expand_dims(-1) + counting(&[7])?);
    assert_eq!((calls(&views)?, calls(&broadcast)?), (vec![1, 0], vec![1, 0]));
    assert_eq!(views.to_vec()?[1], expected[11].0 * expected[3].1);

    let other = Array::zeros(n.stream(), [3, 5])?;
    assign_all(((&n, steps), (&other, peak)))?;
    assert_eq!(Vec::from_iter(n.to_vec()?.into_iter().zip(other.to_vec()?)), expected);
    Ok(())
}

#[device]
fn ramp<const N: usize>(x: i32) -> ([[i32; N]; 2], i32) {
    let mut rows = [[x; N]; 2];
    for (place, value) in rows[1].iter_mut().enumerate() {
        *value *= place as i32;
    }
    (rows, -x)
}

#[device]
fn corners<const N: usize>(rows: [[i32; N]; 2]) -> i32 {
    rows[0][0] + 100 * rows[1][N - 1]
}

#[support::test_with_nvrtc]
fn a_fixed_array_is_the_last_axes_of_any_size() -> Result<()> {
    fn check<const N: usize>() -> Result<()> {
        let x = counting(&[5])?;
        let ((rows, negated), expected) =
            (ramp::<N>::map(&x), Vec::from_iter((0..5).map(ramp::<N>)));
        assert_eq!(rows.shape()?, [5, 2, N]);
        assert_eq!(<([[i32; N]; 2], i32)>::download(&(rows.clone(), negated))?, expected);
        let sums = expected.iter().map(|own| own.0.as_flattened().iter().sum::<i32>().into());
        assert_eq!(rows.sum([1, 2]).to_vec()?, Vec::<i64>::from_iter(sums));

        let expected = Vec::from_iter(expected.iter().map(|own| corners(own.0)));
        assert_eq!(corners::<N>::map(&rows).to_vec()?, expected);
        let transposed = Array::zeros(x.stream(), [N, 2, 5])?.t();
        transposed.assign(rows)?;
        assert_eq!(corners::<N>::map(&transposed).to_vec()?, expected);
        Ok(())
    }
    check::<3>().and_then(|()| check::<11>())
}

#[device]
fn probe(cells: &Window<i32, 2>, far: isize) -> [i32; 3] {
    let [row, column] = cells.position();
    [cells[[far, -far / 2]], cells[[1, -1]], (row * cells.shape()[1] + column) as i32]
}

#[device]
fn near(cells: &Window<i32, 1>) -> i32 {
    cells[[-2]] * 1000 + cells[[2]]
}

#[support::test_with_nvrtc]
fn a_window_has_each_border_at_any_distance() -> Result<()> {
    let padded = [
        (Border::Reflect, [1, 0, 2, 1]),
        (Border::Mirror, [2, 1, 1, 0]),
        (Border::Nearest, [0, 0, 2, 2]),
        (Border::Wrap, [1, 2, 0, 1]),
        (Border::Constant(7), [7, 7, 7, 7]),
    ];
    for (border, [a, b, c, d]) in padded {
        let expected = [a * 1000 + 2, b * 1000 + c, d];
        assert_eq!(near::map(device::window(counting(&[3])?, border)).to_vec()?, expected);
        for (shape, far) in [([3, 4], 2), ([1, 2], -9), ([2, 3], isize::MAX)] {
            let len = shape[0] * shape[1];
            let planes = (0..2).map(|plane| {
                Grid::new(shape, Vec::from_iter((0..len as i32).map(|x| x + plane * len as i32)))
            });
            let mut expected = Vec::new();
            for plane in planes {
                let mut window = Window::new(plane?, border)?;
                expected.extend(
                    (0..len).flat_map(|place| {
                        probe(window.at([place / shape[1], place % shape[1]]), far)
                    }),
                );
            }
            let x = counting(&[2, shape[0], shape[1]])?;
            assert_eq!(
                probe::map((device::window(&x, border), far)).to_vec()?,
                expected,
                "{border:?}"
            );
        }
    }
    Ok(())
}

#[device]
fn weighted(row: &[i32], weights: &[i32], place: usize) -> i32 {
    let mut sum = place as i32 * 1000;
    for (x, weight) in row.iter().zip(weights) {
        sum += x * weight;
    }
    sum
}

#[support::test_with_nvrtc]
fn each_point_gets_its_own_row_of_any_view() -> Result<()> {
    let (x, weights) = (counting(&[3, 2])?.t(), counting(&[6])?.slice(cuda_array::idx![..;-2])?);
    let place = || device::flat_index(&gpu(), [2]);
    assert_eq!(weighted::map((device::rows(&x), &weights, place())).to_vec()?, [10, 1019]);
    assert_eq!(
        weighted::map((device::rows(counting(&[2, 0])?), &weights, place())).to_vec()?,
        [0, 1000]
    );
    assert_eq!(weighted::map((device::rows(counting(&[0, 3])?), &weights, 0)).to_vec()?, [0; 0]);

    refused(
        weighted::map((&x, &weights, 0)).eval(),
        InvalidArgument,
        &["weighted: argument 1", "device::rows"],
    );
    refused(
        weighted::map((device::rows(&x), 3, 0)).eval(),
        InvalidArgument,
        &["argument 2", "needs an array"],
    );
    refused(near::map(&x).eval(), InvalidArgument, &["device::window"]);
    refused(corners::<4>::map(&x).eval(), InvalidArgument, &["[2, 3] does not end in [2, 4]"]);
    Ok(())
}

#[device]
fn compose(first: (i64, i64), second: (i64, i64)) -> (i64, i64) {
    (first.0.wrapping_mul(second.0), first.1.wrapping_mul(second.0).wrapping_add(second.1))
}

#[device]
fn widest(a: [i32; 2], b: [i32; 2]) -> [i32; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}

#[support::test_with_nvrtc]
fn scans_keep_their_order_and_reductions_take_arrays() -> Result<()> {
    for (shape, axis) in [([2, 5000], 1), ([70, 3], 0)] {
        let x = counting(&shape)?;
        let (factor, term) = (x.cast::<i64>() % 5 * 2 - 3, x.cast::<i64>());
        let (step, mut expected) = (if axis == 0 { shape[1] } else { 1 }, Vec::<(i64, i64)>::new());
        for place in 0..x.len() {
            let is_first = if axis == 0 { place < step } else { place % shape[1] == 0 };
            expected.push(compose(
                if is_first { (1, 0) } else { expected[place - step] },
                (place as i64 % 5 * 2 - 3, place as i64),
            ));
        }
        assert_eq!(
            compose::scan((&factor, &term), (1, 0), axis).1.to_vec()?,
            Vec::from_iter(expected.iter().map(|both| both.1))
        );
        if axis == 0 {
            let before = compose::exclusive_scan((factor, term), (1, 0), axis).0.to_vec()?;
            assert_eq!(
                (before[0], before[step..].to_vec()),
                (1, expected[..x.len() - step].iter().map(|both| both.0).collect())
            );
        }
    }
    let x = counting(&[3, 40])?;
    let bounds = widest::reduce([&x, &x], [i32::MAX, i32::MIN], Keep(1));
    assert_eq!((bounds.shape()?, calls(&bounds)?), (&[3, 1, 2][..], vec![1, 1]));
    assert_eq!(bounds.to_vec()?, [0, 39, 40, 79, 80, 119]);
    assert_eq!(widest::reduce(counting(&[0, 2])?, [9, -9], ..).to_vec()?, [9, -9]);
    Ok(())
}

#[device]
fn add_to<T: cuda_array::Number>(bin: usize, bins: &mut Accumulator<T, 1>, value: T) {
    bins.add([bin], value);
}

#[support::test_with_nvrtc]
fn an_accumulator_is_exact_in_any_order() -> Result<()> {
    fn sums<T: cuda_array::Number>(bins: &[u64], values: &[T]) -> Result<Vec<T>> {
        let (gpu, shape) = (gpu(), [bins.len()]);
        add_to::accumulate(
            [4],
            (Array::from_slice(&gpu, shape, bins)?, Array::from_slice(&gpu, shape, values)?),
        )
        .to_vec()
    }
    assert_eq!(sums(&[0, 0, 3, 3], &[100i8, 100, -5, 1])?, [-56, 0, 0, -4]);
    assert_eq!(
        sums(&[1, 1, 1], &[u32::MAX.into(), 1i64, -(1 << 40)])?,
        [0, (1 << 32) - (1 << 40), 0, 0]
    );
    let floats = sums(
        &[0, 0, 0, 1, 1, 2, 2, 3],
        &[1e20, 1.0, -1e20, 1e-310, 1e-310, f64::INFINITY, 1.0, f64::NAN],
    )?;
    assert_eq!((&floats[..3], floats[3].is_nan()), (&[1.0, 2e-310, f64::INFINITY][..], true));
    let z = Complex::new(1.5f32, -2.0);
    assert_eq!(sums(&[2, 2], &[z, z])?[1..3], [Complex::ZERO, z + z]);
    assert_eq!(sums::<f32>(&[], &[])?, [0.0; 4]);
    // Each element keeps its last digit, whether or not one scale suits them all.
    for apart in 70..120 {
        let small = (1.0 + f64::EPSILON) * 0.5f64.powi(apart);
        assert_eq!(sums(&[0, 1, 2], &[1.5, small, 0.0])?, [1.5, small, 0.0, 0.0]);
        let small = (1.0 + f32::EPSILON) * 0.5f32.powi(apart);
        assert_eq!(sums(&[0, 1, 2], &[1.5, -small, 0.0])?, [1.5, -small, 0.0, 0.0]);
    }
    // Every point adds, also where all have the same arguments.
    assert_eq!(
        add_to::accumulate([2], (1, Array::full(&gpu(), [1], 2i8)?.broadcast_to([50])?))
            .to_vec()?,
        [0, 100]
    );
    Ok(())
}

#[support::test_with_nvrtc]
fn a_loop_plans_once_and_sizes_share_a_kernel() -> Result<()> {
    let gpu = private_gpu();
    let run = |len| eval_all(collatz::map(Array::full(&gpu, [len], 6)?)).map(drop);
    run(3)?;
    let before = Compilations::of(gpu.context())?;
    (0..5).try_for_each(|_| run(3))?;
    assert_eq!(Compilations::of(gpu.context())?.plans, before.plans);
    [4, 70, 1000].into_iter().try_for_each(run)?;
    assert_eq!(Compilations::of(gpu.context())?.kernels, before.kernels);
    Ok(())
}

#[support::test_with_nvrtc]
fn a_function_in_cpp_has_the_index_tables_and_several_results() -> Result<()> {
    let source = "template <class X> __device__ void ends(long long i, X x, int& mirrored, complex<float>& z) {
        mirrored = x[x.length - 1 - i], z = complex<float>(i, x[i]);
    }";
    // SAFETY: it is given the indices of its table.
    let ends = unsafe { Function::new("ends", source) }?;
    let x = counting(&[3, 2])?.t();
    let index = Expr::flat_index(&gpu(), x.shape());
    let (mirrored, z) =
        eval_all(ends.call_several::<(i32, Complex<f32>)>(&[&index, &Table::new(&x)]))?;
    assert_eq!(
        (mirrored.to_vec()?, z.to_vec()?[1]),
        (vec![5, 3, 1, 4, 2, 0], Complex::new(1.0, 2.0))
    );
    Ok(())
}
