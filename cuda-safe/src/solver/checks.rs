//! What every function checks of its operands.

use bytemuck::Pod;

use crate::blas::handle::Operand;
use crate::blas::layout::Layout;
use crate::blas::{Matrix, Scalar};
use crate::error::{ensure, error};
use crate::{Result, Span};

pub(super) const SOURCE: &str = include_str!("kernels.cu");

/// The same view, if it is `count` column-major matrices of `shape` that can be written.
pub(super) fn output<T: Scalar>(
    a: Matrix<'_, T>,
    shape: [usize; 2],
    count: usize,
) -> Result<Matrix<'_, T>> {
    input(a.output(shape)?, count)
}

/// The same view, if it is `count` column-major matrices.
pub(super) fn input<T: Scalar>(a: Matrix<'_, T>, count: usize) -> Result<Matrix<'_, T>> {
    ensure!(!a.conjugated, InvalidArgument, "{} cannot be conjugated", a.layout);
    Ok(Matrix { layout: column_major(a.layout, count)?, ..a })
}

fn column_major(layout: Layout, count: usize) -> Result<Layout> {
    ensure!(layout.count == count, InvalidArgument, "{layout} must be {count} matrices");
    // Some routines behind the 64-bit interface still limit each axis to 32 bits.
    let longest = layout.rows.max(layout.columns).max(layout.lead);
    ensure!(longest <= i32::MAX as usize, InvalidArgument, "{layout} has an axis over 2^31 - 1");
    let ordered = if layout.row_major { layout.reordered() } else { Some(layout) };
    ordered.ok_or_else(|| error!(InvalidArgument, "{layout} must be in column-major order"))
}

/// For the routines that have no 64-bit form.
pub(super) fn check_fits_32_bits(layout: Layout) -> Result<()> {
    let fits = layout.lead.saturating_mul(layout.columns) <= i32::MAX as usize;
    ensure!(fits, InvalidArgument, "{layout} is over the 2^31 - 1 elements that this call takes");
    Ok(())
}

/// Whether there are no gaps within or between column-major matrices.
pub(super) fn is_packed(Layout { rows, columns, lead, count, stride, .. }: Layout) -> bool {
    lead == rows && (count == 1 || stride == rows * columns)
}

/// For the Jacobi routines, which have no argument for the stride.
pub(super) fn check_small_and_packed(layout: Layout) -> Result<()> {
    let (most, Layout { rows, columns, .. }) = (super::MAX_JACOBI_SIDE, layout);
    ensure!(rows.max(columns) <= most, InvalidArgument, "{layout} is larger than {most}x{most}");
    ensure!(is_packed(layout) || layout.is_empty(), InvalidArgument, "{layout} must have no gaps");
    Ok(())
}

/// A span with `each` elements for every matrix of a batch.
#[derive(Clone, Copy)]
pub(super) struct List<'a> {
    pub(super) operand: Operand<'a>,
    address: usize,
    each_bytes: usize,
}

impl<'a> List<'a> {
    pub(super) fn new<T: Pod>(
        what: &str,
        span: &'a Span<T>,
        [count, each]: [usize; 2],
        written: bool,
    ) -> Result<Self> {
        let len = span.len();
        let fits = count.checked_mul(each) == Some(len);
        ensure!(fits, InvalidArgument, "there must be {count} x {each} {what}, not {len}");
        let (address, each_bytes) = (span.as_raw() as usize, each * size_of::<T>());
        Ok(Self { operand: Operand::whole(span, written), address, each_bytes })
    }

    /// The address of the elements that belong to matrix `index`.
    pub(super) fn at<U>(self, index: usize) -> *mut U {
        (self.address + index * self.each_bytes) as *mut U
    }
}

impl<T: Scalar> Matrix<'_, T> {
    /// Where one matrix of the batch starts.
    pub(super) fn at<U>(self, index: usize) -> *mut U {
        (self.address() as usize + index * self.layout.stride * size_of::<T>()) as *mut U
    }
}

/// Names a matrix in an error.
pub(super) fn name(index: usize, count: usize) -> String {
    if count == 1 { "the matrix".into() } else { format!("matrix {index} of {count}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vendor::positions;

    #[test]
    fn cusolver_is_told_of_the_very_elements_of_a_view() {
        let mut random = fastrand::Rng::with_seed(9);
        let (mut accepted, mut packed) = (0, 0);
        for _ in 0..20_000 {
            let [shape, steps] = [5, 7].map(|end| [random.usize(1..end), random.usize(1..end)]);
            let (count, stride) = (random.usize(1..4), random.usize(0..12));
            let Ok(view) = Layout::strided(shape, steps) else { continue };
            let Ok(told) = column_major(view.batched(count, stride), count) else { continue };
            let asked = positions(&[(count, stride), (shape[1], steps[1]), (shape[0], steps[0])]);
            let axes = [(told.count, told.stride), (told.columns, told.lead), (told.rows, 1)];
            assert_eq!(positions(&axes), asked);
            accepted += 1;
            if check_small_and_packed(told).is_ok() {
                assert!(asked.iter().copied().eq(0..asked.len()), "{told:?}");
                packed += usize::from(count > 1);
            }
        }
        assert!(accepted > 1000 && packed > 20);
    }
}
