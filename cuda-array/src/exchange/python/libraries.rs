//! What we need to know about CuPy, PyTorch and JAX beyond what DLPack says. This module never
//! imports any of them.

use cuda_safe::Device;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};

use super::streams::SideStream;

pub(super) enum Library {
    InOrder(&'static InOrder),
    /// JAX, whose legacy tensors cannot say that they are read-only.
    Immutable,
}

/// A library that works on a current stream, and reuses freed memory in that stream's order.
pub(super) struct InOrder {
    class: Export,
    /// Takes a device's number, and gives a stream object.
    current_stream: Export,
    /// The name of the stream object's attribute that holds the handle.
    handle: fn(Python<'_>) -> &Bound<'_, PyString>,
    /// Whether its arrays have `is_neg`.
    negates_lazily: bool,
}

static IN_ORDER: [InOrder; 2] = [
    InOrder {
        class: Export::new(|py| intern!(py, "cupy"), &["ndarray"]),
        current_stream: Export::new(|py| intern!(py, "cupy"), &["cuda", "get_current_stream"]),
        handle: |py| intern!(py, "ptr"),
        negates_lazily: false,
    },
    InOrder {
        class: Export::new(|py| intern!(py, "torch"), &["Tensor"]),
        current_stream: Export::new(|py| intern!(py, "torch"), &["cuda", "current_stream"]),
        handle: |py| intern!(py, "cuda_stream"),
        negates_lazily: true,
    },
];
static JAX_ARRAY: Export = Export::new(|py| intern!(py, "jax"), &["Array"]);

pub(super) fn owner_of(array: &Bound<'_, PyAny>) -> PyResult<Option<Library>> {
    let is_of =
        |class: &Export| class.get(array.py())?.map_or(Ok(false), |it| array.is_instance(it));
    for library in &IN_ORDER {
        if is_of(&library.class)? {
            return Ok(Some(Library::InOrder(library)));
        }
    }
    Ok(is_of(&JAX_ARRAY)?.then_some(Library::Immutable))
}

/// If `handle` is some library's current stream, that stream, with a reference that keeps it alive.
pub(super) fn find_stream(py: Python<'_>, device: Device, handle: u64) -> Option<SideStream> {
    // A library that cannot tell, such as a PyTorch without CUDA, is not the one that gave the
    // handle.
    let current = |library: &InOrder| library.current_stream(py, device).ok().flatten();
    IN_ORDER.iter().filter_map(current).find(|stream| stream.handle() == handle)
}

impl InOrder {
    /// Refuses a lazily negated tensor. PyTorch's `z.conj().imag` is the memory of `z.imag` with a
    /// negation flag, which its `__dlpack__` drops.
    pub(super) fn check_sign(&self, array: &Bound<'_, PyAny>) -> PyResult<()> {
        if self.negates_lazily && array.call_method0(intern!(array.py(), "is_neg"))?.is_truthy()? {
            return Err(PyValueError::new_err(
                "the tensor's memory holds the negatives of its values: pass `x.resolve_neg()`",
            ));
        }
        Ok(())
    }

    /// The library's current stream. `None` if that is a default stream, or the library is not
    /// loaded.
    pub(super) fn current_stream(
        &self,
        py: Python<'_>,
        device: Device,
    ) -> PyResult<Option<SideStream>> {
        let Some(function) = self.current_stream.get(py)? else { return Ok(None) };
        let stream = function.call1((device.ordinal(),))?;
        Ok(SideStream::new(stream.getattr((self.handle)(py))?.extract()?, &stream))
    }
}

/// Something that a Python module exports, cached from the first time that it is found.
struct Export {
    module: fn(Python<'_>) -> &Bound<'_, PyString>,
    path: &'static [&'static str],
    found: PyOnceLock<Py<PyAny>>,
}

impl Export {
    const fn new(
        module: fn(Python<'_>) -> &Bound<'_, PyString>,
        path: &'static [&'static str],
    ) -> Self {
        Self { module, path, found: PyOnceLock::new() }
    }

    fn get<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<Option<&'a Bound<'py, PyAny>>> {
        static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
        if let Some(found) = self.found.get(py) {
            return Ok(Some(found.bind(py)));
        }
        let mut found = MODULES.import(py, "sys", "modules")?.get_item((self.module)(py))?;
        for name in self.path {
            // Another thread may be half way through importing the module.
            found = found.map(|parent| parent.getattr_opt(name)).transpose()?.flatten();
        }
        Ok(found.map(|found| self.found.get_or_init(py, || found.unbind()).bind(py)))
    }
}
