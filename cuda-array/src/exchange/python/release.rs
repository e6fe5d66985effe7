//! Releasing Python objects from any thread, without ever waiting for the interpreter's lock (GIL).
//!
//! An array's last drop may happen on a thread that the GIL's holder is waiting for, in a driver
//! callback, or after the interpreter has exited. Nor can PyO3 tell whether the GIL is held, since
//! PyTorch releases it around a tensor's deleter. So a drop only queues the object. The next
//! argument or result empties the queue, or else the interpreter does, between two instructions of
//! its main thread.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use pyo3::ffi;
use pyo3::prelude::*;

type Object = Box<dyn Send + Sync>;

/// No Python code is called under this lock.
static QUEUE: Mutex<Queue> = Mutex::new(Queue { objects: Vec::new(), is_scheduled: false });
/// Whether pending calls may be scheduled: from when our exit hook is registered until it runs.
/// Since Python 3.13, a thread that schedules a call may release the GIL and wait to get it back.
/// So nobody may wait for this lock while holding the GIL.
static MAY_SCHEDULE: RwLock<bool> = RwLock::new(false);

struct Queue {
    objects: Vec<Object>,
    is_scheduled: bool,
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A value whose own drop needs the interpreter: a reference, or a tensor with Python's deleter.
pub(super) struct Held(Option<Object>);

impl Held {
    pub(super) fn new(value: impl Send + Sync + 'static) -> Self {
        Self(Some(Box::new(value)))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let was_scheduled = {
            let mut queue = queue();
            queue.objects.extend(self.0.take());
            std::mem::replace(&mut queue.is_scheduled, true)
        };
        if !was_scheduled && !schedule() {
            queue().is_scheduled = false;
        }
    }
}

/// Asks the interpreter to empty the queue, and tells whether it will.
fn schedule() -> bool {
    // SAFETY: both calls are allowed on any thread. The interpreter is not torn down until
    // `stop_scheduling` has locked `MAY_SCHEDULE` for writing, and it cannot do so while the read
    // guard here is held.
    MAY_SCHEDULE.try_read().is_ok_and(|may| unsafe {
        *may && ffi::Py_IsInitialized() != 0
            && ffi::Py_AddPendingCall(Some(drain_when_called), std::ptr::null_mut()) == 0
    })
}

fn allow_scheduling(py: Python<'_>, may: bool) {
    py.detach(|| *MAY_SCHEDULE.write().unwrap_or_else(PoisonError::into_inner) = may);
}

/// Drops what has been queued.
pub(super) fn drain(py: Python<'_>) {
    static KNOWS_OF_EXIT: AtomicBool = AtomicBool::new(false);
    if !KNOWS_OF_EXIT.load(Relaxed) && !KNOWS_OF_EXIT.swap(true, Relaxed) {
        // If the hook cannot be registered, queued objects just wait for the next call.
        allow_scheduling(py, register_exit_hook(py).is_ok());
    }
    // Repeat, since dropping an object may drop one of our results, which may queue another object.
    loop {
        let objects = std::mem::take(&mut queue().objects);
        if objects.is_empty() {
            return;
        }
    }
}

extern "C" fn drain_when_called(_: *mut c_void) -> c_int {
    queue().is_scheduled = false;
    Python::try_attach(drain);
    0
}

fn register_exit_hook(py: Python<'_>) -> PyResult<()> {
    py.import("atexit")?
        .call_method1("register", (wrap_pyfunction!(stop_scheduling, py)?,))
        .map(drop)
}

/// The exit hook. Objects that are dropped after this are never released.
#[pyfunction]
fn stop_scheduling(py: Python<'_>) {
    allow_scheduling(py, false);
    drain(py);
}
