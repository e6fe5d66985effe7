//! How a texture turns coordinates into values.

use std::any::type_name;

use super::Texel;
use crate::Result;
use crate::driver::sys::{
    CU_TRSF_NORMALIZED_COORDINATES, CU_TRSF_READ_AS_INTEGER, CUDA_TEXTURE_DESC, CUaddress_mode,
    CUarray_format, CUfilter_mode,
};
use crate::error::ensure;

/// What a coordinate outside a texture reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "address_mode")]
pub enum AddressMode {
    /// The nearest element.
    #[default]
    Clamp,
    /// The [border colour](Sampling::border).
    Border,
    /// The texture, repeated. This needs [normalized
    /// coordinates](Sampling::normalized_coordinates).
    Wrap,
    /// The texture, repeated and flipped each time. This needs normalized coordinates too.
    Mirror,
}

/// What a coordinate between elements reads. The element `i` has its centre at `i + 0.5`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "filter_mode")]
pub enum Filter {
    /// The element that the coordinate lies in.
    #[default]
    Point,
    /// A blend of the neighbouring elements, with weights in steps of 1/256. This needs values that
    /// are read as floats.
    Linear,
}

/// The settings of a [`Texture`](super::Texture). By default a kernel reads elements unconverted
/// and by their index, and coordinates outside the texture are clamped.
///
/// ```
/// use cuda_safe::texture::{AddressMode, Filter, Sampling};
///
/// let tiled = Sampling::new().normalized_coordinates().address(AddressMode::Wrap);
/// let smooth = tiled.filter(Filter::Linear);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
#[doc(alias = "TextureDescriptor")]
pub struct Sampling {
    address: [AddressMode; 3],
    filter: Filter,
    normalized_coordinates: bool,
    normalized_values: bool,
    border: [f32; 4],
}

impl Sampling {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what coordinates outside the texture read, on every axis.
    pub fn address(self, mode: AddressMode) -> Self {
        self.address_by_axis([mode; 3])
    }

    /// Sets what coordinates outside the texture read, along `x`, `y` and `z`.
    pub fn address_by_axis(self, address: [AddressMode; 3]) -> Self {
        Self { address, ..self }
    }

    /// Sets what coordinates between elements read.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// Makes coordinates run from 0 to 1 across the texture.
    pub fn normalized_coordinates(self) -> Self {
        Self { normalized_coordinates: true, ..self }
    }

    /// Reads integers of 8 or 16 bits as floats: from 0 to 1 if they are unsigned, and from -1 to 1
    /// if they are signed.
    pub fn normalized_values(self) -> Self {
        Self { normalized_values: true, ..self }
    }

    /// Sets each channel of the colour that [`AddressMode::Border`] reads, in place of zero. This
    /// needs values that are read as floats.
    pub fn border(self, border: [f32; 4]) -> Self {
        Self { border, ..self }
    }

    /// Converts to the driver's form. Refuses settings that the driver would ignore silently, or
    /// refuse without saying why.
    pub(super) fn describe<T: Texel>(self) -> Result<CUDA_TEXTURE_DESC> {
        use CUarray_format as F;
        let is_float = matches!(T::FORMAT, F::CU_AD_FORMAT_FLOAT | F::CU_AD_FORMAT_HALF);
        let (name, is_narrow) = (type_name::<T>(), size_of::<T>() < 4 * T::COUNT as usize);
        ensure!(
            !self.normalized_values || (is_narrow && !is_float),
            InvalidArgument,
            "only integers of 8 or 16 bits have normalized values, and {name} is not made of those"
        );
        let reads_floats = is_float || self.normalized_values;
        ensure!(
            reads_floats || (self.filter == Filter::Point && self.border == [0.0; 4]),
            InvalidArgument,
            "a linear filter or a border colour needs floats, but {name} is read as integers{}",
            if is_narrow { ": ask for normalized values" } else { "" }
        );
        for mode in self.address {
            ensure!(
                self.normalized_coordinates
                    || matches!(mode, AddressMode::Clamp | AddressMode::Border),
                InvalidArgument,
                "the address mode {mode:?} needs normalized coordinates"
            );
        }
        let flag = |set: bool, flag: u32| if set { flag } else { 0 };
        Ok(CUDA_TEXTURE_DESC {
            addressMode: self.address.map(|mode| match mode {
                AddressMode::Clamp => CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP,
                AddressMode::Border => CUaddress_mode::CU_TR_ADDRESS_MODE_BORDER,
                AddressMode::Wrap => CUaddress_mode::CU_TR_ADDRESS_MODE_WRAP,
                AddressMode::Mirror => CUaddress_mode::CU_TR_ADDRESS_MODE_MIRROR,
            }),
            filterMode: match self.filter {
                Filter::Point => CUfilter_mode::CU_TR_FILTER_MODE_POINT,
                Filter::Linear => CUfilter_mode::CU_TR_FILTER_MODE_LINEAR,
            },
            flags: flag(self.normalized_coordinates, CU_TRSF_NORMALIZED_COORDINATES)
                | flag(!reads_floats, CU_TRSF_READ_AS_INTEGER),
            borderColor: self.border,
            ..Default::default()
        })
    }
}
