//! The arguments of a `#[device]` function, and the terms from which a kernel builds its
//! parameters.

use cuda_safe::{Result, Stream};

use super::twin::Constant;
use super::types::{Sums, Type};
use super::value::{Terms, common_shape, outer_shape};
use super::{Border, Grid, Value, Window};
use crate::element::Scalar;
use crate::error::{ensure, invalid};
use crate::graph::{Callee, Column, Op, Piece, Term};
use crate::layout::{Layout, Shape};
use crate::{Array, DType, Element, Expr};

/// A fixed array of up to this many numbers is read as that many views, and so fuses with what
/// computes it. A larger one is read from memory.
const MAX_VIEWS: usize = 8;

/// What a `#[device]` function takes for a parameter of `V`, or of a slice, a grid or a window of
/// `V`.
///
/// | The argument | Gives each point |
/// |---|---|
/// | A `V` | That value |
/// | An array or an expression, or [`V::Exprs`](Value::Exprs) | Its own element; for a slice or a grid, the whole array |
/// | A tuple or a fixed array of arguments | What those give |
/// | [`index`], [`flat_index`] | Its index |
/// | [`rows`] | Its own row |
/// | [`window`] | The elements round it |
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not give values of `{V}`",
    note = "pass such a value, or an array or expression of them; types are never promoted, but `.cast()` is free",
    note = "several arguments go in one tuple: `f::map((&x, 2.0))`"
)]
pub trait Argument<V> {
    /// The type of the argument's numbers, from which a generic function infers its type parameter.
    #[doc(hidden)]
    type Element;

    #[doc(hidden)]
    fn give(self) -> Given;
}

/// An argument, without its type.
#[derive(Debug)]
pub struct Given(Result<Arrangement>);

#[derive(Debug, Default)]
struct Arrangement {
    columns: Vec<Source>,
    is_by_rows: bool,
    border: Option<Border<Vec<Source>>>,
}

/// One column of an argument.
#[derive(Debug)]
enum Source {
    /// An array whose last axes are those of the value's fixed arrays.
    Array(Term),
    /// The numbers of the fixed arrays, one by one.
    Numbers(Vec<Term>),
}

impl Given {
    fn of(columns: impl IntoIterator<Item = Source>) -> Self {
        Self(Ok(Arrangement { columns: columns.into_iter().collect(), ..Arrangement::default() }))
    }

    fn arranged(self, change: impl FnOnce(&mut Arrangement)) -> Self {
        Self(self.columns().map(|columns| {
            let mut arrangement = Arrangement { columns, ..Arrangement::default() };
            change(&mut arrangement);
            arrangement
        }))
    }

    /// The columns, for use as a member of a larger argument.
    fn columns(self) -> Result<Vec<Source>> {
        let Arrangement { columns, is_by_rows, border } = self.0?;
        ensure!(
            !is_by_rows && border.is_none(),
            "`rows` and `window` go round a whole argument, once"
        );
        Ok(columns)
    }
}

impl Source {
    fn numbers(self, column: &Column) -> Result<Vec<Term>> {
        let array = match self {
            Self::Numbers(numbers) => return Ok(numbers),
            Self::Array(array) if column.inner.is_empty() => return Ok(vec![array]),
            Self::Array(array) => array,
        };
        let outer = outer_shape(array.shape()?, &column.inner)?.len();
        let (node, stream) = (array.node?, array.stream);
        let number = |element: usize| match &node.op {
            Op::Rows { call, column: place, axes } if axes.len() == column.inner.len() => {
                let piece = Piece { column: *place, element: element as u32 };
                let args = node.args[..node.args.len() - 1].into();
                let op = Op::Apply(Callee::Part(call.clone(), piece));
                Ok(crate::graph::Node::new(op, node.dtype, node.shape[..outer].into(), args))
            }
            _ => node.viewed(&|layout, size| {
                let steps = Layout::contiguous(&column.inner)
                    .strides
                    .into_iter()
                    .zip(layout.axes().skip(outer));
                let offset: isize = steps
                    .map(|(step, (len, stride))| (element / step as usize % len) as isize * stride)
                    .sum();
                let offset = layout.offset.wrapping_add_signed(offset * size as isize);
                Ok(Some(Layout { offset, ..layout.with_axes(layout.axes().take(outer)) }))
            }),
        };
        (0..column.len())
            .map(|element| Ok(Term { node: Ok(number(element)?), stream: stream.clone() }))
            .collect()
    }
}

fn constant_sources<V: Value>(value: &V) -> Vec<Source> {
    let Constant(kind, bytes) = Constant::of(V::describe(), &[*value]);
    let source = |(Column { dtype, .. }, bytes): (Column, Vec<u8>)| {
        Source::Numbers(
            bytes
                .chunks_exact(dtype.size())
                .map(|number| Term::scalar(Scalar::from_bytes(dtype, number)))
                .collect(),
        )
    };
    kind.columns().into_iter().zip(bytes).map(source).collect()
}

/// The same value at every point.
pub fn constant_columns<V: Value>(value: &V) -> Given {
    Given::of(constant_sources(value))
}

/// An array of values.
pub fn columns_of<V: Value>(exprs: &V::Exprs) -> Given {
    let mut terms = Terms::default();
    V::split(exprs, &mut terms);
    Given::of(terms.0.into_iter().map(Source::Array))
}

macro_rules! constants {
    ($([$($generics:tt)*] $type:ty;)+) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Argument<$type> for $type {
            type Element = Self;

            fn give(self) -> Given {
                constant_columns(&self)
            }
        }
    )+};
}
constants!([T: Element] T; [] usize; [] isize; [] std::cmp::Ordering; [V: Value] Option<V>;);

macro_rules! arrays {
    ($($type:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Element, V: Value<Exprs = Expr<T>>> Argument<V> for $type {
            type Element = T;

            fn give(self) -> Given {
                Given::of([Source::Array(Expr::<T>::of(self).term)])
            }
        }
    )+};
}
arrays!(Expr<T>, &Expr<T>, Array<T>, &Array<T>);

impl<V: Value, A: Argument<V>, const N: usize> Argument<[V; N]> for [A; N] {
    type Element = A::Element;

    fn give(self) -> Given {
        let (columns, mut numbers) = (V::describe().columns(), vec![Vec::new(); V::COLUMNS]);
        let gathered = self.into_iter().try_for_each(|member| {
            let mut sources = member.give().columns()?.into_iter().zip(&columns).zip(&mut numbers);
            sources.try_for_each(|((source, column), all)| {
                source.numbers(column).map(|own| all.extend(own))
            })
        });
        gathered.map_or_else(
            |error| Given(Err(error)),
            |()| Given::of(numbers.into_iter().map(Source::Numbers)),
        )
    }
}

macro_rules! tuple {
    ($($value:ident $member:ident $index:tt),+) => {
        #[diagnostic::do_not_recommend]
        impl<$($value: Value, $member: Argument<$value>),+> Argument<($($value,)+)> for ($($member,)+) {
            type Element = ($($member::Element,)+);

            fn give(self) -> Given {
                let members: Result<Vec<_>> = [$(self.$index.give().columns()),+].into_iter().collect();
                members.map_or_else(|error| Given(Err(error)), |all| Given::of(all.into_iter().flatten()))
            }
        }
    };
}
crate::expr::for_each_tuple!(tuple);

#[diagnostic::do_not_recommend]
impl<V: Value, F: Argument<bool>, A: Argument<V>> Argument<Option<V>> for (F, A) {
    type Element = Option<A::Element>;

    fn give(self) -> Given {
        Argument::<(bool, V)>::give(self)
    }
}

fn counting(stream: &Stream, shape: &[usize], axis: usize) -> Term {
    Term::indices(
        stream,
        shape,
        &Vec::from_iter((0..shape.len()).map(|other| isize::from(other == axis))),
    )
}

/// Each point's index in an array of `shape`, for a parameter `[usize; N]`. It takes no memory.
pub fn index<const N: usize>(stream: &Stream, shape: [usize; N]) -> [Expr<u64>; N] {
    // Go through `u32` where the index fits, so that the compiler knows that the upper half is 0.
    let fitting =
        |axis: usize| if u32::try_from(shape[axis]).is_ok() { DType::U32 } else { DType::U64 };
    std::array::from_fn(|axis| {
        Expr::new(counting(stream, &shape, axis).cast(fitting(axis)).cast(DType::U64))
    })
}

/// Each point's place in the row-major order of `shape`, for a parameter `usize`. It takes no
/// memory.
#[track_caller]
pub fn flat_index(stream: &Stream, shape: impl AsRef<[usize]>) -> Expr<u64> {
    Expr::flat_index(stream, shape).cast()
}

/// What [`rows`] gives.
#[derive(Clone, Debug)]
pub struct Rows<A>(A);

/// Gives each point its own part of an array: the last axis for a parameter `&[V]`, and the last
/// `N` axes for a `&Grid<V, N>`. The remaining axes index the points.
pub fn rows<A>(values: A) -> Rows<A> {
    Rows(values)
}

impl<V, A: Argument<V>> Argument<V> for Rows<A> {
    type Element = A::Element;

    fn give(self) -> Given {
        self.0.give().arranged(|own| own.is_by_rows = true)
    }
}

/// What [`window`] gives.
#[derive(Clone, Debug)]
pub struct Windows<A, V>(A, Border<V>);

/// Gives each point of an array its neighbours along the last `N` axes, for a parameter
/// `&Window<V, N>`.
pub fn window<A, V>(values: A, border: Border<V>) -> Windows<A, V> {
    Windows(values, border)
}

impl<V: Value, A: Argument<V>> Argument<V> for Windows<A, V> {
    type Element = A::Element;

    fn give(self) -> Given {
        self.0
            .give()
            .arranged(|own| own.border = Some(self.1.map(|value| constant_sources(&value))))
    }
}

/// The type of a parameter that the host can give, without its `&`.
#[diagnostic::on_unimplemented(
    message = "the GPU cannot be given `{Self}`",
    note = "a parameter is a value such as a number, or a `&[V]`, a `&Grid` or a `&Window` of values",
    note = "a type parameter needs the bound `Precision` or `Value`"
)]
pub trait Parameter {
    /// The type itself if it is a value, and otherwise the type of its elements.
    type Value: Value;
    /// `None` for a value; else its number of axes, and whether it is a window.
    const VIEW: Option<(usize, bool)>;
}

macro_rules! parameters {
    ($([$($generics:tt)*] $type:ty => $view:expr;)+) => {$(
        #[diagnostic::do_not_recommend]
        impl<V: Value $($generics)*> Parameter for $type {
            type Value = V;
            const VIEW: Option<(usize, bool)> = $view;
        }
    )+};
}

parameters! {
    [] V => None;
    [] [V] => Some((1, false));
    [, const N: usize] Grid<V, N> => Some((N, false));
    [, const N: usize] Window<V, N> => Some((N, true));
}

/// How a kernel builds a parameter from its terms. Each variant says which terms it takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// For each column, its numbers. If the column's flag is set, its table and the value's index
    /// in that table instead.
    Value(Type, Vec<bool>),
    /// The numbers of a value that the function takes by `&mut`.
    Lent(Type),
    /// A table for each column, the index of the first value if `has_start`, and the shape. A
    /// window adds its position, and the numbers of a constant border.
    View { element: Type, rank: usize, border: Option<Border<()>>, has_start: bool },
    /// The shape. For floats, passes after the first add the range and the number of points, and
    /// the last pass adds the ranks too.
    Accumulator(Sums, usize),
}

/// An argument, with the type of its parameter.
#[derive(Debug)]
pub struct Passed(Given, Type, Option<(usize, bool)>, bool);

/// The argument for a parameter of `P`, or if `is_lent` of `&mut P`.
pub fn pass<P: Parameter + ?Sized>(argument: impl Argument<P::Value>, is_lent: bool) -> Passed {
    Passed(argument.give(), P::Value::describe(), P::VIEW, is_lent)
}

/// The arguments of a call.
#[derive(Clone, Default)]
pub(super) struct Arguments {
    pub(super) forms: Vec<Form>,
    /// The terms for each of `forms`.
    pub(super) terms: Vec<Vec<Term>>,
    pub(super) sizes: Sizes,
}

/// What decides how a kernel indexes its views.
#[derive(Clone, Copy, Default)]
pub(super) struct Sizes {
    /// The size of the largest view in elements, counting an empty axis as 1.
    pub(super) largest_view: usize,
    pub(super) has_empty_view: bool,
    pub(super) shortest_window: Option<usize>,
}

pub(super) fn size_term(size: usize) -> Term {
    Term::scalar(Scalar::of(size as u64))
}

impl Passed {
    /// Each number of a value, as a term of its own.
    pub(super) fn numbers(self) -> Result<Vec<Term>> {
        let (columns, mut numbers) = (self.1.columns(), Vec::new());
        for (source, column) in self.0.columns()?.into_iter().zip(&columns) {
            numbers.extend(source.numbers(column)?);
        }
        let dtypes =
            columns.iter().flat_map(|column| std::iter::repeat_n(column.dtype, column.len()));
        let given = numbers
            .iter()
            .map(|number| number.node.as_ref().map(|node| node.dtype).map_err(Clone::clone));
        ensure!(
            given.collect::<Result<Vec<_>>>()?.into_iter().eq(dtypes),
            "the argument is not of {}",
            self.1
        );
        Ok(numbers)
    }
}

impl Arguments {
    pub(super) fn of(passed: Vec<Passed>) -> Result<Self> {
        let mut all = Self::default();
        for (number, passed) in (1..).zip(passed) {
            let added = match passed {
                Passed(_, _, None, true) => {
                    all.forms.push(Form::Lent(passed.1.clone()));
                    passed.numbers().map(|numbers| all.terms.push(numbers))
                }
                Passed(given, kind, None, _) => {
                    given.0.and_then(|given| all.add_value(given, kind))
                }
                Passed(given, element, Some((rank, is_window)), _) => {
                    given.0.and_then(|given| all.add_view(given, element, rank, is_window))
                }
            };
            added.map_err(|error| error.during(format_args!("argument {number}")))?;
        }
        Ok(all)
    }

    fn add_value(&mut self, given: Arrangement, kind: Type) -> Result<()> {
        ensure!(given.border.is_none(), "a window needs a parameter `&Window`");
        let (mut terms, mut are_tables) = (Vec::new(), Vec::new());
        for (source, column) in given.columns.into_iter().zip(kind.columns()) {
            are_tables.push(matches!(source, Source::Array(_)) && column.len() > MAX_VIEWS);
            match source {
                Source::Array(array) if column.len() > MAX_VIEWS => {
                    let outer = outer_shape(array.shape()?, &column.inner)?;
                    let place =
                        Term::indices(array.parts()?.1, outer, &Layout::contiguous(outer).strides);
                    terms.extend([table(array, &column)?, place]);
                }
                _ => terms.extend(source.numbers(&column)?),
            }
        }
        self.forms.push(Form::Value(kind, are_tables));
        self.terms.push(terms);
        Ok(())
    }

    fn add_view(
        &mut self,
        given: Arrangement,
        element: Type,
        rank: usize,
        is_window: bool,
    ) -> Result<()> {
        let Arrangement { columns, is_by_rows, border } = given;
        ensure!(!is_window || border.is_some(), "a `Window` needs `device::window(array, border)`");
        ensure!(is_window || border.is_none(), "a window needs a parameter `&Window`");
        let array = |source| match source {
            Source::Array(array) => Ok(array),
            Source::Numbers(_) => {
                Err(invalid!("a slice, a grid or a window needs an array: upload the values"))
            }
        };
        let (arrays, columns) =
            (columns.into_iter().map(array).collect::<Result<Vec<_>>>()?, element.columns());
        let shapes = arrays.iter().map(Term::shape).collect::<Result<Vec<_>>>()?;
        let shape = Shape::from_slice(common_shape(&element, shapes.into_iter())?);
        ensure!(shape.len() >= rank, "shape {:?} has fewer than {rank} axes", &shape[..]);
        let (outer, stream) = (shape.len() - rank, arrays[0].parts()?.1.clone());
        ensure!(
            outer == 0 || is_by_rows || is_window,
            "shape {:?} has more than {rank} axes: pass `device::rows(array)` for each point's own, or reshape it",
            &shape[..]
        );

        let tables = arrays.into_iter().zip(&columns).map(|(array, column)| table(array, column));
        let mut terms = tables.collect::<Result<Vec<_>>>()?;
        let mut steps = Layout::contiguous(&shape).strides;
        steps[outer..].fill(0);
        let points = if is_window { shape.len() } else { outer };
        terms.extend(
            (outer > 0).then(|| Term::indices(&stream, &shape[..points], &steps[..points])),
        );
        terms.extend(shape[outer..].iter().copied().map(size_term));
        terms.extend((outer..points).map(|axis| counting(&stream, &shape, axis)));
        let mut outside = Vec::new();
        let border = border.map(|border| border.map(|constant| outside = constant));
        for (source, column) in outside.into_iter().zip(&columns) {
            terms.extend(source.numbers(column)?);
        }
        let (own, sizes) = (shape[outer..].iter().copied(), &mut self.sizes);
        sizes.largest_view = sizes.largest_view.max(own.clone().map(|size| size.max(1)).product());
        sizes.has_empty_view |= own.clone().any(|size| size == 0);
        sizes.shortest_window = own.filter(|_| is_window).chain(sizes.shortest_window).min();
        self.forms.push(Form::View { element, rank, border, has_start: outer > 0 });
        self.terms.push(terms);
        Ok(())
    }
}

/// The alignment of a value in a table, chosen so that a kernel can load the value in wide pieces.
pub(super) fn alignment(column: &Column) -> usize {
    let natural = column.dtype.alignment();
    if column.inner.is_empty() {
        natural
    } else {
        natural.max(1 << (column.len() * column.dtype.size()).trailing_zeros().min(4))
    }
}

/// The array as a row-major table. This copies an array that is not already laid out so.
fn table(array: Term, column: &Column) -> Result<Term> {
    let node = array.node.as_ref().map_err(Clone::clone)?;
    ensure!(node.dtype == column.dtype, "the array has {}, and not {}", node.dtype, column.dtype);
    Ok(array.row_major(alignment(column)).table())
}
