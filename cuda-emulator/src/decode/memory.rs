//! Loads, stores and fences.

use super::names::Symbol;
use super::site::{Decoded, Site, unsupported};
use crate::machine::{
    Mask, Preset, Registers, Slot, Staging, WARP, Width, lanes_of, lanes_where, per_lane,
};
use crate::memory::Access;
use crate::ptx::{Literal, Operand, Space, Type};
use bytemuck::Pod;

const SCOPES: &[&str] = &["cta", "cluster", "gpu", "sys"];

/// Consumes the cache modifiers, which change no result, and the cache-policy operand at `index`.
pub(super) fn skip_cache_hints(site: &mut Site<'_, '_, '_>, index: usize) -> Decoded {
    if site.has("L2::cache_hint") {
        site.source(index, Type::U64)?;
    }
    let is_hint = |name: &str| {
        name.starts_with("L1::")
            || name.starts_with("L2::")
            || ["nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak"].contains(&name)
    };
    while site.modifier(|name| is_hint(name).then_some(())).is_some() {}
    Ok(())
}

/// Consumes the memory order and scope, and returns whether there was an order. For a release, it
/// emits a fence.
pub(super) fn is_ordered(site: &mut Site<'_, '_, '_>) -> bool {
    let scope = site.one_of(SCOPES);
    site.has("mmio");
    let order = site.one_of(&["volatile", "relaxed", "acquire", "release", "acq_rel"]);
    if matches!(order, Some("release" | "acq_rel")) {
        emit_fence(site, scope.unwrap_or("gpu"));
    }
    order.is_some()
}

fn emit_fence(site: &mut Site<'_, '_, '_>, scope: &str) {
    // A cluster here is one block.
    let is_device_wide = !matches!(scope, "cta" | "cluster");
    site.effect(move |core, _| {
        core.fence(is_device_wide);
        Ok(())
    });
}

pub(super) fn fence(site: &mut Site<'_, '_, '_>) -> Decoded {
    site.one_of(&["sc", "acq_rel", "acquire", "release"]);
    let scope = site.require(&[SCOPES, &["gl"]].concat())?;
    emit_fence(site, scope);
    Ok(())
}

/// `prefetch` and `createpolicy`, which have nothing to do where there is no cache.
pub(super) fn hint(site: &mut Site<'_, '_, '_>) -> Decoded {
    while site.modifier(|_| Some(())).is_some() {}
    site.operand(site.operands.len().saturating_sub(1)).map(drop)
}

/// The registers of a scalar or vector access, and the type of each.
pub(super) struct Elements {
    pub(super) ty: Type,
    pub(super) slots: Vec<Slot>,
}

/// Element `index` of `count` in each lane's part of the staging area.
#[inline(always)]
fn column<T: Pod + Default>(staging: &Staging, index: usize, count: usize) -> [T; WARP] {
    let all: &[T] = bytemuck::cast_slice(staging);
    match count {
        1 => per_lane(|lane| all[lane]),
        _ => per_lane(|lane| all[lane.wrapping_mul(count).wrapping_add(index) % all.len()]),
    }
}

#[inline(always)]
fn set_column<T: Pod>(staging: &mut Staging, index: usize, count: usize, values: [T; WARP]) {
    let all: &mut [T] = bytemuck::cast_slice_mut(staging);
    match count {
        1 => all[..WARP].copy_from_slice(&values),
        _ => {
            all.iter_mut().skip(index).step_by(count).zip(values).for_each(|(to, from)| *to = from)
        }
    }
}

impl Elements {
    /// Reads the vector size, the type, and the registers of operand `index`.
    pub(super) fn read(
        site: &mut Site<'_, '_, '_>,
        index: usize,
        is_target: bool,
    ) -> Decoded<Self> {
        let count =
            site.modifier(|name| name.strip_prefix('v')?.parse::<usize>().ok()).unwrap_or(1);
        let (ty, operand) = (site.ty()?, site.operand(index)?);
        if ty.bits() == 128 && count == 1 {
            return Ok(Self { ty: Type::U64, slots: site.halves(operand)?.into() });
        }
        let operands = match operand {
            Operand::Vector(operands) => &operands[..],
            _ => std::slice::from_ref(operand),
        };
        if operands.len() != count {
            return Err(format!("expected {count} elements, found {}", operands.len()).into());
        }
        if ty == Type::Pred || !count.is_power_of_two() || ty.bytes() * count > 32 {
            return unsupported();
        }
        let slot = |operand| match is_target {
            true => site.loose_target(operand, ty),
            false => site.loose_value(operand, ty),
        };
        Ok(Self { ty, slots: operands.iter().map(slot).collect::<Decoded<_>>()? })
    }

    pub(super) fn bytes(&self) -> usize {
        self.ty.bytes() * self.slots.len()
    }

    pub(super) fn unpack(&self, staging: &Staging, registers: &mut Registers, mask: Mask) {
        let count = self.slots.len();
        let (own, sign) = (self.ty.bytes(), self.ty.sign());
        for (index, &slot) in self.slots.iter().enumerate() {
            macro_rules! extended {
                ($T:ty) => {{
                    let values = column::<$T>(staging, index, count);
                    let extend = |lane: usize| (u64::from(values[lane]) ^ sign).wrapping_sub(sign);
                    registers.set_bits(slot, &per_lane(extend), mask)
                }};
            }
            match (own, slot.width) {
                (8, _) => registers.write::<u64>(slot, &column(staging, index, count), mask),
                (4, Width::Narrow) => {
                    registers.write::<u32>(slot, &column(staging, index, count), mask)
                }
                (4, _) => extended!(u32),
                (2, _) => extended!(u16),
                _ => extended!(u8),
            }
        }
    }

    pub(super) fn pack(&self, registers: &Registers, staging: &mut Staging) {
        let count = self.slots.len();
        for (index, &slot) in self.slots.iter().enumerate() {
            macro_rules! truncated {
                ($T:ty) => {{
                    let values = registers.bits(slot);
                    set_column(staging, index, count, per_lane(|lane| values[lane] as $T))
                }};
            }
            match (self.ty.bytes(), slot.width) {
                (8, _) => set_column::<u64>(staging, index, count, registers.read(slot)),
                (4, Width::Narrow) => set_column(staging, index, count, *registers.narrow(slot)),
                (4, _) => truncated!(u32),
                (2, _) => truncated!(u16),
                _ => truncated!(u8),
            }
        }
    }
}

/// The offset of `len` bytes that lie within a kernel parameter named in the address.
fn parameter_offset(site: &mut Site<'_, '_, '_>, len: usize) -> Option<usize> {
    let Operand::Address(inner) = site.operand(1).ok()? else { return None };
    let [Operand::Name { name, offset, .. }] = inner[..] else { return None };
    let Symbol::KernelParameter(range) = site.builder.find(name)? else { return None };
    let start = range.start.checked_add_signed(offset as isize)?;
    (start.checked_add(len)? <= range.end).then_some(start)
}

pub(super) fn load(site: &mut Site<'_, '_, '_>) -> Decoded {
    let space = site.space();
    let access = if is_ordered(site) { Access::AtomicRead } else { Access::Read };
    site.builder.footprint.polls |= access.is_atomic() && space != Space::Shared;
    skip_cache_hints(site, 2)?;
    let elements = Elements::read(site, 0, true)?;
    let (ty, len) = (elements.ty, elements.bytes());
    if let Some(start) = parameter_offset(site, len) {
        // Parameters are the same for every warp, so they are preset in registers.
        for (index, slot) in elements.slots.into_iter().enumerate() {
            let parameter = Preset::Parameter { offset: start + index * ty.bytes(), ty };
            let preset = site.builder.preset(parameter, slot.width);
            site.copy(slot, preset);
        }
        return Ok(());
    }
    let address = site.address(1, space)?;
    site.effect(move |core, mask| {
        let mut staging = [0; 4 * WARP];
        core.load((&address, len), mask, access, &mut staging)?;
        elements.unpack(&staging, core.registers, mask);
        Ok(())
    });
    Ok(())
}

pub(super) fn store(site: &mut Site<'_, '_, '_>) -> Decoded {
    let space = site.space();
    let access = if is_ordered(site) { Access::AtomicWrite } else { Access::Write };
    skip_cache_hints(site, 2)?;
    let (address, elements) = (site.address(0, space)?, Elements::read(site, 1, false)?);
    site.effect(move |core, mask| {
        let mut staging = [0; 4 * WARP];
        elements.pack(core.registers, &mut staging);
        core.store((&address, elements.bytes()), mask, access, &staging)
    });
    Ok(())
}

/// `cp.async`, from global to shared memory. The copy is made at once, so the waits do nothing.
pub(super) fn copy_async(site: &mut Site<'_, '_, '_>) -> Decoded {
    site.require(&["async"])?;
    if site.one_of(&["commit_group", "wait_all"]).is_some() {
        return Ok(());
    }
    if site.has("wait_group") {
        return site.source(0, Type::U32).map(drop);
    }
    let (Space::Shared, Space::Global) = (site.space(), site.space()) else { return unsupported() };
    let (to, from) = (site.address(0, Space::Shared)?, site.address(1, Space::Global)?);
    let &Operand::Literal(Literal::Integer(len @ (4 | 8 | 16))) = site.operand(2)? else {
        return Err("the size must be 4, 8 or 16".into());
    };
    let present = site.source(if site.operands.len() > 3 { 3 } else { 2 }, Type::U32)?;
    let len = len as usize;
    skip_cache_hints(site, 4)?;
    site.effect(move |core, mask| {
        let mut staging = [0; 4 * WARP];
        let present = core.registers.narrow(present).map(|count| count as usize);
        let (whole, sources) =
            (lanes_where(mask, |lane| present[lane] >= len), from.evaluate(core.registers));
        if whole != 0 {
            core.load((&from, len), whole, Access::Read, &mut staging)?;
        }
        for lane in lanes_of(mask & !whole) {
            let bytes = &mut bytemuck::bytes_of_mut(&mut staging)[lane * len..][..len];
            bytes.fill(0);
            if present[lane] != 0 {
                let read =
                    core.global.read(sources[lane], &mut bytes[..present[lane]], Access::Read);
                read.map_err(|report| report.in_lane(lane))?;
            }
        }
        core.store((&to, len), mask, Access::Write, &staging)
    });
    Ok(())
}
