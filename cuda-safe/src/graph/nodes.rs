//! Adding nodes to a capture directly, for the kinds of node that no call on a stream can add.

use std::ptr::{null, null_mut};

use crate::Result;
use crate::driver::sys::CUstreamUpdateCaptureDependencies_flags as Flags;
use crate::driver::sys::{CUgraph, CUgraphNode, CUstream, CUstreamCaptureStatus as Status};
use crate::driver::{self, cu};
use crate::error::ensure;

/// Whether the driver has the capture calls with edge data. They came in CUDA 12.3, and CUDA 13 has
/// no others.
fn has_edge_data() -> Result<bool> {
    Ok(driver::api()?.has(c"cuStreamGetCaptureInfo_v3"))
}

/// The graph that `stream` captures into, and the nodes that the stream's next node will follow.
///
/// # Safety
/// `stream` is alive, its context is bound, and no other thread uses it.
pub(super) unsafe fn frontier(stream: CUstream) -> Result<(CUgraph, Vec<CUgraphNode>)> {
    let mut status = Status::CU_STREAM_CAPTURE_STATUS_NONE;
    let (mut graph, mut nodes, mut count, id) = (null_mut(), null(), 0, null_mut());
    // SAFETY: by this function's contract. The driver's list lasts until the next call on the stream.
    unsafe {
        let (status_out, graph_out, nodes_out) = (&raw mut status, &raw mut graph, &raw mut nodes);
        if has_edge_data()? {
            let no_edges = null_mut();
            cu!(cuStreamGetCaptureInfo_v3(
                stream, status_out, id, graph_out, nodes_out, no_edges, &mut count
            ))
        } else {
            cu!(cuStreamGetCaptureInfo_v2(stream, status_out, id, graph_out, nodes_out, &mut count))
        }?;
        ensure!(
            status == Status::CU_STREAM_CAPTURE_STATUS_ACTIVE,
            InvalidState,
            "an earlier call has spoilt the capture"
        );
        Ok((graph, (0..count).map(|index| *nodes.add(index)).collect()))
    }
}

/// Makes `node` the only dependency of the next node on `stream`.
///
/// # Safety
/// As for [`frontier`], and `node` is in that graph.
pub(super) unsafe fn continue_after(stream: CUstream, mut node: CUgraphNode) -> Result<()> {
    let replace = Flags::CU_STREAM_SET_CAPTURE_DEPENDENCIES.0;
    // SAFETY: by this function's contract.
    join_with(|| unsafe {
        match has_edge_data()? {
            true => {
                cu!(cuStreamUpdateCaptureDependencies_v2(stream, &mut node, null(), 1, replace))
            }
            false => cu!(cuStreamUpdateCaptureDependencies(stream, &mut node, 1, replace)),
        }
    })
}

/// Runs `join`, which connects some nodes to the end of a capture. After a failure it tries once
/// more, since a body that ends with unjoined nodes leaks its whole capture. The first failure is
/// still reported.
pub(super) fn join_with(mut join: impl FnMut() -> Result<()>) -> Result<()> {
    join().inspect_err(|_| drop(join()))
}

/// Appends a node to the capture of `stream`. `add` gets the graph and the new node's dependencies,
/// and makes the node.
///
/// # Safety
/// As for [`frontier`].
pub(super) unsafe fn append(
    stream: CUstream,
    add: impl FnOnce(CUgraph, &[CUgraphNode]) -> Result<CUgraphNode>,
) -> Result<CUgraphNode> {
    // SAFETY: by this function's contract.
    unsafe {
        let (graph, before) = frontier(stream)?;
        let node = add(graph, &before)?;
        continue_after(stream, node).map(|()| node)
    }
}
