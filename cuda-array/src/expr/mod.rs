//! Expressions: what operators and functions build, and evaluation runs.

/// Defines methods of `Expr<T>`, and gives `Array<T>` the same ones by reference. Bounds are
/// matched as tokens, since for any other fragment the compiler's errors would quote this macro and
/// its whole invocation.
macro_rules! methods {
    ($($(#[$attribute:meta])* pub fn $name:ident $(<$generic:ident: $generic_bound:tt>)?
       ($($receiver:ident)? $(&$borrowed:ident)? $(, $arg:ident: $type:ty)* $(,)?) -> $result:ty
       $(where $($subject:ty: $($bound:tt)::+),+ $(,)?)? $body:block)+) => {
        impl<T: $crate::Element> $crate::Expr<T> {$(
            $(#[$attribute])*
            #[inline]
            #[track_caller]
            pub fn $name $(<$generic: $generic_bound>)? ($($receiver)? $(&$borrowed)? $(, $arg: $type)*) -> $result
            $(where $($subject: $($bound)::+),+)? {
                let _site = $crate::error::Site::enter();
                $body
            }
        )+}

        impl<T: $crate::Element> $crate::Array<T> {$(
            #[doc = concat!("See [`Expr::", stringify!($name), "`](crate::Expr::", stringify!($name), ").")]
            #[inline]
            #[track_caller]
            pub fn $name $(<$generic: $generic_bound>)? (&self $(, $arg: $type)*) -> $result
            $(where $($subject: $($bound)::+),+)? {
                self.expr().$name($($arg),*)
            }
        )+}
    };
}

pub(crate) use methods;

mod advice;
mod check;
mod complex;
mod custom;
mod lists;
mod math;
mod operand;
mod operators;
mod precision;
mod reduce;
mod scan;
mod several;
mod views;
pub(crate) mod wide;

use std::fmt;
use std::marker::PhantomData;

pub use complex::{cis, complex};
use cuda_safe::{Result, Stream};
pub(crate) use custom::sealed::ToTerm;
pub use custom::{Argument, Function, Results};
pub use lists::Operands;
pub(crate) use lists::sealed::Member;
pub(crate) use math::MATH;
pub use math::{Tolerance, where_};
pub(crate) use operand::sealed;
pub use operand::{Operand, RightOperand};
pub use precision::Precision;
pub(crate) use several::assign;
pub use several::{Assignments, Exprs, assign_all, eval_all};
#[cfg(feature = "device")]
pub(crate) use {lists::for_each_tuple, several::evaluate};

use crate::element::Scalar;
use crate::graph::View;
use crate::graph::{Op, Sink, Term};
use crate::{Array, Element, eval};

/// A computation on arrays that has not run yet. Clones share it.
///
/// [`eval`](Self::eval), [`item`](Self::item), [`to_vec`](Self::to_vec) and [`Array::assign`] run
/// an expression, in as few kernels as possible and usually in one. They also report any error from
/// building it, such as shapes that do not broadcast, with the file and line that built it. So
/// operators never panic.
///
/// As in NumPy, an expression uses the values that its inputs had when it was built. If an array is
/// written while a live `Expr` reads it, that input is first copied aside. The expression that is
/// being assigned needs no such copy.
///
/// An expression keeps its inputs alive. A reduction, or a function of reductions, releases them
/// once it has been evaluated. From then on it is just its value, in a graph too.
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
/// Element-wise methods take an expression by value, as operators do; reductions borrow it.
/// Operands must have the same element type:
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

impl<T: Element> Expr<T> {
    /// `term` must have elements of type `T`, or be an error.
    #[inline]
    pub(crate) fn new(term: Term) -> Self {
        Self { term, element: PhantomData }
    }

    /// An array, an expression or a scalar as an expression, for code that takes any [`Operand`].
    #[inline]
    pub fn of(operand: impl Operand<T>) -> Self {
        Self::new(operand.into_term())
    }

    /// A scalar with a stream, which expressions that are built on the scalar inherit.
    pub(crate) fn on(stream: &Stream, value: T) -> Self {
        Self::new(Term { stream: Some(stream.clone()), ..Term::scalar(Scalar::of(value)) })
    }

    /// `other` as an expression. If it consists only of scalars, it gets this expression's stream.
    pub(crate) fn beside<U: Element>(&self, other: impl Operand<U>) -> Expr<U> {
        let Term { node, stream } = other.into_term();
        Expr::new(Term { node, stream: stream.or_else(|| self.term.stream.clone()) })
    }

    /// The array behind this expression, if it is a plain input that has not been written since.
    pub(crate) fn as_array(&self) -> Option<Array<T>> {
        let (node, stream) = self.term.parts().ok()?;
        let input =
            node.as_input().filter(|input| node.known.get().is_none() && !input.is_stale())?;
        Some(Array::new(stream, input.view.clone()))
    }

    /// Runs a kernel that passes the points of this expression and of `others` to `sink`. There
    /// must be at least one point.
    pub(crate) fn into_sink(
        self,
        sink: Sink,
        others: Option<Term>,
        targets: &[&View],
    ) -> Result<()> {
        let into_sink = self.term.with_others(Op::Sink(sink), others);
        let (node, stream) = into_sink.parts()?;
        eval::run_sink(stream, node, targets)
    }

    /// The expression that `build` makes, or one that reports its error.
    #[track_caller]
    pub(crate) fn attempt(name: &str, build: impl FnOnce() -> Result<Self>) -> Self {
        let _site = crate::error::Site::enter();
        Self::new(Term::attempt(name, || build().map(|expr| expr.term)))
    }

    /// The shape of the expression's value.
    ///
    /// # Errors
    /// If building the expression failed.
    pub fn shape(&self) -> Result<&[usize]> {
        self.term.shape()
    }

    /// The stream that the expression runs on, which is its first array's stream.
    ///
    /// # Errors
    /// If building the expression failed.
    pub fn stream(&self) -> Result<&Stream> {
        self.term.parts().map(|parts| parts.1)
    }

    /// Evaluates the expression into a new row-major array. This waits for the GPU only if indices
    /// or parameters have to be checked there.
    ///
    /// # Errors
    /// If building the expression failed, if memory runs out, or if an input has been written
    /// without warning, such as by a graph replay. Also if a check of indices or parameters fails,
    /// or would be captured in a graph.
    #[inline]
    pub fn eval(&self) -> Result<Array<T>> {
        self.evaluate(true)
    }

    /// `is_handed_out` tells whether the user gets the array, and so may write it.
    #[inline]
    fn evaluate(&self, is_handed_out: bool) -> Result<Array<T>> {
        let (node, stream) = self.term.parts()?;
        let value = eval::evaluate_one(stream, node)?;
        node.remember(&value, is_handed_out);
        Ok(Array::new(stream, value))
    }

    /// The kernels that [`eval`](Self::eval) would run: what each reads and writes, why the
    /// expression is split between them, and their source. Nothing is compiled or run.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = Array::<f32>::ones(&gpu, [100_000, 3])?;
    /// let plan = (&x - x.mean(0)).abs().explain()?;
    /// let names: Vec<_> = plan.kernels().iter().map(|kernel| kernel.name()).collect();
    /// assert_eq!(names, ["mean_f32", "subtract_absolute_f32"]);
    /// println!("{plan}");
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If building the expression failed.
    pub fn explain(&self) -> Result<crate::Explanation> {
        let (node, stream) = self.term.parts()?;
        eval::explain(stream, node)
    }

    /// The elements in memory, as a read-only array. If the expression is just an array, the result
    /// is a view of that array, with its strides. Otherwise the expression is evaluated.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    #[doc(alias = "asarray")]
    pub fn into_array(self) -> Result<Array<T>> {
        materialize(self).map(|array| array.read_only())
    }

    /// Evaluates the expression, waits, and returns its only element.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval), or if there is not exactly one element.
    pub fn item(&self) -> Result<T> {
        crate::array::check_single(self.shape()?)?;
        self.evaluate(false)?.item()
    }

    /// Evaluates the expression, waits, and returns its elements in row-major order.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.evaluate(false)?.to_vec()
    }
}

/// The operand's elements in memory. If they are there already, the result is a view of them, so
/// the caller must not write to it.
pub(crate) fn materialize<T: Element>(operand: impl Operand<T>) -> Result<Array<T>> {
    if let Some(array) = operand.to_array() {
        return Ok(array.view());
    }
    let expr = Expr::of(operand);
    expr.as_array().map_or_else(|| expr.evaluate(false), Ok)
}

impl<T: Element> Array<T> {
    /// Runs `work`, which reads this array more than once, and returns whether the array stayed
    /// unwritten meanwhile. Another thread may write it, and the caller must then discard the
    /// results.
    pub(crate) fn undisturbed(&self, work: impl FnOnce() -> Result<()>) -> Result<bool> {
        let watch = self.read().watch(|watch| watch);
        work().map(|()| !watch.is_written())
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
    #[track_caller]
    pub fn index(stream: &Stream, shape: impl AsRef<[usize]>, axis: impl crate::Int) -> Self {
        let shape = shape.as_ref();
        Self::attempt("index", || {
            let axis = crate::layout::axis_of(axis, shape.len())?;
            let strides: Vec<_> =
                (0..shape.len()).map(|other| isize::from(other == axis)).collect();
            Ok(Self::new(Term::indices(stream, shape, &strides)))
        })
    }

    /// Each element's place in the row-major order of `shape`: the `i` of CuPy's
    /// `ElementwiseKernel`. It takes no memory.
    #[track_caller]
    pub fn flat_index(stream: &Stream, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref();
        Self::attempt("flat_index", || {
            crate::layout::checked_len(shape)?;
            Ok(Self::new(Term::indices(
                stream,
                shape,
                &crate::layout::Layout::contiguous(shape).strides,
            )))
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
