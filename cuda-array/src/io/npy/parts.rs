//! Reading some rows of a file, and writing a file piece by piece.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::path::Path;

use cuda_safe::{Result, Stream};

pub(crate) use super::replace::replace;
use super::{Header, elements, file};
pub(crate) use super::{PIECE, write_elements};
use crate::error::ensure;
use crate::{Array, DType, Element};

/// Loads part of a file's array. Given the file's shape, `choose` returns an axis, the range to
/// load along that axis, and a value that is passed back to the caller.
pub(crate) fn load_rows<T: Element, R>(
    stream: &Stream,
    path: &Path,
    choose: impl FnOnce(&[usize]) -> Result<(usize, Range<usize>, R)>,
) -> Result<(R, Array<T>)> {
    let (mut file, len) = file::open(path)?;
    let mut header = Header::parse(&mut file, len)?;
    ensure!(header.dtype == T::DTYPE, "it holds {}, not {}", header.dtype, T::DTYPE);
    let (axis, rows, chosen) = choose(&header.shape)?;
    let skipped = std::mem::replace(&mut header.shape[axis], rows.len()) - rows.len();
    let inner =
        if header.is_column_major { &header.shape[..axis] } else { &header.shape[axis + 1..] };
    // This saturates only for an array with no elements, of which nothing is read.
    let bytes =
        |rows| inner.iter().chain([&size_of::<T>()]).fold(rows, |n: usize, &m| n.saturating_mul(m));
    let (run, gap, skip) = (bytes(rows.len()), bytes(skipped), bytes(rows.start));
    let mut runs = Runs { file: BufReader::new(file), run, gap, skip, left: 0 };
    Ok((chosen, Array::new(stream, elements(stream, &mut runs, header)?)))
}

/// Reads runs of `run` bytes that lie `gap` apart.
struct Runs {
    file: BufReader<File>,
    run: usize,
    gap: usize,
    /// The number of bytes to skip to the next run, once the `left` bytes of this run have been
    /// read.
    skip: usize,
    left: usize,
}

impl Read for Runs {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 {
            self.file.seek_relative(self.skip as i64)?;
            (self.skip, self.left) = (self.gap, self.run);
        }
        let most = into.len().min(self.left);
        self.file.read(&mut into[..most]).inspect(|count| self.left -= count)
    }
}

/// Begins a row-major file.
pub(crate) fn write_header(dtype: DType, shape: &[usize], to: &mut dyn Write) -> Result<()> {
    let header = Header { dtype, shape: shape.into(), is_column_major: false, is_swapped: false };
    Ok(to.write_all(&header.to_bytes()?)?)
}
