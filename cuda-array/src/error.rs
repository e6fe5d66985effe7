//! Shorthand for this crate's errors, which are `cuda_safe`'s.

use std::cell::Cell;
use std::panic::Location;
use std::path::Path;

/// An error of the kind `InvalidArgument`, with a message as for `format!`.
#[doc(hidden)]
#[macro_export]
macro_rules! __invalid {
    ($($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::InvalidArgument, ::std::format!($($message)+))
    };
}

/// An error of the kind `Numerical`, for a singular matrix or a failed iteration, with a message as
/// for `format!`.
#[doc(hidden)]
#[macro_export]
macro_rules! __numerical {
    ($($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::Numerical, ::std::format!($($message)+))
    };
}

/// Returns an [`invalid!`](crate::extend::invalid) error unless a condition holds.
#[doc(hidden)]
#[macro_export]
macro_rules! __ensure {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return ::std::result::Result::Err($crate::__invalid!($($message)+));
        }
    }};
}

#[allow(unused_imports, reason = "only some features have numerical errors")]
pub(crate) use crate::__numerical as numerical;
pub(crate) use crate::{__ensure as ensure, __invalid as invalid};

/// Runs the body of a public function, and prefixes any error with the function's name.
///
/// # Errors
/// If `body` fails.
pub fn named<R>(name: &str, body: impl FnOnce() -> cuda_safe::Result<R>) -> cuda_safe::Result<R> {
    body().map_err(|error| error.during(name))
}

thread_local! {
    static SITE: Cell<Option<&'static Location<'static>>> = const { Cell::new(None) };
}

/// A guard that records which source line is building an expression, so that an error which shows
/// only at evaluation can name that line. With nested calls, the outermost one's line is kept until
/// that call returns.
#[derive(Debug)]
#[allow(unreachable_pub, reason = "the code of `#[device]` uses it")]
pub struct Site {
    is_outermost: bool,
}

impl Site {
    /// Records the caller's line, unless an outer call has already recorded one.
    #[inline]
    #[track_caller]
    #[allow(unreachable_pub, reason = "the code of `#[device]` uses it")]
    pub fn enter() -> Self {
        let is_outermost = SITE.get().is_none();
        if is_outermost {
            SITE.set(Some(Location::caller()));
        }
        Self { is_outermost }
    }

    /// The recorded line, or `None` if there is none outside this crate.
    pub(crate) fn current() -> Option<&'static Location<'static>> {
        let sources = Path::new(file!()).parent()?;
        SITE.get().filter(|site| !Path::new(site.file()).starts_with(sources))
    }

    #[cold]
    pub(crate) fn mark(error: cuda_safe::Error) -> cuda_safe::Error {
        match Self::current() {
            Some(site) => error.at(site),
            None => error,
        }
    }
}

impl Drop for Site {
    #[inline]
    fn drop(&mut self) {
        if self.is_outermost {
            SITE.set(None);
        }
    }
}
