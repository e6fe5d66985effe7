//! Runs the warps of one block in turn, and holds them at barriers.

use super::global::Global;
use super::grid::Warps;
use super::races::{BlockOrder, Races};
use super::shared::Shared;
use super::warp::{State, Warp};
use super::{Action, Barrier, Core, Launch, Mask, Pc, Trap, WARP, lanes_of};
use crate::{Report, ReportKind};

/// A set of a block's warps. There are at most 32, as there are lanes.
type WarpSet = u32;

#[derive(Clone, Copy, Default)]
struct Gate {
    waiting: WarpSet,
    /// The number of threads that have arrived without waiting.
    passed: u32,
    threads: Option<u32>,
    ayes: u32,
    noes: u32,
}

#[derive(Default)]
pub(super) struct Barriers {
    gates: [Gate; 16],
    /// Which gates hold warps, a bit for each.
    closed: u32,
}

impl Barriers {
    /// Counts the arrival of `lanes` at a barrier, and returns the barrier's number.
    pub(super) fn arrive(
        &mut self,
        barrier: &Barrier,
        core: &Core<'_, '_>,
        lanes: Mask,
    ) -> Result<usize, Trap> {
        let lane = lanes.trailing_zeros() as usize;
        let id = core.registers.get(barrier.id, lane) as usize;
        let Some(gate) = self.gates.get_mut(id) else {
            let message = format_args!("uses barrier {id}, and there are 16");
            return Err(Report::new(ReportKind::Trap, message).in_lane(lane));
        };
        gate.threads = barrier.threads.map(|slot| core.registers.get(slot, lane) as u32);
        if !barrier.waits {
            gate.passed = gate.passed.saturating_add(lanes.count_ones());
        }
        if let Some(reduction) = &barrier.reduction {
            let votes = core.registers.flag(reduction.vote);
            gate.ayes += (lanes & votes).count_ones();
            gate.noes += (lanes & !votes).count_ones();
        }
        Ok(id)
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum Progress {
    Finished,
    Advanced,
    /// The block is spinning, perhaps waiting for another block.
    Stalled,
}

pub(super) struct Block {
    number: u64,
    /// A warp has registers only from its first turn until it exits.
    warps: Vec<Option<Box<Warp>>>,
    live: WarpSet,
    shared: Shared,
    order: BlockOrder,
    barriers: Barriers,
}

impl Block {
    pub(super) fn new(launch: &Launch) -> Self {
        let warps = (0..launch.threads().div_ceil(WARP as u32)).map(|_| None).collect();
        let shared = Shared::new(launch.shared_size());
        let (order, barriers) = Default::default();
        Self { number: 0, warps, live: 0, shared, order, barriers }
    }

    pub(super) fn start(&mut self, number: u64) {
        self.number = number;
        self.live = WarpSet::MAX >> (32 - self.warps.len());
        self.barriers = Barriers::default();
        self.shared.reset();
        self.order.start(number);
    }

    /// Gives each warp a turn.
    pub(super) fn step<'l>(
        &mut self,
        launch: &'l Launch,
        global: &mut Global<'l>,
        races: &mut Races,
        warps: &mut Warps,
    ) -> Result<Progress, Report> {
        let (mut advanced, mut spinning) = (false, false);
        for index in lanes_of(self.live) {
            let warp = self.warps[index]
                .get_or_insert_with(|| launch.start_warp(warps, self.number, index));
            let mut core = Core {
                registers: &mut warp.registers,
                global,
                stacks: &mut warp.stacks,
                shared: &mut self.shared,
                races,
                order: &mut self.order,
                launch,
                warp: index,
                pc: 0,
                polled: false,
                stored: false,
            };
            if let Err(trap) = warp.flow.run(&mut core, &mut self.barriers) {
                let pc = core.pc;
                return Err(self.blame(launch, index, pc, trap));
            }
            let groups = &warp.flow.groups;
            spinning |= groups.iter().any(|group| group.state == State::Yielded);
            match groups.first().map(|group| group.state) {
                None => {
                    warps.spare.extend(self.warps[index].take());
                    self.live &= !(1 << index);
                    advanced = true;
                }
                Some(state @ State::AtBarrier(id)) if groups.iter().all(|g| g.state == state) => {
                    self.barriers.gates[id].waiting |= 1 << index;
                    self.barriers.closed |= 1 << id;
                }
                Some(_) => {}
            }
            for id in lanes_of(self.barriers.closed) {
                advanced |= self.open(launch, races, id);
            }
        }
        match (self.live, advanced, spinning) {
            (0, ..) => Ok(Progress::Finished),
            (_, true, _) => Ok(Progress::Advanced),
            (_, _, true) => Ok(Progress::Stalled),
            _ => Err(self.deadlock(launch)),
        }
    }

    /// Opens a barrier if all its threads have arrived. Warps that have exited are not waited for.
    fn open(&mut self, launch: &Launch, races: &mut Races, id: usize) -> bool {
        let gate = self.barriers.gates[id];
        let present = gate.passed.saturating_add(gate.waiting.count_ones() * WARP as u32);
        if !gate.threads.map_or(gate.waiting == self.live, |threads| present >= threads) {
            return false;
        }
        for index in lanes_of(gate.waiting) {
            let Some(warp) = &mut self.warps[index] else { continue };
            while let Some(group) = warp.flow.take(State::AtBarrier(id)) {
                if let Action::Barrier(barrier) = &launch.program.code[group.pc as usize].action
                    && let Some(reduction) = &barrier.reduction
                {
                    let result = [(reduction.count)(gate.ayes, gate.noes); WARP];
                    warp.registers.set_bits(reduction.result, &result, group.lanes);
                }
                warp.flow.park(group.pc + 1, group.lanes, State::Ready);
            }
        }
        self.barriers.gates[id] = Gate::default();
        self.barriers.closed &= !(1 << id);
        self.shared.barrier();
        races.releases.barrier(&mut self.order);
        true
    }

    fn deadlock(&self, launch: &Launch) -> Report {
        let mut stuck = self.warps.iter().enumerate().flat_map(|(index, warp)| {
            warp.iter().flat_map(|warp| &warp.flow.groups).map(move |group| (index, group))
        });
        let in_warp = stuck.clone().find(|(_, group)| group.state == State::AtCollective);
        let (index, group) = in_warp.or(stuck.next()).expect("a live warp has lanes");
        let report = Report::new(ReportKind::Deadlock, "waits for threads that wait elsewhere");
        self.blame(launch, index, group.pc, report.in_lane(group.lanes.trailing_zeros() as usize))
    }

    fn blame(&self, launch: &Launch, warp: usize, pc: Pc, trap: Trap) -> Report {
        launch.blame(self.number, (warp * WARP + trap.lane) as u32, pc, trap.report)
    }
}
