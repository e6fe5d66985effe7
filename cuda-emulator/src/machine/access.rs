//! Loads, stores and atomics in every state space.

use super::global::{Global, check_written};
use super::races::{BlockOrder, Kind, Races};
use super::shared::Shared;
use super::stack::Stack;
use super::{Launch, Mask, Pc, Registers, Slot, Trap, WARP, lanes_of, per_lane};
use crate::memory::Access;
use crate::{Report, ReportKind};
use std::ops::Range;

/// Where each state space starts among generic addresses. The top byte tells them apart.
pub(crate) mod window {
    use crate::memory::{Kind, space};
    use crate::ptx::Space;

    pub(crate) const SHARED: u64 = 0x0180 << 48;
    pub(crate) const LOCAL: u64 = 0x0280 << 48;
    pub(crate) const PARAM: u64 = 0x0380 << 48;
    /// A function's address is this plus its index.
    pub(crate) const CODE: u64 = 0x03C0 << 48;

    /// The index of the function, if `address` is one's.
    pub(crate) fn function_at(address: u64) -> Option<usize> {
        (address >> 48 == CODE >> 48).then(|| (address - CODE) as usize)
    }

    pub(crate) fn space_of(address: u64) -> Space {
        match address >> 56 {
            1 => Space::Shared,
            2 => Space::Local,
            3 => Space::Param,
            _ => match space::find(address) {
                Some(found) if matches!(found.kind, Kind::Constant) => Space::Const,
                _ => Space::Global,
            },
        }
    }
}

#[inline(always)]
pub(super) fn is_global(address: u64) -> bool {
    !matches!(address >> 56, 1..=3)
}

/// An address operand.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(crate) base: Slot,
    pub(crate) offset: u64,
    /// For a space with 32-bit addresses, its window.
    pub(crate) window: Option<u64>,
}

impl Address {
    /// The generic address in each lane.
    #[inline]
    pub(crate) fn evaluate(&self, registers: &Registers) -> [u64; WARP] {
        let base = registers.bits(self.base);
        let (mask, window) = self.window.map_or((u64::MAX, 0), |window| (u32::MAX.into(), window));
        per_lane(|lane| base[lane].wrapping_add(self.offset) & mask | window)
    }
}

/// What an atomic update does with the value that it finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UpdateStyle {
    Exchange,
    /// It may leave the value as it is, as a compare-and-swap or a maximum does.
    Conditional,
    Arithmetic,
}

/// Room for the widest access by each lane, packed in lane order.
pub(crate) type Staging = [u64; 4 * WARP];

/// All that an instruction can reach.
pub(crate) struct Core<'a, 'l> {
    pub(crate) registers: &'a mut Registers,
    pub(crate) global: &'a mut Global<'l>,
    pub(super) stacks: &'a mut [Stack; WARP],
    pub(super) shared: &'a mut Shared,
    pub(super) races: &'a mut Races,
    pub(super) order: &'a mut BlockOrder,
    pub(super) launch: &'l Launch,
    pub(super) warp: usize,
    pub(super) pc: Pc,
    /// Whether the warp has polled for another thread's write since its last backward branch.
    pub(crate) polled: bool,
    /// Whether the warp has changed memory that others can see since its last backward branch.
    pub(super) stored: bool,
}

/// The lanes of `mask`, if they are neighbours whose addresses are `stride` apart.
#[inline(always)]
fn evenly_spaced(addresses: &[u64; WARP], mask: Mask, stride: usize) -> Option<Range<usize>> {
    let lanes = mask.trailing_zeros() as usize..WARP - mask.leading_zeros() as usize;
    let run = addresses.get(lanes.clone()).filter(|run| run.len() == mask.count_ones() as usize)?;
    if run.last()?.wrapping_sub(run[0]) != ((run.len() - 1) * stride) as u64 {
        return None;
    }
    let step = |(a, b): (&u64, &u64)| b.wrapping_sub(*a) ^ stride as u64;
    (run.iter().zip(&run[1..]).map(step).fold(0, |any, odd| any | odd) == 0).then_some(lanes)
}

#[inline(always)]
fn check_aligned(address: u64, len: usize, access: Access) -> Result<(), Report> {
    if address & (len as u64 - 1) != 0 {
        return Err(misaligned(address, len, access));
    }
    Ok(())
}

#[cold]
fn misaligned(address: u64, len: usize, access: Access) -> Report {
    let message = format_args!("{access} {len} bytes at {address:#x}, not a multiple of {len}");
    Report::new(ReportKind::Misaligned, message)
}

#[inline(always)]
fn within(address: u64, len: usize, size: usize, access: Access) -> Result<Range<usize>, Report> {
    // Each window starts in the middle of the range that shares its top byte, so negative offsets
    // are recognised too.
    let offset = (address & (u64::MAX >> 8)).wrapping_sub(1 << 55) as usize;
    if offset < size && len <= size - offset {
        return Ok(offset..offset + len);
    }
    Err(outside(address, offset as isize, len, size, access))
}

#[cold]
fn outside(address: u64, offset: isize, len: usize, size: usize, access: Access) -> Report {
    let space = ["shared memory", "local memory", "parameters"][(address >> 56) as usize - 1];
    let message =
        format_args!("{access} {len} bytes at offset {offset} of {size} bytes of {space}");
    Report::new(ReportKind::OutOfBounds, message)
}

/// Calls a method with an access's size as a constant, so that its copies are single moves.
macro_rules! sized {
    ($len:expr, $core:ident.$method:ident $arguments:tt) => {
        match $len {
            1 => $core.$method::<1> $arguments,
            2 => $core.$method::<2> $arguments,
            4 => $core.$method::<4> $arguments,
            8 => $core.$method::<8> $arguments,
            16 => $core.$method::<16> $arguments,
            _ => $core.$method::<32> $arguments,
        }
    };
}

impl Core<'_, '_> {
    #[inline(always)]
    fn visit_shared(
        &mut self,
        lane: usize,
        range: Range<usize>,
        access: Access,
        changes: bool,
    ) -> Result<(), Report> {
        let who = (self.warp * WARP + lane, self.pc);
        self.shared.visit(range.clone(), access, changes, who).map_err(|(earlier, did)| {
            self.shared_race(range, access, (earlier.thread.into(), earlier.pc), did)
        })
    }

    #[cold]
    fn shared_race(
        &self,
        range: Range<usize>,
        access: Access,
        other: (u32, Pc),
        did: Access,
    ) -> Report {
        let thread = self.launch.thread_index(other.0);
        let origin = &self.launch.program.origins[other.1 as usize];
        Report::new(
            ReportKind::SharedMemoryRace,
            format_args!(
                "{access} bytes {range:?} of shared memory, which thread {thread:?} {did} at \
                 {origin}, with no barrier between"
            ),
        )
    }

    /// One lane's load from a generic address.
    #[inline(always)]
    pub(super) fn read(
        &mut self,
        lane: usize,
        address: u64,
        bytes: &mut [u8],
        access: Access,
    ) -> Result<(), Report> {
        let len = bytes.len();
        check_aligned(address, len, access)?;
        if is_global(address) {
            return self.global.read(address, bytes, access);
        }
        let memory = match address >> 56 {
            1 => &self.shared.bytes,
            2 => &self.stacks[lane].bytes,
            _ => &self.launch.parameters,
        };
        let range = within(address, len, memory.len(), access)?;
        bytes.copy_from_slice(&memory[range.start..][..len]);
        if address >> 56 == 1 {
            self.visit_shared(lane, range, access, false)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn write(
        &mut self,
        lane: usize,
        address: u64,
        bytes: &[u8],
        access: Access,
    ) -> Result<(), Report> {
        let len = bytes.len();
        check_aligned(address, len, access)?;
        if is_global(address) {
            self.check_store(lane, address, bytes, access)?;
            return self.global.write(address, bytes, access);
        }
        let memory = match address >> 56 {
            1 => &mut self.shared.bytes,
            2 => &mut self.stacks[lane].bytes,
            _ => return Err(Report::new(ReportKind::OutOfBounds, "writes a kernel parameter")),
        };
        let range = within(address, len, memory.len(), access)?;
        let target = &mut memory[range.start..][..len];
        let changes = target != bytes;
        target.copy_from_slice(bytes);
        if address >> 56 == 1 {
            self.visit_shared(lane, range, access, changes)?;
        }
        Ok(())
    }

    /// Loads the contiguous values of a run of lanes in one piece. Returns `false` if any check
    /// might fail, and the lanes are then loaded one by one.
    #[inline(always)]
    fn read_run(&mut self, address: u64, bytes: &mut [u8], access: Access) -> bool {
        if self.global.is_replaying() {
            return false;
        }
        match self.global.enter(address, bytes.len(), access) {
            Ok((allocation, offset)) if allocation.is_all_written(offset..offset + bytes.len()) => {
                allocation.read(offset, bytes);
                true
            }
            _ => false,
        }
    }

    fn load_sized<const N: usize>(
        &mut self,
        addresses: &[u64; WARP],
        mask: Mask,
        access: Access,
        staging: &mut Staging,
    ) -> Result<(), Trap> {
        let (values, _) = bytemuck::bytes_of_mut(staging).as_chunks_mut::<N>();
        let values = values.first_chunk_mut::<WARP>().expect("there is room for the widest");
        let first = mask.trailing_zeros() as usize % WARP;
        let start = addresses[first];
        if is_global(start)
            && start.is_multiple_of(N as u64)
            && let Some(lanes) = evenly_spaced(addresses, mask, N)
            && self.read_run(start, values[lanes].as_flattened_mut(), access)
        {
            return self.check_load(addresses, N, mask, access);
        }
        // Each thread has its own local memory, so lanes with the same local address do not share a
        // value.
        let is_broadcast = start >> 56 != 2 && lanes_of(mask).all(|lane| addresses[lane] == start);
        // For a broadcast, the last lane loads for all. It is the least likely to be the lane that
        // wrote the value, so a race is the most likely to show.
        let mut loading = if is_broadcast { 1 << mask.ilog2() } else { mask };
        if start >> 56 == 1 && access == Access::Read {
            loading = self.shared.load_plainly(addresses, loading, (self.warp, self.pc), values);
        }
        for lane in lanes_of(loading) {
            let loaded = self.read(lane, addresses[lane], &mut values[lane], access);
            loaded.map_err(|report| report.in_lane(lane))?;
        }
        if is_broadcast {
            let value = values[mask.ilog2() as usize];
            values.fill(value);
        }
        match (is_global(start), is_broadcast) {
            // The race detector remembers only two readers, so checking two is enough.
            (true, true) => self.check_load(addresses, N, 1 << first | loading, access),
            (true, false) => self.check_load(addresses, N, mask, access),
            (false, _) => Ok(()),
        }
    }

    fn store_sized<const N: usize>(
        &mut self,
        addresses: &[u64; WARP],
        mask: Mask,
        access: Access,
        staging: &Staging,
    ) -> Result<(), Trap> {
        let values = &bytemuck::bytes_of(staging).as_chunks::<N>().0[..WARP];
        let start = addresses[mask.trailing_zeros() as usize % WARP];
        if is_global(start)
            && start.is_multiple_of(N as u64)
            && let Some(lanes) = evenly_spaced(addresses, mask, N)
            && self.is_store_clear(addresses, N, mask, access)
            && self.global.write(start, values[lanes].as_flattened(), access).is_ok()
        {
            return Ok(());
        }
        for lane in lanes_of(mask) {
            let stored = self.write(lane, addresses[lane], &values[lane], access);
            stored.map_err(|report| report.in_lane(lane))?;
        }
        Ok(())
    }

    /// Loads `len` bytes, a power of two up to 32, for each lane.
    pub(crate) fn load(
        &mut self,
        (address, len): (&Address, usize),
        mask: Mask,
        access: Access,
        staging: &mut Staging,
    ) -> Result<(), Trap> {
        self.polled |= access.is_atomic();
        let addresses = &address.evaluate(self.registers);
        sized!(len, self.load_sized(addresses, mask, access, staging))?;
        if self.global.is_replaying() {
            self.spoil_suspects(addresses, len, mask, staging);
        }
        if access.is_atomic() {
            self.acquire();
        }
        Ok(())
    }

    pub(crate) fn store(
        &mut self,
        (address, len): (&Address, usize),
        mask: Mask,
        access: Access,
        staging: &Staging,
    ) -> Result<(), Trap> {
        self.stored = true;
        if access.is_atomic() {
            self.signal();
        }
        let addresses = &address.evaluate(self.registers);
        sized!(len, self.store_sized(addresses, mask, access, staging))
    }

    /// One lane's atomic update of 2, 4 or 8 bytes. `f` gets the old value, and whether the memory
    /// is global. Returns the old value. Only an exchange may act on memory that was never written.
    pub(crate) fn update(
        &mut self,
        lane: usize,
        (address, len): (u64, usize),
        style: UpdateStyle,
        f: impl Fn(u64, bool) -> u64,
    ) -> Result<u64, Report> {
        let access = Access::AtomicWrite;
        check_aligned(address, len, access)?;
        let old = if is_global(address) && !self.global.is_replaying() {
            let (allocation, offset) = self.global.enter(address, len, access)?;
            if style != UpdateStyle::Exchange && !allocation.is_all_written(offset..offset + len) {
                check_written(allocation, offset..offset + len)?;
            }
            let old = allocation.update(offset, len, |old| f(old, true));
            let kind = match style {
                _ if f(old, true) == old => Kind::AtomicRead,
                UpdateStyle::Conditional => Kind::Conditional,
                _ => Kind::AtomicWrite,
            };
            self.check_update(lane, (address, len), kind)?;
            old
        } else {
            let mut bytes = [0; 8];
            self.read(lane, address, &mut bytes[..len], Access::AtomicRead)?;
            let old = u64::from_le_bytes(bytes);
            self.write(lane, address, &f(old, is_global(address)).to_le_bytes()[..len], access)?;
            old
        };
        self.polled = true;
        self.stored = self.stored || f(old, true) != old;
        Ok(old)
    }
}
