//! Encoding tensor maps, so that the host's side of a program that uses them can be tested. The
//! instructions that copy through a map are not emulated.

use super::pointers::{In, Out};
use crate::config;
use crate::driver::{Locked, Outcome, code, ensure};
use cuda_sys::v12_9::driver::CUtensorMap;

/// What both kinds of map describe.
struct Tensor {
    rank: u32,
    address: u64,
    shape: In<u64>,
    strides: In<u64>,
    steps: In<u32>,
}

impl Tensor {
    /// Checks the tensor, and stores its address, its shape and its strides in `map`.
    fn encode(self, map: Out<CUtensorMap>) -> Outcome {
        ensure(config::current().compute_capability.0 >= 9, code::NOT_SUPPORTED)?;
        ensure(
            (1..=5).contains(&self.rank) && self.address.is_multiple_of(16),
            code::INVALID_VALUE,
        )?;
        let rank = self.rank as usize;
        let (shape, strides) = (self.shape.list(rank)?, self.strides.list(rank - 1)?);
        let is_valid = shape.iter().all(|len| (1..=1 << 32).contains(len))
            && strides.iter().all(|&stride| stride.is_multiple_of(16) && stride < 1 << 40)
            && self.steps.list(rank)?.iter().all(|step| (1..=8).contains(step));
        ensure(is_valid, code::INVALID_VALUE)?;
        let mut words = [vec![self.address], shape, strides].concat().into_iter();
        map.set(CUtensorMap { opaque: std::array::from_fn(|_| words.next().unwrap_or(0)) })
    }
}

calls!(
    fn cuTensorMapEncodeTiled(
        _: &mut Locked,
        map: Out<CUtensorMap>,
        _data_type: u32,
        rank: u32,
        address: u64,
        shape: In<u64>,
        strides: In<u64>,
        tile: In<u32>,
        steps: In<u32>,
        _interleave: u32,
        _swizzle: u32,
        _promotion: u32,
        _fill: u32,
    ) -> Outcome {
        let sides = tile.list(rank.min(5) as usize)?;
        ensure(sides.iter().all(|side| (1..=256).contains(side)), code::INVALID_VALUE)?;
        Tensor { rank, address, shape, strides, steps }.encode(map)
    }

    fn cuTensorMapEncodeIm2col(
        _: &mut Locked,
        map: Out<CUtensorMap>,
        _data_type: u32,
        rank: u32,
        address: u64,
        shape: In<u64>,
        strides: In<u64>,
        _lower_corner: In<i32>,
        _upper_corner: In<i32>,
        channels: u32,
        pixels: u32,
        steps: In<u32>,
        _interleave: u32,
        _swizzle: u32,
        _promotion: u32,
        _fill: u32,
    ) -> Outcome {
        ensure(rank >= 3 && channels <= 256 && pixels <= 1024, code::INVALID_VALUE)?;
        Tensor { rank, address, shape, strides, steps }.encode(map)
    }
);
