//! The element types, and how cuBLAS names them.

use bytemuck::Pod;
use cuda_sys::v12_9::cublas::{cublasComputeType_t as Compute, cudaDataType as Data};
use half::{bf16, f16};
use num_complex::Complex;

use crate::{F8E4M3, F8E5M2};

pub(crate) mod sealed {
    pub trait Stored {
        const DATA: super::Data;
        const IS_COMPLEX: bool;
        const NAME: &str;
    }

    pub trait Element: Stored {
        const COMPUTE: super::Compute;
        /// Our own kernel for small products.
        const SMALL_PRODUCT: &str;
    }

    pub trait Scalar {
        const ONE: Self;
        fn conjugate(self) -> Self;
    }
}

/// What a [`Matrix`](super::Matrix) holds: every [`GemmElement`], and for [`Matmul`](super::Matmul)
/// also `i8`, `i32` and the fp8 types.
pub trait MatrixElement: Pod + sealed::Stored {}

/// What [`gemm`](super::gemm) multiplies: every [`Scalar`], `f16` and `bf16`.
pub trait GemmElement: MatrixElement + sealed::Element {
    /// The type of `alpha` and `beta`, in which products are accumulated: `f32` for the 16-bit
    /// types.
    type Factor: Scalar;
}

/// `f32`, `f64`, and [`Complex`] of either.
pub trait Scalar: GemmElement<Factor = Self> + sealed::Scalar {
    /// The type of a norm.
    type Real: Scalar;
}

macro_rules! stored {
    ($($element:ty: $data:ident, $is_complex:literal;)+) => {$(
        impl sealed::Stored for $element {
            const DATA: Data = Data::$data;
            const IS_COMPLEX: bool = $is_complex;
            const NAME: &str = stringify!($element);
        }

        impl MatrixElement for $element {}
    )+};
}

stored! {
    i8: CUDA_R_8I, false;
    i32: CUDA_R_32I, false;
    F8E4M3: CUDA_R_8F_E4M3, false;
    F8E5M2: CUDA_R_8F_E5M2, false;
}

macro_rules! elements {
    ($($element:ty: $factor:ty, $data:ident, $compute:ident, $is_complex:literal, $cpp:literal;)+) => {$(
        stored!($element: $data, $is_complex;);

        impl sealed::Element for $element {
            const COMPUTE: Compute = Compute::$compute;
            const SMALL_PRODUCT: &str = concat!("product<", $cpp, ">");
        }

        impl GemmElement for $element {
            type Factor = $factor;
        }
    )+};
}

elements! {
    f16: f32, CUDA_R_16F, CUBLAS_COMPUTE_32F, false, "F16, float";
    bf16: f32, CUDA_R_16BF, CUBLAS_COMPUTE_32F, false, "Bf16, float";
    f32: f32, CUDA_R_32F, CUBLAS_COMPUTE_32F, false, "float";
    f64: f64, CUDA_R_64F, CUBLAS_COMPUTE_64F, false, "double";
    Complex<f32>: Self, CUDA_C_32F, CUBLAS_COMPUTE_32F, true, "Complex<float>";
    Complex<f64>: Self, CUDA_C_64F, CUBLAS_COMPUTE_64F, true, "Complex<double>";
}

macro_rules! scalars {
    ($($scalar:ty: $real:ty, $one:expr, $conjugate:expr;)+) => {$(
        impl sealed::Scalar for $scalar {
            const ONE: Self = $one;

            fn conjugate(self) -> Self {
                $conjugate(self)
            }
        }

        impl Scalar for $scalar {
            type Real = $real;
        }
    )+};
}

scalars! {
    f32: f32, 1.0, std::convert::identity;
    f64: f64, 1.0, std::convert::identity;
    Complex<f32>: f32, Self::ONE, |z: Self| z.conj();
    Complex<f64>: f64, Self::ONE, |z: Self| z.conj();
}

/// A factor on the host, with the alignment that C's complex types have and Rust's lack.
#[repr(align(16))]
pub(crate) struct Aligned<T>(pub(crate) T);

impl<T> Aligned<T> {
    pub(crate) fn pointer<U>(&self) -> *const U {
        std::ptr::from_ref(&self.0).cast()
    }
}
