//! Looking values up in sorted vectors.

use crate::error::ensure;
use crate::expr::{Term, materialize, methods};
use crate::{Array, DType, Element, Expr, Operand, Ordered, Real, where_};

/// Which end of a run of equal elements a value goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::exhaustive_enums, reason = "a run has two ends")]
pub enum Side {
    /// Before them.
    Left,
    /// After them.
    Right,
}

impl<T: Element> Array<T> {
    /// Of a vector, for a function to look things up in.
    pub(crate) fn table(&self) -> Term {
        self.expr().term.table()
    }
}

methods! {
    /// Of a sorted vector: where each of `values` would be inserted to keep it sorted. If it is not
    /// sorted, the indices are some that are in range.
    pub fn searchsorted(&self, values: impl Operand<T>, side: Side) -> Expr<i64> where T: Ordered {
        Expr::attempt("searchsorted", || {
            let sorted = materialize(self)?;
            ensure!(sorted.ndim() == 1, "shape {:?} is not a vector", sorted.shape());
            let function = if side == Side::Left { "search::left" } else { "search::right" };
            Ok(Expr::new(Term::call(function, DType::I64, [Expr::of(values).term, sorted.table()])))
        })
    }

    /// The number of the bin that each element is in, where `edges` rise or fall and bin 0 is before
    /// the first. A bin includes its lower edge with [`Side::Left`], as by default in NumPy, and its
    /// upper edge with [`Side::Right`]. This waits for the GPU, to check the edges.
    pub fn digitize(self, edges: impl Operand<T>, closed: Side) -> Expr<i64> where T: Real {
        Expr::attempt("digitize", || {
            let edges = materialize(edges)?;
            ensure!(edges.ndim() == 1, "the edges have shape {:?}, not one axis", edges.shape());
            let (lower, upper) = (edges.slice_axis(0, ..-1)?, edges.slice_axis(0, 1..)?);
            let (rise, fall) = (lower.less_equal(&upper).all(..), lower.greater_equal(&upper).all(..));
            let rise = rise.clone().only_if(&rise | fall, "digitize: the edges neither rise nor fall").eval()?;
            let side = if closed == Side::Left { Side::Right } else { Side::Left };
            let rising = where_(&rise, &edges, edges.flip(0)?);
            let place = rising.searchsorted(self, side);
            Ok(where_(rise, &place, -&place + edges.len() as i64))
        })
    }

    /// Whether each element is among `others`, which are sorted for it now.
    #[doc(alias = "in1d")]
    pub fn isin(self, others: impl Operand<T>) -> Expr<bool> where T: Ordered {
        Expr::attempt("isin", || {
            let sorted = materialize(others)?.ravel()?.sort(0)?;
            let place = sorted.searchsorted(&self, Side::Left);
            Ok(self.equal(sorted.look_up(place.clone())) & place.less(sorted.len() as i64))
        })
    }
}
