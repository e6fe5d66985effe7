//! What evaluating an expression would do.

use std::fmt;

use super::lower::{Lowered, Reason};
use crate::fuse::{Plan, Program};
use crate::graph::View;

/// The kernels that an expression would run, in their order, as [`Expr::explain`] gives them.
///
/// It prints as text for people to read, whose form may change. `{:#}` also prints each kernel's
/// source.
///
/// [`Expr::explain`]: crate::Expr::explain
///
/// ```
/// # use cuda_array::Array;
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::<f32>::zeros(&gpu, [10])?;
/// assert_eq!((&x * 2.0).exp().sum(..).explain()?.kernels().len(), 1);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    kernels: Vec<PlannedKernel>,
    /// Each array that has been named, by its storage and its first byte.
    names: Vec<((usize, usize), String)>,
}

/// One kernel of an [`Explanation`].
#[derive(Clone, Debug)]
pub struct PlannedKernel {
    pub(super) program: Program,
    name: String,
    space: String,
    reads: Vec<String>,
    writes: Vec<String>,
    reason: Option<Reason>,
    launch: String,
}

impl Explanation {
    /// The kernels. An expression with no elements has none.
    pub fn kernels(&self) -> &[PlannedKernel] {
        &self.kernels
    }

    /// Describes `view` under its existing name, or else under the next free name of this `kind`.
    fn describe(&mut self, view: &View, kind: &str) -> String {
        let key = (std::sync::Arc::as_ptr(&view.storage) as usize, view.layout.offset);
        // A written array is always new, even if an earlier, freed array had the same key.
        let known = self.names.iter().rposition(|named| named.0 == key).filter(|_| kind == "input");
        let place = known.unwrap_or_else(|| {
            let earlier = self.names.iter().filter(|named| named.1.starts_with(kind)).count();
            self.names.push((key, format!("{kind} {}", earlier + 1)));
            self.names.len() - 1
        });
        let text = format!("{}: {} {:?}", self.names[place].1, view.dtype, view.shape());
        match view.layout.is_contiguous() {
            true => text,
            false => format!("{text}, strides {:?}", &view.layout.strides[..]),
        }
    }

    /// Adds a kernel. It has a `reason` unless it computes what was asked for.
    pub(super) fn add(
        &mut self,
        lowered: &Lowered<'_>,
        plan: &Plan,
        writes: &[&View],
        reason: Option<Reason>,
    ) {
        let (fused, mut reads) = (&lowered.fused, Vec::new());
        for input in lowered.nodes.iter().filter_map(|node| node.as_input()) {
            let read = self.describe(&input.view, "input");
            reads.extend((!reads.contains(&read)).then_some(read));
        }
        let kind = if reason.is_some() { "temporary" } else { "result" };
        let writes = writes.iter().map(|view| self.describe(view, kind)).collect();
        let mut space = format!("{:?}", &fused.shape[..]);
        if let Some(axes) = fused.reduced {
            let axes: Vec<_> = (0..fused.shape.len()).filter(|&axis| axes.contains(axis)).collect();
            space += &format!(", along axes {axes:?}");
        }
        let (program, launch) = (fused.program.clone(), plan.describe(&fused.program));
        let name = program.name();
        self.kernels.push(PlannedKernel { program, name, space, reads, writes, reason, launch });
    }
}

impl PlannedKernel {
    /// The name that a profiler shows: its operations, and the type of its result.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Why the kernel's result goes to a temporary array, instead of being computed inside the
    /// kernel that uses it. `None` if this kernel computes the expression's own value.
    pub fn reason(&self) -> Option<&str> {
        self.reason.map(|reason| match reason {
            Reason::OtherRows => "a reduction's result is used outside the rows that it is reduced from",
            Reason::LongRows => {
                "a reduction's result goes back to each element, and one block cannot do a row quickly"
            }
            Reason::Scan => "a scan is the last operation of its kernel",
            Reason::Collect => "each point may add to any of its elements",
            Reason::Broadcast => "it is broadcast, and costs too much to compute for each point",
            Reason::Check => "a check must pass before anything is overwritten",
            Reason::Table => "values are looked up in it",
            Reason::View => "it is viewed, and is not element-wise or is too large to compute for each view",
            Reason::TooLarge => "the expression is too large for one kernel",
            Reason::Carried => "each step of a loop builds on it, so its value is kept",
        })
    }

    /// The kernel's CUDA C++. Kernels with the same source are compiled once.
    pub fn source(&self) -> String {
        self.program.text()
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kernels.is_empty() {
            return writeln!(f, "no kernel");
        }
        for (index, kernel) in self.kernels.iter().enumerate() {
            writeln!(f, "kernel {}: {} over {}", index + 1, kernel.name, kernel.space)?;
            kernel.reads.iter().try_for_each(|read| writeln!(f, "  reads {read}"))?;
            kernel.writes.iter().try_for_each(|written| writeln!(f, "  writes {written}"))?;
            kernel
                .reason()
                .iter()
                .try_for_each(|reason| writeln!(f, "  apart because {reason}"))?;
            writeln!(f, "  runs {}", kernel.launch)?;
            if f.alternate() {
                kernel.source().lines().try_for_each(|line| writeln!(f, "    {line}"))?;
            }
        }
        Ok(())
    }
}
