//! Calls that give several results, or that can fail.
//!
//! Each result has a node of its own, with all the arguments. So any result can be viewed, split
//! off or computed alone like other nodes. Lowering emits one call for the results that end up in
//! the same kernel.

use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::sync::Arc;

use cuda_safe::{Error, Result, Stream};
use smallvec::SmallVec;

use super::callee::digest;
use super::term::{combine, gather};
use super::{Callee, Node, Op, Term};
use crate::DType;
use crate::error::{Site, invalid};
use crate::kernel::Header;
use crate::layout::{AxisSet, Layout, Shape, checked_len};

/// A C++ function that takes widened values, followed by a reference to each result.
#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) digest: [u64; 2],
    pub(crate) body: Body,
    pub(crate) results: Vec<Column>,
}

#[derive(Debug)]
pub(crate) enum Body {
    Cpp(Callee),
    #[cfg_attr(not(feature = "device"), allow(dead_code))]
    Rust(Translated),
}

/// One result of a call: a number or, if there are `inner` axes, a row-major array of numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Column {
    pub(crate) dtype: DType,
    pub(crate) inner: Shape,
}

/// A Rust function that has been translated to C++.
#[derive(Debug)]
pub(crate) struct Translated {
    /// An identifier, for the kernel's name.
    pub(crate) name: String,
    /// The contents of a namespace. Its function `entry` takes a pointer to each result, and
    /// returns a `Failure`.
    pub(crate) source: String,
    pub(crate) headers: Vec<&'static Header>,
    /// The ways in which the function can fail. The kernel numbers them from 1.
    pub(crate) failures: Vec<Failure>,
    /// Whether the function has loops or look-ups, so that one point is enough work for a thread.
    pub(crate) is_heavy: bool,
    /// Whether the number of its steps may depend on its arguments.
    pub(crate) has_loops: bool,
}

/// A place at which the Rust function would panic.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) location: &'static Location<'static>,
    /// Unless `verbatim` is set, `{0}` and `{1}` in the message stand for the two numbers that the
    /// kernel reports.
    pub(crate) message: String,
    pub(crate) verbatim: bool,
}

/// Selects one number among a call's results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Piece {
    pub(crate) column: u32,
    pub(crate) element: u32,
}

impl Column {
    pub(crate) fn len(&self) -> usize {
        self.inner.iter().product()
    }
}

impl Call {
    pub(crate) fn new(body: Body, results: Vec<Column>) -> Arc<Self> {
        let digest = match &body {
            Body::Cpp(function) => digest(&(function, &results)),
            Body::Rust(rust) => digest(&(&rust.name, &rust.source, rust.failures.len(), &results)),
        };
        Arc::new(Self { digest, body, results })
    }

    pub(crate) fn translated(&self) -> Option<&Translated> {
        if let Body::Rust(rust) = &self.body { Some(rust) } else { None }
    }

    pub(crate) fn name(&self) -> &str {
        match &self.body {
            Body::Cpp(function) => function.short_name(),
            Body::Rust(rust) => &rust.name,
        }
    }

    pub(crate) fn can_fail(&self) -> bool {
        self.translated().is_some_and(|rust| !rust.failures.is_empty())
    }

    pub(crate) fn is_heavy(&self) -> bool {
        self.translated().is_some_and(|rust| rust.is_heavy)
    }

    pub(crate) fn has_loops(&self) -> bool {
        self.translated().is_some_and(|rust| rust.has_loops)
    }

    /// An upper bound on the size of all the call's results in a kernel.
    pub(crate) fn size(&self) -> usize {
        let sizes = self.results.iter().map(|column| column.dtype.widened().size() * column.len());
        let unit = self.results.iter().map(|column| column.dtype.widened().alignment()).max();
        sizes.map(|size| size.next_multiple_of(unit.unwrap_or(1))).sum()
    }

    /// The error for what a kernel has reported.
    pub(crate) fn error(&self, [number, first, second]: [u64; 3]) -> Error {
        let failures = self.translated().map_or(&[][..], |rust| &rust.failures);
        let Some(failure) = failures.get((number as usize).wrapping_sub(1)) else {
            return invalid!("{} failed", self.name());
        };
        let mut message = failure.message.clone();
        if !failure.verbatim {
            message =
                message.replace("{0}", &first.to_string()).replace("{1}", &second.to_string());
        }
        invalid!("{}: {message}", self.name()).at(failure.location)
    }

    /// A term for each result, at each point of the `arguments`, which are broadcast together.
    pub(crate) fn terms(self: &Arc<Self>, arguments: Vec<Term>) -> Vec<Term> {
        let mut stream: Option<Stream> = None;
        let gathered = gather(|| self.name(), arguments, &mut stream).map(|(shape, args)| {
            (shape, args.into_iter().map(Node::into_argument).collect::<SmallVec<_>>())
        });
        let term = |(index, column): (u32, &Column)| {
            let node =
                gathered.clone().and_then(|(shape, args)| self.node(index, column, shape, args));
            Term { node, stream: stream.clone() }
        };
        (0..).zip(&self.results).map(term).collect()
    }

    fn node(
        self: &Arc<Self>,
        index: u32,
        Column { dtype, inner }: &Column,
        mut shape: Shape,
        mut args: SmallVec<[Arc<Node>; 2]>,
    ) -> Result<Arc<Node>> {
        if inner.is_empty() {
            let function = Callee::Part(Arc::clone(self), Piece { column: index, element: 0 });
            return Ok(combine(Op::Apply(function), *dtype, shape, args));
        }
        let outer = shape.len();
        shape.extend_from_slice(inner);
        checked_len(&shape).map_err(|error| Site::mark(error.during(self.name())))?;
        args.push(Node::indices(inner, Layout::contiguous(inner).strides));
        let axes = AxisSet::all(shape.len()).without(AxisSet::all(outer));
        Ok(Node::new(Op::Rows { call: Arc::clone(self), column: index, axes }, *dtype, shape, args))
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl Node {
    /// The call whose result this node is, if any.
    #[inline]
    pub(crate) fn call(&self) -> Option<&Arc<Call>> {
        match &self.op {
            Op::Apply(function) | Op::Reduce { function, .. } | Op::Scan { function, .. } => {
                function.call()
            }
            Op::Rows { call, .. } | Op::Collect { call, .. } => Some(call),
            _ => None,
        }
    }

    /// Whether both nodes are results of the same call, so that a kernel which computes one gets
    /// the other at no cost.
    pub(crate) fn is_sibling_of(&self, other: &Self) -> bool {
        let is_same_kind = match (&self.op, &other.op) {
            (Op::Apply(_), Op::Apply(_)) => true,
            (Op::Rows { axes, .. }, Op::Rows { axes: others, .. })
            | (Op::Reduce { axes, .. }, Op::Reduce { axes: others, .. }) => axes == others,
            _ => false,
        };
        // The last argument of `Op::Rows` is the element's index, and is not an argument of the
        // call.
        let given = self.args.len() - usize::from(matches!(self.op, Op::Rows { .. }));
        is_same_kind
            && self.call().is_some_and(|call| Some(call) == other.call())
            && self.shape == other.shape
            && self.args.iter().zip(&other.args).take(given).all(|(a, b)| Arc::ptr_eq(a, b))
    }
}
