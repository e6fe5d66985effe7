//! Sparse matrices, as in `scipy.sparse`.
//!
//! ```
//! use cuda_array::{Array, Stream, sparse};
//!
//! let gpu = Stream::on_device(0)?;
//! let rows = Array::from_slice(&gpu, [4], &[2, 0, 2, 0])?;
//! let columns = Array::from_slice(&gpu, [4], &[1, 2, 1, 0])?;
//! let values = Array::from_slice(&gpu, [4], &[1.0, 2.0, 3.0, 4.0])?;
//! let a = sparse::coo_matrix([3, 3], &values, &rows, &columns)?.tocsr()?;
//!
//! let x = Array::from_slice(&gpu, [3], &[1.0, 10.0, 100.0])?;
//! assert_eq!(a.dot(&x)?.to_vec()?, [204.0, 0.0, 40.0]);
//! assert_eq!(a.submatrix(1.., ..)?.sum(0)?.to_vec()?, [0.0, 4.0, 0.0]);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! # Errors
//!
//! Every function here returns an `Err` if shapes do not fit, if an index is out of range, if its
//! operands are in different contexts, or if memory runs out. Functions that make a new structure
//! wait for the GPU, and return an `Err` in a capture.

mod arithmetic;
mod construct;
pub mod csgraph;
mod draft;
mod entries;
mod index;
pub mod linalg;
mod lines;
mod matrix;
mod merging;
mod pattern;
mod reduce;

use cuda_safe::{Result, Stream};

pub use self::arithmetic::Factor;
pub use self::construct::{coo_matrix, csc_matrix, csr_matrix, diags, eye, hstack, kron, vstack};
pub use self::matrix::{Format, Matrix};
#[doc(inline)]
pub use crate::extend::Lines;
use crate::extend::on_stream;
use crate::{Array, Element, Expr, Operand};

static_assertions::assert_impl_all!(Matrix<f32>: Send, Sync);

/// `0..len`.
fn iota(stream: &Stream, len: usize) -> Expr<i64> {
    Expr::index(stream, [len], 0)
}

/// The operand as an array on `stream`. It may be the caller's own memory, so do not write it.
fn dense<T: Element>(stream: &Stream, operand: impl Operand<T>) -> Result<Array<T>> {
    on_stream(stream, operand).into_array()
}
