//! Compiled code in the form that the driver needs: aligned, NUL-terminated, and no shorter than
//! its header claims.

use std::ffi::c_void;

use crate::Result;
use crate::compile::decode;
use crate::error::{ensure, error};
use crate::memory::room_for;

const ELF_MAGIC: &[u8] = b"\x7fELF";
const FATBIN_MAGIC: &[u8] = &0xBA55_ED50u32.to_le_bytes();
const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
/// The `e_machine` value of an ELF file that is a cubin.
const ELF_CUDA: u64 = 190;

/// A kernel's symbol, and the sizes of its parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) symbol: String,
    pub(crate) sizes: Option<Vec<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Ptx,
    Cubin,
    Fatbin,
    /// A host's object file with device code in it, which only a linker takes.
    Object,
    /// A static library of such files.
    Library,
}

#[derive(Clone)]
pub(crate) struct Image {
    /// Ends with at least one zero byte.
    words: Vec<u64>,
    len: usize,
    format: Format,
}

impl Image {
    pub(crate) fn new(bytes: &[u8]) -> Result<Self> {
        let (format, claimed) = if bytes.starts_with(ELF_MAGIC) {
            (Format::Cubin, elf_len(bytes))
        } else if bytes.starts_with(FATBIN_MAGIC) {
            (Format::Fatbin, fatbin_len(bytes))
        } else {
            // `decode` would abort if memory ran out, so check first that there is room for its
            // worst case of three bytes per input byte.
            std::hint::black_box(room_for::<[u8; 3]>(bytes.len()))?;
            let text = decode(bytes);
            let text = text.trim_end_matches('\0');
            ensure!(
                text.contains(".version") && !text.contains('\0'),
                InvalidArgument,
                "these {} bytes are not PTX, a cubin or a fatbin; CUDA C++ goes to `Module::compile`",
                bytes.len()
            );
            return Self::copy(text.as_bytes(), Format::Ptx);
        };
        match claimed {
            Some(len) if len <= bytes.len() as u64 => Self::copy(bytes, format),
            _ => Err(error!(
                InvalidArgument,
                "the {format:?} is cut short: it has {} bytes, but its header needs {}",
                bytes.len(),
                claimed.map_or("more".into(), |len| len.to_string())
            )),
        }
    }

    /// Like [`new`](Self::new), with the formats that only a linker takes.
    pub(crate) fn for_linker(bytes: &[u8]) -> Result<Self> {
        if bytes.starts_with(ARCHIVE_MAGIC) {
            return Self::copy(bytes, Format::Library);
        }
        let image = Self::new(bytes)?;
        let is_object = image.format == Format::Cubin && field(bytes, 0x12, 2) != Some(ELF_CUDA);
        Ok(if is_object { Self { format: Format::Object, ..image } } else { image })
    }

    pub(crate) fn format(&self) -> Format {
        self.format
    }

    fn copy(bytes: &[u8], format: Format) -> Result<Self> {
        let mut words = room_for(bytes.len() / 8 + 1)?;
        words.resize(bytes.len() / 8 + 1, 0u64);
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Ok(Self { words, len: bytes.len(), format })
    }

    pub(crate) fn as_ptr(&self) -> *const c_void {
        self.words.as_ptr().cast()
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }

    /// The image's kernels, if it is PTX.
    pub(crate) fn entries(&self) -> Option<Vec<Entry>> {
        let bytes = self.bytes();
        (self.format == Format::Ptx).then(|| entries_of_ptx(&String::from_utf8_lossy(bytes)))
    }
}

/// The little-endian number of `size` bytes at `offset`.
pub(super) fn field(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let field = bytes.get(offset..offset + size)?;
    Some(field.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// The length that a 64-bit ELF file must have. The two header tables follow the contents, so this
/// is the end of the later table.
fn elf_len(bytes: &[u8]) -> Option<u64> {
    let table_end = |start, entry_size, count| {
        field(bytes, start, 8)?.checked_add(field(bytes, entry_size, 2)? * field(bytes, count, 2)?)
    };
    Some(table_end(0x20, 0x36, 0x38)?.max(table_end(0x28, 0x3A, 0x3C)?))
}

fn fatbin_len(bytes: &[u8]) -> Option<u64> {
    let (header, contents) = (field(bytes, 6, 2)?, field(bytes, 8, 8)?);
    header.checked_add(contents)
}

/// The PTX with each comment and string replaced by a space.
pub(super) fn code_of(mut ptx: &str) -> String {
    let mut code = String::with_capacity(ptx.len());
    while let Some(start) = ptx.find(['/', '"']) {
        code.push_str(&ptx[..start]);
        let after = match &ptx.as_bytes()[start..] {
            [b'/', b'/', ..] => ptx[start..].split_once('\n'),
            [b'/', b'*', ..] => ptx[start + 2..].split_once("*/"),
            // A string also ends at a newline, so an escaped quote cannot hide the next line.
            [b'"', ..] => ptx[start + 1..].split_once(['"', '\n']),
            _ => ptx[start..].split_once('/'),
        };
        code.push(' ');
        ptx = after.map_or("", |(_, after)| after);
    }
    code + ptx
}

/// The kernels that PTX defines.
pub(crate) fn entries_of_ptx(ptx: &str) -> Vec<Entry> {
    let code = code_of(ptx);
    let entries = code.split(".entry").skip(1).filter_map(|rest| {
        let (head, _) = rest.strip_prefix(char::is_whitespace)?.split_once('{')?;
        let (symbol, list) = head.split_once('(').unwrap_or((head, ")"));
        let list = list.split_once(')')?.0;
        let declarations = list.split(',').filter(|declaration| !declaration.trim().is_empty());
        // A head with a `;` only declares a kernel that is defined elsewhere.
        (!head.contains(';') || head.contains(".pragma")).then_some(Entry {
            symbol: symbol.split_whitespace().next()?.into(),
            sizes: declarations.map(parameter_size).collect(),
        })
    });
    entries.collect()
}

/// The size that `.param .u64 p` or `.param .align 8 .b8 p[24]` declares.
fn parameter_size(declaration: &str) -> Option<usize> {
    let bits = declaration
        .split(['.', ' ', '\t', '\n'])
        .find_map(|word| word.strip_prefix(['b', 'u', 's', 'f'])?.parse::<usize>().ok())?;
    let count = match declaration.split_once('[') {
        Some((_, rest)) => rest.split_once(']')?.0.trim().parse().ok()?,
        None => 1usize,
    };
    count.checked_mul(bits / 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ptx_gives_kernels_and_sizes() {
        let ptx = "// .entry commented(\n.extern .entry elsewhere(.param .u32 a);\n\
                   .visible .entry f(\n.param .u64 .ptr .align 1 p,\n.param .f32 x,\n\
                   .param .align 8 .b8 s[24]\n)\n.maxntid 64, 1, 1\n{ ret; }\n.entry bare { ret; }";
        let entry = |symbol: &str, sizes: &[usize]| Entry {
            symbol: symbol.into(),
            sizes: Some(sizes.into()),
        };
        assert_eq!(entries_of_ptx(ptx), [entry("f", &[8, 4, 24]), entry("bare", &[])]);
    }

    #[test]
    fn comments_and_strings_declare_nothing() {
        let ptx = ".file 1 \"a/*.entry b{\"\n/* .entry old(.param .u8 a) { }\n// */ .entry f(\n\
                   /* .param .u32 n, */ .param .u64\np /* (in, out) */) { } // /*\n.entry g { } /*";
        let found = entries_of_ptx(ptx).into_iter().map(|entry| (entry.symbol, entry.sizes));
        assert!(found.eq([("f".into(), Some(vec![8])), ("g".into(), Some(vec![]))]));
    }
}
