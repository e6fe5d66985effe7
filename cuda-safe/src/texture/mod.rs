//! CUDA arrays, and the texture and surface objects through which kernels use them.
//!
//! ```
//! use cuda_safe::texture::{ArrayShape, Filter, Sampling, Texture};
//! use cuda_safe::{Launch, Module, Stream};
//!
//! let gpu = Stream::on_device(0)?;
//! let array = gpu.cuda_array_from(ArrayShape::D2([2, 2]), &[0.0f32, 1.0, 2.0, 3.0])?;
//! let texture = Texture::new(&array, Sampling::new().filter(Filter::Linear))?;
//! let module = Module::compile(gpu.context(), "
//!     __global__ void middle(cudaTextureObject_t image, float* out) {
//!         *out = tex2D<float>(image, 1.0f, 1.0f);
//!     }")?;
//! let mut out = gpu.zeros::<f32>(1)?;
//! // SAFETY: the kernel reads the texture and writes one element.
//! unsafe { gpu.launch(&module.kernel("middle")?, Launch::new(1, 1), (&texture, &mut out))? };
//! assert_eq!(out.to_vec()?, [1.5]);
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! A texture or surface keeps its storage alive, and passing it to a kernel declares an access to
//! that storage. So the storage can be rewritten at any time, from any stream: earlier launches see
//! the old values, and later launches the new ones.

mod array;
mod object;
mod sampling;
mod shape;
mod texel;

pub use array::CudaArray;
pub(crate) use array::Storage;
pub use object::{Surface, Texture};
pub use sampling::{AddressMode, Filter, Sampling};
pub use shape::ArrayShape;
pub use texel::Texel;
