//! Copies, of one row or many.

use super::image::array;
use super::pointers::In;
use crate::device::MAX_PITCH;
use crate::driver::{Context, Driver, Handle, Locked, Outcome, Region, Stream, Work, code, ensure};
use crate::memory::{Allocation, Kind, Reach, space};
use crate::order::Tick;
use cuda_sys::v12_9::driver::{CUDA_MEMCPY2D, CUDA_MEMCPY3D, CUDA_MEMCPY3D_PEER, CUmemorytype};

const HOST: CUmemorytype = CUmemorytype::CU_MEMORYTYPE_HOST;
const DEVICE: CUmemorytype = CUmemorytype::CU_MEMORYTYPE_DEVICE;
const ARRAY: CUmemorytype = CUmemorytype::CU_MEMORYTYPE_ARRAY;
const ANY: CUmemorytype = CUmemorytype::CU_MEMORYTYPE_UNIFIED;

/// One end of a copy, as the caller gives it.
#[derive(Clone, Copy)]
struct End {
    memory: CUmemorytype,
    /// A pointer, or an array's handle.
    address: u64,
    origin: [usize; 3],
    pitch: usize,
    height: usize,
}

impl End {
    fn at(memory: CUmemorytype, address: u64) -> Self {
        Self { memory, address, origin: [0; 3], pitch: 0, height: 0 }
    }

    /// Finds the memory, and checks that `extent` lies inside it.
    fn region(mut self, driver: &Driver, extent: [usize; 3], verb: &str) -> Outcome<Region> {
        let ends = [0, 1, 2].map(|axis| self.origin[axis].saturating_add(extent[axis]));
        ensure(self.memory.name().is_some() && self.address != 0, code::INVALID_VALUE)?;
        if self.memory == ARRAY {
            let (image, _) = array(driver, self.address)?;
            (self.pitch, self.height) = (image.pitch, image.extent[1]);
            let fits =
                ends[0] <= self.pitch && ends[1] <= self.height && ends[2] <= image.extent[2];
            let is_whole =
                [self.origin[0], extent[0]].iter().all(|x| x.is_multiple_of(image.texel.bytes()));
            ensure(fits && is_whole, code::INVALID_VALUE)?;
        }
        let rows_fit = ends[0] <= self.pitch && self.pitch <= MAX_PITCH as usize;
        ensure(rows_fit || ends[1..] == [1, 1], code::INVALID_VALUE)?;
        ensure(ends[1] <= self.height || ends[2] == 1, code::INVALID_VALUE)?;
        let strides = [self.pitch, self.pitch.saturating_mul(self.height)];
        let distance = |[x, y, z]: [usize; 3]| {
            x.checked_add(y.checked_mul(strides[0])?)?.checked_add(z.checked_mul(strides[1])?)
        };
        let start = distance(self.origin).and_then(|skip| self.address.checked_add(skip as u64));
        let len = distance([extent[0], extent[1] - 1, extent[2] - 1]);
        let (start, len) = start.zip(len).ok_or(code::INVALID_VALUE)?;

        let found = space::find(start);
        let is_on_device = space::is_device_address(start);
        ensure(!(is_on_device && self.memory == HOST), code::INVALID_VALUE)?;
        if let Some(allocation) = &found
            && let Some(offset) = allocation.offset_of(start, len)
        {
            return Ok(Region { allocation: allocation.clone(), offset, extent, strides });
        }
        if is_on_device || found.is_some() {
            return Err(
                space::explain(verb, start, len, Tick::MAX).failing_with(code::INVALID_VALUE)
            );
        }
        ensure(self.memory != DEVICE, code::INVALID_VALUE)?;
        // SAFETY: the caller keeps its memory valid for the copy. An ordinary copy has finished
        // with the memory when the call returns. For a captured copy, the caller must keep the
        // memory valid for as long as it launches the graph.
        let allocation = unsafe { Allocation::borrowed(Kind::Pageable, start as *mut u8, len) };
        Ok(Region { allocation, offset: 0, extent, strides })
    }
}

/// Rows of device memory that start `pitch` bytes apart.
pub(super) fn rows_to_write(
    driver: &Driver,
    address: u64,
    pitch: usize,
    extent: [usize; 3],
) -> Outcome<Region> {
    End { pitch, ..End::at(DEVICE, address) }.region(driver, extent, "writes")
}

/// Copies pageable memory to a staging buffer, so that its owner may reuse the memory at once.
fn stage(source: &Region) -> Outcome<Region> {
    let extent @ [width, height, depth] = source.extent;
    let allocation = Allocation::new(Kind::Pageable, width * height * depth, Reach::everywhere());
    let allocation = allocation.ok_or(code::OUT_OF_MEMORY)?;
    let staged = Region { allocation, offset: 0, extent, strides: [width, width * height] };
    staged.copy_from(source);
    Ok(staged)
}

/// Checks and queues a copy. `stream` is `None` for the synchronous calls.
fn copy(
    driver: &mut Locked,
    to: End,
    from: End,
    extent: [usize; 3],
    stream: Option<Handle<Stream>>,
) -> Outcome {
    let (queue, _) =
        driver.current().and_then(|_| driver.stream(stream.unwrap_or(Handle::NULL)))?;
    if extent.contains(&0) {
        return Ok(());
    }
    let (to, mut from) =
        (to.region(driver, extent, "writes")?, from.region(driver, extent, "reads")?);
    let is_captured = driver.is_capturing(queue)?;
    let touches_host = to.allocation.is_on_host() || from.allocation.is_on_host();
    let stays_on_host = to.allocation.is_on_host() && from.allocation.is_on_host();
    let waits =
        !is_captured && (to.is_pageable() || stays_on_host) || stream.is_none() && touches_host;
    if from.is_pageable() && !waits && !is_captured {
        from = driver.unlocked(|| stage(&from))?;
    }
    driver.submit(queue, "a copy", Work::Copy { to, from })?;
    if waits { driver.synchronize(queue) } else { Ok(()) }
}

fn copy_row(
    driver: &mut Locked,
    to: (CUmemorytype, u64),
    from: (CUmemorytype, u64),
    len: usize,
    stream: Option<Handle<Stream>>,
) -> Outcome {
    copy(driver, End::at(to.0, to.1), End::at(from.0, from.1), [len, 1, 1], stream)
}

/// Reads one end out of any of the three structs that describe a copy.
macro_rules! end {
    (
        $copy:ident: $memory:ident $host:ident $device:ident $array:ident $pitch:ident,
        $origin:expr, $height:expr
    ) => {
        End {
            memory: $copy.$memory,
            address: match $copy.$memory {
                HOST => $copy.$host as u64,
                ARRAY => $copy.$array as u64,
                _ => $copy.$device,
            },
            origin: $origin,
            pitch: $copy.$pitch,
            height: $height,
        }
    };
}

fn copy_2d(driver: &mut Locked, it: CUDA_MEMCPY2D, stream: Option<Handle<Stream>>) -> Outcome {
    let (to, from) = ([it.dstXInBytes, it.dstY, 0], [it.srcXInBytes, it.srcY, 0]);
    let to = end!(it: dstMemoryType dstHost dstDevice dstArray dstPitch, to, 0);
    let from = end!(it: srcMemoryType srcHost srcDevice srcArray srcPitch, from, 0);
    copy(driver, to, from, [it.WidthInBytes, it.Height, 1], stream)
}

macro_rules! copy_3d {
    ($driver:ident, $description:ident, $stream:expr) => {{
        let it = $description.get()?;
        let (to, from) = ([it.dstXInBytes, it.dstY, it.dstZ], [it.srcXInBytes, it.srcY, it.srcZ]);
        let to = end!(it: dstMemoryType dstHost dstDevice dstArray dstPitch, to, it.dstHeight);
        let from = end!(it: srcMemoryType srcHost srcDevice srcArray srcPitch, from, it.srcHeight);
        ensure(it.srcLOD == 0 && it.dstLOD == 0, code::INVALID_VALUE)?;
        copy($driver, to, from, [it.WidthInBytes, it.Height, it.Depth], $stream)
    }};
}

calls!(
    fn cuMemcpy(driver: &mut Locked, to: u64, from: u64, len: usize) -> Outcome {
        copy_row(driver, (ANY, to), (ANY, from), len, None)
    }

    fn cuMemcpyHtoD_v2(driver: &mut Locked, to: u64, from: In<u8>, len: usize) -> Outcome {
        copy_row(driver, (DEVICE, to), (HOST, from.address()), len, None)
    }

    fn cuMemcpyDtoH_v2(driver: &mut Locked, to: *mut u8, from: u64, len: usize) -> Outcome {
        copy_row(driver, (HOST, to as u64), (DEVICE, from), len, None)
    }

    fn cuMemcpyDtoD_v2(driver: &mut Locked, to: u64, from: u64, len: usize) -> Outcome {
        copy_row(driver, (DEVICE, to), (DEVICE, from), len, None)
    }

    fn cuMemcpyAsync(
        driver: &mut Locked,
        to: u64,
        from: u64,
        len: usize,
        stream: Handle<Stream>,
    ) -> Outcome {
        copy_row(driver, (ANY, to), (ANY, from), len, Some(stream))
    }

    fn cuMemcpyHtoDAsync_v2(
        driver: &mut Locked,
        to: u64,
        from: In<u8>,
        len: usize,
        stream: Handle<Stream>,
    ) -> Outcome {
        copy_row(driver, (DEVICE, to), (HOST, from.address()), len, Some(stream))
    }

    fn cuMemcpyDtoHAsync_v2(
        driver: &mut Locked,
        to: *mut u8,
        from: u64,
        len: usize,
        stream: Handle<Stream>,
    ) -> Outcome {
        copy_row(driver, (HOST, to as u64), (DEVICE, from), len, Some(stream))
    }

    fn cuMemcpyDtoDAsync_v2(
        driver: &mut Locked,
        to: u64,
        from: u64,
        len: usize,
        stream: Handle<Stream>,
    ) -> Outcome {
        copy_row(driver, (DEVICE, to), (DEVICE, from), len, Some(stream))
    }

    fn cuMemcpyPeerAsync(
        driver: &mut Locked,
        to: u64,
        to_context: Handle<Context>,
        from: u64,
        from_context: Handle<Context>,
        len: usize,
        stream: Handle<Stream>,
    ) -> Outcome {
        driver.healthy(to_context)?;
        driver.healthy(from_context)?;
        copy_row(driver, (DEVICE, to), (DEVICE, from), len, Some(stream))
    }

    fn cuMemcpy2D_v2(driver: &mut Locked, description: In<CUDA_MEMCPY2D>) -> Outcome {
        copy_2d(driver, description.get()?, None)
    }

    fn cuMemcpy2DAsync_v2(
        driver: &mut Locked,
        description: In<CUDA_MEMCPY2D>,
        stream: Handle<Stream>,
    ) -> Outcome {
        copy_2d(driver, description.get()?, Some(stream))
    }

    fn cuMemcpy3D_v2(driver: &mut Locked, description: In<CUDA_MEMCPY3D>) -> Outcome {
        copy_3d!(driver, description, None)
    }

    fn cuMemcpy3DAsync_v2(
        driver: &mut Locked,
        description: In<CUDA_MEMCPY3D>,
        stream: Handle<Stream>,
    ) -> Outcome {
        copy_3d!(driver, description, Some(stream))
    }

    fn cuMemcpy3DPeerAsync(
        driver: &mut Locked,
        description: In<CUDA_MEMCPY3D_PEER>,
        stream: Handle<Stream>,
    ) -> Outcome {
        copy_3d!(driver, description, Some(stream))
    }
);
