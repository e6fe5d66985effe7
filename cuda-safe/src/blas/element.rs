//! The element types, and how cuBLAS names them.

use bytemuck::Pod;
use cuda_sys::v12_9::cublas::{cublasComputeType_t as Compute, cudaDataType as Data};
use half::{bf16, f16};
use num_complex::Complex;

pub(crate) mod sealed {
    pub trait Element {
        const DATA: super::Data;
        const COMPUTE: super::Compute;
        const IS_COMPLEX: bool;
        /// Our own kernel for small products.
        const SMALL_PRODUCT: &str;
    }

    pub trait Scalar {
        const ONE: Self;
        fn conjugate(self) -> Self;
    }
}

/// What [`gemm`](super::gemm) multiplies: every [`Scalar`], `f16` and `bf16`.
pub trait GemmElement: Pod + sealed::Element {
    /// The type of `alpha` and `beta`, in which sums are made: `f32` for the 16-bit types.
    type Factor: Scalar;
}

/// `f32`, `f64`, and [`Complex`] of either.
pub trait Scalar: GemmElement<Factor = Self> + sealed::Scalar {
    /// The type of a norm.
    type Real: Scalar;
}

macro_rules! elements {
    ($($element:ty: $factor:ty, $data:ident, $compute:ident, $is_complex:literal, $cpp:literal;)+) => {$(
        impl sealed::Element for $element {
            const DATA: Data = Data::$data;
            const COMPUTE: Compute = Compute::$compute;
            const IS_COMPLEX: bool = $is_complex;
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
