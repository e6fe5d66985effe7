//! Least squares by LSMR.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::iteration::{Common, check_not_negative, common_setters, has_stalled, norm, normalized};
use super::scale::shifted_number;
use super::system::System;
use super::{LinearOperator, Solution, Stop};
use crate::extend::{Header, compile_ahead, header, named};
use crate::{Array, Inexact, Operand, assign_all, where_};

static LSMR: Header = header!("lsmr.cu" in "../kernels");

/// The size of `Lsmr` in `lsmr.cu`.
const WORDS: usize = 25;
/// The index of `a_norm` in `Lsmr`.
const A_NORM: usize = 21;

/// The options of [`lsmr`]. With the residual `r`, the solver has converged once
/// `|r| <= btol |b| + atol |a| |x|`, or `|aᴴ r| <= atol |a| |r|` to within rounding. If both
/// tolerances are 0, the precision of the type is used. By default the number of iterations is
/// limited to the length of the matrix's shorter side.
///
/// ```
/// # use cuda_array::{Array, Tolerance, sparse::{Format, Matrix, linalg::{LsmrOptions, lsmr}}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let a = Matrix::from_dense(Array::from_slice(&gpu, [2, 2], &[2.0f64, 1.0, 1.0, 2.0])?, Format::Csr)?;
/// let b = Array::from_slice(&gpu, [2], &[4.0, 5.0])?;
/// let solution = lsmr(&a, &b, LsmrOptions::default().atol(1e-10).btol(1e-10))?;
/// assert!(solution.x.allclose(Array::from_slice(&gpu, [2], &[1.0, 2.0])?, Tolerance::default())?);
/// # Ok::<(), cuda_array::Error>(())
/// ```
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
        /// The relative error of the matrix: 10⁻⁶ by default.
        atol(tolerance: f64) => atol = tolerance;
        /// The relative error of `b`: 10⁻⁶ by default.
        btol(tolerance: f64) => btol = tolerance;
        /// The estimate of the condition number at which to stop: 10⁸ by default. 0 sets no limit.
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
        let [rows, columns] = a.shape();
        let limit = common.maxiter.unwrap_or(rows.min(columns));
        let system = System::new(a, b, Some(damp))?;
        let [x, mut r] = system.start(common.x0.take())?;
        let (x0, least) = (x.copy()?, T::DTYPE.epsilon() / 2.0);
        let [atol, btol] = if atol == 0.0 && btol == 0.0 { [least; 2] } else { [atol, btol] };
        let conlim = if conlim > 0.0 { conlim.min(1.0 / least) } else { 1.0 / least };
        let (damp, b_error) = (shifted_number(damp, -system.a_shift), btol * system.b_norm);
        let gradient_tolerance = atol.max(least);

        // The recurrences only estimate the norms that they test. So where they have converged and
        // `x` has not, another run starts from the true residual, and aims lower.
        let mut runs = Runs {
            system: &system,
            common,
            iterations: 0,
            limit,
            a_norm: 0.0,
            is_interrupted: false,
        };
        let mut before = None;
        loop {
            let aim = if before.is_none() { 1.0 } else { 0.5 };
            let settings = [damp, aim * atol, aim * b_error, aim * gradient_tolerance, conlim];
            let claim = runs.run(&x, &r, settings, before.is_some())?;
            r = system.residual(&x)?;
            let (moved, a_norm, x_norm) = ((&x - &x0).eval()?, runs.a_norm, norm(&x)?.item()?);
            let residual = norm(&r)?.item()?.hypot(damp * norm(&moved)?.item()?);
            // `shortfall` is the norm that is still too large, if `stop` stays `None`.
            let (mut shortfall, mut stop) = (residual, None);
            if !(residual + x_norm).is_finite() {
                stop = Some(Stop::Breakdown);
            } else if !claim.is_converged() {
                stop = Some(claim);
            } else if residual <= b_error + atol * a_norm * x_norm {
                stop = Some(Stop::Converged);
            } else if claim == Stop::LeastSquares {
                let damping = moved * T::nearest(damp) * T::nearest(damp);
                shortfall = norm(&(system.a.rmatvec(&r)? - damping).eval()?)?.item()?;
                // Rounding `x` to its type alone can leave this much.
                let size = a_norm.hypot(damp);
                let rounding = 4.0 * least * size * (residual + size * x_norm);
                let is_least = shortfall <= gradient_tolerance * a_norm * residual + rounding;
                stop = is_least.then_some(Stop::LeastSquares);
            }
            // A further run would damp towards its own start, and so solve another problem.
            let is_stalled = damp > 0.0 || has_stalled(before, shortfall);
            let stop = stop
                .or(runs.is_interrupted.then_some(Stop::Interrupted))
                .or(is_stalled.then_some(Stop::Stalled));
            if let Some(stop) = stop {
                return system.solution(&x, stop, runs.iterations, residual);
            }
            before = Some(shortfall);
        }
    })
}

/// What the runs of the recurrences share.
struct Runs<'a, 'b, T> {
    system: &'a System<'a, T>,
    common: Common<'b, T>,
    iterations: usize,
    limit: usize,
    /// The largest estimate of the matrix's norm.
    a_norm: f64,
    is_interrupted: bool,
}

impl<T: Inexact> Runs<'_, '_, T> {
    /// Improves `x`, and returns why the recurrences stopped. `u` is the residual of `x`, and is
    /// overwritten. `settings` are the `Settings` of `lsmr.cu`. A run that `refines` sums its steps
    /// separately from `x`, so that small ones are not rounded away.
    fn run(
        &mut self,
        x: &Array<T>,
        u: &Array<T>,
        settings: [f64; 5],
        refines: bool,
    ) -> Result<Stop> {
        let Self { system, common, iterations, limit, a_norm, is_interrupted } = self;
        let (a, stream) = (&system.a, system.a.stream());
        let [start, step, test] = ["sparse::start_lsmr", "sparse::step_lsmr", "sparse::test_lsmr"]
            .map(|name| LSMR.instance(name, &[&WORDS]));
        let start = compile_ahead(stream, [&step, &test], || start.load(stream))?;
        let (step, test, one) = (step.load(stream)?, test.load(stream)?, Launch::new(1, 1));

        let normalize = |vector: &Array<T>| {
            let length = norm(vector)?;
            vector.assign(normalized(vector, &length)).map(|()| length)
        };
        let mut beta = normalize(u)?;
        let v = a.rmatvec(u)?.copy()?;
        let mut alpha = normalize(&v)?;
        let (h, hbar, state) = (v.copy()?, v.zeros_like()?, Array::<f64>::zeros(stream, [WORDS])?);
        // SAFETY: here and below, the state has the size that the kernels assert, and each of the
        // other arrays has one element.
        unsafe {
            stream.launch(&start, one, (state.pointer_mut()?, alpha.pointer(), beta.pointer()))
        }?;
        let first = refines.then(|| x.copy()).transpose()?;
        let total = if refines { x.zeros_like()? } else { x.view() };
        let word = |index: usize| state.slice_axis(0, index);
        let (moves, weights) = (word(3)?, [word(4)?, word(5)?, word(6)?]);
        let look = || state.to_vec().map(|words| (words[0] as usize, words[1] as usize, words[2]));

        for count in 1..=if look()?.0 == 0 { *limit - *iterations } else { 0 } {
            u.assign(a.matvec(&v)? - alpha.cast::<T>() * u)?;
            beta = normalize(u)?;
            v.assign(a.rmatvec(u)? - beta.cast::<T>() * &v)?;
            alpha = normalize(&v)?;
            let arguments = (state.pointer_mut()?, alpha.pointer(), beta.pointer(), settings);
            // SAFETY: `state` has the `WORDS` that the kernel asserts, and `alpha` and `beta` have
            // one element each.
            unsafe { stream.launch(&step, one, arguments) }?;

            let [hbar_weight, x_weight, h_weight] = weights.each_ref().map(Array::cast::<T>);
            let next = &h - hbar_weight * &hbar;
            let moved = where_(moves.greater(0.0), &total + x_weight * &next, &total);
            assign_all(((&hbar, next), (&total, moved), (&h, &v - h_weight * &h)))?;
            first.iter().try_for_each(|first| x.assign(first + &total))?;
            let x_norm = norm(x)?;
            // SAFETY: `state` has the `WORDS` that the kernel asserts, and `x_norm` has one
            // element.
            unsafe {
                stream.launch(&test, one, (state.pointer_mut()?, x_norm.pointer(), settings))
            }?;
            if common.looks_after(count) {
                let (stop, steps, residual) = look()?;
                *is_interrupted =
                    steps == count && system.report(common, x, *iterations + steps, residual)?;
                if stop != 0 || *is_interrupted {
                    break;
                }
            }
        }
        let (stop, steps, _) = look()?;
        (*iterations, *a_norm) = (*iterations + steps, a_norm.max(word(A_NORM)?.item()?));
        let unfinished = if *is_interrupted { Stop::Interrupted } else { Stop::Limit };
        // Indexed by the `Stop` codes of `lsmr.cu`.
        Ok([unfinished, Stop::Converged, Stop::LeastSquares, Stop::IllConditioned, Stop::Breakdown]
            [stop])
    }
}
