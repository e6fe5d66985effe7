//! Ordering the spans that cover the same addresses, as memory that is borrowed twice does.
//!
//! Each borrowed span has a record of its own, which tells when its owner can have it back. Its
//! addresses also lie in *zones*, which do not overlap, and a submission names the zones' records too.
//! So two spans meet in the record of a zone that both cover. Our own memory, while other code
//! has it, has a second set of zones, with the record of its allocation.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use bytemuck::Pod;
use smallvec::SmallVec;

use super::{Access, Owner, Reach, Touch, Tracked, lock};
use crate::context::Core;
use crate::{Span, driver};

/// By a zone's last address plus one, its first address and the zone. None is dropped under this lock.
type Map = Mutex<BTreeMap<u64, (u64, Weak<Zone>)>>;

static BORROWED: Map = Mutex::new(BTreeMap::new());
/// These are apart, since memory may be lent at addresses that an older borrow still covers.
static LENT: Map = Mutex::new(BTreeMap::new());

/// In the order of their addresses.
type Zones = SmallVec<[Arc<Zone>; 1]>;

struct Zone {
    map: &'static Map,
    addresses: Range<u64>,
    tracked: Arc<Tracked>,
    /// The address from which `tracked` counts bytes.
    origin: u64,
}

impl Drop for Zone {
    fn drop(&mut self) {
        if driver::forked() {
            return;
        }
        let (mut all, key) = (lock(self.map), self.addresses.end);
        // Another thread may have put a new zone in its place.
        if all.get(&key).is_some_and(|(_, zone)| std::ptr::eq(zone.as_ptr(), self)) {
            all.remove(&key);
        }
    }
}

/// The zones of `addresses`. `new` may make one for each gap between those that exist.
fn cover(map: &Map, addresses: Range<u64>, new: impl Fn(Range<u64>) -> Option<Zone>) -> Zones {
    let mut zones = Zones::new();
    if driver::forked() {
        return zones;
    }
    let (mut all, mut at) = (lock(map), addresses.start);
    while at < addresses.end {
        let zone = match all.range(at + 1..).next() {
            Some((&key, (start, known))) if *start <= at => {
                let Some(zone) = known.upgrade() else {
                    all.remove(&key);
                    continue;
                };
                zone
            }
            next => {
                let end = next.map_or(u64::MAX, |(_, (start, _))| *start).min(addresses.end);
                let Some(zone) = new(at..end).map(Arc::new) else {
                    at = end;
                    continue;
                };
                all.insert(end, (at, Arc::downgrade(&zone)));
                zone
            }
        };
        at = zone.addresses.end;
        zones.push(zone);
    }
    zones
}

/// Where a borrowed span lies.
pub(super) struct Place {
    address: u64,
    /// Its borrowed zones, and the lent ones that it overlaps.
    zones: [Zones; 2],
}

impl Place {
    pub(super) fn new(core: &Arc<Core>, address: u64, bytes: usize) -> Self {
        let addresses = address..address + bytes as u64;
        let borrowed = cover(&BORROWED, addresses.clone(), |addresses| {
            let (origin, extent) = (addresses.start, (addresses.end - addresses.start) as usize);
            let tracked = Tracked::new(core, Reach::Peers, Owner::Nothing, extent);
            Some(Zone { map: &BORROWED, addresses, tracked, origin })
        });
        Self { address, zones: [borrowed, cover(&LENT, addresses, |_| None)] }
    }

    /// What `access` to the span does to each zone. These only order work, and raise no watch.
    fn accesses(&self, access: Touch) -> impl Iterator<Item = Access<'_>> {
        let [start, end] = [access.start, access.end].map(|offset| self.address + offset as u64);
        let touched = self.zones.iter().flat_map(move |zones| {
            let first = zones.partition_point(|zone| zone.addresses.end <= start);
            zones[first..].iter().take_while(move |zone| zone.addresses.start < end)
        });
        touched.map(move |zone| {
            let Zone { addresses, tracked, origin, .. } = &**zone;
            let [start, end] = [start.max(addresses.start), end.min(addresses.end)]
                .map(|address| (address - origin) as usize);
            Touch { start, end, changes_nothing: true, ..access }.of(tracked)
        })
    }
}

/// Calls `submit` with `accesses`, and with what those to borrowed spans do to their zones.
#[inline]
pub(super) fn with_zones<R>(accesses: &[Access<'_>], submit: impl FnOnce(&[Access<'_>]) -> R) -> R {
    if accesses.iter().all(|access| access.tracked.place.is_none()) {
        return submit(accesses);
    }
    let mut all = SmallVec::<[Access<'_>; 8]>::from_slice(accesses);
    for access in accesses {
        if let Some(place) = &access.tracked.place {
            all.extend(place.accesses(access.touch()));
        }
    }
    submit(&all)
}

/// Says that other code has a span's memory, and may lend it back. See [`Span::lend`].
#[must_use = "the memory counts as lent only while this lives"]
pub struct Lending(Zones);

impl fmt::Debug for Lending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lending").field("zones", &self.0.len()).finish()
    }
}

impl<T: Pod> Span<T> {
    /// Call this before you give other code the [address](Self::as_raw), if that code may lend the
    /// memory back. A span that is [borrowed](Self::borrow_raw) over these elements while the result
    /// lives is ordered against this span, as a slice of it would be.
    pub fn lend(&self) -> Lending {
        let (tracked, address) = (self.tracked(), self.as_raw());
        if tracked.place.is_some() {
            return Lending(Zones::new());
        }
        let origin = address - self.read().start as u64;
        let new =
            |addresses| Some(Zone { map: &LENT, addresses, tracked: Arc::clone(tracked), origin });
        Lending(cover(&LENT, address..address + self.byte_len() as u64, new))
    }
}
