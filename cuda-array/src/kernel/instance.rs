//! Kernels that are written by hand, and not generated from an expression.

use std::fmt::{Display, Write};
use std::sync::Arc;

use cuda_safe::{Kernel, Module, Result, Stream};

use super::{Header, compile};

/// A `__global__` function of a [`Header`], with its template arguments. [`Header::instance`] names
/// one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instance {
    header: &'static Header,
    name: String,
}

impl Header {
    /// The kernel `name<arguments>` that this header defines, or just `name` if there are no
    /// arguments. Give a type argument by its [`cpp_name`](crate::extend::cpp_name). Nothing is
    /// compiled yet.
    pub fn instance(&'static self, name: &str, arguments: &[&dyn Display]) -> Instance {
        let mut name = name.to_owned();
        for (index, argument) in arguments.iter().enumerate() {
            let _ = write!(name, "{}{argument}", if index == 0 { "<" } else { ", " });
        }
        if !arguments.is_empty() {
            name.push('>');
        }
        Instance { header: self, name }
    }
}

impl Instance {
    /// The kernel, for [`Stream::launch`]. Only this instance of its template is compiled, once for
    /// each context, and through the disk cache.
    ///
    /// # Errors
    /// If the header does not compile or has no such kernel. The error includes the compiler's log.
    pub fn load(&self, stream: &Stream) -> Result<Arc<Kernel>> {
        let (context, Self { header, name }) = (stream.context(), self);
        compile::cached(context, self, || {
            let is_complex = name.contains("c64") || name.contains("c128");
            let (types, file) = (if is_complex { "complex_types" } else { "types" }, header.name);
            let text = format!(
                "#include \"cuda_array/{types}.cuh\"\n#include \"{file}\"\nusing namespace cuda_array;\n"
            );
            let source = compile::source("routine.cu", text, [*header]).instance(name);
            Module::compile(context, source)?.kernel(name)
        })
    }
}

/// Runs `work`, while other threads compile those of `kernels` that are not loaded yet.
///
/// List the kernels that a routine will need, so that its first call waits only for the slowest to
/// compile, and not for each in turn. A kernel that does not compile is an error only where it is
/// [loaded](Instance::load).
///
/// # Errors
/// If `work` fails.
pub fn compile_ahead<'a, R>(
    stream: &Stream,
    kernels: impl IntoIterator<Item = &'a Instance>,
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    let mut missing = Vec::new();
    for kernel in kernels {
        if !compile::is_loaded(stream.context(), kernel).unwrap_or(true)
            && !missing.contains(&kernel)
        {
            missing.push(kernel);
        }
    }
    if missing.is_empty() {
        return work();
    }
    std::thread::scope(|scope| {
        let compile = || compile::side_by_side(&missing, |kernel| drop(kernel.load(stream)));
        // If the thread cannot start, `work` compiles each kernel when it needs it.
        let _ = std::thread::Builder::new().spawn_scoped(scope, compile);
        work()
    })
}
