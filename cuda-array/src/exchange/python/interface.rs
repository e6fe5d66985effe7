//! Reading and writing `__cuda_array_interface__`, up to version 3.

#![allow(unsafe_code)]

use cuda_safe::sys::v12_9::driver::Api;
use cuda_safe::{Context, Device, Result};
use pyo3::exceptions::{PyAttributeError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use super::argument::no_element_type;
use super::streams::SideStream;
use crate::exchange::dlpack::LEGACY_STREAM;
use crate::exchange::foreign::Foreign;
use crate::graph::View;
use crate::layout::{Layout, checked_len};
use crate::{DType, MAX_RANK};

const VERSION: u32 = 3;

/// Another library's description of an array.
pub(super) struct Interface<'a, 'py> {
    object: &'a Bound<'py, PyAny>,
    entries: Bound<'py, PyAny>,
}

impl<'a, 'py> Interface<'a, 'py> {
    pub(super) fn of(object: &'a Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        let entries = object.getattr_opt(intern!(object.py(), "__cuda_array_interface__"))?;
        Ok(entries.map(|entries| Self { object, entries }))
    }

    /// An entry that is missing reads as `None`.
    fn entry<T: FromPyObjectOwned<'py>>(&self, key: &Bound<'py, PyString>) -> PyResult<T> {
        let value = self.entries.call_method1(intern!(key.py(), "get"), (key,))?;
        value.extract().map_err(|_| malformed(format!("{key:?} cannot be {value:?}")))
    }

    /// The address of the first element, and whether the array is read-only.
    pub(super) fn data(&self) -> PyResult<(u64, bool)> {
        let (first, flag): (Option<u64>, Bound<'py, PyAny>) =
            self.entry(intern!(self.object.py(), "data"))?;
        // Before version 2, an empty array's address could be `None`.
        Ok((first.unwrap_or(0), flag.is_truthy()?))
    }

    pub(super) fn stream(&self) -> PyResult<Option<SideStream>> {
        let number: Option<u64> = self.entry(intern!(self.object.py(), "stream"))?;
        // The specification requires the object to keep its stream alive.
        Ok(number.and_then(|number| SideStream::new(number, self.object)))
    }

    pub(super) fn elements(&self) -> PyResult<Foreign> {
        let py = self.object.py();
        let version: u32 = self.entry(intern!(py, "version"))?;
        if version > VERSION {
            return Err(malformed(format!("version {version} is newer than {VERSION}")));
        }
        if self.entry::<Option<Bound<'py, PyAny>>>(intern!(py, "mask"))?.is_some() {
            return Err(PyTypeError::new_err(
                "the array has a mask: pass its data and its mask apart",
            ));
        }
        let dtype = dtype_of(&self.entry::<String>(intern!(py, "typestr"))?)?;
        let (first, is_read_only) = self.data()?;
        Ok(Foreign { first, dtype, layout: self.layout(dtype.size() as isize)?, is_read_only })
    }

    fn layout(&self, size: isize) -> PyResult<Layout> {
        let shape: Vec<usize> = self.entry(intern!(self.object.py(), "shape"))?;
        if shape.len() > MAX_RANK {
            return Err(malformed(format!("{} axes are more than {MAX_RANK}", shape.len())));
        }
        let is_empty = checked_len(&shape)? == 0;
        let mut layout = Layout::contiguous(&shape);
        let strides: Option<Vec<isize>> = self.entry(intern!(self.object.py(), "strides"))?;
        let Some(strides) = strides.filter(|_| !is_empty) else { return Ok(layout) };
        if strides.len() != shape.len() {
            return Err(malformed(format!("strides {strides:?} do not fit shape {shape:?}")));
        }
        if shape.iter().zip(&strides).any(|(&count, stride)| count > 1 && stride % size != 0) {
            return Err(PyValueError::new_err(format!(
                "strides of {strides:?} bytes are not whole elements of {size}: pass a contiguous copy"
            )));
        }
        layout.strides = strides.iter().map(|stride| stride / size).collect();
        Ok(layout)
    }

    /// The interface names no device, so ask the driver which device the address belongs to.
    pub(super) fn device(&self, elements: &Foreign) -> PyResult<Device> {
        let current = current_device()?;
        if elements.layout.len() == 0 {
            return Ok(current);
        }
        let info = Context::primary(current)?.pointer_info(elements.first)?;
        info.map(|info| info.device).ok_or_else(|| {
            malformed(format!(
                "CUDA knows no memory at {:#x}: pass an array on a GPU",
                elements.first
            ))
        })
    }
}

/// The GPU that this thread's Python code uses, so that no context is started on another.
fn current_device() -> Result<Device> {
    let (first, mut raw) = (Device::get(0)?, 0);
    // SAFETY: the call writes only to `raw`, a local variable.
    match unsafe { Api::get()?.cuCtxGetDevice(&mut raw) }?.result() {
        Ok(()) => Device::from_raw(raw),
        // The thread has no context.
        Err(_) => Ok(first),
    }
}

fn malformed(what: String) -> PyErr {
    PyValueError::new_err(format!("`__cuda_array_interface__`: {what}"))
}

/// NumPy's letter for the kind of a type. It has none for `bf16`.
fn kind(dtype: DType) -> Option<char> {
    use DType::*;
    match dtype {
        Bool => Some('b'),
        I8 | I16 | I32 | I64 => Some('i'),
        U8 | U16 | U32 | U64 => Some('u'),
        F16 | F32 | F64 => Some('f'),
        C64 | C128 => Some('c'),
        BF16 => None,
    }
}

fn dtype_of(typestr: &str) -> PyResult<DType> {
    let mut letters = typestr.chars();
    let (order, letter, size) = (letters.next(), letters.next(), letters.as_str().parse().ok());
    let is_it = |it: &DType| letter.is_some() && kind(*it) == letter && Some(it.size()) == size;
    match (DType::ALL.iter().copied().find(is_it), order) {
        (Some(dtype), Some('>')) if dtype.size() > 1 => Err(PyTypeError::new_err(format!(
            "the array's type `{typestr}` is big-endian: pass one of little-endian {dtype}"
        ))),
        (Some(dtype), Some('<' | '>' | '|' | '=')) => Ok(dtype),
        _ => Err(PyTypeError::new_err(no_element_type(format!("`{typestr}` is no element type")))),
    }
}

/// The interface of a view whose work has been ordered before the legacy default stream.
pub(super) fn describe<'py>(py: Python<'py>, view: &View) -> PyResult<Bound<'py, PyDict>> {
    let (dtype, layout) = (view.dtype, &view.layout);
    let kind = kind(dtype).ok_or_else(|| {
        let message = format!("`__cuda_array_interface__` has no {dtype}: use `from_dlpack`");
        PyAttributeError::new_err(message)
    })?;
    let (size, is_empty) = (dtype.size(), layout.len() == 0);
    let in_bytes = layout.strides.iter().map(|stride| stride.wrapping_mul(size as isize));
    let strides = (!is_empty && !layout.is_contiguous()).then(|| PyTuple::new(py, in_bytes));
    let entries = PyDict::new(py);
    entries.set_item("version", VERSION)?;
    entries.set_item("shape", PyTuple::new(py, &layout.shape)?)?;
    entries.set_item("strides", strides.transpose()?)?;
    entries.set_item("typestr", format!("{}{kind}{size}", if size == 1 { '|' } else { '<' }))?;
    entries.set_item("data", (if is_empty { 0 } else { view.address() }, !view.writable))?;
    entries.set_item("stream", LEGACY_STREAM)?;
    Ok(entries)
}
