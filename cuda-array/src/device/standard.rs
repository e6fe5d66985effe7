//! The operators and methods of Rust's own types, and of ours, that a twin may use. The compiler
//! rejects any others.

#![allow(unsafe_code)]

use super::twin::{Callee, Held, Method, Operator, Slot, key};
use super::{Accumulator, Grid, Value, Window};
use crate::{Complex, Element, Number, Precision, bf16, f16};

/// A name, by its [`key`].
#[derive(Debug)]
pub struct Name<const KEY: u64>;
/// The names of the methods of numbers.
pub trait OfNumbers {}
/// The names of the methods of containers, such as arrays and slices.
pub trait OfContainers {}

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
    [V, const N: usize] [V; N]: OfContainers;
    [V] [V]: OfContainers;
    [V: Value, const N: usize] Grid<V, N>: OfContainers, u8;
    [V: Value, const N: usize] Window<V, N>: OfContainers, u8;
    [T: Number, const N: usize] Accumulator<T, N>: OfContainers, u8;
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

macro_rules! stand_ins {
    ($($name:ident $(<$generic:ident>)? ($($parameter:ty),+);)+) => {$(
        /// Has the signature of the function that it is named for.
        fn $name$(<$generic>)?(_: Slot<Self>, $(_: $parameter),+) -> Self {
            unreachable!()
        }
    )+};
}

/// The stand-ins that `#[device]` would add to an `impl`, for a number type that is used under an
/// alias.
pub trait Constructors: Sized {
    stand_ins! {
        from_in_a_device_impl<A>(A);
        nearest_in_a_device_impl(f64);
        from_f32_in_a_device_impl(f32);
        from_f64_in_a_device_impl(f64);
    }
}

impl<T: Scalar> Constructors for T {}

/// Likewise for complex numbers.
pub trait OfComplex<P>: Sized {
    stand_ins! {
        new_in_a_device_impl(P, P);
        from_polar_in_a_device_impl(P, P);
        cis_in_a_device_impl(P);
    }
}

impl<P> OfComplex<P> for Complex<P> {}
