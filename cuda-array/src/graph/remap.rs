//! Views of graphs: the same values at other indices.
//!
//! A view of an element-wise function equals that function of views. So a small graph is rebuilt
//! over views of its leaves, and still fuses. Any other graph is computed first, and an
//! [`Op::View`] reads the result.

use std::sync::Arc;

use cuda_safe::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::memo::MemoKind;
use super::{Callee, Node, Op};
use crate::DType;
use crate::element::Scalar;
use crate::kernel::{Header, header};
use crate::layout::{Layout, Shape, Strides, broadcast_shapes, checked_len};

static REMAP: Header = header!("remap.cuh");

type ViewOfLeaf<'a> = dyn Fn(&Arc<Node>) -> Result<Option<Arc<Node>>> + 'a;

/// The largest graph that is rebuilt for a view. A larger one is computed once and then viewed.
/// Otherwise each of several views would compute it again, and views of those views would double
/// the work at every step.
const MAX_NODES: usize = 24;

/// Maps a source's layout and element size to the layout of a view. Gives `None` if strides cannot
/// express the view, which never happens for a contiguous source.
pub(crate) type Change<'a> = &'a dyn Fn(&Layout, usize) -> Result<Option<Layout>>;

/// Where the points along one axis of a result take their values from.
#[derive(Clone, Copy)]
pub(crate) struct Lookup {
    pub(crate) axis: usize,
    /// The result's size along `axis`.
    pub(crate) size: usize,
    /// A function of `remap.cuh`, which is given the index, `shift` and the old size.
    pub(crate) function: &'static str,
    pub(crate) shift: i64,
}

impl Node {
    /// The view that `change` describes.
    pub(crate) fn viewed(self: &Arc<Self>, change: Change<'_>) -> Result<Arc<Self>> {
        let shape = change(&Layout::contiguous(&self.shape), 1)?.map(|layout| layout.shape);
        let shape = shape.expect("every view of a contiguous layout has strides");
        checked_len(&shape)?;
        self.rebuilt(&shape, &|leaf| {
            let (layout, size) = leaf.elements();
            let layout = change(&layout.broadcast_to(&self.shape)?, size)?;
            Ok(layout.and_then(|layout| leaf.seen_as(layout.without_repeats())))
        })
    }

    /// The values at the indices that `lookups` give. Each look-up is for a different axis.
    pub(crate) fn looked_up(self: &Arc<Self>, lookups: &[Lookup]) -> Result<Arc<Self>> {
        let mut shape = self.shape.clone();
        lookups.iter().for_each(|lookup| shape[lookup.axis] = lookup.size);
        checked_len(&shape)?;
        let sources: Vec<_> = lookups.iter().map(|lookup| lookup.apply(&self.shape)).collect();
        self.rebuilt(&shape, &|leaf| {
            let (layout, size) = leaf.elements();
            let mut rest = layout.broadcast_to(&self.shape)?;
            let strides: Vec<_> = lookups
                .iter()
                .map(|lookup| std::mem::take(&mut rest.strides[lookup.axis]))
                .collect();
            let rest = rest.without_repeats();
            if strides.iter().all(|&stride| stride == 0) {
                return Ok(leaf.seen_as(rest));
            }
            let (table, start) = match leaf.op {
                Op::Indices(_) => (None, 0),
                Op::Input(_) => {
                    let bounds = layout.bounds(size);
                    let (shape, strides) = (smallvec![bounds.len() / size], smallvec![1]);
                    let all = leaf.seen_as(Layout { offset: bounds.start, shape, strides });
                    let Some(all) = all else { return Ok(None) };
                    (Some(Self::table(all)), (layout.offset - bounds.start) / size)
                }
                _ => (Some(Self::table(Arc::clone(leaf.computed()))), layout.offset),
            };
            let mut place = Self::counting(&Layout { offset: start, ..rest });
            for (source, stride) in sources.iter().zip(strides).filter(|pair| pair.1 != 0) {
                let args = [place, Arc::clone(source), integer(stride as i64)];
                place = call(REMAP.callee("remap::step"), DType::I64, args);
            }
            Ok(Some(match table {
                Some(table) => call("op::take".into(), leaf.dtype, [place, table]),
                None => place,
            }))
        })
    }

    /// Rebuilds the graph with `leaf` applied to each leaf. If the graph is too large or `leaf`
    /// gives `None`, applies `leaf` to the whole graph's computed value instead.
    fn rebuilt(self: &Arc<Self>, shape: &[usize], leaf: &ViewOfLeaf<'_>) -> Result<Arc<Self>> {
        if shape.contains(&0) || self.shape.contains(&0) {
            return Ok(Self::scalar(self.dtype.nearest(0.0)).filling(shape));
        }
        // If someone else holds the memo, keep it: its value may yet be computed once for both.
        let graph = match Arc::strong_count(self) {
            1 if self.is_reduced() => self.contents().into_owned(),
            _ => Arc::clone(self).into_argument(),
        };
        let mut fused = None;
        if graph.is_small(&mut FxHashSet::default()) {
            fused = graph.over_leaves(leaf, &mut FxHashMap::default())?;
        }
        let result = match fused {
            Some(fused) => fused,
            None => {
                let is_computed = graph.is_element_wise();
                let computed =
                    if is_computed { graph } else { call("op::same".into(), graph.dtype, [graph]) };
                leaf(&computed)?.expect("any view of a computed value can be had")
            }
        };
        let result = result.filling(shape);
        let is_memo = self.is_reduced()
            && !result.args.is_empty()
            && checked_len(shape)? <= checked_len(&self.shape)?;
        Ok(if is_memo { result.in_memo(MemoKind::Reduced) } else { result })
    }

    fn is_element_wise(&self) -> bool {
        matches!(self.op, Op::Apply(_) | Op::Check(_))
    }

    fn is_small(&self, seen: &mut FxHashSet<*const Self>) -> bool {
        !seen.insert(self)
            || (seen.len() <= MAX_NODES
                && !(self.is_element_wise() && self.call().is_some_and(|call| call.is_heavy()))
                && (!self.is_element_wise() || self.args.iter().all(|arg| arg.is_small(seen))))
    }

    fn over_leaves(
        self: &Arc<Self>,
        leaf: &ViewOfLeaf<'_>,
        done: &mut FxHashMap<*const Self, Arc<Self>>,
    ) -> Result<Option<Arc<Self>>> {
        // A node without axes is the same at every index.
        if let Some(same) = done.get(&Arc::as_ptr(self)).or(self.shape.is_empty().then_some(self)) {
            return Ok(Some(Arc::clone(same)));
        }
        let op = match &self.op {
            Op::Apply(function) => Some(Op::Apply(function.clone())),
            Op::Check(requirement) => Some(Op::Check(requirement.clone())),
            _ => None,
        };
        let new = match op {
            Some(op) => {
                let args = self.args.iter().map(|arg| arg.over_leaves(leaf, done));
                args.collect::<Result<Option<_>>>()?.map(|args| joined(op, self.dtype, args))
            }
            None if self.as_input().is_some() => leaf(self.latest())?,
            None => leaf(self)?,
        };
        done.extend(new.iter().map(|new| (Arc::as_ptr(self), Arc::clone(new))));
        Ok(new)
    }

    /// The copy that holds this input's value if there is one, and otherwise the input itself.
    fn latest(self: &Arc<Self>) -> &Arc<Self> {
        self.known.get().unwrap_or(self)
    }

    /// The layout of a leaf's elements, and an element's size in the unit of that layout's offset.
    /// A value that has yet to be computed will be in a new row-major array.
    fn elements(&self) -> (Layout, usize) {
        match &self.op {
            Op::Input(input) => (input.view.layout.clone(), self.dtype.size()),
            Op::Indices(strides) => {
                (Layout { offset: 0, shape: self.shape.clone(), strides: strides.clone() }, 1)
            }
            Op::View(layout) => (layout.clone(), 1),
            _ => (Layout::contiguous(&self.shape), 1),
        }
    }

    /// The node whose computed array will hold this node's elements.
    fn computed(self: &Arc<Self>) -> &Arc<Self> {
        if let Op::View(_) = self.op { &self.args[0] } else { self }
    }

    /// This leaf through `layout`, which must be derived from its [`elements`](Self::elements).
    /// `None` for an input whose array may have changed since.
    fn seen_as(self: &Arc<Self>, layout: Layout) -> Option<Arc<Self>> {
        let computed = match &self.op {
            Op::Input(input) => return input.seen_as(layout),
            Op::Indices(_) => return Some(Self::counting(&layout)),
            _ => self.computed(),
        };
        let is_whole =
            layout.is_contiguous() && layout.len() == computed.shape.iter().product::<usize>();
        let reshaped = is_whole.then(|| computed.in_shape(&layout.shape)).flatten();
        Some(reshaped.unwrap_or_else(|| {
            let shape = layout.shape.clone();
            Self::new(Op::View(layout), self.dtype, shape, smallvec![Arc::clone(computed)])
        }))
    }

    /// The node's value in another shape, if that is possible without an `Op::View`, so that it
    /// still fuses.
    fn in_shape(self: &Arc<Self>, shape: &[usize]) -> Option<Arc<Self>> {
        if self.shape[..] == *shape {
            return Some(Arc::clone(self));
        }
        let reduction = self.contents();
        let Op::Reduce { name, reducer, ref function, axes, keep } = reduction.op else {
            return None;
        };
        (axes.reduced_shape(&reduction.args[0].shape, !keep)[..] == *shape).then(|| {
            let op = Op::Reduce { name, reducer, function: function.clone(), axes, keep: !keep };
            Self::new(op, self.dtype, shape.into(), reduction.args.clone())
        })
    }

    /// A node whose value at each index is the offset of that element in `layout`, for an element
    /// size of 1.
    fn counting(layout: &Layout) -> Arc<Self> {
        let indices = Self::indices(&layout.shape, layout.strides.clone());
        match layout.offset as i64 {
            0 => indices,
            start => call("op::add".into(), DType::I64, [indices, integer(start)]),
        }
    }

    /// Its value, broadcast to `shape`.
    pub(crate) fn filling(self: Arc<Self>, shape: &[usize]) -> Arc<Self> {
        match self.shape[..] == *shape {
            true => self,
            false => {
                Self::new(Op::Apply("op::same".into()), self.dtype, shape.into(), smallvec![self])
            }
        }
    }
}

impl Lookup {
    /// The look-up's function applied to each index of the result, for a source of `shape`.
    pub(crate) fn apply(&self, shape: &[usize]) -> Arc<Node> {
        let mut sizes = Shape::from_elem(1, shape.len());
        sizes[self.axis] = self.size;
        let strides: Strides =
            (0..shape.len()).map(|axis| isize::from(axis == self.axis)).collect();
        let old_size = integer(shape[self.axis] as i64);
        let args = [Node::indices(&sizes, strides), integer(self.shift), old_size];
        call(REMAP.callee(self.function), DType::I64, args)
    }
}

fn integer(value: i64) -> Arc<Node> {
    Node::scalar(Scalar::of(value))
}

fn call<const N: usize>(function: Callee, dtype: DType, args: [Arc<Node>; N]) -> Arc<Node> {
    joined(Op::Apply(function), dtype, args.into_iter().collect())
}

/// The arguments all broadcast to the shape of the view.
fn joined(op: Op, dtype: DType, args: SmallVec<[Arc<Node>; 2]>) -> Arc<Node> {
    let shape =
        args.iter().try_fold(Shape::new(), |shape, arg| broadcast_shapes(&shape, &arg.shape));
    Node::new(op, dtype, shape.expect("each broadcasts to the same shape"), args)
}
