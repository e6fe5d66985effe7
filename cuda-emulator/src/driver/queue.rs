//! Queued work, and who runs it when.
//!
//! Work runs as late as possible, so that a missing wait gives a wrong result. A thread that
//! synchronises runs only the work that it waits for. A *timekeeper* thread starts the rest: work
//! that the host has polled for, work ahead of a callback, and work that has been queued for long.

use super::{Context, Driver, Handle, Locked, Work, code, lock, thread};
use crate::order::{Clock, Stamp, Task, Tick};
use crate::{Report, ReportKind, config};
use cuda_sys::v12_9::driver::CUresult;
use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Once};
use std::time::{Duration, Instant};

const TIMEKEEPER_PERIOD: Duration = Duration::from_millis(1);
const LONGEST_DELAY: Duration = Duration::from_millis(100);

/// Signalled when a job finishes.
static FINISHED: Condvar = Condvar::new();
/// Signalled when the timekeeper has something to watch again.
static QUEUED: Condvar = Condvar::new();

struct Job {
    task: Task,
    work: Work,
    context: Handle<Context>,
    since: Instant,
}

/// A stream's unfinished work.
#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    /// When the job that is running was enqueued.
    running: Option<Tick>,
}

/// A stream's work that the host has not yet seen finish. It may outlive the stream.
struct Timeline {
    context: Handle<Context>,
    is_blocking: bool,
    stamps: VecDeque<Arc<Stamp>>,
    end: Clock,
}

pub(super) struct Queues {
    queues: BTreeMap<usize, Queue>,
    timelines: BTreeMap<usize, Timeline>,
    /// The streams that a background thread is working on.
    helped: Vec<usize>,
    sleepers: usize,
    is_timekeeper_idle: bool,
    random: fastrand::Rng,
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            queues: BTreeMap::new(),
            timelines: BTreeMap::new(),
            helped: Vec::new(),
            sleepers: 0,
            is_timekeeper_idle: false,
            random: fastrand::Rng::with_seed(config::current().seed),
        }
    }
}

/// Where work is queued: a stream, or one branch of a running graph.
#[derive(Clone, Copy)]
pub(crate) struct Lane {
    pub(super) id: usize,
    pub(super) context: Handle<Context>,
    pub(super) is_blocking: bool,
}

impl Queues {
    /// Queues work at `clock`, and moves the clock past it.
    pub(super) fn push(
        &mut self,
        lane: Lane,
        clock: &mut Clock,
        label: Arc<str>,
        work: Work,
    ) -> Arc<Stamp> {
        let Lane { id, context, is_blocking } = lane;
        let task = clock.advance(id, label);
        let stamp = task.stamp.clone();
        stamp.wanted.store(matches!(work, Work::Callback(_)), Relaxed);
        let new =
            || Timeline { context, is_blocking, stamps: VecDeque::new(), end: Clock::default() };
        let timeline = self.timelines.entry(id).or_insert_with(new);
        timeline.stamps.push_back(stamp.clone());
        timeline.end = clock.clone();
        self.queues.entry(id).or_default().jobs.push_back(Job {
            task,
            work,
            context,
            since: Instant::now(),
        });

        static TIMEKEEPER: Once = Once::new();
        TIMEKEEPER.call_once(|| spawn(keep_time));
        if std::mem::take(&mut self.is_timekeeper_idle) {
            QUEUED.notify_one();
        }
        stamp
    }

    /// The end of each of a context's streams that has work which the host has not seen finish.
    /// With `only_blocking`, non-blocking streams are left out.
    pub(super) fn ends(
        &self,
        context: Handle<Context>,
        only_blocking: bool,
    ) -> impl Iterator<Item = &Clock> {
        let wanted =
            move |it: &&Timeline| it.context == context && (it.is_blocking || !only_blocking);
        self.timelines.values().filter(wanted).map(|timeline| &timeline.end)
    }

    /// Notes that the host knows all the work before `clock` to have finished.
    fn see(&mut self, clock: &Clock) {
        for last in clock.stamps() {
            let Some(Timeline { stamps, .. }) = self.timelines.get_mut(&last.stream) else {
                continue;
            };
            let count = stamps.partition_point(|stamp| stamp.enqueued <= last.enqueued);
            stamps.drain(..count).for_each(|stamp| stamp.mark_seen());
            if stamps.is_empty() {
                self.timelines.remove(&last.stream);
            }
        }
    }

    /// Starts one of the jobs that `clock` waits for, if any can start.
    fn start_one(&mut self, clock: &Clock) -> Option<Job> {
        let can_start = |last: &&Arc<Stamp>| {
            let queue = self.queues.get(&last.stream).filter(|queue| queue.running.is_none());
            let next = queue.and_then(|queue| queue.jobs.front());
            last.finished().is_none() && next.is_some_and(|job| job.task.after.is_finished())
        };
        let ready: Vec<_> = clock.stamps().iter().filter(can_start).collect();
        let stream = self.random.choice(ready)?.stream;
        let oldest =
            |queue: &Queue| queue.running.or(queue.jobs.front().map(|job| job.task.stamp.enqueued));
        let horizon = self.queues.values().filter_map(oldest).min()?;
        let queue = self.queues.get_mut(&stream)?;
        let mut job = queue.jobs.pop_front()?;
        job.task.horizon = horizon;
        queue.running = Some(job.task.stamp.enqueued);
        Some(job)
    }

    fn finish(&mut self, stamp: &Stamp) {
        stamp.finish();
        if let Some(queue) = self.queues.get_mut(&stamp.stream) {
            queue.running = None;
            if queue.jobs.is_empty() {
                self.queues.remove(&stamp.stream);
            }
        }
        if self.sleepers != 0 {
            FINISHED.notify_all();
        }
    }
}

fn spawn(f: impl FnOnce() + Send + 'static) {
    let builder = std::thread::Builder::new().name("cuda-emulator".into());
    builder.spawn(f).expect("the emulator needs a thread");
}

fn keep_time() {
    let mut driver = lock();
    loop {
        while driver.queues.queues.is_empty() {
            driver.queues.is_timekeeper_idle = true;
            driver.sleep(&QUEUED);
        }
        driver.unlocked(|| std::thread::sleep(TIMEKEEPER_PERIOD));
        let Queues { queues, helped, .. } = &mut driver.queues;
        let overdue = Instant::now().checked_sub(LONGEST_DELAY);
        let is_due = |job: &&Job| job.task.stamp.wanted.load(Relaxed) || Some(job.since) < overdue;
        for (&stream, queue) in queues.iter().filter(|(_, queue)| queue.running.is_none()) {
            if !helped.contains(&stream)
                && let Some(job) = queue.jobs.iter().rev().find(is_due)
            {
                helped.push(stream);
                let clock = job.task.end();
                spawn(move || {
                    let mut driver = lock();
                    driver.run_until(&clock);
                    driver.queues.helped.retain(|&other| other != stream);
                });
            }
        }
    }
}

impl Driver {
    fn status(&mut self, context: Handle<Context>) -> CUresult {
        self.healthy(context).map_or_else(|failure| failure.code, |_| code::SUCCESS)
    }

    /// Returns whether the work before `clock` has finished. If it has not, the timekeeper will
    /// soon run it.
    pub(crate) fn poll(&mut self, clock: &Clock) -> bool {
        let is_finished = clock.is_finished();
        match is_finished {
            true => self.queues.see(clock),
            false => clock.stamps().iter().for_each(|stamp| stamp.wanted.store(true, Relaxed)),
        }
        is_finished
    }
}

impl Locked {
    fn run_until(&mut self, clock: &Clock) {
        while !clock.is_finished() {
            if let Some(job) = self.queues.start_one(clock) {
                self.run(job);
            } else {
                self.queues.sleepers += 1;
                self.sleep(&FINISHED);
                self.queues.sleepers -= 1;
            }
        }
    }

    fn run(&mut self, Job { task, work, context, .. }: Job) {
        let status = self.status(context);
        match &work {
            Work::Marker => {}
            Work::Callback(callback) => {
                // The callback may tell other threads that the work before it is done.
                self.queues.see(&task.after);
                let callback = callback.clone();
                return spawn(move || {
                    thread::CALLBACK.set(Some(context));
                    callback(status);
                    lock().queues.finish(&task.stamp);
                });
            }
            // A failed context does no more work, but its memory is still freed.
            Work::Free { allocation, .. } if status != code::SUCCESS => {
                drop(allocation.release(Some(&task)))
            }
            _ if status != code::SUCCESS => {}
            _ => {
                let seed = self.queues.random.u64(..);
                let outcome =
                    self.unlocked(|| catch_unwind(AssertUnwindSafe(|| work.perform(&task, seed))));
                let broken =
                    |_| Err(Report::new(ReportKind::Trap, "the emulator itself has failed"));
                if let Err(report) = outcome.unwrap_or_else(broken) {
                    self.condemn(Some(context), report.by(&task.stamp));
                }
            }
        }
        if let Work::Free { allocation, pool: Some(pool) } = work
            && let Some(pool) = self.pools.find(pool)
        {
            pool.pending -= allocation.size;
        }
        self.queues.finish(&task.stamp);
    }

    /// Blocks until the work before `clock` has finished.
    pub(crate) fn wait(&mut self, clock: &Clock) {
        self.run_until(clock);
        self.queues.see(clock);
        self.relax_pools();
    }

    pub(crate) fn wait_for_context(&mut self, context: Handle<Context>) {
        let ends: Vec<_> = self.queues.ends(context, false).cloned().collect();
        ends.iter().for_each(|end| self.wait(end));
        self.relax_pools();
    }
}
