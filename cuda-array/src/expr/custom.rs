//! The user's own CUDA C++, as part of an expression.

#![allow(unsafe_code)]

use std::sync::Arc;

use cuda_safe::Result;

use crate::element::Scalar;
use crate::error::ensure;
use crate::graph::{Body, Call, Callee, Code, Column, Term};
use crate::kernel::Header;
use crate::{Array, DType, Element, Expr};

/// A function in CUDA C++ that fuses like the built-in ones: element by element with
/// [`call`](Self::call), or as a reduction with [`Expr::reduce_with`].
///
/// Its arguments are `bool`, the C++ integers, `float`, `double` or `complex<T>`; `f16` and `bf16`
/// arrive as `float`. Its result is converted as by [`Expr::cast`]. Multiplications and additions
/// are not contracted, so call `fma` for a fused multiply-add.
///
/// ```
/// use cuda_array::{Array, Function};
///
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// // SAFETY: it touches no memory, and ends for any arguments.
/// let gcd = unsafe {
///     Function::new("gcd", "template <class T> __device__ T gcd(T a, T b) {
///         while (b != 0) { T rest = a % b; a = b; b = rest; }
///         return a;
///     }")
/// }?;
/// let x = Array::from_slice(&gpu, [3], &[12u32, 18, 30])?;
/// assert_eq!(gcd.call::<u32>(&[&x, &4u32]).to_vec()?, [4, 2, 2]);
/// assert_eq!((&x * 2).reduce_with(&gcd, 0, ..).item()?, 12);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "ElementwiseKernel")]
pub struct Function(Callee);

impl Function {
    /// The `__device__` function or template called `name` that `source` defines. The source is
    /// compiled with each expression that uses it, and evaluating that expression reports the
    /// compiler's errors. Each source has its own namespace and its own macros, so the sources in
    /// one expression may use the same names.
    ///
    /// # Safety
    /// For any arguments that it compiles with, the function must return, depend only on those
    /// arguments, and touch only its own memory. It must use no barrier or warp operation, and the
    /// source must not change the compiler's own macros. The function may be called more than once
    /// for an element. It must read a [`Table`](crate::extend::Table) only at indices in
    /// `0..length`.
    ///
    /// # Errors
    /// If `name` is not a C++ name.
    pub unsafe fn new(name: &str, source: &str) -> Result<Self> {
        let is_identifier = |part: &str| {
            part.starts_with(|c: char| !c.is_ascii_digit())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        ensure!(name.split("::").all(is_identifier), "{name:?} is not the name of a function");
        let source = source.trim_start_matches('\u{feff}');
        Ok(Self(Callee::Custom(Arc::new(Code::new(name.into(), source.into())))))
    }

    /// The function or template that `header` defines, where `name` includes the namespace.
    /// Creating one costs nothing, so it can be a `static`. See [`extend`](crate::extend) for an
    /// example.
    ///
    /// # Safety
    /// As for [`new`](Self::new). Also, `name` must name a function. The header must declare
    /// nothing outside a namespace of its own, and no macro that could clash with other code.
    pub const unsafe fn from_header(header: &'static Header, name: &'static str) -> Self {
        Self(Callee::Global(name, header))
    }

    pub(super) fn callee(&self) -> Callee {
        self.0.clone()
    }

    /// Applies the function to arguments that may differ in type, and are broadcast together. Pass
    /// [`Expr::flat_index`] or [`Expr::index`] to give it the element's index, and a
    /// [`Table`](crate::extend::Table) to give it a whole array to index. A kernel has room for
    /// about 30 arrays, and a scalar takes a sixth of an array's room.
    #[track_caller]
    pub fn call<R: Element>(&self, arguments: &[&dyn Argument]) -> Expr<R> {
        let _site = crate::error::Site::enter();
        Expr::new(Term::call(
            self.callee(),
            R::DTYPE,
            arguments.iter().map(|argument| argument.term()),
        ))
    }

    /// As [`call`](Self::call), for a function with several results. After its arguments, the
    /// function takes a reference to each result, which starts as 0. Results that are evaluated
    /// together share one call.
    ///
    /// ```
    /// use cuda_array::extend::Table;
    /// use cuda_array::{Array, Expr, Function, eval_all};
    ///
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// // SAFETY: it reads the table below its length, and ends.
    /// let step = unsafe {
    ///     Function::new("step", "template <class X> __device__ void step(long long i, X x, float& rise, bool& is_last) {
    ///         is_last = i + 1 >= x.length;
    ///         if (i >= 0 && !is_last) rise = x[i + 1] - x[i];
    ///     }")
    /// }?;
    /// let x = Array::from_slice(&gpu, [3], &[1.0f32, 4.0, 9.0])?;
    /// let (rise, is_last) = eval_all(step.call_several::<(f32, bool)>(&[&Expr::flat_index(&gpu, [3]), &Table::new(&x)]))?;
    /// assert_eq!((rise.to_vec()?, is_last.to_vec()?), (vec![3.0, 5.0, 0.0], vec![false, false, true]));
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    #[track_caller]
    pub fn call_several<R: Results>(&self, arguments: &[&dyn Argument]) -> R::Exprs {
        let _site = crate::error::Site::enter();
        let columns = R::DTYPES.iter().map(|&dtype| Column { dtype, inner: Default::default() });
        let call = Call::new(Body::Cpp(self.callee()), columns.collect());
        R::join(&call.terms(arguments.iter().map(|argument| argument.term()).collect()))
    }
}

/// A tuple of up to 8 element types, for [`Function::call_several`].
pub trait Results: sealed::Columns<<Self as Results>::Exprs> {
    /// A tuple with an expression for each type.
    type Exprs;
}

macro_rules! tuple {
    ($($element:ident $_unused:ident $index:tt),+) => {
        impl<$($element: Element),+> Results for ($($element,)+) {
            type Exprs = ($(Expr<$element>,)+);
        }

        impl<$($element: Element),+> sealed::Columns<($(Expr<$element>,)+)> for ($($element,)+) {
            const DTYPES: &[DType] = &[$($element::DTYPE),+];

            fn join(terms: &[Term]) -> ($(Expr<$element>,)+) {
                ($(Expr::new(terms[$index].clone().cast($element::DTYPE)),)+)
            }
        }
    };
}
super::lists::for_each_tuple!(tuple);

/// An array, an expression, a scalar or a [`Table`](crate::extend::Table) of any type, for
/// [`Function::call`].
pub trait Argument: sealed::ToTerm {}

pub(crate) mod sealed {
    pub trait ToTerm {
        fn term(&self) -> super::Term;
    }

    pub trait Columns<Exprs> {
        const DTYPES: &[super::DType];

        fn join(terms: &[super::Term]) -> Exprs;
    }
}

macro_rules! arguments {
    ($($type:ty: $argument:ident => $term:expr,)+) => {$(
        impl<T: Element> Argument for $type {}

        impl<T: Element> sealed::ToTerm for $type {
            fn term(&self) -> Term {
                let $argument = self;
                $term
            }
        }
    )+};
}

arguments! {
    T: value => Term::scalar(Scalar::of(*value)),
    Expr<T>: expr => expr.term.clone(),
    Array<T>: array => array.expr().term,
}
