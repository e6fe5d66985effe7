//! Sums and products of compressed matrices, line by line and with no sort.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::draft::Draft;
use super::entries::Stretches;
use super::{Matrix, iota};
use crate::extend::{Header, compile_ahead, cpp_name, header, look_up, shared_memory, widened};
use crate::{Number, Side};

static MERGING: Header = header!("merging.cu" in "kernels");

/// The threads of a block, and of a block for a product with long lines.
const THREADS: usize = 256;
const MOST_THREADS: usize = 1024;
/// How many entries of a sum a thread takes, and how many terms of a product.
const ENTRIES: usize = 4;
const TERMS: usize = 8;
/// How many terms a block of a product must hold beside the longest line.
const SPARE_TERMS: usize = THREADS * TERMS / 2;
/// The most memory that all the terms of a product may take.
const MAX_BYTES: usize = 3 << 30;

/// How two elements at the same position are combined.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pairs {
    Add,
    Multiply,
}

/// These methods need `self` to be compressed, and `other` to have a fitting shape and the same
/// context.
impl<T: Number> Matrix<T> {
    pub(super) fn merged(&self, other: &Self, pairs: Pairs) -> Result<Self> {
        let (stream, other) = (self.stream(), other.with_lines_as(self.by_columns)?);
        let size @ [lines, width] = self.pattern.size;
        let (pointers, other_pointers) = (self.pattern.pointers()?, other.pattern.pointers()?);
        let starts = (pointers.all() + other_pointers.all()).eval()?;
        let blocks = [self, &other].map(|matrix| matrix.nnz().div_ceil(THREADS * ENTRIES));
        let [t, p, q, i] =
            [T::DTYPE, pointers.dtype(), other_pointers.dtype(), self.pattern.indices.dtype()]
                .map(cpp_name);
        let kernel = MERGING.instance(
            "sparse::interleave",
            &[&(pairs == Pairs::Multiply), &t, &p, &q, &i, &THREADS, &ENTRIES],
        );
        // SAFETY: both patterns have the same size and are sorted without duplicates, so every search
        // stays in its line. The kernel writes each entry of both to a distinct position, and so fills
        // the draft, whose lines begin at `starts`.
        unsafe {
            let draft = Draft::uninit(self, self.nnz() + other.nnz(), width)?;
            let arguments = (
                pointers.pointer(),
                self.pattern.indices.pointer(),
                self.data.pointer(),
                other_pointers.pointer(),
                other.pattern.indices.pointer(),
                other.data.pointer(),
                lines,
                blocks[0],
                draft.indices.pointer_mut()?,
                draft.values.pointer_mut()?,
            );
            if blocks != [0, 0] {
                let launch = Launch::new(blocks[0] + blocks[1], THREADS);
                stream.launch(&*kernel.load(stream)?, launch, arguments)?;
            }
            draft.finish(self, size, &starts)
        }
    }

    /// The matrix product, or `None` if it has no terms, too many in all, or too many in one line.
    pub(super) fn product_by_lines(&self, other: &Self) -> Result<Option<Self>> {
        let (stream, other) = (self.stream(), other.with_lines_as(self.by_columns)?);
        // For CSC, compute the product of the transposes in reverse order.
        let [left, right] = self.swapped([self, &other]);
        let (size, pointers) =
            ([left.pattern.size[0], right.pattern.size[1]], left.pattern.pointers()?);
        let [t, p, i] = [T::DTYPE, pointers.dtype(), right.pattern.indices.dtype()].map(cpp_name);
        let kernel = |threads: usize| {
            MERGING.instance("sparse::multiply_lines", &[&t, &p, &i, &threads, &TERMS])
        };
        let terms = compile_ahead(stream, [&kernel(THREADS)], || {
            right.pattern.stretches(left.pattern.indices.all())
        })?;
        if terms.len == 0 || terms.len > MAX_BYTES / (size_of::<T>() + size_of::<i64>()) {
            return Ok(None);
        }
        let Stretches { totals, ends, len } = terms;
        let starts = look_up(&totals, pointers.all() - 1).eval()?;
        let longest = starts.diff(0).max(..).item()? as usize;
        let threads = if longest + SPARE_TERMS <= THREADS * TERMS { THREADS } else { MOST_THREADS };
        let bytes =
            threads * TERMS * (widened(T::DTYPE).size() + right.pattern.indices.dtype().size());
        if longest + SPARE_TERMS > threads * TERMS || bytes > shared_memory(stream)? {
            return Ok(None);
        }
        // Each tile boundary moves back to the start of the line that it falls in.
        let step = threads * TERMS - longest;
        let count = len.div_ceil(step);
        let tiles =
            (starts.searchsorted(iota(stream, count + 1) * step as i64, Side::Right) - 1).eval()?;
        // SAFETY: the tiles cover all terms, so the kernel fills the draft. Each tile fits its
        // block's shared memory, and the terms' positions come from the patterns, whose invariants
        // keep them in range.
        unsafe {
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
            let launch = Launch::new(count, threads).shared_memory(bytes);
            stream.launch(&*kernel(threads).load(stream)?, launch, arguments)?;
            draft.finish(self, size, &starts).map(Some)
        }
    }
}
