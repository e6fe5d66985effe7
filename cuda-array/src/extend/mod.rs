//! For crates that add functions on arrays. [`ndimage`](crate::ndimage), [`sparse`](crate::sparse),
//! [`spatial`](crate::spatial), [`interpolate`](crate::interpolate) and [`special`](crate::special)
//! use nothing but this and the rest of the public API.
//!
//! | To | Use |
//! |---|---|
//! | Refuse an argument | [`ensure!`], [`invalid!`], [`named`]; in a function that returns an `Expr`, [`attempt`] |
//! | Refuse values that are on the GPU | [`check`], [`check_range`] |
//! | Take axes, shapes and slices as NumPy does | [`axis`], [`axes`], [`broadcast_shapes`], [`reduced_shape`], [`checked_len`], [`positions`], [`Lines`] |
//! | Add an element-wise function in C++ | [`Header`], [`Function::from_header`](crate::Function::from_header), and a [`Table`] to look things up in |
//! | Write a kernel | [`Header::instance`], [`cpp_name`], [`Pointer`], [`compile_ahead`] |
//! | Transform inside a kernel | `BlockFft`, with the feature `cufft` |
//! | Work with indices that are known to be right | [`look_up`], [`set_distinct`], [`argsort_up_to`] |
//! | Stay within range, and within memory | [`scaling`], [`host`] |
//!
//! Only making a function and launching a kernel are `unsafe`, since those run your C++.
//!
//! # A function that fuses
//!
//! ```
//! use cuda_array::extend::{self, Header, Table, ensure};
//! use cuda_array::{Array, Expr, Float, Function, Operand};
//!
//! static POLYNOMIALS: Header = Header::new("my_crate/polynomials.cuh", "
//!     #pragma once
//!     namespace my_crate {
//!     template <class T, class Table> T horner(T x, Table coefficients) {
//!         T sum = 0;
//!         for (long long i = 0; i < coefficients.length; i++) sum = sum * x + coefficients[i];
//!         return sum;
//!     }
//!     }", &[]);
//! // SAFETY: it reads the table below its length, and nothing else.
//! static HORNER: Function = unsafe { Function::from_header(&POLYNOMIALS, "my_crate::horner") };
//!
//! #[track_caller]
//! fn polyval<T: Float>(coefficients: &Array<T>, x: impl Operand<T>) -> Expr<T> {
//!     extend::attempt("polyval", || {
//!         ensure!(!coefficients.is_empty(), "there are no coefficients");
//!         Ok(HORNER.call(&[&Expr::of(x), &Table::new(coefficients)]))
//!     })
//! }
//!
//! # let gpu = cuda_array::Stream::on_device(0)?;
//! let x = Array::from_slice(&gpu, [3], &[1.0f32, 0.0, 2.0])?;
//! assert_eq!(polyval(&x, &x + 1.0).sum(..).item()?, 6.0 + 3.0 + 11.0);  // one kernel
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! # A kernel
//!
//! ```
//! use cuda_array::cuda_safe::Launch;
//! use cuda_array::extend::{self, Header, cpp_name, ensure};
//! use cuda_array::{Array, Float, Result};
//!
//! static SMOOTH: Header = Header::new("my_crate/smooth.cu", r#"
//!     #include "cuda_array/types.cuh"
//!     namespace my_crate {
//!     using namespace cuda_array;
//!     template <class T> __global__ void smooth(const T* x, i64 stride, i64 len, T* y) {
//!         i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x;
//!         auto at = [&](i64 j) { return widen(x[min(max(j, 0ll), len - 1) * stride]); };
//!         if (i < len) y[i] = narrow<T>((at(i - 1) + 2 * at(i) + at(i + 1)) / 4);
//!     }
//!     }"#, &[]);
//!
//! fn smooth<T: Float>(x: &Array<T>) -> Result<Array<T>> {
//!     extend::named("smooth", || {
//!         ensure!(x.ndim() == 1 && !x.is_empty(), "shape {:?} is not a vector's", x.shape());
//!         let kernel = SMOOTH.instance("my_crate::smooth", &[&cpp_name(T::DTYPE)]).load(x.stream())?;
//!         // SAFETY: every index is below the length, and each element of `y` is written.
//!         unsafe {
//!             let y = Array::uninit(x.stream(), x.shape())?;
//!             let arguments = (x.pointer(), x.strides()[0], x.len(), y.pointer_mut()?);
//!             x.stream().launch(&kernel, Launch::over(x.len()), arguments)?;
//!             Ok(y)
//!         }
//!     })
//! }
//!
//! # let gpu = cuda_array::Stream::on_device(0)?;
//! let x = Array::from_slice(&gpu, [3], &[8.0f64, 0.0, 0.0])?;
//! assert_eq!(smooth(&x.flip(0)?)?.to_vec()?, [0.0, 2.0, 6.0]);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! # The C++ side
//!
//! Any [`Header`] may include these. Their contents are in the namespace `cuda_array`.
//!
//! | `cuda_array/…` | Has |
//! |---|---|
//! | `types.cuh` | The types that [`cpp_name`] names; `widen(x)`, which gives an element as it is [computed with](widened), and `narrow<T>(x)`, which converts as `cast` does; `DEVICE` and `UNROLLED` |
//! | `complex_types.cuh` | `c64` and `c128`. It comes by itself wherever one of them is used. |
//! | `functions.cuh` | `op::add`, `op::maximum` and the other operators, with the results that they have in an expression |
//! | `warps.cuh` | `shuffle_from`, `shuffle_up` and `shuffle_xor`, for any type |
//! | `keys.cuh` | `Keys<T>::of`, an unsigned key in the order of `sort`, and its inverse `Keys<T>::element` |
//! | `root.cuh`, `scaled.cuh` | Square roots, and arithmetic on numbers that carry a power of two |

mod expressions;
mod indices;
mod lines;
mod shapes;

use cuda_safe::{Result, Stream};

pub use self::expressions::{Table, attempt, check, check_range, on_stream};
pub use self::indices::{argsort_up_to, look_up, set_distinct};
pub use self::lines::{Choice, Lines};
pub use self::shapes::{
    Positions, axes, axis, broadcast_shapes, checked_len, positions, reduced_shape,
};
use crate::DType;
pub use crate::error::named;
#[cfg(feature = "cufft")]
pub use crate::fft::block::BlockFft;
pub use crate::graph::check_same_context;
pub use crate::kernel::{Header, Instance, Pointer, compile_ahead};
#[doc(inline)]
pub use crate::{
    __ensure as ensure, __header as header, __invalid as invalid, __numerical as numerical,
};

/// Fallible allocation of host memory, for sizes that depend on data or on an argument. `Vec`'s
/// usual methods abort when memory runs out.
pub mod host {
    pub use crate::host::{check_room, filled, room_for};
}

/// Scaling by powers of two, which is exact. Use it to keep intermediate values from overflowing
/// when the result is in range.
pub mod scaling {
    pub use crate::linalg::scaling::{largest_size, ldexp, moderate_exponent, sizes};
    use crate::{Axes, Expr, Operand, Ordered};

    /// The differences from the mean over `axes`, and an exponent. The differences are divided by 2
    /// to that exponent, so that their products are in range. They keep their precision however
    /// large the mean is.
    #[track_caller]
    pub fn centred<T: Ordered>(
        x: impl Operand<T>,
        axes: impl Into<Axes>,
    ) -> (Expr<f64>, Expr<i32>) {
        let _site = crate::error::Site::enter();
        Expr::of(x).centred(axes.into())
    }
}

/// The C++ type that stores an element, as `cuda_array/types.cuh` names it: `boolean`, `i8` to
/// `u64`, `f16`, `bf16`, `f32`, `f64`, `c64` or `c128`.
pub const fn cpp_name(dtype: DType) -> &'static str {
    dtype.cpp()
}

/// The type that kernels compute a type in: `f32` for the 16-bit floats, and else itself.
pub fn widened(dtype: DType) -> DType {
    dtype.widened()
}

/// How many multiprocessors the stream's GPU has, for sizing a grid. Only the first call asks the
/// driver.
///
/// # Errors
/// If the driver fails.
pub fn multiprocessors(stream: &Stream) -> Result<usize> {
    crate::kernel::multiprocessors(stream.context())
}

/// The most shared memory that a block can ask for on the stream's GPU, in bytes. Only the first
/// call asks the driver.
///
/// # Errors
/// If the driver fails.
pub fn shared_memory(stream: &Stream) -> Result<usize> {
    crate::kernel::shared_memory(stream.context())
}
