//! From a Python object to an array: choosing the protocol, and ordering our stream after its
//! owner's.

#![allow(unsafe_code)]

use cuda_safe::{Device, Span};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;

use super::interface::Interface;
use super::libraries::{self, Library};
use super::loan::{self, Caller, Loan, Reuse};
use super::release::{self, Held};
use super::result::PyArray;
use super::streams::{SideStream, Streams};
use super::{AnyArray, capsule};
use crate::exchange::dlpack::{LEGACY_STREAM, NO_STREAM};
use crate::exchange::foreign::Foreign;
use crate::{Array, DType, Element};

/// Another library's array of `T`s, without a copy.
impl<T: Element> FromPyObject<'_, '_> for Array<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        release::drain(object.py());
        if let Ok(ours) = object.cast_exact::<PyArray>() {
            return ours.get().array().typed();
        }
        let offer = Offer::of(&object)?;
        if offer.dtype() != T::DTYPE {
            return Err(PyTypeError::new_err(wrong_type(offer.dtype(), &[T::DTYPE])));
        }
        offer.accept(object.py())
    }
}

/// Another library's array, without a copy.
impl FromPyObject<'_, '_> for AnyArray {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        release::drain(object.py());
        match object.cast_exact::<PyArray>() {
            Ok(ours) => Ok(crate::__with_array!(ours.get().array(), array => array.view().into())),
            Err(_) => Self::accept(object.py(), Offer::of(&object)?),
        }
    }
}

/// What an object says of its memory.
pub(super) struct Offer {
    elements: Foreign,
    device: Device,
    /// Keeps the memory alive.
    owner: Held,
    /// The stream that its library works on, if that is known and is not a default one.
    side: Option<SideStream>,
    reuse: Reuse,
}

impl Offer {
    fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        match libraries::owner_of(object)? {
            Some(Library::InOrder(library)) => {
                library.check_sign(object)?;
                // We order the streams ourselves, which is cheaper than having the library do it in
                // Python.
                let mut offer = Self::by_dlpack(object, NO_STREAM)?;
                offer.side = library.current_stream(object.py(), offer.device)?;
                Ok(Self { reuse: Reuse::InOrder, ..offer })
            }
            Some(Library::Immutable) => {
                let mut offer = Self::by_dlpack(object, LEGACY_STREAM)?;
                offer.elements.is_read_only = true;
                Ok(offer)
            }
            None => Self::of_unknown(object),
        }
    }

    fn of_unknown(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let interface = Interface::of(object);
        if object.hasattr(intern!(object.py(), "__dlpack__"))? {
            let mut offer = Self::by_dlpack(object, LEGACY_STREAM)?;
            // DLPack does not give the producer's stream, and its legacy structure has no read-only
            // flag. `__cuda_array_interface__` may give both, but it fails for some arrays that
            // DLPack can describe, so its failure is ignored.
            if let Ok(Some(interface)) = interface {
                offer.side = interface.stream()?;
                offer.elements.is_read_only |= interface.data()?.1;
            }
            return Ok(offer);
        }
        let Some(interface) = interface? else {
            return Err(PyTypeError::new_err(format!(
                "`{}` is not a GPU array: pass one from CuPy, PyTorch, JAX or Numba, or any object with \
                 `__dlpack__` or `__cuda_array_interface__`",
                object.get_type().name()?
            )));
        };
        let (elements, side) = (interface.elements()?, interface.stream()?);
        let (device, owner) = (interface.device(&elements)?, Held::new(object.clone().unbind()));
        Ok(Self { elements, device, owner, side, reuse: Reuse::AtOnce })
    }

    fn by_dlpack(object: &Bound<'_, PyAny>, stream: i64) -> PyResult<Self> {
        let tensor = capsule::request(object, stream)?;
        let device = tensor.device().map_err(|error| capsule::explain(object, error.into()))?;
        tensor.dtype().map_err(|error| PyTypeError::new_err(no_element_type(error)))?;
        let elements = tensor.elements()?;
        Ok(Self { elements, device, owner: Held::new(tensor), side: None, reuse: Reuse::AtOnce })
    }

    pub(super) fn dtype(&self) -> DType {
        self.elements.dtype
    }

    /// Makes the array. The caller must have checked that `T` is the right type.
    pub(super) fn accept<T: Element>(self, py: Python<'_>) -> PyResult<Array<T>> {
        let Self { elements, device, owner, side, reuse } = self;
        let streams = Streams::of(device)?;
        if reuse == Reuse::AtOnce {
            loan::limit_backlog(py, &streams, elements.first)?;
        }
        let (first, caller) = (elements.first, Caller::follow(&streams.work, side)?);
        let array = elements.into_array(&streams.work, |address, len| {
            let memory = loan::Memory { first, bytes: len.saturating_mul(size_of::<T>()), owner };
            let loan = Loan::new(&streams, &caller, memory, reuse);
            // SAFETY: the Python side is trusted to describe its memory correctly. Its work so far
            // is ordered before `work`, and the loan's drop keeps the memory alive until `work` is
            // done with it.
            unsafe { Span::borrow_raw_in_order(&streams.work, address, len, loan) }
        })?;
        loan::remember(&caller, array.parts().1);
        Ok(array)
    }
}

pub(super) fn wrong_type(given: DType, expected: &[DType]) -> String {
    let names: Vec<_> = expected.iter().map(DType::to_string).collect();
    format!(
        "the array holds {given}: pass one of {}, by `astype` or, in PyTorch, `to`",
        names.join(" or ")
    )
}

pub(super) fn no_element_type(cause: impl std::fmt::Display) -> String {
    format!("{cause}: pass an array of bool, of integers, or of floats of at least 16 bits")
}
