//! What needs cuSOLVER.

mod eigen;
mod expm;
mod factor;
mod least_squares;
mod lu;
mod matrix_norm;
mod stack;
mod svd;

pub use eigen::{eig, eigh, eigvals, eigvalsh};
pub use expm::expm;
pub use factor::{Factors, cholesky, qr};
pub use least_squares::{LeastSquares, lstsq, matrix_rank, pinv};
pub use lu::{Triangle, det, inv, lu_factor, lu_solve, slogdet, solve, solve_triangular};
pub use matrix_norm::{MatrixNorm, matrix_norm};
pub use stack::Scalar;
pub use svd::{Svd, svd, svdvals};
