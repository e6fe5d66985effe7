//! Compiling kernels in a build script.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{env, fs, thread};

use super::architectures;
use super::file::{Code, Contents};
use crate::error::{ensure, error};
use crate::module::Format;
use crate::{Binary, Error, ErrorKind, Result, Source, Target, Version};

/// The variables that choose the compiler or what it makes.
const VARIABLES: &[&str] = &[
    architectures::VARIABLE,
    "CUDA_SAFE_NVCC",
    "CUDA_SYS_TOOLKIT",
    "CUDA_HOME",
    "CUDA_PATH",
    "CONDA_PREFIX",
    "VIRTUAL_ENV",
];

/// Compiles `.cu` files in a `build.rs`, for [`include_kernels!`](crate::include_kernels). It needs
/// NVRTC or nvcc, and no GPU.
///
/// ```no_run
/// cuda_safe::Build::new(["kernels/attention.cu", "kernels/norm.cu"]).compile()?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// Each file becomes one module, named by its stem, with machine code and PTX for each
/// architecture. Cargo runs the script again when a file or a header that it includes has changed.
#[derive(Clone, Debug)]
#[must_use = "nothing is built before `compile`"]
#[doc(alias = "bindgen_cuda", alias = "aot")]
pub struct Build {
    /// Each source with its module's name. A file that cannot be read is reported by `compile`.
    sources: Vec<Result<(String, Source)>>,
    architectures: Option<Vec<Version>>,
    has_ptx: bool,
    is_optional: bool,
    folder: Option<PathBuf>,
}

impl Build {
    /// A build of these files.
    pub fn new(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let read = |path: &Path| {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            Ok((stem.into(), Source::from_file(path)?))
        };
        let sources = files.into_iter().map(|file| read(file.as_ref())).collect();
        Self { sources, ..Self::default() }
    }

    /// Adds a module with options of its own, or whose text is generated.
    pub fn source(mut self, name: impl Into<String>, source: impl Into<Source>) -> Self {
        self.sources.push(Ok((name.into(), source.into())));
        self
    }

    /// Changes each source that has been added so far: its macros, options or compiler.
    ///
    /// ```no_run
    /// cuda_safe::Build::new(["kernels/gemm.cu"])
    ///     .each(|source| source.nvcc().include_dir("cutlass/include").define("STAGES", 4))
    ///     .compile()?;
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    pub fn each(mut self, mut change: impl FnMut(Source) -> Source) -> Self {
        let mut change = |(name, source)| (name, change(source));
        self.sources = self.sources.into_iter().map(|named| named.map(&mut change)).collect();
        self
    }

    /// The compute capabilities to build for, in place of 7.5, 8.0, 8.9, 9.0, 10.0 and 12.0. A
    /// capability that is too new for the compiler gets only PTX. `CUDA_SAFE_ARCHITECTURES`
    /// overrides both this list and the default.
    pub fn architectures(self, capabilities: impl IntoIterator<Item = Version>) -> Self {
        Self { architectures: Some(capabilities.into_iter().collect()), ..self }
    }

    /// Leaves out the PTX. The program is smaller, but cannot run on later families of GPUs or on
    /// the emulator.
    pub fn without_ptx(self) -> Self {
        Self { has_ptx: false, ..self }
    }

    /// Lets the crate build where there is no compiler, with a warning. Loading the kernels is then
    /// an error that says why. A build on docs.rs always does this.
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Writes each `NAME.kernels` to `folder` in place of `OUT_DIR`, and prints no instructions for
    /// cargo. This is for use outside a build script, with
    /// [`Prebuilt::from_bytes`](crate::Prebuilt::from_bytes).
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Compiles every source for every architecture, on as many threads as cargo allows.
    ///
    /// # Errors
    /// If a file cannot be read, two modules have the same name, there is no compiler, or a source
    /// does not compile. In the last case the message holds the compiler's log. Nothing is written
    /// after any of these errors.
    pub fn compile(self) -> Result<()> {
        let sources: Vec<_> = self.sources.iter().cloned().collect::<Result<_>>()?;
        check(&sources)?;
        let folder = self.folder.clone().or_else(|| env::var_os("OUT_DIR").map(PathBuf::from));
        let folder = folder.ok_or_else(|| {
            error!(InvalidState, "OUT_DIR is not set: outside a build script, use `Build::folder`")
        })?;
        let architectures = architectures::choose(self.architectures.as_deref())?;
        VARIABLES.iter().for_each(|variable| self.tell_cargo("rerun-if-env-changed", variable));
        for (_, source) in &sources {
            for path in source.inputs()? {
                self.tell_cargo("rerun-if-changed", &path.to_string_lossy());
            }
        }

        let may_be_empty = self.is_optional || env::var_os("DOCS_RS").is_some();
        let (compiled, why_empty) = match self.compile_all(&sources, &architectures) {
            Err(error) if may_be_empty && error.kind() == ErrorKind::Unavailable => {
                let why = error.to_string();
                let summary = why.lines().next().unwrap_or_default().trim_end_matches(" Tried:");
                self.tell_cargo("warning", &format!("CUDA kernels were not built: {summary}"));
                (Vec::new(), why)
            }
            compiled => (compiled?, String::new()),
        };
        let warnings: BTreeSet<_> = compiled.iter().map(|one| one.binary.log()).collect();
        warnings.into_iter().for_each(|log| self.tell_cargo("warning", log));

        fs::create_dir_all(&folder).map_err(|error| Error::io(folder.display(), error))?;
        for (name, source) in &sources {
            let own = compiled.iter().filter(|one| one.name == name);
            let bytes = encode(name, source, own.collect(), &why_empty);
            let path = folder.join(format!("{name}.kernels"));
            fs::write(&path, bytes).map_err(|error| Error::io(path.display(), error))?;
        }
        Ok(())
    }

    fn compile_all<'a>(
        &self,
        sources: &'a [(String, Source)],
        architectures: &[Version],
    ) -> Result<Vec<Compiled<'a>>> {
        let kinds: &[fn(Version) -> Target] =
            if self.has_ptx { &[Target::Native, Target::Ptx] } else { &[Target::Native] };
        let targets =
            || architectures.iter().flat_map(|&it| kinds.iter().map(move |kind| kind(it)));
        let jobs: Vec<_> =
            sources.iter().flat_map(|named| targets().map(move |target| (named, target))).collect();
        in_parallel(&jobs, |&((name, source), target)| {
            Compiled::new(name, source, target).map_err(|error| match error.kind() {
                ErrorKind::Unavailable => error,
                _ => error.during(format_args!("`{name}` for {}", target.architecture())),
            })
        })
    }

    /// Prints one instruction for each line of `text`, so that cargo cannot read a line as another
    /// instruction.
    fn tell_cargo(&self, instruction: &str, text: &str) {
        if self.folder.is_none() {
            let lines = text.lines().filter(|line| !line.trim().is_empty());
            lines.for_each(|line| println!("cargo::{instruction}={line}"));
        }
    }
}

/// A build with no sources yet.
impl Default for Build {
    fn default() -> Self {
        let sources = Vec::new();
        Self { sources, architectures: None, has_ptx: true, is_optional: false, folder: None }
    }
}

fn check(sources: &[(String, Source)]) -> Result<()> {
    ensure!(!sources.is_empty(), InvalidArgument, "the build has no sources");
    // Some file systems do not tell upper from lower case.
    let mut names = BTreeSet::new();
    for (name, source) in sources {
        ensure!(
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.+ ".contains(c)),
            InvalidArgument,
            "{name:?} cannot name a module: use letters, digits, spaces and `_-.+`"
        );
        ensure!(
            names.insert(name.to_lowercase()),
            InvalidArgument,
            "two modules are called `{name}`: give one another name with `Build::source`"
        );
        ensure!(
            !source.is_relocatable(),
            InvalidArgument,
            "`{name}` is relocatable, but a prebuilt module is not linked: include the files in one"
        );
    }
    Ok(())
}

struct Compiled<'a> {
    name: &'a str,
    architecture: Version,
    is_ptx: bool,
    binary: Binary,
}

impl<'a> Compiled<'a> {
    fn new(name: &'a str, source: &Source, target: Target) -> Result<Self> {
        let binary = source.compile(target)?;
        let is_ptx = binary.image()?.format() == Format::Ptx;
        // A compiler that does not know the architecture has made PTX for an older one.
        let architecture = source.known_architecture(target.architecture())?;
        Ok(Self { name, architecture, is_ptx, binary })
    }
}

fn encode(name: &str, source: &Source, mut all: Vec<&Compiled<'_>>, why_empty: &str) -> Vec<u8> {
    all.sort_by_key(|one| (one.is_ptx, one.architecture));
    all.dedup_by_key(|one| (one.is_ptx, one.architecture));
    let encoded: Vec<_> = all.iter().map(|one| one.binary.encode()).collect();
    let codes = all.iter().zip(&encoded).map(|(one, encoded)| Code {
        architecture: one.architecture,
        is_ptx: one.is_ptx,
        is_specific: source.is_specific_to(one.architecture),
        encoded,
    });
    Contents { name, why_empty, codes: codes.collect() }.encode()
}

/// The results in the order of `jobs`, or the error of the first that fails.
fn in_parallel<J: Sync, R: Send>(
    jobs: &[J],
    work: impl Fn(&J) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let allowed = env::var("NUM_JOBS").ok().and_then(|count| count.parse().ok());
    let threads = allowed.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from);
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let stop = |_: &Error| next.store(jobs.len(), Relaxed);
        let run = |index| Some((index, work(jobs.get(index)?).inspect_err(stop)));
        indices.map_while(run).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        // If a thread cannot start, the other threads take its jobs.
        let start = |_| thread::Builder::new().spawn_scoped(scope, take_turns).ok();
        let others: Vec<_> = (1..threads.min(jobs.len())).filter_map(start).collect();
        let mut results = take_turns();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(index, _): &(usize, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
