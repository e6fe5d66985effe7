//! A program's source, with the headers that it includes.

use cuda_safe::Source;

use super::Program;
use super::emit::emit;
use crate::compile::{self, File, cuda_file};

const HEADERS: &[File] = &[
    cuda_file!("space.cuh" in "kernels"),
    cuda_file!("operands.cuh" in "kernels"),
    cuda_file!("walker.cuh" in "kernels"),
    cuda_file!("reducers.cuh" in "kernels"),
    cuda_file!("reduce.cuh" in "kernels"),
    cuda_file!("scan.cuh" in "kernels"),
];

pub(super) fn source(program: &Program) -> Source {
    let (text, customs) = emit(program);
    let mut source = compile::source("expression.cu", text, HEADERS);
    for (index, code) in customs.iter().enumerate() {
        // The name is an identifier, and errors should show it with the user's own line numbers.
        source = source.header(
            format!("user/{index}"),
            format!("#line 1 \"{}\"\n{}\n", code.name, code.source),
        );
    }
    source
}
