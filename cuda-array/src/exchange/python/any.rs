//! An array whose element type is known only at run time.

use std::any::Any;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::argument::{Offer, wrong_type};
use crate::{Array, Complex, DType, Element, bf16, f16};

/// Evaluates an expression for whichever [`Array`] an [`AnyArray`] holds, as a generic closure
/// would: `with_array!(x, x => x.t().into())`.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_array {
    ($any:expr, $array:pat => $body:expr) => {
        $crate::__with_array!(
            @arms $any, $array => $body; Bool I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64 C64 C128
        )
    };
    (@arms $any:expr, $array:pat => $body:expr; $($variant:ident)+) => {
        match $any {
            $($crate::python::AnyArray::$variant($array) => $body,)+
            #[allow(unreachable_patterns)]
            _ => ::std::unreachable!("the macro lists every variant"),
        }
    };
}

macro_rules! any_array {
    ($($variant:ident: $type:ty),+) => {
        /// An argument or a result of any element type. Match on it to choose by the type, or use
        /// [`with_array!`](super::with_array) to do the same for all.
        #[derive(Debug)]
        #[non_exhaustive]
        pub enum AnyArray {
            $(#[doc = concat!("An array of `", stringify!($type), "`.")] $variant(Array<$type>),)+
        }

        impl AnyArray {
            pub(super) fn accept(py: Python<'_>, offer: Offer) -> PyResult<Self> {
                match offer.dtype() {
                    $(DType::$variant => offer.accept(py).map(Self::$variant),)+
                }
            }
        }

        impl<T: Element> From<Array<T>> for AnyArray {
            fn from(array: Array<T>) -> Self {
                let (stream, view) = array.parts();
                match T::DTYPE {
                    $(DType::$variant => Self::$variant(Array::new(stream, view.clone())),)+
                }
            }
        }
    };
}

any_array! {
    Bool: bool, I8: i8, I16: i16, I32: i32, I64: i64, U8: u8, U16: u16, U32: u32, U64: u64, F16: f16,
    BF16: bf16, F32: f32, F64: f64, C64: Complex<f32>, C128: Complex<f64>
}

impl AnyArray {
    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        __with_array!(self, array => array.dtype())
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        __with_array!(self, array => array.shape())
    }

    /// A view of the array as an `Array<T>`. Use it for an argument that must have the same type as
    /// another.
    ///
    /// # Errors
    /// A `TypeError` that names both types, if they differ.
    pub fn typed<T: Element>(&self) -> PyResult<Array<T>> {
        let array: &dyn Any = __with_array!(self, array => array);
        array.downcast_ref().map(Array::view).ok_or_else(|| self.type_error(&[T::DTYPE]))
    }

    /// The `TypeError` of a function that takes only the `expected` types.
    pub fn type_error(&self, expected: &[DType]) -> PyErr {
        PyTypeError::new_err(wrong_type(self.dtype(), expected))
    }
}
