//! Handles are numbers that are never used twice, so a stale one is always recognised.

use super::{Failure, Outcome, code};
use crate::{Report, ReportKind};
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A driver object. It has the layout of the C handle, which is a pointer.
#[repr(transparent)]
pub(crate) struct Handle<T>(pub(crate) usize, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    pub(crate) const NULL: Self = Self(0, PhantomData);

    pub(crate) fn from_raw<U>(raw: *mut U) -> Self {
        Self(raw.addr(), PhantomData)
    }

    pub(crate) fn fresh() -> Self {
        Self(NEXT.fetch_add(STEP, Relaxed), PhantomData)
    }
}

const FIRST: usize = 0x1000;
const STEP: usize = 0x10;
static NEXT: AtomicUsize = AtomicUsize::new(FIRST);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// The live objects of one kind.
pub(crate) struct Table<T>(BTreeMap<usize, T>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

/// The failure for a handle that is not live. The real driver would follow a stale handle into
/// freed memory, so using one is reported.
fn missing<T>(handle: Handle<T>, kind: ReportKind) -> Failure {
    if !(FIRST..NEXT.load(Relaxed)).contains(&handle.0) {
        return code::INVALID_HANDLE.into();
    }
    let name = std::any::type_name::<T>().rsplit(':').next().unwrap_or_default().to_lowercase();
    let message = format_args!("{name} {:#x} has been destroyed", handle.0);
    Report::new(kind, message).failing_with(code::INVALID_HANDLE)
}

impl<T> Table<T> {
    pub(crate) fn insert(&mut self, object: T) -> Handle<T> {
        let handle = Handle::fresh();
        self.insert_as(handle, object);
        handle
    }

    pub(crate) fn insert_as(&mut self, handle: Handle<T>, object: T) {
        self.0.insert(handle.0, object);
    }

    pub(crate) fn find(&mut self, handle: Handle<T>) -> Option<&mut T> {
        self.0.get_mut(&handle.0)
    }

    pub(crate) fn get(&mut self, handle: Handle<T>) -> Outcome<&mut T> {
        self.find(handle).ok_or_else(|| missing(handle, ReportKind::UseAfterFree))
    }

    /// As [`get`](Self::get), for a call that is about to destroy the object.
    pub(crate) fn doomed(&mut self, handle: Handle<T>) -> Outcome<&mut T> {
        self.find(handle).ok_or_else(|| missing(handle, ReportKind::DoubleFree))
    }

    pub(crate) fn remove(&mut self, handle: Handle<T>) -> Outcome<T> {
        self.0.remove(&handle.0).ok_or_else(|| missing(handle, ReportKind::DoubleFree))
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.0.retain(|_, object| keep(object));
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values()
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut()
    }
}
