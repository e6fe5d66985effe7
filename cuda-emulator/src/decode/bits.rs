//! Logic, shifts and bit fields.

use super::site::{Decoded, Site, unsupported, with_integer, with_word};
use crate::machine::Mask;
use crate::ptx::Type;

const U32: Type = Type::U32;

/// A mask of the lowest `count` bits.
fn ones(count: u64) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

pub(super) fn logic(site: &mut Site<'_, '_, '_>) -> Decoded {
    let ty = site.ty()?;
    if ty == Type::Pred {
        let second = (site.opcode != "not").then_some(ty);
        let [d, a, b, _] = site.slots([Some(ty), Some(ty), second, None])?;
        site.logic([d, a, b], combiner(site.opcode)?);
        return Ok(());
    }
    match site.opcode {
        "and" => with_word!(ty, T => site.binary(|a: T, b: T| a & b)),
        "or" => with_word!(ty, T => site.binary(|a: T, b: T| a | b)),
        "xor" => with_word!(ty, T => site.binary(|a: T, b: T| a ^ b)),
        "not" => with_word!(ty, T => site.unary(|a: T| !a)),
        _ => site.each(ty, &[ty], |[a, ..]| (a == 0).into()),
    }
}

pub(super) fn combiner(name: &str) -> Decoded<fn(Mask, Mask) -> Mask> {
    Ok(match name {
        "and" => |a, b| a & b,
        "or" => |a, b| a | b,
        "xor" => |a, b| a ^ b,
        "not" => |a, _| !a,
        _ => return unsupported(),
    })
}

/// `lop3`: any function of three bits, given by its truth table.
pub(super) fn lookup(site: &mut Site<'_, '_, '_>) -> Decoded {
    site.require(&["b32"])?;
    site.each(U32, &[U32; 4], |[a, b, c, table]| {
        let term = |value: u64, wanted: u64| if wanted != 0 { value } else { !value };
        let rows = (0..8).filter(|row| table >> row & 1 != 0);
        rows.fold(0, |all, row| all | term(a, row & 4) & term(b, row & 2) & term(c, row & 1))
    })
}

pub(super) fn shift(site: &mut Site<'_, '_, '_>) -> Decoded {
    let ty = site.integer_type()?;
    match site.opcode {
        "shl" => with_word!(ty, T => site.binary(T::unbounded_shl)),
        _ => with_integer!(ty, T => site.binary(T::unbounded_shr)),
    }
}

pub(super) fn funnel_shift(site: &mut Site<'_, '_, '_>) -> Decoded {
    site.require(&["b32"])?;
    let left = site.require(&["l", "r"])? == "l";
    let wrap = if site.require(&["wrap", "clamp"])? == "wrap" { 31 } else { u32::MAX };
    site.ternary(move |low: u32, high: u32, by: u32| {
        let by = (by & wrap).min(32);
        let down = if left { 32u32.wrapping_sub(by) } else { by };
        low.unbounded_shr(down) | high.unbounded_shl(32u32.wrapping_sub(down))
    })
}

pub(super) fn permute(site: &mut Site<'_, '_, '_>) -> Decoded {
    site.require(&["b32"])?;
    // Each mode is four ordinary selectors, of which the operand's lowest two bits choose one.
    let selectors = site.modifier(|mode| match mode {
        "f4e" => Some([0x3210, 0x4321, 0x5432, 0x6543]),
        "b4e" => Some([0x5670, 0x6701, 0x7012, 0x0123]),
        "rc8" => Some([0x0000, 0x1111, 0x2222, 0x3333]),
        "ecl" => Some([0x3210, 0x3211, 0x3222, 0x3333]),
        "ecr" => Some([0x0000, 0x1110, 0x2210, 0x3210]),
        "rc16" => Some([0x1010, 0x3232, 0x1010, 0x3232]),
        _ => None,
    });
    #[inline(always)]
    fn permute(a: u32, b: u32, selector: u32) -> u32 {
        let byte = |nibble: u32| {
            let byte = (if nibble & 4 == 0 { a } else { b }) >> ((nibble & 3) << 3) & 0xFF;
            if nibble & 8 == 0 { byte } else { (byte >> 7).wrapping_mul(0xFF) }
        };
        let low = byte(selector) | byte(selector >> 4) << 8;
        low | byte(selector >> 8) << 16 | byte(selector >> 12) << 24
    }
    match selectors {
        None => site.ternary(permute),
        Some(selectors) => site.each(U32, &[U32; 3], move |[a, b, c, _]| {
            permute(a as u32, b as u32, selectors[c as usize % 4]).into()
        }),
    }
}

pub(super) fn count(site: &mut Site<'_, '_, '_>) -> Decoded {
    let ty = site.integer_type()?;
    match site.opcode {
        "popc" => with_word!(ty, T => site.unary(T::count_ones)),
        "clz" => with_word!(ty, T => site.unary(T::leading_zeros)),
        "brev" => with_word!(ty, T => site.unary(T::reverse_bits)),
        "bfind" => {
            let from_top = site.has("shiftamt");
            site.each(U32, &[ty], move |[a, ..]| {
                let magnitude = if ty.value(a) < 0 { !a } else { a };
                let position = |bit| if from_top { ty.bits() - 1 - bit } else { bit };
                magnitude.checked_ilog2().map_or(u32::MAX, position).into()
            })
        }
        _ => site.each(U32, &[U32, U32, Type::S32], |[mask, base, offset, _]| {
            let (base, skip) = (base % 32, (offset as i64).unsigned_abs().saturating_sub(1));
            let set = |bit: &u64| mask >> bit & 1 != 0;
            let found = match offset as i64 {
                0 => Some(base).filter(set),
                1.. => (base..32).filter(set).nth(skip as usize),
                _ => (0..=base).rev().filter(set).nth(skip as usize),
            };
            found.unwrap_or(u64::MAX)
        }),
    }
}

pub(super) fn field(site: &mut Site<'_, '_, '_>) -> Decoded {
    let ty = site.integer_type()?;
    let low_bits = move |value: u64, count: u64| match count {
        0 => 0,
        64.. => value,
        _ if ty.is_signed() => Type::Signed(count as u32).extend(value),
        _ => value & ones(count),
    };
    // Contrary to the specification, the 64-bit forms use all the bits of the position and the
    // length, not only the low eight.
    let read = if ty.bits() == 64 { u64::MAX } else { 0xFF };
    match site.opcode {
        "bfe" => site.each(ty, &[ty, U32, U32], move |[a, start, count, _]| {
            low_bits((ty.value(a) >> (start & read).min(64)) as u64, count & read)
        }),
        "bfi" => site.each(ty, &[ty, ty, U32, U32], move |[field, base, start, count]| {
            let place = |bits: u64| bits.unbounded_shl((start & read) as u32);
            let mask = place(ones(count & read));
            base & !mask | place(field) & mask
        }),
        _ => {
            let wrap = if site.require(&["wrap", "clamp"])? == "wrap" { 31 } else { u64::MAX };
            let is_mask = site.opcode == "bmsk";
            site.each(ty, &[ty, U32], move |[a, count, ..]| match is_mask {
                true => ones(count & wrap).unbounded_shl((a & wrap) as u32),
                false => low_bits(a, count & wrap),
            })
        }
    }
}
