//! Complex numbers from real ones, and arithmetic between the two.

use crate::error::Site;
use crate::graph::Term;
use crate::kernel::{Header, header};
use crate::{Complex, DType, Element, Expr, Operand, Precision};

static COMPLEX: Header = header!("complex.cuh");

/// The complex numbers with these parts. An infinity, a NaN or a negative zero stays in its own
/// part, which is not so in `real + imag * i`.
///
/// ```
/// # use cuda_array::{Array, Complex, complex};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [2], &[3.0f32, 0.0])?;
/// assert_eq!(complex(&x, 4.0).abs().to_vec()?, [5.0, 4.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[track_caller]
pub fn complex<T: Precision>(real: impl Operand<T>, imag: impl Operand<T>) -> Expr<Complex<T>> {
    let _site = Site::enter();
    let parts = [real.into_term(), imag.into_term()];
    Expr::new(Term::call(COMPLEX.callee("parts::from_parts"), Complex::<T>::DTYPE, parts))
}

/// `cos(phase) + i sin(phase)`, which is `exp(i phase)`. With a length `r`, `r * cis(phase)` is the
/// polar form.
#[track_caller]
#[doc(alias = "from_polar", alias = "expj")]
pub fn cis<T: Precision>(phase: impl Operand<T>) -> Expr<Complex<T>> {
    let _site = Site::enter();
    Expr::new(Term::call(COMPLEX.callee("parts::cis"), Complex::<T>::DTYPE, [phase.into_term()]))
}

/// Builds an operator whose result is complex, and one of whose operands may be real. A real factor
/// or divisor scales each part, which takes less work and does not turn an infinite part into NaN.
pub(super) fn arithmetic(function: &'static str, dtype: DType, terms: [Term; 2]) -> Term {
    let is_real = |term: &Term| term.node.as_ref().is_ok_and(|node| !node.dtype.is_complex());
    match (function, terms.each_ref().map(is_real)) {
        ("op::multiply", [true, _] | [_, true]) => {
            Term::call(COMPLEX.callee("parts::multiply"), dtype, terms)
        }
        ("op::divide", [_, true]) => Term::call(COMPLEX.callee("parts::divide"), dtype, terms),
        _ => Term::call(function, dtype, terms.map(|term| term.cast(dtype))),
    }
}
