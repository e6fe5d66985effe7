//! Sparse products and solvers with cuSPARSE.
//!
//! ```no_run
//! use cuda_safe::sparse::{self, Csr};
//!
//! let gpu = cuda_safe::Stream::on_device(0)?;
//! let (offsets, columns) = (gpu.upload(&[0, 2, 3])?, gpu.upload(&[0, 2, 1])?);
//! let a = Csr::new(&gpu, [2, 3], &offsets, &columns, &gpu.upload(&[4.0f32, 2.0, 3.0])?.span())?;
//! let (x, y) = (gpu.upload(&[1.0, 10.0, 100.0])?, gpu.zeros(2)?);
//! sparse::spmv(&gpu, 1.0, &a, &x, 0.0, &y)?;
//! assert_eq!(y.to_vec()?, [204.0, 30.0]);
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! cuSPARSE uses indices as addresses without checking them, so a [`Csr`] keeps a checked copy of
//! them that nothing else can change. Only algorithms that give the same bits on every run are
//! used. Workspaces come from the pool, and so does a temporary copy of each operand that does not
//! start at a multiple of 16 bytes.
//!
//! # Errors
//!
//! Each function returns an error, and leaves its output untouched, if the shapes do not fit, if a
//! dense matrix is a batch or conjugated, if the output overlaps another operand, or if the library
//! is missing or refuses the call.

mod aligned;
mod csr;
mod handle;
mod products;
mod solve;

pub use csr::{Csr, Index};
pub use products::{spmm, spmv};
pub use solve::{Diagonal, Part, solve_qr, spsm};
