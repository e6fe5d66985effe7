//! Compiling CUDA C++ at run time.

mod binary;
mod cache;
mod includes;
mod nvcc;
mod nvrtc;
mod prelude;
mod source;
mod toolkit;

use std::sync::Mutex;

pub use binary::{Binary, Target};
pub use cache::KernelCache;
pub use source::Source;

use self::includes::Unit;
use self::nvcc::Nvcc;
pub(crate) use self::nvrtc::Compiler;
pub(crate) use self::toolkit::device_runtime;
use crate::Result;
use crate::handle::lock;

/// Text as editors save it: UTF-8, or what its byte-order mark says. Bytes that are neither, as in
/// a Latin-1 comment, become U+FFFD.
pub(crate) fn decode(bytes: &[u8]) -> String {
    cleaned(encoding_rs::UTF_8.decode(bytes).0.into_owned())
}

/// The text with no byte-order mark, and with LF at each line's end. `include_str!` keeps both the
/// mark, which NVRTC refuses, and a lone CR, which does not end a comment there.
fn cleaned(mut text: String) -> String {
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

impl Source {
    /// Compiles for an architecture, or finds the result in the [`KernelCache`]. It needs no GPU.
    ///
    /// # Errors
    /// If there is no compiler that knows the architecture, or the source does not compile: the
    /// message then holds the compiler's log.
    #[doc(alias = "nvrtcCompileProgram")]
    pub fn compile(&self, target: Target) -> Result<Binary> {
        self.check()?;
        if self.nvcc {
            let (nvcc, unit) = (Nvcc::find()?, Unit::gather(self, &[])?);
            let options = nvcc.options(self, &unit, target)?;
            let compile = || nvcc.compile(self, &unit, &options);
            return self.cached(&unit, (nvcc, &options, &self.defines, self.prelude), compile);
        }
        let compiler = Compiler::for_architecture(target.architecture())?;
        let unit = Unit::gather(self, compiler.headers())?;
        let options = compiler.options(self, &unit, target);
        let compile = || compiler.compile(self, &unit, &options);
        self.cached(&unit, (compiler.identity(), &options), compile)
    }

    /// `how` is all else that the result of `compile` depends on.
    fn cached(
        &self,
        unit: &Unit,
        how: impl std::hash::Hash,
        compile: impl FnOnce() -> Result<Binary>,
    ) -> Result<Binary> {
        let cache = unit.is_complete.then(KernelCache::current).flatten();
        let key = cache::key((how, unit, &self.instances, prelude::digest()));
        let find = || cache.as_ref().and_then(|cache| cache.find(key));
        if let Some(binary) = find() {
            return Ok(binary);
        }
        // Of the threads that want one kernel at once, the first compiles it for the others. A
        // fork's child must not wait for a thread that it lacks.
        static TURNS: [Mutex<()>; 256] = [const { Mutex::new(()) }; 256];
        let _turn = (cache.is_some() && !crate::driver::forked())
            .then(|| lock(&TURNS[usize::from(key as u8)]));
        if let Some(binary) = find() {
            return Ok(binary);
        }
        let binary = compile()?;
        if let Some(cache) = cache {
            cache.store(key, &binary);
        }
        Ok(binary)
    }
}
