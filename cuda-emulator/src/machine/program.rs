//! A module as the machine runs it.

use super::{Core, Layout, Mask, Registers, Slot, Trap, WARP};
use crate::memory::Allocation;
use crate::ptx::Type;
use std::ops::Range;
use std::sync::Arc;

/// An operation on registers alone.
pub(crate) type Compute = Box<dyn Fn(&mut Registers, Mask) + Send + Sync>;
/// An operation that reaches beyond the registers, and so may fault.
pub(crate) type Effect = Box<dyn Fn(&mut Core<'_, '_>, Mask) -> Result<(), Trap> + Send + Sync>;

/// An index into [`Program::code`].
pub(crate) type Pc = u32;

pub(crate) enum Action {
    Compute(Compute),
    Effect(Effect),
    Branch(Pc),
    Switch(Box<Switch>),
    Call(Box<Call>),
    Return,
    Exit,
    Barrier(Box<Barrier>),
    Collective(Box<Collective>),
}

pub(crate) struct Op {
    pub(crate) action: Action,
    pub(crate) guard: Slot,
    /// Whether paths join here, so that lanes which diverged may reconverge.
    pub(crate) is_join: bool,
    /// When lanes have diverged, those at the lowest rank run first.
    pub(crate) rank: u32,
}

pub(crate) struct Switch {
    pub(crate) index: Slot,
    pub(crate) targets: Vec<Pc>,
}

/// Arguments and results are ranges of the caller's frame.
pub(crate) struct Call {
    /// Holds the function's address.
    pub(crate) target: Slot,
    pub(crate) arguments: Vec<Range<usize>>,
    pub(crate) results: Vec<Range<usize>>,
}

pub(crate) struct Barrier {
    pub(crate) id: Slot,
    /// How many threads take part, where it is not the whole block.
    pub(crate) threads: Option<Slot>,
    pub(crate) waits: bool,
    pub(crate) reduction: Option<Reduction>,
}

pub(crate) struct Reduction {
    pub(crate) vote: Slot,
    pub(crate) result: Slot,
    /// Makes the result from the numbers of votes for and against.
    pub(crate) count: fn(u32, u32) -> u64,
}

/// What each lane contributed to a collective operation. The lanes need not arrive through the same
/// instruction.
#[derive(Default)]
pub(crate) struct WarpExchange {
    pub(crate) values: [u64; WARP],
    /// The lanes that each lane waited for, without those that have exited.
    pub(crate) members: [Mask; WARP],
}

pub(crate) type Finish = Box<dyn Fn(&mut Registers, &WarpExchange, Mask) + Send + Sync>;

/// A shuffle, vote or other operation that waits for some lanes of the warp.
pub(crate) struct Collective {
    pub(crate) value: Slot,
    /// `None` for the forms without `.sync`, which use the lanes that are active.
    pub(crate) members: Option<Slot>,
    pub(crate) finish: Finish,
}

/// A value that is in a register before a warp starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Preset {
    Constant(u64),
    Parameter {
        offset: usize,
        ty: Type,
    },
    /// A function of the lane's number.
    Lane(LaneValue),
    BlockSize(usize),
    GridSize(usize),
    DynamicSharedStart,
    DynamicSharedSize,
    TotalSharedSize,
    /// 32 bits of the address of a cooperative launch's barrier, from the given bit up.
    Workspace(u32),
    Thread(usize),
    Block(usize),
    Warp,
    Multiprocessor,
}

/// `%laneid`, or a mask of the lanes below, at and above it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LaneValue {
    Number,
    Mask { below: bool, own: bool, above: bool },
}

impl Preset {
    pub(crate) fn differs_by_warp(self) -> bool {
        matches!(self, Self::Thread(_) | Self::Block(_) | Self::Warp | Self::Multiprocessor)
    }
}

/// A device function.
pub(crate) struct Function {
    pub(crate) entry: Pc,
    pub(crate) frame_size: usize,
    /// Holds the address of the frame.
    pub(crate) frame: Slot,
    pub(crate) parameters: Vec<Range<usize>>,
    pub(crate) results: Vec<Range<usize>>,
    /// What a recursive call must save.
    pub(crate) registers: Vec<Slot>,
}

pub(crate) struct Kernel {
    pub(crate) name: String,
    pub(crate) entry: Pc,
    pub(crate) frame_size: usize,
    pub(crate) parameters: Vec<Range<usize>>,
    pub(crate) layout: Layout,
    pub(crate) launch_presets: Vec<(Slot, Preset)>,
    pub(crate) warp_presets: Vec<(Slot, Preset)>,
    pub(crate) static_shared: usize,
    pub(crate) dynamic_shared_start: usize,
    pub(crate) max_threads: Option<u32>,
    pub(crate) required_block: Option<[u32; 3]>,
    /// Whether the kernel has a load that could be waiting for another block.
    pub(crate) polls: bool,
    /// If the kernel uses something that the emulator lacks, a description of it with its line.
    pub(crate) lacking: Option<String>,
}

impl Kernel {
    pub(crate) fn parameter_bytes(&self) -> usize {
        self.parameters.last().map_or(0, |last| last.end)
    }
}

/// Where an operation came from.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(crate) ptx_line: u32,
    pub(crate) source: Option<(Arc<str>, u32)>,
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.source {
            Some((file, line)) => write!(f, "{file}:{line}"),
            None => write!(f, "PTX line {}", self.ptx_line),
        }
    }
}

#[derive(Default)]
pub(crate) struct Program {
    pub(crate) code: Vec<Op>,
    pub(crate) origins: Vec<Origin>,
    pub(crate) functions: Vec<Function>,
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) variables: Vec<(String, Arc<Allocation>)>,
}
