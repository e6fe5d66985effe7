//! The raw handles of cuBLAS and cuBLASLt, for the calls that this crate does not wrap.

use cuda_sys::handles::{CUstream, cublasHandle_t, cublasLtHandle_t};
use cuda_sys::v12_9::cublaslt::Api;

use super::handle::{Handle, check};
use crate::handle::Raw;
use crate::{Access, Context, Resource, Result, Stream};

/// [`Stream::submit`] with this stream's cuBLAS handle, for raw calls that read and write `accesses`.
///
/// The handle is set to this stream, has a workspace, and is in the host pointer mode. `enqueue`
/// may change those settings and the math mode, since they are set again for the next call. It must
/// restore any other setting that it changes.
///
/// ```no_run
/// use cuda_safe::sys::v12_9::cublas::Api;
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let x = gpu.upload(&[1.0f32, 2.0])?;
/// cuda_safe::blas::with_handle(&gpu, &[x.write()], |handle| {
///     // SAFETY: the buffer holds two floats, and is named as written.
///     Ok(unsafe { Api::get()?.cublasSscal_v2(handle, 2, &3.0, x.as_raw() as *mut f32, 1) }?.result()?)
/// })?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// As for [`Stream::submit`], or if cuBLAS is missing.
#[doc(alias = "cublasHandle_t", alias = "get_cublas_handle")]
pub fn with_handle<R>(
    gpu: &Stream,
    accesses: &[Access<'_>],
    enqueue: impl FnOnce(cublasHandle_t) -> Result<R>,
) -> Result<R> {
    let handle = Handle::of(gpu)?;
    gpu.submit(&[accesses, &[handle.write()]].concat(), |stream| enqueue(handle.lend(stream)?))
}

/// The arguments of `cublasLtMatmul` other than its operands. They are valid only inside
/// [`with_lt_handle`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LtHandle {
    /// The context's handle.
    pub handle: cublasLtHandle_t,
    /// The stream to enqueue on.
    pub stream: CUstream,
    /// Scratch memory on the device, aligned to 256 bytes.
    pub workspace: *mut std::ffi::c_void,
    /// The size of the workspace.
    pub workspace_bytes: usize,
}

/// [`Stream::submit`] with a cuBLASLt handle and this stream's workspace, for what
/// [`Matmul`](super::Matmul) lacks.
///
/// # Errors
/// As for [`Stream::submit`], or if cuBLAS or cuBLASLt is missing.
#[doc(alias = "cublasLtHandle_t", alias = "cublasLtCreate")]
pub fn with_lt_handle<R>(
    gpu: &Stream,
    accesses: &[Access<'_>],
    enqueue: impl FnOnce(LtHandle) -> Result<R>,
) -> Result<R> {
    // Naming the cuBLAS handle as written gives exclusive use of its workspace too.
    let (blas, lt) = (Handle::of(gpu)?, Lt::of(gpu.context())?);
    let (workspace, workspace_bytes) = (blas.workspace.as_raw() as *mut _, blas.workspace.len());
    gpu.submit(&[accesses, &[blas.write(), lt.read()]].concat(), |stream| {
        enqueue(LtHandle { handle: lt.0.get(), stream, workspace, workspace_bytes })
    })
}

/// A context's cuBLASLt handle, which any number of threads and streams can use at once.
struct Lt(Raw<cublasLtHandle_t>);

impl Lt {
    fn of(context: &Context) -> Result<&Resource<Self>> {
        context.local(|| {
            let (api, mut raw) = (Api::get()?, std::ptr::null_mut());
            // SAFETY: only a local is written.
            let create = || check("cublasLtCreate", unsafe { api.cublasLtCreate(&mut raw) });
            context.with_current(|| context.allocating(0, create))?;
            Ok(Resource::new(context, Self(Raw::new(raw))))
        })
    }
}

impl Drop for Lt {
    fn drop(&mut self) {
        // SAFETY: a resource is dropped after its work has finished, with its context bound.
        let _ = Api::get().map(|api| unsafe { api.cublasLtDestroy(self.0.get()) });
    }
}
