//! Memory that could not go back to its owner when it was dropped, as while another library captures
//! the stream that must be ordered first. Nothing tells when a capture ends, so each later import,
//! export or result tries again.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cuda_safe::Error;

/// Nothing is dropped under this lock.
fn overdue() -> MutexGuard<'static, Vec<Box<dyn Send>>> {
    static OVERDUE: Mutex<Vec<Box<dyn Send>>> = Mutex::new(Vec::new());
    OVERDUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a loan whose return has failed with `error`. The loan's drop is the next attempt, and calls
/// this again if it fails.
pub(super) fn keep(loan: impl Send + 'static, error: &Error) {
    match error.is_sticky() {
        // No attempt can succeed in a context that is lost.
        true => std::mem::forget(loan),
        false => overdue().push(Box::new(loan)),
    }
}

pub(super) fn retry() {
    let loans = std::mem::take(&mut *overdue());
    drop(loans);
}
