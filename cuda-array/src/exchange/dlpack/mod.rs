//! DLPack: sharing arrays with PyTorch, CuPy, JAX and others in one process, without a copy.
//!
//! [`Array::to_dlpack`](crate::Array::to_dlpack) makes a [`Tensor`], and
//! [`Array::from_dlpack`](crate::Array::from_dlpack) takes one. Other libraries see it as a
//! pointer, which in Python travels in a capsule.
//!
//! ```
//! use cuda_array::dlpack::{Abi, Tensor};
//! use cuda_array::{Array, Stream};
//!
//! let (ours, theirs) = (Stream::on_device(0)?, Stream::on_device(0)?);
//! let x = Array::from_slice(&ours, [2], &[1.5f32, 2.5])?;
//! let pointer = x.to_dlpack(Abi::Versioned, &theirs)?.into_raw();
//!
//! // SAFETY: the tensor is taken once, it is ready on `theirs`, and `x` is not used again.
//! let y = unsafe { Array::<f32>::from_dlpack(&theirs, Tensor::from_raw(pointer, Abi::Versioned)?) }?;
//! assert_eq!(y.to_vec()?, [1.5, 2.5]);
//! # Ok::<(), cuda_array::Error>(())
//! ```

#![allow(unsafe_code)]

pub(super) mod abi;
pub(super) mod export;
mod import;

use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;

use cuda_safe::{Device, Error, ErrorKind, Result, Stream};

use self::abi::{DataType, Description, Legacy, Versioned};
use crate::DType;
use crate::error::ensure;

/// Which of DLPack's two structures a tensor is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Abi {
    /// `DLManagedTensorVersioned`, for a consumer whose `max_version` is 1.0 or more.
    Versioned,
    /// `DLManagedTensor`, which cannot say that it is read-only.
    Legacy,
}

impl Abi {
    /// The name of a Python capsule that holds such a tensor.
    pub fn capsule_name(self) -> &'static CStr {
        match self {
            Self::Versioned => c"dltensor_versioned",
            Self::Legacy => c"dltensor",
        }
    }

    /// The name that a consumer gives the capsule when it takes the tensor.
    pub fn used_capsule_name(self) -> &'static CStr {
        match self {
            Self::Versioned => c"used_dltensor_versioned",
            Self::Legacy => c"used_dltensor",
        }
    }
}

/// The number to pass to a producer's `__dlpack__` as `stream`, for a tensor that
/// [`from_dlpack`](crate::Array::from_dlpack) will take on this stream.
pub fn stream_number(stream: &Stream) -> i64 {
    (stream.as_raw() as i64).max(LEGACY_STREAM)
}

/// The stream numbers that are not handles.
pub(super) const NO_STREAM: i64 = -1;
pub(super) const LEGACY_STREAM: i64 = 1;
pub(super) const PER_THREAD_STREAM: i64 = 2;

/// A DLPack tensor, ours or another library's. Dropping it calls the tensor's deleter.
#[derive(Debug)]
#[doc(alias = "DLManagedTensor", alias = "DLManagedTensorVersioned")]
pub struct Tensor {
    raw: *mut c_void,
    abi: Abi,
}

// SAFETY: `Tensor` is the only owner of the C structure, and `from_raw` requires a deleter that any
// thread may call.
unsafe impl Send for Tensor {}
// SAFETY: methods that take `&self` only read the C structure, which nothing else changes.
unsafe impl Sync for Tensor {}

impl Tensor {
    /// Takes a tensor that another library made.
    ///
    /// # Safety
    /// `raw` must be null, or point to a valid tensor with the structure `abi` that nothing else
    /// will change or delete. The tensor's deleter must be callable on any thread.
    ///
    /// # Errors
    /// If `raw` is null, or the tensor's major version is not 1. In the second case its deleter has
    /// been called.
    pub unsafe fn from_raw(raw: *mut c_void, abi: Abi) -> Result<Self> {
        ensure!(!raw.is_null(), "the DLPack tensor is a null pointer");
        let tensor = Self { raw, abi };
        if abi == Abi::Versioned {
            // SAFETY: the caller promises a valid versioned tensor, and every version begins with
            // this field.
            let [major, minor] = unsafe { (*raw.cast::<Versioned>()).version };
            if major != abi::VERSION[0] {
                return Err(unsupported(format!("DLPack {major}.{minor} is not version 1")));
            }
        }
        Ok(tensor)
    }

    /// Gives up ownership of the pointer. Whoever receives it must call the deleter once.
    #[must_use = "the tensor leaks unless its deleter is called"]
    pub fn into_raw(self) -> *mut c_void {
        ManuallyDrop::new(self).raw
    }

    /// Which of DLPack's structures this tensor is.
    pub fn abi(&self) -> Abi {
        self.abi
    }

    /// The type of its elements.
    ///
    /// # Errors
    /// If the tensor's type is not an element type of arrays.
    pub fn dtype(&self) -> Result<DType> {
        let own @ DataType { code, bits, lanes } = self.description().dtype;
        DType::ALL.iter().copied().find(|&dtype| DataType::of(dtype) == own).ok_or_else(|| {
            unsupported(format!(
                "DLPack's type of code {code}, {bits} bits and {lanes} lanes is no element type"
            ))
        })
    }

    /// The GPU that the tensor is on. A tensor in managed memory may name any GPU.
    ///
    /// # Errors
    /// If the tensor is in neither device nor managed memory, or there is no such GPU.
    #[doc(alias = "__dlpack_device__")]
    pub fn device(&self) -> Result<Device> {
        let Description { device_type, device_id, .. } = self.description();
        ensure!(
            matches!(device_type, abi::CUDA | abi::CUDA_MANAGED) && device_id >= 0,
            "the tensor is on DLPack's device ({device_type}, {device_id}), which is no CUDA GPU: \
             move it to one first"
        );
        Device::get(device_id as usize)
    }

    /// Whether its producer forbids writing to it.
    pub fn is_read_only(&self) -> bool {
        // SAFETY: `raw` points to a valid `Versioned`, whose major version `from_raw` or the export
        // has fixed at 1.
        self.abi == Abi::Versioned
            && unsafe { (*self.raw.cast::<Versioned>()).flags } & abi::READ_ONLY != 0
    }

    /// Tells the consumer that the tensor is a copy, if the structure has a flag for that.
    #[cfg(feature = "pyo3")]
    pub(super) fn mark_as_copy(&mut self) {
        const IS_COPIED: u64 = 2;
        if self.abi == Abi::Versioned {
            // SAFETY: `raw` points to a valid `Versioned` of major version 1, to which `&mut self`
            // gives exclusive access.
            unsafe { (*self.raw.cast::<Versioned>()).flags |= IS_COPIED };
        }
    }

    fn description(&self) -> Description {
        // SAFETY: `raw` points to a valid tensor with the structure `abi`. A versioned one has
        // major version 1.
        unsafe {
            match self.abi {
                Abi::Versioned => (*self.raw.cast::<Versioned>()).description,
                Abi::Legacy => (*self.raw.cast::<Legacy>()).description,
            }
        }
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: `self` owns the tensor, and every version has its deleter in this place.
        unsafe {
            let deleter = match self.abi {
                Abi::Versioned => (*self.raw.cast::<Versioned>()).deleter,
                Abi::Legacy => (*self.raw.cast::<Legacy>()).deleter,
            };
            deleter.inspect(|delete| delete(self.raw));
        }
    }
}

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}
