//! The clusters of a graph's kernels.
//!
//! `cuGraphExecUpdate` succeeds even if a kernel's cluster size has changed, but does not apply the
//! new size. cuBLAS chooses clusters by the sizes of a product, so a change can be seen only by
//! reading the driver's nodes.

use std::ptr::null_mut;

use super::work::Definition;
use crate::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUfunction_attribute as Attribute, CUgraph, CUgraphNode,
    CUgraphNodeType as Kind, CUlaunchAttributeID, CUlaunchAttributeValue,
};
use crate::driver::{cu, cu_get};
use crate::{DeviceAttribute, Result};

/// The cluster that a launch asks for, and then the one that its kernel was compiled with.
type Cluster = [u32; 6];

fn is_single(cluster: &Cluster) -> bool {
    cluster.iter().all(|&side| side <= 1)
}

/// Whether an update from `old` to `new` is known to change no kernel's clusters. The context must
/// be bound, and no other thread may use either definition.
pub(super) fn stay_the_same(old: &Definition, new: &Definition) -> Result<bool> {
    if new.graph.core().device.attribute(DeviceAttribute::ClusterLaunch)? == 0 {
        return Ok(true);
    }
    let [before, after] = [old, new].map(|definition| {
        let mut clusters = Vec::new();
        // SAFETY: the definition is alive.
        unsafe { list(definition.graph.raw(), &mut clusters) }.ok().map(|()| clusters)
    });
    let (Some(before), Some(after)) = (before, after) else { return Ok(false) };
    // The driver matches nodes by their edges. With several branches, that need not follow the
    // order of the lists.
    let is_in_order = !old.contents.has_branches && !new.contents.has_branches;
    Ok(before == after && (is_in_order || after.iter().all(is_single)))
}

/// Appends the cluster of each kernel in `graph`, including its child graphs.
///
/// # Safety
/// `graph` is alive.
unsafe fn list(graph: CUgraph, clusters: &mut Vec<Cluster>) -> Result<()> {
    let mut count = 0;
    // SAFETY: the graph keeps its nodes and children alive, and the list has the length given.
    unsafe {
        cu!(cuGraphGetNodes(graph, null_mut(), &mut count))?;
        let mut nodes = vec![null_mut(); count];
        if count > 0 {
            cu!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count))?;
        }
        for node in nodes {
            let mut kind = Kind::CU_GRAPH_NODE_TYPE_EMPTY;
            cu!(cuGraphNodeGetType(node, &mut kind))?;
            if kind == Kind::CU_GRAPH_NODE_TYPE_KERNEL {
                clusters.push(cluster_of(node)?);
            } else if kind == Kind::CU_GRAPH_NODE_TYPE_GRAPH {
                let mut child = null_mut();
                cu!(cuGraphChildGraphNodeGetGraph(node, &mut child))?;
                list(child, clusters)?;
            }
        }
    }
    Ok(())
}

/// # Safety
/// `node` is a live kernel node, whose kernel is loaded.
unsafe fn cluster_of(node: CUgraphNode) -> Result<Cluster> {
    let (mut value, mut launch) =
        (CUlaunchAttributeValue::default(), CUDA_KERNEL_NODE_PARAMS::default());
    let dimension = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    // SAFETY: by this function's contract. Only locals are written, and the attribute is `clusterDim`.
    unsafe {
        cu!(cuGraphKernelNodeGetAttribute(node, dimension, &mut value))?;
        cu!(cuGraphKernelNodeGetParams_v2(node, &mut launch))?;
        let compiled =
            |side| cu_get!(cuFuncGetAttribute(_, side, launch.func)).map(i32::unsigned_abs);
        Ok([
            value.clusterDim.x,
            value.clusterDim.y,
            value.clusterDim.z,
            compiled(Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)?,
            compiled(Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)?,
            compiled(Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)?,
        ])
    }
}
