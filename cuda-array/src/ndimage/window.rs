//! Where a filter's window lies around each element.

use cuda_safe::Result;
use smallvec::{SmallVec, smallvec};

use super::{Filter, MAX_WINDOW, Mode};
use crate::extend::{self, ensure};

/// A window along one axis. `before` is below `size`, which is at most [`MAX_WINDOW`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub(super) size: usize,
    /// How many of its elements precede the output's own.
    pub(super) before: usize,
    pub(super) mode: Mode,
}

impl Extent {
    /// The extent along an axis that is not filtered.
    pub(super) const POINT: Self = Self { size: 1, before: 0, mode: Mode::Nearest };
}

/// A [`Filter`]'s options for one of its axes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Line {
    pub(super) axis: usize,
    rank: usize,
    origin: isize,
    mode: Mode,
    cval: f64,
}

impl Line {
    /// A window of `size` along this axis alone.
    pub(super) fn window(&self, size: usize) -> Result<Window> {
        Window::new(self.rank, &[*self], &[size])
    }

    fn extent(&self, size: usize) -> Result<Extent> {
        let Self { axis, origin, mode, .. } = *self;
        ensure!(
            (1..=MAX_WINDOW).contains(&size),
            "the size {size} along axis {axis} is not 1 to {MAX_WINDOW}"
        );
        let (low, high) = (-(size as isize / 2), (size as isize - 1) / 2);
        ensure!(
            (low..=high).contains(&origin),
            "the origin {origin} along axis {axis} is not {low} to {high}, as size {size} needs"
        );
        Ok(Extent { size, before: (origin - low) as usize, mode })
    }
}

impl Filter {
    /// The filtered axes of an image with `rank`, in the order given.
    pub(super) fn lines(&self, rank: usize) -> Result<SmallVec<[Line; 4]>> {
        let axes = extend::axes(self.axes.clone(), rank)?;
        let modes = self.mode.for_axes(axes.len(), "mode")?;
        let origins = self.origin.for_axes(axes.len(), "origin")?;
        let line = |i: usize| Line {
            axis: axes[i],
            rank,
            origin: origins[i],
            mode: modes[i],
            cval: self.cval,
        };
        Ok((0..axes.len()).map(line).collect())
    }

    /// The window for weights or a structure of `shape`, with the taps in the same order. As in
    /// SciPy, the axes of `shape` match the filtered axes in ascending order, however those were
    /// listed.
    pub(super) fn window_of(&self, rank: usize, shape: &[usize], name: &str) -> Result<Window> {
        let mut lines = self.lines(rank)?;
        ensure!(
            shape.len() == lines.len(),
            "the shape {shape:?} of the {name} does not have {} axes",
            lines.len()
        );
        lines.sort_by_key(|line| line.axis);
        let window = Window::new(rank, &lines, shape);
        let checked = window.and_then(|window| window.taps().map(|_| window));
        checked.map_err(|error| error.during(format_args!("{name} of shape {shape:?}")))
    }
}

/// A window with an extent for every axis of the image.
#[derive(Clone, Debug)]
pub(super) struct Window {
    pub(super) extents: SmallVec<[Extent; 4]>,
    pub(super) cval: f64,
}

impl Window {
    pub(super) fn new(rank: usize, lines: &[Line], sizes: &[usize]) -> Result<Self> {
        let mut extents = smallvec![Extent::POINT; rank];
        for (line, &size) in lines.iter().zip(sizes) {
            extents[line.axis] = line.extent(size)?;
        }
        Ok(Self { extents, cval: lines.first().map_or(0.0, |line| line.cval) })
    }

    /// The number of its elements.
    pub(super) fn taps(&self) -> Result<usize> {
        let sizes = || self.extents.iter().map(|extent| extent.size);
        let taps = sizes().fold(1, usize::saturating_mul);
        ensure!(
            taps <= MAX_WINDOW,
            "a window of size {:?} has more than {MAX_WINDOW} elements",
            sizes().collect::<Vec<_>>()
        );
        Ok(taps)
    }

    /// The window reflected through the output's own element.
    pub(super) fn flipped(mut self) -> Self {
        for extent in &mut self.extents {
            extent.before = extent.size - 1 - extent.before;
        }
        self
    }

    /// A window for each axis along which this one is longer than 1.
    pub(super) fn separated(&self) -> impl Iterator<Item = Self> {
        let rank = self.extents.len();
        (0..rank).filter(|&axis| self.extents[axis].size > 1).map(move |axis| {
            let mut extents = smallvec![Extent::POINT; rank];
            extents[axis] = self.extents[axis];
            Self { extents, cval: self.cval }
        })
    }
}
