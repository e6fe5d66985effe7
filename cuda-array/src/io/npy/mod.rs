//! NumPy's `.npy` and `.npz` files, with the feature `npy`.
//!
//! Use [`Array::save`] and [`Array::load`] for one array, and [`savez`] and [`Archive`] for
//! several. A [`Header`] gives an array's type and shape without loading it.
//!
//! ```
//! use cuda_array::npy::{self, Archive};
//! use cuda_array::{Array, DType, Stream};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("set.npz");
//! let gpu = Stream::on_device(0)?;
//! let points = Array::from_slice(&gpu, [2, 2], &[0.5f32, 1.0, 1.5, 2.0])?;
//! let labels = Array::from_slice(&gpu, [2], &[7u8, 9])?;
//! npy::savez(&path, &[("points", &points), ("labels", &labels)])?;
//!
//! let mut archive = Archive::open(&path)?;
//! assert_eq!(archive.header("labels")?.dtype(), DType::U8);
//! assert_eq!(archive.load::<u8>(&gpu, "labels")?.to_vec()?, [7, 9]);
//! # Ok::<(), cuda_array::Error>(())
//! ```

#![allow(unsafe_code)]

mod archive;
mod file;
mod header;
#[cfg(feature = "nccl")]
pub(crate) mod parts;
mod replace;

use std::io::{self, Read, Write};
use std::path::Path;

use cuda_safe::{Result, Stream};

pub use self::archive::{AnyArray, Archive, savez, savez_compressed};
use self::file::{bad_file, naming};
pub use self::header::Header;
use self::replace::replace;
use crate::error::{ensure, named};
use crate::expr::materialize;
use crate::graph::{Node, Term, View};
use crate::host::filled;
use crate::{Array, DType, Element, Expr};

/// How many bytes are on the host at a time. Every element's size divides it.
pub(crate) const PIECE: usize = 16 << 20;

/// With the feature `npy`.
impl<T: Element> Array<T> {
    /// Loads the array in a `.npy` file. The array is column-major if the file is.
    ///
    /// # Errors
    /// If the file holds another element type, or as for [`Header::read`], which can tell the type
    /// beforehand. These errors come before any memory is allocated. Also if memory runs out, or
    /// inside a graph capture.
    pub fn load(stream: &Stream, path: impl AsRef<Path>) -> Result<Self> {
        naming("load", path.as_ref(), |path| {
            let (mut file, len) = file::open(path)?;
            read(stream, &mut file, len)
        })
    }

    /// [`load`](Self::load) of a file of any type, converted as [`cast`](Self::cast) does.
    ///
    /// # Errors
    /// As for `load`, or if the file's numbers are complex and `T` is not.
    pub fn load_converted(stream: &Stream, path: impl AsRef<Path>) -> Result<Self> {
        naming("load", path.as_ref(), |path| {
            let (mut file, len) = file::open(path)?;
            read_converted(stream, &mut file, len)
        })
    }

    /// Waits for the elements, and writes them as a `.npy` file at exactly `path`. A view that is
    /// neither row-major nor column-major is first copied on the device.
    ///
    /// # Errors
    /// If the file cannot be written, if earlier work failed, or if `T` is `bf16`, which the format
    /// lacks. Any existing file is then unchanged.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        naming("save", path.as_ref(), |path| replace(path, |file| write(self, file)))
    }

    /// [`load`](Self::load) from a pipe, a buffer or any other reader. It reads no byte past the
    /// array, so several arrays can be read in turn from `&mut reader`.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let mut bytes = Vec::new();
    /// Array::from_slice(&gpu, [2], &[7u8, 9])?.write_npy(&mut bytes)?;
    /// assert_eq!(Array::<u8>::read_npy(&gpu, &bytes[..])?.to_vec()?, [7, 9]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `load`. A reader has no known length, so truncated input is detected only after the
    /// array has been allocated.
    pub fn read_npy(stream: &Stream, mut reader: impl Read) -> Result<Self> {
        named("read_npy", || read(stream, &mut reader, u64::MAX))
    }

    /// [`load_converted`](Self::load_converted) from any reader.
    ///
    /// # Errors
    /// As for `load_converted` and [`read_npy`](Self::read_npy).
    pub fn read_npy_converted(stream: &Stream, mut reader: impl Read) -> Result<Self> {
        named("read_npy", || read_converted(stream, &mut reader, u64::MAX))
    }

    /// Waits for the elements, writes what [`save`](Self::save) would to any writer, and flushes
    /// it.
    ///
    /// # Errors
    /// As for `save`, but part of the data may have been written.
    pub fn write_npy(&self, mut writer: impl Write) -> Result<()> {
        named("write_npy", || {
            write(self, &mut writer)?;
            Ok(writer.flush()?)
        })
    }
}

/// `from` holds at most `len` bytes.
fn read<T: Element>(stream: &Stream, from: &mut dyn Read, len: u64) -> Result<Array<T>> {
    let header = Header::parse(from, len)?;
    ensure!(header.dtype == T::DTYPE, "it holds {}, not {}", header.dtype, T::DTYPE);
    elements(stream, from, header).map(|view| Array::new(stream, view))
}

fn read_converted<T: Element>(stream: &Stream, from: &mut dyn Read, len: u64) -> Result<Array<T>> {
    let header = Header::parse(from, len)?;
    let fits = T::DTYPE.is_complex() || !header.dtype.is_complex();
    ensure!(fits, "it holds {}, whose imaginary parts {} would lose", header.dtype, T::DTYPE);
    let stored = Node::unwatched(elements(stream, from, header)?);
    let stored = Term { node: Ok(stored), stream: Some(stream.clone()) };
    materialize(Expr::<T>::new(stored.cast(T::DTYPE)))
}

/// Reads the elements that follow `header`.
fn elements(stream: &Stream, from: &mut dyn Read, header: Header) -> Result<View> {
    let (dtype, mut shape) = (header.dtype, header.shape);
    if header.is_column_major {
        shape.reverse();
    }
    // SAFETY: the view is returned only after the loop below has written every piece of it.
    let view = unsafe { View::uninit(stream, dtype, &shape) }?;
    let bytes = view.span()?;
    let mut host = filled(0, bytes.len().min(PIECE))?;
    for piece in bytes.chunks(PIECE)? {
        let host = &mut host[..piece.len()];
        from.read_exact(host).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                bad_file(format!("it is cut short, inside its {} bytes of elements", bytes.len()))
            }
            _ => error.into(),
        })?;
        if header.is_swapped {
            host.chunks_exact_mut(dtype.size() / (1 + usize::from(dtype.is_complex())))
                .for_each(<[u8]>::reverse);
        }
        stream.copy_from_host(host, &piece)?;
    }
    Ok(if header.is_column_major { view.with(view.layout.reversed_axes()) } else { view })
}

fn write<T: Element>(array: &Array<T>, to: &mut dyn Write) -> Result<()> {
    let is_column_major = !array.is_contiguous() && array.t().is_contiguous();
    let shape = array.shape().into();
    let header = Header { dtype: T::DTYPE, shape, is_column_major, is_swapped: false };
    to.write_all(&header.to_bytes()?)?;
    write_elements(&if is_column_major { array.t() } else { array.view() }, to)
}

/// Writes the array's elements in row-major order.
pub(crate) fn write_elements<T: Element>(array: &Array<T>, to: &mut dyn Write) -> Result<()> {
    let bytes = array.to_contiguous()?.span()?.bytes();
    let mut host = filled(0, bytes.len().min(PIECE))?;
    for piece in bytes.chunks(PIECE)? {
        let host = &mut host[..piece.len()];
        array.stream().copy_to_host(&piece, host)?;
        if T::DTYPE == DType::Bool {
            host.iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
        to.write_all(host)?;
    }
    Ok(())
}
