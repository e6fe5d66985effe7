//! Graphs whose edges are the entries of a square matrix, as in `scipy.sparse.csgraph`.
//!
//! ```
//! # use cuda_array::{Array, sparse::{Format, Matrix, csgraph::{self, Connection}}};
//! # let gpu = cuda_array::Stream::on_device(0)?;
//! // One edge, from node 0 to node 2.
//! let edges = Array::from_slice(&gpu, [3, 3], &[0.0f32, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0])?;
//! let graph = Matrix::from_dense(&edges, Format::Csr)?;
//! let (count, labels) = csgraph::connected_components(&graph, Connection::Weak)?;
//! assert_eq!((count, labels.to_vec()?), (2, vec![0, 1, 0]));
//! # Ok::<(), cuda_array::Error>(())
//! ```

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::{Matrix, iota};
use crate::extend::{Header, compile_ahead, ensure, header, host, look_up, named};
use crate::{Array, Number};

static GRAPH: Header = header!("graph.cu" in "kernels"; header!("label.cu" in "../ndimage/kernels"), header!("boundary.cuh" in "../ndimage/kernels"));

/// When two nodes are in one component.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Connection {
    /// A path joins the nodes, whichever way its edges point.
    #[doc(alias = "undirected")]
    Weak,
    /// A path leads from each node to the other. This search runs on the host.
    Strong,
}

/// The number of connected components, and each node's component. Components are numbered from 0,
/// in the order of their first nodes. Every stored entry is an edge, even if its value is 0.
///
/// # Errors
/// If the matrix is not square or has 2³¹ rows or more, or if memory runs out.
pub fn connected_components<T: Number>(
    graph: &Matrix<T>,
    connection: Connection,
) -> Result<(usize, Array<i32>)> {
    named("connected_components", || {
        let (stream, nodes) = (graph.stream(), graph.side()?);
        ensure!(i32::try_from(nodes).is_ok(), "{nodes} nodes are more than an i32 can number");
        if nodes == 0 {
            return Ok((0, Array::zeros(stream, [0])?));
        }
        let firsts = match connection {
            Connection::Weak => weak(graph, nodes)?,
            // Reversing every edge changes no component, so CSC works as well as CSR.
            Connection::Strong => {
                let pointers = graph.pattern.pointers()?.all().to_vec()?;
                let targets = graph.pattern.indices.all().cast::<u32>().to_vec()?;
                Array::from_slice(stream, [nodes], &strong(&pointers, &targets)?)?
            }
        };
        let numbers = firsts.equal(iota(stream, nodes)).cumsum(0).eval()?;
        let labels = (look_up(&numbers, &firsts) - 1).cast().eval()?;
        Ok((numbers.slice_axis(0, -1)?.item()? as usize, labels))
    })
}

/// The first node of each node's component.
fn weak<T: Number>(graph: &Matrix<T>, nodes: usize) -> Result<Array<i64>> {
    let (stream, edges) = (graph.stream(), graph.nnz());
    let [join, find] = ["sparse::join_edges", "sparse::find_first_nodes"]
        .map(|name| GRAPH.instance(name, &[&"u32"]));
    let prepare = || Ok((graph.coords()?, iota(stream, nodes).cast::<u32>().eval()?));
    let ([from, to], parents) = compile_ahead(stream, [&join, &find], prepare)?;
    // SAFETY: both ends of each edge, and every parent, are below `nodes`. The second kernel writes
    // every element of `firsts`.
    unsafe {
        let arguments = (parents.pointer_mut()?, from.pointer(), to.pointer(), edges);
        stream.launch(&*join.load(stream)?, Launch::over(edges.max(1)), arguments)?;
        let firsts = Array::<i64>::uninit(stream, [nodes])?;
        let arguments = (parents.pointer_mut()?, firsts.pointer_mut()?, nodes);
        stream.launch(&*find.load(stream)?, Launch::over(nodes), arguments)?;
        Ok(firsts)
    }
}

/// The first node of each node's strong component, by Tarjan's algorithm without recursion. It
/// takes linear time on every graph, whereas the parallel methods need a launch for each step of
/// the longest path.
fn strong(pointers: &[i64], targets: &[u32]) -> Result<Vec<i64>> {
    const UNSEEN: u32 = 0;
    const CLOSED: u32 = u32::MAX;
    let nodes = pointers.len() - 1;
    // For a node on the stack `open`, `reach` is its low-link: the lowest height in the stack that
    // the node is known to reach.
    let (mut reach, mut firsts) = (host::filled(UNSEEN, nodes)?, host::filled(0, nodes)?);
    let (mut open, mut path) = (host::room_for(nodes)?, host::room_for(nodes)?);
    for start in 0..nodes {
        let mut entering = (reach[start] == UNSEEN).then_some(start);
        loop {
            if let Some(node) = entering.take() {
                open.push(node);
                reach[node] = open.len() as u32;
                path.push((node, open.len(), pointers[node]));
            }
            let Some(&mut (node, height, ref mut edge)) = path.last_mut() else { break };
            if *edge < pointers[node + 1] {
                let next = targets[*edge as usize] as usize;
                match reach[next] {
                    UNSEEN => entering = Some(next),
                    theirs => (reach[node], *edge) = (reach[node].min(theirs), *edge + 1),
                }
                continue;
            }
            path.pop();
            if reach[node] as usize == height {
                let first = open[height - 1..].iter().fold(node, |a, &b| a.min(b));
                for member in open.drain(height - 1..) {
                    (reach[member], firsts[member]) = (CLOSED, first as i64);
                }
            }
        }
    }
    Ok(firsts)
}
