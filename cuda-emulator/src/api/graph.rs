//! Stream capture and graphs.

use super::nodes::Nodes;
use super::pointers::{In, Out};
use crate::driver::{Executable, Graph, Handle, Locked, Outcome, Stream, code, ensure, thread};
use cuda_sys::v12_9::driver::{
    CUgraphEdgeData, CUgraphExecUpdateResult as Update, CUgraphExecUpdateResultInfo,
    CUstreamCaptureMode, CUstreamCaptureStatus as Status,
};

/// The flags of `cuGraphInstantiateWithFlags` that have no effect here: `AUTO_FREE_ON_LAUNCH` and
/// `USE_NODE_PRIORITY`.
const HARMLESS_FLAGS: u64 = 1 | 8;

calls!(
    fn cuStreamBeginCapture_v2(
        driver: &mut Locked,
        stream: Handle<Stream>,
        mode: CUstreamCaptureMode,
    ) -> Outcome {
        driver.begin_capture(stream, mode, None)
    }

    fn cuStreamBeginCaptureToGraph(
        driver: &mut Locked,
        stream: Handle<Stream>,
        graph: Handle<Graph>,
        ids: In<usize>,
        _edges: In<CUgraphEdgeData>,
        count: usize,
        mode: CUstreamCaptureMode,
    ) -> Outcome {
        let after = Nodes { ids, count }.of(driver, graph)?;
        driver.begin_capture(stream, mode, Some((graph, after)))
    }

    fn cuStreamEndCapture(
        driver: &mut Locked,
        stream: Handle<Stream>,
        graph: Out<Handle<Graph>>,
    ) -> Outcome {
        graph.offer(Handle::NULL);
        let captured = driver.end_capture(stream)?;
        graph.offer(captured);
        let is_lost = graph.is_null() && !driver.graphs.get(captured)?.is_body;
        if is_lost { driver.destroy_graph(captured) } else { Ok(()) }
    }

    fn cuStreamIsCapturing(
        driver: &mut Locked,
        stream: Handle<Stream>,
        status: Out<Status>,
    ) -> Outcome {
        status.set(driver.capture_status(stream)?)
    }

    fn cuThreadExchangeStreamCaptureMode(
        _: &mut Locked,
        mode: Out<CUstreamCaptureMode>,
    ) -> Outcome {
        let new = mode.get()?;
        new.name().ok_or(code::INVALID_VALUE)?;
        mode.set(thread::CAPTURE_MODE.replace(new))
    }

    fn cuGraphInstantiateWithFlags(
        driver: &mut Locked,
        executable: Out<Handle<Executable>>,
        graph: Handle<Graph>,
        flags: u64,
    ) -> Outcome {
        executable.make(|| {
            driver.current()?;
            ensure(flags & !HARMLESS_FLAGS == 0, code::NOT_SUPPORTED)?;
            let instance = driver.instantiate(graph)?;
            Ok(driver.executables.insert(instance))
        })
    }

    /// Every refused update is reported as a change of topology, with no node named.
    fn cuGraphExecUpdate_v2(
        driver: &mut Locked,
        executable: Handle<Executable>,
        graph: Handle<Graph>,
        info: Out<CUgraphExecUpdateResultInfo>,
    ) -> Outcome {
        ensure(!info.is_null(), code::INVALID_VALUE)?;
        let fits = driver.update(executable, graph)?;
        let result = match fits {
            true => Update::CU_GRAPH_EXEC_UPDATE_SUCCESS,
            false => Update::CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED,
        };
        info.set(CUgraphExecUpdateResultInfo { result, ..Default::default() })?;
        ensure(fits, code::UPDATE_FAILURE)
    }

    fn cuGraphLaunch(
        driver: &mut Locked,
        executable: Handle<Executable>,
        stream: Handle<Stream>,
    ) -> Outcome {
        driver.replay(executable, stream)
    }

    fn cuGraphUpload(
        driver: &mut Locked,
        executable: Handle<Executable>,
        stream: Handle<Stream>,
    ) -> Outcome {
        driver.executables.get(executable)?;
        driver.position(stream).map(drop)
    }

    fn cuGraphGetNodes(
        driver: &mut Locked,
        graph: Handle<Graph>,
        nodes: Out<usize>,
        count: Out<usize>,
    ) -> Outcome {
        let all = driver.graphs.get(graph)?.nodes.iter().map(|node| node.id);
        let total = all.len();
        if nodes.is_null() {
            return count.set(total);
        }
        let room = count.get()?;
        let padded = all.chain(std::iter::repeat(0)).take(room);
        padded.enumerate().try_for_each(|(index, node)| nodes.at(index).set(node))?;
        count.set(total.min(room))
    }

    fn cuGraphDestroy(driver: &mut Locked, graph: Handle<Graph>) -> Outcome {
        ensure(!driver.graphs.doomed(graph)?.is_body, code::INVALID_VALUE)?;
        driver.destroy_graph(graph)
    }

    fn cuGraphExecDestroy(driver: &mut Locked, executable: Handle<Executable>) -> Outcome {
        driver.executables.remove(executable).map(drop)
    }
);
