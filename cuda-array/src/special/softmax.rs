//! Softmax and log-sum-exp. The largest element is subtracted first, so that the exponentials do
//! not overflow.

use cuda_safe::Result;

use crate::extend;
use crate::{Axes, Expr, Float, Keep, Operand, where_};

/// Defines each public function by its formula, computed in `f32` if the type is narrower.
macro_rules! widened {
    ($($(#[$doc:meta])+ $name:ident = $formula:ident;)+) => {$(
        $(#[$doc])+
        #[track_caller]
        pub fn $name<T: Float>(x: impl Operand<T>, axes: impl Into<Axes>) -> Expr<T> {
            let (x, axes) = (Expr::of(x), axes.into());
            extend::attempt(stringify!($name), || match size_of::<T>() {
                2 => $formula(x.cast::<f32>(), axes).map(Expr::cast),
                _ => $formula(x, axes),
            })
        }
    )+};
}

widened! {
    /// `exp(x)` divided by its sum along `axes`, which must not be empty. Where the largest element
    /// along them is not finite, all results are NaN.
    softmax = shares;
    /// The logarithm of [`softmax`], without underflow.
    log_softmax = log_shares;
    /// `log(sum(exp(x)))` over `axes`, without overflow. It is minus infinity if there are no
    /// elements.
    logsumexp = log_total;
}

fn largest<T: Float>(x: &Expr<T>, axes: &Axes) -> Result<Expr<T>> {
    let largest = x.max(Keep(axes.clone()));
    largest.shape()?;
    Ok(largest)
}

/// `sum(terms) - 1`, where the terms are 1 wherever `is_largest`, and so at least once. Those ones
/// are counted separately, because they would swamp the small terms.
fn sum_less_one<T: Float>(terms: Expr<T>, is_largest: Expr<bool>, axes: &Axes) -> Expr<T> {
    let rest = where_(&is_largest, T::nearest(0.0), terms).sum(axes.clone());
    rest + (is_largest.cast::<T>().sum(axes.clone()) - T::nearest(1.0))
}

fn shares<T: Float>(x: Expr<T>, axes: Axes) -> Result<Expr<T>> {
    let powers = (&x - largest(&x, &axes)?).exp();
    Ok(&powers / powers.sum(Keep(axes)).cast::<T>())
}

fn log_shares<T: Float>(x: Expr<T>, axes: Axes) -> Result<Expr<T>> {
    let top = largest(&x, &axes)?;
    let shift = where_(top.clone().isfinite(), &top, T::nearest(0.0));
    let shifted = &x - &shift;
    let rest = sum_less_one(shifted.clone().exp(), x.equal(&top), &Keep(axes).into());
    // If the largest element is not finite, it is itself the logarithm of the sum.
    Ok(shifted - (rest.log1p() + (top - shift)))
}

fn log_total<T: Float>(x: Expr<T>, axes: Axes) -> Result<Expr<T>> {
    let shape = x.shape()?;
    if extend::axes(axes.clone(), shape.len())?.iter().any(|&axis| shape[axis] == 0) {
        return Ok(x.sum(axes).cast::<T>().log());
    }
    let top = largest(&x, &axes)?;
    let rest = sum_less_one((&x - &top).exp(), x.clone().equal(top), &axes);
    Ok(rest.log1p() + x.max(axes))
}
