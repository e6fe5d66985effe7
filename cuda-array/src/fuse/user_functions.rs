//! The users' functions in a kernel. Each source has a header and a namespace of its own.

use cuda_safe::Source;

use super::Program;
use crate::graph::{Callee, Code};

/// The functions that a program calls, in groups that have one source.
pub(super) struct UserFunctions<'a>(Vec<Vec<&'a Code>>);

fn namespace(group: usize) -> String {
    format!("cuda_array_user{group}")
}

/// The name of the wrapper that calls `name`. The wrapper looks `name` up from inside the source's
/// namespace, so `name` may also be a macro, or come from a header that the source includes.
fn caller_name(name: &str) -> String {
    format!("cuda_array_call_{}", name.replace("::", "_0_"))
}

impl<'a> UserFunctions<'a> {
    pub(super) fn of(program: &'a Program) -> Self {
        let mut groups: Vec<Vec<&Code>> = Vec::new();
        for function in program.callees() {
            if let Callee::Custom(code) = function {
                match groups.iter_mut().find(|group| group[0].source == code.source) {
                    Some(group) if group.iter().any(|other| other.name == code.name) => {}
                    Some(group) => group.push(code),
                    None => groups.push(vec![code]),
                }
            }
        }
        Self(groups)
    }

    pub(super) fn includes(&self) -> String {
        (0..self.0.len()).map(|group| format!("#include \"user/{group}\"\n")).collect()
    }

    /// The qualified name of the wrapper that the kernel calls for `code`.
    pub(super) fn caller(&self, code: &Code) -> String {
        let group = self.0.iter().position(|group| group[0].source == code.source);
        let group = group.expect("it is one of the program's functions");
        format!("::{}::{}", namespace(group), caller_name(&code.name))
    }

    /// Supplies the headers.
    pub(super) fn add_to(&self, source: Source) -> Source {
        self.0.iter().enumerate().fold(source, |source, (index, group)| {
            let namespace = namespace(index);
            // `#line` makes errors show the function's name and the user's own line numbers. The
            // name is an identifier, so it needs no escaping.
            let mut text = format!("#line 1 \"{}\"\n{}\n\n", group[0].name, group[0].source);
            group.iter().for_each(|code| text += &caller_definition(code, &namespace));
            source.header_in_namespace(format!("user/{index}"), namespace, text)
        })
    }
}

fn caller_definition(Code { name, source, .. }: &Code, namespace: &str) -> String {
    // With the namespace, the source's own function wins over CUDA's of the same name.
    let mut words = source.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let scope =
        if words.any(|word| word == name) { format!("{namespace}::") } else { String::new() };
    // The parentheses turn off argument-dependent lookup.
    format!(
        "#line 1 \"the call of {name}\"\n\
         template <class... CudaArrayTypes>\n\
         __device__ __forceinline__ auto {}(CudaArrayTypes&&... cuda_array_values) {{\n\
         return ({scope}{name})(static_cast<CudaArrayTypes&&>(cuda_array_values)...);\n}}\n",
        caller_name(name)
    )
}
