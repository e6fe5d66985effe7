//! Boxes of elements in any kind of memory, for 2-D and 3-D copies and fills.

mod copy;
mod fill;
mod layout;

use std::fmt;

use bytemuck::Pod;

use self::layout::{Layout, Tile};
use crate::error::ensure;
use crate::handle::Raw;
use crate::texture::{CudaArray, Storage, Texel};
use crate::{Dims, Result, Span};

/// A box of elements in a slice, a [`Span`], [`Pitched`](crate::Pitched) memory or a [`CudaArray`],
/// for [`Stream::copy_region`](crate::Stream::copy_region). It always lies inside its memory.
///
/// Sizes and positions are in elements, `x` first: `[x, y]` or `[x, y, z]`. Elements that are
/// neighbours along `x` are neighbours in memory.
///
/// ```
/// use cuda_safe::Region;
///
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let host = [1, 2, 3,
///             4, 5, 6];
/// let device = gpu.zeros::<i32>(8)?;
/// gpu.copy_region(
///     Region::of_slice(&host, [3, 2])?.part([1, 0], [2, 2])?,
///     Region::of_span(&device, [4, 2])?.part([0, 0], [2, 2])?,
/// )?;
/// assert_eq!(device.to_vec()?, [2, 3, 0, 0,
///                               5, 6, 0, 0]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// A shared slice cannot be a target:
///
/// ```compile_fail,E0277
/// # use cuda_safe::Region;
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let (device, host) = (gpu.zeros::<i32>(4)?, [0; 4]);
/// gpu.copy_region(Region::of_span(&device, [2, 2])?, Region::of_slice(&host, [2, 2])?)?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// The source and the target must have the same element type:
///
/// ```compile_fail,E0277
/// # use cuda_safe::Region;
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// gpu.copy_region(gpu.pitched::<i32>([2, 2])?.region(), gpu.pitched::<f32>([2, 2])?.region())?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Copy)]
#[doc(alias = "Memcpy2D", alias = "Memcpy3D", alias = "Memcpy3DPeer")]
pub struct Region<M> {
    pub(crate) memory: M,
    pub(crate) layout: Layout,
}

impl<'a, T: Pod> Region<&'a [T]> {
    /// All of `slice`, as rows of the given extent. For rows with padding, give the padded width
    /// and take a [`part`](Self::part).
    ///
    /// # Errors
    /// If the product of the extent is not the slice's length.
    pub fn of_slice(slice: &'a [T], extent: impl Into<Dims>) -> Result<Self> {
        Self::checked(slice.len(), slice, extent.into())
    }
}

impl<'a, T: Pod> Region<&'a mut [T]> {
    /// Like [`of_slice`](Region::of_slice), as a target.
    ///
    /// # Errors
    /// As for `of_slice`.
    pub fn of_slice_mut(slice: &'a mut [T], extent: impl Into<Dims>) -> Result<Self> {
        Self::checked(slice.len(), slice, extent.into())
    }
}

impl<'a, T: Pod> Region<&'a Span<T>> {
    /// Like [`of_slice`](Region::of_slice), for any kind of buffer, as a source or a target.
    ///
    /// # Errors
    /// As for `of_slice`.
    pub fn of_span(span: &'a Span<T>, extent: impl Into<Dims>) -> Result<Self> {
        Self::checked(span.len(), span, extent.into())
    }
}

impl<M> Region<M> {
    fn checked(len: usize, memory: M, Dims(extent): Dims) -> Result<Self> {
        let count = extent.iter().fold(1, |count: u128, &size| count.saturating_mul(size as u128));
        ensure!(
            count == len as u128,
            InvalidArgument,
            "an extent of {extent:?} does not fit {len} elements"
        );
        Ok(Self::padded(memory, extent, extent[0]))
    }

    /// A region with padded rows. `memory` must hold all the rows of `extent`, each `pitch`
    /// elements long.
    pub(crate) fn padded(memory: M, extent: [usize; 3], pitch: usize) -> Self {
        let whole = [pitch, extent[1], extent[2]];
        Self { memory, layout: Layout { whole, ..Layout::dense(extent) } }
    }

    /// The region's width, height and depth.
    pub fn extent(&self) -> [usize; 3] {
        self.layout.extent
    }

    /// The box of `extent` elements that starts at `origin`, relative to this region's own corner.
    /// Axes that are not given keep their whole extent. There are at most three axes:
    ///
    /// ```compile_fail,E0080
    /// cuda_safe::Region::of_slice(&[0], 1)?.part([0; 4], [1; 4])?;
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the box does not lie inside this region.
    pub fn part<const N: usize>(self, origin: [usize; N], extent: [usize; N]) -> Result<Self> {
        const { assert!(N <= 3, "a region has at most three axes") };
        let whole = self.layout.extent;
        let fits = |axis: usize| {
            origin[axis].checked_add(extent[axis]).is_some_and(|end| end <= whole[axis])
        };
        ensure!(
            (0..N).all(fits),
            InvalidArgument,
            "{extent:?} elements at {origin:?} do not fit in a region of {:?}",
            &whole[..N]
        );
        let mut tile = Tile { origin: [0; 3], extent: whole };
        tile.origin[..N].copy_from_slice(&origin);
        tile.extent[..N].copy_from_slice(&extent);
        Ok(Self { layout: self.layout.part(tile), ..self })
    }
}

impl<M> fmt::Debug for Region<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Layout { whole, origin, extent } = self.layout;
        write!(f, "Region({extent:?} at {origin:?} of {whole:?})")
    }
}

/// Memory of `T` that a [`Region`] can be copied from. Other crates cannot implement this trait,
/// even for a `T` of their own:
///
/// ```compile_fail,E0277
/// struct Large([u8; 4096]);
/// impl cuda_safe::RegionSource<Large> for &[u8] {}
/// ```
#[expect(private_bounds, reason = "it seals the trait")]
pub trait RegionSource<T>: Memory<T> {}

/// Memory of `T` that a [`Region`] can be copied to. Other crates cannot implement this trait, so
/// they cannot make a shared slice writable:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy)]
/// struct Own(u8);
/// unsafe impl cuda_safe::bytemuck::Zeroable for Own {}
/// unsafe impl cuda_safe::bytemuck::Pod for Own {}
/// impl cuda_safe::RegionTarget<Own> for &[Own] {}
/// ```
#[expect(private_bounds, reason = "it seals the trait")]
#[diagnostic::on_unimplemented(
    message = "a region of `{Self}` cannot be written with `{T}`",
    note = "a slice is a target only through `Region::of_slice_mut`"
)]
pub trait RegionTarget<T>: RegionSource<T> + Writable<T> {}

trait Writable<T> {}

trait Memory<T> {
    fn place(&mut self) -> Place<'_>;
}

enum Place<'a> {
    /// A slice that is borrowed for `'a`, and for writing if it is a target.
    Slice(Raw<*mut u8>),
    Gpu(OnGpu<'a>),
}

#[derive(Clone)]
enum OnGpu<'a> {
    Span(Span<u8>),
    Array(&'a Storage),
}

macro_rules! memory {
    ($($bound:ident, $memory:ty: $($role:ident),+ = |$it:ident| $place:expr;)+) => {$(
        impl<T: $bound> Memory<T> for $memory {
            fn place(&mut self) -> Place<'_> {
                let $it = self;
                $place
            }
        }
        $(impl<T: $bound> $role<T> for $memory {})+
    )+};
}

memory! {
    Pod, &[T]: RegionSource = |it| Place::Slice(Raw::new(it.as_ptr().cast_mut().cast()));
    Pod, &mut [T]: RegionSource, RegionTarget, Writable = |it| Place::Slice(Raw::new(it.as_mut_ptr().cast()));
    Pod, &Span<T>: RegionSource, RegionTarget, Writable = |it| Place::Gpu(OnGpu::Span(it.bytes()));
    Texel, &CudaArray<T>: RegionSource, RegionTarget, Writable = |it| Place::Gpu(OnGpu::Array(it.storage()));
}
