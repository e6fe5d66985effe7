//! What needs cuSOLVER.

mod eigen;
mod expm;
mod factor;
mod lu;
mod stack;
mod svd;

pub use eigen::{eig, eigh, eigvals, eigvalsh};
pub use expm::expm;
pub use factor::{Factors, cholesky, qr};
pub use lu::{Triangle, det, inv, lu_factor, lu_solve, slogdet, solve, solve_triangular};
pub use stack::Scalar;
pub use svd::{LeastSquares, MatrixNorm, Svd, lstsq, matrix_norm, matrix_rank, pinv, svd, svdvals};
