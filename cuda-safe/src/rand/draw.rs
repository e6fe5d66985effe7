//! The distributions.
//!
//! Every raw call here is sound for the same reason: `fill` gives it the generator, and an address
//! at which it may write `count` values of the type that it generates.

use bytemuck::Pod;

use super::Generator;
use super::generator::Needs;
use crate::error::ensure;
use crate::{Launch, Result, Span, Stream, vendor};

/// cuRAND's limit.
const MAX_POISSON_MEAN: f64 = 400_000.0;

mod sealed {
    pub trait Sealed {}
}

/// `f32` or `f64`.
pub trait Float: Pod + Into<f64> + sealed::Sealed {}

impl sealed::Sealed for f32 {}
impl sealed::Sealed for f64 {}
impl Float for f32 {}
impl Float for f64 {}

/// Each method fills a span, without waiting. It returns an error, and leaves the span untouched,
/// if a parameter is out of range, if the length is not a whole number of quasi-random points, or
/// inside a capture.
impl Generator {
    /// Random 32-bit words. A 64-bit Sobol' sequence has none.
    #[doc(alias = "curandGenerate")]
    pub fn bits(&self, gpu: &Stream, target: &Span<u32>) -> Result<()> {
        ensure!(self.word_size() != Some(8), Unsupported, "this sequence has only 64-bit words");
        // SAFETY: as the module says.
        self.fill(gpu, target, Needs::Nothing, |raw, at, count| unsafe {
            curand!(curandGenerate(raw, at as _, count))
        })
    }

    /// Random 64-bit words. A 32-bit Sobol' sequence has none.
    #[doc(alias = "curandGenerateLongLong")]
    pub fn bits64(&self, gpu: &Stream, target: &Span<u64>) -> Result<()> {
        let Some(size) = self.word_size() else { return self.bits(gpu, &target.cast()?) };
        ensure!(size == 8, Unsupported, "this sequence has only 32-bit words");
        // SAFETY: as the module says.
        self.fill(gpu, target, Needs::Nothing, |raw, at, count| unsafe {
            curand!(curandGenerateLongLong(raw, at as _, count))
        })
    }

    /// Uniform numbers in `[0, 1)`. This is [`uniform_nonzero`](Self::uniform_nonzero), and a second
    /// pass that turns each 1 into the number just below.
    #[doc(alias = "fill_uniform", alias = "rand")]
    pub fn uniform<T: Float>(&self, gpu: &Stream, target: &Span<T>) -> Result<()> {
        let name = if size_of::<T>() == 4 { "exclude_one<float>" } else { "exclude_one<double>" };
        let kernel = vendor::kernel(gpu, include_str!("kernels.cu"), name)?;
        self.uniform_nonzero(gpu, target)?;
        let threads = Launch::over(target.len().div_ceil(8));
        // SAFETY: the kernel keeps to `target[..len]`, and one thread has each element.
        unsafe { gpu.launch(&kernel, threads, (target.write(), target.len())) }
    }

    /// Uniform numbers in `(0, 1]`, as cuRAND makes them.
    #[doc(alias = "curandGenerateUniform", alias = "curandGenerateUniformDouble")]
    pub fn uniform_nonzero<T: Float>(&self, gpu: &Stream, target: &Span<T>) -> Result<()> {
        // SAFETY: as the module says.
        self.fill(gpu, target, Needs::Nothing, |raw, at, count| unsafe {
            match size_of::<T>() {
                4 => curand!(curandGenerateUniform(raw, at as _, count)),
                _ => curand!(curandGenerateUniformDouble(raw, at as _, count)),
            }
        })
    }

    /// Normal numbers, with a finite mean and standard deviation.
    #[doc(alias = "curandGenerateNormal", alias = "fill_normal")]
    #[doc(alias = "curandGenerateNormalDouble")]
    pub fn normal<T: Float>(
        &self,
        gpu: &Stream,
        target: &Span<T>,
        mean: T,
        deviation: T,
    ) -> Result<()> {
        let (m, s) = check_normal(mean.into(), deviation.into())?;
        // SAFETY: as the module says.
        self.fill(gpu, target, Needs::Pairs, |raw, at, count| unsafe {
            match size_of::<T>() {
                4 => curand!(curandGenerateNormal(raw, at as _, count, m as f32, s as f32)),
                _ => curand!(curandGenerateNormalDouble(raw, at as _, count, m, s)),
            }
        })
    }

    /// Numbers whose logarithms are [`normal`](Self::normal) with this mean and deviation.
    #[doc(alias = "curandGenerateLogNormal", alias = "fill_log_normal")]
    #[doc(alias = "curandGenerateLogNormalDouble")]
    pub fn log_normal<T: Float>(
        &self,
        gpu: &Stream,
        target: &Span<T>,
        mean: T,
        deviation: T,
    ) -> Result<()> {
        let (m, s) = check_normal(mean.into(), deviation.into())?;
        // SAFETY: as the module says.
        self.fill(gpu, target, Needs::Pairs, |raw, at, count| unsafe {
            match size_of::<T>() {
                4 => curand!(curandGenerateLogNormal(raw, at as _, count, m as f32, s as f32)),
                _ => curand!(curandGenerateLogNormalDouble(raw, at as _, count, m, s)),
            }
        })
    }

    /// Poisson counts, with a mean from 0 to 400,000. If the mean differs from the previous call's,
    /// the call waits for the whole device and builds a table.
    #[doc(alias = "curandGeneratePoisson", alias = "fill_poisson")]
    pub fn poisson(&self, gpu: &Stream, target: &Span<u32>, mean: f64) -> Result<()> {
        ensure!(
            (0.0..=MAX_POISSON_MEAN).contains(&mean),
            InvalidArgument,
            "a Poisson mean must be from 0 to {MAX_POISSON_MEAN}, not {mean}"
        );
        if mean == 0.0 {
            return gpu.fill(target, 0);
        }
        // SAFETY: as the module says.
        self.fill(gpu, target, Needs::Table(mean), |raw, at, count| unsafe {
            curand!(curandGeneratePoisson(raw, at as _, count, mean))
        })
    }
}

#[inline]
fn check_normal(mean: f64, deviation: f64) -> Result<(f64, f64)> {
    ensure!(
        mean.is_finite() && deviation.is_finite() && deviation >= 0.0,
        InvalidArgument,
        "a normal distribution cannot have mean {mean} and standard deviation {deviation}"
    );
    Ok((mean, deviation))
}
