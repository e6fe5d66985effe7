//! Laying out a kernel's `Parameters`, and launching it.

use std::sync::Arc;

use cuda_safe::{
    Access, Args, Buffer, Context, Graph, Kernel, KernelArg, Launch, Module, Reaches, Result, Span,
    Stream,
};
use smallvec::SmallVec;

use super::plan::{self, Axis, MAX_SPLIT_BLOCKS, SCRATCH_BYTES};
use super::source::source;
use super::{Fused, Program};
use crate::compile;

/// The words of a board that its ticket counter has to itself.
const BOARD_HEAD: usize = 16;
const COUNTS_BYTES: usize = MAX_SPLIT_BLOCKS * size_of::<u32>();

/// A stream's memory for `Scratch` in `reduce.cuh`: the counts, and then the parts.
struct Scratch(Span<u8>);

/// The multiplier and the shift of `Axis` in `space.cuh`, in one word.
#[inline]
fn divider(size: usize) -> u64 {
    let size = size.clamp(1, 1 << 31) as u64;
    let shift = size.next_power_of_two().trailing_zeros();
    let magic = (((1 << shift) - size) << 32) / size + 1;
    magic | u64::from(shift) << 32
}

/// A kernel's parameters.
pub(crate) type Words = SmallVec<[u64; 32]>;

/// A kernel with its shape and parameters.
pub(crate) struct Prepared {
    kernel: Arc<Kernel>,
    shape: Launch,
    /// All but the scratch memory.
    words: Words,
    rank: usize,
    operands: usize,
    meeting: Meeting,
    is_feed: bool,
}

/// Where the blocks of split rows meet.
#[derive(Clone, Copy)]
enum Meeting {
    Nowhere,
    Scratch,
    /// `Board` in `tiles.cuh`: its counts, and the words that it needs, which are none unless split.
    Board {
        counts: [u64; 2],
        words: usize,
    },
}

impl Meeting {
    fn of(program: &Program, [blocks, splits]: [usize; 2], multiprocessors: usize) -> Self {
        let walk = &program.walk;
        if !program.is_ordered() {
            return if walk.split && program.ending().is_none() {
                Self::Scratch
            } else {
                Self::Nowhere
            };
        }
        // Each level of the tree has at most an eighth as many nodes as the one below.
        let entries = splits + splits / 7 + 1;
        let results = if walk.along_reduced { 1 } else { usize::from(walk.lanes) };
        let entry = (results * program.state_sizes().sum::<usize>()).div_ceil(4)
            * usize::from(walk.threads / walk.group);
        let words = if walk.split { BOARD_HEAD + blocks * entries * entry } else { 0 };
        Self::Board {
            counts: [blocks as u64 | (entries as u64) << 32, (multiprocessors / blocks) as u64],
            words,
        }
    }
}

impl Prepared {
    /// Plans and compiles `fused`, which has at least one result.
    pub(crate) fn new(context: &Context, fused: &mut Fused) -> Result<Self> {
        let multiprocessors = compile::multiprocessors(context)?;
        let plan = plan::plan(fused, multiprocessors);
        let (walk, axes) = (&fused.program.walk, &plan.axes);
        let lane_axis = axes.run(walk.along_reduced).1;
        let size = |axis: Axis| match walk.tile_size() {
            Some((width, _)) if axis == lane_axis => axis.size.div_ceil(width),
            Some((_, height)) if Some(axis) == axes.bundle => axis.size.div_ceil(height),
            _ => axis.size,
        };
        let mut words = Words::new();
        words.extend(axes.all().flat_map(|axis| [size(axis).max(1) as u64, divider(size(axis))]));
        let sizes = [
            axes.kept_len(),
            axes.reduced_len(),
            lane_axis.size,
            axes.bundle.map_or(1, |axis| axis.size),
        ];
        words.extend(sizes.map(|size| size as u64));
        for operand in &fused.operands {
            words.push(operand.address);
            words.extend(axes.all().map(|axis| axis.stride(&operand.strides) as u64));
        }
        words.extend_from_slice(&fused.constants);
        let grid =
            if fused.program.is_ordered() { [plan.grid[0] * plan.grid[1], 1] } else { plan.grid };
        Ok(Self {
            kernel: compile::cached(context, &fused.program, || {
                Module::compile(context, source(&fused.program))?.kernel("fused")
            })?,
            shape: Launch::new(grid, usize::from(walk.threads)),
            words,
            rank: walk.rank.into(),
            operands: fused.operands.len(),
            meeting: Meeting::of(&fused.program, plan.grid, multiprocessors),
            is_feed: fused.program.sink().is_some(),
        })
    }

    #[inline]
    pub(crate) fn words(&self) -> &[u64] {
        &self.words
    }

    #[inline]
    pub(crate) fn is_feed(&self) -> bool {
        self.is_feed
    }

    /// Where an operand's address is among the words.
    #[inline]
    pub(crate) fn address_word(&self, operand: usize) -> usize {
        2 * self.rank + 4 + operand * (1 + self.rank)
    }

    pub(crate) fn constant_word(&self, constant: usize) -> usize {
        self.address_word(self.operands) + constant
    }

    /// # Safety
    /// `words` are [`words`](Self::words), perhaps with other scalars, and other addresses of the
    /// same alignment. Its operands and tables reach only elements of `accesses`, its outputs only
    /// written ones, and no element is stored twice or read by another point than the one that
    /// stores it.
    #[inline]
    pub(crate) unsafe fn launch(
        &self,
        stream: &Stream,
        words: &mut Words,
        accesses: &[Access<'_>],
    ) -> Result<()> {
        let zeros = || Graph::outside_capture(|| stream.zeros(COUNTS_BYTES + SCRATCH_BYTES));
        let board;
        let scratch = match self.meeting {
            Meeting::Nowhere => None,
            Meeting::Scratch => {
                let Scratch(scratch) = stream.local(|| Ok(Scratch(zeros()?.into_span())))?;
                words.extend([scratch.as_raw(), scratch.as_raw() + COUNTS_BYTES as u64]);
                Some(scratch)
            }
            Meeting::Board { counts, words: len } => {
                board = (len > 0)
                    .then(|| stream.zeros::<u8>(8 * len))
                    .transpose()?
                    .map(Buffer::into_span);
                let address = board.as_ref().map_or(0, Span::as_raw);
                words.extend([address, address + 8 * BOARD_HEAD as u64, counts[0], counts[1]]);
                board.as_ref()
            }
        };
        // SAFETY: by this function's contract, and the plan keeps split rows within the scratch memory.
        unsafe {
            stream.launch(&self.kernel, self.shape, (Parameters { words, accesses, scratch },))
        }
    }
}

struct Parameters<'a> {
    words: &'a [u64],
    accesses: &'a [Access<'a>],
    scratch: Option<&'a Span<u8>>,
}

impl<'a> KernelArg<'a> for Parameters<'a> {
    #[inline]
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        args.push_bytes(bytemuck::cast_slice(self.words));
        self.accesses.iter().try_for_each(|&access| args.push(Reaches(access)))?;
        self.scratch.map_or(Ok(()), |scratch| args.push(Reaches(scratch.write())))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn dividers_are_exact_below_2_to_the_31() {
        for size in (1..70).chain([1000, 16382, (1 << 30) - 1, 1 << 30]) {
            let divider = super::divider(size as usize);
            let (magic, shift) = (divider & 0xffff_ffff, divider >> 32);
            let last_multiple = ((1 << 31) - 1) / size * size;
            for n in [0, size - 1, size, last_multiple - 1, last_multiple, (1 << 31) - 1] {
                assert_eq!((((n * magic) >> 32) + n) >> shift, n / size, "{n} / {size}");
            }
        }
    }
}
