//! The operators and methods of Rust's own types, and of ours, that a twin may use. The compiler
//! rejects any others.

#![allow(unsafe_code)]

use std::cmp::Ordering;

use super::twin::{Callee, Function, Held, Method, Operator, Slot, key};
use super::{Accumulator, Grid, Value, Window};
use crate::{Complex, Element, Number, Precision, bf16, f16};

/// A name, by its [`key`].
#[derive(Debug)]
pub struct Name<const KEY: u64>;
/// The names of the methods of numbers.
pub trait OfNumbers {}
/// The names of the methods of arrays and slices.
pub trait OfSlices {}
/// The names of the methods of grids, windows and accumulators.
pub trait OfGrids {}
/// The names of the methods of `Option`.
pub trait OfOptions {}

/// Rust's own numbers, and ours.
pub trait Scalar {}
impl<T: Element> Scalar for T {}
impl Scalar for usize {}
impl Scalar for isize {}

// SAFETY: the trait's contract concerns Rust definitions, and `Callee::Builtin` has none.
#[diagnostic::do_not_recommend]
unsafe impl<A: Scalar, B: Scalar, const NAME: u64> Operator<NAME, B> for A {
    const CALLEE: Callee = Callee::Builtin;
}

/// The number types whose methods are known to be the built-in ones. With any bound but
/// `Precision`, a type parameter's method could come from a trait, which may do anything under the
/// same name.
pub trait Known {}
impl<P: Precision> Known for P {}
impl<P: Precision> Known for Complex<P> {}
impl Known for f16 {}
impl Known for bf16 {}

/// The types whose operators are built into the language, and are not method calls.
pub trait Primitive {}
impl Primitive for f32 {}
impl Primitive for f64 {}

macro_rules! integers {
    ($($type:ty)+) => {$(
        impl Known for $type {}
        impl Primitive for $type {}
    )+};
}
integers!(bool u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

macro_rules! builtin_methods {
    ($([$($generics:tt)+] $type:ty: $names:ident $(, $form:ty)?;)+) => {$(
        // SAFETY: the trait's contract concerns Rust definitions, and `Callee::Builtin` has none.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($generics)+, const NAME: u64> Method<NAME> for $type where Name<NAME>: $names {
            const CALLEE: Callee = Callee::Builtin;
        }

        builtin_methods!(@held [$($generics)+] $type $(, $form)?);
    )+};
    (@held [$($generics:tt)+] $type:ty) => {};
    (@held [$($generics:tt)+] $type:ty, $form:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)+> Held<$form> for $type {
            type Plain = Self;
        }
    };
}

builtin_methods! {
    [T: Known] T: OfNumbers;
    [V, const N: usize] [V; N]: OfSlices;
    [V] [V]: OfSlices;
    [V] Option<V>: OfOptions;
    [V: Value, const N: usize] Grid<V, N>: OfGrids, u8;
    [V: Value, const N: usize] Window<V, N>: OfGrids, u8;
    [T: Number, const N: usize] Accumulator<T, N>: OfGrids, u8;
}

macro_rules! conversions {
    ($($name:ident)+) => {$(
        // SAFETY: the trait's contract concerns Rust definitions, and `Callee::Builtin` has none.
        #[diagnostic::do_not_recommend]
        unsafe impl<T: Scalar> Method<{ key(stringify!($name)) }> for T {
            const CALLEE: Callee = Callee::Builtin;
        }
    )+};
}
conversions!(from into nearest approximate);

/// The types whose `==`, or if `IS_ORDERED` whose `<`, is known to go member by member.
#[diagnostic::on_unimplemented(
    message = "the GPU cannot compare values of `{Self}`",
    note = "derive `PartialEq` or `PartialOrd` below `#[device]`, or compare the members"
)]
pub trait Compared<const IS_ORDERED: bool, Right: ?Sized> {}

macro_rules! compared {
    ($([$($generics:tt)*] $left:ty, $right:ty;)+) => {$(
        #[diagnostic::do_not_recommend]
        impl<const IS_ORDERED: bool, $($generics)*> Compared<IS_ORDERED, $right> for $left {}
    )+};
}

compared! {
    [A: Scalar, B: Scalar] A, B;
    [] Ordering, Ordering;
    [V: Compared<IS_ORDERED, V>] Option<V>, Option<V>;
    [V: Compared<IS_ORDERED, V>] [V], [V];
    [V: Compared<IS_ORDERED, V>, const N: usize] [V; N], [V];
    [V: Compared<IS_ORDERED, V>, const N: usize] [V], [V; N];
    [V: Compared<IS_ORDERED, V>, const N: usize] [V; N], [V; N];
}

macro_rules! tuple {
    ($($member:ident $_unused:ident $_index:tt),+) => {
        compared!([$($member: Compared<IS_ORDERED, $member>),+] ($($member,)+), ($($member,)+););
    };
}
crate::expr::for_each_tuple!(tuple);

/// The methods of arrays and slices that compare their elements.
macro_rules! comparing_methods {
    ($($name:ident $is_ordered:literal),+) => {$(
        // SAFETY: the trait's contract concerns Rust definitions, and `Callee::Builtin` has none.
        #[diagnostic::do_not_recommend]
        unsafe impl<V: Compared<$is_ordered, V>> Method<{ key(stringify!($name)) }> for [V] {
            const CALLEE: Callee = Callee::Builtin;
        }

        // SAFETY: likewise.
        #[diagnostic::do_not_recommend]
        unsafe impl<V: Compared<$is_ordered, V>, const N: usize> Method<{ key(stringify!($name)) }> for [V; N] {
            const CALLEE: Callee = Callee::Builtin;
        }
    )+};
}
comparing_methods!(contains false, sort true, sort_unstable true);

/// Finds out in which order the two sides of `+=` are evaluated. This uses autoref specialisation:
/// a method call finds the impl for primitive types first, since that one needs no further `&`.
pub trait InOrder {
    /// `Callee::Primitive` if both types are primitive, and otherwise `callee`.
    fn __twin_in_order(&self, callee: Callee) -> Callee {
        callee
    }
}

impl<A: Primitive, B: Primitive> InOrder for (Slot<A>, Slot<B>) {
    fn __twin_in_order(&self, _: Callee) -> Callee {
        Callee::Primitive
    }
}

impl<A, B> InOrder for &(Slot<A>, Slot<B>) {}

/// What a mirror finds for `min` or `max` where that name has no twin.
pub mod imported {
    /// Stands for the twin of `cmp::min` or `cmp::max`, with the type that it compares.
    #[derive(Debug)]
    pub struct __TwinImported<T>(T);
}

impl<T> imported::__TwinImported<T> {
    /// Compiles only if both paths name the same function.
    pub fn __twin_check<F>(_: Slot<Self>, _: &[F; 1], _: &[F; 1]) -> F {
        unreachable!()
    }

    /// Has the signature of both functions.
    pub fn stand_in_of_a_device_function(_: Slot<Self>, _: T, _: T) -> T {
        unreachable!()
    }
}

// SAFETY: the trait's contract concerns Rust definitions, and `Callee::Builtin` has none.
unsafe impl<T: Known> Function for imported::__TwinImported<T> {
    const CALLEE: Callee = Callee::Builtin;
}

/// Lets a `#[device]` function be named `min` or `max` too.
pub trait NotStandard {
    /// Takes any function beside the standard one, whose parameter it only settles.
    fn __twin_check<F, G: Fn(u8, u8) -> u8>(_: Slot<Self>, _: &[F; 1], _: &[G; 1]) -> F {
        unreachable!()
    }
}

impl<T> NotStandard for T {}
