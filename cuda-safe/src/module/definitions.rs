//! The symbols that relocatable code exports to the other inputs of a link.

use std::collections::HashMap;
use std::ffi::CStr;

use super::image::{Format, Image, code_of, field};
use crate::Result;
use crate::error::error;

/// Refuses a symbol that two of the images define. Only cubins and PTX are inspected.
pub(super) fn check_unique(images: &[(&str, &Image)]) -> Result<()> {
    let mut owners = HashMap::new();
    for &(owner, image) in images {
        let mut names = match image.format() {
            Format::Cubin => of_cubin(image.bytes()).unwrap_or_default(),
            Format::Ptx => of_ptx(&String::from_utf8_lossy(image.bytes())),
            _ => continue,
        };
        names.sort();
        names.dedup();
        for name in names {
            if let Some(first) = owners.insert(name.clone(), owner) {
                return Err(error!(Compile, "`{name}` is defined both in {first} and in {owner}"));
            }
        }
    }
    Ok(())
}

/// The global symbols of a 64-bit ELF file that are neither weak nor undefined.
fn of_cubin(bytes: &[u8]) -> Option<Vec<String>> {
    const SYMBOL_TABLE: usize = 2;
    const SYMBOL_BYTES: usize = 24;
    const GLOBAL: u8 = 1;
    // Section numbers from here on stand for special cases, such as common symbols.
    const RESERVED: u64 = 0xFF00;
    let number = |bytes, offset, size| usize::try_from(field(bytes, offset, size)?).ok();
    let headers = bytes.get(number(bytes, 0x28, 8)?..)?;
    let sections: Vec<_> = headers.chunks(64).take(number(bytes, 0x3C, 2)?).collect();
    let contents = |header| bytes.get(number(header, 0x18, 8)?..)?.get(..number(header, 0x20, 8)?);
    let table = *sections.iter().find(|header| number(header, 4, 4) == Some(SYMBOL_TABLE))?;
    let names = contents(sections.get(number(table, 0x28, 4)?)?)?;
    let is_defined = |symbol: &&[u8]| {
        symbol[4] >> 4 == GLOBAL && matches!(field(symbol, 6, 2), Some(1..RESERVED))
    };
    let name = |symbol| {
        let name = CStr::from_bytes_until_nul(names.get(number(symbol, 0, 4)?..)?).ok()?;
        Some(name.to_string_lossy().into_owned())
    };
    contents(table)?.chunks_exact(SYMBOL_BYTES).filter(is_defined).map(name).collect()
}

/// The functions and variables that PTX defines as `.visible`.
fn of_ptx(ptx: &str) -> Vec<String> {
    let name = |rest: &str| {
        let end = rest.find([';', '{', '='])?;
        if rest[..end].contains(".func") && rest[end..].starts_with(';') {
            return None;
        }
        // Text in parentheses is a return value, the parameters or an attribute.
        let outside = rest[..end].split(['(', ')']).step_by(2);
        let mut words = outside.flat_map(|text| text.split([' ', '\t', '\n', '[']));
        let is_name = |word: &&str| word.starts_with(|c: char| c.is_alphabetic() || c == '_');
        words.find(is_name).map(str::to_owned)
    };
    code_of(ptx).split(".visible").skip(1).filter_map(name).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn ptx_defines_what_is_visible_and_has_a_body() {
        let ptx = ".visible .func (.param .b32 r) declared(.param .b32 a);
            .visible .func (.param .b32 r) f(\n.param .b32 a)\n{ ret; } // .visible .global .b8 no;
            .weak .func weak() { } .extern .global .u32 elsewhere;
            .visible .global .attribute(.managed) .align 4 .u32 table[2] = {1, 2};
            .visible .const .u32 c; .visible .entry k() .maxntid 1, 1, 1 { }";
        assert_eq!(super::of_ptx(ptx), ["f", "table", "c", "k"]);
    }
}
