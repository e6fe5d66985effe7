//! What comes before the elements: a signature, a version, a length and a Python dictionary.

use std::io::{self, Read};
use std::path::Path;

use cuda_safe::{Error, ErrorKind, Result};
use py_literal::Value;

use super::file::{self, bad_file, naming};
use crate::DType;
use crate::layout::{Shape, checked_len};

const SIGNATURE: &[u8] = b"\x93NUMPY";
/// The longest dictionary that is accepted, in bytes. NumPy has the same limit.
const MAX_LEN: usize = 10_000;
/// The elements start at a multiple of this.
const ALIGNMENT: usize = 64;
const NATIVE: char = if cfg!(target_endian = "little") { '<' } else { '>' };

/// What a `.npy` file, or an entry of an [`Archive`](super::Archive), says of its array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub(super) dtype: DType,
    pub(super) shape: Shape,
    pub(super) is_column_major: bool,
    /// Whether the byte order differs from the host's.
    pub(super) is_swapped: bool,
}

impl Header {
    /// The header of a `.npy` file. It needs no GPU.
    ///
    /// # Errors
    /// If the file cannot be read, is not a `.npy` file or is shorter than its header says. Also if
    /// it holds something that an array cannot, such as text, records or Python objects.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        naming("load", path.as_ref(), |path| {
            let (mut file, len) = file::open(path)?;
            Self::parse(&mut file, len)
        })
    }

    /// The type of the elements, in either byte order.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether the elements are in column-major order.
    #[doc(alias = "fortran_order")]
    pub fn is_column_major(&self) -> bool {
        self.is_column_major
    }

    /// Reads the header, and checks that the `len` bytes of `from` include all the elements.
    pub(super) fn parse(from: &mut dyn Read, len: u64) -> Result<Self> {
        let mut from = from.take(len);
        let header = Self::from_dictionary(&read_dictionary(&mut from)?)?;
        let Self { dtype, shape, .. } = &header;
        let (needed, left) = (checked_len(shape)? as u128 * dtype.size() as u128, from.limit());
        if needed > left.into() {
            return Err(bad_file(format!(
                "it is cut short: shape {shape:?} of {dtype} takes {needed} bytes, but {left} follow \
                 the header"
            )));
        }
        Ok(header)
    }

    fn from_dictionary(text: &str) -> Result<Self> {
        // This check also bounds the nesting depth, in which the parser's time is exponential.
        if text.matches(['{', '(', '[']).count() > 3 {
            return Err(unsupported("it holds records: save each field by itself".into()));
        }
        let damaged = || bad_file(format!("its header is damaged: {:.200}", text.trim()));
        // Python 2 wrote some sizes as `3L`.
        let value: Value = text.replace('L', "").trim().parse().map_err(|_| damaged())?;
        let field = |name: &str| {
            let is_named = |key: &Value| key.as_string().is_some_and(|key| key == name);
            value.as_dict()?.iter().find(|(key, _)| is_named(key)).map(|(_, value)| value)
        };
        let size = |size: &Value| size.as_integer()?.try_into().ok();
        let shape = field("shape").and_then(|shape| shape.as_tuple()?.iter().map(size).collect());
        let order = field("fortran_order").and_then(Value::as_boolean);
        let description = field("descr").and_then(Value::as_string);
        let (Some(shape), Some(is_column_major), Some(description)) = (shape, order, description)
        else {
            return Err(damaged());
        };

        let wanted = description.strip_prefix(['<', '>', '|', '=']).unwrap_or(description);
        let dtype =
            DType::ALL.iter().copied().find(|&dtype| code(dtype).is_some_and(|c| c == wanted));
        let dtype = dtype.ok_or_else(|| {
            let what = match wanted.chars().next() {
                Some('O') => "pickled Python objects",
                Some('U' | 'S') => "text",
                Some('M' | 'm') => "dates or durations",
                _ => "elements",
            };
            unsupported(format!("it holds {what} of type {description:.20}, which no array can"))
        })?;
        let is_swapped = description.starts_with(['<', '>']) && !description.starts_with(NATIVE);
        Ok(Self { dtype, shape, is_column_major, is_swapped })
    }

    /// Encodes the header in format version 1.0, which has room for any shape, and with the host's
    /// byte order.
    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        let Self { dtype, shape, .. } = self;
        let code = code(*dtype).ok_or_else(|| {
            unsupported(format!(
                "NumPy's files have no {dtype}: cast it to float32, which is exact"
            ))
        })?;
        let byte_order = if dtype.size() == 1 { '|' } else { NATIVE };
        let order = Value::Boolean(self.is_column_major);
        let shape = Value::Tuple(shape.iter().map(|&size| Value::Integer(size.into())).collect());
        let text = format!(
            "{{'descr': '{byte_order}{code}', 'fortran_order': {order}, 'shape': {shape}, }}"
        );
        let start = SIGNATURE.len() + 4;
        let len = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
        let padded = format!("{text:width$}\n", width = len - 1);
        Ok([SIGNATURE, &[1, 0], &(len as u16).to_le_bytes(), padded.as_bytes()].concat())
    }
}

fn read_dictionary(from: &mut dyn Read) -> Result<String> {
    let mut fill = |bytes: &mut [u8]| {
        from.read_exact(bytes).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => bad_file("it is cut short, inside its header"),
            _ => error.into(),
        })
    };
    let (mut signature, mut version, mut len) = ([0; SIGNATURE.len()], [0; 2], [0; 4]);
    fill(&mut signature)?;
    match &signature[..] {
        SIGNATURE => fill(&mut version)?,
        [b'P', b'K', ..] => {
            return Err(bad_file(
                "it is not a .npy file but a zip file, as a .npz is: unpack it, or open it as an `npy::Archive`",
            ));
        }
        _ => return Err(bad_file("it is not a .npy file")),
    }
    match version {
        [1, 0] => fill(&mut len[..2])?,
        [2 | 3, 0] => fill(&mut len)?,
        [major, minor] => {
            return Err(unsupported(format!("version {major}.{minor} is not 1 to 3")));
        }
    }
    let len = u32::from_le_bytes(len) as usize;
    if len > MAX_LEN {
        return Err(bad_file(format!("its header of {len} bytes is over the {MAX_LEN} allowed")));
    }
    let mut text = vec![0; len];
    fill(&mut text)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// NumPy's name for a type, without the byte order.
fn code(dtype: DType) -> Option<String> {
    use DType::*;
    let kind = match dtype {
        Bool => 'b',
        I8 | I16 | I32 | I64 => 'i',
        U8 | U16 | U32 | U64 => 'u',
        F16 | F32 | F64 => 'f',
        C64 | C128 => 'c',
        BF16 => return None,
    };
    Some(format!("{kind}{}", dtype.size()))
}

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}
