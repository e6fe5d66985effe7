//! Which types may be combined in an operation, and which type is inferred where there is a choice.

use num_complex::Complex;

use super::sealed::Part;
use super::{Ordered, bf16, f16};

/// An array of this type can be combined with a scalar of type `S`, and the result keeps the
/// array's type.
pub trait TakesScalar<S> {}

macro_rules! floats_take {
    ($($scalar:ty: $($float:ty),+;)+) => { $($(impl TakesScalar<$scalar> for $float {})+)+ };
}

// Each type also takes itself. These two are the types that Rust gives to literals.
floats_take! {
    f64: f16, bf16, f32;
    i32: f16, bf16, f32, f64;
}

impl<P: Part> TakesScalar<Self> for Complex<P> {}
impl<P: Part + TakesScalar<S>, S: Ordered> TakesScalar<S> for Complex<P> {}

/// A pair of element types whose arrays can be added or multiplied.
pub trait Mixes {
    type Mixed;
}

impl<T> Mixes for (T, T) {
    type Mixed = T;
}

impl<P: Part> Mixes for (P, Complex<P>) {
    type Mixed = Complex<P>;
}

impl<P: Part> Mixes for (Complex<P>, P) {
    type Mixed = Complex<P>;
}

/// Always `()`. The bound `Hint<Kind<T>, S>: Sized` only guides inference: it unifies `S` and `T`
/// if that is still possible.
///
/// The rules above leave the type open for the literal in `&x * 0.1`, and for the target of the
/// cast in `&z * x.cast()`. Both should get the type of the array beside them. Impls have no
/// priorities that could express this. But to resolve an associated type of a trait object, the
/// compiler tries the object's own trait before any impl, and the hint relies on that. A bound on
/// the trait itself would not work, since the compiler finds such a bound ambiguous.
///
/// The trait solver that nightly Rust has under `-Znext-solver` ignores the hint. There the literal
/// is an `f64`, and the cast must name its type.
pub(crate) type Hint<K, S> = <K as Suggests<S>>::Nothing;

/// Stands for the type `T` in a [`Hint`].
pub(crate) type Kind<T> = dyn Suggests<T, Nothing = ()>;

pub trait Suggests<S> {
    type Nothing;
}

impl<K: ?Sized, S> Suggests<S> for K {
    type Nothing = ();
}
