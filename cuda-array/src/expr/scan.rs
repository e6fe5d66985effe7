//! Running totals.

use super::Callee;
use super::reduce::widened;
use crate::element::Scalar;
use crate::layout::axis_of;
use crate::{Array, Element, Expr, Float, Function, Int, Result, where_};

impl<T: Element> Expr<T> {
    fn scan<R: Element>(
        self,
        name: &str,
        function: Callee,
        identity: Scalar,
        exclusive: bool,
        axis: impl Int,
    ) -> Expr<R> {
        Expr::attempt(name, || {
            let shape = self.shape()?;
            let axis = axis_of(axis, shape.len())
                .map_err(|error| error.during(format_args!("shape {shape:?}")))?;
            Ok(Expr::new(self.term.scan(function, identity, R::DTYPE, axis, exclusive)))
        })
    }
}

methods! {
    /// The running sum along `axis`, in the type and with the rounding of [`sum`](Self::sum).
    pub fn cumsum(self, axis: impl Int) -> Expr<T::Sum> {
        self.scan("cumsum", Callee::Builtin("op::add"), T::Sum::DTYPE.widened().nearest(-0.0), false, axis)
    }

    /// The running product along `axis`.
    pub fn cumprod(self, axis: impl Int) -> Expr<T::Sum> {
        self.scan("cumprod", Callee::Builtin("op::multiply"), T::Sum::DTYPE.widened().nearest(1.0), false, axis)
    }

    /// Each element combined with all before it along `axis`, by the user's `function` of two values.
    /// That must be associative, and leave any value unchanged with `identity`.
    #[doc(alias = "InclusiveScanKernel")]
    pub fn scan_with(self, function: &Function, identity: T, axis: impl Int) -> Expr<T> {
        self.scan("scan_with", function.callee(), widened(identity), false, axis)
    }

    /// [`scan_with`](Self::scan_with) of only the elements before each, so starting with `identity`.
    #[doc(alias = "ExclusiveScanKernel")]
    pub fn exclusive_scan_with(self, function: &Function, identity: T, axis: impl Int) -> Expr<T> {
        self.scan("exclusive_scan_with", function.callee(), widened(identity), true, axis)
    }
}

impl<T: Float> Array<T> {
    /// A copy in which each jump along `axis` of more than half a `period` is undone, by adding whole
    /// periods to all that follows. For angles in radians, the period is [`TAU`](std::f64::consts::TAU).
    ///
    /// # Errors
    /// If there is no such axis, or memory runs out.
    pub fn unwrap(&self, period: f64, axis: impl Int) -> Result<Self> {
        let [zero, half, period] = [0.0, period / 2.0, period].map(T::nearest);
        let (jump, low) = (self.diff(axis), T::nearest(-half.approximate()));
        let wrapped = (&jump + half).remainder(period) - half;
        let wrapped =
            where_(wrapped.clone().equal(low) & jump.clone().greater(zero), half, wrapped);
        let correction = where_(jump.clone().abs().less(half), zero, wrapped - jump);
        let unwrapped = self.copy()?;
        let rest = unwrapped.slice_axis(axis, 1..)?;
        rest.assign(&rest + correction.cumsum(axis))?;
        Ok(unwrapped)
    }
}
