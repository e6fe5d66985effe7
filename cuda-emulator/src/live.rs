//! Counts what is alive, for leak checks.

use crate::driver::{self, Origin};
use crate::memory::Kind;

/// How many things of each kind the process has made and not yet freed.
///
/// Memory counts as freed once its stream-ordered free is enqueued. Objects that the driver makes
/// for itself, such as default streams and default pools, are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Live {
    /// Allocations of device memory, from pools too, and of managed memory.
    pub allocations: usize,
    /// The size of those allocations.
    pub bytes: usize,
    /// Pinned allocations, and registered ranges of host memory.
    pub host_allocations: usize,
    /// The size of those allocations and ranges.
    pub host_bytes: usize,
    /// CUDA arrays.
    pub arrays: usize,
    /// Texture and surface objects.
    pub textures: usize,
    /// Streams.
    pub streams: usize,
    /// Events.
    pub events: usize,
    /// Modules.
    pub modules: usize,
    /// Linker states.
    pub linkers: usize,
    /// Contexts, including the primary ones that are retained.
    pub contexts: usize,
    /// Memory pools.
    pub pools: usize,
    /// Graphs, and executable graphs.
    pub graphs: usize,
}

/// Counts what is alive in the whole process. Compare the counts before and after some work.
///
/// ```
/// cuda_emulator::install();
/// let before = cuda_emulator::live();
/// // Run the code under test here, and drop all that it made.
/// assert_eq!(cuda_emulator::live().allocations, before.allocations);
/// ```
pub fn live() -> Live {
    let driver = driver::lock();
    let mut live = Live {
        streams: driver.streams.values().filter(|stream| !stream.is_default).count(),
        events: driver.events.values().count(),
        modules: driver.modules.values().count(),
        linkers: driver.linkers.values().count(),
        contexts: driver.contexts.values().count(),
        pools: driver.pools.values().filter(|pool| !pool.is_default).count(),
        graphs: driver.graphs.values().count() + driver.executables.values().count(),
        ..Live::default()
    };
    for block in driver.blocks.values().filter(|block| !matches!(block.origin, Origin::Module)) {
        let size = block.allocation.size;
        match block.allocation.kind {
            Kind::Array => live.arrays += 1,
            Kind::Image(_) => live.textures += 1,
            Kind::Pinned | Kind::Registered => {
                live.host_allocations += 1;
                live.host_bytes += size;
            }
            _ => {
                live.allocations += 1;
                live.bytes += size;
            }
        }
    }
    live
}
