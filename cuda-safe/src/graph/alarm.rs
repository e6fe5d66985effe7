//! Alarms, through which a graph's kernels report failures. A replay does not wait for the GPU, so
//! the next wait reports them.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Weak};

use smallvec::{SmallVec, smallvec};

use super::work::Companion;
use super::{Graph, capture};
use crate::context::Core;
use crate::driver::sys::CUstream;
use crate::order::{Rank, holds_from, lock};
use crate::{Error, HostBuffer, Result, Span, Stream};

type Words = [u64; 3];

/// Limits how many timelines an alarm remembers, for programs that make a stream for each replay.
const MAX_TIMELINES: usize = 64;

struct Alarm {
    core: Arc<Core>,
    words: HostBuffer<u64>,
    meaning: Arc<Meaning>,
}

/// How to turn an alarm's words into an error, and which timelines' waits report it.
struct Meaning {
    describe: Box<dyn Fn(Words) -> Error + Send + Sync>,
    /// The ids of the timeline that captured the graph, and of those that replayed it, with the
    /// latest last.
    timelines: Mutex<SmallVec<[u64; 4]>>,
}

impl Meaning {
    fn concerns(&self, timeline: Option<u64>) -> bool {
        timeline.is_none_or(|id| lock(&self.timelines).contains(&id))
    }
}

impl Alarm {
    /// The alarm's words if it has been raised. This resets the alarm, so that it can be raised
    /// again.
    fn take(&self) -> Option<Words> {
        // SAFETY: the memory is pinned, aligned and alive, and the host reaches it in no other way.
        let word = |index| unsafe { AtomicU64::from_ptr(self.words.first().add(index)) };
        if word(0).load(Acquire) == 0 {
            return None;
        }
        let [second, third] = [1, 2].map(|index| word(index).load(Acquire));
        Some([word(0).swap(0, Release), second, third]).filter(|words| words[0] != 0)
    }
}

impl Companion for Alarm {
    fn before_replay(&self, stream: &Stream) -> Result<()> {
        let (mut timelines, id) = (lock(&self.meaning.timelines), stream.timeline().id);
        if !timelines.contains(&id) {
            if timelines.len() == MAX_TIMELINES {
                timelines.remove(1);
            }
            timelines.push(id);
        }
        Ok(())
    }

    unsafe fn after_replay(&self, _: CUstream) -> Result<()> {
        Ok(())
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if let Some(words) = self.take() {
            lock(&self.core.alarms.unreported).push((Arc::clone(&self.meaning), words));
        }
    }
}

/// The alarms of one context.
#[derive(Default)]
pub(crate) struct Alarms {
    /// Whether the context has ever had an alarm. If not, a wait skips the locks.
    are_used: AtomicBool,
    live: Mutex<Vec<Weak<Alarm>>>,
    /// The alarms that were still raised when their graphs were dropped.
    unreported: Mutex<Vec<(Arc<Meaning>, Words)>>,
}

impl Alarms {
    /// Returns the error of a raised alarm that concerns `timeline`, or any timeline for `None`.
    /// Making the error runs user code, so a wait that holds a lock leaves the alarm to a later
    /// wait.
    #[inline]
    pub(crate) fn check(&self, timeline: Option<u64>) -> Result<()> {
        if !self.are_used.load(Acquire) || holds_from(Rank::Turn) {
            return Ok(());
        }
        self.raised(timeline).map_or(Ok(()), |(meaning, words)| Err((meaning.describe)(words)))
    }

    /// The first raised alarm that concerns `timeline`. The others are reset too, so that they are
    /// not blamed on a later replay.
    fn raised(&self, timeline: Option<u64>) -> Option<(Arc<Meaning>, Words)> {
        let live: SmallVec<[_; 8]> = lock(&self.live).iter().filter_map(Weak::upgrade).collect();
        let mut raised = std::mem::take(&mut *lock(&self.unreported));
        let others = Vec::from_iter(raised.extract_if(.., |raised| !raised.0.concerns(timeline)));
        lock(&self.unreported).extend(others);
        let own = live.iter().filter(|alarm| alarm.meaning.concerns(timeline));
        raised.extend(own.filter_map(|alarm| Some((Arc::clone(&alarm.meaning), alarm.take()?))));
        raised.into_iter().next()
    }
}

impl Stream {
    /// Makes an alarm: three words of pinned host memory, through which a kernel in this thread's
    /// capture can report that a replay has failed.
    ///
    /// To raise the alarm, a kernel checks that the first word is 0, writes the other two, calls
    /// `__threadfence_system()`, and then sets the first word. It should set the [failure
    /// flag](Self::failure_flag) too.
    ///
    /// The next wait then resets the first word, and returns the error that `describe` makes of the
    /// three words. That is a wait for this stream, for a stream that has replayed the graph, for
    /// an event or for the context.
    ///
    /// # Errors
    /// Outside a capture, or if no memory can be pinned.
    pub fn alarm(
        &self,
        describe: impl Fn([u64; 3]) -> Error + Send + Sync + 'static,
    ) -> Result<Span<u64>> {
        let core = self.context().core();
        self.make_failure_flag()?;
        let timelines = Mutex::new(smallvec![self.timeline().id]);
        let alarm = Arc::new(Alarm {
            core: Arc::clone(core),
            words: Graph::outside_capture(|| self.context().pinned(3))?,
            meaning: Arc::new(Meaning { describe: Box::new(describe), timelines }),
        });
        capture::accompany(core, Arc::<Alarm>::clone(&alarm))?;
        let mut live = lock(&core.alarms.live);
        live.retain(|other| other.strong_count() > 0);
        live.push(Arc::downgrade(&alarm));
        core.alarms.are_used.store(true, Release);
        Ok(Span::clone(&alarm.words))
    }
}
