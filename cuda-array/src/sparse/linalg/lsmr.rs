//! Least squares by LSMR.

use cuda_safe::{Launch, Result};

use super::iteration::{
    Common, Start, check_not_negative, common_setters, epsilon, norm, normalized,
};
use super::{LinearOperator, Solution, Stop};
use crate::compile::cuda_file;
use crate::error::named;
use crate::routine::Routines;
use crate::{Array, Inexact, Operand, assign_all, where_};

static LSMR: Routines = Routines(&[cuda_file!("lsmr.cu" in "../kernels")]);

/// The size of `Lsmr` in `lsmr.cu`.
const WORDS: usize = 25;

/// The options of [`lsmr`]. By default it makes as many iterations as the shorter side has elements.
#[derive(Debug)]
#[must_use]
pub struct LsmrOptions<'a, T> {
    common: Common<'a, T>,
    damp: f64,
    atol: f64,
    btol: f64,
    conlim: f64,
}

impl<T> Default for LsmrOptions<'_, T> {
    fn default() -> Self {
        Self { common: Common::default(), damp: 0.0, atol: 1e-6, btol: 1e-6, conlim: 1e8 }
    }
}

impl<'a, T: Inexact> LsmrOptions<'a, T> {
    common_setters!();
    setters! {
        /// Adds `damp² |x - x0|²` to what is minimised.
        damp(damp: f64) => damp = damp;
        /// The relative error of the matrix, instead of 10⁻⁶.
        atol(tolerance: f64) => atol = tolerance;
        /// The relative error of `b`, instead of 10⁻⁶.
        btol(tolerance: f64) => btol = tolerance;
        /// The estimate of the condition number at which to stop, instead of 10⁸. 0 sets no limit.
        conlim(limit: f64) => conlim = limit;
    }
}

/// Minimises `|a x - b|`, where `a` has any shape and rank.
///
/// # Errors
/// If the shapes do not fit, an option is negative, `b` is not finite, `a` has no `rmatvec`, or a
/// product or the callback fails. Not converging is no error: see [`Solution`].
pub fn lsmr<'a, T: Inexact>(
    a: impl Into<LinearOperator<'a, T>>,
    b: impl Operand<T>,
    options: LsmrOptions<'_, T>,
) -> Result<Solution<T>> {
    named("lsmr", || {
        let (a, LsmrOptions { mut common, damp, atol, btol, conlim }) = (a.into(), options);
        check_not_negative(&[("damp", damp), ("atol", atol), ("btol", btol), ("conlim", conlim)])?;
        let Start { b_norm, x, residual: u, .. } = common.start(&a, b)?;
        // No tolerance can ask for more than the type has.
        let (stream, least) = (a.stream(), epsilon::<T>() / 2.0);
        let conlim = if conlim > 0.0 { conlim } else { f64::INFINITY };
        let settings = [damp, atol.max(least), btol.max(least), conlim.min(1.0 / least), b_norm];
        let [start, step, test] = ["sparse::start_lsmr", "sparse::step_lsmr", "sparse::test_lsmr"]
            .map(|name| LSMR.kernel(stream, name, &[&WORDS]));
        let (start, step, test, one) = (start?, step?, test?, Launch::new(1, 1));

        let normalize = |vector: &Array<T>| {
            let length = norm(vector)?;
            vector.assign(normalized(vector, &length)).map(|()| length)
        };
        let mut beta = normalize(&u)?;
        let v = a.rmatvec(&u)?.copy()?;
        let mut alpha = normalize(&v)?;
        let (h, hbar, state) = (v.copy()?, v.zeros_like()?, Array::<f64>::zeros(stream, [WORDS])?);
        // SAFETY: here and below, the state has the size that the kernels assert, and each of the
        // other arrays has one element.
        unsafe {
            stream.launch(&start, one, (state.pointer_mut()?, alpha.pointer(), beta.pointer()))
        }?;
        let word = |index: usize| state.slice_axis(0, index);
        let (moves, weights) = (word(3)?, [word(4)?, word(5)?, word(6)?]);
        let look = || state.to_vec().map(|words| (words[0] as usize, words[1] as usize, words[2]));

        let [rows, columns] = a.shape();
        let limit = if look()?.0 == 0 { common.maxiter.unwrap_or(rows.min(columns)) } else { 0 };
        let mut unfinished = Stop::Limit;
        for iteration in 1..=limit {
            u.assign(a.matvec(&v)? - alpha.cast::<T>() * &u)?;
            beta = normalize(&u)?;
            v.assign(a.rmatvec(&u)? - beta.cast::<T>() * &v)?;
            alpha = normalize(&v)?;
            let arguments = (state.pointer_mut()?, alpha.pointer(), beta.pointer(), settings);
            // SAFETY: as above.
            unsafe { stream.launch(&step, one, arguments) }?;

            let [hbar_weight, x_weight, h_weight] = weights.each_ref().map(Array::cast::<T>);
            let next = &h - hbar_weight * &hbar;
            let moved = where_(moves.greater(0.0), &x + x_weight * &next, &x);
            assign_all(((&hbar, next), (&x, moved), (&h, &v - h_weight * &h)))?;
            let x_norm = norm(&x)?;
            // SAFETY: as above.
            unsafe {
                stream.launch(&test, one, (state.pointer_mut()?, x_norm.pointer(), settings))
            }?;
            if common.looks_after(iteration) {
                let (stop, iterations, residual) = look()?;
                if iterations == iteration && common.report(&x, iterations, residual)? {
                    unfinished = Stop::Interrupted;
                }
                if stop != 0 || unfinished == Stop::Interrupted {
                    break;
                }
            }
        }
        let (stop, iterations, residual) = look()?;
        // By the codes of `lsmr.cu`.
        let stops = [
            unfinished,
            Stop::Converged,
            Stop::LeastSquares,
            Stop::IllConditioned,
            Stop::Breakdown,
        ];
        Solution { x, stop: stops[stop], iterations, residual }.checked()
    })
}
