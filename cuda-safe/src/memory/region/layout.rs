//! Where a box lies in rows and slices of memory.

use std::ops::Range;

/// A box inside a 3-D block of memory. The unit along x is an element or a byte.
///
/// `origin + extent` is within `whole` on each axis, and the product of `whole` is the size of real
/// memory, so no offset overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// The length of a row with its padding, the number of rows in a slice, and the number of
    /// slices.
    pub(crate) whole: [usize; 3],
    pub(super) origin: [usize; 3],
    pub(crate) extent: [usize; 3],
}

impl Layout {
    pub(super) fn dense(extent: [usize; 3]) -> Self {
        Self { whole: extent, origin: [0; 3], extent }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.extent.contains(&0)
    }

    pub(super) fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.extent.iter().product() }
    }

    /// The same box with x counted in bytes. The box must not be empty.
    pub(super) fn in_bytes(mut self, element_size: usize) -> Self {
        for sizes in [&mut self.whole, &mut self.origin, &mut self.extent] {
            sizes[0] *= element_size;
        }
        self
    }

    /// The box of `tile`, whose origin is relative to this box's origin.
    pub(super) fn part(self, tile: Tile) -> Self {
        let origin = [0, 1, 2].map(|axis| self.origin[axis] + tile.origin[axis]);
        Self { origin, extent: tile.extent, ..self }
    }

    fn offset(&self, at: [usize; 3]) -> usize {
        let [x, y, z] = [0, 1, 2].map(|axis| self.origin[axis] + at[axis]);
        x + self.whole[0] * (y + self.whole[1] * z)
    }

    /// The offsets from the box's first unit to just past its last. The box must not be empty.
    pub(crate) fn bounds(&self) -> Range<usize> {
        self.offset([0; 3])..self.offset(self.extent.map(|size| size - 1)) + 1
    }

    pub(super) fn is_contiguous(&self) -> bool {
        self.bounds().len() == self.len()
    }

    /// Where each row starts, in ascending order.
    pub(super) fn rows(self) -> impl Iterator<Item = usize> {
        let [_, height, depth] = self.extent;
        (0..depth).flat_map(move |z| (0..height).map(move |y| self.offset([0, y, z])))
    }

    /// Whether two boxes of the same extent share a byte, if their memory starts at `base` and
    /// `other_base`.
    pub(super) fn overlaps(self, base: usize, other: Self, other_base: usize) -> bool {
        let (ours, theirs) = (self.bounds(), other.bounds());
        if base + ours.end <= other_base + theirs.start
            || other_base + theirs.end <= base + ours.start
        {
            return false;
        }
        let width = self.extent[0];
        let mut others = other.rows().map(|row| other_base + row).peekable();
        self.rows().map(|row| base + row).any(|row| {
            while others.next_if(|other| other + width <= row).is_some() {}
            others.peek().is_some_and(|&other| other < row + width)
        })
    }

    /// Splits the box into tiles of at most `most` units. No tile is larger than the first.
    pub(super) fn tiles(self, most: usize) -> impl ExactSizeIterator<Item = Tile> {
        let whole = self.extent;
        let width = whole[0].min(most);
        let height = whole[1].min(most / width);
        let size = [width, height, whole[2].min(most / (width * height))];
        let [across, down, deep] = [0, 1, 2].map(|axis| whole[axis].div_ceil(size[axis]));
        (0..across * down * deep).map(move |index| {
            let place = [index % across, index / across % down, index / (across * down)];
            let origin = [0, 1, 2].map(|axis| place[axis] * size[axis]);
            Tile {
                origin,
                extent: [0, 1, 2].map(|axis| size[axis].min(whole[axis] - origin[axis])),
            }
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub(super) origin: [usize; 3],
    pub(super) extent: [usize; 3],
}
