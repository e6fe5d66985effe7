//! BLAS level 3: matrices with matrices. cuBLAS writes in column-major order, so a row-major output
//! is computed as its transpose.
//!
//! Every raw call here is sound for the same reason: its operands are views whose bounds and shapes
//! have been checked, and all of them are passed to `submit`.

use bytemuck::Zeroable;
use cuda_sys::v12_9::cublas::{
    cublasComputeType_t as Compute, cublasGemmAlgo_t, cublasOperation_t as Op, cublasSideMode_t,
};

use super::element::Aligned;
use super::element::sealed::Scalar as _;
use super::handle::{cublas, named, submit};
use super::rearrange::{ANY_OP, NO_OP};
use super::view::{product, same_shape};
use super::{GemmElement, Matrix, Scalar, Triangle, Vector, small};
use crate::error::ensure;
use crate::{Result, Stream};

/// `C = alpha A B + beta C`, for single matrices or for batches. A single `A` or `B` serves every
/// matrix of a batch.
///
/// `f32` is never rounded to TF32, and the 16-bit types are accumulated in `f32`. Small products
/// (up to 8192 output elements in all, and `k` up to 64) use this crate's own kernel, which is
/// quicker to launch.
#[inline]
#[doc(alias = "cublasSgemm", alias = "cublasGemmEx")]
#[doc(alias = "gemm_strided_batched", alias = "cublasDgemm")]
#[doc(alias = "cublasCgemm", alias = "cublasZgemm")]
#[doc(alias = "cublasGemmStridedBatchedEx")]
pub fn gemm<T: GemmElement>(
    gpu: &Stream,
    alpha: T::Factor,
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    beta: T::Factor,
    c: Matrix<'_, T>,
) -> Result<()> {
    named("gemm", || multiply(gpu, T::COMPUTE, alpha, a, b, beta, c))
}

/// Like [`gemm`], but may round its inputs to TF32's 11 significant bits, in order to run on tensor
/// cores.
pub fn gemm_tf32<T: Scalar<Real = f32>>(
    gpu: &Stream,
    alpha: T,
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    beta: T,
    c: Matrix<'_, T>,
) -> Result<()> {
    named("gemm", || multiply(gpu, Compute::CUBLAS_COMPUTE_32F_FAST_TF32, alpha, a, b, beta, c))
}

pub(super) fn multiply<T: GemmElement>(
    gpu: &Stream,
    compute: Compute,
    alpha: T::Factor,
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    beta: T::Factor,
    c: Matrix<'_, T>,
) -> Result<()> {
    let count = c.output(product(a, b)?)?.layout.count;
    for input in [a.layout, b.layout] {
        let fits = input.count == 1 || input.count == count;
        ensure!(fits, InvalidArgument, "the input {input} does not fit the output {}", c.layout);
    }
    if c.layout.is_empty() {
        return Ok(());
    }
    let (a, b, c) = if c.layout.row_major { (b.t(), a.t(), c.t()) } else { (a, b, c) };
    if small::suits(c.layout, a.layout.columns) {
        return small::multiply(gpu, alpha, a, b, beta, c);
    }
    let (mut a_copy, mut b_copy) = (None, None);
    let (a, a_op) = a.usable(gpu, ANY_OP, &mut a_copy)?;
    let (b, b_op) = b.usable(gpu, ANY_OP, &mut b_copy)?;
    let ([m, n], k, alpha, beta) = (c.sizes(), a.sizes()[1], Aligned(alpha), Aligned(beta));
    let [a_stride, b_stride, c_stride] = [a, b, c].map(|each| each.layout.stride as i64);
    let algorithm = cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT;
    // SAFETY: as the module says; `compute` is one whose factors are `T::Factor`.
    submit(gpu, &[a.read(), b.read(), c.write()], |handle| unsafe {
        match count {
            1 => cublas! { cublasGemmEx_64(handle, a_op, b_op, m, n, k, alpha.pointer(),
            a.pointer(), T::DATA, a.lead(), b.pointer(), T::DATA, b.lead(), beta.pointer(),
            c.pointer(), T::DATA, c.lead(), compute, algorithm) },
            _ => cublas! { cublasGemmStridedBatchedEx_64(handle, a_op, b_op, m, n, k,
            alpha.pointer(), a.pointer(), T::DATA, a.lead(), a_stride, b.pointer(), T::DATA,
            b.lead(), b_stride, beta.pointer(), c.pointer(), T::DATA, c.lead(), c_stride,
            count as i64, compute, algorithm) },
        }
    })
}

/// The side that `A` is on, once `output` is in column-major order.
fn side<T>(output: Matrix<'_, T>) -> cublasSideMode_t {
    match output.layout.row_major {
        true => cublasSideMode_t::CUBLAS_SIDE_RIGHT,
        false => cublasSideMode_t::CUBLAS_SIDE_LEFT,
    }
}

/// `C = alpha A B + beta C`, where `A` is symmetric.
#[doc(alias = "cublasSsymm", alias = "cublasDsymm", alias = "cublasCsymm")]
#[doc(alias = "cublasZsymm")]
pub fn symm<T: Scalar>(
    gpu: &Stream,
    alpha: T,
    a: Triangle<'_, T>,
    b: Matrix<'_, T>,
    beta: T,
    c: Matrix<'_, T>,
) -> Result<()> {
    named("symm", || multiply_mirrored(gpu, false, alpha, a, b, beta, c))
}

/// `C = alpha A B + beta C`, where `A` is Hermitian.
#[doc(alias = "cublasChemm", alias = "cublasZhemm")]
pub fn hemm<T: Scalar>(
    gpu: &Stream,
    alpha: T,
    a: Triangle<'_, T>,
    b: Matrix<'_, T>,
    beta: T,
    c: Matrix<'_, T>,
) -> Result<()> {
    named("hemm", || multiply_mirrored(gpu, true, alpha, a, b, beta, c))
}

pub(super) fn multiply_mirrored<T: Scalar>(
    gpu: &Stream,
    hermitian: bool,
    alpha: T,
    a: Triangle<'_, T>,
    b: Matrix<'_, T>,
    beta: T,
    c: Matrix<'_, T>,
) -> Result<()> {
    let side = side(c.single()?.output(product(a.matrix, b.single()?)?)?);
    if c.layout.is_empty() {
        return Ok(());
    }
    let (a, b, c) = if c.layout.row_major { (a.t(), b.t(), c.t()) } else { (a, b, c) };
    let (triangle, mut a_copy, mut b_copy) = (a.mirrored(hermitian)?, None, None);
    let (a, _) = triangle.matrix.usable(gpu, NO_OP, &mut a_copy)?;
    let (b, _) = b.usable(gpu, NO_OP, &mut b_copy)?;
    let (fill, [m, n]) = (triangle.of(a).fill(), c.sizes());
    let (alpha, beta) = (Aligned(alpha), Aligned(beta));
    macro_rules! call {
        ($handle:ident, $c:ident $z:ident) => {
            cublas!(T: cublasSsymm_v2_64 cublasDsymm_v2_64 $c $z ($handle, side, fill, m, n,
                alpha.pointer(), a.pointer(), a.lead(), b.pointer(), b.lead(), beta.pointer(),
                c.pointer(), c.lead()))
        };
    }
    // SAFETY: as the module says.
    submit(gpu, &[a.read(), b.read(), c.write()], |handle| unsafe {
        match hermitian {
            true => call!(handle, cublasChemm_v2_64 cublasZhemm_v2_64),
            false => call!(handle, cublasCsymm_v2_64 cublasZsymm_v2_64),
        }
    })
}

macro_rules! rank_updates {
    ($(
        $(#[$doc:meta])* $name:ident($alpha:ty, $a:ident $(, $b:ident)?; $beta:ty),
        $hermitian:literal: $s:ident $d:ident $c:ident $z:ident;
    )+) => {$(
        $(#[$doc])*
        pub fn $name<T: Scalar>(
            gpu: &Stream,
            alpha: $alpha,
            $a: Matrix<'_, T>,
            $($b: Matrix<'_, T>,)?
            beta: $beta,
            c: Triangle<'_, T>,
        ) -> Result<()> {
            named(stringify!($name), || {
                $(same_shape($a, $b.single()?)?;)?
                let [n, _] = c.matrix.output(product($a.single()?, $a.t())?)?.shape();
                let stored = c.mirrored($hermitian)?;
                if n == 0 {
                    return Ok(());
                }
                if $a.layout.is_empty() {
                    // With `k = 0`, cuBLAS may not scale `C`. A column of zeros gives the same
                    // result.
                    let zeros = gpu.zeros(n)?;
                    let $a = Matrix::row_major(&zeros, n, 1)?;
                    $(let $b = $a;)?
                    return $name(gpu, Zeroable::zeroed(), $a, $($b,)? beta, c);
                }
                // The matrix in memory may be the conjugate of `C`, which then needs the conjugate
                // update.
                let flip = stored.matrix.conjugated;
                let alpha = Aligned(if flip { alpha.conjugate() } else { alpha });
                let $a = if flip { $a.h().t() } else { $a };
                $(let $b = if flip { $b.h().t() } else { $b };)?
                let other = if $hermitian && T::IS_COMPLEX { Op::CUBLAS_OP_C } else { Op::CUBLAS_OP_T };
                let alike = [$a, $($b)?].iter().all(|input| input.op() == Some(other));
                let allowed = if alike { &[other] } else { NO_OP };
                let mut copies = [None, None];
                let [first, _second] = &mut copies;
                let ($a, op) = $a.usable(gpu, allowed, first)?;
                $(let ($b, _) = $b.usable(gpu, allowed, _second)?;)?
                let (c, [n, k], beta) = (stored.matrix, $a.sizes(), Aligned(beta));
                // SAFETY: as the module says.
                submit(gpu, &[$a.read(), $($b.read(),)? c.write()], |handle| unsafe {
                    cublas!(T: $s $d $c $z (handle, stored.fill(), op, n, k, alpha.pointer(),
                        $a.pointer(), $a.lead(), $($b.pointer(), $b.lead(),)? beta.pointer(),
                        c.pointer(), c.lead()))
                })
            })
        }
    )+};
}

rank_updates! {
    /// `C = alpha A Aᵀ + beta C`, where `C` is symmetric.
    #[doc(alias = "cublasSsyrk", alias = "cublasDsyrk", alias = "cublasCsyrk")]
    #[doc(alias = "cublasZsyrk")]
    syrk(T, a; T), false: cublasSsyrk_v2_64 cublasDsyrk_v2_64 cublasCsyrk_v2_64 cublasZsyrk_v2_64;
    /// `C = alpha A Aᴴ + beta C`, where `C` is Hermitian.
    #[doc(alias = "cublasCherk", alias = "cublasZherk")]
    herk(T::Real, a; T::Real), true:
        cublasSsyrk_v2_64 cublasDsyrk_v2_64 cublasCherk_v2_64 cublasZherk_v2_64;
    /// `C = alpha A Bᵀ + alpha B Aᵀ + beta C`, where `C` is symmetric.
    #[doc(alias = "cublasSsyr2k", alias = "cublasDsyr2k", alias = "cublasCsyr2k")]
    #[doc(alias = "cublasZsyr2k")]
    syr2k(T, a, b; T), false:
        cublasSsyr2k_v2_64 cublasDsyr2k_v2_64 cublasCsyr2k_v2_64 cublasZsyr2k_v2_64;
    /// `C = alpha A Bᴴ + conj(alpha) B Aᴴ + beta C`, where `C` is Hermitian.
    #[doc(alias = "cublasCher2k", alias = "cublasZher2k")]
    her2k(T, a, b; T::Real), true:
        cublasSsyr2k_v2_64 cublasDsyr2k_v2_64 cublasCher2k_v2_64 cublasZher2k_v2_64;
}

/// `B = alpha A B`, where `A` is triangular.
#[doc(alias = "cublasStrmm", alias = "cublasDtrmm", alias = "cublasCtrmm")]
#[doc(alias = "cublasZtrmm")]
pub fn trmm<T: Scalar>(gpu: &Stream, alpha: T, a: Triangle<'_, T>, b: Matrix<'_, T>) -> Result<()> {
    named("trmm", || triangular(gpu, Triangular::Multiply, alpha, a, b))
}

/// `B = alpha A⁻¹ B`, where `A` is triangular. A zero on its diagonal gives infinities or NaNs.
#[doc(alias = "cublasStrsm", alias = "cublasDtrsm", alias = "cublasCtrsm")]
#[doc(alias = "cublasZtrsm")]
pub fn trsm<T: Scalar>(gpu: &Stream, alpha: T, a: Triangle<'_, T>, b: Matrix<'_, T>) -> Result<()> {
    named("trsm", || triangular(gpu, Triangular::Solve, alpha, a, b))
}

#[derive(Clone, Copy)]
pub(super) enum Triangular {
    Multiply,
    Solve,
}

pub(super) fn triangular<T: Scalar>(
    gpu: &Stream,
    what: Triangular,
    alpha: T,
    a: Triangle<'_, T>,
    b: Matrix<'_, T>,
) -> Result<()> {
    let side = side(b.single()?.output(product(a.matrix, b)?)?);
    if b.layout.is_empty() {
        return Ok(());
    }
    let (triangle, b) = if b.layout.row_major { (a.t(), b.t()) } else { (a, b) };
    let mut copy = None;
    let (a, op) = triangle.matrix.usable(gpu, ANY_OP, &mut copy)?;
    let (fill, diagonal) = (triangle.of(a).fill(), triangle.diagonal());
    let ([m, n], alpha) = (b.sizes(), Aligned(alpha));
    // SAFETY: as the module says; `trmm` may be given its input as its output.
    submit(gpu, &[a.read(), b.write()], |handle| unsafe {
        match what {
            Triangular::Multiply => {
                cublas!(T: cublasStrmm_v2_64 cublasDtrmm_v2_64 cublasCtrmm_v2_64 cublasZtrmm_v2_64
                    (handle, side, fill, op, diagonal, m, n, alpha.pointer(), a.pointer(), a.lead(),
                        b.pointer(), b.lead(), b.pointer(), b.lead()))
            }
            Triangular::Solve => {
                cublas!(T: cublasStrsm_v2_64 cublasDtrsm_v2_64 cublasCtrsm_v2_64 cublasZtrsm_v2_64
                    (handle, side, fill, op, diagonal, m, n, alpha.pointer(), a.pointer(), a.lead(),
                        b.pointer(), b.lead()))
            }
        }
    })
}

/// `C = alpha A + beta B`. This can also transpose a matrix, or change its order. `C` may be `A` or
/// `B` itself.
#[doc(alias = "cublasSgeam", alias = "cublasDgeam", alias = "cublasCgeam")]
#[doc(alias = "cublasZgeam")]
pub fn geam<T: Scalar>(
    gpu: &Stream,
    alpha: T,
    a: Matrix<'_, T>,
    beta: T,
    b: Matrix<'_, T>,
    c: Matrix<'_, T>,
) -> Result<()> {
    named("geam", || {
        same_shape(a.single()?, b.single()?)?;
        if c.single()?.output(a.shape())?.layout.is_empty() {
            return Ok(());
        }
        let [a, b, c] = [a, b, c].map(|each| if c.layout.row_major { each.t() } else { each });
        let (mut a_copy, mut b_copy) = (None, None);
        let (a, a_op) = a.usable(gpu, ANY_OP, &mut a_copy)?;
        let (b, b_op) = b.usable(gpu, ANY_OP, &mut b_copy)?;
        let ([m, n], alpha, beta) = (c.sizes(), Aligned(alpha), Aligned(beta));
        // SAFETY: as the module says; an input that is the output itself is allowed.
        submit(gpu, &[a.read_unless(c), b.read_unless(c), c.write()], |handle| unsafe {
            cublas!(T: cublasSgeam_64 cublasDgeam_64 cublasCgeam_64 cublasZgeam_64
                (handle, a_op, b_op, m, n, alpha.pointer(), a.pointer(), a.lead(), beta.pointer(),
                    b.pointer(), b.lead(), c.pointer(), c.lead()))
        })
    })
}

/// `C = diag(x) A`, which scales each row. `C` may be `A` itself.
#[doc(alias = "cublasSdgmm", alias = "cublasDdgmm", alias = "cublasCdgmm")]
#[doc(alias = "cublasZdgmm")]
pub fn dgmm<'a, T: Scalar>(
    gpu: &Stream,
    x: impl Into<Vector<'a, T>>,
    a: Matrix<'a, T>,
    c: Matrix<'a, T>,
) -> Result<()> {
    named("dgmm", || {
        let x = x.into().0;
        product(x.t(), a.single()?)?;
        let side = side(c.single()?.output(a.shape())?);
        if c.layout.is_empty() {
            return Ok(());
        }
        let (a, c) = if c.layout.row_major { (a.t(), c.t()) } else { (a, c) };
        let mut copy = None;
        let ((a, _), [m, n]) = (a.usable(gpu, NO_OP, &mut copy)?, c.sizes());
        // SAFETY: as the module says; an input that is the output itself is allowed.
        submit(gpu, &[x.read(), a.read_unless(c), c.write()], |handle| unsafe {
            cublas!(T: cublasSdgmm_64 cublasDdgmm_64 cublasCdgmm_64 cublasZdgmm_64
                (handle, side, m, n, a.pointer(), a.lead(), x.pointer(), x.lead(), c.pointer(),
                    c.lead()))
        })
    })
}
