//! Which rank holds which rows, and which of them another rank needs. Nothing here touches a GPU.

use std::fmt;
use std::ops::Range;

use cuda_safe::Result;

use crate::error::ensure;
use crate::layout::{Shape, checked_len};

/// A valid array shape, cut along one axis into a part for each rank.
#[derive(Clone, Debug)]
pub(super) struct Split {
    shape: Shape,
    axis: usize,
    /// Each rank's first row, followed by the total number of rows.
    bounds: Vec<usize>,
}

/// The region that a rank is to receive: a range along one axis, and all of the other axes. Along
/// the split axis, the range may extend past either end by up to the number of rows, and then wraps
/// round.
#[derive(Clone, Debug)]
pub(super) struct Window {
    pub(super) axis: usize,
    pub(super) range: Range<i128>,
}

impl Window {
    pub(super) fn new(axis: usize, range: Range<usize>) -> Self {
        Self { axis, range: range.start as i128..range.end as i128 }
    }

    pub(super) fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }
}

/// A block of a window that one rank supplies.
#[derive(Debug)]
pub(super) struct Piece {
    /// The range in the sender's part, along the window's axis.
    pub(super) source: Range<usize>,
    /// The range in the window, along the split axis.
    pub(super) target: Range<usize>,
}

impl Split {
    /// Splits as `array_split` does: if the rows do not divide evenly, the first parts get one
    /// more.
    pub(super) fn even(shape: &[usize], axis: usize, ranks: usize) -> Result<Self> {
        let (each, more) = (shape[axis] / ranks, shape[axis] % ranks);
        Self::of_lens(shape, axis, (0..ranks).map(|rank| each + usize::from(rank < more)))
    }

    /// Parts with `lens` rows each, and otherwise the sizes of `shape`.
    pub(super) fn of_lens(
        shape: &[usize],
        axis: usize,
        lens: impl IntoIterator<Item = usize>,
    ) -> Result<Self> {
        let (mut shape, mut bounds) = (Shape::from_slice(shape), vec![0]);
        shape[axis] = 0;
        for len in lens {
            shape[axis] = shape[axis].saturating_add(len);
            bounds.push(shape[axis]);
        }
        checked_len(&shape).map(|_| Self { shape, axis, bounds })
    }

    /// A split with the same rows on each rank, in which the part of `rank` has the shape `part`.
    pub(super) fn with_part(&self, rank: usize, part: &[usize]) -> Result<Self> {
        let (axis, len) = (self.axis, self.rows(rank).len());
        ensure!(
            part.get(axis) == Some(&len),
            "the result has shape {part:?}, but must keep this rank's {len} rows along axis {axis}"
        );
        Self::of_lens(part, axis, self.lens())
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(super) fn axis(&self) -> usize {
        self.axis
    }

    pub(super) fn rows(&self, rank: usize) -> Range<usize> {
        self.bounds[rank]..self.bounds[rank + 1]
    }

    /// How many rows each rank has.
    pub(super) fn lens(&self) -> impl Iterator<Item = usize> {
        self.bounds.windows(2).map(|pair| pair[1] - pair[0])
    }

    pub(super) fn has_rows_of(&self, other: &Self) -> bool {
        self.axis == other.axis && self.bounds == other.bounds
    }

    /// Whether the whole array is row-major when the split axis is outermost in memory.
    pub(super) fn arrives_row_major(&self) -> bool {
        self.shape[self.axis] == 1 || self.shape[..self.axis].iter().all(|&len| len == 1)
    }

    pub(super) fn whole(&self) -> Window {
        Window::new(self.axis, 0..self.shape[self.axis])
    }

    pub(super) fn part(&self, rank: usize) -> Window {
        Window::new(self.axis, self.rows(rank))
    }

    /// The rows of `rank` with `reach` more on each side. The window stops at the array's ends
    /// unless `is_periodic`, in which case `reach` must be at most the number of rows. A rank with
    /// no rows needs no halo.
    pub(super) fn with_halo(&self, rank: usize, reach: usize, is_periodic: bool) -> Window {
        let Window { axis, range } = self.part(rank);
        let reach = if range.is_empty() { 0 } else { reach as i128 };
        let (start, end) = (range.start - reach, range.end + reach);
        let range =
            if is_periodic { start..end } else { start.max(0)..end.min(self.whole().range.end) };
        Window { axis, range }
    }

    pub(super) fn shape_of(&self, window: &Window) -> Shape {
        let mut shape = self.shape.clone();
        shape[window.axis] = window.len();
        shape
    }

    /// The pieces of `window` that `sender` holds, in an order that sender and receiver both
    /// follow.
    pub(super) fn pieces(&self, sender: usize, window: &Window) -> Vec<Piece> {
        let (held, wanted) = (self.part(sender).range, &window.range);
        let from = |origin: i128, range: &Range<i128>| {
            (range.start - origin) as usize..(range.end - origin) as usize
        };
        if held.is_empty() || self.shape_of(window).contains(&0) {
            return Vec::new();
        }
        if window.axis != self.axis {
            return vec![Piece { source: from(0, wanted), target: from(0, &held) }];
        }
        let period = self.shape[self.axis] as i128;
        let overlap = |shift: i128| {
            let both = wanted.start.max(held.start + shift)..wanted.end.min(held.end + shift);
            (!both.is_empty()).then(|| Piece {
                source: from(held.start + shift, &both),
                target: from(wanted.start, &both),
            })
        };
        [-period, 0, period].into_iter().filter_map(overlap).collect()
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lens = Vec::from_iter(self.lens());
        write!(f, "{:?}, split along axis {} into {lens:?}", self.shape(), self.axis)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Matrices for each number of ranks up to 64: even and uneven, and many with empty parts.
    fn for_any_split(mut check: impl FnMut(&Split, usize, &mut Rng)) {
        let mut random = Rng::with_seed(3);
        for ranks in 1..=64 {
            let (shape, axis) = ([random.usize(..70), random.usize(..70)], random.usize(..2));
            check(&Split::even(&shape, axis, ranks).unwrap(), ranks, &mut random);
            let lens = Vec::from_iter((0..ranks).map(|_| random.usize(..3)));
            check(&Split::of_lens(&shape, axis, lens).unwrap(), ranks, &mut random);
        }
    }

    /// Checks that the pieces fill `window` once, with the right elements. Returns how many
    /// elements come from other ranks than `receiver`.
    fn check_fills(split: &Split, ranks: usize, receiver: usize, window: &Window) -> usize {
        let (shape, axis) = (split.shape_of(window), split.axis);
        let (mut writes, mut moved) = (vec![0; shape[axis]], 0);
        for sender in 0..ranks {
            for Piece { source, target } in split.pieces(sender, window) {
                let held = split.rows(sender);
                assert!(!source.is_empty() && !target.is_empty());
                if window.axis == axis {
                    assert!(source.len() == target.len() && source.end <= held.len());
                    for (from, to) in source.zip(target.clone()) {
                        let row =
                            (window.range.start + to as i128).rem_euclid(split.shape[axis] as i128);
                        assert_eq!(held.start + from, row as usize, "{split}: {window:?}");
                    }
                } else {
                    assert_eq!(Window::new(window.axis, source).range, window.range);
                    assert_eq!(target, held);
                }
                moved += usize::from(sender != receiver) * target.len() * shape[1 - axis];
                target.for_each(|row| writes[row] += 1);
            }
        }
        let times = usize::from(!shape.contains(&0));
        assert!(writes.iter().all(|&count| count == times), "{split}: {window:?}");
        moved
    }

    fn len(split: &Split, window: &Window) -> usize {
        split.shape_of(window).iter().product()
    }

    #[test]
    fn even_parts_cover_the_rows_and_differ_by_at_most_one() {
        for ranks in 1..=64 {
            for rows in (0..130).chain([1 << 40, isize::MAX as usize >> 5]) {
                let split = Split::even(&[1, rows], 1, ranks).unwrap();
                let lens = Vec::from_iter(split.lens());
                assert_eq!((lens.len(), split.shape()), (ranks, &[1, rows][..]));
                assert!(lens.is_sorted_by(|a, b| a >= b) && lens[0] - lens[ranks - 1] <= 1);
                assert_eq!((split.rows(0).start, split.rows(ranks - 1).end), (0, rows));
            }
        }
        assert!(Split::of_lens(&[0], 0, [usize::MAX, 2]).is_err());
    }

    #[test]
    fn a_gather_moves_all_but_the_ranks_own_part() {
        for_any_split(|split, ranks, random| {
            let rank = random.usize(..ranks);
            let others = len(split, &split.whole()) - len(split, &split.part(rank));
            assert_eq!(check_fills(split, ranks, rank, &split.whole()), others);
        });
    }

    #[test]
    fn a_new_split_moves_only_what_changes_its_rank() {
        for_any_split(|split, ranks, _| {
            for axis in 0..2 {
                let new = Split::even(split.shape(), axis, ranks).unwrap();
                for rank in 0..ranks {
                    let (before, after) = (split.rows(rank), new.rows(rank));
                    let kept = match axis == split.axis {
                        true => {
                            before.filter(|row| after.contains(row)).count() * new.shape[1 - axis]
                        }
                        false => before.len() * after.len(),
                    };
                    let window = new.part(rank);
                    let moved = check_fills(split, ranks, rank, &window);
                    assert_eq!(moved, len(&new, &window) - kept);
                }
            }
        });
    }

    #[test]
    fn a_halo_comes_from_however_many_ranks_it_spans() {
        for_any_split(|split, ranks, random| {
            let rows = split.shape[split.axis];
            for rank in 0..ranks {
                let (own, reach, is_periodic) =
                    (split.rows(rank), random.usize(..=rows), random.bool());
                let window = split.with_halo(rank, reach, is_periodic);
                let halo = match is_periodic {
                    _ if own.is_empty() => 0,
                    true => 2 * reach,
                    false => reach.min(own.start) + reach.min(rows - own.end),
                };
                assert_eq!(window.len(), own.len() + halo);
                let moved = check_fills(split, ranks, rank, &window);
                assert!(moved <= halo * split.shape[1 - split.axis]);
            }
        });
    }
}
