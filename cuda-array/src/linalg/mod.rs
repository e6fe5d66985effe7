//! Linear algebra, with the names of `numpy.linalg` and `scipy.linalg`.
//!
//! The products are methods, such as [`matmul`](crate::Expr::matmul), and
//! [`einsum`](crate::einsum). The solvers and decompositions need the feature `cusolver`. They work
//! on the last two axes, and the axes before those are a batch. Inputs are never changed.
//!
//! ```
//! # use cuda_array::{Array, linalg};
//! # let gpu = cuda_array::Stream::on_device(0)?;
//! let x = Array::from_slice(&gpu, [2, 2], &[3.0f32, 4.0, 0.0, 2.0])?;
//! assert_eq!(linalg::norm(&x, 1).to_vec()?, [5.0, 2.0]);
//! assert_eq!(x.matmul(x.t())?.to_vec()?, [25.0, 8.0, 8.0, 4.0]);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! # Errors
//!
//! A solver or decomposition is an `Err` if the shapes do not fit, if an input holds NaN or an
//! infinity, if its iteration does not converge, or if memory runs out. It waits for the GPU to
//! find out, and so cannot be captured in a graph.

#[cfg(feature = "cusolver")]
mod decompose;
pub(crate) mod einsum;
#[cfg(feature = "cublas")]
mod gemm;
mod matmul;
mod matrices;
mod narrow;
mod norms;
mod products;
pub(crate) mod scaling;
mod subscripts;

#[cfg(feature = "cusolver")]
pub use decompose::*;
pub use norms::{norm, vector_norm};
pub use products::matrix_power;
