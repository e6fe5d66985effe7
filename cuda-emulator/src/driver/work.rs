//! The kinds of work that a stream can be given, and how each is performed.

use super::graph_memory::Lease;
use super::{Handle, Pool};
use crate::machine::{Condition, Launch, Product};
use crate::memory::{Access, Allocation, Kind, Ranges};
use crate::order::Task;
use crate::{Report, ReportKind};
use cuda_sys::v12_9::driver::CUresult;
use std::ops::Range;
use std::sync::Arc;

/// Rows of bytes in an allocation, all inside it.
#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) offset: usize,
    /// Bytes in a row, rows in a slice, and slices.
    pub(crate) extent: [usize; 3],
    /// From one row to the next, and from one slice to the next.
    pub(crate) strides: [usize; 2],
}

impl Region {
    fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        let ([width, height, depth], [row, slice]) = (self.extent, self.strides);
        let starts = (0..depth).flat_map(move |z| (0..height).map(move |y| z * slice + y * row));
        starts.map(move |start| self.offset + start..self.offset + start + width)
    }

    fn record(&self, task: &Task, access: Access) -> Result<(), Report> {
        self.allocation.record(task, access, self.rows().collect())
    }

    pub(crate) fn is_pageable(&self) -> bool {
        matches!(self.allocation.kind, Kind::Pageable)
    }

    pub(crate) fn copy_from(&self, source: &Self) {
        for (to, from) in self.rows().zip(source.rows()) {
            self.allocation.copy_from(to.start, &source.allocation, from);
        }
    }
}

/// A host function, which is given the stream's status.
pub(crate) type Callback = Arc<dyn Fn(CUresult) + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Work {
    /// Does nothing, but has a place in the order.
    Marker,
    /// Like a marker, but also keeps a graph's memory allocated.
    Hold(#[expect(dead_code, reason = "it is only held")] Arc<Lease>),
    Kernel {
        launch: Arc<Launch>,
        code: Arc<Allocation>,
    },
    Product(Arc<Product>),
    Copy {
        to: Region,
        from: Region,
    },
    Fill {
        to: Region,
        pattern: Vec<u8>,
    },
    Free {
        allocation: Arc<Allocation>,
        pool: Option<Handle<Pool>>,
    },
    Callback(Callback),
    Conditional(Arc<Conditional>),
    /// Gives a graph's conditions their default values.
    Reset(Arc<[Arc<Condition>]>),
}

/// A graph's branch or loop.
pub(crate) struct Conditional {
    pub(super) condition: Arc<Condition>,
    pub(super) is_loop: bool,
    /// The body's work, each piece with the indices of the earlier ones that it follows.
    pub(super) steps: Vec<(Vec<usize>, Work)>,
}

impl Conditional {
    /// The whole body is one task, within which no race is reported. To make a missing edge show in
    /// the result instead, the steps run in a random order that their edges allow.
    fn perform(&self, task: &Task, seed: u64) -> Result<(), Report> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut followers = vec![Vec::new(); self.steps.len()];
        for (index, (after, _)) in self.steps.iter().enumerate() {
            after.iter().for_each(|&earlier| followers[earlier].push(index));
        }
        while self.condition.holds() {
            let mut awaited: Vec<_> = self.steps.iter().map(|(after, _)| after.len()).collect();
            let mut ready: Vec<_> = (0..awaited.len()).filter(|&step| awaited[step] == 0).collect();
            while !ready.is_empty() {
                let step = ready.swap_remove(random.usize(..ready.len()));
                self.steps[step].1.perform(task, random.u64(..))?;
                for &next in &followers[step] {
                    awaited[next] -= 1;
                    ready.extend((awaited[next] == 0).then_some(next));
                }
            }
            if !self.is_loop {
                break;
            }
        }
        Ok(())
    }
}

impl Work {
    /// Does the work, unless it is a callback. Call it without the driver's lock.
    pub(super) fn perform(&self, task: &Task, seed: u64) -> Result<(), Report> {
        match self {
            Self::Marker | Self::Hold(_) | Self::Callback(_) => Ok(()),
            Self::Kernel { launch, code } => {
                code.record(task, Access::Read, Ranges::from_iter(Some(0..code.size)))?;
                launch.run(task, seed)
            }
            Self::Product(product) => product.run(task),
            Self::Copy { to, from } => {
                from.record(task, Access::Read)?;
                to.record(task, Access::Write)?;
                // A download is reported only if none of it was written, since a part may be
                // padding, or room that a kernel did not need.
                if to.allocation.is_on_host()
                    && from.rows().all(|row| from.allocation.is_blank(row))
                {
                    let Region { allocation, offset, .. } = from;
                    let message = format_args!(
                        "reads from byte {offset} of {allocation}, where nothing was written"
                    );
                    return Err(Report::new(ReportKind::UninitializedRead, message));
                }
                to.copy_from(from);
                Ok(())
            }
            Self::Fill { to, pattern } => {
                to.record(task, Access::Write)?;
                to.rows().for_each(|row| to.allocation.fill(row, pattern));
                Ok(())
            }
            Self::Free { allocation, .. } => allocation.release(Some(task)),
            Self::Conditional(conditional) => conditional.perform(task, seed),
            Self::Reset(conditions) => {
                conditions.iter().for_each(|condition| condition.reset());
                Ok(())
            }
        }
    }
}
