//! Estimates of a signal's power at each frequency.

use cuda_safe::Result;

use super::layout::{from_rows, to_rows, with_len};
use super::segments::{Defaults, Segments};
use super::{Average, Scaling, Spectral, Trend, Window};
use crate::extend::{broadcast_shapes, ensure, named, on_stream};
use crate::fft::Signal;
use crate::{Array, Element, Expr, Operand, Pad, complex};

const WELCH: Defaults = Defaults {
    window: Window::Hann,
    overlap_divisor: 2,
    trend: Some(Trend::Constant),
    scaling: Scaling::Density,
};

/// A value for each frequency.
#[derive(Debug)]
#[non_exhaustive]
pub struct Spectrum<T: Element> {
    /// The bins' frequencies, in the unit of the sampling rate. They are computed only if they are
    /// used.
    pub frequencies: Expr<f64>,
    /// The values have the signal's shape, with the bins in place of the samples.
    pub values: Array<T>,
}

impl<T: Element> Spectrum<T> {
    fn new(segments: &Segments, rows: &Array<T>, shape: &[usize], axis: usize) -> Result<Self> {
        Ok(Self {
            frequencies: segments.frequencies(rows.stream()),
            values: from_rows(rows, shape, axis)?,
        })
    }
}

/// The expected median of `count` exponentially distributed powers with a mean of 1.
fn median_bias(count: usize) -> f64 {
    (1..=(count - 1) / 2)
        .map(|k| 2.0 * k as f64)
        .fold(1.0, |bias, even| bias - 1.0 / (even * (even + 1.0)))
}

fn power<T: Signal>(
    x: &Array<T>,
    options: &Spectral,
    defaults: Defaults,
) -> Result<Spectrum<T::Real>> {
    let axis = options.axis_among(x.ndim())?;
    let (segments, rows) = (options.segments::<T>(defaults, x.shape()[axis])?, to_rows(x, axis)?);
    let values = match options.average {
        Average::Mean => segments.mean_power(&rows)?,
        Average::Median => {
            let powers = segments.powers(&rows)?;
            (powers.median(1)? / median_bias(powers.shape()[1])).eval()?
        }
    };
    Spectrum::new(&segments, &values, x.shape(), axis)
}

/// Welch's estimate of the power spectrum: the average over windowed segments. The [module](super)
/// has an example.
pub fn welch<T: Signal>(x: impl Operand<T>, options: Spectral) -> Result<Spectrum<T::Real>> {
    named("welch", || power(&Expr::of(x).into_array()?, &options, WELCH))
}

/// The power spectrum of the whole signal as one segment, which is cut or padded to `nfft`.
pub fn periodogram<T: Signal>(x: impl Operand<T>, options: Spectral) -> Result<Spectrum<T::Real>> {
    named("periodogram", || {
        ensure!(
            options.nperseg.is_none() && options.noverlap.is_none(),
            "nperseg or noverlap is set, but the signal is one segment"
        );
        ensure!(options.nfft != Some(0), "nfft is 0");
        let x = Expr::of(x).into_array()?;
        let axis = options.axis_among(x.ndim())?;
        let len = x.shape()[axis].min(options.nfft.unwrap_or(usize::MAX));
        power(
            &x.slice_axis(axis, ..len)?,
            &options.nperseg(len),
            Defaults { window: Window::Boxcar, ..WELCH },
        )
    })
}

/// The cross spectrum: as [`welch`], with the conjugate of `x`'s spectrum times `y`'s in place of a
/// power.
///
/// `x` and `y` must have the same number of axes. The shorter signal is padded with zeros, and the
/// other axes broadcast.
pub fn csd<T: Signal>(
    x: impl Operand<T>,
    y: impl Operand<T>,
    options: Spectral,
) -> Result<Spectrum<T::Spectrum>> {
    named("csd", || {
        let x = Expr::of(x).into_array()?;
        let (stream, axis) = (x.stream(), options.axis_among(x.ndim())?);
        let y = on_stream(stream, y).into_array()?.on(stream)?;
        ensure!(
            x.ndim() == y.ndim(),
            "shapes {:?} and {:?} differ in their number of axes",
            x.shape(),
            y.shape()
        );
        let len = x.shape()[axis].max(y.shape()[axis]);
        let shape =
            broadcast_shapes(&with_len(x.shape(), axis, len), &with_len(y.shape(), axis, len))?;
        let segments = options.segments::<T>(WELCH, len)?;
        let count = segments.count(len);
        let divisor =
            if options.average == Average::Mean { count as f64 } else { median_bias(count) };
        let spectra = |x: &Array<T>| {
            let mut widths = vec![(0, 0); x.ndim()];
            widths[axis].1 = len - x.shape()[axis];
            let x = if widths[axis].1 > 0 {
                x.pad(widths, Pad::Constant(T::nearest(0.0)))?
            } else {
                x.view()
            };
            segments.spectra(&to_rows(&x.broadcast_to(&shape)?, axis)?, divisor.sqrt().recip())
        };
        let products = spectra(&x)?.conj() * spectra(&y)?;
        let average = match options.average {
            Average::Mean => products.sum(1),
            Average::Median => {
                complex(products.clone().real().median(1)?, products.imag().median(1)?).cast()
            }
        };
        Spectrum::new(
            &segments,
            &(average * segments.multiplicity::<T::Spectrum>(stream)).eval()?,
            &shape,
            axis,
        )
    })
}
