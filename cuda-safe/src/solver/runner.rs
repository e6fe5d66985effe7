//! Running a routine of cuSOLVER over a batch: a handle, workspaces, and a status for each matrix.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use cuda_sys::v12_9::cusolver::{
    Api, cusolverDnHandle_t, cusolverDnParams_t, cusolverStatus_t, gesvdjInfo_t, syevjInfo_t,
};
use cuda_sys::{Library, MissingSymbol};

use super::checks::name;
use super::finite::FiniteCheck;
use crate::blas::handle::{Operand, check_operands};
use crate::blas::spares::{Reusable, Spares};
use crate::blas::{Matrix, Scalar};
use crate::context::Pass;
use crate::driver::cu;
use crate::error::{ensure, error};
use crate::handle::Raw;
use crate::{Access, Buffer, ErrorKind, Result, Stream, vendor};

/// The most matrices for one batched call, whose grid and workspace size are 32-bit.
const BATCH: usize = 1 << 14;

/// As `cublas!`, for cuSOLVER.
macro_rules! cusolver {
    ($function:ident $arguments:tt) => {
        $crate::solver::runner::check(
            stringify!($function),
            cuda_sys::v12_9::cusolver::Api::get()?.$function $arguments,
        )
    };
    ($T:ty: $s:ident $d:ident $c:ident $z:ident $arguments:tt) => {
        match (<$T>::IS_COMPLEX, size_of::<$T>()) {
            (false, 4) => cusolver!($s $arguments),
            (false, _) => cusolver!($d $arguments),
            (true, 8) => cusolver!($c $arguments),
            (true, _) => cusolver!($z $arguments),
        }
    };
}
pub(crate) use cusolver;

/// Runs a routine of the 64-bit interface on each matrix. The routine and the function that sizes
/// its workspaces start with the same arguments, in which `$index` is the index of the matrix.
/// `$last` is an argument that the routine takes after its status.
macro_rules! each_matrix {
    ($runner:expr, $sizes:ident, $routine:ident, |$index:ident| ($($argument:expr),+) $(, $last:expr)?) => {
        $runner.run(
            1,
            |handle, [device, host]| {
                let $index = 0;
                cusolver!($sizes(handle.raw(), handle.params(), $($argument,)+ device, host))
            },
            |handle, call| {
                let ($index, [device, host]) = (call.first, call.workspaces);
                cusolver!($routine(handle.raw(), handle.params(), $($argument,)+ device.0, device.1,
                    host.0, host.1, call.status $(, $last)?))
            },
        )
    };
}
pub(super) use each_matrix;

pub(crate) fn check(call: &str, status: Result<cusolverStatus_t, MissingSymbol>) -> Result<()> {
    use cusolverStatus_t as S;
    let status = status?;
    let kind = match status {
        S::CUSOLVER_STATUS_SUCCESS => return Ok(()),
        S::CUSOLVER_STATUS_ALLOC_FAILED => ErrorKind::OutOfMemory,
        S::CUSOLVER_STATUS_INVALID_VALUE => ErrorKind::InvalidArgument,
        S::CUSOLVER_STATUS_NOT_SUPPORTED | S::CUSOLVER_STATUS_ARCH_MISMATCH => {
            ErrorKind::Unsupported
        }
        _ => ErrorKind::Other,
    };
    Err(vendor::failure(Library::Cusolver, call, status.0, status.name(), kind))
}

/// A cuSOLVER handle and its parameter objects, all at their defaults. Only one runner uses it at a
/// time.
#[derive(Clone, Copy)]
pub(super) struct Handle {
    raw: Raw<cusolverDnHandle_t>,
    params: Raw<cusolverDnParams_t>,
    syevj: Raw<syevjInfo_t>,
    gesvdj: Raw<gesvdjInfo_t>,
}

impl Handle {
    pub(super) fn raw(self) -> cusolverDnHandle_t {
        self.raw.get()
    }

    pub(super) fn params(self) -> cusolverDnParams_t {
        self.params.get()
    }

    pub(super) fn syevj(self) -> syevjInfo_t {
        self.syevj.get()
    }

    pub(super) fn gesvdj(self) -> gesvdjInfo_t {
        self.gesvdj.get()
    }

    fn create() -> Result<Self> {
        let (mut raw, mut params, mut syevj, mut gesvdj) =
            (null_mut(), null_mut(), null_mut(), null_mut());
        // SAFETY: only locals are written.
        unsafe {
            cusolver!(cusolverDnCreate(&mut raw))?;
            cusolver!(cusolverDnCreateParams(&mut params))?;
            cusolver!(cusolverDnCreateSyevjInfo(&mut syevj))?;
            cusolver!(cusolverDnCreateGesvdjInfo(&mut gesvdj))?;
        }
        Ok(Self {
            raw: Raw::new(raw),
            params: Raw::new(params),
            syevj: Raw::new(syevj),
            gesvdj: Raw::new(gesvdj),
        })
    }
}

impl Reusable for Handle {
    unsafe fn destroy(self) {
        let Ok(api) = Api::get() else { return };
        // SAFETY: by this function's contract.
        let _ = unsafe {
            [
                api.cusolverDnDestroyGesvdjInfo(self.gesvdj()),
                api.cusolverDnDestroySyevjInfo(self.syevj()),
                api.cusolverDnDestroyParams(self.params()),
                api.cusolverDnDestroy(self.raw()),
            ]
        };
    }
}

/// What one raw call works on.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) first: usize,
    pub(super) count: c_int,
    /// The address and the size in bytes of each workspace: first the device's, then the host's.
    pub(super) workspaces: [(*mut c_void, usize); 2],
    /// The device address of one status for each of the `count` matrices.
    pub(super) status: *mut c_int,
}

impl Call {
    /// The workspace of a routine of the 32-bit interface, which counts elements of `T`.
    pub(super) fn elements<T>(self) -> (*mut c_void, c_int) {
        (self.workspaces[0].0, (self.workspaces[0].1 / size_of::<T>()) as c_int)
    }
}

/// Runs one routine on checked operands, in one submission.
pub(super) struct Runner<'a> {
    gpu: &'a Stream,
    accesses: Vec<Access<'a>>,
    count: usize,
    finite: Option<FiniteCheck>,
    _no_captures: Pass<'a>,
}

impl<'a> Runner<'a> {
    /// A runner for `count` matrices, whose calls may use only `operands`.
    pub(super) fn new(gpu: &'a Stream, count: usize, operands: &[Operand<'a>]) -> Result<Self> {
        check_operands(operands)?;
        // cuSOLVER may wait for the whole device.
        let no_captures = vendor::exclude_captures(gpu.context(), "a call of cuSOLVER")?;
        let accesses = operands.iter().map(|operand| operand.access).collect();
        Ok(Self { gpu, accesses, count, finite: None, _no_captures: no_captures })
    }

    /// Makes the routine run only if `a` is finite. `a` must be one of the operands, and not empty.
    pub(super) fn refusing_non_finite<T: Scalar>(
        self,
        a: Matrix<'a, T>,
        lower_only: bool,
    ) -> Result<Self> {
        Ok(Self { finite: Some(FiniteCheck::new(self.gpu, a, lower_only)?), ..self })
    }

    /// [`run`](Self::run) for a routine that takes many matrices at once. `elements` gets the
    /// number of matrices, and sizes the workspace in elements of `T`.
    pub(super) fn run_batched<T>(
        &self,
        elements: impl Fn(Handle, &mut c_int, c_int) -> Result<()>,
        routine: impl Fn(Handle, Call) -> Result<()>,
    ) -> Result<Statuses> {
        let most = self.count.min(BATCH);
        self.run(most, in_bytes::<T>(|handle, len| elements(handle, len, most as c_int)), routine)
    }

    /// Gives `routine` all the matrices, `at_once` at a time, with the workspaces that `sizes` asks
    /// for, and waits.
    pub(super) fn run(
        &self,
        at_once: usize,
        sizes: impl FnOnce(Handle, [&mut usize; 2]) -> Result<()>,
        routine: impl Fn(Handle, Call) -> Result<()>,
    ) -> Result<Statuses> {
        let context = self.gpu.context();
        let idle = Spares::<Handle>::of(context)?;
        let spare = idle.take();
        let create = || {
            // Like every other fault in the input, a non-finite number is reported before cuSOLVER
            // is loaded.
            if let Some(finite) = &self.finite {
                let accesses = [&self.accesses[..], &finite.accesses()].concat();
                self.gpu.wait_until_free(&accesses)?;
                // SAFETY: the matrices are among the operands, and its own accesses are named.
                self.gpu.submit(&accesses, |stream| unsafe { finite.run(stream) })?;
            }
            context.with_current(|| context.allocating(0, Handle::create))
        };
        let handle = spare.map_or_else(create, Ok)?;
        let statuses = self.enqueue(handle, at_once, sizes, routine);
        // A handle whose work may not have ended is leaked.
        self.gpu.synchronize()?;
        idle.put(handle);
        let statuses = statuses?.to_vec()?;
        match statuses.iter().find(|status| **status < 0) {
            Some(status) => Err(error!(InvalidArgument, "cuSOLVER refused argument {}", -status)),
            None => Ok(Statuses(statuses)),
        }
    }

    fn enqueue(
        &self,
        handle: Handle,
        at_once: usize,
        sizes: impl FnOnce(Handle, [&mut usize; 2]) -> Result<()>,
        routine: impl Fn(Handle, Call) -> Result<()>,
    ) -> Result<Buffer<c_int>> {
        let (gpu, mut device_bytes, mut host_bytes) = (self.gpu, 0, 0);
        gpu.submit(&self.accesses, |stream| {
            // SAFETY: the handle is ours, and the stream outlives this runner.
            unsafe { cusolver!(cusolverDnSetStream(handle.raw(), stream)) }?;
            sizes(handle, [&mut device_bytes, &mut host_bytes])
        })?;
        // The routine may wait for the GPU with its operands locked. Finish the earlier work first,
        // so that it waits only for its own.
        gpu.synchronize()?;
        // SAFETY: only cuSOLVER sees it, as scratch memory.
        let device = unsafe { gpu.uninit::<u8>(device_bytes.max(1)) }?;
        let (host, statuses) =
            (gpu.context().pinned::<u8>(host_bytes)?, gpu.zeros::<c_int>(self.count)?);
        let workspaces = [(device.as_raw() as _, device_bytes), (host.as_raw() as _, host_bytes)];
        let mut accesses =
            [&self.accesses[..], &[device.write(), host.write(), statuses.write()]].concat();
        accesses.extend(self.finite.iter().flat_map(FiniteCheck::accesses));
        gpu.submit(&accesses, |stream| {
            // SAFETY: the matrices are among the operands, and the check's own accesses are named.
            self.finite.iter().try_for_each(|finite| unsafe { finite.run(stream) })?;
            (0..self.count).step_by(at_once).try_for_each(|first| {
                if first > 0 && host_bytes > 0 {
                    // The next call writes the host's workspace immediately, and not in stream
                    // order.
                    // SAFETY: the stream is alive.
                    unsafe { cu!(cuStreamSynchronize(stream)) }?;
                }
                let status = (statuses.as_raw() as *mut c_int).wrapping_add(first);
                let count = at_once.min(self.count - first) as c_int;
                routine(handle, Call { first, count, workspaces, status })
            })
        })?;
        Ok(statuses)
    }
}

/// Sizes the workspace of a routine of the 32-bit interface, which counts elements of `T`.
pub(super) fn in_bytes<T>(
    elements: impl FnOnce(Handle, &mut c_int) -> Result<()>,
) -> impl FnOnce(Handle, [&mut usize; 2]) -> Result<()> {
    |handle, [device, _]| {
        let mut len = 0;
        elements(handle, &mut len)?;
        ensure!(len >= 0, InvalidArgument, "the workspace is over 2^31 - 1 elements");
        *device = len as usize * size_of::<T>();
        Ok(())
    }
}

/// LAPACK's `info` for each matrix. None is negative.
pub(super) struct Statuses(pub(super) Vec<c_int>);

impl Statuses {
    /// Returns an error for the first matrix that failed. `meaning` turns its status into the end
    /// of the message.
    pub(super) fn check(self, meaning: impl FnOnce(c_int) -> String) -> Result<()> {
        let Some(index) = self.0.iter().position(|&status| status != 0) else { return Ok(()) };
        Err(error!(Numerical, "{} {}", name(index, self.0.len()), meaning(self.0[index])))
    }

    pub(super) fn check_converged(self) -> Result<()> {
        self.check(|status| format!("did not converge (info {status})"))
    }
}
