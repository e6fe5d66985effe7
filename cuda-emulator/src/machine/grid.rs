//! Runs a launch: starts its blocks in order, and keeps as many going as it needs.

use super::block::{Block, Progress};
use super::global::{Global, Mode};
use super::races::Races;
use super::warp::{Flow, Warp};
use super::{Kernel, LaneValue, Mask, Pc, Preset, Program, Registers, WARP, per_lane};
use crate::device::MULTIPROCESSORS;
use crate::memory::{Allocation, Kind, Reach, space};
use crate::order::Task;
use crate::{Report, config};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

/// How many blocks of a kernel that polls are interleaved, so that they see each other's unfinished
/// work.
const INTERLEAVED_BLOCKS: usize = 4;

pub(crate) struct Launch {
    pub(crate) program: Arc<Program>,
    pub(crate) kernel: usize,
    pub(crate) device: usize,
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) dynamic_shared: usize,
    pub(crate) parameters: Vec<u8>,
    /// How many blocks the device could hold at once.
    pub(crate) capacity: usize,
    pub(crate) is_cooperative: bool,
    /// How many bytes `malloc` has left to give.
    pub(crate) heap: Arc<AtomicUsize>,
}

/// What one run of a launch makes its warps from.
pub(super) struct Warps {
    /// Warps that have finished, whose constants are still in place.
    #[expect(clippy::vec_box, reason = "warps are large, and move in and out often")]
    pub(super) spare: Vec<Box<Warp>>,
    workspace: u64,
}

fn unflatten(number: u64, [x, y, _]: [u32; 3]) -> [u64; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    [number % x, number / x % y, number / x / y]
}

impl Launch {
    pub(crate) fn kernel(&self) -> &Kernel {
        &self.program.kernels[self.kernel]
    }

    pub(super) fn threads(&self) -> u32 {
        self.block.iter().product()
    }

    pub(super) fn shared_size(&self) -> usize {
        match self.dynamic_shared {
            0 => self.kernel().static_shared,
            size => self.kernel().dynamic_shared_start + size,
        }
    }

    pub(super) fn block_index(&self, number: u64) -> [u64; 3] {
        unflatten(number, self.grid)
    }

    pub(super) fn thread_index(&self, number: u32) -> [u64; 3] {
        unflatten(number.into(), self.block)
    }

    /// Says in a report which thread is at fault, and where.
    pub(super) fn blame(&self, block: u64, thread: u32, pc: Pc, report: Report) -> Report {
        let (block, thread) = (self.block_index(block), self.thread_index(thread));
        let origin = &self.program.origins[pc as usize];
        report.by(format_args!("block {block:?}, thread {thread:?}, at {origin}"))
    }

    fn preset(&self, preset: Preset, workspace: u64, block: u64, warp: usize) -> [u64; WARP] {
        let uniform = match preset {
            Preset::Thread(0) if self.block[0] == self.threads() => {
                return per_lane(|lane| (warp * WARP + lane) as u64);
            }
            Preset::Thread(axis) => {
                return per_lane(|lane| self.thread_index((warp * WARP + lane) as u32)[axis]);
            }
            Preset::Lane(LaneValue::Number) => return per_lane(|lane| lane as u64),
            Preset::Lane(LaneValue::Mask { below, own, above }) => {
                return per_lane(|lane| {
                    let lower = (1 << lane) - 1;
                    let part = |wanted, bits: Mask| u64::from(if wanted { bits } else { 0 });
                    part(below, lower) | part(own, 1 << lane) | part(above, !lower << 1)
                });
            }
            Preset::Constant(bits) => bits,
            Preset::Parameter { offset, ty } => {
                let mut bytes = [0; 8];
                bytes[..ty.bytes()].copy_from_slice(&self.parameters[offset..][..ty.bytes()]);
                ty.extend(u64::from_le_bytes(bytes))
            }
            Preset::BlockSize(axis) => self.block[axis].into(),
            Preset::GridSize(axis) => self.grid[axis].into(),
            Preset::DynamicSharedStart => self.kernel().dynamic_shared_start as u64,
            Preset::DynamicSharedSize => self.dynamic_shared as u64,
            Preset::TotalSharedSize => self.shared_size() as u64,
            Preset::Workspace(bit) => workspace >> bit,
            Preset::Block(axis) => self.block_index(block)[axis],
            Preset::Warp => warp as u64,
            Preset::Multiprocessor => block % u64::from(MULTIPROCESSORS),
        };
        [uniform; WARP]
    }

    pub(super) fn start_warp(&self, warps: &mut Warps, block: u64, index: usize) -> Box<Warp> {
        let (kernel, workspace, spare) = (self.kernel(), warps.workspace, warps.spare.pop());
        let fill = |registers: &mut Registers, presets: &[_]| {
            for &(slot, preset) in presets {
                registers.set_bits(slot, &self.preset(preset, workspace, block, index), Mask::MAX);
            }
        };
        let is_new = spare.is_none();
        let mut warp = spare.unwrap_or_else(|| {
            let mut registers = Registers::new(kernel.layout);
            fill(&mut registers, &kernel.launch_presets);
            Box::new(Warp { registers, stacks: Default::default(), flow: Flow::default() })
        });
        fill(&mut warp.registers, &kernel.warp_presets);
        if is_new || kernel.frame_size != 0 {
            warp.stacks.iter_mut().for_each(|stack| stack.reset(kernel.frame_size));
        }
        let threads = (self.threads() as usize - index * WARP).min(WARP);
        warp.flow.start(kernel.entry, Mask::MAX >> (WARP - threads));
        warp
    }

    pub(crate) fn run(&self, task: &Task, seed: u64) -> Result<(), Report> {
        // Cooperative groups find their grid's barrier through two special registers.
        let new = || Allocation::new(Kind::Heap, 8, Reach::only(self.device));
        let Some(workspace) = self.is_cooperative.then(new).flatten() else {
            return self.run_checked(task, seed, 0);
        };
        workspace.set_complete();
        space::insert(&workspace);
        let outcome = self.run_checked(task, seed, workspace.address);
        outcome.and(workspace.release(Some(task)))
    }

    fn run_checked(&self, task: &Task, seed: u64, workspace: u64) -> Result<(), Report> {
        let seeks_races = config::current().global_races;
        let (mut global, mut races) = (Global::new(task, self.device), Races::new(seeks_races));
        global.mode = if seeks_races { Mode::Keeping } else { Mode::Plain };
        self.run_blocks(&mut global, &mut races, seed, workspace)?;
        global.commit()?;
        let Some(race) = races.begin_replay() else { return Ok(()) };
        global.mode = Mode::Replaying;
        let has_ended = self.run_blocks(&mut global, &mut races, seed, workspace).is_ok();
        if has_ended && global.replay_agrees() { Ok(()) } else { Err(race) }
    }

    fn run_blocks<'l>(
        &'l self,
        global: &mut Global<'l>,
        races: &mut Races,
        seed: u64,
        workspace: u64,
    ) -> Result<(), Report> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut unstarted = 0..self.grid.map(u64::from).iter().product();
        let mut wanted = if self.kernel().polls { INTERLEAVED_BLOCKS } else { 1 };
        let (mut running, mut spare_blocks) = (Vec::new(), Vec::new());
        let mut warps = Warps { spare: Vec::new(), workspace };
        while !(running.is_empty() && unstarted.is_empty()) {
            for number in unstarted.by_ref().take(wanted - running.len()) {
                let mut block = spare_blocks.pop().unwrap_or_else(|| Block::new(self));
                block.start(number);
                running.push(block);
            }
            let mut stalled = true;
            // Latest first, at uneven speeds, so that a block overtakes those that it waits for.
            for index in (0..running.len()).rev() {
                for _ in 0..random.u32(1..=3) {
                    let progress = running[index].step(self, global, races, &mut warps)?;
                    stalled &= progress == Progress::Stalled;
                    if progress == Progress::Finished {
                        spare_blocks.push(running.remove(index));
                    }
                    if progress != Progress::Advanced {
                        break;
                    }
                }
            }
            if stalled {
                wanted = (wanted * 2).min(self.capacity).max(wanted);
                std::thread::yield_now();
            }
        }
        Ok(())
    }
}
