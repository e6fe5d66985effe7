//! The symmetry of a real signal's spectrum: bin `-k` is the conjugate of bin `k`.

use super::raw::Key;
use super::shape::{Kind, Side};
use super::{Shape, Signal};
use crate::error::ensure;
use crate::{Address, Launch, Reaches, Result, Span, Stream, vendor};

const SOURCE: &str = include_str!("kernels.cu");

/// Removes from a half spectrum the parts that no real signal's spectrum can have. In one dimension
/// these are the imaginary parts of bin 0 and, for an even length, of the last bin.
///
/// `spectrum` is laid out as the input of an inverse transform of `shape`. Only those two bins of
/// each row are changed. Afterwards, [`inverse_overwriting`](super::Plan::inverse_overwriting)
/// gives NumPy's result.
///
/// # Errors
/// If the span is too short, or the steps do not fit the lengths.
pub fn make_hermitian<C>(gpu: &Stream, shape: &Shape, spectrum: &Span<C>) -> Result<()>
where
    C: Signal<Spectrum = C>,
{
    let key = Key { shape: *shape, kind: Kind::ToReal, complex_size: size_of::<C>() };
    let side = shape.resolve(key.kind)?.input;
    side.check_fits("spectrum", spectrum.len())?;
    symmetrise(gpu, &key, &side, &spectrum.bytes())
}

/// The caller has checked that `spectrum` holds the extent of `side`, and that the elements of
/// `side` do not overlap.
pub(super) fn symmetrise(gpu: &Stream, key: &Key, side: &Side, spectrum: &Span<u8>) -> Result<()> {
    let name = if key.complex_size == 8 { "symmetrise<float>" } else { "symmetrise<double>" };
    let (kernel, lens) = (vendor::kernel(gpu, SOURCE, name)?, signal_lens(&key.shape, side));
    let steps = side.axes.map(|(_, step)| step);
    let arguments = (Address(spectrum.as_raw()), steps, lens, Reaches(spectrum.write()));
    let rows: usize = lens[..3].iter().product();
    // SAFETY: the kernel keeps to the elements of `side`, and one thread has each mirrored pair.
    unsafe { gpu.launch(&kernel, Launch::over(2 * rows), arguments) }
}

/// Writes every bin of a real signal's spectrum, in row-major order, from the half that a forward
/// transform of `shape` gave.
///
/// # Errors
/// If a span is too short, the two overlap, or the steps do not fit the lengths.
#[doc(alias = "add_redundants")]
pub fn full_spectrum<C>(gpu: &Stream, shape: &Shape, half: &Span<C>, full: &Span<C>) -> Result<()>
where
    C: Signal<Spectrum = C>,
{
    let side = shape.resolve(Kind::FromReal)?.output;
    let lens = signal_lens(shape, &side);
    let bins = Shape::new(shape.lens())?.batch(lens[0]).resolve(Kind::Complex)?.output;
    side.check_fits("half spectrum", half.len())?;
    bins.check_fits("full spectrum", full.len())?;
    ensure!(!half.overlaps(full), InvalidArgument, "{half:?} and {full:?} overlap");
    let name = if size_of::<C>() == 8 { "mirror<float>" } else { "mirror<double>" };
    let kernel = vendor::kernel(gpu, SOURCE, name)?;
    let arguments = (half, side.axes.map(|(_, step)| step), lens, full.write());
    // SAFETY: the kernel reads elements of `side`, and writes one bin for each thread.
    unsafe { gpu.launch(&kernel, Launch::over(bins.extent), arguments) }
}

/// The batch, and then three axes.
fn signal_lens(shape: &Shape, side: &Side) -> [usize; 4] {
    let [a, b, n] = shape.three_lens();
    [side.axes[0].0, a, b, n]
}
