//! cuSPARSE's handles and descriptors, and the one way to call with them.

use std::ffi::c_void;
use std::ptr::null_mut;

use cuda_sys::v12_9::cusparse::{
    Api, cusparseDnMatDescr_t, cusparseHandle_t, cusparseOrder_t, cusparseStatus_t,
};
use cuda_sys::{Library, MissingSymbol};

use crate::blas::handle::Operand;
use crate::blas::spares::{Reusable, Spares};
use crate::blas::{Matrix, Scalar};
use crate::error::ensure;
use crate::handle::Raw;
use crate::{ErrorKind, Graph, Resource, Result, Stream, vendor};

/// As `cublas!`, for cuSPARSE.
macro_rules! cusparse {
    ($function:ident $arguments:tt) => {
        $crate::sparse::handle::check(
            stringify!($function),
            cuda_sys::v12_9::cusparse::Api::get()?.$function $arguments,
        )
    };
}
pub(super) use cusparse;

pub(super) fn check(call: &str, status: Result<cusparseStatus_t, MissingSymbol>) -> Result<()> {
    use cusparseStatus_t as S;
    let status = status?;
    let kind = match status {
        S::CUSPARSE_STATUS_SUCCESS => return Ok(()),
        S::CUSPARSE_STATUS_ALLOC_FAILED => ErrorKind::OutOfMemory,
        S::CUSPARSE_STATUS_INVALID_VALUE => ErrorKind::InvalidArgument,
        S::CUSPARSE_STATUS_NOT_SUPPORTED
        | S::CUSPARSE_STATUS_ARCH_MISMATCH
        | S::CUSPARSE_STATUS_INSUFFICIENT_RESOURCES => ErrorKind::Unsupported,
        _ => ErrorKind::Other,
    };
    Err(vendor::failure(Library::Cusparse, call, status.0, status.name(), kind))
}

/// One of the library's objects, which lives only during one of our functions.
pub(super) struct Descriptor<P: Copy> {
    pub(super) raw: P,
    destroy: fn(P) -> Result<()>,
}

impl<P: Copy> Descriptor<P> {
    pub(super) fn new(raw: P, destroy: fn(P) -> Result<()>) -> Self {
        Self { raw, destroy }
    }
}

impl<P: Copy> Drop for Descriptor<P> {
    fn drop(&mut self) {
        let _ = (self.destroy)(self.raw);
    }
}

/// Checks that the dense input has `rows` rows, and that the output has `result_rows` rows and as
/// many columns as the input.
pub(super) fn check_dense<T: Scalar>(
    [result_rows, rows]: [usize; 2],
    input: Matrix<'_, T>,
    output: Matrix<'_, T>,
) -> Result<()> {
    let (layout, [own, columns]) = (input.layout, input.shape());
    ensure!(own == rows, InvalidArgument, "{layout} must have {rows} rows");
    ensure!(!input.conjugated, InvalidArgument, "{layout} cannot be conjugated");
    for layout in [layout, output.output([result_rows, columns])?.layout] {
        ensure!(layout.count == 1, InvalidArgument, "{layout} must be a single matrix");
    }
    Ok(())
}

pub(super) fn describe<T: Scalar>(
    matrix: Matrix<'_, T>,
) -> Result<Descriptor<cusparseDnMatDescr_t>> {
    let order = match matrix.layout.row_major {
        true => cusparseOrder_t::CUSPARSE_ORDER_ROW,
        false => cusparseOrder_t::CUSPARSE_ORDER_COL,
    };
    let (mut raw, [rows, columns], values) = (null_mut(), matrix.sizes(), matrix.address() as _);
    // SAFETY: the call only stores the address, and writes a local.
    unsafe {
        cusparse!(cusparseCreateDnMat(
            &mut raw,
            rows,
            columns,
            matrix.lead(),
            values,
            T::DATA,
            order
        ))?;
        Ok(Descriptor::new(raw, |raw| cusparse!(cusparseDestroyDnMat(raw))))
    }
}

/// A stream's handle.
struct Handle {
    raw: Raw<cusparseHandle_t>,
    spares: Resource<Spares<Raw<cusparseHandle_t>>>,
}

impl Handle {
    #[cold]
    fn new(gpu: &Stream) -> Result<Resource<Self>> {
        let context = gpu.context();
        let spares = Spares::of(context)?.clone();
        let create = || {
            let mut raw = null_mut();
            // SAFETY: only a local is written.
            unsafe { cusparse!(cusparseCreate(&mut raw)) }.map(|()| Raw::new(raw))
        };
        let spare = spares.take();
        let raw =
            spare.map_or_else(|| context.with_current(|| context.allocating(0, create)), Ok)?;
        Ok(Resource::new(context, Self { raw, spares }))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.spares.put(self.raw);
    }
}

impl Reusable for Raw<cusparseHandle_t> {
    unsafe fn destroy(self) {
        // SAFETY: by this function's contract.
        let _ = Api::get().map(|api| unsafe { api.cusparseDestroy(self.get()) });
    }
}

/// Submits `call` with a workspace of as many bytes as `size` asks for. Both use only `operands`,
/// which have been checked.
pub(super) fn submit(
    gpu: &Stream,
    operands: &[Operand<'_>],
    size: impl FnOnce(cusparseHandle_t, &mut usize) -> Result<()>,
    call: impl FnOnce(cusparseHandle_t, *mut c_void) -> Result<()>,
) -> Result<()> {
    let handle = gpu.cached(|| Graph::outside_capture(|| Handle::new(gpu)))?;
    let mut accesses: Vec<_> = operands.iter().map(|operand| operand.access).collect();
    accesses.push(handle.write());
    let raw = handle.raw.get();
    // SAFETY: the handle is alive, and named as written wherever this is called.
    let bind = |stream| unsafe { cusparse!(cusparseSetStream(raw, stream)) };
    let mut bytes = 0;
    gpu.submit(&accesses, |stream| bind(stream).and_then(|()| size(raw, &mut bytes)))?;
    // SAFETY: only cuSPARSE sees it, as scratch memory.
    let workspace = unsafe { gpu.uninit::<u8>(bytes.max(1)) }?;
    accesses.push(workspace.write());
    gpu.submit(&accesses, |stream| bind(stream).and_then(|()| call(raw, workspace.as_raw() as _)))
}
