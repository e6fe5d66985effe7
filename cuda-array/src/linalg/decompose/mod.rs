//! The solvers and decompositions.
//!
//! Each has two implementations. Small matrices, and long stacks of larger ones, go to a kernel of
//! our own that checks, scales, factorises and reports in one launch ([`teams`]). Large matrices go
//! to cuSOLVER, by way of a [`copy`] that measures them, so that the host can decide how to scale
//! them and which precision to use.
//!
//! Internally, the batch axes are merged. A *stack* has three axes, and a vector for each matrix is
//! stored as a matrix of one row.

mod cholesky;
mod condition;
mod copy;
mod determinant;
mod eigen;
mod expm;
mod kernels;
mod least_squares;
mod lu;
mod matrix_norm;
mod qr;
mod rank;
mod singular;
mod solve;
mod stack;
mod svd;
mod teams;

pub use cholesky::cholesky;
pub use condition::cond;
pub use determinant::{det, slogdet};
pub use eigen::{eig, eigh, eigvals, eigvalsh};
pub use expm::expm;
pub use least_squares::{LeastSquares, lstsq, matrix_rank, pinv};
pub use matrix_norm::{MatrixNorm, matrix_norm};
pub use qr::{Factors, qr};
pub use solve::{Triangle, inv, lu_factor, lu_solve, solve, solve_triangular};
pub use stack::Scalar;
pub use svd::{Svd, svd, svdvals};
