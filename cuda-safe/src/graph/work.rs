//! What a capture leaves behind, from which a graph is made.

use std::sync::Arc;

use super::scratch::{Scratch, Share};
use super::touched::Touched;
use crate::context::Core;
use crate::driver::sys::{CUevent, CUgraph, CUstream};
use crate::handle::{Handle, Raw};
use crate::{Result, Span, Stream};

pub(super) struct Work {
    /// Not a `Context`, so that a context's locals can hold a graph without a cycle.
    pub(super) core: Arc<Core>,
    /// `None` for a graph that other code instantiated.
    pub(super) definition: Option<Definition>,
    pub(super) touched: Touched,
    /// In the order of locking.
    pub(super) shares: Vec<Share>,
    pub(super) companions: Vec<Arc<dyn Companion>>,
}

impl Work {
    /// The definition, if an instantiated graph can be updated from this work or to it.
    pub(super) fn updatable(&self) -> Option<&Definition> {
        let definition = self.definition.as_ref()?;
        (!definition.contents.has_conditions && self.companions.is_empty()).then_some(definition)
    }
}

pub(super) struct Definition {
    pub(super) graph: Handle<CUgraph>,
    pub(super) contents: Contents,
    /// The scratch memory that the graph was captured with.
    pub(super) scratch: Option<Scratch>,
}

/// The facts about a graph and its embedded graphs that are needed to update it, or to embed it in
/// another.
#[derive(Default)]
pub(super) struct Contents {
    /// Whether the graph has conditional nodes. The driver can neither copy nor update such a
    /// graph.
    pub(super) has_conditions: bool,
    /// Whether the graph has the work of several streams.
    pub(super) has_branches: bool,
    pub(super) recorded: Vec<Raw<CUevent>>,
    /// The events that the graph waits for without having recorded them.
    pub(super) awaited: Vec<Raw<CUevent>>,
    pub(super) failure_flag: Option<Span<u64>>,
}

/// An object on the host that is called before and after each replay, such as an NCCL communicator.
/// A graph drops its companions after the driver's handles.
pub(crate) trait Companion: Send + Sync {
    /// Fails if the graph may no longer run.
    fn before_replay(&self, stream: &Stream) -> Result<()>;

    /// # Safety
    /// The caller is inside the submission that has just launched the graph on `stream`.
    unsafe fn after_replay(&self, stream: CUstream) -> Result<()>;
}
