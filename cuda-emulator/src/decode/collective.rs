//! Operations across the lanes of a warp.

use super::atomic;
use super::site::{Decoded, Keep, Site};
use crate::machine::{
    Action, Collective, Mask, Registers, Slot, WARP, WarpExchange, lanes_of, lanes_where,
};
use crate::ptx::Type;

/// Emits a collective operation to which each lane contributes `value`. With `.sync`, the operand
/// at index `members` is the mask of the lanes that take part.
fn emit(
    site: &mut Site<'_, '_, '_>,
    value: Slot,
    members: usize,
    finish: impl Fn(&mut Registers, &WarpExchange, Mask) + Keep,
) -> Decoded {
    let members = site.has("sync").then(|| site.source(members, Type::U32)).transpose()?;
    let collective = Collective { value, members, finish: Box::new(finish) };
    site.builder.emit(Action::Collective(Box::new(collective)));
    Ok(())
}

/// Gives each lane the result of `f` on its member mask. `f` runs once for each run of neighbouring
/// lanes with the same mask.
fn spread(
    registers: &mut Registers,
    d: Slot,
    exchange: &WarpExchange,
    mask: Mask,
    f: impl Fn(Mask) -> u64,
) {
    let mut results = [0; WARP];
    let mut last = (0, 0);
    for lane in lanes_of(mask) {
        let members = exchange.members[lane];
        if members != last.0 {
            last = (members, f(members));
        }
        results[lane] = last.1;
    }
    registers.set_bits(d, &results, mask);
}

pub(super) fn sync(site: &mut Site<'_, '_, '_>) -> Decoded {
    emit(site, Slot::FALSE, 0, |_, _, _| {})
}

pub(super) fn active_mask(site: &mut Site<'_, '_, '_>) -> Decoded {
    site.require(&["b32"])?;
    let d = site.destination(Type::U32)?;
    site.effect(move |core, mask| {
        core.registers.write(d, &[mask; WARP], mask);
        Ok(())
    });
    Ok(())
}

pub(super) fn shuffle(site: &mut Site<'_, '_, '_>) -> Decoded {
    site.require(&["b32"])?;
    let mode = site.require(&["up", "down", "bfly", "idx"])?;
    let (d, in_range) = site.destinations(Type::U32)?;
    let (a, b, c) =
        (site.source(1, Type::U32)?, site.source(2, Type::U32)?, site.source(3, Type::U32)?);
    // The source lane for each mode, from the lane's own number, the operand and the segment mask.
    let source: fn(i32, i32, i32) -> i32 = match mode {
        "up" => |lane, b, _| lane - b,
        "down" => |lane, b, _| lane + b,
        "bfly" => |lane, b, _| lane ^ b,
        _ => |lane, b, segment| lane & segment | b & !segment,
    };
    let is_up = mode == "up";
    emit(site, a, 4, move |registers, exchange, mask| {
        let (b, c) = (registers.read::<i32>(b), registers.read::<i32>(c));
        let (mut results, mut valid) = ([0; WARP], 0);
        for lane in lanes_of(mask) {
            let segment = c[lane] >> 8 & 31;
            let limit = lane as i32 & segment | c[lane] & 31 & !segment;
            let from = source(lane as i32, b[lane] & 31, segment);
            let is_valid = if is_up { from >= limit } else { from <= limit };
            let from = if is_valid { from as usize % WARP } else { lane };
            // The value that is read from a lane which takes no part is undefined.
            let takes_part = exchange.members[lane] >> from & 1 != 0;
            results[lane] = if takes_part { exchange.values[from] as u32 } else { u32::MAX };
            valid |= Mask::from(is_valid) << lane;
        }
        registers.write(d, &results, mask);
        in_range.into_iter().for_each(|flag| registers.set_flag(flag, valid, mask));
    })
}

pub(super) fn vote(site: &mut Site<'_, '_, '_>) -> Decoded {
    let count: fn(Mask, Mask) -> u64 = match site.require(&["all", "any", "uni", "ballot"])? {
        "all" => |ayes, members| (ayes == members).into(),
        "any" => |ayes, _| (ayes != 0).into(),
        "uni" => |ayes, members| (ayes == 0 || ayes == members).into(),
        _ => |ayes, _| ayes.into(),
    };
    let ty = site.ty()?;
    let (d, a) = (site.destination(ty)?, site.source(1, Type::Pred)?);
    emit(site, a, 2, move |registers, exchange, mask| {
        spread(registers, d, exchange, mask, |members| {
            count(lanes_where(members, |lane| exchange.values[lane] != 0), members)
        });
    })
}

pub(super) fn matching(site: &mut Site<'_, '_, '_>) -> Decoded {
    let (needs_all, ty) = (site.require(&["any", "all"])? == "all", site.integer_type()?);
    let ((d, all_same), a) = (site.destinations(Type::U32)?, site.source(1, ty)?);
    emit(site, a, 2, move |registers, exchange, mask| {
        let mut rest = mask;
        while let Some(lane) = lanes_of(rest).next() {
            let (members, value) = (exchange.members[lane], exchange.values[lane]);
            let same = lanes_where(members, |other| exchange.values[other] == value);
            let result = if needs_all && same != members { 0 } else { same };
            registers.write(d, &[result; WARP], same & rest);
            let flag = if same == members { Mask::MAX } else { 0 };
            all_same.into_iter().for_each(|slot| registers.set_flag(slot, flag, same & rest));
            rest &= !same;
        }
    })
}

pub(super) fn reduce(site: &mut Site<'_, '_, '_>) -> Decoded {
    let operation = site.require(&["add", "min", "max", "and", "or", "xor"])?;
    let ty = site.integer_type()?;
    let combine = atomic::update(operation, ty)?;
    let (d, a) = (site.destination(ty)?, site.source(1, ty)?);
    emit(site, a, 2, move |registers, exchange, mask| {
        spread(registers, d, exchange, mask, |members| {
            let values = lanes_of(members).map(|lane| exchange.values[lane]);
            values.reduce(|a, b| combine(a, b, 0, false)).unwrap_or(0)
        });
    })
}
