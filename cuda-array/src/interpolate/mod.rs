//! Curves and grids through given points, with the names and results of `scipy.interpolate`.
//!
//! ```
//! use cuda_array::Array;
//! use cuda_array::interpolate::{CubicSpline, End};
//! # let gpu = cuda_array::Stream::on_device(0)?;
//! let x = Array::from_slice(&gpu, [3], &[0.0f32, 1.0, 2.0])?;
//! let parabola = CubicSpline::new(&x, x.square(), 0, End::NotAKnot)?;
//! assert_eq!(parabola.evaluate(&x + 0.5)?.to_vec()?, [0.25, 2.25, 6.25]);
//! assert_eq!(parabola.derivative(1)?.evaluate(&x)?.to_vec()?, [0.0, 2.0, 4.0]);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! Values are real or complex floats, and results have their type. Coordinates may have any real
//! type. The arithmetic is in `f64`. An interpolator keeps the values that its inputs had when it
//! was made.

mod columns;
mod cubic;
mod grid;
mod pieces;
mod slopes;

pub use self::cubic::{CubicSpline, End, PchipInterpolator};
pub use self::grid::{Method, Outside, RegularGridInterpolator};
pub use self::pieces::{Extrapolate, PPoly};
use crate::extend::{Header, header};

static INTERVALS: Header = header!("intervals.cuh" in "kernels");
