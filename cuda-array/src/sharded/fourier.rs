//! Fourier transforms by slab decomposition. Each rank transforms the axes that it holds whole.
//! Then the array is split along another axis, and the remaining axis is transformed.

#![allow(unsafe_code)]

use cuda_safe::Result;

use super::Sharded;
use super::split::Split;
use crate::error::ensure;
use crate::fft::{self, Over, Signal};
use crate::{Array, Element, Float};

/// A part is transformed in this many slices, so that the copies and work areas of a transform take
/// only a fraction of a part.
const SLICES: usize = 8;

/// Transforms over all axes, of which there must be at least two. These methods need the feature
/// `cufft`. They are collective, with the errors that [the module](super) and [`fft`] list.
///
/// The result is split along another axis than the input, because restoring the split would double
/// the traffic. An input split along axis 0 gives a result split along axis 1, and any other input
/// gives axis 0. The real transforms have two exceptions, each with a second exchange: `rfftn` of a
/// signal that is split along its last axis gives axis 1, and `irfftn` of a matrix that is split
/// along axis 0 gives axis 0.
impl<T: Signal> Sharded<T> {
    /// [`fft::fftn`] of the whole.
    #[doc(alias = "fft2")]
    pub fn fftn(&self) -> Result<Sharded<T::Spectrum>> {
        self.transformed("fftn", |x| {
            x.forward(None, |x, over| fft::fftn(x, over), |x, over, to| fft::fftn_into(x, over, to))
        })
    }

    /// [`fft::rfftn`] of the whole.
    #[doc(alias = "rfft2")]
    pub fn rfftn(&self) -> Result<Sharded<T::Spectrum>>
    where
        T: Float,
    {
        self.transformed("rfftn", |x| {
            let bins = Some(x.shape()[x.last_axis()] / 2 + 1);
            x.forward(
                bins,
                |x, over| fft::rfftn(x, over),
                |x, over, to| fft::rfftn_into(x, over, to),
            )
        })
    }

    /// [`fft::ifftn`] of the whole.
    #[doc(alias = "ifft2")]
    pub fn ifftn(&self) -> Result<Sharded<T::Spectrum>> {
        self.transformed("ifftn", |x| {
            let rest = |x: &Array<_>, over, to: &Array<_>| fft::ifftn_into(x, over, to);
            x.inverse(None, |x, over| fft::ifftn(x, over), rest)
        })
    }

    /// [`fft::irfftn`] of the whole, for a signal with `len` points along its last axis.
    #[doc(alias = "irfft2")]
    pub fn irfftn(&self, len: usize) -> Result<Sharded<T::Real>> {
        let check = || {
            ensure!(len > 0, "the signal would have no points along its last axis");
            Ok(())
        };
        self.world.counted("irfftn", || self.world.checked("irfftn", check))?;
        self.transformed("irfftn", |x| {
            let rest = |x: &Array<_>, over, to: &Array<_>| fft::irfftn_into(x, over, to);
            x.inverse(Some(len), |x, over| fft::irfftn(x, over), rest)
        })
    }

    fn transformed<R>(&self, name: &str, body: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        self.world.counted(name, || {
            let shape = self.shape();
            self.world.agreed(format_args!("{name} of {self:?}"), || {
                ensure!(shape.len() > 1, "shape {shape:?} has no second axis to split along");
                ensure!(!shape.contains(&0), "shape {shape:?} has no points");
                Ok(())
            })?;
            body(self)
        })
    }

    /// A forward transform. If the signal is real, `bins` is the length of the result's last axis,
    /// and that axis must be transformed first.
    fn forward(
        &self,
        bins: Option<usize>,
        whole: impl FnOnce(&Array<T>, Over) -> Result<Array<T::Spectrum>>,
        first: impl Fn(&Array<T>, Over, &Array<T::Spectrum>) -> Result<()>,
    ) -> Result<Sharded<T::Spectrum>> {
        let axis = if bins.is_some() && self.axis() == self.last_axis() { 0 } else { self.axis() };
        if self.world.ranks() == 1 {
            return self.alone(whole(&self.local, Over::default())?, other_than(axis));
        }
        let moved = (axis != self.axis()).then(|| self.split_along(axis)).transpose()?;
        let slabs = moved.as_ref().unwrap_or(self).along(&self.all_but(axis), bins, first)?;
        drop(moved);
        let pencils = slabs.split_along(other_than(axis))?;
        drop(slabs);
        pencils.along(&[axis], None, |x, over, to| fft::fftn_into(x, over, to))
    }

    /// An inverse transform. If the signal is real, `len` is the length of the result's last axis,
    /// and that axis must be transformed last.
    fn inverse<U: Element>(
        &self,
        len: Option<usize>,
        whole: impl FnOnce(&Array<T>, Over) -> Result<Array<U>>,
        rest: impl Fn(&Array<T::Spectrum>, Over, &Array<U>) -> Result<()>,
    ) -> Result<Sharded<U>> {
        let is_in_the_way = len.is_some() && other_than(self.axis()) == self.last_axis();
        let axis = if is_in_the_way { 0 } else { other_than(self.axis()) };
        if self.world.ranks() == 1 {
            let lens = [&self.shape()[..self.last_axis()], len.as_slice()].concat();
            let over = len.map_or(Over::default(), |_| Over::default().lens(lens));
            return self.alone(whole(&self.local, over)?, axis);
        }
        let moved = is_in_the_way.then(|| self.split_along(self.last_axis())).transpose()?;
        let first = |x: &Array<T>, over, to: &Array<_>| fft::ifftn_into(x, over, to);
        let pencils = moved.as_ref().unwrap_or(self).along(&[axis], None, first)?;
        drop(moved);
        let slabs = pencils.split_along(axis)?;
        drop(pencils);
        slabs.along(&self.all_but(axis), len, rest)
    }

    /// Transforms each part along `axes`, which are in ascending order and exclude the split axis.
    /// For a real transform, `last_len` is the length of the result's last axis.
    fn along<U: Element>(
        &self,
        axes: &[usize],
        last_len: Option<usize>,
        transform: impl Fn(&Array<T>, Over, &Array<U>) -> Result<()>,
    ) -> Result<Sharded<U>> {
        let call = format_args!("a transform of {self:?} over axes {axes:?} to {last_len:?}");
        self.world.agreed(call, || {
            // With the split axis first, each slice of the result is contiguous.
            let rows = self.local.moveaxis(self.axis(), 0)?;
            let axes = Vec::from_iter(axes.iter().map(|&at| at + usize::from(at < self.axis())));
            let (mut shape, mut over) = (rows.shape().to_vec(), Over::axes(&axes[..]));
            if let Some(len) = last_len {
                shape[self.last_axis()] = len;
            }
            if !U::DTYPE.is_complex() {
                over = over.lens(Vec::from_iter(axes.iter().map(|&axis| shape[axis])));
            }
            // SAFETY: the slices cover the result, which is returned only if each has been written.
            let result = unsafe { Array::<U>::uninit(self.world.stream(), shape) }?;
            for (from, to) in
                rows.array_split(SLICES, 0)?.iter().zip(result.array_split(SLICES, 0)?)
            {
                if !to.is_empty() {
                    transform(from, over.clone(), &to)?;
                }
            }
            self.with_part(result.moveaxis(0, self.axis())?)
        })
    }

    /// Wraps the result in a world of one rank. `axis` is the split axis that the result would have
    /// with several ranks.
    fn alone<U: Element>(&self, whole: Array<U>, axis: usize) -> Result<Sharded<U>> {
        Ok(Sharded::new(&self.world, Split::even(whole.shape(), axis, 1)?, whole))
    }

    fn last_axis(&self) -> usize {
        self.shape().len() - 1
    }

    fn all_but(&self, axis: usize) -> Vec<usize> {
        (0..self.shape().len()).filter(|&other| other != axis).collect()
    }
}

fn other_than(axis: usize) -> usize {
    usize::from(axis == 0)
}
