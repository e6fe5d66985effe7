//! Joining and evaluating lists of operands.

use std::sync::Arc;

use cuda_array::ErrorKind::InvalidArgument;
use cuda_array::{Array, Compilations, Complex, Element, Index, Result, Stream, eval_all, idx};
use fastrand::Rng;

use support::{gpu, private_gpu, refused};

#[support::test_with_nvrtc]
fn a_list_may_have_any_form() -> Result<()> {
    let gpu = gpu();
    let (a, b) = (Array::from_slice(&gpu, [2], &[1, 2])?, Array::from_slice(&gpu, [2], &[3, 4])?);
    let (owned, exprs) = (vec![a.view(), b.view()], [&a + 0, &b + 0]);
    let slice = &owned[..];
    #[expect(clippy::needless_borrows_for_generic_args, reason = "the forms are what is tested")]
    let joined = [
        Array::concatenate([&a, &b], 0),
        Array::concatenate(&[&a, &b], 0),
        Array::concatenate(&owned, 0),
        Array::concatenate(slice, 0),
        Array::concatenate(&slice, 0),
        Array::concatenate(&[Arc::new(a.view()), Arc::new(b.view())], 0),
        Array::concatenate(&exprs, 0),
        Array::concatenate((0..2).map(|k| &a + 2 * k), 0),
        Array::concatenate((a.slice(idx![..1])?, &a.slice(idx![1..])?, &a + 2), 0),
        Array::stack((&a, &a + 2), 0),
        Array::stack((a.min(..), 2, &b.slice(idx![0])?, b.max(..)), 0),
        Array::stack((&a * 2 - 1, &a * 2), -1),
    ];
    for (index, result) in joined.into_iter().enumerate() {
        assert_eq!(result?.to_vec()?, [1, 2, 3, 4], "list {index}");
    }

    let [first, second] = eval_all(&exprs)?;
    let (copy, mask, third) = eval_all((&a, b.greater(3), &exprs[1]))?;
    assert!(!copy.may_share_memory(&a));
    assert_eq!((first.to_vec()?, second.to_vec()?), (copy.to_vec()?, third.to_vec()?));
    assert_eq!(mask.to_vec()?, [false, true]);
    let many = eval_all((0..40).map(|k| &a * k))?;
    assert_eq!(
        Array::stack(&many, 1)?.to_vec()?,
        Vec::from_iter((0..40).chain((0..80).step_by(2)))
    );
    assert!(eval_all(&owned[..0])?.is_empty());
    Ok(())
}

#[support::test_with_nvrtc]
fn an_expression_keeps_its_value_while_the_rest_of_its_list_is_made() -> Result<()> {
    let state = Array::<i32>::zeros(&gpu(), [1])?;
    let history =
        || (1..4).map(|step| state.copy_from_slice(&[step]).map(|()| state.expr()).unwrap());
    assert_eq!(Array::concatenate(history(), 0)?.to_vec()?, [1, 2, 3]);
    assert_eq!(Array::stack(eval_all(history())?, 0)?.to_vec()?, [1, 2, 3]);
    Ok(())
}

#[test]
fn a_list_that_does_not_fit_is_refused() -> Result<()> {
    let (x, y) = (Array::<f32>::zeros(&gpu(), [3, 4])?, Array::<f32>::zeros(&gpu(), [5])?);
    let foreign = Array::<f32>::zeros(&private_gpu(), [5])?;
    for (result, message) in [
        (Array::stack([&x, &y], 0), "stack: shapes [3, 4] and [5] differ"),
        (Array::stack([&x; 0], 0), "there are no arrays"),
        (Array::concatenate([&x, &x], 2), "axis 2 is out of range"),
        (Array::concatenate((&x, &x + &y), 0), "do not broadcast"),
        (Array::concatenate([&y, &foreign], 0), "different contexts"),
    ] {
        refused(result, InvalidArgument, &[message]);
    }
    Ok(())
}

/// A view of `shape` with distinct values, which is plain, or else stepped, reversed or transposed.
fn part<T: Element>(
    gpu: &Stream,
    rng: &mut Rng,
    shape: &[usize],
    is_plain: bool,
) -> Result<(Array<T>, Vec<T>)> {
    let mut order = Vec::from_iter(0..shape.len());
    let steps = Vec::from_iter(
        shape.iter().map(|_| if is_plain { 1 } else { [1, 1, 2, -1][rng.usize(..4)] }),
    );
    if !is_plain && rng.bool() {
        order.reverse();
    }
    let whole =
        Vec::from_iter(order.iter().map(|&axis| shape[axis] * isize::unsigned_abs(steps[axis])));
    let host =
        Vec::from_iter((0..whole.iter().product()).map(|_: usize| T::nearest(rng.u8(..).into())));
    let base = Array::from_slice(gpu, &whole, &host)?;
    let indices = Vec::from_iter(steps.iter().map(|&step| Index::from(..).step(step)));
    let view = base.transpose(&order)?.slice(indices)?;
    let first = view.as_raw().wrapping_sub(base.as_raw()) as isize / size_of::<T>() as isize;
    let places = shape.iter().zip(view.strides()).fold(vec![first], |places, (&size, &stride)| {
        places
            .iter()
            .flat_map(|place| (0..size as isize).map(move |i| place + i * stride))
            .collect()
    });
    Ok((view, places.into_iter().map(|place| host[place as usize]).collect()))
}

/// Unless `splits`, each part's axes merge into those before the joined one and those after it.
fn random_joins<T: Element>(gpu: &Stream, seed: u64, splits: bool) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    for round in 0..40 {
        let (is_plain, unit) =
            (round % 2 == 0, if round % 4 == 0 { 16 / size_of::<T>() } else { 1 });
        let mut shape = Vec::from_iter(
            (0..if splits { 4 } else { rng.usize(1..4) })
                .map(|_| rng.usize(1..if splits { 5 } else { 8 })),
        );
        let (axis, count) =
            (rng.usize(..shape.len()), if round < 2 { 330 } else { rng.usize(1..6) });
        if !splits && !is_plain && axis != 1 {
            shape.truncate(if axis == 0 { 2 } else { 3 });
            shape[0] = if axis == 2 { 1 } else { shape[0] };
        }
        let parts = (0..count).map(|_| {
            shape[axis] = rng.usize(0..4) * unit;
            part::<T>(gpu, rng, &shape, is_plain)
        });
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let rows: usize = shape[..axis].iter().product();
        let row = |row| {
            parts
                .iter()
                .flat_map(move |(_, host)| &host[host.len() / rows * row..][..host.len() / rows])
        };
        let joined = Array::concatenate(parts.iter().map(|part| &part.0), axis)?;
        assert_eq!(
            joined.to_vec()?,
            Vec::from_iter((0..rows).flat_map(row).copied()),
            "{round}: {joined:?}"
        );
    }
    Ok(())
}

#[support::test_with_nvrtc]
fn any_views_are_joined_by_one_kernel_for_each_size_of_word() -> Result<()> {
    let gpu = private_gpu();
    random_joins::<u8>(&gpu, 1, false)?;
    random_joins::<i16>(&gpu, 2, false)?;
    random_joins::<f32>(&gpu, 3, false)?;
    random_joins::<Complex<f32>>(&gpu, 4, false)?;
    random_joins::<Complex<f64>>(&gpu, 5, false)?;
    let counts = Compilations::of(gpu.context())?;
    assert_eq!((counts.kernels, counts.plans), (5, 0));

    // Views whose axes do not merge take one more.
    random_joins::<u8>(&gpu, 6, true)?;
    random_joins::<Complex<f64>>(&gpu, 7, true)?;
    let counts = Compilations::of(gpu.context())?;
    assert_eq!((counts.kernels, counts.plans), (7, 0));
    Ok(())
}

#[support::test_with_nvrtc]
fn rows_that_are_wider_than_a_block_are_joined() -> Result<()> {
    let (gpu, rng) = (gpu(), &mut Rng::with_seed(8));
    let cases = [[700; 3], [1, 2048, 512], [1024; 3], [1500, 0, 901]];
    for (round, lengths) in cases.into_iter().cycle().take(16).enumerate() {
        let (inner, is_plain) = (1 + round / 4, round % 3 == 0);
        let parts = lengths.iter().map(|&len| part::<f32>(&gpu, rng, &[2, len, inner], is_plain));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let row = |row| {
            parts.iter().flat_map(move |(_, host)| &host[host.len() / 2 * row..][..host.len() / 2])
        };
        let joined = Array::concatenate(parts.iter().map(|part| &part.0), 1)?.to_vec()?;
        assert!(joined.iter().eq((0..2).flat_map(row)), "{round}: {lengths:?}");
    }
    Ok(())
}

#[support::test_with_nvrtc]
fn parts_that_the_kernel_does_not_take_keep_their_places() -> Result<()> {
    let x = Array::arange(&gpu(), 0, 32, 1)?.reshape([2; 5])?;
    let (plain, turned) =
        (x.to_vec()?, Vec::from_iter((0..32u8).map(|i| i32::from(i.reverse_bits() >> 3))));
    assert_eq!(
        Array::concatenate([&x, &x.t(), &x], 0)?.to_vec()?,
        [&plain[..], &turned, &plain].concat()
    );
    let pairs = Vec::from_iter(plain.iter().zip(turned).flat_map(|(&a, b)| [a, b]));
    assert_eq!(Array::stack([&x, &x.t()], -1)?.to_vec()?, pairs);

    let large = Array::arange(&gpu(), 0u32, 1 << 19, 1)?.reshape([512, 1024])?.t();
    let small = Array::ones(&gpu(), [1, 512])?;
    let joined = Array::concatenate([&small, &large, &small], 0)?.to_vec()?;
    let middle = Vec::from_iter((0..1 << 19).map(|i| i % 512 * 1024 + i / 512));
    assert!(joined == [&[1; 512][..], &middle, &[1; 512]].concat());
    Ok(())
}

#[support::test_with_nvrtc]
fn an_expression_makes_the_diagonal_matrix_that_an_array_does() -> Result<()> {
    let v = Array::from_slice(&gpu(), [2], &[1, 2])?;
    assert_eq!(v.expr().diag(1).to_vec()?, [0, 1, 0, 0, 0, 2, 0, 0, 0]);
    assert_eq!(v.expr().diag(-1).to_vec()?, [0, 0, 0, 1, 0, 0, 0, 2, 0]);
    Ok(())
}
