//! Opening files, and their errors.

use std::fs::{self, File};
use std::path::Path;

use cuda_safe::{Error, ErrorKind, Result};

pub(super) fn bad_file(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Io, message)
}

/// Names the operation and the file in an error.
pub(super) fn naming<R>(
    name: &str,
    path: &Path,
    operation: impl FnOnce(&Path) -> Result<R>,
) -> Result<R> {
    operation(path).map_err(|error| error.during(format_args!("{name} of {}", path.display())))
}

/// Refuses anything but a regular file. A pipe has no length to check a header against, and a
/// device must not be replaced.
pub(super) fn check_regular(metadata: &fs::Metadata) -> Result<()> {
    if metadata.is_file() { Ok(()) } else { Err(bad_file("it is not a regular file")) }
}

/// The file and its length.
pub(super) fn open(path: &Path) -> Result<(File, u64)> {
    let metadata = fs::metadata(path)?;
    check_regular(&metadata)?;
    Ok((File::open(path)?, metadata.len()))
}
