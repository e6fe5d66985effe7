//! Scatters that sort nothing. `slots.cu` explains the method and the terms.

#![allow(unsafe_code)]

use cuda_safe::{Args, KernelArg, Launch, Reaches, Result, Span};

use super::scatter::{SCATTER, Scatter, Source, Update};
use crate::Element;
use crate::kernel::{Header, Instance, compile_ahead, header, multiprocessors, shared_memory};

static SLOTS: Header = header!("slots.cu"; SCATTER);

/// Each column of a pick takes its own atomics, so with more than these a sort costs less, unless the
/// values are few.
const MAX_COLUMNS: usize = 4;
/// Up to this many values, a scatter takes little longer than its launches, and a sort has more of
/// those.
const FEW_VALUES: usize = 1 << 18;
/// Up to this many picks, an emptier hash table still fits the caches, and shortens the searches.
const CACHED_PICKS: usize = 1 << 20;
/// From this many picks on, a pass over them costs more than another launch.
const MANY_PICKS: usize = 1 << 19;
/// Atomics on more memory than this miss the caches, and cost as much as a sort.
const MAX_BYTES: usize = 256 << 20;
/// Sums are spread over several copies of the limbs, with at most this many cells in all.
const MAX_COPIED_CELLS: usize = 1 << 17;
const MAX_COPIES: usize = 64;
/// As in `slots.cu`.
const ON_CHIP_THREADS: usize = 1024;
/// Slots in shared memory repay the cost of clearing and merging them if a block has this many
/// picks, and this many for each slot.
const ON_CHIP_PICKS: usize = 8192;
const ON_CHIP_PICKS_PER_SLOT: usize = 8;
/// With fewer such blocks than this, atomics in global memory are faster, since they use the whole
/// GPU. That is not so if the slots are so few that those atomics contend.
const ON_CHIP_BLOCKS: usize = 24;

/// The sizes of `Slots` in `slots.cu`.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    count: usize,
    /// The number of entries in the hash table, if the offsets are hashed.
    table: Option<usize>,
    cells: usize,
    copies: usize,
    picks: usize,
    /// Whether `find_range` looks for a scale that suits all cells.
    tries_one_scale: bool,
    /// How many 64-bit words the limbs, the ranks, the notes and the table take.
    words: [usize; 4],
    /// The number of blocks and each one's bytes of shared memory, if blocks have their own slots.
    on_chip: Option<[usize; 2]>,
}

impl Slots {
    pub(super) fn is_on_chip(&self) -> bool {
        self.on_chip.is_some()
    }
}

/// `Slots` as a kernel argument.
struct InMemory<'a>(Slots, &'a Span<u64>);

impl<'a> KernelArg<'a> for InMemory<'a> {
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        let Self(Slots { count, table, cells, copies, picks, words, .. }, memory) = self;
        let places =
            [0, 1, 2, 3].map(|i| memory.as_raw() as usize + 8 * words[..i].iter().sum::<usize>());
        // With this many bits in a limb, the sum over all picks fits in 63 bits.
        let limb_bits = (62 - picks.next_power_of_two().ilog2()).min(52) as usize;
        let shift = table.map_or(0, |entries| 64 - entries.ilog2() as usize);
        let sizes = [count, cells, copies, limb_bits, shift, usize::from(picks / 4 >= count)];
        args.push_bytes(bytemuck::cast_slice(&[&places[..], &sizes].concat()));
        args.push(Reaches(memory.write()))
    }
}

impl<T: Element> Scatter<T> {
    fn adds_floats(&self) -> bool {
        self.update == Update::Add && (T::DTYPE.is_float() || T::DTYPE.is_complex())
    }

    /// Plans the slots, or returns `None` if sorting is better. There must be at least one value.
    pub(super) fn slots(&self) -> Result<Option<Slots>> {
        let (picks, columns) = (self.picks(), self.values.len() / self.picks());
        let is_wide = columns > MAX_COLUMNS && self.values.len() > FEW_VALUES;
        if picks > i32::MAX as usize || (is_wide && self.update != Update::Set) {
            return Ok(None);
        }
        // Hashing pays sooner where a slot is costly: it has limbs, or a thread for each of many
        // columns.
        let room = picks * if self.adds_floats() || columns > MAX_COLUMNS { 2 } else { 4 };
        let spread = if picks <= CACHED_PICKS { 4 } else { 2 };
        let table = (self.target.len() > room).then(|| (picks * spread).next_power_of_two());
        let count = if table.is_some() { picks } else { self.target.len() };
        let parts = if T::DTYPE.is_complex() { 2 } else { 1 };
        let cells = if self.update == Update::Set { 0 } else { count * columns * parts };
        let (limbs, ranks) = match self.adds_floats() {
            true => (T::DTYPE.widened().size() / parts / 4 + 1, cells),
            false => (1, 0),
        };
        let (context, bytes) = (self.target.stream().context(), 8 * limbs * cells + 4 * ranks);
        let blocks = picks / ON_CHIP_PICKS.max(ON_CHIP_PICKS_PER_SLOT * count);
        let is_single_sum = self.update == Update::Add && columns * parts == 1;
        let least =
            if ON_CHIP_PICKS_PER_SLOT * count <= ON_CHIP_PICKS { 4 } else { ON_CHIP_BLOCKS };
        let on_chip = match is_single_sum && blocks >= least && bytes <= shared_memory(context)? {
            true => {
                let resident = if 3 * bytes <= shared_memory(context)? { 2 } else { 1 };
                Some([blocks.min(resident * multiprocessors(context)?), bytes])
            }
            false => None,
        };
        let copies = match self.update {
            Update::Add if on_chip.is_none() => {
                1 << (MAX_COPIED_CELLS.min(picks / 16) / cells).clamp(1, MAX_COPIES).ilog2()
            }
            _ => 1,
        };
        let has_notes = self.update == Update::Set || (table.is_some() && self.adds_floats());
        let words = [
            limbs * copies * cells,
            if ranks > 0 { ranks.div_ceil(2) + 1 } else { 0 },
            if has_notes { count.div_ceil(2) } else { 0 },
            table.unwrap_or(0) / 2,
        ];
        let tries_one_scale =
            ranks > 0 && columns * parts == 1 && picks >= MANY_PICKS.max(4 * self.target.len());
        let slots = Slots { tries_one_scale, count, table, cells, copies, picks, words, on_chip };
        Ok((8 * words.iter().sum::<usize>() <= MAX_BYTES).then_some(slots))
    }

    pub(super) fn through_slots(&self, slots: Slots, source: &Source<'_>) -> Result<()> {
        let (stream, target) = self.target.parts();
        let element = T::DTYPE.cpp();
        let named = |name| SLOTS.instance(name, &[&self.update, &element]);
        let typed = |name| SLOTS.instance(name, &[&element]);
        let passes: Vec<Instance> = match (slots.is_on_chip(), self.adds_floats()) {
            (true, true) => vec![typed("rank_on_chip"), typed("add_on_chip")],
            (true, false) => vec![typed("add_on_chip")],
            (false, true) => vec![named("fill_slots"), typed("add_limbs")],
            (false, false) => vec![named("fill_slots")],
        };
        let column_threads = match self.update != Update::Set && self.values.len() <= FEW_VALUES {
            true => (self.values.len() / slots.picks).min(u16::MAX.into()),
            false => 1,
        };
        let launch = match slots.on_chip {
            Some([blocks, bytes]) => Launch::new(blocks, ON_CHIP_THREADS).shared_memory(bytes),
            None => Launch::new([slots.picks.div_ceil(256), column_threads], 256),
        };
        let apply = named("apply_slots");
        let range = slots.tries_one_scale.then(|| typed("find_range"));
        let offsets = compile_ahead(stream, passes.iter().chain([&apply]).chain(&range), || {
            self.offsets(source)
        })?;
        let (memory, apply) =
            (stream.zeros(slots.words.iter().sum())?.into_span(), apply.load(stream)?);
        let (shape, columns) = (self.shape(self.values.parts().1), &self.columns);
        let full_grid = Launch::new(8 * multiprocessors(stream.context())?, 256);
        if let Some(range) = &range {
            let arguments =
                (InMemory(slots, &memory), shape, self.values.pointer(), target.pointer());
            // SAFETY: it reads a value for each pick and all of the target, and the ranks have two spare words.
            unsafe { stream.launch(&*range.load(stream)?, full_grid, arguments) }?;
        }
        for (index, pass) in passes.iter().enumerate() {
            // A pass that mostly has nothing to do should not start a block for each 256 picks.
            let launch = if index == 0 && range.is_some() && !slots.is_on_chip() {
                full_grid
            } else {
                launch
            };
            let arguments = (InMemory(slots, &memory), shape, &offsets, self.values.pointer());
            // SAFETY: there is an offset for each pick. Every slot index is below `count`, and
            // `memory` has the cells of every slot. A hash table is at most half full, so each
            // search ends. Blocks are whole warps.
            unsafe { stream.launch(&*pass.load(stream)?, launch, arguments) }?;
        }
        let (from, to) = (self.values.pointer(), target.pointer_mut());
        let arguments = (InMemory(slots, &memory), shape, &offsets, from, to, columns.pointer());
        let threads = slots.count * (self.values.len() / slots.picks);
        let _claim = self.target.announce_write()?;
        // SAFETY: as above, and the kernel bounds-checks each element's offset. No two slots that
        // are used have the same offset.
        unsafe { stream.launch(&apply, Launch::over(threads), arguments) }
    }
}
