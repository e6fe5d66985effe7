//! Shorthand for this crate's errors, which are `cuda_safe`'s.

/// An error about an argument, with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => {
        cuda_safe::Error::new(cuda_safe::ErrorKind::InvalidArgument, format!($($message)+))
    };
}

/// An error about a singular or indefinite matrix, or an iteration, with a formatted message.
macro_rules! numerical {
    ($($message:tt)+) => {
        cuda_safe::Error::new(cuda_safe::ErrorKind::Numerical, format!($($message)+))
    };
}

/// Returns an error about an argument unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}

pub(crate) use {ensure, invalid, numerical};

/// Runs a public function's body, and names it in its errors.
pub(crate) fn named<R>(
    name: &str,
    body: impl FnOnce() -> cuda_safe::Result<R>,
) -> cuda_safe::Result<R> {
    body().map_err(|error| error.during(name))
}
