//! Dense linear algebra with cuBLAS, and with cuBLASLt in [`Matmul`].
//!
//! ```no_run
//! use cuda_safe::blas::{self, Matrix};
//!
//! let gpu = cuda_safe::Stream::on_device(0)?;
//! let (a, c) = (gpu.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?, gpu.zeros(4)?);
//! let a = Matrix::row_major(&a, 2, 3)?;
//! blas::gemm(&gpu, 1.0, a, a.t(), 0.0, Matrix::row_major(&c, 2, 2)?)?;
//! assert_eq!(c.to_vec()?, [14.0, 32.0, 32.0, 77.0]);
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! The functions have BLAS's names, and take views in place of BLAS's sizes and flags. Transposing
//! a view is free, so there is no argument for an operation or a side: `X A = B` is solved by
//! `trsm(gpu, one, a.t(), b.t())`. Operands may mix row- and column-major order. If cuBLAS has no
//! form for a mix, an operand goes through a temporary copy.
//!
//! Where `beta` is zero, the output is not read. Only the functions that return a number wait for
//! the GPU, and all others can be captured in a graph.
//!
//! # Errors
//!
//! Each function returns an error, and leaves its outputs untouched, if the shapes do not fit, if
//! an output is conjugated or overlaps itself or another operand, if a complex element is not
//! aligned to its whole size, or if cuBLAS is missing or refuses the call.

mod compact;
pub(crate) mod element;
pub(crate) mod handle;
pub(crate) mod layout;
mod level1;
mod level2;
mod level3;
pub(crate) mod lu;
mod matmul;
mod raw;
pub(crate) mod rearrange;
mod rotation;
mod small;
pub(crate) mod spares;
mod view;

pub use compact::*;
pub use element::{GemmElement, MatrixElement, Scalar};
pub use level1::*;
pub use level2::*;
pub use level3::*;
pub use lu::{getrf, getri, getrs};
pub use matmul::{Activation, Matmul};
pub use raw::{LtHandle, with_handle, with_lt_handle};
pub use rearrange::set_identity;
pub use rotation::{ModifiedRotation, rotg, rotm, rotmg};
pub use view::{Matrix, Triangle, Vector};
