//! Runs one warp, whose lanes may diverge and reconverge.
//!
//! Lanes at the same operation form a group. The group that is earliest in the control flow runs
//! first, which brings lanes back together after a branch or a loop. A group that spins yields to
//! the others.

use super::block::Barriers;
use super::stack::Stack;
use super::{
    Action, Collective, Core, Mask, Pc, Program, Registers, Trap, WARP, WarpExchange, lanes_of,
    lanes_where,
};
use crate::{Report, ReportKind};
use std::cmp::Reverse;

/// How many iterations a polling loop runs before it yields.
const PATIENCE: u32 = 1024;
/// How many iterations one counts as if it also stores nothing, and so is certainly waiting.
const IDLE_COST: u32 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Ready,
    Yielded,
    AtCollective,
    AtBarrier(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Group {
    pub(super) pc: Pc,
    pub(super) lanes: Mask,
    pub(super) state: State,
}

pub(super) struct Warp {
    pub(super) registers: Registers,
    pub(super) stacks: [Stack; WARP],
    pub(super) flow: Flow,
}

/// Where a warp's lanes are.
#[derive(Default)]
pub(super) struct Flow {
    pub(super) groups: Vec<Group>,
    live: Mask,
    exchange: WarpExchange,
}

impl Flow {
    pub(super) fn start(&mut self, pc: Pc, lanes: Mask) {
        self.live = lanes;
        self.park(pc, lanes, State::Ready);
    }

    pub(super) fn park(&mut self, pc: Pc, lanes: Mask, state: State) {
        if lanes == 0 {
            return;
        }
        match self.groups.iter_mut().find(|group| group.pc == pc && group.state == state) {
            Some(group) => group.lanes |= lanes,
            None => self.groups.push(Group { pc, lanes, state }),
        }
    }

    /// Removes a group that is in `state`.
    pub(super) fn take(&mut self, state: State) -> Option<Group> {
        let index = self.groups.iter().position(|group| group.state == state)?;
        Some(self.groups.swap_remove(index))
    }

    fn take_earliest(&mut self, core: &Core<'_, '_>) -> Option<Group> {
        let ready = self.groups.iter().enumerate().filter(|(_, group)| group.state == State::Ready);
        let (index, _) = ready.min_by_key(|(_, group)| {
            let depth = core.stacks[group.lanes.trailing_zeros() as usize].depth();
            (Reverse(depth), core.launch.program.code[group.pc as usize].rank)
        })?;
        Some(self.groups.swap_remove(index))
    }

    /// Runs until every lane has exited, is waiting or has yielded.
    pub(super) fn run(
        &mut self,
        core: &mut Core<'_, '_>,
        barriers: &mut Barriers,
    ) -> Result<(), Trap> {
        while let Some(group) = self.take(State::Yielded) {
            self.park(group.pc, group.lanes, State::Ready);
        }
        let mut weariness = 0;
        loop {
            match self.take_earliest(core) {
                Some(group) => self.run_group(group, core, barriers, &mut weariness)?,
                None if self.finish_collectives(core) => {}
                None => return Ok(()),
            }
        }
    }

    fn run_group(
        &mut self,
        Group { mut pc, lanes, .. }: Group,
        core: &mut Core<'_, '_>,
        barriers: &mut Barriers,
        weariness: &mut u32,
    ) -> Result<(), Trap> {
        let program: &Program = &core.launch.program;
        let is_alone = self.groups.is_empty();
        // The registers of lanes that have exited do not matter, and a full mask is quickest.
        let exited = if is_alone { !self.live } else { 0 };
        loop {
            let op = &program.code[pc as usize];
            let active = lanes & core.registers.flag(op.guard);
            let mut next = pc + 1;
            core.pc = pc;
            match &op.action {
                _ if active == 0 => {}
                Action::Compute(compute) => compute(core.registers, active | exited),
                Action::Effect(effect) => effect(core, active)?,
                &Action::Branch(target) => {
                    core.count_jump()?;
                    let mut state = State::Ready;
                    if core.polled && target <= pc {
                        *weariness += if core.stored { 1 } else { IDLE_COST };
                        (core.polled, core.stored) = (false, false);
                        if *weariness >= PATIENCE {
                            (*weariness, state) = (0, State::Yielded);
                        }
                    }
                    if active != lanes || state != State::Ready {
                        self.park(target, active, state);
                        self.park(next, lanes & !active, State::Ready);
                        return Ok(());
                    }
                    next = target;
                }
                Action::Collective(collective) if self.meet(collective, core, active)? => {}
                action => {
                    self.park(next, lanes & !active, State::Ready);
                    return self.leave(action, core, barriers, active);
                }
            }
            pc = next;
            if !is_alone && program.code[pc as usize].is_join {
                self.park(pc, lanes, State::Ready);
                return Ok(());
            }
        }
    }

    /// Carries out an operation after which the lanes do not simply go on.
    fn leave(
        &mut self,
        action: &Action,
        core: &mut Core<'_, '_>,
        barriers: &mut Barriers,
        active: Mask,
    ) -> Result<(), Trap> {
        let (program, pc) = (&*core.launch.program, core.pc);
        match action {
            Action::Exit => self.live &= !active,
            Action::Collective(_) => self.park(pc, active, State::AtCollective),
            Action::Barrier(barrier) => {
                let id = barriers.arrive(barrier, core, active)?;
                match barrier.waits {
                    true => self.park(pc, active, State::AtBarrier(id)),
                    false => self.park(pc + 1, active, State::Yielded),
                }
            }
            _ => {
                for lane in lanes_of(active) {
                    let (stack, registers) = (&mut core.stacks[lane], &mut *core.registers);
                    let target = match action {
                        Action::Call(call) => stack.enter(program, (pc, call), registers, lane),
                        Action::Switch(switch) => {
                            let target =
                                switch.targets.get(registers.get(switch.index, lane) as usize);
                            let stray = || Report::new(ReportKind::Trap, "jumps past its table");
                            target.copied().ok_or_else(stray)
                        }
                        _ => Ok(stack.leave(program, registers, lane)),
                    };
                    let target = target.map_err(|report| report.in_lane(lane))?;
                    self.park(target, 1 << lane, State::Ready);
                }
            }
        }
        Ok(())
    }

    /// Brings lanes to a collective operation, and finishes it if they wait for no others.
    fn meet(
        &mut self,
        collective: &Collective,
        core: &mut Core<'_, '_>,
        active: Mask,
    ) -> Result<bool, Trap> {
        let values = core.registers.bits(collective.value);
        let members = collective.members.map_or([active; WARP], |slot| core.registers.read(slot));
        let mut awaited = 0;
        for lane in lanes_of(active) {
            let mask = members[lane];
            if mask >> lane & 1 == 0 {
                let message = format_args!("is not in its own warp operation's mask {mask:#010x}");
                return Err(Report::new(ReportKind::Deadlock, message).in_lane(lane));
            }
            self.exchange.values[lane] = values[lane];
            self.exchange.members[lane] = mask & self.live;
            awaited |= mask & self.live;
        }
        if awaited == active {
            (collective.finish)(core.registers, &self.exchange, active);
            core.converge();
        }
        Ok(awaited == active)
    }

    /// Finishes the collective operations of the lanes whose partners have all arrived or exited.
    /// Returns whether there were any.
    fn finish_collectives(&mut self, core: &mut Core<'_, '_>) -> bool {
        let waiting: Vec<_> = std::iter::from_fn(|| self.take(State::AtCollective)).collect();
        let arrived = waiting.iter().fold(0, |all, group| all | group.lanes);
        lanes_of(arrived).for_each(|lane| self.exchange.members[lane] &= self.live);
        let met = lanes_where(arrived, |lane| self.exchange.members[lane] & !arrived == 0);
        for Group { pc, lanes, state } in waiting {
            if let Action::Collective(collective) = &core.launch.program.code[pc as usize].action
                && lanes & met != 0
            {
                (collective.finish)(core.registers, &self.exchange, lanes & met);
                core.converge();
            }
            self.park(pc + 1, lanes & met, State::Ready);
            self.park(pc, lanes & !met, state);
        }
        met != 0
    }
}
