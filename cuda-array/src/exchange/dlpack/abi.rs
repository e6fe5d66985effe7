//! The C structures of DLPack 1.0.

#![allow(unsafe_code)]

use std::ffi::c_void;

use crate::DType;

pub(in crate::exchange) const VERSION: [u32; 2] = [1, 0];
pub(super) const READ_ONLY: u64 = 1;
pub(in crate::exchange) const CUDA: i32 = 2;
pub(in crate::exchange) const CUDA_MANAGED: i32 = 13;

/// A tensor's deleter. Its argument is the [`Versioned`] or the [`Legacy`] that holds it.
pub(super) type Deleter = Option<unsafe extern "C" fn(*mut c_void)>;

/// `DLTensor`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Description {
    pub(super) data: *mut c_void,
    pub(super) device_type: i32,
    pub(super) device_id: i32,
    pub(super) ndim: i32,
    pub(super) dtype: DataType,
    pub(super) shape: *const i64,
    /// In elements. Null means row-major.
    pub(super) strides: *const i64,
    pub(super) byte_offset: u64,
}

/// `DLManagedTensorVersioned`. Only the first three fields are the same in other major versions.
#[repr(C)]
pub(super) struct Versioned {
    pub(super) version: [u32; 2],
    pub(super) manager: *mut c_void,
    pub(super) deleter: Deleter,
    pub(super) flags: u64,
    pub(super) description: Description,
}

/// `DLManagedTensor`.
#[repr(C)]
pub(super) struct Legacy {
    pub(super) description: Description,
    pub(super) manager: *mut c_void,
    pub(super) deleter: Deleter,
}

/// `DLDataType`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub(super) struct DataType {
    pub(super) code: u8,
    pub(super) bits: u8,
    pub(super) lanes: u16,
}

impl DataType {
    pub(super) fn of(dtype: DType) -> Self {
        use DType::*;
        let code = match dtype {
            I8 | I16 | I32 | I64 => 0,
            U8 | U16 | U32 | U64 => 1,
            F16 | F32 | F64 => 2,
            BF16 => 4,
            C64 | C128 => 5,
            Bool => 6,
        };
        Self { code, bits: 8 * dtype.size() as u8, lanes: 1 }
    }
}

static_assertions::assert_eq_size!(Description, [u64; 6]);
static_assertions::assert_eq_size!(Versioned, [u64; 10]);
static_assertions::assert_eq_size!(Legacy, [u64; 8]);
