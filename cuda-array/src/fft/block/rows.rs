//! Plain transforms by this crate's own kernels: where they save a pass, and where cuFFT is
//! missing.

#![allow(unsafe_code)]

use std::ops::Range;

use cuda_safe::{Launch, Result};

use super::{BLOCK_FFT, BlockFft, short};
use crate::expr::materialize;
use crate::fft::pass::Direction;
use crate::kernel::{Header, header};
use crate::layout::Shape;
use crate::{Array, Complex, DType, Element, Expr, Precision};

static ROWS: Header = header!("rows.cu"; BLOCK_FFT);

/// Up to this length, a transform that `BlockFft` does not support is computed as a direct DFT.
const SHORT: usize = 64;
/// From this many points on, the threads of a transform load whole cache lines together.
const COALESCED: usize = 256;

/// As in `rows.cu`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Complex,
    FromReal,
    ToReal,
}

impl Kind {
    fn of<I: Element, O: Element>() -> Self {
        match (I::DTYPE.is_complex(), O::DTYPE.is_complex()) {
            (false, _) => Self::FromReal,
            (_, false) => Self::ToReal,
            _ => Self::Complex,
        }
    }

    fn in_block<P: Precision>(self, len: usize) -> Option<BlockFft<P>> {
        BlockFft::new(if self == Self::Complex { len } else { len / 2 })
            .filter(|_| len.is_power_of_two())
    }

    fn takes<P: Precision>(self, len: usize) -> bool {
        len <= SHORT || self.in_block::<P>(len).is_some()
    }
}

/// Transforms a row-major array along its last axis. `len` is the signal's length, which
/// `Kind::takes` must accept.
fn last_axis<P: Precision, I: Element, O: Element>(
    x: &Array<I>,
    len: usize,
    scale: f64,
    direction: Direction,
) -> Result<Array<O>> {
    let (stream, kind, mut shape) = (x.stream(), Kind::of::<I, O>(), x.shape().to_vec());
    let outputs = if kind == Kind::FromReal { len / 2 + 1 } else { len };
    let own_len = std::mem::replace(&mut shape[x.ndim() - 1], outputs);
    // SAFETY: either kernel writes every element.
    let result = unsafe { Array::<O>::uninit(stream, shape) }?;
    let count = result.len() / outputs;
    if count == 0 {
        return Ok(result);
    }
    assert!(x.is_contiguous() && is_aligned(x) && kind.takes::<P>(len));
    let sign = if direction == Direction::Forward { P::ONE } else { -P::ONE };
    let (input, rows, scale) = (x.pointer(), [count, own_len, own_len], P::nearest(scale));
    let (real, out) = (P::DTYPE.cpp(), result.pointer_mut()?);
    if let Some(fft) = kind.in_block::<P>(len) {
        let kernel = ROWS.instance("block_fft::in_blocks", &[&real, &fft.points(), &(kind as i32)]);
        let (kernel, roots) = (kernel.load(stream)?, fft.roots(stream)?);
        let arguments = (input, rows, scale, sign, roots.pointer(), out);
        // SAFETY: both arrays are row-major and aligned to their elements, and the kernel touches
        // only their `count` rows, within each row's length.
        unsafe { stream.launch(&kernel, fft.launch(count)?, arguments) }?;
    } else {
        let kernel = ROWS.instance("block_fft::by_definition", &[&real]).load(stream)?;
        let arguments = (input, rows, scale, sign, kind as i32, len as i32, out);
        // SAFETY: both arrays are row-major, and the kernel touches only their `count` rows, within
        // each row's length.
        unsafe { stream.launch(&kernel, Launch::over(result.len()), arguments) }?;
    }
    Ok(result)
}

/// A complex array may be aligned only to its real parts, but a block loads whole complex numbers.
pub(super) fn is_aligned<T: Element>(x: &Array<T>) -> bool {
    x.as_raw().is_multiple_of(size_of::<T>() as u64)
}

/// The transform of `x` in one pass, if cuFFT would need an extra pass to scale, pad or copy it.
///
/// Both transforms are bound by memory, so one pass beats two. That is not so for long signals in
/// double precision on many GPUs, so those are left to cuFFT.
pub(in crate::fft) fn in_one_pass<I: Element, O: Element>(
    x: &Expr<I>,
    (axes, signal): (&[usize], &[usize]),
    scale: f64,
    direction: Direction,
) -> Result<Option<Array<O>>> {
    let (kind, Some((&len, batch))) = (Kind::of::<I, O>(), signal.split_last()) else {
        return Ok(None);
    };
    if let &[axis] = axes
        && short::takes(signal[axis])
    {
        return short_lines(x, (axis, signal), scale, direction);
    }
    let is_staged = kind == Kind::ToReal || scale != 1.0 || x.shape()? != signal;
    let fits = I::Real::DTYPE == DType::F32
        && axes == [batch.len()]
        && x.shape()?.starts_with(batch)
        && kind.in_block::<f32>(len).is_some_and(|fft| fft.points() >= COALESCED);
    if !(is_staged && fits && x.term.parts()?.0.as_input().is_some()) {
        return Ok(None);
    }
    let x = Some(x.clone().into_array()?).filter(|x| x.is_contiguous() && is_aligned(x));
    x.map(|x| last_axis::<f32, I, O>(&x, len, scale, direction)).transpose()
}

/// [`in_one_pass`] for a short signal, from an array of any layout that is neither cut nor padded.
fn short_lines<I: Element, O: Element>(
    x: &Expr<I>,
    (axis, signal): (usize, &[usize]),
    scale: f64,
    direction: Direction,
) -> Result<Option<Array<O>>> {
    let [mut from, mut to] = [Shape::from_slice(signal), Shape::from_slice(signal)];
    match Kind::of::<I, O>() {
        Kind::FromReal => to[axis] = signal[axis] / 2 + 1,
        Kind::ToReal => from[axis] = signal[axis] / 2 + 1,
        Kind::Complex => {}
    }
    if x.shape()? != &from[..] || signal.contains(&0) || x.term.parts()?.0.as_input().is_none() {
        return Ok(None);
    }
    let x = materialize(x)?;
    // SAFETY: the result is kept only if the transform writes every element.
    let result = unsafe { Array::uninit(x.stream(), &to[..]) }?;
    Ok(short::transform(&x, &result, axis, scale, direction)?.then_some(result))
}

/// Does the work of `pass::run`, an axis at a time, if our own kernels support each axis's length.
/// Returns whether they do.
pub(in crate::fft) fn without_cufft<I: Element, O: Element>(
    input: &Array<I>,
    output: &Array<O>,
    axes: Range<usize>,
    direction: Direction,
) -> Result<bool> {
    match I::Real::DTYPE {
        DType::F32 => each_axis::<f32, I, O>(input, output, axes, direction),
        _ => each_axis::<f64, I, O>(input, output, axes, direction),
    }
}

fn each_axis<P: Precision, I: Element, O: Element>(
    input: &Array<I>,
    output: &Array<O>,
    axes: Range<usize>,
    direction: Direction,
) -> Result<bool> {
    fn along<P: Precision, I: Element, O: Element>(
        x: &Array<I>,
        (axis, len): (usize, usize),
        direction: Direction,
    ) -> Result<Array<O>> {
        let rows = x.moveaxis(axis, -1)?;
        let rows = if rows.is_contiguous() && is_aligned(&rows) { rows } else { rows.copy()? };
        last_axis::<P, I, O>(&rows, len, 1.0, direction)?.moveaxis(-1, axis)
    }
    let (kind, last) = (Kind::of::<I, O>(), axes.end - 1);
    let signal = if kind == Kind::FromReal { input.shape() } else { output.shape() };
    let (halved, mut others) =
        ((last, signal[last]), (axes.start..last).map(|axis| (axis, signal[axis])));
    if !kind.takes::<P>(halved.1) || !others.clone().all(|axis| Kind::Complex.takes::<P>(axis.1)) {
        return Ok(false);
    }
    let mut the_others = |x: Array<Complex<P>>| {
        others.try_fold(x, |x, axis| along::<P, _, Complex<P>>(&x, axis, direction))
    };
    let result = match kind {
        Kind::ToReal => along::<P, _, O>(&the_others(input.view_as()?)?, halved, direction)?,
        _ => the_others(along::<P, _, _>(input, halved, direction)?)?.view_as()?,
    };
    output.assign(result).map(|()| true)
}
