//! Finding storages that cover the same bytes, which happens when another library lends the same
//! memory twice.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use cuda_safe::Access;

use super::View;
use super::storage::Storage;

/// The logarithm of the memory's length, its first address, and the address of the `Storage`
/// itself. Among ranges of similar length, those that overlap a given range start near it.
type Key = (u32, u64, usize);
/// The shared storages, each with the address just past its end.
type Shared = BTreeMap<Key, (u64, Weak<Storage>)>;

/// Locks the table. No storage may be dropped under this lock, since dropping one takes it again.
fn shared() -> MutexGuard<'static, Shared> {
    static SHARED: Mutex<Shared> = Mutex::new(BTreeMap::new());
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A storage's place among those that are shared with another library.
pub(super) struct Listing(Key);

impl Drop for Listing {
    fn drop(&mut self) {
        shared().remove(&self.0);
    }
}

impl View {
    /// Records that another library has this view's memory, and may lend it to us again.
    pub(crate) fn mark_as_shared(&self) {
        let storage = &self.storage;
        let (start, len) = (storage.span.as_raw(), storage.span.len() as u64);
        if let Some(class) = len.checked_ilog2() {
            storage.listing.get_or_init(|| {
                let key = (class, start, Arc::as_ptr(storage) as usize);
                shared().insert(key, (start + len, Arc::downgrade(storage)));
                Listing(key)
            });
        }
    }

    /// For each other storage that overlaps this view's bounds, calls `visit` with a read of the
    /// overlap through that storage.
    #[inline]
    pub(crate) fn visit_aliases(&self, mut visit: impl FnMut(Access<'_>)) {
        if self.storage.listing.get().is_none() {
            return;
        }
        let (base, bounds) = (self.storage.span.as_raw(), self.bounds());
        let own = base + bounds.start as u64..base + bounds.end as u64;
        for other in covering(&own).iter().filter(|other| !Arc::ptr_eq(other, &self.storage)) {
            let (start, len) = (other.span.as_raw(), other.span.len());
            let offset = |address: u64| (address.saturating_sub(start) as usize).min(len);
            visit(other.read(offset(own.start)..offset(own.end)));
        }
    }
}

fn covering(addresses: &Range<u64>) -> Vec<Arc<Storage>> {
    let (shared, mut found, mut next_class) = (shared(), Vec::new(), 0);
    while let Some((&(class, ..), _)) = shared.range((next_class, 0, 0)..).next() {
        let earliest = addresses.start.saturating_sub(u64::MAX >> (u64::BITS - 1 - class));
        let near = shared.range((class, earliest, 0)..(class, addresses.end, 0));
        let overlapping = near.filter(|(_, (end, _))| *end > addresses.start);
        found.extend(overlapping.filter_map(|(_, (_, storage))| storage.upgrade()));
        next_class = class + 1;
    }
    found
}
