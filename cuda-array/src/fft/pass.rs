//! One of cuFFT's transforms, over neighbouring axes of row-major arrays.

use std::ops::Range;

use cuda_safe::fft::{Plan, Shape, make_hermitian};
use cuda_safe::{Result, Span, Stream};

use crate::{Array, Complex, DType, Element};

/// cuFFT has one batch axis. Where there are axes both before and after the transform's, it runs once
/// for each index of those before, if they are this few or each has this many elements.
const FEW: usize = 8;
const LARGE: usize = 1 << 19;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Inverse,
}

/// Takes `last`, and up to two axes straight before it, out of `axes`.
pub(super) fn take_group(axes: &mut Vec<usize>, last: usize) -> Range<usize> {
    let before = (0..last).rev().take(2).take_while(|axis| axes.contains(axis)).count();
    let group = last - before..last + 1;
    axes.retain(|axis| !group.contains(axis));
    group
}

/// The arrays are the same or apart, and differ in shape only where one is half a spectrum. The
/// input of a transform to real numbers is overwritten.
pub(super) fn run<I: Element, O: Element>(
    input: &Array<I>,
    output: &Array<O>,
    axes: Range<usize>,
    direction: Direction,
) -> Result<()> {
    if output.is_empty() {
        return Ok(());
    }
    let signal = if I::DTYPE.is_complex() { output.shape() } else { input.shape() };
    let [outer, inner] =
        [&signal[..axes.start], &signal[axes.end..]].map(|part| part.iter().product::<usize>());
    if inner > 1 && outer > FEW && output.len() / outer < LARGE {
        let order = Vec::from_iter(
            (0..signal.len()).filter(|axis| !axes.contains(axis)).chain(axes.clone()),
        );
        let (rows, target) = (input.transpose(&order)?.copy()?, output.transpose(&order)?);
        // SAFETY: the transform writes every element.
        let result = unsafe { Array::<O>::uninit(output.stream(), target.shape()) }?;
        run(&rows, &result, signal.len() - axes.len()..signal.len(), direction)?;
        return target.assign(result);
    }
    let (mut shape, mut runs) = (Shape::new(&signal[axes.clone()])?.batch(outer), 1);
    if inner > 1 {
        let steps = |shape: &[usize]| {
            Vec::from_iter(axes.clone().map(|axis| shape[axis + 1..].iter().product()))
        };
        shape = shape.batch(inner).input_steps(&steps(input.shape()), 1)?;
        (shape, runs) = (shape.output_steps(&steps(output.shape()), 1)?, outer);
    }
    let (from, to) = (input.span()?.bytes(), output.span()?.bytes());
    let mut parts = from.chunks(from.len() / runs)?.zip(to.chunks(to.len() / runs)?);
    let execute = if I::Real::DTYPE == DType::F32 { single } else { double };
    let are_complex = [I::DTYPE, O::DTYPE].map(DType::is_complex);
    parts.try_for_each(|(from, to)| {
        execute(output.stream(), &shape, [&from, &to], are_complex, direction)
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
