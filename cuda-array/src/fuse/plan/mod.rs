//! Choosing how a kernel walks its space. `space.cuh` and `walker.cuh` explain the terms.

mod access;
mod axes;
mod endings;
mod walk;

pub(super) use self::access::{Access, Pattern};
use self::axes::Axes;
pub(super) use self::axes::Axis;
pub(super) use self::walk::{MAX_SPLIT_BLOCKS, SCRATCH_BYTES, Walk};
use super::Fused;

/// The values that a launch needs beside the program.
pub(super) struct Plan {
    pub(super) axes: Axes,
    pub(super) grid: [usize; 2],
}

/// Fills in the program's walk and accesses.
#[inline]
pub(super) fn plan(fused: &mut Fused, multiprocessors: usize) -> Plan {
    let mut axes = Axes::of(fused);
    let (mut walk, grid) = walk::choose(fused, &mut axes, multiprocessors);
    walk.wide = needs_wide_indices(fused, &axes);
    fused.program.accesses =
        fused.operands.iter().map(|operand| Access::of(operand, &axes, &walk)).collect();
    fused.program.walk = walk;
    Plan { axes, grid }
}

/// Whether a count or an offset, with room for a kernel to step past the end, may need over 31 bits.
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
