//! Compiling CUDA C++ at run time.

mod binary;
mod cache;
mod includes;
mod literal;
mod namespace;
mod nvcc;
mod nvrtc;
mod paths;
mod prelude;
mod signatures;
mod source;
mod tokens;
mod toolkit;
mod unit;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub use binary::{Binary, Target};
pub use cache::KernelCache;
pub use source::Source;

pub(crate) use self::binary::{join_fields, split_fields};
use self::nvcc::Nvcc;
pub(crate) use self::nvrtc::Compiler;
use self::signatures::{Goal, compile_with_signatures};
pub(crate) use self::toolkit::device_runtime;
use self::unit::Unit;
use crate::memory::room_for;
use crate::order::{Rank, lock_as};
use crate::{Error, Result, Version};

/// Reads a text file, and checks that the host also has room for the copies that compiling makes.
fn read(path: &Path) -> Result<Vec<u8>> {
    const COPIES: usize = 4;
    let bytes = std::fs::read(path).map_err(|error| Error::io(path.display(), error))?;
    let room = room_for::<[u8; COPIES]>(bytes.len()).map_err(|error| error.during(path.display()));
    // An allocation that nothing uses could be optimised away.
    std::hint::black_box(room).map(|_| bytes)
}

/// Decodes text as UTF-8, or in the encoding that its byte-order mark names. Invalid bytes, as in a
/// Latin-1 comment, become U+FFFD.
pub(crate) fn decode(bytes: &[u8]) -> String {
    cleaned(encoding_rs::UTF_8.decode(bytes).0.into_owned())
}

/// The text with no byte-order mark, and with LF at each line's end. `include_str!` keeps a
/// byte-order mark, which NVRTC refuses, and a lone CR, which does not end a comment in NVRTC.
fn cleaned(mut text: String) -> String {
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

impl Source {
    /// Compiles for an architecture, or finds the result in the [`KernelCache`]. This needs no GPU.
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
            let compile = |source: &Source, unit: &Unit, _| nvcc.compile(source, unit, &options);
            return self.cached(&unit, (nvcc, &options, &self.defines, self.prelude), compile);
        }
        let compiler = Compiler::for_architecture(target.architecture())?;
        let unit = Unit::gather(self, compiler.headers())?;
        let options = compiler.options(self, &unit, target);
        let compile =
            |source: &Source, unit: &Unit, goal| compiler.compile(source, unit, &options, goal);
        self.cached(&unit, (compiler.identity(), &options), compile)
    }

    /// The architecture that [`compile`](Self::compile) makes code for when it is asked for `wanted`.
    pub(crate) fn known_architecture(&self, wanted: Version) -> Result<Version> {
        let known = match self.nvcc {
            true => &Nvcc::find()?.architectures,
            false => &Compiler::for_architecture(wanted)?.architectures,
        };
        Ok(binary::newest_up_to(wanted, known))
    }

    /// The user's files that compiling this source reads. If macros or options hide some of the
    /// files, the list also has the folders that they could be in.
    pub(crate) fn inputs(&self) -> Result<Vec<PathBuf>> {
        let unit = Unit::gather(self, &[])?;
        let found = unit.headers[self.headers.len()..].iter().map(|(name, _)| PathBuf::from(name));
        let mut inputs: Vec<_> =
            found.chain([self.path.clone()]).filter(|it| it.is_file()).collect();
        if !unit.is_complete {
            let named = self.options.iter().filter_map(|option| option.strip_prefix("-I"));
            let folders = self.path.parent().into_iter().chain(named.map(Path::new));
            let folders = folders.map(PathBuf::from).chain(self.include_dirs.iter().cloned());
            inputs.extend(folders.filter(|folder| folder.is_dir()));
        }
        Ok(inputs)
    }

    /// Finds the binary in the cache, or compiles and stores it. `how` holds everything besides
    /// `unit` that the result of `compile` depends on.
    fn cached(
        &self,
        unit: &Unit,
        how: impl std::hash::Hash,
        compile: impl Fn(&Source, &Unit, Goal) -> Result<Binary>,
    ) -> Result<Binary> {
        let cache = unit.is_complete.then(KernelCache::current).flatten();
        let key = cache::key((how, unit, &self.instances, prelude::digest()));
        let find = || cache.as_ref().and_then(|cache| cache.find(key));
        if let Some(binary) = find() {
            return Ok(binary);
        }
        // If several threads want the same kernel at once, the first compiles it for the others. A
        // forked child skips the lock, whose holder may be a thread that the child does not have.
        static TURNS: [Mutex<()>; 256] = [const { Mutex::new(()) }; 256];
        let _turn = (cache.is_some() && !crate::driver::forked())
            .then(|| lock_as(Rank::Compiling, &TURNS[usize::from(key as u8)]));
        if let Some(binary) = find() {
            return Ok(binary);
        }
        let binary = compile_with_signatures(self, unit, compile)?;
        if let Some(cache) = cache {
            cache.store(key, &binary);
        }
        Ok(binary)
    }
}
