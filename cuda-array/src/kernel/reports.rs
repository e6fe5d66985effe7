//! The memory in which a kernel reports failed checks. The kernel's side is `Report` in
//! `report.cuh`.
//!
//! Nearly always there is nothing to report. So the kernel also raises a flag in host memory, and
//! the host downloads the reports only if it sees that.

use std::sync::{Mutex, PoisonError};

use cuda_safe::{Access, Buffer, HostBuffer, Result, Stream};

/// Whether the report is raised, the address of the flag, and two words for the kernel to fill.
type Report = [u64; 4];

pub(crate) struct Reports {
    list: Buffer<Report>,
    flag: HostBuffer<u32>,
}

/// A stream's last reports, kept for reuse if none was raised.
#[derive(Default)]
struct Spare(Mutex<Option<Reports>>);

impl Spare {
    fn swap(stream: &Stream, reports: Option<Reports>) -> Result<Option<Reports>> {
        let spare = stream.cached(|| Ok(Self::default()))?;
        let mut kept = spare.0.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(std::mem::replace(&mut kept, reports))
    }
}

impl Reports {
    /// At least `count` reports, with their words set to 0.
    pub(crate) fn new(stream: &Stream, count: usize) -> Result<Self> {
        if let Some(spare) = Spare::swap(stream, None)?.filter(|spare| spare.list.len() >= count) {
            return Ok(spare);
        }
        let flag = stream.context().pinned(1)?;
        Ok(Self { list: stream.upload(&vec![[0, flag.as_raw(), 0, 0]; count])?, flag })
    }

    pub(crate) fn address(&self, index: usize) -> u64 {
        self.list.as_raw() + (index * size_of::<Report>()) as u64
    }

    pub(crate) fn writes(&self) -> [Access<'_>; 2] {
        [self.list.write(), self.flag.write()]
    }

    /// Waits for the kernel. If it raised any report, returns the first one's index, the value that
    /// it was raised to, and its two words.
    pub(crate) fn first_raised(self, stream: &Stream) -> Result<Option<(usize, [u64; 3])>> {
        if self.flag.host()?[0] == 0 {
            return Spare::swap(stream, Some(self)).map(|_| None);
        }
        let mut all = stream.download(&self.list)?.into_iter().enumerate();
        Ok(all
            .find(|(_, report)| report[0] != 0)
            .map(|(index, [raised, _, a, b])| (index, [raised, a, b])))
    }
}
