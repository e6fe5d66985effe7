//! Finding out whether all ranks are in the same call, and whether each is ready for it.
//!
//! NCCL's own check compares only byte counts. So each collective call first gathers a note from
//! every rank. All notes have the same size, so this gather matches up even if the ranks are in
//! different calls.

use std::hash::BuildHasher;

use cuda_safe::nccl::Communicator;
use cuda_safe::{Buffer, Error, ErrorKind, Result};
use rustc_hash::FxBuildHasher;

/// How many bytes a note has for each of its two texts.
const TEXT: usize = 248;
/// The size of a note in bytes: a hash of the call, a count of failures, and the two texts.
const NOTE: usize = 16 + 2 * TEXT;

/// What a rank tells the others before a collective call.
pub(super) struct Note {
    /// The hash of the call's whole description. `call` may be truncated when it is sent.
    hash: u64,
    call: String,
    /// How many calls have failed on this rank since its last note.
    earlier_failures: u64,
    /// Why this rank cannot make the call, or an empty string if it can.
    failure: String,
}

impl Note {
    pub(super) fn new(call: String, earlier_failures: u64, failure: Option<&Error>) -> Self {
        let failure = failure.map_or(String::new(), |error| format!("failed: {error}"));
        Self { hash: FxBuildHasher.hash_one(&call), call, earlier_failures, failure }
    }

    /// Whether both notes describe the same call. A rank whose arguments were refused gives only
    /// the name of its call, so then only the names are compared.
    fn is_in_call_of(&self, other: &Self) -> bool {
        let refuses = |a: &Self, b: &Self| {
            !a.failure.is_empty() && b.call.split_once(" of ").is_some_and(|call| call.0 == a.call)
        };
        self.hash == other.hash || refuses(self, other) || refuses(other, self)
    }

    fn to_bytes(&self) -> Vec<u8> {
        let numbers = [self.hash, self.earlier_failures].into_iter().flat_map(u64::to_le_bytes);
        let texts = [&self.call, &self.failure];
        let padded = texts.map(|text| text.bytes().chain(std::iter::repeat(0)).take(TEXT));
        numbers.chain(padded.into_iter().flatten()).collect()
    }

    fn from_bytes(bytes: &[u8; NOTE]) -> Self {
        let number = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let text = |index: usize| {
            let padded = String::from_utf8_lossy(&bytes[16 + index * TEXT..][..TEXT]);
            padded.trim_end_matches('\0').to_owned()
        };
        Self { hash: number(0), earlier_failures: number(1), call: text(0), failure: text(1) }
    }
}

/// The device buffer in which all ranks' notes are gathered. It is allocated in advance, so that a
/// rank can still report that it has run out of memory.
#[derive(Debug)]
pub(super) struct NoteBuffer {
    /// The buffer, or the error that has put the ranks out of step for good.
    notes: Result<Buffer<u8>>,
}

impl NoteBuffer {
    pub(super) fn new(communicator: &Communicator) -> Result<Self> {
        Ok(Self { notes: Ok(communicator.stream().zeros(NOTE * communicator.ranks())?) })
    }

    /// Exchanges notes, and checks that all ranks are in the same call and ready for it. Every rank
    /// gets the same answer, unless a rank is lost.
    pub(super) fn agree(&mut self, communicator: &Communicator, note: &Note) -> Result<()> {
        let all = self.notes.as_ref().map_err(Clone::clone)?;
        let (gpu, start) = (communicator.stream(), communicator.rank() * NOTE);
        let own = all.slice(start..start + NOTE)?;
        gpu.copy_from_host(&note.to_bytes(), &own)?;
        communicator.all_gather(&own, all)?;
        let notes = Vec::from_iter(all.to_vec()?.as_chunks().0.iter().map(Note::from_bytes));
        if let Some(error) = disagreement(&notes) {
            self.notes = Err(error.clone().during("the ranks are out of step"));
            return Err(error);
        }
        match notes.iter().position(|note| !note.failure.is_empty()) {
            None => Ok(()),
            Some(rank) => {
                Err(Error::new(ErrorKind::Other, format!("rank {rank} {}", notes[rank].failure)))
            }
        }
    }
}

fn disagreement(notes: &[Note]) -> Option<Error> {
    let fewest = notes.iter().map(|note| note.earlier_failures).min()?;
    if let Some(rank) = notes.iter().position(|note| note.earlier_failures > fewest) {
        let message = format!("an earlier call failed on rank {rank}, but not on all ranks");
        return Some(Error::new(ErrorKind::InvalidState, message));
    }
    let other = notes.iter().position(|note| !note.is_in_call_of(&notes[0]))?;
    let [first, other] = [0, other].map(|rank| match &notes[rank] {
        Note { call, failure, .. } if failure.is_empty() => format!("rank {rank} is in {call}"),
        Note { call, failure, .. } => format!("rank {rank} is in {call}, which {failure}"),
    });
    let message = format!("the ranks disagree: {first}, but {other}");
    Some(Error::new(ErrorKind::InvalidArgument, message))
}
