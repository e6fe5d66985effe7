//! Branches and loops whose condition stays on the GPU.

use bytemuck::Pod;

use super::capture;
use super::nodes;
use super::recording::Recording;
use crate::driver::sys::{
    CUDA_CONDITIONAL_NODE_PARAMS, CUgraphConditionalHandle, CUgraphConditionalNodeType as Kind,
    CUgraphNode, CUgraphNodeParams, CUgraphNodeType,
};
use crate::driver::{cu, cu_get};
use crate::error::{ensure, error};
use crate::{Graph, Kernel, Launch, Module, Result, Span, Stream, Version, driver_version};

/// The oldest driver whose conditional bodies can hold copies and fills.
const OLDEST_DRIVER: Version = Version::new(12, 4);
const MAX_FLAG_BYTES: usize = 16;

/// Conditions. A `flag` is a span of one number, which counts as true unless all its bits are zero.
///
/// In a [capture](Self::capture), the closure of a body is called once to capture its work, and
/// each replay tests the flag on the GPU. Outside a capture the same code works by downloading the
/// flag, which waits for the stream.
///
/// Conditions nest. A body may use any stream, but no events or NCCL calls. A buffer that is made in a
/// body holds arbitrary values after a replay that skips the body.
///
/// # Errors
/// If the body fails, after which ending the capture fails too. Also if `flag` is not one element
/// of at most 16 bytes, or in a capture if the driver is older than CUDA 12.4.
impl Stream {
    /// Runs the work that `body` submits if `flag` is true.
    #[doc(alias = "CU_GRAPH_COND_TYPE_IF", alias = "capture_if")]
    pub fn run_if<T: Pod>(&self, flag: &Span<T>, body: impl FnOnce() -> Result<()>) -> Result<()> {
        let flag = &flag_bytes(flag)?;
        if !capture::is_active() {
            return if self.is_set(flag)? { body() } else { Ok(()) };
        }
        self.capture_body(Kind::CU_GRAPH_COND_TYPE_IF, self.condition(flag, false)?, body)
    }

    /// Runs the work of `then` if `flag` is true, and else that of `otherwise`. The flag is read once.
    pub fn run_if_else<T: Pod>(
        &self,
        flag: &Span<T>,
        then: impl FnOnce() -> Result<()>,
        otherwise: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let flag = &flag_bytes(flag)?;
        if !capture::is_active() {
            return if self.is_set(flag)? { then() } else { otherwise() };
        }
        // One node with two bodies would need CUDA 12.8.
        let (is_set, is_clear) = (self.condition(flag, false)?, self.condition(flag, true)?);
        self.capture_body(Kind::CU_GRAPH_COND_TYPE_IF, is_set, then)?;
        self.capture_body(Kind::CU_GRAPH_COND_TYPE_IF, is_clear, otherwise)
    }

    /// Repeats the work that `body` submits while `flag` is true. That work must eventually clear
    /// the flag. The only other thing that stops the loop is a [failure](Self::failure_flag).
    ///
    /// ```
    /// use cuda_safe::{Launch, Module, Stream};
    ///
    /// let gpu = Stream::on_device(0)?;
    /// let source = "__global__ void halve(unsigned* x, unsigned* steps) { *x /= 2; ++*steps; }";
    /// let halve = Module::compile(gpu.context(), source)?.kernel("halve")?;
    /// let (x, steps) = (gpu.upload(&[1000u32])?, gpu.zeros::<u32>(1)?);
    /// // SAFETY: one thread writes one element of each.
    /// let step = || unsafe { gpu.launch(&halve, Launch::new(1, 1), (x.write(), steps.write())) };
    /// let (graph, ()) = gpu.capture(|| gpu.repeat_while(&x, step))?;
    /// gpu.replay(&graph)?;
    /// assert_eq!(steps.to_vec()?, [10]);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    #[doc(alias = "CU_GRAPH_COND_TYPE_WHILE", alias = "capture_while", alias = "while_loop")]
    #[doc(alias = "cuGraphConditionalHandleCreate")]
    pub fn repeat_while<T: Pod>(
        &self,
        flag: &Span<T>,
        mut body: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let flag = &flag_bytes(flag)?;
        if !capture::is_active() {
            while self.is_set(flag)? {
                body()?;
            }
            return Ok(());
        }
        let condition = self.condition(flag, false)?;
        self.capture_body(Kind::CU_GRAPH_COND_TYPE_WHILE, condition, || {
            body().and_then(|()| self.set_condition(condition, flag, false))?;
            let Some(failed) = self.failure_flag() else { return Ok(()) };
            // SAFETY: one thread reads one word, and clears a condition of the graph that the launch is in.
            unsafe { self.launch(&self.setters()?.clear, Launch::new(1, 1), (condition, &failed)) }
        })
    }

    fn is_set(&self, flag: &Span<u8>) -> Result<bool> {
        Ok(self.download(flag)?.iter().any(|&byte| byte != 0))
    }

    /// Adds a conditional handle to the graph that is being captured, and a kernel that sets it
    /// from `flag` at this point.
    fn condition(&self, flag: &Span<u8>, when_zero: bool) -> Result<CUgraphConditionalHandle> {
        let version = driver_version()?;
        ensure!(
            version >= OLDEST_DRIVER,
            Unsupported,
            "a condition in a graph needs a driver for CUDA {OLDEST_DRIVER}, but this one is for {version}"
        );
        // The driver refuses a graph with a conditional handle that no node uses. So the kernels
        // are loaded and the flag is checked before the handle is made.
        self.setters()?;
        // SAFETY: the stream is this thread's hidden one, and its graph is alive.
        let condition = self.submit(&[flag.read()], |stream| unsafe {
            let (graph, context) = (nodes::frontier(stream)?.0, self.context().as_raw());
            cu_get!(cuGraphConditionalHandleCreate(_, graph, context, 0, 0))
        })?;
        self.set_condition(condition, flag, when_zero).map(|()| condition)
    }

    fn setters(&self) -> Result<&Setters> {
        let load = || {
            // SAFETY: the file is well-formed PTX.
            let module =
                unsafe { Module::load(self.context(), include_str!("condition.ptx").as_bytes()) }?;
            Ok(Setters {
                set: module.kernel("set_condition")?,
                clear: module.kernel("clear_condition")?,
            })
        };
        self.context().local(|| Graph::outside_capture(load))
    }

    fn set_condition(
        &self,
        condition: CUgraphConditionalHandle,
        flag: &Span<u8>,
        when_zero: bool,
    ) -> Result<()> {
        let args = (condition, flag, flag.len(), u32::from(when_zero));
        // SAFETY: one thread reads the flag's bytes, of which there is at least one, and sets a
        // condition of the graph that the launch is in.
        unsafe { self.launch(&self.setters()?.set, Launch::new(1, 1), args) }
    }

    fn capture_body(
        &self,
        kind: Kind,
        condition: CUgraphConditionalHandle,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let open = OpenBody::begin(self, kind, condition)
            .inspect_err(|error| capture::spoil(self.context().core(), error))?;
        body()?;
        open.end()
    }
}

/// The kernels of `condition.ptx`.
struct Setters {
    set: Kernel,
    clear: Kernel,
}

fn flag_bytes<T: Pod>(flag: &Span<T>) -> Result<Span<u8>> {
    ensure!(
        flag.len() == 1 && (1..=MAX_FLAG_BYTES).contains(&size_of::<T>()),
        InvalidArgument,
        "a condition is one element of at most {MAX_FLAG_BYTES} bytes, not {flag:?}"
    );
    Ok(flag.bytes())
}

/// A body that is being captured. The capture cannot end before the body does. Dropping the body
/// without ending it fails the whole capture.
struct OpenBody<'a> {
    stream: &'a Stream,
    node: CUgraphNode,
    /// The nodes that the conditional node follows on its own branch.
    before: Vec<CUgraphNode>,
    has_ended: bool,
}

impl<'a> OpenBody<'a> {
    fn begin(stream: &'a Stream, kind: Kind, handle: CUgraphConditionalHandle) -> Result<Self> {
        let (context, mut body, mut before) = (stream.context(), std::ptr::null_mut(), Vec::new());
        let add = |graph, frontier: &[CUgraphNode]| {
            before = frontier.to_vec();
            let type_ = CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
            let mut parameters = CUgraphNodeParams { type_, ..Default::default() };
            parameters.__bindgen_anon_1.conditional = CUDA_CONDITIONAL_NODE_PARAMS {
                handle,
                type_: kind,
                size: 1,
                phGraph_out: std::ptr::null_mut(),
                ctx: context.as_raw(),
            };
            let (nodes, no_edges, count) = (before.as_ptr(), std::ptr::null(), before.len());
            // SAFETY: the nodes are the graph's. The driver points `phGraph_out` at its one body.
            unsafe {
                let node =
                    cu_get!(cuGraphAddNode_v2(_, graph, nodes, no_edges, count, &mut parameters))?;
                body = *parameters.__bindgen_anon_1.conditional.phGraph_out;
                Ok(node)
            }
        };
        // SAFETY: in a capture, a submission is given one of this thread's hidden streams.
        let node = stream.submit(&[], |hidden| unsafe { nodes::append(hidden, add) })?;
        capture::with_suspended(context.core(), |state| {
            state.contents.has_conditions = true;
            state.temporaries.retire_dropped(state.recordings.len());
            // SAFETY: the body is new, and lives as long as the graph, whose recording ends later.
            let recording =
                unsafe { Recording::begin(context, stream.timeline().id(), Some(body)) }?;
            state.recordings.push(recording);
            Ok(Self { stream, node, before, has_ended: false })
        })
    }

    fn end(mut self) -> Result<()> {
        let core = self.stream.context().core();
        let _bound = core.bind()?;
        self.has_ended = true;
        capture::with_suspended(core, |state| {
            let body = state.end_body()?;
            self.order(&body, state.innermost())
        })
        .inspect_err(|error| capture::spoil(core, error))
    }

    /// Adds the conditional node's dependencies on other branches. They are known only once the
    /// body has ended, since they depend on what it touches and which streams it uses. The context
    /// must be bound.
    fn order(&self, body: &Recording, around: &mut Recording) -> Result<()> {
        let timelines: Vec<_> = body.timelines().collect();
        let earlier = around.steps_of(&timelines);
        let (step, hidden) = around.step(timelines[0], &body.touched.accesses(), earlier)?;
        let is_new = |other: &&CUgraphNode| **other != self.node && !self.before.contains(other);
        // SAFETY: the stream is this thread's hidden one, and all the nodes are of its graph. Those of
        // other branches are older than the body's, so there is no cycle.
        unsafe {
            let (graph, awaited) = nodes::frontier(hidden)?;
            for earlier in awaited.iter().filter(is_new) {
                cu!(cuGraphAddDependencies_v2(graph, earlier, &self.node, std::ptr::null(), 1))?;
            }
            nodes::continue_after(hidden, self.node)?;
        }
        timelines[1..].iter().try_for_each(|&other| around.step(other, &[], step.into()).map(drop))
    }
}

impl Drop for OpenBody<'_> {
    fn drop(&mut self) {
        if self.has_ended {
            return;
        }
        let _ = capture::with_suspended(self.stream.context().core(), |state| {
            let failed = error!(InvalidState, "the capture is incomplete: a body has failed");
            state.failure.get_or_insert(failed);
            state.end_body().map(drop)
        });
        // If the capture's guard was dropped in the body, the body's own error has reported that.
        let _ = capture::check_not_abandoned();
    }
}
