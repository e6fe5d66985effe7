//! Things that work on a stream reads and writes.

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::record::Record;
use super::settled::Settled;
use super::{Timeline, Use, release, scope};
use crate::context::Core;
use crate::error::ensure;
use crate::handle::KeepAlive;
use crate::launch::Pointer;
use crate::memory::Block;
use crate::{Context, Result};

/// A resource's record, and what it owns. Its drop releases that after the last use.
pub(crate) struct Tracked {
    record: RwLock<Record>,
    pub(super) settled: Settled,
    /// The end of an access to all of it.
    pub(super) extent: usize,
    writes: AtomicU64,
    /// Live host guards. They grow under the exclusive lock, and shrink under none, so that a guard
    /// can be dropped anywhere.
    host_readers: AtomicUsize,
    host_writers: AtomicUsize,
    pub(crate) reach: Reach,
    pub(crate) owner: Owner,
    pub(crate) core: Arc<Core>,
}

/// From where a resource can be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Its own context alone.
    Context,
    /// Device memory: its own context, those with peer access, and any copy.
    Peers,
    /// Pinned or managed memory: every context, and the host.
    Host,
}

pub(crate) enum Owner {
    Nothing,
    /// Freed in stream order.
    Pool(Block),
    /// Dropped once the last use has finished.
    Value(KeepAlive),
}

impl Tracked {
    /// A resource of `extent` bytes, or `usize::MAX` where it has no size.
    pub(crate) fn new(core: &Arc<Core>, reach: Reach, owner: Owner, extent: usize) -> Arc<Self> {
        Arc::new(Self::with_record(core, reach, owner, extent, Record::default()))
    }

    /// A block whose allocation, its first write, is being enqueued on `timeline`.
    #[inline]
    pub(crate) fn allocated(timeline: &Arc<Timeline>, block: Block, bytes: usize) -> Arc<Self> {
        let epoch = timeline.epoch();
        let record = Record::written(timeline, epoch, bytes);
        let tracked =
            Self::with_record(timeline.core(), Reach::Peers, Owner::Pool(block), bytes, record);
        tracked.settled.note(timeline, epoch, true);
        Arc::new(tracked)
    }

    #[inline]
    fn with_record(
        core: &Arc<Core>,
        reach: Reach,
        owner: Owner,
        extent: usize,
        record: Record,
    ) -> Self {
        let (settled, writes, host_readers, host_writers) = Default::default();
        let (record, core) = (RwLock::new(record), Arc::clone(core));
        Self { record, settled, extent, writes, host_readers, host_writers, reach, owner, core }
    }

    #[inline]
    pub(super) fn shared(&self) -> RwLockReadGuard<'_, Record> {
        self.record.read().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(super) fn exclusive(&self) -> RwLockWriteGuard<'_, Record> {
        self.record.write().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn write_count(&self) -> u64 {
        self.writes.load(Relaxed)
    }

    /// Writers exclude each other, so a plain store loses no count.
    #[inline]
    pub(super) fn count_write(&self) {
        self.writes.store(self.write_count() + 1, Relaxed);
    }

    /// Whether no stream but that of `timeline` may still be using it. It does not wait for the
    /// lock, which this very thread may hold.
    #[inline]
    pub(crate) fn is_only_on(&self, timeline: &Timeline) -> bool {
        let is_here = |earlier: &Use| std::ptr::eq(&*earlier.timeline, timeline);
        self.settled.allows(timeline, timeline.epoch(), true)
            || self.record.try_read().is_ok_and(|record| record.uses.iter().all(is_here))
    }

    /// Whether no stream is still using it, as far as can be told without waiting.
    pub(crate) fn is_idle(&self) -> bool {
        let fences = self.shared().host_conflicts(true);
        fences.iter().all(|fence| fence.has_passed())
    }

    /// Waits for the streams, and refuses conflicting submissions until the claim is dropped.
    pub(crate) fn claim_for_host(&self, write: bool) -> Result<HostClaim<'_>> {
        scope::check_may_wait("host access to a buffer")?;
        let record = self.exclusive();
        ensure!(
            !self.host_forbids(write),
            InvalidState,
            "an earlier host guard of this buffer was never dropped"
        );
        let claim = HostClaim(if write { &self.host_writers } else { &self.host_readers });
        claim.0.fetch_add(1, Relaxed);
        if write {
            self.count_write();
        }
        let fences = record.host_conflicts(write);
        drop(record);
        fences.iter().try_for_each(|fence| fence.wait())?;
        Ok(claim)
    }

    /// Whether a live host guard conflicts with a read, or a write. Asked under the lock.
    #[inline]
    pub(super) fn host_forbids(&self, write: bool) -> bool {
        self.host_writers.load(Acquire) > 0 || (write && self.host_readers.load(Acquire) > 0)
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        let uses = &self.record.get_mut().unwrap_or_else(PoisonError::into_inner).uses;
        match std::mem::replace(&mut self.owner, Owner::Nothing) {
            Owner::Nothing => {}
            Owner::Pool(block) => block.free(&self.core, uses),
            Owner::Value(value) => {
                release::after(&self.core, uses.iter().map(Use::fence).collect(), || drop(value));
                release::collect_if_grown();
            }
        }
    }
}

pub(crate) struct HostClaim<'a>(&'a AtomicUsize);

impl Drop for HostClaim<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Release);
    }
}

/// A read or a write of a [`Span`](crate::Span) or a [`Resource`], as
/// [`Stream::submit`](crate::Stream::submit) takes it. That of a span is also a kernel argument.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub(crate) tracked: &'a Arc<Tracked>,
    pub(crate) start: usize,
    pub(crate) end: usize,
    pub(crate) write: bool,
    /// Whether it is a read that only needs to be ordered as a write.
    pub(crate) changes_nothing: bool,
    /// Made by a copy engine, which needs no peer access.
    pub(crate) by_copy: bool,
    pub(crate) pointer: Option<Pointer>,
}

impl<'a> Access<'a> {
    #[inline]
    pub(crate) fn whole(tracked: &'a Arc<Tracked>, write: bool) -> Self {
        Self {
            tracked,
            start: 0,
            end: usize::MAX,
            write,
            changes_nothing: false,
            by_copy: false,
            pointer: None,
        }
    }

    #[inline]
    pub(crate) fn by_copy(self) -> Self {
        Self { by_copy: true, ..self }
    }
}

impl Access<'_> {
    /// The same use, which as a kernel argument is checked as a pointer to `U`.
    #[inline]
    #[must_use]
    pub fn cast<U: bytemuck::Pod>(self) -> Self {
        Self { pointer: self.pointer.map(Pointer::cast::<U>), ..self }
    }

    /// The same use of only the bytes in `range`, counted from the start of the span. It spares the
    /// new handle that [`Span::slice`](crate::Span::slice) makes.
    ///
    /// # Errors
    /// If the range is backwards or ends past the span.
    #[inline]
    pub fn within(self, range: std::ops::Range<usize>) -> Result<Self> {
        let bytes = self.end - self.start;
        ensure!(
            range.start <= range.end && range.end <= bytes,
            InvalidArgument,
            "the range {range:?} does not fit in {bytes} bytes"
        );
        let pointer = self.pointer.map(|pointer| pointer.moved_by(range.start));
        Ok(Self { start: self.start + range.start, end: self.start + range.end, pointer, ..self })
    }
}

impl fmt::Debug for Access<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.write { "write" } else { "read" };
        write!(f, "Access({verb} {}..{} of {:p})", self.start, self.end, *self.tracked)
    }
}

/// Any value that work on a stream depends on: a library's handle, a plan, a generator's state.
/// Clones share the value.
///
/// Submissions that name it are ordered as they are for memory, and a writer's closure runs alone.
/// The value is dropped after the last of them has finished on the GPU, with the context bound.
/// That may be inside any later call of this library, on any thread, so its drop should take no
/// lock that is held across such calls. A capture is an `Err` there, and a panic ends only the drop.
///
/// ```
/// # use cuda_safe::{Resource, Stream};
/// # let gpu = Stream::on_device(0)?;
/// struct Plan; // would own a raw handle, and destroy it in `Drop`
/// let plan = Resource::new(gpu.context(), Plan);
/// gpu.submit(&[plan.write()], |_raw_stream| Ok(()))?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
pub struct Resource<T> {
    // Dropped first, so that the reference inside `tracked` is the last.
    value: Arc<T>,
    tracked: Arc<Tracked>,
}

impl<T: Any + Send + Sync> Resource<T> {
    /// Tracks `value` for the streams of `context`.
    pub fn new(context: &Context, value: T) -> Self {
        Self::in_core(context.core(), value)
    }

    pub(crate) fn in_core(core: &Arc<Core>, value: T) -> Self {
        let value = Arc::new(value);
        let owner = Owner::Value(Box::new(Arc::clone(&value)));
        Self { value, tracked: Tracked::new(core, Reach::Context, owner, usize::MAX) }
    }
}

impl<T> Resource<T> {
    /// A use that may overlap other reads.
    #[inline]
    pub fn read(&self) -> Access<'_> {
        Access::whole(&self.tracked, false)
    }

    /// A use that is ordered against every other.
    #[inline]
    pub fn write(&self) -> Access<'_> {
        Access::whole(&self.tracked, true)
    }

    /// The context that it belongs to.
    pub fn context(&self) -> Context {
        Context::of(&self.tracked.core)
    }

    #[inline]
    pub(crate) fn tracked(&self) -> &Arc<Tracked> {
        &self.tracked
    }
}

impl<T> Clone for Resource<T> {
    fn clone(&self) -> Self {
        Self { value: Arc::clone(&self.value), tracked: Arc::clone(&self.tracked) }
    }
}

impl<T> Deref for Resource<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Resource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resource").field(&self.value).finish()
    }
}
