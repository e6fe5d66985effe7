//! The types that the texture hardware knows.

use bytemuck::Pod;

use crate::driver::sys::CUarray_format;

/// An element of a [`CudaArray`](super::CudaArray) or a [`Texture`](super::Texture).
///
/// | Rust | A kernel reads it with |
/// |---|---|
/// | `u8`, `i8`, `u16`, `i16`, `u32`, `i32`, `f32`, and arrays of 1, 2 or 4 of one | `tex2D<uchar4>`, `tex2D<float>` and so on |
/// | `f16`, and arrays of it | `tex2D<float>` |
/// | `f64`, `u64`, `i64`, arrays of 1 or 2 of one, `Complex<f32>`, `Complex<f64>` | `cuda_safe::fetch2D<double>` and so on, from `<cuda_safe/texture.cuh>` |
///
/// The types in the last row are stored as two or four 32-bit integers, so they cannot be
/// interpolated. The hardware has no elements of three channels:
///
/// ```compile_fail,E0277
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// gpu.cuda_array::<[u8; 3]>(cuda_safe::texture::ArrayShape::D2([4, 4]))?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[expect(private_bounds, reason = "it seals the trait")]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element that textures can hold",
    note = "an element is a number, or 1, 2 or 4 of them, of at most 16 bytes in all"
)]
#[doc(alias = "array_format", alias = "create_channel")]
pub trait Texel: Pod + Channels {}

pub(super) trait Channels {
    const FORMAT: CUarray_format;
    const COUNT: u32;
}

macro_rules! texels {
    ($($format:ident: $($texel:ty = $count:literal),+;)+) => {$($(
        impl Texel for $texel {}
        impl Channels for $texel {
            const FORMAT: CUarray_format = CUarray_format::$format;
            const COUNT: u32 = $count;
        }
    )+)+};
}

macro_rules! narrow {
    ($($channel:ty: $format:ident),+) => {
        texels!($($format: $channel = 1, [$channel; 1] = 1, [$channel; 2] = 2, [$channel; 4] = 4;)+);
    };
}

macro_rules! wide {
    ($($number:ty),+) => {
        texels!($(CU_AD_FORMAT_SIGNED_INT32: $number = 2, [$number; 1] = 2, [$number; 2] = 4;)+);
    };
}

narrow!(u8: CU_AD_FORMAT_UNSIGNED_INT8, i8: CU_AD_FORMAT_SIGNED_INT8);
narrow!(u16: CU_AD_FORMAT_UNSIGNED_INT16, i16: CU_AD_FORMAT_SIGNED_INT16);
narrow!(u32: CU_AD_FORMAT_UNSIGNED_INT32, i32: CU_AD_FORMAT_SIGNED_INT32);
narrow!(f32: CU_AD_FORMAT_FLOAT);
#[cfg(feature = "half")]
narrow!(half::f16: CU_AD_FORMAT_HALF);
wide!(f64, u64, i64);
#[cfg(feature = "num-complex")]
texels!(CU_AD_FORMAT_SIGNED_INT32: num_complex::Complex32 = 2, num_complex::Complex64 = 4;);
