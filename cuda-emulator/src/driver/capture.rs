//! Capturing streams into graphs.

use super::{
    Action, Context, Driver, Failure, Graph, Handle, Outcome, Stream, code, ensure, thread,
};
use cuda_sys::v12_9::driver::{
    CUresult, CUstreamCaptureMode as Mode, CUstreamCaptureStatus as Status,
};
use std::sync::Arc;

pub(crate) struct Capture {
    pub(super) context: Handle<Context>,
    origin: Handle<Stream>,
    thread: usize,
    mode: Mode,
    pub(crate) is_invalid: bool,
    graph: Handle<Graph>,
    /// Whether the graph was made for this capture, and so is destroyed if the capture fails.
    owns_graph: bool,
    /// The index of the capture's first node in the graph.
    first: usize,
}

/// The nodes that a capturing stream's next node will follow.
#[derive(Clone)]
pub(crate) struct Frontier {
    pub(crate) capture: Handle<Capture>,
    nodes: Vec<usize>,
    /// The nodes' handles, as they were last returned to the caller.
    listed: Vec<usize>,
}

impl Frontier {
    pub(crate) fn follow(&mut self, nodes: Vec<usize>, replace: bool) {
        self.nodes.retain(|_| !replace);
        self.nodes.extend(nodes);
        self.nodes.sort_unstable();
        self.nodes.dedup();
    }
}

impl Driver {
    /// Invalidates a capture, because of a call that then fails with `error`.
    pub(crate) fn invalidate(&mut self, capture: Handle<Capture>, error: CUresult) -> Failure {
        self.captures.find(capture).into_iter().for_each(|capture| capture.is_invalid = true);
        error.into()
    }

    /// Invalidates the captures that conflict with the current call, and fails if there are any.
    fn forbid(&mut self, conflicts: impl Fn(&Capture) -> bool) -> Outcome {
        let spoilt = self.captures.values_mut().filter(|capture| conflicts(capture));
        ensure(
            spoilt.fold(true, |_, capture| {
                capture.is_invalid = true;
                false
            }),
            code::CAPTURE_UNSUPPORTED,
        )
    }

    /// For the calls that only a relaxed capture, or a relaxed thread, allows.
    pub(crate) fn forbid_during_capture(&mut self) -> Outcome {
        let (own, this_thread) = (thread::CAPTURE_MODE.get(), thread::id());
        self.forbid(|capture| match capture.thread == this_thread {
            true => ![own, capture.mode].contains(&Mode::CU_STREAM_CAPTURE_MODE_RELAXED),
            false => [own, capture.mode] == [Mode::CU_STREAM_CAPTURE_MODE_GLOBAL; 2],
        })
    }

    /// For synchronising a context, which no capture in it allows.
    pub(crate) fn forbid_any_capture(&mut self, context: Handle<Context>) -> Outcome {
        self.forbid(|capture| capture.context == context)
    }

    /// A capture that the legacy stream would have to wait for.
    pub(crate) fn blocking_capture(&self, context: Handle<Context>) -> Option<Handle<Capture>> {
        self.captures.values().next()?;
        let mut blocking =
            self.streams.values().filter(|it| it.context == context && it.is_blocking);
        blocking.find_map(|stream| Some(stream.capture.as_ref()?.capture))
    }

    /// Starts a capture into a new graph, or after some nodes of one that exists.
    pub(crate) fn begin_capture(
        &mut self,
        handle: Handle<Stream>,
        mode: Mode,
        into: Option<(Handle<Graph>, Vec<usize>)>,
    ) -> Outcome {
        mode.name().ok_or(code::INVALID_VALUE)?;
        let (origin, context) = self.stream(handle)?;
        ensure(origin != self.context(context)?.legacy, code::CAPTURE_UNSUPPORTED)?;
        ensure(!self.is_capturing(origin)?, code::ILLEGAL_STATE)?;
        let owns_graph = into.is_none();
        let (graph, nodes) =
            into.unwrap_or_else(|| (self.graphs.insert(Graph::default()), Vec::new()));
        let capture = Capture {
            context,
            origin,
            thread: thread::id(),
            mode,
            is_invalid: false,
            graph,
            owns_graph,
            first: self.graphs.get(graph)?.nodes.len(),
        };
        let capture = self.captures.insert(capture);
        self.streams.get(origin)?.capture = Some(Frontier { capture, nodes, listed: Vec::new() });
        Ok(())
    }

    /// A capturing stream's frontier, unless the capture has been invalidated.
    pub(crate) fn frontier(&mut self, handle: Handle<Stream>) -> Outcome<&mut Frontier> {
        let (handle, _) = self.stream(handle)?;
        let frontier = self.streams.get(handle)?.capture.as_mut().ok_or(code::ILLEGAL_STATE)?;
        ensure(!self.captures.get(frontier.capture)?.is_invalid, code::CAPTURE_INVALIDATED)?;
        Ok(frontier)
    }

    pub(crate) fn capture_status(&mut self, stream: Handle<Stream>) -> Outcome<Status> {
        let (stream, context) = self.stream(stream)?;
        let is_legacy = stream == self.context(context)?.legacy;
        ensure(!is_legacy || self.blocking_capture(context).is_none(), code::CAPTURE_IMPLICIT)?;
        Ok(match (self.is_capturing(stream)?, self.frontier(stream).is_ok()) {
            (false, _) => Status::CU_STREAM_CAPTURE_STATUS_NONE,
            (true, true) => Status::CU_STREAM_CAPTURE_STATUS_ACTIVE,
            (true, false) => Status::CU_STREAM_CAPTURE_STATUS_INVALIDATED,
        })
    }

    /// A stream's capture, its graph, and the handles of its frontier's nodes.
    pub(crate) fn list_frontier(
        &mut self,
        stream: Handle<Stream>,
    ) -> Outcome<(Handle<Capture>, Handle<Graph>, &[usize])> {
        let Frontier { capture, nodes, .. } = self.frontier(stream)?.clone();
        let graph = self.captures.get(capture)?.graph;
        let all = &self.graphs.get(graph)?.nodes;
        let ids = nodes.iter().map(|&index| all[index].id).collect();
        let listed = &mut self.frontier(stream)?.listed;
        *listed = ids;
        Ok((capture, graph, listed))
    }

    pub(crate) fn capture(
        &mut self,
        handle: Handle<Stream>,
        label: Arc<str>,
        action: Action,
    ) -> Outcome {
        let (handle, _) = self.stream(handle)?;
        let Frontier { capture, nodes: after, .. } = self.frontier(handle)?.clone();
        let graph = self.captures.get(capture)?.graph;
        let node = self.graphs.get(graph)?.add(Some(handle), after, label, action);
        self.frontier(handle)?.nodes = vec![node];
        Ok(())
    }

    /// Makes a stream wait for a captured event, which draws it into the capture.
    pub(crate) fn join_capture(&mut self, handle: Handle<Stream>, event: Frontier) -> Outcome {
        let (handle, context) = self.stream(handle)?;
        let capture = self.captures.find(event.capture).ok_or(code::INVALID_VALUE)?;
        ensure(!capture.is_invalid, code::CAPTURE_INVALIDATED)?;
        if handle == self.context(context)?.legacy {
            return Err(self.invalidate(event.capture, code::CAPTURE_IMPLICIT));
        }
        let own = self.streams.get(handle)?.capture.get_or_insert(event.clone());
        if own.capture != event.capture {
            let own = own.capture;
            self.invalidate(own, code::CAPTURE_MERGE);
            return Err(self.invalidate(event.capture, code::CAPTURE_MERGE));
        }
        own.follow(event.nodes, false);
        Ok(())
    }

    pub(crate) fn end_capture(&mut self, handle: Handle<Stream>) -> Outcome<Handle<Graph>> {
        let (handle, _) = self.stream(handle)?;
        let end = self.streams.get(handle)?.capture.clone().ok_or(code::ILLEGAL_STATE)?;
        let capture = self.captures.get(end.capture)?;
        if capture.origin != handle {
            return Err(self.invalidate(end.capture, code::CAPTURE_UNMATCHED));
        }
        let is_anyones = capture.mode == Mode::CU_STREAM_CAPTURE_MODE_RELAXED;
        ensure(is_anyones || capture.thread == thread::id(), code::CAPTURE_WRONG_THREAD)?;
        let Capture { graph, owns_graph, first, is_invalid, .. } = self.abandon(end.capture)?;
        // All streams are joined if every node has a successor, or is in the origin stream's
        // frontier.
        let nodes = &self.graphs.get(graph)?.nodes;
        let mut is_followed = vec![false; nodes.len()];
        let followed = nodes.iter().flat_map(|node| &node.after).chain(&end.nodes);
        followed.for_each(|&node| is_followed[node] = true);
        let ended = ensure(!is_invalid, code::CAPTURE_INVALIDATED)
            .and(ensure(!is_followed[first..].contains(&false), code::CAPTURE_UNJOINED));
        // NVIDIA's driver also frees a body, which leaves the body's node dangling.
        if ended.is_err() && (owns_graph || self.graphs.get(graph)?.is_body) {
            self.destroy_graph(graph)?;
        }
        ended.map(|()| graph)
    }

    /// Takes every stream out of a capture.
    fn abandon(&mut self, capture: Handle<Capture>) -> Outcome<Capture> {
        for stream in self.streams.values_mut() {
            stream.capture.take_if(|frontier| frontier.capture == capture);
        }
        self.captures.remove(capture)
    }

    /// Destroys a stream, and with it a capture that began there.
    pub(crate) fn destroy_stream(&mut self, handle: Handle<Stream>) -> Outcome {
        match self.streams.remove(handle)?.capture {
            Some(Frontier { capture, .. }) if self.captures.get(capture)?.origin == handle => {
                let Capture { graph, owns_graph, .. } = self.abandon(capture)?;
                if owns_graph { self.destroy_graph(graph) } else { Ok(()) }
            }
            _ => Ok(()),
        }
    }
}
