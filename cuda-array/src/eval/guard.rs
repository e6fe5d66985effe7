//! A CUDA graph keeps running after one of its kernels has failed a check. These functions keep the
//! later kernels from changing the user's arrays.

use std::sync::Arc;

use cuda_safe::{Graph, Result, Stream};
use smallvec::smallvec;

use super::split;
use super::values::Values;
use crate::DType;
use crate::graph::{Node, Op, View};
use crate::layout::Layout;

/// Whether this thread is capturing and `target` was made outside the capture. An array made inside
/// the capture has no earlier values to preserve, and later kernels may rely on its being written.
#[inline]
pub(crate) fn is_written_by_replays(target: &View) -> bool {
    Graph::current_capture().is_some_and(|capture| target.storage.capture != Some(capture))
}

/// Whether the capture has a kernel that can fail, or will once `nodes` are evaluated.
pub(crate) fn may_fail(stream: &Stream, nodes: &[&Arc<Node>]) -> bool {
    let values = Values::new(nodes.iter().copied());
    let can_fail = |entry: &(&Arc<Node>, _)| entry.0.call().is_some_and(|call| call.can_fail());
    stream.failure_flag().is_some() || split::in_order(nodes, &values).0.iter().any(can_fail)
}

/// A node that gives `value`, or `instead` if the replay has failed before the kernel that computes
/// the node. `value` must broadcast to the shape of `instead`.
pub(crate) fn unless_failed(
    stream: &Stream,
    value: &Arc<Node>,
    instead: Arc<Node>,
) -> Result<Arc<Node>> {
    let Some(flag) = stream.failure_flag() else { return Ok(Arc::clone(value)) };
    let flag = Node::unwatched(View::checked(flag.bytes(), DType::U64, Layout::contiguous(&[]))?);
    let (dtype, shape) = (instead.dtype, instead.shape.clone());
    let args = smallvec![flag, instead, Arc::clone(value)];
    Ok(Node::new(Op::Apply("op::where".into()), dtype, shape, args))
}
