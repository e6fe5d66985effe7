//! Several results from one kernel.

use cuda_safe::Result;
use smallvec::SmallVec;

use self::sealed::Iterated;
use super::lists::for_each_tuple;
use crate::eval::{self, Views};
use crate::graph::{Term, View, check_same_context};
use crate::{Array, Element, Expr, Operand, Stream};

/// Evaluates several operands together, on the first one's stream. Those that go over the same
/// elements share one kernel, and what they have in common is computed once.
///
/// A tuple of up to 8, whose types may differ, gives a tuple. An array gives an array, and a slice,
/// a `Vec` or an iterator gives a `Vec`.
///
/// ```
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = cuda_array::Array::from_slice(&gpu, [3], &[3.0f32, 1.0, 2.0])?;
/// let (low, place, total) = cuda_array::eval_all((x.min(..), x.argmin(..), x.sum(..)))?;
/// assert_eq!((low.item()?, place.item()?, total.item()?), (1.0, 1, 6.0));
/// let moments = cuda_array::eval_all((1..=4).map(|k| x.power(k).sum(..)))?;
/// assert_eq!(moments[2].item()?, 36.0);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// As for [`Expr::eval`], or if the operands are in different contexts.
pub fn eval_all<E: Exprs<Form>, Form>(exprs: E) -> Result<E::Arrays> {
    exprs.eval()
}

/// Performs a tuple of up to 8 assignments `(&target, value)` together, on the first target's
/// stream. Every value sees the arrays as they were before any assignment. Where targets overlap,
/// the last assignment wins.
///
/// ```
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let (a, b) = (cuda_array::Array::full(&gpu, [2], 1)?, cuda_array::Array::full(&gpu, [2], 2)?);
/// cuda_array::assign_all(((&a, &b), (&b, &a + &b)))?;
/// assert_eq!((a.to_vec()?, b.to_vec()?), (vec![2, 2], vec![3, 3]));
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// As for [`Array::assign`].
pub fn assign_all(assignments: impl Assignments) -> Result<()> {
    assignments.assign()
}

/// A list of operands, for [`eval_all`]. `Form` holds their element types, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of expressions",
    note = "pass a tuple of up to 8, an array, a `Vec` or an iterator; one expression has `.eval()`"
)]
pub trait Exprs<Form>: sealed::Sealed<Form> {
    /// The list of their results.
    type Arrays;

    #[doc(hidden)]
    fn eval(self) -> Result<Self::Arrays>;
}

/// A tuple of pairs `(&Array<T>, impl Operand<T>)`, for [`assign_all`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of assignments",
    note = "pass `((&x, value), (&y, value))`, where each value has its target's element type"
)]
pub trait Assignments: sealed::Sealed<()> {
    #[doc(hidden)]
    fn assign(self) -> Result<()>;
}

mod sealed {
    pub trait Sealed<Form> {}

    /// The form of an iterator over operands of type `T`.
    #[derive(Debug)]
    pub struct Iterated<T>(T);
}

pub(crate) fn evaluate<'a>(terms: &[&'a Term]) -> Result<(&'a Stream, Views)> {
    let parts: Vec<_> = terms.iter().map(|term| term.parts()).collect::<Result<_>>()?;
    let (nodes, streams): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    streams.iter().try_for_each(|stream| check_same_context(streams[0], stream))?;
    Ok((streams[0], eval::evaluate(streams[0], &nodes)?))
}

fn evaluate_list<T: Element>(list: impl IntoIterator<Item: Operand<T>>) -> Result<Vec<Array<T>>> {
    let exprs = Vec::from_iter(list.into_iter().map(Expr::of));
    if exprs.is_empty() {
        return Ok(Vec::new());
    }
    let (stream, views) = evaluate(&Vec::from_iter(exprs.iter().map(|expr| &expr.term)))?;
    Ok(views.into_iter().map(|view| Array::new(stream, view)).collect())
}

/// There must be at least one target, and for each target a value of its type.
#[inline]
pub(crate) fn assign(
    targets: &[(&Stream, &View)],
    values: impl IntoIterator<Item = Term>,
) -> Result<()> {
    let assigned = || {
        let stream = targets[0].0;
        let (mut views, mut nodes) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 8]>::new());
        for (&(own, view), value) in targets.iter().zip(values) {
            views.push(view);
            nodes.push(value.node?.into_argument());
            [own]
                .into_iter()
                .chain(&value.stream)
                .try_for_each(|other| check_same_context(stream, other))?;
        }
        eval::write::assign(stream, &views, &nodes)
    };
    assigned().map_err(|error| error.during("assign"))
}

/// Implements `Exprs` for each kind of list. A line has the generics, the list, its member, its
/// form and its result.
macro_rules! lists {
    ($([$($generics:tt)+] $list:ty, $member:ty, $form:ty => $arrays:ty;)+) => {$(
        impl<$($generics)+, T> sealed::Sealed<$form> for $list {}

        #[diagnostic::do_not_recommend]
        impl<$($generics)+, T: Element> Exprs<$form> for $list
        where
            $member: Operand<T>,
        {
            type Arrays = $arrays;

            fn eval(self) -> Result<$arrays> {
                evaluate_list(self).map(|arrays| arrays.try_into().expect("each has one result"))
            }
        }
    )+};
}

lists! {
    [O, const N: usize] [O; N], O, [T; 1] => [Array<T>; N];
    ['a, O, const N: usize] &'a [O; N], &'a O, [T; 1] => [Array<T>; N];
    ['a, O] &'a [O], &'a O, Vec<T> => Vec<Array<T>>;
    [O] Vec<O>, O, Vec<T> => Vec<Array<T>>;
    ['a, O] &'a Vec<O>, &'a O, Vec<T> => Vec<Array<T>>;
    [I: Iterator] I, I::Item, Iterated<T> => Vec<Array<T>>;
}

macro_rules! tuple {
    ($($element:ident $value:ident $index:tt),+) => {
        impl<$($element, $value),+> sealed::Sealed<($($element,)+)> for ($($value,)+) {}

        #[diagnostic::do_not_recommend]
        impl<$($element: Element, $value: Operand<$element>),+> Exprs<($($element,)+)> for ($($value,)+) {
            type Arrays = ($(Array<$element>,)+);

            fn eval(self) -> Result<Self::Arrays> {
                let terms = [$(self.$index.into_term()),+];
                let (stream, views) = evaluate(&terms.each_ref())?;
                Ok(($(Array::new(stream, views[$index].clone()),)+))
            }
        }

        impl<$($value),+> sealed::Sealed<()> for ($($value,)+) {}

        #[diagnostic::do_not_recommend]
        impl<$($element: Element, $value: Operand<$element>),+> Assignments for ($((&Array<$element>, $value),)+) {
            fn assign(self) -> Result<()> {
                assign(&[$(self.$index.0.parts()),+], [$(self.$index.1.into_term()),+])
            }
        }
    };
}
for_each_tuple!(tuple);
