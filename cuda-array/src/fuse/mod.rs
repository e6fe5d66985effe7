//! From a fused piece of a graph to a running kernel: plan, emit, compile, launch. The first two
//! are pure functions.

mod calls;
mod emit;
mod launch;
mod name;
mod parameters;
mod plan;
mod source;
mod user_functions;

pub(crate) use launch::{Prepared, Words};
pub(crate) use parameters::Field;
pub(crate) use plan::{Plan, SHORT_REDUCTION, is_small_with_passes};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::DType;
use crate::graph::{Call, Callee, Piece, Reducer, Sink};
use crate::layout::{AxisSet, Shape, Strides};

/// The place of a step in its list.
pub(crate) type StepId = u8;

/// One value that a kernel computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub(crate) action: Action,
    pub(crate) dtype: DType,
    pub(crate) args: SmallVec<[StepId; 8]>,
    /// Whether the value is constant along the reduced axes. Without reduced axes, this holds only
    /// for constants.
    pub(crate) per_row: bool,
    /// How many passes over a row must end before it can be computed.
    pub(crate) pass: u8,
}

/// What a step does. The `Load` and `Indices` steps use the kernel's operands in order, one each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Load,
    Indices,
    Table,
    Scalar,
    Apply(Callee),
    /// The step's value is a record of all the call's results, and its `dtype` means nothing.
    Call(Arc<Call>),
    /// Packs the step's arguments into a record of the same type as the call's results.
    Pack(Arc<Call>),
    /// Extracts one number from a record. A second argument, if present, overrides the piece's
    /// element index.
    Part(Piece),
    Check,
    /// The string is the name of the method that the user called.
    Reduce(&'static str, Reducer, Callee),
    /// The flag says whether the scan is exclusive. A scan is the last step, and the only output.
    Scan(&'static str, Reducer, Callee, bool),
    /// A sink is the last step, and has targets instead of an output.
    Sink(Sink),
}

impl Step {
    /// If the step's value is a record, the call that defines the record's type.
    fn record(&self) -> Option<&Arc<Call>> {
        match &self.action {
            Action::Call(call) | Action::Pack(call) => Some(call),
            Action::Reduce(.., function) => function.call(),
            _ => None,
        }
    }

    /// The call that the step makes, at each point or to combine two records.
    pub(crate) fn call(&self) -> Option<&Arc<Call>> {
        match &self.action {
            Action::Call(call) => Some(call),
            Action::Reduce(.., function) | Action::Scan(_, _, function, _) => function.call(),
            _ => None,
        }
    }

    pub(crate) fn can_fail(&self) -> bool {
        self.call().is_some_and(|call| call.can_fail())
    }
}

/// A step whose value is stored. The outputs' operands come after those of the steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Output {
    pub(crate) step: StepId,
    pub(crate) per_row: bool,
}

/// An array, or indices, over the axes of a kernel.
#[derive(Debug)]
pub(crate) struct Operand {
    pub(crate) address: u64,
    /// In elements. The stride is 0 along axes that the operand lacks, and along axes of size 1.
    pub(crate) strides: Strides,
    /// `None` for indices.
    pub(crate) dtype: Option<DType>,
    pub(crate) per_row: bool,
    pub(crate) is_output: bool,
}

impl Operand {
    /// Whether each of its rows starts at a multiple of `lanes` elements, or of 16 bytes.
    fn is_aligned(&self, lanes: usize) -> bool {
        let size = self.dtype.map_or(0, DType::size);
        let steps =
            self.strides.iter().map(|stride| stride.unsigned_abs()).filter(|&step| step > 1);
        let starts = steps.fold(self.address as usize, |all, step| all | step.wrapping_mul(size));
        starts.is_multiple_of((lanes * size).clamp(1, 16))
    }
}

/// What one kernel computes.
#[derive(Debug, Default)]
pub(crate) struct Fused {
    pub(crate) shape: Shape,
    /// `None` if no step is a reduction.
    pub(crate) reduced: Option<AxisSet>,
    pub(crate) program: Program,
    pub(crate) operands: SmallVec<[Operand; 4]>,
}

/// All that a kernel's source depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Program {
    pub(crate) steps: SmallVec<[Step; 4]>,
    pub(crate) outputs: SmallVec<[Output; 2]>,
    walk: plan::Walk,
    accesses: SmallVec<[plan::Access; 8]>,
}

impl Program {
    fn step(&self, id: StepId) -> &Step {
        &self.steps[usize::from(id)]
    }

    /// How many passes the kernel makes over each row.
    fn passes(&self) -> usize {
        let reductions = self.steps.iter().filter(|step| matches!(step.action, Action::Reduce(..)));
        let stored = self.outputs.iter().filter(|output| !output.per_row);
        let passes = stored.map(|output| self.steps[usize::from(output.step)].pass + 1);
        passes.chain(reductions.map(|step| step.pass)).max().map_or(0, usize::from)
    }

    /// The last step, if it is a scan or a sink. Those go through the points in their own way.
    fn epilogue(&self) -> Option<&Step> {
        self.steps.last().filter(|step| matches!(step.action, Action::Scan(..) | Action::Sink(_)))
    }

    pub(crate) fn sink(&self) -> Option<Sink> {
        self.epilogue().and_then(|step| match step.action {
            Action::Sink(sink) => Some(sink),
            _ => None,
        })
    }

    /// Whether the kernel goes through its rows in order, using `tiles.cuh`.
    fn is_ordered(&self) -> bool {
        self.epilogue().is_some()
            && !matches!(self.sink(), Some(Sink::Count { .. } | Sink::Collect { .. }))
    }

    fn is_heavy(&self) -> bool {
        self.steps.iter().filter_map(Step::call).any(|call| call.is_heavy())
    }

    /// Whether a call gives each row as an array.
    fn has_rows(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Part(_)) && step.args.len() == 2)
    }

    /// The size of each reduction's state.
    fn state_sizes(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().filter_map(|step| match step.action {
            Action::Reduce(_, reducer, _) | Action::Scan(_, reducer, ..) => {
                let of_numbers = || reducer.state_size(self.step(step.args[1]).dtype);
                Some(step.call().map_or_else(of_numbers, |call| call.size()))
            }
            Action::Sink(Sink::Compact) => Some(size_of::<u64>()),
            _ => None,
        })
    }
}
