//! Window functions.

use cuda_safe::{Result, Stream};

use crate::special::i0e;
use crate::{Array, Expr, Float, where_};

/// Symmetric windows of `len` points, computed in `f64`. Each is an `Err` if memory runs out.
impl<T: Float> Array<T> {
    /// Applies `shape` to each point's distance from the nearer end, scaled to be 1 in the middle.
    /// Measuring from the end keeps the small values there accurate.
    fn window(
        stream: &Stream,
        len: usize,
        shape: impl FnOnce(Expr<f64>) -> Expr<f64>,
    ) -> Result<Self> {
        if len <= 1 {
            return Self::ones(stream, [len]);
        }
        let last = (len - 1) as f64;
        let index = Expr::index(stream, [len], 0).cast::<f64>();
        shape((last - &index).minimum(index) * 2.0 / last).cast().eval()
    }

    /// The Hann window, a raised cosine.
    #[doc(alias = "hann")]
    pub fn hanning(stream: &Stream, len: usize) -> Result<Self> {
        Self::window(stream, len, raised_cosine)
    }

    /// The Hamming window.
    pub fn hamming(stream: &Stream, len: usize) -> Result<Self> {
        Self::window(stream, len, |x| raised_cosine(x) * 0.92 + 0.08)
    }

    /// The Blackman window.
    pub fn blackman(stream: &Stream, len: usize) -> Result<Self> {
        Self::window(stream, len, |x| {
            let hann = raised_cosine(x);
            (&hann * 0.64 + 0.36) * hann
        })
    }

    /// The Bartlett window, a triangle.
    pub fn bartlett(stream: &Stream, len: usize) -> Result<Self> {
        Self::window(stream, len, |x| x)
    }

    /// The Kaiser window, which narrows as `beta` grows.
    pub fn kaiser(stream: &Stream, len: usize, beta: f64) -> Result<Self> {
        let beta = beta.abs();
        Self::window(stream, len, |x| {
            // `i0(beta * root) / i0(beta)`, with the exponentials factored out, since they may
            // overflow.
            let root = ((2.0 - &x) * &x).sqrt();
            let decay = ((1.0 - x).square() / (&root + 1.0) * -beta).exp();
            i0e(root * beta) / i0e(beta) * decay
        })
    }
}

/// `(1 - cos(πx)) / 2`, without cancellation near 0.
fn raised_cosine(x: Expr<f64>) -> Expr<f64> {
    let near_end = (&x * 0.5).call::<f64>("sinpi").square();
    where_(x.clone().less(0.3), near_end, (1.0 - x.call::<f64>("cospi")) * 0.5)
}
