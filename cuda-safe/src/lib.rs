//! The CUDA driver API, run-time compilation and NVIDIA's libraries, behind owned handles.
//!
//! ```
//! use cuda_safe::{Launch, Module, Stream};
//!
//! const SOURCE: &str = "
//!     __global__ void saxpy(float a, const float* x, float* y, size_t n) {
//!         size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
//!         if (i < n) y[i] += a * x[i];
//!     }";
//!
//! let gpu = Stream::on_device(0)?;
//! let saxpy = Module::compile(gpu.context(), SOURCE)?.kernel("saxpy")?;
//! let x = gpu.upload(&[1.0f32, 2.0])?;
//! let mut y = gpu.upload(&[10.0f32, 20.0])?;
//! let n = x.len();
//! // SAFETY: the kernel reads x[..n] and writes y[..n].
//! unsafe { gpu.launch(&saxpy, Launch::over(n), (2.0f32, &x, &mut y, n))? };
//! assert_eq!(y.to_vec()?, [12.0, 24.0]);
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! Start at [`Stream`]: it allocates, copies, launches and captures.
//!
//! - Building needs no CUDA toolkit. The driver and the libraries are found at run time. If one is
//!   missing, the [`Error`] says where it was looked for.
//! - Safe code cannot free what the GPU still uses, race two streams or overrun a buffer. Only
//!   running or loading your own code, raw handles and uninitialised memory are `unsafe`.
//! - Every handle is `Send + Sync`, and leaves the thread's current context as it found it.
//! - Other crates enqueue their own raw calls through [`Stream::submit`], with the same guarantees.
//!
//! The reference uses these terms throughout:
//!
//! - A *submission* is work that is put on a stream, together with the [`Access`]es that *name*
//!   what it reads and writes. Every launch, copy and library call is one. "Inside a submission"
//!   means inside the closure given to [`Stream::submit`].
//! - A *capture* records submissions into a [`Graph`] instead of running them, and a *replay* runs
//!   the graph.
//! - A *callback* is host code that runs in a stream's order; see [`Stream::then`].
//! - A *host guard* is a [`HostRef`] or a [`HostMut`], through which the host uses pinned or
//!   managed memory.
//! - A context is *bound* while it is the thread's current context. It is *lost* after a
//!   [sticky](ErrorKind::Sticky) error, such as a fault in a kernel.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod compile;
mod context;
mod device;
mod driver;
mod error;
mod event;
mod fp8;
mod graph;
mod handle;
mod installation;
mod interop;
mod launch;
mod locals;
mod memory;
mod module;
mod order;
mod prebuilt;
#[cfg(feature = "pyo3")]
mod python;
mod stream;
#[cfg(any(feature = "cublas", feature = "cufft", feature = "curand", feature = "nccl"))]
mod vendor;

#[cfg(feature = "cublas")]
pub mod blas;
#[cfg(feature = "cufft")]
pub mod fft;
pub mod gl;
#[cfg(feature = "nccl")]
pub mod nccl;
pub mod nvtx;
#[cfg(feature = "curand")]
pub mod rand;
#[cfg(feature = "cusolver")]
pub mod solver;
#[cfg(feature = "cusparse")]
pub mod sparse;
pub mod tensor_map;
pub mod texture;

/// The traits of [`ContextFlags`] and [`EventFlags`].
pub use bitflags;
/// The traits that buffer elements ([`Pod`](bytemuck::Pod)) and scalar arguments
/// ([`NoUninit`](bytemuck::NoUninit)) implement.
pub use bytemuck;
/// The raw bindings, for what this crate does not wrap.
pub use cuda_sys as sys;
/// The 16-bit float types.
#[cfg(feature = "half")]
pub use half;
/// The complex types.
#[cfg(feature = "num-complex")]
pub use num_complex;

pub use self::compile::{Binary, KernelCache, Source, Target};
pub use self::context::{CacheConfig, Context, ContextFlags, Limit, MemoryInfo};
pub use self::device::{Device, DeviceAttribute, Uuid, is_available};
pub use self::driver::{Version, driver_version};
pub use self::error::{Error, ErrorKind, Result, Status};
pub use self::event::{Event, EventFlags};
pub use self::fp8::{F8E4M3, F8E5M2};
pub use self::graph::{Capture, CaptureId, Graph, Scratch};
pub use self::handle::IntoRawError;
pub use self::installation::Installation;
pub use self::interop::{IpcEvent, IpcMemory, MemoryKind, PointerInfo};
pub use self::launch::{
    Address, Args, ClusterScheduling, Dims, KernelArg, KernelArgs, Launch, Reaches,
};
pub use self::memory::{
    Advice, Allocator, Buffer, DriverPool, GrowableBuffer, HostBuffer, HostMut, HostRef, Location,
    ManagedBuffer, Pitched, Pool, PoolStats, Region, RegionSource, RegionTarget, Span,
};
pub use self::module::{Kernel, KernelAttribute, Linker, Module, Occupancy};
pub use self::order::{Access, Lending, Lock, LockGuard, Resource, Watch};
pub use self::prebuilt::{Build, Prebuilt};
pub use self::stream::{Finished, Stream};

macro_rules! assert_send_and_sync {
    ($($handle:ty),+) => { $(static_assertions::assert_impl_all!($handle: Send, Sync);)+ };
}
assert_send_and_sync!(Context, Stream, Event, Module, Kernel, Graph, Error, Finished, Resource<u8>);
assert_send_and_sync!(
    Buffer<u8>,
    Span<u8>,
    HostBuffer<u8>,
    ManagedBuffer<u8>,
    HostMut<'static, u8>
);
assert_send_and_sync!(Pitched<u8>, texture::CudaArray<u8>, texture::Texture, texture::Surface);
assert_send_and_sync!(Linker, gl::GlBuffer, gl::GlImage, nvtx::Range, Scratch);
static_assertions::assert_not_impl_any!(Capture: Send, Sync);
assert_send_and_sync!(GrowableBuffer<u8>, tensor_map::TensorMap, IntoRawError<Stream>);
static_assertions::assert_not_impl_any!(Buffer<u8>: Clone);
static_assertions::assert_eq_size!(usize, u64);
