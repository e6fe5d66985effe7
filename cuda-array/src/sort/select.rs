//! Selecting the elements at given ranks.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::rows::{SHORT_ROW, parts};
use crate::graph::View;
use crate::kernel::{Header, Pointer, header};
use crate::layout::AxisSet;
use crate::{Array, DType, Expr, Ordered, where_};

static FEW: Header = header!("few.cu");
static SELECT: Header = header!("select.cu");

/// Up to this length, sorting a row is quicker than selecting in it.
pub(super) const SORTED_ROW: usize = 2048;
/// The most bytes of keys that one thread sorts.
const IN_REGISTERS: usize = 256;
/// For more ranks in a long row than this, one sort is quicker than a selection for each.
const FEW_RANKS: usize = 5;
const DIGIT_BITS: usize = 11;
/// The size of `Search` in `select.cu`, in 64-bit words.
const SEARCH_WORDS: usize = 5 + (2 << DIGIT_BITS);

/// Which elements of the rows are wanted.
pub(crate) enum Ranks {
    /// One rank, for every row. It must be in range.
    Same(usize),
    /// A contiguous array whose last axis has an element for each row.
    Each(Array<i64>),
}

impl Ranks {
    /// The shape of the elements that are found in this many rows.
    fn shape(&self, rows: usize) -> Vec<usize> {
        match self {
            Self::Same(_) => vec![rows],
            Self::Each(ranks) => ranks.shape().to_vec(),
        }
    }

    /// The kernels' `ranks` and `same_rank`.
    fn arguments(&self) -> (Pointer<'_>, usize) {
        match self {
            Self::Same(rank) => (Pointer::or_null(None), *rank),
            Self::Each(ranks) => (ranks.pointer(), 0),
        }
    }
}

impl<T: Ordered> Array<T> {
    /// Returns the elements that sorting each row would put at its `ranks`, and the elements
    /// at the next rank, clamped to the last. A row is the elements along `axes`, and must not be
    /// empty. The other axes number the rows. If `spreads_nan`, every result for a row with a NaN
    /// is NaN.
    pub(crate) fn at_ranks(
        &self,
        axes: AxisSet,
        ranks: &Ranks,
        spreads_nan: bool,
    ) -> Result<[Expr<T>; 2]> {
        let length = axes.count(self.shape());
        let has_searches = !ranks.shape(self.len() / length).contains(&0);
        if length <= IN_REGISTERS / size_of::<T>().max(4) && has_searches {
            return self.among_few(axes, ranks, spreads_nan);
        }
        self.as_rows(axes)?.in_rows(ranks, spreads_nan)
    }

    fn among_few(&self, axes: AxisSet, ranks: &Ranks, spreads_nan: bool) -> Result<[Expr<T>; 2]> {
        let (stream, length) = (self.stream(), axes.count(self.shape()));
        let (count, (each, same)) = (self.len() / length, ranks.arguments());
        let first = (axes.bits().trailing_zeros() as usize).min(self.ndim());
        let are_adjacent = (first..first + axes.len()).all(|axis| axes.contains(axis));
        let (elements, inner) = match are_adjacent {
            true => (self.to_contiguous()?, self.shape()[first + axes.len()..].iter().product()),
            false => (self.as_rows(axes)?, 1),
        };
        let room = length.next_power_of_two().max(8);
        let kernel = FEW.instance("select_few", &[&T::DTYPE.cpp(), &room]).load(stream)?;
        // SAFETY: a thread reads one row, and for each of its ranks writes both results.
        let found = unsafe {
            let found = Self::uninit(stream, [vec![2], ranks.shape(count)].concat())?;
            let (searches, results) = (found.len() / 2, found.pointer_mut()?);
            let arguments = (
                elements.pointer(),
                count,
                length as u32,
                inner,
                each,
                same,
                searches,
                results,
                spreads_nan,
            );
            stream.launch(&kernel, Launch::new(count.div_ceil(128), 128), arguments)?;
            found
        };
        Ok([found.slice_axis(0, 0)?.expr(), found.slice_axis(0, 1)?.expr()])
    }

    /// `at_ranks` for the rows of a contiguous matrix.
    fn in_rows(&self, ranks: &Ranks, spreads_nan: bool) -> Result<[Expr<T>; 2]> {
        let (stream, rows, length) = (self.stream(), self.shape()[0], self.shape()[1]);
        let searches: usize = ranks.shape(rows).iter().product();
        let most_ranks = if length <= SHORT_ROW { 1 } else { FEW_RANKS };
        if length <= SORTED_ROW || searches > most_ranks * rows || searches == 0 {
            let sorted = self.sort(1)?;
            let last = sorted.slice_axis(1, -1)?;
            let found = |next: usize| -> Result<Expr<T>> {
                let found = match ranks {
                    Ranks::Same(rank) => {
                        sorted.slice_axis(1, (rank + next).min(length - 1))?.expr()
                    }
                    Ranks::Each(ranks) => {
                        let picks = (Expr::index(stream, [rows], 0), ranks + next as i64);
                        sorted.at(picks).bounds(crate::Bounds::Clip).get()
                    }
                };
                Ok(if spreads_nan { where_(last.isnan(), &last, found) } else { found })
            };
            return Ok([found(0)?, found(1)?]);
        }

        let kernel = SELECT.instance("select", &[&T::DTYPE.cpp()]).load(stream)?;
        let parts = parts(stream, 2, searches, length)?;
        // SAFETY: the last pass writes every element.
        let found = unsafe { Self::uninit(stream, [vec![2], ranks.shape(rows)].concat()) }?;
        let counters = (parts > 1)
            .then(|| View::zeros(stream, DType::U64, &[searches, SEARCH_WORDS]))
            .transpose()?;
        let launches = if parts > 1 { (8 * size_of::<T>()).div_ceil(DIGIT_BITS) } else { 1 };
        let is_done = self.undisturbed(|| {
            (0..launches as u32).try_for_each(|pass| {
                let counters = Pointer::or_null(counters.as_ref().map(View::pointer_mut));
                let (each, same) = ranks.arguments();
                let arguments = (
                    self.pointer(),
                    rows as u32,
                    length,
                    each,
                    same,
                    found.pointer_mut()?,
                    spreads_nan,
                    counters,
                    parts as u32,
                    pass,
                );
                // SAFETY: each search reads one row and one rank, and has its own shared counters
                // and two results.
                unsafe { stream.launch(&kernel, Launch::new(searches * parts, 512), arguments) }
            })
        })?;
        if !is_done {
            return self.copy()?.in_rows(ranks, spreads_nan);
        }
        Ok([found.slice_axis(0, 0)?.expr(), found.slice_axis(0, 1)?.expr()])
    }
}
