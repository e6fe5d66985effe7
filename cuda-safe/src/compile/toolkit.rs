//! The toolkit's other files: its headers (`cuda_fp16.h`, CUB), `cudadevrt` and nvcc.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Compiler;
use crate::error::error;
use crate::{Result, Version};

/// A folder of headers that are replaced but never edited, so that the folder's modification time
/// identifies their version.
#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub(crate) struct Headers {
    pub(crate) folder: PathBuf,
    modified: Option<SystemTime>,
}

impl Headers {
    pub(super) fn new(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            modified: folder.metadata().and_then(|data| data.modified()).ok(),
        }
    }

    pub(super) fn is_at(&self, folder: &Path) -> bool {
        folder.canonicalize().is_ok_and(|folder| self.folder.canonicalize().ok() == Some(folder))
    }
}

pub(super) fn holds_headers(folder: &Path) -> bool {
    folder.join("cuda_fp16.h").is_file()
}

/// An `include` folder, and its subfolder `cccl`, in which CUDA 13 keeps CUB and Thrust.
pub(super) fn folders_in(include: &Path) -> Vec<Headers> {
    [include, &include.join("cccl")]
        .into_iter()
        .filter(|folder| folder.is_dir())
        .map(Headers::new)
        .collect()
}

/// The headers of the toolkit that the NVRTC at `library` belongs to.
pub(super) fn beside(library: &Path) -> Vec<Headers> {
    // From `lib`, `lib64`, `bin`, `bin/x64` or `lib/x86_64-linux-gnu` up to the toolkit's root.
    let roots = || library.ancestors().skip(2).take(2);
    let conda = conda_target().join("include");
    let mut includes = roots().flat_map(|root| [root.join("include"), root.join(&conda)]);
    if let Some(include) = includes.find(|include| holds_headers(include)) {
        return folders_in(&include);
    }
    // CUDA 12's wheels have a folder for each component.
    let components = ["cuda_runtime", "cuda_nvcc", "cuda_cccl", "curand"];
    let includes = roots().flat_map(|root| components.map(|name| root.join(name).join("include")));
    includes.flat_map(|include| folders_in(&include)).collect()
}

fn conda_target() -> PathBuf {
    format!("targets/{}-linux", std::env::consts::ARCH.replace("aarch64", "sbsa")).into()
}

pub(super) const USUAL_ROOT: &str = "/usr/local/cuda";

/// The folders that an environment variable lists.
pub(super) fn listed_in(variable: &str) -> Vec<PathBuf> {
    let list = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&list).filter(|folder| folder != Path::new("")).collect()
}

/// The toolkits that the environment names.
pub(super) fn named_roots() -> impl Iterator<Item = PathBuf> {
    ["CUDA_SYS_TOOLKIT", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().flat_map(listed_in)
}

/// The first of `files` that exists, or an error that lists them after `advice`.
pub(super) fn first_of(files: Vec<PathBuf>, advice: &str) -> Result<PathBuf> {
    files.iter().find(|file| file.is_file()).cloned().ok_or_else(|| {
        let tried: String = files.iter().map(|file| format!("\n  {}", file.display())).collect();
        error!(Unavailable, "{advice}. These were tried:{tried}")
    })
}

/// The path of `cudadevrt`, the library that lets kernels launch kernels. The copy in the
/// compiler's toolkit is preferred.
pub(crate) fn device_runtime(architecture: Version) -> Result<PathBuf> {
    let name = if cfg!(windows) { "x64/cudadevrt.lib" } else { "libcudadevrt.a" };
    let nvrtc = Compiler::for_architecture(architecture).ok().map(Compiler::path);
    let above = nvrtc.into_iter().flat_map(|path| path.ancestors().skip(2).take(2));
    let roots = above.map(PathBuf::from).chain(named_roots()).chain([USUAL_ROOT.into()]);
    let folders =
        ["lib".into(), "lib64".into(), "cuda_runtime/lib".into(), conda_target().join("lib")];
    let files = roots.flat_map(|root| folders.each_ref().map(|lib| root.join(lib).join(name)));
    first_of(
        nvrtc.map(|path| path.with_file_name(name)).into_iter().chain(files).collect(),
        "dynamic parallelism needs cudadevrt: install the CUDA toolkit or the Python package \
         nvidia-cuda-runtime, and set CUDA_HOME",
    )
}
