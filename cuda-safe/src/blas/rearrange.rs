//! Our own kernels that move a matrix's elements, for the forms that cuBLAS lacks.

use cuda_sys::v12_9::cublas::cublasOperation_t as Op;

use super::handle::{check_operands, named};
use super::layout::Layout;
use super::{GemmElement, Matrix, Scalar};
use crate::error::error;
use crate::{Address, Launch, Reaches, Result, Span, Stream, vendor};

pub(super) const SOURCE: &str = include_str!("kernels.cu");
pub(super) const NO_OP: &[Op] = &[Op::CUBLAS_OP_N];
pub(super) const ANY_OP: &[Op] = &[Op::CUBLAS_OP_N, Op::CUBLAS_OP_T, Op::CUBLAS_OP_C];

impl<'a, T: GemmElement> Matrix<'a, T> {
    /// This matrix in a form that cuBLAS can read with one of the `allowed` operations: either the
    /// matrix itself, or a column-major copy that is kept in `copy`.
    #[inline]
    pub(super) fn usable(
        self,
        gpu: &Stream,
        allowed: &[Op],
        copy: &'a mut Option<Span<T>>,
    ) -> Result<(Self, Op)> {
        let as_it_is =
            |matrix: Self| Some((matrix, matrix.op().filter(|op| allowed.contains(op))?));
        let reordered = || as_it_is(Self { layout: self.layout.reordered()?, ..self });
        match as_it_is(self).or_else(reordered) {
            Some(usable) => Ok(usable),
            None => Ok((self.copied(gpu, copy)?, Op::CUBLAS_OP_N)),
        }
    }

    #[cold]
    fn copied(self, gpu: &Stream, copy: &'a mut Option<Span<T>>) -> Result<Self> {
        let Layout { rows, columns, count, .. } = self.layout;
        let len = (rows * columns).checked_mul(count);
        let len = len.ok_or_else(|| error!(InvalidArgument, "{} is too large", self.layout))?;
        // SAFETY: every element is written here.
        let span = copy.insert(unsafe { gpu.uninit(len) }?.into_span());
        let target = Matrix::column_major(span, rows, columns)?.batch(count, rows * columns)?;
        assign(gpu, Some(self), target)?;
        Ok(target)
    }

    /// The steps to the next matrix, row and column.
    #[inline]
    pub(super) fn all_steps(self) -> [usize; 3] {
        let [down, across] = self.layout.steps();
        [self.layout.stride, down, across]
    }
}

/// Writes `source`, or else the identity, to `target`, which is a writable view of the same shape.
pub(crate) fn assign<T: GemmElement>(
    gpu: &Stream,
    source: Option<Matrix<'_, T>>,
    target: Matrix<'_, T>,
) -> Result<()> {
    let parts = 1 + usize::from(T::IS_COMPLEX);
    // The 16-bit types never come here: `gemm` takes them in every form that they have.
    let name = match size_of::<T>() / parts {
        4 => "assign<float>",
        8 => "assign<double>",
        _ => return Err(error!(Unsupported, "16-bit matrices cannot be rearranged")),
    };
    check_operands(&[source.unwrap_or(target).read_unless(target), target.write()])?;
    if target.layout.is_empty() {
        return Ok(());
    }
    let Layout { count, rows, columns, .. } = target.layout;
    let from = source.unwrap_or(target);
    let arguments = (
        source.map_or(Address::NULL, |source| Address(source.address())),
        from.all_steps(),
        Address(target.address()),
        target.all_steps(),
        [count, rows, columns],
        parts,
        from.conjugated,
        Reaches(from.span.read()),
        Reaches(target.span.write()),
    );
    let kernel = vendor::kernel(gpu, SOURCE, name)?;
    // SAFETY: the kernel keeps to the elements of the two views, which are named.
    unsafe { gpu.launch(&kernel, Launch::over(count * rows * columns), arguments) }
}

/// Sets a matrix, or each of a batch, to ones on the diagonal and zeros elsewhere.
#[doc(alias = "diag", alias = "eye")]
pub fn set_identity<T: Scalar>(gpu: &Stream, a: Matrix<'_, T>) -> Result<()> {
    named("set_identity", || assign(gpu, None, a.output(a.shape())?))
}
