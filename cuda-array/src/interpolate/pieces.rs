//! Piecewise polynomials: their values, derivatives and integrals.

#![allow(unsafe_code)]

use std::marker::PhantomData;

use cuda_safe::{Launch, Result};

use super::INTERVALS;
use super::columns::from_reals;
use crate::extend::{Header, cpp_name, ensure, header, named, on_stream};
use crate::{Array, Element, Expr, Inexact, Keep, Operand, Real, idx, where_};

static PIECES: Header = header!("pieces.cu" in "kernels"; INTERVALS);

/// How many points a block has.
const TILE: usize = 256;
/// How many results a thread computes after one search, unless the grid of blocks would be too
/// tall.
const RESULTS_PER_THREAD: usize = 32;
const MAX_GRID_HEIGHT: usize = u16::MAX as usize;
/// Beyond this, the factorials in a polynomial's coefficients leave the range of `f64`.
const MAX_TERMS: usize = 170;

/// How a curve is extended outside its knots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Extrapolate {
    /// The first and the last piece are continued: SciPy's `True`.
    Ends,
    /// NaN: SciPy's `False`.
    Never,
    /// The curve repeats.
    Periodically,
}

/// A piecewise polynomial, with a piece between each two neighbouring knots, as
/// [`CubicSpline`](super::CubicSpline) and [`PchipInterpolator`](super::PchipInterpolator) make.
#[derive(Debug)]
pub struct PPoly<T: Inexact> {
    knots: Array<f64>,
    /// Contiguous, with the shape `[outer, pieces, terms, inner]`. They multiply ascending powers
    /// of the position within the piece, from 0 to 1. So they have the magnitude of the values,
    /// however wide the piece is.
    coefficients: Array<f64>,
    /// The shape of the value at one point. The points' axes go in at `axis`.
    others: Vec<usize>,
    axis: usize,
    extrapolate: Extrapolate,
    element: PhantomData<T>,
}

impl<T: Inexact> PPoly<T> {
    pub(super) fn from_parts(
        knots: Array<f64>,
        coefficients: Array<f64>,
        others: Vec<usize>,
        axis: usize,
    ) -> Self {
        assert!(knots.is_contiguous() && coefficients.is_contiguous());
        let (knots, extrapolate) = (knots.read_only(), Extrapolate::Ends);
        Self { knots, coefficients, others, axis, extrapolate, element: PhantomData }
    }

    fn with(&self, coefficients: Array<f64>) -> Self {
        Self::from_parts(self.knots.view(), coefficients, self.others.clone(), self.axis)
            .extrapolate(self.extrapolate)
    }

    /// The same curve, with another rule for points outside its knots.
    #[must_use]
    pub fn extrapolate(self, rule: Extrapolate) -> Self {
        Self { extrapolate: rule, ..self }
    }

    /// The knots, read-only.
    pub fn x(&self) -> &Array<f64> {
        &self.knots
    }

    /// The coefficients as SciPy has them: `c[m, i]` belongs to `(x - x[i])` to the power `k - m`,
    /// where `k` is the degree. The other axes of the values follow.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn c(&self) -> Result<Array<T>> {
        named("c", || {
            let &[_, pieces, terms, _] = self.coefficients.shape() else { unreachable!() };
            // A power of the width may be out of range where the quotient is not.
            let (fraction, exponent) = self.widths()?.frexp();
            let powers = self.powers(terms);
            let scaled = (&self.coefficients / fraction.power(&powers))
                .ldexp(-exponent * powers.cast::<i32>());
            let shape = [&[terms, pieces], &self.others[..]].concat();
            from_reals(scaled.flip(2).swapaxes(0, 2), &shape)
        })
    }

    /// Each piece's start and end, in a shape that broadcasts with the coefficients.
    fn bounds(&self) -> Result<[Array<f64>; 2]> {
        let column = self.knots.reshape([-1, 1, 1])?;
        Ok([column.slice(idx![..-1])?, column.slice(idx![1..])?])
    }

    fn widths(&self) -> Result<Expr<f64>> {
        self.bounds().map(|[starts, ends]| ends - starts)
    }

    fn powers(&self, terms: usize) -> Expr<f64> {
        Expr::index(self.knots.stream(), [terms, 1], 0).cast()
    }

    /// The values at `points`, whose axes take the place of the curve's axis. NaN gives NaN.
    ///
    /// # Errors
    /// If the points are of another context, or memory runs out.
    #[doc(alias = "__call__", alias = "call")]
    pub fn evaluate<X: Real>(&self, points: impl Operand<X>) -> Result<Array<T>> {
        named("evaluate", || {
            let stream = self.knots.stream();
            let points = on_stream(stream, points).into_array()?.to_contiguous()?;
            let (before, after) = self.others.split_at(self.axis);
            // SAFETY: the kernel writes every element.
            let results =
                unsafe { Array::uninit(stream, [before, points.shape(), after].concat()) }?;
            if results.is_empty() {
                return Ok(results);
            }
            let &[outer, pieces, terms, inner] = self.coefficients.shape() else { unreachable!() };
            let (count, types) = (points.len(), [X::DTYPE, T::Real::DTYPE].map(cpp_name));
            let kernel =
                PIECES.instance("interpolate::evaluate_pieces", &[&types[0], &types[1], &TILE]);
            let of_tile = outer * count.min(TILE) * inner;
            let share = TILE * RESULTS_PER_THREAD.max(of_tile.div_ceil(TILE * MAX_GRID_HEIGHT));
            let launch = Launch::new([count.div_ceil(TILE), of_tile.div_ceil(share)], TILE);
            let arguments = (
                self.knots.pointer(),
                self.coefficients.pointer(),
                outer,
                pieces,
                terms as i32,
                inner,
                self.extrapolate as u32,
                points.pointer(),
                count,
                share,
                results.pointer_mut()?,
            );
            // SAFETY: all arrays are contiguous with the sizes given, and a search always ends on a
            // piece that exists.
            unsafe { stream.launch(&*kernel.load(stream)?, launch, arguments) }?;
            Ok(results)
        })
    }

    /// The derivative of the given `order`. At a knot, it is taken from the piece that starts
    /// there.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn derivative(&self, order: usize) -> Result<Self> {
        named("derivative", || {
            let mut coefficients = self.coefficients.view();
            let &[outer, pieces, terms, inner] = self.coefficients.shape() else { unreachable!() };
            if order >= terms {
                return Ok(self.with(Array::zeros(self.knots.stream(), [outer, pieces, 1, inner])?));
            }
            for left in (terms - order..terms).rev() {
                let higher = coefficients.slice_axis(2, 1..)?;
                coefficients = (higher / self.widths()? * (self.powers(left) + 1.0)).eval()?;
            }
            Ok(self.with(coefficients))
        })
    }

    /// The antiderivative of the given `order`. At the first knot it is 0, as are its derivatives
    /// below `order`. The antiderivative of a periodic curve does not repeat, and is NaN outside
    /// the knots.
    ///
    /// # Errors
    /// If the result's degree would be 170 or more, or memory runs out.
    pub fn antiderivative(&self, order: usize) -> Result<Self> {
        named("antiderivative", || {
            let mut coefficients = self.coefficients.view();
            let &[outer, pieces, first, inner] = self.coefficients.shape() else { unreachable!() };
            ensure!(order <= MAX_TERMS - first, "the order {order} is above {}", MAX_TERMS - first);
            for terms in first..first + order {
                let next = Array::zeros(self.knots.stream(), [outer, pieces, terms + 1, inner])?;
                let higher = next.slice_axis(2, 1..)?;
                higher.assign(coefficients * self.widths()? / (self.powers(terms) + 1.0))?;
                let areas = higher.slice_axis(1, ..-1)?.sum(Keep(2)).eval()?;
                next.slice(idx![.., 1.., ..1])?.assign(areas.cumsum(1))?;
                coefficients = next;
            }
            let stops = order > 0 && self.extrapolate == Extrapolate::Periodically;
            let rule = if stops { Extrapolate::Never } else { self.extrapolate };
            Ok(self.with(coefficients).extrapolate(rule))
        })
    }

    /// The integral from `a` to `b`, with the shape of the value at one point. For a periodic curve
    /// this waits for the GPU.
    ///
    /// # Errors
    /// If a limit is not finite, or memory runs out.
    pub fn integrate(&self, a: f64, b: f64) -> Result<Array<T>> {
        named("integrate", || {
            ensure!(a.is_finite() && b.is_finite(), "the limits {a} and {b} must be finite");
            let (first, last) = (self.knots.slice(idx![0])?, self.knots.slice(idx![-1])?);
            let area = match self.extrapolate {
                Extrapolate::Ends => self.area(a, b)?,
                Extrapolate::Never => {
                    let is_inside = first.less_equal(a.min(b)) & last.greater_equal(a.max(b));
                    where_(is_inside, self.area(a, b)?, f64::NAN)
                }
                Extrapolate::Periodically => {
                    let (start, end) = (first.item()?, last.item()?);
                    let [turns, rests] = [f64::div_euclid, f64::rem_euclid]
                        .map(|part| [a, b].map(|limit| part(limit - start, end - start)));
                    self.area(start, end)? * (turns[1] - turns[0])
                        + self.area(start + rests[0], start + rests[1])?
                }
            };
            from_reals(area, &self.others)
        })
    }

    /// The integral from `a` to `b`. Each piece adds only its part between the limits, so a short
    /// integral on a long curve keeps its precision. The outermost pieces are continued past the
    /// knots.
    fn area(&self, a: f64, b: f64) -> Result<Expr<f64>> {
        let &[_, pieces, terms, _] = self.coefficients.shape() else { unreachable!() };
        let ([starts, _], widths) = (self.bounds()?, self.widths()?);
        let piece = Expr::index(self.knots.stream(), [pieces, 1, 1], 0);
        let lowest = where_(piece.clone().equal(0), f64::NEG_INFINITY, 0.0);
        let highest = where_(piece.equal(pieces as i64 - 1), f64::INFINITY, 1.0);
        let raised = self.powers(terms) + 1.0;
        let up_to =
            |limit: f64| ((limit - &starts) / &widths).clip(&lowest, &highest).power(&raised);
        let weights = ((up_to(b) - up_to(a)) * &widths / &raised).eval()?;
        Ok((&self.coefficients * weights).sum([1, 2]).eval()?.expr())
    }
}
