//! The functions of `scipy.special`, as expressions that fuse.
//!
//! ```
//! use cuda_array::{Array, special};
//! # let gpu = cuda_array::Stream::on_device(0)?;
//! let x = Array::from_slice(&gpu, [2], &[0.0f32, 40.0])?;
//! let gelu = &x * special::ndtr(&x);
//! assert_eq!(gelu.to_vec()?, [0.0, 40.0]);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! Arguments broadcast, and may be scalars. As in SciPy, an argument outside a function's domain
//! gives NaN or an infinity, not an error.

#![allow(unsafe_code)]

mod softmax;

pub use softmax::{log_softmax, logsumexp, softmax};

use crate::extend::{Header, header};
use crate::{Expr, Float, Function, Operand};

pub(crate) static SPECIAL: Header = header!("special.cuh");

/// Defines a public wrapper for each function of `special.cuh`.
macro_rules! functions {
    ($($doc:literal $(#[$alias:meta])? $name:ident($($arg:ident),+);)+) => {$(
        #[doc = $doc]
        $(#[$alias])?
        #[track_caller]
        pub fn $name<T: Float>($($arg: impl Operand<T>),+) -> Expr<T> {
            let name = concat!("cuda_array::special::", stringify!($name));
            // SAFETY: each of these functions uses only its arguments, and returns for any values.
            let function = unsafe { Function::from_header(&SPECIAL, name) };
            function.call(&[$(&Expr::of($arg)),+])
        }
    )+};
}

#[rustfmt::skip]
functions! {
    "The error function." erf(x);
    "`1 - erf(x)`, accurate where that is small." erfc(x);
    "`exp(x²) erfc(x)`, without underflow." erfcx(x);
    "The inverse of [`erf`]." erfinv(y);
    "The inverse of [`erfc`]." erfcinv(y);
    "The standard normal distribution function." #[doc(alias = "normcdf")] ndtr(x);
    "The logarithm of [`ndtr`], accurate in both tails." log_ndtr(x);
    "The inverse of [`ndtr`]." #[doc(alias = "normcdfinv", alias = "probit")] ndtri(p);

    "The gamma function, Γ." #[doc(alias = "tgamma")] gamma(x);
    "`log |Γ(x)|`." #[doc(alias = "lgamma")] gammaln(x);
    "The derivative of [`gammaln`]." #[doc(alias = "psi")] digamma(x);
    "The regularised lower incomplete gamma function, `P(a, x)`." gammainc(a, x);
    "`1 - gammainc(a, x)`, accurate where that is small." gammaincc(a, x);
    "`Γ(a) Γ(b) / Γ(a + b)`." beta(a, b);
    "`log |beta(a, b)|`, without overflow." betaln(a, b);
    "The regularised incomplete beta function, `Iₓ(a, b)`." betainc(a, b, x);

    "`1 / (1 + exp(-x))`." #[doc(alias = "sigmoid", alias = "logistic")] expit(x);
    "The logarithm of [`expit`], accurate in both tails." log_expit(x);
    "`log(p / (1 - p))`, the inverse of [`expit`]." logit(p);
    "`x log(y)`, and 0 where `x` is 0 and `y` is not NaN." xlogy(x, y);
    "`x log(1 + y)`, and 0 where `x` is 0 and `y` is not NaN." xlog1py(x, y);
    "`-x log(x)`; 0 at 0, and minus infinity below it." entr(x);
    "`x log(x / y)` of positive numbers; 0 where `x` is 0 and `y` is not negative; else infinity." rel_entr(x, y);

    "The Bessel function of the first kind and order 0." j0(x);
    "The Bessel function of the first kind and order 1." j1(x);
    "The Bessel function of the second kind and order 0." y0(x);
    "The Bessel function of the second kind and order 1." y1(x);
    "The modified Bessel function of the first kind and order 0." i0(x);
    "The modified Bessel function of the first kind and order 1." i1(x);
    "`exp(-|x|) i0(x)`, without overflow." i0e(x);
    "`exp(-|x|) i1(x)`, without overflow." i1e(x);
}
