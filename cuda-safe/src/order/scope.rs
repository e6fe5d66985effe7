//! What the current thread is in the middle of, and so what it may not do.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::locks::{self, Rank};
use crate::error::error;
use crate::graph::capture;
use crate::{Result, driver};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Free,
    /// The thread is inside a submission, and holds resources' locks.
    Submission,
    /// The thread belongs to the driver and is running a host callback, so it may not call CUDA.
    Callback,
}

thread_local! {
    static SCOPE: Cell<Scope> = const { Cell::new(Scope::Free) };
}

#[inline]
pub(crate) fn current() -> Scope {
    SCOPE.get()
}

/// Whether this thread may run a user's drop or hook, which can make any call of this library.
#[inline]
pub(crate) fn may_run_user_code() -> bool {
    current() == Scope::Free && !locks::holds_from(Rank::Caller)
}

/// Whether this thread may take the locks of records and timelines.
#[inline]
pub(crate) fn may_order_work() -> bool {
    current() == Scope::Free && !locks::holds_from(Rank::Record)
}

/// A guard that restores the previous scope when it is dropped.
pub(crate) struct Entered(Scope);

#[inline]
pub(crate) fn enter(scope: Scope) -> Entered {
    Entered(SCOPE.replace(scope))
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        SCOPE.set(self.0);
    }
}

/// Refuses `what` where taking a resource's lock could deadlock.
#[inline]
pub(crate) fn check_free(what: &str) -> Result<()> {
    match current() {
        Scope::Free => driver::api().map(drop),
        Scope::Submission => Err(error!(InvalidState, "{what} is not allowed inside a submission")),
        Scope::Callback => Err(error!(InvalidState, "{what} is not allowed in a host callback")),
    }
}

/// Refuses `what` where a graph could not replay it.
#[inline]
pub(crate) fn check_not_capturing(what: &str) -> Result<()> {
    if !capture::is_active() {
        return Ok(());
    }
    capture::check_not_abandoned()?;
    Err(error!(InvalidState, "{what} cannot be captured in a graph"))
}

/// Refuses `what` where this thread may not wait for the GPU.
#[inline]
pub(crate) fn check_may_wait(what: &str) -> Result<()> {
    check_free(what)?;
    check_not_capturing(what)
}

/// Runs a user's code, and stops any panic from unwinding into the caller.
pub(crate) fn contain_panic(work: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(work)) {
        // The payload's own drop may panic.
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}
