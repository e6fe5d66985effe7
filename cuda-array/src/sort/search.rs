//! Looking values up in sorted vectors.

use super::SEARCH;
use crate::error::ensure;
use crate::expr::{materialize, methods};
use crate::graph::Term;
use crate::{Array, DType, Element, Expr, Operand, Ordered, Real, where_};

/// Which end of a run of equal elements a value goes to.
///
/// ```
/// # use cuda_array::{Array, Side};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// assert_eq!(x.searchsorted(2.0, Side::Left).item()?, 1);
/// assert_eq!(x.searchsorted(2.0, Side::Right).item()?, 2);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Before them.
    Left,
    /// After them.
    Right,
}

/// Which of its edges a bin includes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Closed {
    /// The lower one, as by default in NumPy.
    Lower,
    /// The upper one: NumPy's `right=True`.
    Upper,
}

impl<T: Element> Array<T> {
    /// This vector as a table, which a function in a kernel can index.
    pub(crate) fn table(&self) -> Term {
        self.expr().term.table()
    }
}

methods! {
    /// For each of `values`, the index at which inserting it would keep this sorted vector sorted.
    /// If the vector is not sorted, the indices are unspecified but in range.
    ///
    /// ```
    /// # use cuda_array::{Array, Side};
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let edges = Array::from_slice(&gpu, [3], &[10, 20, 30])?;
    /// assert_eq!(edges.searchsorted(20, Side::Right).item()?, 2);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    pub fn searchsorted(&self, values: impl Operand<T>, side: Side) -> Expr<i64> where T: Ordered {
        Expr::attempt("searchsorted", || {
            let sorted = materialize(self)?;
            ensure!(sorted.ndim() == 1, "shape {:?} is not a vector", sorted.shape());
            let function = if side == Side::Left { SEARCH.callee("search::left") } else { SEARCH.callee("search::right") };
            let found = Term::call(function, DType::I64, [Expr::of(values).term, sorted.table()]);
            Ok(Expr::new(Term { stream: Some(sorted.stream().clone()), ..found }))
        })
    }

    /// The index of the bin that each element is in. `edges` must be ascending or descending, and
    /// bin 0 lies before the first edge. This waits for the GPU, to check the edges.
    pub fn digitize(self, edges: impl Operand<T>, closed: Closed) -> Expr<i64> where T: Real {
        Expr::attempt("digitize", || {
            let edges = materialize(self.beside(edges))?;
            ensure!(edges.ndim() == 1, "the edges have shape {:?}, not one axis", edges.shape());
            let (lower, upper) = (edges.slice_axis(0, ..-1)?, edges.slice_axis(0, 1..)?);
            let (rise, fall) = (lower.less_equal(&upper).all(..), lower.greater_equal(&upper).all(..));
            let rise = rise.clone().only_if(&rise | fall, "digitize: the edges neither rise nor fall").eval()?;
            let side = if closed == Closed::Lower { Side::Right } else { Side::Left };
            let rising = where_(&rise, &edges, edges.flip(0)?);
            let place = materialize(rising)?.on(self.stream()?)?.searchsorted(self, side);
            Ok(where_(rise, &place, -&place + edges.len() as i64))
        })
    }
}
