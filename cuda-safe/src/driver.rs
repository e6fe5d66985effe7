//! Access to the driver: loading and initialising it, calling it, and reading its status codes.

use std::ffi::{CStr, c_char};
use std::fmt;
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

pub(crate) use cuda_sys::v12_9::driver as sys;
use cuda_sys::{Library, MissingSymbol, StatusError};
use sys::{Api, CUresult};

use crate::error::ensure;
use crate::order::scope::{self, Scope};
use crate::{Error, ErrorKind, Result};

const OLDEST_DRIVER: Version = Version::new(12, 0);

/// The driver's function table, once `cuInit` has succeeded. It is null before then, and in a
/// forked child.
static READY: AtomicPtr<Api> = AtomicPtr::new(ptr::null_mut());
static FORKED: AtomicBool = AtomicBool::new(false);

/// The version of the driver or of a library, or a compute capability.
///
/// ```
/// use cuda_safe::Version;
///
/// assert!(cuda_safe::driver_version()? >= Version::new(12, 0));
/// assert_eq!(Version::new(12, 4).to_string(), "12.4");
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    major: u32,
    minor: u32,
}

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The number before the dot.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// The number after the dot.
    pub const fn minor(self) -> u32 {
        self.minor
    }

    /// Decodes the driver's form, in which 12.4 is 12040.
    pub(crate) fn from_driver(number: u32) -> Self {
        Self::new(number / 1000, number % 1000 / 10)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The newest CUDA version that the installed driver supports.
///
/// # Errors
/// If there is no usable driver.
#[doc(alias = "cuDriverGetVersion", alias = "get_driver_version")]
pub fn driver_version() -> Result<Version> {
    version_of(api()?)
}

fn version_of(api: &Api) -> Result<Version> {
    let mut number = 0;
    // SAFETY: the pointer is to a local.
    check("cuDriverGetVersion", unsafe { api.cuDriverGetVersion(&mut number) })?;
    Ok(Version::from_driver(number as u32))
}

/// Calls a driver function, inside the caller's `unsafe` block, and checks its status.
macro_rules! cu {
    ($function:ident($($argument:expr),* $(,)?)) => {
        match $crate::driver::api() {
            Ok(api) => $crate::driver::check(stringify!($function), api.$function($($argument),*)),
            Err(error) => Err(error),
        }
    };
}

/// Like [`cu!`], for a function that gives its result through its first parameter.
macro_rules! cu_get {
    ($function:ident(_ $(, $argument:expr)* $(,)?)) => {{
        let mut result = std::mem::zeroed();
        $crate::driver::cu!($function(&raw mut result $(, $argument)*)).map(|()| result)
    }};
}

pub(crate) use {cu, cu_get};

/// The initialised driver, or an error if this thread may not call it now.
#[inline]
pub(crate) fn api() -> Result<&'static Api> {
    // SAFETY: `READY` is null or was made from a `&'static Api`.
    match unsafe { READY.load(Ordering::Acquire).as_ref() } {
        Some(api) if scope::current() != Scope::Callback => Ok(api),
        _ => initialise(),
    }
}

#[cold]
fn initialise() -> Result<&'static Api> {
    ensure!(
        !forked(),
        InvalidState,
        "CUDA cannot be used in the child of a fork: start a new program, or fork before any CUDA call"
    );
    ensure!(scope::current() != Scope::Callback, InvalidState, "a host callback may not call CUDA");
    let api = Api::get()?;
    let version = version_of(api)?;
    ensure!(
        version >= OLDEST_DRIVER,
        Unavailable,
        "the NVIDIA driver supports CUDA {version}, but {OLDEST_DRIVER} is the oldest that works: \
         install driver 525 or newer"
    );
    watch_for_fork();
    // SAFETY: `cuInit` may be called any number of times, from any thread.
    check("cuInit", unsafe { api.cuInit(0) })?;
    READY.store(ptr::from_ref(api).cast_mut(), Ordering::Release);
    Ok(api)
}

/// Whether this process is a forked child, in which no handle is valid and no lock can be trusted.
#[inline]
pub(crate) fn forked() -> bool {
    FORKED.load(Ordering::Relaxed)
}

fn watch_for_fork() {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        #[cfg(unix)]
        {
            extern "C" fn in_child() {
                FORKED.store(true, Ordering::Relaxed);
                READY.store(ptr::null_mut(), Ordering::Relaxed);
            }
            // SAFETY: the handler only stores to atomics, which is allowed after a fork.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
    });
}

#[inline]
pub(crate) fn check(call: &str, status: Result<CUresult, MissingSymbol>) -> Result<()> {
    match status {
        Ok(CUresult::CUDA_SUCCESS) => Ok(()),
        Ok(status) => Err(Error::from_driver(call, status.0)),
        Err(missing) => Err(missing.into()),
    }
}

/// Like [`check`], for the queries whose `CUDA_ERROR_NOT_READY` means "no".
pub(crate) fn check_ready(call: &str, status: Result<CUresult, MissingSymbol>) -> Result<bool> {
    match status {
        Ok(CUresult::CUDA_ERROR_NOT_READY) => Ok(false),
        status => check(call, status).map(|()| true),
    }
}

/// The text in a buffer that the driver has filled.
pub(crate) fn text(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

impl Error {
    /// The error for the `CUresult` that your own raw driver call returned.
    #[cold]
    pub fn from_driver(call: &str, code: u32) -> Self {
        let status = CUresult(code);
        let (kind, advice) = classify(status);
        // SAFETY: both functions write a pointer to a static string, or fail.
        let (name, meaning) = unsafe {
            (
                describe(|api, out| api.cuGetErrorName(status, out)),
                describe(|api, out| api.cuGetErrorString(status, out)),
            )
        };
        let name = name.unwrap_or_else(|| format!("code {code}"));
        let meaning = meaning.unwrap_or_else(|| "failed".into());
        Self::new(kind, format!("{call}: {meaning} ({name}){advice}"))
            .with_status(Library::Driver, code)
    }

    pub(crate) fn is(&self, status: CUresult) -> bool {
        self.status().is_some_and(|own| own.library() == Library::Driver && own.code() == status.0)
    }
}

/// Lets you apply `?` to the `result()` of your own raw call. [`Error::during`] can add the call's
/// name.
impl From<StatusError> for Error {
    #[cold]
    fn from(error: StatusError) -> Self {
        match error.library() {
            Library::Driver => Self::from_driver("a raw driver call", error.code()),
            library => {
                Self::new(ErrorKind::Other, error.to_string()).with_status(library, error.code())
            }
        }
    }
}

/// # Safety
/// If `ask` succeeds, it has written a pointer to a C string.
unsafe fn describe(
    ask: impl FnOnce(&Api, *mut *const c_char) -> Result<CUresult, MissingSymbol>,
) -> Option<String> {
    let mut text = ptr::null();
    let found = ask(Api::get().ok()?, &mut text).ok()? == CUresult::CUDA_SUCCESS;
    // SAFETY: by this function's contract.
    (found && !text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

fn classify(status: CUresult) -> (ErrorKind, &'static str) {
    use CUresult as C;
    match status {
        C::CUDA_ERROR_OUT_OF_MEMORY => (ErrorKind::OutOfMemory, ""),
        C::CUDA_ERROR_INVALID_VALUE | C::CUDA_ERROR_INVALID_DEVICE => {
            (ErrorKind::InvalidArgument, "")
        }
        C::CUDA_ERROR_NOT_FOUND => (ErrorKind::NotFound, ""),
        C::CUDA_ERROR_NOT_SUPPORTED
        | C::CUDA_ERROR_UNSUPPORTED_LIMIT
        | C::CUDA_ERROR_PEER_ACCESS_UNSUPPORTED => (ErrorKind::Unsupported, ""),
        C::CUDA_ERROR_NO_DEVICE => (
            ErrorKind::Unavailable,
            ". Check that `nvidia-smi` lists a GPU, that CUDA_VISIBLE_DEVICES does not hide it, and \
             that a container was started with access to it",
        ),
        C::CUDA_ERROR_STUB_LIBRARY => (
            ErrorKind::Unavailable,
            ". Take the toolkit's `stubs` folder off the library path, and install the NVIDIA driver",
        ),
        C::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => (
            ErrorKind::Unavailable,
            ". The driver's library and kernel module differ: restart the machine after an upgrade",
        ),
        C::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => (
            ErrorKind::Compile,
            ". The compiler is newer than the driver: update the driver, or use an older toolkit",
        ),
        C::CUDA_ERROR_INVALID_PTX
        | C::CUDA_ERROR_INVALID_IMAGE
        | C::CUDA_ERROR_INVALID_SOURCE
        | C::CUDA_ERROR_NO_BINARY_FOR_GPU => (ErrorKind::Compile, ""),
        C::CUDA_ERROR_ILLEGAL_ADDRESS
        | C::CUDA_ERROR_LAUNCH_TIMEOUT
        | C::CUDA_ERROR_ASSERT
        | C::CUDA_ERROR_HARDWARE_STACK_ERROR
        | C::CUDA_ERROR_ILLEGAL_INSTRUCTION
        | C::CUDA_ERROR_MISALIGNED_ADDRESS
        | C::CUDA_ERROR_INVALID_ADDRESS_SPACE
        | C::CUDA_ERROR_INVALID_PC
        | C::CUDA_ERROR_LAUNCH_FAILED
        | C::CUDA_ERROR_TENSOR_MEMORY_LEAK
        | C::CUDA_ERROR_CONTAINED
        | C::CUDA_ERROR_ECC_UNCORRECTABLE
        | C::CUDA_ERROR_NVLINK_UNCORRECTABLE
        | C::CUDA_ERROR_EXTERNAL_DEVICE => (
            ErrorKind::Sticky,
            ". This error is sticky: it comes from earlier work on the GPU, and every later call in \
             this context fails too, until the process ends",
        ),
        _ => (ErrorKind::Other, ""),
    }
}
