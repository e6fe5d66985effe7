//! From an array to a Python object that other libraries can take.

#![allow(unsafe_code)]

use std::sync::OnceLock;

use cuda_safe::Stream;
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyTuple};

use super::streams::Streams;
use super::{AnyArray, capsule, interface, libraries, loan, release};
use crate::exchange::dlpack::export::Afterwards;
use crate::exchange::dlpack::{Abi, LEGACY_STREAM, NO_STREAM, PER_THREAD_STREAM, Tensor, abi};
use crate::exchange::overdue;
use crate::graph::View;
use crate::{__with_array as with_array, Array, Element};

/// An object with `__dlpack__` and `__cuda_array_interface__`, over the same memory.
impl<'py, T: Element> IntoPyObject<'py> for Array<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        AnyArray::from(self).into_pyobject(py)
    }
}

/// As for an [`Array`].
impl<'py> IntoPyObject<'py> for AnyArray {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        loan::order_recent_callers()?;
        overdue::retry();
        release::drain(py);
        Ok(Bound::new(py, PyArray { described: OnceLock::new(), array: self })?.into_any())
    }
}

/// An array on a GPU. `cupy.from_dlpack`, `torch.from_dlpack`, `jax.numpy.from_dlpack` and
/// `numba.cuda.as_cuda_array` take it without a copy.
#[pyclass(frozen, name = "Array", module = "cuda_array")]
pub(super) struct PyArray {
    /// An export on behalf of the consumers of `__cuda_array_interface__`, which hold this object
    /// and name no stream.
    described: OnceLock<Tensor>,
    array: AnyArray,
}

impl PyArray {
    pub(super) fn array(&self) -> &AnyArray {
        &self.array
    }

    fn parts(&self) -> (&Stream, &View) {
        with_array!(&self.array, array => array.parts())
    }

    /// The legacy default stream of the array's context.
    fn default_stream(&self) -> PyResult<Stream> {
        let own = self.parts().0;
        let work = Streams::of(own.device())?.work;
        if work.context() != own.context() {
            return Err(PyBufferError::new_err(
                "the array is not in its GPU's primary context, where Python's libraries work",
            ));
        }
        Ok(work)
    }

    /// The stream that waits for our work, and what our side waits for once the consumer is done.
    fn consumer(&self, py: Python<'_>, number: i64) -> PyResult<(Option<Stream>, Afterwards)> {
        let default = self.default_stream()?;
        let lasting = |stream: Stream| (Some(stream.clone()), Afterwards::Follow(stream));
        let context = self.parts().0.context();
        Ok(match number {
            // Each thread's default stream is ordered against the legacy one.
            LEGACY_STREAM | PER_THREAD_STREAM => lasting(default),
            NO_STREAM => (None, Afterwards::FollowContext),
            3.. => match libraries::find_stream(py, context.device(), number as u64) {
                Some(side) => lasting(side.borrow(context)),
                None => {
                    // SAFETY: the consumer is trusted to name a stream of the array's context,
                    // which is used only during its call.
                    let stream = unsafe { Stream::borrow_raw(context, number as _, ()) };
                    (Some(stream), Afterwards::FollowContext)
                }
            },
            _ => {
                let message = format!("{number} is no stream: pass 1 for the default one");
                return Err(PyValueError::new_err(message));
            }
        })
    }
}

#[pymethods]
impl PyArray {
    /// The size of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.array.shape())
    }

    /// NumPy's name for the type of the elements.
    #[getter]
    fn dtype(&self) -> String {
        self.array.dtype().to_string()
    }

    fn __repr__(&self) -> String {
        with_array!(&self.array, array => format!("{array:?}"))
    }

    /// Without this, NumPy would wrap the object in an array of objects.
    #[pyo3(signature = (dtype = None, copy = None))]
    #[expect(unused_variables, reason = "NumPy passes them by these names")]
    fn __array__(&self, dtype: Option<&Bound<'_, PyAny>>, copy: Option<bool>) -> PyResult<()> {
        Err(PyTypeError::new_err(
            "the array is on a GPU, and NumPy cannot read it there: copy it to the host with \
             `cupy.from_dlpack(y).get()` or `torch.from_dlpack(y).cpu().numpy()`",
        ))
    }

    fn __dlpack_device__(&self) -> (i32, usize) {
        (abi::CUDA, self.parts().0.device().ordinal())
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<i64>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, usize)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let own = self.__dlpack_device__();
        if let Some(other) = dl_device.filter(|&device| device != own) {
            return Err(PyBufferError::new_err(format!(
                "the array is on DLPack's device {own:?}, not {other:?}: take it there, and then move it"
            )));
        }
        let abi =
            if max_version.is_some_and(|it| it.0 >= 1) { Abi::Versioned } else { Abi::Legacy };
        let needs_copy = abi == Abi::Legacy && !self.parts().1.writable;
        if needs_copy && copy == Some(false) {
            return Err(PyBufferError::new_err(
                "the array is read-only, which DLPack before 1.0 cannot say: allow a copy",
            ));
        }
        let (waiting, afterwards) = self.consumer(py, stream.unwrap_or(LEGACY_STREAM))?;
        let tensor = if needs_copy || copy == Some(true) {
            let mut tensor = with_array!(&self.array, it => it.copy()?.export(abi, waiting.as_ref(), afterwards))?;
            tensor.mark_as_copy();
            tensor
        } else {
            with_array!(&self.array, it => it.export(abi, waiting.as_ref(), afterwards))?
        };
        capsule::give(py, tensor)
    }

    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (entries, default) = (interface::describe(py, self.parts().1)?, self.default_stream()?);
        with_array!(&self.array, array => array.hand_over(Abi::Versioned, Some(&default)))?;
        if self.described.get().is_none() {
            let afterwards = Afterwards::FollowContext;
            let tensor =
                with_array!(&self.array, it => it.export(Abi::Versioned, None, afterwards))?;
            // If another thread set this first, its tensor serves just as well.
            let _ = self.described.set(tensor);
        }
        Ok(entries)
    }
}
