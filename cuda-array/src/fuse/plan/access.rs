//! How each operand's chunks lie in memory. `operands.cuh` explains the terms.

use super::{Axes, Axis, Walk};
use crate::fuse::Operand;

/// Rows of fewer chunks than this would consist mostly of edges, which take the slow path anyway.
const SHORT_ROW: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pattern {
    Scattered,
    Along,
    Across,
    Packed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub(crate) pattern: Pattern,
    pub(crate) aligned: bool,
    pub(crate) seamless: bool,
    pub(crate) same_lanes: bool,
    pub(crate) same_bundle: bool,
}

impl Access {
    /// An access that works with any strides, for chunks of one element.
    pub(super) const ANYHOW: Self = Self {
        pattern: Pattern::Scattered,
        aligned: false,
        seamless: false,
        same_lanes: false,
        same_bundle: false,
    };

    /// An input is loaded down the columns of a folded tile if its elements lie closer that way.
    pub(super) fn folded(operand: &Operand, axes: &Axes, walk: &Walk) -> Self {
        let [down, across] = walk.folded_axes(axes).map(|group| {
            group.last().map_or(0, |fastest| fastest.stride(&operand.strides).unsigned_abs())
        });
        let is_turned = !operand.is_output && (1..across).contains(&down);
        Self {
            pattern: if is_turned { Pattern::Across } else { Pattern::Scattered },
            ..Self::ANYHOW
        }
    }

    #[inline]
    pub(super) fn of(operand: &Operand, axes: &Axes, walk: &Walk) -> Self {
        let strides = &operand.strides[..];
        let (lanes, bundle, tiled) =
            (usize::from(walk.lanes), usize::from(walk.bundle), walk.tile.is_some());
        let (run_axes, lane_axis) = axes.run(walk.along_reduced);
        let (lane_stride, bundle_stride) =
            (lane_axis.stride(strides), axes.bundle.map_or(0, |axis| axis.stride(strides)));
        let seamless =
            !tiled && run_axes.windows(2).all(|pair| pair[0].continues(pair[1], strides));
        let scattered = Self {
            pattern: Pattern::Scattered,
            aligned: false,
            // This flag matters only where chunks can cross rows. Elsewhere it would create
            // needless kernel variants.
            seamless: seamless && (walk.ragged || lane_stride != 0),
            same_lanes: lane_stride == 0,
            same_bundle: bundle_stride == 0,
        };
        let crosses_rows = walk.ragged && !tiled && !seamless;
        let is_step = |axis: &Axis| *axis != lane_axis && !(seamless && run_axes.contains(axis));
        let Some(dtype) = operand.dtype else {
            let starts = axes.all().filter(is_step).fold(0, |all, axis| all | axis.stride(strides));
            let counts_up = lane_stride == 1 && bundle_stride == 0 && !crosses_rows;
            return Self { aligned: counts_up && starts as usize & (lanes - 1) == 0, ..scattered };
        };

        let (pattern, length) = match (lane_stride, bundle_stride) {
            (stride, 1) if stride == bundle as isize && !tiled => (Pattern::Packed, lanes * bundle),
            (1, _) => (Pattern::Along, lanes),
            (_, 1) => (Pattern::Across, bundle),
            _ => return scattered,
        };
        let piece = 1 << (length * dtype.size()).trailing_zeros().min(4);
        if piece < 4 || piece <= dtype.alignment() {
            return scattered;
        }

        // A run can start after any step along another axis. Within a row, runs start a whole run
        // apart.
        let steps = axes.all().filter(|axis| match pattern {
            Pattern::Across => Some(*axis) != axes.bundle,
            Pattern::Packed if Some(*axis) == axes.bundle => false,
            _ => is_step(axis),
        });
        let starts = steps.fold(operand.address as usize, |all, axis| {
            all | (axis.stride(strides) as usize).wrapping_mul(dtype.size())
        });
        let aligned = starts & (piece - 1) == 0 && (pattern == Pattern::Across || !crosses_rows);
        let mostly_edges = match pattern {
            Pattern::Across => !aligned && !tiled,
            _ => !aligned && !seamless && lane_axis.size < SHORT_ROW * lanes,
        };
        // With several chunks in flight, it is faster to read four words one by one than to shift
        // them into place.
        let is_small = !aligned
            && !operand.is_output
            && length <= 4
            && dtype.size() >= 4
            && walk.reduced_axes > 0
            && !walk.resident;
        if mostly_edges || is_small { scattered } else { Self { pattern, aligned, ..scattered } }
    }
}
