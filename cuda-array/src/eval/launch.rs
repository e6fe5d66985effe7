//! One attempt at running some graphs as a single kernel.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cuda_safe::{Error, ErrorKind, Result};
use smallvec::SmallVec;

use super::lower::{Lowered, Obstacle, Reason, Root};
use super::recipes::{Recipe, Recipes, Signature};
use super::{Evaluation, Goal, Progress, Stage, Targets, Views, split};
use crate::error::invalid;
use crate::fuse::{Prepared, Words};
use crate::graph::{Input, Node, Op, View};
use crate::kernel;

impl Evaluation<'_> {
    #[inline]
    pub(super) fn attempt(
        &self,
        roots: &[Root<'_>],
        targets: Option<Targets<'_>>,
        goals: &mut Vec<Goal>,
    ) -> Result<Progress> {
        if self.may_have_failed.get()
            && targets.is_some_and(|targets| targets.write.is_some() && !targets.are_guarded)
        {
            return Ok(Progress::ThroughCopies);
        }
        if roots.len() > 1 && targets.is_some_and(|targets| targets.overlap) {
            return Ok(Progress::Apart);
        }
        let given = targets.map_or((&[][..], false), |targets| (targets.views, targets.are_read));
        let mut signature = Signature::default();
        if self.explanation.is_some() || signature.describe(roots, given, &self.values).is_none() {
            return self.plan(roots, targets, None, goals);
        }
        let Some(recipe) = Recipes::of(self.stream.context())?.find(&signature) else {
            return self.plan(roots, targets, Some(&signature), goals);
        };
        let results = self.new_results(roots, targets)?;
        // SAFETY: the recipe was made for graphs and targets with the same signature. Those differ
        // from these only in their scalars and addresses, and the addresses are aligned and overlap
        // in the same way.
        unsafe { self.launch(&recipe, &signature.nodes, targets, results) }
    }

    #[inline(never)]
    fn plan(
        &self,
        roots: &[Root<'_>],
        targets: Option<Targets<'_>>,
        signature: Option<&Signature<'_>>,
        goals: &mut Vec<Goal>,
    ) -> Result<Progress> {
        let mut lowered = Lowered::default();
        match lowered.lower(roots, targets.is_none(), &self.values) {
            Ok(()) => return self.run_lowered(&mut lowered, roots, targets, signature),
            Err(Obstacle::Shapes) => return Ok(Progress::Apart),
            Err(Obstacle::CanFail) => return Ok(Progress::ThroughCopies),
            Err(Obstacle::Value(node, reason)) => goals.push((Arc::clone(node), reason)),
            Err(Obstacle::TooLarge(reduction)) => {
                let (nodes, ranks): (Vec<_>, Vec<_>) =
                    roots.iter().map(|root| (root.0, root.1.len())).unzip();
                let mut cuts =
                    split::cuts(&nodes, ranks.into_iter().max().unwrap_or(0), &self.values);
                match reduction.filter(|reduction| !Arc::ptr_eq(reduction, nodes[0])) {
                    _ if !cuts.is_empty() => {}
                    _ if roots.len() > 1 => return Ok(Progress::Apart),
                    Some(reduction) => cuts.push(Arc::clone(reduction)),
                    None => {
                        return Err(invalid!(
                            "one function of the expression has too many arguments for a kernel"
                        ));
                    }
                }
                goals.extend(cuts.into_iter().rev().map(|cut| (cut, Reason::TooLarge)));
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
        let (context, given) =
            (self.stream.context(), targets.map_or(&[][..], |targets| targets.views));
        if targets.is_some_and(|targets| targets.are_read)
            && !given.iter().enumerate().all(|(index, target)| lowered.can_overwrite(index, target))
        {
            return Ok(Progress::Apart);
        }
        let results = self.new_results(roots, targets)?;
        if roots.iter().all(|root| root.1.contains(&0)) {
            return Ok(Progress::Done(results));
        }
        let written: SmallVec<[_; 2]> = given.iter().copied().chain(&results).collect();
        match lowered.fused.program.sink() {
            Some(_) => lowered.fused.program.outputs.clear(),
            _ => {
                written.iter().enumerate().for_each(|(index, view)| lowered.add_output(index, view))
            }
        }
        let plan = lowered.fused.plan(kernel::multiprocessors(context)?);
        if let Some(explanation) = &self.explanation {
            explanation.borrow_mut().add(lowered, &plan, &written, self.reason);
            drop(written);
            return Ok(Progress::Done(results));
        }
        drop(written);
        if !kernel::is_loaded(context, &lowered.fused.program)? {
            self.compile_ahead(roots);
        }
        let prepared = Prepared::new(context, &lowered.fused, &plan)?;
        let nodes = signature.map_or(&lowered.nodes[..], |signature| &signature.nodes);
        let Some(recipe) = Recipe::new(lowered, nodes, prepared).map(Arc::new) else {
            return Ok(Progress::Again);
        };
        if let Some(signature) = signature {
            Recipes::of(context)?.add(signature, Arc::clone(&recipe));
        }
        // SAFETY: each operand is one of these inputs or outputs, broadcast to the kernel's shape,
        // and views reach only their own storage. The outputs are new, or `can_overwrite` has
        // accepted them. A sink stays within the lengths of its targets, and a check writes only
        // its report.
        unsafe { self.launch(&recipe, nodes, targets, results) }
    }

    /// Compiles in parallel all the kernels that are still to run. Does nothing if `roots` are the
    /// evaluation's own, since their kernel is the last. A compile error is reported when that
    /// kernel's turn comes.
    #[cold]
    fn compile_ahead(&self, roots: &[Root<'_>]) {
        if std::ptr::eq(roots.as_ptr().cast::<()>(), self.roots.as_ptr().cast())
            || self.has_compiled_ahead.replace(true)
        {
            return;
        }
        let (context, Ok(explanation)) = (self.stream.context(), self.explain()) else { return };
        let mut programs: Vec<_> = Vec::new();
        for program in explanation.kernels().iter().map(|kernel| &kernel.program) {
            if !programs.contains(&program) && !kernel::is_loaded(context, program).unwrap_or(true)
            {
                programs.push(program);
            }
        }
        kernel::side_by_side(&programs, |program| drop(program.kernel(context)));
    }

    #[inline]
    fn new_results(&self, roots: &[Root<'_>], targets: Option<Targets<'_>>) -> Result<Views> {
        let mut results = Views::new();
        for &(node, shape) in if targets.is_none() { roots } else { &[] } {
            // SAFETY: the kernel writes every element before anyone sees the result. An explanation
            // runs no kernel, and hands its placeholders to nobody.
            results.push(unsafe {
                match self.explanation {
                    None if matches!(node.op, Op::Collect { .. }) => {
                        View::zeros(self.stream, node.dtype, shape)
                    }
                    None => View::uninit(self.stream, node.dtype, shape),
                    Some(_) => View::placeholder(self.stream, node.dtype, shape),
                }
            }?);
        }
        Ok(results)
    }

    /// # Safety
    /// As for [`Prepared::launch`], where the kernel reads the inputs among `nodes`, and writes the
    /// targets or the results.
    #[inline]
    unsafe fn launch(
        &self,
        recipe: &Recipe,
        nodes: &[&Node],
        targets: Option<Targets<'_>>,
        results: Views,
    ) -> Result<Progress> {
        if let Some(write) = targets.and_then(|targets| targets.write) {
            write.claim(self.stream)?;
        }
        let inputs = || nodes.iter().filter_map(|node| node.as_input());
        if targets.is_some() && self.stage == Stage::Rehearsing {
            recipe.prepared.rehearse(self.stream)?;
            return match inputs().any(Input::is_stale) {
                true => after_write_of_input(nodes),
                false => Ok(Progress::Done(results)),
            };
        }
        let given = targets.map_or(&[][..], |targets| targets.views);
        let checks = self.checks(nodes, recipe)?;
        let mut words = Words::new();
        let written = |index: usize| given.get(index).copied().unwrap_or_else(|| &results[index]);
        recipe.fill(&mut words, nodes, written, &checks);

        let mut accesses = SmallVec::<[_; 8]>::new();
        inputs().for_each(|input| accesses.push(input.read()));
        given.iter().for_each(|target| accesses.push(target.write()));
        results.iter().for_each(|result| accesses.push(result.storage.span.write()));
        checks.add_accesses(&mut accesses);
        // SAFETY: this function's caller upholds the contract of `Prepared::launch`. `words` were
        // filled in from the same inputs, targets and results that `accesses` lists.
        let launched = unsafe { recipe.prepared.launch(self.stream, &mut words, &accesses) };
        drop(accesses);
        match launched {
            Err(error)
                if error.kind() == ErrorKind::InvalidState && inputs().any(Input::is_stale) =>
            {
                return after_write_of_input(nodes);
            }
            launched => launched?,
        }
        checks.outcome(self, nodes, &recipe.checks)?;
        if !self.values.capturing {
            let computed = nodes.iter().filter(|node| !node.args.is_empty());
            computed.for_each(|node| node.was_computed.store(true, Relaxed));
        }
        Ok(Progress::Done(results))
    }
}

/// Decides how to go on after a launch was refused because some inputs among `nodes` had been
/// written.
#[cold]
fn after_write_of_input(nodes: &[&Node]) -> Result<Progress> {
    // An announced write first gives each reader a copy. A stale input without one has lost its
    // value.
    let is_lost =
        |node: &&Node| node.as_input().is_some_and(Input::is_stale) && node.known.get().is_none();
    match nodes.iter().any(is_lost) {
        true => Err(Error::new(
            ErrorKind::InvalidState,
            "an array was written, by a graph replay or through its memory, after an expression that \
             reads it was built: build the expression again",
        )),
        false => Ok(Progress::Again),
    }
}
