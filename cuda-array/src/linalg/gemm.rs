//! Arrays as cuBLAS's matrices.

use cuda_safe::blas::{self, GemmElement, Matrix};
use cuda_safe::{Result, Span};

use super::matmul::three;
use crate::{Array, Complex, DType, Element, bf16, f16};

type Gemm<T> = fn(&Array<T>, &Array<T>, &Array<T>) -> Result<()>;

/// A function that writes the product of its first two arrays to the third, if cuBLAS supports `T`.
#[inline]
pub(super) fn for_type<T: Element>() -> Option<Gemm<T>> {
    Some(match T::DTYPE {
        DType::F16 => gemm::<T, f16>,
        DType::BF16 => gemm::<T, bf16>,
        DType::F32 => gemm::<T, f32>,
        DType::F64 => gemm::<T, f64>,
        DType::C64 => gemm::<T, Complex<f32>>,
        DType::C128 => gemm::<T, Complex<f64>>,
        _ => return None,
    })
}

/// `Same` must be the same type as `T`. It only adds the bound that cuBLAS needs.
fn gemm<T: Element, Same>(a: &Array<T>, b: &Array<T>, c: &Array<T>) -> Result<()>
where
    Same: GemmElement<Factor: Element>,
{
    let [one, zero] = [1.0, 0.0].map(Element::nearest);
    let operand = |x| Strided::<Same>::of(x, c);
    let (a, b, gpu) = (operand(a)?, operand(b)?, c.stream());
    let c = Strided::<Same>::as_it_lies(c)?;
    blas::gemm(gpu, one, a.matrix()?, b.matrix()?, zero, c.matrix()?)
}

/// Whether cuBLAS can write `c` in place. That needs positive strides, contiguous rows or columns,
/// and matrices that do not interleave.
pub(super) fn can_write<T: Element>(c: &Array<T>) -> bool {
    let ([count, rows, columns], [stride, down, across]) =
        (three(c.shape(), 1), three(c.strides(), 0));
    let lines = |[len, lines]: [usize; 2], step: isize, lead: isize| {
        let lead = if lines == 1 { len as isize } else { lead };
        (len == 1 || step == 1)
            && lead >= len as isize
            && (count == 1 || stride >= lead * (lines as isize - 1) + len as isize)
    };
    c.as_raw().is_multiple_of(size_of::<T>() as u64)
        && (lines([columns, rows], across, down) || lines([rows, columns], down, across))
}

/// A batch of matrices in a layout that cuBLAS takes.
struct Strided<T> {
    span: Span<T>,
    shape: [usize; 3],
    steps: [usize; 3],
}

impl<T: GemmElement> Strided<T> {
    /// The memory of `x` with the magnitudes of its strides. That equals `x` only if no axis longer
    /// than 1 has a negative stride.
    fn as_it_lies<U: Element>(x: &Array<U>) -> Result<Self> {
        let steps = three(x.strides(), 0).map(isize::unsigned_abs);
        Ok(Self { span: x.parts().1.span()?.cast()?, shape: three(x.shape(), 1), steps })
    }

    /// `x` itself if cuBLAS can read it, and otherwise a copy made on the stream of `result`.
    fn of<U: Element>(x: &Array<U>, result: &Array<U>) -> Result<Self> {
        let own @ Self { shape, steps, .. } = Self::as_it_lies(x)?;
        // If the first element has the lowest address, no axis longer than 1 has a negative stride.
        if own.span.as_raw() == x.as_raw()
            && x.as_raw().is_multiple_of(size_of::<T>() as u64)
            && own.matrix().is_ok()
        {
            return Ok(own);
        }
        let is_repeated = shape[0] > 1 && steps[0] == 0;
        let distinct = if is_repeated { x.slice_axis(0, 0)? } else { x.view() };
        let span = distinct.on(result.stream())?.copy()?.span()?.cast()?;
        Ok(Self {
            span,
            shape,
            steps: [usize::from(!is_repeated) * shape[1] * shape[2], shape[2], 1],
        })
    }

    fn matrix(&self) -> Result<Matrix<'_, T>> {
        let ([count, shape @ ..], [stride, steps @ ..]) = (self.shape, self.steps);
        Matrix::strided(&self.span, shape, steps)?.batch(count, stride)
    }
}
