//! The shape of a kernel's chunks and blocks, and the choice of which planner sets it.

use super::axes::{Axes, Axis};
use super::maps::{in_rounds, map};
use super::reductions::{reduction, short_reduction, stores_far_apart};
use super::{Scale, epilogues};
use crate::fuse::{Fused, Operand};

/// The widest load or store, in bytes.
pub(super) const WIDEST: usize = 16;
pub(super) const THREADS: usize = 256;
pub(super) const MAX_THREADS: usize = 1024;
pub(super) const THREADS_PER_MULTIPROCESSOR: usize = 2048;
/// An axis up to this long is unrolled as the bundle, where lanes along it would be wasted.
pub(super) const SHORT_AXIS: usize = 4;
/// A reduced axis up to this long is unrolled as the bundle, given enough rows to fill the GPU.
pub(crate) const SHORT_REDUCTION: usize = 16;
/// A line of more elements than this fills several sectors of memory.
pub(super) const LONG_LINE: usize = 32;
const MANY_ROWS: usize = 1024;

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

pub(super) fn power_of_two_below(n: usize) -> usize {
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
pub(super) fn flat(walk: &mut Walk, axes: &Axes, lanes: usize) -> [usize; 2] {
    walk.bundle = axes.bundle.map_or(1, |axis| axis.size as u8);
    let lanes = set_lanes(walk, axes, lanes);
    [axes.kept_len().div_ceil(lanes * usize::from(walk.threads)), 1]
}

/// Whether a thread needs few registers beside those for its elements.
pub(super) fn is_simple(fused: &Fused) -> bool {
    fused.program.steps.len() <= 8
}
