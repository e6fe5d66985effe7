//! Expressions: what operators and functions build, and evaluation runs.

/// Defines methods of `Expr<T>`, and gives `Array<T>` the same ones by reference.
macro_rules! methods {
    ($($(#[$attribute:meta])* pub fn $name:ident $(<$generic:ident: $generic_bound:path>)?
       ($($receiver:ident)? $(&$borrowed:ident)? $(, $arg:ident: $type:ty)* $(,)?) -> $result:ty
       $(where $($subject:ty: $bound:path),+ $(,)?)? $body:block)+) => {
        impl<T: $crate::Element> $crate::Expr<T> {$(
            $(#[$attribute])*
            #[inline]
            pub fn $name $(<$generic: $generic_bound>)? ($($receiver)? $(&$borrowed)? $(, $arg: $type)*) -> $result
            $(where $($subject: $bound),+)? $body
        )+}

        impl<T: $crate::Element> $crate::Array<T> {$(
            #[doc = concat!("See [`Expr::", stringify!($name), "`](crate::Expr::", stringify!($name), ").")]
            #[inline]
            pub fn $name $(<$generic: $generic_bound>)? (&self $(, $arg: $type)*) -> $result
            $(where $($subject: $bound),+)? {
                self.expr().$name($($arg),*)
            }
        )+}
    };
}

pub(crate) use methods;

mod check;
mod custom;
mod math;
mod node;
mod operators;
mod reduce;
mod scan;
mod several;
mod term;

use std::fmt;
use std::marker::PhantomData;

use cuda_safe::{Result, Stream};
pub use custom::{Argument, Function};
pub use math::{Tolerance, where_};
pub(crate) use node::{Callee, Code, Complaint, Input, Node, Op, Reducer, Sink};
pub use several::{Assignments, Exprs, assign_all, eval_all};
pub(crate) use term::{Term, check_same_context};

use crate::element::Scalar;
use crate::view::View;
use crate::{Array, Element, eval};

/// A computation on arrays that has not run yet. Clones share it.
///
/// [`eval`](Self::eval), [`item`](Self::item), [`to_vec`](Self::to_vec) and [`Array::assign`] run it,
/// in as few kernels as it allows and usually in one. They also report what went wrong in building
/// it, such as shapes that do not broadcast, so operators never panic.
///
/// It has the value that its inputs had when it was built, as it would in NumPy. If an array is
/// written while a live `Expr` reads it, that input is first copied aside; the expression that the
/// write itself consumes needs no copy. Building one waits while another thread is submitting a write
/// to its input.
///
/// ```
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = cuda_array::Array::from_slice(&gpu, [2], &[1, 2])?;
/// let doubled = &x * 2;
/// x.assign(&x + 10)?;
/// assert_eq!(doubled.to_vec()?, [2, 4]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// Element-wise methods take it by value, as operators do; reductions borrow it. Operands have one
/// type:
///
/// ```compile_fail,E0277
/// fn add(x: &cuda_array::Array<f32>, y: &cuda_array::Array<f64>) {
///     let _ = x + y;
/// }
/// ```
#[must_use = "an expression does nothing until it is evaluated or assigned"]
pub struct Expr<T> {
    pub(crate) term: Term,
    element: PhantomData<fn() -> T>,
}

/// An array, an expression or a scalar, with elements of type `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array, expression or scalar of `{T}`",
    note = "types are never promoted: convert an array with `.cast::<{T}>()`"
)]
pub trait Operand<T>: sealed::IntoTerm<T> {}

pub(crate) mod sealed {
    pub trait IntoTerm<T> {
        fn into_term(self) -> super::Term;
    }
}

macro_rules! operands {
    ($($type:ty: $operand:ident => $term:expr,)+) => {$(
        impl<T: Element> Operand<T> for $type {}

        impl<T: Element> sealed::IntoTerm<T> for $type {
            #[inline]
            fn into_term(self) -> Term {
                let $operand = self;
                $term
            }
        }
    )+};
}

operands! {
    T: value => Term::scalar(Scalar::of(value)),
    Expr<T>: expr => expr.term,
    &Expr<T>: expr => expr.term.clone(),
    Array<T>: array => array.expr().term,
    &Array<T>: array => array.expr().term,
}

impl<T: Element> Expr<T> {
    /// The term has elements of type `T`, or is an error.
    #[inline]
    pub(crate) fn new(term: Term) -> Self {
        Self { term, element: PhantomData }
    }

    /// An array, an expression or a scalar as an expression, for code that takes any [`Operand`].
    #[inline]
    pub fn of(operand: impl Operand<T>) -> Self {
        Self::new(operand.into_term())
    }

    /// A scalar that gives a stream to what is built on it.
    pub(crate) fn on(stream: &Stream, value: T) -> Self {
        Self::new(Term { stream: Some(stream.clone()), ..Term::scalar(Scalar::of(value)) })
    }

    /// `other`, with this stream if it is made of scalars alone.
    pub(crate) fn beside<U: Element>(&self, other: impl Operand<U>) -> Expr<U> {
        let Term { node, stream } = other.into_term();
        Expr::new(Term { node, stream: stream.or_else(|| self.term.stream.clone()) })
    }

    /// The array that it is, unless that has been written since.
    pub(crate) fn as_array(&self) -> Option<Array<T>> {
        let (node, stream) = self.term.parts().ok()?;
        let input =
            node.as_input().filter(|input| node.known.get().is_none() && !input.is_stale())?;
        Some(Array::new(stream, input.view.clone()))
    }

    /// Hands its points and those of `others` to a sink. There is at least one.
    pub(crate) fn feed(self, sink: Sink, others: Option<Term>, targets: &[&View]) -> Result<()> {
        let feed = self.term.with_others(Op::Feed(sink), others);
        let (node, stream) = feed.parts()?;
        eval::feed(stream, node, targets)
    }

    /// The expression that `build` makes, or one that reports its error.
    pub(crate) fn attempt(name: &str, build: impl FnOnce() -> Result<Self>) -> Self {
        Self::new(Term::attempt(name, || build().map(|expr| expr.term)))
    }

    /// The shape of its value.
    ///
    /// # Errors
    /// If building it failed.
    pub fn shape(&self) -> Result<&[usize]> {
        self.term.shape()
    }

    /// The stream that it runs on: that of its first array.
    ///
    /// # Errors
    /// If building it failed.
    pub fn stream(&self) -> Result<&Stream> {
        self.term.parts().map(|parts| parts.1)
    }

    /// Runs it into a new row-major array. It waits for the GPU only if it has indices or parameters
    /// there to check.
    ///
    /// # Errors
    /// If building it failed, if memory runs out, or if an input has been written in a way that
    /// could not be seen coming, such as by a graph replay. Also if such a check fails, or would be
    /// captured in a graph.
    #[inline]
    pub fn eval(&self) -> Result<Array<T>> {
        let (node, stream) = self.term.parts()?;
        let value = eval::evaluate_one(stream, node)?;
        eval::keep(node, &value);
        Ok(Array::new(stream, value))
    }

    /// Its elements in memory, read-only. If it is just an array, this is a view of that, with its
    /// strides; else it is evaluated.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    #[doc(alias = "asarray")]
    pub fn into_array(self) -> Result<Array<T>> {
        materialize(self).map(|array| array.read_only())
    }

    /// Runs it, and waits for its one element.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval), or if it has more or fewer elements.
    pub fn item(&self) -> Result<T> {
        crate::array::check_single(self.shape()?)?;
        self.eval()?.item()
    }

    /// Runs it, and waits for its elements in row-major order.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.eval()?.to_vec()
    }
}

/// The operand's elements in memory: a view of them if they are there already, and so not to be
/// written.
pub(crate) fn materialize<T: Element>(operand: impl Operand<T>) -> Result<Array<T>> {
    let expr = Expr::of(operand);
    expr.as_array().map_or_else(|| expr.eval(), Ok)
}

impl<T: Element> Array<T> {
    /// Runs work that reads it more than once, and tells whether nothing was written between. If
    /// something was, as another thread may do, the results are to be thrown away.
    pub(crate) fn undisturbed(&self, work: impl FnOnce() -> Result<()>) -> Result<bool> {
        let span = &self.parts().1.storage.span;
        let before = span.write_count();
        work().map(|()| span.write_count() == before)
    }
}

impl Expr<i64> {
    /// Each element's index along `axis`, in an array of `shape`. It takes no memory.
    ///
    /// ```
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let index = |axis| cuda_array::Expr::index(&gpu, [2, 3], axis);
    /// assert_eq!((index(0) * 10 + index(1)).to_vec()?, [0, 1, 2, 10, 11, 12]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    #[doc(alias = "indices", alias = "iota")]
    pub fn index(stream: &Stream, shape: impl AsRef<[usize]>, axis: impl crate::Int) -> Self {
        let shape = shape.as_ref();
        Self::attempt("index", || {
            let axis = crate::layout::axis_of(axis, shape.len())?;
            let strides: Vec<_> =
                (0..shape.len()).map(|other| isize::from(other == axis)).collect();
            Ok(Self::new(Term::indices(stream, shape, &strides)))
        })
    }
}

impl<T> Clone for Expr<T> {
    fn clone(&self) -> Self {
        Self { term: self.term.clone(), element: PhantomData }
    }
}

impl<T> fmt::Debug for Expr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.term.fmt(f)
    }
}
