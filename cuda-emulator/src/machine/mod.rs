//! Runs a decoded program, a warp at a time.

mod access;
mod block;
mod builtins;
mod conditions;
mod global;
mod grid;
mod image;
mod lanes;
mod printf;
mod product;
mod program;
mod races;
mod registers;
mod shared;
mod stack;
mod warp;

pub(crate) use access::{Address, Core, Staging, UpdateStyle, window};
pub(crate) use builtins::BUILTINS;
pub(crate) use conditions::Condition;
pub(crate) use grid::Launch;
pub(crate) use image::*;
pub(crate) use lanes::{scalar, vector};
pub(crate) use product::{Factor, Matrices, Number, Product};
pub(crate) use program::*;
pub(crate) use registers::{Lane, Layout, Registers, Slot, Width, per_lane};
pub(crate) use stack::MAX_STACK_BYTES;

use crate::Report;

pub(crate) const WARP: usize = 32;

/// A set of a warp's lanes.
pub(crate) type Mask = u32;

#[inline(always)]
pub(crate) fn lanes_of(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % WARP);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes of `mask` that pass a test.
#[inline]
pub(crate) fn lanes_where(mask: Mask, test: impl Fn(usize) -> bool) -> Mask {
    lanes_of(mask).fold(0, |passed, lane| passed | Mask::from(test(lane)) << lane)
}

/// A fault, and the lane that caused it. A trap ends the launch.
pub(crate) struct Trap {
    pub(crate) lane: usize,
    pub(crate) report: Report,
}

impl Report {
    pub(crate) fn in_lane(self, lane: usize) -> Trap {
        Trap { lane, report: self }
    }
}
