//! The element types of a tensor map, and how the driver names them.

use bytemuck::Pod;

use crate::driver::sys::CUtensorMapDataType as Data;
use crate::{F8E4M3, F8E5M2};

mod sealed {
    pub trait Sealed {
        const DATA: super::Data;
        /// Whether the hardware treats the type as a float, and so has a NaN for it.
        const IS_FLOAT: bool;
    }
}

/// An element type that a tensor map can copy: an integer of up to 64 bits, or a float. Floats of 8
/// bits, and signed integers of up to 16 bits, are copied as unsigned integers.
pub trait TensorElement: Pod + sealed::Sealed {}

macro_rules! elements {
    ($is_float:literal: $($element:ty: $data:ident),+) => {$(
        impl sealed::Sealed for $element {
            const DATA: Data = Data::$data;
            const IS_FLOAT: bool = $is_float;
        }

        impl TensorElement for $element {}
    )+};
}

elements! { false:
    u8: CU_TENSOR_MAP_DATA_TYPE_UINT8,
    i8: CU_TENSOR_MAP_DATA_TYPE_UINT8,
    F8E4M3: CU_TENSOR_MAP_DATA_TYPE_UINT8,
    F8E5M2: CU_TENSOR_MAP_DATA_TYPE_UINT8,
    u16: CU_TENSOR_MAP_DATA_TYPE_UINT16,
    i16: CU_TENSOR_MAP_DATA_TYPE_UINT16,
    u32: CU_TENSOR_MAP_DATA_TYPE_UINT32,
    i32: CU_TENSOR_MAP_DATA_TYPE_INT32,
    u64: CU_TENSOR_MAP_DATA_TYPE_UINT64,
    i64: CU_TENSOR_MAP_DATA_TYPE_INT64
}

elements! { true: f32: CU_TENSOR_MAP_DATA_TYPE_FLOAT32, f64: CU_TENSOR_MAP_DATA_TYPE_FLOAT64 }

#[cfg(feature = "half")]
elements! { true:
    half::f16: CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
    half::bf16: CU_TENSOR_MAP_DATA_TYPE_BFLOAT16
}
