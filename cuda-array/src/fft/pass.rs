//! One transform, usually cuFFT's, over neighbouring axes of a row-major array.

#![allow(unsafe_code)]

use std::cmp::Reverse;
use std::ops::Range;

use cuda_safe::fft::{Plan, Shape, make_hermitian};
use cuda_safe::sys::v12_9::cufft::Api;
use cuda_safe::{ErrorKind, Result, Span, Stream};

use super::block;
use crate::{Array, Complex, DType, Element};

/// cuFFT has only one batch axis. If there are axes both before and after the transformed ones, it
/// is called once for each index of the axes before. That is done if there are at most `FEW` such
/// indices, or each has at least `LARGE` elements. Otherwise the array is transposed first.
const FEW: usize = 8;
const LARGE: usize = 1 << 19;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Inverse,
}

/// Removes `last` from `axes`, with up to two axes that directly precede it, and returns their
/// range.
pub(super) fn take_group(axes: &mut Vec<usize>, last: usize) -> Range<usize> {
    let before = (0..last).rev().take(2).take_while(|axis| axes.contains(axis)).count();
    let group = last - before..last + 1;
    axes.retain(|axis| !group.contains(axis));
    group
}

/// Whether the transform along `axes` is quicker with those axes moved to the end. The move takes
/// an input of any layout. `signal` is the shape of the input, or of the output if that is real.
pub(super) fn moves_axes<T: Element>(
    input: &Array<T>,
    signal: &[usize],
    axes: &Range<usize>,
) -> bool {
    let [outer, inner] = outer_and_inner(input.shape(), axes);
    // A view must be copied once in any case. If its transformed axis is contiguous, moving the axes
    // takes only that one copy. With axes before it, the move replaces several calls of cuFFT by one.
    let is_cheap = !input.is_contiguous() && (input.strides()[axes.end - 1] == 1 || outer > 1);
    let has_factor_above =
        |prime| signal[axes.clone()].iter().any(|&len| has_factor_above(len, prime));
    let has_small_calls = || {
        // For a prime factor above 127 cuFFT uses Bluestein's algorithm. That takes several
        // launches, so a call must be larger to be worth making.
        input.len() / outer < if has_factor_above(127) { 4 * LARGE } else { LARGE }
    };
    // For a prime factor above 13, cuFFT ends a real transform with a pass that strides slow down.
    let is_unpacked = || {
        !T::DTYPE.is_complex() && axes.len() == 1 && input.len() >= LARGE && has_factor_above(13)
    };
    // Such a length also takes several launches, so even a few small calls cost more than the move.
    let has_tiny_calls = || outer > 1 && input.len() / outer < LARGE / 4 && has_factor_above(13);
    inner > 1
        && (is_cheap || (outer > FEW && has_small_calls()) || is_unpacked() || has_tiny_calls())
}

/// Whether `len` has a prime factor above `prime`.
fn has_factor_above(len: usize, prime: usize) -> bool {
    let without = |mut rest: usize, factor: usize| {
        while rest > 1 && rest.is_multiple_of(factor) {
            rest /= factor;
        }
        rest
    };
    (2..=prime).fold(len, without) > 1
}

/// The numbers of indices before and after `axes`.
fn outer_and_inner(shape: &[usize], axes: &Range<usize>) -> [usize; 2] {
    [&shape[..axes.start], &shape[axes.end..]].map(|part| part.iter().product())
}

/// Transforms `input` along `axes` into `output`. Their shapes differ only where one is a half
/// spectrum. The input must be row-major unless [`moves_axes`] holds, and is overwritten by a
/// transform to real numbers. The output may be any writable view.
pub(super) fn run<I: Element, O: Element>(
    input: &Array<I>,
    output: &Array<O>,
    axes: Range<usize>,
    direction: Direction,
) -> Result<()> {
    if output.is_empty() {
        return Ok(());
    }
    if axes.len() == 1 && block::short::transform(input, output, axes.start, 1.0, direction)? {
        return Ok(());
    }
    let signal = if I::DTYPE.is_complex() { output.shape() } else { input.shape() };
    if moves_axes(input, signal, &axes) {
        // With the other axes in the order of memory, a transposed input often needs no copy.
        let mut order = Vec::from_iter((0..input.ndim()).filter(|axis| !axes.contains(axis)));
        order.sort_by_key(|&axis| Reverse(input.strides()[axis].unsigned_abs()));
        order.extend(axes.clone());
        let (rows, target) = (input.transpose(&order)?.to_contiguous()?, output.transpose(&order)?);
        // SAFETY: the transform writes every element.
        let result = unsafe { Array::<O>::uninit(output.stream(), target.shape()) }?;
        run(&rows, &result, order.len() - axes.len()..order.len(), direction)?;
        return target.assign(result);
    }
    let has_cufft = Api::get().is_ok_and(|api| api.has(c"cufftCreate"));
    if !has_cufft && block::rows::without_cufft(input, output, axes.clone(), direction)? {
        return Ok(());
    }
    let [outer, inner] = outer_and_inner(signal, &axes);
    let are_same =
        I::DTYPE == O::DTYPE && input.as_raw() == output.as_raw() && output.is_contiguous();
    if input.may_share_memory(output) && !are_same {
        return through_a_copy(input, output, axes, direction);
    }
    let (mut shape, mut runs) = (Shape::new(&signal[axes.clone()])?.batch(outer), 1);
    if !output.is_contiguous() {
        if let Some([from, to]) =
            steps_of(input, &axes).zip(steps_of(output, &axes)).map(<[_; 2]>::from)
        {
            shape = shape
                .batch(outer * inner)
                .input_steps(&from.0, from.1)?
                .output_steps(&to.0, to.1)?;
            match execute(input, output, &shape, 1, direction) {
                // A plan refuses steps that cuFFT cannot express, before anything is written.
                Err(error) if error.kind() == ErrorKind::InvalidArgument => {}
                done => return done,
            }
        }
        return through_a_copy(input, output, axes, direction);
    }
    if inner > 1 {
        let steps = |shape: &[usize]| {
            Vec::from_iter(axes.clone().map(|axis| shape[axis + 1..].iter().product()))
        };
        shape = shape.batch(inner).input_steps(&steps(input.shape()), 1)?;
        (shape, runs) = (shape.output_steps(&steps(output.shape()), 1)?, outer);
    }
    execute(input, output, &shape, runs, direction)
}

fn through_a_copy<I: Element, O: Element>(
    input: &Array<I>,
    output: &Array<O>,
    axes: Range<usize>,
    direction: Direction,
) -> Result<()> {
    // SAFETY: the transform writes every element.
    let result = unsafe { Array::<O>::uninit(output.stream(), output.shape()) }?;
    run(input, &result, axes, direction)?;
    output.assign(result)
}

/// The strides along `axes`, and the stride of the other axes merged into one batch. `None` if the
/// others do not merge, or a stride is negative.
fn steps_of<T: Element>(x: &Array<T>, axes: &Range<usize>) -> Option<(Vec<usize>, usize)> {
    let layout = &x.parts().1.layout;
    let others = layout.axes().enumerate().filter(|axis| !axes.contains(&axis.0));
    let batch = layout.with_axes(others.map(|axis| axis.1));
    let distance = batch.reshaped(&[batch.len()])?.strides[0].try_into().ok()?;
    let steps = x.strides()[axes.clone()].iter().map(|&step| step.try_into().ok());
    Some((steps.collect::<Option<_>>()?, distance))
}

/// Runs the plan for `shape` on each of `runs` equal parts of the arrays' memory.
fn execute<I: Element, O: Element>(
    input: &Array<I>,
    output: &Array<O>,
    shape: &Shape,
    runs: usize,
    direction: Direction,
) -> Result<()> {
    let _claim = output.announce_write()?;
    let (from, to) = (input.span()?.bytes(), output.to_parts().0.bytes());
    let mut parts = from.chunks(from.len() / runs)?.zip(to.chunks(to.len() / runs)?);
    let execute = if I::Real::DTYPE == DType::F32 { single } else { double };
    let are_complex = [I::DTYPE, O::DTYPE].map(DType::is_complex);
    parts.try_for_each(|(from, to)| {
        execute(output.stream(), shape, [&from, &to], are_complex, direction)
    })
}

macro_rules! precisions {
    ($($name:ident: $real:ty),+) => {$(
        fn $name(
            gpu: &Stream,
            shape: &Shape,
            [from, to]: [&Span<u8>; 2],
            are_complex: [bool; 2],
            direction: Direction,
        ) -> Result<()> {
            type C = Complex<$real>;
            let context = gpu.context();
            match (are_complex, direction) {
                ([false, _], _) => {
                    Plan::<$real, C>::cached(context, shape)?.forward(gpu, &from.cast()?, &to.cast()?)
                }
                ([_, false], _) => {
                    let (plan, from) = (Plan::<C, $real>::cached(context, shape)?, from.cast()?);
                    make_hermitian(gpu, shape, &from)?;
                    plan.inverse_overwriting(gpu, &from, &to.cast()?)
                }
                (_, Direction::Forward) => {
                    Plan::<C, C>::cached(context, shape)?.forward(gpu, &from.cast()?, &to.cast()?)
                }
                (_, Direction::Inverse) => {
                    Plan::<C, C>::cached(context, shape)?.inverse(gpu, &from.cast()?, &to.cast()?)
                }
            }
        }
    )+};
}
precisions!(single: f32, double: f64);
