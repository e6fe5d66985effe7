//! Rust's operators on arrays, expressions and scalars. Each builds an expression.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use cuda_safe::Result;

use super::sealed::{IntoRightTerm, IntoTerm};
use crate::element::mixing::{Hint, Kind, Mixes, TakesScalar};
use crate::error::Site;
use crate::graph::Term;
use crate::{Array, Bits, Complex, Element, Expr, Integer, Number, Operand, Precision, Real};
use crate::{RightOperand, bf16, f16};

/// Each term must have the type `T`, or the type of `T`'s parts.
#[inline]
#[track_caller]
fn binary<T: Element>(function: &'static str, a: Term, b: Term) -> Expr<T> {
    let _site = Site::enter();
    Expr::new(match T::DTYPE.is_complex() {
        true => super::complex::arithmetic(function, T::DTYPE, [a, b]),
        false => Term::call(function, T::DTYPE, [a, b]),
    })
}

/// Calls `$define!` with each way to write an array of `$element`, before the other arguments.
macro_rules! for_each_array {
    ($define:ident!($element:ty, $($rest:tt)+)) => {
        $define!(Array<$element>, $element, $($rest)+);
        $define!(&Array<$element>, $element, $($rest)+);
        $define!(Expr<$element>, $element, $($rest)+);
        $define!(&Expr<$element>, $element, $($rest)+);
    };
}

/// Implements `$left op $right` under `$bounds`. The array operand has elements of type `$element`.
macro_rules! operator {
    ($operator:ident $method:ident $function:literal, [$($generics:tt)*] $left:ty, $right:ty,
     $element:ty => $result:ty, [$($bounds:tt)*]) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $operator<$right> for $left where $($bounds)* {
            type Output = Expr<$result>;

            #[inline]
            #[track_caller]
            fn $method(self, other: $right) -> Self::Output {
                let term = IntoRightTerm::<$element>::into_right_term(self);
                binary($function, term, IntoRightTerm::<$element>::into_right_term(other))
            }
        }
    };
}

macro_rules! array_first {
    ($array:ty, $element:ty, $class:ident $right:ident, $operator:ident $method:ident $function:literal) => {
        impl<T: $class, R: $right<T> + IntoRightTerm<T>> $operator<R> for $array {
            type Output = Expr<R::Output>;

            #[inline]
            #[track_caller]
            fn $method(self, other: R) -> Self::Output {
                binary($function, IntoTerm::<T>::into_term(self), other.into_right_term())
            }
        }
    };
}

/// A scalar to the left of an array of its own type.
macro_rules! scalar_first {
    ($array:ty, $element:ty, $($name:tt)+) => {
        operator!($($name)+, [] $element, $array, $element => $element, []);
    };
}

/// The scalars that may also stand to the left of an array of another type. A float literal must
/// fit just one of these impls, or the type of `2.0 * &x` could not be inferred. So an `f64` on the
/// left is never rounded to a narrower type.
macro_rules! mixed_scalars_first {
    ($array:ty, $element:ty, $($name:tt)+) => {
        operator!($($name)+, [T: Number + TakesScalar<i32>] i32, $array, T => T, [Hint<Kind<T>, i32>: Sized]);
        mixed_scalars_first!(@ $array, [T: Number] f32, $($name)+);
        mixed_scalars_first!(@ $array, [T: Number] f64, $($name)+);
        mixed_scalars_first!(@ $array, [T: Number, P: Precision] Complex<P>, $($name)+);
    };
    (@ $array:ty, $generics:tt $scalar:ty, $($name:tt)+) => {
        operator!($($name)+, $generics $scalar, $array, T => <(T, $scalar) as Mixes>::Mixed,
                  [(T, $scalar): Mixes<Mixed: Element>, Hint<Kind<T>, $scalar>: Sized]);
    };
}

macro_rules! unary {
    ($array:ty, $element:ty, $class:ident, $operator:ident, $method:ident, $function:literal) => {
        impl<T: $class> $operator for $array {
            type Output = Expr<T>;

            #[inline]
            fn $method(self) -> Expr<T> {
                Expr::new(Term::call($function, T::DTYPE, [IntoTerm::<T>::into_term(self)]))
            }
        }
    };
}

/// Implements operators for a class of elements. The arguments are the class, the trait of the
/// right operand, the scalars that may stand only to the left of arrays of their own type, and the
/// operators with their assigning methods.
macro_rules! operators {
    ($class:ident $right:ident $elements:tt:
     $($symbol:literal $operator:ident $method:ident $assign:ident $function:literal),+) => {
        $(
            for_each_array!(array_first!(T, $class $right, $operator $method $function));
            operators!(@scalars $elements $operator $method $function);
        )+

        impl<T: Element> Array<T> {$(
            #[doc = concat!("`x ", $symbol, "= value`, in place and in one kernel.")]
            ///
            /// # Errors
            /// As for [`assign`](Self::assign), and the array is then unchanged.
            #[inline]
            #[track_caller]
            #[expect(clippy::implied_bounds_in_impls, reason = "the second bound carries the hint")]
            pub fn $assign(&self, value: impl RightOperand<T, Output = T> + IntoRightTerm<T>) -> Result<()>
            where
                T: $class,
            {
                // The value is built first, as in Python, and is not held while the array is
                // written.
                let value = value.into_right_term();
                self.assign(binary::<T>($function, self.expr().term, value))
            }
        )+}
    };
    (@scalars [$($element:ty),+] $operator:ident $method:ident $function:literal) => {
        $(for_each_array!(scalar_first!($element, $operator $method $function));)+
    };
}

operators!(Number RightOperand [i8, i16, i64, u8, u16, u32, u64, f16, bf16]:
    "+" Add add add_assign "op::add",
    "-" Sub sub sub_assign "op::subtract",
    "*" Mul mul mul_assign "op::multiply",
    "/" Div div div_assign "op::divide");
for_each_array!(mixed_scalars_first!(T, Add add "op::add"));
for_each_array!(mixed_scalars_first!(T, Sub sub "op::subtract"));
for_each_array!(mixed_scalars_first!(T, Mul mul "op::multiply"));
for_each_array!(mixed_scalars_first!(T, Div div "op::divide"));
operators!(Real Operand [i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64]:
    "%" Rem rem rem_assign "op::fmod");
operators!(Bits Operand [bool, i8, i16, i32, i64, u8, u16, u32, u64]:
    "&" BitAnd bitand bitand_assign "op::bitwise_and",
    "|" BitOr bitor bitor_assign "op::bitwise_or",
    "^" BitXor bitxor bitxor_assign "op::bitwise_xor");
operators!(Integer Operand [i8, i16, i32, i64, u8, u16, u32, u64]:
    "<<" Shl shl shl_assign "op::left_shift",
    ">>" Shr shr shr_assign "op::right_shift");
for_each_array!(unary!(T, Number, Neg, neg, "op::negative"));
for_each_array!(unary!(T, Bits, Not, not, "op::invert"));
