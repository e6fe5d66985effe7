//! BLAS level 2: matrices with vectors. A form that cuBLAS lacks at this level runs as a level 3
//! call with one column.
//!
//! Every raw call here is sound for the same reason: its operands are views whose bounds and shapes
//! have been checked, and all of them are passed to `submit`.

use cuda_sys::v12_9::cublas::cublasOperation_t as Op;

use super::element::{Aligned, sealed};
use super::handle::{cublas, named, submit};
use super::level3::{self, Triangular};
use super::view::{product, same_shape};
use super::{Matrix, Scalar, Triangle, Vector};
use crate::{Result, Stream};

/// `y = alpha A x + beta y`.
#[doc(alias = "cublasSgemv", alias = "cublasDgemv", alias = "cublasCgemv")]
#[doc(alias = "cublasZgemv")]
pub fn gemv<'a, T: Scalar>(
    gpu: &Stream,
    alpha: T,
    a: Matrix<'a, T>,
    x: impl Into<Vector<'a, T>>,
    beta: T,
    y: impl Into<Vector<'a, T>>,
) -> Result<()> {
    named("gemv", || {
        let (x, y) = (x.into().0, y.into().0);
        y.output(product(a.single()?, x)?)?;
        // With no columns, cuBLAS would leave `y` unscaled.
        let Some(op) = a.op().filter(|_| !a.layout.is_empty()) else {
            return level3::multiply(gpu, T::COMPUTE, alpha, a, x, beta, y);
        };
        let ((n, m), alpha, beta) = (a.layout.lines(), Aligned(alpha), Aligned(beta));
        // SAFETY: as the module says.
        submit(gpu, &[a.read(), x.read(), y.write()], |handle| unsafe {
            cublas!(T: cublasSgemv_v2_64 cublasDgemv_v2_64 cublasCgemv_v2_64 cublasZgemv_v2_64
                (handle, op, m as i64, n as i64, alpha.pointer(), a.pointer(), a.lead(),
                    x.pointer(), x.lead(), beta.pointer(), y.pointer(), y.lead()))
        })
    })
}

macro_rules! mirrored_products {
    ($($(#[$doc:meta])* $name:ident, $hermitian:literal: $s:ident $d:ident $c:ident $z:ident;)+) => {$(
        $(#[$doc])*
        pub fn $name<'a, T: Scalar>(
            gpu: &Stream,
            alpha: T,
            a: Triangle<'a, T>,
            x: impl Into<Vector<'a, T>>,
            beta: T,
            y: impl Into<Vector<'a, T>>,
        ) -> Result<()> {
            named(stringify!($name), || {
                let (x, y, stored) = (x.into().0, y.into().0, a.mirrored($hermitian)?);
                y.output(product(a.matrix, x)?)?;
                if stored.matrix.conjugated {
                    return level3::multiply_mirrored(gpu, $hermitian, alpha, a, x, beta, y);
                }
                let (a, alpha, beta) = (stored.matrix, Aligned(alpha), Aligned(beta));
                // SAFETY: as the module says.
                submit(gpu, &[a.read(), x.read(), y.write()], |handle| unsafe {
                    cublas!(T: $s $d $c $z (handle, stored.fill(), a.sizes()[0], alpha.pointer(),
                        a.pointer(), a.lead(), x.pointer(), x.lead(), beta.pointer(), y.pointer(),
                        y.lead()))
                })
            })
        }
    )+};
}

mirrored_products! {
    /// `y = alpha A x + beta y`, where `A` is symmetric.
    #[doc(alias = "cublasSsymv", alias = "cublasDsymv", alias = "cublasCsymv")]
    #[doc(alias = "cublasZsymv")]
    symv, false: cublasSsymv_v2_64 cublasDsymv_v2_64 cublasCsymv_v2_64 cublasZsymv_v2_64;
    /// `y = alpha A x + beta y`, where `A` is Hermitian.
    #[doc(alias = "cublasChemv", alias = "cublasZhemv")]
    hemv, true: cublasSsymv_v2_64 cublasDsymv_v2_64 cublasChemv_v2_64 cublasZhemv_v2_64;
}

macro_rules! triangular {
    ($($(#[$doc:meta])* $name:ident, $what:ident: $s:ident $d:ident $c:ident $z:ident;)+) => {$(
        $(#[$doc])*
        pub fn $name<'a, T: Scalar>(
            gpu: &Stream,
            a: Triangle<'a, T>,
            x: impl Into<Vector<'a, T>>,
        ) -> Result<()> {
            named(stringify!($name), || {
                let (x, matrix) = (x.into().0, a.matrix);
                product(matrix, x)?;
                let Some(op) = matrix.op() else {
                    return level3::triangular(gpu, Triangular::$what, T::ONE, a, x);
                };
                // SAFETY: as the module says.
                submit(gpu, &[matrix.read(), x.write()], |handle| unsafe {
                    cublas!(T: $s $d $c $z (handle, a.fill(), op, a.diagonal(), x.sizes()[0],
                        matrix.pointer(), matrix.lead(), x.pointer(), x.lead()))
                })
            })
        }
    )+};
}

triangular! {
    /// `x = A x`, where `A` is triangular.
    #[doc(alias = "cublasStrmv", alias = "cublasDtrmv", alias = "cublasCtrmv")]
    #[doc(alias = "cublasZtrmv")]
    trmv, Multiply: cublasStrmv_v2_64 cublasDtrmv_v2_64 cublasCtrmv_v2_64 cublasZtrmv_v2_64;
    /// `x = A⁻¹ x`, where `A` is triangular. A zero on its diagonal gives infinities or NaNs.
    #[doc(alias = "cublasStrsv", alias = "cublasDtrsv", alias = "cublasCtrsv")]
    #[doc(alias = "cublasZtrsv")]
    trsv, Solve: cublasStrsv_v2_64 cublasDtrsv_v2_64 cublasCtrsv_v2_64 cublasZtrsv_v2_64;
}

macro_rules! outer_products {
    ($($(#[$doc:meta])* $name:ident, $flip:ident: $s:ident $d:ident $c:ident $z:ident;)+) => {$(
        $(#[$doc])*
        pub fn $name<'a, T: Scalar>(
            gpu: &Stream,
            alpha: T,
            x: impl Into<Vector<'a, T>>,
            y: impl Into<Vector<'a, T>>,
            a: Matrix<'a, T>,
        ) -> Result<()> {
            named(stringify!($name), || {
                let (x, y) = (x.into().0, y.into().0);
                let row = y.$flip();
                a.single()?.output(product(x, row)?)?;
                if a.layout.is_empty() || (a.layout.row_major && row.conjugated) {
                    return level3::multiply(gpu, T::COMPUTE, alpha, x, row, T::ONE, a);
                }
                let (x, y, a) = if a.layout.row_major { (y, x, a.t()) } else { (x, y, a) };
                let ([m, n], alpha) = (a.sizes(), Aligned(alpha));
                // SAFETY: as the module says.
                submit(gpu, &[x.read(), y.read(), a.write()], |handle| unsafe {
                    cublas!(T: $s $d $c $z (handle, m, n, alpha.pointer(), x.pointer(), x.lead(),
                        y.pointer(), y.lead(), a.pointer(), a.lead()))
                })
            })
        }
    )+};
}

outer_products! {
    /// `A += alpha x yᵀ`.
    #[doc(alias = "cublasSger", alias = "geru", alias = "cublasDger")]
    #[doc(alias = "cublasCgeru", alias = "cublasZgeru")]
    ger, t: cublasSger_v2_64 cublasDger_v2_64 cublasCgeru_v2_64 cublasZgeru_v2_64;
    /// `A += alpha x yᴴ`.
    #[doc(alias = "cublasCgerc", alias = "cublasZgerc")]
    gerc, h: cublasSger_v2_64 cublasDger_v2_64 cublasCgerc_v2_64 cublasZgerc_v2_64;
}

macro_rules! rank_updates {
    ($(
        $(#[$doc:meta])* $name:ident($factor:ty, $x:ident $(, $y:ident)?), $hermitian:literal,
        else $general:ident: $s:ident $d:ident $c:ident $z:ident;
    )+) => {$(
        $(#[$doc])*
        pub fn $name<'a, T: Scalar>(
            gpu: &Stream,
            alpha: $factor,
            $x: impl Into<Vector<'a, T>>,
            $($y: impl Into<Vector<'a, T>>,)?
            a: Triangle<'a, T>,
        ) -> Result<()> {
            named(stringify!($name), || {
                let ($x, stored) = ($x.into().0, a.mirrored($hermitian)?);
                $(let $y = $y.into().0; same_shape($x, $y)?;)?
                a.matrix.output(product($x, $x.t())?)?;
                if stored.matrix.op() != Some(Op::CUBLAS_OP_N) {
                    return level3::$general(gpu, alpha, $x, $($y,)? sealed::Scalar::ONE, a);
                }
                let (a, alpha) = (stored.matrix, Aligned(alpha));
                // SAFETY: as the module says.
                submit(gpu, &[$x.read(), $($y.read(),)? a.write()], |handle| unsafe {
                    cublas!(T: $s $d $c $z (handle, stored.fill(), a.sizes()[0], alpha.pointer(),
                        $x.pointer(), $x.lead(), $($y.pointer(), $y.lead(),)? a.pointer(), a.lead()))
                })
            })
        }
    )+};
}

rank_updates! {
    /// `A += alpha x xᵀ`, where `A` is symmetric.
    #[doc(alias = "cublasSsyr", alias = "cublasDsyr", alias = "cublasCsyr")]
    #[doc(alias = "cublasZsyr")]
    syr(T, x), false, else syrk: cublasSsyr_v2_64 cublasDsyr_v2_64 cublasCsyr_v2_64 cublasZsyr_v2_64;
    /// `A += alpha x xᴴ`, where `A` is Hermitian.
    #[doc(alias = "cublasCher", alias = "cublasZher")]
    her(T::Real, x), true, else herk:
        cublasSsyr_v2_64 cublasDsyr_v2_64 cublasCher_v2_64 cublasZher_v2_64;
    /// `A += alpha x yᵀ + alpha y xᵀ`, where `A` is symmetric.
    #[doc(alias = "cublasSsyr2", alias = "cublasDsyr2", alias = "cublasCsyr2")]
    #[doc(alias = "cublasZsyr2")]
    syr2(T, x, y), false, else syr2k:
        cublasSsyr2_v2_64 cublasDsyr2_v2_64 cublasCsyr2_v2_64 cublasZsyr2_v2_64;
    /// `A += alpha x yᴴ + conj(alpha) y xᴴ`, where `A` is Hermitian.
    #[doc(alias = "cublasCher2", alias = "cublasZher2")]
    her2(T, x, y), true, else her2k:
        cublasSsyr2_v2_64 cublasDsyr2_v2_64 cublasCher2_v2_64 cublasZher2_v2_64;
}
