//! Things that work on a stream reads and writes.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, Range};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::locks::{Rank, Ranked};
use super::record::Record;
use super::settled::Settled;
use super::watch::{Watch, Watches};
use super::zones::Place;
use super::{Fence, Timeline, Use, release, scope};
use crate::context::Core;
use crate::error::ensure;
use crate::handle::KeepAlive;
use crate::launch::Pointer;
use crate::memory::Block;
use crate::{Context, Result, Stream};

/// A resource: its record, and the memory or value that it owns. Dropping it releases the memory or
/// value after the last use.
pub(crate) struct Tracked {
    record: RwLock<Record>,
    pub(super) settled: Settled,
    /// The resource's size: an access of `0..extent` covers all of it.
    pub(super) extent: usize,
    writes: AtomicU64,
    pub(super) watches: Watches,
    /// Set for a module once it has given out a variable that its kernels may write.
    pub(crate) is_written_by_launches: AtomicBool,
    /// The counts of live host guards. They grow under the exclusive lock, but shrink under no
    /// lock, so that a guard can be dropped anywhere.
    host_readers: AtomicUsize,
    host_writers: AtomicUsize,
    pub(crate) reach: Reach,
    pub(crate) owner: Owner,
    /// Set for borrowed memory, which other spans may cover too.
    pub(super) place: Option<Box<Place>>,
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
    /// Dropped as soon as the stream has been ordered after the last use.
    InOrder(Stream, KeepAlive),
    /// A buffer that was made in a capture. Once the capture has ended, this holds the scratch
    /// memory that the buffer lies in. Until then only that capture can use the buffer, since its
    /// bytes may belong to another buffer too.
    Captured(OnceLock<Vec<Arc<Tracked>>>),
}

impl Tracked {
    /// A resource of `extent` bytes. Pass `usize::MAX` for a resource that has no size.
    pub(crate) fn new(core: &Arc<Core>, reach: Reach, owner: Owner, extent: usize) -> Arc<Self> {
        Arc::new(Self::with_record(core, reach, owner, extent, Record::default()))
    }

    /// Device memory of other code's, which ends inside the address space.
    pub(crate) fn borrowed(
        core: &Arc<Core>,
        owner: Owner,
        address: u64,
        bytes: usize,
    ) -> Arc<Self> {
        let mut tracked = Self::with_record(core, Reach::Peers, owner, bytes, Record::default());
        tracked.place = Some(Box::new(Place::new(core, address, bytes)));
        Arc::new(tracked)
    }

    /// A block whose allocation is being enqueued on `timeline`. The allocation counts as its first
    /// write.
    #[inline]
    pub(crate) fn allocated(timeline: &Arc<Timeline>, block: Block, bytes: usize) -> Arc<Self> {
        let epoch = timeline.epoch();
        let record = Record::written(timeline, epoch, bytes);
        let tracked =
            Self::with_record(timeline.core(), Reach::Peers, Owner::Pool(block), bytes, record);
        tracked.settled.note_write(epoch);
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
        let (watches, is_written_by_launches) = Default::default();
        Self {
            record,
            settled,
            extent,
            writes,
            watches,
            is_written_by_launches,
            host_readers,
            host_writers,
            reach,
            owner,
            place: None,
            core,
        }
    }

    /// Whether this is a buffer that was made in a capture which has not ended yet.
    #[inline]
    pub(crate) fn is_unborn(&self) -> bool {
        matches!(&self.owner, Owner::Captured(memory) if memory.get().is_none())
    }

    #[inline]
    pub(crate) fn check_born(&self) -> Result<()> {
        ensure!(
            !self.is_unborn(),
            InvalidState,
            "a buffer that was made in a capture cannot be used outside it until it has ended: make \
             it in `Graph::outside_capture`"
        );
        Ok(())
    }

    /// Makes an [unborn](Self::is_unborn) buffer usable outside its capture. The buffer lies in
    /// `memory`, and its first write is the work before the fence `filled`.
    pub(crate) fn bring_to_life(&self, memory: Vec<Arc<Self>>, filled: &Fence) {
        let mut record = self.exclusive();
        *record = Record::written(&filled.timeline, filled.epoch, self.extent);
        if let Owner::Captured(place) = &self.owner {
            place.get_or_init(|| memory);
        }
    }

    /// Whether work on `timeline` may take the fast paths that skip the record. Memory that can
    /// have host guards, and streams of other contexts, must be checked on every submission.
    #[inline]
    pub(super) fn has_short_cuts_on(&self, timeline: &Timeline) -> bool {
        self.reach != Reach::Host && Arc::ptr_eq(&self.core, timeline.core())
    }

    #[inline]
    pub(super) fn shared(&self) -> Ranked<RwLockReadGuard<'_, Record>> {
        Ranked::take(Rank::Record, || self.record.read())
    }

    #[inline]
    pub(super) fn exclusive(&self) -> Ranked<RwLockWriteGuard<'_, Record>> {
        Ranked::take(Rank::Record, || self.record.write())
    }

    #[inline]
    pub(crate) fn write_count(&self) -> u64 {
        self.writes.load(Relaxed)
    }

    /// Counts a write, and raises the watches on `bytes`. Writers exclude each other, so a plain
    /// store loses no count.
    #[inline]
    pub(super) fn note_write(&self, bytes: Range<usize>) {
        self.writes.store(self.write_count() + 1, Relaxed);
        self.watches.note_write(bytes);
    }

    /// Whether `timeline` is the only stream that may still be using the resource. This does not
    /// wait for the record's lock, which the calling thread may hold.
    #[inline]
    pub(crate) fn is_only_on(&self, timeline: &Timeline) -> bool {
        self.settled.allows(timeline.epoch(), true)
            || self.record.try_read().is_ok_and(|record| record.is_only_on(timeline))
    }

    /// Whether no stream is still using the resource, as far as can be told without waiting.
    pub(crate) fn is_idle(&self) -> bool {
        let fences = self.exclusive().host_conflicts(true);
        fences.iter().all(|fence| fence.has_passed())
    }

    /// Waits for the streams, and refuses conflicting submissions until the claim is dropped.
    pub(crate) fn claim_for_host(&self, write: bool) -> Result<HostClaim<'_>> {
        scope::check_may_wait("host access to a buffer")?;
        let mut record = self.exclusive();
        ensure!(
            !self.host_forbids(write),
            InvalidState,
            "an earlier host guard of this buffer was never dropped"
        );
        let claim = HostClaim { tracked: self, write };
        claim.count().fetch_add(1, Relaxed);
        let fences = record.host_conflicts(write);
        if write {
            self.note_write(0..usize::MAX);
        }
        drop(record);
        fences.iter().try_for_each(|fence| fence.wait())?;
        fences.iter().try_for_each(|fence| fence.timeline.check_alarms())?;
        Ok(claim)
    }

    /// Whether a live host guard conflicts with a read, or with a write. The caller holds the
    /// record's lock.
    #[inline]
    pub(super) fn host_forbids(&self, write: bool) -> bool {
        self.host_writers.load(Acquire) > 0 || (write && self.host_readers.load(Acquire) > 0)
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        let uses = self.record.get_mut().unwrap_or_else(PoisonError::into_inner).final_uses();
        match std::mem::replace(&mut self.owner, Owner::Nothing) {
            Owner::Nothing => {}
            Owner::Pool(block) => block.free(&self.core, uses),
            Owner::Value(value) => {
                // The zones stay until the release, for a span that borrows the memory meanwhile.
                let held = (self.place.take(), value);
                release::after(&self.core, uses.iter().map(Use::fence).collect(), || drop(held));
                release::collect_in_turn();
            }
            Owner::InOrder(stream, value) => {
                let held = (self.place.take(), value);
                release::behind(stream, uses.iter().map(Use::fence).collect(), || drop(held));
            }
            Owner::Captured(memory) => {
                if let Some(memory) = memory.into_inner() {
                    let fences = uses.iter().map(Use::fence).collect();
                    release::soon_after(&self.core, fences, || drop(memory));
                }
            }
        }
    }
}

pub(crate) struct HostClaim<'a> {
    tracked: &'a Tracked,
    write: bool,
}

impl HostClaim<'_> {
    fn count(&self) -> &AtomicUsize {
        if self.write { &self.tracked.host_writers } else { &self.tracked.host_readers }
    }
}

impl Drop for HostClaim<'_> {
    fn drop(&mut self) {
        if self.write {
            // Raise the watches that were made while the host was writing.
            self.tracked.watches.note_write(0..usize::MAX);
        }
        self.count().fetch_sub(1, Release);
    }
}

/// A read or a write of a [`Span`](crate::Span) or a [`Resource`].
/// [`Stream::submit`](crate::Stream::submit) takes a list of accesses, and has an example. An
/// access to a span can also be passed to a kernel, which gets a pointer.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub(crate) tracked: &'a Arc<Tracked>,
    pub(crate) start: usize,
    pub(crate) end: usize,
    pub(crate) write: bool,
    /// Whether the access only reads, even if `write` is set so that it is ordered as a write.
    pub(crate) changes_nothing: bool,
    /// Whether a copy engine makes the access. Copy engines need no peer access.
    pub(crate) by_copy: bool,
    pub(crate) pointer: Option<Pointer>,
    pub(crate) unless_written: Option<&'a Watch>,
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
            unless_written: None,
        }
    }

    #[inline]
    pub(crate) fn by_copy(self) -> Self {
        Self { by_copy: true, ..self }
    }
}

/// An access without its resource.
#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub(crate) start: usize,
    pub(crate) end: usize,
    pub(crate) write: bool,
    pub(crate) changes_nothing: bool,
}

impl Touch {
    /// This touch as an access to `tracked`. It skips the check for peer access, which was made
    /// before.
    pub(crate) fn of(self, tracked: &Arc<Tracked>) -> Access<'_> {
        let Self { start, end, write, changes_nothing } = self;
        Access { start, end, changes_nothing, ..Access::whole(tracked, write).by_copy() }
    }
}

impl Access<'_> {
    pub(crate) fn touch(&self) -> Touch {
        let &Self { start, end, write, changes_nothing, .. } = self;
        Touch { start, end, write, changes_nothing }
    }

    #[inline]
    pub(super) fn changes(&self) -> bool {
        self.write && !self.changes_nothing && self.start < self.end
    }

    #[inline]
    pub(super) fn is_of_same(&self, other: &Access<'_>) -> bool {
        Arc::ptr_eq(self.tracked, other.tracked)
    }

    #[inline]
    pub(super) fn is_settled_in(&self, epoch: u64) -> bool {
        self.tracked.settled.allows(epoch, self.write)
    }

    /// The same access, but type-checked as a pointer to `U` when it is passed to a kernel.
    #[inline]
    #[must_use]
    pub fn cast<U: bytemuck::Pod>(self) -> Self {
        Self { pointer: self.pointer.map(Pointer::cast::<U>), ..self }
    }

    /// The same access, narrowed to the bytes in `range`, which counts from the start of the span.
    /// This is cheaper than [`Span::slice`](crate::Span::slice), which makes a new handle.
    ///
    /// # Errors
    /// If the range is backwards or ends past the span.
    #[inline]
    pub fn within(self, range: Range<usize>) -> Result<Self> {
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
/// Submissions that name a resource are ordered as they are for memory, and the closure of a
/// submission that writes it has exclusive access.
///
/// The value is dropped, with the context bound, after the last of those submissions has finished
/// on the GPU. The drop may run inside any later call of this library, on any thread. So if the
/// drop takes a mutex that is also held across such calls, that mutex must be a
/// [`Lock`](crate::Lock). Starting a capture inside the drop is an error, and a panic there ends
/// only the drop.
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
    /// An access that may run concurrently with other reads.
    #[inline]
    pub fn read(&self) -> Access<'_> {
        Access::whole(&self.tracked, false)
    }

    /// An access that is ordered against every other access.
    #[inline]
    pub fn write(&self) -> Access<'_> {
        Access::whole(&self.tracked, true)
    }

    /// The context that the resource belongs to.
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
