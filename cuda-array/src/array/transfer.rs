//! Copies between arrays and the host.

#![allow(unsafe_code)]

use cuda_safe::{Result, Stream};

use crate::error::ensure;
use crate::layout::checked_len;
use crate::{Array, DType, Element};

/// The host finds the range of this many indices in far less time than it would wait for their
/// check.
const FEW_INDICES: usize = 2048;

pub(crate) fn check_single(shape: &[usize]) -> Result<()> {
    ensure!(shape.iter().all(|&size| size == 1), "item: shape {shape:?} is not one element");
    Ok(())
}

fn check_fills(len: usize, shape: &[usize]) -> Result<()> {
    ensure!(checked_len(shape)? == len, "{len} elements on the host do not fill shape {shape:?}");
    Ok(())
}

/// These methods fail if the lengths differ, if memory runs out, if earlier work failed, or inside
/// a graph capture. Host elements are in row-major order, whatever the array's strides.
impl<T: Element> Array<T> {
    /// A new array of `shape` that holds a copy of `host`.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = Array::from_slice(&gpu, [2, 3], &[1u8, 2, 3, 4, 5, 6])?; // row by row
    /// assert_eq!(x.shape(), [2, 3]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    #[doc(alias = "asarray", alias = "to_gpu", alias = "array")]
    pub fn from_slice(stream: &Stream, shape: impl AsRef<[usize]>, host: &[T]) -> Result<Self> {
        let shape = shape.as_ref();
        check_fills(host.len(), shape)?;
        // SAFETY: the copy writes every element.
        let array = unsafe { Self::uninit(stream, shape) }?;
        stream.copy_from_host(bytemuck::cast_slice(host), &array.view.span()?)?;
        if T::DTYPE == DType::I64 && (1..=FEW_INDICES).contains(&host.len()) {
            let widen = |[low, high]: [i64; 2], &value: &i64| [low.min(value), high.max(value)];
            let [low, high] = bytemuck::cast_slice(host).iter().fold([i64::MAX, i64::MIN], widen);
            array.view.note_interval(low..=high);
        }
        Ok(array)
    }

    /// Overwrites the elements with those of `host`.
    #[doc(alias = "set")]
    pub fn copy_from_slice(&self, host: &[T]) -> Result<()> {
        check_fills(host.len(), self.shape())?;
        if !self.is_contiguous() {
            self.view.check_writable()?;
            return self.assign(Self::from_slice(&self.stream, self.shape(), host)?);
        }
        let _claim = self.announce_write()?;
        self.stream.copy_from_host(bytemuck::cast_slice(host), &self.view.span()?)
    }

    /// Waits for pending work, and copies the elements to a `Vec`.
    #[doc(alias = "get", alias = "asnumpy", alias = "tolist")]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut host =
            std::mem::ManuallyDrop::new(self.stream.download(&self.to_contiguous()?.span()?)?);
        if T::DTYPE == DType::Bool {
            bytemuck::cast_slice_mut(&mut host)
                .iter_mut()
                .for_each(|byte: &mut u8| *byte = (*byte).min(1));
        }
        // SAFETY: `T` is `T::Stored`, or is `bool` with the layout of `u8` and now holds 0 or 1.
        Ok(unsafe { Vec::from_raw_parts(host.as_mut_ptr().cast(), host.len(), host.capacity()) })
    }

    /// Waits for pending work, and copies the elements into `host`.
    pub fn copy_to_slice(&self, host: &mut [T]) -> Result<()> {
        check_fills(host.len(), self.shape())?;
        if T::DTYPE == DType::Bool {
            return self.to_vec().map(|valid| host.copy_from_slice(&valid));
        }
        // SAFETY: `bool` was handled above, and every other `T` is the same type as `T::Stored`.
        let host = unsafe {
            std::slice::from_raw_parts_mut(host.as_mut_ptr().cast::<T::Stored>(), host.len())
        };
        self.stream.copy_to_host(&self.to_contiguous()?.span()?, host)
    }

    /// Waits for pending work, and returns the array's only element.
    pub fn item(&self) -> Result<T> {
        check_single(self.shape())?;
        Ok(self.to_vec()?[0])
    }
}
