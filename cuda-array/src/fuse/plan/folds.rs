//! The shape of a kernel that folds its axes into a matrix. `folds.cuh` explains the terms.

use super::Scale;
use super::axes::Axes;
use super::walk::{SHORT_AXIS, THREADS, Walk, is_simple};
use crate::DType;
use crate::fuse::{Fused, Operand};

/// A tile over two axes of at least this length moves whole cache lines, and needs no folding.
const LONG_SIDE: usize = 64;
/// Runs of this length gain nothing from being longer, even in a large array.
const PAGE_SIDE: usize = 512;
/// A folded tile has at least this many rows and columns.
const SHORTEST_SIDE: usize = 8;

/// Folds the axes and returns the grid, if that is quicker than transposing `input` in registers.
/// It is if folding lengthens the runs in which both `input` and the result are contiguous, or if
/// those runs are misaligned.
pub(super) fn choose(
    walk: &mut Walk,
    fused: &Fused,
    axes: &mut Axes,
    (input, scale): (&Operand, Scale),
) -> Option<[usize; 2]> {
    let (kept, rank) = (&axes.kept, axes.kept.len());
    let distance = |axis: usize| kept[axis].stride(&input.strides).unsigned_abs();
    let mut by_input = Vec::from_iter(0..rank);
    by_input.sort_by_key(|&axis| distance(axis));
    if distance(by_input[0]) == 0 {
        // An input that is broadcast is mostly read from the caches.
        return None;
    }
    let columns = |first_wide: usize| kept[first_wide..].iter().map(|axis| axis.size).product();
    let shorter_run = |first_wide: usize| {
        let tall = by_input.iter().take_while(|&&axis| axis < first_wide);
        tall.map(|&axis| kept[axis].size).product::<usize>().min(columns(first_wide))
    };
    let first_wide = (1..rank).max_by_key(|&first_wide| shorter_run(first_wide))?;
    let sizes = || fused.operands.iter().filter_map(|operand| operand.dtype).map(DType::size);
    let square = if sizes().max() == Some(1) { 8 } else { 4 };
    let is_aligned = fused.operands.iter().all(|operand| operand.is_aligned(square));
    let run = shorter_run(first_wide);
    let is_large = scale == Scale::Large && is_simple(fused);
    let is_better = match [kept[rank - 1].size, kept[by_input[0]].size] {
        // An axis this short can be unrolled in registers, which is quicker unless folding gives
        // longer runs.
        [..=SHORT_AXIS, _] => run > SHORTEST_SIDE,
        [_, ..=SHORT_AXIS] => run > SHORT_AXIS,
        // In a large array, longer runs also touch fewer pages of memory.
        [across, down] if is_large && across.min(down) < run.min(PAGE_SIDE) => true,
        [across, down] => !is_aligned || across.min(down) < run.min(LONG_SIDE),
    };
    if !is_better {
        return None;
    }
    let columns: usize = columns(first_wide);
    let rows = axes.kept_len() / columns;
    let tall = Vec::from_iter(
        by_input.iter().rev().filter(|&&axis| axis < first_wide).map(|&axis| kept[axis]),
    );
    axes.kept[..first_wide].copy_from_slice(&tall);

    let bundle = if sizes().max() > Some(4) { 4 } else { 8 } << u8::from(is_large);
    let points = THREADS * bundle;
    let side = |len: usize| len.next_power_of_two().max(SHORTEST_SIDE);
    // Each row of a tile may start and end inside a sector, so wide tiles waste fewer stores.
    let height = side(rows).min(if is_large && rank > 2 { 64 } else { 32 });
    let width = side(columns).min(THREADS).min(points / height);
    (walk.bundle, walk.ragged) = (bundle as u8, true);
    walk.fold = Some((width as u16, (rank - first_wide) as u8));
    Some([columns.div_ceil(width) * rows.div_ceil(points / width), 1])
}
