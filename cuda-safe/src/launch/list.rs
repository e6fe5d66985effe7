//! A list that lies on the stack while it is short.

use std::ops::Deref;

use arrayvec::ArrayVec;

/// A list that holds up to `N` items inline. Unlike with a `SmallVec`, the compiler can work out
/// where each of a fixed number of pushes lands, which halves the cost of building a launch's
/// arguments.
#[derive(Clone, Debug)]
pub(super) struct List<T, const N: usize> {
    few: ArrayVec<T, N>,
    /// All the items, once there are more than `N`.
    many: Vec<T>,
}

impl<T: Copy, const N: usize> List<T, N> {
    #[inline(always)]
    pub(super) fn push(&mut self, item: T) {
        if self.few.try_push(item).is_err() {
            self.push_many(item);
        }
    }

    #[cold]
    fn push_many(&mut self, item: T) {
        if self.many.is_empty() {
            self.many.extend_from_slice(&self.few);
        }
        self.many.push(item);
    }

    #[inline]
    pub(super) fn extend(&mut self, items: &[T]) {
        if self.few.try_extend_from_slice(items).is_err() {
            items.iter().for_each(|&item| self.push(item));
        }
    }
}

impl<T, const N: usize> Default for List<T, N> {
    #[inline(always)]
    fn default() -> Self {
        Self { few: ArrayVec::new(), many: Vec::new() }
    }
}

impl<T, const N: usize> Deref for List<T, N> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        if self.many.is_empty() { &self.few } else { &self.many }
    }
}
