//! `.npz`: a zip file of `.npy` files.

use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use cuda_safe::{Error, ErrorKind, Result, Stream};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::Header;
use super::file::{self, bad_file, naming};
use super::replace::replace;
use crate::error::ensure;
use crate::{Array, Element};

const EXTENSION: &str = ".npy";
/// The longest name of an array, in bytes. A zip file stores a name's length in 16 bits.
const MAX_NAME: usize = u16::MAX as usize - EXTENSION.len();

/// An open `.npz` file, plain or compressed, whose arrays are loaded by name.
#[doc(alias = "NpzFile", alias = "npz")]
pub struct Archive {
    zip: ZipArchive<BufReader<File>>,
    /// In the order of the entries.
    names: Vec<String>,
    path: PathBuf,
    len: u64,
}

impl Archive {
    /// Opens the file and reads its list of arrays. This needs no GPU.
    ///
    /// # Errors
    /// If the file cannot be read, or is not a complete zip file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        naming("load", path.as_ref(), |path| {
            let (file, len) = file::open(path)?;
            let zip = ZipArchive::new(BufReader::new(file))
                .map_err(|error| failed(error).during("it is cut short, or no .npz file"))?;
            let names = zip.file_names().map(|name| {
                name.map(|name| name.strip_suffix(EXTENSION).unwrap_or(&name).to_owned())
            });
            let names = names.collect::<Result<_, _>>().map_err(failed)?;
            Ok(Self { zip, names, path: path.to_owned(), len })
        })
    }

    /// The arrays' names, in the file's order. NumPy calls unnamed ones `arr_0`, `arr_1` and so on.
    #[doc(alias = "files")]
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// The type and the shape of an array.
    ///
    /// # Errors
    /// If there is no array of that name, or as for [`Header::read`].
    pub fn header(&mut self, name: &str) -> Result<Header> {
        self.with_entry(name, |zip, index| {
            let mut entry = zip.by_index(index).map_err(failed)?;
            let len = entry.size();
            Header::parse(&mut entry, len)
        })
    }

    /// Loads an array. A compressed array is decompressed twice: the first pass only verifies its
    /// size, and keeps nothing.
    ///
    /// # Errors
    /// If there is no array of that name, if its size or its checksum is not what the file says, or
    /// as for [`Array::load`].
    pub fn load<T: Element>(&mut self, stream: &Stream, name: &str) -> Result<Array<T>> {
        let file_len = self.len;
        self.with_entry(name, |zip, index| {
            let len = proven_len(zip, index, file_len)?;
            let mut entry = zip.by_index(index).map_err(failed)?;
            let array = super::read(stream, &mut entry, len)?;
            // The zip reader verifies the checksum only when it reaches the end of the entry.
            io::copy(&mut entry, &mut io::sink())
                .map_err(|error| Error::from(error).during("comparing its checksum"))?;
            Ok(array)
        })
    }

    fn with_entry<R>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut ZipArchive<BufReader<File>>, usize) -> Result<R>,
    ) -> Result<R> {
        naming(&format!("load of {name:?} out"), &self.path, |_| {
            let index = self.zip.index_for_name(&format!("{name}{EXTENSION}"));
            let index = index.or_else(|| self.zip.index_for_name(name)).ok_or_else(|| {
                let (count, first) = (self.names.len(), &self.names[..self.names.len().min(20)]);
                let message =
                    format!("it is none of the {count} arrays, which begin with {first:?}");
                Error::new(ErrorKind::NotFound, message)
            })?;
            read(&mut self.zip, index)
        })
    }
}

fn failed(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => error.into(),
        error => bad_file("its zip structure is damaged, or of a kind that is not supported")
            .with_source(error),
    }
}

/// The size of an entry, after checking that the file really holds that many bytes.
fn proven_len(zip: &mut ZipArchive<BufReader<File>>, index: usize, file_len: u64) -> Result<u64> {
    let entry = zip.by_index(index).map_err(failed)?;
    let claimed = entry.size();
    let held = if entry.compression() == CompressionMethod::Stored {
        entry.compressed_size().min(file_len.saturating_sub(entry.data_start().unwrap_or(0)))
    } else {
        io::copy(&mut entry.take(claimed.saturating_add(1)), &mut io::sink())?
    };
    if held != claimed {
        return Err(bad_file(format!("its entry claims {claimed} bytes, but holds {held}")));
    }
    Ok(claimed)
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Archive").field(&self.path).field(&self.names).finish()
    }
}

/// An [`Array`] of any element type, for [`savez`].
pub trait AnyArray: sealed::Sealed {}

impl<T: Element> AnyArray for Array<T> {}

mod sealed {
    use super::{Array, Element, Result, Write};

    pub trait Sealed {
        fn write_npy(&self, to: &mut dyn Write) -> Result<()>;
    }

    impl<T: Element> Sealed for Array<T> {
        fn write_npy(&self, to: &mut dyn Write) -> Result<()> {
            crate::npy::write(self, to)
        }
    }
}

/// Writes named arrays as a `.npz` file at exactly `path`.
///
/// # Errors
/// If a name is repeated, contains a NUL or is over 65,531 bytes, or as for [`Array::save`]. Any
/// existing file is then unchanged.
pub fn savez(path: impl AsRef<Path>, arrays: &[(&str, &dyn AnyArray)]) -> Result<()> {
    naming("savez", path.as_ref(), |path| save(path, arrays, CompressionMethod::Stored))
}

/// [`savez`], with each array deflated.
///
/// # Errors
/// As for `savez`.
pub fn savez_compressed(path: impl AsRef<Path>, arrays: &[(&str, &dyn AnyArray)]) -> Result<()> {
    naming("savez", path.as_ref(), |path| save(path, arrays, CompressionMethod::Deflated))
}

fn save(path: &Path, arrays: &[(&str, &dyn AnyArray)], method: CompressionMethod) -> Result<()> {
    let mut seen = HashSet::new();
    for (name, _) in arrays {
        ensure!(name.len() <= MAX_NAME, "a name of {} bytes is over {MAX_NAME}", name.len());
        // Python would truncate the name at a NUL.
        ensure!(!name.contains('\0'), "the name {name:?} holds a NUL");
        ensure!(seen.insert(name), "the name {name:?} comes twice");
    }
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    replace(path, |file| {
        let mut zip = ZipWriter::new(file);
        for (name, array) in arrays {
            zip.start_file(format!("{name}{EXTENSION}"), options).map_err(failed)?;
            array.write_npy(&mut zip).map_err(|error| error.during(format_args!("{name:?}")))?;
        }
        zip.finish().map(drop).map_err(failed)
    })
}
