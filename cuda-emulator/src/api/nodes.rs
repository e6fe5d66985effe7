//! Adding nodes and edges to a graph, also while it is being captured.

use super::pointers::{In, Out};
use crate::driver::{
    Action, Context, Driver, Graph, Handle, Locked, Outcome, Stream, code, ensure,
};
use crate::machine::Condition;
use cuda_sys::v12_9::driver::{
    CU_GRAPH_COND_ASSIGN_DEFAULT, CUgraphConditionalNodeType as Kind, CUgraphEdgeData,
    CUgraphNodeParams, CUgraphNodeType, CUstreamCaptureStatus as Status,
};
use std::sync::Arc;

/// The handles of some nodes, as a call is given them.
#[derive(Clone, Copy)]
pub(super) struct Nodes {
    pub(super) ids: In<usize>,
    pub(super) count: usize,
}

impl Nodes {
    /// The nodes' indices in `graph`. Edge data is ignored: every edge is a full dependency here.
    pub(super) fn of(self, driver: &mut Driver, graph: Handle<Graph>) -> Outcome<Vec<usize>> {
        driver.graphs.get(graph)?.indices(&self.ids.list(self.count)?)
    }
}

fn add(
    driver: &mut Driver,
    graph: Handle<Graph>,
    after: Vec<usize>,
    action: Action,
) -> Outcome<usize> {
    let graph = driver.graphs.get(graph)?;
    let index = graph.add(None, after, "a graph's conditional node".into(), action);
    Ok(graph.nodes[index].id)
}

fn capture_info(
    driver: &mut Driver,
    stream: Handle<Stream>,
    (status, id, graph): (Out<Status>, Out<u64>, Out<Handle<Graph>>),
    (nodes, count): (Out<*const usize>, Out<usize>),
) -> Outcome<usize> {
    let found = driver.capture_status(stream)?;
    status.set(found)?;
    if found != Status::CU_STREAM_CAPTURE_STATUS_ACTIVE {
        return Ok(0);
    }
    let (capture, own, listed) = driver.list_frontier(stream)?;
    id.offer(capture.0 as u64);
    graph.offer(own);
    nodes.offer(listed.as_ptr());
    count.offer(listed.len());
    Ok(listed.len())
}

fn update_frontier(
    driver: &mut Driver,
    stream: Handle<Stream>,
    nodes: Nodes,
    flags: u32,
) -> Outcome {
    const REPLACE: u32 = 1;
    ensure(flags <= REPLACE, code::INVALID_VALUE)?;
    let graph = driver.list_frontier(stream)?.1;
    let new = nodes.of(driver, graph)?;
    driver.frontier(stream).map(|frontier| frontier.follow(new, flags == REPLACE))
}

calls!(
    fn cuStreamGetCaptureInfo_v2(
        driver: &mut Locked,
        stream: Handle<Stream>,
        status: Out<Status>,
        id: Out<u64>,
        graph: Out<Handle<Graph>>,
        nodes: Out<*const usize>,
        count: Out<usize>,
    ) -> Outcome {
        capture_info(driver, stream, (status, id, graph), (nodes, count)).map(drop)
    }

    fn cuStreamGetCaptureInfo_v3(
        driver: &mut Locked,
        stream: Handle<Stream>,
        status: Out<Status>,
        id: Out<u64>,
        graph: Out<Handle<Graph>>,
        nodes: Out<*const usize>,
        edges: Out<*const CUgraphEdgeData>,
        count: Out<usize>,
    ) -> Outcome {
        // Zeros are the data of a full dependency.
        static FULL: [u64; 1024] = [0; 1024];
        let listed = capture_info(driver, stream, (status, id, graph), (nodes, count))?;
        ensure(edges.is_null() || listed <= FULL.len(), code::NOT_SUPPORTED)?;
        edges.offer(FULL.as_ptr().cast());
        Ok(())
    }

    fn cuStreamUpdateCaptureDependencies(
        driver: &mut Locked,
        stream: Handle<Stream>,
        ids: In<usize>,
        count: usize,
        flags: u32,
    ) -> Outcome {
        update_frontier(driver, stream, Nodes { ids, count }, flags)
    }

    fn cuStreamUpdateCaptureDependencies_v2(
        driver: &mut Locked,
        stream: Handle<Stream>,
        ids: In<usize>,
        _edges: In<CUgraphEdgeData>,
        count: usize,
        flags: u32,
    ) -> Outcome {
        update_frontier(driver, stream, Nodes { ids, count }, flags)
    }

    fn cuGraphAddChildGraphNode(
        driver: &mut Locked,
        node: Out<usize>,
        graph: Handle<Graph>,
        ids: In<usize>,
        count: usize,
        child: Handle<Graph>,
    ) -> Outcome {
        node.make(|| {
            let (after, child) = (Nodes { ids, count }.of(driver, graph)?, driver.child(child)?);
            add(driver, graph, after, child)
        })
    }

    /// An edge must lead from an older node to a newer one.
    fn cuGraphAddDependencies_v2(
        driver: &mut Locked,
        graph: Handle<Graph>,
        from: In<usize>,
        to: In<usize>,
        _edges: In<CUgraphEdgeData>,
        count: usize,
    ) -> Outcome {
        for index in 0..count {
            let one = |ids: In<usize>| Nodes { ids: ids.at(index), count: 1 };
            let (from, to) = (one(from).of(driver, graph)?[0], one(to).of(driver, graph)?[0]);
            let after = &mut driver.graphs.get(graph)?.nodes[to].after;
            ensure(from != to && !after.contains(&from), code::INVALID_VALUE)?;
            ensure(from < to, code::NOT_SUPPORTED)?;
            after.push(from);
        }
        Ok(())
    }

    fn cuGraphConditionalHandleCreate(
        driver: &mut Locked,
        handle: Out<u64>,
        graph: Handle<Graph>,
        context: Handle<Context>,
        default: u32,
        flags: u32,
    ) -> Outcome {
        handle.make(|| {
            driver.healthy(context)?;
            ensure(flags <= CU_GRAPH_COND_ASSIGN_DEFAULT, code::INVALID_VALUE)?;
            let condition = Arc::new(Condition::new((flags != 0).then_some(default)));
            driver.graphs.get(graph)?.conditions.push(condition.clone());
            Ok(condition.handle)
        })
    }

    /// Only conditional nodes with one body are supported: an `if` without an `else`, or a `while`.
    fn cuGraphAddNode_v2(
        driver: &mut Locked,
        node: Out<usize>,
        graph: Handle<Graph>,
        ids: In<usize>,
        _edges: In<CUgraphEdgeData>,
        count: usize,
        parameters: Out<CUgraphNodeParams>,
    ) -> Outcome {
        node.make(|| {
            let (mut all, after) = (parameters.get()?, Nodes { ids, count }.of(driver, graph)?);
            ensure(
                all.type_ == CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL,
                code::NOT_SUPPORTED,
            )?;
            // SAFETY: the type says which member is in use.
            let own = unsafe { &mut all.__bindgen_anon_1.conditional };
            let is_loop = own.type_ == Kind::CU_GRAPH_COND_TYPE_WHILE;
            let is_if = own.type_ == Kind::CU_GRAPH_COND_TYPE_IF;
            ensure(own.size == 1 && (is_loop || is_if), code::NOT_SUPPORTED)?;
            // A condition that another node already uses has a second reference, and is refused.
            let is_wanted =
                |it: &&Arc<Condition>| it.handle == own.handle && Arc::strong_count(it) == 1;
            let condition = driver.graphs.get(graph)?.conditions.iter().find(is_wanted).cloned();
            let condition = condition.ok_or(code::INVALID_VALUE)?;
            let body = Arc::new(driver.graphs.insert(Graph { is_body: true, ..Graph::default() }));
            own.phGraph_out = Arc::as_ptr(&body).cast_mut().cast();
            parameters.set(all)?;
            add(driver, graph, after, Action::Conditional { condition, is_loop, body })
        })
    }
);
