//! Texture and surface instructions.

use super::memory::{Elements, skip_cache_hints};
use super::site::{Decoded, Site, unsupported};
use crate::machine::{Coordinate, Overrun, Slot, WARP, lanes_of};
use crate::memory::Access;
use crate::ptx::{Operand, Type};

/// The operand `[handle, {coordinates}]`.
struct Position {
    handle: Slot,
    /// For x, y and z. A layer takes the place of z.
    axes: [Option<Slot>; 3],
    is_layered: bool,
}

fn position(site: &mut Site<'_, '_, '_>, index: usize, ty: Type) -> Decoded<Position> {
    let order: &[usize] = match site.require(&["1d", "2d", "3d", "a1d", "a2d"])? {
        "1d" => &[0],
        "2d" => &[0, 1],
        "3d" => &[0, 1, 2],
        "a1d" => &[2, 0],
        _ => &[2, 0, 1],
    };
    let expected = || Err("expected an object and its coordinates in brackets".into());
    let Operand::Address(inner) = site.operand(index)? else { return expected() };
    let (handle, coordinates) = match &inner[..] {
        [handle, Operand::Vector(coordinates)] => (handle, &coordinates[..]),
        [handle, coordinates @ ..] => (handle, coordinates),
        [] => return expected(),
    };
    if coordinates.len() < order.len() {
        return expected();
    }
    let is_layered = order[0] == 2;
    let mut axes = [None; 3];
    for (&axis, operand) in order.iter().zip(coordinates) {
        axes[axis] =
            Some(site.value(operand, if is_layered && axis == 2 { Type::U32 } else { ty })?);
    }
    Ok(Position { handle: site.value(handle, Type::U64)?, axes, is_layered })
}

/// `tex` and `tld4`.
pub(super) fn sample(site: &mut Site<'_, '_, '_>) -> Decoded {
    let gather = site.modifier(|name| ["r", "g", "b", "a"].iter().position(|&it| it == name));
    let results = Elements::read(site, 0, true)?;
    let ty = site.ty()?;
    if results.ty.bits() != 32 || !matches!(ty, Type::F32 | Type::S32) {
        return unsupported();
    }
    let Position { handle, axes, is_layered } = position(site, 1, ty)?;
    // There are no mipmaps, so the operands that choose a level are ignored.
    match site.one_of(&["base", "level", "grad"]) {
        Some("level") => drop(site.operand(2)?),
        Some("grad") => drop(site.operand(3)?),
        _ => {}
    }
    site.effect(move |core, mask| {
        for lane in lanes_of(mask) {
            let at = [0, 1, 2].map(|axis| {
                match axes[axis].map(|it| core.registers.get(it, lane) as u32) {
                    None => Coordinate::Layer(0),
                    Some(layer) if is_layered && axis == 2 => Coordinate::Layer(layer),
                    Some(bits) if ty == Type::F32 => Coordinate::Float(f32::from_bits(bits)),
                    Some(index) => Coordinate::Index(index as i32),
                }
            });
            let texel = core.global.sample(core.registers.get(handle, lane), at, gather);
            for (&slot, bits) in results.slots.iter().zip(texel.map_err(|it| it.in_lane(lane))?) {
                core.registers.set(slot, lane, bits.into());
            }
        }
        Ok(())
    });
    Ok(())
}

/// `suld.b` and `sust.b`.
pub(super) fn surface(site: &mut Site<'_, '_, '_>) -> Decoded {
    site.require(&["b"])?;
    skip_cache_hints(site, 2)?;
    let overrun = match site.require(&["trap", "clamp", "zero"])? {
        "trap" => Overrun::Trap,
        "clamp" => Overrun::Clamp,
        _ => Overrun::Zero,
    };
    let loads = site.opcode == "suld";
    let elements = Elements::read(site, usize::from(!loads), loads)?;
    let Position { handle, axes, .. } = position(site, usize::from(loads), Type::S32)?;
    let len = elements.bytes();
    site.effect(move |core, mask| {
        let mut staging = [0; 4 * WARP];
        if !loads {
            elements.pack(core.registers, &mut staging);
        }
        for lane in lanes_of(mask) {
            let at = axes.map(|axis| axis.map_or(0, |slot| core.registers.get(slot, lane) as i32));
            let bytes = &mut bytemuck::bytes_of_mut(&mut staging)[lane * len..][..len];
            let address =
                core.global.surface_address(core.registers.get(handle, lane), at, len, overrun);
            let done = address.and_then(|address| match address {
                Some(address) if loads => core.global.read(address, bytes, Access::Read),
                Some(address) => core.global.write(address, bytes, Access::Write),
                None => Ok(()),
            });
            done.map_err(|report| report.in_lane(lane))?;
        }
        if loads {
            elements.unpack(&staging, core.registers, mask);
        }
        Ok(())
    });
    Ok(())
}
