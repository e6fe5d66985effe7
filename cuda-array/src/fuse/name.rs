//! The name of a kernel, by which it shows in a profile.

use super::{Action, Program};
use crate::graph::Sink;

/// Profilers would truncate a longer name anyway.
const MAX_OPERATIONS: usize = 6;

impl Program {
    /// Its operations in their order, and the type of its result: `subtract_square_mean_f32`.
    pub(crate) fn name(&self) -> String {
        let mut operations = Vec::new();
        for step in &self.steps {
            let operation = match &step.action {
                Action::Apply(function) if function.short_name() == "same" => "cast",
                Action::Apply(function) => function.short_name(),
                _ if step.call().is_some() => step.call().map_or("", |call| call.name()),
                Action::Reduce(name, ..) | Action::Scan(name, ..) => name,
                Action::Sink(Sink::Compact) => "compact",
                Action::Sink(Sink::Count { .. }) => "count",
                _ => continue,
            };
            if !operations.contains(&operation) {
                operations.push(operation);
            }
        }
        if operations.len() > MAX_OPERATIONS {
            operations.splice(MAX_OPERATIONS / 2..operations.len() - MAX_OPERATIONS / 2, ["etc"]);
        }
        let result =
            self.outputs.first().map(|output| self.step(output.step)).or(self.steps.last());
        if operations.is_empty() {
            let is_fill = result.is_some_and(|step| step.action == Action::Scalar);
            operations.push(if is_fill { "fill" } else { "copy" });
        }
        operations.extend(result.map(|step| step.dtype.cpp()));
        operations.join("_")
    }
}
