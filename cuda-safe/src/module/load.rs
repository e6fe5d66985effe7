//! The ways to get a module.

use std::ffi::c_void;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::image::Image;
use super::{Symbols, unload};
use crate::driver::sys::{CUjit_option, CUresult};
use crate::driver::{self, cu_get};
use crate::handle::Handle;
use crate::order::release;
use crate::{Binary, Context, Error, Module, Result, Source, Target};

impl Module {
    /// Compiles CUDA C++ for the context's GPU, or finds it in the disk cache, and loads it.
    /// `source` is text, or a [`Source`] with options.
    ///
    /// # Errors
    /// If there is no NVRTC that knows this GPU, or the source does not compile: the message then
    /// holds the compiler's log.
    #[doc(alias = "SourceModule", alias = "RawKernel", alias = "nvrtcCompileProgram")]
    pub fn compile(context: &Context, source: impl Into<Source>) -> Result<Self> {
        let source = source.into();
        Self::for_best_target(context, |target| {
            Self::from_binary(context, &source.compile(target)?)
        })
    }

    /// Calls `make` for machine code, and again for PTX if the driver refuses the machine code.
    pub(super) fn for_best_target(
        context: &Context,
        make: impl Fn(Target) -> Result<Self>,
    ) -> Result<Self> {
        let (architecture, wants_ptx) =
            (context.device().compute_capability()?, &context.core().wants_ptx);
        if !wants_ptx.load(Relaxed) {
            match make(Target::Native(architecture)) {
                Err(error) if error.is(CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU) => {}
                result => return result,
            }
        }
        make(Target::Ptx(architecture)).inspect(|_| wants_ptx.store(true, Relaxed))
    }

    /// Loads what [`Source::compile`] made.
    ///
    /// # Errors
    /// If the binary is for another architecture, or too new for the driver.
    pub fn from_binary(context: &Context, binary: &Binary) -> Result<Self> {
        let image = binary.image()?;
        // SAFETY: the image is the compiler's own output.
        unsafe { Self::load_image(context, &image, binary.symbols().clone()) }
    }

    /// Loads PTX, a cubin or a fatbin that was compiled elsewhere.
    ///
    /// # Safety
    /// The driver trusts the offsets inside the image, so a cubin or fatbin must be a compiler's
    /// output. An image that is merely truncated is safely refused.
    ///
    /// # Errors
    /// If the bytes are in none of the three formats, are for another architecture, or do not
    /// assemble. In the last case the message holds the driver's log.
    #[doc(alias = "cuModuleLoadData", alias = "module_from_buffer")]
    #[doc(alias = "cuModuleLoadDataEx")]
    pub unsafe fn load(context: &Context, image: impl AsRef<[u8]>) -> Result<Self> {
        let image = Image::new(image.as_ref())?;
        let symbols = Symbols { entries: image.entries(), ..Symbols::default() };
        // SAFETY: by this function's contract.
        unsafe { Self::load_image(context, &image, symbols) }
    }

    /// [`load`](Self::load) from a file.
    ///
    /// # Safety
    /// As for `load`.
    ///
    /// # Errors
    /// As for `load`, or if the file cannot be read.
    #[doc(alias = "cuModuleLoad", alias = "module_from_file")]
    pub unsafe fn load_file(context: &Context, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|error| Error::io(path.display(), error))?;
        // SAFETY: by this function's contract.
        unsafe { Self::load(context, bytes) }.map_err(|error| error.during(path.display()))
    }

    /// # Safety
    /// As for [`load`](Self::load).
    pub(super) unsafe fn load_image(
        context: &Context,
        image: &Image,
        symbols: Symbols,
    ) -> Result<Self> {
        release::collect();
        let (_bound, mut log) = (context.core().bind()?, JitLog::new());
        let loaded = context.allocating(image.len(), || {
            let (count, options, values) = log.options();
            // SAFETY: by this function's contract, and the options are those of a live log.
            unsafe { cu_get!(cuModuleLoadDataEx(_, image.as_ptr(), count, options, values)) }
        });
        let raw = loaded.map_err(|error| log.add_to(error))?;
        Ok(Self::new(Handle::owned(context.core(), raw, unload), symbols))
    }
}

/// The buffer for the error log of the driver's assembler and linker.
pub(super) struct JitLog {
    text: Vec<u8>,
    options: [CUjit_option; 2],
    values: [*mut c_void; 2],
}

impl JitLog {
    pub(super) fn new() -> Self {
        let options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        Self { text: vec![0; 16 << 10], options, values: [std::ptr::null_mut(); 2] }
    }

    /// The count, the options and their values, which are valid until `self` moves.
    pub(super) fn options(&mut self) -> (u32, *mut CUjit_option, *mut *mut c_void) {
        let size = std::ptr::without_provenance_mut(self.text.len());
        self.values = [self.text.as_mut_ptr().cast(), size];
        (self.options.len() as u32, self.options.as_mut_ptr(), self.values.as_mut_ptr())
    }

    pub(super) fn add_to(&self, error: Error) -> Error {
        let log = driver::text(&self.text);
        // The linker reports an undefined symbol with a code that names no cause.
        let kind = if log.is_empty() { error.kind() } else { crate::ErrorKind::Compile };
        let message = format!("{error}\n{log}");
        error.reworded(kind, message.trim_end().into())
    }
}
