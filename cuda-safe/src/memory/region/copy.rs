//! Copies between regions. A copy from or to a host slice is staged through pinned chunks, one tile
//! at a time.

use std::sync::Arc;

use bytemuck::Pod;

use super::{Layout, OnGpu, Place, Region, RegionSource, RegionTarget};
use crate::driver::cu;
use crate::driver::sys::{CUDA_MEMCPY3D, CUDA_MEMCPY3D_PEER, CUarray, CUdeviceptr, CUmemorytype};
use crate::error::ensure;
use crate::handle::Raw;
use crate::memory::room_for;
use crate::memory::staging::CHUNK;
use crate::order::{Reach, scope};
use crate::{Access, Result, Span, Stream};

/// The longest distance between rows that the driver's copies take, on every GPU.
pub(super) const MAX_PITCH: usize = i32::MAX as usize;

impl Stream {
    /// Copies one [`Region`] into another of the same extent. Each may be in a slice, in any kind
    /// of buffer or in a CUDA array, of any context.
    ///
    /// With a slice at either end, the call behaves like [`copy_from_host`](Self::copy_from_host)
    /// or [`copy_to_host`](Self::copy_to_host), and has finished with the slice when it returns.
    /// Otherwise it behaves like [`copy`](Self::copy).
    ///
    /// # Errors
    /// As for those methods; if the extents differ or the regions overlap; or if a buffer's rows
    /// have gaps between them and start 2 GiB or more apart.
    #[doc(alias = "cuMemcpy2DAsync", alias = "cuMemcpy3DAsync", alias = "cuMemcpy3DPeerAsync")]
    #[doc(alias = "memcpy_htoa", alias = "memcpy_atoh", alias = "memcpy_dtoa")]
    #[doc(alias = "memcpy_atod", alias = "memcpy_atoa", alias = "memcpy2DToArray")]
    pub fn copy_region<T: Pod>(
        &self,
        mut from: Region<impl RegionSource<T>>,
        mut to: Region<impl RegionTarget<T>>,
    ) -> Result<()> {
        ensure!(
            from.extent() == to.extent(),
            InvalidArgument,
            "copy: the source has an extent of {:?}, but the target {:?}",
            from.extent(),
            to.extent()
        );
        if from.layout.is_empty() || size_of::<T>() == 0 {
            return Ok(());
        }
        let [source, target] = [from.layout, to.layout].map(|it| it.in_bytes(size_of::<T>()));
        // SAFETY: a region lies inside its memory, which is borrowed until this returns. A slice
        // that is written is borrowed mutably.
        unsafe {
            match (from.memory.place(), to.memory.place()) {
                (Place::Gpu(from), Place::Gpu(to)) => {
                    self.copy_on_gpu(&End(from, source), &End(to, target))
                }
                (Place::Slice(from), Place::Gpu(to)) => {
                    self.send_rows(from, source, &End(to, target))
                }
                (Place::Gpu(from), Place::Slice(to)) => {
                    self.receive_rows(&End(from, source), to, target)
                }
                (Place::Slice(from), Place::Slice(to)) => {
                    copy_rows(from.get(), source, to.get(), target);
                    Ok(())
                }
            }
        }
    }

    /// Waits for the stream, and copies a region into a new `Vec`, row after row.
    ///
    /// # Errors
    /// As for [`copy_region`](Self::copy_region).
    pub fn download_region<T: Pod>(&self, from: Region<impl RegionSource<T>>) -> Result<Vec<T>> {
        let (extent, len) = (from.extent(), from.layout.len());
        let mut host = room_for::<T>(len)?;
        // SAFETY: `len` elements were reserved, and zeros are a valid `Pod`. (`resize` would loop
        // over zero-sized elements too, of which there can be 2⁶⁴.)
        unsafe {
            host.as_mut_ptr().write_bytes(0, len);
            host.set_len(len);
        }
        self.copy_region(from, Region::of_slice_mut(&mut host, extent)?)?;
        Ok(host)
    }

    /// # Safety
    /// `layout` lies inside readable memory at `from`, and has the extent of `to`.
    unsafe fn send_rows(&self, from: Raw<*mut u8>, layout: Layout, to: &End<'_>) -> Result<()> {
        scope::check_may_wait("a copy from a borrowed slice")?;
        to.check_pitch()?;
        self.in_chunks(to.access(true)?, layout.tiles(CHUNK), |mut chunk, tile| {
            let (packed, mut staged) = (Layout::dense(tile.extent), chunk.host_mut()?);
            // SAFETY: by this function's contract, and a tile fits in a chunk.
            unsafe { copy_rows(from.get(), layout.part(tile), staged.as_mut_ptr(), packed) };
            drop(staged);
            self.copy_on_gpu(&End(OnGpu::Span(chunk.span()), packed), &to.part(tile))
        })
    }

    /// # Safety
    /// `layout` lies inside the caller's own memory at `to`, and has the extent of `from`.
    unsafe fn receive_rows(&self, from: &End<'_>, to: Raw<*mut u8>, layout: Layout) -> Result<()> {
        scope::check_may_wait("a copy to a borrowed slice")?;
        from.check_pitch()?;
        self.in_chunks(from.access(false)?, layout.tiles(CHUNK), |chunk, tile| {
            let packed = Layout::dense(tile.extent);
            self.copy_on_gpu(&from.part(tile), &End(OnGpu::Span(chunk.span()), packed))?;
            let staged = chunk.host()?;
            // SAFETY: by this function's contract; a tile fits in a chunk, and no two tiles overlap.
            unsafe { copy_rows(staged.as_ptr(), packed, to.get(), layout.part(tile)) };
            Ok(())
        })
    }

    /// Copies between two ends of the same extent.
    pub(super) fn copy_on_gpu(&self, from: &End<'_>, to: &End<'_>) -> Result<()> {
        if let (Some(from), Some(to)) = (from.as_span(), to.as_span()) {
            return self.copy(&from?, &to?);
        }
        from.check_pitch().and(to.check_pitch())?;
        ensure!(!from.overlaps(to), InvalidArgument, "copy: the two regions overlap");
        let accesses = [from.access(false)?, to.access(true)?];
        self.wait_if_on_host(&accesses)?;

        let (here, [width, height, depth]) = (self.context().as_raw(), from.1.extent);
        let [from_context, to_context] = accesses.map(|access| match access.tracked.reach {
            Reach::Host => here,
            _ => access.tracked.core.raw(),
        });
        let (from, to) = (from.describe(), to.describe());
        macro_rules! description {
            ($name:ident { $($more:tt)* }) => {
                $name {
                    srcMemoryType: from.memory,
                    srcDevice: from.address,
                    srcArray: from.array,
                    srcXInBytes: from.origin[0],
                    srcY: from.origin[1],
                    srcZ: from.origin[2],
                    srcPitch: from.pitch,
                    srcHeight: from.rows,
                    dstMemoryType: to.memory,
                    dstDevice: to.address,
                    dstArray: to.array,
                    dstXInBytes: to.origin[0],
                    dstY: to.origin[1],
                    dstZ: to.origin[2],
                    dstPitch: to.pitch,
                    dstHeight: to.rows,
                    WidthInBytes: width,
                    Height: height,
                    Depth: depth,
                    $($more)*
                    ..Default::default()
                }
            };
        }
        // SAFETY: both boxes lie inside their memory, do not overlap, and are named in the
        // submission.
        self.submit(&accesses, |stream| unsafe {
            if (from_context, to_context) == (here, here) {
                return cu!(cuMemcpy3DAsync_v2(&description!(CUDA_MEMCPY3D {}), stream));
            }
            let across = description!(CUDA_MEMCPY3D_PEER {
                srcContext: from_context,
                dstContext: to_context,
            });
            cu!(cuMemcpy3DPeerAsync(&across, stream))
        })
    }
}

/// # Safety
/// The layouts have the same extent. `source` lies inside readable memory at `from`, and `target`
/// inside separate, writable memory at `to`.
unsafe fn copy_rows(from: *const u8, source: Layout, to: *mut u8, target: Layout) {
    let contiguous = source.is_contiguous() && target.is_contiguous();
    let (width, count) =
        if contiguous { (source.len(), 1) } else { (source.extent[0], usize::MAX) };
    for (read, written) in source.rows().zip(target.rows()).take(count) {
        // SAFETY: by this function's contract.
        unsafe { to.add(written).copy_from_nonoverlapping(from.add(read), width) };
    }
}

/// The source or the target of a copy: a box of bytes that is not empty, and lies inside memory
/// that the GPU can reach.
pub(super) struct End<'a>(pub(super) OnGpu<'a>, pub(super) Layout);

/// An [`End`] in the form that the driver takes.
struct Described {
    memory: CUmemorytype,
    address: CUdeviceptr,
    array: CUarray,
    origin: [usize; 3],
    pitch: usize,
    rows: usize,
}

impl End<'_> {
    pub(super) fn part(&self, tile: super::Tile) -> Self {
        Self(self.0.clone(), self.1.part(tile))
    }

    /// The same bytes as a span, if they have no gaps.
    pub(super) fn as_span(&self) -> Option<Result<Span<u8>>> {
        match &self.0 {
            OnGpu::Span(span) if self.1.is_contiguous() => Some(span.slice(self.1.bounds())),
            _ => None,
        }
    }

    pub(super) fn access(&self, write: bool) -> Result<Access<'_>> {
        let access = match &self.0 {
            OnGpu::Span(span) if write => span.write().within(self.1.bounds())?,
            OnGpu::Span(span) => span.read().within(self.1.bounds())?,
            OnGpu::Array(array) => array.access(write),
        };
        Ok(access.by_copy())
    }

    pub(super) fn check_pitch(&self) -> Result<()> {
        let pitch = self.1.whole[0];
        ensure!(
            pitch <= MAX_PITCH || self.1.is_contiguous(),
            InvalidArgument,
            "rows are {pitch} bytes apart, but the driver takes at most {MAX_PITCH}"
        );
        Ok(())
    }

    fn overlaps(&self, other: &End<'_>) -> bool {
        match (&self.0, &other.0) {
            (OnGpu::Span(ours), OnGpu::Span(theirs)) => {
                self.1.overlaps(ours.as_raw() as usize, other.1, theirs.as_raw() as usize)
            }
            (OnGpu::Array(ours), OnGpu::Array(theirs)) => {
                Arc::ptr_eq(&ours.tracked, &theirs.tracked) && self.1.overlaps(0, other.1, 0)
            }
            _ => false,
        }
    }

    fn describe(&self) -> Described {
        let layout = &self.1;
        match &self.0 {
            OnGpu::Span(span) => {
                let [pitch, rows, _] =
                    if layout.is_contiguous() { layout.extent } else { layout.whole };
                Described {
                    memory: match span.tracked().reach {
                        Reach::Host => CUmemorytype::CU_MEMORYTYPE_UNIFIED,
                        _ => CUmemorytype::CU_MEMORYTYPE_DEVICE,
                    },
                    address: span.as_raw() + layout.bounds().start as u64,
                    array: std::ptr::null_mut(),
                    origin: [0; 3],
                    pitch,
                    rows,
                }
            }
            OnGpu::Array(array) => Described {
                memory: CUmemorytype::CU_MEMORYTYPE_ARRAY,
                address: 0,
                array: array.raw.get(),
                origin: layout.origin,
                pitch: 0,
                rows: 0,
            },
        }
    }
}
