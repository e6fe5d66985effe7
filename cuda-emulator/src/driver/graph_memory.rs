//! Memory that is allocated in a capture.
//!
//! Such memory has one address for all launches of the graph. So even after it is freed, it stays
//! allocated for as long as any node or queued work holds a lease on it.

use super::{Driver, Handle, Outcome, Pool, Stream, Work};
use std::sync::{Arc, Weak};

pub(crate) struct Lease;

pub(super) struct GraphMemory {
    lease: Weak<Lease>,
    is_freed: bool,
}

impl Driver {
    pub(crate) fn allocate_in_capture(
        &mut self,
        pool: Handle<Pool>,
        size: usize,
        stream: Handle<Stream>,
    ) -> Outcome<u64> {
        self.frontier(stream)?;
        let (address, lease) = (self.allocate_from(pool, size)?.address, Arc::new(Lease));
        let memory = GraphMemory { lease: Arc::downgrade(&lease), is_freed: false };
        self.graph_memory.insert(address, memory);
        self.submit(stream, "an allocation", Work::Hold(lease)).map(|()| address)
    }

    /// If a graph still needs the memory at `address`, notes that the program has freed it, and gives
    /// a lease for the work that comes before the free.
    pub(crate) fn free_from_graph(&mut self, address: u64) -> Option<Arc<Lease>> {
        let memory = self.graph_memory.get_mut(&address)?;
        let lease = memory.lease.upgrade();
        match lease {
            Some(_) => memory.is_freed = true,
            None => drop(self.graph_memory.remove(&address)),
        }
        lease
    }

    /// Releases what has been freed and has no lease left.
    pub(super) fn sweep_graph_memory(&mut self) {
        let mut unused = Vec::new();
        self.graph_memory.retain(|&address, memory| {
            let is_unused = memory.is_freed && memory.lease.strong_count() == 0;
            unused.extend(is_unused.then_some(address));
            !is_unused
        });
        // The work has ended. The host may not have waited for it, but that is not the program's
        // fault, so the report is dropped.
        let _ = self.free_all(unused);
    }
}
