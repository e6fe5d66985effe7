//! Lists of entries in any order, from which every new matrix is assembled.

use cuda_safe::Result;

use super::iota;
use super::lines::Join;
use super::matrix::{Format, Matrix};
use super::pattern::Pattern;
use crate::extend::{argsort_up_to, ensure, look_up};
use crate::{Array, Element, Expr, Number, Operand, Side, eval_all};

/// The longest side of a matrix. The limit leaves room to add two indices.
const MAX_SIDE: usize = (1 << 62) - 1;

pub(super) fn check_shape(shape: [usize; 2]) -> Result<()> {
    ensure!(
        shape.iter().all(|&side| side <= MAX_SIDE),
        "shape {shape:?} has a side of 2^62 or more"
    );
    Ok(())
}

pub(super) fn gather<T: Element>(vector: &Array<T>, places: &Array<i64>) -> Result<Array<T>> {
    look_up(vector, places).eval()
}

/// Ranges of positions, laid end to end and numbered `0..len`.
pub(super) struct Stretches {
    /// The running totals of the ranges' lengths.
    pub(super) totals: Array<i64>,
    pub(super) ends: Array<i64>,
    pub(super) len: usize,
}

impl Stretches {
    pub(super) fn new(begins: Expr<i64>, ends: Expr<i64>) -> Result<Self> {
        let [begins, ends] = eval_all([begins, ends])?;
        let totals = (&ends - begins).cumsum(0).eval()?;
        let len = if totals.is_empty() { 0 } else { totals.slice_axis(0, -1)?.item()? };
        Ok(Self { totals, ends, len: len as usize })
    }

    /// For each number in `part` of `0..len`: the range that it falls in, and its position.
    pub(super) fn list(&self, part: std::ops::Range<usize>) -> Result<[Array<i64>; 2]> {
        let own = iota(self.ends.stream(), part.len()) + part.start as i64;
        let owners = self.totals.searchsorted(&own, Side::Right).eval()?;
        let places =
            (look_up(&self.ends, &owners) - look_up(&self.totals, &owners) + own).eval()?;
        Ok([owners, places])
    }
}

/// What to do with duplicate entries, which have the same row and column.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeats {
    Add,
    KeepLast,
}

/// A list of entries, as contiguous vectors of one length. The coordinates must be inside the shape
/// that they are assembled to, and the user must not be able to write them.
pub(super) struct Entries<T> {
    /// Rows and columns.
    pub(super) at: [Array<i64>; 2],
    pub(super) values: Array<T>,
}

impl<T: Number> Entries<T> {
    pub(super) fn joined(parts: &[Self]) -> Result<Self> {
        let axis = |axis: usize| Array::concatenate(parts.iter().map(|part| &part.at[axis]), 0);
        let values: Vec<_> = parts.iter().map(|part| &part.values).collect();
        Ok(Self { at: [axis(0)?, axis(1)?], values: Array::concatenate(&values, 0)? })
    }

    pub(super) fn taken(&self, places: &Array<i64>) -> Result<Self> {
        let at = [gather(&self.at[0], places)?, gather(&self.at[1], places)?];
        Ok(Self { at, values: gather(&self.values, places)? })
    }

    pub(super) fn filtered(&self, mask: impl Operand<bool>) -> Result<Self> {
        self.taken(&Expr::of(mask).eval()?.flatnonzero()?)
    }

    pub(super) fn without_zeros(&self) -> Result<Self> {
        self.filtered(self.values.not_equal(T::nearest(0.0)))
    }

    pub(super) fn transposed_if(mut self, condition: bool) -> Self {
        self.at.swap(0, usize::from(condition));
        self
    }

    /// Whether each entry but the first comes strictly after the previous one in row-major order.
    fn rises(&self) -> Result<Array<bool>> {
        let [down, right] = [0, 1].map(|axis| self.at[axis].diff(0));
        (down.clone().greater(0) | (down.equal(0) & right.greater(0))).eval()
    }

    fn sorted(&self, [rows, columns]: [usize; 2]) -> Result<Self> {
        match i64::try_from(rows.saturating_mul(columns)) {
            Ok(size) => {
                self.taken(&argsort_up_to(&self.at[0] * columns as i64 + &self.at[1], size as u64)?)
            }
            Err(_) => {
                let by_column = self.taken(&argsort_up_to(self.at[1].expr(), columns as u64)?)?;
                by_column.taken(&argsort_up_to(by_column.at[0].expr(), rows as u64)?)
            }
        }
    }

    /// The entries in row-major order, without duplicates.
    pub(super) fn canonical(self, shape: [usize; 2], repeats: Repeats) -> Result<Self> {
        let (stream, len) = (self.values.stream(), self.values.len());
        if len < 2 || self.rises()?.all(..).item()? {
            return Ok(self);
        }
        let sorted = self.sorted(shape)?;
        let (rises, yes) = (sorted.rises()?, Array::ones(stream, [1])?);
        let lasts = Array::concatenate([&rises, &yes], 0)?.flatnonzero()?;
        if lasts.len() == len {
            return Ok(sorted);
        }
        let mut distinct = sorted.taken(&lasts)?;
        if repeats == Repeats::Add {
            // Add up each run of duplicates by treating it as a row of another matrix.
            let places = iota(stream, len).eval()?;
            let runs = lasts.searchsorted(&places, Side::Left).eval()?;
            let runs = Pattern::new([lasts.len(), len], [&runs, &places], true)?;
            distinct.values = runs.reduce(Join::Sum, &sorted.values, None)?;
        }
        Ok(distinct)
    }

    /// Builds a matrix from the entries. The matrix may share the values' memory.
    pub(super) fn assemble(
        self,
        shape: [usize; 2],
        format: Format,
        repeats: Repeats,
    ) -> Result<Matrix<T>> {
        check_shape(shape)?;
        let by_columns = format == Format::Csc;
        let size = if by_columns { [shape[1], shape[0]] } else { shape };
        let Self { at, values } = self.transposed_if(by_columns).canonical(size, repeats)?;
        let pattern = Pattern::new(size, at.each_ref(), format != Format::Coo)?;
        Ok(Matrix { pattern, data: values, by_columns, is_compressed: format != Format::Coo })
    }

    /// Builds a matrix in which duplicates are added up, and sums of 0 are dropped.
    pub(super) fn summed(self, shape: [usize; 2], format: Format) -> Result<Matrix<T>> {
        self.canonical(shape, Repeats::Add)?.without_zeros()?.assemble(shape, format, Repeats::Add)
    }
}
