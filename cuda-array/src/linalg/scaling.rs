//! Scaling by powers of two, which is exact and keeps a solver's numbers within range.

#![allow(unsafe_code)]

use std::sync::LazyLock;

use super::norms::largest;
use crate::{Axes, DType, Element, Expr, Function, Inexact, Operand};

const LDEXP: &str = "
__device__ float ldexp_parts(float x, int by) { return ldexpf(x, by); }
__device__ double ldexp_parts(double x, int by) { return ldexp(x, by); }
template <class Complex>
__device__ Complex ldexp_parts(Complex z, int by) {
    return Complex(ldexp_parts(z.real(), by), ldexp_parts(z.imag(), by));
}";

/// `x` times 2 to the power `exponent`, for complex numbers too.
pub fn ldexp<T: Inexact>(x: impl Operand<T>, exponent: impl Operand<i32>) -> Expr<T> {
    static PARTS: LazyLock<Function> = LazyLock::new(|| {
        // SAFETY: the function uses only its arguments, and touches no memory.
        unsafe { Function::new("ldexp_parts", LDEXP) }.expect("the name is an identifier")
    });
    PARTS.call(&[&Expr::of(x), &Expr::of(exponent)])
}

/// The larger magnitude of each element's real and imaginary parts. Unlike a modulus, it cannot
/// overflow.
pub fn sizes<T: Inexact>(x: impl Operand<T>) -> Expr<f64> {
    let x = Expr::of(x);
    let real = x.clone().real().cast::<f64>().abs();
    if T::DTYPE.is_complex() { real.maximum(x.imag().cast::<f64>().abs()) } else { real }
}

/// The largest magnitude of a real or an imaginary part along `axes`, or 0 if there are no
/// elements. Unlike a modulus, it cannot overflow.
pub fn largest_size<T: Inexact>(x: impl Operand<T>, axes: impl Into<Axes>) -> Expr<f64> {
    largest(sizes(x), axes)
}

/// A number is *moderate* if its binary exponent is within plus or minus this limit. The product of
/// a few moderate numbers is in range.
pub fn moderate_exponent<T: Element>() -> i32 {
    match T::Real::DTYPE {
        DType::F16 => 4,
        DType::BF16 | DType::F32 => 32,
        _ => 100,
    }
}
