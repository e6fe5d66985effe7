//! Putting a kernel's axes in the order of memory, and merging those that continue each other.

use smallvec::SmallVec;

use crate::fuse::{Fused, Operand};
use crate::graph::Sink;

/// One axis of the space, or several that all operands step through evenly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub(crate) size: usize,
    /// The fastest of the original axes that were merged into this one. `None` for a filler axis.
    source: Option<u8>,
}

impl Axis {
    pub(super) const SINGLE: Self = Self { size: 1, source: None };

    #[inline]
    pub(crate) fn stride(self, strides: &[isize]) -> isize {
        self.source.map_or(0, |source| strides[usize::from(source)])
    }

    /// Whether, for an operand with `strides`, a step along `self` lands where the axis `faster`
    /// ends.
    #[inline]
    pub(super) fn continues(self, faster: Self, strides: &[isize]) -> bool {
        faster.stride(strides).checked_mul(faster.size as isize) == Some(self.stride(strides))
    }
}

pub(super) type Group = SmallVec<[Axis; 3]>;

/// A kernel's axes. Each group lists its slowest axis first. There is always at least one kept
/// axis.
#[derive(Debug)]
pub(crate) struct Axes {
    pub(crate) bundle: Option<Axis>,
    pub(crate) kept: Group,
    pub(crate) reduced: Group,
}

impl Axes {
    /// Sorts the axes into the memory order of the largest operand, or of an output that has every
    /// point, and merges them where possible.
    #[inline]
    pub(super) fn of(fused: &Fused) -> Self {
        let (mut kept, mut reduced) = (Group::new(), Group::new());
        for (source, &size) in fused.shape.iter().enumerate().filter(|axis| *axis.1 != 1) {
            let is_reduced = fused.reduced.is_some_and(|axes| axes.contains(source));
            (if is_reduced { &mut reduced } else { &mut kept })
                .push(Axis { size, source: Some(source as u8) });
        }
        if reduced.iter().any(|axis| axis.size == 0) {
            reduced = Group::from_elem(Axis { size: 0, source: None }, 1);
        }
        for group in [&mut kept, &mut reduced].into_iter().filter(|group| group.len() > 1) {
            // A compaction keeps to row-major order.
            if fused.program.sink() != Some(Sink::Compact) {
                sort(group, leader(fused), &fused.operands);
            }
            merge(group, &fused.operands);
        }
        if kept.is_empty() {
            kept.push(Axis::SINGLE);
        }
        Self { bundle: None, kept, reduced }
    }

    /// Makes the number of kept axes even, so that more shapes share a kernel.
    pub(super) fn round_up(&mut self) {
        if self.kept.len() % 2 == 1 {
            self.kept.insert(0, Axis::SINGLE);
        }
    }

    /// In the kernel's order.
    #[inline]
    pub(crate) fn all(&self) -> impl Iterator<Item = Axis> {
        self.bundle.iter().chain(&self.kept).chain(&self.reduced).copied()
    }

    #[inline]
    pub(crate) fn kept_len(&self) -> usize {
        self.kept.iter().map(|axis| axis.size).product()
    }

    #[inline]
    pub(crate) fn reduced_len(&self) -> usize {
        self.reduced.iter().map(|axis| axis.size).product()
    }

    /// The axes that the lanes run along, and the fastest of them.
    #[inline]
    pub(crate) fn run(&self, along_reduced: bool) -> (&[Axis], Axis) {
        let group = if along_reduced { &self.reduced } else { &self.kept };
        (group, group.last().copied().unwrap_or(Axis::SINGLE))
    }
}

/// How many bytes of memory an operand covers.
pub(super) fn footprint(operand: &Operand, shape: &[usize]) -> usize {
    let sizes = shape.iter().zip(&operand.strides).filter(|axis| *axis.1 != 0).map(|axis| axis.0);
    sizes.product::<usize>().saturating_mul(operand.dtype.map_or(0, |dtype| dtype.size()))
}

/// The operand whose order is followed: an output that has every point, or else the largest.
pub(super) fn leader(fused: &Fused) -> &Operand {
    let rank = |operand: &&Operand| {
        (operand.is_output && !operand.per_row, footprint(operand, &fused.shape))
    };
    fused.operands.iter().max_by_key(rank).expect("a kernel has an operand")
}

fn sort(group: &mut Group, leader: &Operand, operands: &[Operand]) {
    let distance = |axis: &Axis| match axis.stride(&leader.strides).unsigned_abs() {
        0 => operands
            .iter()
            .map(|operand| axis.stride(&operand.strides).unsigned_abs())
            .max()
            .unwrap_or(0),
        stride => stride,
    };
    group.sort_by_key(|axis| std::cmp::Reverse(distance(axis)));
}

fn merge(group: &mut Group, operands: &[Operand]) {
    group.dedup_by(|faster, slower| {
        let merges = operands.iter().all(|operand| slower.continues(*faster, &operand.strides));
        if merges {
            *slower = Axis { size: slower.size * faster.size, ..*faster };
        }
        merges
    });
}
