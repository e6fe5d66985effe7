//! Choosing a copy of NVRTC, and running it.

use std::ffi::{CStr, CString, c_char};
use std::hash::Hash;
use std::path::Path;
use std::sync::Mutex;

use cuda_sys::v12_9::nvrtc::{Api, nvrtcProgram, nvrtcResult};
use cuda_sys::{Library, Loaded, MissingSymbol};

use super::signatures::Goal;
use super::toolkit::{self, Headers};
use super::unit::Unit;
use super::{Binary, Source, Target, paths, prelude};
use crate::error::{ensure, error};
use crate::memory::room_for;
use crate::module::{Symbols, entries_of_ptx};
use crate::order::lock;
use crate::{ErrorKind, Result, Version, driver};

/// Calls an NVRTC function, inside the caller's `unsafe` block, and checks its status.
macro_rules! nvrtc {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        check(stringify!($function), $api.$function($($argument),*))
    };
}

fn check(call: &str, status: Result<nvrtcResult, MissingSymbol>) -> Result<()> {
    let status = status?;
    let kind = match status {
        nvrtcResult::NVRTC_SUCCESS => return Ok(()),
        nvrtcResult::NVRTC_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        _ => ErrorKind::Compile,
    };
    let name = status.name().map_or_else(|| format!("code {}", status.0), Into::into);
    Err(crate::Error::new(kind, format!("{call}: {name}")).with_status(Library::Nvrtc, status.0))
}

/// One copy of NVRTC.
pub(crate) struct Compiler {
    api: Api,
    version: Version,
    /// Ascending.
    pub(super) architectures: Vec<Version>,
    /// The library's file size, which tells patch releases apart where the version does not.
    file_size: u64,
    headers: Vec<Headers>,
}

impl Compiler {
    /// The first copy in the search order that can compile for `architecture`.
    pub(crate) fn for_architecture(architecture: Version) -> Result<&'static Self> {
        static CHOSEN: Mutex<Vec<(Version, &Compiler)>> = Mutex::new(Vec::new());
        ensure!(!driver::forked(), InvalidState, "NVRTC cannot be used in the child of a fork");
        let mut chosen = lock(&CHOSEN);
        if let Some(&(_, compiler)) = chosen.iter().find(|choice| choice.0 == architecture) {
            return Ok(compiler);
        }
        let loaded = Library::Nvrtc.find(|loaded| {
            let compiler = Self::new(loaded).map_err(|error| error.to_string())?;
            match compiler.architectures.first() {
                Some(&oldest) if oldest > architecture => Err(format!(
                    "NVRTC {} compiles for compute capability {oldest} and later, but the GPU's is {architecture}",
                    compiler.version
                )),
                _ => Ok(()),
            }
        })?;
        let compiler = Box::leak(Box::new(Self::new(loaded)?));
        chosen.push((architecture, compiler));
        Ok(compiler)
    }

    pub(crate) fn new(loaded: &'static Loaded) -> Result<Self> {
        let api = Api::new(loaded);
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: only locals are written, and the list has the length that NVRTC gave.
        let mut numbers = unsafe {
            nvrtc!(api, nvrtcVersion(&mut major, &mut minor))?;
            nvrtc!(api, nvrtcGetNumSupportedArchs(&mut count))?;
            let mut numbers = vec![0; count as usize];
            nvrtc!(api, nvrtcGetSupportedArchs(numbers.as_mut_ptr()))?;
            numbers
        };
        numbers.sort_unstable();
        Ok(Self {
            api,
            version: Version::new(major as u32, minor as u32),
            architectures: numbers
                .iter()
                .map(|&n| Version::new(n as u32 / 10, n as u32 % 10))
                .collect(),
            file_size: loaded.path().metadata().map_or(0, |metadata| metadata.len()),
            headers: toolkit::beside(loaded.path()),
        })
    }

    pub(crate) fn version(&self) -> Version {
        self.version
    }

    pub(crate) fn path(&self) -> &Path {
        self.api.loaded().path()
    }

    pub(crate) fn headers(&self) -> &[Headers] {
        &self.headers
    }

    pub(super) fn identity(&self) -> impl Hash {
        (self.version, self.file_size)
    }

    pub(super) fn options(&self, source: &Source, unit: &Unit, target: Target) -> Vec<String> {
        let mut options = target.options(source, &self.architectures);
        if source.minimal && self.version >= Version::new(12, 4) {
            options.push("--minimal".into());
        }
        if self.version >= Version::new(12, 9) {
            // NVRTC's own cache would initialise the driver, and would duplicate our cache.
            options.push("--no-cache".into());
        }
        if source.prelude {
            options.push(format!("--pre-include={}", prelude::ALWAYS));
        }
        options.extend(source.defines.iter().map(|(name, value)| format!("-D{name}={value}")));
        options.extend(source.options.iter().cloned());
        let folders = unit.folders.iter().map(|headers| headers.folder.to_string_lossy());
        options.extend(folders.map(|folder| format!("-I{}", paths::ordinary(&folder))));
        options
    }

    pub(super) fn compile(
        &self,
        source: &Source,
        unit: &Unit,
        options: &[String],
        goal: Goal,
    ) -> Result<Binary> {
        let program = Program::new(&self.api, unit, source.prelude)?;
        let (api, raw) = (&self.api, program.raw);
        let instances = Texts::new(source.instances.iter().map(|text| ("an instance", &**text)))?;
        let stops_early = goal == Goal::Symbols && self.version >= Version::new(12, 9);
        let options = options.iter().map(String::as_str);
        let options = options.chain(stops_early.then_some("--fdevice-syntax-only"));
        let options = Texts::new(options.map(|text| ("an option", text)))?;
        // SAFETY: the program is alive, every list has the length given, and each getter fills the
        // size that its partner reports. Lowered names live as long as the program.
        unsafe {
            for &instance in &instances.pointers {
                nvrtc!(api, nvrtcAddNameExpression(raw, instance))?;
            }
            let compiled =
                nvrtc!(api, nvrtcCompileProgram(raw, options.count(), options.pointers.as_ptr()));
            let log = driver::text(&output(
                |size| nvrtc!(api, nvrtcGetProgramLogSize(raw, size)),
                |log| nvrtc!(api, nvrtcGetProgramLog(raw, log)),
            )?);
            compiled.map_err(|error| {
                let message = format!(
                    "{} does not compile ({error}):\n{}{}",
                    unit.name,
                    log.trim_end(),
                    self.advice(source, unit, &log)
                );
                error.reworded(ErrorKind::Compile, message)
            })?;
            let ptx = driver::text(&output(
                |size| nvrtc!(api, nvrtcGetPTXSize(raw, size)),
                |ptx| nvrtc!(api, nvrtcGetPTX(raw, ptx)),
            )?);
            let mut cubin = output(
                |size| nvrtc!(api, nvrtcGetCUBINSize(raw, size)),
                |cubin| nvrtc!(api, nvrtcGetCUBIN(raw, cubin)),
            )?;
            if cubin.is_empty() && ptx.is_empty() {
                // With `-dlto` there is neither, only input for a linker.
                cubin = output(
                    |size| nvrtc!(api, nvrtcGetLTOIRSize(raw, size)),
                    |code| nvrtc!(api, nvrtcGetLTOIR(raw, code)),
                )?;
            }
            let lowered =
                source.instances.iter().zip(&instances.pointers).map(|(text, &expression)| {
                    let mut symbol = std::ptr::null();
                    nvrtc!(api, nvrtcGetLoweredName(raw, expression, &mut symbol))?;
                    Ok((text.clone(), CStr::from_ptr(symbol).to_string_lossy().into()))
                });
            let instances = lowered.collect::<Result<_>>()?;
            let symbols = Symbols { entries: Some(entries_of_ptx(&ptx)), instances, log };
            Ok(Binary::new(if cubin.is_empty() { ptx.into() } else { cubin }, symbols))
        }
    }

    fn advice(&self, source: &Source, unit: &Unit, log: &str) -> String {
        if !log.contains("open source file") {
            return String::new();
        }
        let searched = unit.folders.iter().map(|headers| &*headers.folder);
        let beside = source.path.parent().filter(|_| !unit.is_complete);
        if let Some(folder) = searched.chain(beside).find(|folder| folder.to_str().is_none()) {
            return format!("\nNVRTC cannot search {folder:?}, whose name is not UTF-8");
        }
        if !self.headers.is_empty() {
            return String::new();
        }
        format!(
            "\nIf that is one of the toolkit's headers: none are installed beside {}. Install them, \
             or name their folder with `Source::include_dir`",
            self.path().display()
        )
    }
}

/// Asks for a size, and then for that many bytes.
fn output(
    size: impl FnOnce(*mut usize) -> Result<()>,
    fill: impl FnOnce(*mut c_char) -> Result<()>,
) -> Result<Vec<u8>> {
    let mut len = 0;
    size(&mut len)?;
    let mut bytes = room_for(len)?;
    bytes.resize(len, 0u8);
    if len > 0 {
        fill(bytes.as_mut_ptr().cast())?;
    }
    Ok(bytes)
}

/// A list of C strings.
struct Texts {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Texts {
    /// Takes pairs of a label for error messages and a text.
    fn new<'a>(texts: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let convert = |(what, text): (&str, &str)| {
            CString::new(text).map_err(|nul| {
                let line = text[..nul.nul_position()].matches('\n').count() + 1;
                error!(
                    InvalidArgument,
                    "{what} has a NUL in line {line}: it is binary, or UTF-16 with no byte-order mark"
                )
            })
        };
        let owned: Vec<_> = texts.into_iter().map(convert).collect::<Result<_>>()?;
        Ok(Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned })
    }

    fn count(&self) -> i32 {
        self.pointers.len() as i32
    }
}

struct Program<'a> {
    api: &'a Api,
    raw: nvrtcProgram,
}

impl<'a> Program<'a> {
    fn new(api: &'a Api, unit: &Unit, with_prelude: bool) -> Result<Self> {
        let mut headers: Vec<_> =
            unit.headers.iter().map(|(name, text)| (&**name, &**text)).collect();
        if with_prelude {
            let is_supplied = |name: &str| unit.headers.iter().any(|header| header.0 == name);
            headers.extend(prelude::headers().filter(|header| !is_supplied(header.0)));
        }
        let main = Texts::new([(&*unit.name, &*unit.text), ("the source's name", &*unit.name)])?;
        let names = Texts::new(headers.iter().map(|header| ("a header's name", header.0)))?;
        let texts = Texts::new(headers.iter().copied())?;
        let (mut raw, [text, name]) = (std::ptr::null_mut(), [main.pointers[0], main.pointers[1]]);
        let (count, texts, names) =
            (texts.count(), texts.pointers.as_ptr(), names.pointers.as_ptr());
        // SAFETY: all are C strings that outlive the call, and both lists have `count` of them.
        unsafe { nvrtc!(api, nvrtcCreateProgram(&mut raw, text, name, count, texts, names)) }?;
        Ok(Self { api, raw })
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is ours, and is destroyed once.
        let _ = unsafe { self.api.nvrtcDestroyProgram(&mut self.raw) };
    }
}
