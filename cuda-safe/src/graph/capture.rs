//! The capture that a thread is in: its hidden stream, and what its work has touched.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::context::{Core, Pass};
use crate::driver::cu;
use crate::driver::sys::{CUdeviceptr, CUgraph, CUstream, CUstreamCaptureMode};
use crate::error::{ensure, error};
use crate::handle::Handle;
use crate::order::Tracked;
use crate::stream::create_stream;
use crate::{Access, Context, Result, Stream};

thread_local! {
    /// Whether `CURRENT` holds a capture; cheaper to read on each submission.
    static ACTIVE: Cell<bool> = const { Cell::new(false) };
    /// Always empty when the thread ends. With no destructor, it can be used in those of others.
    static CURRENT: RefCell<ManuallyDrop<Option<Capture>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

struct Capture {
    id: u64,
    /// It has no timeline, so nothing ever waits for it or records on it.
    stream: Handle<CUstream>,
    touched: HashMap<*const Tracked, Touched>,
    /// The blocks allocated during the capture, with their addresses and sizes.
    allocated: Vec<(*const Tracked, CUdeviceptr, usize)>,
}

/// A resource that a graph owns, and the bounds of what it reads and writes there.
pub(crate) struct Touched {
    tracked: Arc<Tracked>,
    read: Option<Range<usize>>,
    written: Option<Range<usize>>,
    /// Whether any of that is more than a read which is ordered as a write.
    changes: bool,
}

impl Touched {
    fn new(tracked: &Arc<Tracked>) -> Self {
        Self { tracked: Arc::clone(tracked), read: None, written: None, changes: false }
    }

    pub(super) fn by(access: &Access<'_>) -> Self {
        let mut touched = Self::new(access.tracked);
        touched.add(access);
        touched
    }

    fn add(&mut self, access: &Access<'_>) {
        let bounds = if access.write { &mut self.written } else { &mut self.read };
        let old = bounds.get_or_insert(access.start..access.end);
        *old = old.start.min(access.start)..old.end.max(access.end);
        self.changes |= access.write && !access.changes_nothing;
    }

    pub(super) fn accesses(&self) -> impl Iterator<Item = Access<'_>> {
        [(&self.read, false), (&self.written, true)].into_iter().filter_map(|(range, write)| {
            let &Range { start, end } = range.as_ref()?;
            // Each was checked when it was captured.
            let whole = Access::whole(&self.tracked, write).by_copy();
            Some(Access { start, end, changes_nothing: !self.changes, ..whole })
        })
    }
}

#[inline]
pub(crate) fn is_active() -> bool {
    ACTIVE.get()
}

pub(super) fn current_id() -> Option<u64> {
    CURRENT.with_borrow(|capture| capture.as_ref().map(|capture| capture.id))
}

fn replace(new: Option<Capture>) -> Option<Capture> {
    ACTIVE.set(new.is_some());
    CURRENT.with_borrow_mut(|capture| std::mem::replace(&mut **capture, new))
}

fn with_current<R>(core: &Core, f: impl FnOnce(&mut Capture) -> R) -> Result<R> {
    CURRENT.with_borrow_mut(|capture| {
        let capture =
            capture.as_mut().ok_or_else(|| error!(InvalidState, "no capture is under way"))?;
        ensure!(
            capture.stream.core().raw() == core.raw(),
            InvalidState,
            "a graph on {} cannot capture work of another context, on {}",
            capture.stream.core().device,
            core.device
        );
        Ok(f(capture))
    })
}

impl Capture {
    fn own(&mut self, tracked: &Arc<Tracked>) -> &mut Touched {
        self.touched.entry(Arc::as_ptr(tracked)).or_insert_with(|| Touched::new(tracked))
    }

    /// The smallest block of a fitting size that only the graph still holds.
    fn unused_block(&self, bytes: usize) -> Option<(Arc<Tracked>, CUdeviceptr)> {
        let fitting =
            self.allocated.iter().filter(|block| block.2 >= bytes && block.2 / 4 <= bytes);
        let unused =
            fitting.filter(|block| Arc::strong_count(&self.touched[&block.0].tracked) == 1);
        let &(key, address, _) = unused.min_by_key(|block| block.2)?;
        Some((Arc::clone(&self.touched[&key].tracked), address))
    }
}

/// Makes the graph an owner of what a submission names, and gives the stream to enqueue on.
#[cold]
pub(crate) fn adopt(core: &Core, accesses: &[&Access<'_>]) -> Result<CUstream> {
    with_current(core, |capture| {
        accesses.iter().for_each(|access| capture.own(access.tracked).add(access));
        capture.stream.raw()
    })
}

/// Memory for a buffer made during the capture.
#[cold]
pub(crate) fn allocate(stream: &Stream, bytes: usize) -> Result<(Arc<Tracked>, CUdeviceptr)> {
    let core = stream.context().core();
    if let Some(block) = with_current(core, |capture| capture.unused_block(bytes))? {
        return Ok(block);
    }
    // Zeros, since it may be read before the first replay has written it.
    let block = suspended(|| stream.zeros::<u8>(bytes))?;
    let (tracked, address) = (Arc::clone(block.tracked()), block.as_raw());
    with_current(core, |capture| {
        capture.own(&tracked);
        capture.allocated.push((Arc::as_ptr(&tracked), address, bytes));
    })?;
    Ok((tracked, address))
}

pub(super) fn suspended<R>(work: impl FnOnce() -> R) -> R {
    struct Resume(Option<Capture>);
    impl Drop for Resume {
        fn drop(&mut self) {
            replace(self.0.take());
        }
    }
    let _resume = Resume(replace(None));
    work()
}

/// This thread's capture, which is abandoned if it is dropped before its [`end`](Self::end).
pub(super) struct Capturing<'a> {
    _no_device_wide_waits: Pass<'a>,
}

pub(super) fn begin(context: &Context) -> Result<Capturing<'_>> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let stream = create_stream(context, 0)?;
    let pass = context.core().gate.enter_capture()?;
    // Relaxed, so that this and other threads can still allocate and load modules.
    let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the stream is alive, and nobody else knows of it.
    context.with_current(|| unsafe { cu!(cuStreamBeginCapture_v2(stream.raw(), mode)) })?;
    let id = NEXT_ID.fetch_add(1, Relaxed);
    replace(Some(Capture { id, stream, touched: HashMap::new(), allocated: Vec::new() }));
    Ok(Capturing { _no_device_wide_waits: pass })
}

impl Capturing<'_> {
    pub(super) fn end(self) -> Result<(Handle<CUgraph>, Arc<[Touched]>)> {
        let capture =
            replace(None).ok_or_else(|| error!(InvalidState, "no capture is under way"))?;
        let graph = end_on(&capture.stream)?;
        let mut touched: Vec<_> = capture.touched.into_values().collect();
        // In the order of locking, which spares each replay the sort.
        touched.sort_unstable_by_key(|touched| Arc::as_ptr(&touched.tracked));
        Ok((graph, touched.into()))
    }
}

impl Drop for Capturing<'_> {
    fn drop(&mut self) {
        if let Some(abandoned) = replace(None) {
            let _ = end_on(&abandoned.stream);
        }
    }
}

fn end_on(stream: &Handle<CUstream>) -> Result<Handle<CUgraph>> {
    let (_bound, mut graph) = (stream.core().bind()?, std::ptr::null_mut());
    // SAFETY: the stream is alive, only a local is written, and a `Handle` destroys once.
    unsafe {
        cu!(cuStreamEndCapture(stream.raw(), &mut graph))?;
        Ok(Handle::owned(stream.core(), graph, |graph| cu!(cuGraphDestroy(graph))))
    }
}
