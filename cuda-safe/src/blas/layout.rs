//! Where a view's elements lie. Nothing here needs a GPU.

use std::fmt;
use std::ops::Range;

use crate::Result;
use crate::error::{ensure, error};
use crate::vendor::{Axis, extent, is_nested};

/// A batch of matrices, in elements from the start of a span.
///
/// A *line* is a row in row-major order, and a column otherwise. Lines are contiguous, and `lead`
/// is at least 1 and at least a line's length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(super) offset: usize,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) row_major: bool,
    pub(crate) lead: usize,
    pub(crate) count: usize,
    pub(crate) stride: usize,
}

impl Layout {
    #[inline]
    pub(super) fn packed(rows: usize, columns: usize, row_major: bool) -> Self {
        let lead = if row_major { columns } else { rows }.max(1);
        Self { offset: 0, rows, columns, row_major, lead, count: 1, stride: 0 }
    }

    #[inline]
    pub(crate) fn strided([rows, columns]: [usize; 2], steps: [usize; 2]) -> Result<Self> {
        let in_order = |row_major| Self::packed(rows, columns, row_major).with_steps(steps);
        in_order(true).or_else(|| in_order(false)).ok_or_else(|| {
            error!(
                InvalidArgument,
                "a {rows}x{columns} matrix with steps {steps:?} is neither row- nor column-major: \
                 one step must be 1, and the other must clear a whole row or column"
            )
        })
    }

    /// This packed layout with the given steps, if they fit its order. The step of an axis of one
    /// element does not matter.
    #[inline]
    fn with_steps(self, [down, across]: [usize; 2]) -> Option<Self> {
        let (outer, inner) = if self.row_major { (down, across) } else { (across, down) };
        let (lines, run) = self.lines();
        let lead = if lines > 1 && run > 0 { outer } else { self.lead };
        let contiguous = inner == 1 || run <= 1 || lines == 0;
        (contiguous && lead >= self.lead).then_some(Self { lead, ..self })
    }

    /// The same elements in the other order (row- or column-major). That may be possible for a
    /// single row or column.
    pub(crate) fn reordered(self) -> Option<Self> {
        let packed = Self::packed(self.rows, self.columns, !self.row_major);
        let Self { row_major, lead, .. } = packed.with_steps(self.steps())?;
        Some(Self { row_major, lead, ..self })
    }

    #[inline]
    pub(super) fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, row_major: !self.row_major, ..self }
    }

    #[inline]
    pub(crate) fn batched(self, count: usize, stride: usize) -> Self {
        Self { count, stride: if count > 1 { stride } else { 0 }, ..self }
    }

    pub(super) fn block(self, rows: Range<usize>, columns: Range<usize>) -> Result<Self> {
        let fits = |range: &Range<usize>, len| range.start <= range.end && range.end <= len;
        ensure!(
            fits(&rows, self.rows) && fits(&columns, self.columns),
            InvalidArgument,
            "rows {rows:?} and columns {columns:?} do not fit in {self}"
        );
        let mut block = Self { rows: rows.len(), columns: columns.len(), ..self };
        if !block.is_empty() {
            let [down, across] = self.steps();
            block.offset += rows.start * down + columns.start * across;
        }
        Ok(block)
    }

    /// The steps to the next row and to the next column.
    #[inline]
    pub(super) fn steps(self) -> [usize; 2] {
        if self.row_major { [self.lead, 1] } else { [1, self.lead] }
    }

    /// How many lines a matrix has, and the length of each.
    #[inline]
    pub(super) fn lines(self) -> (usize, usize) {
        if self.row_major { (self.rows, self.columns) } else { (self.columns, self.rows) }
    }

    #[inline]
    fn axes(self) -> [Axis; 3] {
        let (lines, run) = self.lines();
        [(self.count, self.stride), (lines, self.lead), (run, 1)]
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.rows == 0 || self.columns == 0 || self.count == 0
    }

    /// Whether the matrices of the batch share no element.
    #[inline]
    pub(super) fn is_writable(self) -> bool {
        self.count == 1 || is_nested(self.axes())
    }

    /// `self`, if it lies within `len` elements.
    #[inline]
    pub(super) fn within(self, len: usize) -> Result<Self> {
        match extent(&self.axes()).and_then(|extent| extent.checked_add(self.offset)) {
            Some(end) if end <= len => Ok(self),
            Some(end) => Err(error!(
                InvalidArgument,
                "{self} reaches over {end} elements, but its span has {len}"
            )),
            None => Err(error!(InvalidArgument, "the size of {self} overflows")),
        }
    }

    /// The bytes that the layout covers in a span at `address`. It must lie
    /// [`within`](Self::within) that span.
    #[inline]
    pub(super) fn footprint(self, address: usize, element: usize) -> Footprint {
        let start = address + self.offset * element;
        let bytes = extent(&self.axes()).unwrap_or(0) * element;
        let (lines, run) = self.lines();
        let has_gaps = bytes > 0 && self.count == 1 && lines > 1 && self.lead > run;
        let (run, pitch) = if has_gaps { (run * element, self.lead * element) } else { (bytes, 0) };
        Footprint { start, end: start + bytes, run, pitch }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.rows, self.columns)?;
        if self.lead > self.lines().1.max(1) {
            write!(f, " with steps {:?}", self.steps())?;
        }
        if self.count != 1 {
            write!(f, " (a batch of {}, {} apart)", self.count, self.stride)?;
        }
        Ok(())
    }
}

/// The bytes of a view: runs of `run` bytes in `start..end`, each `pitch` after the previous one.
/// For a single run, `pitch` is 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct Footprint {
    pub(super) start: usize,
    end: usize,
    run: usize,
    pitch: usize,
}

impl Footprint {
    /// A conservative test for a common byte. It tells separate blocks of one matrix apart, but may
    /// report an overlap for other views that only interleave.
    #[inline]
    pub(super) fn may_overlap(self, other: Self) -> bool {
        if self.start.max(other.start) >= self.end.min(other.end) {
            return false;
        }
        let (first, second) = if self.start <= other.start { (self, other) } else { (other, self) };
        let pitch = first.pitch.max(second.pitch);
        if pitch == 0 || ![0, pitch].contains(&first.pitch.min(second.pitch)) {
            return true;
        }
        let shift = (second.start - first.start) % pitch;
        shift < first.run || shift + second.run > pitch
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use fastrand::Rng;

    use super::*;
    use crate::vendor::positions;

    /// In the order of batch, row and column.
    fn elements(layout: Layout) -> Vec<usize> {
        let [down, across] = layout.steps();
        let axes = [(layout.count, layout.stride), (layout.rows, down), (layout.columns, across)];
        positions(&axes).iter().map(|position| position + layout.offset).collect()
    }

    fn any_layout(random: &mut Rng) -> Layout {
        let mut layout = Layout::packed(random.usize(0..5), random.usize(0..5), random.bool());
        layout.lead += random.usize(0..4);
        layout.offset = random.usize(0..12);
        if random.bool() { layout } else { layout.batched(random.usize(0..4), random.usize(0..30)) }
    }

    #[test]
    fn an_accepted_view_addresses_what_was_asked_for() {
        let mut random = Rng::with_seed(2);
        let mut accepted = 0;
        for _ in 0..5000 {
            let [shape, steps] = [5, 7].map(|end| [random.usize(0..end), random.usize(0..end)]);
            let Ok(layout) = Layout::strided(shape, steps) else { continue };
            let asked = positions(&[(shape[0], steps[0]), (shape[1], steps[1])]);
            for layout in [Some(layout), layout.reordered()].into_iter().flatten() {
                assert_eq!(elements(layout), asked);
                assert!(layout.lead >= layout.lines().1.max(1));
            }
            accepted += usize::from(asked.len() > 1);
        }
        assert!(accepted > 300);
    }

    #[test]
    fn a_view_fits_exactly_when_its_last_element_does() {
        let mut random = Rng::with_seed(3);
        for _ in 0..5000 {
            let (layout, len) = (any_layout(&mut random), random.usize(12..60));
            let all = elements(layout);
            assert_eq!(layout.within(len).is_ok(), all.iter().all(|&position| position < len));
            let distinct = all.iter().collect::<HashSet<_>>().len() == all.len();
            assert!(distinct || !layout.is_writable(), "{layout:?}");
        }
        let error = Layout::packed((1 << 62) + 1, 8, true).within(8).unwrap_err();
        assert!(error.to_string().contains("overflows"));
    }

    #[test]
    fn no_overlap_is_missed() {
        let mut random = Rng::with_seed(4);
        for _ in 0..20_000 {
            let (a, b) = (any_layout(&mut random), any_layout(&mut random));
            let shared = elements(a).iter().any(|position| elements(b).contains(position));
            assert!(a.footprint(64, 4).may_overlap(b.footprint(64, 4)) || !shared, "{a:?} {b:?}");
        }
    }

    #[test]
    fn blocks_of_one_matrix_overlap_only_where_they_do() {
        let mut random = Rng::with_seed(5);
        let whole = Layout::packed(6, 6, true);
        for _ in 0..5000 {
            let [a, b] = [(); 2].map(|()| {
                let [rows, columns] = [(); 2].map(|()| {
                    let start = random.usize(0..6);
                    start..random.usize(start..=6)
                });
                whole.block(rows, columns).unwrap()
            });
            let shared = elements(a).iter().any(|position| elements(b).contains(position));
            assert_eq!(a.footprint(0, 8).may_overlap(b.footprint(0, 8)), shared, "{a:?} {b:?}");
        }
    }
}
