//! Modules: code that is loaded on a GPU, with its kernels and variables.

mod definitions;
mod image;
mod jit_link;
mod kernel;
mod link;
mod load;
mod names;
mod occupancy;

use std::any::{Any, type_name};
use std::ffi::CString;
use std::fmt;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock};

use bytemuck::Pod;
pub(crate) use image::{Entry, Format, Image, entries_of_ptx};
pub use kernel::{Kernel, KernelAttribute};
pub use link::Linker;
pub(crate) use names::{SIGNATURE, signature_expression};
pub use occupancy::Occupancy;

use self::kernel::Functions;
use crate::context::Core;
use crate::driver::cu;
use crate::driver::sys::{CUmodule, CUresult};
use crate::error::{ensure, error};
use crate::handle::{Handle, IntoRawError, check_sole_holder};
use crate::{Access, Context, ErrorKind, Resource, Result, Span};

/// Code that is loaded on a GPU. Clones refer to the same module. The code is unloaded once the
/// module, its kernels and its variables are dropped, and their work has finished.
///
/// [`compile`](Self::compile) makes a module from CUDA C++, as the [crate's page](crate) shows.
/// [`load`](Self::load) takes code that is already compiled:
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let ptx = ".version 7.0\n.target sm_60\n.address_size 64\n.visible .entry idle() { ret; }";
/// // SAFETY: PTX is text, which the driver checks.
/// let module = unsafe { cuda_safe::Module::load(gpu.context(), ptx)? };
/// assert_eq!(module.kernel("idle")?.name(), "idle");
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "CUmodule", alias = "SourceModule", alias = "RawModule")]
#[doc(alias = "cuModuleUnload")]
pub struct Module(Resource<Loaded>);

struct Loaded {
    handle: Handle<CUmodule>,
    symbols: Symbols,
    /// The kernels of a module that was not compiled here, once the driver has been asked.
    listed: OnceLock<Option<Vec<Entry>>>,
    functions: Mutex<Functions>,
}

/// What is known of a module's contents from compiling it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Symbols {
    /// `None` if only the driver can list the kernels.
    pub(crate) entries: Option<Vec<Entry>>,
    /// C++ expressions, and the symbols that they name.
    pub(crate) instances: Vec<(String, String)>,
    pub(crate) log: String,
}

impl Symbols {
    fn lowered<'a>(&'a self, name: &'a str) -> &'a str {
        let is_named = |expression: &str| names::same(expression.trim_start_matches('&'), name);
        let instance = self.instances.iter().find(|(expression, _)| is_named(expression));
        instance.map_or(name, |(_, symbol)| symbol)
    }

    /// A kernel's declaration as C++ would write it, such as `scale(float*, int)`. It is known if
    /// the symbol is mangled, or if the compiler was asked for the kernel's type.
    pub(crate) fn signature(&self, symbol: &str) -> Option<String> {
        names::signature(symbol).or_else(|| {
            let expression = signature_expression(symbol);
            let (_, answer) = self.instances.iter().find(|(asked, _)| *asked == expression)?;
            Some(format!("{symbol}{}", names::parameter_list(answer)?))
        })
    }
}

fn unload(module: CUmodule) -> Result<()> {
    // SAFETY: a `Handle` calls this once, after the module's record has seen its last use finish.
    unsafe { cu!(cuModuleUnload(module)) }
}

fn symbol_text(name: &str) -> Result<CString> {
    CString::new(name).map_err(|_| error!(InvalidArgument, "the name {name:?} holds a NUL"))
}

impl Module {
    fn new(handle: Handle<CUmodule>, symbols: Symbols) -> Self {
        let (core, (listed, functions)) = (Arc::clone(handle.core()), Default::default());
        Self(Resource::in_core(&core, Loaded { handle, symbols, listed, functions }))
    }

    /// Takes ownership of a module that other code loaded.
    ///
    /// # Safety
    /// `raw` is a live module of `context`, which nothing else will use or unload.
    pub unsafe fn from_raw(context: &Context, raw: CUmodule) -> Self {
        Self::new(Handle::owned(context.core(), raw, unload), Symbols::default())
    }

    /// Uses a module that other code owns. `keep_alive` is dropped after the last use has finished.
    ///
    /// # Safety
    /// `raw` is a module of `context` that lives at least as long as `keep_alive`.
    pub unsafe fn borrow_raw(
        context: &Context,
        raw: CUmodule,
        keep_alive: impl Any + Send + Sync,
    ) -> Self {
        Self::new(Handle::borrowed(context.core(), raw, Box::new(keep_alive)), Symbols::default())
    }

    /// The driver's handle, which is valid while `self` lives.
    pub fn as_raw(&self) -> CUmodule {
        self.0.handle.raw()
    }

    /// Waits for the module's work, and gives up ownership of the module. The caller must unload
    /// it.
    ///
    /// # Errors
    /// If the module is borrowed, or a clone, a kernel, a variable or a graph still holds it. The
    /// error gives the module back.
    pub fn into_raw(self) -> Result<CUmodule, IntoRawError<Self>> {
        let (handle, tracked) = (&self.0.handle, self.0.tracked());
        let idle = check_sole_holder("module", handle.is_owned(), Arc::strong_count(tracked))
            .and_then(|()| tracked.claim_for_host(true).map(drop));
        if let Err(error) = idle {
            return Err(IntoRawError::new(self, error));
        }
        handle.disown();
        Ok(self.as_raw())
    }

    /// The context that the module is loaded in.
    pub fn context(&self) -> Context {
        self.0.context()
    }

    /// The compiler's warnings, if it had any.
    pub fn log(&self) -> &str {
        &self.0.symbols.log
    }

    #[inline]
    pub(crate) fn core(&self) -> &Arc<Core> {
        self.0.handle.core()
    }

    /// A launch's access to the module: a read, or a write once a writable variable was given out.
    #[inline]
    pub(crate) fn access(&self) -> Access<'_> {
        Access::whole(self.0.tracked(), self.0.tracked().is_written_by_launches.load(Relaxed))
    }

    /// A `__device__` variable, as elements of `T`. From now on, every launch from this module
    /// counts as writing the variable, so launches on different streams run one after another. The
    /// same holds for replays of graphs that launch from the module, even those captured earlier.
    ///
    /// A variable in a namespace or a template must have been named with
    /// [`Source::instance`](crate::Source::instance).
    ///
    /// # Errors
    /// If there is no such variable, or it is not a whole number of `T`.
    #[doc(alias = "cuModuleGetGlobal", alias = "get_global")]
    pub fn global<T: Pod>(&self, name: &str) -> Result<Span<T>> {
        let variable = self.variable(name, true)?;
        if !self.0.tracked().is_written_by_launches.swap(true, Relaxed) {
            self.core().modules_with_globals.fetch_add(1, Release);
        }
        Ok(variable)
    }

    /// A `__constant__` variable, or any other that kernels only read, as elements of `T`. A write
    /// to the variable waits for earlier launches, and later launches wait for the write.
    ///
    /// ```
    /// # let gpu = cuda_safe::Stream::on_device(0)?;
    /// let module = cuda_safe::Module::compile(gpu.context(), "__constant__ float weights[3];")?;
    /// gpu.copy_from_host(&[0.25, 0.5, 0.25], &module.constant::<f32>("weights")?)?;
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`global`](Self::global).
    pub fn constant<T: Pod>(&self, name: &str) -> Result<Span<T>> {
        self.variable(name, false)
    }

    fn variable<T: Pod>(&self, name: &str, mutable: bool) -> Result<Span<T>> {
        let symbol = symbol_text(self.0.symbols.lowered(name))?;
        let (mut address, mut bytes) = (0, 0);
        let _bound = self.core().bind()?;
        // SAFETY: the module is alive, the name is a C string, and only locals are written.
        unsafe {
            cu!(cuModuleGetGlobal_v2(&mut address, &mut bytes, self.as_raw(), symbol.as_ptr()))
        }
        .map_err(|error| match error.is(CUresult::CUDA_ERROR_NOT_FOUND) {
            true => {
                let mut message = format!("the module has no variable `{name}`");
                if name.contains([':', '<']) {
                    message += "; one in a namespace or a template needs `Source::instance`";
                }
                error.reworded(ErrorKind::NotFound, message)
            }
            false => error,
        })?;
        ensure!(
            bytes.is_multiple_of(size_of::<T>()),
            InvalidArgument,
            "the variable `{name}` has {bytes} bytes, which is no whole number of {}",
            type_name::<T>()
        );
        // SAFETY: the module's record keeps its variables alive, and bytes need no alignment.
        unsafe { Span::<u8>::variable(Arc::clone(self.0.tracked()), address, bytes, mutable) }
            .cast()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({:?} on {})", self.as_raw(), self.core().device)
    }
}
