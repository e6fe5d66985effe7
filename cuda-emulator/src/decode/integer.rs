//! Integer arithmetic.

use super::site::{Decoded, Site, unsupported, with_integer, with_word};
use crate::machine::{Slot, Width};
use crate::ptx::Type;

pub(super) fn arithmetic(site: &mut Site<'_, '_, '_>, ty: Type) -> Decoded {
    if !matches!(ty.bits(), 16..=64) {
        return unsupported();
    }
    let sets_carry = site.has("cc");
    if sets_carry || site.opcode.ends_with('c') {
        return with_carry(site, ty, sets_carry);
    }
    let opcode = site.opcode;
    match opcode {
        "add" | "sub" if site.has("sat") => {
            let sign = if site.opcode == "add" { 1 } else { -1 };
            site.each(ty, &[ty, ty], move |[a, b, ..]| {
                ty.saturate(ty.value(a) + sign * ty.value(b))
            })
        }
        "add" => with_word!(ty, T => site.binary(T::wrapping_add)),
        "sub" => with_word!(ty, T => site.binary(T::wrapping_sub)),
        "neg" => with_word!(ty, T => site.unary(T::wrapping_neg)),
        "mul" | "mad" => multiply(site, ty),
        "abs" => match ty {
            Type::Signed(16) => site.unary(i16::wrapping_abs),
            Type::Signed(32) => site.unary(i32::wrapping_abs),
            Type::Signed(64) => site.unary(i64::wrapping_abs),
            _ => unsupported(),
        },
        "min" if ty == Type::S32 && site.has("relu") => site.binary(|a: i32, b| a.min(b).max(0)),
        "max" if ty == Type::S32 && site.has("relu") => site.binary(|a: i32, b| a.max(b).max(0)),
        "min" => with_integer!(ty, T => site.binary(T::min)),
        "max" => with_integer!(ty, T => site.binary(T::max)),
        // PTX leaves the result of division by zero unspecified. The hardware's routine gives all
        // ones.
        "div" => {
            with_integer!(ty, T => site.binary(|a: T, b| {
                if b == 0 { !0 } else { a.wrapping_div(b) }
            }))
        }
        "rem" => {
            with_integer!(ty, T => site.binary(|a: T, b| {
                if b == 0 { !0 } else { a.wrapping_rem(b) }
            }))
        }
        _ => unsupported(),
    }
}

/// The low 128 bits of a product.
fn product(ty: Type, a: u64, b: u64) -> i128 {
    ty.value(a).wrapping_mul(ty.value(b))
}

fn multiply(site: &mut Site<'_, '_, '_>, ty: Type) -> Decoded {
    let part = site.require(&["lo", "hi", "wide"])?;
    let result = match part {
        "wide" if ty.bits() == 64 => return unsupported(),
        "wide" => Type::Unsigned(2 * ty.bits()),
        _ => ty,
    };
    let [d, a, b, _] = site.slots([Some(result), Some(ty), Some(ty), None])?;
    let c = match site.opcode {
        "mad" => site.source(3, result)?,
        _ => site.builder.constant(0, d.width),
    };
    let slots = [d, a, b, c];
    // An unsigned product that is as wide as both factors together cannot overflow.
    let wide = |a: u32, b: u32| u64::from(a).wrapping_mul(b.into());
    match (part, ty) {
        ("lo", _) => {
            return with_word!(ty, T => {
                site.vector(slots, |a: T, b, c| a.wrapping_mul(b).wrapping_add(c));
                Ok(())
            });
        }
        ("wide", Type::U32) => site.vector(slots, move |a, b, c| wide(a, b).wrapping_add(c)),
        ("wide", Type::S32) => site
            .vector(slots, |a: i32, b: i32, c| i64::from(a).wrapping_mul(b.into()).wrapping_add(c)),
        ("hi", Type::U32) => {
            site.vector(slots, move |a, b, c| ((wide(a, b) >> 32) as u32).wrapping_add(c));
        }
        ("hi", Type::U64) => site.vector(slots, |a: u64, b: u64, c| {
            ((u128::from(a).wrapping_mul(b.into()) >> 64) as u64).wrapping_add(c)
        }),
        _ => {
            let shift = if part == "hi" { ty.bits() } else { 0 };
            site.scalar(d, &slots[1..], move |[a, b, c, _]| {
                ((product(ty, a, b) >> shift) as u64).wrapping_add(c)
            });
        }
    }
    Ok(())
}

/// `add.cc`, `addc` and their kin, which chain through the carry flag.
fn with_carry(site: &mut Site<'_, '_, '_>, ty: Type, sets_carry: bool) -> Decoded {
    let carry = site.builder.carry();
    let carry_in = if site.opcode.ends_with('c') { carry } else { Slot::FALSE };
    let (shift, subtracts) = match site.opcode.trim_end_matches('c') {
        "add" => (None, false),
        "sub" => (None, true),
        "mad" => (Some(if site.require(&["lo", "hi"])? == "hi" { ty.bits() } else { 0 }), false),
        _ => return unsupported(),
    };
    let [d, a, b, c] = site.slots([Some(ty), Some(ty), Some(ty), shift.map(|_| ty)])?;
    let total = move |[a, b, c, carry]: [u64; 4]| {
        let (x, y) = shift.map_or((a, b), |shift| ((product(ty, a, b) >> shift) as u64, c));
        let (x, y) = (i128::from(x & ty.mask()), i128::from(y & ty.mask()) + i128::from(carry));
        if subtracts { x - y } else { x + y }
    };
    let sources = [a, b, c, carry_in];
    let carry_out = site.builder.temporary(Width::Flag);
    if sets_carry {
        site.scalar(carry_out, &sources, move |values| (total(values) >> ty.bits() != 0).into());
    }
    site.scalar(d, &sources, move |values| total(values) as u64);
    if sets_carry {
        site.copy(carry, carry_out);
    }
    Ok(())
}

pub(super) fn multiply_24(site: &mut Site<'_, '_, '_>) -> Decoded {
    let ty = site.integer_type()?;
    let factor = if ty.is_signed() { Type::Signed(24) } else { Type::Unsigned(24) };
    let shift = if site.require(&["lo", "hi"])? == "hi" { 16 } else { 0 };
    let sources = if site.opcode == "mad24" { 3 } else { 2 };
    site.each(ty, &[ty; 3][..sources], move |[a, b, c, _]| {
        ((product(factor, a, b) >> shift) as u64).wrapping_add(c)
    })
}

pub(super) fn absolute_difference(site: &mut Site<'_, '_, '_>) -> Decoded {
    let ty = site.integer_type()?;
    site.each(ty, &[ty; 3], move |[a, b, c, _]| {
        (ty.value(a).abs_diff(ty.value(b)) as u64).wrapping_add(c)
    })
}

/// The type of one field of a packed integer whose signedness is that of `whole`.
fn field_type(whole: Type, bits: u32) -> Type {
    if whole.is_signed() { Type::Signed(bits) } else { Type::Unsigned(bits) }
}

fn field(ty: Type, word: u64, index: u32) -> i128 {
    ty.value(word >> (index * ty.bits()))
}

fn pack(ty: Type, f: impl Fn(u32) -> u64) -> u64 {
    (0..32 / ty.bits()).fold(0, |word, index| word | (f(index) & ty.mask()) << (index * ty.bits()))
}

/// `add`, `min` and `max` on two 16-bit halves.
pub(super) fn packed(site: &mut Site<'_, '_, '_>, signed: bool) -> Decoded {
    let half = if signed { Type::Signed(16) } else { Type::Unsigned(16) };
    let floor = if site.has("relu") { 0 } else { i128::MIN };
    let f: fn(i128, i128) -> i128 = match site.opcode {
        "add" => |a, b| a + b,
        "min" => i128::min,
        "max" => i128::max,
        _ => return unsupported(),
    };
    site.each(Type::U32, &[Type::U32; 2], move |[a, b, ..]| {
        pack(half, |i| f(field(half, a, i), field(half, b, i)).max(floor) as u64)
    })
}

pub(super) fn packed_difference(site: &mut Site<'_, '_, '_>) -> Decoded {
    let bits = if site.opcode == "vabsdiff4" { 8 } else { 16 };
    let mut next = || site.integer_type().map(|ty| field_type(ty, bits));
    let (result, left, right) = (next()?, next()?, next()?);
    let (sums, saturates) = (site.has("add"), site.has("sat"));
    site.each(Type::U32, &[Type::U32; 3], move |[a, b, c, _]| {
        let difference = |i| (field(left, a, i) - field(right, b, i)).abs();
        match (sums, saturates) {
            (true, _) => c + (0..32 / bits).map(difference).sum::<i128>() as u64,
            (_, true) => pack(result, |i| result.saturate(difference(i))),
            _ => pack(result, |i| difference(i) as u64),
        }
    })
}

pub(super) fn dot_product(site: &mut Site<'_, '_, '_>) -> Decoded {
    let (bits, skip) = match site.opcode {
        "dp4a" => (8, 0),
        _ => (16, if site.require(&["lo", "hi"])? == "hi" { 2 } else { 0 }),
    };
    let (left, right) = (field_type(site.ty()?, bits), field_type(site.ty()?, 8));
    site.each(Type::U32, &[Type::U32; 3], move |[a, b, c, _]| {
        let products = (0..32 / bits).map(|i| field(left, a, i) * field(right, b, i + skip));
        (products.sum::<i128>() as u64).wrapping_add(c)
    })
}
