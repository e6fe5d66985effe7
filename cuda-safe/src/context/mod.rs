//! Contexts. A context is an address space on a device, and owns everything that is made in it.

mod core;
mod gate;
mod peer;
mod settings;

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use self::core::Ownership;
pub(crate) use self::core::{Bound, Core};
pub(crate) use self::gate::Capturing;
#[cfg(any(feature = "cublas", feature = "cufft", feature = "curand", feature = "nccl"))]
pub(crate) use self::gate::Pass;
pub use self::settings::{CacheConfig, ContextFlags, Limit};
use crate::driver::sys::CUcontext;
use crate::driver::{self, cu, cu_get};
use crate::locals::Locals;
use crate::order::{Rank, lock, lock_as, release, scope};
use crate::{Device, Result};

static PRIMARIES: Mutex<Vec<Context>> = Mutex::new(Vec::new());

/// A CUDA context. Clones refer to the same context.
///
/// You never push or pop a context. Each call *binds* the context that it needs (makes it the
/// thread's current one), and restores the previous context before it returns. Most programs want
/// [`Context::primary`], which [`Stream::on_device`](crate::Stream::on_device) uses.
///
/// ```
/// use cuda_safe::{Context, Device, Stream};
///
/// let context = Context::primary(Device::get(0)?)?;
/// let gpu = Stream::new(&context)?;
/// assert_eq!(gpu.context(), &context);
/// let memory = context.memory_info()?;
/// assert!(memory.free <= memory.total);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "CUcontext", alias = "cuCtxDestroy")]
pub struct Context(Arc<Shared>);

struct Shared {
    locals: Locals,
    core: Arc<Core>,
}

/// A device's memory in bytes, as the driver sees it. Memory that a pool keeps for reuse counts as
/// used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// The bytes that no process has allocated.
    pub free: usize,
    /// The size of the device's memory.
    pub total: usize,
}

impl Context {
    /// The device's primary context, which the CUDA runtime and other libraries share. It is kept
    /// for the life of the process.
    ///
    /// # Errors
    /// If the driver cannot initialise the context.
    #[doc(alias = "cuDevicePrimaryCtxRetain", alias = "retain_primary_context")]
    pub fn primary(device: Device) -> Result<Self> {
        driver::api()?;
        let mut primaries = lock_as(Rank::Primaries, &PRIMARIES);
        if let Some(context) = primaries.iter().find(|context| context.device() == device) {
            return Ok(context.clone());
        }
        // SAFETY: only a local is written.
        let raw = unsafe { cu_get!(cuDevicePrimaryCtxRetain(_, device.as_raw())) }?;
        let context = Self::of(&Core::of(raw, device, Ownership::Primary)?);
        primaries.push(context.clone());
        Ok(context)
    }

    /// Creates a separate context. It is destroyed when its last handle and the last object made in
    /// it have been dropped. That last drop waits for the context's work.
    ///
    /// # Errors
    /// If the flags contradict each other, or the driver cannot create a context.
    #[doc(alias = "cuCtxCreate", alias = "make_context")]
    pub fn new(device: Device, flags: ContextFlags) -> Result<Self> {
        release::collect();
        // SAFETY: only a local is written.
        let raw = unsafe { cu_get!(cuCtxCreate_v2(_, flags.checked()?, device.as_raw())) }?;
        drop(Bound::already_pushed());
        let core = Core::of(raw, device, Ownership::Owned).inspect_err(|_| {
            // SAFETY: the context is new, and nothing has taken ownership of it.
            let _ = unsafe { cu!(cuCtxDestroy_v2(raw)) };
        })?;
        Ok(Self::of(&core))
    }

    /// Takes ownership of a context that other code made with `cuCtxCreate`.
    ///
    /// # Safety
    /// `raw` is a live context, and nothing else will destroy it.
    ///
    /// # Errors
    /// If the driver cannot report the context's device and its limits. You then still own `raw`.
    pub unsafe fn from_raw(raw: CUcontext) -> Result<Self> {
        // SAFETY: by this function's contract.
        unsafe { Self::wrap(raw, Ownership::Owned) }
    }

    /// Uses a context that other code owns. `keep_alive` is dropped after the last use.
    ///
    /// If this library already has a handle to `raw`, the result is a clone of that handle. The
    /// clone needs no second owner, so `keep_alive` is then dropped at once.
    ///
    /// # Safety
    /// `raw` is a context that lives at least as long as `keep_alive`.
    ///
    /// # Errors
    /// If the driver cannot report the context's device and its limits.
    pub unsafe fn borrow_raw(raw: CUcontext, keep_alive: impl Any + Send + Sync) -> Result<Self> {
        // SAFETY: by this function's contract.
        unsafe { Self::wrap(raw, Ownership::Borrowed(Box::new(keep_alive))) }
    }

    /// # Safety
    /// `raw` is a live context, and `ownership` says correctly who destroys it.
    unsafe fn wrap(raw: CUcontext, ownership: Ownership) -> Result<Self> {
        // SAFETY: the context is alive, and only a local is written.
        let device = unsafe {
            let _bound = Bound::new(raw)?;
            cu_get!(cuCtxGetDevice(_))?
        };
        Ok(Self::of(&Core::of(raw, Device::from_raw(device)?, ownership)?))
    }

    /// The public handle of `core`. It shares its locals with any other handle that is still alive.
    pub(crate) fn of(core: &Arc<Core>) -> Self {
        let mut shared = lock(&core.shared);
        Self(shared.upgrade().unwrap_or_else(|| {
            let new = Arc::new(Shared { locals: Locals::default(), core: Arc::clone(core) });
            *shared = Arc::downgrade(&new);
            new
        }))
    }

    #[inline]
    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }

    /// The driver's handle, which is valid while `self` lives.
    pub fn as_raw(&self) -> CUcontext {
        self.0.core.raw()
    }

    /// The GPU that the context is on.
    #[doc(alias = "cuCtxGetDevice")]
    pub fn device(&self) -> Device {
        self.0.core.device
    }

    /// Runs `f` with this context as the thread's current one. Use it for raw calls that enqueue no
    /// work; calls that do enqueue work go through [`Stream::submit`](crate::Stream::submit).
    ///
    /// # Errors
    /// If the context cannot be bound, or `f` fails.
    #[doc(alias = "cuCtxPushCurrent", alias = "push", alias = "set_context")]
    #[doc(alias = "cuCtxPopCurrent")]
    pub fn with_current<R>(&self, f: impl FnOnce() -> Result<R>) -> Result<R> {
        let _bound = self.0.core.bind()?;
        f()
    }

    /// Waits for all work in the context. While another thread is capturing a graph in this
    /// context, it waits only for this library's streams, since `cuCtxSynchronize` would invalidate
    /// the capture.
    ///
    /// # Errors
    /// If earlier work failed, or inside a capture, a submission or a callback.
    #[doc(alias = "cuCtxSynchronize", alias = "cudaDeviceSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        scope::check_may_wait("synchronising a context")?;
        self.0.core.synchronize()?;
        self.0.core.alarms.check(None)
    }

    /// The device's free and total memory.
    ///
    /// # Errors
    /// If the context is lost.
    #[doc(alias = "cuMemGetInfo", alias = "mem_get_info")]
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: only locals are written.
        self.with_current(|| unsafe { cu!(cuMemGetInfo_v2(&mut free, &mut total)) })?;
        Ok(MemoryInfo { free, total })
    }

    /// This context's value of type `T`, which `make` creates on first use. Other crates can keep a
    /// cache of kernels or plans here.
    ///
    /// The value may hold modules, kernels, spans and resources. If it holds a `Context`, `Stream`
    /// or `Buffer`, that is a reference cycle, and the context is never freed.
    ///
    /// # Errors
    /// If `make` fails. Nothing is stored then, and the next call tries again.
    pub fn local<T: Any + Send + Sync>(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        driver::api()?;
        self.0.locals.get_or_make(make)
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        self.as_raw() == other.as_raw()
    }
}

impl Eq for Context {}

impl Hash for Context {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_raw().hash(state);
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({:?} on {})", self.as_raw(), self.device())
    }
}
