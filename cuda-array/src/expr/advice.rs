//! The operators that NumPy has and Rust cannot offer. Each impl here has a bound that no type
//! meets, so that the compiler's error says what to write instead.

use std::cmp::Ordering;
use std::ops;

use crate::{Array, Expr};

#[diagnostic::on_unimplemented(
    message = "an array has no assigning operators, since they could not return an error",
    label = "write `x.add_assign(y)?`, or `sub_assign`, `mul_assign` and so on",
    note = "for an `Expr`, write `x = x + y`"
)]
pub trait AssignsByOperator {}

#[diagnostic::on_unimplemented(
    message = "arrays are compared by methods, since a comparison operator must give one `bool`",
    label = "write `x.equal(y)`, `not_equal`, `less`, `less_equal`, `greater` or `greater_equal`",
    note = "for one answer, write `x.array_equal(y)`, or `x.item()?` first"
)]
pub trait ComparesByOperator {}

#[diagnostic::on_unimplemented(
    message = "an array cannot be indexed with brackets, since its elements are on the GPU",
    label = "write `x.slice(idx![..])`",
    note = "for an array of indices write `x.at(&i).get()`, and for a mask `x.extract(&mask)`"
)]
pub trait IndexesByBrackets {}

macro_rules! refused {
    ($($array:ident)+) => {$(
        refused!(@assign $array: AddAssign add_assign, SubAssign sub_assign, MulAssign mul_assign,
            DivAssign div_assign, RemAssign rem_assign, BitAndAssign bitand_assign,
            BitOrAssign bitor_assign, BitXorAssign bitxor_assign, ShlAssign shl_assign,
            ShrAssign shr_assign);

        #[doc(hidden)]
        impl<T, R: ComparesByOperator> PartialEq<R> for $array<T> {
            fn eq(&self, _: &R) -> bool {
                unreachable!("no type meets the bound")
            }
        }

        #[doc(hidden)]
        impl<T, R: ComparesByOperator> PartialOrd<R> for $array<T> {
            fn partial_cmp(&self, _: &R) -> Option<Ordering> {
                unreachable!("no type meets the bound")
            }
        }

        #[doc(hidden)]
        impl<T, I: IndexesByBrackets> ops::Index<I> for $array<T> {
            type Output = Self;

            fn index(&self, _: I) -> &Self {
                unreachable!("no type meets the bound")
            }
        }
    )+};
    (@assign $array:ident: $($operator:ident $method:ident),+) => {$(
        #[doc(hidden)]
        impl<T, R: AssignsByOperator> ops::$operator<R> for $array<T> {
            fn $method(&mut self, _: R) {
                unreachable!("no type meets the bound")
            }
        }
    )+};
}
refused!(Array Expr);
