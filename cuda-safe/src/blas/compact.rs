//! Level 2 for matrices in LAPACK's band and packed storage.
//!
//! Every raw call here is sound for the same reason: the storage has been checked to hold the
//! matrix, the vectors have been checked to fit it, and all of them are passed to `submit`.

use cuda_sys::v12_9::cublas::{
    cublasDiagType_t as Diagonal, cublasFillMode_t as Fill, cublasOperation_t as Op,
};

use super::element::Aligned;
use super::handle::{cublas, named, submit};
use super::{Matrix, Scalar, Vector, gemv};
use crate::error::{ensure, error};
use crate::{Result, Span, Stream};

/// How a stored matrix is to be read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Reading {
    transposed: bool,
    conjugated: bool,
    unit: bool,
}

impl Reading {
    fn op(self) -> Result<Op> {
        match (self.transposed, self.conjugated) {
            (false, false) => Ok(Op::CUBLAS_OP_N),
            (true, false) => Ok(Op::CUBLAS_OP_T),
            (true, true) => Ok(Op::CUBLAS_OP_C),
            (false, true) => Err(error!(Unsupported, "it can be conjugated only if transposed")),
        }
    }

    fn diagonal(self) -> Diagonal {
        if self.unit { Diagonal::CUBLAS_DIAG_UNIT } else { Diagonal::CUBLAS_DIAG_NON_UNIT }
    }

    fn check_plain(self) -> Result<()> {
        let plain = self == Self::default();
        ensure!(plain, InvalidArgument, "the matrix cannot be transposed or have a unit diagonal");
        Ok(())
    }
}

/// A matrix that is zero outside a band of diagonals, in LAPACK's band storage. Each column is
/// stored as `above + 1 + below` elements, of which the one at index `above` is on the main
/// diagonal.
///
/// A square band with diagonals on only one side can stand for a Hermitian or triangular matrix.
#[derive(Clone, Copy, Debug)]
pub struct Band<'a, T> {
    storage: Matrix<'a, T>,
    rows: usize,
    below: usize,
    above: usize,
    reading: Reading,
}

impl<'a, T: Scalar> Band<'a, T> {
    /// A matrix of `shape`, with this many diagonals below and above the main one.
    ///
    /// # Errors
    /// If the span is too short.
    pub fn new(span: &'a Span<T>, shape: [usize; 2], below: usize, above: usize) -> Result<Self> {
        let height = below.saturating_add(above).saturating_add(1);
        let storage = Matrix::column_major(span, height, shape[1])?;
        Ok(Self { storage, rows: shape[0], below, above, reading: Reading::default() })
    }

    /// For a band that is one triangle: which triangle, the matrix's order, and the number of
    /// diagonals beside the main one.
    fn triangle(self) -> Result<(Fill, usize, i64)> {
        let Self { rows, below, above, .. } = self;
        let columns = self.storage.layout.columns;
        ensure!(
            rows == columns && below.min(above) == 0,
            InvalidArgument,
            "{rows}x{columns} with {below} diagonals below and {above} above is no triangle"
        );
        Ok((side(below > 0), rows, (below + above) as i64))
    }
}

/// One triangle of a Hermitian or triangular matrix in LAPACK's packed storage: column after
/// column, with no gaps.
#[derive(Clone, Copy, Debug)]
pub struct Packed<'a, T> {
    storage: Matrix<'a, T>,
    n: usize,
    fill: Fill,
    reading: Reading,
}

impl<'a, T: Scalar> Packed<'a, T> {
    /// The lower triangle of a matrix of `n` rows.
    ///
    /// # Errors
    /// If the span has fewer than `n (n + 1) / 2` elements.
    pub fn lower(span: &'a Span<T>, n: usize) -> Result<Self> {
        let storage = Matrix::row_major(span, n.saturating_mul(n.saturating_add(1)) / 2, 1)?;
        Ok(Self { storage, n, fill: side(true), reading: Reading::default() })
    }

    /// The upper triangle of a matrix of `n` rows.
    ///
    /// # Errors
    /// As for [`lower`](Self::lower).
    pub fn upper(span: &'a Span<T>, n: usize) -> Result<Self> {
        Ok(Self { fill: side(false), ..Self::lower(span, n)? })
    }
}

macro_rules! readings {
    ($($view:ident),+) => {$(
        impl<T: Scalar> $view<'_, T> {
            /// The transpose.
            #[must_use]
            pub fn t(mut self) -> Self {
                self.reading.transposed ^= true;
                self
            }

            /// The conjugate transpose.
            #[must_use]
            pub fn h(mut self) -> Self {
                self.reading.conjugated ^= T::IS_COMPLEX;
                self.t()
            }

            /// The triangular matrix with ones on its diagonal, whatever is stored there.
            #[must_use]
            pub fn unit_diagonal(mut self) -> Self {
                self.reading.unit = true;
                self
            }
        }
    )+};
}
readings!(Band, Packed);

fn side(lower: bool) -> Fill {
    if lower { Fill::CUBLAS_FILL_MODE_LOWER } else { Fill::CUBLAS_FILL_MODE_UPPER }
}

fn of_len<'a, T: Scalar>(vector: impl Into<Vector<'a, T>>, len: usize) -> Result<Matrix<'a, T>> {
    let vector = vector.into();
    let has = vector.len();
    ensure!(has == len, InvalidArgument, "the matrix needs a vector of {len} elements, not {has}");
    Ok(vector.0)
}

/// `y = alpha A x + beta y`.
#[doc(alias = "cublasSgbmv", alias = "cublasDgbmv", alias = "cublasCgbmv")]
#[doc(alias = "cublasZgbmv")]
pub fn gbmv<'a, T: Scalar>(
    gpu: &Stream,
    alpha: T,
    a: Band<'a, T>,
    x: impl Into<Vector<'a, T>>,
    beta: T,
    y: impl Into<Vector<'a, T>>,
) -> Result<()> {
    named("gbmv", || {
        Reading { unit: a.reading.unit, ..Reading::default() }.check_plain()?;
        let (op, stored, m, n) = (a.reading.op()?, a.storage, a.rows, a.storage.layout.columns);
        let (rows, columns) = if a.reading.transposed { (n, m) } else { (m, n) };
        let (x, y) = (of_len(x, columns)?, of_len(y, rows)?);
        if m == 0 || n == 0 {
            let empty = Matrix::row_major(stored.span, rows, columns)?;
            return gemv(gpu, alpha, empty, Vector(x), beta, Vector(y));
        }
        let [m, n, below, above] = [m, n, a.below, a.above].map(|len| len as i64);
        let (alpha, beta) = (Aligned(alpha), Aligned(beta));
        // SAFETY: as the module says.
        submit(gpu, &[stored.read(), x.read(), y.write()], |handle| unsafe {
            cublas!(T: cublasSgbmv_v2_64 cublasDgbmv_v2_64 cublasCgbmv_v2_64 cublasZgbmv_v2_64
                (handle, op, m, n, below, above, alpha.pointer(), stored.pointer(), stored.lead(),
                    x.pointer(), x.lead(), beta.pointer(), y.pointer(), y.lead()))
        })
    })
}

/// `y = alpha A x + beta y`, where `A` is Hermitian, or real and symmetric.
#[doc(alias = "cublasChbmv", alias = "sbmv", alias = "cublasSsbmv")]
#[doc(alias = "cublasDsbmv", alias = "cublasZhbmv")]
pub fn hbmv<'a, T: Scalar>(
    gpu: &Stream,
    alpha: T,
    a: Band<'a, T>,
    x: impl Into<Vector<'a, T>>,
    beta: T,
    y: impl Into<Vector<'a, T>>,
) -> Result<()> {
    named("hbmv", || {
        a.reading.check_plain()?;
        let ((fill, n, k), a) = (a.triangle()?, a.storage);
        let (x, y, alpha, beta) = (of_len(x, n)?, of_len(y, n)?, Aligned(alpha), Aligned(beta));
        // SAFETY: as the module says.
        submit(gpu, &[a.read(), x.read(), y.write()], |handle| unsafe {
            cublas!(T: cublasSsbmv_v2_64 cublasDsbmv_v2_64 cublasChbmv_v2_64 cublasZhbmv_v2_64
                (handle, fill, n as i64, k, alpha.pointer(), a.pointer(), a.lead(), x.pointer(),
                    x.lead(), beta.pointer(), y.pointer(), y.lead()))
        })
    })
}

/// `y = alpha A x + beta y`, where `A` is Hermitian, or real and symmetric.
#[doc(alias = "cublasChpmv", alias = "spmv", alias = "cublasSspmv")]
#[doc(alias = "cublasDspmv", alias = "cublasZhpmv")]
pub fn hpmv<'a, T: Scalar>(
    gpu: &Stream,
    alpha: T,
    a: Packed<'a, T>,
    x: impl Into<Vector<'a, T>>,
    beta: T,
    y: impl Into<Vector<'a, T>>,
) -> Result<()> {
    named("hpmv", || {
        a.reading.check_plain()?;
        let (x, y, alpha, beta) = (of_len(x, a.n)?, of_len(y, a.n)?, Aligned(alpha), Aligned(beta));
        // SAFETY: as the module says.
        submit(gpu, &[a.storage.read(), x.read(), y.write()], |handle| unsafe {
            cublas!(T: cublasSspmv_v2_64 cublasDspmv_v2_64 cublasChpmv_v2_64 cublasZhpmv_v2_64
                (handle, a.fill, a.n as i64, alpha.pointer(), a.storage.pointer(), x.pointer(),
                    x.lead(), beta.pointer(), y.pointer(), y.lead()))
        })
    })
}

macro_rules! triangular {
    ($(
        $(#[$doc:meta])* $name:ident($a:ident: $view:ident) ($fill:ident, $n:ident $(, $k:ident)?)
        = $parts:expr $(, $lead:ident)?; $s:ident $d:ident $c:ident $z:ident;
    )+) => {$(
        $(#[$doc])*
        pub fn $name<'a, T: Scalar>(
            gpu: &Stream,
            $a: $view<'a, T>,
            x: impl Into<Vector<'a, T>>,
        ) -> Result<()> {
            named(stringify!($name), || {
                let (($fill, $n $(, $k)?), stored) = ($parts, $a.storage);
                let (x, op, diagonal) = (of_len(x, $n)?, $a.reading.op()?, $a.reading.diagonal());
                // SAFETY: as the module says.
                submit(gpu, &[stored.read(), x.write()], |handle| unsafe {
                    cublas!(T: $s $d $c $z (handle, $fill, op, diagonal, $n as i64, $($k,)?
                        stored.pointer(), $(stored.$lead(),)? x.pointer(), x.lead()))
                })
            })
        }
    )+};
}

triangular! {
    /// `x = A x`, where `A` is triangular.
    #[doc(alias = "cublasStbmv", alias = "cublasDtbmv", alias = "cublasCtbmv")]
    #[doc(alias = "cublasZtbmv")]
    tbmv(a: Band) (fill, n, k) = a.triangle()?, lead;
        cublasStbmv_v2_64 cublasDtbmv_v2_64 cublasCtbmv_v2_64 cublasZtbmv_v2_64;
    /// `x = A⁻¹ x`, where `A` is triangular.
    #[doc(alias = "cublasStbsv", alias = "cublasDtbsv", alias = "cublasCtbsv")]
    #[doc(alias = "cublasZtbsv")]
    tbsv(a: Band) (fill, n, k) = a.triangle()?, lead;
        cublasStbsv_v2_64 cublasDtbsv_v2_64 cublasCtbsv_v2_64 cublasZtbsv_v2_64;
    /// `x = A x`, where `A` is triangular.
    #[doc(alias = "cublasStpmv", alias = "cublasDtpmv", alias = "cublasCtpmv")]
    #[doc(alias = "cublasZtpmv")]
    tpmv(a: Packed) (fill, n) = (a.fill, a.n);
        cublasStpmv_v2_64 cublasDtpmv_v2_64 cublasCtpmv_v2_64 cublasZtpmv_v2_64;
    /// `x = A⁻¹ x`, where `A` is triangular.
    #[doc(alias = "cublasStpsv", alias = "cublasDtpsv", alias = "cublasCtpsv")]
    #[doc(alias = "cublasZtpsv")]
    tpsv(a: Packed) (fill, n) = (a.fill, a.n);
        cublasStpsv_v2_64 cublasDtpsv_v2_64 cublasCtpsv_v2_64 cublasZtpsv_v2_64;
}

macro_rules! rank_updates {
    ($(
        $(#[$doc:meta])* $name:ident($factor:ty, $($vector:ident),+):
        $s:ident $d:ident $c:ident $z:ident;
    )+) => {$(
        $(#[$doc])*
        pub fn $name<'a, T: Scalar>(
            gpu: &Stream,
            alpha: $factor,
            $($vector: impl Into<Vector<'a, T>>,)+
            a: Packed<'a, T>,
        ) -> Result<()> {
            named(stringify!($name), || {
                a.reading.check_plain()?;
                let (alpha, $($vector),+) = (Aligned(alpha), $(of_len($vector, a.n)?),+);
                // SAFETY: as the module says.
                submit(gpu, &[$($vector.read(),)+ a.storage.write()], |handle| unsafe {
                    cublas!(T: $s $d $c $z (handle, a.fill, a.n as i64, alpha.pointer(),
                        $($vector.pointer(), $vector.lead(),)+ a.storage.pointer()))
                })
            })
        }
    )+};
}

rank_updates! {
    /// `A += alpha x xᴴ`, where `A` is Hermitian, or real and symmetric.
    #[doc(alias = "spr", alias = "cublasSspr", alias = "cublasDspr")]
    #[doc(alias = "cublasChpr", alias = "cublasZhpr")]
    hpr(T::Real, x): cublasSspr_v2_64 cublasDspr_v2_64 cublasChpr_v2_64 cublasZhpr_v2_64;
    /// `A += alpha x yᴴ + conj(alpha) y xᴴ`, where `A` is Hermitian, or real and symmetric.
    #[doc(alias = "spr2", alias = "cublasSspr2", alias = "cublasDspr2")]
    #[doc(alias = "cublasChpr2", alias = "cublasZhpr2")]
    hpr2(T, x, y): cublasSspr2_v2_64 cublasDspr2_v2_64 cublasChpr2_v2_64 cublasZhpr2_v2_64;
}
