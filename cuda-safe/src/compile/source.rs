//! CUDA C++ and the options to compile it with.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::literal::literal;
use super::{cleaned, decode, read};
use crate::error::ensure;
use crate::{Result, Version};

/// CUDA C++ with the options to compile it with. A string converts into a `Source`, so
/// [`Module::compile`] takes either.
///
/// ```
/// use cuda_safe::{Module, Source, Stream};
///
/// let source = Source::new("
///         #include \"twice.cuh\"
///         template <class T> __global__ void fill(T* out) { *out = twice(T(VALUE)); }")
///     .header("twice.cuh", "template <class T> __device__ T twice(T x) { return x + x; }")
///     .define("VALUE", 21)
///     .instance("fill<float>");
/// let gpu = Stream::on_device(0)?;
/// let fill = Module::compile(gpu.context(), source)?.kernel("fill<float>")?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// [`Module::compile`]: crate::Module::compile
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Source {
    pub(super) text: String,
    pub(super) name: String,
    /// The name as a path, which need not be UTF-8.
    pub(super) path: PathBuf,
    pub(super) defines: Vec<(String, String)>,
    pub(super) include_dirs: Vec<PathBuf>,
    pub(super) headers: Vec<(String, String)>,
    /// The names of some of the headers, each with the namespace that it goes in.
    pub(super) namespaces: Vec<(String, String)>,
    pub(super) instances: Vec<String>,
    pub(super) options: Vec<String>,
    pub(super) prelude: bool,
    pub(super) architecture_specific: bool,
    pub(super) minimal: bool,
    pub(super) relocatable: bool,
    pub(super) nvcc: bool,
}

impl Source {
    /// Source from text.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: cleaned(text.into()),
            name: "kernel.cu".into(),
            path: "kernel.cu".into(),
            defines: Vec::new(),
            include_dirs: Vec::new(),
            headers: Vec::new(),
            namespaces: Vec::new(),
            instances: Vec::new(),
            options: Vec::new(),
            prelude: true,
            architecture_specific: false,
            minimal: false,
            relocatable: false,
            nvcc: false,
        }
    }

    /// Source from a file, [named](Self::name) by its path. The file may be UTF-8, or UTF-16 with a
    /// byte-order mark, and its lines may end in LF, CR LF or CR.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = read(path)?;
        Ok(Self {
            name: path.to_string_lossy().into(),
            path: path.into(),
            ..Self::new(decode(&bytes))
        })
    }

    /// Sets the file name that messages show. `#include "…"` looks beside that file first.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self.path = self.name.clone().into();
        self
    }

    /// Defines a macro, as `#define name value`.
    ///
    /// A number keeps its value, and a float keeps its precision: `2.0f32` becomes `2.0f`, `2.0f64`
    /// becomes `2.0`, and `f16` and `bf16` become `float`s. Infinities, NaN and the ends of each
    /// type's range are kept too. Any other value becomes its `Display` text.
    pub fn define(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.defines.push((name.into(), literal(value)));
        self
    }

    /// Adds a folder to search for headers. The toolkit's own headers are found without this call.
    pub fn include_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.include_dirs.push(folder.into());
        self
    }

    /// Supplies a header from memory. `#include "name"` and `#include <name>` find it before any
    /// file.
    pub fn header(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        let name = name.into();
        self.headers.retain(|(earlier, _)| *earlier != name);
        self.namespaces.retain(|(earlier, _)| *earlier != name);
        self.headers.push((name, cleaned(text.into())));
        self
    }

    /// Supplies a [`header`](Self::header) whose declarations go in `namespace`, and whose macros
    /// are undefined at its end. This lets independently written pieces of code share one source,
    /// whatever names they use. Include the header outside all namespaces.
    ///
    /// The user's files that the header includes go in the namespace too. The prelude's headers,
    /// the toolkit's headers and those supplied by name stay outside, so the header cannot
    /// specialise their templates.
    pub fn header_in_namespace(
        self,
        name: impl Into<String>,
        namespace: impl Into<String>,
        text: impl Into<String>,
    ) -> Self {
        let name = name.into();
        let mut source = self.header(name.clone(), text);
        source.namespaces.push((name, namespace.into()));
        source
    }

    /// Instantiates a template kernel such as `scale<float, 4>`, or names a variable such as
    /// `&ns::table`, so that the module finds it by that expression.
    #[doc(alias = "nvrtcAddNameExpression", alias = "name_expressions")]
    #[doc(alias = "nvrtcGetLoweredName")]
    pub fn instance(mut self, expression: impl Into<String>) -> Self {
        self.instances.push(expression.into());
        self
    }

    /// Passes one option to the compiler, such as `--use_fast_math`, `-lineinfo` or `-std=c++20`.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Leaves out the prelude, which every source otherwise gets. The prelude has `uint`, `M_PI`,
    /// `INFINITY` and similar names, and stand-ins for `<stdint.h>`, `<math.h>`, `<complex>` and
    /// the other usual headers.
    pub fn without_prelude(mut self) -> Self {
        self.prelude = false;
        self
    }

    /// Makes compiling a few milliseconds quicker, for source that uses no textures, surfaces or
    /// launches from kernels. This has no effect before NVRTC 12.4.
    pub fn minimal(mut self) -> Self {
        self.minimal = true;
        self
    }

    /// Allows instructions that only the target architecture has, as `sm_90a` does.
    pub fn architecture_specific(mut self) -> Self {
        self.architecture_specific = true;
        self
    }

    /// Compiles to relocatable code for a [`Linker`](crate::Linker). Such code may use functions
    /// and variables that other inputs define.
    #[doc(alias = "rdc")]
    pub fn relocatable(mut self) -> Self {
        self.relocatable = true;
        self
    }

    /// Compiles with `nvcc` in place of NVRTC, for source that needs the host's own headers or has
    /// host code in it. nvcc is slower, and needs a C++ compiler. Its output is cached like
    /// NVRTC's.
    ///
    /// `CUDA_SAFE_NVCC` names the nvcc to use. Otherwise the first one is taken from the toolkits
    /// of `CUDA_SYS_TOOLKIT`, `CUDA_HOME`, `CUDA_PATH` and `CONDA_PREFIX`, from `PATH`, or from
    /// `/usr/local/cuda`. Since nvcc hands its arguments to a shell, an [`option`](Self::option)
    /// may hold only letters, digits and `_-+=.,:/`; [`define`](Self::define) takes any text.
    ///
    /// Options must come from someone you trust: some make nvcc run another program.
    pub fn nvcc(mut self) -> Self {
        self.nvcc = true;
        self
    }

    pub(crate) fn is_relocatable(&self) -> bool {
        self.relocatable
    }

    /// Whether the code compiled for `architecture` cannot run on later architectures.
    pub(crate) fn is_specific_to(&self, architecture: Version) -> bool {
        self.architecture_specific && architecture.major() >= 9
    }

    pub(crate) fn file_name(&self) -> &str {
        &self.name
    }

    /// Refuses names, values and options that the compiler would misread.
    pub(super) fn check(&self) -> Result<()> {
        for (name, value) in &self.defines {
            let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
            ensure!(
                starts_well
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "_(), .".contains(c)),
                InvalidArgument,
                "{name:?} is not the name of a macro"
            );
            ensure!(
                !value.contains(['\n', '\r']) && !value.ends_with('\\'),
                InvalidArgument,
                "the value of the macro {name} must be one line, but is {value:?}"
            );
        }
        for (_, name) in &self.namespaces {
            ensure!(
                name.starts_with(|c: char| !c.is_ascii_digit())
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
                InvalidArgument,
                "{name:?} is not the name of a namespace"
            );
        }
        let defined = self.defines.iter().map(|(_, value)| value);
        let named = self.headers.iter().map(|(name, _)| name).chain([&self.name]);
        for text in defined.chain(named).chain(&self.instances).chain(&self.options) {
            ensure!(!text.contains('\0'), InvalidArgument, "{text:?} holds a NUL");
        }
        for option in &self.options {
            ensure!(
                !option.starts_with("-arch") && !option.starts_with("--gpu-architecture"),
                InvalidArgument,
                "the option {option:?} is not needed: the architecture is the GPU's, or the `Target`'s"
            );
        }
        Ok(())
    }
}

impl From<&str> for Source {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Source {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Source {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

impl From<&Source> for Source {
    fn from(source: &Source) -> Self {
        source.clone()
    }
}
