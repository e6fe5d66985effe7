//! Expressions that hold errors, checks and tables.

use std::ops::RangeInclusive;

use cuda_safe::{Result, Stream};

use crate::error::Site;
use crate::expr::ToTerm;
use crate::graph::{Term, check_same_context};
use crate::{Argument, Element, Expr, Operand, Real};

/// The expression that `build` returns. If `build` fails, the result is an expression that reports
/// the error when it is evaluated. The error includes `name` and, if your function is
/// `#[track_caller]`, the line that called it.
#[track_caller]
pub fn attempt<T: Element>(name: &str, build: impl FnOnce() -> Result<Expr<T>>) -> Expr<T> {
    Expr::attempt(name, build)
}

/// The same values, but their evaluation is an error with `message` if `is_valid` is false
/// anywhere. The two broadcast together.
///
/// The check fuses into the kernel that uses the values. Evaluation then waits for that kernel, so
/// it cannot be captured in a graph. A failure leaves every array as it was. Operations on the
/// values still run where the check fails, so a C++ function must be safe for invalid values too.
///
/// ```
/// # use cuda_array::{Array, extend};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [2], &[4.0f32, -1.0])?;
/// let root = extend::check(&x, x.greater_equal(0.0), "root: an element is negative").sqrt();
/// assert!(root.eval().unwrap_err().to_string().contains("is negative"));
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[track_caller]
pub fn check<T: Element>(
    values: impl Operand<T>,
    is_valid: impl Operand<bool>,
    message: impl Into<String>,
) -> Expr<T> {
    let _site = Site::enter();
    Expr::of(values).only_if(Expr::of(is_valid), message)
}

/// As [`check`], for values that must lie in `range`. NaN is never in range. `describe` gets an
/// offending value as text, and returns the message. A scalar is checked at once, and costs no
/// wait.
///
/// ```
/// # use cuda_array::{Array, extend};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let p = Array::from_slice(&gpu, [2], &[0.5f32, 1.5])?;
/// let p = extend::check_range(&p, 0.0..=1.0, |p| format!("{p} is no probability"));
/// assert!(p.sum(..).item().unwrap_err().to_string().contains("1.5 is no probability"));
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[track_caller]
pub fn check_range<T: Real>(
    values: impl Operand<T>,
    range: RangeInclusive<T>,
    describe: impl Fn(&str) -> String + Send + Sync + 'static,
) -> Expr<T> {
    let _site = Site::enter();
    Expr::of(values).within(*range.start(), *range.end(), describe)
}

/// The operand as an expression that runs on `stream`, so that even a scalar can be evaluated. If
/// the operand is in another context, evaluation fails.
#[track_caller]
pub fn on_stream<T: Element>(stream: &Stream, operand: impl Operand<T>) -> Expr<T> {
    let (_site, term) = (Site::enter(), Expr::of(operand).term);
    Expr::new(match term.stream.iter().try_for_each(|own| check_same_context(stream, own)) {
        Ok(()) => Term { stream: Some(stream.clone()), ..term },
        Err(error) => Term::failed(error),
    })
}

/// A whole array as one argument of [`Function::call`](crate::Function::call). A table takes no
/// part in broadcasting. CuPy calls this a `raw` argument.
///
/// The C++ function takes a table as a parameter of a template type, with the members `length` and
/// `operator[]`. The operator takes an index in row-major order, and does not check it. It returns
/// the element in the type that an ordinary argument would have.
#[derive(Clone, Debug)]
#[doc(alias = "raw")]
pub struct Table(Term);

impl Table {
    /// The values that `array` has now. A vector or a row-major array is read in place, and
    /// anything else is computed first.
    #[track_caller]
    pub fn new<T: Element>(array: impl Operand<T>) -> Self {
        let (_site, term) = (Site::enter(), Expr::of(array).term);
        let is_vector = term.shape().is_ok_and(|shape| shape.len() == 1);
        Self(if is_vector { term } else { term.row_major(1) }.table())
    }
}

impl Argument for Table {}

impl ToTerm for Table {
    fn term(&self) -> Term {
        self.0.clone()
    }
}
