//! The shape of a kernel's chunks and blocks.

use super::axes::{Axes, Axis, footprint, leader};
use super::scale::SMALL_POINTS;
use super::{Scale, epilogues, folds};
use crate::fuse::{Fused, Operand, Step};

/// The widest load or store, in bytes.
const WIDEST: usize = 16;
/// The bytes that the caches move at a time.
const SECTOR: usize = 32;
pub(super) const THREADS: usize = 256;
const MAX_THREADS: usize = 1024;
pub(super) const THREADS_PER_MULTIPROCESSOR: usize = 2048;
/// An axis up to this long is unrolled as the bundle, where lanes along it would be wasted.
pub(super) const SHORT_AXIS: usize = 4;
/// A reduced axis up to this long is unrolled as the bundle, given enough rows to fill the GPU.
const SHORT_REDUCTION: usize = 16;
/// A line of more elements than this fills several sectors of memory.
const LONG_LINE: usize = 32;
/// With fewer points than this, threads that each took many would be too few to fill the GPU.
const FEW_POINTS: usize = 1 << 21;
const MANY_ROWS: usize = 1024;
const MANY_BLOCKS: usize = 1 << 14;
const ROUNDS: usize = 8;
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

/// The constants of the kernel's `S`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Walk {
    pub(crate) rank: u8,
    pub(crate) reduced_axes: u8,
    pub(crate) has_bundle: bool,
    pub(crate) along_reduced: bool,
    pub(crate) lanes: u8,
    pub(crate) bundle: u8,
    /// Whether some chunk is cut short by the end of an axis.
    pub(crate) ragged: bool,
    /// Whether indices have 64 bits.
    pub(crate) wide: bool,
    pub(crate) threads: u16,
    /// How many threads share a row. In a kernel that `has_any_group` it is 0, and `threads` is a
    /// bound.
    pub(crate) group: u16,
    /// Whether the sizes of a group and a block are left to the launch.
    pub(crate) has_any_group: bool,
    pub(crate) slots: u8,
    pub(crate) resident: bool,
    pub(crate) split: bool,
    /// How many blocks' worth of work each block does in sequence.
    pub(crate) rounds: u8,
    /// How many blocks must fit a multiprocessor's registers; 0 leaves that to the compiler.
    pub(crate) least_blocks: u8,
    /// How many lines of the array a block takes.
    pub(crate) stack: u8,
    /// The width of a block's tile and of a warp's, in chunks.
    pub(crate) tile: Option<(u16, u8)>,
    /// If the axes are folded into a matrix: the width of a tile, and how many axes number the
    /// columns.
    pub(crate) fold: Option<(u16, u8)>,
}

impl Walk {
    /// Leaves out what only the launch needs to know.
    pub(super) fn forget_group(&mut self) {
        let most = if self.along_reduced { 2 * THREADS } else { THREADS };
        (self.group, self.threads) = (0, most as u16);
    }

    /// Whether this is the walk of a small reduction, whose kernel serves any strides.
    pub(super) fn is_general(&self) -> bool {
        self.has_any_group && self.split && self.lanes == 1
    }

    /// The axes that number the rows of a fold, and those that number its columns.
    pub(crate) fn folded_axes<'a>(&self, axes: &'a Axes) -> [&'a [Axis]; 2] {
        let wide = self.fold.map_or(0, |fold| fold.1.into());
        axes.kept.split_at(axes.kept.len() - wide).into()
    }

    /// The points along the lane and the bundle axis in a tile.
    pub(crate) fn tile_size(&self) -> Option<(usize, usize)> {
        let width = usize::from(self.tile?.0);
        Some((
            width * usize::from(self.lanes),
            usize::from(self.threads) / width * usize::from(self.bundle),
        ))
    }
}

fn power_of_two_below(n: usize) -> usize {
    1 << n.max(1).ilog2()
}

/// Chooses the walk, except for the width of its indices, and the grid. May make one of `axes` the
/// bundle.
#[inline]
pub(super) fn choose(
    fused: &Fused,
    axes: &mut Axes,
    scale: Scale,
    multiprocessors: usize,
) -> (Walk, [usize; 2]) {
    let mut walk = Walk {
        lanes: 1,
        bundle: 1,
        threads: THREADS as u16,
        group: 1,
        slots: 1,
        stack: 1,
        rounds: 1,
        ..Walk::default()
    };
    // Operands that are stored once per row should not decide how wide the accesses are. Nor should
    // those that an element-wise kernel loads once per line, such as a row's index.
    let (is_map, fastest) =
        (fused.reduced.is_none() && fused.program.epilogue().is_none(), axes.run(false).1);
    let is_per_line = |operand: &Operand| {
        is_map
            && !operand.is_output
            && fastest.size > LONG_LINE
            && fastest.stride(&operand.strides) == 0
    };
    let sizes = fused
        .operands
        .iter()
        .filter(|operand| !operand.per_row && !is_per_line(operand))
        .filter_map(|operand| operand.dtype);
    let mut lanes = WIDEST / sizes.map(|dtype| dtype.size()).max().unwrap_or(4);
    if fused.program.is_heavy() || fused.program.has_rows() {
        lanes = 1;
    }
    if scale == Scale::Small {
        lanes = 1;
        axes.round_up();
        if fused.reduced.is_some() && axes.reduced.is_empty() {
            axes.reduced.push(Axis::SINGLE);
        }
    }

    let grid = match axes.reduced[..] {
        _ if fused.program.epilogue().is_some() => {
            epilogues::choose(&mut walk, fused, axes, (lanes, scale), multiprocessors)
        }
        [only] if fused.program.has_rows() && (1..=SHORT_REDUCTION).contains(&only.size) => {
            short_reduction(&mut walk, fused, axes, lanes)
        }
        [_, ..] if fused.program.has_rows() => {
            // Use one thread per row, since each thread that shared a row would repeat the whole
            // call.
            walk.along_reduced = true;
            [axes.kept_len().div_ceil(THREADS), 1]
        }
        [] if scale == Scale::Small => in_rounds(&mut walk, fused, axes),
        _ if scale == Scale::Small => {
            reduction(&mut walk, fused, axes, (lanes, scale), multiprocessors)
        }
        [] if fused.reduced.is_some() => flat(&mut walk, axes, lanes.min(4)),
        [] => map(&mut walk, fused, axes, (lanes, scale)),
        [only] if (1..=SHORT_AXIS).contains(&only.size) => {
            short_reduction(&mut walk, fused, axes, lanes)
        }
        [only]
            if (1..=SHORT_REDUCTION).contains(&only.size)
                && axes.kept_len() >= MANY_ROWS
                && !stores_far_apart(fused, only, lanes) =>
        {
            short_reduction(&mut walk, fused, axes, lanes)
        }
        _ => reduction(&mut walk, fused, axes, (lanes, scale), multiprocessors),
    };
    walk.has_bundle = axes.bundle.is_some();
    walk.reduced_axes = axes.reduced.len() as u8;
    walk.rank = (usize::from(walk.has_bundle) + axes.kept.len() + axes.reduced.len()) as u8;
    (walk, grid)
}

/// Sets the number of lanes so that a chunk may cross one row's end but not two, and returns that
/// number.
#[inline]
pub(super) fn set_lanes(walk: &mut Walk, axes: &Axes, most: usize) -> usize {
    let (run, lane_axis) = axes.run(walk.along_reduced);
    let lanes = if run.len() > 1 { most.min(power_of_two_below(lane_axis.size)) } else { most };
    // For short rows that half as many lanes divide evenly, halve the lanes, so that no chunk
    // crosses a row's end.
    let is_halved = run.len() > 1
        && lanes >= 4
        && lane_axis.size < 8 * lanes
        && lane_axis.size % lanes == lanes / 2;
    let lanes = if is_halved { lanes / 2 } else { lanes };
    (walk.lanes, walk.ragged) = (lanes as u8, lane_axis.size & (lanes - 1) != 0);
    lanes
}

/// One thread for each chunk.
#[inline]
fn flat(walk: &mut Walk, axes: &Axes, lanes: usize) -> [usize; 2] {
    walk.bundle = axes.bundle.map_or(1, |axis| axis.size as u8);
    let lanes = set_lanes(walk, axes, lanes);
    [axes.kept_len().div_ceil(lanes * usize::from(walk.threads)), 1]
}

/// One point at a time. A thread with a single point of a heavy function would spend much of its
/// time on its setup, so with many points it takes several.
#[inline]
fn in_rounds(walk: &mut Walk, fused: &Fused, axes: &Axes) -> [usize; 2] {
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
fn map(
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

/// Whether a thread needs few registers beside those for its elements.
pub(super) fn is_simple(fused: &Fused) -> bool {
    fused.program.steps.len() <= 8
}

/// Whether threads that each rewrote whole rows would store so far apart that each store fills only
/// a small part of a sector.
fn stores_far_apart(fused: &Fused, row: Axis, lanes: usize) -> bool {
    const MAX_STORED_ROW: usize = 6;
    let leader = leader(fused);
    row.size > MAX_STORED_ROW && lanes <= 4 && leader.is_output && row.stride(&leader.strides) == 1
}

/// Each thread reduces whole rows by itself.
fn short_reduction(walk: &mut Walk, fused: &Fused, axes: &mut Axes, lanes: usize) -> [usize; 2] {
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

fn reduction(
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
