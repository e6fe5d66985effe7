//! How far a kernel is specialised for its shape.
//!
//! Each variant of a kernel takes a tenth of a second to compile. So a shape gets its own variant
//! only if it is large enough for that to pay, and a program that meets many shapes compiles few
//! kernels.

use crate::fuse::Fused;

/// Up to this many points, the launch takes longer than the work.
pub(super) const SMALL_POINTS: usize = 1 << 17;
/// The same for a kernel with several passes, which would otherwise be several launches.
const SMALL_WITH_PASSES: usize = 1 << 18;
/// The longest row that counts as small in a kernel with several passes. Such a row gets one block,
/// however few rows there are.
const SMALL_ROW: usize = 1 << 12;
/// Up to this many points, the work takes some tens of microseconds.
const MEDIUM_POINTS: usize = 1 << 24;

/// Whether a kernel with several passes over rows of this length is [`Scale::Small`].
pub(crate) fn is_small_with_passes(points: usize, row: usize) -> bool {
    points <= SMALL_WITH_PASSES && row <= SMALL_ROW
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scale {
    /// One variant for all shapes and layouts: a thread moves one element at a time, by any
    /// strides.
    Small,
    /// Wide loads and stores where the layout allows them. The sizes of groups are arguments.
    Medium,
    /// Everything about the walk is a constant.
    Large,
}

impl Scale {
    pub(super) fn of(fused: &Fused) -> Self {
        // A heavy function dominates the run time, so specialising the walk would not pay.
        match (fused.program.has_rows(), fused.program.is_heavy()) {
            (true, _) => return Self::Medium,
            (_, true) if fused.program.passes() < 2 => return Self::Small,
            _ => {}
        }
        let row = fused.reduced.map_or(1, |axes| axes.count(&fused.shape));
        match fused.shape.iter().map(|&size| size.max(1)).product::<usize>() {
            ..=SMALL_POINTS if fused.program.passes() < 2 => Self::Small,
            points if fused.program.passes() > 1 && is_small_with_passes(points, row) => {
                Self::Small
            }
            ..=MEDIUM_POINTS => Self::Medium,
            _ => Self::Large,
        }
    }
}
