//! Very short transforms along one axis, in one pass whatever the layouts.

#![allow(unsafe_code)]

use bytemuck::NoUninit;
use cuda_safe::{Launch, Result};
use smallvec::SmallVec;

use super::rows::is_aligned;
use super::{BLOCK_FFT, root_of_unity};
use crate::fft::pass::Direction;
use crate::kernel::{Header, header};
use crate::{Array, Complex, DType, Element, Precision};

static SHORT: Header = header!("short.cu"; BLOCK_FFT);

/// The longest signal. A thread holds it in registers, and each length has its own kernel.
const LONGEST: usize = 32;
/// The most axes beside the transformed one, after those that can be are merged.
const BOX_RANK: usize = 4;
/// A thread takes as many lines as hold this many points, to keep enough loads in flight.
const POINTS_PER_THREAD: usize = 8;

// The next four types are as in `short.cu`.

#[derive(Clone, Copy)]
#[repr(C)]
struct SmallDivisor {
    value: u32,
    reciprocal: u32,
}

impl SmallDivisor {
    fn new(value: usize) -> Self {
        Self { value: value as u32, reciprocal: (1u32 << 19).div_ceil(value as u32) }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct BoxAxis {
    size: u32,
    strides: [i32; 2],
    extent: SmallDivisor,
    boxes: u32,
    place: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Side {
    stride: i32,
    group: SmallDivisor,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Boxes {
    axes: [BoxAxis; BOX_RANK],
    sides: [Side; 2],
    lines: u32,
}

// SAFETY: it and its parts are `repr(C)` structs of 32-bit integers, so there is no padding.
unsafe impl NoUninit for Boxes {}

/// An axis, with its strides in the input and in the output.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    strides: [isize; 2],
}

/// The axes other than `along`, from the inside of the input out, and merged where both arrays
/// allow it. `None` if more than [`BOX_RANK`] remain.
fn batch_axes(shape: &[usize], strides: [&[isize]; 2], along: usize) -> Option<[Axis; BOX_RANK]> {
    let others = (0..shape.len()).rev().filter(|&axis| axis != along && shape[axis] > 1);
    let mut axes: SmallVec<[Axis; BOX_RANK]> = others
        .map(|axis| Axis { size: shape[axis], strides: strides.map(|of| of[axis]) })
        .collect();
    axes.sort_by_key(|axis| axis.strides[0].unsigned_abs());
    axes.dedup_by(|outer, inner| {
        let past = inner.strides.map(|stride| stride.checked_mul(inner.size as isize));
        let merges = past == outer.strides.map(Some);
        inner.size *= if merges { outer.size } else { 1 };
        merges
    });
    axes.resize(axes.len().max(BOX_RANK), Axis { size: 1, strides: [0; 2] });
    axes[..].try_into().ok()
}

impl Boxes {
    /// Boxes of up to `most` lines that have long runs of memory in both arrays. `lines` has the
    /// length and the stride of a line in each.
    fn new(axes: [Axis; BOX_RANK], lines: [(usize, isize); 2], most: usize) -> Self {
        let step = |side: usize, axis: usize| axes[axis].strides[side].unsigned_abs();
        let mut orders = [std::array::from_fn::<_, BOX_RANK, _>(|axis| axis); 2];
        orders[1].sort_by_key(|&axis| step(1, axis));
        let is_inside = |side: usize, axis: usize| step(side, axis) < lines[side].1.unsigned_abs();

        // The side with the shorter run extends the first axis that the box does not span.
        let mut extents = [1; BOX_RANK];
        loop {
            let volume: usize = extents.iter().product();
            let growth = |side: usize| {
                let first =
                    orders[side].iter().position(|&axis| extents[axis] < axes[axis].size)?;
                let axis = orders[side][first];
                let run: usize = orders[side][..=first].iter().map(|&axis| extents[axis]).product();
                let run = if is_inside(side, axis) { run } else { run * lines[side].0 };
                let own = extents[axis];
                let wider = (2 * own).min(axes[axis].size).min(most * own / volume);
                (wider > own).then_some((run, axis, wider))
            };
            let Some((_, axis, wider)) = (0..2).filter_map(growth).min() else { break };
            extents[axis] = wider;
        }

        let axes = std::array::from_fn(|axis| {
            let before = orders[1].iter().take_while(|&&other| other != axis);
            BoxAxis {
                size: axes[axis].size as u32,
                strides: axes[axis].strides.map(|stride| stride as i32),
                extent: SmallDivisor::new(extents[axis]),
                boxes: axes[axis].size.div_ceil(extents[axis]) as u32,
                place: before.map(|&other| extents[other] as u32).product(),
            }
        });
        let sides = [0, 1].map(|side| {
            let inside = (0..BOX_RANK).filter(|&axis| is_inside(side, axis));
            let group = SmallDivisor::new(inside.map(|axis| extents[axis]).product());
            Side { stride: lines[side].1 as i32, group }
        });
        Self { axes, sides, lines: extents.iter().product::<usize>() as u32 }
    }
}

/// Whether the kernel can load the array's elements whole, from offsets of 32 bits.
fn is_addressable<T: Element>(x: &Array<T>) -> bool {
    let reach = |(size, stride): (&usize, &isize)| (size - 1) * stride.unsigned_abs();
    let reach: usize = x.shape().iter().zip(x.strides()).map(reach).sum();
    is_aligned(x) && i32::try_from(reach).is_ok()
}

/// Whether a signal of `len` points along one axis is short enough for [`transform`].
pub(in crate::fft) fn takes(len: usize) -> bool {
    len <= LONGEST
}

/// Transforms `input` times `scale` along `axis` into `output`, if the signal is short and the
/// layouts allow it. Returns whether they do. The shapes differ only where one is a half spectrum,
/// and the arrays are not empty.
pub(in crate::fft) fn transform<I: Element, O: Element>(
    input: &Array<I>,
    output: &Array<O>,
    axis: usize,
    scale: f64,
    direction: Direction,
) -> Result<bool> {
    match I::Real::DTYPE {
        DType::F32 => launch::<f32, I, O>(input, output, axis, scale, direction),
        _ => launch::<f64, I, O>(input, output, axis, scale, direction),
    }
}

fn launch<P: Precision, I: Element, O: Element>(
    input: &Array<I>,
    output: &Array<O>,
    axis: usize,
    scale: f64,
    direction: Direction,
) -> Result<bool> {
    let lines = [
        (input.shape()[axis], input.strides()[axis]),
        (output.shape()[axis], output.strides()[axis]),
    ];
    let len = lines[usize::from(I::DTYPE.is_complex())].0;
    let are_same = I::DTYPE == O::DTYPE
        && input.as_raw() == output.as_raw()
        && input.strides() == output.strides();
    let are_apart = || !input.may_share_memory(output);
    if !(takes(len) && is_addressable(input) && is_addressable(output) && (are_same || are_apart()))
    {
        return Ok(false);
    }
    // A block's points then take at most 34 KiB of shared memory.
    let threads = if len * size_of::<Complex<P>>() > 256 { 64 } else { 128 };
    let each = POINTS_PER_THREAD.div_ceil(len.max(2));
    let axes = batch_axes(input.shape(), [input.strides(), output.strides()], axis);
    let Some(boxes) = axes.map(|axes| Boxes::new(axes, lines, threads * each)) else {
        return Ok(false);
    };
    let (stream, real) = (output.stream(), P::DTYPE.cpp());
    let point = format!("block_fft::Point<{real}>");
    let [from, to] =
        [I::DTYPE, O::DTYPE].map(|dtype| if dtype.is_complex() { point.as_str() } else { real });
    let kernel =
        SHORT.instance("block_fft::short_lines", &[&real, &from, &to, &len, &threads, &each]);
    let kernel = kernel.load(stream)?;
    let mut roots = [[P::ZERO; 2]; LONGEST];
    for (k, slot) in roots[..len].iter_mut().enumerate() {
        let root = root_of_unity(k, len);
        *slot = [root.re, root.im].map(P::nearest);
    }
    let sign = if direction == Direction::Forward { P::ONE } else { -P::ONE };
    let blocks: usize = boxes.axes.iter().map(|axis| axis.boxes as usize).product();
    let arguments = (input.pointer(), output.pointer_mut()?, boxes, roots, P::nearest(scale), sign);
    // SAFETY: the boxes cover the other axes once, and the kernel skips the lines past their ends.
    // Both arrays are addressable. They are apart or the same view, and a block reads
    // its lines before it writes them.
    unsafe { stream.launch(&kernel, Launch::new(blocks, threads), arguments) }?;
    Ok(true)
}
