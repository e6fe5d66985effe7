//! The nodes whose values are already in memory.

use std::sync::Arc;

use crate::graph::{Node, Op, View};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone)]
pub(super) struct Values {
    /// Substitutes for nodes during one evaluation: a value that has been computed, or what a memo
    /// held at the start. The evaluation's roots keep the keys alive.
    passing: FxHashMap<*const Node, Arc<Node>>,
    /// Whether a CUDA graph is being captured. Such a graph must compute its reductions at each
    /// replay, and has no values before the first.
    pub(super) capturing: bool,
    /// The memos that carry the state of a loop and have no value yet, each with its graph.
    pub(super) carried: Vec<(Arc<Node>, Arc<Node>)>,
}

impl Values {
    #[inline]
    pub(super) fn new<'a>(roots: impl IntoIterator<Item = &'a Arc<Node>>) -> Self {
        let capturing = cuda_safe::Graph::current_capture().is_some();
        let mut values = Self { passing: FxHashMap::default(), capturing, carried: Vec::new() };
        roots.into_iter().filter(|root| root.has_memos).for_each(|root| values.open_memos(root));
        values
    }

    /// Takes a snapshot of each memo below `root`, since another thread may replace a memo's
    /// contents at any time.
    fn open_memos(&mut self, root: &Arc<Node>) {
        // Each node's flag says whether the node is part of a loop's state that is about to be
        // computed.
        let (mut stack, mut seen) =
            (vec![(Arc::clone(root), self.capturing)], FxHashSet::default());
        while let Some((node, mut is_covered)) = stack.pop() {
            let contents = match &node.op {
                Op::Memo(memo) => {
                    let contents = self.passing.entry(Arc::as_ptr(&node));
                    let contents = &*contents.or_insert_with(|| memo.contents());
                    if !(is_covered || node.is_reduced() || contents.as_input().is_some()) {
                        self.carried.push((Arc::clone(&node), Arc::clone(contents)));
                        is_covered = true;
                    }
                    std::slice::from_ref(contents)
                }
                _ => &node.args[..],
            };
            let is_new = |arg: &&Arc<Node>| arg.has_memos && seen.insert(Arc::as_ptr(arg));
            stack.extend(contents.iter().filter(is_new).map(|arg| (Arc::clone(arg), is_covered)));
        }
    }

    /// The graph or the value in `node`, if that is a memo.
    pub(super) fn in_memo(&self, node: &Arc<Node>) -> Option<&Arc<Node>> {
        matches!(node.op, Op::Memo(_)).then(|| self.passing.get(&Arc::as_ptr(node)))?
    }

    /// The input that holds the value of `node`, or else the node that computes it.
    #[inline]
    pub(super) fn resolve<'a>(&'a self, mut node: &'a Arc<Node>) -> &'a Arc<Node> {
        loop {
            let lasting =
                node.known.get().filter(|_| !self.capturing || matches!(node.op, Op::Input(_)));
            match lasting.or_else(|| {
                (!self.passing.is_empty()).then(|| self.passing.get(&Arc::as_ptr(node)))?
            }) {
                Some(value) => node = value,
                None => return node,
            }
        }
    }

    pub(super) fn insert(&mut self, node: &Arc<Node>, value: View) {
        self.passing.insert(Arc::as_ptr(node), Node::unwatched(value));
    }

    pub(super) fn remove(&mut self, node: &Arc<Node>) {
        self.passing.remove(&Arc::as_ptr(node));
    }

    /// If `node` is a reduction whose value has not been freed, lets it keep that value for later
    /// evaluations.
    pub(super) fn keep(&self, node: &Arc<Node>) {
        if let (Op::Reduce { .. }, Some(value)) = (&node.op, self.passing.get(&Arc::as_ptr(node)))
            && !self.capturing
        {
            let _ = node.known.set(Arc::clone(value));
        }
    }
}
