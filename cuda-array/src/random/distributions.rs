//! The distributions. Each method takes NumPy's parameters, and then the shape.

use cuda_safe::Result;

use super::{Generator, RANDOM, fitted};
use crate::error::ensure;
use crate::graph::Term;
use crate::{DType, Expr, Float, Integer, Operand, Real};

/// The largest Poisson rate. It is the same as NumPy's, and keeps the variates from overflowing.
const MAX_RATE: f64 = 9.223_372_006e18;

/// Checks that a parameter broadcasts to `shape`, and lies from `low` to `high`.
fn bounded<T: Real>(
    name: &'static str,
    value: impl Operand<T>,
    [low, high]: [f64; 2],
    shape: &[usize],
) -> Result<Expr<T>> {
    let complaint = move |value: &str| match value.parse::<f64>() {
        Ok(number) if number < 0.0 => format!("the {name} {value} is negative"),
        Ok(number) if number < low => format!("the {name} {value} is not above 0"),
        Ok(number) if number > high => format!("the {name} {value} is above {high:?}"),
        _ => format!("the {name} {value} is not a number"),
    };
    fitted(Expr::of(value).within(T::nearest(low), T::nearest(high), complaint), shape)
}

const FROM_ZERO: [f64; 2] = [0.0, f64::INFINITY];
const ABOVE_ZERO: [f64; 2] = [f64::from_bits(1), f64::MAX];

impl Generator {
    /// Uniform in [0, 1). The values are multiples of the spacing that `T` has just below 1.
    #[doc(alias = "rand")]
    #[track_caller]
    pub fn random<T: Float>(&self, shape: impl AsRef<[usize]>) -> Expr<T> {
        let _site = crate::error::Site::enter();
        let digits = match T::DTYPE {
            DType::F64 => {
                let bits = self.draw::<u64>("random::bits64", shape.as_ref(), []) >> 11;
                return (bits.cast::<f64>() * 2f64.powi(-53)).cast();
            }
            DType::F32 => 24,
            DType::F16 => 11,
            _ => 8,
        };
        let bits = self.draw::<u32>("random::bits32", shape.as_ref(), []) >> (32 - digits);
        (bits.cast::<f32>() * 0.5f32.powi(digits as i32)).cast()
    }

    /// Uniform in `[low, high)`, or `low` if the two are equal.
    #[track_caller]
    pub fn uniform<T: Float>(
        &self,
        low: impl Operand<T>,
        high: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let _site = crate::error::Site::enter();
        let (low, high, shape) = (Expr::of(low), Expr::of(high), shape.as_ref());
        Expr::attempt("uniform", || {
            let (mut low, high) = (fitted(low, shape)?, fitted(high, shape)?);
            if let (Some(from), Some(to)) = (low.as_scalar(), high.as_scalar()) {
                ensure!(
                    from.approximate().is_finite() && to.approximate().is_finite(),
                    "the range from {from:?} to {to:?} is not finite"
                );
                ensure!(from <= to, "the range from {from:?} to {to:?} is empty");
            } else {
                let are_finite = low.clone().isfinite() & high.clone().isfinite();
                let is_valid = low.clone().less_equal(&high) & are_finite;
                low = low.only_if(is_valid, "uniform: a range is empty, or not finite");
            }
            let unit = match T::DTYPE {
                DType::F64 => self.random::<f64>(shape).term,
                _ => self.random::<f32>(shape).term,
            };
            let drawn = Term::call(
                RANDOM.callee("random::uniform"),
                T::DTYPE.widened(),
                [unit, low.term, high.term],
            );
            Ok(Expr::new(match T::DTYPE {
                DType::F16 => {
                    Term::call(RANDOM.callee("random::rounded_down<f16>"), T::DTYPE, [drawn])
                }
                DType::BF16 => {
                    Term::call(RANDOM.callee("random::rounded_down<bf16>"), T::DTYPE, [drawn])
                }
                _ => drawn,
            }))
        })
    }

    /// Uniform among the integers in `low..high`.
    #[doc(alias = "randint")]
    #[track_caller]
    pub fn integers<T: Integer>(
        &self,
        low: impl Operand<T>,
        high: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let _site = crate::error::Site::enter();
        self.in_range(Expr::of(low), Expr::of(high), false, shape.as_ref())
    }

    /// Uniform among the integers from `low` to `high`, both included.
    #[doc(alias = "endpoint")]
    #[track_caller]
    pub fn integers_inclusive<T: Integer>(
        &self,
        low: impl Operand<T>,
        high: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let _site = crate::error::Site::enter();
        self.in_range(Expr::of(low), Expr::of(high), true, shape.as_ref())
    }

    fn in_range<T: Integer>(
        &self,
        low: Expr<T>,
        high: Expr<T>,
        is_inclusive: bool,
        shape: &[usize],
    ) -> Expr<T> {
        Expr::attempt("integers", || {
            let (mut low, high) = (fitted(low, shape)?, fitted(high, shape)?);
            if let (Some(from), Some(to)) = (low.as_scalar(), high.as_scalar()) {
                ensure!(
                    from < to || (is_inclusive && from == to),
                    "the range from {from:?} to {to:?} is empty"
                );
            } else {
                let is_valid = low.clone().less(&high) | (low.clone().equal(&high) & is_inclusive);
                low = low.only_if(is_valid, "integers: a range is empty");
            }
            let last = if is_inclusive { high } else { high - T::nearest(1.0) };
            Ok(self.draw("random::integer", shape, [low.term, last.term]))
        })
    }

    /// Normal, with mean 0 and standard deviation 1. For types narrower than `f64`, the tails end
    /// at 6.8 standard deviations.
    #[doc(alias = "randn")]
    #[track_caller]
    pub fn standard_normal<T: Float>(&self, shape: impl AsRef<[usize]>) -> Expr<T> {
        let _site = crate::error::Site::enter();
        self.draw(
            if T::DTYPE == DType::F64 { "random::normal64" } else { "random::normal32" },
            shape.as_ref(),
            [],
        )
    }

    /// Normal, with this mean and standard deviation.
    #[track_caller]
    pub fn normal<T: Float>(
        &self,
        mean: impl Operand<T>,
        deviation: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let drawn = self.unrounded_normal(Expr::of(mean), Expr::of(deviation), shape.as_ref());
        Expr::new(drawn.cast(T::DTYPE))
    }

    /// A normal variate, in `f32` if `T` is narrower. It uses a fused multiply-add, so the product
    /// alone cannot overflow.
    fn unrounded_normal<T: Float>(
        &self,
        mean: Expr<T>,
        deviation: Expr<T>,
        shape: &[usize],
    ) -> Term {
        Term::attempt("normal", || {
            let mean = fitted(mean, shape)?;
            let deviation = bounded("deviation", deviation, FROM_ZERO, shape)?;
            let standard = match T::DTYPE {
                DType::F64 => self.standard_normal::<f64>(shape).term,
                _ => self.standard_normal::<f32>(shape).term,
            };
            Ok(Term::call("fma", T::DTYPE.widened(), [standard, deviation.term, mean.term]))
        })
    }

    /// The exponential of a [`normal`](Self::normal) variate with this mean and deviation.
    #[track_caller]
    pub fn lognormal<T: Float>(
        &self,
        mean: impl Operand<T>,
        deviation: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let drawn = self.unrounded_normal(Expr::of(mean), Expr::of(deviation), shape.as_ref());
        Expr::new(Term::call("exp", T::DTYPE, [drawn]))
    }

    /// Exponential, with mean `scale`.
    #[track_caller]
    pub fn exponential<T: Float>(
        &self,
        scale: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let _site = crate::error::Site::enter();
        let shape = shape.as_ref();
        Expr::attempt("exponential", || {
            let scale = bounded("scale", scale, FROM_ZERO, shape)?;
            // The tail comes from uniform values near 0, where floats are most finely spaced.
            let logarithm = if T::DTYPE == DType::F64 {
                ((self.draw::<u64>("random::bits64", shape, []).cast::<f64>() + 0.5)
                    * 2f64.powi(-64))
                .log()
                .abs()
                .term
            } else {
                ((self.draw::<u32>("random::bits32", shape, []).cast::<f32>() + 0.5)
                    * 2f32.powi(-32))
                .log()
                .abs()
                .term
            };
            Ok(Expr::new(Term::call("op::multiply", T::DTYPE, [logarithm, scale.term])))
        })
    }

    /// Gamma, with shape parameter `k` and mean `k * scale`.
    #[track_caller]
    pub fn gamma<T: Float>(
        &self,
        k: impl Operand<T>,
        scale: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let _site = crate::error::Site::enter();
        let shape = shape.as_ref();
        Expr::attempt("gamma", || {
            let k = bounded("shape parameter", widened(k), [0.0, f64::MAX], shape)?;
            let scale = bounded("scale", scale, FROM_ZERO, shape)?;
            Ok(self.draw("random::gamma", shape, [k.term, scale.term]))
        })
    }

    /// Beta, with mean `a / (a + b)`.
    #[track_caller]
    pub fn beta<T: Float>(
        &self,
        a: impl Operand<T>,
        b: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let _site = crate::error::Site::enter();
        let shape = shape.as_ref();
        Expr::attempt("beta", || {
            let (a, b) = (
                bounded("parameter a", widened(a), ABOVE_ZERO, shape)?,
                bounded("parameter b", widened(b), ABOVE_ZERO, shape)?,
            );
            Ok(self.draw("random::beta", shape, [a.term, b.term]))
        })
    }

    /// Poisson, with mean `rate`.
    #[track_caller]
    pub fn poisson(&self, rate: impl Operand<f64>, shape: impl AsRef<[usize]>) -> Expr<i64> {
        let _site = crate::error::Site::enter();
        let shape = shape.as_ref();
        Expr::attempt("poisson", || {
            Ok(self.draw(
                "random::poisson",
                shape,
                [bounded("rate", rate, [0.0, MAX_RATE], shape)?.term],
            ))
        })
    }

    /// The number of successes in `trials`, each with this `chance`.
    #[track_caller]
    pub fn binomial(
        &self,
        trials: impl Operand<i64>,
        chance: impl Operand<f64>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<i64> {
        let _site = crate::error::Site::enter();
        let shape = shape.as_ref();
        Expr::attempt("binomial", || {
            let (trials, chance) = (
                bounded("number of trials", trials, FROM_ZERO, shape)?,
                bounded("chance", chance, [0.0, 1.0], shape)?,
            );
            Ok(self.draw("random::binomial", shape, [trials.term, chance.term]))
        })
    }
}

/// The parameter as `f64`. A scalar stays a scalar, so that it can be checked without the GPU.
fn widened<T: Float>(parameter: impl Operand<T>) -> Expr<f64> {
    let parameter = Expr::of(parameter);
    parameter.as_scalar().map_or_else(|| parameter.cast(), |value| Expr::of(value.approximate()))
}
