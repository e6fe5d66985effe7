//! The one error type.

use std::fmt::{self, Display};
use std::io;
use std::panic::Location;
use std::sync::Arc;

use cuda_sys::{Library, LoadError, MissingSymbol};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong: the call, the cause, the numbers and the library's own status code.
///
/// If another error caused this one, such as an [`io::Error`], the cause is available as
/// [`source`](std::error::Error::source). `Display` leaves out the source's text, and `Debug`
/// includes it.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let error = gpu.zeros::<f32>(4)?.slice(2..9).unwrap_err();
/// assert_eq!(error.kind(), cuda_safe::ErrorKind::InvalidArgument);
/// assert_eq!(error.to_string(), "the range 2..9 does not fit in 4 elements");
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "cuGetErrorName", alias = "cuGetErrorString")]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    status: Option<Status>,
    location: Option<&'static Location<'static>>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The broad cause of an [`Error`], for callers that handle some causes and not others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A library, the driver or a device is missing or cannot be used.
    Unavailable,
    /// The device, the driver or the library lacks a feature.
    Unsupported,
    /// A size, shape, type or other argument does not fit.
    InvalidArgument,
    /// The call is not allowed now: in a capture, a callback or a submission, while the host holds
    /// the memory, or after `fork`.
    InvalidState,
    /// A module has no kernel or variable of that name.
    NotFound,
    /// Device or pinned memory ran out, or the pool's limit was reached.
    OutOfMemory,
    /// Source did not compile, link or load. The message holds the log.
    Compile,
    /// A kernel faulted. The context is lost, and every later call in it fails too.
    Sticky,
    /// A matrix is singular or indefinite, or an iteration did not converge.
    #[doc(alias = "LinAlgError")]
    Numerical,
    /// A time limit ran out.
    Timeout,
    /// A file could not be read or written.
    Io,
    /// Any other failure; see [`Error::status`].
    Other,
}

/// The status code that one of NVIDIA's libraries returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Status {
    library: Library,
    code: u32,
}

impl Status {
    /// The library whose code this is.
    pub fn library(self) -> Library {
        self.library
    }

    /// The raw code: a `CUresult`, a `cublasStatus_t` and so on.
    pub fn code(self) -> u32 {
        self.code
    }
}

impl Error {
    /// An error of your own, for crates that build on this one.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            status: None,
            location: None,
            source: None,
        }))
    }

    /// Puts `what` and a colon before the message.
    #[must_use]
    #[cold]
    pub fn during(mut self, what: impl Display) -> Self {
        self.0.message = format!("{what}: {}", self.0.message);
        self
    }

    /// Adds the line of user code that caused the error, for an error that is reported by a later
    /// call. If the error already has a location, it keeps that one.
    #[must_use]
    #[cold]
    pub fn at(mut self, location: &'static Location<'static>) -> Self {
        if self.0.location.is_none() {
            self.0.message = format!("{} (at {location})", self.0.message);
            self.0.location = Some(location);
        }
        self
    }

    /// The line that [`at`](Self::at) named, such as the one that built a bad expression.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.location
    }

    /// Records the status code that `library` returned.
    #[must_use]
    pub fn with_status(mut self, library: Library, code: u32) -> Self {
        self.0.status = Some(Status { library, code });
        self
    }

    /// Records the error that caused this one, as its [`source`](std::error::Error::source).
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The status that one of NVIDIA's libraries returned, if the error came from such a call.
    pub fn status(&self) -> Option<Status> {
        self.0.status
    }

    /// The raw code of [`status`](Self::status).
    pub fn code(&self) -> Option<u32> {
        self.0.status.map(Status::code)
    }

    /// Whether the context is lost for the rest of the process.
    pub fn is_sticky(&self) -> bool {
        self.0.kind == ErrorKind::Sticky
    }

    /// Replaces the kind and the message, and keeps the status.
    pub(crate) fn reworded(mut self, kind: ErrorKind, message: String) -> Self {
        (self.0.kind, self.0.message) = (kind, message);
        self
    }

    pub(crate) fn io(what: impl Display, error: io::Error) -> Self {
        Self::from(error).during(what)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// `main` prints a returned error with `Debug`, and a compiler's log must stay readable there.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)?;
        std::iter::successors(std::error::Error::source(self), |cause| cause.source())
            .try_for_each(|cause| write!(f, "\ncaused by: {cause}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        // Returns the error itself, since callers could not downcast the `Arc` around it.
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// An error of the kind [`Io`](ErrorKind::Io), whose source is `error`.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        // The operating system's own message stays in the source.
        let message = match error.kind() {
            NotFound => "it does not exist",
            PermissionDenied => "access is not allowed",
            IsADirectory => "it is a folder",
            NotADirectory => "a part of the path is not a folder",
            InvalidFilename | InvalidInput => "the system does not take that name or value",
            ReadOnlyFilesystem => "its disk is read-only",
            StorageFull | QuotaExceeded => "there is no room on its disk",
            FileTooLarge => "it would be larger than the system allows",
            UnexpectedEof => "it is cut short",
            InvalidData => "it is damaged",
            OutOfMemory => {
                return Self::new(ErrorKind::OutOfMemory, "the host has no room for it")
                    .with_source(error);
            }
            other => &other.to_string(),
        };
        Self::new(ErrorKind::Io, message).with_source(error)
    }
}

// A `LoadError` or a `MissingSymbol` is the whole error and not its cause, so its text becomes the
// message and there is no source.
impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        Self::new(ErrorKind::Unavailable, error.to_string())
    }
}

impl From<MissingSymbol> for Error {
    fn from(error: MissingSymbol) -> Self {
        Self::new(ErrorKind::Unsupported, error.to_string())
    }
}

/// An [`Error`] of a kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($kind, $($message)+));
        }
    };
}

pub(crate) use {ensure, error};

/// Shows a number of bytes in binary units.
pub(crate) struct Bytes(pub(crate) usize);

impl Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.checked_ilog(1024) {
            None | Some(0) => write!(f, "{} bytes", self.0),
            Some(power) => {
                let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
                write!(f, "{:.1} {unit}", self.0 as f64 / 1024f64.powi(power as i32))
            }
        }
    }
}
