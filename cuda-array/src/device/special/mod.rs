//! The functions of [`special`](crate::special) for single numbers, which a `#[device]` function
//! can call.
//!
//! ```
//! use cuda_array::{Array, Stream, device, device::special};
//!
//! #[device]
//! fn gelu(x: f32) -> f32 {
//!     x * special::ndtr(x)
//! }
//!
//! let x = Array::from_slice(&Stream::on_device(0)?, [2], &[0.0, 40.0])?;
//! assert_eq!(gelu::map(&x).to_vec()?, [gelu(0.0), gelu(40.0)]);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! On the GPU these run that module's code. On the CPU they are computed in `f64`, and may differ
//! in the last bits.

#![allow(unsafe_code)]

mod complete;
mod incomplete;

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};
use std::marker::PhantomData;

use crate::Precision;
use crate::device::twin::{Callee, Function, Slot};
use crate::special::SPECIAL;

/// A line for each function: its arguments, and its value on the CPU.
macro_rules! functions {
    ($($name:ident($($arg:ident),+) = $on_cpu:expr;)+) => {$(
        #[doc = concat!("See [`special::", stringify!($name), "`](crate::special::", stringify!($name), ").")]
        pub fn $name<T: Precision>($($arg: T),+) -> T {
            $(let $arg: f64 = $arg.into();)+
            T::nearest($on_cpu)
        }

        #[doc(hidden)]
        #[derive(Debug)]
        #[allow(non_camel_case_types, reason = "a twin has its function's name")]
        pub struct $name<T> {
            element: PhantomData<T>,
        }

        impl<T: Precision> $name<T> {
            #[doc(hidden)]
            pub fn stand_in_of_a_device_function(_: Slot<Self>, $($arg: T),+) -> T {
                $name($($arg),+)
            }
        }

        // SAFETY: the trait's contract concerns Rust definitions, and `Callee::Cpp` has none.
        unsafe impl<T> Function for $name<T> {
            const CALLEE: Callee = Callee::Cpp(concat!("special::", stringify!($name)), &SPECIAL);
        }
    )+};
}

#[rustfmt::skip]
functions! {
    erf(x) = pxfm::f_erf(x);
    erfc(x) = pxfm::f_erfc(x);
    erfcx(x) = pxfm::f_erfcx(x);
    erfinv(y) = pxfm::f_erfinv(y) + 0.0;
    erfcinv(y) = if y == 1.0 { -0.0 } else { pxfm::f_erfcinv(y) };
    ndtr(x) = normal_distribution(x);
    log_ndtr(x) = if x < 0.0 { (erfcx(-x * FRAC_1_SQRT_2) / 2.0).ln() - x / 2.0 * x } else { (-ndtr(-x)).ln_1p() };
    ndtri(p) = -SQRT_2 * erfcinv(2.0 * p);

    gamma(x) = pxfm::f_tgamma(x);
    gammaln(x) = if x.is_infinite() { x } else { pxfm::f_lgamma(x) };
    digamma(x) = pxfm::f_digamma(x);
    gammainc(a, x) = incomplete::gamma(a, x, false);
    gammaincc(a, x) = incomplete::gamma(a, x, true);
    beta(a, b) = complete::beta(a, b);
    betaln(a, b) = complete::log_beta(a, b);
    betainc(a, b, x) = incomplete::beta(a, b, x);

    expit(x) = pxfm::f_logistic(x);
    log_expit(x) = -((-x).max(0.0) + (-x.abs()).exp().ln_1p());
    logit(p) = pxfm::f_logit(p);
    xlogy(x, y) = if x == 0.0 && !y.is_nan() { 0.0 } else { x * y.ln() };
    xlog1py(x, y) = if x == 0.0 && !y.is_nan() { 0.0 } else { x * y.ln_1p() };
    entr(x) = if x < 0.0 { f64::NEG_INFINITY } else if x == 0.0 { 0.0 } else { -x * x.ln() };
    rel_entr(x, y) = relative_entropy(x, y);

    j0(x) = pxfm::f_j0(x);
    j1(x) = pxfm::f_j1(x.abs()) * 1f64.copysign(x);
    y0(x) = pxfm::f_y0(x);
    y1(x) = pxfm::f_y1(x);
    i0(x) = pxfm::f_i0(x);
    i1(x) = pxfm::f_i1(x) + 0.0;
    i0e(x) = pxfm::f_i0e(x);
    i1e(x) = pxfm::f_i1e(x.abs()) * 1f64.copysign(x + 0.0);
}

/// The normal distribution function. Its tail magnifies the rounding error of `x / √2`, so the
/// result is corrected by that error times the derivative.
fn normal_distribution(x: f64) -> f64 {
    const REST_OF_ROOT: f64 = -4.833_646_656_726_457e-17;
    let high = -x * FRAC_1_SQRT_2;
    let low = (-x).mul_add(FRAC_1_SQRT_2, -high) - x * REST_OF_ROOT;
    (pxfm::f_erfc(high)
        - if x.is_finite() { low * FRAC_2_SQRT_PI * (-high * high).exp() } else { 0.0 })
        / 2.0
}

fn relative_entropy(x: f64, y: f64) -> f64 {
    match x / y {
        _ if x.is_nan() || y.is_nan() => f64::NAN,
        _ if x == 0.0 && y >= 0.0 => 0.0,
        _ if x <= 0.0 || y <= 0.0 => f64::INFINITY,
        0.5..2.0 => x * ((x - y) / y).ln_1p(),
        ratio if ratio.is_normal() => x * ratio.ln(),
        _ => x * (x.ln() - y.ln()),
    }
}
