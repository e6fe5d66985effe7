//! A program's source, with the headers that it includes.

use cuda_safe::Source;

use super::emit::emit;
use super::{Action, Program};
use crate::compile::{self, File, cuda_file};
use crate::expr::Callee;

const HEADERS: &[File] = &[
    cuda_file!("space.cuh" in "kernels"),
    cuda_file!("operands.cuh" in "kernels"),
    cuda_file!("walker.cuh" in "kernels"),
    cuda_file!("reducers.cuh" in "kernels"),
    cuda_file!("reduce.cuh" in "kernels"),
    cuda_file!("tiles.cuh" in "kernels"),
    cuda_file!("scan.cuh" in "kernels"),
    cuda_file!("compact.cuh" in "kernels"),
    cuda_file!("count.cuh" in "kernels"),
];

/// Namespaces of element-wise functions, each with a header that only its users include.
const LIBRARIES: &[(&str, File)] = &[
    ("random::", cuda_file!("random.cuh" in "../random")),
    ("search::", cuda_file!("search.cuh" in "../sort")),
    ("special::", cuda_file!("special.cuh" in "../special")),
];

/// The headers of the libraries that `program` calls.
pub(super) fn libraries(program: &Program) -> impl Iterator<Item = &'static File> {
    let is_called = |namespace: &str| {
        program.steps.iter().any(|step| {
            matches!(step.action, Action::Apply(Callee::Builtin(name)) if name.starts_with(namespace))
        })
    };
    LIBRARIES.iter().filter(move |library| is_called(library.0)).map(|library| &library.1)
}

pub(super) fn source(program: &Program) -> Source {
    let (text, customs) = emit(program);
    let mut source =
        compile::source("expression.cu", text, HEADERS.iter().chain(libraries(program)));
    for (index, code) in customs.iter().enumerate() {
        // The name is an identifier, and errors should show it with the user's own line numbers.
        source = source.header(
            format!("user/{index}"),
            format!("#line 1 \"{}\"\n{}\n", code.name, code.source),
        );
    }
    source
}
