//! Choosing how a kernel walks its space. `space.cuh` and `walker.cuh` explain the terms.

mod access;
mod axes;
mod epilogues;
mod folds;
mod maps;
mod reductions;
mod scale;
mod walk;

pub(super) use self::access::{Access, Pattern};
use self::axes::Axes;
pub(super) use self::axes::Axis;
pub(super) use self::reductions::{MAX_SPLIT_BLOCKS, SCRATCH_BYTES};
use self::scale::Scale;
pub(crate) use self::scale::is_small_with_passes;
pub(crate) use self::walk::SHORT_REDUCTION;
pub(super) use self::walk::Walk;
use super::{Fused, Program};

/// The values that a launch needs beside the program.
pub(crate) struct Plan {
    pub(super) axes: Axes,
    /// How many blocks there are across the rows, and how many blocks share each row.
    pub(super) blocks: [usize; 2],
    pub(super) threads: usize,
    /// How many threads of a block share a row.
    pub(super) group: usize,
}

impl Fused {
    /// Fills in the program's walk and accesses. The kernel must have at least one result.
    pub(crate) fn plan(&mut self, multiprocessors: usize) -> Plan {
        let (mut axes, scale) = (Axes::of(self), Scale::of(self));
        let (mut walk, blocks) = walk::choose(self, &mut axes, scale, multiprocessors);
        let (threads, group) = (walk.threads.into(), walk.group.into());
        if walk.has_any_group {
            walk.forget_group();
        }
        walk.wide = needs_wide_indices(self, &axes);
        let access = |operand| match scale {
            Scale::Small => Access::ANYHOW,
            _ if walk.is_general() => Access::ANYHOW,
            _ if walk.fold.is_some() => Access::folded(operand, &axes, &walk),
            _ => Access::of(operand, &axes, &walk),
        };
        self.program.accesses = self.operands.iter().map(access).collect();
        self.program.walk = walk;
        Plan { axes, blocks, threads, group }
    }
}

impl Plan {
    pub(super) fn grid(&self, program: &Program) -> [usize; 2] {
        if program.is_ordered() { [self.blocks[0] * self.blocks[1], 1] } else { self.blocks }
    }

    /// For people to read.
    pub(crate) fn describe(&self, program: &Program) -> String {
        let (walk, [blocks, splits]) = (&program.walk, self.blocks);
        let mut text = format!("{} × {} threads", blocks * splits, self.threads);
        text += &format!(", {} at a time", usize::from(walk.lanes) * usize::from(walk.bundle));
        if walk.tile.is_some() || walk.fold.is_some() {
            text += ", transposing in tiles";
        }
        if walk.reduced_axes > 0 {
            text += &format!(", {} to a row", self.group * splits);
        }
        if program.passes() > 1 {
            let place =
                if walk.resident || walk.reduced_axes == 0 { "registers" } else { "memory" };
            text += &format!(", in {} passes over {place}", program.passes());
        }
        text
    }
}

/// Whether a count or an offset, with room for a kernel to step past the end, may need over 31
/// bits.
#[inline]
fn needs_wide_indices(fused: &Fused, axes: &Axes) -> bool {
    const NARROW: usize = 1 << 30;
    let reach = |strides: &[isize]| {
        axes.all().fold(0usize, |reach, axis| {
            reach.saturating_add(axis.size.saturating_mul(axis.stride(strides).unsigned_abs()))
        })
    };
    axes.kept_len().max(axes.reduced_len()) > NARROW
        || fused.operands.iter().any(|operand| reach(&operand.strides) > NARROW)
}
