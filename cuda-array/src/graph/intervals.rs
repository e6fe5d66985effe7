//! What is known about the range of an array's integers, until the array is next written. Indices
//! that are known to be in range need no wait for their check.

use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cuda_safe::Watch;

use super::{Callee, Input, Node, Op, View};
use crate::DType;
use crate::layout::Layout;

/// How many views of one storage are remembered.
const MAX_VIEWS: usize = 8;

/// A range that holds every element of a view.
struct Interval {
    values: RangeInclusive<i64>,
    dtype: DType,
    layout: Layout,
    /// The view's bounds, if it has every element within them.
    filled: Option<Range<usize>>,
    watch: Arc<Watch>,
}

impl Interval {
    fn covers(&self, view: &View) -> bool {
        let (own, other, bounds) = (&self.layout, &view.layout, view.bounds());
        let is_inside = |all: &Range<usize>| all.start <= bounds.start && bounds.end <= all.end;
        let is_same = own.offset == other.offset && own.axes().eq(other.axes());
        self.dtype == view.dtype && (is_same || self.filled.as_ref().is_some_and(is_inside))
    }
}

/// The intervals of one storage, oldest first.
#[derive(Default)]
pub(super) struct Intervals(Mutex<Vec<Interval>>);

impl View {
    /// The intervals that still hold. `None` if another library has the memory, since its writes
    /// are not seen.
    fn intervals(&self) -> Option<MutexGuard<'_, Vec<Interval>>> {
        let storage = &self.storage;
        if storage.is_foreign || storage.listing.get().is_some() {
            return None;
        }
        let mut all = storage.intervals.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|interval| !interval.watch.is_written());
        Some(all)
    }

    /// Records that all elements are among `values`. Nobody else may have the view yet.
    pub(crate) fn note_interval(&self, values: RangeInclusive<i64>) {
        self.note_from(self.read().watch(|watch| watch), values);
    }

    fn note_from(&self, watch: Arc<Watch>, values: RangeInclusive<i64>) {
        let Some(mut all) = self.intervals() else { return };
        if all.len() == MAX_VIEWS {
            all.remove(0);
        }
        let (dtype, layout, bounds) = (self.dtype, self.layout.clone(), self.bounds());
        let is_filled =
            layout.len().checked_mul(dtype.size()) == Some(bounds.len()) && !layout.may_repeat();
        all.push(Interval { values, dtype, layout, filled: is_filled.then_some(bounds), watch });
    }
}

impl Input {
    /// Whether all of its values are known to be among `values`.
    pub(crate) fn is_within(&self, values: &RangeInclusive<i64>) -> bool {
        let Some(all) = self.view.intervals() else { return false };
        let known = || all.iter().filter(|known| known.covers(&self.view));
        // The intervals describe what the array holds now, so the input must still hold the same.
        known().any(|known| known.values.start() >= values.start())
            && known().any(|known| known.values.end() <= values.end())
            && self.is_current()
    }

    /// Records that all of its values have been found to be among `values`.
    pub(crate) fn note_interval(&self, values: RangeInclusive<i64>) {
        // A write either comes before this watch and outdates the input, or raises the watch.
        let watch = self.view.read().watch(|watch| watch);
        if self.is_current() {
            self.view.note_from(watch, values);
        }
    }
}

impl Node {
    /// The input whose integers this node is, or widens to `i64` without changing any.
    pub(crate) fn as_integers(&self) -> Option<&Input> {
        let input = match &self.op {
            Op::Apply(Callee::Builtin("op::same", _)) if self.dtype == DType::I64 => {
                self.args[0].as_input()
            }
            _ => self.as_input(),
        }?;
        let View { dtype, layout, .. } = &input.view;
        let fits =
            dtype.is_signed_integer() || matches!(dtype, DType::U8 | DType::U16 | DType::U32);
        (fits && layout.shape == self.shape).then_some(input)
    }
}
