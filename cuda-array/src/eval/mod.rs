//! Evaluating graphs: as few kernels as they allow, in order, with no recursion.

mod lower;
mod recipes;
mod reports;
mod split;
mod values;
pub(crate) mod write;

use std::sync::Arc;

use cuda_safe::{Error, ErrorKind, Result, Stream};
use smallvec::SmallVec;

use self::lower::{Lowered, Obstacle, Root};
use self::recipes::{Recipes, Signature};
use self::reports::Reports;
use self::split::Cut;
use self::values::Values;
use crate::error::invalid;
use crate::expr::{Node, Op};
use crate::fuse::{Prepared, Words};
use crate::view::View;

pub(crate) type Views = SmallVec<[View; 1]>;

/// New row-major arrays with the values of `nodes`, of which there is at least one.
#[inline]
pub(crate) fn evaluate(stream: &Stream, nodes: &[&Arc<Node>]) -> Result<Views> {
    let roots: SmallVec<[Root<'_>; 2]> =
        nodes.iter().map(|&node| (node, &node.shape[..])).collect();
    let mut evaluation = Evaluation { stream, values: Values::new() };
    let results = evaluation.run(&roots, None)?;
    nodes.iter().zip(&results).for_each(|(node, result)| _ = evaluation.values.keep(node, result));
    Ok(results)
}

/// A new row-major array with the value of `node`.
#[inline]
pub(crate) fn evaluate_one(stream: &Stream, node: &Arc<Node>) -> Result<View> {
    let mut evaluation = Evaluation { stream, values: Values::new() };
    Ok(evaluation.run(&[(node, &node.shape)], None)?.swap_remove(0))
}

/// Runs `node`, which is a feed with at least one point. Its targets are new and contiguous.
pub(crate) fn feed(stream: &Stream, node: &Arc<Node>, targets: &[&View]) -> Result<()> {
    let targets = Targets { views: targets, are_read: false };
    let mut evaluation = Evaluation { stream, values: Values::new() };
    evaluation.run(&[(node, &node.shape)], Some(targets)).map(drop)
}

/// Lets `node`, if it is a reduction, keep `value` for later evaluations.
#[inline]
pub(crate) fn keep(node: &Node, value: &View) {
    Values::new().keep(node, value);
}

/// Arrays that results go to.
#[derive(Clone, Copy)]
struct Targets<'a> {
    /// Writable, apart from each other, and with no other reader of what they overwrite.
    views: &'a [&'a View],
    /// Whether the graphs may read what the targets overwrite.
    are_read: bool,
}

struct Evaluation<'a> {
    stream: &'a Stream,
    values: Values,
}

fn value_of(node: &Arc<Node>) -> Cut {
    Cut { node: Arc::clone(node), last_to_need: Vec::new() }
}

enum Progress {
    /// With the results, unless they went to targets.
    Done(Views),
    /// Something was added to the goals, or the attempt must be repeated.
    Again,
    /// The roots need more than one kernel, or cannot go straight to their targets.
    Apart,
}

impl Evaluation<'_> {
    #[inline]
    fn run(&mut self, roots: &[Root<'_>], targets: Option<Targets<'_>>) -> Result<Views> {
        let mut goals = Vec::new();
        loop {
            match self.attempt(roots, targets, &mut goals)? {
                Progress::Done(results) => return Ok(results),
                Progress::Again => self.reach(&mut goals)?,
                Progress::Apart => return self.run_apart(roots, targets),
            }
        }
    }

    /// Works through a stack of goals, to which each may add what it needs first.
    fn reach(&mut self, goals: &mut Vec<Cut>) -> Result<()> {
        while let Some(cut) = goals.pop() {
            let (node, mut first) = (Arc::clone(&cut.node), Vec::new());
            if self.values.resolve(&node).as_input().is_none() {
                let Progress::Done(mut results) =
                    self.attempt(&[(&node, &node.shape)], None, &mut first)?
                else {
                    goals.push(cut);
                    goals.append(&mut first);
                    continue;
                };
                self.values.insert(&node, results.swap_remove(0));
            }
            cut.last_to_need.iter().for_each(|done| self.values.remove(done));
        }
        Ok(())
    }

    #[inline]
    fn attempt(
        &self,
        roots: &[Root<'_>],
        targets: Option<Targets<'_>>,
        goals: &mut Vec<Cut>,
    ) -> Result<Progress> {
        let (given, in_place) =
            targets.map_or((&[][..], false), |targets| (targets.views, targets.are_read));
        let mut signature = Signature::default();
        if in_place || signature.describe(roots, given, &self.values).is_none() {
            return self.plan(roots, targets, None, goals);
        }
        let Some(recipe) = Recipes::of(self.stream.context())?.find(&signature) else {
            return self.plan(roots, targets, Some(&signature), goals);
        };
        let (results, mut words) = (self.new_results(roots, targets)?, Words::new());
        recipe.fill(&mut words, &signature, given.iter().copied().chain(&results));
        // SAFETY: the launch was planned for graphs and targets that differ from these only in the
        // addresses and scalars just filled in. No target is read.
        unsafe {
            self.launch(&recipe.prepared, &mut words, &signature.nodes, targets, results, None)
        }
    }

    #[inline(never)]
    fn plan(
        &self,
        roots: &[Root<'_>],
        targets: Option<Targets<'_>>,
        signature: Option<&Signature<'_>>,
        goals: &mut Vec<Cut>,
    ) -> Result<Progress> {
        let mut lowered = Lowered::default();
        match lowered.lower(roots, targets.is_none(), &self.values) {
            Ok(()) => return self.run_lowered(&mut lowered, roots, targets, signature),
            Err(Obstacle::Shapes) => return Ok(Progress::Apart),
            Err(Obstacle::Value(node)) => goals.push(value_of(node)),
            Err(Obstacle::TooLarge(reduction)) => {
                let (nodes, ranks): (Vec<_>, Vec<_>) =
                    roots.iter().map(|root| (root.0, root.1.len())).unzip();
                let cuts = split::cuts(&nodes, ranks.into_iter().max().unwrap_or(0), &self.values);
                match reduction.filter(|reduction| !Arc::ptr_eq(reduction, nodes[0])) {
                    _ if !cuts.is_empty() => goals.extend(cuts.into_iter().rev()),
                    _ if roots.len() > 1 => return Ok(Progress::Apart),
                    Some(reduction) => goals.push(value_of(reduction)),
                    None => {
                        return Err(invalid!(
                            "one function of the expression has too many arguments for a kernel"
                        ));
                    }
                }
            }
        }
        Ok(Progress::Again)
    }

    fn run_lowered(
        &self,
        lowered: &mut Lowered<'_>,
        roots: &[Root<'_>],
        targets: Option<Targets<'_>>,
        signature: Option<&Signature<'_>>,
    ) -> Result<Progress> {
        let (given, in_place) =
            targets.map_or((&[][..], false), |targets| (targets.views, targets.are_read));
        if in_place
            && !given.iter().enumerate().all(|(index, target)| lowered.can_overwrite(index, target))
        {
            return Ok(Progress::Apart);
        }
        let results = self.new_results(roots, targets)?;
        if roots.iter().all(|root| root.1.contains(&0)) {
            return Ok(Progress::Done(results));
        }
        match roots[0].0.op {
            Op::Feed(_) => lowered.add_targets(given),
            _ => (given.iter().copied().chain(&results).enumerate())
                .for_each(|(index, view)| lowered.add_output(index, view)),
        }
        let reports = Reports::for_checks(self.stream, lowered)?;
        let prepared = Prepared::new(self.stream.context(), &mut lowered.fused)?;
        let inputs: SmallVec<[_; 8]> = lowered.inputs.iter().map(|input| input.0).collect();
        let mut words = prepared.words().into();
        // SAFETY: each operand is one of these inputs or outputs, broadcast to the kernel's shape, and
        // views reach only their own storage. The outputs are new, or can be overwritten. A feed keeps
        // to the lengths of its targets, and a check to its report.
        let progress = unsafe {
            self.launch(&prepared, &mut words, &inputs, targets, results, reports.as_ref())
        }?;
        if let (Some(reports), Progress::Done(_)) = (reports, &progress) {
            reports.look_at(self.stream, lowered)?;
        }
        if let Some(signature) = signature {
            Recipes::of(self.stream.context())?.add(signature, lowered, prepared);
        }
        Ok(progress)
    }

    #[inline]
    fn new_results(&self, roots: &[Root<'_>], targets: Option<Targets<'_>>) -> Result<Views> {
        let mut results = Views::new();
        for &(node, shape) in if targets.is_none() { roots } else { &[] } {
            // SAFETY: the kernel writes every element before anyone sees the result.
            results.push(unsafe { View::uninit(self.stream, node.dtype, shape) }?);
        }
        Ok(results)
    }

    /// # Safety
    /// As for [`Prepared::launch`], which reads the inputs among `nodes`, and writes the targets or
    /// the results.
    #[inline]
    unsafe fn launch(
        &self,
        prepared: &Prepared,
        words: &mut Words,
        nodes: &[&Node],
        targets: Option<Targets<'_>>,
        results: Views,
        reports: Option<&Reports>,
    ) -> Result<Progress> {
        let (given, in_place) =
            targets.map_or((&[][..], false), |targets| (targets.views, targets.are_read));
        let mut accesses = SmallVec::<[_; 8]>::new();
        for input in nodes.iter().filter_map(|node| node.as_input()) {
            if input.is_stale() {
                return Err(Error::new(
                    ErrorKind::InvalidState,
                    "an array was written, by a graph replay or through its memory, after an \
                     expression that reads it was built: build the expression again",
                ));
            }
            accesses.push(input.view.access(false)?);
        }
        for target in given {
            accesses.push(target.access(true)?);
        }
        results.iter().for_each(|result| accesses.push(result.storage.span.write()));
        accesses.extend(reports.map(Reports::write));

        let nonempty = || given.iter().filter(|target| target.layout.len() > 0);
        nonempty().for_each(|target| target.storage.begin_write());
        // SAFETY: by this function's contract.
        let launched = unsafe { prepared.launch(self.stream, words, &accesses) };
        nonempty().for_each(|target| target.storage.end_write(launched.is_ok()));
        launched?;
        drop(accesses);

        // Another thread copies an input aside before it writes, so with no copy yet we came first.
        if nodes.iter().all(|node| node.as_input().is_none() || node.known.get().is_none()) {
            return Ok(Progress::Done(results));
        }
        match in_place || prepared.is_feed() {
            true => Err(Error::new(
                ErrorKind::InvalidState,
                "another thread wrote an array while it was being updated in place, counted or filtered",
            )),
            false => Ok(Progress::Again),
        }
    }

    fn run_apart(&mut self, roots: &[Root<'_>], targets: Option<Targets<'_>>) -> Result<Views> {
        if let Some(Targets { views, are_read: true }) = targets {
            let own: Vec<Root<'_>> = roots.iter().map(|root| (root.0, &root.0.shape[..])).collect();
            let copies: Vec<_> = self.run(&own, None)?.into_iter().map(Node::input).collect();
            let roots: Vec<_> =
                copies.iter().zip(roots).map(|(copy, root)| (copy, root.1)).collect();
            return self.run(&roots, Some(Targets { views, are_read: false }));
        }
        // Results of one shape stay together, unless they are all there is.
        let same = roots.iter().take_while(|root| root.1 == roots[0].1).count();
        let middle = if same < roots.len() { same } else { roots.len() / 2 };
        let mut results = Views::new();
        for part in [0..middle, middle..roots.len()] {
            let targets =
                targets.map(|targets| Targets { views: &targets.views[part.clone()], ..targets });
            results.extend(self.run(&roots[part], targets)?);
        }
        Ok(results)
    }
}
