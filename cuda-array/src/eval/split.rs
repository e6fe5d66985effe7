//! Cutting a graph that is too large for one kernel.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::values::Values;
use crate::graph::{Callee, Node, Op};

/// The most that one kernel may cost. A unit is one word of parameters, or a comparable cost in
/// registers and compile time. Old drivers allow 512 words, which must also hold the axes.
pub(super) const BUDGET: usize = 420;

#[inline]
pub(super) fn operand_cost(rank: usize) -> usize {
    (rank + 3).max(12)
}

#[inline]
pub(super) fn cost(node: &Node, rank: usize) -> usize {
    match node.op {
        Op::Input(_) | Op::Indices(_) | Op::View(_) => operand_cost(rank),
        // The results of one call share their steps. The first result adds four steps.
        Op::Reduce { function: Callee::Part(..), .. } => 8,
        Op::Reduce { .. } | Op::Scan { .. } | Op::Sink(_) | Op::Collect { .. } => 12,
        Op::Apply(Callee::Part(..)) | Op::Rows { .. } => 4,
        Op::Table => 3,
        Op::Scalar(_) | Op::Apply(_) | Op::Check(_) => 2,
        Op::Memo(_) => 0,
    }
}

/// Nodes, each with the places of its arguments in the list.
type Order<'a> = Vec<(&'a Arc<Node>, Vec<usize>)>;

/// Sorts the nodes topologically: each appears once, after its arguments. Also returns each node's
/// position.
pub(super) fn in_order<'a>(
    roots: &[&'a Arc<Node>],
    values: &'a Values,
) -> (Order<'a>, FxHashMap<*const Node, usize>) {
    let (mut order, mut places) = (Vec::new(), FxHashMap::default());
    let mut stack: Vec<_> = roots.iter().map(|root| values.resolve(root)).collect();
    while let Some(&node) = stack.last() {
        let args: Vec<_> = node.args.iter().map(|arg| values.resolve(arg)).collect();
        let waiting = stack.len();
        stack.extend(args.iter().rev().filter(|arg| !places.contains_key(&Arc::as_ptr(arg))));
        if stack.len() == waiting {
            stack.pop();
            if !places.contains_key(&Arc::as_ptr(node)) {
                order.push((node, args.iter().map(|arg| places[&Arc::as_ptr(arg)]).collect()));
                places.insert(Arc::as_ptr(node), order.len() - 1);
            }
        }
    }
    (order, places)
}

/// The nodes to compute first, in order, so that each of them and each root fits the budget.
pub(super) fn cuts(roots: &[&Arc<Node>], rank: usize, values: &Values) -> Vec<Arc<Node>> {
    let (order, _) = in_order(roots, values);
    let rank = order.iter().map(|entry| entry.0.shape.len()).fold(rank, usize::max);
    let mut is_cut = vec![false; order.len()];
    let mut users = vec![0usize; order.len()];
    order.iter().flat_map(|entry| &entry.1).for_each(|&arg| users[arg] += 1);
    // For each node, the nodes that its kernel would hold. An entry is kept until the node's last
    // user has been seen.
    let mut contents: Vec<Vec<usize>> = vec![Vec::new(); order.len()];

    for (place, (_, args)) in order.iter().enumerate() {
        contents[place] = loop {
            let mut all = contents_of(place, args, &contents, &is_cut);
            all.sort_unstable();
            all.dedup();
            let costs = all.iter().map(|&part| {
                if is_cut[part] { operand_cost(rank) } else { cost(order[part].0, rank) }
            });
            let can_cut = |arg: &&usize| {
                !is_cut[**arg]
                    && !order[**arg].1.is_empty()
                    && !matches!(order[**arg].0.op, Op::Table)
            };
            match args.iter().filter(can_cut).max_by_key(|&&arg| contents[arg].len()) {
                Some(&largest) if costs.sum::<usize>() + operand_cost(rank) > BUDGET => {
                    is_cut[largest] = true
                }
                _ => break all,
            }
        };
        for &arg in args {
            users[arg] -= 1;
            if users[arg] == 0 && !order[arg].1.is_empty() {
                contents[arg] = Vec::new();
            }
        }
    }

    order.iter().zip(is_cut).filter(|pair| pair.1).map(|(entry, _)| Arc::clone(entry.0)).collect()
}

fn contents_of(
    place: usize,
    args: &[usize],
    contents: &[Vec<usize>],
    is_cut: &[bool],
) -> Vec<usize> {
    let inner = args.iter().filter(|&&arg| !is_cut[arg]).flat_map(|&arg| &contents[arg]);
    inner.chain(args).copied().chain([place]).collect()
}
