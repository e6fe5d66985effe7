//! How many of a kernel's blocks a GPU runs at once.

use crate::driver::{cu, cu_get};
use crate::error::ensure;
use crate::{DeviceAttribute, Kernel, Result};

/// How full a kernel keeps the GPU, with blocks of one size.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[doc(alias = "OccupancyRecord")]
pub struct Occupancy {
    /// Threads in each block.
    pub threads_per_block: usize,
    /// Blocks that one multiprocessor holds at once.
    pub blocks_per_multiprocessor: usize,
    /// Blocks that the whole device holds at once.
    pub blocks: usize,
    /// The fraction of a multiprocessor's warps that those blocks occupy, from 0 to 1.
    pub fraction: f64,
}

impl Kernel {
    /// The occupancy of blocks of `threads` threads and `shared_memory` dynamic bytes.
    ///
    /// # Errors
    /// If the kernel cannot run with such blocks.
    #[doc(alias = "cuOccupancyMaxActiveBlocksPerMultiprocessor")]
    pub fn occupancy(&self, threads: usize, shared_memory: usize) -> Result<Occupancy> {
        let (core, max) = (self.module().core(), self.max_threads_per_block());
        ensure!(
            (1..=max).contains(&threads),
            InvalidArgument,
            "`{}` takes blocks of 1 to {max} threads, not {threads}",
            self.name()
        );
        self.allow_shared_memory(shared_memory)?;
        let _bound = core.bind()?;
        // SAFETY: `self` keeps the function alive, and only a local is written.
        let resident: i32 = unsafe {
            cu_get!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                _,
                self.as_raw(),
                threads as i32,
                shared_memory
            ))
        }?;
        let resident = resident as usize;
        let get = |attribute| core.device.attribute(attribute).map(|value| value as usize);
        let busy_threads = resident * threads.next_multiple_of(get(DeviceAttribute::WarpSize)?);
        Ok(Occupancy {
            threads_per_block: threads,
            blocks_per_multiprocessor: resident,
            blocks: resident * get(DeviceAttribute::MultiprocessorCount)?,
            fraction: busy_threads as f64
                / get(DeviceAttribute::MaxThreadsPerMultiprocessor)? as f64,
        })
    }

    /// The occupancy of the block size that keeps the GPU fullest.
    ///
    /// # Errors
    /// If no block can have `shared_memory` dynamic bytes.
    #[doc(alias = "cuOccupancyMaxPotentialBlockSize")]
    pub fn best_occupancy(&self, shared_memory: usize) -> Result<Occupancy> {
        self.allow_shared_memory(shared_memory)?;
        let _bound = self.module().core().bind()?;
        let (mut blocks, mut threads) = (0, 0);
        // SAFETY: `self` keeps the function alive, and only locals are written.
        unsafe {
            cu!(cuOccupancyMaxPotentialBlockSize(
                &mut blocks,
                &mut threads,
                self.as_raw(),
                None,
                shared_memory,
                0
            ))
        }?;
        self.occupancy(threads as usize, shared_memory)
    }
}
