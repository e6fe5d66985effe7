//! The buffers that are made in a capture.
//!
//! Each such buffer has a record of its own, whose reference count tells the capture when the
//! buffer has been dropped. But its work is ordered by the arena bytes that it lies in, so the work
//! on a later buffer in the same place comes after the work on the earlier one.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::arena::{Addresses, Arena, addresses};
use super::recording::Recording;
use super::scratch::{Resident, Scratch, Share};
use super::touched::{Ranges, Touched, key};
use crate::driver::cu;
use crate::driver::sys::CUdeviceptr;
use crate::order::{Fence, Owner, Reach, Tracked};
use crate::{Access, Result, Span, Stream};

pub(super) struct Temporaries {
    /// The stream that the capture began on.
    stream: Stream,
    arena: Arena,
    /// Where the arena goes back to, if it is shared.
    lender: Option<Scratch>,
    /// The addresses of the lender's residents.
    residents: Vec<Addresses>,
    /// Sorted by address.
    live: Vec<Temporary>,
    /// The address of each live temporary, by the key of its record.
    starts: HashMap<usize, usize>,
    /// All the addresses that any temporary has covered.
    written: Ranges,
    /// The most bytes that were live at once.
    peak: usize,
    /// For each timeline, the most bytes made on it that were live at once.
    peaks: HashMap<u64, usize>,
}

struct Temporary {
    span: Span<u8>,
    timeline: u64,
    /// How many recordings have been open ever since the buffer was made.
    depth: usize,
}

impl Temporaries {
    pub(super) fn new(stream: &Stream, lender: Option<&Scratch>) -> Result<Self> {
        let lent = lender.map(|scratch| scratch.lend(stream)).transpose()?;
        let (arena, residents) = lent.unwrap_or_default();
        let (live, starts, written, peak, peaks) = Default::default();
        let (stream, lender) = (stream.clone(), lender.cloned());
        Ok(Self { stream, arena, lender, residents, live, starts, written, peak, peaks })
    }

    pub(super) fn lender(&self) -> Option<&Scratch> {
        self.lender.as_ref()
    }

    pub(super) fn contains(&self, tracked: &Arc<Tracked>) -> bool {
        self.starts.contains_key(&key(tracked))
    }

    /// Whether a live temporary overlaps `ranges`.
    pub(super) fn any_in(&self, ranges: &Ranges) -> bool {
        self.live.iter().any(|temporary| ranges.overlaps(&addresses(&temporary.span)))
    }

    /// `accesses`, with the arena's bytes in place of each temporary.
    pub(super) fn resolve<'a>(&'a self, accesses: &[&Access<'a>]) -> Vec<Access<'a>> {
        let mut resolved = Vec::with_capacity(accesses.len());
        for &access in accesses {
            match self.starts.get(&key(access.tracked)) {
                None => resolved.push(*access),
                Some(start) => {
                    let bytes = start + access.start..start + access.end;
                    resolved.extend(self.arena.accesses(bytes, access.write));
                }
            }
        }
        resolved
    }

    /// Frees the space of the temporaries that have been dropped. `depth` is the number of open
    /// recordings. A temporary that was made outside a loop keeps its space until the loop has
    /// ended, since the next iteration uses it again.
    pub(super) fn retire_dropped(&mut self, depth: usize) {
        self.live.retain_mut(|temporary| {
            temporary.depth = temporary.depth.min(depth);
            let tracked = temporary.span.tracked();
            let stays = temporary.depth < depth || Arc::strong_count(tracked) > 1;
            if !stays {
                self.starts.remove(&key(tracked));
            }
            stays
        });
    }

    /// A new buffer for work on `timeline`. The caller must have suspended the capture.
    pub(super) fn allocate(
        &mut self,
        recordings: &mut [Recording],
        timeline: u64,
        bytes: usize,
    ) -> Result<(Arc<Tracked>, CUdeviceptr)> {
        self.retire_dropped(recordings.len());
        let start = self.place(recordings, timeline, bytes)?;
        // The graph keeps the memory alive even if no submission names it.
        let place = self.arena.accesses(start..start + bytes, true);
        place.for_each(|access| recordings[0].touched.add(&access));
        self.written.add(start..start + bytes);

        let owner = Owner::Captured(OnceLock::new());
        let tracked = Tracked::new(self.stream.context().core(), Reach::Peers, owner, bytes);
        // SAFETY: until the buffer's record holds the chunks, only the graph can use the buffer,
        // and the graph holds them.
        let span = unsafe { Span::whole(Arc::clone(&tracked), start as CUdeviceptr, bytes) };
        let index = self.live.partition_point(|other| other.span.as_raw() < span.as_raw());
        self.live.insert(index, Temporary { span, timeline, depth: recordings.len() });
        self.starts.insert(key(&tracked), start);
        Ok((tracked, start as CUdeviceptr))
    }

    /// Finds space whose use makes no branch wait for another. If that would need too much memory,
    /// takes the space that has been unused for longest.
    fn place(&mut self, recordings: &[Recording], timeline: u64, bytes: usize) -> Result<usize> {
        let live = self.live.iter().map(|temporary| addresses(&temporary.span));
        let held: Vec<_> = live.chain(self.residents.iter().cloned()).collect();
        let busy = self.busy_for(recordings, timeline);
        let taken_after = |time: Option<u64>| {
            let recent = busy.iter().filter(|(_, last)| Some(*last) > time);
            let mut taken = held.clone();
            taken.extend(recent.map(|(range, _)| range.clone()));
            taken.sort_by_key(|range| range.start);
            taken
        };
        let allowance = self.allowance_with(timeline, bytes);
        let mut taken = taken_after(None);
        if let Some(start) = self.arena.find(bytes, &taken) {
            return Ok(start);
        }
        if !self.arena.is_small(bytes) && self.arena.size().saturating_add(bytes) > allowance {
            let mut times: Vec<_> = busy.iter().map(|(_, last)| Some(*last)).collect();
            times.sort_unstable();
            let find_after = |&time: &Option<u64>| self.arena.find(bytes, &taken_after(time));
            let earliest = times.partition_point(|time| find_after(time).is_none());
            if let Some(start) = times.get(earliest).and_then(find_after) {
                return Ok(start);
            }
            taken = taken_after(Some(u64::MAX));
        }
        self.arena.grow(&self.stream, bytes, &taken)
    }

    /// The addresses that work on `timeline` could write only after waiting for another branch, each
    /// with the time of its last use.
    fn busy_for(&self, recordings: &[Recording], timeline: u64) -> Vec<(Addresses, u64)> {
        let mut busy = Vec::new();
        for (index, recording) in recordings.iter().enumerate() {
            // For the recordings that enclose it, a body counts as work of the stream that it began
            // on.
            let timeline = recordings.get(index + 1).map_or(timeline, |body| body.origin().0);
            for chunk in self.arena.chunks() {
                let base = addresses(chunk).start;
                let parts = recording.busy_for(timeline, chunk.tracked()).into_iter();
                busy.extend(parts.map(|(part, time)| (base + part.start..base + part.end, time)));
            }
        }
        busy
    }

    /// How large the arena may grow so that branches can overlap, once `bytes` more are live. The
    /// limit is twice the peak, or what the branches need if all run at once, whichever is more.
    fn allowance_with(&mut self, timeline: u64, bytes: usize) -> usize {
        let (mut all, mut own) = (bytes, bytes);
        for Temporary { span, timeline: maker, .. } in &self.live {
            all = all.saturating_add(span.len());
            own = own.saturating_add(if *maker == timeline { span.len() } else { 0 });
        }
        self.peak = self.peak.max(all);
        let own_peak = self.peaks.entry(timeline).or_default();
        *own_peak = own.max(*own_peak);
        let side_by_side = self.peaks.values().fold(0, |sum, &peak| peak.saturating_add(sum));
        self.peak.saturating_mul(2).max(side_by_side)
    }

    /// Turns the temporaries that outlive the capture into ordinary zeroed buffers, adds them to
    /// what the graph writes, and gives the arena back. After an error, the remaining ones can
    /// never be used. The caller must have suspended the capture.
    pub(super) fn finish(&mut self, touched: &mut Touched) -> Result<Option<Share>> {
        self.retire_dropped(0);
        let (survivors, mut arena) =
            (std::mem::take(&mut self.live), std::mem::take(&mut self.arena));
        survivors.iter().for_each(|survivor| touched.add(&survivor.span.write()));
        let Some(scratch) = self.lender.take() else {
            return survivors
                .iter()
                .try_for_each(|it| self.realise(&arena, &it.span))
                .map(|()| None);
        };
        let residents: Result<Vec<_>> =
            survivors.into_iter().map(|survivor| self.resident(&arena, survivor.span)).collect();
        // No replay may come between a resident's first write and its entry in the list.
        let mut state = scratch.lock();
        state.captures += 1;
        let spares = state.captures;
        let outcome = residents.and_then(|residents| {
            residents.into_iter().try_for_each(|resident| {
                self.realise(&arena, &resident.span)?;
                state.residents.push(Resident { since: spares, ..resident });
                Ok(())
            })
        });
        let written = std::mem::take(&mut self.written);
        arena.used.add_all(&written);
        scratch.take_back(&mut state, arena);
        drop(state);
        outcome.map(|()| (!written.is_empty()).then_some(Share { scratch, written, spares }))
    }

    fn resident(&self, arena: &Arena, span: Span<u8>) -> Result<Resident> {
        let place = arena.accesses(addresses(&span), true);
        let place = place.map(|access| (Arc::clone(access.tracked), access.touch())).collect();
        // SAFETY: a backup is only ever read just after the resident has been copied to it.
        let new_backup = || unsafe { self.stream.uninit(span.len()) }.map(|it| it.into_span());
        let backup = arena.used.overlaps(&addresses(&span)).then(new_backup).transpose()?;
        Ok(Resident { span, place, backup, since: 0 })
    }

    fn realise(&self, arena: &Arena, span: &Span<u8>) -> Result<()> {
        let place: Vec<_> = arena.accesses(addresses(span), true).collect();
        let timeline = self.stream.timeline();
        let filled = self.stream.submit(&place, |stream| {
            // SAFETY: these are the bytes that `place` names as written.
            unsafe { cu!(cuMemsetD8Async(span.as_raw(), 0, span.len(), stream)) }?;
            Ok(Fence { timeline: Arc::clone(timeline), epoch: timeline.epoch() })
        })?;
        span.tracked().bring_to_life(arena.memory_of(addresses(span)), &filled);
        Ok(())
    }
}
