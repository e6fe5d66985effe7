//! Element-wise work on arrays whose axes are permuted, at sizes that are planned for their layout.

use cuda_array::{Array, Complex, Expr, Number, Result, f16, idx};
use support::{gpu, refused};

/// An array of `shape` that holds its row-major indices, modulo 251, and whose axes lie in memory in
/// `order`, the slowest first.
fn permuted<T: Number>(shape: &[usize], order: &[usize]) -> Result<Array<T>> {
    let stored = Vec::from_iter(order.iter().map(|&axis| shape[axis]));
    let element = |mut place: usize| {
        let mut index = 0;
        for &axis in order.iter().rev() {
            index += place % shape[axis] * shape[axis + 1..].iter().product::<usize>();
            place /= shape[axis];
        }
        T::nearest((index % 251) as f64)
    };
    let host = Vec::from_iter((0..shape.iter().product()).map(element));
    let mut back = Vec::from_iter(0..order.len());
    back.sort_by_key(|&place| order[place]);
    Array::from_slice(&gpu(), stored, &host)?.transpose(back)
}

fn check_copy<T: Number>(shape: &[usize], order: &[usize]) -> Result<()> {
    let copy = permuted::<T>(shape, order)?.copy()?.to_vec()?;
    let wrong = copy.iter().enumerate().position(|(i, &x)| x != T::nearest((i % 251) as f64));
    assert_eq!(wrong, None, "{} of {shape:?}, stored in the order {order:?}", T::DTYPE);
    Ok(())
}

#[support::test_with_nvrtc]
fn short_axes_at_either_end_are_transposed() -> Result<()> {
    check_copy::<f32>(&[301, 147, 3], &[2, 1, 0])?;
    check_copy::<u8>(&[3, 211, 209], &[2, 1, 0])?;
    check_copy::<f64>(&[5, 71, 53, 7], &[3, 2, 1, 0])?;
    check_copy::<f16>(&[22_001, 2, 3], &[2, 1, 0])?;
    check_copy::<Complex<f64>>(&[2, 3, 22_001], &[2, 1, 0])?;
    check_copy::<i32>(&[11, 9, 150, 9], &[2, 3, 0, 1])
}

#[support::test_with_nvrtc]
fn inputs_of_several_orders_meet_in_one_kernel() -> Result<()> {
    let (gpu, shape) = (gpu(), [301, 147, 3]);
    let (turned, plain) =
        (permuted::<i64>(&shape, &[2, 1, 0])?, permuted::<i32>(&shape, &[0, 1, 2])?);
    let (half_turned, row) = (permuted::<u8>(&shape, &[0, 2, 1])?, Expr::index(&gpu, shape, 1));
    let sum = &turned * 2 + plain.cast::<i64>() + half_turned.cast::<i64>() + row;
    let wanted = |i: usize| (i % 251 * 4 + i / 3 % 147) as i64;
    assert!(sum.to_vec()? == Vec::from_iter((0..turned.len()).map(wanted)));

    // The target is read too, and its neighbours stay as they are.
    let whole = Array::<i64>::ones(&gpu, [301, 147, 4])?;
    let target = whole.slice(idx![.., .., ..3])?;
    target.assign(&target + &turned)?;
    let wanted = |i: usize| if i % 4 == 3 { 1 } else { ((i - i / 4) % 251 + 1) as i64 };
    assert!(whole.to_vec()? == Vec::from_iter((0..whole.len()).map(wanted)));

    let table = Array::arange(&gpu, 0i64, 251, 1)?;
    assert!(table.take(&turned).eval()?.array_equal(&turned)?);
    turned.slice(idx![-1, -1, -1])?.assign(251)?;
    refused(table.take(&turned).eval(), cuda_array::ErrorKind::InvalidArgument, &["index 251"]);
    Ok(())
}

#[support::test_with_nvrtc]
#[cfg_attr(not(feature = "gpu"), ignore = "too slow for the emulator")]
fn large_arrays_are_transposed_in_any_order() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..12 {
        let mut shape = [random.usize(2..9), random.usize(2..40), random.usize(2..300), 0];
        shape[3] = (1 << random.usize(18..23)) / shape[..3].iter().product::<usize>() + 2;
        let mut order = [0, 1, 2, 3];
        random.shuffle(&mut shape);
        random.shuffle(&mut order);
        check_copy::<f32>(&shape, &order)?;
    }
    // Above 2²⁴ elements the tiles are larger.
    check_copy::<f32>(&[4099, 4101], &[1, 0])?;
    check_copy::<f64>(&[4099, 4101], &[1, 0])?;
    check_copy::<i16>(&[200, 300, 288], &[2, 1, 0])?;
    check_copy::<f32>(&[3, 5, 1_200_001], &[2, 1, 0])?;
    check_copy::<Complex<f64>>(&[1_200_001, 5, 3], &[2, 1, 0])?;
    check_copy::<u8>(&[3, 2001, 1003, 3], &[3, 2, 1, 0])
}
