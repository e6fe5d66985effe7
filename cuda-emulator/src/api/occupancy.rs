//! How many of a kernel's blocks fit on the device.

use super::function::{max_threads, occupancy, parts};
use super::pointers::{In, Out};
use crate::device::MULTIPROCESSORS;
use crate::driver::{Driver, Function, Handle, Locked, Outcome, code, ensure};
use cuda_sys::v12_9::driver::{CUlaunchAttributeID, CUlaunchConfig, CUoccupancyB2DSize};

/// The only flag is about caching, which changes nothing here.
fn check_flags(flags: u32) -> Outcome {
    ensure(flags <= 1, code::INVALID_VALUE)
}

fn active_blocks(
    driver: &mut Driver,
    function: Handle<Function>,
    threads: i32,
    dynamic_shared: usize,
) -> Outcome<u32> {
    let (function, _, kernel) = parts(driver, function)?;
    ensure(threads > 0, code::INVALID_VALUE)?;
    Ok(occupancy(function, kernel, threads as u32, dynamic_shared))
}

/// The grid and the block size that fill the device best.
fn best_shape(
    driver: &mut Locked,
    function: Handle<Function>,
    shared_for: CUoccupancyB2DSize,
    dynamic_shared: usize,
    limit: i32,
) -> Outcome<(u32, u32)> {
    ensure(limit >= 0, code::INVALID_VALUE)?;
    let limit = if limit == 0 { u32::MAX } else { limit as u32 };
    let most = max_threads(parts(driver, function)?.2).min(limit);
    let sizes = (1..=most.div_ceil(32)).map(|warps| (warps * 32).min(most));
    // SAFETY: the caller passed the function in order to have it called like this.
    let shared = |threads: u32| shared_for.map_or(dynamic_shared, |f| unsafe { f(threads as i32) });
    let choices: Vec<_> =
        driver.unlocked(|| sizes.map(|threads| (threads, shared(threads))).collect());
    let (function, _, kernel) = parts(driver, function)?;
    let choices = choices
        .into_iter()
        .map(|(threads, shared)| (threads, occupancy(function, kernel, threads, shared)));
    let best = choices
        .filter(|&(_, blocks)| blocks != 0)
        .max_by_key(|&(threads, blocks)| threads * blocks);
    let (threads, blocks) = best.unwrap_or_default();
    Ok((blocks * MULTIPROCESSORS, threads))
}

/// How many blocks of a launch fit on the whole device.
fn resident(
    driver: &mut Driver,
    function: Handle<Function>,
    config: CUlaunchConfig,
) -> Outcome<u32> {
    let threads =
        config.blockDimX.saturating_mul(config.blockDimY).saturating_mul(config.blockDimZ);
    let blocks = active_blocks(driver, function, threads as i32, config.sharedMemBytes as usize)?;
    Ok(blocks * MULTIPROCESSORS)
}

calls!(
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        driver: &mut Locked,
        blocks: Out<u32>,
        function: Handle<Function>,
        threads: i32,
        dynamic_shared: usize,
    ) -> Outcome {
        blocks.set(active_blocks(driver, function, threads, dynamic_shared)?)
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        driver: &mut Locked,
        blocks: Out<u32>,
        function: Handle<Function>,
        threads: i32,
        dynamic_shared: usize,
        flags: u32,
    ) -> Outcome {
        check_flags(flags)?;
        blocks.set(active_blocks(driver, function, threads, dynamic_shared)?)
    }

    fn cuOccupancyMaxPotentialBlockSize(
        driver: &mut Locked,
        grid: Out<u32>,
        block: Out<u32>,
        function: Handle<Function>,
        shared_for: CUoccupancyB2DSize,
        dynamic_shared: usize,
        limit: i32,
    ) -> Outcome {
        let (blocks, threads) = best_shape(driver, function, shared_for, dynamic_shared, limit)?;
        block.set(threads)?;
        grid.set(blocks)
    }

    fn cuOccupancyMaxPotentialBlockSizeWithFlags(
        driver: &mut Locked,
        grid: Out<u32>,
        block: Out<u32>,
        function: Handle<Function>,
        shared_for: CUoccupancyB2DSize,
        dynamic_shared: usize,
        limit: i32,
        flags: u32,
    ) -> Outcome {
        check_flags(flags)?;
        let (blocks, threads) = best_shape(driver, function, shared_for, dynamic_shared, limit)?;
        block.set(threads)?;
        grid.set(blocks)
    }

    fn cuOccupancyAvailableDynamicSMemPerBlock(
        driver: &mut Locked,
        bytes: Out<usize>,
        function: Handle<Function>,
        blocks: i32,
        threads: i32,
    ) -> Outcome {
        let (function, _, kernel) = parts(driver, function)?;
        ensure(blocks > 0 && threads > 0, code::INVALID_VALUE)?;
        let fits =
            |&shared: &usize| occupancy(function, kernel, threads as u32, shared) >= blocks as u32;
        bytes.set((0..=function.max_dynamic_shared).rev().find(fits).ok_or(code::INVALID_VALUE)?)
    }

    /// A cluster here is one block.
    fn cuOccupancyMaxPotentialClusterSize(
        driver: &mut Locked,
        blocks: Out<u32>,
        function: Handle<Function>,
        config: In<CUlaunchConfig>,
    ) -> Outcome {
        blocks.set(resident(driver, function, config.get()?)?.min(1))
    }

    fn cuOccupancyMaxActiveClusters(
        driver: &mut Locked,
        clusters: Out<u32>,
        function: Handle<Function>,
        config: In<CUlaunchConfig>,
    ) -> Outcome {
        let config = config.get()?;
        let mut count = resident(driver, function, config)?;
        for attribute in In::field(config.attrs).list(config.numAttrs as usize)? {
            if attribute.id == CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION {
                // SAFETY: the attribute's id says which member is in use.
                let size = unsafe { attribute.value.clusterDim };
                count *= u32::from([size.x, size.y, size.z] == [1; 3]);
            }
        }
        clusters.set(count)
    }
);
