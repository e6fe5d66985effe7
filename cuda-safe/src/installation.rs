//! Which of NVIDIA's libraries this machine has.

use std::ffi::{CStr, CString, c_int, c_uint};
use std::path::Path;

use cuda_sys::{Library, Loaded};

use crate::compile::Compiler;
use crate::{Result, Version, driver_version};

/// One of NVIDIA's libraries as it was found on this machine: its file and its version.
///
/// ```
/// use cuda_safe::{Installation, sys::Library};
///
/// let driver = Installation::find(Library::Driver)?;
/// println!("{:?} at {}", driver.version(), driver.path().display());
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Installation {
    loaded: &'static Loaded,
    version: Option<Version>,
}

impl Installation {
    /// Loads `library`. This works whether or not its Cargo feature is on.
    ///
    /// # Errors
    /// If the library is missing or cannot be used. The message lists each place that was tried,
    /// and says what to do.
    #[doc(alias = "get_version", alias = "load_lib", alias = "nvrtcVersion")]
    #[doc(alias = "ncclGetVersion", alias = "cufftGetVersion")]
    pub fn find(library: Library) -> Result<Self> {
        let loaded = library.load()?;
        let version = match library {
            Library::Driver => Some(driver_version()?),
            Library::Nvrtc => Some(Compiler::new(loaded)?.version()),
            Library::NvJitLink => linker_version(loaded),
            Library::Cublas => property(loaded, c"cublasGetProperty"),
            Library::CublasLt => property(loaded, c"cublasLtGetProperty"),
            Library::Cufft => property(loaded, c"cufftGetProperty"),
            Library::Curand => property(loaded, c"curandGetProperty"),
            Library::Cusolver => property(loaded, c"cusolverGetProperty"),
            Library::Cusparse => property(loaded, c"cusparseGetProperty"),
            Library::Nccl => number(loaded, c"ncclGetVersion")
                .map(|code| Version::new(code / 10000, code / 100 % 100)),
            Library::Runtime => number(loaded, c"cudaRuntimeGetVersion").map(Version::from_driver),
            Library::Cudnn => property(loaded, c"cudnnGetProperty"),
            _ => None,
        };
        Ok(Self { loaded, version })
    }

    /// The library's file.
    pub fn path(&self) -> &Path {
        self.loaded.path()
    }

    /// The library's version, if it reports one. A math library's version differs from the
    /// toolkit's.
    pub fn version(&self) -> Option<Version> {
        self.version
    }
}

/// # Safety
/// `F` is the type of the function called `name`.
pub(crate) unsafe fn function<F: Copy>(loaded: &Loaded, name: &CStr) -> Option<F> {
    // SAFETY: by this function's contract, `F` is a function pointer.
    loaded.symbol(name).map(|symbol| unsafe { std::mem::transmute_copy(&symbol) })
}

fn property(loaded: &Loaded, name: &CStr) -> Option<Version> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: each library's `GetProperty` takes a `libraryPropertyType` and writes an `int`.
    unsafe {
        let get: unsafe extern "C" fn(c_int, *mut c_uint) -> c_int = function(loaded, name)?;
        (get(0, &mut major) == 0 && get(1, &mut minor) == 0).then(|| Version::new(major, minor))
    }
}

/// nvJitLink's version. Before 12.3, the version shows only in the names of its symbols.
pub(crate) fn linker_version(loaded: &Loaded) -> Option<Version> {
    let exports = |minor: &u32| {
        let name = CString::new(format!("__nvJitLinkCreate_12_{minor}")).unwrap_or_default();
        loaded.symbol(&name).is_some()
    };
    pair(loaded, c"nvJitLinkVersion")
        .or_else(|| (0..3).rfind(exports).map(|minor| Version::new(12, minor)))
}

fn pair(loaded: &Loaded, name: &CStr) -> Option<Version> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the function writes two `unsigned int`s.
    unsafe {
        let get: unsafe extern "C" fn(*mut c_uint, *mut c_uint) -> c_int = function(loaded, name)?;
        (get(&mut major, &mut minor) == 0).then(|| Version::new(major, minor))
    }
}

fn number(loaded: &Loaded, name: &CStr) -> Option<u32> {
    let mut code = 0;
    // SAFETY: the function writes an `int`.
    unsafe {
        let get: unsafe extern "C" fn(*mut c_uint) -> c_int = function(loaded, name)?;
        (get(&mut code) == 0).then_some(code)
    }
}
