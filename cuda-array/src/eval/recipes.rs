//! The plan cache. Planning is a third of the cost of a small launch, and a loop repeats the same
//! launch with only its addresses and scalars changed.

use std::sync::{Arc, PoisonError, RwLock};

use arrayvec::ArrayVec;
use cuda_safe::{Context, Result};
use rustc_hash::FxHashMap;

use super::checks::Checks;
use super::lower::{Lowered, Root};
use super::split::BUDGET;
use super::values::Values;
use crate::fuse::{Field, Prepared, Words};
use crate::graph::{Node, Op, Sink, View};
use crate::layout::Layout;

/// The most nodes that one kernel can hold.
const MAX_NODES: usize = BUDGET / 2;
/// Room for `MAX_NODES` nodes of the usual sizes. Graphs with a longer signature are planned at
/// each launch.
const MAX_WORDS: usize = 4 * MAX_NODES;
/// When the cache has this many recipes, it is cleared.
const MAX_RECIPES: usize = 4096;

/// The key of the plan cache: everything that lowering and planning look at, encoded unambiguously
/// as words.
#[derive(Default)]
pub(super) struct Signature<'a> {
    words: ArrayVec<u64, MAX_WORDS>,
    /// In the order of their first use.
    pub(super) nodes: ArrayVec<&'a Node, MAX_NODES>,
}

/// The kind of a node, which is stored in the first word of its description.
enum Tag {
    Earlier,
    Input,
    Scalar,
    Apply,
    Reduce,
    Indices,
    Table,
    Scan,
    Check,
    Sink,
    View,
    Rows,
    Collect,
}

impl<'a> Signature<'a> {
    /// Fills an empty `self`. Returns `None` if the graphs are too large for one kernel. `are_read`
    /// tells whether the graphs may read what the targets overwrite.
    #[inline]
    pub(super) fn describe(
        &mut self,
        roots: &[Root<'a>],
        (targets, are_read): (&[&View], bool),
        values: &'a Values,
    ) -> Option<()> {
        self.add([(roots.len() as u64) << 32 | (targets.len() as u64) << 1 | u64::from(are_read)])?;
        for (node, _) in roots {
            self.node(node, values)?;
        }
        for target in targets {
            self.layout(&target.layout, target.address(), 0)?;
            for input in self.nodes.iter().filter(|_| are_read).filter_map(|node| node.as_input()) {
                let is_same = input.view.address() == target.address();
                let relation = u64::from(input.view.may_overlap(target)) << 1 | u64::from(is_same);
                self.words.try_push(relation).ok()?;
            }
        }
        Some(())
    }

    #[inline(always)]
    fn add<const N: usize>(&mut self, words: [u64; N]) -> Option<()> {
        self.words.try_extend_from_slice(&words).ok()
    }

    #[inline(always)]
    fn layout(&mut self, layout: &Layout, address: u64, tag: u64) -> Option<()> {
        self.add([tag | (address % 16) << 32 | (layout.shape.len() as u64) << 40])?;
        layout.axes().try_for_each(|(size, stride)| self.add([size as u64, stride as u64]))
    }

    fn node(&mut self, given: &'a Arc<Node>, values: &'a Values) -> Option<()> {
        let node = &**values.resolve(given);
        let may_recur = Arc::strong_count(given) > 1 || !std::ptr::eq(node, &**given);
        if may_recur
            && let Some(earlier) = self.nodes.iter().position(|&own| std::ptr::eq(own, node))
        {
            return self.add([Tag::Earlier as u64 | (earlier as u64) << 16]);
        }
        self.nodes.try_push(node).ok()?;
        let tag =
            |tag: Tag, detail: usize| tag as u64 | (node.dtype as u64) << 8 | (detail as u64) << 16;
        match &node.op {
            Op::Input(input) => {
                // Lowering may give inputs at the same address one operand, so record which inputs
                // share an address.
                let address = input.view.address();
                let is_twin = |other: &&Node| {
                    other.as_input().is_some_and(|other| other.view.address() == address)
                };
                let twin = self.nodes.iter().position(is_twin)?;
                return self.layout(&input.view.layout, address, tag(Tag::Input, twin));
            }
            Op::Scalar(_) => return self.add([tag(Tag::Scalar, 0)]),
            Op::Apply(function) => {
                // Only a function of one argument may be larger than its arguments.
                let shape = if node.args.len() == 1 { &node.shape[..] } else { &[] };
                let [first, second] = function.fingerprint();
                self.add([tag(Tag::Apply, shape.len() << 8 | node.args.len()), first, second])?;
                shape.iter().try_for_each(|&size| self.add([size as u64]))
            }
            Op::Reduce { name, reducer, function, axes, keep } => {
                let detail = node.args.len() << 8 | (*reducer as usize) << 1 | usize::from(*keep);
                let [first, second] = function.fingerprint();
                self.add([
                    tag(Tag::Reduce, detail),
                    name.as_ptr() as u64,
                    axes.bits(),
                    first,
                    second,
                ])
            }
            Op::Scan { name, function, axis, exclusive, .. } => {
                let detail = axis << 1 | usize::from(*exclusive);
                let [first, second] = function.fingerprint();
                self.add([tag(Tag::Scan, detail), name.as_ptr() as u64, first, second])
            }
            Op::Indices(strides) => {
                self.add([tag(Tag::Indices, strides.len())])?;
                let mut axes = node.shape.iter().zip(strides);
                axes.try_for_each(|(&size, &stride)| self.add([size as u64, stride as u64]))
            }
            Op::View(layout) => {
                let offset = layout.offset * node.dtype.size();
                self.layout(layout, offset as u64, tag(Tag::View, 0))
            }
            Op::Table => self.add([tag(Tag::Table, 0)]),
            Op::Check(_) => self.add([tag(Tag::Check, 0)]),
            Op::Sink(sink) => self.add([tag(Tag::Sink, number_of(*sink))]),
            Op::Rows { call, column, .. } => {
                let [first, second] = call.digest;
                self.add([tag(Tag::Rows, node.args.len()), (*column).into(), first, second])
            }
            Op::Collect { call, sink, .. } => {
                let [first, second] = call.digest;
                self.add([
                    tag(Tag::Collect, node.args.len() << 8 | number_of(*sink)),
                    first,
                    second,
                ])
            }
            Op::Memo(_) => None,
        }?;
        node.args.iter().try_for_each(|arg| self.node(arg, values))
    }
}

fn number_of(sink: Sink) -> usize {
    match sink {
        Sink::Compact => 0,
        Sink::Count { few_bins } => 2 | usize::from(few_bins),
        Sink::Collect { few_bins, takes_maximum } => {
            4 | usize::from(takes_maximum) << 1 | usize::from(few_bins)
        }
    }
}

/// A parameter that is filled in at each launch. Nodes are given by their position in a list.
#[derive(Clone, Copy)]
enum Blank {
    /// The address of an input, or the value of a scalar.
    Leaf(usize),
    /// The address of a view. Holds the view's node, and then the input that it reads.
    View(usize, usize),
    Table(usize),
    /// The address of a check's report, by its place among the checks.
    Report(usize),
    /// The addresses of a call's report and of its alarm, by the call's place among the checks.
    Failure(usize),
    Gate,
    Output(usize),
    Target(usize),
}

/// The value of the plan cache: a prepared launch, and where its addresses and scalars go.
pub(super) struct Recipe {
    pub(super) prepared: Prepared,
    /// Each blank, with the index of its first word among the parameters.
    blanks: Vec<(Blank, usize)>,
    /// The places of the checks and the calls that can fail, in the order of their use.
    pub(super) checks: Vec<usize>,
    pub(super) has_gate: bool,
}

impl Recipe {
    /// The recipe for `lowered`. Later launches must list their nodes in the same order as `nodes`.
    /// Returns `None` if `nodes` lacks a node that is needed, which happens when another thread
    /// gave a node its value between the two walks of the graph.
    pub(super) fn new(
        lowered: &Lowered<'_>,
        nodes: &[&Node],
        (prepared, fields): (Prepared, Vec<(Field, usize)>),
    ) -> Option<Self> {
        let place = |node: &Node| nodes.iter().position(|&own| std::ptr::eq(own, node));
        let (mut blanks, mut checks) = (Vec::new(), Vec::new());
        for (field, word) in fields {
            let blank = match field {
                Field::Operand { step, .. } | Field::Scalar(step) => match lowered.source(step) {
                    (node @ Node { op: Op::View(_), .. }, Some(input)) => {
                        Blank::View(place(node)?, place(input)?)
                    }
                    (node, _) => Blank::Leaf(place(node)?),
                },
                Field::Table(step) => Blank::Table(place(lowered.source(step).1?)?),
                Field::Check(step) | Field::Failure(step) => {
                    checks.push(place(lowered.source(step).0)?);
                    let is_check = matches!(field, Field::Check(_));
                    (if is_check { Blank::Report } else { Blank::Failure })(checks.len() - 1)
                }
                Field::Gate => Blank::Gate,
                Field::Output { index, .. } => Blank::Output(index),
                Field::Target(index) => Blank::Target(index),
                Field::Space | Field::Statuses | Field::Scratch => continue,
            };
            blanks.push((blank, word));
        }
        let has_gate = blanks.iter().any(|blank| matches!(blank.0, Blank::Gate));
        Some(Self { prepared, blanks, checks, has_gate })
    }

    /// Fills `words` with the parameters for `nodes`, which must match the graphs that the recipe
    /// was made for. `written` gives the outputs, or a sink's targets.
    #[inline]
    pub(super) fn fill<'a>(
        &self,
        words: &mut Words,
        nodes: &[&Node],
        written: impl Fn(usize) -> &'a View,
        checks: &Checks,
    ) {
        words
            .try_extend_from_slice(self.prepared.words())
            .expect("the budget bounds the parameters");
        let view = |node: usize| &nodes[node].as_input().expect("the signature says so").view;
        for &(blank, word) in &self.blanks {
            let mut set = |values: &[u64]| words[word..][..values.len()].copy_from_slice(values);
            match blank {
                Blank::Leaf(node) => match &nodes[node].op {
                    Op::Input(input) => set(&[input.view.address()]),
                    Op::Scalar(scalar) => set(scalar.words()),
                    _ => {}
                },
                Blank::View(node, input) => set(&[nodes[node].address_in(view(input))]),
                Blank::Table(node) => set(&view(node).as_table()),
                Blank::Report(check) => set(&checks.addresses(check)[..1]),
                Blank::Failure(check) => set(&checks.addresses(check)),
                Blank::Gate => set(&[checks.gate()]),
                Blank::Output(index) => set(&[written(index).address()]),
                Blank::Target(index) => set(&written(index).as_table()[..2]),
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Recipes(RwLock<FxHashMap<Box<[u64]>, Arc<Recipe>>>);

impl Recipes {
    #[inline]
    pub(super) fn of(context: &Context) -> Result<&Self> {
        context.local(|| Ok(Self::default()))
    }

    #[inline]
    pub(super) fn find(&self, signature: &Signature<'_>) -> Option<Arc<Recipe>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(&signature.words[..]).cloned()
    }

    pub(super) fn add(&self, signature: &Signature<'_>, recipe: Arc<Recipe>) {
        let mut recipes = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let forgotten = (recipes.len() >= MAX_RECIPES).then(|| std::mem::take(&mut *recipes));
        let replaced = recipes.insert(signature.words[..].into(), recipe);
        drop((recipes, forgotten, replaced));
    }
}
