//! The elements of given ranks, and partitions around them.

use cuda_safe::{Launch, Result};

use super::rows::{SHORT_ROW, parts};
use crate::compile::cuda_file;
use crate::error::ensure;
use crate::expr::{materialize, methods};
use crate::layout::{AxisSet, axis_of};
use crate::routine::{Pointer, Routines};
use crate::view::View;
use crate::{Array, DType, Expr, Int, Ordered, where_};

const SELECT: Routines = Routines(&[cuda_file!("select.cu"), cuda_file!("keys.cuh")]);

/// For more ranks in a row than this, one sort is quicker than a selection for each.
const FEW_RANKS: usize = 5;
const DIGIT_BITS: usize = 11;
/// The size of `Search` in `select.cu`.
const SEARCH_WORDS: usize = 5 + (2 << DIGIT_BITS);

impl<T: Ordered> Array<T> {
    /// Of a contiguous matrix with at least one column: the elements that sorting each row would put
    /// at `ranks[.., row]`, and those after them, or the last. If `spreads_nan`, a NaN in a row is all
    /// that is found there.
    pub(crate) fn at_ranks(&self, ranks: &Array<i64>, spreads_nan: bool) -> Result<[Expr<T>; 2]> {
        let (stream, rows, length) = (self.stream(), self.shape()[0], self.shape()[1]);
        let searches = ranks.len();
        if length <= SHORT_ROW || searches > FEW_RANKS * rows || searches == 0 {
            let (sorted, row) = (self.sort(1)?, Expr::index(stream, [rows], 0));
            let last = sorted.slice_axis(1, -1)?;
            return Ok([0, 1].map(|next| {
                let found = sorted.at((&row, ranks + next)).bounds(crate::Bounds::Clip).get();
                if spreads_nan { where_(last.isnan(), &last, found) } else { found }
            }));
        }

        let kernel = SELECT.kernel(stream, "select", &[&T::DTYPE.cpp()])?;
        let (ranks, parts) = (ranks.to_contiguous()?, parts(stream, 2, searches, length)?);
        // SAFETY: the last pass writes every element.
        let found = unsafe { Self::uninit(stream, [&[2], ranks.shape()].concat()) }?;
        let meeting = (parts > 1)
            .then(|| View::zeros(stream, DType::U64, &[searches, SEARCH_WORDS]))
            .transpose()?;
        let launches = if parts > 1 { (8 * size_of::<T>()).div_ceil(DIGIT_BITS) } else { 1 };
        let is_done = self.undisturbed(|| {
            (0..launches as u32).try_for_each(|pass| {
                let meeting = Pointer::or_null(meeting.as_ref().map(View::pointer_mut));
                let arguments = (
                    self.pointer(),
                    rows as u32,
                    length,
                    ranks.pointer(),
                    found.pointer_mut()?,
                    spreads_nan,
                    meeting,
                    parts as u32,
                    pass,
                );
                // SAFETY: each search reads one row and one rank, and has its own meeting place and
                // two results.
                unsafe { stream.launch(&kernel, Launch::new(searches * parts, 512), arguments) }
            })
        })?;
        if !is_done {
            return self.copy()?.at_ranks(&ranks, spreads_nan);
        }
        Ok([found.slice_axis(0, 0)?.expr(), found.slice_axis(0, 1)?.expr()])
    }
}

methods! {
    /// A copy in which the element at `kth` along `axis` is the one that sorting would put there,
    /// with none larger before it and none smaller after it.
    ///
    /// # Errors
    /// If there is no such axis or index, or as for [`eval`](Self::eval).
    pub fn partition(&self, kth: impl Int, axis: impl Int) -> Result<Array<T>> where T: Ordered {
        let array = materialize(self)?;
        array.along_axis(array.argpartition(kth, axis)?, axis).trusted().get().eval()
    }

    /// The indices along `axis` that would [`partition`](Self::partition) it.
    ///
    /// # Errors
    /// As for [`partition`](Self::partition).
    pub fn argpartition(&self, kth: impl Int, axis: impl Int) -> Result<Array<i64>> where T: Ordered {
        let array = materialize(self)?;
        array.during("partition", || {
            let axis = axis_of(axis, array.ndim())?;
            let (length, axes) = (array.shape()[axis], AxisSet::only(axis));
            if array.is_empty() {
                return array.argsort(axis);
            }
            let kth = kth.wide();
            ensure!((-(length as i128)..length as i128).contains(&kth), "index {kth} is out of range for size {length}");
            if length <= SHORT_ROW {
                return array.argsort(axis);
            }
            let rows = array.as_rows(axes)?;
            let ranks = Array::full(array.stream(), [rows.shape()[0]], kth.rem_euclid(length as i128) as i64)?;
            let [pivots, _] = rows.at_ranks(&ranks, false)?;
            let pivot = materialize(pivots)?.reshape(axes.reduced_shape(array.shape(), true))?;
            let is_before = array.less(&pivot) | (pivot.isnan() & !array.isnan());
            let is_after = array.greater(&pivot) | (array.isnan() & !pivot.isnan());
            // Sorting one byte takes one pass.
            (is_after.cast::<u8>() + 1 - is_before.cast::<u8>()).argsort(axis)
        })
    }
}
