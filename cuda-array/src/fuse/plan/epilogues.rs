//! The shape of the blocks of a scan or a sink. `tiles.cuh` explains the terms.

use super::Scale;
use super::axes::{Axes, Axis, leader};
use super::walk::{THREADS, THREADS_PER_MULTIPROCESSOR, Walk, set_lanes};
use crate::fuse::{Action, Fused, Step};
use crate::graph::{Reducer, Sink};

/// With this many blocks for each multiprocessor, the tail of the launch hardly matters.
const MANY_BLOCKS: usize = 16;
const WARP: usize = 32;
/// One block goes through this many tiles as quickly as several blocks could combine their totals.
const FEW_TILES: usize = 4;
/// With no more points than this, threads that a short row leaves idle cost nothing.
const FEW_POINTS: usize = 1 << 19;
/// The width in chunks of a tile, for a scan down columns.
const COLUMNS: usize = 16;
/// Shared memory for the values that a compaction's block keeps.
const GATHERED_BYTES: usize = 32 << 10;

/// Completes the walk. Returns the number of blocks across the rows, and the number along each row.
pub(super) fn choose(
    walk: &mut Walk,
    fused: &Fused,
    axes: &mut Axes,
    (lanes, scale): (usize, Scale),
    multiprocessors: usize,
) -> [usize; 2] {
    if axes.reduced.is_empty() {
        axes.reduced.push(Axis::SINGLE);
    }
    let program = &fused.program;
    let loaded = fused.operands.iter().filter(|operand| !operand.per_row && !operand.is_output);
    // A scaled product takes four registers for each element.
    let is_product = program
        .epilogue()
        .is_some_and(|step| matches!(step.action, Action::Scan(_, Reducer::Product, ..)));
    // Keep as many loads in flight as the registers hold, without so much code that compiling gets
    // slow.
    let slots =
        match (loaded.filter(|operand| operand.dtype.is_some()).count(), program.steps.len()) {
            (..=1, ..=12) if !is_product => 8,
            (..=3, ..=24) => 4,
            _ => 2,
        };
    let slots = if scale == Scale::Small { slots.min(4) } else { slots };
    // A record for each lane and slot would not fit the registers.
    let (lanes, slots) = match program.epilogue().and_then(Step::call).map_or(0, |call| call.size())
    {
        _ if program.is_heavy() => (1, 1),
        ..=8 => (lanes, slots),
        size => (lanes.min(if size <= 16 { 2 } else { 1 }), slots.min(4)),
    };
    walk.along_reduced = true;
    // Without launch bounds, the compiler gives these kernels so many registers that a third fewer
    // blocks fit.
    let is_simple = slots == 8;
    match program.sink() {
        Some(Sink::Count { .. }) => count(walk, axes, lanes, multiprocessors),
        Some(Sink::Collect { few_bins, .. }) => collect(walk, axes, few_bins, multiprocessors),
        Some(Sink::Compact) => {
            let size = program.epilogue().map_or(1, |step| step.dtype.size());
            let lanes = set_lanes(walk, axes, lanes.min(GATHERED_BYTES / THREADS / slots / size));
            let steps = axes.reduced_len().div_ceil(lanes);
            walk.least_blocks = if is_simple { 5 } else { 0 };
            tiles(walk, THREADS, steps, slots, 1, multiprocessors)
        }
        None => {
            let grid = scan(walk, fused, axes, (lanes, scale), slots, multiprocessors);
            walk.least_blocks = if is_simple && walk.along_reduced { 4 } else { 0 };
            grid
        }
    }
}

fn count(walk: &mut Walk, axes: &Axes, lanes: usize, multiprocessors: usize) -> [usize; 2] {
    let (threads, slots, points) = (2 * THREADS, 2, axes.reduced_len());
    let batch = set_lanes(walk, axes, lanes) * threads * slots;
    (walk.threads, walk.group, walk.slots) = (threads as u16, threads as u16, slots as u8);
    walk.split = true;
    let wave = multiprocessors * THREADS_PER_MULTIPROCESSOR / threads;
    // A block's counters have 32 bits.
    [1, points.div_ceil(2 * batch).min(wave).max(points >> 31)]
}

fn collect(walk: &mut Walk, axes: &Axes, few_bins: bool, multiprocessors: usize) -> [usize; 2] {
    (walk.group, walk.split) = (THREADS as u16, true);
    // A block with bins of its own must go through enough points to pay for them.
    let waves = if few_bins { 1 } else { 8 };
    let most = waves * multiprocessors * THREADS_PER_MULTIPROCESSOR / THREADS;
    [1, axes.reduced_len().div_ceil(THREADS).clamp(1, most)]
}

/// Plans a scan: along the row if that is the result's fastest axis, and otherwise across columns.
fn scan(
    walk: &mut Walk,
    fused: &Fused,
    axes: &Axes,
    (lanes, scale): (usize, Scale),
    slots: usize,
    multiprocessors: usize,
) -> [usize; 2] {
    let (kept, length) = (axes.kept_len(), axes.reduced_len());
    walk.along_reduced = axes.run(true).1.stride(&leader(fused).strides) == 1;
    if scale == Scale::Small && length <= WARP {
        // A thread to a row.
        walk.along_reduced = false;
        return tiles(walk, 1, length, slots, kept, multiprocessors);
    }
    // Rows of medium length share a few kernel variants, in which a group goes through up to four
    // tiles.
    let is_shared = scale < Scale::Large;
    if walk.along_reduced {
        let steps = length.div_ceil(set_lanes(walk, axes, lanes.min(4)));
        let slots = if scale == Scale::Medium { 2 } else { slots };
        let is_long = scale == Scale::Medium && steps > FEW_TILES * THREADS * slots;
        if is_shared && !is_long && (steps >= WARP || kept * length <= FEW_POINTS) {
            let group = if steps <= FEW_TILES * WARP * slots { WARP } else { THREADS };
            return tiles(walk, group, steps, slots, kept, multiprocessors);
        }
    }
    if walk.along_reduced {
        let steps = length.div_ceil(walk.lanes.into());
        // One warp per row needs no barrier, so fill that warp's slots before adding a second warp.
        let group = steps.min(32).max(steps.div_ceil(slots)).next_power_of_two().min(THREADS);
        return tiles(walk, group, steps, fitted(slots, steps, group), kept, multiprocessors);
    }
    // If there are few columns and the lanes do not divide them evenly, it is better to read them
    // one by one.
    let fastest = axes.run(false).1.size;
    let lanes = if fastest < 8 * lanes { lanes.min(1 << fastest.trailing_zeros()) } else { lanes };
    let columns = kept.div_ceil(set_lanes(walk, axes, lanes.min(4)));
    if scale == Scale::Small || (is_shared && length > WARP && columns >= COLUMNS / 2) {
        return tiles(walk, THREADS / COLUMNS, length, slots.min(4), columns, multiprocessors);
    }
    let narrowest = (THREADS / length.div_ceil(slots).next_power_of_two()).max(COLUMNS);
    let group = THREADS / columns.next_power_of_two().min(narrowest);
    tiles(walk, group, length, fitted(slots, length, group), columns, multiprocessors)
}

/// No more slots than a row of `steps` chunks fills.
fn fitted(slots: usize, steps: usize, group: usize) -> usize {
    slots.min(steps.div_ceil(group).next_power_of_two())
}

/// Each of `rows` has `steps` chunks.
fn tiles(
    walk: &mut Walk,
    group: usize,
    steps: usize,
    slots: usize,
    rows: usize,
    multiprocessors: usize,
) -> [usize; 2] {
    let (blocks, tiles) = (rows.div_ceil(THREADS / group), steps.div_ceil(group * slots));
    (walk.group, walk.slots) = (group as u16, slots as u8);
    // The tree in which tiles are combined has a child for each member of a group.
    walk.split = tiles > FEW_TILES && group >= 8 && blocks < MANY_BLOCKS * multiprocessors;
    [blocks, if walk.split { tiles } else { 1 }]
}
