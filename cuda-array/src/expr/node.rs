//! The graph behind an expression.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use cuda_safe::{CaptureId, Graph};
use smallvec::SmallVec;

use crate::DType;
use crate::element::Scalar;
use crate::layout::{AxisSet, Shape, Strides, copy};
use crate::view::View;

pub(crate) struct Node {
    pub(crate) op: Op,
    pub(crate) dtype: DType,
    /// It has passed `checked_len`, and each argument's broadcasts to it unless `op` says otherwise.
    pub(crate) shape: Shape,
    pub(crate) args: SmallVec<[Arc<Node>; 2]>,
    /// An input that holds this node's value: a reduction's result, or the copy that was made of an
    /// input before its array was written.
    pub(crate) known: OnceLock<Arc<Node>>,
    /// Whether the graph has an input whose memory came from outside.
    pub(crate) reads_foreign: bool,
}

pub(crate) enum Op {
    Input(Input),
    /// The whole of its argument, a 1-D input, for a function to look things up in. It has no axes.
    Table,
    Scalar(Scalar),
    /// The sum of the indices, each times its stride.
    Indices(Strides),
    Apply(Callee),
    /// Its arguments are the values, a scalar parameter of the state's type, and for
    /// [`Reducer::Best`] the indices.
    Reduce {
        reducer: Reducer,
        function: Callee,
        axes: AxisSet,
        keep: bool,
    },
    /// Its arguments are the values, and a scalar identity of the type that it computes in.
    Scan {
        function: Callee,
        axis: usize,
        exclusive: bool,
    },
    /// Its first argument, where its second, a `bool`, is true. Elsewhere it is an error, whose
    /// message is made of the bits of its third, a 64-bit number.
    Check(Complaint),
    /// Only ever a root, whose arguments go to the targets in the sink's own way.
    Feed(Sink),
}

pub(crate) type Complaint = Box<dyn Fn(u64) -> String + Send + Sync>;

/// What takes the points of an expression, other than an array of their shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sink {
    /// Values and a mask, for `compact.cuh`. The targets get the values that stay, and their count.
    Compact,
    /// Integers, for `count.cuh`. The target's counters are added to.
    Count { few_bins: bool },
}

pub(crate) struct Input {
    pub(crate) view: View,
    /// The storage's unannounced writes when the expression was built.
    pub(crate) unannounced: u64,
    pub(crate) capture: Option<CaptureId>,
}

impl Input {
    /// Whether the array has been written since, without this having been copied aside.
    #[inline]
    pub(crate) fn is_stale(&self) -> bool {
        self.view.storage.unannounced_at_least() > self.unannounced
    }
}

/// One of the templates in `reducers.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reducer {
    Fold,
    Mean,
    Variance,
    Best,
}

impl Reducer {
    /// At least the size of its state, where it computes in `dtype`.
    pub(crate) fn state_size(self, dtype: DType) -> usize {
        match self {
            Self::Fold | Self::Mean => dtype.size(),
            Self::Variance => 3 * dtype.size(),
            Self::Best => 16,
        }
    }
}

/// A C++ function of widened values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Callee {
    /// One of CUDA's, or one in a namespace that `fuse/source.rs` lists.
    Builtin(&'static str),
    Custom(Arc<Code>),
}

/// A user's function.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Code {
    digest: u64,
    pub(crate) name: String,
    pub(crate) source: String,
}

impl Code {
    pub(crate) fn new(name: String, source: String) -> Self {
        Self { digest: rustc_hash::FxBuildHasher.hash_one((&name, &source)), name, source }
    }
}

impl Hash for Code {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl Node {
    #[inline]
    pub(crate) fn new(
        op: Op,
        dtype: DType,
        shape: Shape,
        args: SmallVec<[Arc<Node>; 2]>,
    ) -> Arc<Self> {
        let is_foreign = matches!(&op, Op::Input(input) if input.view.storage.is_foreign);
        let reads_foreign = is_foreign || args.iter().any(|arg| arg.reads_foreign);
        Arc::new(Self { op, dtype, shape, args, known: OnceLock::new(), reads_foreign })
    }

    #[inline]
    pub(crate) fn scalar(value: Scalar) -> Arc<Self> {
        Self::new(Op::Scalar(value), value.dtype, Shape::new(), SmallVec::new())
    }

    /// The values that `view` has now. A write that another thread has begun, and that so may not know
    /// of this reader, is submitted first.
    #[inline]
    pub(crate) fn input(view: View) -> Arc<Self> {
        Self::reader(view, true)
    }

    /// [`input`](Self::input), for a write to read its own target.
    pub(crate) fn input_of_writer(view: View) -> Arc<Self> {
        Self::reader(view, false)
    }

    #[inline]
    fn reader(view: View, waits: bool) -> Arc<Self> {
        let (dtype, shape) = (view.dtype, copy(view.shape()));
        let (unannounced, capture) = (view.storage.unannounced_at_most(), Graph::current_capture());
        let node = Self::new(
            Op::Input(Input { view, unannounced, capture }),
            dtype,
            shape,
            SmallVec::new(),
        );
        if let Op::Input(Input { view, .. }) = &node.op
            && view.storage.add_reader(&node)
            && waits
        {
            view.storage.await_claims(view.bounds());
        }
        node
    }

    #[inline]
    pub(crate) fn as_input(&self) -> Option<&Input> {
        if let Op::Input(input) = &self.op { Some(input) } else { None }
    }
}

// A long chain of nodes would overflow the stack if each dropped the next.
impl Drop for Node {
    #[inline]
    fn drop(&mut self) {
        while let Some(arg) = self.args.pop() {
            if !arg.args.is_empty()
                && let Some(mut last) = Arc::into_inner(arg)
            {
                self.args.append(&mut last.args);
            }
        }
    }
}
