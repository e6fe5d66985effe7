//! Device memory whose rows are padded, so that each row starts at an aligned address.

use std::ops::Deref;

use bytemuck::Pod;

use crate::error::error;
use crate::{Dims, Region, Result, Span, Stream};

/// Every row starts at a multiple of this many bytes, which suits any GPU's textures.
const ROW_ALIGNMENT: usize = 512;

/// A 2-D or 3-D block of device memory with padded rows. Clones share the memory.
///
/// The element at `[x, y, z]` has the index `x + pitch * (y + height * z)`. The block dereferences
/// to the [`Span`] of all rows with their padding, and is passed to a kernel like a buffer.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let image = gpu.pitched::<f32>([100, 3])?;
/// assert_eq!((image.pitch(), image.len()), (128, 3 * 128));
/// gpu.fill_region(image.region().part([98, 1], [2, 1])?, 1.0)?;
/// assert_eq!(gpu.download_region(image.region())?[197..201], [0.0, 1.0, 1.0, 0.0]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pitched<T> {
    span: Span<T>,
    extent: [usize; 3],
    pitch: usize,
}

impl Stream {
    /// A new block of `[width, height]` or `[width, height, depth]` zeros, with padded rows.
    ///
    /// # Errors
    /// If the size overflows, or memory runs out.
    #[doc(alias = "cuMemAllocPitch", alias = "mem_alloc_pitch", alias = "malloc_3d")]
    pub fn pitched<T: Pod>(&self, extent: impl Into<Dims>) -> Result<Pitched<T>> {
        let extent @ [width, height, depth] = extent.into().0;
        let step = ROW_ALIGNMENT >> size_of::<T>().trailing_zeros().min(ROW_ALIGNMENT.ilog2());
        let pitch = width.checked_next_multiple_of(step);
        let len = pitch.and_then(|pitch| pitch.checked_mul(height)?.checked_mul(depth));
        let (pitch, len) = pitch
            .zip(len)
            .ok_or_else(|| error!(InvalidArgument, "the size of {extent:?} elements overflows"))?;
        Ok(Pitched { span: self.zeros(len)?.into_span(), extent, pitch })
    }
}

impl<T: Pod> Pitched<T> {
    /// The width, height and depth in elements, without the padding.
    pub fn extent(&self) -> [usize; 3] {
        self.extent
    }

    /// The distance from one row to the next, in elements.
    pub fn pitch(&self) -> usize {
        self.pitch
    }

    /// The elements without the padding, for copies, fills and textures.
    pub fn region(&self) -> Region<&Span<T>> {
        Region::padded(&self.span, self.extent, self.pitch)
    }
}

impl<T> Deref for Pitched<T> {
    type Target = Span<T>;

    fn deref(&self) -> &Span<T> {
        &self.span
    }
}
