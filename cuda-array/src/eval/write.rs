//! Writing to an array that exists, without changing the value of any expression that reads it.

use std::cell::OnceCell;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use cuda_safe::{Graph, Result, Stream};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::values::Values;
use super::{Evaluation, Targets, evaluate_one, guard};
use crate::error::ensure;
use crate::graph::{Claim, Node, View};
use crate::layout::broadcast_shapes;

/// Stores each graph's value in its target. All values are those from before the first store. The
/// types must match, and the caller must hold the graphs only through `nodes`.
pub(crate) fn assign(stream: &Stream, targets: &[&View], nodes: &[Arc<Node>]) -> Result<()> {
    for (target, node) in targets.iter().zip(nodes) {
        target.check_writable()?;
        let (from, to) = (&node.shape[..], target.shape());
        let fits = broadcast_shapes(from, to).is_ok_and(|both| both[..] == *to);
        if !fits {
            return assign_widened(stream, targets, nodes);
        }
    }
    if targets.iter().any(|target| guard::is_written_by_replays(target))
        && stream.failure_flag().is_some()
    {
        let guarded =
            |(target, node): (&&View, _)| guard::unless_failed(stream, node, Node::input(target));
        let guarded = targets.iter().zip(nodes).map(guarded).collect::<Result<Vec<_>>>()?;
        return store(stream, targets, &guarded, nodes);
    }
    store(stream, targets, nodes, &[])
}

/// `parts` are nodes below `nodes` that the caller holds too.
#[inline]
fn store(
    stream: &Stream,
    targets: &[&View],
    nodes: &[Arc<Node>],
    parts: &[Arc<Node>],
) -> Result<()> {
    let values = Values::new(nodes);
    let readers: SmallVec<[_; 4]> = targets.iter().flat_map(|target| readers_of(target)).collect();
    let consumed = match readers.is_empty() {
        true => FxHashSet::default(),
        false => held_only_by(nodes.iter().chain(parts), &readers, &values),
    };
    // The assigned graphs may hold some of these readers too, so copy the readers before anything
    // is planned.
    let write = Write { targets, consumed, claims: OnceCell::new() };
    copy_aside(stream, readers.into_iter().filter(|reader| write.must_copy(reader)))?;

    let overlap = (1..targets.len())
        .any(|index| targets[..index].iter().any(|earlier| earlier.may_overlap(targets[index])));
    // Memory that was lent twice has two records, and each knows only its own readers. So assume
    // that foreign memory is read.
    let are_read = !write.consumed.is_empty()
        || nodes.iter().any(|node| node.reads_foreign)
        || targets.iter().any(|target| target.storage.is_foreign);
    let roots: SmallVec<[_; 2]> =
        nodes.iter().zip(targets).map(|(node, target)| (node, target.shape())).collect();
    let targets =
        Targets { views: targets, are_read, overlap, are_guarded: false, write: Some(&write) };
    Evaluation::new(stream, &roots, Some(targets), values).finish().map(drop)
}

/// Assigns values that have more axes than their targets. As in NumPy, the extra axes must come
/// first and have size 1.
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

/// An assignment that is under way.
pub(super) struct Write<'a> {
    targets: &'a [&'a View],
    /// The readers that only the assigned graphs hold. They need no copy.
    consumed: FxHashSet<*const Node>,
    claims: OnceCell<SmallVec<[Claim; 2]>>,
}

impl Write<'_> {
    fn must_copy(&self, reader: &Arc<Node>) -> bool {
        !self.consumed.contains(&Arc::as_ptr(reader))
    }

    /// Claims the targets, just before the first kernel that writes one, and copies aside the
    /// readers that have come since the assignment began.
    #[inline]
    pub(super) fn claim(&self, stream: &Stream) -> Result<()> {
        if self.claims.get().is_some() {
            return Ok(());
        }
        self.claims.get_or_init(|| self.targets.iter().map(|target| target.claim()).collect());
        let readers = self.targets.iter().flat_map(|target| readers_of(target));
        copy_aside(stream, readers.filter(|reader| self.must_copy(reader)))
    }
}

/// Prepares for writes to `target` that are submitted while the claim lives.
pub(crate) fn announce(stream: &Stream, target: &View) -> Result<Claim> {
    target.check_writable()?;
    let claim = target.claim();
    copy_aside(stream, readers_of(target)).map(|()| claim)
}

/// Gives a private copy to each evaluated expression whose result is in `view`. Such expressions
/// have dropped their graphs, so an unannounced write would lose their values.
pub(crate) fn detach_memos(stream: &Stream, view: &View) -> Result<()> {
    let is_result = |reader: &Arc<Node>| reader.as_input().is_some_and(|input| input.is_result);
    copy_aside(stream, readers_of(view).filter(is_result))
}

fn readers_of(target: &View) -> impl Iterator<Item = Arc<Node>> + use<> {
    let mut of_aliases = Vec::new();
    target.visit_aliases(|read| of_aliases.extend(read.watchers::<Node>()));
    target.read().watchers::<Node>().chain(of_aliases).filter(|reader| reader.known.get().is_none())
}

/// The `readers` that are held only by `roots`, by their graphs and by the list itself.
fn held_only_by<'a>(
    roots: impl Iterator<Item = &'a Arc<Node>>,
    readers: &[Arc<Node>],
    values: &'a Values,
) -> FxHashSet<*const Node> {
    let mut holders: FxHashMap<*const Node, usize> = FxHashMap::default();
    readers.iter().for_each(|reader| *holders.entry(Arc::as_ptr(reader)).or_default() += 1);
    let mut consumed = FxHashSet::default();
    let mut stack: Vec<_> = roots.collect();
    // A node is visited once all its holders have been. So a node that is also held from outside is
    // never visited, and neither is anything below it.
    while let Some(node) = stack.pop() {
        let seen = holders.entry(Arc::as_ptr(node)).or_default();
        *seen += 1;
        if *seen == Arc::strong_count(node) {
            stack.extend(node.args.iter().chain(node.known.get()));
            // A memo's contents count twice, since both the memo and `values` hold them.
            stack.extend(values.in_memo(node).into_iter().flat_map(|contents| [contents; 2]));
            consumed.insert(Arc::as_ptr(node));
        }
    }
    readers.iter().map(Arc::as_ptr).filter(|reader| consumed.contains(reader)).collect()
}

/// Gives each of `readers` a copy of its elements. Readers of the same elements share one copy.
#[inline]
fn copy_aside(stream: &Stream, readers: impl Iterator<Item = Arc<Node>>) -> Result<()> {
    let mut copies = FxHashMap::default();
    for reader in readers {
        let Some(input) = reader.as_input().filter(|_| reader.known.get().is_none()) else {
            continue;
        };
        let View { layout, dtype, .. } = &input.view;
        let elements = (input.view.address(), *dtype, layout.shape.clone(), layout.strides.clone());
        let copy = match copies.entry((elements, input.capture)) {
            Entry::Occupied(copy) => copy.into_mut(),
            Entry::Vacant(place) if input.capture == Graph::current_capture() => {
                place.insert(snapshot(stream, &input.view)?)
            }
            // An expression from before this capture needs the current values, not those at each
            // replay.
            Entry::Vacant(place) => {
                place.insert(Graph::outside_capture(|| snapshot(stream, &input.view))?)
            }
        };
        // If another thread's write came before our copy, that thread has either made its own copy
        // or lost the value.
        if !input.is_stale() {
            let _ = reader.known.set(Arc::clone(copy));
        }
    }
    Ok(())
}

/// The values that `view` has now, whatever writes to it are under way.
#[inline]
pub(crate) fn reader(stream: &Stream, view: &View) -> Arc<Node> {
    let node = Node::input(view);
    match node.as_input().is_some_and(|input| input.may_be_missed()) {
        // Where no copy can be made, as in a callback, the write may make evaluation an error.
        true => snapshot(stream, view).unwrap_or(node),
        false => node,
    }
}

/// An input with a copy of what `view` holds now, which nothing can write.
fn snapshot(stream: &Stream, view: &View) -> Result<Arc<Node>> {
    let copy = evaluate_one(stream, &Node::unwatched(view.with(view.layout.without_repeats())))?;
    Ok(Node::unwatched(copy.with(copy.layout.broadcast_to(view.shape())?)))
}
