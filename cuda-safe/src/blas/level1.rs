//! BLAS level 1: operations on vectors.
//!
//! Every raw call here is sound for the same reason: its vectors are checked views of equal length,
//! its scalars are one element each, and all of them are passed to `submit`.

use bytemuck::{Pod, Zeroable};

use super::element::Aligned;
use super::handle::{Operand, cublas, named, submit, submit_on_device};
use super::view::same_shape;
use super::{Matrix, Scalar, Vector};
use crate::error::ensure;
use crate::order::scope;
use crate::{Result, Span, Stream};

/// Two vectors of one length, and that length.
#[inline]
pub(super) fn pair<'a, T: Scalar>(
    x: impl Into<Vector<'a, T>>,
    y: impl Into<Vector<'a, T>>,
) -> Result<(Matrix<'a, T>, Matrix<'a, T>, i64)> {
    let (x, y) = (x.into().0, y.into().0);
    same_shape(x, y)?;
    Ok((x, y, x.sizes()[0]))
}

fn one_element<T: Pod>(span: &Span<T>, written: bool) -> Result<Operand<'_>> {
    ensure!(span.len() == 1, InvalidArgument, "a scalar is one element, not {}", span.len());
    Ok(Operand::whole(span, written))
}

/// `y += alpha x`.
#[doc(alias = "cublasSaxpy", alias = "cublasDaxpy", alias = "cublasCaxpy")]
#[doc(alias = "cublasZaxpy")]
pub fn axpy<'a, T: Scalar>(
    gpu: &Stream,
    alpha: T,
    x: impl Into<Vector<'a, T>>,
    y: impl Into<Vector<'a, T>>,
) -> Result<()> {
    named("axpy", || {
        let ((x, y, n), alpha) = (pair(x, y)?, Aligned(alpha));
        // SAFETY: as the module says.
        submit(gpu, &[x.read(), y.write()], |handle| unsafe {
            cublas!(T: cublasSaxpy_v2_64 cublasDaxpy_v2_64 cublasCaxpy_v2_64 cublasZaxpy_v2_64
                (handle, n, alpha.pointer(), x.pointer(), x.lead(), y.pointer(), y.lead()))
        })
    })
}

/// [`axpy`] with a factor that is on the device, such as the result of [`dot_into`].
pub fn axpy_indirect<'a, T: Scalar>(
    gpu: &Stream,
    alpha: &Span<T>,
    x: impl Into<Vector<'a, T>>,
    y: impl Into<Vector<'a, T>>,
) -> Result<()> {
    named("axpy", || {
        let (x, y, n) = pair(x, y)?;
        // SAFETY: as the module says.
        submit_on_device(gpu, &[one_element(alpha, false)?, x.read(), y.write()], |handle| unsafe {
            cublas!(T: cublasSaxpy_v2_64 cublasDaxpy_v2_64 cublasCaxpy_v2_64 cublasZaxpy_v2_64
                (handle, n, alpha.as_raw() as _, x.pointer(), x.lead(), y.pointer(), y.lead()))
        })
    })
}

/// `x *= alpha`.
#[doc(alias = "cublasSscal", alias = "cublasDscal", alias = "cublasCscal")]
#[doc(alias = "cublasZscal")]
pub fn scal<'a, T: Scalar>(gpu: &Stream, alpha: T, x: impl Into<Vector<'a, T>>) -> Result<()> {
    let (x, alpha) = (x.into().0, Aligned(alpha));
    named("scal", || {
        // SAFETY: as the module says.
        submit(gpu, &[x.write()], |handle| unsafe {
            cublas!(T: cublasSscal_v2_64 cublasDscal_v2_64 cublasCscal_v2_64 cublasZscal_v2_64
                (handle, x.sizes()[0], alpha.pointer(), x.pointer(), x.lead()))
        })
    })
}

/// [`scal`] with a factor that is on the device.
pub fn scal_indirect<'a, T: Scalar>(
    gpu: &Stream,
    alpha: &Span<T>,
    x: impl Into<Vector<'a, T>>,
) -> Result<()> {
    let x = x.into().0;
    named("scal", || {
        // SAFETY: as the module says.
        submit_on_device(gpu, &[one_element(alpha, false)?, x.write()], |handle| unsafe {
            cublas!(T: cublasSscal_v2_64 cublasDscal_v2_64 cublasCscal_v2_64 cublasZscal_v2_64
                (handle, x.sizes()[0], alpha.as_raw() as _, x.pointer(), x.lead()))
        })
    })
}

/// `y = x`.
#[doc(alias = "cublasScopy", alias = "cublasDcopy", alias = "cublasCcopy")]
#[doc(alias = "cublasZcopy")]
pub fn copy<'a, T: Scalar>(
    gpu: &Stream,
    x: impl Into<Vector<'a, T>>,
    y: impl Into<Vector<'a, T>>,
) -> Result<()> {
    named("copy", || {
        let (x, y, n) = pair(x, y)?;
        // SAFETY: as the module says.
        submit(gpu, &[x.read(), y.write()], |handle| unsafe {
            cublas!(T: cublasScopy_v2_64 cublasDcopy_v2_64 cublasCcopy_v2_64 cublasZcopy_v2_64
                (handle, n, x.pointer(), x.lead(), y.pointer(), y.lead()))
        })
    })
}

/// Exchanges `x` and `y`.
#[doc(alias = "cublasSswap", alias = "cublasDswap", alias = "cublasCswap")]
#[doc(alias = "cublasZswap")]
pub fn swap<'a, T: Scalar>(
    gpu: &Stream,
    x: impl Into<Vector<'a, T>>,
    y: impl Into<Vector<'a, T>>,
) -> Result<()> {
    named("swap", || {
        let (x, y, n) = pair(x, y)?;
        // SAFETY: as the module says.
        submit(gpu, &[x.write(), y.write()], |handle| unsafe {
            cublas!(T: cublasSswap_v2_64 cublasDswap_v2_64 cublasCswap_v2_64 cublasZswap_v2_64
                (handle, n, x.pointer(), x.lead(), y.pointer(), y.lead()))
        })
    })
}

/// A plane rotation: `(x, y) = (cos x + sin y, cos y - conj(sin) x)`.
#[doc(alias = "cublasSrot", alias = "cublasDrot", alias = "cublasCrot")]
#[doc(alias = "cublasZrot")]
pub fn rot<'a, T: Scalar>(
    gpu: &Stream,
    x: impl Into<Vector<'a, T>>,
    y: impl Into<Vector<'a, T>>,
    cos: T::Real,
    sin: T,
) -> Result<()> {
    named("rot", || {
        let ((x, y, n), cos, sin) = (pair(x, y)?, Aligned(cos), Aligned(sin));
        // SAFETY: as the module says.
        submit(gpu, &[x.write(), y.write()], |handle| unsafe {
            cublas!(T: cublasSrot_v2_64 cublasDrot_v2_64 cublasCrot_v2_64 cublasZrot_v2_64
                (handle, n, x.pointer(), x.lead(), y.pointer(), y.lead(), cos.pointer(),
                    sin.pointer()))
        })
    })
}

/// Computes a result on the device, and downloads it. If cuBLAS returned the result to the host
/// itself, it would wait for the GPU while the operands are locked.
fn fetched<R: Pod>(gpu: &Stream, compute: impl FnOnce(&Span<R>) -> Result<()>) -> Result<R> {
    scope::check_may_wait("returning a number to the host")?;
    // SAFETY: `compute` writes the element, or else it is never read.
    let result = unsafe { gpu.uninit(1) }?;
    compute(&result)?;
    let mut value = [R::zeroed()];
    result.copy_to_slice(&mut value)?;
    Ok(value[0])
}

/// A reduction of one or two vectors, as a function that waits and one that does not.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])* $name:ident($x:ident $(, $y:ident)?) -> $host:ty = $convert:expr;
        $(#[$more:meta])* $into:ident -> $device:ty: $s:ident $d:ident $c:ident $z:ident;
    )+) => {$(
        $(#[$doc])*
        /// This waits for the result.
        pub fn $name<'a, T: Scalar>(
            gpu: &Stream,
            $x: impl Into<Vector<'a, T>>,
            $($y: impl Into<Vector<'a, T>>,)?
        ) -> Result<$host> {
            fetched(gpu, |result| $into(gpu, $x, $($y,)? result)).map($convert)
        }

        #[doc = concat!("[`", stringify!($name), "`] into a span of one element, without waiting.")]
        $(#[$more])*
        pub fn $into<'a, T: Scalar>(
            gpu: &Stream,
            $x: impl Into<Vector<'a, T>>,
            $($y: impl Into<Vector<'a, T>>,)?
            result: &Span<$device>,
        ) -> Result<()> {
            named(stringify!($name), || {
                let $x = $x.into().0;
                $(let $y = $y.into().0; same_shape($x, $y)?;)?
                let operands = [$x.read(), $($y.read(),)? one_element(result, true)?];
                if $x.layout.is_empty() {
                    return gpu.fill(result, Zeroable::zeroed());
                }
                // SAFETY: as the module says.
                submit_on_device(gpu, &operands, |handle| unsafe {
                    cublas!(T: $s $d $c $z (handle, $x.sizes()[0], $x.pointer(), $x.lead(),
                        $($y.pointer(), $y.lead(),)? result.as_raw() as _))
                })
            })
        }
    )+};
}

fn from_zero(position: i64) -> Option<usize> {
    (position as usize).checked_sub(1)
}

reductions! {
    /// The sum of `x[i] y[i]`.
    #[doc(alias = "cublasSdot", alias = "dotu", alias = "cublasDdot")]
    #[doc(alias = "cublasCdotu", alias = "cublasZdotu")]
    dot(x, y) -> T = |sum| sum;
    dot_into -> T: cublasSdot_v2_64 cublasDdot_v2_64 cublasCdotu_v2_64 cublasZdotu_v2_64;

    /// The sum of `conj(x[i]) y[i]`.
    #[doc(alias = "cublasCdotc", alias = "cublasZdotc")]
    dotc(x, y) -> T = |sum| sum;
    dotc_into -> T: cublasSdot_v2_64 cublasDdot_v2_64 cublasCdotc_v2_64 cublasZdotc_v2_64;

    /// The Euclidean norm.
    #[doc(alias = "cublasSnrm2", alias = "cublasDnrm2", alias = "cublasScnrm2")]
    #[doc(alias = "cublasDznrm2")]
    nrm2(x) -> T::Real = |norm| norm;
    nrm2_into -> T::Real: cublasSnrm2_v2_64 cublasDnrm2_v2_64 cublasScnrm2_v2_64 cublasDznrm2_v2_64;

    /// The sum of `|re| + |im|`.
    #[doc(alias = "cublasSasum", alias = "cublasDasum", alias = "cublasScasum")]
    #[doc(alias = "cublasDzasum")]
    asum(x) -> T::Real = |sum| sum;
    asum_into -> T::Real: cublasSasum_v2_64 cublasDasum_v2_64 cublasScasum_v2_64 cublasDzasum_v2_64;

    /// The index of the first element with the greatest `|re| + |im|`, or `None` for an empty
    /// vector.
    #[doc(alias = "cublasIsamax", alias = "cublasIdamax", alias = "cublasIcamax")]
    #[doc(alias = "cublasIzamax")]
    iamax(x) -> Option<usize> = from_zero;
    /// As in BLAS, this counts from 1, and 0 means that there is no element.
    iamax_into -> i64: cublasIsamax_v2_64 cublasIdamax_v2_64 cublasIcamax_v2_64 cublasIzamax_v2_64;

    /// The index of the first element with the least `|re| + |im|`, or `None` for an empty vector.
    #[doc(alias = "cublasIsamin", alias = "cublasIdamin", alias = "cublasIcamin")]
    #[doc(alias = "cublasIzamin")]
    iamin(x) -> Option<usize> = from_zero;
    /// As in BLAS, this counts from 1, and 0 means that there is no element.
    iamin_into -> i64: cublasIsamin_v2_64 cublasIdamin_v2_64 cublasIcamin_v2_64 cublasIzamin_v2_64;
}
