//! Orders a function's operations so that lanes which diverge at a branch reconverge soon.
//!
//! The compiler may put a basic block anywhere, so the order of the text is of no use. Reverse
//! postorder puts each join after all its predecessors. Visiting a loop's exits first puts them
//! after the whole loop.

use crate::machine::{Action, Op, Pc, Slot};

/// Each operation's successors, as indices into `code`, which starts at `entry`.
fn successors(code: &[Op], entry: Pc) -> Vec<Vec<usize>> {
    let next = |(index, op): (usize, &Op)| {
        let (targets, goes_on): (&[Pc], _) = match &op.action {
            Action::Branch(target) => (std::slice::from_ref(target), false),
            Action::Switch(switch) => (&switch.targets, false),
            Action::Return | Action::Exit => (&[], false),
            _ => (&[], true),
        };
        let after = (goes_on || op.guard != Slot::TRUE).then_some(index + 1);
        targets.iter().map(|target| (target - entry) as usize).chain(after).collect()
    };
    code.iter().enumerate().map(next).collect()
}

/// The reachable operations in postorder, and the edges that close loops.
fn search(successors: &[Vec<usize>]) -> (Vec<usize>, Vec<(usize, usize)>) {
    let (mut postorder, mut back_edges) = (Vec::new(), Vec::new());
    let (mut visited, mut on_path) = (vec![false; successors.len()], vec![false; successors.len()]);
    let mut path = vec![(0, successors[0].iter())];
    (visited[0], on_path[0]) = (true, true);
    while let Some((node, rest)) = path.last_mut() {
        match rest.next() {
            Some(&next) if on_path[next] => back_edges.push((next, *node)),
            Some(&next) if visited[next] => {}
            Some(&next) => {
                (visited[next], on_path[next]) = (true, true);
                path.push((next, successors[next].iter()));
            }
            None => {
                on_path[*node] = false;
                postorder.push(*node);
                path.pop();
            }
        }
    }
    (postorder, back_edges)
}

/// How many loops each operation is in.
fn loop_depths(successors: &[Vec<usize>]) -> Vec<u32> {
    let mut predecessors = vec![Vec::new(); successors.len()];
    for (node, nexts) in successors.iter().enumerate() {
        nexts.iter().for_each(|&next| predecessors[next].push(node));
    }
    let (_, mut back_edges) = search(successors);
    back_edges.sort_unstable();
    let mut depths = vec![0; successors.len()];
    let mut last_loop = vec![usize::MAX; successors.len()];
    for edges in back_edges.chunk_by(|a, b| a.0 == b.0) {
        let head = edges[0].0;
        let mut pending: Vec<_> = edges.iter().map(|&(_, latch)| latch).chain([head]).collect();
        while let Some(node) = pending.pop() {
            if std::mem::replace(&mut last_loop[node], head) != head {
                depths[node] += 1;
                if node != head {
                    pending.extend(&predecessors[node]);
                }
            }
        }
    }
    depths
}

pub(super) fn assign(code: &mut [Op], entry: Pc) {
    let mut successors = successors(code, entry);
    let depths = loop_depths(&successors);
    successors.iter_mut().for_each(|nexts| nexts.sort_by_key(|&next| depths[next]));
    for (rank, &node) in search(&successors).0.iter().rev().enumerate() {
        code[node].rank = rank as u32;
    }
    // Lanes that skipped a call wait after it for those that made it.
    for index in 1..code.len() {
        code[index].is_join |= matches!(code[index - 1].action, Action::Call(_));
    }
}
