//! Copies from and to the `ndarray` crate's arrays.

#![allow(unsafe_code)]

use cuda_safe::{Result, Stream};
use ndarray::{ArrayRef, Dimension, IxDyn};

use crate::error::{ensure, invalid};
use crate::{Array, Element};

/// With the feature `ndarray`. These methods fail if memory runs out, if earlier work failed, or
/// inside a graph capture.
impl<T: Element> Array<T> {
    /// A copy of `host`, which may be any array or view. It is column-major if `host` is, and else
    /// row-major.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let host = ndarray::array![[1, 2], [3, 4]];
    /// let back: ndarray::Array2<i32> = Array::from_ndarray(&gpu, &host)?.t().to_ndarray()?;
    /// assert_eq!(back, host.t());
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    pub fn from_ndarray<D: Dimension>(stream: &Stream, host: &ArrayRef<T, D>) -> Result<Self> {
        let reversed = host.t();
        match (host.as_slice(), reversed.as_slice()) {
            (Some(rows), _) => Self::from_slice(stream, host.shape(), rows),
            (_, Some(columns)) => Ok(Self::from_slice(stream, reversed.shape(), columns)?.t()),
            _ => {
                // A broadcast may have far more elements than the host has room for, so allocate on
                // the device first, and gather the elements in pieces.
                // SAFETY: the copy writes every element.
                let array = unsafe { Self::uninit(stream, host.shape()) }?;
                let mut elements = host.iter().copied();
                let mut gathered = crate::host::room_for(host.len().min(PIECE / size_of::<T>()))?;
                for piece in array.span()?.chunks(PIECE / size_of::<T>())? {
                    gathered.clear();
                    gathered.extend(elements.by_ref().take(piece.len()));
                    stream.copy_from_host(bytemuck::cast_slice(&gathered), &piece)?;
                }
                Ok(array)
            }
        }
    }

    /// Waits for the elements, and returns them in row-major order. Also fails if `D` has another
    /// number of axes; `IxDyn` fits any.
    pub fn to_ndarray<D: Dimension>(&self) -> Result<ndarray::Array<T, D>> {
        let (shape, wanted) = (self.shape(), D::NDIM.unwrap_or(self.ndim()));
        ensure!(wanted == self.ndim(), "to_ndarray: shape {shape:?} does not have {wanted} axes");
        ndarray::Array::from_shape_vec(IxDyn(shape), self.to_vec()?)
            .and_then(ndarray::Array::into_dimensionality)
            .map_err(|error| invalid!("to_ndarray of shape {shape:?}: {error}"))
    }
}

/// How many bytes of a strided array are gathered at a time.
const PIECE: usize = 32 << 20;
