//! Waiting for the GPU with `.await`.

use std::fmt;
use std::pin::Pin;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::{self, Poll, Waker};

use crate::context::Core;
use crate::order::{lock, scope};
use crate::{Context, Error, Event, Result, Stream, driver};

/// A future that is ready once some work on the GPU has finished or failed. It needs no particular
/// executor, and dropping it does not stop the work.
///
/// ```
/// async fn sum(gpu: &cuda_safe::Stream) -> cuda_safe::Result<f32> {
///     let mut host = gpu.context().pinned::<f32>(100)?;
///     gpu.copy(&*gpu.full(100, 0.5)?, &host)?;
///     gpu.await?;
///     Ok(host.host()?.iter().sum())
/// }
/// ```
#[must_use = "futures do nothing unless they are awaited"]
pub struct Finished(Arc<Mutex<State>>);

impl fmt::Debug for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = lock(&self.0).outcome.clone();
        f.debug_tuple("Finished").field(&outcome).finish()
    }
}

#[derive(Default)]
struct State {
    /// Which alarms the future reports: those of one timeline, or all in the context.
    alarms: Option<(Arc<Core>, Option<u64>)>,
    outcome: Option<Result<()>>,
    waker: Option<Waker>,
}

impl Finished {
    fn start(
        context: &Context,
        timeline: Option<u64>,
        watch: impl FnOnce(Arc<Mutex<State>>) -> Result<()>,
    ) -> Self {
        let alarms = Some((Arc::clone(context.core()), timeline));
        let state = Arc::new(Mutex::new(State { alarms, ..State::default() }));
        if let Err(error) = watch(Arc::clone(&state)) {
            lock(&state).outcome = Some(Err(error));
        }
        Self(state)
    }
}

fn watch(stream: &Stream, state: Arc<Mutex<State>>) -> Result<()> {
    scope::check_may_wait("awaiting the GPU")?;
    let waking_thread = waking_thread()?;
    // Under compute-sanitizer, dropping a stream that still has work blocks.
    let (fence, kept) = (stream.timeline().fence_now(), stream.clone());
    stream.then(move |outcome| {
        drop(kept);
        if outcome.is_ok() {
            fence.assume_finished();
        }
        let mut state = lock(&state);
        state.outcome = Some(outcome);
        let waker = state.waker.take();
        drop(state);
        if let Some(waker) = waker {
            // The thread runs for as long as the process.
            let _ = waking_thread.send(waker);
        }
    })
}

/// A channel to the thread that wakes futures. An executor may run a task inside `wake`, and that
/// task could not call CUDA if it ran on the driver's callback thread.
fn waking_thread() -> Result<Sender<Waker>> {
    static SENDER: Mutex<Option<Sender<Waker>>> = Mutex::new(None);
    let mut sender = lock(&SENDER);
    if let Some(sender) = &*sender {
        return Ok(sender.clone());
    }
    let (new, wakers) = channel::<Waker>();
    std::thread::Builder::new()
        .name("cuda-safe waker".into())
        .spawn(move || {
            for waker in wakers {
                scope::contain_panic(|| waker.wake());
            }
        })
        .map_err(|error| Error::io("starting the thread that wakes futures", error))?;
    Ok(sender.insert(new).clone())
}

impl Future for Finished {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<()>> {
        if driver::forked() {
            // A forked child has no thread that would complete the future.
            return Poll::Ready(driver::api().map(drop));
        }
        // Cloning and dropping a waker run the executor's code, so both happen outside the lock.
        let mut waker = Some(context.waker().clone());
        let mut state = lock(&self.0);
        let Some(outcome) = state.outcome.clone() else {
            std::mem::swap(&mut state.waker, &mut waker);
            return Poll::Pending;
        };
        let alarms = state.alarms.take();
        drop(state);
        let check = |(core, timeline): (Arc<Core>, _)| core.alarms.check(timeline);
        Poll::Ready(outcome.and_then(|()| alarms.map_or(Ok(()), check)))
    }
}

impl Stream {
    /// A future for the work submitted so far. `stream.await` on a reference is the same.
    pub fn finished(&self) -> Finished {
        Finished::start(self.context(), Some(self.timeline().id), |state| {
            if self.timeline().is_usable_here() {
                return watch(self, state);
            }
            // This thread cannot add a callback to another thread's default stream, so a new stream
            // waits for that stream and takes the callback.
            scope::check_may_wait("awaiting the GPU")?;
            let (follower, end) = (Self::new(self.context())?, self.timeline().fence_now());
            // SAFETY: the new stream is alive, and its context is bound.
            let follow = || unsafe { self.timeline().hold_up(follower.as_raw(), end.epoch) };
            self.context().with_current(follow)?;
            watch(&follower, state)
        })
    }
}

impl Event {
    /// A future for the work before the event's latest recording. `event.await` on a reference is
    /// the same.
    pub fn finished(&self) -> Finished {
        Finished::start(&self.context(), None, |state| {
            scope::check_may_wait("awaiting the GPU")?;
            let stream = Stream::new(&self.context())?;
            stream.wait_for(self)?;
            watch(&stream, state)
        })
    }
}

impl IntoFuture for &Stream {
    type Output = Result<()>;
    type IntoFuture = Finished;

    fn into_future(self) -> Finished {
        self.finished()
    }
}

impl IntoFuture for &Event {
    type Output = Result<()>;
    type IntoFuture = Finished;

    fn into_future(self) -> Finished {
        self.finished()
    }
}
