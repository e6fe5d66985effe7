//! Scratch memory that several graphs share.
//!
//! A buffer that outlives its capture is a *resident*. A capture cannot tell in advance which
//! buffers those will be, so a resident may lie where an earlier graph has a temporary. The replays
//! of that graph then copy the resident to a *backup* buffer and back. Later captures avoid the
//! resident's addresses.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::arena::{Addresses, Arena, addresses};
use super::touched::Ranges;
use crate::context::Core;
use crate::error::{ensure, error};
use crate::order::locks::Guard;
use crate::order::{Rank, Touch, Tracked, lock_as};
use crate::{Context, Result, Span, Stream};

/// Memory that several graphs share for their temporaries, so that together they hold only as much
/// as the largest of them needs. Clones refer to the same memory, which is freed after the last
/// clone and the last graph are dropped.
///
/// Replays that use the same bytes of scratch memory run one after another, even on different
/// streams. A buffer that outlives its capture keeps its values while other graphs replay, but each
/// of those replays may have to copy the buffer aside and back. So allocate inputs and results
/// before the capture.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let scratch = cuda_safe::Scratch::new(gpu.context());
/// let (input, output) = (gpu.full(64, 1u32)?, gpu.zeros::<u32>(64)?);
/// let mut graphs = Vec::new();
/// for batch in [64, 32, 16] {
///     let (graph, ()) = gpu.capture_with(&scratch, || {
///         let temporary = gpu.zeros::<u32>(batch)?;
///         gpu.copy(&input.slice(..batch)?, &temporary)?;
///         gpu.copy(&temporary, &output.slice(..batch)?)
///     })?;
///     graphs.push(graph);
/// }
/// assert_eq!(scratch.size(), 64 * 4);
/// gpu.replay(&graphs[1])?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "graph_pool_handle", alias = "GraphPool")]
pub struct Scratch(Arc<Shared>);

struct Shared {
    core: Arc<Core>,
    state: Mutex<State>,
    size: AtomicUsize,
}

pub(super) struct State {
    /// `None` while a capture has borrowed the arena.
    arena: Option<Arena>,
    pub(super) residents: Vec<Resident>,
    /// How many captures have ended.
    pub(super) captures: u64,
}

/// A buffer that has outlived its capture.
pub(super) struct Resident {
    pub(super) span: Span<u8>,
    /// The parts of the arena's chunks that the buffer lies in.
    pub(super) place: Vec<(Arc<Tracked>, Touch)>,
    /// Where the buffer is kept during the replay of an earlier graph that writes its addresses, if
    /// there is such a graph.
    pub(super) backup: Option<Span<u8>>,
    /// The value of `State::captures` just after the buffer's own capture ended.
    pub(super) since: u64,
}

/// One graph's use of a [`Scratch`].
#[derive(Clone)]
pub(super) struct Share {
    pub(super) scratch: Scratch,
    pub(super) written: Ranges,
    /// The graph needs no backup for the residents of this many first captures.
    pub(super) spares: u64,
}

impl Scratch {
    /// Scratch memory for graphs of `context`. It is empty, and grows as captures need.
    pub fn new(context: &Context) -> Self {
        let state = State { arena: Some(Arena::default()), residents: Vec::new(), captures: 0 };
        Self(Arc::new(Shared {
            core: Arc::clone(context.core()),
            state: state.into(),
            size: 0.into(),
        }))
    }

    /// The bytes of scratch memory that have been allocated for the captures that have ended.
    pub fn size(&self) -> usize {
        self.0.size.load(Relaxed)
    }

    /// The context that the memory belongs to.
    pub fn context(&self) -> Context {
        Context::of(&self.0.core)
    }

    /// A unique key, which also gives the order in which several scratch memories are locked.
    pub(super) fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn lock(&self) -> Guard<'_, State> {
        lock_as(Rank::Scratch, &self.0.state)
    }

    /// Lends the arena to a capture on `stream`, with the residents' addresses, which the capture
    /// must avoid.
    pub(super) fn lend(&self, stream: &Stream) -> Result<(Arena, Vec<Addresses>)> {
        ensure!(
            stream.context().as_raw() == self.0.core.raw(),
            InvalidArgument,
            "the scratch memory belongs to another context, on {}",
            self.0.core.device
        );
        let mut state = self.lock();
        state.retire_dropped(stream)?;
        let arena = state.arena.take().ok_or_else(|| {
            error!(InvalidState, "another capture with the same scratch memory is under way")
        })?;
        Ok((arena, state.residents.iter().map(|resident| addresses(&resident.span)).collect()))
    }

    pub(super) fn take_back(&self, state: &mut State, arena: Arena) {
        self.0.size.store(arena.size(), Relaxed);
        state.arena = Some(arena);
    }
}

impl State {
    /// Forgets the residents that nothing else holds, and orders the next use of their bytes after
    /// their last use.
    pub(super) fn retire_dropped(&mut self, stream: &Stream) -> Result<()> {
        let is_dropped = |resident: &Resident| Arc::strong_count(resident.span.tracked()) == 1;
        while let Some(index) = self.residents.iter().position(is_dropped) {
            let Resident { span, place, .. } = &self.residents[index];
            let bytes = place.iter().map(|(chunk, part)| part.of(chunk));
            stream.submit(&bytes.chain([span.write()]).collect::<Vec<_>>(), |_| Ok(()))?;
            self.residents.swap_remove(index);
        }
        Ok(())
    }

    /// The residents that a replay of the graph would overwrite, each with its backup.
    pub(super) fn in_the_way_of(&self, share: &Share) -> impl Iterator<Item = [&Span<u8>; 2]> {
        let later = self.residents.iter().filter(|resident| resident.since > share.spares);
        later
            .filter(|resident| share.written.overlaps(&addresses(&resident.span)))
            .filter_map(|resident| Some([&resident.span, resident.backup.as_ref()?]))
    }
}

/// Adds `new` to a list that has one share of each scratch memory, in the order of locking.
pub(super) fn add_share(shares: &mut Vec<Share>, new: Share) {
    match shares.binary_search_by_key(&new.scratch.key(), |share| share.scratch.key()) {
        Ok(index) => {
            shares[index].written.add_all(&new.written);
            shares[index].spares = shares[index].spares.min(new.spares);
        }
        Err(index) => shares.insert(index, new),
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scratch({} bytes on {})", self.size(), self.0.core.device)
    }
}
