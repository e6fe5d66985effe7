//! A cuFFT plan, whatever its element types.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Mutex;

use cuda_sys::handles::{CUstream, cufftHandle};
use cuda_sys::v12_9::cufft::{Api, cufftResult, cufftType};
use cuda_sys::{Library, MissingSymbol};
use smallvec::SmallVec;

use super::Shape;
use super::callback::Linked;
use super::shape::{Geometry, Kind};
use crate::context::Pass;
use crate::driver::cu;
use crate::error::{ensure, error};
use crate::order::{Rank, lock_as};
use crate::{Access, Buffer, Context, ErrorKind, Graph, Resource, Result, Span, Stream, vendor};

/// Calls a cuFFT function, inside the caller's `unsafe` block, and checks its status.
macro_rules! cufft {
    ($function:ident $arguments:tt) => {
        check(stringify!($function), Api::get()?.$function $arguments)
    };
}

#[inline]
pub(super) fn check(call: &str, status: Result<cufftResult, MissingSymbol>) -> Result<()> {
    use cufftResult as S;
    let status = status?;
    let kind = match status {
        S::CUFFT_SUCCESS => return Ok(()),
        S::CUFFT_ALLOC_FAILED => ErrorKind::OutOfMemory,
        S::CUFFT_INVALID_VALUE | S::CUFFT_INVALID_SIZE => ErrorKind::InvalidArgument,
        S::CUFFT_NOT_SUPPORTED | S::CUFFT_NOT_IMPLEMENTED => ErrorKind::Unsupported,
        _ => ErrorKind::Other,
    };
    Err(vendor::failure(Library::Cufft, call, status.0, status.name(), kind))
}

/// The key of the plan cache: everything that distinguishes plans without callbacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key {
    pub(super) shape: Shape,
    pub(super) kind: Kind,
    /// The size of a complex element, to which all data must be aligned.
    pub(super) complex_size: usize,
}

impl Key {
    /// Keeps other threads' captures out during planning, since cuFFT may wait for the whole
    /// device. It is known to wait when it plans a Bluestein convolution, so only other plans are
    /// allowed inside this thread's own capture.
    pub(super) fn exclude_captures<'a>(&self, context: &'a Context) -> Result<Option<Pass<'a>>> {
        let is_direct = !self.shape.lens().iter().any(|&len| needs_convolution(len));
        match Graph::current_capture() {
            Some(_) if is_direct => Ok(None),
            Some(_) => Err(error!(
                InvalidState,
                "cuFFT cannot plan {:?} inside a capture, since a length has a prime factor above \
                 127: make the plan, or run the transform once, before it",
                self.shape.lens()
            )),
            None => vendor::exclude_captures(context, "planning a transform").map(Some),
        }
    }

    fn cufft_type(&self) -> cufftType {
        match (self.kind, self.complex_size) {
            (Kind::Complex, 8) => cufftType::CUFFT_C2C,
            (Kind::FromReal, 8) => cufftType::CUFFT_R2C,
            (Kind::ToReal, 8) => cufftType::CUFFT_C2R,
            (Kind::Complex, _) => cufftType::CUFFT_Z2Z,
            (Kind::FromReal, _) => cufftType::CUFFT_D2Z,
            (Kind::ToReal, _) => cufftType::CUFFT_Z2D,
        }
    }
}

/// Whether cuFFT transforms this length by Bluestein's convolution, because it has a large prime
/// factor.
pub(super) fn needs_convolution(len: usize) -> bool {
    let without = |mut rest: usize, factor| {
        while rest.is_multiple_of(factor) {
            rest /= factor;
        }
        rest
    };
    (2..=127).fold(len, without) > 1
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Forward = -1,
    Inverse = 1,
}

/// A cuFFT plan. It owns no work area, and its tables are only read, so several streams can run it
/// concurrently.
#[derive(Debug)]
pub(super) struct RawPlan {
    /// Locked from setting the stream and the work area until the transform is enqueued.
    handle: Mutex<Owned>,
    pub(super) key: Key,
    pub(super) geometry: Geometry,
    pub(super) work_bytes: usize,
    pub(super) callbacks: Vec<Linked>,
}

#[derive(Debug)]
struct Owned(cufftHandle);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the plan is ours, its work has finished, and its context is bound.
        let _ = Api::get().map(|api| unsafe { api.cufftDestroy(self.0) });
    }
}

impl RawPlan {
    pub(super) fn new(
        context: &Context,
        key: Key,
        callbacks: Vec<Linked>,
    ) -> Result<Resource<Self>> {
        let geometry = key.shape.resolve(key.kind)?;
        let _no_captures = key.exclude_captures(context)?;
        let (handle, work_bytes) = context
            .with_current(|| context.allocating(0, || make(&key, &geometry, &callbacks)))
            .map_err(|error| {
                let (count, lens) = (geometry.input.axes[0].0, key.shape.lens());
                error.during(format_args!("planning {count} transforms of {lens:?}"))
            })?;
        let handle = Mutex::new(handle);
        Ok(Resource::new(context, Self { handle, key, geometry, work_bytes, callbacks }))
    }

    /// Runs the plan on spans that have been cut to its extents.
    pub(super) fn run(
        plan: &Resource<Self>,
        gpu: &Stream,
        input: &Span<u8>,
        output: &Span<u8>,
        direction: Direction,
    ) -> Result<()> {
        let in_place = plan.is_in_place(input, output)?;
        let is_aligned =
            |span: &Span<u8>| span.as_raw() as usize & (plan.key.complex_size - 1) == 0;
        if !is_aligned(output) {
            // The output is copied in first, so that any gaps between its elements keep their
            // values.
            let whole = if in_place && input.len() > output.len() { input } else { output };
            let moved = copy_of(gpu, whole)?;
            let input = if in_place { moved.slice(..input.len())? } else { input.clone() };
            Self::run(plan, gpu, &input, &moved.slice(..output.len())?, direction)?;
            return gpu.copy(&moved, whole);
        }
        if !is_aligned(input) {
            return Self::run(plan, gpu, &copy_of(gpu, input)?, output, direction);
        }
        let mut own = None;
        let work = work_area(gpu, plan.work_bytes, &mut own)?;
        let source = if plan.key.kind == Kind::ToReal { input.write() } else { input.read() };
        let mut accesses = SmallVec::<[Access<'_>; 6]>::new();
        accesses.extend([plan.read(), source, output.write()]);
        accesses.extend(work.map(Span::write));
        accesses.extend(plan.callbacks.iter().filter_map(Linked::access));
        let addresses = [input.as_raw(), output.as_raw(), work.map_or(0, Span::as_raw)];
        // SAFETY: the spans are aligned, hold the plan's extents, and are named. They either do not
        // overlap, or suit a transform in place.
        gpu.submit(&accesses, |stream| unsafe { plan.enqueue(stream, addresses, direction) })
    }

    /// Whether the spans describe a transform in place. Any other overlap is an error.
    #[inline]
    pub(super) fn is_in_place(&self, input: &Span<u8>, output: &Span<u8>) -> Result<bool> {
        if !input.overlaps(output) {
            return Ok(false);
        }
        ensure!(
            input.as_raw() == output.as_raw() && self.geometry.allows_in_place(),
            InvalidArgument,
            "{input:?} and {output:?} overlap. A transform in place needs the same start and the \
             same layout, which for real data is `Shape::padded`"
        );
        Ok(true)
    }

    /// # Safety
    /// `stream` may use the input, the output and the work area as the plan does.
    #[inline]
    unsafe fn enqueue(
        &self,
        stream: CUstream,
        [input, output, work]: [u64; 3],
        direction: Direction,
    ) -> Result<()> {
        let handle = lock_as(Rank::Vendor, &self.handle);
        // SAFETY: by this function's contract, and the lock keeps other threads' settings out.
        unsafe {
            cufft!(cufftSetStream(handle.0, stream))?;
            if work != 0 {
                cufft!(cufftSetWorkArea(handle.0, work as _))?;
            }
            cufft!(cufftXtExec(handle.0, input as _, output as _, direction as c_int))
        }
    }
}

/// The work area for one run, which `own` keeps alive. A small one is the stream's cached buffer,
/// and a larger one is newly allocated.
#[inline]
fn work_area<'a>(
    gpu: &'a Stream,
    bytes: usize,
    own: &'a mut Option<Span<u8>>,
) -> Result<Option<&'a Span<u8>>> {
    /// Transforms with a work area up to this size are so quick that an allocation would be a
    /// noticeable cost.
    const SMALL: usize = 1 << 20;
    struct Small(Span<u8>);
    // SAFETY: only cuFFT sees it, as scratch memory.
    let allocate = |bytes| unsafe { gpu.uninit(bytes) }.map(Buffer::into_span);
    Ok(match bytes {
        0 => None,
        1..=SMALL if Graph::current_capture().is_none() => {
            Some(own.insert(gpu.cached(|| allocate(SMALL).map(Small))?.0.clone()))
        }
        _ => Some(own.insert(allocate(bytes)?)),
    })
}

/// A new plan, and the size of its work area. The context is bound.
fn make(key: &Key, geometry: &Geometry, callbacks: &[Linked]) -> Result<(Owned, usize)> {
    let mut lens: Vec<_> = key.shape.lens().iter().map(|&len| len as i64).collect();
    let (mut raw, mut work_bytes, rank) = (0, 0, lens.len());
    let (mut input, input_step, input_distance) = geometry.input.embedding(rank);
    let (mut output, output_step, output_distance) = geometry.output.embedding(rank);
    let (input, output) = match geometry.input.is_packed && geometry.output.is_packed {
        true => (null_mut(), null_mut()),
        false => (input.as_mut_ptr(), output.as_mut_ptr()),
    };
    // cuFFT refuses an empty batch, which is never run.
    let count = geometry.input.axes[0].0.max(1) as i64;
    // SAFETY: each list has `rank` numbers, and only locals are written.
    unsafe {
        cufft!(cufftCreate(&mut raw))?;
        let owned = Owned(raw);
        cufft!(cufftSetAutoAllocation(raw, 0))?;
        callbacks.iter().try_for_each(|callback| callback.attach(raw))?;
        cufft!(cufftMakePlanMany64(
            raw,
            rank as c_int,
            lens.as_mut_ptr(),
            input,
            input_step,
            input_distance,
            output,
            output_step,
            output_distance,
            key.cufft_type(),
            count,
            &mut work_bytes
        ))?;
        if Graph::current_capture().is_none() {
            // The tables may still be uploading on the default stream, which our streams do not
            // wait for.
            cu!(cuStreamSynchronize(null_mut()))?;
        }
        Ok((owned, work_bytes))
    }
}

pub(super) fn copy_of(gpu: &Stream, span: &Span<u8>) -> Result<Span<u8>> {
    // SAFETY: the copy is filled here.
    let copy = unsafe { gpu.uninit(span.len()) }?.into_span();
    gpu.copy(span, &copy)?;
    Ok(copy)
}
