//! Window functions.

use std::f64::consts::PI;

use cuda_safe::{Result, Stream};

use crate::{Array, Expr, Float};

/// Symmetric windows of `len` points, computed in `f64`. Each is an `Err` if memory runs out.
impl<T: Float> Array<T> {
    /// `shape` of points from -1 to 1.
    fn window(
        stream: &Stream,
        len: usize,
        shape: impl FnOnce(Expr<f64>) -> Expr<f64>,
    ) -> Result<Self> {
        if len <= 1 {
            return Self::ones(stream, [len]);
        }
        let last = (len - 1) as f64;
        shape((Expr::index(stream, [len], 0).cast::<f64>() * 2.0 - last) / last).cast().eval()
    }

    /// The Hann window, a raised cosine.
    #[doc(alias = "hann")]
    pub fn hanning(stream: &Stream, len: usize) -> Result<Self> {
        Self::window(stream, len, |x| (x * PI).cos() * 0.5 + 0.5)
    }

    /// The Hamming window.
    pub fn hamming(stream: &Stream, len: usize) -> Result<Self> {
        Self::window(stream, len, |x| (x * PI).cos() * 0.46 + 0.54)
    }

    /// The Blackman window.
    pub fn blackman(stream: &Stream, len: usize) -> Result<Self> {
        Self::window(stream, len, |x| (&x * PI).cos() * 0.5 + 0.42 + (x * (2.0 * PI)).cos() * 0.08)
    }

    /// The Bartlett window, a triangle.
    pub fn bartlett(stream: &Stream, len: usize) -> Result<Self> {
        Self::window(stream, len, |x| -x.abs() + 1.0)
    }

    /// The Kaiser window, which narrows as `beta` grows.
    pub fn kaiser(stream: &Stream, len: usize, beta: f64) -> Result<Self> {
        let bessel = |x: Expr<f64>| x.call::<f64>("cyl_bessel_i0");
        Self::window(stream, len, |x| {
            bessel((-x.square() + 1.0).sqrt() * beta) / bessel(Expr::of(beta))
        })
    }
}
