//! The element types, at compile time and at run time.

#![allow(unsafe_code)]

pub(crate) mod mixing;

use std::fmt;

use bytemuck::{NoUninit, Pod};
use half::{bf16, f16};
use num_complex::Complex;

use self::mixing::{Kind, TakesScalar};
use self::sealed::Part;

/// A type that an [`Array`](crate::Array) can hold: `bool`, the integers up to 64 bits,
/// [`f16`](struct@f16), [`bf16`], `f32`, `f64`, and [`Complex`] of the last two.
///
/// ```
/// # use cuda_array::{Array, Element, Result};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// fn last<T: Element>(x: &Array<T>) -> Result<T> {
///     x.slice(cuda_array::idx![-1])?.item()
/// }
/// assert!(last(&Array::from_slice(&gpu, [2], &[false, true])?)?);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "an array cannot hold `{Self}`",
    note = "elements are `bool`, the integers of a fixed size such as `i64`, the floats, and `Complex`",
    note = "`Complex<T>` needs the bound `T: Precision`"
)]
pub trait Element:
    sealed::Sealed<Kind = Kind<Self>>
    + TakesScalar<Self>
    + NoUninit
    + PartialEq
    + fmt::Debug
    + Send
    + Sync
{
    /// The same type as a value.
    const DTYPE: DType;
    /// The type as it is stored in device memory. That is `u8` for `bool`, where any nonzero byte
    /// is true, and the type itself otherwise.
    type Stored: Pod;
    /// The type of its sum and product: 64 bits wide for `bool` and the integers.
    type Sum: Number;
    /// The type of its mean: `f64` for `bool` and the integers.
    type Mean: Inexact;
    /// The type of its absolute value and its parts: itself, unless it is complex.
    type Real: Ordered;

    /// The value nearest to `value`, for constants in generic code. Integers truncate and saturate,
    /// and for `bool` the result is `value > 0.0`.
    #[doc(alias = "from_f64")]
    fn nearest(value: f64) -> Self;

    /// The real part, to the precision of `f64`.
    #[doc(alias = "to_f64")]
    fn approximate(self) -> f64;
}

/// Every element type but `bool`.
#[diagnostic::on_unimplemented(
    message = "this needs an array of numbers, not of `{Self}`",
    note = "to compute with a mask, convert it with `.cast::<f32>()` or use `where_`; to combine masks, use `&`, `|` and `!`"
)]
pub trait Number: Element {}
/// Every element type but the complex ones.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no order",
    note = "of a complex array, take `.abs()` or `.real()` first"
)]
pub trait Ordered: Element<Real = Self> + PartialOrd {
    /// The largest finite value, for generic code.
    #[doc(alias = "iinfo", alias = "finfo")]
    fn largest_finite() -> Self {
        Self::nearest(Self::DTYPE.largest())
    }

    /// The lowest finite value: 0 if the type is unsigned.
    fn lowest_finite() -> Self {
        Self::nearest(if Self::DTYPE.is_float() {
            -Self::DTYPE.largest()
        } else {
            f64::NEG_INFINITY
        })
    }
}
/// The integers and the real floats.
#[diagnostic::on_unimplemented(
    message = "this needs an array of real numbers, not of `{Self}`",
    note = "convert it with `.cast::<f32>()`; of a complex array, take `.abs()` or `.real()`"
)]
pub trait Real: Number + Ordered {}
/// `bool` and the integers.
#[diagnostic::on_unimplemented(
    message = "this needs an array of `bool` or of integers, not of `{Self}`",
    note = "a comparison such as `.greater(0.0)` makes a mask, and `^` is not `.power(..)`"
)]
pub trait Bits: Ordered {}
/// The integers.
#[diagnostic::on_unimplemented(
    message = "this needs an array of integers, not of `{Self}`",
    note = "convert it with `.cast::<i64>()`"
)]
pub trait Integer: Real + Bits {}
/// The real and the complex floats.
#[diagnostic::on_unimplemented(
    message = "this needs an array of floats, not of `{Self}`",
    note = "convert it with `.cast::<f32>()`; in generic code, use the bound `T: Precision`"
)]
pub trait Inexact: Number<Sum = Self, Mean = Self> + TakesScalar<f64> + TakesScalar<i32> {}
/// The real floats, including the 16-bit ones. [`Precision`](crate::Precision) covers only `f32`
/// and `f64`, and allows more operations.
#[diagnostic::on_unimplemented(
    message = "this needs an array of real floats, not of `{Self}`",
    note = "convert it with `.cast::<f32>()`; of a complex array, take `.abs()` or `.real()`"
)]
pub trait Float: Real + Inexact {}

pub(crate) mod sealed {
    /// The bound that the solvers need. Without the feature `cusolver` it is just `Pod`.
    #[cfg(not(feature = "cusolver"))]
    use bytemuck::Pod as Solvable;
    #[cfg(feature = "cusolver")]
    use cuda_safe::blas::Scalar as Solvable;

    use super::{Complex, DType, Element, Float, Pod};

    pub trait Sealed {
        /// Always `Kind<Self>`. A bound that uses this name is not resolved until `Self` is known.
        type Kind: ?Sized;
    }

    /// The type of a complex number's parts. The two bounds on `HasPair` together say that
    /// `Complex<Self>` is solvable, which a supertrait cannot say directly.
    #[diagnostic::on_unimplemented(
        message = "`Complex<{Self}>` is not an element type",
        note = "the parts are `f32` or `f64`; in generic code, use the bound `T: Precision`"
    )]
    pub trait Part:
        Float
        + Pod
        + Element<Stored: Solvable>
        + HasPair<Pair = Complex<Self>>
        + HasPair<Pair: Solvable>
    {
        const COMPLEX: DType;
    }

    pub trait HasPair {
        type Pair;
    }
}

/// Defines the element types. Each line has a type's names, its largest value and its epsilon.
/// After `=>` follow its associated types, its marker traits and its conversions, unless a generic
/// impl gives those.
macro_rules! elements {
    ($($dtype:ident $name:literal $cpp:literal: $type:ty, $largest:expr, $epsilon:expr
       $(=> $stored:ty, $sum:ty, $mean:ty, [$($class:ident)+], $nearest:expr, $approximate:expr)?;)+) => {
        /// An element type, as a value. It prints as NumPy's name.
        ///
        /// ```
        /// # use cuda_array::{Array, DType};
        /// # let gpu = cuda_array::Stream::on_device(0)?;
        /// let dtype = Array::<f32>::zeros(&gpu, [2])?.dtype();
        /// assert_eq!((dtype, dtype.size()), (DType::F32, 4));
        /// assert_eq!(dtype.to_string(), "float32");
        /// # Ok::<(), cuda_array::Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($type), "`, NumPy's `", $name, "`")] $dtype,)+
        }

        impl DType {
            /// For finding the type that another library's description stands for.
            pub(crate) const ALL: &[Self] = &[$(Self::$dtype),+];

            /// The size of one element in bytes.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$dtype => size_of::<$type>(),)+ }
            }

            /// The largest finite value, to the precision of `f64`. For a complex type, this is the
            /// largest value of each part.
            #[doc(alias = "finfo", alias = "iinfo", alias = "max")]
            pub const fn largest(self) -> f64 {
                match self { $(Self::$dtype => $largest as f64,)+ }
            }

            /// The distance from 1 to the next number, or 0 for `bool` and the integers, which
            /// never round.
            #[doc(alias = "eps")]
            pub const fn epsilon(self) -> f64 {
                match self { $(Self::$dtype => $epsilon as f64,)+ }
            }

            #[inline]
            pub(crate) const fn alignment(self) -> usize {
                match self { $(Self::$dtype => align_of::<$type>(),)+ }
            }

            /// The type's name in C++.
            pub(crate) const fn cpp(self) -> &'static str {
                match self { $(Self::$dtype => $cpp,)+ }
            }

            pub(crate) fn nearest(self, value: f64) -> Scalar {
                match self { $(Self::$dtype => Scalar::of(<$type as Element>::nearest(value)),)+ }
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$dtype => $name,)+ })
            }
        }

        $(elements!(@impls $dtype $type $(, $stored, $sum, $mean, [$($class)+], $nearest, $approximate)?);)+
    };
    (@impls $dtype:ident $type:ty) => {};
    (@impls $dtype:ident $type:ty, $stored:ty, $sum:ty, $mean:ty, [$($class:ident)+], $nearest:expr,
     $approximate:expr) => {
        impl sealed::Sealed for $type {
            type Kind = Kind<Self>;
        }

        impl TakesScalar<Self> for $type {}

        #[allow(clippy::redundant_closure_call, clippy::unnecessary_cast)]
        #[diagnostic::do_not_recommend]
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            type Stored = $stored;
            type Sum = $sum;
            type Mean = $mean;
            type Real = Self;

            fn nearest(value: f64) -> Self { ($nearest as fn(f64) -> Self)(value) }
            fn approximate(self) -> f64 { ($approximate as fn(Self) -> f64)(self) }
        }

        $(#[diagnostic::do_not_recommend] impl $class for $type {})+
    };
}

#[rustfmt::skip]
elements! {
    Bool "bool" "boolean": bool, 1, 0 => u8, i64, f64, [Ordered Bits], |x| x > 0.0, f64::from;
    I8 "int8" "i8": i8, i8::MAX, 0 => i8, i64, f64, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    I16 "int16" "i16": i16, i16::MAX, 0 => i16, i64, f64, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    I32 "int32" "i32": i32, i32::MAX, 0 => i32, i64, f64, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    I64 "int64" "i64": i64, i64::MAX, 0 => i64, i64, f64, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    U8 "uint8" "u8": u8, u8::MAX, 0 => u8, u64, f64, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    U16 "uint16" "u16": u16, u16::MAX, 0 => u16, u64, f64, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    U32 "uint32" "u32": u32, u32::MAX, 0 => u32, u64, f64, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    U64 "uint64" "u64": u64, u64::MAX, 0 => u64, u64, f64, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    F16 "float16" "f16": f16, f16::MAX.to_f32_const(), f16::EPSILON.to_f32_const() => f16, f16, f16, [Number Ordered Real Inexact Float], |x| f16::from_f32(rounded_to_odd(x)), f64::from;
    BF16 "bfloat16" "bf16": bf16, bf16::MAX.to_f32_const(), bf16::EPSILON.to_f32_const() => bf16, bf16, bf16, [Number Ordered Real Inexact Float], |x| bf16::from_f32(rounded_to_odd(x)), f64::from;
    F32 "float32" "f32": f32, f32::MAX, f32::EPSILON => f32, f32, f32, [Number Ordered Real Inexact Float], |x| x as _, f64::from;
    F64 "float64" "f64": f64, f64::MAX, f64::EPSILON => f64, f64, f64, [Number Ordered Real Inexact Float], |x| x, |x| x;
    C64 "complex64" "c64": Complex<f32>, f32::MAX, f32::EPSILON;
    C128 "complex128" "c128": Complex<f64>, f64::MAX, f64::EPSILON;
}

impl<P> sealed::HasPair for P {
    type Pair = Complex<P>;
}

impl Part for f32 {
    const COMPLEX: DType = DType::C64;
}

impl Part for f64 {
    const COMPLEX: DType = DType::C128;
}

impl<P: Part> sealed::Sealed for Complex<P> {
    type Kind = Kind<Self>;
}

#[diagnostic::do_not_recommend]
impl<P: Part> Element for Complex<P> {
    const DTYPE: DType = P::COMPLEX;
    type Stored = Self;
    type Sum = Self;
    type Mean = Self;
    type Real = P;

    fn nearest(value: f64) -> Self {
        Self::new(P::nearest(value), P::nearest(0.0))
    }

    fn approximate(self) -> f64 {
        self.re.approximate()
    }
}

#[diagnostic::do_not_recommend]
impl<P: Part> Number for Complex<P> {}
#[diagnostic::do_not_recommend]
impl<P: Part> Inexact for Complex<P> {}

/// Rounds to odd: gives `value` if it is exactly an `f32`, and otherwise the neighbouring `f32`
/// whose last bit is 1. Rounding the result to 16 bits then equals rounding `value` once. `half`'s
/// own conversions from `f64` do not have that property.
fn rounded_to_odd(value: f64) -> f32 {
    let near = value as f32;
    let went_up = f64::from(near).abs() > value.abs();
    f32::from_bits((near.to_bits() - u32::from(went_up)) | u32::from(f64::from(near) != value))
}

impl DType {
    /// Whether this is a complex type.
    pub fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// Whether this is a real floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    pub(crate) fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The type that kernels compute this type in.
    pub(crate) fn widened(self) -> Self {
        if matches!(self, Self::F16 | Self::BF16) { Self::F32 } else { self }
    }
}

/// One element of any type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scalar {
    pub(crate) dtype: DType,
    bits: [u64; 2],
}

impl Scalar {
    #[inline]
    pub(crate) fn of<T: Element>(value: T) -> Self {
        let mut bits = [0; 2];
        bytemuck::bytes_of_mut(&mut bits)[..size_of::<T>()]
            .copy_from_slice(bytemuck::bytes_of(&value));
        Self { dtype: T::DTYPE, bits }
    }

    /// `bytes` must have the size of `dtype`.
    #[cfg(feature = "device")]
    pub(crate) fn from_bytes(dtype: DType, bytes: &[u8]) -> Self {
        let mut bits = [0; 2];
        bytemuck::bytes_of_mut(&mut bits)[..bytes.len()].copy_from_slice(bytes);
        Self {
            dtype,
            bits: if dtype == DType::Bool { [u64::from(bytes[0] != 0), 0] } else { bits },
        }
    }

    /// Its bytes, padded to whole words.
    #[inline]
    pub(crate) fn words(&self) -> &[u64] {
        &self.bits[..self.dtype.size().div_ceil(8)]
    }

    /// Its bytes, padded to the size of the largest type.
    pub(crate) fn padded(&self) -> [u64; 2] {
        self.bits
    }

    /// The value, or `None` if its type is not `T`.
    pub(crate) fn get<T: Element>(&self) -> Option<T> {
        // SAFETY: the constructors store only a valid value of `dtype`, which is `T`'s here. `bits`
        // is large enough and aligned for every element type.
        (self.dtype == T::DTYPE).then(|| unsafe { self.bits.as_ptr().cast::<T>().read() })
    }
}
