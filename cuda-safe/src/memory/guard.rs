//! The host's access to memory that the GPU can reach too.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::order::HostClaim;

/// A guard through which the host reads a buffer's elements. While the guard lives, submitting a
/// write to the buffer is an error. [`HostBuffer`](crate::HostBuffer) has an example.
pub struct HostRef<'a, T> {
    // A pointer, since a reference would still count as live while the claim is being dropped.
    elements: NonNull<[T]>,
    _claim: HostClaim<'a>,
}

/// A guard through which the host writes a buffer's elements. While the guard lives, submitting any
/// use of the buffer is an error. [`HostBuffer`](crate::HostBuffer) has an example.
pub struct HostMut<'a, T>(HostRef<'a, T>, std::marker::PhantomData<&'a mut [T]>);

// SAFETY: the guard gives the same access as a `&[T]`, and its claim can end on any thread.
unsafe impl<T: Sync> Send for HostRef<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for HostRef<'_, T> {}

impl<'a, T> HostRef<'a, T> {
    /// # Safety
    /// The elements are initialised and live for `'a`, and `claim` excludes all writers.
    pub(super) unsafe fn new(elements: NonNull<[T]>, claim: HostClaim<'a>) -> Self {
        Self { elements, _claim: claim }
    }
}

impl<'a, T> HostMut<'a, T> {
    /// # Safety
    /// The elements are initialised and live for `'a`, and `claim` excludes all other access.
    pub(super) unsafe fn new(elements: NonNull<[T]>, claim: HostClaim<'a>) -> Self {
        Self(HostRef { elements, _claim: claim }, std::marker::PhantomData)
    }
}

impl<T> Deref for HostRef<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: by the contract of `new`.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> Deref for HostMut<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for HostMut<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: by the contract of `new`.
        unsafe { self.0.elements.as_mut() }
    }
}

impl<T: fmt::Debug> fmt::Debug for HostRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for HostMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
