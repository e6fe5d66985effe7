//! `atom` and `red`.

use super::memory::{is_ordered, skip_cache_hints};
use super::site::{Decoded, Site, unsupported};
use crate::machine::{Slot, UpdateStyle, lanes_of};
use crate::ptx::Type;
use crate::softfloat::{Format, Rounding};

/// Makes the new value from the old one, the two operands, and whether the memory is global.
pub(super) type Update = Box<dyn Fn(u64, u64, u64, bool) -> u64 + Send + Sync>;

pub(super) fn update(operation: &str, ty: Type) -> Decoded<Update> {
    let mask = ty.mask();
    Ok(match (operation, Format::of(ty)) {
        ("exch", _) => Box::new(move |_, b, _, _| b & mask),
        ("cas", _) => Box::new(move |old, b, c, _| if old == b & mask { c & mask } else { old }),
        ("and", None) => Box::new(|old, b, _, _| old & b),
        ("or", None) => Box::new(|old, b, _, _| old | b),
        ("xor", None) => Box::new(|old, b, _, _| old ^ b),
        ("add", None) => Box::new(move |old, b, _, _| old.wrapping_add(b) & mask),
        ("inc", None) => Box::new(|old, b, _, _| if old >= b { 0 } else { old + 1 }),
        ("dec", None) => Box::new(|old, b, _, _| if old == 0 || old > b { b } else { old - 1 }),
        ("min", None) => {
            Box::new(move |old, b, _, _| if ty.value(b) < ty.value(old) { b } else { old })
        }
        ("max", None) => {
            Box::new(move |old, b, _, _| if ty.value(b) > ty.value(old) { b } else { old })
        }
        ("add", Some(format)) => Box::new(move |old, b, _, is_global| {
            // The GPU's atomic adder for global memory flushes single-precision subnormals.
            let trim = |bits| if is_global && ty == Type::F32 { format.flush(bits) } else { bits };
            let add = |a, b| {
                let sum = format.unpack(trim(a)).plus(format.unpack(trim(b)), Rounding::Nearest);
                trim(format.round(sum, Rounding::Nearest))
            };
            match ty {
                Type::F16x2 | Type::Bf16x2 => add(old, b) | add(old >> 16, b >> 16) << 16,
                _ => add(old, b),
            }
        }),
        _ => return unsupported(),
    })
}

pub(super) fn decode(site: &mut Site<'_, '_, '_>) -> Decoded {
    let operations = ["exch", "cas", "and", "or", "xor", "add", "inc", "dec", "min", "max"];
    let (operation, ty, space) = (site.require(&operations)?, site.ty()?, site.space());
    if !matches!(ty.bits(), 16..=64) {
        return unsupported();
    }
    is_ordered(site);
    site.has("noftz");
    let (first, d) =
        if site.opcode == "atom" { (1, Some(site.destination(ty)?)) } else { (0, None) };
    let (address, b) = (site.address(first, space)?, site.source(first + 1, ty)?);
    let c = if operation == "cas" { site.source(first + 2, ty)? } else { Slot::FALSE };
    skip_cache_hints(site, first + 2)?;
    let update = update(operation, ty)?;
    let style = match operation {
        "exch" => UpdateStyle::Exchange,
        "cas" | "min" | "max" | "and" | "or" => UpdateStyle::Conditional,
        _ => UpdateStyle::Arithmetic,
    };
    site.effect(move |core, mask| {
        core.signal();
        let addresses = address.evaluate(core.registers);
        let (b, c) = (core.registers.bits(b), core.registers.bits(c));
        for lane in lanes_of(mask) {
            let f = |old, is_global| update(old, b[lane], c[lane], is_global);
            let old = core.update(lane, (addresses[lane], ty.bytes()), style, f);
            let old = old.map_err(|report| report.in_lane(lane))?;
            d.into_iter().for_each(|d| core.registers.set(d, lane, old));
        }
        if d.is_some() {
            core.acquire();
        }
        Ok(())
    });
    Ok(())
}
