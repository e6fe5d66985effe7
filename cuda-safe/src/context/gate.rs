//! Keeps graph captures apart from calls that wait for the whole device, which would end them.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::Result;
use crate::error::ensure;
use crate::handle::lock;

thread_local! {
    /// How many of this thread's passes keep captures out. Users' drops and hooks run under them.
    static EXCLUDING: Cell<usize> = const { Cell::new(0) };
}

/// Counts captures when positive, and device-wide waits when negative.
#[derive(Default)]
pub(crate) struct Gate {
    inside: Mutex<isize>,
    emptied: Condvar,
}

pub(crate) struct Pass<'a> {
    gate: &'a Gate,
    side: isize,
    on_this_thread: PhantomData<*const ()>,
}

impl Gate {
    /// Waits for the device-wide waits under way, and keeps new ones out.
    pub(crate) fn enter_capture(&self) -> Result<Pass<'_>> {
        ensure!(
            EXCLUDING.get() == 0,
            InvalidState,
            "a capture cannot start in a drop or a hook that this library is running"
        );
        let inside = self.emptied.wait_while(lock(&self.inside), |inside| *inside < 0);
        *inside.unwrap_or_else(PoisonError::into_inner) += 1;
        Ok(Pass { gate: self, side: 1, on_this_thread: PhantomData })
    }

    /// Keeps captures from starting, unless one is under way.
    pub(crate) fn exclude_captures(&self) -> Option<Pass<'_>> {
        let mut inside = lock(&self.inside);
        (*inside <= 0).then(|| {
            *inside -= 1;
            EXCLUDING.set(EXCLUDING.get() + 1);
            Pass { gate: self, side: -1, on_this_thread: PhantomData }
        })
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        EXCLUDING.set(EXCLUDING.get() - usize::from(self.side < 0));
        let mut inside = lock(&self.gate.inside);
        *inside -= self.side;
        if *inside == 0 {
            self.gate.emptied.notify_all();
        }
    }
}
