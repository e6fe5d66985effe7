//! How many threads a launch has, and whether the kernel can run with them.

use super::attributes::Attributes;
use crate::driver::sys::CUlaunchAttribute;
use crate::error::ensure;
use crate::{Kernel, Result};

/// The base-2 logarithm of the block size for a launch that does not set one.
const DEFAULT_BLOCK_LOG2: u32 = 8;
const WARP_LOG2: u32 = 5;

/// An extent in one to three dimensions, `x` first: `n`, `[x, y]` or `[x, y, z]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "dim3")]
pub struct Dims(pub(crate) [usize; 3]);

impl From<usize> for Dims {
    #[inline]
    fn from(x: usize) -> Self {
        Self([x, 1, 1])
    }
}

impl From<[usize; 2]> for Dims {
    #[inline]
    fn from([x, y]: [usize; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[usize; 3]> for Dims {
    #[inline]
    fn from(dims: [usize; 3]) -> Self {
        Self(dims)
    }
}

/// The shape of a launch, and its attributes.
///
/// ```
/// use cuda_safe::Launch;
///
/// let pixels = Launch::over([1920, 1080]);
/// let tiles = Launch::over([1920, 1080]).block([16, 16]).shared_memory(4096);
/// let by_hand = Launch::new(132, 1024);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Launch {
    extent: Extent,
    block: Option<Dims>,
    shared_memory: usize,
    pub(super) attributes: Option<Attributes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Extent {
    Threads(Dims),
    Blocks(Dims),
}

/// A shape that the kernel and the device allow.
pub(super) struct Resolved {
    pub(super) grid: [u32; 3],
    pub(super) block: [u32; 3],
    pub(super) shared_memory: u32,
    pub(super) attributes: Vec<CUlaunchAttribute>,
}

impl Launch {
    /// A launch with at least one thread for each point of the extent `threads`. Blocks have 256
    /// threads, or fewer if the kernel allows fewer. The last blocks reach past the extent, so the
    /// kernel must check its index.
    #[inline]
    pub fn over(threads: impl Into<Dims>) -> Self {
        let extent = Extent::Threads(threads.into());
        Self { extent, block: None, shared_memory: 0, attributes: None }
    }

    /// `grid` blocks of `block` threads each, as `<<<grid, block>>>`.
    #[inline]
    pub fn new(grid: impl Into<Dims>, block: impl Into<Dims>) -> Self {
        Self { extent: Extent::Blocks(grid.into()), ..Self::over(0).block(block) }
    }

    /// Sets the threads in each block.
    #[inline]
    pub fn block(self, block: impl Into<Dims>) -> Self {
        Self { block: Some(block.into()), ..self }
    }

    /// Gives each block this many bytes of `extern __shared__` memory. For more than 48 KiB, the
    /// launch raises the kernel's limit by itself.
    #[inline]
    pub fn shared_memory(self, bytes: usize) -> Self {
        Self { shared_memory: bytes, ..self }
    }

    /// Works out the grid and the block, and checks them. Returns `None` if there is nothing to
    /// run.
    #[inline(always)]
    pub(super) fn resolve(&self, kernel: &Kernel) -> Result<Option<Resolved>> {
        let (core, max_threads) = (kernel.module().core(), kernel.max_threads_per_block());
        let (Extent::Threads(Dims(extent)) | Extent::Blocks(Dims(extent))) = self.extent;
        let block = self.block.map_or_else(|| default_block(extent, max_threads), |block| block.0);
        let within = |dims: [usize; 3], max: [u32; 3]| (0..3).all(|i| dims[i] <= max[i] as usize);
        ensure!(
            block.iter().all(|&n| n > 0) && within(block, core.max_block),
            InvalidArgument,
            "a block of {block:?} threads is not between [1, 1, 1] and {:?}",
            core.max_block
        );
        let threads: usize = block.iter().product();
        ensure!(
            threads <= max_threads,
            InvalidArgument,
            "a block of {block:?} has {threads} threads, but this kernel allows {max_threads}"
        );
        let mut grid = match self.extent {
            Extent::Blocks(_) => extent,
            Extent::Threads(_) => {
                let [x, y, z] = extent;
                [blocks_over(x, block[0]), blocks_over(y, block[1]), blocks_over(z, block[2])]
            }
        };
        if let Some(attributes) = &self.attributes {
            attributes.fit_grid(
                core.device,
                &mut grid,
                matches!(self.extent, Extent::Threads(_)),
            )?;
        }
        kernel.allow_shared_memory(self.shared_memory)?;
        if grid[0].min(grid[1]).min(grid[2]) == 0 {
            return Ok(None);
        }
        ensure!(
            within(grid, core.max_grid),
            InvalidArgument,
            "a grid of {grid:?} blocks is larger than the device's {:?}",
            core.max_grid
        );
        let attributes = match &self.attributes {
            Some(attributes) => attributes.resolve(kernel, grid, threads, self.shared_memory)?,
            None => Vec::new(),
        };
        Ok(Some(Resolved {
            grid: grid.map(|n| n as u32),
            block: block.map(|n| n as u32),
            shared_memory: self.shared_memory as u32,
            attributes,
        }))
    }
}

/// A block that is one warp wide along `x`, so that accesses coalesce. Its other threads go along
/// the next axis in use.
#[inline]
fn default_block(extent: [usize; 3], max_threads: usize) -> [usize; 3] {
    let log2 = max_threads.ilog2().min(DEFAULT_BLOCK_LOG2);
    let x = log2.min(WARP_LOG2);
    match extent {
        [_, 1, 1] => [1 << log2, 1, 1],
        [_, 1, _] => [1 << x, 1, 1 << (log2 - x)],
        _ => [1 << x, 1 << (log2 - x), 1],
    }
}

#[inline]
fn blocks_over(threads: usize, block: usize) -> usize {
    // A division is a measurable part of a launch.
    if block.is_power_of_two() {
        (threads >> block.trailing_zeros()) + usize::from(threads & (block - 1) != 0)
    } else {
        threads.div_ceil(block)
    }
}
