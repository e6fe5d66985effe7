//! Reading and assigning blocks and single elements.

use cuda_safe::{Result, Stream};

use super::entries::{Entries, Repeats, Stretches, gather};
use super::pattern::{Indices, Pattern};
use super::{Format, Matrix, dense, iota};
use crate::extend::{
    Choice, Lines, Positions, argsort_up_to, broadcast_shapes, check_range, ensure, look_up, named,
    positions,
};
use crate::{Array, Expr, Number, Operand, Side};

/// A private copy of the caller's indices, in `0..size`.
fn checked(indices: Array<i64>, size: usize) -> Result<Array<i64>> {
    let size = size as i64;
    let complaint = move |index: &str| format!("index {index} is out of range for size {size}");
    let indices = check_range(indices, -size..=size - 1, complaint);
    crate::where_(indices.clone().less(0), &indices + size, &indices).eval()
}

/// The values, broadcast to `shape`. As in NumPy, extra leading axes of size 1 are dropped first.
fn stored_in<T: Number>(mut values: Array<T>, shape: &[usize]) -> Result<Array<T>> {
    while values.ndim() > shape.len() && values.shape()[0] == 1 {
        values = values.slice_axis(0, 0)?;
    }
    values.broadcast_to(shape)
}

/// The rows or columns that make up a block, known to be in range. A line's *position* is its index
/// in the block.
enum Picked {
    Range { first: i64, step: i64, len: usize },
    List { lines: Array<i64>, size: usize },
}

/// Sorts `lines`, which are below `size`. Returns them with their original positions.
fn in_order(lines: &Array<i64>, size: usize) -> Result<[Array<i64>; 2]> {
    let order = argsort_up_to(lines.expr(), size as u64)?;
    Ok([gather(lines, &order)?, order])
}

impl Picked {
    fn new(stream: &Stream, choice: Choice, size: usize) -> Result<Self> {
        let lines = match choice {
            Choice::Range(index) => {
                let Positions { first, step, len } = positions(index, size)?;
                return Ok(Self::Range { first: first as i64, step: step as i64, len });
            }
            Choice::List(lines) => {
                let lines = dense(stream, lines)?;
                ensure!(
                    lines.ndim() < 2,
                    "the indices have shape {:?}, not one axis",
                    lines.shape()
                );
                checked(lines.ravel()?, size)?
            }
            Choice::Mask(mask) => {
                let mask = dense(stream, mask)?;
                ensure!(
                    mask.shape() == [size],
                    "the mask has shape {:?}, not [{size}]",
                    mask.shape()
                );
                mask.flatnonzero()?
            }
        };
        Ok(Self::List { lines, size })
    }

    fn len(&self) -> usize {
        match self {
            Self::Range { len, .. } => *len,
            Self::List { lines, .. } => lines.len(),
        }
    }

    fn lines_at(&self, positions: Expr<i64>) -> Result<Array<i64>> {
        match self {
            Self::Range { first, step, .. } => (positions * *step + *first).eval(),
            Self::List { lines, .. } => look_up(lines, positions).eval(),
        }
    }

    /// The last position at which each of `lines` is picked, or -1 if it is not.
    fn positions_of(&self, lines: &Array<i64>) -> Result<Array<i64>> {
        let position = match self {
            Self::Range { first, step, len } => ((lines - *first) / *step).minimum(*len as i64 - 1),
            Self::List { lines: own, size } => {
                let [sorted, order] = in_order(own, *size)?;
                look_up(&order, sorted.searchsorted(lines, Side::Right) - 1)
                    .minimum(order.len() as i64 - 1)
            }
        };
        let position = position.eval()?;
        let is_picked = self.lines_at(position.expr())?.equal(lines) & position.greater_equal(0);
        crate::where_(is_picked, &position, -1).eval()
    }

    /// Keeps the entries that lie on these lines of `axis`, each as often as its line is picked,
    /// and replaces their lines by positions.
    fn keep<T: Number>(&self, mut entries: Entries<T>, axis: usize) -> Result<Entries<T>> {
        let Self::List { lines, size } = self else {
            entries.at[axis] = self.positions_of(&entries.at[axis])?;
            return entries.filtered(entries.at[axis].greater_equal(0));
        };
        let [sorted, order] = in_order(lines, *size)?;
        let [begins, ends] =
            [Side::Left, Side::Right].map(|side| sorted.searchsorted(&entries.at[axis], side));
        let matches = Stretches::new(begins, ends)?;
        let [owners, places] = matches.list(0..matches.len)?;
        let mut kept = entries.taken(&owners)?;
        kept.at[axis] = gather(&order, &places)?;
        Ok(kept)
    }
}

/// An assignment builds a new structure. So it takes as long as sorting all the entries, and
/// earlier views of the [`data`](Self::data) no longer belong to the matrix. If an element is given
/// twice, the last value wins. After an `Err` the matrix is unchanged. For errors, see [the
/// module](super#errors).
impl<T: Number> Matrix<T> {
    /// A copy of the block where `rows` and `columns` cross. An integer index keeps its axis, with
    /// size 1.
    #[doc(alias = "__getitem__", alias = "getrow", alias = "getcol", alias = "ix_")]
    #[doc(alias = "slice")]
    pub fn submatrix(&self, rows: impl Lines, columns: impl Lines) -> Result<Self> {
        named("submatrix", || self.block(self.picked(rows, columns)?))
    }

    /// The elements at `rows` and `columns`, which are integers or arrays that broadcast together.
    pub fn get(&self, rows: impl Operand<i64>, columns: impl Operand<i64>) -> Result<Array<T>> {
        named("get", || self.elements(&self.points(rows, columns)?))
    }

    /// Stores `values` in the elements that [`get`](Self::get) reads. Even zeros become stored
    /// entries.
    #[doc(alias = "setdiag")]
    pub fn set(
        &mut self,
        rows: impl Operand<i64>,
        columns: impl Operand<i64>,
        values: impl Operand<T>,
    ) -> Result<()> {
        named("set", || {
            let [rows, columns] = self.points(rows, columns)?;
            let values = stored_in(dense(self.stream(), values)?, rows.shape())?;
            let values = values.to_contiguous()?.ravel()?;
            let new = Entries { at: [rows.ravel()?, columns.ravel()?], values };
            *self = self.like(Entries::joined(&[self.entries()?, new])?)?;
            Ok(())
        })
    }

    /// Replaces the block that [`submatrix`](Self::submatrix) reads by dense `values`, which
    /// broadcast to its shape. A vector also fills a single column. Zeros are not stored.
    #[doc(alias = "__setitem__")]
    pub fn assign(
        &mut self,
        rows: impl Lines,
        columns: impl Lines,
        values: impl Operand<T>,
    ) -> Result<()> {
        named("assign", || {
            let (picked, values) = (self.picked(rows, columns)?, dense(self.stream(), values)?);
            // To clear a block, avoid building a dense block of zeros, which could be huge.
            let clears = values.ndim() == 0 && values.item()? == T::nearest(0.0);
            let shape = if clears { [0, 0] } else { picked.each_ref().map(Picked::len) };
            let is_column = shape[1] == 1 && values.shape() == [shape[0]];
            let values = if is_column { values.expand_dims(1)? } else { values };
            let block = Self::from_dense(stored_in(values, &shape)?, Format::Coo)?;
            self.replace(&picked, &block)
        })
    }

    /// Replaces the block that [`submatrix`](Self::submatrix) reads by a sparse one of its shape.
    pub fn assign_sparse(
        &mut self,
        rows: impl Lines,
        columns: impl Lines,
        block: &Self,
    ) -> Result<()> {
        named("assign_sparse", || {
            let picked = self.picked(rows, columns)?;
            let (shape, given) = (picked.each_ref().map(Picked::len), block.shape());
            ensure!(shape == given, "the block has shape {shape:?}, and the values {given:?}");
            self.replace(&picked, block)
        })
    }

    fn picked(&self, rows: impl Lines, columns: impl Lines) -> Result<[Picked; 2]> {
        let (stream, [height, width]) = (self.stream(), self.shape());
        Ok([
            named("rows", || Picked::new(stream, Choice::of(rows), height))?,
            named("columns", || Picked::new(stream, Choice::of(columns), width))?,
        ])
    }

    fn points(
        &self,
        rows: impl Operand<i64>,
        columns: impl Operand<i64>,
    ) -> Result<[Array<i64>; 2]> {
        let at = [dense(self.stream(), rows)?, dense(self.stream(), columns)?];
        let shape = broadcast_shapes(at[0].shape(), at[1].shape())?;
        let along = |axis: usize| checked(at[axis].broadcast_to(&shape)?, self.shape()[axis]);
        Ok([named("rows", || along(0))?, named("columns", || along(1))?])
    }

    fn block(&self, picked: [Picked; 2]) -> Result<Self> {
        let (shape, pattern) = (picked.each_ref().map(Picked::len), &self.pattern);
        let [lines, indices] = self.swapped(picked);
        let are_whole =
            matches!(indices, Picked::Range { step: 1, len, .. } if len == pattern.size[1]);
        // Go through the lines or through the entries, whichever are fewer.
        let entries = if lines.len() <= self.nnz() {
            let stretches =
                pattern.stretches(lines.lines_at(iota(self.stream(), lines.len()))?.expr())?;
            let [positions, places] = stretches.list(0..stretches.len)?;
            let values = gather(&self.data, &places)?;
            if are_whole && self.is_compressed {
                let pointers = look_up(&stretches.totals, iota(self.stream(), lines.len() + 1) - 1);
                let pattern = Pattern::compressed(
                    self.swapped(shape),
                    Indices::new(pointers, places.len())?,
                    pattern.indices.taken(&places)?,
                )?;
                return Ok(Self { pattern, data: values, ..*self });
            }
            Entries { at: [positions, pattern.indices_at(&places)?], values }
        } else {
            lines.keep(self.entries()?.transposed_if(self.by_columns), 0)?
        };
        let entries = indices.keep(entries, 1)?.transposed_if(self.by_columns);
        entries.assemble(shape, self.format(), Repeats::Add)
    }

    fn replace(&mut self, [rows, columns]: &[Picked; 2], block: &Self) -> Result<()> {
        let (old, new) = (self.entries()?, block.entries()?);
        let is_outside =
            rows.positions_of(&old.at[0])?.less(0) | columns.positions_of(&old.at[1])?.less(0);
        let at = [rows.lines_at(new.at[0].expr())?, columns.lines_at(new.at[1].expr())?];
        let is_last = rows.positions_of(&at[0])?.equal(&new.at[0])
            & columns.positions_of(&at[1])?.equal(&new.at[1]);
        let new = Entries { at, values: new.values }.filtered(is_last)?;
        *self = self.like(Entries::joined(&[old.filtered(is_outside)?, new])?)?;
        Ok(())
    }
}
