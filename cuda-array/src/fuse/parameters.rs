//! The layout of a kernel's `Parameters`, from which both its declaration and its values follow.

use super::{Action, Program, Step, StepId};
use crate::graph::Sink;

/// One member of `Parameters`. Each takes whole 64-bit words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    /// `Space` in `space.cuh`.
    Space,
    /// The numbered operand of a `Load` or `Indices` step: an address, and a stride for each axis.
    Operand {
        step: StepId,
        operand: usize,
    },
    /// The same for an output.
    Output {
        index: usize,
        operand: usize,
    },
    Scalar(StepId),
    /// An address, a length and a stride.
    Table(StepId),
    /// The address of the report.
    Check(StepId),
    /// `Failures` in `operands.cuh`, for a step whose call can fail.
    Failure(StepId),
    /// `Gate` in `operands.cuh`, for a kernel with a call that loops.
    Gate,
    /// One of a sink's arrays: an address and a length.
    Target(usize),
    /// `Statuses` in `tiles.cuh`.
    Statuses,
    /// `Scratch` in `reduce.cuh`.
    Scratch,
}

impl Program {
    /// Each field, with its first word.
    pub(super) fn fields(&self) -> Vec<(Field, usize)> {
        let steps = || (0..).zip(&self.steps);
        let loads =
            steps().filter(|(_, step)| matches!(step.action, Action::Load | Action::Indices));
        let mut fields = vec![Field::Space];
        fields
            .extend(loads.enumerate().map(|(operand, (step, _))| Field::Operand { step, operand }));
        let loaded = fields.len() - 1;
        let outputs = 0..self.outputs.len();
        fields.extend(outputs.map(|index| Field::Output { index, operand: loaded + index }));
        for (id, step) in steps() {
            match step.action {
                Action::Scalar => fields.push(Field::Scalar(id)),
                Action::Table => fields.push(Field::Table(id)),
                Action::Check => fields.push(Field::Check(id)),
                Action::Sink(Sink::Compact) => fields.extend([Field::Target(0), Field::Target(1)]),
                Action::Sink(_) => fields.push(Field::Target(0)),
                _ if step.can_fail() => fields.push(Field::Failure(id)),
                _ => {}
            }
        }
        if self.steps.iter().filter_map(Step::call).any(|call| call.has_loops()) {
            fields.push(Field::Gate);
        }
        if self.is_ordered() {
            fields.push(Field::Statuses);
        } else if self.walk.split && self.epilogue().is_none() {
            fields.push(Field::Scratch);
        }
        let mut next = 0;
        let mut place = |field| {
            next += self.words_of(field);
            (field, next - self.words_of(field))
        };
        fields.into_iter().map(&mut place).collect()
    }

    pub(super) fn words_of(&self, field: Field) -> usize {
        let rank = usize::from(self.walk.rank);
        match field {
            Field::Space => 2 * rank + 5,
            Field::Operand { .. } | Field::Output { .. } => 1 + rank,
            Field::Scalar(id) => self.step(id).dtype.size().div_ceil(8),
            Field::Check(_) | Field::Gate => 1,
            Field::Failure(_) | Field::Target(_) | Field::Scratch => 2,
            Field::Table(_) => 3,
            Field::Statuses => 4,
        }
    }
}
