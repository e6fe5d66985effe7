//! The shape of the blocks of a reduction. `reduce.cuh` explains the terms.

use super::Scale;
use super::axes::{Axes, Axis, leader};
use super::scale::SMALL_POINTS;
use super::walk::{
    LONG_LINE, MAX_THREADS, THREADS, THREADS_PER_MULTIPROCESSOR, Walk, flat, is_simple,
    power_of_two_below, set_lanes,
};
use crate::fuse::Fused;

/// How many elements of a row a thread keeps in registers between passes.
const MAX_RESIDENT: usize = 32;
/// Up to this many points, a reduction across columns is quicker with more threads than with wider
/// loads.
const FEW_REDUCED: usize = 1 << 20;
/// The same for a reduction with large states.
const FEW_COSTLY: usize = 1 << 22;
/// A state of more bytes than this costs more to combine than its elements cost to load.
const SMALL_STATE: usize = 8;
/// A multiprocessor with this many threads to run gains nothing from more.
const BUSY_THREADS: usize = 512;
/// Until each multiprocessor has this many threads, a split row gets a block for each batch of loads.
const FIRST_THREADS: usize = 512;
/// This many threads of any reduction fit a multiprocessor at once.
const WAVE_THREADS: usize = 1024;
/// A group is not thinned to the point that a thread takes more chunks than this.
const LONG_SHARE: usize = 128;
/// A further level in the tree of a split row's blocks takes as long as this many batches of loads.
const LEVEL_BATCHES: usize = 4;
/// A row of fewer batches of loads than this is not worth splitting.
const FEW_BATCHES: usize = 4;
/// Shared memory for the states of a block's threads.
const SHARED_BYTES: usize = 40 << 10;

/// Room for the states of split rows' blocks.
pub(crate) const SCRATCH_BYTES: usize = 8 << 20;
/// Rows are split only while they fill no more blocks than this.
pub(crate) const MAX_SPLIT_BLOCKS: usize = 4096;

/// Whether a short row is better shared by several threads than given to one.
///
/// If the output has whole contiguous rows, as a softmax's does, threads with a row each store a
/// row's length apart, and each store fills only a small part of a sector. That costs little if the
/// rows are very short or the elements narrow. With more than 4 `lanes`, they have under 4 bytes.
pub(super) fn stores_far_apart(fused: &Fused, row: Axis, lanes: usize) -> bool {
    const MAX_STORED_ROW: usize = 6;
    let leader = leader(fused);
    row.size > MAX_STORED_ROW && lanes <= 4 && leader.is_output && row.stride(&leader.strides) == 1
}

/// Each thread reduces whole rows by itself.
pub(super) fn short_reduction(
    walk: &mut Walk,
    fused: &Fused,
    axes: &mut Axes,
    lanes: usize,
) -> [usize; 2] {
    axes.bundle = axes.reduced.pop();
    let (length, is_packed) = axes
        .bundle
        .map_or((1, false), |axis| (axis.size, axis.stride(&leader(fused).strides) == 1));
    // Make a short, contiguous axis of the result the fastest. In the input's order, the kernel
    // would return to each sector of the result long after the caches had evicted it.
    let is_short_line = |axis: &Axis| {
        let mut outputs = fused.operands.iter().filter(|operand| operand.is_output);
        axis.size <= LONG_LINE && outputs.all(|output| axis.stride(&output.strides) == 1)
    };
    if let Some(line) = axes.kept[..axes.kept.len() - 1].iter().position(is_short_line) {
        axes.kept[line..].rotate_left(1);
        return flat(walk, axes, 1);
    }
    // If the rows are packed, a thread's rows are contiguous too, and should not take more than
    // four loads.
    let points = if is_packed { 4 * lanes } else { 64 };
    flat(walk, axes, lanes.min(power_of_two_below(points / length)))
}

pub(super) fn reduction(
    walk: &mut Walk,
    fused: &Fused,
    axes: &mut Axes,
    (lanes, scale): (usize, Scale),
    multiprocessors: usize,
) -> [usize; 2] {
    let (program, strides) = (&fused.program, &leader(fused).strides);
    let (kept, reduced) = (axes.kept_len(), axes.reduced_len());
    let distance = |along_reduced| {
        Some(axes.run(along_reduced).1.stride(strides).unsigned_abs())
            .filter(|&distance| distance > 0)
    };
    let states: usize = program.state_sizes().sum();
    let has_passes = program.passes() > 1;
    walk.along_reduced = has_passes
        || states * THREADS > SHARED_BYTES
        || match (distance(false), distance(true)) {
            (Some(kept), Some(reduced)) => reduced <= kept,
            // If the kept or the reduced axes have a single point, choose as a larger array of the
            // same kind would.
            _ if scale == Scale::Small => {
                fused.reduced.is_some_and(|axes| axes.contains(fused.shape.len().saturating_sub(1)))
            }
            (kept, _) => kept.is_none(),
        };
    walk.has_any_group = scale < Scale::Large;
    // Keep enough loads in flight, without so much code that compiling gets slow.
    let mut slots = match program.steps.len() {
        _ if program.is_heavy() => 1,
        ..=8 if !has_passes => 4,
        // Combining large states costs more than loading, so fewer threads share a row.
        ..=20 if has_passes && states > 16 && scale == Scale::Large => 4,
        ..=20 => 2,
        _ => 1,
    };

    // Each doubling of a group adds a round of combining, which pays only while the GPU needs the
    // threads.
    let thinned = |mut group: usize, least: usize, rows: usize, steps: usize| {
        while !has_passes
            && states > SMALL_STATE
            && group > least
            && rows * (group / 2) >= multiprocessors * BUSY_THREADS
            && steps <= LONG_SHARE * (group / 2)
        {
            group /= 2;
        }
        group
    };
    // The lanes of a strided input are loaded one by one, and with many lanes each load of a warp
    // would touch many cache lines.
    let is_strided =
        !has_passes && distance(walk.along_reduced).is_some_and(|distance| distance > 1);
    let lanes = if is_strided { lanes.min(4) } else { lanes };

    let (full_group, group, rows, steps, results);
    if walk.along_reduced {
        let lanes = set_lanes(walk, axes, lanes);
        (steps, results) = (reduced.div_ceil(lanes), 1);
        walk.resident =
            has_passes && scale > Scale::Small && steps * lanes <= MAX_THREADS * MAX_RESIDENT;
        if has_passes && scale == Scale::Medium {
            // Longer rows need a number of slots that depends on their length.
            walk.has_any_group = steps <= 2 * 2 * THREADS;
            slots = if walk.has_any_group { 2 } else { slots };
        }
        // With two blocks to a multiprocessor, one loads while the other computes.
        let mut is_long = has_passes && steps * lanes > 2 * THREADS * MAX_RESIDENT;
        // Misaligned runs take longer to shift into place and to store, which more threads hide.
        let long = THREADS * MAX_RESIDENT + 1..=2 * THREADS * MAX_RESIDENT;
        if has_passes
            && lanes == 4
            && long.contains(&(steps * lanes))
            && is_simple(fused)
            && !fused.operands.iter().all(|operand| operand.per_row || operand.is_aligned(lanes))
        {
            (is_long, walk.least_blocks) = (true, 2);
        }
        if has_passes && scale > Scale::Small && kept * reduced <= SMALL_POINTS {
            // A few long rows cost little more than their launch, so all lengths share the variant
            // for the longest. That reads wide elements again in each pass.
            (walk.has_any_group, walk.ragged, walk.least_blocks) = (false, true, 1);
            walk.resident &= leader(fused).dtype.is_none_or(|dtype| dtype.size() <= 4);
            (full_group, slots) =
                (MAX_THREADS, if walk.resident { MAX_RESIDENT / lanes } else { 4 });
        } else {
            // Smaller blocks spread a few rows over more multiprocessors.
            let batches = steps.div_ceil(2 * THREADS * slots);
            let is_sparse =
                !has_passes && batches >= FEW_BATCHES && 2 * kept * batches <= multiprocessors;
            let most = match (is_long, is_sparse && walk.has_any_group) {
                (true, _) => MAX_THREADS,
                (_, true) => THREADS,
                _ => 2 * THREADS,
            };
            full_group = steps.div_ceil(slots).next_power_of_two().min(most);
            if walk.resident && !walk.has_any_group {
                slots = steps.div_ceil(full_group).max(1);
            }
        }
        // Eight chunks fill a cache line.
        group = thinned(full_group, 8, kept, steps);
        rows = THREADS.div_ceil(group);
    } else {
        let fastest = axes.run(false).1.size;
        let most = lanes.min(power_of_two_below(SHARED_BYTES / THREADS / states));
        // If there are few columns and the lanes do not divide them evenly, it is better to read
        // them one by one.
        let few = if states > SMALL_STATE { FEW_COSTLY } else { FEW_REDUCED };
        let most = match most.min(1 << fastest.trailing_zeros()) {
            _ if kept * reduced <= few => 1,
            _ if fastest >= 8 * most => most,
            dividing if dividing == most || scale == Scale::Large => dividing,
            _ => 1,
        };
        (steps, results) = (reduced, set_lanes(walk, axes, most));
        let columns = kept.div_ceil(results);
        let members = power_of_two_below(THREADS / columns.min(32));
        full_group = members.min(steps.div_ceil(2 * slots).next_power_of_two());
        group = thinned(full_group, 1, columns, steps);
        rows = if columns < 32 { columns } else { THREADS / group };
    }
    (walk.threads, walk.group, walk.slots) = ((group * rows) as u16, group as u16, slots as u8);

    let blocks = kept.div_ceil(results * rows);
    let room = (SCRATCH_BYTES / 2) / blocks.saturating_mul(rows * results * states);
    let splits = match has_passes || group < full_group {
        true => 1,
        false => {
            let most = splits_wanted(walk, blocks, states, multiprocessors).min(room);
            // A mid-sized reduction is quickest if all its blocks run at once. With few columns a
            // block loads too little for that to hold.
            let is_narrow = !walk.along_reduced && rows < 32;
            let wave = WAVE_THREADS * multiprocessors / usize::from(walk.threads) / blocks;
            let most = if scale == Scale::Medium && !is_narrow { most.min(wave) } else { most };
            splits_that_pay(walk, [blocks, most], steps, multiprocessors)
        }
    };
    walk.split = splits > 1 || (walk.has_any_group && !has_passes);
    if walk.is_general() {
        axes.round_up();
    }
    [blocks, splits]
}

/// How many blocks, up to `most`, share each row of `steps` chunks. More blocks shorten each one's
/// share, but leave more to combine in the tree that `reduce.cuh` describes.
fn splits_that_pay(
    walk: &Walk,
    [blocks, most]: [usize; 2],
    steps: usize,
    multiprocessors: usize,
) -> usize {
    let group = usize::from(walk.group);
    let batches = steps.div_ceil(group * usize::from(walk.slots));
    if batches < FEW_BATCHES {
        return 1;
    }
    let first = multiprocessors * FIRST_THREADS / usize::from(walk.threads) / blocks;
    let splits = batches.min(first).max(batches / 2).min(most).max(1);
    let on_one_level = splits.min(8 * group);
    if batches / on_one_level - batches / splits > LEVEL_BATCHES { splits } else { on_one_level }
}

/// How many blocks for each row fill the GPU. A last wave that is partly empty leaves the memory idle,
/// and how many blocks make a wave depends on the registers that the compiler takes.
fn splits_wanted(walk: &Walk, blocks: usize, states: usize, multiprocessors: usize) -> usize {
    let splits = |threads: usize| {
        (threads / usize::from(walk.threads) * multiprocessors).min(MAX_SPLIT_BLOCKS) / blocks
    };
    // This count makes whole waves at 32, 40 or 64 registers, but leaves the last block more to
    // combine.
    let many = splits(3 * THREADS_PER_MULTIPROCESSOR);
    if many <= 8 * usize::from(walk.group) {
        return many;
    }
    // One wave with up to 40 registers, which large states exceed.
    splits(THREADS_PER_MULTIPROCESSOR * 3 / if states > 8 { 2 } else { 4 })
}
