//! The shapes of CUDA arrays, and a device's limits on them.

use crate::DeviceAttribute as A;
use crate::driver::sys::{CUDA_ARRAY3D_DESCRIPTOR, CUDA_ARRAY3D_LAYERED};
use crate::error::ensure;
use crate::{Device, Result};

/// The size of a [`CudaArray`](super::CudaArray) in elements, `x` first, and how kernels index it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "ArrayDescriptor3D", alias = "array3d_flags")]
pub enum ArrayShape {
    /// A width, for `tex1D`.
    D1(usize),
    /// A width and a height, for `tex2D`.
    D2([usize; 2]),
    /// A width, a height and a depth, for `tex3D`.
    D3([usize; 3]),
    /// A width and a number of layers, for `tex1DLayered`.
    Layered1D(usize, usize),
    /// A width and a height, and a number of layers, for `tex2DLayered`.
    Layered2D([usize; 2], usize),
}

/// The attribute that limits each axis, where there is such an axis.
pub(super) type Limits = [Option<A>; 3];

macro_rules! limits {
    ($x:ident) => {
        [Some(A::$x), None, None]
    };
    ($x:ident, $y:ident) => {
        [Some(A::$x), Some(A::$y), None]
    };
    ($x:ident, _, $z:ident) => {
        [Some(A::$x), None, Some(A::$z)]
    };
    ($x:ident, $y:ident, $z:ident) => {
        [Some(A::$x), Some(A::$y), Some(A::$z)]
    };
}

pub(super) const GATHER: Limits =
    limits!(MaximumTexture2DGatherWidth, MaximumTexture2DGatherHeight);
pub(super) const LINEAR: Limits = limits!(MaximumTexture1DLinearWidth);
pub(super) const PITCHED: Limits =
    limits!(MaximumTexture2DLinearWidth, MaximumTexture2DLinearHeight);

impl ArrayShape {
    /// The shape's extent as a [`Region`](crate::Region), in which layers lie along `z`.
    pub fn extent(self) -> [usize; 3] {
        match self {
            Self::D1(x) => [x, 1, 1],
            Self::D2([x, y]) => [x, y, 1],
            Self::D3(extent) => extent,
            Self::Layered1D(x, layers) => [x, 1, layers],
            Self::Layered2D([x, y], layers) => [x, y, layers],
        }
    }

    /// The limits on textures, and on surfaces.
    pub(super) fn limits(self) -> [Limits; 2] {
        match self {
            Self::D1(_) => [limits!(MaximumTexture1DWidth), limits!(MaximumSurface1DWidth)],
            Self::D2(_) => [
                limits!(MaximumTexture2DWidth, MaximumTexture2DHeight),
                limits!(MaximumSurface2DWidth, MaximumSurface2DHeight),
            ],
            Self::D3(_) => [
                limits!(MaximumTexture3DWidth, MaximumTexture3DHeight, MaximumTexture3DDepth),
                limits!(MaximumSurface3DWidth, MaximumSurface3DHeight, MaximumSurface3DDepth),
            ],
            Self::Layered1D(..) => [
                limits!(MaximumTexture1DLayeredWidth, _, MaximumTexture1DLayeredLayers),
                limits!(MaximumSurface1DLayeredWidth, _, MaximumSurface1DLayeredLayers),
            ],
            Self::Layered2D(..) => [
                limits!(
                    MaximumTexture2DLayeredWidth,
                    MaximumTexture2DLayeredHeight,
                    MaximumTexture2DLayeredLayers
                ),
                limits!(
                    MaximumSurface2DLayeredWidth,
                    MaximumSurface2DLayeredHeight,
                    MaximumSurface2DLayeredLayers
                ),
            ],
        }
    }

    /// The driver's form, in which an axis that is not there has the size 0.
    pub(super) fn descriptor(self) -> CUDA_ARRAY3D_DESCRIPTOR {
        let (extent, [axes, _]) = (self.extent(), self.limits());
        let [x, y, z] = [0, 1, 2].map(|axis| axes[axis].map_or(0, |_| extent[axis]));
        let layered = matches!(self, Self::Layered1D(..) | Self::Layered2D(..));
        let flags = if layered { CUDA_ARRAY3D_LAYERED } else { 0 };
        CUDA_ARRAY3D_DESCRIPTOR {
            Width: x,
            Height: y,
            Depth: z,
            Flags: flags,
            ..Default::default()
        }
    }

    pub(super) fn of(descriptor: &CUDA_ARRAY3D_DESCRIPTOR) -> Self {
        let layered = descriptor.Flags & CUDA_ARRAY3D_LAYERED != 0;
        match (descriptor.Width, descriptor.Height, descriptor.Depth) {
            (x, 0, 0) => Self::D1(x),
            (x, y, 0) => Self::D2([x, y]),
            (x, 0, layers) => Self::Layered1D(x, layers),
            (x, y, layers) if layered => Self::Layered2D([x, y], layers),
            (x, y, z) => Self::D3([x, y, z]),
        }
    }
}

fn largest(device: Device, limits: Limits) -> Result<[usize; 3]> {
    let [x, y, z] = limits.map(|limit| limit.map_or(Ok(1), |limit| device.attribute(limit)));
    Ok([x?, y?, z?].map(|size| size as usize))
}

pub(super) fn fits(device: Device, extent: [usize; 3], limits: Limits) -> Result<bool> {
    let mut axes = extent.into_iter().zip(largest(device, limits)?);
    Ok(axes.all(|(size, most)| (1..=most).contains(&size)))
}

pub(super) fn check(device: Device, extent: [usize; 3], limits: Limits, what: &str) -> Result<()> {
    ensure!(
        fits(device, extent, limits)?,
        InvalidArgument,
        "{what} cannot have {extent:?} elements: {device} takes from [1, 1, 1] to {:?}",
        largest(device, limits)?
    );
    Ok(())
}
