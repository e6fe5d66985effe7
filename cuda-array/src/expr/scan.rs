//! Running totals.

use super::reduce::widened;
use crate::element::Scalar;
use crate::graph::{Callee, Reducer};
use crate::layout::axis_of;
use crate::{Element, Expr, Function, Int};

impl<T: Element> Expr<T> {
    fn scan<R: Element>(
        self,
        name: &'static str,
        function: (Reducer, Callee),
        identity: Scalar,
        exclusive: bool,
        axis: impl Int,
    ) -> Expr<R> {
        Expr::attempt(name, || {
            let shape = self.shape()?;
            let axis = axis_of(axis, shape.len())
                .map_err(|error| error.during(format_args!("shape {shape:?}")))?;
            Ok(Expr::new(self.term.scan(name, function, identity, R::DTYPE, axis, exclusive)))
        })
    }
}

methods! {
    /// The running sum along `axis`, in the type and with the rounding of [`sum`](Self::sum).
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// assert_eq!(Array::from_slice(&gpu, [3], &[1, 2, 3])?.cumsum(0).to_vec()?, [1i64, 3, 6]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    pub fn cumsum(self, axis: impl Int) -> Expr<T::Sum> {
        self.scan("cumsum", (Reducer::Fold, "op::add".into()), T::Sum::DTYPE.widened().nearest(-0.0), false, axis)
    }

    /// The running product along `axis`. An element overflows or underflows only if its own value
    /// is out of range.
    pub fn cumprod(self, axis: impl Int) -> Expr<T::Sum> {
        match T::Sum::DTYPE == T::Mean::DTYPE {
            true => self.scan("cumprod", (Reducer::Product, "scaled::multiply".into()), T::DTYPE.wide().nearest(1.0), false, axis),
            false => self.scan("cumprod", (Reducer::Fold, "op::multiply".into()), T::Sum::DTYPE.nearest(1.0), false, axis),
        }
    }

    /// Each element combined with all before it along `axis`, by the user's `function` of two
    /// values. The function must be associative, and combining any value with `identity` must leave
    /// the value unchanged.
    #[doc(alias = "InclusiveScanKernel")]
    pub fn scan_with(self, function: &Function, identity: T, axis: impl Int) -> Expr<T> {
        self.scan("scan_with", (Reducer::Fold, function.callee()), widened(identity), false, axis)
    }

    /// As [`scan_with`](Self::scan_with), but each result combines only the elements before its
    /// position. So the first result is `identity`.
    #[doc(alias = "ExclusiveScanKernel")]
    pub fn exclusive_scan_with(self, function: &Function, identity: T, axis: impl Int) -> Expr<T> {
        self.scan("exclusive_scan_with", (Reducer::Fold, function.callee()), widened(identity), true, axis)
    }
}
