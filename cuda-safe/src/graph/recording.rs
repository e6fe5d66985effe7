//! One driver graph while it is being captured: either a whole graph, or the body of a condition.
//!
//! Each stream that submits work gets a *branch*, which is a hidden stream in the driver's capture.
//! A branch has no timeline, so nothing outside the capture ever waits for it. Like streams,
//! branches wait for each other only where their accesses conflict.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::history::{Clock, History, Step};
use super::nodes;
use super::touched::{Touched, key};
use crate::driver::cu;
use crate::driver::sys::{CUevent, CUevent_flags, CUgraph, CUstream, CUstreamCaptureMode};
use crate::error::ensure;
use crate::event::create_event;
use crate::handle::Handle;
use crate::order::Tracked;
use crate::stream::create_stream;
use crate::{Access, Context, Result};

/// Relaxed, so that this and other threads can still allocate and load modules.
const MODE: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;

pub(super) struct Recording {
    context: Context,
    /// The driver's capture began on the first branch.
    branches: Vec<Branch>,
    /// The point before all work, at which a new branch starts.
    start: Handle<CUevent>,
    histories: HashMap<usize, History>,
    pub(super) touched: Touched,
    is_body: bool,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Open,
    Ended,
    /// The driver's capture must never be ended. Destroying its streams would end it too.
    LeftOpen,
}

struct Branch {
    /// The id of the timeline whose work the branch captures.
    timeline: u64,
    stream: Handle<CUstream>,
    /// The steps that the branch's next step comes after.
    clock: Clock,
    /// An event after each step, with the clock at that point. The last step's event is recorded
    /// only when it is needed.
    marks: Vec<(Handle<CUevent>, Clock)>,
}

fn new_event(context: &Context) -> Result<Handle<CUevent>> {
    create_event(context.core(), CUevent_flags::CU_EVENT_DISABLE_TIMING.0)
}

impl Branch {
    fn new(context: &Context, timeline: u64) -> Result<Self> {
        let stream = create_stream(context, 0)?;
        Ok(Self { timeline, stream, clock: Clock::default(), marks: Vec::new() })
    }

    fn record(&self, event: &Handle<CUevent>) -> Result<()> {
        // SAFETY: both handles are held.
        unsafe { cu!(cuEventRecord(event.raw(), self.stream.raw())) }
    }

    fn wait_for(&self, event: &Handle<CUevent>) -> Result<()> {
        // SAFETY: both handles are held.
        unsafe { cu!(cuStreamWaitEvent(self.stream.raw(), event.raw(), 0)) }
    }
}

impl Recording {
    /// Starts to capture the work of `timeline` and of other streams, as a new graph or into `body`.
    ///
    /// # Safety
    /// `body` is an empty graph that outlives the recording.
    pub(super) unsafe fn begin(
        context: &Context,
        timeline: u64,
        body: Option<CUgraph>,
    ) -> Result<Self> {
        let _bound = context.core().bind()?;
        let (first, start) = (Branch::new(context, timeline)?, new_event(context)?);
        let (stream, none) = (first.stream.raw(), std::ptr::null());
        // SAFETY: nobody else knows of the stream, and `body` is alive by this function's contract.
        unsafe {
            match body {
                None => cu!(cuStreamBeginCapture_v2(stream, MODE)),
                Some(body) => {
                    cu!(cuStreamBeginCaptureToGraph(stream, body, none, none.cast(), 0, MODE))
                }
            }
        }?;
        let (histories, touched) = Default::default();
        let (context, branches, is_body) = (context.clone(), vec![first], body.is_some());
        let recording = Self {
            context,
            branches,
            start,
            histories,
            touched,
            is_body,
            progress: Progress::Open,
        };
        recording.branches[0].record(&recording.start)?;
        Ok(recording)
    }

    /// The timeline and the hidden stream of the first branch.
    pub(super) fn origin(&self) -> (u64, CUstream) {
        (self.branches[0].timeline, self.branches[0].stream.raw())
    }

    /// The timelines that have a branch, starting with that of the first branch.
    pub(super) fn timelines(&self) -> impl ExactSizeIterator<Item = u64> {
        self.branches.iter().map(|branch| branch.timeline)
    }

    /// All the steps so far of these timelines.
    pub(super) fn steps_of(&self, timelines: &[u64]) -> Clock {
        let mut steps = Clock::default();
        let chosen = self.branches.iter().filter(|branch| timelines.contains(&branch.timeline));
        chosen.for_each(|branch| steps.join(&branch.clock));
        steps
    }

    /// The hidden stream that takes the work of `timeline`.
    pub(super) fn stream_of(&mut self, timeline: u64) -> Result<CUstream> {
        self.branch_of(timeline).map(|branch| self.branches[branch].stream.raw())
    }

    fn branch_of(&mut self, timeline: u64) -> Result<usize> {
        if let Some(known) = self.branches.iter().position(|branch| branch.timeline == timeline) {
            return Ok(known);
        }
        let _bound = self.context.core().bind()?;
        let branch = Branch::new(&self.context, timeline)?;
        branch.wait_for(&self.start)?;
        self.branches.push(branch);
        Ok(self.branches.len() - 1)
    }

    /// Records the event after the last step of a branch, if that has not been done.
    fn mark(&mut self, index: usize) -> Result<()> {
        let branch = &mut self.branches[index];
        if branch.marks.len() < branch.clock.steps_of(index) {
            let event = new_event(&self.context)?;
            branch.record(&event)?;
            branch.marks.push((event, branch.clock.clone()));
        }
        Ok(())
    }

    /// Starts a step that comes after the steps in `needed`, and after the steps that `accesses`
    /// conflict with. The step's work must go to the returned stream. The context must be bound.
    pub(super) fn step(
        &mut self,
        timeline: u64,
        accesses: &[Access<'_>],
        mut needed: Clock,
    ) -> Result<(Step, CUstream)> {
        static TIME: AtomicU64 = AtomicU64::new(0);
        let own = self.branch_of(timeline)?;
        self.mark(own)?;
        for access in accesses {
            if let Some(history) = self.histories.get(&key(access.tracked)) {
                history.add_conflicts(access.start..access.end, access.write, &mut needed);
            }
        }
        for (other, steps) in needed.branches() {
            if steps > self.branches[own].clock.steps_of(other) {
                self.mark(other)?;
                let (event, clock) = &self.branches[other].marks[steps - 1];
                self.branches[own].wait_for(event)?;
                let clock = clock.clone();
                self.branches[own].clock.join(&clock);
            }
        }
        let branch = &mut self.branches[own];
        let number = branch.clock.steps_of(own) + 1;
        let step = Step { branch: own, number, time: TIME.fetch_add(1, Relaxed) };
        branch.clock.add(own, number);
        for access in accesses {
            self.touched.add(access);
            let history = self.histories.entry(key(access.tracked)).or_default();
            history.note(access.start..access.end, access.write, step);
        }
        Ok((step, branch.stream.raw()))
    }

    /// The bytes of a resource that the next step of `timeline` could write only after waiting for
    /// another branch, each with the time of its last use.
    pub(super) fn busy_for(
        &self,
        timeline: u64,
        tracked: &Arc<Tracked>,
    ) -> Vec<(Range<usize>, u64)> {
        let Some(history) = self.histories.get(&key(tracked)) else { return Vec::new() };
        let own = self.branches.iter().find(|branch| branch.timeline == timeline);
        history.used_outside(own.map_or(&Clock::default(), |own| &own.clock)).collect()
    }

    /// Leaks the driver's capture.
    pub(super) fn leave_open(&mut self) {
        self.progress = Progress::LeftOpen;
    }

    /// Joins the branches and ends the driver's capture. For a body the result is `None`, since the
    /// conditional node owns the body's graph.
    pub(super) fn end(&mut self) -> Result<Option<Handle<CUgraph>>> {
        ensure!(self.progress == Progress::Open, InvalidState, "a body has spoilt the capture");
        let (core, first) = (self.context.core(), &self.branches[0]);
        let _bound = core.bind()?;
        let joined = nodes::join_with(|| {
            self.branches[1..].iter().try_for_each(|other| {
                other.record(&self.start).and_then(|()| first.wait_for(&self.start))
            })
        });
        self.progress = Progress::Ended;
        let mut graph = std::ptr::null_mut();
        // SAFETY: the stream is held, only a local is written, and a `Handle` destroys once.
        unsafe {
            let ended = cu!(cuStreamEndCapture(first.stream.raw(), &mut graph));
            let is_ours = ended.is_ok() && !self.is_body;
            let graph = is_ours.then(|| Handle::owned(core, graph, |it| cu!(cuGraphDestroy(it))));
            ended.and(joined).map(|()| graph)
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        match self.progress {
            Progress::Open => drop(self.end()),
            Progress::Ended => {}
            Progress::LeftOpen => self.branches.iter().for_each(|branch| branch.stream.disown()),
        }
    }
}
