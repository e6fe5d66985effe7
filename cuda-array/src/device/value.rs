//! The types that a function on the GPU computes with, and arrays of them.

#![allow(unsafe_code)]

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::fmt::Debug;

use cuda_safe::{Result, Stream};

use super::types::Type;
use crate::error::{ensure, invalid};
use crate::graph::{Term, View};
use crate::layout::checked_len;
use crate::{DType, Element, Expr, eval, host};

/// What a `#[device]` function can hold: any [`Element`], `usize`, `isize`, `Ordering`, a struct or
/// an enum with that attribute, and fixed arrays, tuples and `Option`s of those.
///
/// ```
/// use cuda_array::{Stream, device, device::Value};
///
/// #[device]
/// #[derive(Clone, Copy, Debug, PartialEq)]
/// struct Sphere { centre: [f32; 3], radius: f32 }
///
/// let spheres = [Sphere { centre: [1.0, 2.0, 3.0], radius: 4.0 }; 5];
/// let on_gpu: SphereExprs = Sphere::upload(&Stream::on_device(0)?, [5], &spheres)?;
/// assert_eq!(on_gpu.centre.shape()?, [5, 3]);
/// assert_eq!(on_gpu.radius.sum(..).item()?, 20.0);
/// assert_eq!(Sphere::download(&on_gpu)?, spheres);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "the GPU cannot hold `{Self}`",
    note = "it holds numbers up to 64 bits, `bool`, `Complex`, fixed arrays, tuples, `Option`, and enums and structs with `#[device]`",
    note = "a type parameter needs the bound `Precision` or `Value`"
)]
pub trait Value: Copy + 'static {
    /// An array of such values, as expressions: an `Expr<T>` for a number, and a tuple of such
    /// arrays for a tuple. A fixed array uses the expressions of its element type, with one more
    /// axis. A struct `Name` has `NameExprs`, with the same fields. An enum is an expression of its
    /// variants' numbers, and an `Option` is a pair: whether it is `Some`, and its value.
    type Exprs: Clone + Debug;

    /// How many expressions `Exprs` holds.
    #[doc(hidden)]
    const COLUMNS: usize;
    #[doc(hidden)]
    fn describe() -> Type;
    /// Appends its numbers to their columns.
    #[doc(hidden)]
    fn store(&self, columns: &mut [Vec<u8>]);
    /// Takes its numbers from the start of their columns.
    #[doc(hidden)]
    fn load(columns: &mut [&[u8]]) -> Self;
    #[doc(hidden)]
    fn join(terms: &mut Terms) -> Self::Exprs;
    #[doc(hidden)]
    fn split(exprs: &Self::Exprs, terms: &mut Terms);

    /// Copies `values` to the GPU, in row-major order.
    ///
    /// # Errors
    /// If `values` do not fill `shape`, or memory runs out.
    fn upload(stream: &Stream, shape: impl AsRef<[usize]>, values: &[Self]) -> Result<Self::Exprs> {
        let (shape, columns) = (shape.as_ref(), Self::describe().columns());
        ensure!(
            checked_len(shape)? == values.len(),
            "upload: {} values do not fill shape {shape:?}",
            values.len()
        );
        let room = columns
            .iter()
            .map(|column| host::room_for(values.len() * column.len() * column.dtype.size()));
        let mut bytes = room.collect::<Result<Vec<Vec<u8>>>>()?;
        values.iter().for_each(|value| value.store(&mut bytes));
        let uploaded = columns.iter().zip(&bytes).map(|(column, bytes)| {
            // SAFETY: the copy writes the whole view. If the copy fails, the view is dropped
            // unread.
            let view =
                unsafe { View::uninit(stream, column.dtype, &[shape, &column.inner].concat()) }?;
            stream.copy_from_host(bytes, &view.storage.span).map(|()| view)
        });
        Ok(Self::join(&mut Terms::of_views(stream, uploaded.collect::<Result<Vec<_>>>()?)))
    }

    /// Computes all the expressions together, as [`eval_all`](crate::eval_all) does, and gives
    /// expressions that only read the results.
    ///
    /// # Errors
    /// As for [`Expr::eval`].
    fn evaluate(exprs: &Self::Exprs) -> Result<Self::Exprs> {
        Ok(match evaluated::<Self>(exprs)? {
            Some((stream, views)) => Self::join(&mut Terms::of_views(&stream, views)),
            None => exprs.clone(),
        })
    }

    /// Computes all the expressions together, and waits for the values in row-major order.
    ///
    /// # Errors
    /// As for [`Expr::eval`], or if the expressions' shapes are not those of one array of such
    /// values.
    fn download(exprs: &Self::Exprs) -> Result<Vec<Self>> {
        let (stream, views) =
            evaluated::<Self>(exprs)?.ok_or_else(|| invalid!("download: there are no numbers"))?;
        let shape = common_shape(&Self::describe(), views.iter().map(View::shape))
            .map_err(|error| error.during("download"))?;
        let bytes = views
            .iter()
            .map(|view| stream.download(&view.storage.span))
            .collect::<Result<Vec<_>>>()?;
        let (mut columns, len) =
            (Vec::from_iter(bytes.iter().map(Vec::as_slice)), checked_len(shape)?);
        let mut values = host::room_for(len)?;
        values.extend((0..len).map(|_| Self::load(&mut columns)));
        Ok(values)
    }
}

fn evaluated<V: Value>(exprs: &V::Exprs) -> Result<Option<(Stream, eval::Views)>> {
    let mut terms = Terms::default();
    V::split(exprs, &mut terms);
    let terms = Vec::from_iter(&terms.0);
    let evaluate = || crate::expr::evaluate(&terms).map(|(stream, views)| (stream.clone(), views));
    (!terms.is_empty()).then(evaluate).transpose()
}

/// The axes of a column's `shape` that come before those of its fixed arrays.
pub(super) fn outer_shape<'a>(shape: &'a [usize], inner: &[usize]) -> Result<&'a [usize]> {
    shape.strip_suffix(inner).ok_or_else(|| {
        invalid!("shape {shape:?} does not end in {inner:?}, as the fixed array needs")
    })
}

/// The shape of an array of `element`, whose columns have `shapes`.
pub(super) fn common_shape<'a>(
    element: &Type,
    shapes: impl Iterator<Item = &'a [usize]>,
) -> Result<&'a [usize]> {
    let mut common = None;
    for (shape, column) in shapes.zip(element.columns()) {
        let own = outer_shape(shape, &column.inner)?;
        let first = *common.get_or_insert(own);
        ensure!(first == own, "the fields have the different shapes {first:?} and {own:?}");
    }
    common.ok_or_else(|| invalid!("{element} has no numbers"))
}

/// The columns of an array of values, in their order.
#[derive(Debug, Default)]
pub struct Terms(pub(super) VecDeque<Term>);

impl Terms {
    fn of_views(stream: &Stream, views: impl IntoIterator<Item = View>) -> Self {
        let term = |view| Term {
            node: Ok(crate::graph::Node::input(&view)),
            stream: Some(stream.clone()),
        };
        Self(views.into_iter().map(term).collect())
    }

    fn next<T: Element>(&mut self) -> Expr<T> {
        let is_right = |term: &Term| term.node.as_ref().map_or(true, |node| node.dtype == T::DTYPE);
        let term = self.0.pop_front().filter(is_right);
        Expr::new(term.unwrap_or_else(|| {
            Term::failed(invalid!("a value's columns are not as it describes them"))
        }))
    }
}

/// Stores a field in the first columns of `columns`, and advances `columns` past them.
pub fn store_next<V: Value>(value: &V, columns: &mut &mut [Vec<u8>]) {
    value.store(columns.split_off_mut(..V::COLUMNS).expect("each field has its columns"));
}

/// The inverse of [`store_next`].
pub fn load_next<V: Value>(columns: &mut &mut [&[u8]]) -> V {
    V::load(columns.split_off_mut(..V::COLUMNS).expect("each field has its columns"))
}

#[diagnostic::do_not_recommend]
impl<T: Element> Value for T {
    type Exprs = Expr<T>;
    const COLUMNS: usize = 1;

    fn describe() -> Type {
        Type::Number(T::DTYPE)
    }

    fn store(&self, columns: &mut [Vec<u8>]) {
        columns[0].extend_from_slice(bytemuck::bytes_of(self));
    }

    fn load(columns: &mut [&[u8]]) -> Self {
        let bytes =
            columns[0].split_off(..size_of::<T>()).expect("a column has each value's number");
        match T::DTYPE {
            DType::Bool => T::nearest(bytes[0].into()),
            // SAFETY: `bytes` has the size of a `T`, and any bit pattern is valid for every element
            // type but `bool`, which is handled above.
            _ => unsafe { bytes.as_ptr().cast::<T>().read_unaligned() },
        }
    }

    fn join(terms: &mut Terms) -> Expr<T> {
        terms.next()
    }

    fn split(exprs: &Expr<T>, terms: &mut Terms) {
        terms.0.push_back(exprs.term.clone());
    }
}

/// The body of an impl whose arrays are those of another value.
macro_rules! same_arrays_as {
    ($other:ty) => {
        type Exprs = <$other as Value>::Exprs;
        const COLUMNS: usize = <$other>::COLUMNS;

        fn join(terms: &mut Terms) -> Self::Exprs {
            <$other>::join(terms)
        }

        fn split(exprs: &Self::Exprs, terms: &mut Terms) {
            <$other>::split(exprs, terms);
        }
    };
}

macro_rules! sizes {
    ($($size:ty: $element:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl Value for $size {
            same_arrays_as!($element);

            fn describe() -> Type {
                <$element>::describe()
            }

            fn store(&self, columns: &mut [Vec<u8>]) {
                (*self as $element).store(columns);
            }

            fn load(columns: &mut [&[u8]]) -> Self {
                <$element>::load(columns) as Self
            }
        }
    )+};
}
sizes!(usize: u64, isize: i64);

#[diagnostic::do_not_recommend]
impl Value for Ordering {
    same_arrays_as!(i8);

    fn describe() -> Type {
        i8::describe().with_variants(&[-1, 0, 1])
    }

    fn store(&self, columns: &mut [Vec<u8>]) {
        (*self as i8).store(columns);
    }

    fn load(columns: &mut [&[u8]]) -> Self {
        match i8::load(columns) {
            0 => Self::Equal,
            1 => Self::Greater,
            _ => Self::Less,
        }
    }
}

/// Appends `None` to the columns of an `Option` of this type.
pub(super) fn store_none(option: &Type, columns: &mut [Vec<u8>]) {
    for (column, bytes) in option.columns().iter().zip(columns) {
        bytes.resize(bytes.len() + column.len() * column.dtype.size(), 0);
    }
}

impl<V: Value> Value for Option<V> {
    same_arrays_as!((bool, V));

    fn describe() -> Type {
        Type::option(V::describe())
    }

    fn store(&self, columns: &mut [Vec<u8>]) {
        match *self {
            Some(value) => (true, value).store(columns),
            None => store_none(&Self::describe(), columns),
        }
    }

    fn load(columns: &mut [&[u8]]) -> Self {
        let (is_some, value) = <(bool, V)>::load(columns);
        is_some.then_some(value)
    }
}

impl<V: Value, const N: usize> Value for [V; N] {
    same_arrays_as!(V);

    fn describe() -> Type {
        Type::Array(Box::new(V::describe()), N)
    }

    fn store(&self, columns: &mut [Vec<u8>]) {
        self.iter().for_each(|element| element.store(columns));
    }

    fn load(columns: &mut [&[u8]]) -> Self {
        std::array::from_fn(|_| V::load(columns))
    }
}

macro_rules! tuple {
    ($($member:ident $_unused:ident $index:tt),*) => {
        #[allow(unused, clippy::unused_unit, reason = "the empty tuple has no members")]
        impl<$($member: Value),*> Value for ($($member,)*) {
            type Exprs = ($($member::Exprs,)*);
            const COLUMNS: usize = 0 $(+ $member::COLUMNS)*;

            fn describe() -> Type {
                Type::Record(vec![$((stringify!($index), $member::describe())),*])
            }

            fn store(&self, mut columns: &mut [Vec<u8>]) {
                $(store_next(&self.$index, &mut columns);)*
            }

            fn load(mut columns: &mut [&[u8]]) -> Self {
                ($(load_next::<$member>(&mut columns),)*)
            }

            fn join(terms: &mut Terms) -> Self::Exprs {
                ($($member::join(terms),)*)
            }

            fn split(exprs: &Self::Exprs, terms: &mut Terms) {
                $($member::split(&exprs.$index, terms);)*
            }
        }
    };
}
tuple!();
crate::expr::for_each_tuple!(tuple);
