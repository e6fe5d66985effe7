//! Linear algebra, with the names of `numpy.linalg` and `scipy.linalg`.
//!
//! The products are methods, such as [`matmul`](crate::Expr::matmul), and [`einsum`](crate::einsum).

pub(crate) mod einsum;
#[cfg(feature = "cublas")]
mod gemm;
mod matmul;
mod norms;
mod products;
mod subscripts;

pub use norms::{norm, vector_norm};
pub use products::matrix_power;
