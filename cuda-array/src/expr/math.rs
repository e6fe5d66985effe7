//! The element-wise functions.

use super::materialize;
use crate::element::Scalar;
use crate::error::ensure;
use crate::graph::Term;
use crate::kernel::{Header, header};
use crate::{DType, Element, Expr, Float, Inexact, Number, Operand, Ordered, Real};

pub(crate) static MATH: Header = header!("math.cuh");

/// Defines the element-wise functions. Each line has a function's docs, its further operands, its
/// result type, the bound on `T`, and the C++ function that computes it.
macro_rules! functions {
    ($($doc:literal $(#[$alias:meta])? $name:ident($($arg:ident: $type:ty),*) -> $result:ty
       where $class:tt = $cpp:expr;)+) => {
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
    "The quotient, rounded down. An integer divided by 0 gives 0." floor_divide(divisor: T) -> T where Real = "op::floor_divide";
    "The remainder with the divisor's sign, as Python's `%`." #[doc(alias = "mod")] remainder(divisor: T) -> T where Real = "op::remainder";
    "The remainder with the dividend's sign, as Rust's `%`." fmod(divisor: T) -> T where Real = "op::fmod";
    "`1 / x`." reciprocal() -> T where Inexact = "op::reciprocal";
    "The absolute value. That of the smallest integer wraps to itself." #[doc(alias = "absolute", alias = "fabs", alias = "__abs__")] abs() -> T::Real where Number = "op::absolute";
    "-1, 0 or 1, or NaN; of a complex number, `z / |z|`." sign() -> T where Number = "op::sign";
    "`x * x`." square() -> T where Number = "op::square";
    "The square root." sqrt() -> T where Inexact = "sqrt";
    "`1 / sqrt(x)`." rsqrt() -> T where Float = "rsqrt";
    "The cube root." cbrt() -> T where Float = MATH.callee("math::cbrt");

    "e to this power." exp() -> T where Inexact = "exp";
    "2 to this power." exp2() -> T where Inexact = MATH.callee("math::exp2");
    "`exp(x) - 1`, accurate near 0." expm1() -> T where Inexact = "expm1";
    "The natural logarithm." #[doc(alias = "ln")] log() -> T where Inexact = "log";
    "The logarithm to base 2." log2() -> T where Inexact = MATH.callee("math::log2");
    "The logarithm to base 10." log10() -> T where Inexact = MATH.callee("math::log10");
    "`log(1 + x)`, accurate near 0." log1p() -> T where Inexact = "log1p";
    "`log(exp(x) + exp(other))`, without overflow." logaddexp(other: T) -> T where Float = MATH.callee("math::logaddexp");

    "The sine." sin() -> T where Inexact = "sin";
    "The cosine." cos() -> T where Inexact = "cos";
    "The tangent." tan() -> T where Inexact = "tan";
    "The inverse sine." #[doc(alias = "asin")] arcsin() -> T where Inexact = "asin";
    "The inverse cosine." #[doc(alias = "acos")] arccos() -> T where Inexact = "acos";
    "The inverse tangent." #[doc(alias = "atan")] arctan() -> T where Inexact = "atan";
    "The angle of the point `(x, self)`." #[doc(alias = "atan2")] arctan2(x: T) -> T where Float = "atan2";
    "`sqrt(x² + other²)`, without overflow." hypot(other: T) -> T where Float = MATH.callee("math::hypot");
    "The hyperbolic sine." sinh() -> T where Inexact = "sinh";
    "The hyperbolic cosine." cosh() -> T where Inexact = "cosh";
    "The hyperbolic tangent." tanh() -> T where Inexact = "tanh";
    "The inverse hyperbolic sine." #[doc(alias = "asinh")] arcsinh() -> T where Inexact = "asinh";
    "The inverse hyperbolic cosine." #[doc(alias = "acosh")] arccosh() -> T where Inexact = "acosh";
    "The inverse hyperbolic tangent." #[doc(alias = "atanh")] arctanh() -> T where Inexact = "atanh";
    "Degrees as radians." deg2rad() -> T where Float = "op::deg2rad";
    "Radians as degrees." rad2deg() -> T where Float = "op::rad2deg";
    "`sin(πx) / (πx)`, and 1 at 0." sinc() -> T where Float = "op::sinc";

    "The nearest whole number; halves go to the even one." rint() -> T where Float = "rint";
    "Rounds down." floor() -> T where Float = "floor";
    "Rounds up." ceil() -> T where Float = "ceil";
    "Rounds towards 0." trunc() -> T where Float = "trunc";
    "This magnitude with the sign of `sign`." copysign(sign: T) -> T where Float = "copysign";
    "`x * 2^exponent`." ldexp(exponent: i32) -> T where Float = "ldexp";
    "Replaces NaN, and the two infinities." nan_to_num_with(nan: T, infinity: T, negative_infinity: T) -> T where Float = "op::nan_to_num";

    "The larger of the two, or NaN if either is." maximum(other: T) -> T where Ordered = "op::maximum";
    "The smaller of the two, or NaN if either is." minimum(other: T) -> T where Ordered = "op::minimum";
    "The larger of the two, passing over NaN." fmax(other: T) -> T where Ordered = "op::fmax";
    "The smaller of the two, passing over NaN." fmin(other: T) -> T where Ordered = "op::fmin";
    "At least `low`, and then at most `high`." #[doc(alias = "clamp")] clip(low: T, high: T) -> T where Ordered = "op::clip";

    "The real part." real() -> T::Real where Number = "op::real";
    "The imaginary part." imag() -> T::Real where Number = "op::imag";
    "The complex conjugate." conj() -> T where Number = "op::conj";
    "The angle from the positive real axis." #[doc(alias = "arg")] angle() -> T::Real where Inexact = "op::angle";

    "Whether it is NaN, or has a part that is." isnan() -> bool where Element = "op::isnan";
    "Whether it is infinite, or has a part that is." isinf() -> bool where Element = "op::isinf";
    "Whether its sign bit is set, as that of -0 is." signbit() -> bool where Float = "signbit";
    "Whether it is neither NaN nor infinite." isfinite() -> bool where Element = "op::isfinite";
    "`==`" equal(other: T) -> bool where Element = "op::equal";
    "`!=`" not_equal(other: T) -> bool where Element = "op::not_equal";
    "`<`" less(other: T) -> bool where Ordered = "op::less";
    "`<=`" less_equal(other: T) -> bool where Ordered = "op::less_equal";
    "`>`" greater(other: T) -> bool where Ordered = "op::greater";
    "`>=`" greater_equal(other: T) -> bool where Ordered = "op::greater_equal";
    "Whether neither is zero." logical_and(other: T) -> bool where Element = "op::logical_and";
    "Whether either is not zero." logical_or(other: T) -> bool where Element = "op::logical_or";
    "Whether just one is zero." logical_xor(other: T) -> bool where Element = "op::logical_xor";
    "Whether it is zero." logical_not() -> bool where Element = "op::logical_not";
}

/// How far apart two numbers may be: `|a - b| <= absolute + relative * |b|`. The default is
/// NumPy's.
///
/// ```
/// # use cuda_array::{Array, Tolerance};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// assert!(!x.allclose(&x + 0.01, Tolerance::default())?);
/// assert!(x.allclose(&x + 0.01, Tolerance::new(0.0, 0.02))?); // relative, then absolute
/// # Ok::<(), cuda_array::Error>(())
/// ```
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
///
/// ```
/// # use cuda_array::{Array, where_};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[-2, 0, 5])?;
/// assert_eq!(where_(x.greater(0), &x, -1).to_vec()?, [-1, -1, 5]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[doc(alias = "where", alias = "if_positive")]
#[track_caller]
pub fn where_<T: Element>(
    condition: impl Operand<bool>,
    a: impl Operand<T>,
    b: impl Operand<T>,
) -> Expr<T> {
    let _site = crate::error::Site::enter();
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
    /// The same values in another type. Conversion to a float rounds to the nearest. A float
    /// becomes an integer by truncating and saturating, with NaN as 0. Conversion between integers
    /// wraps. A complex number becomes real by dropping its imaginary part.
    #[doc(alias = "astype")]
    pub fn cast<U: Element>(self) -> Expr<U> {
        Expr::new(self.term.cast(U::DTYPE))
    }

    /// `x * factor + addend`, rounded once.
    #[doc(alias = "fma")]
    pub fn mul_add(self, factor: impl Operand<T>, addend: impl Operand<T>) -> Expr<T> where T: Float {
        let function = if T::DTYPE == T::DTYPE.widened() { "fma".into() } else { MATH.callee("math::mul_add") };
        Expr::new(Term::call(function, T::DTYPE, [self.term, factor.into_term(), addend.into_term()]))
    }

    /// Each element raised to `exponent`. A negative integer exponent is an error, and checking an
    /// array for one makes evaluation wait for the GPU. As in NumPy, the scalars 2, 0.5 and -1 give
    /// exactly [`square`](Self::square), [`sqrt`](Self::sqrt) and [`reciprocal`](Self::reciprocal).
    /// A complex 0 to a power whose real part is not positive is NaN, except to the power 0.
    #[doc(alias = "pow", alias = "__pow__")]
    pub fn power(self, exponent: impl Operand<T>) -> Expr<T> where T: Number {
        let exponent = Expr::<T>::of(exponent);
        let is_inexact = T::DTYPE.is_float() || T::DTYPE.is_complex();
        let scalar = exponent.as_scalar().filter(|_| is_inexact);
        for (value, function) in [(2.0, "op::square"), (0.5, "sqrt"), (-1.0, "op::reciprocal")] {
            // The reciprocal of a complex 0 is infinite, unlike its negative powers.
            if scalar == Some(T::nearest(value)) && (value > 0.0 || T::DTYPE.is_float()) {
                return exponent.beside::<T>(self).call(function);
            }
        }
        // These are within two ulps, and exact where the true value is representable.
        for (value, function) in [(3.0, "op::cube"), (4.0, "op::fourth_power")] {
            if scalar == Some(T::nearest(value)) && T::DTYPE.is_float() {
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
        let function = if is_inexact { MATH.callee("math::power") } else { "op::power".into() };
        Expr::new(Term::call(function, T::DTYPE, [self.term, exponent.term]))
    }

    /// Rounds to `decimals` places, which may be negative; halves go to the even digit.
    #[doc(alias = "around")]
    pub fn round(self, decimals: i32) -> Expr<T> where T: Float {
        // Multiply by one factor at a time, as NumPy does. Past 10²², `powi` rounds differently.
        let power_of_ten = |exponent: u32| (0..exponent).fold(1.0, |scale, _| scale * 10.0);
        // At 340 places every number stays as it is, and at -340 every finite one becomes 0.
        let places = decimals.unsigned_abs().min(340);
        let dtype = if places <= f32::MAX_10_EXP as u32 { T::DTYPE.widened() } else { DType::F64 };
        let most = places.min(f64::MAX_10_EXP as u32);
        let [scale, more] = [most, places - most].map(|exponent| Term::scalar(dtype.nearest(power_of_ten(exponent))));
        let terms = [self.term.cast(dtype), scale, more, Term::scalar(Scalar::of(decimals >= 0))];
        Expr::new(Term::call(MATH.callee("math::round"), T::DTYPE, terms))
    }

    /// Replaces NaN by 0, and the infinities by the largest finite numbers.
    pub fn nan_to_num(self) -> Expr<T> where T: Float {
        let largest = T::DTYPE.largest();
        self.nan_to_num_with(T::nearest(0.0), T::nearest(largest), T::nearest(-largest))
    }

    /// Splits each element into a mantissa, whose magnitude is from 0.5 up to 1, and an exponent of
    /// two.
    pub fn frexp(self) -> (Expr<T>, Expr<i32>) where T: Float {
        (self.clone().call("op::mantissa"), self.call("op::exponent"))
    }

    /// The fractional and the whole part, each with the element's sign.
    pub fn modf(self) -> (Expr<T>, Expr<T>) where T: Float {
        (self.clone().call("op::fraction"), self.trunc())
    }

    /// Whether each element is within `tolerance` of `other`.
    pub fn isclose(self, other: impl Operand<T>, tolerance: Tolerance) -> Expr<bool> where T: Inexact {
        let real = |value| Term::scalar(T::Real::DTYPE.widened().nearest(value));
        let Tolerance { relative, absolute, equal_nan } = tolerance;
        let terms = [self.term, other.into_term(), real(relative), real(absolute), Term::scalar(Scalar::of(equal_nan))];
        Expr::new(Term::call("op::isclose", DType::Bool, terms))
    }

    /// Interpolates linearly between the points `(xs, ys)`, where `xs` must be increasing. Outside
    /// their range, the result is the first or the last of `ys`.
    pub fn interp(self, xs: impl Operand<T>, ys: impl Operand<T>) -> Expr<T> where T: Float {
        Expr::attempt("interp", || {
            let (xs, ys) = (materialize(self.beside(xs))?, materialize(self.beside(ys))?);
            let (x, y) = (xs.shape(), ys.shape());
            ensure!(x == y && x.len() == 1 && x[0] > 0, "the points have shapes {x:?} and {y:?}, not one length above 0");
            Ok(Expr::new(Term::call(MATH.callee("math::interp"), T::DTYPE, [self.term, xs.table(), ys.table()])))
        })
    }

    /// Evaluates a polynomial at each element. The coefficient of the highest power comes first.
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
    /// The column index minus the row index, over the last two axes.
    fn diagonal_number(&self) -> cuda_safe::Result<Expr<i64>> {
        let shape = self.shape()?;
        ensure!(shape.len() >= 2, "shape {shape:?} has fewer than two axes");
        Ok(Expr::new(Term::indices(self.stream()?, &shape[shape.len() - 2..], &[-1, 1])))
    }
}

methods! {
    /// The next number of this type in the direction of `towards`.
    pub fn nextafter(self, towards: impl Operand<T>) -> Expr<T> where T: Float {
        let (x, towards) = (self.term, towards.into_term());
        let least = match T::DTYPE {
            DType::F16 => crate::f16::from_bits(1).to_f64(),
            DType::BF16 => crate::bf16::from_bits(1).to_f64(),
            _ => return Expr::new(Term::call("nextafter", T::DTYPE, [x, towards])),
        };
        let [epsilon, least, largest] = [T::DTYPE.epsilon(), least, T::DTYPE.largest()]
            .map(|limit| Term::scalar(Scalar::of(limit as f32)));
        Expr::new(Term::call(MATH.callee("math::next_narrow"), T::DTYPE, [x, towards, epsilon, least, largest]))
    }

    /// [`floor_divide`](Self::floor_divide) and [`remainder`](Self::remainder), which
    /// [`eval_all`](crate::eval_all) computes in one kernel.
    pub fn divmod(self, divisor: impl Operand<T>) -> (Expr<T>, Expr<T>) where T: Real {
        let divisor = Expr::of(divisor);
        (self.clone().floor_divide(&divisor), self.remainder(divisor))
    }
}
