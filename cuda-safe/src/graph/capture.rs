//! The current thread's capture, and the routing of submissions and allocations into it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::history::{Clock, Step};
use super::recording::Recording;
use super::scratch::{Scratch, Share, add_share};
use super::temporaries::Temporaries;
use super::touched::Touched;
use super::work::{Companion, Contents, Definition, Work};
use crate::context::{Capturing, Core};
use crate::driver::sys::{CUdeviceptr, CUevent, CUresult, CUstream};
use crate::error::{ensure, error};
use crate::handle::Raw;
use crate::order::scope::{self, Scope};
use crate::order::{Rank, Timeline, Tracked, locks, release};
use crate::{Access, Context, Error, Result, Stream, driver};

thread_local! {
    /// Whether `CURRENT` holds a capture; cheaper to read on each submission.
    static ACTIVE: Cell<bool> = const { Cell::new(false) };
    /// This has no destructor, so the destructors of other thread-locals can still use it.
    static CURRENT: RefCell<ManuallyDrop<Option<Box<State>>>> =
        const { RefCell::new(ManuallyDrop::new(None)) };
    static AT_EXIT: AbandonAtExit = const { AbandonAtExit };
}

/// At a thread's exit, ends a capture whose guard was forgotten. That capture would otherwise block
/// device-wide waits forever.
struct AbandonAtExit;

impl Drop for AbandonAtExit {
    fn drop(&mut self) {
        discard();
    }
}

/// The identity of a capture, which its guards share with its state.
pub(super) struct Ticket {
    pub(super) id: u64,
    /// Whether `begin_capture` started the capture, so that another guard can end it.
    pub(super) is_resumable: bool,
    /// Set when its guard was dropped where the capture could not be ended at once.
    is_abandoned: Cell<bool>,
}

pub(super) struct State {
    pub(super) ticket: Rc<Ticket>,
    pub(super) context: Context,
    /// The recording of the graph itself, and then those of the conditions' bodies that are open.
    pub(super) recordings: Vec<Recording>,
    pub(super) temporaries: Temporaries,
    /// The last step that recorded each event.
    events: HashMap<CUevent, Step>,
    /// The scratch memory that the embedded graphs use.
    pub(super) shares: Vec<Share>,
    pub(super) companions: Vec<Arc<dyn Companion>>,
    pub(super) contents: Contents,
    /// Why the graph is incomplete, if it is.
    pub(super) failure: Option<Error>,
    no_device_wide_waits: Option<Capturing>,
}

#[inline]
pub(crate) fn is_active() -> bool {
    ACTIVE.get()
}

pub(super) fn current_ticket() -> Option<Rc<Ticket>> {
    CURRENT.with_borrow(|state| state.as_ref().map(|state| Rc::clone(&state.ticket)))
}

fn replace(new: Option<Box<State>>) -> Option<Box<State>> {
    ACTIVE.set(new.is_some());
    CURRENT.with_borrow_mut(|state| std::mem::replace(&mut **state, new))
}

fn discard() {
    let state = replace(None);
    if driver::forked() {
        std::mem::forget(state);
    }
}

fn of_context<'a>(state: &'a mut Option<Box<State>>, core: &Core) -> Result<&'a mut State> {
    let state = state.as_mut().ok_or_else(|| error!(InvalidState, "no capture is under way"))?;
    ensure!(
        state.context.as_raw() == core.raw(),
        InvalidState,
        "a graph on {} cannot capture work of another context, on {}",
        state.context.device(),
        core.device
    );
    Ok(state)
}

/// Calls `f` with this thread's capture, which must be in `core`. `f` must neither submit work nor
/// drop a resource.
pub(super) fn with_current<R>(core: &Core, f: impl FnOnce(&mut State) -> Result<R>) -> Result<R> {
    CURRENT.with_borrow_mut(|state| f(of_context(state, core)?))
}

/// A guard that suspends this thread's capture, so that submissions run at once.
struct Suspended(Option<Box<State>>);

impl Drop for Suspended {
    fn drop(&mut self) {
        // If another capture began meanwhile and its guard escaped, end that capture here.
        if is_active() {
            discard();
        }
        replace(self.0.take());
    }
}

pub(super) fn suspended<R>(work: impl FnOnce() -> R) -> R {
    let _suspended = Suspended(replace(None));
    work()
}

/// Like [`with_current`], but suspends the capture, so that `f` may submit work that runs at once.
pub(super) fn with_suspended<R>(core: &Core, f: impl FnOnce(&mut State) -> Result<R>) -> Result<R> {
    f(of_context(&mut Suspended(replace(None)).0, core)?)
}

/// Whether this thread is outside every call of this library. A call that began in a capture must
/// not continue outside the capture: its later kernels would read data that its captured kernels
/// never wrote.
fn is_between_calls() -> bool {
    scope::current() == Scope::Free && !locks::holds_from(Rank::Turn) && !release::is_under_way()
}

pub(super) fn begin(
    stream: &Stream,
    scratch: Option<&Scratch>,
    is_resumable: bool,
) -> Result<Rc<Ticket>> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    scope::check_may_wait("another capture")?;
    ensure!(
        is_between_calls(),
        InvalidState,
        "a capture cannot start in a drop that this library runs"
    );
    // Free what is ready first, since many dropped objects cannot be freed during a capture.
    release::collect();
    let context = stream.context().clone();
    let no_device_wide_waits = Some(Capturing::enter(context.core())?);
    let (id, is_abandoned) = (NEXT_ID.fetch_add(1, Relaxed), Cell::new(false));
    let ticket = Rc::new(Ticket { id, is_resumable, is_abandoned });
    let mut state = Box::new(State {
        ticket: Rc::clone(&ticket),
        context,
        recordings: Vec::new(),
        temporaries: Temporaries::new(stream, scratch)?,
        events: HashMap::new(),
        shares: Vec::new(),
        companions: Vec::new(),
        contents: Contents::default(),
        failure: None,
        no_device_wide_waits,
    });
    // SAFETY: there is no body.
    let recording = unsafe { Recording::begin(&state.context, stream.timeline().id(), None) }?;
    state.recordings.push(recording);
    if is_resumable {
        // Registers the destructor. This fails only while the thread is ending.
        let _ = AT_EXIT.try_with(|_| ());
    }
    replace(Some(state));
    Ok(ticket)
}

fn is_current(ticket: &Ticket) -> bool {
    current_ticket().is_some_and(|current| current.id == ticket.id)
}

/// Whether the body of a condition is being captured. The capture must not end there: the rest of
/// the body would run at once whatever its flag, and so would the kernel that sets a loop's
/// condition, which would write to the destroyed graph.
fn is_in_body() -> bool {
    CURRENT.with_borrow(|state| state.as_ref().is_some_and(|state| state.recordings.len() > 1))
}

/// Ends a capture without making a graph. If that cannot be done now, this thread's next call fails
/// and ends the capture.
pub(super) fn abandon(ticket: &Ticket) {
    ticket.is_abandoned.set(true);
    if is_between_calls() && is_current(ticket) && !is_in_body() {
        discard();
    }
}

/// Fails if the capture was [abandoned](abandon) in the middle of an earlier call, and ends the
/// capture if it can.
#[cold]
pub(crate) fn check_not_abandoned() -> Result<()> {
    let Some(ticket) = current_ticket().filter(|ticket| ticket.is_abandoned.get()) else {
        return Ok(());
    };
    abandon(&ticket);
    Err(error!(InvalidState, "the capture's guard was dropped inside another call"))
}

pub(super) fn end(ticket: &Ticket) -> Result<Work> {
    scope::check_free("ending a capture")?;
    ensure!(
        is_current(ticket) && !ticket.is_abandoned.get() && is_between_calls(),
        InvalidState,
        "the capture has ended already, or is set aside for now"
    );
    ensure!(!is_in_body(), InvalidState, "a capture cannot end under a condition or in a loop");
    replace(None).ok_or_else(|| error!(InvalidState, "no capture is under way"))?.finish()
}

impl State {
    pub(super) fn innermost(&mut self) -> &mut Recording {
        self.recordings.last_mut().expect("a capture has a recording until it ends")
    }

    /// Refuses `what` where the driver allows no such node.
    pub(super) fn check_not_in_body(&self, what: &str) -> Result<()> {
        ensure!(
            self.recordings.len() == 1,
            InvalidState,
            "{what} cannot be captured under a condition or in a loop"
        );
        Ok(())
    }

    pub(super) fn accompany(&mut self, new: &Arc<dyn Companion>) {
        if !self.companions.iter().any(|known| Arc::ptr_eq(known, new)) {
            self.companions.push(Arc::clone(new));
        }
    }

    /// Ends the innermost recording, which is a body's, and returns it.
    pub(super) fn end_body(&mut self) -> Result<Recording> {
        let mut body = self.recordings.pop().expect("a body is open");
        let Err(error) = body.end() else { return Ok(body) };
        // The driver has freed the invalidated body, although the body's node still points to it,
        // and would crash if the enclosing captures were ended. So they stay open, and keep
        // blocking device-wide waits.
        if error.is(CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
            || error.is(CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
        {
            self.recordings.iter_mut().for_each(Recording::leave_open);
            std::mem::forget(self.no_device_wide_waits.take());
        }
        Err(error)
    }

    fn finish(&mut self) -> Result<Work> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.contents.has_branches |= self.recordings[0].timelines().len() > 1;
        let graph = self.recordings[0].end()?.expect("the outermost recording is no body");
        self.no_device_wide_waits = None;
        let mut touched = std::mem::take(&mut self.recordings[0].touched);
        for share in &self.shares {
            ensure!(
                !share
                    .scratch
                    .lock()
                    .in_the_way_of(share)
                    .any(|it| touched.contains(it[0].tracked())),
                InvalidState,
                "the capture uses a buffer that was made meanwhile in the scratch memory of a graph \
                 that it contains"
            );
        }
        let scratch = self.temporaries.lender().cloned();
        let mut shares = std::mem::take(&mut self.shares);
        if let Some(own) = self.temporaries.finish(&mut touched)? {
            // The embedded graphs ran before this graph's own residents were made, so they need not
            // preserve those.
            let same = shares.iter_mut().filter(|share| share.scratch.key() == own.scratch.key());
            same.for_each(|share| share.spares = own.spares);
            add_share(&mut shares, own);
        }
        let contents = std::mem::take(&mut self.contents);
        let definition = Some(Definition { graph, contents, scratch });
        let companions = std::mem::take(&mut self.companions);
        Ok(Work { core: Arc::clone(self.context.core()), definition, touched, shares, companions })
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // A body must end before the graph that owns it.
        while self.recordings.pop().is_some() {}
        self.no_device_wide_waits = None;
        let _ = self.temporaries.finish(&mut Touched::default());
    }
}

/// The hidden stream that captures this thread's work on `timeline`. Fails if the capture is in
/// another context.
#[cold]
pub(crate) fn stream_of(timeline: &Timeline) -> Result<CUstream> {
    with_current(timeline.core(), |state| {
        // If no branch can be made, use the first branch, so that the work at least does not run at
        // once.
        let recording = state.innermost();
        Ok(recording.stream_of(timeline.id()).unwrap_or_else(|_| recording.origin().1))
    })
}

/// Checks that a submission may be captured, before anything about it is recorded.
#[cold]
pub(crate) fn check_may_take(timeline: &Timeline, accesses: &[&Access<'_>]) -> Result<()> {
    with_current(timeline.core(), |state| {
        let mut others = accesses.iter().filter(|it| !state.temporaries.contains(it.tracked));
        others.try_for_each(|access| access.tracked.check_born())
    })
}

/// Adds a submission to the graph, which then keeps the submission's resources alive.
#[cold]
pub(crate) fn take(
    timeline: &Timeline,
    accesses: &[&Access<'_>],
    enqueue: impl FnOnce(CUstream) -> Result<()>,
) -> Result<()> {
    let (_, stream) =
        with_current(timeline.core(), |State { temporaries, recordings, .. }| {
            let recording = recordings.last_mut().expect("a capture has a recording until it ends");
            recording.step(timeline.id(), &temporaries.resolve(accesses), Clock::default())
        })?;
    enqueue(stream)
}

/// Memory for a buffer made during the capture.
#[cold]
pub(crate) fn allocate(stream: &Stream, bytes: usize) -> Result<(Arc<Tracked>, CUdeviceptr)> {
    scope::check_free("allocating")?;
    check_not_abandoned()?;
    with_suspended(stream.context().core(), |State { temporaries, recordings, .. }| {
        temporaries.allocate(recordings, stream.timeline().id(), bytes)
    })
}

/// Notes that `event` stands for the work so far on `timeline`.
pub(crate) fn note_event(timeline: &Timeline, event: CUevent) -> Result<()> {
    let _bound = timeline.core().bind()?;
    with_current(timeline.core(), |state| {
        let (step, _) = state.innermost().step(timeline.id(), &[], Clock::default())?;
        if state.events.insert(event, step).is_none() {
            state.contents.recorded.push(Raw::new(event));
        }
        Ok(())
    })
}

/// Orders later work on `timeline` after `event`, if that was recorded in this capture.
pub(crate) fn follow_event(timeline: &Timeline, event: CUevent) -> Result<bool> {
    let _bound = timeline.core().bind()?;
    with_current(timeline.core(), |state| {
        let Some(&recorded) = state.events.get(&event) else {
            state.contents.awaited.push(Raw::new(event));
            return Ok(false);
        };
        state.innermost().step(timeline.id(), &[], recorded.into()).map(|_| true)
    })
}

/// Refuses `what` unless this thread can add it to the outermost graph of a capture in `core`.
pub(crate) fn check_outermost(core: &Core, what: &str) -> Result<()> {
    scope::check_free(what)?;
    check_not_abandoned()?;
    with_current(core, |state| state.check_not_in_body(what))
}

/// Registers `companion` to be called for each replay of the graph.
pub(crate) fn accompany(core: &Core, companion: Arc<dyn Companion>) -> Result<()> {
    with_current(core, |state| {
        state.accompany(&companion);
        Ok(())
    })
}

/// Makes ending the capture fail. This is for a failure that has left incomplete work in the graph.
pub(super) fn spoil(core: &Core, cause: &Error) {
    let _ = with_current(core, |state| {
        state.failure.get_or_insert_with(|| cause.clone().during("the capture is incomplete"));
        Ok(())
    });
}
