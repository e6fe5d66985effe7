//! Where a matrix's entries are, apart from their values.

#![allow(unsafe_code)]

use std::sync::{Arc, OnceLock};

use cuda_safe::{Error, ErrorKind, Graph, Result, Stream};

use super::entries::{Stretches, gather};
use super::iota;
use super::lines::Tiles;
use crate::extend::{Pointer, argsort_up_to, look_up};
use crate::{Array, DType, Expr, Operand, Side};

/// The values of this many entries fit in the cache of a large GPU.
const PANEL: usize = 3 << 20;

/// A contiguous vector of indices, of 32 bits where they fit.
pub(super) enum Indices {
    Narrow(Array<i32>),
    Wide(Array<i64>),
}

macro_rules! either {
    ($indices:expr, $array:ident => $work:expr) => {
        match $indices {
            Indices::Narrow($array) => $work,
            Indices::Wide($array) => $work,
        }
    };
}

impl Indices {
    /// A copy of `values`, which are in `0..=highest`.
    pub(super) fn new(values: impl Operand<i64>, highest: usize) -> Result<Self> {
        match i32::try_from(highest) {
            Ok(_) => Expr::of(values).cast().eval().map(Self::Narrow),
            Err(_) => Expr::of(values).eval().map(Self::Wide),
        }
    }

    /// Room for `len` indices up to `highest`.
    ///
    /// # Safety
    /// As for [`Array::uninit`].
    pub(super) unsafe fn uninit(stream: &Stream, len: usize, highest: usize) -> Result<Self> {
        // SAFETY: the caller takes on the contract of `Array::uninit`.
        unsafe {
            match i32::try_from(highest) {
                Ok(_) => Array::uninit(stream, [len]).map(Self::Narrow),
                Err(_) => Array::uninit(stream, [len]).map(Self::Wide),
            }
        }
    }

    pub(super) fn taken(&self, places: &Array<i64>) -> Result<Self> {
        match self {
            Self::Narrow(array) => gather(array, places).map(Self::Narrow),
            Self::Wide(array) => gather(array, places).map(Self::Wide),
        }
    }

    pub(super) fn all(&self) -> Expr<i64> {
        either!(self, array => array.cast())
    }

    fn at(&self, places: impl Operand<i64>) -> Expr<i64> {
        either!(self, array => look_up(array, places).cast())
    }

    /// Binary search in these indices, which must be sorted. `values` must fit the indices' type.
    fn search(&self, values: Expr<i64>, side: Side) -> Expr<i64> {
        either!(self, array => array.searchsorted(values.cast(), side))
    }

    pub(super) fn dtype(&self) -> DType {
        either!(self, array => array.dtype())
    }

    pub(super) fn pointer(&self) -> Pointer<'_> {
        either!(self, array => array.pointer())
    }

    /// For the kernel that fills what [`uninit`](Self::uninit) gave.
    pub(super) fn pointer_mut(&self) -> Result<Pointer<'_>> {
        either!(self, array => array.pointer_mut())
    }
}

/// A sparsity pattern. Its *lines* are the rows or the columns, and an entry's *index* is its
/// position along its line. Kernels rely on these invariants:
///
/// 1. Each entry's line is below `size[0]`, and its index below `size[1]`.
/// 2. Entries are in order of line and then of index, and no two are equal.
/// 3. Nothing writes the arrays. So they must not leave this module, not even as a plain
///    expression. And they are never made in a capture, where only a replay would fill them.
pub(super) struct Pattern {
    pub(super) stream: Stream,
    pub(super) size: [usize; 2],
    pub(super) len: usize,
    pub(super) indices: Indices,
    lines: Option<Indices>,
    /// Either this or `lines` is set from the start.
    pointers: OnceLock<Indices>,
    tiles: OnceLock<Tiles>,
    flipped: OnceLock<(Arc<Self>, Indices)>,
    panels: OnceLock<Arc<Self>>,
}

/// The cached value, made on first use. It is computed outside any capture, so that it exists at
/// once and can be kept.
fn kept<V>(cell: &OnceLock<V>, make: impl FnOnce() -> Result<V>) -> Result<&V> {
    match cell.get() {
        Some(value) => Ok(value),
        None => Graph::outside_capture(make).map(|value| cell.get_or_init(|| value)),
    }
}

fn check_not_captured() -> Result<()> {
    let message = "a sparse structure cannot be made while a graph is being captured";
    Graph::current_capture().map_or(Ok(()), |_| Err(Error::new(ErrorKind::InvalidState, message)))
}

impl Pattern {
    /// A pattern from vectors that satisfy invariants 1 and 2, and that the user cannot write.
    /// Unless it is `compressed`, it takes no memory for each line.
    pub(super) fn new(
        size: [usize; 2],
        [lines, indices]: [&Array<i64>; 2],
        compressed: bool,
    ) -> Result<Arc<Self>> {
        check_not_captured()?;
        let mut pattern = Self {
            stream: lines.stream().clone(),
            size,
            len: lines.len(),
            indices: Indices::new(indices, size[1])?,
            lines: Some(Indices::new(lines, size[0])?),
            pointers: OnceLock::new(),
            tiles: OnceLock::new(),
            flipped: OnceLock::new(),
            panels: OnceLock::new(),
        };
        if compressed {
            pattern.pointers()?;
            pattern.lines = None;
        }
        Ok(Arc::new(pattern))
    }

    /// A pattern from new [`pointers`](Self::pointers) and `indices`, which must have the types
    /// for their ranges. Both must satisfy invariants 1 and 2.
    pub(super) fn compressed(
        size: [usize; 2],
        pointers: Indices,
        indices: Indices,
    ) -> Result<Arc<Self>> {
        check_not_captured()?;
        let (stream, len) = either!(&indices, array => (array.stream().clone(), array.len()));
        let pointers = OnceLock::from(pointers);
        let (tiles, flipped, panels) = Default::default();
        Ok(Arc::new(Self {
            stream,
            size,
            len,
            indices,
            lines: None,
            pointers,
            tiles,
            flipped,
            panels,
        }))
    }

    /// The range of entries of each of `lines`, which must be in range.
    pub(super) fn stretches(&self, lines: Expr<i64>) -> Result<Stretches> {
        Stretches::new(self.start_of(lines.clone()), self.start_of(lines + 1))
    }

    /// Where each line starts, and then where the last ends.
    pub(super) fn pointers(&self) -> Result<&Indices> {
        kept(&self.pointers, || {
            Indices::new(self.start_of(iota(&self.stream, self.size[0] + 1)), self.len)
        })
    }

    /// The position of the first entry of each of `lines`, which must be in `0..=size[0]`.
    pub(super) fn start_of(&self, lines: Expr<i64>) -> Expr<i64> {
        match (self.pointers.get(), &self.lines) {
            (Some(pointers), _) => pointers.at(lines),
            (None, own) => own.as_ref().expect("one is set").search(lines, Side::Left),
        }
    }

    /// Each entry's line and index, as new arrays.
    pub(super) fn coordinates(&self) -> Result<[Array<i64>; 2]> {
        let lines = match &self.lines {
            Some(lines) => lines.all(),
            None => self.pointers()?.search(iota(&self.stream, self.len), Side::Right) - 1,
        };
        Ok([lines.eval()?, self.indices.all().eval()?])
    }

    pub(super) fn indices_at(&self, places: &Array<i64>) -> Result<Array<i64>> {
        self.indices.at(places).eval()
    }

    pub(super) fn tiles(&self) -> Result<&Tiles> {
        kept(&self.tiles, || Tiles::new(self))
    }

    /// The transposed pattern, and for each of its entries the position in this pattern.
    pub(super) fn flipped(&self) -> Result<(&Arc<Self>, Expr<i64>)> {
        let (pattern, order) = kept(&self.flipped, || {
            let ([lines, indices], [count, length]) = (self.coordinates()?, self.size);
            let order = argsort_up_to(indices.expr(), length as u64)?;
            let sorted = [&look_up(&indices, &order).eval()?, &look_up(&lines, &order).eval()?];
            let pattern = Self::new([length, count], sorted, self.lines.is_none())?;
            Ok((pattern, Indices::new(&order, self.len)?))
        })?;
        Ok((pattern, order.all()))
    }

    /// The entries, cut into *panels* of consecutive ones, and sorted by index within each panel. The
    /// result has a line for each panel and index, and its indices are positions in this pattern.
    /// There must be entries.
    pub(super) fn panels(&self) -> Result<&Arc<Self>> {
        kept(&self.panels, || {
            // Each panel costs a sum for each index, so those should be fewer than the entries.
            let width = self.size[1];
            let count = self.len.div_ceil(PANEL).min(self.len / width / 2).max(1);
            let panel = iota(&self.stream, self.len) / self.len.div_ceil(count) as i64;
            let lines = (panel * width as i64 + self.indices.all()).eval()?;
            let order = argsort_up_to(lines.expr(), (count * width) as u64)?;
            Self::new([count * width, self.len], [&gather(&lines, &order)?, &order], true)
        })
    }
}
