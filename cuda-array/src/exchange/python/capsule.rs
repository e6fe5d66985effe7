//! DLPack's tensors in Python's capsules.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use pyo3::{ffi, intern};

use crate::exchange::dlpack::{Abi, Tensor, abi};

const ABIS: [Abi; 2] = [Abi::Versioned, Abi::Legacy];
/// DLPack's `kDLCPU` and `kDLCUDAHost`.
const ON_THE_HOST: [i32; 2] = [1, 3];

/// Asks the object for its tensor, for use on the stream with this number. Drop the tensor only
/// while attached to the interpreter.
pub(super) fn request(object: &Bound<'_, PyAny>, stream: i64) -> PyResult<Tensor> {
    let py = object.py();
    let (keywords, max_version) = (PyDict::new(py), intern!(py, "max_version"));
    keywords.set_item(intern!(py, "stream"), stream)?;
    keywords.set_item(max_version, <(u32, u32)>::from(abi::VERSION))?;
    let call = || object.call_method(intern!(py, "__dlpack__"), (), Some(&keywords));
    let capsule = call().or_else(|error| match error.is_instance_of::<PyTypeError>(py) {
        // A producer from before DLPack 1.0 does not know that keyword.
        true => keywords.del_item(max_version).and_then(|()| call()),
        false => Err(error),
    });
    take(&capsule.map_err(|error| explain(object, error))?)
}

/// If the object is not on a CUDA device, an error that says what to pass instead; otherwise
/// `error`. The device is queried only after a failure, so that successful calls do not pay for the
/// query.
#[cold]
pub(super) fn explain(object: &Bound<'_, PyAny>, error: PyErr) -> PyErr {
    let device = object.call_method0("__dlpack_device__").and_then(|it| it.extract::<(i32, i32)>());
    let place = match device {
        Ok((abi::CUDA | abi::CUDA_MANAGED, _)) | Err(_) => return error,
        Ok((kind, _)) if ON_THE_HOST.contains(&kind) => "in the host's memory".into(),
        Ok(device) => format!("on DLPack's device {device:?}"),
    };
    PyTypeError::new_err(format!(
        "the array is {place}: pass one on a CUDA device, such as `cupy.asarray(x)`, `x.cuda()` or \
         `jax.device_put(x)`"
    ))
}

fn take(returned: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let unused = returned.cast::<PyCapsule>().ok().and_then(|capsule| {
        let abi = ABIS.into_iter().find(|abi| capsule.is_valid_checked(Some(abi.capsule_name())));
        Some((capsule, abi?))
    });
    let Some((capsule, abi)) = unused else {
        let message =
            format!("`__dlpack__` returned {returned:?}, which is no unused DLPack capsule");
        return Err(PyValueError::new_err(message));
    };
    let raw = capsule.pointer_checked(Some(abi.capsule_name()))?;
    // SAFETY: `capsule` is a live capsule, and the name is static, so it outlives the capsule.
    if unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), abi.used_capsule_name().as_ptr()) } != 0 {
        return Err(PyErr::fetch(returned.py()));
    }
    // SAFETY: a capsule with that name is trusted to hold a tensor of this structure. Renaming the
    // capsule has made us the tensor's owner.
    Ok(unsafe { Tensor::from_raw(raw.as_ptr(), abi) }?)
}

/// A capsule that deletes the tensor unless a consumer takes it.
pub(super) fn give(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyCapsule>> {
    let abi = tensor.abi();
    let raw = NonNull::new(tensor.into_raw()).expect("a tensor is not null");
    // SAFETY: the tensor lives until the destructor or a consumer deletes it. If no capsule could
    // be made, we still own the tensor and may take it back.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, raw, abi.capsule_name(), Some(delete_unused))
            .inspect_err(|_| drop(Tensor::from_raw(raw.as_ptr(), abi)))
    }
}

/// # Safety
/// `capsule` is from [`give`], and is being destroyed.
unsafe extern "C" fn delete_unused(capsule: *mut ffi::PyObject) {
    for abi in ABIS {
        let name = abi.capsule_name().as_ptr();
        // SAFETY: while the capsule has its original name, it still owns the tensor. Neither call
        // raises in that case, so a pending exception is left as it is.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, name) != 0 {
                drop(Tensor::from_raw(ffi::PyCapsule_GetPointer(capsule, name), abi));
            }
        }
    }
}
