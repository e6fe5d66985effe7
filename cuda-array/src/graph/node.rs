//! The graph behind an expression.

use std::ops::{Range, RangeInclusive};
use std::panic::Location;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use cuda_safe::{Access, CaptureId, Error, Graph, Watch};
use smallvec::{SmallVec, smallvec};

use super::memo::Memo;
use super::{Call, Callee, View};
use crate::DType;
use crate::element::Scalar;
use crate::error::{Site, invalid};
use crate::layout::{AxisSet, Layout, Shape, Strides, copy};

pub(crate) struct Node {
    pub(crate) op: Op,
    pub(crate) dtype: DType,
    /// The shape has passed `checked_len`. Each argument's shape broadcasts to it, unless `op` says
    /// otherwise.
    pub(crate) shape: Shape,
    pub(crate) args: SmallVec<[Arc<Node>; 2]>,
    /// An input that holds this node's value: the result of a reduction inside a larger graph, or
    /// the copy that was made of an input before its array was written.
    pub(crate) known: OnceLock<Arc<Node>>,
    /// Whether the graph has an input whose memory came from outside.
    pub(crate) reads_foreign: bool,
    /// Whether the graph is a memo, or has one.
    pub(crate) has_memos: bool,
    /// Whether a kernel has computed this node, even if only as an intermediate.
    pub(crate) was_computed: AtomicBool,
    /// Whether this node builds on one that had already been computed, and so would repeat that
    /// work.
    pub(super) repeats_work: bool,
}

pub(crate) enum Op {
    Input(Input),
    /// The whole argument, for a function to index. The argument is a 1-D input, or a value that is
    /// computed first, in row-major order. The table node itself has no axes.
    Table,
    /// A view of an argument that is not an input. The argument is computed first, into a row-major
    /// array. The layout's offset counts elements, not bytes.
    View(Layout),
    Scalar(Scalar),
    /// The sum of the indices, each times its stride.
    Indices(Strides),
    Apply(Callee),
    /// A result of a call that gives an array for each point. That array lies along the last
    /// `axes`. The node's arguments are the call's, which lack those axes, and then each element's
    /// index within its array.
    Rows {
        call: Arc<Call>,
        column: u32,
        axes: AxisSet,
    },
    /// An array that starts as zeros, and that a call updates once for each of the `points` that
    /// its arguments broadcast to.
    #[cfg_attr(not(feature = "device"), allow(dead_code))]
    Collect {
        call: Arc<Call>,
        sink: Sink,
        points: Shape,
    },
    /// The arguments are the values, a scalar parameter of the state's type, and an optional third:
    /// the indices for [`Reducer::Best`], and for other reducers weights or a mask of values to
    /// skip. With a [`Callee::Part`], a reduction or a scan has values and an identity for each
    /// result of the call.
    Reduce {
        /// What the user called, for the kernel's name.
        name: &'static str,
        reducer: Reducer,
        function: Callee,
        axes: AxisSet,
        keep: bool,
    },
    /// The arguments are the values, and a scalar identity of the type that the scan computes in.
    Scan {
        name: &'static str,
        /// [`Reducer::Fold`] or [`Reducer::Product`], which decides the type of the scan's state.
        reducer: Reducer,
        function: Callee,
        axis: usize,
        exclusive: bool,
    },
    /// The first argument, wherever the second, a `bool`, is true. Anywhere else evaluation fails,
    /// with a message made from the bits of the third argument, a 64-bit number.
    Check(Requirement),
    /// Always a root. The sink decides how the arguments are written to the targets.
    Sink(Sink),
    /// A memo has no arguments, and stands for its contents.
    Memo(Memo),
}

/// What a check asks of each value, and the error message for one that fails it.
#[derive(Clone)]
pub(crate) struct Requirement {
    message: Arc<dyn Fn(u64) -> String + Send + Sync>,
    site: Option<&'static Location<'static>>,
    /// The values that pass, if they are a range of `i64`.
    pub(crate) interval: Option<RangeInclusive<i64>>,
}

impl Requirement {
    pub(crate) fn new(message: impl Fn(u64) -> String + Send + Sync + 'static) -> Self {
        Self { message: Arc::new(message), site: Site::current(), interval: None }
    }

    pub(crate) fn met_by(self, interval: Option<RangeInclusive<i64>>) -> Self {
        Self { interval, ..self }
    }

    /// The error for the value with these bits.
    pub(crate) fn about(&self, bits: u64) -> Error {
        self.site.into_iter().fold(invalid!("{}", (self.message)(bits)), Error::at)
    }
}

/// A kernel's last step that consumes an expression's points, instead of storing them in an array
/// of the same shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sink {
    /// Takes values and a mask, for `compact.cuh`. The targets get the selected values and their
    /// count.
    Compact,
    /// Takes integers, for `count.cuh`, and adds to the counters in the target.
    Count { few_bins: bool },
    /// A call that updates the target's integers by addition or by maximum, through `collect.cuh`.
    #[cfg_attr(not(feature = "device"), allow(dead_code))]
    Collect { few_bins: bool, takes_maximum: bool },
}

pub(crate) struct Input {
    pub(crate) view: View,
    /// The view's bounds, which each launch needs.
    bytes: Range<usize>,
    /// Detects writes to the view. `None` if nothing else can write the view, or if any value that
    /// it has will do.
    watch: Option<Watch>,
    pub(crate) capture: Option<CaptureId>,
    /// Whether this input is a memo's value, in an array that the user has too.
    pub(crate) is_result: bool,
}

impl Input {
    /// Whether any of its bytes have been written since the expression was built.
    #[inline]
    pub(crate) fn is_stale(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::is_written)
    }

    /// Whether the view is known to hold what it held when the expression was built.
    pub(crate) fn is_current(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| !watch.is_written())
    }

    /// A read access that makes its submission fail if the input [is stale](Self::is_stale).
    #[inline]
    pub(crate) fn read(&self) -> Access<'_> {
        let read = self.view.storage.read(self.bytes.clone());
        self.watch.as_ref().map_or(read, |watch| read.unless_written(watch))
    }

    /// Whether a write that is under way, or has just ended, may not have known of this new reader.
    #[inline]
    pub(crate) fn may_be_missed(&self) -> bool {
        self.view.storage.is_claimed(&self.bytes) || self.is_stale()
    }

    /// The same values through `layout`, which must be derived from this input's layout. `None` if
    /// the array may have been written since.
    pub(super) fn seen_as(&self, layout: Layout) -> Option<Arc<Node>> {
        let view = self.view.with(layout);
        if self.watch.is_none() {
            return Some(Node::unwatched(view));
        }
        Some(Node::watched(&view, self.is_result, self.capture)).filter(|_| !self.may_be_missed())
    }
}

/// One of the templates in `reducers.cuh` or `moments.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reducer {
    Fold,
    Mean,
    Variance,
    Best,
    Product,
    PowerNorm,
    ScaledMean,
    ScaledAverage,
    ScaledNorm,
    ScaledVariance,
}

impl Reducer {
    /// An upper bound on the size of the reducer's state, when it computes in `dtype`.
    pub(crate) fn state_size(self, dtype: DType) -> usize {
        match self {
            Self::Fold | Self::Mean => dtype.size(),
            Self::Variance => 4 * dtype.size(),
            Self::Best | Self::PowerNorm | Self::ScaledNorm => 16,
            Self::Product | Self::ScaledMean => dtype.size() + 8,
            Self::ScaledAverage => 2 * (dtype.size() + 8),
            Self::ScaledVariance => 40,
        }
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
        Arc::new(Self::plain(op, dtype, shape, args))
    }

    #[inline(always)]
    pub(super) fn plain(
        op: Op,
        dtype: DType,
        shape: Shape,
        args: SmallVec<[Arc<Node>; 2]>,
    ) -> Self {
        let (mut reads_foreign, mut has_memos, mut repeats_work) = (false, false, false);
        for arg in &args {
            reads_foreign |= arg.reads_foreign;
            has_memos |= arg.has_memos;
            repeats_work |= arg.repeats_work || arg.was_computed.load(Relaxed);
        }
        let (known, was_computed) = Default::default();
        Self { op, dtype, shape, args, known, reads_foreign, has_memos, was_computed, repeats_work }
    }

    /// `shape` must have passed `checked_len`.
    pub(crate) fn indices(shape: &[usize], strides: Strides) -> Arc<Self> {
        Self::new(Op::Indices(strides), DType::I64, Shape::from_slice(shape), SmallVec::new())
    }

    pub(super) fn table(values: Arc<Self>) -> Arc<Self> {
        Self::new(Op::Table, values.dtype, Shape::new(), smallvec![values])
    }

    #[inline]
    pub(crate) fn scalar(value: Scalar) -> Arc<Self> {
        Self::new(Op::Scalar(value), value.dtype, Shape::new(), SmallVec::new())
    }

    /// The values that `view` has now. A write to it finds this node among its watchers.
    #[inline]
    pub(crate) fn input(view: &View) -> Arc<Self> {
        Self::watched(view, false, Graph::current_capture())
    }

    #[inline]
    pub(super) fn watched(view: &View, is_result: bool, capture: Option<CaptureId>) -> Arc<Self> {
        let bytes = view.bounds();
        view.storage.read(bytes.clone()).watch(|watch| {
            Self::reader(Input {
                view: view.clone(),
                bytes,
                watch: Some(watch),
                capture,
                is_result,
            })
        })
    }

    /// The values that `view` has when this is evaluated.
    pub(crate) fn unwatched(view: View) -> Arc<Self> {
        Arc::new(Self::reader(Input {
            bytes: view.bounds(),
            view,
            watch: None,
            capture: None,
            is_result: false,
        }))
    }

    #[inline(always)]
    fn reader(input: Input) -> Self {
        let (dtype, shape) = (input.view.dtype, copy(input.view.shape()));
        let is_foreign = input.view.storage.is_foreign;
        let mut node = Self::plain(Op::Input(input), dtype, shape, SmallVec::new());
        node.reads_foreign = is_foreign;
        node
    }

    #[inline]
    pub(crate) fn as_input(&self) -> Option<&Input> {
        if let Op::Input(input) = &self.op { Some(input) } else { None }
    }

    /// The address of this node's first element, where `value` holds the node's value or, for an
    /// `Op::View`, its argument's value.
    #[inline]
    pub(crate) fn address_in(&self, value: &View) -> u64 {
        let offset = if let Op::View(layout) = &self.op { layout.offset } else { 0 };
        value.address() + (offset * self.dtype.size()) as u64
    }

    /// Moves a memo's contents into `args`, so that `args` has all the node's children.
    #[inline]
    fn gather_children(&mut self) {
        if matches!(self.op, Op::Memo(_))
            && let Op::Memo(memo) = std::mem::replace(&mut self.op, Op::Table)
        {
            self.args.push(memo.into_contents());
        }
    }
}

// A long chain of nodes would overflow the stack if each dropped the next.
impl Drop for Node {
    #[inline]
    fn drop(&mut self) {
        self.gather_children();
        while let Some(arg) = self.args.pop() {
            if (arg.has_memos || !arg.args.is_empty())
                && let Some(mut last) = Arc::into_inner(arg)
            {
                last.gather_children();
                self.args.append(&mut last.args);
            }
        }
    }
}
