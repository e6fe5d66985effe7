//! The Fourier transforms.

use cuda_safe::Result;

use super::over::staged;
use super::pass::{self, Direction, take_group};
use super::{Over, Signal};
use crate::error::invalid;
use crate::expr::materialize;
use crate::layout::Shape;
use crate::{Array, Element, Expr, Float, Operand};

/// Defines a transform over any axes, and its short forms.
macro_rules! transforms {
    ($(
        $(#[$doc:meta])* $one:ident $two:ident $any:ident
        <T: Signal $(+ $class:ident)?>($x:ident, $over:ident) -> $result:ty $body:block
    )+) => {$(
        $(#[$doc])*
        ///
        /// # Errors
        /// As [the module](super) says.
        pub fn $any<T: Signal $(+ $class)?>(
            x: impl Operand<T>,
            over: impl Into<Over>,
        ) -> Result<Array<$result>> {
            let transform = |$x: Expr<T>, $over: &Over| -> Result<_> { $body };
            transform(Expr::of(x), &over.into()).map_err(|error| error.during(stringify!($one)))
        }

        #[doc = concat!("[`", stringify!($any), "`] over the last axis.")]
        pub fn $one<T: Signal $(+ $class)?>(x: impl Operand<T>) -> Result<Array<$result>> {
            $any(x, -1)
        }

        #[doc = concat!("[`", stringify!($any), "`] over the last two axes.")]
        pub fn $two<T: Signal $(+ $class)?>(x: impl Operand<T>) -> Result<Array<$result>> {
            $any(x, [-2, -1])
        }
    )+};
}

transforms! {
    /// The discrete Fourier transform, with the factor `exp(-2πi jk/n)`.
    fft fft2 fftn<T: Signal>(x, over) -> T::Spectrum { complex(&x, over, Direction::Forward) }

    /// The inverse of [`fftn`].
    ifft ifft2 ifftn<T: Signal>(x, over) -> T::Spectrum { complex(&x, over, Direction::Inverse) }

    /// [`fftn`] of a real signal: only the first `n / 2 + 1` bins along the axis that is named last.
    rfft rfft2 rfftn<T: Signal + Float>(x, over) -> T::Spectrum { from_real(&x, over, false) }

    /// The inverse of [`rfftn`]. Without [`Over::lens`], `m` bins make `2 (m - 1)` points. What no real
    /// signal's spectrum can hold, such as the imaginary part of bin 0, is ignored.
    irfft irfft2 irfftn<T: Signal>(x, over) -> T::Real { to_real(&x, over, true) }

    /// The real spectrum of a Hermitian signal, from its first half. Lengths are as for [`irfftn`].
    hfft hfft2 hfftn<T: Signal>(x, over) -> T::Real { to_real(&x.conj(), over, false) }

    /// The inverse of [`hfftn`].
    ihfft ihfft2 ihfftn<T: Signal + Float>(x, over) -> T::Spectrum {
        let half = from_real(&x, over, true)?;
        half.assign(half.conj()).map(|()| half)
    }
}

fn scale(over: &Over, axes: &[usize], signal: &[usize], is_inverse: bool) -> f64 {
    over.norm.scale(axes.iter().map(|&axis| signal[axis] as f64).product(), is_inverse)
}

/// The operand's own memory, if cuFFT can read that as it is.
fn as_it_lies<T: Element>(x: &Expr<T>, shape: &[usize], scale: f64) -> Result<Option<Array<T>>> {
    let is_array = x.term.parts()?.0.as_input().is_some();
    if !is_array || scale != 1.0 || x.shape()? != shape {
        return Ok(None);
    }
    Ok(Some(materialize(x)?).filter(Array::is_contiguous))
}

/// Transforms `data` along `axes` where it lies.
fn in_place<C: Element>(data: &Array<C>, mut axes: Vec<usize>, direction: Direction) -> Result<()> {
    while let Some(&last) = axes.iter().max() {
        pass::run(data, data, take_group(&mut axes, last), direction)?;
    }
    Ok(())
}

fn complex<T: Signal>(
    x: &Expr<T>,
    over: &Over,
    direction: Direction,
) -> Result<Array<T::Spectrum>> {
    let (axes, shape) = over.resolve(x.shape()?, false)?;
    let scale = scale(over, &axes, &shape, direction == Direction::Inverse);
    // A transform of one point changes nothing.
    let mut axes = Vec::from_iter(axes.into_iter().filter(|&axis| shape[axis] > 1));
    let source = if T::DTYPE.is_complex() { as_it_lies(x, &shape, scale)? } else { None };
    let result = match source.zip(axes.iter().max().copied()) {
        Some((source, last)) => {
            // SAFETY: the transform writes every element.
            let result = unsafe { Array::uninit(source.stream(), &shape) }?;
            pass::run(&source, &result, take_group(&mut axes, last), direction)?;
            result
        }
        None => staged(x, &shape, scale)?,
    };
    in_place(&result, axes, direction).map(|()| result)
}

/// A real transform's axes and shapes.
struct Halved {
    /// Those that are transformed together with the halved one, which is their last.
    group: std::ops::Range<usize>,
    others: Vec<usize>,
    signal: Shape,
    half: Shape,
    scale: f64,
}

impl Halved {
    fn new(shape: &[usize], is_half: bool, over: &Over, is_inverse: bool) -> Result<Self> {
        let (axes, signal) = over.resolve(shape, is_half)?;
        let last = *axes.last().ok_or_else(|| invalid!("a real transform needs an axis"))?;
        let (scale, mut half) = (scale(over, &axes, &signal, is_inverse), signal.clone());
        half[last] = signal[last] / 2 + 1;
        let mut others = Vec::from_iter(axes.into_iter().filter(|&axis| signal[axis] > 1));
        Ok(Self { group: take_group(&mut others, last), others, signal, half, scale })
    }
}

pub(super) fn from_real<T: Signal>(
    x: &Expr<T>,
    over: &Over,
    is_inverse: bool,
) -> Result<Array<T::Spectrum>> {
    let Halved { group, others, signal, half, scale } =
        Halved::new(x.shape()?, false, over, is_inverse)?;
    let source = as_it_lies(x, &signal, scale)?.map_or_else(|| staged(x, &signal, scale), Ok)?;
    // SAFETY: the transform writes every element.
    let result = unsafe { Array::uninit(source.stream(), half) }?;
    pass::run(&source, &result, group, Direction::Forward)?;
    in_place(&result, others, Direction::Forward).map(|()| result)
}

pub(super) fn to_real<T: Signal>(
    x: &Expr<T>,
    over: &Over,
    is_inverse: bool,
) -> Result<Array<T::Real>> {
    let Halved { group, others, signal, half, scale } =
        Halved::new(x.shape()?, true, over, is_inverse)?;
    // cuFFT overwrites this, so it is always a copy.
    let source = staged::<T, T::Spectrum>(x, &half, scale)?;
    in_place(&source, others, Direction::Inverse)?;
    // SAFETY: the transform writes every element.
    let result = unsafe { Array::uninit(source.stream(), signal) }?;
    pass::run(&source, &result, group, Direction::Inverse).map(|()| result)
}
