//! Linking several pieces of relocatable code into one module.

use std::borrow::Cow;
use std::ffi::CString;
use std::fmt;
use std::path::Path;

use super::image::{Format, Image};
use super::load::JitLog;
use super::{Symbols, jit_link};
use crate::compile::device_runtime;
use crate::driver::cu;
use crate::driver::sys::{CUjitInputType, CUlinkState, CUresult};
use crate::error::ensure;
use crate::{Binary, Context, Error, Module, Result, Source, Target, Version};

/// Links pieces of code that call each other's functions and share variables into one [`Module`].
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let module = cuda_safe::Linker::new()
///     .source("__device__ int twice(int x) { return 2 * x; }")
///     .source("__device__ int twice(int); __global__ void run(int* x) { *x = twice(*x); }")
///     .link(gpu.context())?;
/// let run = module.kernel("run")?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
#[doc(alias = "cuLinkCreate", alias = "DynamicSourceModule")]
#[doc(alias = "cuLinkDestroy", alias = "nvJitLink")]
pub struct Linker {
    inputs: Vec<Input>,
    device_runtime: bool,
}

#[derive(Clone)]
enum Input {
    Source(Source),
    Binary(Binary),
    Foreign(Piece),
}

#[derive(Clone)]
struct Piece {
    name: String,
    image: Image,
    symbols: Symbols,
}

impl Piece {
    fn compiled(name: &str, binary: &Binary) -> Result<Self> {
        let image = binary.image().map_err(|error| error.during(name))?;
        Ok(Self { name: name.into(), image, symbols: binary.symbols().clone() })
    }

    fn foreign(name: String, bytes: &[u8]) -> Result<Self> {
        let image = Image::for_linker(bytes).map_err(|error| error.during(&name))?;
        Ok(Self {
            name,
            symbols: Symbols { entries: image.entries(), ..Symbols::default() },
            image,
        })
    }

    fn file(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::io(path.display(), error))?;
        Self::foreign(path.display().to_string(), &bytes)
    }
}

impl Linker {
    /// A linker with no inputs.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, input: Input) -> Self {
        self.inputs.push(input);
        self
    }

    /// Adds CUDA C++, which is compiled as [relocatable](Source::relocatable) code, and cached.
    pub fn source(self, source: impl Into<Source>) -> Self {
        self.with(Input::Source(source.into().relocatable()))
    }

    /// Adds the compiled form of a [relocatable](Source::relocatable) source.
    pub fn binary(self, binary: Binary) -> Self {
        self.with(Input::Binary(binary))
    }

    /// Adds relocatable code that was compiled elsewhere: PTX, a cubin, a fatbin, an ELF object file
    /// or a static library.
    ///
    /// # Safety
    /// As for [`Module::load`].
    ///
    /// # Errors
    /// If the bytes are in none of those formats.
    #[doc(alias = "cuLinkAddData")]
    pub unsafe fn image(self, image: impl AsRef<[u8]>) -> Result<Self> {
        let name = format!("input {}", self.inputs.len() + 1);
        Ok(self.with(Input::Foreign(Piece::foreign(name, image.as_ref())?)))
    }

    /// [`image`](Self::image) from a file.
    ///
    /// # Safety
    /// As for `image`.
    ///
    /// # Errors
    /// As for `image`, or if the file cannot be read.
    #[doc(alias = "cuLinkAddFile")]
    pub unsafe fn file(self, path: impl AsRef<Path>) -> Result<Self> {
        Ok(self.with(Input::Foreign(Piece::file(path.as_ref())?)))
    }

    /// Adds the toolkit's `cudadevrt`, with which kernels can launch kernels. The host's launch
    /// must name everything that those child kernels read and write.
    #[doc(alias = "cudadevrt", alias = "dynamic parallelism")]
    pub fn device_runtime(self) -> Self {
        Self { device_runtime: true, ..self }
    }

    /// Compiles the sources for the context's GPU, links everything, and loads the result. Code from
    /// a toolkit that is newer than the driver is linked by nvJitLink.
    ///
    /// # Errors
    /// As for [`Module::compile`]; if nothing was added; if `cudadevrt` is wanted and not found; if
    /// nvJitLink is needed and is missing or too old; or if a symbol is undefined or defined twice:
    /// the message then holds the linker's log.
    #[doc(alias = "cuLinkComplete")]
    pub fn link(&self, context: &Context) -> Result<Module> {
        ensure!(!self.inputs.is_empty(), InvalidArgument, "there is nothing to link");
        let architecture = context.device().compute_capability()?;
        let runtime = self.device_runtime.then(|| Piece::file(&device_runtime(architecture)?));
        let runtime = runtime.transpose()?;
        Module::for_best_target(context, |target| {
            let pieces = self.pieces(target)?;
            let all = pieces.iter().map(|piece| &**piece);
            let images: Vec<_> =
                all.clone().chain(&runtime).map(|piece| (&*piece.name, &piece.image)).collect();
            let image = link(context, &images, architecture)?;
            // SAFETY: the image is the linker's own output.
            unsafe { Module::load_image(context, &image, merged(all)) }
        })
    }

    fn pieces(&self, target: Target) -> Result<Vec<Cow<'_, Piece>>> {
        let pieces = self.inputs.iter().map(|input| match input {
            Input::Source(source) => {
                Piece::compiled(source.file_name(), &source.compile(target)?).map(Cow::Owned)
            }
            Input::Binary(binary) => Piece::compiled("a binary", binary).map(Cow::Owned),
            Input::Foreign(piece) => Ok(Cow::Borrowed(piece)),
        });
        pieces.collect()
    }
}

fn merged<'a>(pieces: impl Iterator<Item = &'a Piece>) -> Symbols {
    let mut all = Symbols { entries: Some(Vec::new()), ..Symbols::default() };
    for Piece { symbols, .. } in pieces {
        all.entries =
            all.entries.zip(symbols.entries.clone()).map(|both| [both.0, both.1].concat());
        all.instances.extend_from_slice(&symbols.instances);
        all.log += &symbols.log;
    }
    // Several pieces may instantiate one template.
    if let Some(entries) = &mut all.entries {
        entries.sort_by(|a, b| a.symbol.cmp(&b.symbol));
        entries.dedup_by(|a, b| a.symbol == b.symbol);
    }
    all
}

struct State(CUlinkState);

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: the state is ours, and is destroyed once.
        let _ = unsafe { cu!(cuLinkDestroy(self.0)) };
    }
}

/// Links named images with the driver's linker, or with nvJitLink if they are too new for the
/// driver.
fn link(context: &Context, images: &[(&str, &Image)], architecture: Version) -> Result<Image> {
    const TOO_NEW: [CUresult; 2] =
        [CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU, CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION];
    let refusal = match context.with_current(|| link_in_driver(images)) {
        Err(error) if TOO_NEW.iter().any(|&code| error.is(code)) => error,
        result => return result,
    };
    jit_link::link(images, architecture).map_err(|error| {
        // The driver's status stays, since it tells the caller whether PTX is worth a try.
        let message = format!(
            "{refusal}\nCode that is newer than the driver needs an nvJitLink that is at least as \
             new: {error}"
        );
        refusal.reworded(error.kind(), message)
    })
}

/// The context must be bound.
fn link_in_driver(images: &[(&str, &Image)]) -> Result<Image> {
    let mut log = JitLog::new();
    let ((count, options, values), mut raw) = (log.options(), std::ptr::null_mut());
    // SAFETY: the log stays where it is until the state is gone.
    unsafe { cu!(cuLinkCreate_v2(count, options, values, &mut raw)) }?;
    let state = State(raw);
    for &(name, image) in images {
        let (kind, terminator) = match image.format() {
            Format::Ptx => (CUjitInputType::CU_JIT_INPUT_PTX, 1),
            Format::Cubin => (CUjitInputType::CU_JIT_INPUT_CUBIN, 0),
            Format::Fatbin => (CUjitInputType::CU_JIT_INPUT_FATBINARY, 0),
            Format::Object => (CUjitInputType::CU_JIT_INPUT_OBJECT, 0),
            Format::Library => (CUjitInputType::CU_JIT_INPUT_LIBRARY, 0),
        };
        let (data, size) = (image.as_ptr().cast_mut(), image.len() + terminator);
        let label = CString::new(name).unwrap_or_default();
        let (no_options, no_values) = (std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: the image is a compiler's output of that size, which the driver only reads.
        unsafe {
            cu!(cuLinkAddData_v2(
                state.0,
                kind,
                data,
                size,
                label.as_ptr(),
                0,
                no_options,
                no_values
            ))
        }
        .map_err(|error| log.add_to(error).during(format_args!("linking {name}")))?;
    }
    let (mut output, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: only locals are written, and the output has that size while the state lives.
    unsafe {
        cu!(cuLinkComplete(state.0, &mut output, &mut size)).map_err(|error| log.add_to(error))?;
        Image::new(std::slice::from_raw_parts(output.cast(), size))
    }
}

impl fmt::Debug for Linker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Linker({} inputs)", self.inputs.len())
    }
}
