//! Launching `slopes.cu`.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result, Stream};

use super::INTERVALS;
use crate::Array;
use crate::extend::{Header, Instance, Pointer, compile_ahead, ensure, header};

static SLOPES: Header = header!("slopes.cu" in "kernels"; INTERVALS);

/// After this many rounds of cyclic reduction, the remaining neighbours weigh less than 2⁻¹²⁸.
const ROUNDS: u32 = 7;

/// A spline's boundary condition at one end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    NotAKnot,
    FirstDerivative,
    SecondDerivative,
    Periodic,
}

/// A condition, and its derivative for each column unless those are zeros.
pub(super) type Constraint = (Condition, Option<Array<f64>>);

fn kernel(name: &str) -> Instance {
    SLOPES.instance(&format!("interpolate::{name}"), &[&"f64"])
}

/// Real curves over the same knots.
pub(super) struct Curves {
    x: Array<f64>,
    y: Array<f64>,
    /// `[outer, knots, inner]`, the shape of `y`.
    shape: [usize; 3],
}

impl Curves {
    pub(super) fn new(x: &Array<f64>, y: &Array<f64>, shape: [usize; 3]) -> Self {
        assert!(x.is_contiguous() && y.is_contiguous() && shape[1] >= 2);
        assert!(x.len() == shape[1] && y.len() == shape.iter().product::<usize>());
        Self { x: x.view(), y: y.view(), shape }
    }

    fn stream(&self) -> &Stream {
        self.y.stream()
    }

    /// The slopes at the knots, with which the second derivative is continuous.
    pub(super) fn spline_slopes(&self, [start, end]: &[Constraint; 2]) -> Result<Array<f64>> {
        let (Self { x, y, shape }, stream) = (self, self.stream());
        let (knots, launch) = (shape[1], Launch::over(y.len()));
        if y.is_empty() {
            return Ok(y.view());
        }
        let is_periodic = start.0 == Condition::Periodic;
        assert_eq!(is_periodic, end.0 == Condition::Periodic);
        let [starts, ends] = [start, end].map(|(_, given)| {
            assert!(given.iter().all(|all| all.is_contiguous() && all.len() == y.len() / knots));
            Pointer::or_null(given.as_ref().map(Array::pointer))
        });
        let new_system = || -> Result<_> {
            // SAFETY: each kernel writes all weights and sides before the next reads them.
            unsafe {
                Ok((Array::<f64>::uninit(stream, [knots, 2])?, Array::uninit(stream, [y.len()])?))
            }
        };
        let (mut system, mut next) = (new_system()?, new_system()?);
        let eliminate = kernel("eliminate_neighbours");
        let equations =
            compile_ahead(stream, [&eliminate], || kernel("spline_equations").load(stream))?;
        let (weights, sides) = (system.0.pointer_mut()?, system.1.pointer_mut()?);
        let (first, last) = (start.0 as u32, end.0 as u32);
        let arguments =
            (x.pointer(), y.pointer(), *shape, first, last, starts, ends, weights, sides);
        // SAFETY: the sizes are as asserted, and a thread reads only intervals that exist.
        unsafe { stream.launch(&equations, launch, arguments) }?;

        let (eliminate, period) = (eliminate.load(stream)?, knots - usize::from(is_periodic));
        for distance in (0..ROUNDS).map(|round| 1usize << round) {
            if !is_periodic && distance >= knots {
                break;
            }
            let (weights, sides) = (system.0.pointer(), system.1.pointer());
            let (new_weights, new_sides) = (next.0.pointer_mut()?, next.1.pointer_mut()?);
            let arguments =
                (*shape, period, distance % period, weights, sides, new_weights, new_sides);
            // SAFETY: neighbours are taken modulo the period, which is at most the number of knots.
            unsafe { stream.launch(&eliminate, launch, arguments) }?;
            std::mem::swap(&mut system, &mut next);
        }
        Ok(system.1)
    }

    /// The slopes at the knots, with which the curves do not overshoot.
    pub(super) fn monotone_slopes(&self) -> Result<Array<f64>> {
        let (Self { x, y, shape }, stream) = (self, self.stream());
        // SAFETY: the kernel writes each slope, and reads only intervals that exist.
        unsafe {
            let slopes = Array::uninit(stream, [y.len()])?;
            if !y.is_empty() {
                let arguments = (x.pointer(), y.pointer(), *shape, slopes.pointer_mut()?);
                let kernel = kernel("monotone_slopes").load(stream)?;
                stream.launch(&kernel, Launch::over(y.len()), arguments)?;
            }
            Ok(slopes)
        }
    }

    /// The coefficients of the cubics that have the `slopes`. This waits for the GPU, to refuse bad
    /// data and curves whose two ends differ by more than `tolerance`.
    pub(super) fn pieces(
        &self,
        slopes: impl FnOnce(&Self) -> Result<Array<f64>>,
        tolerance: f64,
    ) -> Result<Array<f64>> {
        let (Self { x, y, shape }, stream) = (self, self.stream());
        let ([outer, knots, inner], hermite) = (*shape, kernel("hermite_pieces"));
        let slopes = compile_ahead(stream, [&hermite], || slopes(self))?;
        assert!(slopes.is_contiguous() && slopes.len() == y.len());
        let flaws = Array::<u64>::zeros(stream, [4])?;
        // SAFETY: each element that is not on the last knot writes its piece's four coefficients.
        let coefficients = unsafe {
            let coefficients = Array::uninit(stream, [outer, knots - 1, 4, inner])?;
            let (to, noted) = (coefficients.pointer_mut()?, flaws.pointer_mut()?);
            let arguments =
                (x.pointer(), y.pointer(), slopes.pointer(), *shape, tolerance, to, noted);
            stream.launch(&*hermite.load(stream)?, Launch::over(y.len().max(knots)), arguments)?;
            coefficients
        };
        let flaws = flaws.to_vec()?;
        let knot = |flaw: u64| knots - flaw as usize;
        ensure!(
            flaws[0] == 0,
            "x must be finite and rise strictly, but x[{}] does not",
            knot(flaws[0])
        );
        ensure!(flaws[1] == 0, "y is not finite at knot {}", knot(flaws[1]));
        ensure!(flaws[2] == 0, "y must be the same at both ends of a periodic spline");
        ensure!(flaws[3] == 0, "the slopes are not finite after knot {}", knot(flaws[3]));
        Ok(coefficients)
    }
}
