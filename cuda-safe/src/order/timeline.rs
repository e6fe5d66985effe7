//! A stream's progress, in a form that other streams and the host can wait for.
//!
//! Work belongs to the *epoch* in which it was enqueued. To wait for some work, a caller first ends
//! the epoch and then records an event, called a *mark*. The mark therefore comes after all work of
//! that epoch and of earlier ones. A stream that nobody waits for stays in one epoch and records no
//! events.
//!
//! A mark that is recorded on demand comes after all work submitted by then, which may be more than
//! the waiter needs. So after one stream has waited for another, both record marks in advance: at
//! first after each submission, then after a few, and finally after none, since a mark costs half
//! as much as a launch.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use super::locks::{Guard, Rank, lock_as};
use crate::Result;
use crate::context::Core;
use crate::driver::sys::{CU_STREAM_PER_THREAD, CUevent, CUevent_flags, CUstream};
use crate::driver::{self, cu};
use crate::error::ensure;
use crate::event::create_event;

use crate::handle::{Handle, Raw};

/// With this many marks, the events of finished marks are reused before another event is made.
const REUSE_MARKS_FROM: usize = 32;
/// More marks than a stream's queue can hold. Past this limit the oldest mark is reused, which can
/// only make a wait longer.
const MAX_MARKS: usize = 2048;
/// How many other streams a stream remembers having waited for. Forgetting one costs a second wait.
const REMEMBERED_WAITS: usize = 16;
/// For how many submissions two streams record marks in advance, after one has waited for the
/// other.
const MARKING_FOR: u32 = 4096;
/// How many of the first of those submissions get a mark each.
const ALL_MARKED_FOR: u32 = 16;
/// How many of the remaining submissions share one mark.
const SUBMISSIONS_PER_MARK: u32 = 128;

/// Shared, so that nobody records an event again while another thread is about to wait for it.
type Event = Arc<Handle<CUevent>>;

pub(crate) struct Timeline {
    pub(crate) id: u64,
    raw: Raw<CUstream>,
    borrowed: bool,
    /// For a per-thread default stream, the only thread on which `raw` refers to this stream.
    thread: Option<ThreadId>,
    /// The current epoch. It only grows, is unique among all timelines, and changes only under
    /// `enqueuing`.
    epoch: AtomicU64,
    enqueuing: Mutex<()>,
    /// All work up to this epoch is known to have finished.
    finished: AtomicU64,
    /// Counts down from [`MARKING_FOR`], unless the stream is borrowed.
    marking_for: AtomicU32,
    state: Mutex<State>,
    core: Arc<Core>,
}

struct State {
    /// `None` once the timeline is closed. The last mark then covers all the stream's work.
    stream: Option<Handle<CUstream>>,
    marks: VecDeque<(u64, Event)>,
    spare: Vec<Event>,
    /// Whether the latest attempt at a mark failed.
    missed_mark: bool,
    /// Pairs of another timeline's id and the latest of its epochs that this timeline follows.
    waited: VecDeque<(u64, u64)>,
}

impl Timeline {
    pub(crate) fn new(stream: Handle<CUstream>, borrowed: bool) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let timeline = Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            raw: Raw::new(stream.raw()),
            borrowed,
            thread: (stream.raw() == CU_STREAM_PER_THREAD).then(|| thread::current().id()),
            epoch: AtomicU64::new(new_epoch()),
            enqueuing: Mutex::default(),
            finished: AtomicU64::new(0),
            marking_for: AtomicU32::new(if borrowed { MARKING_FOR } else { 0 }),
            core: Arc::clone(stream.core()),
            state: Mutex::new(State {
                stream: Some(stream),
                marks: VecDeque::new(),
                spare: Vec::new(),
                missed_mark: false,
                waited: VecDeque::new(),
            }),
        });
        timeline.core.register(&timeline);
        timeline
    }

    /// Valid until [`close`](Self::close), which is not called while a `Stream` lives.
    #[inline]
    pub(crate) fn raw(&self) -> CUstream {
        self.raw.get()
    }

    #[inline]
    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.core
    }

    #[inline]
    pub(crate) fn is_borrowed(&self) -> bool {
        self.borrowed
    }

    pub(crate) fn is_per_thread(&self) -> bool {
        self.thread.is_some()
    }

    /// Whether [`raw`](Self::raw) means this stream on the calling thread.
    pub(crate) fn is_usable_here(&self) -> bool {
        self.thread.is_none_or(|own| own == thread::current().id())
    }

    pub(super) fn check_usable_here(&self) -> Result<()> {
        ensure!(
            self.is_usable_here(),
            InvalidState,
            "a per-thread default stream takes work only from its own thread: use another stream here"
        );
        Ok(())
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    /// Whether the stream has just waited for another or been waited for, or is borrowed. Each
    /// submission then ends with a mark.
    #[inline]
    pub(super) fn is_sharing(&self) -> bool {
        self.marking_for.load(Relaxed) > MARKING_FOR - ALL_MARKED_FOR
    }

    /// Whether the next submission is to end with a mark.
    #[inline]
    pub(super) fn owes_mark(&self) -> bool {
        let left = self.marking_for.load(Relaxed);
        left != 0 && (left.is_multiple_of(SUBMISSIONS_PER_MARK) || self.is_sharing())
    }

    #[inline]
    pub(super) fn count_submission(&self) {
        let left = self.marking_for.load(Relaxed);
        if left != 0 && !self.borrowed {
            // If the exchange fails, a new wait has just started the count again.
            let _ = self.marking_for.compare_exchange(left, left - 1, Relaxed, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    /// Ends the current epoch, and returns it. All work enqueued so far belongs to that epoch or an
    /// earlier one.
    pub(crate) fn end_epoch(&self) -> u64 {
        let _enqueuing = lock_as(Rank::Enqueuing, &self.enqueuing);
        self.epoch.swap(new_epoch(), SeqCst)
    }

    /// Keeps the epoch from ending, and other threads from enqueuing.
    #[inline]
    pub(super) fn start_enqueuing(&self) -> Guard<'_, ()> {
        lock_as(Rank::Enqueuing, &self.enqueuing)
    }

    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn note_finished(&self, epoch: u64) {
        self.finished.fetch_max(epoch, SeqCst);
    }

    #[inline]
    pub(crate) fn is_known_finished(&self, epoch: u64) -> bool {
        self.finished.load(SeqCst) >= epoch
    }

    /// A fence after everything submitted so far.
    pub(crate) fn fence_now(self: &Arc<Self>) -> Fence {
        let state = lock_as(Rank::Timeline, &self.state);
        let epoch = match state.stream {
            Some(_) if !self.borrowed || state.missed_mark => self.end_epoch(),
            _ => state.marks.back().map_or(0, |mark| mark.0),
        };
        Fence { timeline: Arc::clone(self), epoch }
    }

    /// Records a mark after the work so far.
    pub(crate) fn mark(&self) -> Result<()> {
        self.mark_in(&mut lock_as(Rank::Timeline, &self.state)).map(drop)
    }

    fn mark_in(&self, state: &mut State) -> Result<(u64, Event)> {
        self.check_usable_here()?;
        state.missed_mark = true;
        let _bound = self.core.bind()?;
        let event = self.unused_event(state)?;
        let epoch = self.end_epoch();
        // SAFETY: callers hold a `Stream` or have seen `state.stream`, so the stream is alive.
        if let Err(error) = unsafe { cu!(cuEventRecord(event.raw(), self.raw())) } {
            state.spare.push(event);
            return Err(error);
        }
        state.marks.push_back((epoch, Arc::clone(&event)));
        state.missed_mark = false;
        Ok((epoch, event))
    }

    fn unused_event(&self, state: &mut State) -> Result<Event> {
        let count = state.marks.len();
        if state.spare.is_empty() && count >= REUSE_MARKS_FROM && count.is_power_of_two() {
            // One query frees half of them.
            let (epoch, event) = &state.marks[count / 2];
            if has_happened(event)? {
                self.note_finished(*epoch);
            }
        }
        while state.marks.len() >= MAX_MARKS
            || state.marks.front().is_some_and(|mark| self.is_known_finished(mark.0))
        {
            state.spare.extend(state.marks.pop_front().map(|mark| mark.1));
        }
        match state.spare.iter().rposition(|event| Arc::strong_count(event) == 1) {
            Some(unshared) => Ok(state.spare.swap_remove(unshared)),
            None => {
                create_event(&self.core, CUevent_flags::CU_EVENT_DISABLE_TIMING.0).map(Arc::new)
            }
        }
    }

    /// The earliest mark after the work of `epoch`, or `None` if that work is known to be finished.
    fn mark_after(&self, epoch: u64) -> Result<Option<(u64, Event)>> {
        let mut state = lock_as(Rank::Timeline, &self.state);
        if self.is_known_finished(epoch) {
            return Ok(None);
        }
        let first = state.marks.partition_point(|mark| mark.0 < epoch);
        match state.marks.get(first) {
            Some(mark) => Ok(Some(mark.clone())),
            None if state.stream.is_some() => self.mark_in(&mut state).map(Some),
            None => Ok(state.marks.back().cloned()),
        }
    }

    /// Makes `stream` wait for the work of `epoch`. Returns the latest epoch that the wait covers.
    ///
    /// # Safety
    /// `stream` is alive, and its context is bound.
    pub(crate) unsafe fn hold_up(&self, stream: CUstream, epoch: u64) -> Result<u64> {
        let Some((covered, event)) = self.mark_after(epoch)? else { return Ok(epoch) };
        // SAFETY: `event` is held, and the stream is alive by this function's contract.
        unsafe { cu!(cuStreamWaitEvent(stream, event.raw(), 0)) }?;
        Ok(covered.max(epoch))
    }

    /// Whether later work on this timeline is known to come after the work of `epoch` on `other`.
    #[inline]
    pub(super) fn follows(&self, other: &Timeline, epoch: u64) -> bool {
        other.is_known_finished(epoch) || lock_as(Rank::Timeline, &self.state).follows(other, epoch)
    }

    /// Orders later work on this timeline after the work of `epoch` on `other`. Returns whether a
    /// wait had to be enqueued.
    ///
    /// # Safety
    /// This timeline is not closed, and its context is bound.
    pub(crate) unsafe fn follow(&self, other: &Timeline, epoch: u64) -> Result<bool> {
        if self.follows(other, epoch) {
            return Ok(false);
        }
        self.marking_for.store(MARKING_FOR, Relaxed);
        other.marking_for.store(MARKING_FOR, Relaxed);
        // SAFETY: by this function's contract.
        let covered = unsafe { other.hold_up(self.raw(), epoch) }?;
        let waited = &mut lock_as(Rank::Timeline, &self.state).waited;
        waited.retain(|&(id, _)| id != other.id);
        waited.truncate(REMEMBERED_WAITS - 1);
        waited.push_front((other.id, covered));
        Ok(true)
    }

    /// Runs `enqueue` on the stream, if the stream is owned and open, and already follows all of
    /// `others`.
    #[inline]
    pub(crate) fn if_after<'a, R>(
        &self,
        mut others: impl Iterator<Item = (&'a Timeline, u64)>,
        enqueue: impl FnOnce(CUstream) -> R,
    ) -> Option<R> {
        let state = lock_as(Rank::Timeline, &self.state);
        let ordered = others.all(|(other, epoch)| {
            other.id == self.id || other.is_known_finished(epoch) || state.follows(other, epoch)
        });
        (ordered && !self.borrowed && state.stream.is_some()).then(|| enqueue(self.raw()))
    }

    /// Whether the work of `epoch` has finished. It does not wait.
    pub(crate) fn poll(&self, epoch: u64) -> Result<bool> {
        if self.is_known_finished(epoch) {
            return Ok(true);
        }
        let _bound = self.core.bind()?;
        let state = lock_as(Rank::Timeline, &self.state);
        // A new mark would not be reached at once, even on an idle stream.
        if state.stream.is_some() && state.marks.back().is_none_or(|mark| mark.0 < epoch) {
            // SAFETY: `state.stream` keeps the stream alive.
            if unsafe { self.is_idle() }? {
                return Ok(true);
            }
        }
        drop(state);
        let Some((covered, event)) = self.mark_after(epoch)? else { return Ok(true) };
        let finished = has_happened(&event)?;
        if finished {
            self.note_finished(covered);
        }
        Ok(finished)
    }

    /// # Safety
    /// This timeline is not closed, and its context is bound.
    pub(crate) unsafe fn is_idle(&self) -> Result<bool> {
        self.check_usable_here()?;
        let epoch = self.end_epoch();
        // SAFETY: by this function's contract.
        let status = unsafe { driver::api()?.cuStreamQuery(self.raw()) };
        let idle = driver::check_ready("cuStreamQuery", status)?;
        if idle {
            self.note_finished(epoch);
        }
        Ok(idle)
    }

    /// Fails if a graph on this stream has raised an alarm. Each wait that the user asks for calls
    /// this afterwards.
    #[inline]
    pub(crate) fn check_alarms(&self) -> Result<()> {
        self.core.alarms.check(Some(self.id))
    }

    /// Closes the timeline without destroying the stream. All the stream's work must have finished.
    pub(crate) fn disown(&self) {
        let stream = lock_as(Rank::Timeline, &self.state).stream.take();
        stream.inspect(Handle::disown);
    }

    /// Releases the raw stream, once no `Stream` is left. If the last mark cannot be recorded, the
    /// raw stream is kept until no record refers to this timeline.
    pub(crate) fn close(&self) {
        let mut state = lock_as(Rank::Timeline, &self.state);
        let all_marked = state.stream.is_none() || (self.borrowed && !state.missed_mark);
        if all_marked || self.mark_in(&mut state).is_ok() {
            let unneeded = (state.stream.take(), std::mem::take(&mut state.spare));
            drop(state);
            drop(unneeded);
        }
    }
}

fn new_epoch() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl State {
    fn follows(&self, other: &Timeline, epoch: u64) -> bool {
        self.waited.iter().any(|&(id, covered)| id == other.id && covered >= epoch)
    }
}

fn has_happened(event: &Event) -> Result<bool> {
    // SAFETY: `event` is held.
    driver::check_ready("cuEventQuery", unsafe { driver::api()?.cuEventQuery(event.raw()) })
}

/// A point in a stream's work.
#[derive(Clone)]
pub(crate) struct Fence {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) epoch: u64,
}

impl Fence {
    /// Whether the GPU is done with the work: it has finished, or its context is lost.
    pub(crate) fn has_passed(&self) -> bool {
        self.timeline.poll(self.epoch).unwrap_or_else(|error| error.is_sticky())
    }

    /// Blocks until the work has finished.
    pub(crate) fn wait(&self) -> Result<()> {
        if let Some((covered, event)) = self.timeline.mark_after(self.epoch)? {
            let _bound = self.timeline.core.bind()?;
            // SAFETY: `event` is held.
            unsafe { cu!(cuEventSynchronize(event.raw())) }?;
            self.timeline.note_finished(covered);
        }
        Ok(())
    }

    pub(crate) fn assume_finished(&self) {
        self.timeline.note_finished(self.epoch);
    }
}
