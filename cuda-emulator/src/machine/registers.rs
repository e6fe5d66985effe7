//! A warp's registers, each a row with one value for each lane.

use super::{Mask, WARP};
use crate::ptx::Type;
use bytemuck::{Pod, Zeroable, cast_mut, cast_ref};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Width {
    /// A predicate: one bit for each lane.
    Flag,
    /// Up to 32 bits. The bits above a value's type mean nothing.
    Narrow,
    Wide,
}

impl Width {
    #[inline(always)]
    pub(crate) fn of(ty: Type) -> Self {
        match ty.bits() {
            1 => Self::Flag,
            ..=32 => Self::Narrow,
            _ => Self::Wide,
        }
    }
}

/// Where a register is. Constants and special registers have slots too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    index: u32,
    pub(crate) width: Width,
}

impl Slot {
    pub(crate) const FALSE: Self = Self { index: 0, width: Width::Flag };
    pub(crate) const TRUE: Self = Self { index: 1, width: Width::Flag };
}

/// How many registers have been handed out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    rows: u32,
    flags: u32,
}

impl Layout {
    pub(crate) const EMPTY: Self = Self { rows: 0, flags: 2 };

    pub(crate) fn add(&mut self, width: Width) -> Slot {
        let (count, step) = match width {
            Width::Flag => (&mut self.flags, 1),
            Width::Narrow => (&mut self.rows, 1),
            Width::Wide => (&mut self.rows, 2),
        };
        *count += step;
        Slot { index: *count - step, width }
    }
}

/// A Rust type that one lane of a register can be read as.
pub(crate) trait Lane: Copy + Default + 'static {
    /// `None` for an operand that an instruction does not have.
    const TYPE: Option<Type>;
    fn decode(bits: u64) -> Self;
    fn encode(self) -> u64;
}

macro_rules! lane {
    ($($rust:ty: $ptx:expr, $decode:expr, $encode:expr;)*) => {$(
        impl Lane for $rust {
            const TYPE: Option<Type> = $ptx;
            #[inline(always)]
            fn decode(bits: u64) -> Self {
                ($decode as fn(u64) -> Self)(bits)
            }
            #[inline(always)]
            fn encode(self) -> u64 {
                ($encode as fn(Self) -> u64)(self)
            }
        }
    )*};
}

lane! {
    (): None, |_| (), |()| 0;
    bool: Some(Type::Pred), |bits| bits & 1 != 0, u64::from;
    u16: Some(Type::Unsigned(16)), |bits| bits as u16, u64::from;
    i16: Some(Type::Signed(16)), |bits| bits as i16, |value| value as u64;
    u32: Some(Type::U32), |bits| bits as u32, u64::from;
    i32: Some(Type::S32), |bits| bits as i32, |value| value as u64;
    u64: Some(Type::U64), |bits| bits, |value| value;
    i64: Some(Type::Signed(64)), |bits| bits as i64, |value| value as u64;
    f32: Some(Type::F32), |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    f64: Some(Type::F64), f64::from_bits, f64::to_bits;
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Row([u32; WARP]);

// SAFETY: a row is integers alone, and its size is a multiple of its alignment.
unsafe impl Zeroable for Row {}
// SAFETY: as above, so it has no padding.
unsafe impl Pod for Row {}

/// Applies `f` to each lane's number. Unlike `array::from_fn`, it always becomes vector code.
#[inline(always)]
pub(crate) fn per_lane<T: Copy + Default>(f: impl Fn(usize) -> T) -> [T; WARP] {
    let mut values = [T::default(); WARP];
    let mut lane = 0;
    while lane < WARP {
        values[lane] = f(lane);
        lane = lane.wrapping_add(1);
    }
    values
}

/// Each lane's bit. Vector code can load this table on processors where it cannot shift each lane
/// by its own amount.
const LANE_BITS: [Mask; WARP] = {
    let mut bits = [1; WARP];
    let mut lane = 1;
    while lane < WARP {
        bits[lane] <<= lane;
        lane += 1;
    }
    bits
};

/// Stores the lanes of `mask`. It selects with bits, since a branch would not vectorise.
#[inline(always)]
fn blend<T: Lane>(row: &mut [T; WARP], values: [T; WARP], mask: Mask) {
    if mask == Mask::MAX {
        *row = values;
        return;
    }
    for lane in 0..WARP {
        let chosen = u64::from(mask & LANE_BITS[lane] != 0).wrapping_neg();
        let old = row[lane].encode();
        row[lane] = T::decode(old ^ (old ^ values[lane].encode()) & chosen);
    }
}

pub(crate) struct Registers {
    rows: Vec<Row>,
    flags: Vec<Mask>,
}

impl Registers {
    pub(super) fn new(layout: Layout) -> Self {
        let mut flags = vec![0; layout.flags as usize];
        flags[Slot::TRUE.index as usize] = Mask::MAX;
        Self { rows: vec![Row::zeroed(); layout.rows as usize], flags }
    }

    #[inline(always)]
    pub(crate) fn flag(&self, slot: Slot) -> Mask {
        self.flags[slot.index as usize]
    }

    #[inline(always)]
    pub(crate) fn set_flag(&mut self, slot: Slot, value: Mask, mask: Mask) {
        let flag = &mut self.flags[slot.index as usize];
        *flag = *flag & !mask | value & mask;
    }

    #[inline(always)]
    pub(crate) fn narrow(&self, slot: Slot) -> &[u32; WARP] {
        &self.rows[slot.index as usize].0
    }

    #[inline(always)]
    fn narrow_mut(&mut self, slot: Slot) -> &mut [u32; WARP] {
        &mut self.rows[slot.index as usize].0
    }

    #[inline(always)]
    fn wide(&self, slot: Slot) -> &[u64; WARP] {
        cast_ref::<[Row; 2], _>(self.rows[slot.index as usize..].first_chunk().expect("two rows"))
    }

    #[inline(always)]
    fn wide_mut(&mut self, slot: Slot) -> &mut [u64; WARP] {
        let rows = self.rows[slot.index as usize..].first_chunk_mut();
        cast_mut::<[Row; 2], _>(rows.expect("two rows"))
    }

    #[inline(always)]
    fn read_as<T: Lane>(&self, slot: Slot, width: Width) -> [T; WARP] {
        match width {
            Width::Flag => {
                let flag = self.flag(slot);
                per_lane(|lane| T::decode((flag & LANE_BITS[lane] != 0).into()))
            }
            Width::Narrow => {
                let row = self.narrow(slot);
                per_lane(|lane| T::decode(row[lane].into()))
            }
            Width::Wide => {
                let row = self.wide(slot);
                per_lane(|lane| T::decode(row[lane]))
            }
        }
    }

    #[inline(always)]
    fn write_as<T: Lane>(&mut self, slot: Slot, width: Width, values: &[T; WARP], mask: Mask) {
        match width {
            Width::Flag => {
                let bits = per_lane(|lane| {
                    (values[lane].encode() as u32 & 1).wrapping_neg() & LANE_BITS[lane]
                });
                self.set_flag(slot, bits.iter().fold(0, |flag, bit| flag | bit), mask);
            }
            Width::Narrow => {
                blend(self.narrow_mut(slot), per_lane(|lane| values[lane].encode() as u32), mask);
            }
            Width::Wide => blend(self.wide_mut(slot), per_lane(|lane| values[lane].encode()), mask),
        }
    }

    /// Reads a register whose width is that of `T`.
    #[inline(always)]
    pub(crate) fn read<T: Lane>(&self, slot: Slot) -> [T; WARP] {
        match T::TYPE {
            Some(ty) => self.read_as(slot, Width::of(ty)),
            None => [T::default(); WARP],
        }
    }

    /// Writes a register whose width is that of `T`.
    #[inline(always)]
    pub(crate) fn write<T: Lane>(&mut self, slot: Slot, values: &[T; WARP], mask: Mask) {
        if let Some(ty) = T::TYPE {
            self.write_as(slot, Width::of(ty), values, mask);
        }
    }

    /// Reads a register of any width.
    #[inline]
    pub(crate) fn bits(&self, slot: Slot) -> [u64; WARP] {
        self.read_as(slot, slot.width)
    }

    /// Writes a register of any width.
    #[inline]
    pub(crate) fn set_bits(&mut self, slot: Slot, values: &[u64; WARP], mask: Mask) {
        self.write_as(slot, slot.width, values, mask);
    }

    #[inline]
    pub(crate) fn get(&self, slot: Slot, lane: usize) -> u64 {
        match slot.width {
            Width::Flag => (self.flag(slot) >> lane & 1).into(),
            Width::Narrow => self.narrow(slot)[lane].into(),
            Width::Wide => self.wide(slot)[lane],
        }
    }

    #[inline]
    pub(crate) fn set(&mut self, slot: Slot, lane: usize, bits: u64) {
        match slot.width {
            Width::Flag => self.set_flag(slot, (bits as u32) << lane, 1 << lane),
            Width::Narrow => self.narrow_mut(slot)[lane] = bits as u32,
            Width::Wide => self.wide_mut(slot)[lane] = bits,
        }
    }
}
