//! A context's flags, limits and cache preference.

use std::ops::RangeInclusive;

use crate::driver::sys::{CUctx_flags, CUfunc_cache, CUlimit};
use crate::driver::{cu, cu_get};
use crate::error::ensure;
use crate::{Context, Device, Result, Version};

bitflags::bitflags! {
    /// How a context behaves. With no scheduling flag, the driver chooses.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    #[doc(alias = "ctx_flags")]
    pub struct ContextFlags: u32 {
        /// Spin while waiting for the GPU: the least latency.
        const SCHEDULE_SPIN = CUctx_flags::CU_CTX_SCHED_SPIN.0;
        /// Yield the thread while waiting.
        const SCHEDULE_YIELD = CUctx_flags::CU_CTX_SCHED_YIELD.0;
        /// Sleep while waiting: the least CPU time.
        const SCHEDULE_BLOCKING = CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC.0;
        /// Map pinned memory for the device. Every supported platform does so anyway.
        const MAP_HOST = CUctx_flags::CU_CTX_MAP_HOST.0;
        /// Keep local memory at the largest size that a kernel has needed.
        const KEEP_LOCAL_MEMORY = CUctx_flags::CU_CTX_LMEM_RESIZE_TO_MAX.0;
    }
}

impl ContextFlags {
    pub(super) fn checked(self) -> Result<u32> {
        let schedule = self.bits() & CUctx_flags::CU_CTX_SCHED_MASK.0;
        ensure!(schedule.count_ones() <= 1, InvalidArgument, "{self:?} names two ways to schedule");
        Ok(self.bits())
    }
}

/// A resource limit of a context, for [`Context::limit`] and [`Context::set_limit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "CUlimit")]
pub enum Limit {
    /// Bytes of stack for each GPU thread.
    StackSize,
    /// Bytes of buffer for `printf` in kernels.
    PrintfFifoSize,
    /// Bytes of heap for `malloc` in kernels.
    MallocHeapSize,
    /// How many launches from kernels may be pending.
    PendingLaunchCount,
    /// Bytes that the L2 cache fetches at once.
    L2FetchGranularity,
    /// Bytes of L2 cache set aside for persisting accesses.
    PersistingL2CacheSize,
}

impl Limit {
    fn raw(self) -> CUlimit {
        match self {
            Self::StackSize => CUlimit::CU_LIMIT_STACK_SIZE,
            Self::PrintfFifoSize => CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE,
            Self::MallocHeapSize => CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE,
            Self::PendingLaunchCount => CUlimit::CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT,
            Self::L2FetchGranularity => CUlimit::CU_LIMIT_MAX_L2_FETCH_GRANULARITY,
            Self::PersistingL2CacheSize => CUlimit::CU_LIMIT_PERSISTING_L2_CACHE_SIZE,
        }
    }
}

/// How to divide on-chip memory between the L1 cache and shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "CUfunc_cache", alias = "func_cache")]
pub enum CacheConfig {
    /// Leave it to the driver.
    #[default]
    NoPreference,
    /// More shared memory.
    PreferShared,
    /// More L1 cache.
    PreferL1,
    /// The same of each.
    PreferEqual,
}

impl CacheConfig {
    pub(crate) fn raw(self) -> CUfunc_cache {
        match self {
            Self::NoPreference => CUfunc_cache::CU_FUNC_CACHE_PREFER_NONE,
            Self::PreferShared => CUfunc_cache::CU_FUNC_CACHE_PREFER_SHARED,
            Self::PreferL1 => CUfunc_cache::CU_FUNC_CACHE_PREFER_L1,
            Self::PreferEqual => CUfunc_cache::CU_FUNC_CACHE_PREFER_EQUAL,
        }
    }
}

/// Settings. Each method returns an error if the driver refuses the call.
impl Context {
    /// Sets the flags of the device's primary context, for every library in the process.
    #[doc(alias = "cuDevicePrimaryCtxSetFlags")]
    pub fn set_primary_flags(device: Device, flags: ContextFlags) -> Result<()> {
        let flags = flags.difference(ContextFlags::MAP_HOST).checked()?;
        // SAFETY: the call takes plain numbers.
        unsafe { cu!(cuDevicePrimaryCtxSetFlags_v2(device.as_raw(), flags)) }
    }

    /// The flags in force.
    #[doc(alias = "cuCtxGetFlags")]
    pub fn flags(&self) -> Result<ContextFlags> {
        // SAFETY: only a local is written.
        self.with_current(|| unsafe { cu_get!(cuCtxGetFlags(_)) })
            .map(ContextFlags::from_bits_retain)
    }

    /// The value of a limit.
    #[doc(alias = "cuCtxGetLimit", alias = "get_limit")]
    pub fn limit(&self, limit: Limit) -> Result<usize> {
        // SAFETY: only a local is written.
        self.with_current(|| unsafe { cu_get!(cuCtxGetLimit(_, limit.raw())) })
    }

    /// Changes a limit; the driver may round the value. The `printf` and `malloc` sizes can only be
    /// set before a kernel has used them.
    #[doc(alias = "cuCtxSetLimit")]
    pub fn set_limit(&self, limit: Limit, value: usize) -> Result<()> {
        // SAFETY: the call takes plain numbers.
        self.with_current(|| unsafe { cu!(cuCtxSetLimit(limit.raw(), value)) })
            .map_err(|error| error.during(format_args!("setting {limit:?} to {value}")))
    }

    /// The cache preference for kernels that have none of their own.
    #[doc(alias = "cuCtxGetCacheConfig")]
    pub fn cache_config(&self) -> Result<CacheConfig> {
        use CacheConfig as C;
        // SAFETY: only a local is written.
        let raw: CUfunc_cache = self.with_current(|| unsafe { cu_get!(cuCtxGetCacheConfig(_)) })?;
        let known = [C::PreferShared, C::PreferL1, C::PreferEqual];
        Ok(known.into_iter().find(|config| config.raw() == raw).unwrap_or_default())
    }

    /// Changes [`cache_config`](Self::cache_config).
    #[doc(alias = "cuCtxSetCacheConfig")]
    pub fn set_cache_config(&self, config: CacheConfig) -> Result<()> {
        // SAFETY: the call takes a plain number.
        self.with_current(|| unsafe { cu!(cuCtxSetCacheConfig(config.raw())) })
    }

    /// The version of the API that created the context. For the driver's version, see
    /// [`driver_version`](crate::driver_version).
    #[doc(alias = "cuCtxGetApiVersion", alias = "get_api_version")]
    pub fn api_version(&self) -> Result<Version> {
        let mut number = 0;
        // SAFETY: the context is alive, and only a local is written.
        unsafe { cu!(cuCtxGetApiVersion(self.as_raw(), &mut number)) }?;
        Ok(Version::from_driver(number))
    }

    /// The priorities that a stream can have. Lower numbers run first, and 0 is the default.
    #[doc(alias = "cuCtxGetStreamPriorityRange")]
    pub fn stream_priorities(&self) -> Result<RangeInclusive<i32>> {
        let (mut last, mut first) = (0, 0);
        // SAFETY: only locals are written.
        self.with_current(|| unsafe { cu!(cuCtxGetStreamPriorityRange(&mut last, &mut first)) })?;
        Ok(first..=last)
    }

    pub(crate) fn check_priority(&self, priority: i32) -> Result<()> {
        let range = self.stream_priorities()?;
        ensure!(
            range.contains(&priority),
            InvalidArgument,
            "priority {priority} is outside {range:?}"
        );
        Ok(())
    }
}
