//! The Fourier transforms.

#![allow(unsafe_code)]

use std::ops::Range;

use cuda_safe::{Result, Stream};

use super::block::rows::in_one_pass;
use super::over::staged;
use super::pass::{self, Direction, take_group};
use super::{Over, Signal};
use crate::error::{invalid, named};
use crate::expr::materialize;
use crate::layout::Shape;
use crate::{Array, Element, Expr, Float, Operand};

/// Defines a transform over any axes, its short forms, and the form with a target.
macro_rules! transforms {
    ($(
        $(#[$doc:meta])* $one:ident $two:ident $any:ident $into:ident
        <T: Signal $(+ $class:ident)?>($x:ident, $over:ident, $target:ident) -> $result:ty $body:block
    )+) => {$(
        $(#[$doc])*
        ///
        /// # Errors
        /// As [the module](super) says.
        pub fn $any<T: Signal $(+ $class)?>(
            x: impl Operand<T>,
            over: impl Into<Over>,
        ) -> Result<Array<$result>> {
            let ($x, $over, $target) = (Expr::of(x), &over.into(), None::<&Array<$result>>);
            named(stringify!($one), || $body)
        }

        #[doc = concat!("[`", stringify!($any), "`] into `target`.")]
        ///
        /// # Errors
        /// As [the module](super) says.
        #[doc(alias = "out")]
        pub fn $into<T: Signal $(+ $class)?>(
            x: impl Operand<T>,
            over: impl Into<Over>,
            target: &Array<$result>,
        ) -> Result<()> {
            let ($x, $over, $target) = (Expr::of(x), &over.into(), Some(target));
            named(stringify!($one), || $body).map(drop)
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
    fft fft2 fftn fftn_into<T: Signal>(x, over, target) -> T::Spectrum {
        complex(x.cast(), over, Direction::Forward, target)
    }

    /// The inverse of [`fftn`].
    ifft ifft2 ifftn ifftn_into<T: Signal>(x, over, target) -> T::Spectrum {
        complex(x.cast(), over, Direction::Inverse, target)
    }

    /// [`fftn`] of a real signal: only the first `n / 2 + 1` bins along the axis that is named
    /// last.
    rfft rfft2 rfftn rfftn_into<T: Signal + Float>(x, over, target) -> T::Spectrum {
        from_real(x, over, false, target)
    }

    /// The inverse of [`rfftn`]. Without [`Over::lens`], `m` bins make `2 (m - 1)` points. Values
    /// that a real signal's spectrum cannot have, such as an imaginary part in bin 0, are ignored.
    irfft irfft2 irfftn irfftn_into<T: Signal>(x, over, target) -> T::Real {
        to_real(x, over, true, target)
    }

    /// The real spectrum of a Hermitian signal, from its first half. Lengths are as for [`irfftn`].
    hfft hfft2 hfftn hfftn_into<T: Signal>(x, over, target) -> T::Real {
        to_real(x.conj(), over, false, target)
    }

    /// The inverse of [`hfftn`].
    ihfft ihfft2 ihfftn ihfftn_into<T: Signal + Float>(x, over, target) -> T::Spectrum {
        let half = from_real(x, over, true, None)?;
        check_target(target, half.stream(), half.shape())?;
        let result = target.unwrap_or(&half);
        result.assign(half.conj()).map(|()| result.view())
    }
}

pub(super) fn check_target<T: Element>(
    target: Option<&Array<T>>,
    stream: &Stream,
    shape: &[usize],
) -> Result<()> {
    target.map_or(Ok(()), |target| target.check_takes(stream, shape))
}

/// The target, or else a new array.
///
/// # Safety
/// Each element must be written before it is read.
pub(super) unsafe fn target_or_new<T: Element>(
    target: Option<&Array<T>>,
    stream: &Stream,
    shape: &[usize],
) -> Result<Array<T>> {
    // SAFETY: the caller writes each element before reading it.
    target.map_or_else(|| unsafe { Array::uninit(stream, shape) }, |target| Ok(target.view()))
}

fn scale(over: &Over, axes: &[usize], signal: &[usize], is_inverse: bool) -> f64 {
    over.norm.scale(axes.iter().map(|&axis| signal[axis] as f64).product(), is_inverse)
}

/// The operand's own memory, if the transform along `group` needs no copy in row-major order.
fn as_it_lies<T: Element>(
    x: &Expr<T>,
    (shape, group): (&[usize], &Range<usize>),
    scale: f64,
) -> Result<Option<Array<T>>> {
    let is_array = x.term.parts()?.0.as_input().is_some();
    if !is_array || scale != 1.0 || x.shape()? != shape {
        return Ok(None);
    }
    Ok(Some(materialize(x)?).filter(|x| x.is_contiguous() || pass::moves_axes(x, shape, group)))
}

/// Transforms `data` along `axes` in place. Only the last pass writes to the target, if there is
/// one, so that a failure leaves the target unchanged.
fn remaining_passes<C: Element>(
    data: Array<C>,
    mut axes: Vec<usize>,
    direction: Direction,
    target: Option<&Array<C>>,
) -> Result<Array<C>> {
    while let Some(&last) = axes.iter().max() {
        let group = take_group(&mut axes, last);
        pass::run(&data, target.filter(|_| axes.is_empty()).unwrap_or(&data), group, direction)?;
    }
    Ok(target.map_or(data, Array::view))
}

/// Transforms `source` along `group` into an array of `shape`, and then that array along the
/// `others`.
fn all_passes<I: Element, C: Element>(
    source: &Array<I>,
    shape: &[usize],
    (group, others): (Range<usize>, Vec<usize>),
    direction: Direction,
    target: Option<&Array<C>>,
) -> Result<Array<C>> {
    // SAFETY: the transform writes every element.
    let first =
        unsafe { target_or_new(target.filter(|_| others.is_empty()), source.stream(), shape) }?;
    pass::run(source, &first, group, direction)?;
    remaining_passes(first, others, direction, target)
}

// The next three transforms drop the expression before they write. While the expression lives,
// writing to a target that it reads would force a copy of the old values.

fn complex<C: Signal>(
    x: Expr<C>,
    over: &Over,
    direction: Direction,
    target: Option<&Array<C>>,
) -> Result<Array<C>> {
    let (axes, shape) = over.resolve(x.shape()?, false)?;
    check_target(target, x.stream()?, &shape)?;
    let scale = scale(over, &axes, &shape, direction == Direction::Inverse);
    if target.is_none()
        && let Some(result) = in_one_pass(&x, (&axes, &shape), scale, direction)?
    {
        return Ok(result);
    }
    // A transform of one point changes nothing.
    let axes = Vec::from_iter(axes.into_iter().filter(|&axis| shape[axis] > 1));
    if let Some(&last) = axes.iter().max() {
        let mut others = axes.clone();
        let group = take_group(&mut others, last);
        if let Some(source) = as_it_lies(&x, (&shape, &group), scale)? {
            drop(x);
            return all_passes(&source, &shape, (group, others), direction, target);
        }
    }
    let data = staged(&x, &shape, scale)?;
    drop(x);
    match target {
        Some(target) if axes.is_empty() => target.assign(data).map(|()| target.view()),
        _ => remaining_passes(data, axes, direction, target),
    }
}

/// A real transform's axes and shapes.
struct Halved {
    axes: Shape,
    /// The axes that are transformed together with the halved axis, which is the last of them.
    group: Range<usize>,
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
        let mut others = Vec::from_iter(axes.iter().copied().filter(|&axis| signal[axis] > 1));
        Ok(Self { axes, group: take_group(&mut others, last), others, signal, half, scale })
    }
}

pub(super) fn from_real<T: Signal>(
    x: Expr<T>,
    over: &Over,
    is_inverse: bool,
    target: Option<&Array<T::Spectrum>>,
) -> Result<Array<T::Spectrum>> {
    let Halved { axes, group, others, signal, half, scale } =
        Halved::new(x.shape()?, false, over, is_inverse)?;
    check_target(target, x.stream()?, &half)?;
    if target.is_none()
        && let Some(result) = in_one_pass(&x, (&axes, &signal), scale, Direction::Forward)?
    {
        return Ok(result);
    }
    let source = as_it_lies(&x, (&signal, &group), scale)?;
    let source = source.map_or_else(|| staged(&x, &signal, scale), Ok)?;
    drop(x);
    all_passes(&source, &half, (group, others), Direction::Forward, target)
}

pub(super) fn to_real<T: Signal>(
    x: Expr<T>,
    over: &Over,
    is_inverse: bool,
    target: Option<&Array<T::Real>>,
) -> Result<Array<T::Real>> {
    let Halved { axes, group, others, signal, half, scale } =
        Halved::new(x.shape()?, true, over, is_inverse)?;
    check_target(target, x.stream()?, &signal)?;
    if target.is_none()
        && T::DTYPE.is_complex()
        && let Some(result) = in_one_pass(&x, (&axes, &signal), scale, Direction::Inverse)?
    {
        return Ok(result);
    }
    // cuFFT overwrites this, so it is always a copy.
    let source = staged::<T, T::Spectrum>(&x, &half, scale)?;
    drop(x);
    let source = remaining_passes(source, others, Direction::Inverse, None)?;
    // SAFETY: the transform writes every element.
    let result = unsafe { target_or_new(target, source.stream(), &signal) }?;
    pass::run(&source, &result, group, Direction::Inverse).map(|()| result)
}
