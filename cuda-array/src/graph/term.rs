//! Building graphs, without the element type in the signature. An error is kept until evaluation.

use std::sync::Arc;

use cuda_safe::{Error, Result, Stream};
use smallvec::{SmallVec, smallvec};

use super::memo::MemoKind;
use super::{Callee, Node, Op, Reducer, Requirement, View};
use crate::DType;
use crate::element::Scalar;
use crate::error::{Site, ensure, invalid};
use crate::layout::{Axes, Layout, Shape, Strides, broadcast_shapes, checked_len, copy};

/// An expression of any type.
#[derive(Clone)]
pub struct Term {
    pub(crate) node: Result<Arc<Node>>,
    /// `None` if the expression consists only of scalars.
    pub(crate) stream: Option<Stream>,
}

impl std::fmt::Debug for Term {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.node {
            Ok(node) => write!(f, "Expr({}, {:?})", node.dtype, &node.shape[..]),
            Err(error) => write!(f, "Expr({error})"),
        }
    }
}

/// What a reduction computes.
pub(crate) struct Reduction {
    pub(crate) name: &'static str,
    pub(crate) reducer: Reducer,
    pub(crate) function: Callee,
    pub(crate) parameter: Parameter,
    pub(crate) result: DType,
}

/// A reducer's parameter. Its type is the type that the reducer computes in.
#[derive(Clone, Copy)]
pub(crate) enum Parameter {
    /// The result for no elements.
    Identity(Scalar),
    /// An identity that is not a valid result, so reducing zero elements is an error.
    Worst(Scalar),
    /// The number of elements minus the given number.
    Count(DType, usize),
}

impl Term {
    /// An error that shows when the term is evaluated.
    #[cold]
    pub(crate) fn failed(error: Error) -> Self {
        Self { node: Err(Site::mark(error)), stream: None }
    }

    #[inline]
    pub(crate) fn scalar(value: Scalar) -> Self {
        Self { node: Ok(Node::scalar(value)), stream: None }
    }

    /// The sum of the indices into `shape`, each times its stride.
    pub(crate) fn indices(stream: &Stream, shape: &[usize], strides: &[isize]) -> Self {
        let node = checked_len(shape)
            .map(|_| Node::indices(shape, Strides::from_slice(strides)))
            .map_err(Site::mark);
        Self { node, stream: Some(stream.clone()) }
    }

    /// The term that `build` makes, or its error.
    pub(crate) fn attempt(name: &str, build: impl FnOnce() -> Result<Self>) -> Self {
        build().unwrap_or_else(|error| Self::failed(error.during(name)))
    }

    pub(crate) fn shape(&self) -> Result<&[usize]> {
        self.node.as_ref().map(|node| &node.shape[..]).map_err(Clone::clone)
    }

    /// `function` of the terms, element by element.
    #[inline]
    pub(crate) fn call(
        function: impl Into<Callee>,
        dtype: DType,
        terms: impl IntoIterator<Item = Self>,
    ) -> Self {
        let (function, mut stream) = (function.into(), None);
        let node = gather(|| function.short_name(), terms, &mut stream);
        let node = node.map(|(shape, args)| combine(Op::Apply(function), dtype, shape, args));
        Self { node, stream }
    }

    pub(crate) fn cast(self, dtype: DType) -> Self {
        match &self.node {
            Ok(node) if node.dtype != dtype => Self::call("op::same", dtype, [self]),
            _ => self,
        }
    }

    /// The same values. An input is marked for copying unless it is row-major and its address is a
    /// multiple of `alignment`.
    pub(crate) fn row_major(self, alignment: usize) -> Self {
        let is_apart = |view: &View| {
            !view.layout.is_contiguous() || !(view.address() as usize).is_multiple_of(alignment)
        };
        match &self.node {
            Ok(node) if node.as_input().is_some_and(|input| is_apart(&input.view)) => {
                Self::call("op::same", node.dtype, [self])
            }
            _ => self,
        }
    }

    /// The shape that the terms broadcast to, and their stream.
    #[cfg(feature = "device")]
    pub(crate) fn common_shape(terms: impl IntoIterator<Item = Self>) -> Result<(Shape, Stream)> {
        let mut stream = None;
        let (shape, _) = gather(|| "arguments", terms, &mut stream)?;
        Ok((shape, stream.ok_or_else(|| invalid!("an expression of scalars alone has no stream"))?))
    }

    /// A vector, or a [row-major](Self::row_major) array, as a table.
    pub(crate) fn table(self) -> Self {
        let node = self.node.map(Node::table);
        Self { node, ..self }
    }

    /// Makes evaluation fail wherever `is_valid` is false, which costs a wait for the GPU.
    /// `reported` is 64 bits wide, and the message is made from those bits.
    pub(crate) fn check(self, is_valid: Self, reported: Self, requirement: Requirement) -> Self {
        self.with_others(Op::Check(requirement), [is_valid, reported])
    }

    /// A node for `op` with this term's type. Its arguments are this term and `others`, broadcast
    /// together.
    pub(crate) fn with_others(self, op: Op, others: impl IntoIterator<Item = Self>) -> Self {
        let mut stream = None;
        let node = gather(|| "operands", [self].into_iter().chain(others), &mut stream)
            .map(|(shape, args)| combine(op, args[0].dtype, shape, args));
        Self { node, stream }
    }

    #[inline]
    pub(crate) fn reduce(self, reduction: Reduction, axes: Axes) -> Self {
        self.reduce_beside(None, reduction, axes)
    }

    /// A reduction whose reducer gets an element of `beside` with each value. The values must be
    /// computed from `beside`, so that `beside` broadcasts to their shape and is available in the
    /// same pass.
    #[inline]
    pub(crate) fn reduce_beside(
        self,
        beside: Option<Self>,
        reduction: Reduction,
        axes: Axes,
    ) -> Self {
        let reduce = |values: Arc<Node>| {
            let (name, shape) = (reduction.name, &values.shape[..]);
            let set = axes
                .set(shape.len())
                .map_err(|error| error.during(format_args!("{name} of shape {shape:?}")))?;
            let parameter = match (reduction.parameter, set.count(shape)) {
                (Parameter::Worst(_), 0) => {
                    return Err(invalid!(
                        "{name}: shape {shape:?} has no elements along the reduced axes"
                    ));
                }
                (Parameter::Identity(start) | Parameter::Worst(start), _) => start,
                (Parameter::Count(dtype, less), count) => {
                    dtype.nearest(count.saturating_sub(less) as f64)
                }
            };
            let left = set.reduced_shape(shape, axes.keep);
            let positions = (reduction.reducer == Reducer::Best).then(|| {
                let reduced = shape
                    .iter()
                    .enumerate()
                    .map(|(axis, &size)| if set.contains(axis) { size } else { 1 });
                let reduced: Shape = reduced.collect();
                Node::indices(&reduced, Layout::contiguous(&reduced).strides)
            });
            let mut args = SmallVec::from_buf([values.into_argument(), Node::scalar(parameter)]);
            if let Some(third) = positions.or(beside.map(|term| term.node).transpose()?) {
                args.push(third.into_argument());
            }
            let Reduction { reducer, function, result, .. } = reduction;
            Ok(Node::new(
                Op::Reduce { name, reducer, function, axes: set, keep: axes.keep },
                result,
                left,
                args,
            )
            .in_memo(MemoKind::Reduced))
        };
        let node = self.node.and_then(|values| reduce(values).map_err(Site::mark));
        Self { node, ..self }
    }

    pub(crate) fn scan(
        self,
        name: &'static str,
        (reducer, function): (Reducer, Callee),
        identity: Scalar,
        result: DType,
        axis: usize,
        exclusive: bool,
    ) -> Self {
        let node = self.node.map(|values| {
            let shape = values.shape.clone();
            Node::new(
                Op::Scan { name, reducer, function, axis, exclusive },
                result,
                shape,
                smallvec![values.into_argument(), Node::scalar(identity)],
            )
        });
        Self { node, ..self }
    }

    /// Its graph, and the stream to evaluate it on.
    #[inline]
    pub(crate) fn parts(&self) -> Result<(&Arc<Node>, &Stream)> {
        let node = self.node.as_ref().map_err(Clone::clone)?;
        let stream = self
            .stream
            .as_ref()
            .ok_or_else(|| invalid!("an expression of scalars alone has no stream"))?;
        Ok((node, stream))
    }
}

/// Builds a node whose arguments broadcast to its shape. If an argument is a reduced memo with as
/// many elements, the node is just as cheap to remember, and so becomes a memo too.
#[inline]
pub(super) fn combine(
    op: Op,
    dtype: DType,
    shape: Shape,
    args: SmallVec<[Arc<Node>; 2]>,
) -> Arc<Node> {
    if !args.iter().any(|arg| arg.has_memos || arg.repeats_work) {
        return Node::new(op, dtype, shape, args);
    }
    let len = |shape: &Shape| shape.iter().product::<usize>();
    let is_as_large = |arg: &Arc<Node>| arg.is_reduced() && len(&arg.shape) == len(&shape);
    let is_memo = !matches!(op, Op::Sink(_)) && args.iter().any(is_as_large);
    let node = Node::new(op, dtype, shape, args.into_iter().map(Node::into_argument).collect());
    if is_memo { node.in_memo(MemoKind::Reduced) } else { node }
}

/// Checks that arrays on the two streams can be used in the same kernel.
///
/// # Errors
/// If the streams are of different contexts.
pub fn check_same_context(first: &Stream, other: &Stream) -> Result<()> {
    ensure!(
        first.context() == other.context(),
        "the arrays are in different contexts, on {} and {}: pass arrays on one GPU, or move one with `to_stream`",
        first.device(),
        other.device()
    );
    Ok(())
}

/// The terms' broadcast shape and their nodes. Stores the first stream among the terms in `stream`.
#[inline]
pub(super) fn gather<'a>(
    name: impl Fn() -> &'a str,
    terms: impl IntoIterator<Item = Term>,
    stream: &mut Option<Stream>,
) -> Result<(Shape, SmallVec<[Arc<Node>; 2]>)> {
    let (mut shape, mut args) = (Shape::new(), SmallVec::new());
    for term in terms {
        let node = term.node?;
        if args.is_empty() {
            shape = copy(&node.shape);
        } else if !node.shape.is_empty() && !shape.iter().eq(&node.shape) {
            shape = broadcast_shapes(&shape, &node.shape)
                .map_err(|error| Site::mark(error.during(name())))?;
        }
        match (&*stream, term.stream) {
            (None, own) => *stream = own,
            (Some(first), Some(own)) => check_same_context(first, &own).map_err(|error| {
                Site::mark(error.during(format_args!("{} of shape {:?}", name(), &shape[..])))
            })?,
            (Some(_), None) => {}
        }
        args.push(node);
    }
    Ok((shape, args))
}
