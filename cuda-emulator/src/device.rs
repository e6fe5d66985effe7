//! The emulated device's attributes. A multiprocessor's limits follow the compute capability, and
//! the other attributes are an H100's.

use crate::config;
use cuda_sys::v12_9::driver::CUdevice_attribute;

pub(crate) const MULTIPROCESSORS: u32 = 132;
pub(crate) const CLOCK_KHZ: u32 = 1_980_000;
pub(crate) const MAX_THREADS: u32 = 1024;
pub(crate) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(crate) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub(crate) const DEFAULT_SHARED: u32 = 48 << 10;
pub(crate) const CONSTANT_MEMORY: u32 = 64 << 10;
pub(crate) const MAX_PITCH: u32 = i32::MAX as u32;
pub(crate) const TEXTURE_ALIGNMENT: u32 = 512;
pub(crate) const PITCH_ALIGNMENT: u32 = 32;
pub(crate) const MAX_LINEAR_TEXTURE: u32 = 1 << 28;
pub(crate) const MAX_PITCHED_TEXTURE: [u32; 3] = [131_072, 65000, 1];
pub(crate) const MAX_ARRAY_2D: [u32; 3] = [131_072, 65536, 1];
pub(crate) const MAX_ARRAY_3D: [u32; 3] = [16384; 3];
pub(crate) const MAX_LAYERED_ARRAY: [u32; 3] = [32768, 32768, 2048];

/// What one multiprocessor holds.
pub(crate) struct Multiprocessor {
    threads: u32,
    blocks: u32,
    shared: u32,
    /// The shared memory that the system keeps for each block.
    reserved_shared: u32,
    /// The most shared memory that a block can ask for.
    pub(crate) block_shared: u32,
}

/// The multiprocessor of the emulated compute capability.
pub(crate) fn multiprocessor() -> Multiprocessor {
    let (threads, blocks, shared_kib, block_kib, reserved_kib) =
        match config::current().compute_capability {
            (5, 2) | (6, 1) => (2048, 32, 96, 48, 0),
            (..7, _) => (2048, 32, 64, 48, 0),
            (7, ..5) => (2048, 32, 96, 96, 0),
            (7, _) => (1024, 16, 64, 64, 0),
            (8, 0) => (2048, 32, 164, 163, 1),
            (8, 7) => (1536, 16, 164, 163, 1),
            (8, 9) | (12, _) => (1536, 24, 100, 99, 1),
            (8, _) => (1536, 16, 100, 99, 1),
            _ => (2048, 32, 228, 227, 1),
        };
    let [shared, block_shared, reserved_shared] =
        [shared_kib, block_kib, reserved_kib].map(|kib: u32| kib << 10);
    Multiprocessor { threads, blocks, shared, reserved_shared, block_shared }
}

/// How many blocks fit on one multiprocessor. Registers are never the limit.
pub(crate) fn resident_blocks(threads: u32, shared: usize) -> u32 {
    let room = multiprocessor();
    if !(1..=MAX_THREADS).contains(&threads) || shared > room.block_shared as usize {
        return 0;
    }
    let by_threads = room.threads / threads.next_multiple_of(32);
    let by_shared =
        room.shared / (shared as u32 + room.reserved_shared).max(1).next_multiple_of(128);
    by_threads.min(by_shared).min(room.blocks)
}

pub(crate) fn pci_bus(device: usize) -> u32 {
    device as u32 + 1
}

pub(crate) fn uuid(device: usize) -> [u8; 16] {
    let mut bytes = *b"cuda-emulator\0\0\0";
    bytes[15] = device as u8;
    bytes
}

/// An attribute's value. Those of features that the emulator lacks are 0.
pub(crate) fn attribute(device: usize, attribute: CUdevice_attribute) -> Option<i32> {
    let config = config::current();
    let name = attribute.name()?.strip_prefix("CU_DEVICE_ATTRIBUTE_")?;
    let value = match name {
        "MAX" => return None,
        "NUMA_ID" | "HOST_NUMA_ID" => return Some(-1),
        "COMPUTE_CAPABILITY_MAJOR" => config.compute_capability.0,
        "COMPUTE_CAPABILITY_MINOR" => config.compute_capability.1,
        "MEMORY_POOLS_SUPPORTED" => config.pools.into(),
        "TENSOR_MAP_ACCESS_SUPPORTED" => (config.compute_capability.0 >= 9).into(),
        "MAX_ACCESS_POLICY_WINDOW_SIZE" if config.compute_capability.0 >= 8 => 128 << 20,
        "PCI_BUS_ID" => pci_bus(device),
        "MULTI_GPU_BOARD_GROUP_ID" => device as u32,
        "MAX_THREADS_PER_BLOCK" => MAX_THREADS,
        "MAX_BLOCK_DIM_X" => MAX_BLOCK[0],
        "MAX_BLOCK_DIM_Y" => MAX_BLOCK[1],
        "MAX_BLOCK_DIM_Z" => MAX_BLOCK[2],
        "MAX_GRID_DIM_X" => MAX_GRID[0],
        "MAX_GRID_DIM_Y" => MAX_GRID[1],
        "MAX_GRID_DIM_Z" => MAX_GRID[2],
        "MAX_SHARED_MEMORY_PER_BLOCK" => DEFAULT_SHARED,
        "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN" => multiprocessor().block_shared,
        "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR" => multiprocessor().shared,
        "RESERVED_SHARED_MEMORY_PER_BLOCK" => multiprocessor().reserved_shared,
        "TOTAL_CONSTANT_MEMORY" => CONSTANT_MEMORY,
        "MAX_REGISTERS_PER_BLOCK" | "MAX_REGISTERS_PER_MULTIPROCESSOR" => 65536,
        "WARP_SIZE" => 32,
        "MAX_PITCH" => MAX_PITCH,
        "CLOCK_RATE" => CLOCK_KHZ,
        "MEMORY_CLOCK_RATE" => 2_619_000,
        "GLOBAL_MEMORY_BUS_WIDTH" => 5120,
        "L2_CACHE_SIZE" => 50 << 20,
        "MULTIPROCESSOR_COUNT" => MULTIPROCESSORS,
        "MAX_THREADS_PER_MULTIPROCESSOR" => multiprocessor().threads,
        "MAX_BLOCKS_PER_MULTIPROCESSOR" => multiprocessor().blocks,
        "ASYNC_ENGINE_COUNT" => 3,
        "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO" => 2,
        "TEXTURE_ALIGNMENT" | "SURFACE_ALIGNMENT" => TEXTURE_ALIGNMENT,
        "TEXTURE_PITCH_ALIGNMENT" => PITCH_ALIGNMENT,
        "GPU_OVERLAP"
        | "CAN_MAP_HOST_MEMORY"
        | "CONCURRENT_KERNELS"
        | "UNIFIED_ADDRESSING"
        | "CAN_TEX2D_GATHER"
        | "STREAM_PRIORITIES_SUPPORTED"
        | "GLOBAL_L1_CACHE_SUPPORTED"
        | "LOCAL_L1_CACHE_SUPPORTED"
        | "MANAGED_MEMORY"
        | "CONCURRENT_MANAGED_ACCESS"
        | "COMPUTE_PREEMPTION_SUPPORTED"
        | "CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM"
        | "COOPERATIVE_LAUNCH"
        | "HOST_REGISTER_SUPPORTED"
        | "VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED"
        | "MEM_SYNC_DOMAIN_COUNT" => 1,
        _ => {
            let shape =
                name.strip_prefix("MAXIMUM_TEXTURE").or(name.strip_prefix("MAXIMUM_SURFACE"));
            shape.and_then(image_limit).unwrap_or(0)
        }
    };
    Some(value as i32)
}

/// A limit of textures and surfaces, by a name such as `2D_LAYERED_WIDTH`.
fn image_limit(name: &str) -> Option<u32> {
    let (shape, measure) = name.trim_end_matches("_ALTERNATE").rsplit_once('_')?;
    let limits = match shape {
        "1D" | "2D" => MAX_ARRAY_2D,
        "3D" => MAX_ARRAY_3D,
        "1D_LAYERED" | "2D_LAYERED" | "2D_GATHER" => MAX_LAYERED_ARRAY,
        "1D_LINEAR" => [MAX_LINEAR_TEXTURE; 3],
        "2D_LINEAR" => MAX_PITCHED_TEXTURE,
        _ => return None,
    };
    Some(match measure {
        "WIDTH" => limits[0],
        "HEIGHT" => limits[1],
        "PITCH" => (2 << 20) - PITCH_ALIGNMENT,
        _ => limits[2],
    })
}
