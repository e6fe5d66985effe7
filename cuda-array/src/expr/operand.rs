//! What functions and operators take: arrays, expressions and scalars.

use std::rc::Rc;
use std::sync::Arc;

use self::sealed::IntoTerm;
use crate::element::Scalar;
use crate::element::mixing::{Hint, Kind, Mixes, TakesScalar};
use crate::graph::Term;
use crate::{Array, Complex, Element, Expr};

/// An array, an expression or a scalar, with elements of type `T`.
///
/// A literal takes the type `T`. Like a Python number in NumPy, an `f64` or an `i32` also serves as
/// a scalar of any float type, and is rounded to that type. So literals work in generic code too. A
/// complex type takes the same scalars as its parts.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array, expression or scalar of `{T}`",
    note = "types are never promoted: convert an array with `.cast::<{T}>()`, and a number with `as`",
    note = "a `Result` needs a `?` first, and a slice needs `Array::from_slice`"
)]
pub trait Operand<T>: IntoTerm<T> + RightOperand<T, Output = T> {}

/// What may stand to the right of `+`, `-`, `*` or `/`, beside elements of type `T`: an
/// [`Operand`], or the real or complex counterpart of one in the same precision.
#[diagnostic::on_unimplemented(
    message = "an array of `{T}` cannot be combined with `{Self}`",
    note = "types are never promoted: convert an array with `.cast::<{T}>()`, and a number with `as`",
    note = "a `Result` needs a `?` first, and a slice needs `Array::from_slice`"
)]
pub trait RightOperand<T>: sealed::IntoRightTerm<T> {
    /// The element type of the result: `T`, unless `T` is real and this operand is complex.
    type Output: Element;
}

pub(crate) mod sealed {
    use super::{Array, Term};

    pub trait IntoTerm<T> {
        fn into_term(self) -> Term;

        /// The array that this operand is or refers to, if any. Getting the array is cheaper than
        /// building an expression for it.
        #[inline]
        fn to_array(&self) -> Option<&Array<T>> {
            None
        }
    }

    /// Each operand type has one impl, which carries the inference hint. An operator names this
    /// bound directly, so that the hint applies before an impl of `RightOperand` has been chosen.
    #[diagnostic::on_unimplemented(
        message = "an array of `{T}` cannot be combined with `{Self}`",
        note = "types are never promoted: convert an array with `.cast::<{T}>()`, and a number with `as`",
        note = "a `Result` needs a `?` first, and a slice needs `Array::from_slice`"
    )]
    pub trait IntoRightTerm<T> {
        /// The operand in the precision of `T`. A real operand stays real, and a complex one
        /// complex.
        fn into_right_term(self) -> Term;
    }
}

/// `value` as a term: unchanged if it has the type `T` or is complex, and otherwise rounded to `U`.
#[inline]
fn scalar<S: Element, T: Element, U: Element>(value: S) -> Term {
    Term::scalar(match S::DTYPE == T::DTYPE || S::DTYPE.is_complex() {
        true => Scalar::of(value),
        false => Scalar::of(U::nearest(value.approximate())),
    })
}

// Each hint waits until the type on its left is known. So in `where_(mask, 0.0, &x)`, it is `x`
// that decides the type, and not the literal.
#[diagnostic::do_not_recommend]
impl<T: Element + TakesScalar<S>, S: Element> Operand<T> for S
where
    Hint<T::Kind, S>: Sized,
    Hint<S::Kind, T>: Sized,
{
}

impl<T: Element, S: Element> IntoTerm<T> for S {
    #[inline]
    fn into_term(self) -> Term {
        scalar::<S, T, T>(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element + TakesScalar<S>, S: Element> RightOperand<T> for S {
    type Output = T;
}

#[diagnostic::do_not_recommend]
impl RightOperand<f32> for Complex<f32> {
    type Output = Self;
}

#[diagnostic::do_not_recommend]
impl RightOperand<f64> for Complex<f64> {
    type Output = Self;
}

#[diagnostic::do_not_recommend]
impl<T: Element, S: Element> sealed::IntoRightTerm<T> for S
where
    Hint<Kind<T>, S>: Sized,
{
    #[inline]
    fn into_right_term(self) -> Term {
        scalar::<S, T, T::Real>(self)
    }
}

/// Implements the operand traits for each way to pass an array of `S`. A line gives the operand's
/// term, and its array if it has one.
macro_rules! operands {
    ($($type:ty: $operand:ident => $term:expr $(, $array:expr)?;)+) => {$(
        #[diagnostic::do_not_recommend]
        impl<S: Element> Operand<S> for $type {}

        impl<S: Element> IntoTerm<S> for $type {
            #[inline]
            fn into_term(self) -> Term {
                let $operand = self;
                $term
            }

            $(#[inline]
            fn to_array(&self) -> Option<&Array<S>> {
                let $operand = self;
                Some($array)
            })?
        }

        #[diagnostic::do_not_recommend]
        impl<T: Element, S: Element> RightOperand<T> for $type
        where
            (T, S): Mixes<Mixed: Element>,
        {
            type Output = <(T, S) as Mixes>::Mixed;
        }

        #[diagnostic::do_not_recommend]
        impl<T, S: Element> sealed::IntoRightTerm<T> for $type where Hint<Kind<T>, S>: Sized {
            #[inline]
            fn into_right_term(self) -> Term {
                IntoTerm::<S>::into_term(self)
            }
        }
    )+};
}

// The later lines are what iterating over a list gives.
operands! {
    Expr<S>: expr => expr.term;
    &Expr<S>: expr => expr.term.clone();
    Array<S>: array => array.expr().term, array;
    &Array<S>: array => array.expr().term, array;
    &&Expr<S>: expr => expr.term.clone();
    &&Array<S>: array => array.expr().term, array;
    &Box<Array<S>>: array => array.expr().term, array;
    &Rc<Array<S>>: array => array.expr().term, array;
    &Arc<Array<S>>: array => array.expr().term, array;
}
