//! Writing to an array that exists, without changing the value of any expression that reads it.

use std::sync::Arc;

use cuda_safe::{Graph, Result, Stream};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::values::Values;
use super::{Evaluation, Targets, evaluate, evaluate_one};
use crate::error::ensure;
use crate::expr::Node;
use crate::layout::broadcast_shapes;
use crate::view::View;

/// Stores each graph's value, as it is before any is stored, in its target. The types match, and
/// nothing else of the caller's holds the graphs.
pub(crate) fn assign(stream: &Stream, targets: &[&View], nodes: &[Arc<Node>]) -> Result<()> {
    for (target, node) in targets.iter().zip(nodes) {
        target.check_writable()?;
        let (from, to) = (&node.shape[..], target.shape());
        let fits = broadcast_shapes(from, to).is_ok_and(|both| both[..] == *to);
        if !fits {
            return assign_widened(stream, targets, nodes);
        }
    }
    let overlaps_earlier =
        |index: usize| targets[..index].iter().any(|earlier| earlier.may_overlap(targets[index]));
    if (1..targets.len()).any(overlaps_earlier) {
        let values = evaluate(stream, &nodes.iter().collect::<Vec<_>>())?;
        return targets
            .iter()
            .zip(values)
            .try_for_each(|(target, value)| assign(stream, &[target], &[Node::input(value)]));
    }

    let _claims: SmallVec<[_; 2]> =
        targets.iter().map(|target| target.storage.claim(target.bounds())).collect();
    let readers: SmallVec<[_; 4]> =
        targets.iter().flat_map(|target| readers_of(target, false)).collect();
    let consumed =
        if readers.is_empty() { FxHashSet::default() } else { held_only_by(nodes, &readers) };
    for reader in readers.iter().filter(|reader| !consumed.contains(&Arc::as_ptr(reader))) {
        copy_aside(stream, reader)?;
    }
    // Arrays made from spans of one allocation have storages of their own, and know no readers.
    let are_read = !consumed.is_empty()
        || nodes.iter().any(|node| node.reads_foreign)
        || targets.iter().any(|target| target.storage.is_foreign);
    let roots: SmallVec<[_; 2]> =
        nodes.iter().zip(targets).map(|(node, target)| (node, target.shape())).collect();
    Evaluation { stream, values: Values::new() }
        .run(&roots, Some(Targets { views: targets, are_read }))
        .map(drop)
}

/// As in NumPy, a value may have more axes than its target if those are the first, and of size 1.
#[cold]
fn assign_widened(stream: &Stream, targets: &[&View], nodes: &[Arc<Node>]) -> Result<()> {
    let widened = targets.iter().zip(nodes).map(|(target, node)| {
        let (from, to) = (&node.shape[..], target.shape());
        let layout = target.layout.with_rank(from.len());
        let fits = broadcast_shapes(from, &layout.shape).is_ok_and(|both| both == layout.shape);
        ensure!(fits, "shape {from:?} does not broadcast to {to:?}");
        Ok(target.with(layout))
    });
    let widened = widened.collect::<Result<Vec<_>>>()?;
    assign(stream, &widened.iter().collect::<Vec<_>>(), nodes)
}

/// Announces the one write to `target`, which has elements, that `launch` submits.
pub(crate) fn announced(
    stream: &Stream,
    target: &View,
    launch: impl FnOnce() -> Result<()>,
) -> Result<()> {
    target.check_writable()?;
    let _claim = target.storage.claim(target.bounds());
    readers_of(target, false).try_for_each(|reader| copy_aside(stream, &reader))?;
    target.storage.begin_write();
    let launched = launch();
    target.storage.end_write(launched.is_ok());
    launched
}

/// Prepares for a write to `target` that will not be announced, such as a user's kernel's.
pub(crate) fn before_foreign_write(stream: &Stream, target: &View) -> Result<()> {
    target.check_writable()?;
    // The count of writes is the whole allocation's, so readers of other parts would fail too.
    readers_of(target, true).try_for_each(|reader| copy_aside(stream, &reader))
}

fn readers_of(target: &View, of_any_part: bool) -> impl Iterator<Item = Arc<Node>> {
    target.storage.live_readers().into_iter().filter(move |reader| {
        reader.known.get().is_none()
            && reader.as_input().is_some_and(|input| of_any_part || input.view.may_overlap(target))
    })
}

/// Those of `readers` that nothing holds but `roots`, their graphs and the list itself.
fn held_only_by(roots: &[Arc<Node>], readers: &[Arc<Node>]) -> FxHashSet<*const Node> {
    let mut holders: FxHashMap<*const Node, usize> = FxHashMap::default();
    readers.iter().for_each(|reader| *holders.entry(Arc::as_ptr(reader)).or_default() += 1);
    let mut consumed = FxHashSet::default();
    let mut stack: Vec<_> = roots.iter().collect();
    // A node is gone through once all its holders have been, so one that is held from outside hides
    // everything below it.
    while let Some(node) = stack.pop() {
        let seen = holders.entry(Arc::as_ptr(node)).or_default();
        *seen += 1;
        if *seen == Arc::strong_count(node) {
            stack.extend(node.args.iter().chain(node.known.get()));
            consumed.insert(Arc::as_ptr(node));
        }
    }
    readers.iter().map(Arc::as_ptr).filter(|reader| consumed.contains(reader)).collect()
}

fn copy_aside(stream: &Stream, reader: &Arc<Node>) -> Result<()> {
    let Some(input) = reader.as_input().filter(|_| reader.known.get().is_none()) else {
        return Ok(());
    };
    // Its value is lost already, which evaluating it will report.
    if input.is_stale() {
        return Ok(());
    }
    let distinct = || input.view.with(input.view.layout.without_repeats());
    let copy = || evaluate_one(stream, &Node::input_of_writer(distinct()));
    // An expression from before this capture wants the values of now, not those at each replay.
    let copy = if input.capture == Graph::current_capture() {
        copy()
    } else {
        Graph::outside_capture(copy)
    }?;
    let _ = reader.known.set(Node::input(copy.with(copy.layout.broadcast_to(&reader.shape)?)));
    Ok(())
}
