//! An argument that picks positions along one axis in any of NumPy's ways.

use crate::{Array, Expr, Index};

/// Some positions along one axis, such as rows of a matrix: an integer, a range, an [`Index`] with
/// a step, or a vector of `i64` or of `bool`. Negative indices count from the end.
pub trait Lines: sealed::IntoChoice {}

/// Which kind of [`Lines`] a caller gave. Nothing about it has been checked.
#[derive(Debug)]
pub enum Choice {
    /// An integer or a range, for [`positions`](super::positions).
    Range(Index),
    /// The indices.
    List(Expr<i64>),
    /// Whether each position is picked.
    Mask(Expr<bool>),
}

impl Choice {
    /// The kind of `lines`, with their value.
    pub fn of(lines: impl Lines) -> Self {
        lines.into_choice()
    }
}

mod sealed {
    pub trait IntoChoice {
        fn into_choice(self) -> super::Choice;
    }
}

macro_rules! lines {
    ($($kind:ident($convert:path): $([$($generics:tt)*] $type:ty),+;)+) => {$($(
        impl<$($generics)*> Lines for $type {}

        impl<$($generics)*> sealed::IntoChoice for $type {
            fn into_choice(self) -> Choice {
                Choice::$kind($convert(self))
            }
        }
    )+)+};
}

lines! {
    Range(Into::into): [I: Into<Index>] I;
    List(Expr::of): [] Array<i64>, [] &Array<i64>, [] Expr<i64>, [] &Expr<i64>;
    Mask(Expr::of): [] Array<bool>, [] &Array<bool>, [] Expr<bool>, [] &Expr<bool>;
}
