//! The order in which locks are taken, which debug builds check.
//!
//! Each thread counts the locks of this crate that it holds. While it holds any, it runs no user
//! code: drops are deferred, and hooks are skipped. The one exception is the closure of a
//! submission. Inside that closure, any call that needs a lock of an earlier rank returns an error.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, LockResult, Mutex, MutexGuard, PoisonError};

use super::{release, scope};
use crate::Result;

/// A thread may take a lock only if all the locks that it holds come earlier in this table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(dead_code, reason = "some belong to features")]
pub(crate) enum Rank {
    /// A [`Lock`] of another crate. That crate is responsible for the order among its own locks.
    Caller,
    /// Exclusive use of an NCCL communicator, a cuRAND generator or the FFT planner. This lock is
    /// held across submissions and waits.
    Turn,
    /// A graph's plan for its replays.
    Replay,
    /// Scratch memory that graphs share. Several are taken in the order of their addresses.
    Scratch,
    /// A pinned chunk that a copy from or to a slice goes through.
    Staging,
    /// A resource's record. Several are taken in the order of their addresses.
    Record,
    /// A timeline's marks.
    Timeline,
    /// The right to enqueue on one stream.
    Enqueuing,
    /// The runs of a routine on one stream.
    Series,
    /// The state of a handle of one of NVIDIA's libraries.
    Vendor,
    /// The right to compile one source.
    Compiling,
    /// The list of primary contexts.
    Primaries,
    /// The list of all contexts.
    Contexts,
    /// Any other lock. Nothing is locked under it.
    Leaf,
}

const RANKS: usize = Rank::Leaf as usize + 1;

thread_local! {
    /// How many locks of each rank this thread holds.
    static HELD: [Cell<u32>; RANKS] = const { [const { Cell::new(0) }; RANKS] };
}

/// Whether this thread holds a lock of `rank` or a later one.
#[inline]
pub(crate) fn holds_from(rank: Rank) -> bool {
    HELD.with(|held| held[rank as usize..].iter().fold(0, |any, count| any | count.get()) != 0)
}

/// Counts as one lock that this thread holds.
pub(crate) struct Holding(Rank, PhantomData<*const ()>);

impl Holding {
    #[inline]
    #[track_caller]
    pub(crate) fn new(rank: Rank) -> Self {
        HELD.with(|held| {
            let nests = matches!(rank, Rank::Caller | Rank::Scratch | Rank::Record);
            let later = &held[rank as usize + usize::from(nests)..];
            debug_assert!(
                later.iter().all(|count| count.get() == 0),
                "a lock of rank {rank:?} is taken out of order; the counts by rank are {:?}",
                held.each_ref().map(Cell::get)
            );
            held[rank as usize].update(|count| count + 1);
        });
        Self(rank, PhantomData)
    }
}

impl Drop for Holding {
    #[inline]
    fn drop(&mut self) {
        HELD.with(|held| held[self.0 as usize].update(|count| count - 1));
        // Locks of these ranks are held across whole calls, which may have deferred some drops.
        if self.0 < Rank::Record {
            release::collect_if_due();
        }
    }
}

/// A lock guard from the standard library, with its rank.
pub(crate) struct Ranked<G> {
    // Dropped first, so that the lock is free when the deferred drops run.
    guard: G,
    holding: Holding,
}

pub(crate) type Guard<'a, T> = Ranked<MutexGuard<'a, T>>;

impl<G> Ranked<G> {
    /// Takes a lock and ignores poisoning: the data under these locks is consistent at every point
    /// that can panic.
    #[inline]
    #[track_caller]
    pub(crate) fn take(rank: Rank, lock: impl FnOnce() -> LockResult<G>) -> Self {
        let holding = Holding::new(rank);
        Self { guard: lock().unwrap_or_else(PoisonError::into_inner), holding }
    }
}

impl<T> Guard<'_, T> {
    pub(crate) fn wait_while(self, signal: &Condvar, waits: impl FnMut(&mut T) -> bool) -> Self {
        let guard = signal.wait_while(self.guard, waits).unwrap_or_else(PoisonError::into_inner);
        Self { guard, holding: self.holding }
    }
}

impl<G: Deref> Deref for Ranked<G> {
    type Target = G::Target;

    #[inline]
    fn deref(&self) -> &G::Target {
        &self.guard
    }
}

impl<G: DerefMut> DerefMut for Ranked<G> {
    #[inline]
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.guard
    }
}

/// Locks a mutex under which nothing else is locked.
#[inline]
#[track_caller]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> Guard<'_, T> {
    lock_as(Rank::Leaf, mutex)
}

#[inline]
#[track_caller]
pub(crate) fn lock_as<T>(rank: Rank, mutex: &Mutex<T>) -> Guard<'_, T> {
    Ranked::take(rank, || mutex.lock())
}

/// A mutex that is safe to hold across calls of this library.
///
/// A call of this library may drop the value of some [`Resource`](crate::Resource), or run a hook
/// of [`Pool::on_trim`](crate::Pool::on_trim). If that drop or hook locks an ordinary mutex which
/// the caller holds, the thread deadlocks. While a thread holds a `Lock`, such drops are deferred,
/// an allocation that fails runs no hook, and starting a capture is an error.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let buffers = cuda_safe::Lock::new(Vec::new());
/// buffers.lock()?.push(gpu.zeros::<f32>(100)?);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    /// An unlocked `value`.
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Takes the lock, waiting until no other thread holds it. A panic does not poison the lock.
    ///
    /// # Errors
    /// Inside a submission or a host callback, since the lock's holder may be waiting for either.
    #[inline]
    pub fn lock(&self) -> Result<LockGuard<'_, T>> {
        scope::check_free("taking a `Lock`")?;
        Ok(LockGuard(lock_as(Rank::Caller, &self.0)))
    }
}

/// Access to the value in a [`Lock`]. Dropping the guard releases the lock.
#[must_use = "the lock is free again at once"]
pub struct LockGuard<'a, T>(Guard<'a, T>);

impl<T> Deref for LockGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for LockGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: fmt::Debug> fmt::Debug for LockGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg_attr(not(debug_assertions), ignore = "only debug builds check the order")]
    fn locks_are_taken_in_the_order_of_the_table() {
        let takes = |ranks: [Rank; 2]| std::panic::catch_unwind(|| drop(ranks.map(Holding::new)));
        assert!(takes([Rank::Record, Rank::Enqueuing]).is_ok());
        assert!(takes([Rank::Record, Rank::Record]).is_ok());
        assert!(takes([Rank::Enqueuing, Rank::Record]).is_err());
        assert!(takes([Rank::Leaf, Rank::Leaf]).is_err());
        assert!(!holds_from(Rank::Caller));
    }
}
