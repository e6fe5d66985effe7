//! The element-wise functions.

use super::{Term, materialize};
use crate::element::Scalar;
use crate::error::ensure;
use crate::{DType, Element, Expr, Float, Inexact, Number, Operand, Ordered, Real};

/// A line for each function: its docs, the types that have it, its further operands, its result and
/// what computes it.
macro_rules! functions {
    ($($doc:literal $(#[$alias:meta])? $class:ident: $name:ident($($arg:ident: $type:ty),*) -> $result:ty = $cpp:literal;)+) => {
        methods! {$(
            #[doc = $doc]
            $(#[$alias])?
            pub fn $name(self $(, $arg: impl Operand<$type>)*) -> Expr<$result> where T: $class {
                Expr::new(Term::call($cpp, <$result>::DTYPE, [self.term $(, $arg.into_term())*]))
            }
        )+}
    };
}

#[rustfmt::skip]
functions! {
    "The quotient, rounded down. An integer divided by 0 gives 0." Real: floor_divide(divisor: T) -> T = "op::floor_divide";
    "The remainder with the divisor's sign, as Python's `%`." #[doc(alias = "mod")] Real: remainder(divisor: T) -> T = "op::remainder";
    "The remainder with the dividend's sign, as Rust's `%`." Real: fmod(divisor: T) -> T = "op::fmod";
    "`1 / x`." Inexact: reciprocal() -> T = "op::reciprocal";
    "The absolute value. That of the smallest integer wraps to itself." #[doc(alias = "absolute", alias = "fabs", alias = "__abs__")] Number: abs() -> T::Real = "op::absolute";
    "-1, 0 or 1, or NaN; of a complex number, `z / |z|`." Number: sign() -> T = "op::sign";
    "`x * x`." Number: square() -> T = "op::square";
    "The square root." Inexact: sqrt() -> T = "sqrt";
    "`1 / sqrt(x)`." Float: rsqrt() -> T = "rsqrt";
    "The cube root." Float: cbrt() -> T = "cbrt";
    "`x * factor + addend`, rounded once." #[doc(alias = "fma")] Float: mul_add(factor: T, addend: T) -> T = "fma";

    "e to this power." Inexact: exp() -> T = "exp";
    "2 to this power." Float: exp2() -> T = "exp2";
    "`exp(x) - 1`, accurate near 0." Float: expm1() -> T = "expm1";
    "The natural logarithm." #[doc(alias = "ln")] Inexact: log() -> T = "log";
    "The logarithm to base 2." Float: log2() -> T = "log2";
    "The logarithm to base 10." Inexact: log10() -> T = "log10";
    "`log(1 + x)`, accurate near 0." Float: log1p() -> T = "log1p";
    "`log(exp(x) + exp(other))`, without overflow." Float: logaddexp(other: T) -> T = "op::logaddexp";

    "The sine." Inexact: sin() -> T = "sin";
    "The cosine." Inexact: cos() -> T = "cos";
    "The tangent." Inexact: tan() -> T = "tan";
    "The inverse sine." #[doc(alias = "asin")] Float: arcsin() -> T = "asin";
    "The inverse cosine." #[doc(alias = "acos")] Float: arccos() -> T = "acos";
    "The inverse tangent." #[doc(alias = "atan")] Float: arctan() -> T = "atan";
    "The angle of the point `(x, self)`." #[doc(alias = "atan2")] Float: arctan2(x: T) -> T = "atan2";
    "`sqrt(x² + other²)`, without overflow." Float: hypot(other: T) -> T = "op::hypot";
    "The hyperbolic sine." Inexact: sinh() -> T = "sinh";
    "The hyperbolic cosine." Inexact: cosh() -> T = "cosh";
    "The hyperbolic tangent." Inexact: tanh() -> T = "tanh";
    "The inverse hyperbolic sine." #[doc(alias = "asinh")] Float: arcsinh() -> T = "asinh";
    "The inverse hyperbolic cosine." #[doc(alias = "acosh")] Float: arccosh() -> T = "acosh";
    "The inverse hyperbolic tangent." #[doc(alias = "atanh")] Float: arctanh() -> T = "atanh";
    "Degrees as radians." Float: deg2rad() -> T = "op::deg2rad";
    "Radians as degrees." Float: rad2deg() -> T = "op::rad2deg";
    "`sin(πx) / (πx)`, and 1 at 0." Float: sinc() -> T = "op::sinc";

    "The nearest whole number; halves go to the even one." Float: rint() -> T = "rint";
    "Rounds down." Float: floor() -> T = "floor";
    "Rounds up." Float: ceil() -> T = "ceil";
    "Rounds towards 0." Float: trunc() -> T = "trunc";
    "This magnitude with the sign of `sign`." Float: copysign(sign: T) -> T = "copysign";
    "`x * 2^exponent`." Float: ldexp(exponent: i32) -> T = "ldexp";
    "Replaces NaN, and the two infinities." Float: nan_to_num_with(nan: T, infinity: T, negative_infinity: T) -> T = "op::nan_to_num";

    "The larger of the two, or NaN if either is." Ordered: maximum(other: T) -> T = "op::maximum";
    "The smaller of the two, or NaN if either is." Ordered: minimum(other: T) -> T = "op::minimum";
    "The larger of the two, passing over NaN." Ordered: fmax(other: T) -> T = "op::fmax";
    "The smaller of the two, passing over NaN." Ordered: fmin(other: T) -> T = "op::fmin";
    "At least `low`, and then at most `high`." #[doc(alias = "clamp")] Ordered: clip(low: T, high: T) -> T = "op::clip";

    "The real part." Number: real() -> T::Real = "op::real";
    "The imaginary part." Number: imag() -> T::Real = "op::imag";
    "The complex conjugate." Number: conj() -> T = "op::conj";
    "The angle from the positive real axis." #[doc(alias = "arg")] Inexact: angle() -> T::Real = "op::angle";

    "Whether it is NaN, or has a part that is." Element: isnan() -> bool = "op::isnan";
    "Whether it is infinite, or has a part that is." Element: isinf() -> bool = "op::isinf";
    "Whether it is neither NaN nor infinite." Element: isfinite() -> bool = "op::isfinite";
    "`==`" Element: equal(other: T) -> bool = "op::equal";
    "`!=`" Element: not_equal(other: T) -> bool = "op::not_equal";
    "`<`" Ordered: less(other: T) -> bool = "op::less";
    "`<=`" Ordered: less_equal(other: T) -> bool = "op::less_equal";
    "`>`" Ordered: greater(other: T) -> bool = "op::greater";
    "`>=`" Ordered: greater_equal(other: T) -> bool = "op::greater_equal";
    "Whether neither is zero." Element: logical_and(other: T) -> bool = "op::logical_and";
    "Whether either is not zero." Element: logical_or(other: T) -> bool = "op::logical_or";
    "Whether just one is zero." Element: logical_xor(other: T) -> bool = "op::logical_xor";
    "Whether it is zero." Element: logical_not() -> bool = "op::logical_not";
}

/// How far apart two numbers may be: `|a - b| <= absolute + relative * |b|`. The default is NumPy's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Tolerance {
    relative: f64,
    absolute: f64,
    equal_nan: bool,
}

impl Default for Tolerance {
    fn default() -> Self {
        Self::new(1e-5, 1e-8)
    }
}

impl Tolerance {
    /// NumPy's `rtol` and `atol`.
    pub fn new(relative: f64, absolute: f64) -> Self {
        Self { relative, absolute, equal_nan: false }
    }

    /// Whether NaN is close to NaN. By default it is not.
    pub fn equal_nan(self, equal_nan: bool) -> Self {
        Self { equal_nan, ..self }
    }
}

/// `a` where `condition` is true, and `b` elsewhere.
#[doc(alias = "where", alias = "if_positive")]
pub fn where_<T: Element>(
    condition: impl Operand<bool>,
    a: impl Operand<T>,
    b: impl Operand<T>,
) -> Expr<T> {
    Expr::new(Term::call(
        "op::where",
        T::DTYPE,
        [condition.into_term(), a.into_term(), b.into_term()],
    ))
}

impl<T: Element> Expr<T> {
    pub(crate) fn call<R: Element>(self, function: &'static str) -> Expr<R> {
        Expr::new(Term::call(function, R::DTYPE, [self.term]))
    }
}

methods! {
    /// The same values in another type. Floats round to the nearest; into integers they truncate and
    /// saturate, with NaN as 0. Integers wrap. A complex number gives its real part.
    #[doc(alias = "astype")]
    pub fn cast<U: Element>(self) -> Expr<U> {
        Expr::new(self.term.cast(U::DTYPE))
    }

    /// This to a power. A negative integer exponent is an error, and looking for one in an array
    /// makes evaluation wait for the GPU. As in NumPy, the scalars 2, 0.5 and -1 give exactly
    /// [`square`](Self::square), [`sqrt`](Self::sqrt) and [`reciprocal`](Self::reciprocal).
    #[doc(alias = "pow", alias = "__pow__")]
    pub fn power(self, exponent: impl Operand<T>) -> Expr<T> where T: Number {
        let exponent = Expr::<T>::of(exponent);
        let is_inexact = T::DTYPE.is_float() || T::DTYPE.is_complex();
        let scalar = exponent.as_scalar().filter(|_| is_inexact);
        for (value, function) in [(2.0, "op::square"), (0.5, "sqrt"), (-1.0, "op::reciprocal")] {
            if scalar == Some(T::nearest(value)) {
                return exponent.beside::<T>(self).call(function);
            }
        }
        let is_valid = |value: T| value.approximate() >= 0.0;
        let exponent = match !T::DTYPE.is_signed_integer() || exponent.as_scalar().is_some_and(is_valid) {
            true => exponent,
            false => {
                let complaint = |value: &str| format!("power: an integer cannot be raised to the negative power {value}");
                exponent.cast::<i64>().within(0, i64::MAX, complaint).cast()
            }
        };
        Expr::new(Term::call("op::power", T::DTYPE, [self.term, exponent.term]))
    }

    /// Rounds to `decimals` places, which may be negative; halves go to the even digit.
    #[doc(alias = "around")]
    pub fn round(self, decimals: i32) -> Expr<T> where T: Float {
        // One factor at a time, as in NumPy: past 10²², `powi` rounds otherwise. 10³⁰⁹ is infinite.
        let scale = T::nearest((0..decimals.unsigned_abs().min(309)).fold(1.0, |scale, _| scale * 10.0));
        if decimals >= 0 { (self * scale).rint() / scale } else { (self / scale).rint() * scale }
    }

    /// Replaces NaN by 0, and the infinities by the largest finite numbers.
    pub fn nan_to_num(self) -> Expr<T> where T: Float {
        let largest = match T::DTYPE {
            DType::F16 => crate::f16::MAX.into(),
            DType::BF16 => crate::bf16::MAX.into(),
            DType::F32 => f32::MAX.into(),
            _ => f64::MAX,
        };
        self.nan_to_num_with(T::nearest(0.0), T::nearest(largest), T::nearest(-largest))
    }

    /// The mantissa, from 0.5 up to 1, and the power of two.
    pub fn frexp(self) -> (Expr<T>, Expr<i32>) where T: Float {
        (self.clone().call("op::mantissa"), self.call("op::exponent"))
    }

    /// The fraction and the whole part, each with this sign.
    pub fn modf(self) -> (Expr<T>, Expr<T>) where T: Float {
        (self.clone().call("op::fraction"), self.trunc())
    }

    /// Whether it is within `tolerance` of `other`.
    pub fn isclose(self, other: impl Operand<T>, tolerance: Tolerance) -> Expr<bool> where T: Inexact {
        let real = |value| Term::scalar(T::Real::DTYPE.widened().nearest(value));
        let Tolerance { relative, absolute, equal_nan } = tolerance;
        let terms = [self.term, other.into_term(), real(relative), real(absolute), Term::scalar(Scalar::of(equal_nan))];
        Expr::new(Term::call("op::isclose", DType::Bool, terms))
    }

    /// Interpolates linearly between the points `(xs, ys)`, of which `xs` rise. Beyond them it gives
    /// the first or the last of `ys`.
    pub fn interp(self, xs: impl Operand<T>, ys: impl Operand<T>) -> Expr<T> where T: Float {
        Expr::attempt("interp", || {
            let (xs, ys) = (materialize(self.beside(xs))?, materialize(self.beside(ys))?);
            let (x, y) = (xs.shape(), ys.shape());
            ensure!(x == y && x.len() == 1 && x[0] > 0, "the points have shapes {x:?} and {y:?}, not one length above 0");
            Ok(Expr::new(Term::call("op::interp", T::DTYPE, [self.term, xs.table(), ys.table()])))
        })
    }

    /// The polynomial with these coefficients, the highest power's first.
    pub fn polyval(self, coefficients: impl Operand<T>) -> Expr<T> where T: Number {
        Expr::attempt("polyval", || {
            let coefficients = materialize(self.beside(coefficients))?;
            ensure!(coefficients.ndim() == 1, "the coefficients have shape {:?}, not one axis", coefficients.shape());
            Ok(Expr::new(Term::call("op::polyval", T::DTYPE, [self.term, coefficients.table()])))
        })
    }

    /// The last two axes, with zeros above the diagonal that is `k` above the main one.
    pub fn tril(self, k: i64) -> Expr<T> {
        Expr::attempt("tril", || Ok(where_(self.diagonal_number()?.less_equal(k), self, T::nearest(0.0))))
    }

    /// The last two axes, with zeros below the diagonal that is `k` above the main one.
    pub fn triu(self, k: i64) -> Expr<T> {
        Expr::attempt("triu", || Ok(where_(self.diagonal_number()?.greater_equal(k), self, T::nearest(0.0))))
    }
}

impl<T: Element> Expr<T> {
    /// Column less row, over the last two axes.
    fn diagonal_number(&self) -> cuda_safe::Result<Expr<i64>> {
        let shape = self.shape()?;
        ensure!(shape.len() >= 2, "shape {shape:?} has fewer than two axes");
        Ok(Expr::new(Term::indices(self.stream()?, &shape[shape.len() - 2..], &[-1, 1])))
    }
}
