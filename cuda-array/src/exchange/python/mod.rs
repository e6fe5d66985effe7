//! Arrays as the arguments and results of functions that Python calls, through PyO3.
//!
//! ```ignore
//! use cuda_array::{Array, Result};
//! use pyo3::prelude::*;
//!
//! #[pyfunction]
//! fn normalize(x: Array<f32>) -> Result<Array<f32>> {
//!     (&x / x.sum(..)).eval()
//! }
//! ```
//!
//! An argument may come from CuPy, PyTorch, JAX, Numba, or any library that speaks DLPack or
//! `__cuda_array_interface__`. A result speaks both. Nothing is copied, and the host does not wait
//! for the GPU. An [`Error`](crate::Error) becomes the built-in exception that fits it.
//!
//! The Python side is trusted, as the caller of [`from_dlpack`](crate::Array::from_dlpack) is: what
//! an object says of its memory and its stream must be true. `docs/python.md` has the whole list.

mod any;
mod argument;
mod capsule;
mod interface;
mod libraries;
mod loan;
mod release;
mod result;
mod streams;

pub use any::AnyArray;
pub use streams::stream;

#[doc(inline)]
pub use crate::__with_array as with_array;
