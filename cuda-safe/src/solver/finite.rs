//! Refusing NaN and infinity, on which the iterative routines might never end.

use std::ffi::c_void;
use std::ptr::null_mut;

use cuda_sys::handles::CUstream;

use super::checks::{SOURCE, name};
use crate::blas::layout::Layout;
use crate::blas::{Matrix, Scalar};
use crate::driver::cu;
use crate::error::{ensure, error};
use crate::{Access, Buffer, Kernel, Result, Stream, vendor};

const BLOCK: u32 = 256;

/// A check that column-major matrices, or their lower triangles, are finite. It runs in the
/// routine's own submission, so that no other thread's write can come between the check and the
/// routine.
pub(super) struct FiniteCheck {
    kernel: Kernel,
    address: u64,
    layout: Layout,
    /// The number of floats in an element: 2 if it is complex, and otherwise 1.
    parts: usize,
    lower_only: bool,
    /// Gets the index of the first matrix that fails.
    first: Buffer<u64>,
}

impl FiniteCheck {
    /// `a` must not be empty.
    pub(super) fn new<T: Scalar>(gpu: &Stream, a: Matrix<'_, T>, lower_only: bool) -> Result<Self> {
        let kernel = match size_of::<T::Real>() {
            4 => vendor::kernel(gpu, SOURCE, "find_non_finite<float>")?,
            _ => vendor::kernel(gpu, SOURCE, "find_non_finite<double>")?,
        };
        let (first, parts) = (gpu.full(1, u64::MAX)?, size_of::<T>() / size_of::<T::Real>());
        Ok(Self { kernel, address: a.address(), layout: a.layout, parts, lower_only, first })
    }

    /// The check's accesses, other than to the matrices.
    pub(super) fn accesses(&self) -> [Access<'_>; 2] {
        [self.kernel.module().access(), self.first.write()]
    }

    /// Runs the check, and waits for its result.
    ///
    /// # Safety
    /// `stream` is that of a submission which names the matrices and the [`accesses`](Self::accesses).
    pub(super) unsafe fn run(&self, stream: CUstream) -> Result<()> {
        fn pointer<T>(argument: &T) -> *mut c_void {
            std::ptr::from_ref(argument).cast_mut().cast()
        }
        let Layout { count, stride, columns, lead, rows, .. } = self.layout;
        let blocks = u32::try_from((count * columns * rows).div_ceil(BLOCK as usize))
            .map_err(|_| error!(InvalidArgument, "{} is too large", self.layout))?;
        let (batch, first) = ([count, stride, columns, lead, rows], self.first.as_raw());
        let mut arguments = [
            pointer(&self.address),
            pointer(&batch),
            pointer(&self.parts),
            pointer(&self.lower_only),
            pointer(&first),
        ];
        let (kernel, arguments, mut index) = (self.kernel.as_raw(), arguments.as_mut_ptr(), 0usize);
        // SAFETY: the kernel takes these arguments, reads the elements of the view, and writes one
        // word. A copy to the stack has ended when it returns.
        unsafe {
            cu!(cuLaunchKernel(
                kernel,
                blocks,
                1,
                1,
                BLOCK,
                1,
                1,
                0,
                stream,
                arguments,
                null_mut()
            ))?;
            cu!(cuMemcpyDtoHAsync_v2((&raw mut index).cast(), first, size_of::<usize>(), stream))?;
            cu!(cuStreamSynchronize(stream))?;
        }
        ensure!(index >= count, InvalidArgument, "{} holds NaN or an infinity", name(index, count));
        Ok(())
    }
}
