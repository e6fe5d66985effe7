//! Keeps graph captures apart from calls that wait for the whole device, since such a wait
//! invalidates any capture in progress.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::{Arc, Condvar, Mutex};

use super::Core;
use crate::Result;
use crate::error::ensure;
use crate::order::{Rank, lock, locks};

thread_local! {
    /// How many [`Pass`]es this thread holds. A user's drop or hook can run under one.
    static EXCLUDING: Cell<usize> = const { Cell::new(0) };
}

/// A lock with two shared modes: any number of captures, or any number of device-wide waits.
/// `inside` counts captures when it is positive, and waits when it is negative.
#[derive(Default)]
pub(crate) struct Gate {
    inside: Mutex<isize>,
    emptied: Condvar,
}

/// Permission to wait for the whole device. No capture can start while a pass lives.
pub(crate) struct Pass<'a> {
    gate: &'a Gate,
    on_this_thread: PhantomData<*const ()>,
}

/// Permission to capture. No device-wide wait can start while this guard lives.
pub(crate) struct Capturing(Arc<Core>);

impl Capturing {
    /// Blocks until the device-wide waits in progress have returned.
    pub(crate) fn enter(core: &Arc<Core>) -> Result<Self> {
        ensure!(
            EXCLUDING.get() == 0,
            InvalidState,
            "a capture cannot start in a drop or a hook that this library is running"
        );
        // This call may wait for another thread's drop, and that drop may need the `Lock`.
        ensure!(
            !locks::holds_from(Rank::Caller),
            InvalidState,
            "a capture cannot start under a `Lock`"
        );
        *lock(&core.gate.inside).wait_while(&core.gate.emptied, |inside| *inside < 0) += 1;
        Ok(Self(Arc::clone(core)))
    }
}

impl Drop for Capturing {
    fn drop(&mut self) {
        *lock(&self.0.gate.inside) -= 1;
    }
}

impl Gate {
    /// Keeps captures from starting. Returns `None` if a capture is already in progress.
    pub(crate) fn exclude_captures(&self) -> Option<Pass<'_>> {
        let mut inside = lock(&self.inside);
        (*inside <= 0).then(|| {
            *inside -= 1;
            EXCLUDING.set(EXCLUDING.get() + 1);
            Pass { gate: self, on_this_thread: PhantomData }
        })
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        EXCLUDING.set(EXCLUDING.get() - 1);
        let mut inside = lock(&self.gate.inside);
        *inside += 1;
        if *inside == 0 {
            self.gate.emptied.notify_all();
        }
    }
}
