//! OpenGL's buffers and images as CUDA memory, with no copy.
//!
//! Register an object once, and map it for each frame. Objects are identified by their OpenGL
//! names, which are plain numbers, so this module works with any OpenGL binding.
//!
//! ```no_run
//! # let (gpu, vertex_buffer) = (cuda_safe::Stream::on_device(0)?, 1);
//! // SAFETY: OpenGL's context stays current on this thread, and keeps the buffer as it is.
//! let mut vertices = unsafe { cuda_safe::gl::GlBuffer::register(gpu.context(), vertex_buffer)? };
//! vertices.map(&gpu, |span| gpu.fill(span, 0.5f32))?;
//! // OpenGL's next draw sees the new values.
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! The memory is lent only for the closure:
//!
//! ```compile_fail
//! # use cuda_safe::{Result, Span, Stream, gl::GlBuffer};
//! fn keep<'a>(buffer: &'a mut GlBuffer, gpu: &Stream) -> Result<&'a Span<f32>> {
//!     buffer.map(gpu, |span| Ok(span))
//! }
//! ```

use std::any::Any;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;

use crate::driver::sys::{CUgraphicsRegisterFlags, CUgraphicsResource, CUstream};
use crate::driver::{cu, cu_get};
use crate::error::ensure;
use crate::handle::Handle;
use crate::order::{Tracked, lock, scope};
use crate::texture::{CudaArray, Texel};
use crate::{Access, Context, Resource, Result, Span, Stream};

/// An OpenGL buffer object that CUDA can map. Dropping it waits for CUDA's last work on the buffer.
#[derive(Debug)]
#[doc(alias = "RegisteredBuffer", alias = "cuGraphicsUnregisterResource")]
pub struct GlBuffer(Registration);

/// An OpenGL texture or renderbuffer that CUDA can map. Dropping it waits for CUDA's last work on
/// the image.
#[derive(Debug)]
#[doc(alias = "RegisteredImage", alias = "cuGraphicsUnregisterResource")]
pub struct GlImage(Registration);

#[derive(Debug)]
struct Registration {
    /// Shared only with a mapping that has not ended.
    handle: Arc<Handle<CUgraphicsResource>>,
    /// Orders each mapping after the previous one, which may have been on another stream.
    turn: Resource<()>,
}

/// Keeps mapped memory valid. Unless [`end`](Self::end) unmaps it sooner, it is unmapped after its
/// last use.
struct Mapping(Mutex<Option<Arc<Handle<CUgraphicsResource>>>>);

impl Mapping {
    /// # Safety
    /// The context is bound, and `stream` comes after every use that the memory will ever have.
    unsafe fn end(&self, stream: CUstream) -> Result<()> {
        let Some(handle) = lock(&self.0).take() else { return Ok(()) };
        // SAFETY: by this function's contract, and the resource is mapped.
        unsafe { cu!(cuGraphicsUnmapResources(1, &mut handle.raw(), stream)) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the memory's record drops this after the last use, with the context bound.
        let _ = unsafe { self.end(std::ptr::null_mut()) };
    }
}

impl Registration {
    fn new(context: &Context, handle: Handle<CUgraphicsResource>) -> Self {
        Self { handle: Arc::new(handle), turn: Resource::new(context, ()) }
    }

    /// Maps, lends `work` the memory that `view` makes, and unmaps.
    fn map<M, R>(
        &mut self,
        stream: &Stream,
        view: impl FnOnce(CUgraphicsResource, Arc<Mapping>) -> Result<M>,
        record: fn(&M) -> &Arc<Tracked>,
        work: impl FnOnce(&M) -> Result<R>,
    ) -> Result<R> {
        scope::check_may_wait("mapping an OpenGL object")?;
        ensure!(
            Arc::strong_count(&self.handle) == 1,
            InvalidState,
            "the OpenGL object is still mapped: drop what was kept of its memory, and synchronise"
        );
        let raw = self.handle.raw();
        let mapping = stream.submit(&[self.turn.write()], |stream| {
            // SAFETY: the resource is registered, and not mapped.
            unsafe { cu!(cuGraphicsMapResources(1, &mut { raw }, stream)) }?;
            Ok(Arc::new(Mapping(Mutex::new(Some(Arc::clone(&self.handle))))))
        })?;
        let memory = stream.context().with_current(|| view(raw, Arc::clone(&mapping)));
        let written = memory.as_ref().ok().map(|memory| Access::whole(record(memory), true));
        let accesses: Vec<_> = written.into_iter().chain([self.turn.write()]).collect();
        // Mapping is the memory's first write, for other streams to wait for.
        let result = (memory.as_ref().map_err(Clone::clone))
            .and_then(|memory| stream.submit(&accesses, |_| Ok(())).and_then(|()| work(memory)));
        ensure!(
            written.is_none_or(|access| Arc::strong_count(access.tracked) == 1),
            InvalidState,
            "a span, array, texture or graph of the OpenGL object was kept, so it stays mapped until \
             that is dropped"
        );
        // SAFETY: no other handle to the memory is left, and all its uses are named.
        let ended = stream.submit(&accesses, |stream| unsafe { mapping.end(stream) });
        result.and_then(|value| ended.map(|()| value))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // Unregistering cannot be deferred, since OpenGL's context may be gone by then.
        let _ = self.turn.tracked().claim_for_host(true);
    }
}

fn unregister(resource: CUgraphicsResource) -> Result<()> {
    // SAFETY: a `Handle` calls this once, on a resource that no mapping holds.
    unsafe { cu!(cuGraphicsUnregisterResource(resource)) }
}

fn registered(
    context: &Context,
    name: u32,
    register: impl FnOnce() -> Result<CUgraphicsResource>,
) -> Result<Registration> {
    let raw = context.with_current(register).map_err(|error| {
        error.during(format_args!(
            "registering OpenGL's object {name}, which must have storage, in a context on {} that \
             is current on this thread",
            context.device()
        ))
    })?;
    Ok(Registration::new(context, Handle::owned(context.core(), raw, unregister)))
}

impl GlBuffer {
    /// Registers the buffer object called `name`.
    ///
    /// # Safety
    /// Until the result is dropped, OpenGL neither deletes the object nor gives it new storage, and
    /// does not use the object while it is mapped. OpenGL's context is current on each thread that
    /// maps or drops the result. Every part of the object that CUDA reads has been initialised.
    ///
    /// If a mapping's closure panics or keeps a handle to the memory, these conditions must hold
    /// until those handles are dropped too, and their work has finished.
    ///
    /// # Errors
    /// If no OpenGL context of this GPU is current, or that context has no such object.
    #[doc(alias = "cuGraphicsGLRegisterBuffer")]
    pub unsafe fn register(context: &Context, name: u32) -> Result<Self> {
        // SAFETY: by this function's contract, and only a local is written.
        registered(context, name, || unsafe { cu_get!(cuGraphicsGLRegisterBuffer(_, name, 0)) })
            .map(Self)
    }

    /// Maps the buffer, and lends its memory to `work` for use on any stream. The work that the
    /// closure submits runs after OpenGL's earlier commands and before its later ones.
    ///
    /// # Errors
    /// If `work` fails; if the size is not a whole number of `T`; inside a capture; or if `work`
    /// keeps a clone of the span. In the last case the buffer stays mapped until the clone is
    /// dropped.
    #[doc(alias = "cuGraphicsMapResources", alias = "RegisteredMapping")]
    #[doc(alias = "cuGraphicsUnmapResources")]
    #[doc(alias = "cuGraphicsResourceGetMappedPointer")]
    pub fn map<T: Pod, R>(
        &mut self,
        stream: &Stream,
        work: impl FnOnce(&Span<T>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the resource is mapped, and stays so while any span of it lives.
        let view = |raw, mapping| unsafe {
            let (mut address, mut bytes) = (0, 0);
            cu!(cuGraphicsResourceGetMappedPointer_v2(&mut address, &mut bytes, raw))?;
            Span::<u8>::borrow_raw(stream.context(), address, bytes, mapping)?.cast()
        };
        self.0.map(stream, view, Span::tracked, work)
    }
}

impl GlImage {
    /// Registers the texture or renderbuffer called `name`. `target` is `GL_TEXTURE_2D`,
    /// `GL_TEXTURE_3D`, `GL_TEXTURE_2D_ARRAY`, `GL_TEXTURE_RECTANGLE`, `GL_TEXTURE_CUBE_MAP` or
    /// `GL_RENDERBUFFER`.
    ///
    /// # Safety
    /// As for [`GlBuffer::register`].
    ///
    /// # Errors
    /// As for `GlBuffer::register`, or if the image's format has three channels, is a depth format
    /// or is multisampled.
    #[doc(alias = "cuGraphicsGLRegisterImage")]
    pub unsafe fn register(context: &Context, name: u32, target: u32) -> Result<Self> {
        let flags = CUgraphicsRegisterFlags::CU_GRAPHICS_REGISTER_FLAGS_SURFACE_LDST.0;
        // SAFETY: by this function's contract, and only a local is written.
        let register = || unsafe { cu_get!(cuGraphicsGLRegisterImage(_, name, target, flags)) };
        registered(context, name, register).map(Self)
    }

    /// Like [`GlBuffer::map`], for the image as a CUDA array: `[u8; 4]` for `GL_RGBA8`, `f32` for
    /// `GL_R32F`, and so on.
    ///
    /// # Errors
    /// As for `GlBuffer::map`, or if `T` is not the image's format.
    pub fn map<T: Texel, R>(
        &mut self,
        stream: &Stream,
        work: impl FnOnce(&CudaArray<T>) -> Result<R>,
    ) -> Result<R> {
        self.map_part(stream, 0, 0, work)
    }

    /// Like [`map`](Self::map), for one layer or face, and one mipmap level.
    ///
    /// # Errors
    /// As for `map`, or if the image has no such layer or level.
    #[doc(alias = "cuGraphicsSubResourceGetMappedArray")]
    pub fn map_part<T: Texel, R>(
        &mut self,
        stream: &Stream,
        layer: u32,
        level: u32,
        work: impl FnOnce(&CudaArray<T>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the resource is mapped, and stays so while any handle to the array lives.
        let view = |raw, mapping| unsafe {
            let array = cu_get!(cuGraphicsSubResourceGetMappedArray(_, raw, layer, level))
                .map_err(|error| error.during(format_args!("layer {layer}, level {level}")))?;
            CudaArray::<T>::borrow_raw(stream.context(), array, mapping)
        };
        self.0.map(stream, view, |array| &array.storage().tracked, work)
    }
}

macro_rules! raw_handles {
    ($($object:ident),+) => {$(
        impl $object {
            /// Takes ownership of a resource that other code registered.
            ///
            /// # Safety
            /// `raw` is an unmapped resource of this kind in `context`, registered for reading and
            /// writing, which nothing else will map or unregister. The rest is as for `register`.
            pub unsafe fn from_raw(context: &Context, raw: CUgraphicsResource) -> Self {
                Self(Registration::new(context, Handle::owned(context.core(), raw, unregister)))
            }

            /// Uses a resource that other code owns. `keep_alive` is dropped after the last use.
            ///
            /// # Safety
            /// As for [`from_raw`](Self::from_raw), for as long as `keep_alive` lives.
            pub unsafe fn borrow_raw(
                context: &Context,
                raw: CUgraphicsResource,
                keep_alive: impl Any + Send + Sync,
            ) -> Self {
                let handle = Handle::borrowed(context.core(), raw, Box::new(keep_alive));
                Self(Registration::new(context, handle))
            }

            /// The driver's handle, which is valid while `self` lives.
            pub fn as_raw(&self) -> CUgraphicsResource {
                self.0.handle.raw()
            }
        }
    )+};
}

raw_handles!(GlBuffer, GlImage);
