//! Memory in the texture hardware's own layout.

use std::any::{Any, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::{ArrayShape, Texel, shape};
use crate::driver::sys::{
    CUDA_ARRAY3D_DESCRIPTOR, CUDA_ARRAY3D_SURFACE_LDST, CUDA_ARRAY3D_TEXTURE_GATHER, CUarray,
};
use crate::driver::{cu, cu_get};
use crate::error::ensure;
use crate::handle::{Handle, KeepAlive, Raw};
use crate::order::{Owner, Reach, Tracked, release, scope};
use crate::{Access, Context, Region, Result, Stream};

/// Device memory that is laid out for [`Texture`](super::Texture)s and
/// [`Surface`](super::Surface)s. Clones refer to the same array.
///
/// ```
/// use cuda_safe::texture::ArrayShape;
///
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let array = gpu.cuda_array_from(ArrayShape::D2([2, 2]), &[1u8, 2, 3, 4])?;
/// assert_eq!(gpu.download_region(array.region().part([1, 0], [1, 2])?)?, [2, 4]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// Copies and fills reach the array through its [`region`](Self::region). The array has no address,
/// so a kernel cannot take it directly:
///
/// ```compile_fail,E0277
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let array = gpu.cuda_array::<f32>(cuda_safe::texture::ArrayShape::D1(4))?;
/// cuda_safe::Args::new().push(&array)?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "CUarray", alias = "CUDAarray", alias = "cuArrayDestroy")]
pub struct CudaArray<T> {
    storage: Storage,
    shape: ArrayShape,
    texel: PhantomData<fn() -> T>,
}

#[derive(Clone)]
pub(crate) struct Storage {
    pub(crate) raw: Raw<CUarray>,
    pub(crate) tracked: Arc<Tracked>,
}

impl Storage {
    pub(crate) fn access(&self, write: bool) -> Access<'_> {
        Access::whole(&self.tracked, write)
    }
}

fn destroy(array: CUarray) -> Result<()> {
    // SAFETY: a `Handle` calls this once, after the array's record has seen its last use finish.
    unsafe { cu!(cuArrayDestroy(array)) }
}

/// CUDA arrays. Each method returns an error if the shape is empty or exceeds the device's limits,
/// if memory runs out, or inside a capture.
impl Stream {
    /// A new array of zeros.
    #[doc(alias = "cuArray3DCreate")]
    pub fn cuda_array<T: Texel>(&self, shape: ArrayShape) -> Result<CudaArray<T>> {
        // SAFETY: the array is filled before anything reads it.
        let array = unsafe { CudaArray::uninit(self.context(), shape) }?;
        self.fill_region(array.region(), T::zeroed())?;
        Ok(array)
    }

    /// A new array that holds a copy of `host`, which has its elements row after row.
    #[doc(alias = "np_to_array", alias = "make_multichannel_2d_array")]
    pub fn cuda_array_from<T: Texel>(&self, shape: ArrayShape, host: &[T]) -> Result<CudaArray<T>> {
        let from = Region::of_slice(host, shape.extent())?;
        // SAFETY: the array is filled before anything reads it.
        let array = unsafe { CudaArray::uninit(self.context(), shape) }?;
        self.copy_region(from, array.region())?;
        Ok(array)
    }
}

impl<T: Texel> CudaArray<T> {
    /// # Safety
    /// Each element is written before it is read.
    unsafe fn uninit(context: &Context, shape: ArrayShape) -> Result<Self> {
        scope::check_may_wait("making a CUDA array")?;
        let (device, extent, [textures, surfaces]) =
            (context.device(), shape.extent(), shape.limits());
        shape::check(device, extent, textures, "such a CUDA array")?;
        let mut descriptor = CUDA_ARRAY3D_DESCRIPTOR {
            Format: T::FORMAT,
            NumChannels: T::COUNT,
            ..shape.descriptor()
        };
        if shape::fits(device, extent, surfaces)? {
            descriptor.Flags |= CUDA_ARRAY3D_SURFACE_LDST;
        }
        if matches!(shape, ArrayShape::D2(_)) && shape::fits(device, extent, shape::GATHER)? {
            descriptor.Flags |= CUDA_ARRAY3D_TEXTURE_GATHER;
        }
        let bytes = extent.into_iter().fold(size_of::<T>(), usize::saturating_mul);
        release::collect_in_turn();
        let _bound = context.core().bind()?;
        // SAFETY: both pointers are to locals.
        let raw =
            context.allocating(bytes, || unsafe { cu_get!(cuArray3DCreate_v2(_, &descriptor)) })?;
        Ok(Self::wrap(context, raw, shape, Box::new(Handle::owned(context.core(), raw, destroy))))
    }

    /// Takes ownership of an array that other code made.
    ///
    /// # Safety
    /// `raw` is a live array of `context`, whose elements are initialised. No work on it is pending,
    /// and nothing else will use or destroy it.
    ///
    /// # Errors
    /// If the array's elements are not of `T`'s format. You then still own `raw`.
    pub unsafe fn from_raw(context: &Context, raw: CUarray) -> Result<Self> {
        // SAFETY: by this function's contract.
        let shape = unsafe { Self::shape_of(context, raw) }?;
        Ok(Self::wrap(context, raw, shape, Box::new(Handle::owned(context.core(), raw, destroy))))
    }

    /// Uses an array that other code owns. `keep_alive` is dropped after the last use has finished.
    ///
    /// # Safety
    /// `raw` is an array of `context` that lives at least as long as `keep_alive`, and its elements
    /// are initialised. Other work on it is ordered as for [`Span::borrow_raw`](crate::Span::borrow_raw).
    ///
    /// # Errors
    /// If the array's elements are not of `T`'s format.
    pub unsafe fn borrow_raw(
        context: &Context,
        raw: CUarray,
        keep_alive: impl Any + Send + Sync,
    ) -> Result<Self> {
        // SAFETY: by this function's contract.
        let shape = unsafe { Self::shape_of(context, raw) }?;
        Ok(Self::wrap(context, raw, shape, Box::new(keep_alive)))
    }

    /// # Safety
    /// `raw` is a live array of `context`.
    unsafe fn shape_of(context: &Context, raw: CUarray) -> Result<ArrayShape> {
        // SAFETY: by this function's contract, and only a local is written.
        let found: CUDA_ARRAY3D_DESCRIPTOR =
            context.with_current(|| unsafe { cu_get!(cuArray3DGetDescriptor_v2(_, raw)) })?;
        ensure!(
            (found.Format, found.NumChannels) == (T::FORMAT, T::COUNT),
            InvalidArgument,
            "the array's elements are {} of {}, but {} is {} of {}",
            found.NumChannels,
            found.Format.name().unwrap_or("an unknown format"),
            type_name::<T>(),
            T::COUNT,
            T::FORMAT.name().unwrap_or_default()
        );
        Ok(ArrayShape::of(&found))
    }

    fn wrap(context: &Context, raw: CUarray, shape: ArrayShape, owner: KeepAlive) -> Self {
        let tracked = Tracked::new(context.core(), Reach::Peers, Owner::Value(owner), usize::MAX);
        Self { storage: Storage { raw: Raw::new(raw), tracked }, shape, texel: PhantomData }
    }

    /// The driver's handle, which is valid while `self` lives. Work that uses it must name the array
    /// when it is submitted.
    pub fn as_raw(&self) -> CUarray {
        self.storage.raw.get()
    }

    /// The context that the array belongs to.
    pub fn context(&self) -> Context {
        Context::of(&self.storage.tracked.core)
    }

    /// The array's shape.
    #[doc(alias = "get_descriptor_3d", alias = "cuArray3DGetDescriptor")]
    pub fn shape(&self) -> ArrayShape {
        self.shape
    }

    /// All the array's elements, for copies and fills.
    pub fn region(&self) -> Region<&Self> {
        let extent = self.shape.extent();
        Region::padded(self, extent, extent[0])
    }

    /// A read of the array, for [`submit`](Stream::submit) or [`Reaches`](crate::Reaches).
    pub fn read(&self) -> Access<'_> {
        self.storage.access(false)
    }

    /// A write of the array, which may read it too.
    pub fn write(&self) -> Access<'_> {
        self.storage.access(true)
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }
}

impl<T> fmt::Debug for CudaArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CudaArray({:?} of {})", self.shape, type_name::<T>())
    }
}
