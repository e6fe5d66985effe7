//! Describing a tensor, checking it against the hardware's rules, and encoding its map.

use std::any::type_name;
use std::ffi::c_void;

use super::{TensorElement, TensorMap};
use crate::driver::cu;
use crate::driver::sys::{
    CUtensorMap, CUtensorMapDataType, CUtensorMapFloatOOBfill, CUtensorMapInterleave,
    CUtensorMapL2promotion, CUtensorMapSwizzle,
};
use crate::error::{ensure, error};
use crate::{DeviceAttribute, Result, Span};

const MAX_RANK: usize = 5;
/// The alignment in bytes of the address, of each stride, and of the length of a tile's row.
const ALIGNMENT: usize = 16;
const MAX_TILE_SIDE: usize = 256;
const MAX_STEP: usize = 8;
const MAX_PIXELS: usize = 1024;
const NOT_INTERLEAVED: CUtensorMapInterleave = CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE;

/// How a tile's 16-byte pieces are shuffled in shared memory, to avoid bank conflicts. A row of the
/// tile may be no longer than the pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "CUtensorMapSwizzle")]
pub enum Swizzle {
    /// Within each 32 bytes.
    Bytes32 = 32,
    /// Within each 64 bytes.
    Bytes64 = 64,
    /// Within each 128 bytes.
    Bytes128 = 128,
}

/// How much the L2 cache fetches from memory at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "CUtensorMapL2promotion")]
pub enum Promotion {
    /// 64 bytes.
    Bytes64,
    /// 128 bytes.
    Bytes128,
    /// 256 bytes.
    Bytes256,
}

/// The window that one im2col copy gathers for a convolution, from a tensor of the shape
/// `[channels, width, .., images]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Im2col<'a> {
    /// For each spatial axis, how far after the image's first pixel the filter's positions begin.
    /// Padding makes it negative.
    pub lower_corner: &'a [i32],
    /// For each spatial axis, how far after the image's last pixel the filter's positions end.
    pub upper_corner: &'a [i32],
    /// How many channels of each pixel are copied: 1 to 256.
    pub channels: usize,
    /// How many pixels are copied: 1 to 1,024.
    pub pixels: usize,
}

/// A span seen as a tensor of one to five axes, from which to make a [`TensorMap`].
///
/// ```
/// use cuda_safe::{Version, tensor_map::Tensor};
///
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// // 16 rows of 30 elements, each padded to 32.
/// let image = gpu.zeros::<f32>(32 * 16)?;
/// let map = Tensor::new(&image, [30, 16]).strides([32]).tiled([8, 8]);
/// assert_eq!(map.is_ok(), gpu.device().compute_capability()? >= Version::new(9, 0));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Tensor<'a, T> {
    span: &'a Span<T>,
    shape: Vec<usize>,
    strides: Option<Vec<usize>>,
    steps: Option<Vec<usize>>,
    swizzle: Option<Swizzle>,
    promotion: Option<Promotion>,
    nan_outside: bool,
    data: CUtensorMapDataType,
}

/// A tensor that has passed the checks, in the driver's terms.
struct Checked {
    memory: Span<u8>,
    shape: Vec<u64>,
    /// The strides in bytes, and one spare item, since the driver refuses an empty list for a
    /// tensor with one axis.
    strides: Vec<u64>,
    steps: Vec<u32>,
}

impl<'a, T: TensorElement> Tensor<'a, T> {
    /// A tensor of this shape that starts at the first element of `span`. The first axis is
    /// contiguous, and the other axes are packed with no gaps.
    pub fn new(span: &'a Span<T>, shape: impl AsRef<[usize]>) -> Self {
        Self {
            span,
            shape: shape.as_ref().into(),
            strides: None,
            steps: None,
            swizzle: None,
            promotion: None,
            nan_outside: false,
            data: T::DATA,
        }
    }

    /// Sets the stride, in elements, of each axis but the first. Each stride must be a multiple of
    /// 16 bytes.
    pub fn strides(self, strides: impl AsRef<[usize]>) -> Self {
        Self { strides: Some(strides.as_ref().into()), ..self }
    }

    /// Copies only every `n`th index, from 1 to 8, of each axis but the first.
    #[doc(alias = "elementStrides")]
    pub fn steps(self, steps: impl AsRef<[usize]>) -> Self {
        Self { steps: Some(steps.as_ref().into()), ..self }
    }

    /// Shuffles each tile in shared memory.
    pub fn swizzle(self, swizzle: Swizzle) -> Self {
        Self { swizzle: Some(swizzle), ..self }
    }

    /// Widens the fetches of the L2 cache.
    pub fn l2_promotion(self, promotion: Promotion) -> Self {
        Self { promotion: Some(promotion), ..self }
    }

    /// Loads NaN for what lies outside the tensor, in place of zero.
    pub fn nan_outside(self) -> Self {
        Self { nan_outside: true, ..self }
    }

    /// The map that copies tiles of the shape `tile`, which may overhang the tensor.
    ///
    /// # Errors
    /// If the tensor does not fit in its span; if its address, a stride or the length of a tile's
    /// row is not a multiple of 16 bytes; if a side of the tile is outside 1 to 256; or if the GPU
    /// has no TMA.
    #[doc(alias = "cuTensorMapEncodeTiled")]
    pub fn tiled(&self, tile: impl AsRef<[usize]>) -> Result<TensorMap> {
        let tile = tile.as_ref();
        self.encode(
            || self.check_tile(tile),
            |map, it| {
                let tile: Vec<_> = tile.iter().map(|&side| side as u32).collect();
                let (swizzle, promotion, fill) = self.options();
                // SAFETY: `map` is writable, and each list has an item for each axis.
                unsafe {
                    cu!(cuTensorMapEncodeTiled(
                        map,
                        self.data,
                        it.rank(),
                        it.address(),
                        it.shape.as_ptr(),
                        it.strides.as_ptr(),
                        tile.as_ptr(),
                        it.steps.as_ptr(),
                        NOT_INTERLEAVED,
                        swizzle,
                        promotion,
                        fill
                    ))
                }
            },
        )
    }

    /// The map that gathers the pixels under a convolution's filter.
    ///
    /// # Errors
    /// As for [`tiled`](Self::tiled); if the tensor does not have three to five axes; or if the
    /// corners leave no pixel. Also if a corner's offset does not fit in 16 bits with one spatial
    /// axis, 8 bits with two, or 5 bits with three.
    #[doc(alias = "cuTensorMapEncodeIm2col")]
    pub fn im2col(&self, window: Im2col<'_>) -> Result<TensorMap> {
        self.encode(
            || self.check_window(window),
            |map, it| {
                let (swizzle, promotion, fill) = self.options();
                let Im2col { lower_corner, upper_corner, channels, pixels } = window;
                // SAFETY: `map` is writable, and each list has an item for each of its axes.
                unsafe {
                    cu!(cuTensorMapEncodeIm2col(
                        map,
                        self.data,
                        it.rank(),
                        it.address(),
                        it.shape.as_ptr(),
                        it.strides.as_ptr(),
                        lower_corner.as_ptr(),
                        upper_corner.as_ptr(),
                        channels as u32,
                        pixels as u32,
                        it.steps.as_ptr(),
                        NOT_INTERLEAVED,
                        swizzle,
                        promotion,
                        fill
                    ))
                }
            },
        )
    }

    fn encode(
        &self,
        check_copy: impl FnOnce() -> Result<()>,
        call: impl FnOnce(*mut CUtensorMap, &Checked) -> Result<()>,
    ) -> Result<TensorMap> {
        /// CUDA 13 aligns the struct more strictly than CUDA 12.
        #[repr(align(128))]
        struct Aligned(CUtensorMap);
        let encode = || -> Result<_> {
            let (checked, context) = (self.checked()?, self.span.context());
            check_copy()?;
            context.device().require(DeviceAttribute::TensorMapAccessSupported, "tensor maps")?;
            let mut map = Aligned(CUtensorMap::default());
            context.with_current(|| call(&mut map.0, &checked))?;
            let row = self.shape[0] * size_of::<T>();
            let spill = row.next_multiple_of(ALIGNMENT) - row;
            Ok(TensorMap { words: map.0.opaque, memory: checked.memory, spill })
        };
        let name = type_name::<T>();
        encode()
            .map_err(|error| error.during(format_args!("tensor map of {:?} {name}", self.shape)))
    }

    fn checked(&self) -> Result<Checked> {
        let (shape, address) = (&self.shape, self.span.as_raw());
        ensure!(
            (1..=MAX_RANK).contains(&shape.len()),
            InvalidArgument,
            "it must have 1 to {MAX_RANK} axes"
        );
        ensure!(
            shape.iter().all(|len| (1..=1 << 32).contains(len)),
            InvalidArgument,
            "each axis must have 1 to 2^32 elements"
        );
        ensure!(
            address.is_multiple_of(ALIGNMENT as u64),
            InvalidArgument,
            "its address {address:#x} is no multiple of {ALIGNMENT}"
        );
        ensure!(
            T::IS_FLOAT || !self.nan_outside,
            InvalidArgument,
            "its type has no NaN to fill with"
        );
        let strides = self.checked_strides()?;
        // Five lengths of up to 2^32, with strides below 2^40, cannot overflow this.
        let reach = |(&len, &stride): (&usize, &usize)| (len as u128 - 1) * stride as u128;
        let extent = shape[0] as u128 + shape[1..].iter().zip(&strides).map(reach).sum::<u128>();
        ensure!(
            extent <= self.span.len() as u128,
            InvalidArgument,
            "it reaches over {extent} elements, but its span has {}",
            self.span.len()
        );
        let steps = self.steps.clone().unwrap_or_else(|| vec![1; strides.len()]);
        ensure!(
            steps.len() == strides.len() && steps.iter().all(|step| (1..=MAX_STEP).contains(step)),
            InvalidArgument,
            "the steps {steps:?} are not one of 1 to {MAX_STEP} for each axis but the first"
        );
        Ok(Checked {
            memory: self.span.slice(..extent as usize)?.bytes(),
            shape: shape.iter().map(|&len| len as u64).collect(),
            strides: strides
                .iter()
                .map(|&stride| (stride * size_of::<T>()) as u64)
                .chain([0])
                .collect(),
            steps: [1].into_iter().chain(steps.iter().map(|&step| step as u32)).collect(),
        })
    }

    fn checked_strides(&self) -> Result<Vec<usize>> {
        let outer_axes = self.shape.len() - 1;
        let packed = self.shape[..outer_axes].iter().scan(1usize, |stride, &len| {
            *stride = stride.saturating_mul(len);
            Some(*stride)
        });
        let strides = self.strides.clone().unwrap_or_else(|| packed.collect());
        ensure!(
            strides.len() == outer_axes,
            InvalidArgument,
            "the strides {strides:?} are not one for each axis but the first"
        );
        for &stride in &strides {
            let bytes = stride as u128 * size_of::<T>() as u128;
            ensure!(
                bytes.is_multiple_of(ALIGNMENT as u128) && bytes < 1 << 40,
                InvalidArgument,
                "a stride of {stride} elements is {bytes} bytes, but must be a multiple of \
                 {ALIGNMENT} below 2^40: pad the rows, and give `strides`"
            );
        }
        Ok(strides)
    }

    fn check_tile(&self, tile: &[usize]) -> Result<()> {
        ensure!(
            tile.len() == self.shape.len()
                && tile.iter().all(|side| (1..=MAX_TILE_SIDE).contains(side)),
            InvalidArgument,
            "the tile {tile:?} does not have a side of 1 to {MAX_TILE_SIDE} for each axis"
        );
        let steps = self.steps.iter().flatten().copied().chain(std::iter::repeat(1));
        let rows = tile[1..].iter().zip(steps).map(|(side, step)| side.div_ceil(step)).product();
        self.check_copy(tile[0], rows)
    }

    fn check_window(&self, window: Im2col<'_>) -> Result<()> {
        let Im2col { lower_corner: lower, upper_corner: upper, channels, pixels } = window;
        let bits = match self.shape.len() {
            3 => 16,
            4 => 8,
            5 => 5,
            _ => return Err(error!(InvalidArgument, "im2col needs 3 to {MAX_RANK} axes")),
        };
        let (image, range) =
            (&self.shape[1..self.shape.len() - 1], -(1 << (bits - 1))..1 << (bits - 1));
        for corner in [lower, upper] {
            ensure!(
                corner.len() == image.len() && corner.iter().all(|offset| range.contains(offset)),
                InvalidArgument,
                "the corner {corner:?} does not have an offset in {range:?} for each spatial axis"
            );
        }
        ensure!(
            (0..image.len())
                .all(|axis| image[axis] as i64 + i64::from(upper[axis] - lower[axis]) > 0),
            InvalidArgument,
            "the corners {lower:?} and {upper:?} leave no pixel of an image of {image:?}"
        );
        ensure!(
            (1..=MAX_TILE_SIDE).contains(&channels) && (1..=MAX_PIXELS).contains(&pixels),
            InvalidArgument,
            "a copy takes 1 to {MAX_TILE_SIDE} channels of 1 to {MAX_PIXELS} pixels, not {channels} \
             of {pixels}"
        );
        self.check_copy(channels, pixels)
    }

    /// Checks what one copy puts in shared memory: `rows` of `row` elements.
    fn check_copy(&self, row: usize, rows: usize) -> Result<()> {
        let bytes = row * size_of::<T>();
        ensure!(
            bytes.is_multiple_of(ALIGNMENT),
            InvalidArgument,
            "a copy's rows of {row} elements are {bytes} bytes, which is no multiple of {ALIGNMENT}"
        );
        let pattern = self.swizzle.map_or(bytes, |swizzle| swizzle as usize);
        ensure!(
            bytes <= pattern,
            InvalidArgument,
            "a copy's rows of {row} elements are {bytes} bytes, more than the swizzle's {pattern}"
        );
        let device = self.span.context().device();
        let room = device.attribute(DeviceAttribute::MaxSharedMemoryPerBlockOptin)? as usize;
        ensure!(
            bytes * rows <= room,
            InvalidArgument,
            "a copy of {} bytes does not fit in the {room} of shared memory that a block can have",
            bytes * rows
        );
        Ok(())
    }

    fn options(&self) -> (CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
        use {
            CUtensorMapFloatOOBfill as Fill, CUtensorMapL2promotion as L2, CUtensorMapSwizzle as S,
        };
        let swizzle = match self.swizzle {
            None => S::CU_TENSOR_MAP_SWIZZLE_NONE,
            Some(Swizzle::Bytes32) => S::CU_TENSOR_MAP_SWIZZLE_32B,
            Some(Swizzle::Bytes64) => S::CU_TENSOR_MAP_SWIZZLE_64B,
            Some(Swizzle::Bytes128) => S::CU_TENSOR_MAP_SWIZZLE_128B,
        };
        let promotion = match self.promotion {
            None => L2::CU_TENSOR_MAP_L2_PROMOTION_NONE,
            Some(Promotion::Bytes64) => L2::CU_TENSOR_MAP_L2_PROMOTION_L2_64B,
            Some(Promotion::Bytes128) => L2::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            Some(Promotion::Bytes256) => L2::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
        };
        let fill = match self.nan_outside {
            false => Fill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            true => Fill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA,
        };
        (swizzle, promotion, fill)
    }
}

impl Tensor<'_, f32> {
    /// Rounds each element to TF32 as it is loaded, for tensor cores.
    pub fn tf32(self) -> Self {
        Self { data: CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, ..self }
    }
}

impl Checked {
    fn rank(&self) -> u32 {
        self.shape.len() as u32
    }

    fn address(&self) -> *mut c_void {
        self.memory.as_raw() as *mut _
    }
}
