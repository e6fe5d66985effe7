//! Building graphs, without the element type in the signature. An error is kept until evaluation.

use std::sync::Arc;

use cuda_safe::{Result, Stream};
use smallvec::{SmallVec, smallvec};

use super::node::{Callee, Complaint, Node, Op, Reducer};
use crate::DType;
use crate::element::Scalar;
use crate::error::{ensure, invalid};
use crate::layout::{Axes, Layout, Shape, Strides, broadcast_shapes, checked_len, copy};
use crate::view::View;

/// An expression of any type.
#[derive(Clone)]
pub struct Term {
    pub(crate) node: Result<Arc<Node>>,
    /// `None` if it is made of scalars alone.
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

/// A reducer's parameter, whose type is the one that it computes in.
#[derive(Clone, Copy)]
pub(crate) enum Parameter {
    /// The result for no elements.
    Identity(Scalar),
    /// An identity that is no answer, so there must be elements.
    Worst(Scalar),
    /// The number of elements, less this many.
    Count(DType, usize),
}

impl Term {
    #[inline]
    pub(crate) fn input(stream: &Stream, view: View) -> Self {
        Self { node: Ok(Node::input(view)), stream: Some(stream.clone()) }
    }

    #[inline]
    pub(crate) fn scalar(value: Scalar) -> Self {
        Self { node: Ok(Node::scalar(value)), stream: None }
    }

    /// The sum of the indices into `shape`, each times its stride.
    pub(crate) fn indices(stream: &Stream, shape: &[usize], strides: &[isize]) -> Self {
        let node = checked_len(shape).map(|_| indices(shape, Strides::from_slice(strides)));
        Self { node, stream: Some(stream.clone()) }
    }

    /// The term that `build` makes, or its error.
    pub(crate) fn attempt(name: &str, build: impl FnOnce() -> Result<Self>) -> Self {
        build().unwrap_or_else(|error| Self { node: Err(error.during(name)), stream: None })
    }

    pub(crate) fn shape(&self) -> Result<&[usize]> {
        self.node.as_ref().map(|node| &node.shape[..]).map_err(Clone::clone)
    }

    /// `function` of the terms, element by element. `name` is for errors.
    #[inline]
    pub(crate) fn apply(
        name: &str,
        function: Callee,
        dtype: DType,
        terms: impl IntoIterator<Item = Self>,
    ) -> Self {
        let mut stream = None;
        let node = gather(name, terms, &mut stream)
            .map(|(shape, args)| Node::new(Op::Apply(function), dtype, shape, args));
        Self { node, stream }
    }

    /// A function of CUDA's or of `functions.cuh`.
    #[inline]
    pub(crate) fn call<const N: usize>(
        function: &'static str,
        dtype: DType,
        terms: [Self; N],
    ) -> Self {
        Self::apply(function, Callee::Builtin(function), dtype, terms)
    }

    pub(crate) fn cast(self, dtype: DType) -> Self {
        match &self.node {
            Ok(node) if node.dtype != dtype => Self::call("op::same", dtype, [self]),
            _ => self,
        }
    }

    /// A 1-D input as a table.
    pub(crate) fn table(self) -> Self {
        let node = self
            .node
            .map(|input| Node::new(Op::Table, input.dtype, Shape::new(), smallvec![input]));
        Self { node, ..self }
    }

    /// Makes evaluating this an error wherever `is_valid` is false. That costs a wait. `culprit` is
    /// 64 bits wide, and `complaint` makes a message of those bits.
    pub(crate) fn check(self, is_valid: Self, culprit: Self, complaint: Complaint) -> Self {
        self.with_others(Op::Check(complaint), [is_valid, culprit])
    }

    /// A node of this type, with this as its first argument, and the others broadcast with it.
    pub(crate) fn with_others(self, op: Op, others: impl IntoIterator<Item = Self>) -> Self {
        let mut stream = None;
        let node = gather("operands", [self].into_iter().chain(others), &mut stream)
            .map(|(shape, args)| Node::new(op, args[0].dtype, shape, args));
        Self { node, stream }
    }

    #[inline]
    pub(crate) fn reduce(self, reduction: Reduction, axes: Axes) -> Self {
        let node = self.node.and_then(|values| {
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
                indices(&reduced, Layout::contiguous(&reduced).strides)
            });
            let mut args = SmallVec::from_buf([values, Node::scalar(parameter)]);
            positions.into_iter().for_each(|positions| args.push(positions));
            let Reduction { reducer, function, result, .. } = reduction;
            Ok(Node::new(
                Op::Reduce { reducer, function, axes: set, keep: axes.keep },
                result,
                left,
                args,
            ))
        });
        Self { node, ..self }
    }

    pub(crate) fn scan(
        self,
        function: Callee,
        identity: Scalar,
        result: DType,
        axis: usize,
        exclusive: bool,
    ) -> Self {
        let node = self.node.map(|values| {
            let shape = values.shape.clone();
            Node::new(
                Op::Scan { function, axis, exclusive },
                result,
                shape,
                smallvec![values, Node::scalar(identity)],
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

fn indices(shape: &[usize], strides: Strides) -> Arc<Node> {
    Node::new(Op::Indices(strides), DType::I64, Shape::from_slice(shape), SmallVec::new())
}

pub(crate) fn check_same_context(first: &Stream, other: &Stream) -> Result<()> {
    ensure!(
        first.context() == other.context(),
        "the arrays are in different contexts, on {} and {}: move one with `to_stream`",
        first.device(),
        other.device()
    );
    Ok(())
}

/// The terms' common shape and their nodes. The first one's stream goes to `stream`.
#[inline]
fn gather(
    name: &str,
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
                .map_err(|error| error.during(name.trim_start_matches("op::")))?;
        }
        match (&*stream, term.stream) {
            (None, own) => *stream = own,
            (Some(first), Some(own)) => check_same_context(first, &own).map_err(|error| {
                error.during(format_args!(
                    "{} of shape {:?}",
                    name.trim_start_matches("op::"),
                    &shape[..]
                ))
            })?,
            (Some(_), None) => {}
        }
        args.push(node);
    }
    Ok((shape, args))
}
