//! Fourier, cosine and sine transforms, with the names of `numpy.fft` and `scipy.fft`.
//!
//! ```no_run
//! use cuda_array::fft::{self, Norm, Over};
//! # let gpu = cuda_array::Stream::on_device(0)?;
//! # let image = cuda_array::Array::<f32>::ones(&gpu, [64, 64])?;
//! # let gain = cuda_array::Array::<f32>::ones(&gpu, [64, 33])?;
//!
//! let filtered = fft::irfft2(fft::rfft2(&image)? * &gain)?;
//! let columns = fft::fftn(&image, Over::axes(0).lens([100]).norm(Norm::Ortho))?;
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! A function with a plain name, such as `fft`, transforms the last axis, and one that ends in `2`
//! the last two. One that ends in `n` takes any axes, or an [`Over`] with lengths and a norm too.
//! One that ends in `n_into` stores the result in an existing array, which may be any view and may
//! overlap the input.
//!
//! No transform waits for the GPU, or changes its input unless the input is also the target. An
//! expression is evaluated and scaled in one pass, straight into the memory that is then
//! transformed. Plans come from the context's [`PlanCache`].
//!
//! # Errors
//!
//! A transform is an `Err` if an axis is out of range or named twice, if it would have no points,
//! if memory runs out, or if it needs cuFFT and that is missing. This crate's own kernels stand in
//! for cuFFT at lengths up to 64, and at powers of two up to 4,096 (2,048 in double precision;
//! twice that for a real signal). Inside a capture, a length with a prime factor above 127 must
//! have been planned before. A target must be writable and have the result's shape, and a failure
//! leaves it unchanged.

pub(crate) mod block;
mod cosine;
mod fourier;
mod frequencies;
mod over;
mod pass;

pub use cosine::*;
pub use cuda_safe::fft::{PlanCache, PlanCacheStats};
pub use fourier::*;
pub use frequencies::{fftfreq, fftshift, ifftshift, next_fast_len, rfftfreq};
pub use over::{Norm, Over};

use crate::{Complex, Inexact, Precision};

/// What can be transformed: `f32`, `f64`, and [`Complex`] of either.
#[diagnostic::on_unimplemented(
    message = "the transforms take `f32`, `f64` or `Complex` of those, not `{Self}`",
    note = "convert the array with `.cast::<f32>()`; in generic code, use the bound `T: Precision`"
)]
pub trait Signal: Inexact<Real: Precision> {
    /// The complex type of the same precision.
    type Spectrum: Signal<Real = Self::Real, Spectrum = Self::Spectrum>;
}

#[diagnostic::do_not_recommend]
impl<P: Precision> Signal for P {
    type Spectrum = Complex<P>;
}

#[diagnostic::do_not_recommend]
impl<P: Precision> Signal for Complex<P> {
    type Spectrum = Self;
}
