//! Where a launch reports failed checks, and how a report becomes an error.

use std::ops::RangeInclusive;
use std::sync::Arc;

use cuda_safe::{Access, Error, ErrorKind, Result, Span};

use super::Evaluation;
use super::recipes::Recipe;
use crate::graph::{Input, Node, Op};
use crate::kernel::Reports;

pub(super) enum Checks {
    /// The kernel has no checks, or all are known to pass.
    None,
    /// The evaluation waits for the kernel.
    Awaited(Reports),
    /// In a capture: the graph's failure flag, and an alarm for each call. With no alarms, the
    /// kernel only reads the flag.
    Captured(Span<u64>, Vec<Span<u64>>),
}

/// The array that `node` checks and the values that pass, if it checks the range of an array.
fn as_range_check(node: &Node) -> Option<(&Input, &RangeInclusive<i64>)> {
    let Op::Check(requirement) = &node.op else { return None };
    node.args[0].as_integers().zip(requirement.interval.as_ref())
}

impl Evaluation<'_> {
    /// The checks for a launch of `recipe` on `nodes`.
    #[inline]
    pub(super) fn checks(&self, nodes: &[&Node], recipe: &Recipe) -> Result<Checks> {
        let places = &recipe.checks;
        if places.is_empty() {
            let flag = recipe.has_gate.then(|| self.stream.failure_flag()).flatten();
            return Ok(flag.map_or(Checks::None, |flag| Checks::Captured(flag, Vec::new())));
        }
        if !self.values.capturing {
            let passes = |&place: &usize| {
                as_range_check(nodes[place]).is_some_and(|(input, values)| input.is_within(values))
            };
            if places.iter().all(passes) {
                return Ok(Checks::None);
            }
            return Reports::new(self.stream, places.len()).map(Checks::Awaited);
        }
        let alarm = |&place: &usize| match nodes[place].call().map(Arc::clone) {
            Some(call) => self.stream.alarm(move |words| call.error(words)),
            None => Err(Error::new(
                ErrorKind::InvalidState,
                "checking indices or parameters that are on the GPU takes a wait, which cannot be \
                 captured: use `Bounds::Clip` or `Bounds::Wrap`, or scalar parameters",
            )),
        };
        let alarms = places.iter().map(alarm).collect::<Result<_>>()?;
        self.may_have_failed.set(true);
        let flag = self.stream.failure_flag().expect("the capture has an alarm");
        Ok(Checks::Captured(flag, alarms))
    }
}

impl Checks {
    /// The address of the word that says whether an earlier kernel has failed, or 0 if this kernel
    /// would not run after a failure anyway.
    #[inline]
    pub(super) fn gate(&self) -> u64 {
        if let Self::Captured(flag, _) = self { flag.as_raw() } else { 0 }
    }

    /// The addresses of a check's report and of its alarm.
    #[inline]
    pub(super) fn addresses(&self, check: usize) -> [u64; 2] {
        match self {
            Self::None => [0; 2],
            Self::Awaited(reports) => [reports.address(check), 0],
            Self::Captured(flag, alarms) => [flag.as_raw(), alarms[check].as_raw()],
        }
    }

    #[inline]
    pub(super) fn add_accesses<'a>(&'a self, accesses: &mut impl Extend<Access<'a>>) {
        match self {
            Self::None => {}
            Self::Awaited(reports) => accesses.extend(reports.writes()),
            Self::Captured(flag, alarms) if alarms.is_empty() => accesses.extend([flag.read()]),
            Self::Captured(flag, alarms) => {
                accesses.extend(alarms.iter().chain([flag]).map(Span::write))
            }
        }
    }

    /// Waits for the launch, if it has anything to report now.
    #[inline]
    pub(super) fn outcome(
        self,
        evaluation: &Evaluation<'_>,
        nodes: &[&Node],
        places: &[usize],
    ) -> Result<()> {
        let Self::Awaited(reports) = self else { return Ok(()) };
        // The checks are in the order of their use, so the first failure is the cause.
        let Some((check, words)) = reports.first_raised(evaluation.stream)? else {
            // A kernel that reduces an empty axis has looked at no value.
            if nodes.iter().all(|node| !node.shape.contains(&0)) {
                let passed = places.iter().filter_map(|&place| as_range_check(nodes[place]));
                let new = passed.filter(|(input, values)| !input.is_within(values));
                new.for_each(|(input, values)| input.note_interval(values.clone()));
            }
            return Ok(());
        };
        let node = nodes[places[check]];
        match (&node.op, node.call()) {
            (Op::Check(requirement), _) => Err(requirement.about(words[1])),
            (_, call) => Err(call.expect("only checks and calls report").error(words)),
        }
    }
}
