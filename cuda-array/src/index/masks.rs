//! Picking by masks. A function waits for the GPU if the length of its result depends on the data.

#![allow(unsafe_code)]

use cuda_safe::{ErrorKind, Result};

use crate::error::{ensure, invalid};
use crate::expr::{materialize, methods};
use crate::graph::{Sink, Term};
use crate::layout::{Layout, axis_of, checked_len};
use crate::{Array, Element, Expr, Int, Operand, eval_all, where_};

/// Allocating room for every element saves the pass that counts the selected ones. That is done if
/// it takes at most `1 / UNCOUNTED_SHARE` of the GPU's memory.
const UNCOUNTED_SHARE: usize = 4;
/// A result that fills less than `1 / MAX_SLACK` of its allocation is copied to a smaller one.
const MAX_SLACK: usize = 4;

impl<T: Element> Expr<T> {
    /// The elements where `mask`, which has this shape, is true.
    fn compact(&self, mask: Expr<bool>) -> Result<Array<T>> {
        let (stream, len) = (self.stream()?, checked_len(self.shape()?)?);
        // SAFETY: only what the kernel has written becomes the result.
        let new = |len: usize| unsafe { Array::<T>::uninit(stream, [len]) };
        let counted = || new(mask.count_nonzero(..).item()? as usize);
        let room = match len.saturating_mul(size_of::<T>()) {
            0 => return new(0),
            bytes if bytes <= stream.device().total_memory()? / UNCOUNTED_SHARE => new(len)
                .or_else(|error| {
                    if error.kind() == ErrorKind::OutOfMemory { counted() } else { Err(error) }
                }),
            _ => counted(),
        }?;
        // SAFETY: the kernel writes the count before it is read.
        let count = unsafe { Array::<i64>::uninit(stream, []) }?;
        self.clone().into_sink(
            Sink::Compact,
            Some(mask.term),
            &[room.parts().1, count.parts().1],
        )?;
        let kept = room.slice_axis(0, ..count.item()?)?;
        if kept.len() * MAX_SLACK < room.len() { kept.copy() } else { Ok(kept) }
    }

    /// The row-major indices of the elements that are not zero. `I` must be able to hold them.
    fn places<I: Element>(&self) -> Result<Array<I>> {
        let shape = self.shape()?;
        let places = Term::indices(self.stream()?, shape, &Layout::contiguous(shape).strides);
        let places = Expr::<i64>::new(places).cast::<I>().compact(self.clone().cast())?;
        places.parts().1.note_interval(0..=checked_len(shape)? as i64 - 1);
        Ok(places)
    }

    /// `places` as an intermediate result, stored in 32 bits if they fit. That halves their memory,
    /// and the time to gather them.
    fn narrow_places(&self) -> Result<Expr<i64>> {
        match u32::try_from(checked_len(self.shape()?)?) {
            Ok(_) => Ok(self.places::<u32>()?.cast()),
            Err(_) => Ok(self.places::<i64>()?.expr()),
        }
    }
}

methods! {
    /// The elements where `mask` is true, in row-major order: NumPy's `x[mask]` for a mask of the
    /// same shape, in one pass. The result may keep up to four times its own size allocated. A
    /// [`copy`](Array::copy) of it has no such excess.
    ///
    /// ```
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = cuda_array::Array::from_slice(&gpu, [4], &[0.9f32, 0.1, 0.6, 0.5])?;
    /// assert_eq!(x.extract(x.greater(0.5))?.to_vec()?, [0.9, 0.6]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes differ, or as for [`eval`](Self::eval).
    pub fn extract(&self, mask: impl Operand<bool>) -> Result<Array<T>> {
        let mask = Expr::of(mask);
        let (own, other) = (self.shape()?, mask.shape()?);
        ensure!(own == other, "extract: the mask has shape {other:?}, not {own:?}");
        self.compact(mask)
    }

    /// The slices along `axis` where `mask`, a vector, is true. The mask may be shorter than the
    /// axis.
    ///
    /// # Errors
    /// If the mask is not a vector, or is true beyond the end of the axis; or as for
    /// [`eval`](Self::eval).
    pub fn compress(&self, mask: impl Operand<bool>, axis: impl Int) -> Result<Array<T>> {
        let (array, mask) = (materialize(self)?, Expr::of(mask));
        array.during("compress", || {
            let axis = axis_of(axis, array.ndim())?;
            ensure!(mask.shape()?.len() == 1, "the mask has shape {:?}, not one axis", mask.shape()?);
            array.at_axis(mask.flatnonzero()?, axis).get().eval()
        })
    }

    /// The row-major indices of the elements that are not zero.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn flatnonzero(&self) -> Result<Array<i64>> {
        self.places()
    }

    /// For each axis, the indices along it of the elements that are not zero.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn nonzero(&self) -> Result<Vec<Array<i64>>> {
        match self.shape()? {
            [] => Err(invalid!("nonzero: a 0-d array has no axes")),
            [_] => Ok(vec![self.places()?]),
            shape => eval_all(self.narrow_places()?.unravel(shape)),
        }
    }

    /// A matrix with a row of indices for each element that is not zero.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn argwhere(&self) -> Result<Array<i64>> {
        let (places, shape) = (self.narrow_places()?, self.shape()?);
        let all = Array::zeros(self.stream()?, [places.shape()?[0], shape.len()])?;
        for (axis, indices) in places.unravel(shape).into_iter().enumerate() {
            all.slice_axis(1, axis)?.assign(indices)?;
        }
        Ok(all)
    }
}

impl<T: Element> Array<T> {
    /// Stores `values` where `mask` is true, without waiting for the GPU. Both broadcast to this
    /// shape. If there is one value for each true element of the mask, use [`at`](Self::at).
    ///
    /// # Errors
    /// As for [`assign`](Self::assign).
    pub fn putmask(&self, mask: impl Operand<bool>, values: impl Operand<T>) -> Result<()> {
        self.assign(where_(mask, values, self))
    }
}

/// For each element, the value of the first case whose condition is true, or else `default`.
#[track_caller]
pub fn select<T: Element>(
    cases: impl IntoIterator<Item = (impl Operand<bool>, impl Operand<T>)>,
    default: impl Operand<T>,
) -> Expr<T> {
    let _site = crate::error::Site::enter();
    let cases: Vec<_> = cases.into_iter().collect();
    cases
        .into_iter()
        .rfold(Expr::of(default), |rest, (condition, choice)| where_(condition, choice, rest))
}
