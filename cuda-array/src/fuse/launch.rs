//! Compiling a planned kernel, filling in its parameters, and launching it.

#![allow(unsafe_code)]

use std::sync::Arc;

use arrayvec::ArrayVec;
use cuda_safe::{
    Access, Args, Buffer, Context, Graph, Kernel, KernelArg, Launch, Module, Reaches, Result, Span,
    Stream,
};

use super::plan::{Axis, MAX_SPLIT_BLOCKS, Plan, SCRATCH_BYTES};
use super::source::source;
use super::{Field, Fused, Program};
use crate::kernel;

/// The words that are reserved for the ticket counter of a decoupled look-back, before its
/// statuses.
const TICKET_WORDS: usize = 16;
const COUNTS_BYTES: usize = MAX_SPLIT_BLOCKS * size_of::<u32>();

/// A stream's memory for `Scratch` in `reduce.cuh`: the counts, and then the parts.
struct Scratch(Span<u8>);

impl Scratch {
    fn of(stream: &Stream) -> Result<Arc<Self>> {
        let zeros = || Graph::outside_capture(|| stream.zeros(COUNTS_BYTES + SCRATCH_BYTES));
        stream.cached(|| Ok(Self(zeros()?.into_span())))
    }
}

/// The multiplier and the shift of `Axis` in `space.cuh`, in one word.
#[inline]
fn divider(size: usize) -> u64 {
    let size = size.clamp(1, 1 << 31) as u64;
    let shift = size.next_power_of_two().trailing_zeros();
    let magic = (((1 << shift) - size) << 32) / size + 1;
    magic | u64::from(shift) << 32
}

/// A kernel's parameters, which old drivers limit to 4 KiB.
pub(crate) type Words = ArrayVec<u64, 512>;

/// A kernel with its shape and parameters.
pub(crate) struct Prepared {
    kernel: Arc<Kernel>,
    shape: Launch,
    /// The sizes and strides. Addresses and scalars are left 0.
    words: Vec<u64>,
    workspace: Workspace,
}

/// The memory in which the blocks of split rows combine their results. `word` is the index of the
/// first parameter word that points to that memory.
#[derive(Clone, Copy)]
enum Workspace {
    None,
    Scratch { word: usize },
    Statuses { word: usize, bytes: usize },
}

impl Program {
    /// The program's kernel, which is compiled unless the context has it already.
    pub(crate) fn kernel(&self, context: &Context) -> Result<Arc<Kernel>> {
        kernel::cached(context, self, || {
            Module::compile(context, source(self))?.kernel(&self.name())
        })
    }
}

impl Plan {
    /// The words of `Space`.
    fn space(&self, program: &Program) -> impl Iterator<Item = u64> {
        let (walk, axes) = (program.walk, &self.axes);
        let lane_axis = axes.run(walk.along_reduced).1;
        let size = move |axis: Axis| match walk.tile_size() {
            Some((width, _)) if axis == lane_axis => axis.size.div_ceil(width),
            Some((_, height)) if Some(axis) == axes.bundle => axis.size.div_ceil(height),
            _ => axis.size,
        };
        let [height, width] = match walk.fold {
            Some(_) => walk.folded_axes(axes).map(|all| all.iter().map(|axis| axis.size).product()),
            None => [axes.bundle.map_or(1, |axis| axis.size), lane_axis.size],
        };
        let totals = [axes.kept_len(), axes.reduced_len(), width, height, self.group];
        let axes = axes.all().flat_map(move |axis| [size(axis).max(1) as u64, divider(size(axis))]);
        axes.chain(totals.map(|total| total as u64))
    }

    /// The last two words of `Statuses`, and the size of its workspace in bytes, which is 0 unless
    /// rows are split.
    fn statuses(&self, program: &Program, multiprocessors: usize) -> ([u64; 2], usize) {
        let (walk, [blocks, splits]) = (&program.walk, self.blocks);
        // Each level of the tree has at most an eighth as many nodes as the one below.
        let entries = splits + splits / 7 + 1;
        let results = if walk.along_reduced { 1 } else { usize::from(walk.lanes) };
        let entry = (results * program.state_sizes().sum::<usize>()).div_ceil(4)
            * usize::from(walk.threads / walk.group);
        let words = if walk.split { TICKET_WORDS + blocks * entries * entry } else { 0 };
        ([blocks as u64 | (entries as u64) << 32, (multiprocessors / blocks) as u64], 8 * words)
    }
}

impl Prepared {
    /// Compiles `fused`, which has been planned. Also returns each field with its first word.
    pub(crate) fn new(
        context: &Context,
        fused: &Fused,
        plan: &Plan,
    ) -> Result<(Self, Vec<(Field, usize)>)> {
        let (program, fields) = (&fused.program, fused.program.fields());
        let (mut words, mut workspace) = (Vec::new(), Workspace::None);
        for &(field, word) in &fields {
            match field {
                Field::Space => words.extend(plan.space(program)),
                Field::Operand { operand, .. } | Field::Output { operand, .. } => {
                    let strides = &fused.operands[operand].strides;
                    words.push(0);
                    words.extend(plan.axes.all().map(|axis| axis.stride(strides) as u64));
                }
                Field::Statuses => {
                    let (counts, bytes) = plan.statuses(program, kernel::multiprocessors(context)?);
                    words.extend([0, 0, counts[0], counts[1]]);
                    workspace =
                        if bytes > 0 { Workspace::Statuses { word, bytes } } else { workspace };
                }
                Field::Scratch if plan.blocks[1] > 1 => workspace = Workspace::Scratch { word },
                _ => {}
            }
            words.resize(word + program.words_of(field), 0);
        }
        kernel::count_plan(context)?;
        let shape = Launch::new(plan.grid(program), plan.threads);
        Ok((Self { kernel: program.kernel(context)?, shape, words, workspace }, fields))
    }

    #[inline]
    pub(crate) fn words(&self) -> &[u64] {
        &self.words
    }

    /// Allocates in advance the scratch memory that a launch into existing arrays needs.
    pub(crate) fn rehearse(&self, stream: &Stream) -> Result<()> {
        if let Workspace::Scratch { .. } = self.workspace {
            Scratch::of(stream)?;
        }
        Ok(())
    }

    /// # Safety
    /// `words` must be [`words`](Self::words) with the scalars and addresses filled in, each
    /// address as aligned as the one that was planned for. The kernel's operands and tables must
    /// reach only elements that `accesses` cover, and its outputs only elements of write accesses.
    /// No element may be stored twice, or be read by any point but the one that stores it.
    #[inline]
    pub(crate) unsafe fn launch(
        &self,
        stream: &Stream,
        words: &mut Words,
        accesses: &[Access<'_>],
    ) -> Result<()> {
        let (kept, statuses);
        let workspace = match self.workspace {
            Workspace::None => None,
            Workspace::Scratch { word } => {
                kept = Scratch::of(stream)?;
                (words[word], words[word + 1]) =
                    (kept.0.as_raw(), kept.0.as_raw() + COUNTS_BYTES as u64);
                Some(&kept.0)
            }
            Workspace::Statuses { word, bytes } => {
                statuses = stream.zeros::<u8>(bytes).map(Buffer::into_span)?;
                (words[word], words[word + 1]) =
                    (statuses.as_raw(), statuses.as_raw() + 8 * TICKET_WORDS as u64);
                Some(&statuses)
            }
        };
        // SAFETY: the caller vouches for the operands, tables and outputs. The workspace's
        // addresses were filled in above, and the plan keeps split rows within the workspace.
        unsafe {
            stream.launch(&self.kernel, self.shape, (Parameters { words, accesses, workspace },))
        }
    }
}

struct Parameters<'a> {
    words: &'a [u64],
    accesses: &'a [Access<'a>],
    workspace: Option<&'a Span<u8>>,
}

impl<'a> KernelArg<'a> for Parameters<'a> {
    #[inline]
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        args.push_bytes(bytemuck::cast_slice(self.words));
        self.accesses.iter().try_for_each(|&access| args.push(Reaches(access)))?;
        self.workspace.map_or(Ok(()), |workspace| args.push(Reaches(workspace.write())))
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
