//! Aligning operands as cuSPARSE assumes.
//!
//! cuSPARSE's kernels move 16 bytes at a time from the start of an array, whatever the element
//! type. Some versions do not check the array's alignment first, and then fault or give wrong
//! values.

use super::Csr;
use crate::blas::rearrange::assign;
use crate::blas::{Matrix, Scalar};
use crate::{Result, Span, Stream};

pub(super) fn is_aligned(address: u64) -> bool {
    address.is_multiple_of(16)
}

/// Runs `call` on the operands, with a temporary copy in place of each that is not aligned. The
/// operands have been checked.
pub(super) fn with_aligned<T: Scalar>(
    gpu: &Stream,
    a: &Csr<T>,
    [input, output]: [Matrix<'_, T>; 2],
    call: impl FnOnce(&Csr<T>, Matrix<'_, T>, Matrix<'_, T>) -> Result<()>,
) -> Result<()> {
    let (mut input_copy, mut output_copy) = (None, None);
    let source = aligned(gpu, input, &mut input_copy)?;
    let target = aligned(gpu, output, &mut output_copy)?;
    call(&*a.aligned(gpu)?, source, target)?;
    if is_aligned(output.address()) { Ok(()) } else { assign(gpu, Some(target), output) }
}

/// `matrix`, or a packed copy in the same order that is kept in `copy`.
fn aligned<'a, T: Scalar>(
    gpu: &Stream,
    matrix: Matrix<'a, T>,
    copy: &'a mut Option<Span<T>>,
) -> Result<Matrix<'a, T>> {
    if is_aligned(matrix.address()) {
        return Ok(matrix);
    }
    let [rows, columns] = matrix.shape();
    // SAFETY: every element is written here.
    let span = copy.insert(unsafe { gpu.uninit(rows * columns) }?.into_span());
    let view = if matrix.layout.row_major { Matrix::row_major } else { Matrix::column_major };
    let packed = view(span, rows, columns)?;
    assign(gpu, Some(matrix), packed).map(|()| packed)
}
