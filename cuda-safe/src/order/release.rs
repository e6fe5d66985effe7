//! Deferred release: objects are freed after their last use, and outside locks and callbacks.
//!
//! A release that cannot run yet waits in a global list. A *pass* goes through that list and runs
//! the releases that have become ready.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, Instant};

use super::{Fence, lock, scope};
use crate::context::Core;
use crate::{Stream, driver};

static WAITING: Mutex<Vec<Waiting>> = Mutex::new(Vec::new());
/// Whether `WAITING` may hold anything.
static ANY: AtomicBool = AtomicBool::new(false);
/// Whether a release was deferred only because its thread was inside a lock, a submission or a
/// callback, so that it may be ready now.
static DUE: AtomicBool = AtomicBool::new(false);
/// How many releases the last pass left in `WAITING`.
static LEFT: AtomicUsize = AtomicUsize::new(0);
/// With up to this many releases waiting, every drop makes a pass.
const FEW: usize = 32;

thread_local! {
    static IN_ACTION: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running a release, which can happen in the middle of any other call.
pub(crate) fn is_under_way() -> bool {
    IN_ACTION.get()
}

/// The timelines that a pass has found busy, each with an epoch that has not finished.
#[derive(Default)]
struct Busy(Vec<(u64, u64)>);

impl Busy {
    fn has_passed(&mut self, fence: &Fence) -> bool {
        let id = fence.timeline.id();
        if self.0.iter().any(|&(busy, epoch)| busy == id && epoch <= fence.epoch) {
            return false;
        }
        let passed = fence.has_passed();
        self.0.extend((!passed).then_some((id, fence.epoch)));
        passed
    }
}

struct Waiting {
    core: Option<Arc<Core>>,
    fences: Vec<Fence>,
    /// Whether the action may wait for the whole device, as freeing pinned memory does.
    may_block: bool,
    action: Box<dyn FnOnce() + Send>,
}

/// Runs `action` with the context bound, as soon as this or another thread may call the driver.
pub(crate) fn soon(core: &Arc<Core>, action: impl FnOnce() + Send + 'static) {
    start(Some(core), Vec::new(), false, action);
}

/// Like [`soon`], once `fences` have passed.
pub(crate) fn soon_after(
    core: &Arc<Core>,
    fences: Vec<Fence>,
    action: impl FnOnce() + Send + 'static,
) {
    start(Some(core), fences, false, action);
}

/// Runs `action` with the context bound, once `fences` have passed and no capture is under way.
pub(crate) fn after(core: &Arc<Core>, fences: Vec<Fence>, action: impl FnOnce() + Send + 'static) {
    start(Some(core), fences, true, action);
}

/// Like [`soon`], but first orders later work on `stream` after `fences`. If that fails, `action`
/// waits until the fences have passed.
pub(crate) fn behind(stream: Stream, fences: Vec<Fence>, action: impl FnOnce() + Send + 'static) {
    let core = Arc::clone(stream.context().core());
    soon(&core, move || {
        let own = stream.timeline();
        // SAFETY: `stream` keeps the timeline open, and `soon` has bound its context.
        let follow = |fence: &Fence| unsafe { own.follow(&fence.timeline, fence.epoch) };
        let mut others = fences.iter().filter(|fence| !fence.timeline.is(own));
        if others.all(|fence| own.is_usable_here() && follow(fence).is_ok()) {
            action();
        } else {
            after(own.core(), fences, action);
        }
    });
}

/// Like [`soon`], but binds no context. This is for destroying a context.
pub(crate) fn unbound(action: impl FnOnce() + Send + 'static) {
    start(None, Vec::new(), false, action);
}

fn start(
    core: Option<&Arc<Core>>,
    fences: Vec<Fence>,
    may_block: bool,
    action: impl FnOnce() + Send + 'static,
) {
    if driver::forked() {
        return std::mem::forget(action);
    }
    let waiting = Waiting { core: core.cloned(), fences, may_block, action: Box::new(action) };
    if !scope::may_run_user_code() {
        put_off([waiting]);
        DUE.store(true, Relaxed);
    } else if let Some(waiting) = waiting.attempt(&mut Busy::default()) {
        put_off([waiting]);
    }
}

fn put_off(items: impl IntoIterator<Item = Waiting>) {
    let mut waiting = lock(&WAITING);
    waiting.extend(items);
    ANY.store(!waiting.is_empty(), Relaxed);
}

impl Waiting {
    /// Runs the action, or returns it for later.
    fn attempt(mut self, busy: &mut Busy) -> Option<Self> {
        while self.fences.pop_if(|fence| busy.has_passed(fence)).is_some() {}
        if !self.fences.is_empty() {
            return Some(self);
        }
        let core = self.core.clone();
        let mut held = (None, None);
        if let Some(core) = &core {
            held =
                (core.bind().ok(), self.may_block.then(|| core.gate.exclude_captures()).flatten());
            if held.0.is_none() || held.1.is_some() != self.may_block {
                return Some(self);
            }
        }
        // The action may drop a user's value, in the course of some unrelated call or drop.
        let outer = IN_ACTION.replace(true);
        scope::contain_panic(self.action);
        IN_ACTION.set(outer);
        drop(held);
        None
    }
}

/// Runs every release that is ready, without waiting for the others.
pub(crate) fn collect() {
    collect_within(Duration::ZERO);
}

/// Like [`collect`], but if another thread is making a pass, waits for that pass and then makes its
/// own. The wait has a time limit, since the other pass may be running a user's drop which waits
/// for this thread.
pub(crate) fn collect_all() {
    collect_within(Duration::from_secs(1));
}

fn collect_within(patience: Duration) {
    /// This lock has no rank, because users' drops run under it. It is only ever taken with
    /// `try_lock`.
    static PASS: Mutex<()> = Mutex::new(());
    thread_local! {
        /// Keeps each release from starting another pass inside this one.
        static IN_PASS: Cell<bool> = const { Cell::new(false) };
    }
    if (patience.is_zero() && !ANY.load(Relaxed))
        || driver::forked()
        || !scope::may_run_user_code()
        || IN_PASS.get()
    {
        return;
    }
    let start = Instant::now();
    let _pass = loop {
        match PASS.try_lock() {
            Err(TryLockError::WouldBlock) if start.elapsed() < patience => std::thread::yield_now(),
            Err(TryLockError::WouldBlock) => return,
            held => break held,
        }
    };
    DUE.store(false, Relaxed);
    let all = std::mem::take(&mut *lock(&WAITING));
    let mut busy = Busy::default();
    IN_PASS.set(true);
    let still_waiting: Vec<_> = all.into_iter().filter_map(|one| one.attempt(&mut busy)).collect();
    IN_PASS.set(false);
    LEFT.store(still_waiting.len(), Relaxed);
    put_off(still_waiting);
}

/// The amortised form of [`collect`], so that a long run of drops or allocations does not take
/// quadratic time. With `n` releases waiting, where `n` is over [`FEW`], only about one call in `n`
/// makes a pass.
pub(crate) fn collect_in_turn() {
    static SKIPPED: AtomicUsize = AtomicUsize::new(0);
    let left = LEFT.load(Relaxed);
    if left <= FEW || SKIPPED.fetch_add(1, Relaxed) >= left {
        SKIPPED.store(0, Relaxed);
        collect();
    }
}

/// The cheap form of [`collect`], for the end of each submission.
#[inline]
pub(crate) fn collect_if_due() {
    if DUE.load(Relaxed) {
        collect();
    }
}
