//! An argument's memory, from the call that lends it until it is returned to its library.
//!
//! DLPack only orders the consumer after the producer. A loan also orders the producer's later work
//! after ours, which may still be reading or writing the memory when the call returns.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use cuda_safe::{Graph, Result, Stream};
use pyo3::Python;

use super::release::{self, Held};
use super::streams::{SideStream, Streams, order};
use crate::eval::write::announce;
use crate::exchange::overdue;
use crate::graph::View;

/// When this many bytes are waiting to be returned, the next call waits for the GPU. A loop over
/// temporaries would otherwise run ahead of the GPU, and keep them all alive.
const MAX_BACKLOG: usize = 1 << 30;
/// Smaller arrays are not counted, since the depth of a stream's queue limits how many can be
/// waiting.
const COUNTED_FROM: usize = 1 << 18;

/// The counted arrays that only the GPU still uses. Maps each address to its number of loans and
/// its size in bytes.
static BACKLOG: Mutex<BTreeMap<u64, (usize, usize)>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// This thread's arguments since its last result.
    static RECENT: RefCell<Vec<Recent>> = const { RefCell::new(Vec::new()) };
}

/// When a library may reuse memory that we have returned to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reuse {
    /// In the order of its stream, so the memory can go back before our work has run.
    InOrder,
    /// Immediately, as far as we know.
    AtOnce,
}

pub(super) struct Memory {
    pub(super) first: u64,
    pub(super) bytes: usize,
    #[expect(dead_code, reason = "held for its drop")]
    pub(super) owner: Held,
}

/// Borrowed memory. When the loan is dropped, the stream `work` must already be ordered after every
/// use of the memory.
pub(super) struct Loan {
    streams: Streams,
    caller: Arc<Caller>,
    reuse: Reuse,
    /// `None` once the memory has been returned.
    memory: Option<Memory>,
}

#[derive(Clone)]
pub(super) struct Caller {
    work: Stream,
    /// `None` for a default stream, which follows `work` by itself.
    side: Option<Stream>,
}

impl Caller {
    /// Orders our work after that of `side`.
    pub(super) fn follow(work: &Stream, side: Option<SideStream>) -> Result<Arc<Self>> {
        let side = side.map(|side| side.borrow(work.context()));
        side.as_ref().map_or(Ok(()), |side| order(side, work))?;
        Ok(Arc::new(Self { work: work.clone(), side }))
    }

    fn follow_our_work(&self) -> Result<()> {
        self.side.as_ref().map_or(Ok(()), |side| order(&self.work, side))
    }
}

impl Loan {
    pub(super) fn new(
        streams: &Streams,
        caller: &Arc<Caller>,
        memory: Memory,
        reuse: Reuse,
    ) -> Self {
        Self { streams: streams.clone(), caller: Arc::clone(caller), reuse, memory: Some(memory) }
    }

    /// Returns the memory to its library. The caller's stream must already be ordered after our
    /// work. If this fails, the memory may still be in use, and so is leaked.
    fn give_back(&self, memory: ManuallyDrop<Memory>) -> Result<()> {
        if self.reuse == Reuse::InOrder {
            drop(ManuallyDrop::into_inner(memory));
            return Ok(());
        }
        let Streams { work, notices } = &self.streams;
        order(work, notices)?;
        let counted = (memory.bytes >= COUNTED_FROM).then(|| Counted::new(&memory));
        let finished = move |_| drop((counted, ManuallyDrop::into_inner(memory)));
        Graph::outside_capture(|| notices.then(finished))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(memory) = self.memory.take() else { return };
        match self.caller.follow_our_work() {
            Ok(()) => drop(self.give_back(ManuallyDrop::new(memory))),
            Err(error) => {
                // Use a new `Arc`, so that the weak reference in `RECENT` expires, and a later
                // result does not fail because of this caller.
                let caller = Arc::new(Caller::clone(&self.caller));
                overdue::keep(Self::new(&self.streams, &caller, memory, self.reuse), &error);
            }
        }
    }
}

/// A weak reference to an argument.
struct Recent {
    caller: Weak<Caller>,
    view: Box<dyn Fn() -> Option<View>>,
}

impl Recent {
    fn order_caller(&self) -> Result<()> {
        let Some(caller) = self.caller.upgrade() else { return Ok(()) };
        let work = &caller.work;
        if let Some(view) = (self.view)().filter(|view| !view.storage.span.is_private_to(work)) {
            // The caller may write the array next, so order it as a write would be: after the
            // function's work on other streams too.
            Graph::outside_capture(|| {
                let _claim = announce(work, &view)?;
                work.submit(&[view.write()], |_| Ok(()))
            })?;
        }
        caller.follow_our_work()
    }
}

/// Notes an argument for [`order_recent_callers`].
pub(super) fn remember(caller: &Arc<Caller>, view: &View) {
    let (storage, layout, dtype) = (Arc::downgrade(&view.storage), view.layout.clone(), view.dtype);
    // The owner may write the memory even if our view is read-only.
    let whole = move |storage| View { storage, layout: layout.clone(), dtype, writable: true };
    let view = Box::new(move || storage.upgrade().map(&whole));
    RECENT.with_borrow_mut(|recent| {
        if recent.len() == recent.capacity() {
            recent.retain(|earlier| earlier.caller.strong_count() > 0);
            // Double the capacity, so that a long list is not scanned again for each argument.
            recent.reserve(recent.len());
        }
        recent.push(Recent { caller: Arc::downgrade(caller), view });
    });
}

/// Orders the callers' streams after our work. This covers the loans that a call's result keeps
/// alive beyond the call.
pub(super) fn order_recent_callers() -> Result<()> {
    RECENT.take().iter().try_for_each(Recent::order_caller)
}

/// Waits for the GPU if too much memory is waiting to be returned. The array at `lent_again` is not
/// counted, since it stays in use anyway.
pub(super) fn limit_backlog(py: Python<'_>, streams: &Streams, lent_again: u64) -> Result<()> {
    let others =
        |(&first, &(_, bytes)): (&u64, &(usize, usize))| (first != lent_again).then_some(bytes);
    if backlog().iter().filter_map(others).fold(0, usize::saturating_add) >= MAX_BACKLOG {
        py.detach(|| streams.notices.synchronize())?;
        release::drain(py);
    }
    Ok(())
}

fn backlog() -> MutexGuard<'static, BTreeMap<u64, (usize, usize)>> {
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One loan's share in [`BACKLOG`].
struct Counted(u64);

impl Counted {
    fn new(memory: &Memory) -> Self {
        let mut backlog = backlog();
        let (loans, bytes) = backlog.entry(memory.first).or_default();
        (*loans, *bytes) = (*loans + 1, memory.bytes.max(*bytes));
        Self(memory.first)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let mut backlog = backlog();
        match backlog.get_mut(&self.0) {
            Some((loans @ 2.., _)) => *loans -= 1,
            _ => drop(backlog.remove(&self.0)),
        }
    }
}
