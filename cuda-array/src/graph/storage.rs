//! The memory behind an array and its views, and the writes to it that are under way.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use cuda_safe::{Access, CaptureId, Graph, Span};
use smallvec::SmallVec;

use super::aliases::Listing;
use super::intervals::Intervals;

type Claimed = SmallVec<[Range<usize>; 1]>;

pub(crate) struct Storage {
    pub(crate) span: Span<u8>,
    /// The bytes of each [`Claim`]. Nothing is called under this lock.
    claimed: Mutex<Claimed>,
    /// Lets a reader skip the lock when there is no claim.
    has_claims: AtomicBool,
    /// Whether the memory came from outside, where another allocation's span may cover it too.
    pub(crate) is_foreign: bool,
    /// Set once another library has the memory.
    pub(super) listing: OnceLock<Listing>,
    pub(super) intervals: Intervals,
    /// The capture in which the storage was made, if any.
    pub(crate) capture: Option<CaptureId>,
}

/// A write that is under way. The claim lasts from before the write looks for the expressions that
/// read its bytes until the write has been submitted.
///
/// A claim blocks nobody. The write may miss an expression that is built meanwhile, so such an
/// expression takes its own copy of the bytes.
pub(crate) struct Claim(Arc<Storage>, Range<usize>);

impl Drop for Claim {
    #[inline]
    fn drop(&mut self) {
        let mut claimed = self.0.claimed();
        if let Some(place) = claimed.iter().position(|bytes| *bytes == self.1) {
            claimed.swap_remove(place);
        }
        self.0.has_claims.store(!claimed.is_empty(), Release);
    }
}

impl Storage {
    #[inline]
    pub(crate) fn new(span: Span<u8>, is_foreign: bool) -> Arc<Self> {
        let (claimed, has_claims, listing, intervals) = Default::default();
        let capture = if is_foreign { None } else { Graph::current_capture() };
        Arc::new(Self { span, claimed, has_claims, is_foreign, listing, intervals, capture })
    }

    /// A read of the bounds of one of its views.
    #[inline]
    pub(super) fn read(&self, bytes: Range<usize>) -> Access<'_> {
        self.span.read().within(bytes).expect("a view is inside its storage")
    }

    fn claimed(&self) -> MutexGuard<'_, Claimed> {
        self.claimed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn claim(self: &Arc<Self>, bytes: Range<usize>) -> Claim {
        let mut claimed = self.claimed();
        claimed.push(bytes.clone());
        self.has_claims.store(true, Release);
        Claim(Arc::clone(self), bytes)
    }

    #[inline]
    pub(crate) fn is_claimed(&self, &Range { start, end }: &Range<usize>) -> bool {
        self.has_claims.load(Acquire)
            && self.claimed().iter().any(|claimed| claimed.start.max(start) < claimed.end.min(end))
    }
}
