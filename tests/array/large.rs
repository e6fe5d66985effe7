//! The ways of going through an array that only large ones get.

use cuda_array::{Array, Expr, Keep, Number, Result, idx};

use support::gpu;

const ON_GPU: bool = cfg!(feature = "gpu");

/// A view that starts `border` into its rows, whose elements are `value` of their row and column.
fn matrix<T: Number>([rows, columns]: [usize; 2], border: usize) -> Result<Array<T>> {
    let view = Array::zeros(&gpu(), [rows, columns + border])?.slice(idx![.., border..])?;
    let index = |axis| Expr::index(view.stream(), [rows, columns], axis);
    view.assign(((index(0) * 7 + index(1) * 3) % 61).cast::<T>())?;
    Ok(view)
}

fn value(row: usize, column: usize) -> f64 {
    ((row * 7 + column * 3) % 61) as f64
}

fn is_everywhere<T: Number>(result: Expr<T>, expected: impl Fn(usize, usize) -> f64) -> Result<()> {
    let (shape, elements) = (result.shape()?.to_vec(), result.to_vec()?);
    let columns = shape[shape.len() - 1];
    for (i, element) in elements.into_iter().enumerate() {
        let expected = expected(i / columns, i % columns);
        let error = (element.approximate() - expected).abs();
        assert!(error <= 1e-5 * expected, "{element:?}, not {expected}, at {i} of {shape:?}");
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "needs a GPU: the emulator would take minutes")]
fn transposed_operands() -> Result<()> {
    fn of<T: Number>([rows, columns]: [usize; 2], border: usize) -> Result<()> {
        let (a, b) = (matrix::<T>([rows, columns], border)?, matrix::<T>([columns, rows], border)?);
        is_everywhere(b.t().to_contiguous()?.expr(), |row, column| value(column, row))?;
        is_everywhere(&a + b.t(), |row, column| value(row, column) + value(column, row))
    }
    for (shape, border) in
        [([2056, 4104], 0), ([2051, 4097], 0), ([2048, 4096], 1), ([24, 1 << 19], 0)]
    {
        of::<f32>(shape, border)?;
        of::<u8>(shape, border)?;
        of::<f64>(shape, border)?;
    }
    Ok(())
}

#[support::test_with_nvrtc]
fn softmax_of_long_misaligned_rows() -> Result<()> {
    for (columns, border) in [(16_383, 0), (9000, 1)] {
        let x = matrix::<f32>([if ON_GPU { 300 } else { 2 }, columns], border)?;
        let sum = |row| (0..columns).map(|column| value(row, column).exp()).sum();
        let sums: Vec<f64> = (0..x.shape()[0]).map(sum).collect();
        let e = (&x - x.max(Keep(1))).exp();
        is_everywhere(&e / e.sum(Keep(1)), |row, column| value(row, column).exp() / sums[row])?;
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "needs a GPU: the emulator would take minutes")]
fn sums_that_many_blocks_share() -> Result<()> {
    for [rows, columns] in [[1 << 25, 1], [1 << 23, 3], [1 << 21, 16], [1 << 15, 1001]] {
        let sum = |column| (0..rows).map(|row| value(row, column)).sum();
        is_everywhere(matrix::<f32>([rows, columns], 0)?.sum(0), |_, column| sum(column))?;
    }
    Ok(())
}

fn variance(values: impl Iterator<Item = f64>) -> f64 {
    let (count, sum, squares) = values
        .fold((0.0, 0.0, 0.0), |(count, sum, squares), x| (count + 1.0, sum + x, squares + x * x));
    (count * squares - sum * sum) / (count * count)
}

#[support::test_with_nvrtc]
fn hundreds_of_blocks_combine_their_columns_in_a_tree() -> Result<()> {
    // The second shape leaves one of its 289 blocks without siblings.
    for [rows, columns] in [[12_321, 31], [18_496, 31]] {
        let x = matrix::<f32>([rows, columns], 0)?;
        let down = |column| (0..rows).map(move |row| value(row, column));
        let (sums, spreads) = cuda_array::eval_all((x.sum(0), x.var(0)))?;
        is_everywhere(sums.expr(), |_, column| down(column).sum())?;
        is_everywhere(spreads.expr(), |_, column| variance(down(column)))?;
    }
    Ok(())
}

#[support::test_with_nvrtc]
fn a_vector_is_split_over_any_number_of_blocks() -> Result<()> {
    for len in [6144, 6145, 33_000, 70_001] {
        let spread = variance((0..len).map(|column| value(0, column)));
        is_everywhere(matrix::<f64>([1, len], 0)?.var(1), |_, _| spread)?;
    }
    let every_other = matrix::<u8>([1, 300_002], 0)?.slice(idx![0, ..;2])?;
    every_other.slice(idx![149_000..;500])?.assign(99)?;
    assert_eq!(every_other.argmax(0).item()?, 149_000);
    Ok(())
}

#[support::test_with_nvrtc]
fn few_threads_share_each_of_many_variances() -> Result<()> {
    let down = |_, column| variance((0..9).map(|row| value(row, column)));
    is_everywhere(matrix::<f32>([9, 135_201], 0)?.var(0), down)?;
    let along = |_, row| variance((0..66).map(|column| value(row, column)));
    is_everywhere(matrix::<f64>([16_901, 66], 0)?.var(1), along)
}

#[support::test_with_nvrtc]
fn rows_of_doubles_are_centred_on_both_sides_of_what_registers_hold() -> Result<()> {
    for shape in [[9, 16_384], [9, 16_385], [1, 5001]] {
        let x = matrix::<f64>(shape, 0)?;
        is_everywhere(x.max(Keep(1)) - &x, |row, column| 60.0 - value(row, column))?;
    }
    Ok(())
}

#[support::test_with_nvrtc]
fn a_small_array_or_a_short_axis_is_centred_in_one_kernel() -> Result<()> {
    let small = [[2, 314, 18], [10, 41, 7], [5, 3, 1000], [170, 119, 7]]
        .map(|shape| (shape, &[0, 1, 2][..]));
    let short = [([16, 1700, 11], &[0, 2][..]), ([700, 5, 77], &[1])];
    for (shape, axes) in small.into_iter().chain(short) {
        let x = Expr::index(&gpu(), [shape.iter().product()], 0)
            .cast::<f64>()
            .eval()?
            .reshape(shape)?;
        for &axis in axes {
            let centred = &x - x.mean(Keep(axis));
            assert_eq!(centred.explain()?.kernels().len(), 1, "{shape:?}, axis {axis}");
            let (size, step) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
            let wanted =
                |i: usize| ((i / step % size) as f64 - (size - 1) as f64 / 2.0) * step as f64;
            assert!(
                centred.to_vec()?.into_iter().eq((0..x.len()).map(wanted)),
                "{shape:?}, axis {axis}"
            );
        }
    }
    Ok(())
}

#[support::test_with_nvrtc]
fn short_sums_of_a_transpose_into_short_rows() -> Result<()> {
    let rows = if ON_GPU { 2_000_003 } else { 9001 };
    let x = matrix::<i64>([5, rows * 3], 0)?.reshape([5, rows, 3])?.t();
    is_everywhere(x.sum(0), |row, column| (0..3).map(|k| value(column, 3 * row + k)).sum())
}

#[support::test_with_nvrtc]
fn narrow_elements_beside_a_wide_one_for_each_row() -> Result<()> {
    fn of<T: Number>(shape @ [rows, _]: [usize; 2]) -> Result<()> {
        let x = matrix::<T>(shape, 0)?;
        let reversed = (-Expr::index(x.stream(), [rows], 0) - 1).eval()?;
        is_everywhere(x.at(&reversed).get(), |row, column| value(rows - 1 - row, column))?;
        let wide = matrix::<f64>([shape[1], 1], 0)?;
        is_everywhere(x.t() + wide.cast::<T>(), |row, column| value(column, row) + value(row, 0))
    }
    let rows = if ON_GPU { 70_001 } else { 601 };
    of::<f32>([rows, 256])?;
    of::<u8>([rows, 250])
}
