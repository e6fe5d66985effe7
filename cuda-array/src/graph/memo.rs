//! Nodes that swap their graph for its value, so that what has been computed keeps nothing alive
//! and is not computed again.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cuda_safe::Graph;
use smallvec::SmallVec;

use super::{Node, Op, View};
use crate::layout::copy;

/// Holds a graph at first, and later the graph's value. No other code is called under the lock.
pub(crate) struct Memo {
    contents: Mutex<Arc<Node>>,
    pub(crate) kind: MemoKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MemoKind {
    /// A reduction, or a function of reductions. The memo gets its value when the user evaluates
    /// it, so an evaluated loss or norm keeps no large array alive.
    Reduced,
    /// The state of a loop in which each step builds on an expression that the previous step
    /// computed only as an intermediate. The memo gets its value in the first evaluation that meets
    /// it. Otherwise every step would compute all the earlier ones again, each time in a different
    /// kernel.
    Carried,
}

impl Memo {
    #[inline]
    fn lock(&self) -> MutexGuard<'_, Arc<Node>> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn contents(&self) -> Arc<Node> {
        Arc::clone(&self.lock())
    }

    pub(super) fn into_contents(self) -> Arc<Node> {
        self.contents.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Node {
    #[inline]
    pub(crate) fn in_memo(self: Arc<Self>, kind: MemoKind) -> Arc<Self> {
        let (dtype, shape, reads_foreign) = (self.dtype, copy(&self.shape), self.reads_foreign);
        let repeats_work = self.repeats_work && kind == MemoKind::Reduced;
        let op = Op::Memo(Memo { contents: Mutex::new(self), kind });
        let mut memo = Self::plain(op, dtype, shape, SmallVec::new());
        (memo.reads_foreign, memo.repeats_work, memo.has_memos) =
            (reads_foreign, repeats_work, true);
        Arc::new(memo)
    }

    /// Wraps the node in a memo, if it is a reduction.
    #[cfg(feature = "device")]
    pub(crate) fn remembered(self: Arc<Self>) -> Arc<Self> {
        if let Op::Reduce { .. } = self.op { self.in_memo(MemoKind::Reduced) } else { self }
    }

    #[inline]
    pub(crate) fn is_reduced(&self) -> bool {
        matches!(self.op, Op::Memo(Memo { kind: MemoKind::Reduced, .. }))
    }

    /// A memo's contents, or the node itself if it is not a memo.
    #[inline]
    pub(crate) fn contents(self: &Arc<Self>) -> Cow<'_, Arc<Self>> {
        match &self.op {
            Op::Memo(memo) => Cow::Owned(memo.contents()),
            _ => Cow::Borrowed(self),
        }
    }

    /// The same value, for use in a larger graph.
    #[inline]
    pub(crate) fn into_argument(self: Arc<Self>) -> Arc<Self> {
        match &self.op {
            // Keep the memo only if someone else holds it, and so may still evaluate it by itself.
            Op::Memo(memo) if memo.kind == MemoKind::Reduced => match memo.contents() {
                contents if Arc::strong_count(&self) == 1 => contents,
                value if value.as_input().is_some() => value,
                _ => self,
            },
            _ if self.repeats_work && self.was_computed.load(Relaxed) => {
                self.in_memo(MemoKind::Carried)
            }
            _ => self,
        }
    }

    /// Lets a memo replace its graph with `value`. Does nothing in a capture, since captured work
    /// has no value before its first replay. `is_handed_out` tells whether the user has the array
    /// too.
    #[inline]
    pub(crate) fn remember(&self, value: &View, is_handed_out: bool) {
        if let Op::Memo(memo) = &self.op
            && Graph::current_capture().is_none()
        {
            let mut spare = Self::watched(value, is_handed_out, None);
            let mut contents = memo.lock();
            if contents.as_input().is_none() {
                std::mem::swap(&mut *contents, &mut spare);
            }
            drop((contents, spare));
        }
    }
}
