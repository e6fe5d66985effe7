//! Evaluating graphs in as few kernels as possible, in dependency order and without recursion.

mod checks;
mod explain;
pub(crate) mod guard;
mod launch;
mod lower;
mod needs;
mod recipes;
mod split;
mod values;
pub(crate) mod write;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use cuda_safe::{ErrorKind, Result, Stream};
use smallvec::SmallVec;

pub use self::explain::{Explanation, PlannedKernel};
use self::lower::{Reason, Root};
use self::needs::Needs;
use self::values::Values;
use self::write::Write;
use crate::graph::{Node, View};

pub(crate) type Views = SmallVec<[View; 1]>;

/// The state of a loop is kept if it is no larger than this, or than a few times its largest input.
/// A larger state is a broadcast, which the user may never have meant to be in memory.
const MAX_CARRIED_BYTES: usize = 256 << 20;

/// New row-major arrays with the values of `nodes`, which must not be empty. Memos among the nodes
/// remember those arrays, which the user gets too and may write.
pub(crate) fn evaluate(stream: &Stream, nodes: &[&Arc<Node>]) -> Result<Views> {
    let graphs: SmallVec<[_; 2]> = nodes.iter().map(|node| node.contents()).collect();
    let roots: SmallVec<[Root<'_>; 2]> =
        graphs.iter().map(|graph| (&**graph, &graph.shape[..])).collect();
    let values = Values::new(roots.iter().map(|root| root.0));
    let results = Evaluation::new(stream, &roots, None, values).finish()?;
    nodes.iter().zip(&results).for_each(|(node, result)| node.remember(result, true));
    Ok(results)
}

/// A new row-major array with the value of `node`.
#[inline]
pub(crate) fn evaluate_one(stream: &Stream, node: &Arc<Node>) -> Result<View> {
    let graph = &*node.contents();
    let (roots, values) = ([(graph, &graph.shape[..])], Values::new([graph]));
    Ok(Evaluation::new(stream, &roots, None, values).finish()?.swap_remove(0))
}

/// Runs `node`, which is a sink with at least one point. Its targets are new and contiguous.
pub(crate) fn run_sink(stream: &Stream, node: &Arc<Node>, targets: &[&View]) -> Result<()> {
    let targets = Targets {
        views: targets,
        are_read: false,
        overlap: false,
        are_guarded: false,
        write: None,
    };
    let roots = [(node, &node.shape[..])];
    Evaluation::new(stream, &roots, Some(targets), Values::new([node])).finish().map(drop)
}

/// What [`evaluate_one`] would do.
pub(crate) fn explain(stream: &Stream, node: &Arc<Node>) -> Result<Explanation> {
    let graph = &*node.contents();
    Evaluation::new(stream, &[(graph, &graph.shape[..])], None, Values::new([graph])).explain()
}

/// Writable arrays that results go to.
#[derive(Clone, Copy)]
struct Targets<'a> {
    views: &'a [&'a View],
    /// Whether the graphs may read what the targets overwrite.
    are_read: bool,
    /// Whether the targets may have elements in common, and so must be written one after another.
    overlap: bool,
    /// Whether the graphs give the targets' old values if the evaluation has failed.
    are_guarded: bool,
    /// `None` if the targets are new, and so have no readers.
    write: Option<&'a Write<'a>>,
}

struct Evaluation<'a> {
    stream: &'a Stream,
    roots: &'a [Root<'a>],
    targets: Option<Targets<'a>>,
    values: Values,
    /// Made once there turns out to be more than one kernel.
    needs: Option<Box<Needs>>,
    /// Why the node that is being computed has a kernel of its own. `None` for the roots.
    reason: Option<Reason>,
    stage: Stage,
    /// If set, this is a dry run: kernels are added to the explanation, and nothing is allocated,
    /// compiled or run.
    explanation: Option<Box<RefCell<Explanation>>>,
    has_compiled_ahead: Cell<bool>,
    /// Whether this evaluation has captured a kernel that can fail.
    may_have_failed: Cell<bool>,
}

/// An assignment that takes several kernels to write its targets is rehearsed: everything that can
/// fail is done before the first write, so that a failure changes nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Start,
    Rehearsing,
    Rehearsed,
}

/// A node that must be computed in a kernel of its own, and the reason.
type Goal = (Arc<Node>, Reason);

enum Progress {
    /// Finished. Holds the results, unless they went to targets.
    Done(Views),
    /// Something was added to the goals, or the attempt must be repeated.
    Again,
    /// The roots need more than one kernel, or cannot go straight to their targets.
    Apart,
    /// The roots must be computed whole before any target is written.
    ThroughCopies,
}

impl<'a> Evaluation<'a> {
    #[inline]
    fn new(
        stream: &'a Stream,
        roots: &'a [Root<'a>],
        targets: Option<Targets<'a>>,
        values: Values,
    ) -> Self {
        let (needs, reason, explanation, has_compiled_ahead, may_have_failed) = Default::default();
        let stage = Stage::Start;
        Self {
            stream,
            roots,
            targets,
            values,
            needs,
            reason,
            stage,
            explanation,
            has_compiled_ahead,
            may_have_failed,
        }
    }

    #[inline]
    fn finish(mut self) -> Result<Views> {
        self.compute_carried()?;
        let results = self.run(self.roots, self.targets)?;
        self.needs.iter().for_each(|needs| needs.keep_reductions(&self.values));
        Ok(results)
    }

    /// The kernels that are still to run.
    fn explain(&self) -> Result<Explanation> {
        let mut dry = Evaluation::new(self.stream, self.roots, self.targets, self.values.clone());
        (dry.explanation, dry.stage) = (Some(Box::default()), Stage::Rehearsed);
        dry.compute_carried()?;
        dry.run(dry.roots, dry.targets)?;
        Ok(dry.explanation.map(|explanation| explanation.into_inner()).unwrap_or_default())
    }

    /// Gives the memos that carry the state of a loop their values.
    #[inline]
    fn compute_carried(&mut self) -> Result<()> {
        while let Some((memo, graph)) = self.values.carried.pop() {
            let bytes = |node: &Node| {
                node.shape.iter().product::<usize>().saturating_mul(node.dtype.size())
            };
            let nodes = split::in_order(&[&graph], &self.values).0;
            let inputs = nodes.iter().filter(|entry| entry.0.as_input().is_some());
            let largest = inputs.map(|entry| bytes(entry.0)).max().unwrap_or(0);
            if bytes(&graph) > MAX_CARRIED_BYTES.max(largest.saturating_mul(4)) {
                continue;
            }
            match self.reach(&mut vec![(Arc::clone(&graph), Reason::Carried)]) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory => continue,
                reached => reached?,
            }
            let value = self.values.resolve(&graph);
            if let (Some(input), None) = (value.as_input(), &self.explanation) {
                memo.remember(&input.view, false);
                // The user may still hold the graph itself, and build on it again.
                if !Arc::ptr_eq(value, &graph) {
                    let _ = graph.known.set(Arc::clone(value));
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn run(&mut self, roots: &[Root<'_>], targets: Option<Targets<'_>>) -> Result<Views> {
        let mut goals = Vec::new();
        loop {
            self.reason = None;
            match self.attempt(roots, targets, &mut goals)? {
                Progress::Done(results) => return Ok(results),
                Progress::Again => self.reach(&mut goals)?,
                Progress::Apart => return self.run_apart(roots, targets),
                Progress::ThroughCopies => {
                    return self
                        .run_through_copies(roots, targets.expect("only targets need copies"));
                }
            }
        }
    }

    /// Computes a stack of goals. A goal may push other goals that it needs first.
    fn reach(&mut self, goals: &mut Vec<Goal>) -> Result<()> {
        while let Some((node, reason)) = goals.pop() {
            if self.values.resolve(&node).as_input().is_some() {
                continue;
            }
            let mut together = match node.call() {
                Some(_) => self.needs().0.siblings(&node),
                None => Vec::new(),
            };
            together.retain(|sibling| self.values.resolve(sibling).as_input().is_none());
            together.insert(0, Arc::clone(&node));
            let mut roots: Vec<Root<'_>> =
                together.iter().map(|node| (node, &node.shape[..])).collect();
            let mut first = Vec::new();
            self.reason = Some(reason);
            let mut progress = self.attempt(&roots, None, &mut first)?;
            while matches!(progress, Progress::Apart) && roots.len() > 1 {
                roots.truncate(roots.len() / 2);
                progress = self.attempt(&roots, None, &mut first)?;
            }
            let Progress::Done(results) = progress else {
                goals.push((node, reason));
                goals.append(&mut first);
                continue;
            };
            let (needs, values) = self.needs();
            for (node, result) in together.iter().zip(results) {
                values.insert(node, result);
                needs.note_computed(node, values);
            }
        }
        Ok(())
    }

    fn needs(&mut self) -> (&mut Needs, &mut Values) {
        let needs = self.needs.get_or_insert_with(|| {
            let roots: Vec<_> = self.roots.iter().map(|root| root.0).collect();
            Box::new(Needs::of(&roots, &self.values))
        });
        (needs, &mut self.values)
    }

    fn run_through_copies(&mut self, roots: &[Root<'_>], targets: Targets<'_>) -> Result<Views> {
        let own: Vec<Root<'_>> = roots.iter().map(|root| (root.0, &root.0.shape[..])).collect();
        let mut copies: Vec<_> = self.run(&own, None)?.into_iter().map(Node::unwatched).collect();
        if self.may_have_failed.get() {
            // Each point reads only the element that it writes.
            for (copy, &target) in copies.iter_mut().zip(targets.views) {
                *copy = guard::unless_failed(self.stream, copy, Node::unwatched(target.clone()))?;
            }
        }
        let roots: Vec<_> = copies.iter().zip(roots).map(|(copy, root)| (copy, root.1)).collect();
        self.run(&roots, Some(Targets { are_read: false, are_guarded: true, ..targets }))
    }

    fn run_apart(&mut self, roots: &[Root<'_>], targets: Option<Targets<'_>>) -> Result<Views> {
        if let Some(targets @ Targets { are_read: true, .. }) = targets {
            return self.run_through_copies(roots, targets);
        }
        if targets.is_some() && self.stage == Stage::Start {
            self.stage = Stage::Rehearsing;
            self.run_apart(roots, targets)?;
            self.stage = Stage::Rehearsed;
        }
        // Split the roots where the shape changes, or in half if they all have one shape.
        let same = roots.iter().take_while(|root| root.1 == roots[0].1).count();
        let middle = if same < roots.len() { same } else { roots.len() / 2 };
        let mut results = Views::new();
        for part in [0..middle, middle..roots.len()] {
            let targets =
                targets.map(|targets| Targets { views: &targets.views[part.clone()], ..targets });
            results.extend(self.run(&roots[part], targets)?);
        }
        Ok(results)
    }
}
