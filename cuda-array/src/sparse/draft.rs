//! The entries of a sum or a product, before their zeros are dropped.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::Matrix;
use super::pattern::{Indices, Pattern};
use crate::extend::{Header, cpp_name, header};
use crate::{Array, Number};

static DRAFT: Header = header!("draft.cu" in "kernels");

const THREADS: usize = 256;
/// How many entries a thread takes.
const EACH: usize = 4;

/// Entries sorted by line and index. Of entries at the same position, all but one are 0.
pub(super) struct Draft<T> {
    pub(super) indices: Indices,
    pub(super) values: Array<T>,
}

impl<T: Number> Draft<T> {
    /// # Safety
    /// Every element of both vectors must be written before it is read, with indices below `width`.
    pub(super) unsafe fn uninit(like: &Matrix<T>, len: usize, width: usize) -> Result<Self> {
        // SAFETY: the caller writes every element before reading it.
        unsafe {
            let indices = Indices::uninit(like.stream(), len, width)?;
            Ok(Self { indices, values: Array::uninit(like.stream(), [len])? })
        }
    }

    /// Builds a matrix of the non-zero entries, in the format of `like`.
    ///
    /// # Safety
    /// `starts` is a contiguous vector of where each line begins, and then the number of entries.
    /// The draft was made for the width `size[1]`.
    pub(super) unsafe fn finish(
        self,
        like: &Matrix<T>,
        size: [usize; 2],
        starts: &Array<i64>,
    ) -> Result<Matrix<T>> {
        let (stream, len, t) = (like.stream(), self.values.len(), cpp_name(T::DTYPE));
        let words = len / 32 + 1;
        let kernel = DRAFT.instance("sparse::mark_nonzero", &[&t, &EACH]).load(stream)?;
        // SAFETY: the kernel reads `len` values, and writes every mark and count. Blocks are whole
        // warps.
        let (marks, counts) = unsafe {
            let marks = Array::<u32>::uninit(stream, [words])?;
            let counts = Array::<i32>::uninit(stream, [words])?;
            let launch = Launch::new((32 * words).div_ceil(THREADS * EACH), THREADS);
            let arguments =
                (self.values.pointer(), len, marks.pointer_mut()?, counts.pointer_mut()?);
            stream.launch(&kernel, launch, arguments)?;
            (marks, counts)
        };
        let totals = counts.cumsum(0).eval()?;
        let count = totals.slice_axis(0, -1)?.item()? as usize;
        // SAFETY: the marked entries have the distinct places `0..count`, so the kernel fills the
        // kept vectors. It writes every pointer, and no start is past the marks.
        unsafe {
            let kept = Self::uninit(like, count, size[1])?;
            let pointers = Indices::uninit(stream, size[0] + 1, count)?;
            let [i, p] = [kept.indices.dtype(), pointers.dtype()].map(cpp_name);
            let kernel =
                DRAFT.instance("sparse::keep_marked", &[&t, &i, &p, &EACH]).load(stream)?;
            let arguments = (
                marks.pointer(),
                totals.pointer(),
                self.indices.pointer(),
                self.values.pointer(),
                len,
                starts.pointer(),
                size[0],
                kept.indices.pointer_mut()?,
                kept.values.pointer_mut()?,
                pointers.pointer_mut()?,
            );
            let blocks = len.max(size[0] + 1).div_ceil(THREADS * EACH);
            stream.launch(&kernel, Launch::new(blocks, THREADS), arguments)?;
            let pattern = Pattern::compressed(size, pointers, kept.indices)?;
            Ok(Matrix { pattern, data: kept.values, ..*like })
        }
    }
}
