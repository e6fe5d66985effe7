//! The address space that all devices share.
//!
//! Device addresses lie above any that the host can have, so the host cannot use one by accident.
//! They are never reused, and allocations have gaps between them, so a stale or stray pointer lands
//! in no allocation.

use super::Allocation;
use super::history::Release;
use crate::order::Tick;
use crate::{Report, ReportKind, lock};
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

const FIRST_DEVICE_ADDRESS: u64 = 1 << 58;
const GAP: u64 = 1 << 24;
/// How many freed allocations are remembered. A use of an older one is merely out of bounds.
const MAX_TOMBSTONES: usize = 1 << 14;

struct Tombstone {
    address: u64,
    size: usize,
    name: String,
    release: Release,
}

struct Space {
    live: BTreeMap<u64, Arc<Allocation>>,
    tombstones: VecDeque<Tombstone>,
}

static SPACE: Mutex<Space> =
    Mutex::new(Space { live: BTreeMap::new(), tombstones: VecDeque::new() });

/// Picks a device address. It is a multiple of 512, as on a GPU, and of nothing larger.
pub(super) fn reserve(size: usize) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(FIRST_DEVICE_ADDRESS + GAP);
    NEXT.fetch_add((size as u64).next_multiple_of(GAP) + GAP, Relaxed) + 512
}

pub(crate) fn is_device_address(address: u64) -> bool {
    address >= FIRST_DEVICE_ADDRESS
}

/// Makes an allocation reachable by its address, until it is released.
pub(crate) fn insert(allocation: &Arc<Allocation>) {
    lock(&SPACE).live.insert(allocation.address, allocation.clone());
}

pub(super) fn bury(allocation: &Allocation, release: Release) {
    let Allocation { address, size, .. } = *allocation;
    let mut space = lock(&SPACE);
    if space.live.remove(&address).is_some() {
        if space.tombstones.len() == MAX_TOMBSTONES {
            space.tombstones.pop_front();
        }
        space.tombstones.push_back(Tombstone {
            address,
            size,
            name: allocation.to_string(),
            release,
        });
    }
}

/// The last allocation that has any of the `len` bytes at `address`.
pub(crate) fn overlapping(address: u64, len: usize) -> Option<Arc<Allocation>> {
    let space = lock(&SPACE);
    let (_, last) = space.live.range(..address.saturating_add(len as u64)).next_back()?;
    (last.address + last.size as u64 > address).then(|| last.clone())
}

pub(crate) fn find(address: u64) -> Option<Arc<Allocation>> {
    overlapping(address, 1)
}

/// Says why work enqueued at `enqueued` cannot use the `len` bytes at `address`.
#[cold]
pub(crate) fn explain(verb: &str, address: u64, len: usize, enqueued: Tick) -> Report {
    let inside = find(address);
    let space = lock(&SPACE);
    let holds =
        |tombstone: &&Tombstone| address.wrapping_sub(tombstone.address) < tombstone.size as u64;
    if inside.is_none()
        && let Some(tombstone) = space.tombstones.iter().rev().find(holds)
    {
        return tombstone.release.report(&tombstone.name, enqueued);
    }
    let near = space.live.range(..address.saturating_add(GAP / 4)).next_back();
    let near = inside.as_ref().or(near.map(|(_, near)| near));
    let place = match near.filter(|near| address < near.address + near.size as u64 + GAP / 2) {
        Some(near) => format!("offset {} of {near}", address.wrapping_sub(near.address) as i64),
        None => format!("{address:#x}, which is in no allocation"),
    };
    Report::new(ReportKind::OutOfBounds, format_args!("{verb} {len} bytes at {place}"))
}

/// Whether a live or recently freed allocation starts at `address`.
pub(crate) fn was_allocated(address: u64) -> bool {
    let space = lock(&SPACE);
    space.live.contains_key(&address)
        || space.tombstones.iter().any(|tombstone| tombstone.address == address)
}
