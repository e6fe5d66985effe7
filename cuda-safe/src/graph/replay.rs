//! Running a graph: on a stream, or as a part of another graph.

use smallvec::SmallVec;

use super::scratch::{Share, add_share};
use super::{Graph, capture, nodes};
use crate::driver::sys::CUstream;
use crate::driver::{cu, cu_get};
use crate::error::{ensure, error};
use crate::handle::Raw;
use crate::order::{Rank, Routine, lock_as, scope};
use crate::{Access, Result, Span, Stream};

/// How a graph is submitted.
pub(super) struct Plan {
    routine: Routine,
    /// The context's count of such modules when the plan was made. If a module gives out a variable
    /// later, its launches become writes, while this plan still has them as reads.
    modules_with_globals: usize,
}

/// A resident that a replay would overwrite, and the backup buffer that holds it meanwhile.
type Evacuated<'a> = [&'a Span<u8>; 2];

impl Stream {
    /// Runs a graph's work, without waiting. In a capture, this embeds the work in the new graph.
    ///
    /// # Errors
    /// If the graph belongs to another context, if a host guard conflicts, or if the graph has
    /// calls of an NCCL communicator that was aborted. In a capture, also if the graph has
    /// conditions, was made from a raw handle, or shares scratch memory that holds a live buffer of
    /// that capture.
    #[doc(alias = "cuGraphLaunch", alias = "cuGraphAddChildGraphNode")]
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        scope::check_free("replaying a graph")?;
        let (work, executable) = (&graph.0.work, &graph.0.executable);
        ensure!(
            work.core.raw() == self.context().as_raw(),
            InvalidArgument,
            "a stream on {} cannot replay a graph of another context, on {}",
            self.device(),
            work.core.device
        );
        if capture::is_active() {
            return self.embed(graph);
        }
        let mut plan = lock_as(Rank::Replay, &graph.0.plan);
        let count = &self.context().core().modules_with_globals;
        let modules_with_globals = count.load(std::sync::atomic::Ordering::Acquire);
        plan.take_if(|plan| plan.modules_with_globals != modules_with_globals);
        let plan = plan.get_or_insert_with(|| {
            let mut accesses = work.touched.accesses();
            accesses.push(executable.write());
            Plan { routine: Routine::new(accesses), modules_with_globals }
        });

        let mut scratches: SmallVec<[_; 1]> =
            work.shares.iter().map(|it| it.scratch.lock()).collect();
        scratches.iter_mut().try_for_each(|scratch| scratch.retire_dropped(self))?;
        let in_the_way = scratches.iter().zip(&work.shares);
        let evacuated: Vec<_> =
            in_the_way.flat_map(|(it, share)| it.in_the_way_of(share)).collect();
        let extra: Vec<_> = (evacuated.iter())
            .flat_map(|[resident, backup]| {
                [Access { changes_nothing: true, ..resident.write() }, backup.write()]
            })
            .collect();
        work.companions.iter().try_for_each(|companion| companion.before_replay(self))?;
        // SAFETY: the graph, all that its work touches and all that is copied are named.
        plan.routine.run(self.timeline(), &extra, &mut |stream| unsafe {
            copy_each(&evacuated, [0, 1], stream)?;
            let launched = cu!(cuGraphLaunch(graph.as_raw(), stream));
            launched.and(copy_each(&evacuated, [1, 0], stream))?;
            work.companions.iter().try_for_each(|companion| companion.after_replay(stream))
        })
    }

    /// Uploads a graph to the GPU without running it, so that its first replay is as quick as later
    /// ones.
    ///
    /// # Errors
    /// If the graph is of another context, or inside a capture.
    #[doc(alias = "cuGraphUpload")]
    pub fn upload_graph(&self, graph: &Graph) -> Result<()> {
        scope::check_not_capturing("uploading a graph")?;
        // SAFETY: the graph is named, and none of its work runs.
        self.submit(&[graph.0.executable.write()], |stream| unsafe {
            cu!(cuGraphUpload(graph.as_raw(), stream))
        })
    }

    /// Adds a copy of `graph` to this thread's capture.
    fn embed(&self, graph: &Graph) -> Result<()> {
        let (core, work) = (self.context().core(), &graph.0.work);
        let definition = work.definition.as_ref().ok_or_else(|| {
            error!(Unsupported, "a graph that was made from a raw handle cannot be captured")
        })?;
        let contents = &definition.contents;
        ensure!(
            !contents.has_conditions,
            Unsupported,
            "a graph with a condition or a loop cannot be captured in another: capture its work again"
        );
        capture::check_not_abandoned()?;
        let mut evacuated = Vec::new();
        capture::with_suspended(core, |state| {
            if !work.companions.is_empty() {
                state.check_not_in_body("a graph with NCCL calls or kernels that can fail")?;
            }
            if !contents.recorded.is_empty() || !contents.awaited.is_empty() {
                state.check_not_in_body("a graph with events")?;
            }
            state.temporaries.retire_dropped(state.recordings.len());
            ensure!(
                !work.shares.iter().any(|share| state.temporaries.any_in(&share.written)),
                InvalidState,
                "the graph would overwrite a buffer of this capture, which shares its scratch memory: \
                 capture the outer graph with other scratch memory, or none"
            );
            for share in &work.shares {
                let scratch = share.scratch.lock();
                evacuated.extend(scratch.in_the_way_of(share).map(|pair| pair.map(Span::clone)));
                add_share(&mut state.shares, Share { spares: scratch.captures, ..share.clone() });
            }
            work.companions.iter().for_each(|companion| state.accompany(companion));
            state.contents.has_branches |= contents.has_branches;
            Ok(())
        })?;
        for event in &contents.awaited {
            capture::follow_event(self.timeline(), event.get())?;
        }

        let mut accesses = work.touched.accesses();
        for [resident, backup] in &evacuated {
            accesses.extend([Access { changes_nothing: true, ..resident.write() }, backup.write()]);
        }
        let evacuated: Vec<_> = evacuated.iter().map(<[_; 2]>::each_ref).collect();
        // The driver lets one thread at a time use a definition.
        let turn = lock_as(Rank::Replay, &graph.0.plan);
        // SAFETY: all that the child touches and all that is copied are named, and the driver copies
        // the definition.
        let added = self.submit(&accesses, |stream| unsafe {
            copy_each(&evacuated, [0, 1], stream)?;
            nodes::append(stream, |parent, before| {
                let child = definition.graph.raw();
                cu_get!(cuGraphAddChildGraphNode(_, parent, before.as_ptr(), before.len(), child))
            })?;
            copy_each(&evacuated, [1, 0], stream)
        });
        let note = |event: &Raw<_>| capture::note_event(self.timeline(), event.get());
        let noted = added.and_then(|()| contents.recorded.iter().try_for_each(note));
        drop(turn);
        let pass_on = |flag| self.pass_on_failure(flag);
        let passed = noted.and_then(|()| contents.failure_flag.iter().try_for_each(pass_on));
        passed.inspect_err(|error| capture::spoil(core, error))
    }
}

/// In each pair, copies the span at index `from` into the span at index `to`.
///
/// # Safety
/// The caller is inside a submission on `stream` that names all the spans as written.
unsafe fn copy_each(
    pairs: &[Evacuated<'_>],
    [from, to]: [usize; 2],
    stream: CUstream,
) -> Result<()> {
    // SAFETY: by this function's contract, and both spans of a pair have the same length.
    pairs.iter().try_for_each(|pair| unsafe {
        cu!(cuMemcpyAsync(pair[to].as_raw(), pair[from].as_raw(), pair[to].len(), stream))
    })
}
