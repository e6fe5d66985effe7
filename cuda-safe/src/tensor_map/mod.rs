//! Tensor maps, which let a kernel copy tiles of a tensor with the Tensor Memory Accelerator (TMA).
//!
//! ```no_run
//! use cuda_safe::tensor_map::{Swizzle, Tensor};
//! # let gpu = cuda_safe::Stream::on_device(0)?;
//! # let kernel = cuda_safe::Module::compile(gpu.context(), "")?.kernel("")?;
//!
//! let image = gpu.zeros::<f32>(640 * 480)?;
//! let tiles = Tensor::new(&image, [640, 480]).swizzle(Swizzle::Bytes128).tiled([32, 8])?;
//! // SAFETY: the kernel takes a `const __grid_constant__ CUtensorMap`, and only loads through it.
//! unsafe { gpu.launch(&kernel, cuda_safe::Launch::new([20, 60], 128), (&tiles,)) }?;
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! Sizes and strides are in elements, `x` first, as the kernel's coordinates are. Tensor maps need
//! compute capability 9.0.

mod element;
mod tensor;

use std::fmt;

use bytemuck::Pod;
pub use element::TensorElement;
pub use tensor::{Im2col, Promotion, Swizzle, Tensor};

use crate::driver::sys::CUtensorMap;
use crate::error::ensure;
use crate::{Access, Args, KernelArg, Reaches, Result, Span};

/// A `CUtensorMap` that keeps its memory alive. A [`Tensor`] makes one.
///
/// As a kernel argument, `&map` says that the kernel loads through the map, and `&mut map` that it
/// may also store. If the kernel finds the map in a struct or in memory, put
/// [`to_bytes`](Self::to_bytes) there, and pass [`read`](Self::read) or [`write`](Self::write) in a
/// [`Reaches`].
#[derive(Clone)]
#[doc(alias = "CUtensorMap", alias = "TMA")]
pub struct TensorMap {
    words: [u64; 16],
    /// From the tensor's first element to its last.
    memory: Span<u8>,
    /// The bytes that a store would write past the end of each row.
    spill: usize,
}

impl TensorMap {
    /// Takes a map that other code encoded, such as one with an interleaved or packed layout.
    ///
    /// # Safety
    /// The driver encoded `raw`, and all the bytes that the map addresses lie in `memory`. That
    /// includes the padding of each row to a multiple of 16 bytes, which a store writes too.
    pub unsafe fn from_raw<T: Pod>(raw: CUtensorMap, memory: &Span<T>) -> Self {
        Self { words: raw.opaque, memory: memory.bytes(), spill: 0 }
    }

    /// The driver's struct, which is valid while `self` lives.
    pub fn as_raw(&self) -> CUtensorMap {
        CUtensorMap { opaque: self.words }
    }

    /// The bytes of the driver's struct. In device memory they must be aligned to 64 bytes.
    pub fn to_bytes(&self) -> [u8; 128] {
        bytemuck::cast(self.words)
    }

    /// A read of the tensor.
    pub fn read(&self) -> Access<'_> {
        self.memory.read()
    }

    /// A write of the tensor, which may read it too.
    ///
    /// # Errors
    /// If the length of the tensor's rows is not a multiple of 16 bytes. The hardware would
    /// overwrite the bytes that follow each row.
    pub fn write(&self) -> Result<Access<'_>> {
        ensure!(
            self.spill == 0,
            InvalidArgument,
            "a store through this tensor map would write {} bytes past the end of each row: make the \
             first axis a multiple of 16 bytes",
            self.spill
        );
        Ok(self.memory.write())
    }

    fn add_as<'a>(&self, access: Access<'a>, args: &mut Args<'a>) -> Result<()> {
        args.push(Descriptor(self.words))?;
        args.push(Reaches(access))
    }
}

/// Gives the argument a name in the errors of a launch.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Descriptor([u64; 16]);

// SAFETY: it is a transparent wrapper of integers.
unsafe impl bytemuck::NoUninit for Descriptor {}

impl<'a> KernelArg<'a> for &'a TensorMap {
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        self.add_as(self.read(), args)
    }
}

impl<'a> KernelArg<'a> for &'a mut TensorMap {
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        self.add_as(self.write()?, args)
    }
}

impl fmt::Debug for TensorMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TensorMap").field(&self.memory).finish()
    }
}
