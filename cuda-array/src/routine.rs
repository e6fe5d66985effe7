//! Kernels that are written by hand, as templates in the namespace `cuda_array`, and not generated
//! from an expression.

use std::fmt::{Display, Write};
use std::sync::Arc;

use cuda_safe::{Access, Address, Args, Kernel, KernelArg, Module, Reaches, Result, Stream};

use crate::compile::{self, File};
use crate::view::View;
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
pub(crate) struct Pointer<'a>(u64, Option<Access<'a>>);

impl Pointer<'_> {
    pub(crate) fn or_null(pointer: Option<Self>) -> Self {
        pointer.unwrap_or(Self(0, None))
    }
}

impl<'a> KernelArg<'a> for Pointer<'a> {
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        args.push(Address(self.0))?;
        self.1.map_or(Ok(()), |access| args.push(Reaches(access)))
    }
}

impl<T: Element> Array<T> {
    /// For a kernel that reads it.
    pub(crate) fn pointer(&self) -> Pointer<'_> {
        Pointer(self.as_raw(), Some(self.read()))
    }

    /// For a kernel that writes it, as with [`write`](Self::write).
    pub(crate) fn pointer_mut(&self) -> Result<Pointer<'_>> {
        Ok(Pointer(self.as_raw(), Some(self.write()?)))
    }
}

impl View {
    /// For a kernel that reads it.
    pub(crate) fn pointer(&self) -> Pointer<'_> {
        Pointer(self.address(), Some(self.access(false).expect("a view is inside its storage")))
    }

    /// For a kernel that writes it, while no expression reads it.
    pub(crate) fn pointer_mut(&self) -> Pointer<'_> {
        Pointer(self.address(), Some(self.access(true).expect("a view is inside its storage")))
    }
}
