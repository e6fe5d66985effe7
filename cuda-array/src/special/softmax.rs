//! Sums of exponentials, taken relative to the largest so that they do not overflow.

use cuda_safe::Result;

use crate::{Axes, Expr, Float, Keep, Operand, where_};

/// Each function is its formula, in `f32` if the type is narrower.
macro_rules! widened {
    ($($(#[$doc:meta])+ $name:ident = $formula:ident;)+) => {$(
        $(#[$doc])+
        pub fn $name<T: Float>(x: impl Operand<T>, axes: impl Into<Axes>) -> Expr<T> {
            let (x, axes) = (Expr::of(x), axes.into());
            Expr::attempt(stringify!($name), || match size_of::<T>() {
                2 => $formula(x.cast::<f32>(), axes).map(Expr::cast),
                _ => $formula(x, axes),
            })
        }
    )+};
}

widened! {
    /// `exp(x)` over its sum along `axes`, which must have elements. Where the largest is not finite,
    /// all are NaN.
    softmax = shares;
    /// The logarithm of [`softmax`], without underflow.
    log_softmax = log_shares;
    /// `log(sum(exp(x)))` over `axes`, without overflow; minus infinity of no elements.
    logsumexp = log_total;
}

fn largest<T: Float>(x: &Expr<T>, axes: &Axes) -> Result<Expr<T>> {
    let largest = x.max(Keep(axes.clone()));
    largest.shape()?;
    Ok(largest)
}

fn shares<T: Float>(x: Expr<T>, axes: Axes) -> Result<Expr<T>> {
    let powers = (&x - largest(&x, &axes)?).exp();
    Ok(&powers / powers.sum(Keep(axes)).cast::<T>())
}

fn log_shares<T: Float>(x: Expr<T>, axes: Axes) -> Result<Expr<T>> {
    let top = largest(&x, &axes)?;
    let shifted = x - where_(top.clone().isfinite(), top, T::nearest(0.0));
    Ok(&shifted - shifted.clone().exp().sum(Keep(axes)).cast::<T>().log())
}

fn log_total<T: Float>(x: Expr<T>, axes: Axes) -> Result<Expr<T>> {
    let shape = x.shape()?;
    if axes.set(shape.len())?.count(shape) == 0 {
        return Ok(x.sum(axes).cast::<T>().log());
    }
    // The 1 of a largest element stays out of the sum, where it would swamp the rest.
    let top = largest(&x, &axes)?;
    let is_top = x.clone().equal(&top);
    let rest = where_(&is_top, T::nearest(0.0), (&x - top).exp()).sum(axes.clone()).cast::<T>();
    let ties = is_top.cast::<T>().sum(axes.clone()).cast::<T>() - T::nearest(1.0);
    Ok((rest + ties).log1p() + x.max(axes))
}
