//! Dense factorisations and eigenproblems with cuSOLVER.
//!
//! ```no_run
//! use cuda_safe::{blas::Matrix, solver};
//!
//! let gpu = cuda_safe::Stream::on_device(0)?;
//! let a = gpu.upload(&[4.0f64, 2.0, 0.0, 10.0])?;
//! solver::potrf(&gpu, Matrix::column_major(&a, 2, 2)?)?;
//! assert_eq!(a.to_vec()?, [2.0, 1.0, 0.0, 3.0]);
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! The functions have LAPACK's names, and take [`Matrix`](crate::blas::Matrix) views in
//! column-major order. Each also takes a batch. A list such as the pivots then holds the first
//! matrix's items, then the second's, and so on. Workspaces come from the pool.
//!
//! Each function waits for its result, since that is the only way to learn of a failure, and so
//! cannot be captured in a graph. It also waits up to 10 s for other threads' captures to end.
//!
//! # Errors
//!
//! Each function returns an error, and leaves its outputs untouched, if the shapes or lengths do
//! not fit, if a matrix is row-major or conjugated, if an output overlaps another operand, or if
//! cuSOLVER is missing or refuses the call. The eigenvalue and singular value functions also refuse
//! NaN and infinity, on which they might iterate forever. If the numerical method fails, the error
//! names the matrix, and the outputs are meaningless.

mod checks;
mod eigen;
mod factor;
mod finite;
pub(crate) mod runner;
mod svd;

pub use eigen::{Eigen, geev, syevd, syevj};
pub use factor::{geqrf, getrf, getrs, orgqr, potrf};
pub use svd::{gesvd, gesvdj, gesvdp};

/// The most rows or columns that [`syevj`] and [`gesvdj`] take.
pub const MAX_JACOBI_SIDE: usize = 32;
