//! Filtering by a product of spectra, which `circular.cu` does in one pass.

#![allow(unsafe_code)]

use cuda_safe::Result;

use super::layout::{check_has_samples, from_rows, to_rows, with_axis};
use crate::extend::{BlockFft, Header, cpp_name, ensure, header, named, on_stream};
use crate::fft::{self, Signal};
use crate::{Array, Complex, Element, Expr, Int, Operand, Precision, where_};

static CIRCULAR: Header = header!("circular.cu" in "kernels"; *BlockFft::<f32>::HEADER);

/// How rows are cut into segments.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cuts {
    /// Where the first segment starts. A row is taken to be 0 past its ends.
    pub(super) start: isize,
    /// How many of each segment's first outputs are dropped, which is also how far neighbours
    /// overlap.
    pub(super) dropped: usize,
    /// The length of a row of the result.
    pub(super) outputs: usize,
}

/// Multiplies the spectrum of each segment by `gains`, which have one row, or one for each of
/// `rows`. Both must come from [`to_rows`]. The result type `U` may be real only if the rows and
/// the filter are real.
pub(super) fn filter_segments<T: Signal, U: Element<Real = T::Real>>(
    fft: BlockFft<T::Real>,
    rows: &Array<T>,
    gains: &Array<T::Spectrum>,
    Cuts { start, dropped, outputs }: Cuts,
) -> Result<Array<U>> {
    let (stream, count, len) = (rows.stream(), rows.shape()[0], rows.shape()[1]);
    assert!(gains.shape()[1] == fft.points() && [1, count].contains(&gains.shape()[0]));
    // SAFETY: the segments cover every output.
    let result = unsafe { Array::<U>::uninit(stream, [count, outputs]) }?;
    if result.is_empty() {
        return Ok(result);
    }
    let (kind, segments_each) = match (T::DTYPE.is_complex(), U::DTYPE.is_complex()) {
        (true, true) => ("signal::COMPLEX", 1),
        (false, true) => ("signal::REAL_TO_COMPLEX", 1),
        (false, false) => ("signal::REAL_PAIRS", 2),
        (true, false) => unreachable!("a complex signal has a complex result"),
    };
    let kernel = CIRCULAR
        .instance("signal::filter_segments", &[&cpp_name(T::Real::DTYPE), &fft.points(), &kind]);
    let (kernel, roots) = (kernel.load(stream)?, fft.roots(stream)?);
    let transforms = outputs.div_ceil(segments_each * (fft.points() - dropped));
    let gain_stride = if gains.shape()[0] > 1 { gains.strides()[0] } else { 0 };
    let segments = [
        count as isize,
        rows.strides()[0],
        len as isize,
        gain_stride,
        start,
        dropped as isize,
        transforms as isize,
        outputs as isize,
    ];
    let arguments =
        (rows.pointer(), segments, gains.pointer(), roots.pointer(), result.pointer_mut()?);
    // SAFETY: the kernel checks each index against the ends of its row, and the gains have the
    // transform's length.
    unsafe { stream.launch(&kernel, fft.launch(count * transforms)?, arguments) }?;
    Ok(result)
}

fn with_gains<T: Signal>(
    x: &Array<T>,
    gains: Expr<T::Spectrum>,
    axis: usize,
) -> Result<Array<T::Spectrum>> {
    check_has_samples(x.shape(), axis)?;
    let (len, shape) = (x.shape()[axis], gains.shape()?);
    ensure!(shape == [len], "the gains have the shape {shape:?}, for {len} samples");
    let Some(fft) = BlockFft::new(len) else {
        let spectrum = fft::fftn(x, axis)?;
        spectrum.moveaxis(axis, -1)?.mul_assign(gains)?;
        return fft::ifftn_into(&spectrum, axis, &spectrum).map(|()| spectrum);
    };
    let (gains, whole) =
        (to_rows(&gains.into_array()?, 0)?, Cuts { start: 0, dropped: 0, outputs: len });
    from_rows(&filter_segments(fft, &to_rows(x, axis)?, &gains, whole)?, x.shape(), axis)
}

/// `ifft(fft(x) * gains)` along `axis`, for a vector of gains in the order of [`fft::fftfreq`].
///
/// If [`BlockFft`] supports the length, this makes one pass over memory. The three steps would
/// otherwise take one pass each.
///
/// ```
/// # use cuda_array::{Array, Complex, Expr, signal};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::<f32>::arange(&gpu, 0.0, 64.0, 1.0)?;
/// let only_bin_0 = Expr::index(&gpu, [64], 0).equal(0).cast::<Complex<f32>>();
/// assert_eq!(signal::fft_filter(&x, only_bin_0, -1)?.real().to_vec()?, [31.5; 64]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
pub fn fft_filter<T: Signal>(
    x: impl Operand<T>,
    gains: impl Operand<T::Spectrum>,
    axis: impl Int,
) -> Result<Array<T::Spectrum>> {
    named("fft_filter", || {
        let (x, axis) = with_axis(x, axis)?;
        with_gains(&x, on_stream(x.stream(), gains), axis)
    })
}

/// The analytic signal along `axis`: `x` plus `i` times its Hilbert transform. Its `abs` is the
/// envelope, and its `angle` the phase.
pub fn hilbert<P: Precision>(x: impl Operand<P>, axis: impl Int) -> Result<Array<Complex<P>>> {
    named("hilbert", || {
        let (x, axis) = with_axis(x, axis)?;
        let len = x.shape()[axis];
        let bin = Expr::index(x.stream(), [len], 0);
        // Positive frequencies count twice, and negative ones not at all. The bins at 0 and at the
        // Nyquist frequency count once.
        let gains = where_(bin.clone().equal(0), 1, (len as i64 - bin * 2).sign() + 1);
        with_gains(&x, gains.cast(), axis)
    })
}
