//! The shape of the blocks of an element-wise kernel. `walker.cuh` explains the terms.

use super::axes::{Axes, Axis, footprint, leader};
use super::walk::{MAX_THREADS, SHORT_AXIS, THREADS, WIDEST, Walk, flat, is_simple};
use super::{Scale, folds};
use crate::fuse::{Fused, Operand, Step};

/// The bytes that the caches move at a time.
const SECTOR: usize = 32;
/// With fewer points than this, threads that each took many would be too few to fill the GPU.
const FEW_POINTS: usize = 1 << 21;
const MANY_BLOCKS: usize = 1 << 14;
const ROUNDS: usize = 8;

/// One point at a time. A thread with a single point of a heavy function would spend much of its
/// time on its setup, so with many points it takes several.
#[inline]
pub(super) fn in_rounds(walk: &mut Walk, fused: &Fused, axes: &Axes) -> [usize; 2] {
    let [blocks, _] = flat(walk, axes, 1);
    if (MANY_BLOCKS..1 << 31).contains(&blocks) {
        // Loops can take far longer in one block than in the next, so their blocks must stay many.
        let has_loops =
            fused.program.steps.iter().filter_map(Step::call).any(|call| call.has_loops());
        walk.rounds = if has_loops || blocks < 4 * MANY_BLOCKS { 2 } else { ROUNDS as u8 };
    }
    [blocks.div_ceil(walk.rounds.into()), 1]
}

#[inline]
pub(super) fn map(
    walk: &mut Walk,
    fused: &Fused,
    axes: &mut Axes,
    (lanes, scale): (usize, Scale),
) -> [usize; 2] {
    // Each lane of a strided result is stored by itself. With many lanes, a warp's stores would be far
    // apart, and each sector would be written many times.
    let fastest = axes.run(false).1;
    let is_strided = fastest.size > SHORT_AXIS && fastest.stride(&leader(fused).strides) != 1;
    let lanes = if is_strided { lanes.min(2) } else { lanes };
    if axes.kept.len() == 1 {
        let [blocks, _] = flat(walk, axes, lanes);
        // A long kernel with no loads to wait for is faster if each block spreads its setup over
        // several rounds.
        let mut arrays = fused.operands.iter().filter(|operand| operand.dtype.is_some());
        if (MANY_BLOCKS..1 << 31).contains(&blocks) && arrays.all(|array| array.is_output) {
            walk.rounds = ROUNDS as u8;
        }
        return [blocks.div_ceil(walk.rounds.into()), 1];
    }
    let transposed = transposed_input(fused, axes, fastest);
    if let Some(grid) =
        transposed.and_then(|(input, _)| folds::choose(walk, fused, axes, (input, scale)))
    {
        return grid;
    }
    let is_few = axes.kept_len() < FEW_POINTS && lanes <= 4;
    if fastest.size <= SHORT_AXIS && transposed.is_none() && is_few {
        return flat(walk, axes, 1);
    }
    let bundle = match fastest.size {
        ..=SHORT_AXIS => Some(axes.kept.len() - 1),
        _ => transposed.map(|(_, axis)| axis),
    };
    axes.bundle = bundle.map(|axis| axes.kept.remove(axis));
    match axes.bundle {
        Some(bundle) if bundle.size > SHORT_AXIS => {
            tiled(walk, fused, axes, [bundle, fastest], (lanes, scale))
        }
        None if is_stencil(fused, axes) => stacked(walk, axes, lanes),
        Some(bundle) if axes.kept_len() * bundle.size < FEW_POINTS => {
            flat(walk, axes, lanes.min(4))
        }
        // Where the lanes' bundles follow each other in the result, each store of a long run would
        // fill only a part of each sector.
        Some(bundle) if bundle.stride(&leader(fused).strides) == 1 && bundle.size > 2 => {
            flat(walk, axes, lanes.div_ceil(2))
        }
        _ => flat(walk, axes, lanes),
    }
}

/// Whether two inputs are the same view, a few lines apart.
fn is_stencil(fused: &Fused, axes: &Axes) -> bool {
    let line_axis = axes.kept[axes.kept.len() - 2];
    let inputs = || fused.operands.iter().filter(|operand| !operand.is_output);
    inputs().any(|a| {
        let line =
            line_axis.stride(&a.strides).unsigned_abs() * a.dtype.map_or(0, |dtype| dtype.size());
        inputs().any(|b| {
            a.strides == b.strides
                && (line / 2 + 1..4 * line).contains(&(a.address.abs_diff(b.address) as usize))
        })
    })
}

/// One thread for each chunk, with a block over several lines; see `walker.cuh`.
fn stacked(walk: &mut Walk, axes: &Axes, lanes: usize) -> [usize; 2] {
    const STACK: usize = 4;
    let plain = flat(walk, axes, lanes);
    let (lanes, width) = (usize::from(walk.lanes), usize::from(walk.threads) / STACK);
    let line = (axes.run(false).1.size / lanes + 4) / 8 * 8;
    let stacks = axes.kept_len().div_ceil(lanes * line.max(1) * STACK);
    if line < 4 * width || stacks > usize::from(u16::MAX) {
        return plain;
    }
    walk.stack = STACK as u8;
    [line.div_ceil(width), stacks]
}

/// A large input and the axis along which it is contiguous, if that is not the output's fastest.
fn transposed_input<'a>(
    fused: &'a Fused,
    axes: &Axes,
    fastest: Axis,
) -> Option<(&'a Operand, usize)> {
    let jumping =
        fused.operands.iter().filter(|operand| fastest.stride(&operand.strides).unsigned_abs() > 1);
    let largest = jumping
        .filter(|operand| operand.dtype.is_some())
        .max_by_key(|operand| footprint(operand, &fused.shape))?;
    let distance = |axis: &Axis| axis.stride(&largest.strides).unsigned_abs();
    let (closest, axis) = axes
        .kept
        .iter()
        .enumerate()
        .filter(|axis| distance(axis.1) > 0)
        .min_by_key(|axis| distance(axis.1))?;
    (distance(axis) < distance(&fastest)).then_some((largest, closest))
}

/// Each thread transposes a square in its registers.
fn tiled(
    walk: &mut Walk,
    fused: &Fused,
    axes: &Axes,
    [bundle, fastest]: [Axis; 2],
    (lanes, scale): (usize, Scale),
) -> [usize; 2] {
    let side = if lanes == WIDEST { 8 } else { lanes.min(4) };
    let chunks = |axis: Axis| axis.size.div_ceil(side).next_power_of_two();
    // Misaligned runs are stored by a warp together, which pays only for long stretches.
    let row = bundle.stride(&leader(fused).strides) as usize;
    let is_aligned = (row | fastest.size) & (side - 1) == 0;
    let threads = match scale == Scale::Large && is_simple(fused) {
        true => tile_threads(fused, fastest, is_aligned.then_some(side)),
        false => THREADS,
    };
    let tile = if is_aligned && threads == THREADS { 16 } else { 32 };
    let width = match scale == Scale::Medium && fastest.size.min(bundle.size) > 32 {
        true => tile,
        false => chunks(fastest).min((threads / chunks(bundle)).max(tile)),
    };
    // A short stretch that starts inside a sector would fill few sectors whole.
    let size = leader(fused).dtype.map_or(SECTOR, |dtype| dtype.size());
    let fills_sectors =
        is_aligned && (row | fastest.size).wrapping_mul(size).is_multiple_of(SECTOR);
    let warp_width = width.min(if fills_sectors { 4.max(32 * width / threads) } else { 32 });
    walk.threads = threads as u16;
    (walk.lanes, walk.bundle, walk.tile) =
        (side as u8, side as u8, Some((width as u16, warp_width as u8)));
    walk.ragged = (fastest.size | bundle.size) & (side - 1) != 0;
    let tiles = fastest.size.div_ceil(width * side) * bundle.size.div_ceil(threads / width * side);
    [tiles * (axes.kept_len() / fastest.size), 1]
}

/// The number of threads for a tile. Larger tiles touch fewer pages of memory for what they move,
/// but fill the GPU only if there are many, and leave each thread fewer registers. `side` is given
/// if the output's runs are aligned.
fn tile_threads(fused: &Fused, fastest: Axis, side: Option<usize>) -> usize {
    let inputs = || fused.operands.iter().filter(|operand| !operand.is_output);
    let bytes: usize = inputs().filter_map(|input| input.dtype).map(|dtype| dtype.size()).sum();
    let is_mixed = inputs().any(|input| fastest.stride(&input.strides) == 1);
    // A misaligned run is loaded with what lies around it.
    let fits = |side: usize| {
        side * side * bytes <= 8 * WIDEST && inputs().all(|input| input.is_aligned(side))
    };
    if is_mixed && side.is_some_and(fits) { MAX_THREADS } else { 2 * THREADS }
}
