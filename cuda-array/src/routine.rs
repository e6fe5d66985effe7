//! Kernels that are written by hand, as templates in the namespace `cuda_array`, and not generated
//! from an expression.

use std::fmt::{Display, Write};
use std::sync::Arc;

use cuda_safe::{Access, Address, Args, Kernel, KernelArg, Module, Reaches, Result, Stream};

use crate::compile::{self, File};
use crate::{Array, Element};

/// A `.cu` file, and then the headers of its own that it includes.
#[derive(Debug)]
pub(crate) struct Routines(pub(crate) &'static [File]);

impl Routines {
    /// The kernel `name<arguments>`, where a type is given as [`DType::cpp`](crate::DType::cpp).
    /// Only that instance is compiled.
    pub(crate) fn kernel(
        &self,
        stream: &Stream,
        name: &str,
        arguments: &[&dyn Display],
    ) -> Result<Arc<Kernel>> {
        let mut instance = format!("{name}<");
        for (index, argument) in arguments.iter().enumerate() {
            let _ = write!(instance, "{}{argument}", if index == 0 { "" } else { ", " });
        }
        instance.push('>');
        let (context, key) = (stream.context(), (self.0[0].name, instance));
        compile::cached(context, &key, || {
            let (file, instance) = &key;
            let is_complex = instance.contains("c64") || instance.contains("c128");
            let types = if is_complex { "complex_types" } else { "types" };
            let text = format!(
                "#include \"cuda_array/{types}.cuh\"\n#include \"{file}\"\nusing namespace cuda_array;\n"
            );
            let source = compile::source("routine.cu", text, self.0).instance(instance);
            Module::compile(context, source)?.kernel(instance)
        })
    }
}

/// A kernel argument: the address of the element whose indices are all 0, whatever the strides.
pub(crate) struct Pointer<'a>(u64, Access<'a>);

impl<'a> KernelArg<'a> for Pointer<'a> {
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        args.push(Address(self.0))?;
        args.push(Reaches(self.1))
    }
}

impl<T: Element> Array<T> {
    /// For a kernel that reads it.
    pub(crate) fn pointer(&self) -> Pointer<'_> {
        Pointer(self.as_raw(), self.read())
    }

    /// For a kernel that writes it, as with [`write`](Self::write).
    pub(crate) fn pointer_mut(&self) -> Result<Pointer<'_>> {
        Ok(Pointer(self.as_raw(), self.write()?))
    }
}
