//! This crate's own Fourier transform, which runs inside a block of threads.

pub(super) mod rows;
pub(super) mod short;

use std::f64::consts::TAU;
use std::sync::OnceLock;

use cuda_safe::{Graph, Launch, Result, Span, Stream};

use crate::error::ensure;
use crate::kernel::{Header, header};
use crate::{Array, Complex, Precision};

/// The points that each thread holds.
const POINTS: usize = 16;

/// A Fourier transform for use inside your own kernel, so that the work before and after it needs
/// no extra pass over memory. Its length is a power of two from [`SHORTEST`](Self::SHORTEST) to
/// [`LONGEST`](Self::LONGEST).
///
/// Make [`HEADER`](Self::HEADER) a dependency of your header, and include
/// `"cuda_array/block_fft.cuh"`. Each thread of the kernel makes a
/// `block_fft::Transform<R, N> fft(roots)` from the pointer of [`roots`](Self::roots). It sets each
/// of its 16 points `fft.at[j]` to element `fft.index(j)` of signal `fft.number()`, and calls
/// `fft.forward()`. `fft.at` then holds the bins at the same indices. No thread may return before
/// that call.
#[derive(Clone, Copy, Debug)]
pub struct BlockFft<P> {
    len: usize,
    precision: std::marker::PhantomData<P>,
}

static BLOCK_FFT: Header = header!("block_fft.cuh");

impl<P: Precision> BlockFft<P> {
    /// The C++ side, which is the same for both precisions.
    pub const HEADER: &'static Header = &BLOCK_FFT;
    /// The least number of complex points.
    pub const SHORTEST: usize = 2 * POINTS;
    /// The greatest number of complex points: 4,096 in single precision, and 2,048 in double.
    pub const LONGEST: usize = Self::THREADS * POINTS;
    const THREADS: usize = 1024 / size_of::<P>();

    /// The transform of `len` complex points, or of twice as many real ones. `None` if that length
    /// is not supported.
    pub fn new(len: usize) -> Option<Self> {
        let fits = len.is_power_of_two() && (Self::SHORTEST..=Self::LONGEST).contains(&len);
        fits.then_some(Self { len, precision: std::marker::PhantomData })
    }

    /// The template argument `N`.
    pub fn points(self) -> usize {
        self.len
    }

    /// The launch configuration for `count` transforms. The last block may have transforms whose
    /// `number()` is `count` or more.
    ///
    /// # Errors
    /// If the transforms need more blocks than a grid holds.
    pub fn launch(self, count: usize) -> Result<Launch> {
        let blocks = count.div_ceil(Self::LONGEST / self.len);
        ensure!(blocks <= i32::MAX as usize, "{count} transforms are more than one launch takes");
        Ok(Launch::new(blocks, Self::THREADS))
    }

    /// The roots of unity that the kernel needs, which are uploaded once for each context.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn roots(self, stream: &Stream) -> Result<Array<Complex<P>>> {
        /// Indexed by the base-2 logarithm of the length.
        struct Tables<P>([OnceLock<Span<Complex<P>>>; 13]);
        let tables = stream.context().local(|| Ok(Tables::<P>(Default::default())))?;
        let table = &tables.0[self.len.ilog2() as usize];
        let span = match table.get() {
            Some(span) => span,
            None => {
                let made = Graph::outside_capture(|| stream.upload(&self.roots_on_host()))?;
                table.get_or_init(|| made.into_span())
            }
        };
        Ok(Array::from_span(stream, span.clone(), [span.len()])?.read_only())
    }

    /// A pass that joins `radix` transforms of `done` points finds the root for point `k` of
    /// transform `r` at `r * done + k`. The second half is that of a further pass of radix 2, for
    /// real signals.
    fn roots_on_host(self) -> Vec<Complex<P>> {
        let root = |place: usize| {
            let done =
                if place < self.len { 1 << (place.max(1).ilog2() / 4 * 4) } else { self.len };
            let joined = if place < self.len { self.len.min(done * POINTS) } else { 2 * self.len };
            let root = root_of_unity(place / done * (place % done), joined);
            Complex::new(P::nearest(root.re), P::nearest(root.im))
        };
        (0..2 * self.len).map(root).collect()
    }
}

/// `exp(-2πi k/n)`. Whole quarter turns are applied separately, so that they are exact and the
/// remaining angle is small.
fn root_of_unity(k: usize, n: usize) -> Complex<f64> {
    let turns = k as f64 / n as f64;
    let quarters = (4.0 * turns).round();
    Complex::cis(-TAU * (turns - quarters / 4.0)) * Complex::new(0.0, -1.0).powu(quarters as u32)
}
