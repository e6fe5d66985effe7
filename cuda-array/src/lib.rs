//! NumPy-style arrays on the GPU, whose expressions fuse into one kernel.
//!
//! ```
//! use cuda_array::{Array, Keep, Stream, idx};
//!
//! let gpu = Stream::on_device(0)?;
//! let x = Array::from_slice(&gpu, [2, 2], &[0.0f32, 0.0, 1.0, 1.0])?;
//!
//! let e = (&x - x.max(Keep(-1))).exp();          // an `Expr`: nothing has run
//! let softmax = (&e / e.sum(Keep(-1))).eval()?;  // one kernel
//! assert_eq!(softmax.to_vec()?, [0.5; 4]);
//! assert_eq!((&x - &softmax).square().mean(..).item()?, 0.25);
//!
//! x.slice(idx![.., 0])?.assign(7.0)?;            // a view aliases its parent
//! assert_eq!(x.to_vec()?, [7.0, 0.0, 7.0, 1.0]);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! An [`Array`] is memory on the GPU, seen through a shape and strides. Operators, element-wise
//! functions and reductions build an [`Expr`], which runs when it is evaluated or assigned, and
//! reports its errors then.
//!
//! Functions have NumPy's names and results. Operators mean what they mean in Rust, and types are
//! never promoted silently: [`Expr::cast`] fuses, and is free.
//!
//! NumPy's element-wise functions, reductions and views are methods of both types. Functions that
//! need their elements in memory, such as `sort`, are methods of `Array`, and a few are free
//! functions. NumPy's and SciPy's submodules are modules here, and [`extend`] has the tools that
//! they are built with. Some parts need a Cargo feature:
//!
//! | Feature | Adds |
//! |---|---|
//! | `cublas`, a default | Fast products of floats |
//! | `device`, a default | Kernels in Rust: the attribute and the module `device` |
//! | `cufft` | The modules `fft` and `signal` |
//! | `cusolver` | The solvers and decompositions of [`linalg`] |
//! | `cusparse` | The direct solvers of [`sparse`] |
//! | `nccl` | The module `sharded`: one array over several GPUs |
//! | `npy` | NumPy's files |
//! | `ndarray` | Copies from and to that crate's arrays |
//! | `pyo3` | The module `python`: arrays as the arguments and results of a `#[pyfunction]` |

#![cfg_attr(docsrs, feature(doc_cfg))]
// A file that needs `unsafe` says so at its top.
#![deny(unsafe_code)]

mod array;
mod convolution;
#[cfg(feature = "device")]
pub mod device;
mod element;
mod error;
mod eval;
mod exchange;
mod expr;
pub mod extend;
#[cfg(feature = "cufft")]
pub mod fft;
mod fuse;
mod graph;
mod host;
mod index;
pub mod interpolate;
mod io;
mod kernel;
mod layout;
pub mod linalg;
pub mod ndimage;
pub mod random;
#[cfg(feature = "nccl")]
pub mod sharded;
#[cfg(feature = "cufft")]
pub mod signal;
mod sort;
pub mod sparse;
pub mod spatial;
pub mod special;
mod stats;
mod windows;

// The code that `#[device]` generates says `cuda_array::…`, which must resolve in this crate too.
#[cfg(feature = "device")]
extern crate self as cuda_array;

#[cfg(feature = "device")]
pub use cuda_array_macros::device;
pub use cuda_safe;
pub use cuda_safe::{Error, ErrorKind, Result, Stream};
pub use half::{bf16, f16};
/// The version of `ndarray` that arrays convert from and to.
#[cfg(feature = "ndarray")]
pub use ndarray;
pub use num_complex::Complex;

pub use self::array::{Array, Indexing, Pad};
pub use self::convolution::Overlap;
pub use self::element::{Bits, DType, Element, Float, Inexact, Integer, Number, Ordered, Real};
pub use self::eval::{Explanation, PlannedKernel};
pub use self::exchange::dlpack;
#[cfg(feature = "pyo3")]
pub use self::exchange::python;
pub use self::expr::{
    Argument, Assignments, Expr, Exprs, Function, Operand, Operands, Precision, Results,
    RightOperand, Tolerance, assign_all, cis, complex, eval_all, where_,
};
pub use self::index::{Bounds, Pick, Picks, Selection, ravel_multi_index, select};
pub use self::io::PrintOptions;
#[cfg(feature = "npy")]
pub use self::io::npy;
pub use self::kernel::Compilations;
/// The type that `header!` expands to. The macro's module lies below `extend`, so it cannot use
/// that path.
#[doc(hidden)]
pub use self::kernel::Header as __Header;
pub use self::layout::{Axes, Ellipsis, Index, Int, Keep, MAX_RANK, NewAxis};
pub use self::linalg::einsum::einsum;
pub use self::sort::{Closed, Side, Unique, lexsort};
pub use self::stats::{Bins, QuantileMethod, Weight};

static_assertions::assert_impl_all!(Array<f32>: Send, Sync);
static_assertions::assert_impl_all!(Expr<f32>: Send, Sync, Clone);
static_assertions::assert_not_impl_any!(Array<f32>: Clone);
