//! Sums and products of compressed matrices, line by line and with no sort.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::entries::{Stretches, gather};
use super::pattern::{Indices, Pattern};
use super::{Matrix, iota};
use crate::extend::{Header, compile_ahead, cpp_name, header, look_up};
use crate::{Array, Expr, Number, Side};

static MERGING: Header = header!("merging.cu" in "kernels");

/// As in `merging.cu`.
const THREADS: usize = 256;
/// How many entries of a sum a thread takes, and how many terms of a product.
const ENTRIES: usize = 4;
const TERMS: usize = 8;
/// The most terms in a line of a product. A block holds it with room to spare.
const LONGEST_LINE: usize = THREADS * TERMS / 2;
/// The most memory that all the terms of a product may take.
const MAX_BYTES: usize = 3 << 30;

/// How two elements at the same position are combined.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pairs {
    Add,
    Multiply,
}

/// Entries sorted by line and index. Of entries at the same position, all but one are 0.
struct Draft<T> {
    indices: Indices,
    values: Array<T>,
}

impl<T: Number> Draft<T> {
    /// # Safety
    /// Every element of both vectors must be written before it is read, with indices below `width`.
    unsafe fn uninit(like: &Matrix<T>, len: usize, width: usize) -> Result<Self> {
        // SAFETY: the caller writes every element before reading it.
        unsafe {
            let indices = Indices::uninit(like.stream(), len, width)?;
            Ok(Self { indices, values: Array::uninit(like.stream(), [len])? })
        }
    }

    /// Builds a matrix of the non-zero entries, in the format of `like`. The lines begin at
    /// `starts`.
    fn finish(self, like: &Matrix<T>, size: [usize; 2], starts: Expr<i64>) -> Result<Matrix<T>> {
        let kept = self.values.flatnonzero()?;
        let pointers = kept.searchsorted(starts, Side::Left);
        let pattern = Pattern::compressed(size, pointers, self.indices.taken(&kept)?)?;
        Ok(Matrix { pattern, data: gather(&self.values, &kept)?, ..*like })
    }
}

/// These methods need `self` to be compressed, and `other` to have a fitting shape and the same
/// context.
impl<T: Number> Matrix<T> {
    pub(super) fn merged(&self, other: &Self, pairs: Pairs) -> Result<Self> {
        let (stream, other) = (self.stream(), other.with_lines_as(self.by_columns)?);
        let size @ [lines, width] = self.pattern.size;
        // SAFETY: the launches below write each entry of both matrices to a distinct position, and
        // so fill the draft.
        let draft = unsafe { Draft::uninit(self, self.nnz() + other.nnz(), width) }?;
        for (is_second, [own, other]) in [(false, [self, &other]), (true, [&other, self])] {
            if own.nnz() == 0 {
                continue;
            }
            let (pointers, other_pointers) = (own.pattern.pointers()?, other.pattern.pointers()?);
            let [t, p, q, i] =
                [T::DTYPE, pointers.dtype(), other_pointers.dtype(), draft.indices.dtype()]
                    .map(cpp_name);
            let kernel = MERGING.instance(
                "sparse::interleave",
                &[&(pairs == Pairs::Multiply), &t, &p, &q, &i, &ENTRIES],
            );
            let arguments = (
                pointers.pointer(),
                own.pattern.indices.pointer(),
                own.data.pointer(),
                other_pointers.pointer(),
                other.pattern.indices.pointer(),
                other.data.pointer(),
                lines,
                is_second,
                draft.indices.pointer_mut()?,
                draft.values.pointer_mut()?,
            );
            let launch = Launch::new(own.nnz().div_ceil(THREADS * ENTRIES), THREADS);
            // SAFETY: both patterns have the same size and are sorted without duplicates, so every
            // search stays in its line, and every position is inside the draft.
            unsafe { stream.launch(&*kernel.load(stream)?, launch, arguments) }?;
        }
        let starts = self.pattern.pointers()?.all() + other.pattern.pointers()?.all();
        draft.finish(self, size, starts)
    }

    /// The matrix product, or `None` if it has no terms, too many in all, or too many in one line.
    pub(super) fn product_by_lines(&self, other: &Self) -> Result<Option<Self>> {
        let (stream, other) = (self.stream(), other.with_lines_as(self.by_columns)?);
        // For CSC, compute the product of the transposes in reverse order.
        let [left, right] = self.swapped([self, &other]);
        let (size, pointers) =
            ([left.pattern.size[0], right.pattern.size[1]], left.pattern.pointers()?);
        let [t, p, i] = [T::DTYPE, pointers.dtype(), right.pattern.indices.dtype()].map(cpp_name);
        let kernel = MERGING.instance("sparse::multiply_lines", &[&t, &p, &i, &TERMS]);
        let terms = compile_ahead(stream, [&kernel], || {
            right.pattern.stretches(left.pattern.indices.all())
        })?;
        if terms.len == 0 || terms.len > MAX_BYTES / (size_of::<T>() + size_of::<i64>()) {
            return Ok(None);
        }
        let Stretches { totals, ends, len } = terms;
        let starts = look_up(&totals, pointers.all() - 1).eval()?;
        let longest = starts.diff(0).max(..).item()? as usize;
        if longest > LONGEST_LINE {
            return Ok(None);
        }
        // Each tile boundary moves back to the start of the line that it falls in.
        let step = THREADS * TERMS - longest;
        let count = len.div_ceil(step);
        let tiles =
            (starts.searchsorted(iota(stream, count + 1) * step as i64, Side::Right) - 1).eval()?;
        // SAFETY: the tiles cover all terms, so the kernel fills the draft. Each tile fits its
        // block's shared memory, and the terms' positions come from the patterns, whose invariants
        // keep them in range.
        let draft = unsafe {
            let draft = Draft::uninit(self, len, size[1])?;
            let arguments = (
                tiles.pointer(),
                starts.pointer(),
                totals.pointer(),
                ends.pointer(),
                pointers.pointer(),
                left.data.pointer(),
                right.pattern.indices.pointer(),
                right.data.pointer(),
                longest as u32,
                draft.indices.pointer_mut()?,
                draft.values.pointer_mut()?,
            );
            stream.launch(&*kernel.load(stream)?, Launch::new(count, THREADS), arguments)?;
            draft
        };
        draft.finish(self, size, starts.expr()).map(Some)
    }
}
