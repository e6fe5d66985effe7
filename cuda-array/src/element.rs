//! The element types, at compile time and at run time.

use std::fmt;

use bytemuck::{NoUninit, Pod};
use half::{bf16, f16};
use num_complex::Complex;

/// A type that an [`Array`](crate::Array) can hold: `bool`, the integers up to 64 bits,
/// [`f16`](struct@f16), [`bf16`], `f32`, `f64`, and [`Complex`] of the last two.
pub trait Element: sealed::Sealed + NoUninit + PartialEq + fmt::Debug + Send + Sync {
    /// The same type as a value.
    const DTYPE: DType;
    /// How it lies in device memory: `u8` for `bool`, where any byte but 0 is true, and else itself.
    type Stored: Pod;
    /// The type of its sum and product: 64 bits wide for `bool` and the integers.
    type Sum: Number;
    /// The type of its mean: `f64` for `bool` and the integers.
    type Mean: Inexact;
    /// The type of its absolute value and its parts: itself, unless it is complex.
    type Real: Ordered;

    /// The nearest value, for constants in generic code. Integers truncate and saturate, and `bool` is
    /// whether it is positive.
    #[doc(alias = "from_f64")]
    fn nearest(value: f64) -> Self;

    /// The real part, to the precision of `f64`.
    #[doc(alias = "to_f64")]
    fn approximate(self) -> f64;
}

/// Every element type but `bool`.
pub trait Number: Element {}
/// Every element type but the complex ones.
pub trait Ordered: Element<Real = Self> + PartialOrd {}
/// The integers and the real floats.
pub trait Real: Number + Ordered {}
/// `bool` and the integers.
pub trait Bits: Ordered {}
/// The integers.
pub trait Integer: Real + Bits {}
/// The real and the complex floats.
pub trait Inexact: Number<Sum = Self, Mean = Self> {}
/// The real floats.
pub trait Float: Real + Inexact {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($dtype:ident $name:literal $cpp:literal: $type:ty, $stored:ty, $sum:ty, $mean:ty, $real:ty,
       [$($class:ident)+], $nearest:expr, $approximate:expr;)+) => {
        /// An element type, as a value. It prints as NumPy's name.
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

            #[inline]
            pub(crate) const fn alignment(self) -> usize {
                match self { $(Self::$dtype => align_of::<$type>(),)+ }
            }

            /// Its name in the kernels.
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

        $(
            impl sealed::Sealed for $type {}

            #[allow(clippy::redundant_closure_call, clippy::unnecessary_cast)]
            impl Element for $type {
                const DTYPE: DType = DType::$dtype;
                type Stored = $stored;
                type Sum = $sum;
                type Mean = $mean;
                type Real = $real;

                fn nearest(value: f64) -> Self { ($nearest as fn(f64) -> Self)(value) }
                fn approximate(self) -> f64 { ($approximate as fn(Self) -> f64)(self) }
            }

            $(impl $class for $type {})+
        )+
    };
}

#[rustfmt::skip]
elements! {
    Bool "bool" "boolean": bool, u8, i64, f64, bool, [Ordered Bits], |x| x > 0.0, f64::from;
    I8 "int8" "i8": i8, i8, i64, f64, i8, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    I16 "int16" "i16": i16, i16, i64, f64, i16, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    I32 "int32" "i32": i32, i32, i64, f64, i32, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    I64 "int64" "i64": i64, i64, i64, f64, i64, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    U8 "uint8" "u8": u8, u8, u64, f64, u8, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    U16 "uint16" "u16": u16, u16, u64, f64, u16, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    U32 "uint32" "u32": u32, u32, u64, f64, u32, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    U64 "uint64" "u64": u64, u64, u64, f64, u64, [Number Ordered Real Bits Integer], |x| x as _, |x| x as _;
    F16 "float16" "f16": f16, f16, f16, f16, f16, [Number Ordered Real Inexact Float], f16::from_f64, f64::from;
    BF16 "bfloat16" "bf16": bf16, bf16, bf16, bf16, bf16, [Number Ordered Real Inexact Float], bf16::from_f64, f64::from;
    F32 "float32" "f32": f32, f32, f32, f32, f32, [Number Ordered Real Inexact Float], |x| x as _, f64::from;
    F64 "float64" "f64": f64, f64, f64, f64, f64, [Number Ordered Real Inexact Float], |x| x, |x| x;
    C64 "complex64" "c64": Complex<f32>, Complex<f32>, Complex<f32>, Complex<f32>, f32, [Number Inexact], |x| (x as f32).into(), |z| z.re.into();
    C128 "complex128" "c128": Complex<f64>, Complex<f64>, Complex<f64>, Complex<f64>, f64, [Number Inexact], |x| x.into(), |z| z.re;
}

impl DType {
    pub(crate) fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    pub(crate) fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The type that kernels compute it in.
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

    /// Its bytes, padded to whole words.
    #[inline]
    pub(crate) fn words(&self) -> &[u64] {
        &self.bits[..self.dtype.size().div_ceil(8)]
    }

    /// `None` if it has another type.
    pub(crate) fn get<T: Element>(&self) -> Option<T> {
        // SAFETY: these are the bytes of a `T`, which only `of` has put here.
        (self.dtype == T::DTYPE).then(|| unsafe { self.bits.as_ptr().cast::<T>().read() })
    }
}
