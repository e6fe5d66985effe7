//! Telling whether some bytes have been written since a given moment.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, Weak};

use smallvec::SmallVec;

use super::{Access, lock};
use crate::driver;

/// Up to this many watches of a resource are searched one by one.
const FEW: usize = 16;

/// A flag that tells whether a range of bytes has been written since [`Access::watch`] made the
/// flag. Writes to other bytes of the same allocation do not raise it. `Access::watch` has an
/// example.
#[derive(Debug)]
pub struct Watch(Arc<AtomicBool>);

impl Watch {
    /// Whether a submission (captured or not) or a host guard has named one of the bytes as
    /// written. The GPU may not have made the write yet.
    #[inline]
    pub fn is_written(&self) -> bool {
        self.0.load(Acquire)
    }
}

impl<'a> Access<'a> {
    /// Makes a value that depends on the current contents of these bytes, such as a cached result.
    /// `make` gets a [`Watch`] on the bytes, to store in the value.
    ///
    /// ```
    /// # let gpu = cuda_safe::Stream::on_device(0)?;
    /// let (front, back) = gpu.zeros::<u32>(8)?.split_at(4)?;
    /// let watch = front.read().watch(|watch| watch);
    /// gpu.fill(&back, 1)?;
    /// assert!(!watch.is_written());
    /// gpu.fill(&front, 1)?;
    /// assert!(watch.is_written());
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    #[inline]
    pub fn watch<W: Any + Send + Sync>(self, make: impl FnOnce(Watch) -> W) -> Arc<W> {
        Arc::new_cyclic(|watcher: &Weak<W>| {
            make(Watch(match self.start < self.end && !driver::forked() {
                true => self.tracked.watches.add(self.start..self.end, Weak::<W>::clone(watcher)),
                false => Arc::default(),
            }))
        })
    }

    /// The live values of type `W`, made by [`watch`](Self::watch), that a write of these bytes
    /// would outdate. Values that an earlier write has outdated are left out.
    #[inline]
    pub fn watchers<W: Any + Send + Sync>(self) -> impl Iterator<Item = Arc<W>> + use<W> {
        let mut found = SmallVec::<[_; 4]>::new();
        self.tracked.watches.visit(self.start..self.end, |entry| {
            found.extend(entry.watcher.upgrade());
            entry.is_live()
        });
        found.into_iter().filter_map(|watcher| watcher.downcast().ok())
    }

    /// The same access, made conditional: if `watch` [is written](Watch::is_written), the
    /// submission returns an error and does nothing. No other thread can write these bytes between
    /// the check and the submitted work.
    #[inline]
    #[must_use]
    pub fn unless_written(self, watch: &'a Watch) -> Self {
        Self { unless_written: Some(watch), ..self }
    }
}

struct Entry {
    bytes: Range<usize>,
    is_written: Arc<AtomicBool>,
    watcher: Weak<dyn Any + Send + Sync>,
}

impl Entry {
    /// Whether the entry's `Watch` still exists.
    #[inline]
    fn is_live(&self) -> bool {
        Arc::strong_count(&self.is_written) > 1
    }
}

/// The watches of one resource whose bytes have not been written yet.
#[derive(Default)]
pub(super) struct Watches {
    /// Whether there are any entries. If not, a write skips the lock.
    any: AtomicBool,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    recent: SmallVec<[Entry; 2]>,
    /// Keyed by the logarithm of the range's length, then by its start, and then by the flag's
    /// address. Among ranges of similar length, those that overlap a given range start near it.
    /// This is an `Option` because dropping even an empty map would slow down freeing a buffer.
    older: Option<BTreeMap<(u32, usize, usize), Entry>>,
    /// When `older` has grown to this size, its dead entries are removed.
    prune_at: usize,
}

impl Watches {
    /// Returns the flag of a new watch.
    #[inline]
    fn add(&self, bytes: Range<usize>, watcher: Weak<dyn Any + Send + Sync>) -> Arc<AtomicBool> {
        let mut entries = lock(&self.entries);
        // A loop mostly drops one watch before it makes the next, which then needs no new flag.
        if let Some(dead) = entries.recent.last_mut().filter(|last| !last.is_live()) {
            (dead.bytes, dead.watcher) = (bytes, watcher);
            return Arc::clone(&dead.is_written);
        }
        if entries.recent.len() == entries.recent.capacity() {
            entries.make_room();
        }
        let is_written = Arc::<AtomicBool>::default();
        entries.recent.push(Entry { bytes, is_written: Arc::clone(&is_written), watcher });
        self.any.store(true, Relaxed);
        is_written
    }

    #[inline]
    pub(super) fn note_write(&self, bytes: Range<usize>) {
        if self.any.load(Relaxed) {
            self.visit(bytes, |entry| {
                entry.is_written.store(true, Release);
                false
            });
        }
    }

    /// Calls `keeps` with each entry that overlaps `bytes`, and removes the entry if it returns
    /// `false`.
    fn visit(&self, bytes: Range<usize>, mut keeps: impl FnMut(&Entry) -> bool) {
        if bytes.is_empty() || driver::forked() {
            return;
        }
        let mut stays = |entry: &Entry| {
            entry.bytes.end <= bytes.start || bytes.end <= entry.bytes.start || keeps(entry)
        };
        let Entries { recent, older, .. } = &mut *lock(&self.entries);
        recent.retain(|entry| stays(entry));
        let Some(older) = older else { return self.any.store(!recent.is_empty(), Relaxed) };
        let mut next_class = 0;
        while let Some((&(class, ..), _)) = older.range((next_class, 0, 0)..).next() {
            let earliest = bytes.start.saturating_sub(usize::MAX >> (usize::BITS - 1 - class));
            let near = older.range((class, earliest, 0)..(class, bytes.end, 0));
            let leaving: Vec<_> = near.filter(|pair| !stays(pair.1)).map(|pair| *pair.0).collect();
            leaving.iter().for_each(|key| drop(older.remove(key)));
            next_class = class + 1;
        }
        self.any.store(!(recent.is_empty() && older.is_empty()), Relaxed);
    }
}

impl Entries {
    fn make_room(&mut self) {
        self.recent.retain(|entry| entry.is_live());
        if self.recent.len() < FEW {
            return;
        }
        let older = self.older.get_or_insert_default();
        older.extend(self.recent.drain(..).map(|entry| {
            let flag = Arc::as_ptr(&entry.is_written) as usize;
            ((entry.bytes.len().ilog2(), entry.bytes.start, flag), entry)
        }));
        if older.len() >= self.prune_at {
            older.retain(|_, entry| entry.is_live());
            self.prune_at = 2 * older.len();
        }
    }
}
