//! Texture and surface objects.

use std::any::Any;
use std::fmt;

use super::{CudaArray, Sampling, Storage, Texel, shape};
use crate::driver::sys::{CUDA_RESOURCE_DESC, CUresourcetype, CUsurfObject, CUtexObject};
use crate::driver::{cu, cu_get};
use crate::error::ensure;
use crate::handle::Handle;
use crate::{
    Access, Args, Context, DeviceAttribute, KernelArg, Reaches, Region, Resource, Result, Span,
};

/// A kernel's read-only, cached and filtered view of a [`CudaArray`] or of device memory. Clones
/// refer to the same texture. The [module's page](super) has an example.
///
/// Pass `&texture` for a `cudaTextureObject_t` parameter. A kernel cannot write through a texture,
/// so `&mut texture` does not compile:
///
/// ```compile_fail,E0277
/// fn push(texture: &mut cuda_safe::texture::Texture) -> cuda_safe::Result<()> {
///     cuda_safe::Args::new().push(texture)
/// }
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "CUtexObject", alias = "TextureObject")]
#[doc(alias = "cuTexObjectDestroy")]
pub struct Texture(Object);

/// A kernel's view of a [`CudaArray`] for reading and writing. Clones refer to the same surface.
///
/// As an argument for a `cudaSurfaceObject_t`, `&surface` says that the kernel reads the array and
/// `&mut surface` that it may write.
///
/// ```
/// use cuda_safe::texture::{ArrayShape, Surface};
///
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let array = gpu.cuda_array::<f32>(ArrayShape::D2([4, 4]))?;
/// let mut surface = Surface::new(&array)?;
/// let mut args = cuda_safe::Args::new();
/// args.push(&mut surface)?; // for a kernel that calls `surf2Dwrite`
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "CUsurfObject", alias = "SurfaceObject")]
#[doc(alias = "cuSurfObjectDestroy")]
pub struct Surface(Object);

#[derive(Clone)]
struct Object {
    handle: Resource<Handle<u64>>,
    backing: Backing,
}

#[derive(Clone)]
enum Backing {
    Array(Storage),
    Span(Span<u8>),
    Unknown,
}

impl Object {
    fn add_to<'a>(&'a self, args: &mut Args<'a>, write: bool) -> Result<()> {
        args.push(self.handle.raw())?;
        self.accesses(write).try_for_each(|access| args.push(Reaches(access)))
    }

    fn accesses(&self, write: bool) -> impl Iterator<Item = Access<'_>> {
        let storage = match &self.backing {
            Backing::Array(array) => Some(array.access(write)),
            Backing::Span(span) => Some(span.read()),
            Backing::Unknown => None,
        };
        [self.handle.read()].into_iter().chain(storage)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.handle.raw())
    }
}

fn array_resource<T: Texel>(array: &CudaArray<T>) -> (CUDA_RESOURCE_DESC, Backing) {
    let mut resource = resource(CUresourcetype::CU_RESOURCE_TYPE_ARRAY);
    resource.res.array.hArray = array.as_raw();
    (resource, Backing::Array(array.storage().clone()))
}

fn resource(kind: CUresourcetype) -> CUDA_RESOURCE_DESC {
    CUDA_RESOURCE_DESC { resType: kind, ..Default::default() }
}

fn check_multiple(context: &Context, what: &str, value: u64, of: DeviceAttribute) -> Result<()> {
    let alignment = context.device().attribute(of)? as u64;
    ensure!(
        value.is_multiple_of(alignment),
        InvalidArgument,
        "a texture's {what} must be a multiple of {alignment} bytes, but is {value}"
    );
    Ok(())
}

impl Texture {
    /// A texture of `array`, for `tex1D`, `tex2D`, `tex3D`, their layered forms and `tex2Dgather`.
    ///
    /// # Errors
    /// If the settings contradict each other or the type of the elements.
    #[doc(alias = "cuTexObjectCreate")]
    pub fn new<T: Texel>(array: &CudaArray<T>, sampling: Sampling) -> Result<Self> {
        let (resource, backing) = array_resource(array);
        Self::create::<T>(&array.context(), &resource, backing, sampling)
    }

    /// A texture of `span`, for `tex1Dfetch`, which reads zero outside the span. Of the settings,
    /// only [`normalized_values`](Sampling::normalized_values) applies.
    ///
    /// # Errors
    /// If any other setting is changed, or if the span is empty, too long, or less aligned than the
    /// start of a buffer.
    pub fn of_span<T: Texel>(span: &Span<T>, sampling: Sampling) -> Result<Self> {
        ensure!(
            sampling.normalized_values() == Sampling::new().normalized_values(),
            InvalidArgument,
            "a texture of a span is read by index, so it has no filter, address mode or normalized \
             coordinates: use a region or a CUDA array"
        );
        let context = span.context();
        shape::check(context.device(), [span.len(), 1, 1], shape::LINEAR, "a texture of a span")?;
        check_multiple(&context, "address", span.as_raw(), DeviceAttribute::TextureAlignment)?;
        let mut resource = resource(CUresourcetype::CU_RESOURCE_TYPE_LINEAR);
        resource.res.linear.devPtr = span.as_raw();
        resource.res.linear.format = T::FORMAT;
        resource.res.linear.numChannels = T::COUNT;
        resource.res.linear.sizeInBytes = span.byte_len();
        Self::create::<T>(&context, &resource, Backing::Span(span.bytes()), sampling)
    }

    /// A texture of a 2-D region of device memory, for `tex2D`.
    ///
    /// # Errors
    /// As for [`new`](Self::new), or if the region is empty, too large, or its first element and its
    /// pitch are not aligned as those of [`Pitched`](crate::Pitched) memory are.
    pub fn of_region<T: Texel>(region: Region<&Span<T>>, sampling: Sampling) -> Result<Self> {
        use DeviceAttribute as A;
        let (context, extent) = (region.memory.context(), region.extent());
        shape::check(context.device(), extent, shape::PITCHED, "a texture of a region")?;
        let span = region.memory.slice(region.layout.bounds())?;
        let pitch = region.layout.whole[0] * size_of::<T>();
        let most = context.device().attribute(A::MaximumTexture2DLinearPitch)? as usize;
        ensure!(
            pitch <= most,
            InvalidArgument,
            "a texture's pitch is at most {most} bytes, but this is {pitch}"
        );
        check_multiple(&context, "pitch", pitch as u64, A::TexturePitchAlignment)?;
        check_multiple(&context, "address", span.as_raw(), A::TextureAlignment)?;
        let mut resource = resource(CUresourcetype::CU_RESOURCE_TYPE_PITCH2D);
        resource.res.pitch2D.devPtr = span.as_raw();
        resource.res.pitch2D.format = T::FORMAT;
        resource.res.pitch2D.numChannels = T::COUNT;
        resource.res.pitch2D.width = extent[0];
        resource.res.pitch2D.height = extent[1];
        resource.res.pitch2D.pitchInBytes = pitch;
        Self::create::<T>(&context, &resource, Backing::Span(span.bytes()), sampling)
    }

    fn create<T: Texel>(
        context: &Context,
        resource: &CUDA_RESOURCE_DESC,
        backing: Backing,
        sampling: Sampling,
    ) -> Result<Self> {
        let description = sampling.describe::<T>()?;
        // SAFETY: the resource describes `backing`, which the new texture keeps alive.
        context.with_current(|| unsafe {
            let raw = cu_get!(cuTexObjectCreate(_, resource, &description, std::ptr::null()))?;
            Ok(Self(Object { backing, ..Self::from_raw(context, raw).0 }))
        })
    }
}

impl Surface {
    /// A surface of `array`, for `surf2Dread`, `surf2Dwrite` and their like.
    ///
    /// # Errors
    /// If the array is larger than a surface can be, or other code made the array without surface
    /// support.
    #[doc(alias = "cuSurfObjectCreate")]
    pub fn new<T: Texel>(array: &CudaArray<T>) -> Result<Self> {
        let (context, [_, limits]) = (array.context(), array.shape().limits());
        shape::check(context.device(), array.shape().extent(), limits, "such a surface")?;
        let (resource, backing) = array_resource(array);
        // SAFETY: the resource describes `backing`, which the new surface keeps alive.
        context.with_current(|| unsafe {
            let raw = cu_get!(cuSurfObjectCreate(_, &resource))?;
            Ok(Self(Object { backing, ..Self::from_raw(&context, raw).0 }))
        })
    }

    /// Like [`reads`](Self::reads), for a kernel that may write.
    pub fn writes(&self) -> impl Iterator<Item = Access<'_>> {
        self.0.accesses(true)
    }
}

macro_rules! objects {
    ($($object:ident($raw:ty), $destroy:ident;)+) => {$(
        impl $object {
            /// Takes ownership of an object that other code made. This library does not know the
            /// object's storage, so a launch must name the storage with [`Reaches`].
            ///
            /// # Safety
            /// `raw` is a live object of this kind in `context`, which nothing else will destroy.
            pub unsafe fn from_raw(context: &Context, raw: $raw) -> Self {
                // SAFETY: a `Handle` calls this once, after the last use has finished.
                let destroy = |raw| unsafe { cu!($destroy(raw)) };
                Self::wrap(context, Handle::owned(context.core(), raw, destroy))
            }

            /// Like [`from_raw`](Self::from_raw), for an object that other code owns. `keep_alive` is
            /// dropped after the last use has finished.
            ///
            /// # Safety
            /// `raw` is an object of this kind in `context` that lives at least as long as
            /// `keep_alive`.
            pub unsafe fn borrow_raw(
                context: &Context,
                raw: $raw,
                keep_alive: impl Any + Send + Sync,
            ) -> Self {
                Self::wrap(context, Handle::borrowed(context.core(), raw, Box::new(keep_alive)))
            }

            fn wrap(context: &Context, handle: Handle<u64>) -> Self {
                Self(Object { handle: Resource::new(context, handle), backing: Backing::Unknown })
            }

            /// The driver's handle, which is valid while `self` lives.
            pub fn as_raw(&self) -> $raw {
                self.0.handle.raw()
            }

            /// The context that the object belongs to.
            pub fn context(&self) -> Context {
                self.0.handle.context()
            }

            /// The accesses to pass in [`Reaches`] for a kernel that finds the handle in a struct
            /// or a table, and reads through it.
            pub fn reads(&self) -> impl Iterator<Item = Access<'_>> {
                self.0.accesses(false)
            }
        }

        impl<'a> KernelArg<'a> for &'a $object {
            fn add_to(self, args: &mut Args<'a>) -> Result<()> {
                self.0.add_to(args, false)
            }
        }
    )+};
}

objects! {
    Texture(CUtexObject), cuTexObjectDestroy;
    Surface(CUsurfObject), cuSurfObjectDestroy;
}

impl<'a> KernelArg<'a> for &'a mut Surface {
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        self.0.add_to(args, true)
    }
}
