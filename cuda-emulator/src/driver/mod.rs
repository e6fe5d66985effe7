//! The driver's state, behind one lock. Work runs with the lock released.

mod blocks;
mod capture;
mod failure;
mod graph;
mod graph_memory;
mod handle;
mod objects;
mod queue;
mod streams;
pub(crate) mod thread;
mod virtual_memory;
mod work;

pub(crate) use blocks::{Block, Origin, Pool};
pub(crate) use capture::Capture;
pub(crate) use failure::{Failure, Outcome, code, ensure};
pub(crate) use graph::{Action, Executable, Graph};
pub(crate) use handle::{Handle, Table};
pub(crate) use objects::*;
pub(crate) use virtual_memory::{PAGE, Physical};
pub(crate) use work::{Callback, Region, Work};

use crate::config;
use graph_memory::GraphMemory;
use queue::Queues;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub(crate) struct Driver {
    pub(crate) is_initialised: bool,
    pub(crate) devices: Vec<Device>,
    pub(crate) contexts: Table<Context>,
    pub(crate) streams: Table<Stream>,
    pub(crate) events: Table<Event>,
    pub(crate) modules: Table<Module>,
    pub(crate) functions: Table<Function>,
    pub(crate) linkers: Table<Linker>,
    pub(crate) cublas: Table<Cublas>,
    pub(crate) pools: Table<Pool>,
    pub(crate) captures: Table<Capture>,
    pub(crate) graphs: Table<Graph>,
    pub(crate) executables: Table<Executable>,
    /// Every live object that has an address, keyed by that address.
    pub(crate) blocks: BTreeMap<u64, Block>,
    physical: Table<Physical>,
    mappings: virtual_memory::Mappings,
    graph_memory: BTreeMap<u64, GraphMemory>,
    queues: Queues,
}

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| {
    let devices = (0..config::current().devices).map(|_| Device::default()).collect();
    Mutex::new(Driver { devices, ..Driver::default() })
});

/// The driver, locked. Unlike a plain guard, this can release the lock for a while.
pub(crate) struct Locked(Option<MutexGuard<'static, Driver>>);

pub(crate) fn lock() -> Locked {
    Locked(Some(crate::lock(&DRIVER)))
}

impl Locked {
    /// Runs `f` with the lock released. Anything may have changed when it returns.
    pub(crate) fn unlocked<T>(&mut self, f: impl FnOnce() -> T) -> T {
        self.0 = None;
        let result = f();
        *self = lock();
        result
    }

    fn sleep(&mut self, signal: &Condvar) {
        self.0 =
            self.0.take().map(|guard| signal.wait(guard).unwrap_or_else(PoisonError::into_inner));
    }
}

impl Deref for Locked {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.0.as_ref().expect("the lock is held outside `unlocked`")
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Driver {
        self.0.as_mut().expect("the lock is held outside `unlocked`")
    }
}
