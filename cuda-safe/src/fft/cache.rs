//! Each context's cache of plans.

use std::sync::Mutex;

use super::raw::{Key, RawPlan, needs_convolution};
use crate::order::{Rank, lock, lock_as, scope};
use crate::{Context, Resource, Result};

/// The plans that [`Plan::cached`](super::Plan::cached) keeps for a context, shared by all threads.
///
/// By default the cache holds up to 64 plans, in 1 GiB or a sixteenth of the device's memory if
/// that is more. It drops the least recently used plans beyond that. It is emptied by
/// [`Pool::trim`](crate::Pool::trim), and when device memory runs out.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let cache = cuda_safe::fft::PlanCache::of(gpu.context())?;
/// cache.set_limits(8, 64 << 20);
/// assert_eq!(cache.stats().max_plans, 8);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias = "get_plan_cache")]
pub struct PlanCache {
    state: Mutex<State>,
    /// Held while planning, so that a plan which several threads want is made only once.
    planning: Mutex<()>,
}

#[derive(Debug)]
struct State {
    /// The most recently used first.
    plans: Vec<Resource<RawPlan>>,
    stats: PlanCacheStats,
}

/// The contents, limits and hit counts of a [`PlanCache`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanCacheStats {
    /// The number of plans in the cache.
    pub plans: usize,
    /// An estimate of the size of those plans' tables on the device. cuFFT does not report the
    /// size.
    pub bytes: usize,
    /// The limit on `plans`.
    pub max_plans: usize,
    /// The limit on `bytes`.
    pub max_bytes: usize,
    /// How often the cache had the plan that was asked for.
    pub hits: u64,
    /// How often a plan had to be made.
    pub misses: u64,
}

impl PlanCache {
    /// The cache of `context`.
    ///
    /// # Errors
    /// In a host callback, or after `fork`.
    #[inline]
    pub fn of(context: &Context) -> Result<&Self> {
        context.local(|| {
            context.pool().on_trim(|context| drop(Self::of(context).map(Self::clear)));
            // One plan for a long prime length takes over a gibibyte, and tens of milliseconds to make.
            let max_bytes = (context.device().total_memory()? / 16).max(1 << 30);
            let stats = PlanCacheStats { max_plans: 64, max_bytes, ..Default::default() };
            let state = Mutex::new(State { plans: Vec::new(), stats });
            Ok(Self { state, planning: Mutex::default() })
        })
    }

    /// The cache's current statistics.
    pub fn stats(&self) -> PlanCacheStats {
        lock(&self.state).stats
    }

    /// Sets both limits, and drops the plans that exceed them. A limit of 0 turns the cache off.
    #[doc(alias = "set_size", alias = "set_memsize")]
    pub fn set_limits(&self, max_plans: usize, max_bytes: usize) {
        self.change(|state| {
            (state.stats.max_plans, state.stats.max_bytes) = (max_plans, max_bytes)
        });
    }

    /// Empties the cache. A plan that is still held or still running is destroyed once it is no
    /// longer in use.
    pub fn clear(&self) {
        let mut dropped = Vec::new();
        self.change(|state| std::mem::swap(&mut state.plans, &mut dropped));
    }

    #[inline]
    pub(super) fn find_or_make(&self, context: &Context, key: Key) -> Result<Resource<RawPlan>> {
        if let Some(plan) = self.find(&key) {
            return Ok(plan);
        }
        scope::check_free("planning a transform")?;
        // Trim hooks do not run under the planning lock, so the retry after running out of memory
        // is outside that lock.
        context.allocating(0, || self.make(context, key))
    }

    fn make(&self, context: &Context, key: Key) -> Result<Resource<RawPlan>> {
        // Wait for captures before taking the lock, since a thread that is capturing may want the
        // lock.
        let _no_captures = key.exclude_captures(context)?;
        let _planning = lock_as(Rank::Turn, &self.planning);
        if let Some(plan) = self.find(&key) {
            return Ok(plan);
        }
        let plan = RawPlan::new(context, key, Vec::new())?;
        self.change(|state| {
            state.stats.misses += 1;
            if table_bytes(&key) <= state.stats.max_bytes {
                state.plans.insert(0, plan.clone());
            }
        });
        Ok(plan)
    }

    #[inline]
    fn find(&self, key: &Key) -> Option<Resource<RawPlan>> {
        let mut state = lock(&self.state);
        let index = state.plans.iter().position(|plan| plan.key == *key)?;
        state.plans[..=index].rotate_right(1);
        state.stats.hits += 1;
        Some(state.plans[0].clone())
    }

    /// Applies `change`, and then evicts plans until the cache is within its limits.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let State { plans, stats } = &mut *state;
        (stats.plans, stats.bytes) = (0, 0);
        for bytes in plans.iter().take(stats.max_plans).map(|plan| table_bytes(&plan.key)) {
            if bytes > stats.max_bytes - stats.bytes {
                break;
            }
            (stats.plans, stats.bytes) = (stats.plans + 1, stats.bytes + bytes);
        }
        let evicted = plans.split_off(stats.plans);
        // Destroying a plan may wait for the device.
        drop(state);
        drop(evicted);
    }
}

/// Estimates a plan's tables as one twiddle factor for each point of each axis. Bluestein's
/// convolution has twice the length, and its kernel and that kernel's spectrum are stored too.
fn table_bytes(key: &Key) -> usize {
    let points = |&len: &usize| match needs_convolution(len) {
        true => len + 2 * (2 * len).next_power_of_two(),
        false => len,
    };
    key.shape.lens().iter().map(points).sum::<usize>().saturating_mul(key.complex_size)
}
