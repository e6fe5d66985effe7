//! The memory behind an array and its views, and the expressions that are waiting to read it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};

use cuda_safe::Span;
use smallvec::SmallVec;

use crate::expr::Node;

#[derive(Default)]
struct Users {
    readers: SmallVec<[Weak<Node>; 2]>,
    /// The number and the bytes of each [`Claim`].
    claims: SmallVec<[(u64, Range<usize>); 1]>,
    next_claim: u64,
    is_awaited: bool,
}

/// A write, from before it looks for readers until it has been submitted.
pub(crate) struct Claim<'a>(&'a Storage, u64);

impl Drop for Claim<'_> {
    #[inline]
    fn drop(&mut self) {
        let mut users = self.0.users();
        users.claims.retain(|claim| claim.0 != self.1);
        // Waking nobody would still be a system call.
        if std::mem::take(&mut users.is_awaited) {
            self.0.released.notify_all();
        }
    }
}

pub(crate) struct Storage {
    pub(crate) span: Span<u8>,
    users: Mutex<Users>,
    released: Condvar,
    /// Writes that were announced to the readers, counted before and after they are submitted.
    /// Whatever else the span has counted came unannounced.
    begun: AtomicU64,
    ended: AtomicU64,
    /// Whether the memory came from outside, where another storage may have it too.
    pub(crate) is_foreign: bool,
}

impl Storage {
    #[inline]
    pub(crate) fn new(span: Span<u8>, is_foreign: bool) -> Arc<Self> {
        Arc::new(Self {
            span,
            users: Mutex::default(),
            released: Condvar::new(),
            begun: AtomicU64::new(0),
            ended: AtomicU64::new(0),
            is_foreign,
        })
    }

    fn users(&self) -> MutexGuard<'_, Users> {
        self.users.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether there are claims, which may then have missed the reader.
    #[inline]
    pub(crate) fn add_reader(&self, reader: &Arc<Node>) -> bool {
        let Users { readers, claims, .. } = &mut *self.users();
        if readers.len() == readers.capacity() {
            readers.retain(|reader| reader.strong_count() > 0);
        }
        readers.push(Arc::downgrade(reader));
        !claims.is_empty()
    }

    pub(crate) fn live_readers(&self) -> SmallVec<[Arc<Node>; 4]> {
        self.users().readers.iter().filter_map(Weak::upgrade).collect()
    }

    #[inline]
    pub(crate) fn claim(&self, bytes: Range<usize>) -> Claim<'_> {
        let mut users = self.users();
        let number = users.next_claim;
        users.next_claim += 1;
        users.claims.push((number, bytes));
        Claim(self, number)
    }

    /// Waits for the claims that there are now on any of `bytes`. The caller holds none.
    #[cold]
    pub(crate) fn await_claims(&self, bytes: Range<usize>) {
        let users = self.users();
        let first_later = users.next_claim;
        drop(self.released.wait_while(users, |users| {
            let is_claimed = users.claims.iter().any(|(number, claimed)| {
                *number < first_later && claimed.start.max(bytes.start) < claimed.end.min(bytes.end)
            });
            users.is_awaited |= is_claimed;
            is_claimed
        }));
    }

    /// Announces one access that a submission will name as a write.
    pub(crate) fn begin_write(&self) {
        self.begun.fetch_add(1, SeqCst);
    }

    /// A write that failed may have been made all the same, and then counts as unannounced.
    pub(crate) fn end_write(&self, succeeded: bool) {
        if succeeded {
            self.ended.fetch_add(1, SeqCst);
        } else {
            self.begun.fetch_sub(1, SeqCst);
        }
    }

    /// At least the number of unannounced writes so far, whatever other threads are doing.
    #[inline]
    pub(crate) fn unannounced_at_most(&self) -> u64 {
        let ended = self.ended.load(SeqCst);
        self.span.write_count().saturating_sub(ended)
    }

    /// At most that number.
    #[inline]
    pub(crate) fn unannounced_at_least(&self) -> u64 {
        let count = self.span.write_count();
        count.saturating_sub(self.begun.load(SeqCst))
    }
}
