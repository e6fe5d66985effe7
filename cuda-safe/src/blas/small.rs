//! Products so small that our own kernel finishes sooner than cuBLAS can choose one of its kernels.

use super::handle::check_operands;
use super::layout::Layout;
use super::{GemmElement, Matrix};
use crate::{Launch, Reaches, Result, Stream, vendor};

const MAX_TERMS: usize = 64;
const MAX_SUMS: usize = 8192;

/// Whether [`multiply`] should compute the output `c`, where `terms` is the inner dimension `k`. It
/// takes every product with `k = 0`, since cuBLAS does not promise to scale `c` then.
#[inline]
pub(super) fn suits(c: Layout, terms: usize) -> bool {
    terms == 0 || (terms <= MAX_TERMS && c.rows * c.columns * c.count <= MAX_SUMS)
}

/// The caller has checked that the shapes fit, and that `c` is writable.
#[inline]
pub(super) fn multiply<T: GemmElement>(
    gpu: &Stream,
    alpha: T::Factor,
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    beta: T::Factor,
    c: Matrix<'_, T>,
) -> Result<()> {
    check_operands(&[a.read(), b.read(), c.write()])?;
    let Layout { count, rows, columns, .. } = c.layout;
    let view = |m: Matrix<'_, T>| {
        let [matrix, row, column] = m.all_steps();
        [m.address() as usize, matrix, row, column, m.conjugated.into()]
    };
    let arguments = (
        [alpha, beta],
        [a, b, c].map(view),
        [count, rows, columns, a.layout.columns],
        Reaches(a.span.read()),
        Reaches(b.span.read()),
        Reaches(c.span.write()),
    );
    let kernel = vendor::kernel(gpu, include_str!("small.cu"), T::SMALL_PRODUCT)?;
    // SAFETY: the kernel keeps to the elements of the three views, which are named.
    unsafe { gpu.launch(&kernel, Launch::over(count * rows * columns).block(64), arguments) }
}
