//! What a filter computes from each window: the Rust side of `operations.cuh`.

use super::table::{Table, sum_type, total_type, weight_type};
use crate::DType;
use crate::extend::cpp_name;

/// A footprint with up to this many taps is passed as a bit mask in an argument, and needs no
/// table.
pub(super) const MAX_FLAGS: usize = 64;

/// A bit for each of up to 128 taps.
pub(super) fn mask_of(members: &[bool]) -> u128 {
    members.iter().rev().fold(0, |mask, &has| mask << 1 | u128::from(has))
}

/// What to compute from each window. Tables and members have an entry for each tap, in row-major
/// order.
#[derive(Debug)]
pub(super) enum Operation<'a> {
    /// The weights are of [`sum_type`] if complex, and else of [`weight_type`]. `is_line` is for a
    /// window along one axis, with the arithmetic of `correlate1d`.
    Correlate {
        weights: Table,
        is_complex: bool,
        is_line: bool,
    },
    Mean,
    /// The heights are of [`sum_type`].
    Relief {
        heights: Table,
        greatest: bool,
    },
    Extremum {
        members: Option<&'a [bool]>,
        greatest: bool,
    },
    /// The rank is below the number of members.
    Rank {
        members: Option<&'a [bool]>,
        rank: usize,
    },
}

impl<'a> Operation<'a> {
    pub(super) fn members(&self) -> Option<&'a [bool]> {
        match *self {
            Self::Extremum { members, .. } | Self::Rank { members, .. } => members,
            _ => None,
        }
    }

    pub(super) fn staged_size(&self, dtype: DType) -> usize {
        match *self {
            Self::Extremum { .. } | Self::Rank { .. } => dtype.size().max(4),
            _ => sum_type(dtype).size(),
        }
    }

    /// Whether this is a rank filter that searches by halving where it has no merging network. A
    /// step of that search costs more than one for a bit, which pays if the keys differ in many bits.
    pub(super) fn halves(&self, dtype: DType) -> bool {
        matches!(self, Self::Rank { .. }) && (dtype.size() == 8 || dtype == DType::F32)
    }

    /// The operation's C++ type in `operations.cuh`.
    pub(super) fn cpp(&self, dtype: DType, taps: usize, is_fixed: bool) -> String {
        let [element, sum, real] = [dtype, sum_type(dtype), weight_type(dtype)].map(cpp_name);
        let total = total_type(dtype, taps);
        let (divisor, total) = (cpp_name(weight_type(total)), cpp_name(total));
        let members = match self.members() {
            None => "ndimage::Every".into(),
            Some(members) if is_fixed => {
                let mask = mask_of(members);
                format!("ndimage::Masked<{}ull, {}ull>", mask as u64, mask >> 64)
            }
            Some(_) if taps <= MAX_FLAGS => "ndimage::Flagged".into(),
            Some(_) => "ndimage::Listed".into(),
        };
        let name = match *self {
            Self::Correlate { is_line: true, .. } if sum_type(dtype) == DType::F64 => {
                format!("CorrelateLine<{element}>")
            }
            Self::Correlate { is_complex, is_line, .. } => {
                let weight = if is_complex { sum } else { real };
                format!("Correlate<{element}, {sum}, {total}, {weight}, {}>", !is_line)
            }
            Self::Mean => format!("Mean<{element}, {sum}, {total}, {divisor}>"),
            Self::Relief { greatest, .. } => format!("Relief<{element}, {sum}, {greatest}>"),
            Self::Extremum { greatest, .. } => {
                format!("Extremum<{element}, {members}, {greatest}>")
            }
            Self::Rank { rank, .. } if is_fixed => {
                format!("RankByNetwork<{element}, {members}, {rank}>")
            }
            Self::Rank { .. } if self.halves(dtype) => {
                format!("RankByHalving<{element}, {members}>")
            }
            Self::Rank { .. } => format!("RankByBits<{element}, {members}>"),
        };
        format!("ndimage::{name}")
    }
}
