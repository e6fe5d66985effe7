//! Fourier, cosine and sine transforms, with the names of `numpy.fft` and `scipy.fft`.
//!
//! ```no_run
//! use cuda_array::fft::{self, Norm, Over};
//! # let gpu = cuda_array::Stream::on_device(0)?;
//! # let image = cuda_array::Array::<f32>::ones(&gpu, [64, 64])?;
//! # let gain = cuda_array::Array::<f32>::ones(&gpu, [64, 33])?;
//!
//! let filtered = fft::irfft2(fft::rfft2(&image)? * gain.cast())?;
//! let columns = fft::fftn(&image, Over::axes(0).lens([100]).norm(Norm::Ortho))?;
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! A plain name transforms the last axis, and one that ends in `2` the last two. One that ends in `n`
//! takes any axes, or an [`Over`] with lengths and a norm too.
//!
//! No transform waits for the GPU or changes its input. An expression is evaluated in the same pass
//! that scales it, straight into the memory that is then transformed. Plans come from the context's
//! [`PlanCache`].
//!
//! # Errors
//!
//! A transform is an `Err` if an axis is out of range or named twice, if it would have no points, if
//! memory runs out, or if cuFFT is missing. Inside a capture, a length with a prime factor above 127
//! must have been planned before.

mod cosine;
mod fourier;
mod frequencies;
mod over;
mod pass;

pub use cosine::{Type, dct, dctn, dst, dstn, idct, idctn, idst, idstn};
pub use cuda_safe::fft::{PlanCache, PlanCacheStats};
pub use fourier::*;
pub use frequencies::{fftfreq, fftshift, ifftshift, next_fast_len, rfftfreq};
pub use over::{Norm, Over};

use crate::{Complex, Float, Inexact};

/// What can be transformed: `f32`, `f64`, and [`Complex`] of either.
pub trait Signal: Inexact<Real: Float> {
    /// The complex type of the same precision.
    type Spectrum: Signal<Real = Self::Real, Spectrum = Self::Spectrum>;
}

macro_rules! signals {
    ($($real:ty),+) => {$(
        impl Signal for $real {
            type Spectrum = Complex<$real>;
        }

        impl Signal for Complex<$real> {
            type Spectrum = Self;
        }
    )+};
}
signals!(f32, f64);
