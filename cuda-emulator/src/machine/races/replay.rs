//! Whether a read that raced made any difference.
//!
//! Fast kernels load values that they then discard: an idle thread clamps its index, or a
//! misaligned vector is cut from two aligned ones. So a race with a plain read only makes that read
//! a *suspect*. The launch is then replayed on a private copy of memory, with the suspects reading
//! other values. The race is reported unless the replay writes exactly what the launch wrote.

use super::Races;
use crate::machine::{Core, Mask, Pc, Staging, Trap, WARP, lanes_of};
use crate::{Report, ReportKind};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// Suspects beyond this number are ignored. With so many, the outcome is hardly in doubt.
const MAX_SUSPECTS: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Suspects {
    /// By block, thread, instruction and address: the number of bytes.
    reads: HashMap<(u64, u32, Pc, u64), usize>,
    /// The blocks and instructions that occur in `reads`, so that most loads need no search.
    places: HashSet<(u64, Pc)>,
    /// The report of the first suspect's race.
    pub(super) report: Option<Report>,
}

impl Suspects {
    pub(super) fn add(&mut self, (block, thread, pc): (u64, u32, Pc), bytes: Range<u64>) {
        if self.reads.len() < MAX_SUSPECTS {
            self.places.insert((block, pc));
            self.reads.insert((block, thread, pc, bytes.start), (bytes.end - bytes.start) as usize);
        }
    }
}

impl Races {
    /// If the finished launch had suspects, prepares its replay. Returns the report to publish if
    /// the replay gives other results.
    pub(in crate::machine) fn begin_replay(&mut self) -> Option<Report> {
        let report = self.suspects.report.take()?;
        // With the changed values, a loop may never end.
        self.max_jumps = self.jumps.saturating_mul(8).saturating_add(1 << 20);
        self.are_sought = false;
        self.forget();
        Some(report)
    }
}

fn end_replay() -> Trap {
    Report::new(ReportKind::Trap, "the replay has gone its own way").in_lane(0)
}

impl Core<'_, '_> {
    #[inline(always)]
    pub(in crate::machine) fn count_jump(&mut self) -> Result<(), Trap> {
        self.races.jumps += 1;
        if self.races.jumps > self.races.max_jumps { Err(end_replay()) } else { Ok(()) }
    }

    /// Stops a replay at an effect outside memory, such as `printf`, which must not happen twice.
    pub(crate) fn forbid_in_replay(&self) -> Result<(), Trap> {
        if self.global.is_replaying() { Err(end_replay()) } else { Ok(()) }
    }

    /// Replaces the values that the suspects among a load's lanes have read. Zero becomes all ones
    /// and anything else becomes zero, since those differ as truth values, as integers and as
    /// floats.
    #[cold]
    pub(in crate::machine) fn spoil_suspects(
        &self,
        addresses: &[u64; WARP],
        len: usize,
        mask: Mask,
        staging: &mut Staging,
    ) {
        if !self.races.suspects.places.contains(&(self.order.number, self.pc)) {
            return;
        }
        for lane in lanes_of(mask) {
            let value = &mut bytemuck::bytes_of_mut(staging)[lane * len..][..len];
            let thread = (self.warp * WARP + lane) as u32;
            let (mut raced, mut is_zero) = (Vec::new(), true);
            for offset in 0..len {
                let key = (self.order.number, thread, self.pc, addresses[lane] + offset as u64);
                if let Some(&count) = self.races.suspects.reads.get(&key) {
                    is_zero &= value[offset..offset + count].iter().all(|&byte| byte == 0);
                    raced.push(offset..offset + count);
                }
            }
            raced.into_iter().for_each(|bytes| value[bytes].fill(if is_zero { 0xFF } else { 0 }));
        }
    }
}
