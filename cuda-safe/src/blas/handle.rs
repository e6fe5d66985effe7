//! Each stream's cuBLAS handle, and the one way to call with it.

use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use cuda_sys::handles::CUstream;
use cuda_sys::v12_9::cublas::{
    Api, cublasHandle_t, cublasMath_t, cublasPointerMode_t, cublasStatus_t,
};
use cuda_sys::{Library, MissingSymbol};
use smallvec::SmallVec;

use super::layout::{Footprint, Layout};
use super::spares::{Reusable, Spares};
use crate::error::ensure;
use crate::handle::Raw;
use crate::order::{Rank, lock_as};
use crate::{Access, ErrorKind, Graph, Resource, Result, Span, Stream, vendor};

/// Calls a cuBLAS function, inside the caller's `unsafe` block, and checks its status. Given a
/// type and four functions, it calls the one for `f32`, `f64` or the complex type of either.
macro_rules! cublas {
    ($function:ident $arguments:tt) => {
        $crate::blas::handle::check(
            stringify!($function),
            cuda_sys::v12_9::cublas::Api::get()?.$function $arguments,
        )
    };
    ($T:ty: $s:ident $d:ident $c:ident $z:ident $arguments:tt) => {
        match (<$T>::IS_COMPLEX, size_of::<$T>()) {
            (false, 4) => cublas!($s $arguments),
            (false, _) => cublas!($d $arguments),
            (true, 8) => cublas!($c $arguments),
            (true, _) => cublas!($z $arguments),
        }
    };
}
pub(super) use cublas;

#[inline]
pub(super) fn check(call: &str, status: Result<cublasStatus_t, MissingSymbol>) -> Result<()> {
    use cublasStatus_t as S;
    let status = status?;
    let kind = match status {
        S::CUBLAS_STATUS_SUCCESS => return Ok(()),
        S::CUBLAS_STATUS_ALLOC_FAILED => ErrorKind::OutOfMemory,
        S::CUBLAS_STATUS_INVALID_VALUE => ErrorKind::InvalidArgument,
        S::CUBLAS_STATUS_NOT_SUPPORTED | S::CUBLAS_STATUS_ARCH_MISMATCH => ErrorKind::Unsupported,
        _ => ErrorKind::Other,
    };
    Err(vendor::failure(Library::Cublas, call, status.0, status.name(), kind))
}

/// Puts the function's name before its errors.
#[inline]
pub(crate) fn named<R>(name: &str, function: impl FnOnce() -> Result<R>) -> Result<R> {
    function().map_err(|error| error.during(name))
}

/// A view as one call uses it.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub(crate) access: Access<'a>,
    layout: Layout,
    footprint: Footprint,
    element: usize,
    written: bool,
}

impl<'a> Operand<'a> {
    #[inline]
    pub(super) fn new<T: Pod>(span: &'a Span<T>, layout: Layout, written: bool) -> Self {
        let access = if written { span.write() } else { span.read() };
        Self::at(access, span.as_raw(), layout, size_of::<T>(), written)
    }

    /// A view of the span at `address`, whose elements have `element` bytes.
    #[inline]
    pub(super) fn at(
        access: Access<'a>,
        address: u64,
        layout: Layout,
        element: usize,
        written: bool,
    ) -> Self {
        let footprint = layout.footprint(address as usize, element);
        Self { access, layout, footprint, element, written }
    }

    pub(crate) fn whole<T: Pod>(span: &'a Span<T>, written: bool) -> Self {
        Self::new(span, Layout::packed(span.len(), 1, true), written)
    }
}

/// Refuses a misaligned operand, and an output that overlaps another operand.
#[inline]
pub(crate) fn check_operands(operands: &[Operand<'_>]) -> Result<()> {
    for (index, a) in operands.iter().enumerate() {
        let start = a.footprint.start;
        ensure!(
            start & (a.element - 1) == 0,
            InvalidArgument,
            "{} at {start:#x} is not aligned to the {} bytes of an element",
            a.layout,
            a.element
        );
        for b in operands[..index].iter().filter(|b| a.written || b.written) {
            ensure!(
                !a.footprint.may_overlap(b.footprint),
                InvalidArgument,
                "an output overlaps another operand: {} at {start:#x} and {} at {:#x}",
                a.layout,
                b.layout,
                b.footprint.start
            );
        }
    }
    Ok(())
}

/// Submits `call` in the host pointer mode, for scalar factors that are on the host.
#[inline]
pub(super) fn submit(
    gpu: &Stream,
    operands: &[Operand<'_>],
    mut call: impl FnMut(cublasHandle_t) -> Result<()>,
) -> Result<()> {
    submit_in(gpu, cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST, operands, &mut call)
}

/// Submits `call` in the device pointer mode, for a scalar factor or result that is among
/// `operands`.
pub(super) fn submit_on_device(
    gpu: &Stream,
    operands: &[Operand<'_>],
    mut call: impl FnMut(cublasHandle_t) -> Result<()>,
) -> Result<()> {
    submit_in(gpu, cublasPointerMode_t::CUBLAS_POINTER_MODE_DEVICE, operands, &mut call)
}

fn submit_in(
    gpu: &Stream,
    mode: cublasPointerMode_t,
    operands: &[Operand<'_>],
    call: &mut dyn FnMut(cublasHandle_t) -> Result<()>,
) -> Result<()> {
    check_operands(operands)?;
    let handle = Handle::of(gpu)?;
    let mut accesses = SmallVec::<[Access<'_>; 6]>::new();
    accesses.push(handle.write());
    accesses.extend(operands.iter().map(|operand| operand.access));
    gpu.submit(&accesses, |stream| {
        let mut settings = lock_as(Rank::Vendor, &handle.settings);
        handle.prepare(&mut settings, stream, mode)?;
        call(handle.raw.get()).map_err(|error| {
            let shapes: Vec<_> = operands.iter().map(|each| each.layout.to_string()).collect();
            error.during(format_args!("with {}", shapes.join(", ")))
        })
    })
}

/// A stream's cuBLAS handle. It has a workspace of its own, so results do not depend on what other
/// streams do.
pub(super) struct Handle {
    raw: Raw<cublasHandle_t>,
    /// Used only by work that names the handle, and so freed after that work.
    pub(super) workspace: Span<u8>,
    settings: Mutex<Settings>,
    spares: Resource<Spares<Raw<cublasHandle_t>>>,
}

/// The handle's current settings, cached because setting them again costs time.
#[derive(Default)]
struct Settings {
    stream: Option<Raw<CUstream>>,
    mode: Option<cublasPointerMode_t>,
}

impl Handle {
    #[inline]
    pub(super) fn of(gpu: &Stream) -> Result<Arc<Resource<Self>>> {
        gpu.cached(|| Graph::outside_capture(|| Self::new(gpu)))
    }

    #[cold]
    fn new(gpu: &Stream) -> Result<Resource<Self>> {
        Api::get()?;
        let context = gpu.context();
        let spares = Spares::of(context)?.clone();
        // The sizes that NVIDIA recommends.
        let bytes =
            if gpu.device().compute_capability()?.major() >= 9 { 32 << 20 } else { 4 << 20 };
        // SAFETY: only cuBLAS sees it, as scratch memory.
        let workspace = unsafe { gpu.uninit(bytes) }?.into_span();
        let spare = spares.take();
        let raw = match spare {
            Some(raw) => raw,
            None => context.with_current(|| context.allocating(0, create))?,
        };
        let handle =
            Resource::new(context, Self { raw, workspace, settings: Mutex::default(), spares });
        // Naming both puts every use of the handle, on any stream, after the allocation.
        gpu.submit(&[handle.write(), handle.workspace.write()], |_| Ok(()))?;
        Ok(handle)
    }

    /// The raw handle, set up for a user's calls on `stream`. The user may change its settings, so
    /// the cached ones are forgotten. The caller's submission must name the handle as written.
    pub(super) fn lend(&self, stream: CUstream) -> Result<cublasHandle_t> {
        let mut settings = lock_as(Rank::Vendor, &self.settings);
        self.prepare(&mut settings, stream, cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST)?;
        *settings = Settings::default();
        Ok(self.raw.get())
    }

    #[inline]
    fn prepare(
        &self,
        settings: &mut Settings,
        stream: CUstream,
        mode: cublasPointerMode_t,
    ) -> Result<()> {
        let raw = self.raw.get();
        if settings.stream != Some(Raw::new(stream)) {
            settings.stream = None;
            let (workspace, bytes) = (self.workspace.as_raw() as *mut _, self.workspace.len());
            let full_sums = cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
            // SAFETY: both handles are alive, and so is the workspace. (Setting the stream resets
            // the workspace, so it is set last.)
            unsafe {
                cublas!(cublasSetMathMode(raw, full_sums))?;
                cublas!(cublasSetStream_v2(raw, stream))?;
                cublas!(cublasSetWorkspace_v2(raw, workspace, bytes))?;
            }
            settings.stream = Some(Raw::new(stream));
        }
        if settings.mode != Some(mode) {
            // SAFETY: the handle is alive.
            unsafe { cublas!(cublasSetPointerMode_v2(raw, mode)) }?;
            settings.mode = Some(mode);
        }
        Ok(())
    }
}

fn create() -> Result<Raw<cublasHandle_t>> {
    let mut raw = std::ptr::null_mut();
    // SAFETY: only a local is written.
    unsafe { cublas!(cublasCreate_v2(&mut raw)) }?;
    Ok(Raw::new(raw))
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.spares.put(self.raw);
    }
}

impl Reusable for Raw<cublasHandle_t> {
    unsafe fn destroy(self) {
        // SAFETY: by this function's contract.
        let _ = Api::get().map(|api| unsafe { api.cublasDestroy_v2(self.get()) });
    }
}
