//! The C++ for calls that return records: the record types, the functions' sources, and the
//! closures that make the calls.

use std::fmt::Write;
use std::sync::Arc;

use super::{Action, Program, Step};
use crate::graph::{Body, Call, Callee, Sink};

/// The distinct calls of a program. Call `i` has the record type `Record{i}` and the namespace
/// `rust{i}`.
pub(super) struct Calls<'a>(Vec<&'a Arc<Call>>);

impl<'a> Calls<'a> {
    pub(super) fn of(program: &'a Program) -> Self {
        let mut calls = Vec::new();
        for call in program.steps.iter().filter_map(Step::call) {
            calls.extend((!calls.contains(&call)).then_some(call));
        }
        Self(calls)
    }

    pub(super) fn has_complex(&self) -> bool {
        self.0.iter().flat_map(|call| &call.results).any(|column| column.dtype.is_complex())
    }

    pub(super) fn can_fail(&self) -> bool {
        self.0.iter().any(|call| call.can_fail())
    }

    fn number(&self, call: &Arc<Call>) -> usize {
        self.0.iter().position(|own| *own == call).expect("it is one of the program's calls")
    }

    /// The C++ type of a step's value.
    pub(super) fn type_of(&self, step: &Step) -> String {
        step.record().map_or(step.dtype.cpp().into(), |call| self.record(call))
    }

    pub(super) fn record(&self, call: &Arc<Call>) -> String {
        format!("Record{}", self.number(call))
    }

    pub(super) fn definitions(&self) -> String {
        let mut text = String::new();
        for (number, call) in self.0.iter().enumerate() {
            let _ = writeln!(text, "struct Record{number} {{");
            for (index, column) in call.results.iter().enumerate() {
                let (cpp, len) = (column.dtype.cpp(), column.len().max(1));
                let _ = writeln!(text, "decltype(widen({cpp}())) r{index}[{len}];");
            }
            text += "};\n";
            if let Some(rust) = call.translated() {
                let _ = writeln!(text, "namespace rust{number} {{\n{}}}", rust.source);
            }
        }
        text
    }

    /// Emits the closure `call{id}` for each step that makes a call.
    ///
    /// A function may fail or never return on made-up values, so the closure skips the call in
    /// three cases. The first is a point that does not exist, which the closure's first argument
    /// signals. The second is a thread that has already failed. The third applies to a function
    /// with loops: a failure in an earlier kernel of a graph, or in a thread that may have passed
    /// it a value.
    pub(super) fn closures(
        &self,
        program: &Program,
        call_cpp: impl Fn(&Callee, &str) -> String,
    ) -> String {
        let mut text = String::new();
        if self.can_fail() {
            text += "bool is_sound = true;\n";
        }
        let mut may_loop = String::new();
        if self.0.iter().any(|call| call.has_loops()) {
            text += "const bool is_open = p.gate.is_open();\n";
            may_loop += " && is_open";
        }
        if program
            .steps
            .iter()
            .any(|step| matches!(step.action, Action::Reduce(..) | Action::Scan(..)))
        {
            for (id, _) in program.steps.iter().enumerate().filter(|step| step.1.can_fail()) {
                let _ = write!(may_loop, " && p.s{id}.is_clear()");
            }
        }
        for (id, step) in program.steps.iter().enumerate() {
            let Some(call) = step.call() else { continue };
            let mut arguments = vec!["x...".to_owned()];
            // The call that updates the target is the step before the sink.
            if matches!(program.sink(), Some(Sink::Collect { .. })) && id + 2 == program.steps.len()
            {
                arguments.push("collector".into());
            }
            let element = if call.translated().is_some() { "" } else { "[0]" };
            arguments.extend((0..call.results.len()).map(|index| format!("out.r{index}{element}")));
            let (number, arguments) = (self.number(call), arguments.join(", "));
            let mut made = match &call.body {
                Body::Cpp(function) => call_cpp(function, &arguments),
                Body::Rust(_) => format!("rust{number}::entry({arguments})"),
            };
            if call.can_fail() {
                made = format!("is_sound = p.s{id}.passes({made})");
            }
            let guard = if self.can_fail() { "exists && is_sound" } else { "exists" };
            let may_loop = if call.has_loops() { &*may_loop } else { "" };
            let _ = writeln!(
                text,
                "const auto call{id} = [&](bool exists, auto... x) {{\n\
                 Record{number} out = {{}};\nif ({guard}{may_loop}) {made};\nreturn out;\n}};"
            );
        }
        text
    }

    /// The closure with which a reduction or a scan combines two records. `None` if the step
    /// combines plain numbers.
    pub(super) fn combination(&self, id: usize, step: &Step) -> Option<String> {
        let call = step.call().filter(|_| !matches!(step.action, Action::Call(_)))?;
        let numbers =
            |side| (0..call.results.len()).map(move |index| format!(", {side}.r{index}[0]"));
        let (record, arguments) =
            (self.record(call), String::from_iter(numbers('a').chain(numbers('b'))));
        Some(format!("[&]({record} a, {record} b) {{ return call{id}(true{arguments}); }}"))
    }
}
