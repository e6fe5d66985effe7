//! The optional attributes of a launch. Most launches have none, and skip this module.

use bytemuck::Pod;

use super::{Dims, Launch};
use crate::driver::sys::{
    CUaccessPolicyWindow, CUaccessProperty, CUclusterSchedulingPolicy, CUlaunchAttribute,
    CUlaunchAttributeID as Id, CUlaunchAttributeValue, CUlaunchMemSyncDomain,
};
use crate::error::{Bytes, ensure};
use crate::{
    Device, DeviceAttribute, Kernel, KernelAttribute, Result, Span, Version, driver_version,
};

/// The most blocks in a cluster that every GPU with clusters allows.
const MAX_CLUSTER: usize = 8;

/// Where the blocks of a cluster go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "CUclusterSchedulingPolicy")]
pub enum ClusterScheduling {
    /// Each block on a multiprocessor of its own.
    Spread,
    /// Wherever there is room.
    LoadBalancing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Attributes {
    cooperative: bool,
    programmatic: bool,
    remote_domain: bool,
    cluster: Option<Dims>,
    cluster_scheduling: Option<ClusterScheduling>,
    priority: Option<i32>,
    carveout: Option<u8>,
    window: Option<Window>,
}

/// Memory whose lines should stay in the L2 cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Window {
    address: u64,
    bytes: usize,
    /// The bits of an `f32`, so that a launch can be compared and hashed.
    hit_ratio: u32,
}

/// Launch attributes. If the device or the driver lacks an attribute, the launch fails with an
/// error that names the attribute.
impl Launch {
    fn with(mut self, change: impl FnOnce(&mut Attributes)) -> Self {
        change(self.attributes.get_or_insert_default());
        self
    }

    /// Runs all blocks at once, so that they can wait for each other. The grid may have at most
    /// [`Occupancy::blocks`](crate::Occupancy::blocks) blocks.
    #[doc(alias = "cuLaunchCooperativeKernel")]
    pub fn cooperative(self) -> Self {
        self.with(|it| it.cooperative = true)
    }

    /// Groups the blocks in clusters, within which they can access each other's shared memory. This
    /// needs compute capability 9.0. The cluster's size must divide the grid, except that a grid
    /// from [`over`](Self::over) is rounded up to whole clusters.
    pub fn cluster(self, blocks: impl Into<Dims>) -> Self {
        self.with(|it| it.cluster = Some(blocks.into()))
    }

    /// Says where the blocks of a cluster should go.
    pub fn cluster_scheduling(self, policy: ClusterScheduling) -> Self {
        self.with(|it| it.cluster_scheduling = Some(policy))
    }

    /// A programmatic dependent launch: the kernel may start before the stream's previous kernel has
    /// finished, which hides the time between the two. It can be captured in a graph.
    ///
    /// The kernel must run `griddepcontrol.wait` (`cudaGridDependencySynchronize`) in every block,
    /// before it touches memory that earlier work may still use. That needs compute capability 9.0,
    /// so a kernel that was compiled for an older one is refused.
    #[doc(alias = "PDL", alias = "programmaticStreamSerializationAllowed")]
    pub fn programmatic(self) -> Self {
        self.with(|it| it.programmatic = true)
    }

    /// Runs the kernel with this priority in place of the stream's. The value must be in
    /// [`Context::stream_priorities`](crate::Context::stream_priorities). It has no effect in a
    /// graph.
    pub fn priority(self, priority: i32) -> Self {
        self.with(|it| it.priority = Some(priority))
    }

    /// [`Kernel::set_shared_memory_carveout`] for this launch alone. It needs a driver of CUDA 12.5.
    pub fn shared_memory_carveout(self, percent: u8) -> Self {
        self.with(|it| it.carveout = Some(percent))
    }

    /// Marks a kernel that writes to other GPUs, so that the fences of local kernels do not wait for
    /// its writes. It changes nothing below compute capability 9.0, where there is only one domain.
    #[doc(alias = "memSyncDomain")]
    pub fn remote_memory_domain(self) -> Self {
        self.with(|it| it.remote_domain = true)
    }

    /// Asks the L2 cache to keep a fraction `hit_ratio`, from 0 to 1, of the kernel's accesses to
    /// `span`. The cache lines go in the room that [`Limit::PersistingL2CacheSize`](crate::Limit)
    /// sets aside. This is only a hint, and does not declare an access to the span. It needs
    /// compute capability 8.0.
    #[doc(alias = "accessPolicyWindow")]
    pub fn keep_in_l2<T: Pod>(self, span: &Span<T>, hit_ratio: f32) -> Self {
        let (address, bytes, hit_ratio) = (span.as_raw(), span.byte_len(), hit_ratio.to_bits());
        self.with(|it| it.window = Some(Window { address, bytes, hit_ratio }))
    }
}

impl Attributes {
    /// Checks that the cluster's size divides `grid`. With `may_grow`, rounds `grid` up instead.
    #[cold]
    pub(super) fn fit_grid(
        &self,
        device: Device,
        grid: &mut [usize; 3],
        may_grow: bool,
    ) -> Result<()> {
        let Some(Dims(cluster)) = self.cluster else { return Ok(()) };
        device.require(DeviceAttribute::ClusterLaunch, "cluster launches")?;
        ensure!(
            (1..=MAX_CLUSTER).contains(&count(cluster)),
            InvalidArgument,
            "a cluster of {cluster:?} does not have 1 to {MAX_CLUSTER} blocks"
        );
        let whole = [0, 1, 2].map(|i| grid[i].div_ceil(cluster[i]).saturating_mul(cluster[i]));
        ensure!(
            whole == *grid || may_grow,
            InvalidArgument,
            "clusters of {cluster:?} do not divide a grid of {grid:?}"
        );
        *grid = whole;
        Ok(())
    }

    /// Checks the attributes against a launch of `grid` blocks, each with `threads` threads and
    /// `shared_memory` bytes, and converts them to the driver's list.
    #[cold]
    pub(super) fn resolve(
        &self,
        kernel: &Kernel,
        grid: [usize; 3],
        threads: usize,
        shared_memory: usize,
    ) -> Result<Vec<CUlaunchAttribute>> {
        let device = kernel.module().core().device;
        let mut list = Vec::new();
        let mut add = |id, set: &dyn Fn(&mut CUlaunchAttributeValue)| {
            let mut attribute = CUlaunchAttribute { id, ..Default::default() };
            set(&mut attribute.value);
            list.push(attribute);
        };
        if self.cooperative {
            check_all_resident(kernel, count(grid), threads, shared_memory)?;
            add(Id::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &|it| it.cooperative = 1);
        }
        if let Some(Dims(cluster)) = self.cluster {
            add(Id::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &|it| {
                [it.clusterDim.x, it.clusterDim.y, it.clusterDim.z] = cluster.map(|n| n as u32);
            });
        }
        if let Some(policy) = self.cluster_scheduling {
            device.require(DeviceAttribute::ClusterLaunch, "cluster launches")?;
            add(Id::CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, &|it| {
                it.clusterSchedulingPolicyPreference = policy.raw();
            });
        }
        if self.programmatic {
            check_can_wait_for_previous(kernel)?;
            add(Id::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, &|it| {
                it.programmaticStreamSerializationAllowed = 1;
            });
        }
        if let Some(priority) = self.priority {
            kernel.module().context().check_priority(priority)?;
            add(Id::CU_LAUNCH_ATTRIBUTE_PRIORITY, &|it| it.priority = priority);
        }
        if let Some(percent) = self.carveout {
            check_carveout(percent)?;
            add(Id::CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, &|it| {
                it.sharedMemCarveout = percent.into();
            });
        }
        if self.remote_domain {
            add(Id::CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN, &|it| {
                it.memSyncDomain = CUlaunchMemSyncDomain::CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE;
            });
        }
        if let Some(window) = self.window {
            let window = window.checked(device)?;
            add(Id::CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, &|it| it.accessPolicyWindow = window);
        }
        Ok(list)
    }
}

impl ClusterScheduling {
    fn raw(self) -> CUclusterSchedulingPolicy {
        use CUclusterSchedulingPolicy as Policy;
        match self {
            Self::Spread => Policy::CU_CLUSTER_SCHEDULING_POLICY_SPREAD,
            Self::LoadBalancing => Policy::CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING,
        }
    }
}

impl Window {
    fn checked(self, device: Device) -> Result<CUaccessPolicyWindow> {
        let (limit, ratio) =
            (DeviceAttribute::MaxAccessPolicyWindowSize, f32::from_bits(self.hit_ratio));
        device.require(limit, "keeping memory in the L2 cache")?;
        let most = device.attribute(limit)? as usize;
        ensure!(
            self.bytes <= most,
            InvalidArgument,
            "{} bytes to keep in L2 are more than the {most} that {device} allows",
            self.bytes
        );
        ensure!(
            (0.0..=1.0).contains(&ratio),
            InvalidArgument,
            "the hit ratio {ratio} is not in 0..=1"
        );
        Ok(CUaccessPolicyWindow {
            base_ptr: self.address as *mut _,
            num_bytes: self.bytes,
            hitRatio: ratio,
            hitProp: CUaccessProperty::CU_ACCESS_PROPERTY_PERSISTING,
            missProp: CUaccessProperty::CU_ACCESS_PROPERTY_STREAMING,
        })
    }
}

fn count(dims: [usize; 3]) -> usize {
    dims.iter().fold(1, |blocks, &n| blocks.saturating_mul(n))
}

fn check_all_resident(kernel: &Kernel, blocks: usize, threads: usize, shared: usize) -> Result<()> {
    let device = kernel.module().core().device;
    device.require(DeviceAttribute::CooperativeLaunch, "cooperative launches")?;
    let room = kernel.occupancy(threads, shared)?.blocks;
    ensure!(
        blocks <= room,
        InvalidArgument,
        "a cooperative launch of {blocks} blocks does not fit: {device} holds {room} blocks of \
         {threads} threads and {} at once",
        Bytes(shared)
    );
    Ok(())
}

fn check_can_wait_for_previous(kernel: &Kernel) -> Result<()> {
    let compiled_for = kernel.attribute(KernelAttribute::PtxVersion)? as u32;
    if compiled_for >= 90 {
        return Ok(());
    }
    let device = kernel.module().core().device;
    device.require_capability(Version::new(9, 0), "programmatic dependent launches")?;
    Err(crate::error::error!(
        Unsupported,
        "a programmatic dependent launch needs a kernel that was compiled for compute capability \
         9.0 or later, but this one is for {}",
        Version::new(compiled_for / 10, compiled_for % 10)
    ))
}

fn check_carveout(percent: u8) -> Result<()> {
    ensure!(percent <= 100, InvalidArgument, "a carve-out of {percent}% is over 100%");
    let (found, needed) = (driver_version()?, Version::new(12, 5));
    ensure!(
        found >= needed,
        Unsupported,
        "a carve-out for one launch needs a driver of CUDA {needed}, but this one is of {found}"
    );
    Ok(())
}
