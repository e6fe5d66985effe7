//! Memory that could not be returned to its owner when it was dropped. That happens, for example,
//! while another library is capturing the stream that must be ordered first. There is no
//! notification when a capture ends, so each later import, export or result tries again.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cuda_safe::Error;

/// Nothing is dropped under this lock.
fn overdue() -> MutexGuard<'static, Vec<Box<dyn Send>>> {
    static OVERDUE: Mutex<Vec<Box<dyn Send>>> = Mutex::new(Vec::new());
    OVERDUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a loan whose return has failed with `error`. Dropping the loan makes the next attempt, and
/// calls this function again if that fails.
pub(super) fn keep(loan: impl Send + 'static, error: &Error) {
    match error.is_sticky() {
        // After a sticky error the context is lost, and no attempt can succeed.
        true => std::mem::forget(loan),
        false => overdue().push(Box::new(loan)),
    }
}

pub(super) fn retry() {
    let loans = std::mem::take(&mut *overdue());
    drop(loans);
}
