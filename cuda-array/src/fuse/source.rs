//! A program's source, with the headers that it includes.

use cuda_safe::Source;

use super::emit::emit;
use super::{Action, Program};
use crate::graph::{Body, Callee};
use crate::kernel::{self, Header, header};

static HEADERS: &[Header] = &[
    header!("space.cuh" in "kernels"),
    header!("operands.cuh" in "kernels"),
    header!("walker.cuh" in "kernels"),
    header!("folds.cuh" in "kernels"),
    header!("reducers.cuh" in "kernels"),
    header!("moments.cuh" in "kernels"),
    header!("reduce.cuh" in "kernels"),
    header!("tiles.cuh" in "kernels"),
    header!("scan.cuh" in "kernels"),
    header!("compact.cuh" in "kernels"),
    header!("count.cuh" in "kernels"),
    header!("collect.cuh" in "kernels"),
];

impl Program {
    /// The C++ functions that the program calls.
    pub(super) fn callees(&self) -> impl Iterator<Item = &Callee> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Apply(function)
            | Action::Reduce(.., function)
            | Action::Scan(_, _, function, _) => Some(function),
            Action::Call(call) => match &call.body {
                Body::Cpp(function) => Some(function),
                Body::Rust(_) => None,
            },
            _ => None,
        })
    }

    /// The headers of the functions that it calls, each once.
    pub(super) fn headers(&self) -> Vec<&'static Header> {
        let translated = self.steps.iter().filter_map(|step| step.call()?.translated());
        let of_rust = translated.flat_map(|rust| rust.headers.iter().copied());
        let mut headers = Vec::new();
        for header in self.callees().filter_map(Callee::header).chain(of_rust) {
            headers.extend((!headers.contains(&header)).then_some(header));
        }
        headers
    }

    /// The program's generated source.
    pub(crate) fn text(&self) -> String {
        emit(self).0
    }
}

pub(super) fn source(program: &Program) -> Source {
    let (text, users) = emit(program);
    users.add_to(kernel::source("expression.cu", text, HEADERS.iter().chain(program.headers())))
}
