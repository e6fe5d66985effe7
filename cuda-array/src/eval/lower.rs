//! Lowering: turning graphs into the steps of one kernel, or reporting what must be computed first.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::split::{BUDGET, cost};
use super::values::Values;
use crate::fuse::{
    Action, Fused, Operand, Output, SHORT_REDUCTION, Step, StepId, is_small_with_passes,
};
use crate::graph::{Call, Callee, Input, Node, Op, Piece, View};
use crate::layout::{AxisSet, Strides};

/// One block per row keeps the GPU busy if rows are at most this long, or if there are at least
/// `MANY_ROWS` of any length.
const SHORT_ROW: usize = 1 << 15;
const MANY_ROWS: usize = 128;

/// Why some graphs cannot be lowered to one kernel yet.
pub(super) enum Obstacle<'a> {
    /// This node needs a kernel of its own.
    Value(&'a Arc<Node>, Reason),
    /// The graphs are too large for one kernel. Holds the reduction that gave the kernel its axes,
    /// if any.
    TooLarge(Option<&'a Arc<Node>>),
    /// The results have shapes that no one kernel has.
    Shapes,
    /// A function can fail, and the kernel must not have overwritten any target when it does.
    CanFail,
}

/// Why a node has a kernel of its own. `PlannedKernel::reason` describes each variant.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reason {
    OtherRows,
    LongRows,
    Scan,
    Collect,
    Broadcast,
    Check,
    Table,
    View,
    TooLarge,
    Carried,
}

/// How a node's axes, from the last one back, line up with the kernel's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Frame {
    All,
    /// The reduced axes are left out.
    Kept,
}

/// Graphs that have been lowered to one kernel. Only the operands of the outputs are still missing.
#[derive(Default)]
pub(super) struct Lowered<'a> {
    pub(super) fused: Fused,
    /// Every node that the kernel computes or reads.
    pub(super) nodes: SmallVec<[&'a Node; 16]>,
    /// For each step, what [`source`](Self::source) gives.
    sources: SmallVec<[(&'a Node, Option<&'a Node>); 8]>,
    /// Each input, with its operand unless it is read through a table or a view.
    inputs: SmallVec<[(&'a Input, Option<usize>); 4]>,
    /// Whether the kernel may contain checks: its results can be thrown away if one fails.
    may_check: bool,
    frames: SmallVec<[Frame; 2]>,
    done: SmallVec<[(*const Node, Frame, StepId); 8]>,
    /// The step of each operand.
    loads: SmallVec<[StepId; 8]>,
    first_reduction: Option<&'a Arc<Node>>,
    /// The root, if it is a scan or a sink. The kernel then has no other scan or reduction.
    epilogue: Option<&'a Arc<Node>>,
    spent: usize,
}

/// A graph, and the shape that its value is broadcast to.
pub(super) type Root<'a> = (&'a Arc<Node>, &'a [usize]);

impl<'a> Lowered<'a> {
    /// Fills an empty `self` with `roots`.
    #[inline]
    pub(super) fn lower(
        &mut self,
        roots: &[Root<'a>],
        to_new_arrays: bool,
        values: &'a Values,
    ) -> Result<(), Obstacle<'a>> {
        self.fused.shape.extend_from_slice(roots[0].1);
        self.may_check = to_new_arrays;
        let (root, shape) = roots[0];
        self.fused.reduced = match values.resolve(root).op {
            Op::Scan { axis, .. } if to_new_arrays && roots.len() == 1 => Some(AxisSet::only(axis)),
            Op::Sink(_) => Some(AxisSet::all(shape.len())),
            Op::Collect { ref points, .. } if to_new_arrays && roots.len() == 1 => {
                self.fused.shape = points.clone();
                Some(AxisSet::all(points.len()))
            }
            _ => None,
        };
        if self.fused.reduced.is_some() {
            (self.epilogue, self.may_check) = (Some(values.resolve(root)), true);
            return self.lower_roots(roots, values);
        }
        let mapped = match roots.iter().all(|root| root.1 == roots[0].1) {
            true => self.lower_roots(roots, values),
            false => Err(first_reduction(roots, values).map_or(Obstacle::Shapes, |node| {
                let reason = match node.op {
                    Op::Scan { .. } => Reason::Scan,
                    Op::Collect { .. } => Reason::Collect,
                    _ => Reason::OtherRows,
                };
                Obstacle::Value(node, reason)
            })),
        };
        // If a reduction is in the way, try again with its axes as the kernel's, provided that the
        // results fit them.
        let Err(Obstacle::Value(reduction, Reason::OtherRows)) = mapped else { return mapped };
        let (shape, axes, keep) = match reduction.op {
            Op::Reduce { axes, keep, .. } => (&reduction.args[0].shape, axes, keep),
            Op::Rows { axes, .. } => (&reduction.shape, axes, false),
            _ => return mapped,
        };
        *self = Self { may_check: to_new_arrays, ..Self::default() };
        (self.fused.shape, self.fused.reduced) = (shape[..].into(), Some(axes));
        for &(_, own) in roots {
            let (frame, per_row) = match own {
                _ if *own == axes.reduced_shape(shape, keep)[..] => {
                    (if keep { Frame::All } else { Frame::Kept }, true)
                }
                _ if *own == shape[..] => (Frame::All, false),
                _ if *own == axes.reduced_shape(shape, !keep)[..] => {
                    (if keep { Frame::Kept } else { Frame::All }, true)
                }
                _ if roots.len() > 1 && roots.iter().any(|root| root.1 != roots[0].1) => {
                    return Err(Obstacle::Shapes);
                }
                _ => return mapped,
            };
            self.frames.push(frame);
            self.fused.program.outputs.push(Output { step: 0, per_row });
        }
        self.lower_roots(roots, values).map_err(|obstacle| match obstacle {
            Obstacle::TooLarge(_) => Obstacle::TooLarge(Some(reduction)),
            obstacle => obstacle,
        })
    }

    #[inline]
    fn lower_roots(&mut self, roots: &[Root<'a>], values: &'a Values) -> Result<(), Obstacle<'a>> {
        self.frames.resize(roots.len(), Frame::All);
        self.fused.program.outputs.resize(roots.len(), Output { step: 0, per_row: false });
        self.spent = roots.len() * super::split::operand_cost(self.fused.shape.len());
        for (index, &(node, _)) in roots.iter().enumerate() {
            let step = self.node(node, self.frames[index], values)?;
            if !self.fused.program.outputs[index].per_row {
                self.check_feeds_points(step)?;
            }
            self.fused.program.outputs[index].step = step;
        }
        Ok(())
    }

    /// The node that a step computes, and the input that it reads if it is a table or a view.
    pub(super) fn source(&self, id: StepId) -> (&'a Node, Option<&'a Node>) {
        self.sources[usize::from(id)]
    }

    /// The input that holds the value of a table's or a view's argument.
    fn in_memory(
        &mut self,
        node: &'a Node,
        reason: Reason,
        values: &'a Values,
    ) -> Result<(&'a Node, &'a View), Obstacle<'a>> {
        let value = values.resolve(&node.args[0]);
        let input = value.as_input().ok_or(Obstacle::Value(value, reason))?;
        let is_vector = matches!(node.op, Op::Table) && input.view.shape().len() == 1;
        assert!(is_vector || input.view.layout.is_contiguous(), "computed values are row-major");
        self.inputs.push((input, None));
        self.nodes.push(value);
        Ok((value, &input.view))
    }

    fn step(&self, id: StepId) -> &Step {
        &self.fused.program.steps[usize::from(id)]
    }

    /// Lowers `node`. The recursion is bounded, since each level spends some of the budget first.
    fn node(
        &mut self,
        node: &'a Arc<Node>,
        frame: Frame,
        values: &'a Values,
    ) -> Result<StepId, Obstacle<'a>> {
        let node = values.resolve(node);
        let key = Arc::as_ptr(node);
        if let Some(done) = self.done.iter().find(|done| done.0 == key && done.1 == frame) {
            return Ok(done.2);
        }
        self.spent += cost(node, self.fused.shape.len());
        if self.spent > BUDGET {
            return Err(Obstacle::TooLarge(None));
        }
        let mut value = None;
        let id = match &node.op {
            Op::Input(input) => self.load(input, frame),
            Op::Indices(strides) => {
                let operand = self.operand(0, &node.shape, strides, None, frame);
                self.add_operand(Action::Indices, node.dtype, operand)
            }
            Op::Scalar(_) => self.add_constant(Action::Scalar, node),
            Op::Table => {
                value = Some(self.in_memory(node, Reason::Table, values)?.0);
                self.add_constant(Action::Table, node)
            }
            Op::View(layout) => {
                let (input, view) = self.in_memory(node, Reason::View, values)?;
                let (address, dtype) = (node.address_in(view), Some(node.dtype));
                let operand = self.operand(address, &layout.shape, &layout.strides, dtype, frame);
                value = Some(input);
                self.add_operand(Action::Load, node.dtype, operand)
            }
            Op::Check(_) if !self.may_check => return Err(Obstacle::Value(node, Reason::Check)),
            Op::Check(_) => {
                let args = self.args(&node.args, frame, values)?;
                self.add_function(Action::Check, node, args)
            }
            Op::Apply(Callee::Part(call, piece)) => {
                let args = self.args(&node.args, frame, values)?;
                let record = self.call(call, node, args)?;
                let len = |shape: &[usize]| shape.iter().product::<usize>();
                if call.is_heavy()
                    && !self.step(record).per_row
                    && len(&node.shape) < len(&self.fused.shape)
                {
                    return Err(Obstacle::Value(node, Reason::Broadcast));
                }
                self.add_function(Action::Part(*piece), node, smallvec![record])
            }
            Op::Rows { call, column, axes } => {
                if frame != Frame::All || !self.has_rows(*axes, &node.shape) {
                    return Err(Obstacle::Value(node, Reason::OtherRows));
                }
                let (index, args) = node.args.split_last().expect("rows have indices");
                let args = self.args(args, Frame::Kept, values)?;
                let args =
                    smallvec![self.call(call, node, args)?, self.node(index, frame, values)?];
                self.add_function(Action::Part(Piece { column: *column, element: 0 }), node, args)
            }
            Op::Collect { call, sink, .. } if self.is_epilogue(node) => {
                let args = self.args(&node.args, frame, values)?;
                // The call has side effects, so it is made at every point, even where its arguments
                // are the same.
                let at_points = |action, args| Step {
                    action,
                    dtype: node.dtype,
                    args,
                    per_row: false,
                    pass: 0,
                };
                let made = self.add_for(node, at_points(Action::Call(Arc::clone(call)), args));
                self.add(at_points(Action::Sink(*sink), smallvec![made]))
            }
            Op::Collect { .. } => return Err(Obstacle::Value(node, Reason::Collect)),
            Op::Apply(function) => {
                let args = self.args(&node.args, frame, values)?;
                self.add_function(Action::Apply(function.clone()), node, args)
            }
            Op::Scan { name, reducer, function, exclusive, .. } if self.is_epilogue(node) => {
                let args = self.combined(node, values)?;
                let action = Action::Scan(name, *reducer, function.clone(), *exclusive);
                self.add(Step { action, dtype: node.dtype, args, per_row: false, pass: 0 })
            }
            Op::Sink(sink) => {
                let (args, action) = (self.args(&node.args, frame, values)?, Action::Sink(*sink));
                self.add(Step { action, dtype: node.dtype, args, per_row: false, pass: 0 })
            }
            Op::Scan { .. } => return Err(Obstacle::Value(node, Reason::Scan)),
            Op::Memo(_) => unreachable!("a memo resolves to what it holds"),
            Op::Reduce { name, reducer, function, axes, keep } => {
                let lines_up = if *keep {
                    frame == Frame::All
                } else {
                    frame == Frame::Kept || axes.is_leading()
                };
                if !lines_up || !self.has_rows(*axes, &node.args[0].shape) {
                    return Err(Obstacle::Value(node, Reason::OtherRows));
                }
                let args = self.combined(node, values)?;
                self.check_feeds_points(args[0])?;
                self.first_reduction.get_or_insert(node);
                let pass = self.step(args[0]).pass + 1;
                let step = |function| {
                    let action = Action::Reduce(name, *reducer, function);
                    Step { action, dtype: node.dtype, args, per_row: true, pass }
                };
                match function {
                    Callee::Part(call, piece) => {
                        let whole = step(Callee::Part(Arc::clone(call), Piece::default()));
                        let record = self.shared(node, whole)?;
                        self.add_function(Action::Part(*piece), node, smallvec![record])
                    }
                    _ => self.add(step(function.clone())),
                }
            }
        };
        self.done.push((key, frame, id));
        self.nodes.push(node);
        if usize::from(id) == self.sources.len() {
            self.sources.push((node, value));
        }
        Ok(id)
    }

    #[inline]
    fn args(
        &mut self,
        nodes: &'a [Arc<Node>],
        frame: Frame,
        values: &'a Values,
    ) -> Result<SmallVec<[StepId; 8]>, Obstacle<'a>> {
        let mut args = SmallVec::new();
        for arg in nodes {
            args.push(self.node(arg, frame, values)?);
        }
        Ok(args)
    }

    fn is_epilogue(&self, node: &Arc<Node>) -> bool {
        self.epilogue.is_some_and(|root| Arc::ptr_eq(root, node))
    }

    /// Whether the kernel has this shape and makes its passes along these axes.
    fn has_rows(&self, axes: AxisSet, shape: &[usize]) -> bool {
        self.epilogue.is_none()
            && self.fused.reduced == Some(axes)
            && self.fused.shape[..] == *shape
    }

    /// The arguments of a reduction or a scan. If its function is a call, the values are packed
    /// into one record and the identities into another.
    fn combined(
        &mut self,
        node: &'a Node,
        values: &'a Values,
    ) -> Result<SmallVec<[StepId; 8]>, Obstacle<'a>> {
        let args = self.args(&node.args, Frame::All, values)?;
        let Some(call) = node.call() else { return Ok(args) };
        let pack = |first: usize| {
            let numbers = args[first..].iter().copied().step_by(2).collect();
            self.shared(node, self.function(Action::Pack(Arc::clone(call)), node, numbers))
        };
        (0..2).map(pack).collect()
    }

    fn call(
        &mut self,
        call: &Arc<Call>,
        node: &'a Node,
        args: SmallVec<[StepId; 8]>,
    ) -> Result<StepId, Obstacle<'a>> {
        self.shared(node, self.function(Action::Call(Arc::clone(call)), node, args))
    }

    /// Adds a step whose value is a record. Reuses the step if the node of another of the record's
    /// numbers has added it already.
    fn shared(&mut self, node: &'a Node, step: Step) -> Result<StepId, Obstacle<'a>> {
        if step.can_fail() && !self.may_check {
            return Err(Obstacle::CanFail);
        }
        let steps = &self.fused.program.steps;
        Ok(match steps.iter().position(|own| own.args == step.args && own.action == step.action) {
            Some(earlier) => earlier as StepId,
            None => self.add_for(node, step),
        })
    }

    /// Adds an auxiliary step that `node`'s own step needs.
    fn add_for(&mut self, node: &'a Node, step: Step) -> StepId {
        self.sources.push((node, None));
        self.add(step)
    }

    /// Checks that step `id` may be used at each point. Feeding a reduction's result back to the
    /// points takes another pass over the row, which pays only if one block can handle a row.
    fn check_feeds_points(&self, id: StepId) -> Result<(), Obstacle<'a>> {
        match (self.first_reduction, self.fused.reduced) {
            (Some(reduction), Some(axes))
                if self.step(id).pass > 0 && !suits_passes(axes, &self.fused.shape) =>
            {
                Err(Obstacle::Value(reduction, Reason::LongRows))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn add(&mut self, step: Step) -> StepId {
        self.fused.program.steps.push(step);
        // The id fits a `StepId`, since each step costs at least 2 of the budget.
        (self.fused.program.steps.len() - 1) as StepId
    }

    #[inline]
    fn add_function(&mut self, action: Action, node: &Node, args: SmallVec<[StepId; 8]>) -> StepId {
        self.add(self.function(action, node, args))
    }

    #[inline]
    fn function(&self, action: Action, node: &Node, args: SmallVec<[StepId; 8]>) -> Step {
        let per_row = args.iter().all(|&arg| self.step(arg).per_row);
        let pass = args.iter().map(|&arg| self.step(arg).pass).max().unwrap_or(0);
        Step { action, dtype: node.dtype, args, per_row, pass }
    }

    #[inline]
    fn add_constant(&mut self, action: Action, node: &Node) -> StepId {
        self.add(Step { action, dtype: node.dtype, args: SmallVec::new(), per_row: true, pass: 0 })
    }

    #[inline]
    fn add_operand(&mut self, action: Action, dtype: crate::DType, operand: Operand) -> StepId {
        let id = self.add(Step {
            action,
            dtype,
            args: SmallVec::new(),
            per_row: operand.per_row,
            pass: 0,
        });
        self.fused.operands.push(operand);
        self.loads.push(id);
        id
    }

    /// An array that is named twice is loaded once.
    #[inline]
    fn load(&mut self, input: &'a Input, frame: Frame) -> StepId {
        let new = self.view_operand(&input.view, frame);
        let is_same = |old: &Operand| {
            (old.address, old.dtype, old.per_row) == (new.address, new.dtype, new.per_row)
                && old.strides == new.strides
        };
        let mut loaded = self.inputs.iter().filter_map(|input| input.1);
        let earlier = loaded.find(|&operand| is_same(&self.fused.operands[operand]));
        self.inputs.push((input, Some(earlier.unwrap_or(self.loads.len()))));
        match earlier {
            Some(operand) => self.loads[operand],
            None => self.add_operand(Action::Load, input.view.dtype, new),
        }
    }

    #[inline]
    fn view_operand(&self, view: &View, frame: Frame) -> Operand {
        self.operand(view.address(), view.shape(), &view.layout.strides, Some(view.dtype), frame)
    }

    #[inline]
    fn operand(
        &self,
        address: u64,
        shape: &[usize],
        own: &[isize],
        dtype: Option<crate::DType>,
        frame: Frame,
    ) -> Operand {
        let (rank, reduced) = (self.fused.shape.len(), self.fused.reduced.unwrap_or_default());
        let (mut strides, mut per_row) =
            (Strides::from_elem(0, rank), self.fused.reduced.is_some());
        let places = (0..rank).rev().filter(|&axis| frame == Frame::All || !reduced.contains(axis));
        for (axis, (_, &stride)) in
            places.zip(shape.iter().zip(own).rev()).filter(|axis| *axis.1.0 != 1)
        {
            strides[axis] = stride;
            per_row &= !reduced.contains(axis);
        }
        Operand { address, strides, dtype, per_row, is_output: false }
    }

    /// Makes `view`, which has the shape of root `index`, that root's output. Outputs must be added
    /// in order.
    #[inline]
    pub(super) fn add_output(&mut self, index: usize, view: &View) {
        let per_row = self.fused.program.outputs[index].per_row;
        let operand =
            Operand { per_row, is_output: true, ..self.view_operand(view, self.frames[index]) };
        self.fused.operands.push(operand);
    }

    /// Whether `target`, the output of root `index`, can be written in place: each element of an
    /// overlapping input is read only by the point that overwrites it.
    pub(super) fn can_overwrite(&self, index: usize, target: &View) -> bool {
        let output = self.view_operand(target, self.frames[index]);
        self.inputs.iter().filter(|input| input.0.view.may_overlap(target)).all(
            |&(input, operand)| {
                operand.is_some_and(|operand| {
                    let operand = &self.fused.operands[operand];
                    (operand.address, &operand.strides, input.view.dtype.size())
                        == (output.address, &output.strides, target.dtype.size())
                })
            },
        )
    }
}

fn suits_passes(axes: AxisSet, shape: &[usize]) -> bool {
    let length = axes.count(shape);
    let are_last = (shape.len() - axes.len()..shape.len()).all(|axis| axes.contains(axis));
    let rows: usize = axes.reduced_shape(shape, false).iter().product();
    let is_small = is_small_with_passes(rows.saturating_mul(length), length);
    // A short row stays in registers, whichever axis it lies along. In a small array, loads that are
    // not coalesced cost less than more launches.
    (axes.len() == 1 && (length <= SHORT_REDUCTION || is_small))
        || (are_last && (length <= SHORT_ROW || rows >= MANY_ROWS))
}

/// Finds a reduction that is not below another one, searching at most a kernel's worth of nodes.
fn first_reduction<'a>(roots: &[Root<'a>], values: &'a Values) -> Option<&'a Arc<Node>> {
    let mut found: Vec<_> = roots.iter().map(|root| values.resolve(root.0)).collect();
    for index in 0..BUDGET {
        let node = *found.get(index)?;
        if matches!(
            node.op,
            Op::Reduce { .. } | Op::Scan { .. } | Op::Rows { .. } | Op::Collect { .. }
        ) {
            return Some(node);
        }
        found.extend(node.args.iter().map(|arg| values.resolve(arg)));
    }
    None
}
