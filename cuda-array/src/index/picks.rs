//! What [`Array::at`] takes.

use std::ops::RangeFull;

use crate::{Array, Expr};

/// What to pick along one axis: an `i64`, an array or expression of `i64` or of `bool`, or `..` for
/// the whole axis. A mask picks along as many axes as it has.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot pick elements",
    note = "indices are `i64`: convert others with `.cast::<i64>()`, and take ranges with `slice`"
)]
pub trait Pick: sealed::IntoKind {}

/// A [`Pick`] for the first axis, or a tuple, array or slice of them for the first few.
pub trait Picks: sealed::IntoKinds {}

pub(super) use sealed::Kind;

mod sealed {
    use crate::Expr;

    #[derive(Debug)]
    pub enum Kind {
        All,
        Indices(Expr<i64>),
        Mask(Expr<bool>),
    }

    pub trait IntoKind {
        fn into_kind(self) -> Kind;
    }

    pub trait IntoKinds {
        fn into_kinds(self) -> Vec<Kind>;
    }
}

macro_rules! picks {
    ($($kind:ident: $($type:ty),+;)+) => {$($(
        impl Pick for $type {}

        impl sealed::IntoKind for $type {
            fn into_kind(self) -> Kind {
                Kind::$kind(Expr::of(self))
            }
        }
    )+)+};
}

picks! {
    Indices: i64, Array<i64>, &Array<i64>, Expr<i64>, &Expr<i64>;
    Mask: Array<bool>, &Array<bool>, Expr<bool>, &Expr<bool>;
}

impl Pick for RangeFull {}

impl sealed::IntoKind for RangeFull {
    fn into_kind(self) -> Kind {
        Kind::All
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty: $picks:pat => $kinds:expr;)+) => {$(
        impl<$($generics)*> Picks for $type {}

        impl<$($generics)*> sealed::IntoKinds for $type {
            fn into_kinds(self) -> Vec<Kind> {
                let $picks = self;
                $kinds
            }
        }
    )+};
}

lists! {
    [A: Pick] A: a => vec![a.into_kind()];
    [A: Pick, B: Pick] (A, B): (a, b) => vec![a.into_kind(), b.into_kind()];
    [A: Pick, B: Pick, C: Pick] (A, B, C): (a, b, c) => vec![a.into_kind(), b.into_kind(), c.into_kind()];
    [A: Pick, B: Pick, C: Pick, D: Pick] (A, B, C, D): (a, b, c, d) => vec![a.into_kind(), b.into_kind(), c.into_kind(), d.into_kind()];
    [A: Pick, const N: usize] [A; N]: all => all.map(A::into_kind).into();
    [A: Pick] Vec<A>: all => all.into_iter().map(A::into_kind).collect();
    [] &[Array<i64>]: all => all.iter().map(|indices| Kind::Indices(indices.expr())).collect();
}
