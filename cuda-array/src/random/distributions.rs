//! The distributions, each with NumPy's parameters and then the shape.

use cuda_safe::Result;

use super::{Generator, fitted};
use crate::error::ensure;
use crate::{DType, Expr, Float, Integer, Operand, Real};

/// As in NumPy, so that no variate overflows.
const MAX_RATE: f64 = 9.223_372_006e18;

/// A parameter that fits the shape, and is refused unless it is from `low` to `high`.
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
const ABOVE_ZERO: [f64; 2] = [f64::MIN_POSITIVE, f64::MAX];

impl Generator {
    /// Uniform in [0, 1): a multiple of the type's step below 1.
    #[doc(alias = "rand")]
    pub fn random<T: Float>(&self, shape: impl AsRef<[usize]>) -> Expr<T> {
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

    /// Uniform from `low` to `high`, which only rounding can reach.
    pub fn uniform<T: Float>(
        &self,
        low: impl Operand<T>,
        high: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let (low, high, shape) = (Expr::of(low), Expr::of(high), shape.as_ref());
        Expr::attempt("uniform", || {
            let (low, high) = (fitted(low, shape)?, fitted(high, shape)?);
            let width = match (low.as_scalar(), high.as_scalar()) {
                (Some(from), Some(to)) => {
                    let width = T::nearest(to.approximate() - from.approximate());
                    ensure!(
                        width.approximate().is_finite(),
                        "the range from {from:?} to {to:?} is not finite"
                    );
                    ensure!(from <= to, "the range from {from:?} to {to:?} is empty");
                    Expr::of(width)
                }
                _ => {
                    let width = high - &low;
                    let is_valid =
                        width.clone().greater_equal(T::nearest(0.0)) & width.clone().isfinite();
                    width.only_if(is_valid, "uniform: a range is empty, or not finite")
                }
            };
            Ok(self.random::<T>(shape) * width + low)
        })
    }

    /// Uniform among the integers from `low` up to, but without, `high`.
    #[doc(alias = "randint")]
    pub fn integers<T: Integer>(
        &self,
        low: impl Operand<T>,
        high: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        self.in_range(Expr::of(low), Expr::of(high), false, shape.as_ref())
    }

    /// Uniform among the integers from `low` to `high`, both included.
    #[doc(alias = "endpoint")]
    pub fn integers_inclusive<T: Integer>(
        &self,
        low: impl Operand<T>,
        high: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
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

    /// Normal, with mean 0 and deviation 1. Below `f64`, the tails end at 6.8 deviations.
    #[doc(alias = "randn")]
    pub fn standard_normal<T: Float>(&self, shape: impl AsRef<[usize]>) -> Expr<T> {
        self.draw(
            if T::DTYPE == DType::F64 { "random::normal64" } else { "random::normal32" },
            shape.as_ref(),
            [],
        )
    }

    /// Normal, with this mean and standard deviation.
    pub fn normal<T: Float>(
        &self,
        mean: impl Operand<T>,
        deviation: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let shape = shape.as_ref();
        Expr::attempt("normal", || {
            let (mean, deviation) = (
                fitted(Expr::of(mean), shape)?,
                bounded("deviation", deviation, FROM_ZERO, shape)?,
            );
            Ok(self.standard_normal::<T>(shape) * deviation + mean)
        })
    }

    /// The exponential of a [`normal`](Self::normal) variate with this mean and deviation.
    pub fn lognormal<T: Float>(
        &self,
        mean: impl Operand<T>,
        deviation: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        self.normal(mean, deviation, shape).exp()
    }

    /// Exponential, with mean `scale`.
    pub fn exponential<T: Float>(
        &self,
        scale: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let shape = shape.as_ref();
        Expr::attempt("exponential", || {
            let scale = bounded("scale", scale, FROM_ZERO, shape)?;
            // Floats are finest near 0, which is where the tail comes from.
            let logarithm = if T::DTYPE == DType::F64 {
                ((self.draw::<u64>("random::bits64", shape, []).cast::<f64>() + 0.5)
                    * 2f64.powi(-64))
                .log()
                .cast::<T>()
            } else {
                ((self.draw::<u32>("random::bits32", shape, []).cast::<f32>() + 0.5)
                    * 2f32.powi(-32))
                .log()
                .cast::<T>()
            };
            Ok(logarithm.abs() * scale)
        })
    }

    /// Gamma, with shape parameter `k` and mean `k * scale`.
    pub fn gamma<T: Float>(
        &self,
        k: impl Operand<T>,
        scale: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
        let shape = shape.as_ref();
        Expr::attempt("gamma", || {
            let k = bounded("shape parameter", widened(k), [0.0, f64::MAX], shape)?;
            let scale = bounded("scale", scale, FROM_ZERO, shape)?;
            Ok(self.draw::<T>("random::gamma", shape, [k.term]) * scale)
        })
    }

    /// Beta, with mean `a / (a + b)`.
    pub fn beta<T: Float>(
        &self,
        a: impl Operand<T>,
        b: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<T> {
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
    pub fn poisson(&self, rate: impl Operand<f64>, shape: impl AsRef<[usize]>) -> Expr<i64> {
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
    pub fn binomial(
        &self,
        trials: impl Operand<i64>,
        chance: impl Operand<f64>,
        shape: impl AsRef<[usize]>,
    ) -> Expr<i64> {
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

/// A scalar stays one, to be checked without the GPU.
fn widened<T: Float>(parameter: impl Operand<T>) -> Expr<f64> {
    let parameter = Expr::of(parameter);
    parameter.as_scalar().map_or_else(|| parameter.cast(), |value| Expr::of(value.approximate()))
}
