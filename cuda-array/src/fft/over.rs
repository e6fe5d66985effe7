//! A transform's axes, lengths and norm, and the staging of its input.

#![allow(unsafe_code)]

use cuda_safe::Result;

use crate::error::ensure;
use crate::layout::Shape;
use crate::{Array, Axes, Expr, Index, Number};

/// Which of a transform and its inverse is divided by the number of points.
///
/// ```
/// # use cuda_array::{Array, fft::{self, Norm, Over}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::<f32>::ones(&gpu, [4])?;
/// let unitary = fft::fftn(&x, Over::default().norm(Norm::Ortho))?;
/// assert_eq!(unitary.to_vec()?[0].re, 2.0);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Norm {
    /// The inverse.
    #[default]
    Backward,
    /// Both, by the square root of that number. This preserves a signal's energy.
    Ortho,
    /// The forward transform.
    Forward,
}

impl Norm {
    pub(super) fn scale(self, points: f64, is_inverse: bool) -> f64 {
        match (self, is_inverse) {
            (Self::Ortho, _) => 1.0 / points.sqrt(),
            (Self::Backward, true) | (Self::Forward, false) => 1.0 / points,
            _ => 1.0,
        }
    }
}

/// The axes, lengths and norm of a transform. Axes alone convert into an `Over`: `..`, `0` or
/// `[0, 2]`.
///
/// ```
/// # use cuda_array::{Array, fft::{self, Over}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let image = Array::<f32>::ones(&gpu, [3, 5])?;
/// let columns = fft::fftn(&image, Over::axes(0).lens([8]))?; // each column is padded to 8 points
/// assert_eq!(columns.shape(), [8, 5]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Over {
    axes: Axes,
    lens: Option<Shape>,
    pub(super) norm: Norm,
}

impl Default for Over {
    /// All axes.
    fn default() -> Self {
        Self::axes(..)
    }
}

impl<A: Into<Axes>> From<A> for Over {
    fn from(axes: A) -> Self {
        Self::axes(axes)
    }
}

impl Over {
    /// These axes. A real signal's spectrum is halved along the one that is named last.
    pub fn axes(axes: impl Into<Axes>) -> Self {
        Self { axes: axes.into(), lens: None, norm: Norm::default() }
    }

    /// The signal's length along each of the axes. The input is cut, or padded with zeros, to fit.
    #[doc(alias = "n", alias = "s")]
    pub fn lens(self, lens: impl AsRef<[usize]>) -> Self {
        Self { lens: Some(lens.as_ref().into()), ..self }
    }

    /// The normalisation: [`Norm::Backward`] by default.
    pub fn norm(self, norm: Norm) -> Self {
        Self { norm, ..self }
    }

    /// The axes, and the signal's shape, for an input of `shape` that may be half a spectrum.
    pub(super) fn resolve(&self, shape: &[usize], is_half: bool) -> Result<(Shape, Shape)> {
        let (axes, mut signal) = (self.axes.list(shape.len())?, Shape::from_slice(shape));
        if let Some(lens) = &self.lens {
            ensure!(
                lens.len() == axes.len(),
                "the lengths {lens:?} are not one for each of the axes {axes:?}"
            );
            axes.iter().zip(lens).for_each(|(&axis, &len)| signal[axis] = len);
        } else if let Some(&last) = axes.last().filter(|_| is_half) {
            signal[last] = 2 * shape[last].saturating_sub(1);
        }
        for &axis in &axes {
            ensure!(
                signal[axis] > 0,
                "the signal would have no points along axis {axis} of {shape:?}"
            );
        }
        crate::layout::checked_len(&signal)?;
        Ok((axes, signal))
    }
}

/// A new row-major array of `x` times `scale`, cut or padded with zeros to `shape`.
pub(super) fn staged<T: Number, U: Number>(
    x: &Expr<T>,
    shape: &[usize],
    scale: f64,
) -> Result<Array<U>> {
    let (stream, own) = (x.stream()?, x.shape()?);
    let scaled =
        |x: Expr<T>| if scale == 1.0 { x.cast() } else { x.cast::<U>() * U::nearest(scale) };
    let staged = match shape.iter().zip(own).any(|(wanted, own)| wanted > own) {
        true => Array::zeros(stream, shape)?,
        // SAFETY: nothing is padded, so the assignment below writes every element.
        false => unsafe { Array::uninit(stream, shape) }?,
    };
    if shape == own {
        staged.assign(scaled(x.clone()))?;
    } else {
        let common = Vec::from_iter(shape.iter().zip(own).map(|(a, b)| Index::from(..*a.min(b))));
        staged.slice(&common)?.assign(scaled(x.slice(&common)))?;
    }
    Ok(staged)
}
