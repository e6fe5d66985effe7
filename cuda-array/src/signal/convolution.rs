//! The convolution of two arrays, directly or through their spectra.

use cuda_safe::Result;

use super::circular::{Cuts, filter_segments};
use super::layout::{from_rows, to_rows, with_len};
use crate::extend::{self, BlockFft, ensure, invalid, named, on_stream};
use crate::fft::{self, Over, Signal};
use crate::ndimage::{self, Filter, Mode};
use crate::{Array, Axes, Element, Expr, Index, Operand, Overlap, Pad};

/// [`Method::Auto`] is direct if the smaller array has at most `FEW_TAPS` elements, or there are at
/// most `FEW_PRODUCTS` products.
const FEW_TAPS: usize = 64;
const FEW_PRODUCTS: usize = 1 << 24;
/// Lines shorter than this would leave most of a segment empty.
const SHORT_LINE: usize = 64;

/// How [`convolve`] and [`correlate`] compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// Directly if either array has at most 64 elements or there are at most 2²⁴ products, and else
    /// by transforms.
    #[default]
    Auto,
    /// As sums of products. A NaN spoils only the outputs that depend on it.
    Direct,
    /// As [`fftconvolve`].
    Fft,
}

/// The part of the full convolution that is wanted along one axis.
#[derive(Clone, Copy, Debug)]
struct Part {
    axis: usize,
    start: usize,
    len: usize,
}

/// Two non-empty arrays on one stream, with the same number of axes.
struct Pair<T: Element> {
    a: Array<T>,
    b: Array<T>,
    parts: Vec<Part>,
}

impl<T: Signal> Pair<T> {
    fn new(a: impl Operand<T>, b: impl Operand<T>, overlap: Overlap, axes: Axes) -> Result<Self> {
        let a = Expr::of(a).into_array()?;
        let b = on_stream(a.stream(), b).into_array()?.on(a.stream())?;
        let (own, other) = (a.shape(), b.shape());
        ensure!(
            own.len() == other.len(),
            "shapes {own:?} and {other:?} differ in their number of axes"
        );
        ensure!(
            !a.is_empty() && !b.is_empty(),
            "shapes {own:?} and {other:?} do not both have elements"
        );
        let axes = extend::axes(axes, own.len())?;
        for axis in (0..own.len()).filter(|axis| !axes.contains(axis)) {
            ensure!(
                own[axis] == other[axis] || own[axis].min(other[axis]) == 1,
                "shapes {own:?} and {other:?} do not broadcast along axis {axis}"
            );
        }
        let covers = |big: &[usize], small: &[usize]| {
            axes.iter().all(|&i| big[i] >= small[i] || big[i] == 1)
        };
        ensure!(
            overlap != Overlap::Valid || covers(own, other) || covers(other, own),
            "neither of the shapes {own:?} and {other:?} lies within the other"
        );
        let part = |&axis: &usize| {
            let (own, other) = (own[axis], other[axis]);
            let (start, len) = match overlap {
                Overlap::Same => ((other - 1) / 2, own),
                Overlap::Valid => (own.min(other) - 1, own.abs_diff(other) + 1),
                _ => (0, own + other - 1),
            };
            Part { axis, start, len }
        };
        Ok(Self { parts: axes.iter().map(part).collect(), a, b })
    }

    /// A pair to convolve along all axes. Here an axis of size 1 does not broadcast, so for `Valid`
    /// it too must lie within the other array.
    fn whole(a: impl Operand<T>, b: impl Operand<T>, overlap: Overlap) -> Result<Self> {
        let pair = Self::new(a, b, overlap, (..).into())?;
        let (own, other) = (pair.a.shape(), pair.b.shape());
        let covers = |big: &[usize], small: &[usize]| big.iter().zip(small).all(|(a, b)| a >= b);
        ensure!(
            overlap != Overlap::Valid || covers(own, other) || covers(other, own),
            "neither of the shapes {own:?} and {other:?} lies within the other"
        );
        Ok(pair)
    }

    fn by(self, method: Method) -> Result<Array<T>> {
        let (own, other) = (self.a.len(), self.b.len());
        let is_small = own.min(other) <= FEW_TAPS || own.saturating_mul(other) <= FEW_PRODUCTS;
        match method {
            Method::Direct => self.directly(),
            Method::Auto if is_small => self.directly(),
            _ => self.by_transforms(),
        }
    }

    /// For a convolution along all axes.
    fn directly(self) -> Result<Array<T>> {
        let Self { a, b, mut parts } = self;
        let (image, weights) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        match parts[..] {
            [] => return (image * weights).eval(),
            [Part { start, len, .. }]
                if start + 1 == weights.len() && start + len == image.len() =>
            {
                return image.convolve(weights, Overlap::Valid);
            }
            [_] => return cropped(&image.convolve(weights, Overlap::Full)?, &parts),
            _ => {}
        }
        // Use the filter's origin to shift its outputs towards the wanted part, and pad the image
        // to make room for the rest of that part.
        let (mut origins, mut widths) = (Vec::new(), Vec::new());
        for Part { axis, start, len } in &mut parts {
            let taps = weights.shape()[*axis];
            let shift = (*start).min(taps - 1);
            *start -= shift;
            origins.push(shift as isize - (taps / 2) as isize);
            widths.push((0, (*start + *len).saturating_sub(image.shape()[*axis])));
        }
        let is_padded = widths.iter().any(|width| width.1 > 0);
        let image =
            if is_padded { image.pad(widths, Pad::Constant(T::nearest(0.0)))? } else { image };
        cropped(
            &ndimage::convolve(image, weights, Filter::from(Mode::Constant).origin(origins))?,
            &parts,
        )
    }

    fn by_transforms(self) -> Result<Array<T>> {
        let Self { a, b, parts } = self;
        // Along an axis where either has one element, the convolution is a product that broadcasts.
        let (products, mut parts): (Vec<Part>, Vec<Part>) =
            parts.iter().partition(|part| a.shape()[part.axis].min(b.shape()[part.axis]) == 1);
        parts.sort_by_key(|part| part.axis);
        let result = match parts[..] {
            [] => (a * b).eval()?,
            [part] => {
                match segment_transform::<T>([&a, &b].map(|x| x.shape()[part.axis]), part.len) {
                    Some(fft) => overlap_save(fft, a, b, part)?,
                    None => whole_spectra(a, b, &parts)?,
                }
            }
            _ => whole_spectra(a, b, &parts)?,
        };
        if products.is_empty() { Ok(result) } else { cropped(&result, &products) }
    }
}

fn cropped<T: Element>(full: &Array<T>, parts: &[Part]) -> Result<Array<T>> {
    let mut slices = vec![Index::from(..); full.ndim()];
    parts.iter().for_each(|part| slices[part.axis] = (part.start..part.start + part.len).into());
    full.slice(slices)?.to_contiguous()
}

/// The transform for segments of the longer line. It is the shortest of three lengths that wastes
/// little on the segments' overlap.
fn segment_transform<T: Signal>(
    [own, other]: [usize; 2],
    outputs: usize,
) -> Option<BlockFft<T::Real>> {
    let taps = own.min(other);
    let (longest, whole) = (BlockFft::<T::Real>::LONGEST, outputs + taps - 1);
    let len = [256, 1024]
        .into_iter()
        .find(|&len| len >= whole.min(taps.saturating_mul(8)))
        .unwrap_or(longest);
    BlockFft::new(len)
        .filter(|_| own.max(other) >= SHORT_LINE && (taps <= len / 2 + 1 || whole <= len))
}

fn overlap_save<T: Signal>(
    fft: BlockFft<T::Real>,
    a: Array<T>,
    b: Array<T>,
    part: Part,
) -> Result<Array<T>> {
    let axis = part.axis;
    let (signal, taps) = if a.shape()[axis] >= b.shape()[axis] { (a, b) } else { (b, a) };
    let batch = extend::broadcast_shapes(
        &with_len(signal.shape(), axis, 1),
        &with_len(taps.shape(), axis, 1),
    )?;
    let for_each_line = |x: &Array<T>| x.broadcast_to(with_len(&batch, axis, x.shape()[axis]));
    let dropped = taps.shape()[axis] - 1;
    let taps = if taps.len() == dropped + 1 { taps } else { for_each_line(&taps)? };
    let taps = to_rows(&taps, axis)?.cast::<T::Spectrum>().eval()?;
    let gains = to_rows(&fft::fftn(taps, Over::axes(1).lens([fft.points()]))?, 1)?;
    let cuts = Cuts { start: part.start as isize - dropped as isize, dropped, outputs: part.len };
    from_rows(
        &filter_segments(fft, &to_rows(&for_each_line(&signal)?, axis)?, &gains, cuts)?,
        &batch,
        axis,
    )
}

fn whole_spectra<T: Signal>(a: Array<T>, b: Array<T>, parts: &[Part]) -> Result<Array<T>> {
    // The transform need only be so long that the outputs that wrap round land outside the wanted
    // part.
    let circular_len = |part: &Part| {
        let full = a.shape()[part.axis] + b.shape()[part.axis] - 1;
        let least = (part.start + part.len).max(full - part.start);
        let power = least
            .checked_next_power_of_two()
            .ok_or_else(|| invalid!("{least} samples are too many"))?;
        // A power of two is fast enough to make up for being a little longer.
        if power - least <= least / 8 { Ok(power) } else { fft::next_fast_len(least) }
    };
    let lens = parts.iter().map(circular_len).collect::<Result<Vec<_>>>()?;
    let over = Over::axes(&Vec::from_iter(parts.iter().map(|part| part.axis))[..]).lens(lens);
    let spectrum = |x: Array<T>| -> Result<Array<T::Spectrum>> {
        match T::DTYPE.is_complex() {
            true => fft::fftn(x, over.clone()),
            false => fft::rfftn(x.view_as::<T::Real>()?, over.clone())?.view_as(),
        }
    };
    // The inverse transform evaluates the product, and frees its factors.
    let product = spectrum(a)? * spectrum(b)?;
    let circular = match T::DTYPE.is_complex() {
        true => fft::ifftn(product, over)?.view_as()?,
        false => fft::irfftn(product, over)?.view_as()?,
    };
    cropped(&circular, parts)
}

/// The convolution of two arrays with the same number of axes. [`Overlap::Same`] gives the shape of
/// `a`.
///
/// ```
/// use cuda_array::signal::{Method, convolve};
/// # use cuda_array::{Array, Overlap};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f32, 2.0, 3.0])?;
/// assert_eq!(convolve(&x, &x, Overlap::Same, Method::Auto)?.to_vec()?, [4.0, 10.0, 12.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
pub fn convolve<T: Signal>(
    a: impl Operand<T>,
    b: impl Operand<T>,
    overlap: Overlap,
    method: Method,
) -> Result<Array<T>> {
    named("convolve", || Pair::whole(a, b, overlap)?.by(method))
}

/// The cross-correlation: [`convolve`] with `b` reversed and conjugated.
pub fn correlate<T: Signal>(
    a: impl Operand<T>,
    b: impl Operand<T>,
    overlap: Overlap,
    method: Method,
) -> Result<Array<T>> {
    named("correlate", || {
        let b = if T::DTYPE.is_complex() { Expr::of(b).conj() } else { Expr::of(b) };
        Pair::whole(a, b.flip(..), overlap)?.by(method)
    })
}

/// The direct convolution of two matrices, with `boundary` past the edges of `a`. SciPy's `"fill"`,
/// `"wrap"` and `"symm"` are [`Pad::Constant`], [`Pad::Wrap`] and [`Pad::Symmetric`].
pub fn convolve2d<T: Signal>(
    a: impl Operand<T>,
    b: impl Operand<T>,
    overlap: Overlap,
    boundary: Pad<T>,
) -> Result<Array<T>> {
    named("convolve2d", || {
        let mut pair = Pair::whole(a, b, overlap)?;
        ensure!(pair.a.ndim() == 2, "shape {:?} is not that of a matrix", pair.a.shape());
        if overlap != Overlap::Valid && boundary != Pad::Constant(T::nearest(0.0)) {
            let reach = [0, 1].map(|axis| pair.b.shape()[axis] - 1);
            pair.a = pair.a.pad(reach.map(|reach| (reach, reach)), boundary)?;
            pair.parts.iter_mut().for_each(|part| part.start += reach[part.axis]);
        }
        pair.directly()
    })
}

/// The convolution along `axes`, through transforms. The other axes broadcast.
///
/// Along a single axis, if one array has up to half of [`BlockFft::LONGEST`] elements, it filters
/// the other in segments (overlap-save), in one pass over memory. Rounding errors are relative to
/// the largest outputs nearby, and a NaN also spoils outputs that do not depend on it.
pub fn fftconvolve<T: Signal>(
    a: impl Operand<T>,
    b: impl Operand<T>,
    overlap: Overlap,
    axes: impl Into<Axes>,
) -> Result<Array<T>> {
    named("fftconvolve", || Pair::new(a, b, overlap, axes.into())?.by_transforms())
}

/// The same as [`fftconvolve`], which already works in segments where it can.
pub fn oaconvolve<T: Signal>(
    a: impl Operand<T>,
    b: impl Operand<T>,
    overlap: Overlap,
    axes: impl Into<Axes>,
) -> Result<Array<T>> {
    named("oaconvolve", || Pair::new(a, b, overlap, axes.into())?.by_transforms())
}
