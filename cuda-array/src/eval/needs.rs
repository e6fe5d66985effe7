//! Which nodes an evaluation of several kernels still needs, so that it can free the others'
//! values.

use std::sync::Arc;

use super::split::in_order;
use super::values::Values;
use crate::graph::Node;

pub(super) struct Needs {
    places: rustc_hash::FxHashMap<*const Node, usize>,
    nodes: Vec<Needed>,
}

struct Needed {
    node: Arc<Node>,
    /// The positions of the node's arguments in `nodes`. Emptied once the node has been computed or
    /// is no longer needed.
    args: Vec<usize>,
    /// How often the node occurs among the roots and in other nodes' `args`.
    users: usize,
}

impl Needs {
    pub(super) fn of(roots: &[&Arc<Node>], values: &Values) -> Self {
        let (order, places) = in_order(roots, values);
        let mut users = vec![0; order.len()];
        let roots = roots.iter().filter_map(|root| places.get(&Arc::as_ptr(values.resolve(root))));
        order.iter().flat_map(|entry| &entry.1).chain(roots).for_each(|&place| users[place] += 1);
        let nodes = order.into_iter().zip(users).map(|((node, args), users)| Needed {
            node: Arc::clone(node),
            args,
            users,
        });
        Self { nodes: nodes.collect(), places }
    }

    /// The other results of the call behind `node` that are still needed.
    pub(super) fn siblings(&self, node: &Arc<Node>) -> Vec<Arc<Node>> {
        let is_wanted = |other: &&Needed| {
            other.users > 0 && !Arc::ptr_eq(&other.node, node) && node.is_sibling_of(&other.node)
        };
        self.nodes.iter().filter(is_wanted).map(|other| Arc::clone(&other.node)).collect()
    }

    /// Drops the values that were needed only to compute `node`.
    pub(super) fn note_computed(&mut self, node: &Arc<Node>, values: &mut Values) {
        let Some(&place) = self.places.get(&Arc::as_ptr(node)) else { return };
        let mut used = std::mem::take(&mut self.nodes[place].args);
        while let Some(place) = used.pop() {
            let arg = &mut self.nodes[place];
            arg.users -= 1;
            if arg.users == 0 {
                values.remove(&arg.node);
                used.append(&mut arg.args);
            }
        }
    }

    /// Lets the reductions that the last kernels read keep their values.
    pub(super) fn keep_reductions(&self, values: &Values) {
        self.nodes.iter().for_each(|needed| values.keep(&needed.node));
    }
}
