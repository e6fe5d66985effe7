//! An expression's values at other indices: NumPy's views, and its rolls, pads and repeats.

use cuda_safe::Result;

use super::Expr;
use crate::error::{Site, ensure, invalid};
use crate::graph::{Lookup, Node, Term};
use crate::layout::{Layout, axis_of};
use crate::{Axes, Element, Index, Int, Pad, where_};

impl<T: Element> Expr<T> {
    /// The expression that results from applying `remap` to this one's graph.
    #[track_caller]
    fn remapped(
        &self,
        name: &str,
        remap: impl FnOnce(&std::sync::Arc<Node>) -> Result<std::sync::Arc<Node>>,
    ) -> Self {
        let _site = Site::enter();
        let node = self.term.node.as_ref().map_err(Clone::clone).and_then(|node| {
            let during = format_args!("{name} of shape {:?}", &node.shape[..]);
            remap(node).map_err(|error| Site::mark(error.during(during)))
        });
        Self::new(Term { node, stream: self.term.stream.clone() })
    }

    #[track_caller]
    fn viewed(&self, name: &str, change: impl Fn(&Layout, usize) -> Result<Layout>) -> Self {
        self.remapped(name, |node| node.viewed(&|layout, size| change(layout, size).map(Some)))
    }
}

/// Defines the views that [`Array`](crate::Array) has too. Each line has a view's arguments, and a
/// closure that gives its layout.
macro_rules! views {
    ($($name:ident $(<$generic:ident>)? ($($arg:ident: $type:ty $(=> $bound:expr)?),*) = $change:expr;)+) => {$(
        #[doc = concat!("See [`Array::", stringify!($name), "`](crate::Array::", stringify!($name), ").")]
        #[track_caller]
        pub fn $name $(<$generic: Int>)? (&self $(, $arg: $type)*) -> Self {
            $($(let $arg = $bound;)?)*
            self.viewed(stringify!($name), $change)
        }
    )+};
}

/// Views of an expression. Like other operations on expressions they are lazy, and report errors
/// only at evaluation.
///
/// A view of an element-wise expression becomes the same expression over views of its arrays, so it
/// fuses. Some operands are computed into memory first: a scan, most reductions, an expression of
/// over two dozen operations, and an expression whose reshape would copy one of its arrays. One
/// evaluation computes such an operand once for all its views.
///
/// ```
/// # use cuda_array::{Array, idx};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::arange(&gpu, 0, 6, 1)?.reshape([2, 3])?;
/// let corner = (&x * 10 + 1).t().slice(idx![1..]);
/// assert_eq!(corner.explain()?.kernels().len(), 1);
/// assert_eq!(corner.to_vec()?, [11, 41, 21, 51]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
impl<T: Element> Expr<T> {
    #[rustfmt::skip]
    views! {
        slice(indices: impl AsRef<[Index]>) = |layout, size| layout.sliced(indices.as_ref(), size);
        slice_axis(axis: impl Int, index: impl Into<Index> => index.into()) = |layout, size| layout.sliced_along(axis, index, size);
        t() = |layout, _| Ok(layout.reversed_axes());
        transpose<I>(order: impl AsRef<[I]>) = |layout, _| layout.transposed(order.as_ref());
        swapaxes(first: impl Int, second: impl Int) = |layout, _| layout.swapped(first, second);
        moveaxis(from: impl Int, to: impl Int) = |layout, _| layout.moved(from, to);
        broadcast_to(shape: impl AsRef<[usize]>) = |layout, _| layout.broadcast_to(shape.as_ref());
        expand_dims(axis: impl Int) = |layout, _| layout.expanded(axis);
        squeeze(axes: impl Into<Axes> => axes.into()) = |layout, _| layout.squeezed(&axes);
        flip(axes: impl Into<Axes> => axes.into()) = |layout, size| layout.flipped(&axes, size);
        rot90<I>(quarters: i64, axes: [I; 2]) = |layout, size| layout.rotated(quarters, axes, size);
        diagonal(k: i64) = |layout, size| layout.diagonal(k, size);
        sliding_window_view(window: impl AsRef<[usize]>) = |layout, _| layout.windows(window.as_ref());
    }

    /// See [`Array::reshape`](crate::Array::reshape).
    #[track_caller]
    pub fn reshape<I: Int>(&self, shape: impl AsRef<[I]>) -> Self {
        self.remapped("reshape", |node| {
            let shape = Layout::contiguous(&node.shape).resolve_shape(shape.as_ref())?;
            node.viewed(&|layout, _| Ok(layout.reshaped(&shape)))
        })
    }

    /// See [`Array::reshape_column_major`](crate::Array::reshape_column_major).
    #[track_caller]
    pub fn reshape_column_major<I: Int>(&self, shape: impl AsRef<[I]>) -> Self {
        let _site = Site::enter();
        self.t().reshape(Vec::from_iter(shape.as_ref().iter().rev().copied())).t()
    }

    /// See [`Array::ravel`](crate::Array::ravel).
    #[track_caller]
    #[doc(alias = "flatten")]
    pub fn ravel(&self) -> Self {
        self.reshape([self.shape().map_or(0, |shape| shape.iter().product::<usize>())])
    }

    /// See [`Array::diag`](crate::Array::diag). This one takes no memory.
    #[track_caller]
    pub fn diag(&self, k: i64) -> Self {
        Self::attempt("diag", || match *self.shape()? {
            [_] => {
                let (offset, zero) = (k.unsigned_abs() as usize, T::nearest(0.0));
                let widths = if k < 0 { (0, offset) } else { (offset, 0) };
                let columns = self.pad_by_look_up(&[widths], Pad::Constant(zero));
                let side = columns.shape()?[0];
                let diagonals =
                    Expr::<i64>::new(Term::indices(self.stream()?, &[side; 2], &[-1, 1]));
                Ok(where_(diagonals.equal(k), columns, zero))
            }
            [_, _] => Ok(self.diagonal(k)),
            ref shape => Err(invalid!("shape {shape:?} is neither a vector nor a matrix")),
        })
    }

    /// See [`Array::split_at`](crate::Array::split_at).
    #[track_caller]
    pub fn split_at(&self, places: &[usize], axis: impl Int) -> Vec<Self> {
        let _site = Site::enter();
        let (starts, ends) = ([0].iter().chain(places), places.iter().chain([&usize::MAX]));
        starts.zip(ends).map(|(&start, &end)| self.slice_axis(axis, start..end)).collect()
    }

    /// See [`Array::array_split`](crate::Array::array_split).
    ///
    /// # Errors
    /// If that method would fail, or if building the expression failed.
    pub fn array_split(&self, count: usize, axis: impl Int) -> Result<Vec<Self>> {
        Ok(self.split_at(&crate::array::split_places(self.shape()?, count, axis, false)?, axis))
    }

    /// See [`Array::split`](crate::Array::split).
    ///
    /// # Errors
    /// If that method would fail, or if building the expression failed.
    pub fn split(&self, count: usize, axis: impl Int) -> Result<Vec<Self>> {
        Ok(self.split_at(&crate::array::split_places(self.shape()?, count, axis, true)?, axis))
    }

    /// See [`Array::roll`](crate::Array::roll). This one takes no memory.
    #[track_caller]
    pub fn roll(&self, shift: i64, axis: impl Int) -> Self {
        self.rolled([(axis, shift)])
    }

    /// See [`Array::roll_axes`](crate::Array::roll_axes). This one takes no memory.
    #[track_caller]
    pub fn roll_axes<I: Int>(&self, shifts: impl AsRef<[(i64, I)]>) -> Self {
        let _site = Site::enter();
        shifts.as_ref().iter().fold(self.clone(), |rolled, &(shift, axis)| rolled.roll(shift, axis))
    }

    /// Rolled along several axes, each by its own shift.
    #[track_caller]
    pub(crate) fn rolled(&self, shifts: impl IntoIterator<Item = (impl Int, i64)>) -> Self {
        self.remapped("roll", |node| {
            let lookups = shifts.into_iter().map(|(axis, shift)| {
                let axis = axis_of(axis, node.shape.len())?;
                let size = node.shape[axis];
                let shift = shift.checked_rem_euclid(size as i64).unwrap_or(0);
                Ok(Lookup { axis, size, function: "remap::wrap", shift })
            });
            node.looked_up(&lookups.collect::<Result<Vec<_>>>()?)
        })
    }

    /// See [`Array::repeat`](crate::Array::repeat). This one takes no memory.
    #[track_caller]
    pub fn repeat(&self, count: usize, axis: impl Int) -> Self {
        self.remapped("repeat", |node| {
            let axis = axis_of(axis, node.shape.len())?;
            let (size, shift) = (node.shape[axis].saturating_mul(count), count as i64);
            node.looked_up(&[Lookup { axis, size, function: "remap::repeat", shift }])
        })
    }

    /// See [`Array::tile`](crate::Array::tile). This one takes no memory.
    #[track_caller]
    pub fn tile(&self, counts: impl AsRef<[usize]>) -> Self {
        let counts = counts.as_ref();
        self.viewed("tile", |layout, _| Ok(layout.with_rank(counts.len()))).remapped(
            "tile",
            |node| {
                let axes =
                    (node.shape.len() - counts.len()..).zip(counts).filter(|pair| *pair.1 != 1);
                let lookup = |(axis, &count): (usize, &usize)| {
                    let size = node.shape[axis].saturating_mul(count);
                    Lookup { axis, size, function: "remap::wrap", shift: 0 }
                };
                node.looked_up(&axes.map(lookup).collect::<Vec<_>>())
            },
        )
    }

    /// Pads by the modes that only repeat elements or a constant. Any other mode is treated as
    /// `Pad::Edge`.
    #[track_caller]
    pub(crate) fn pad_by_look_up(&self, widths: &[(usize, usize)], mode: Pad<T>) -> Self {
        let mut tests = Vec::new();
        let function = match mode {
            Pad::Reflect => "remap::reflect",
            Pad::Symmetric => "remap::symmetric",
            Pad::Wrap => "remap::wrap",
            _ => "remap::edge",
        };
        let padded = self.remapped("pad", |node| {
            let count = widths.len();
            ensure!(count == 1 || count == node.shape.len(), "{count} pairs of widths do not fit");
            let mut lookups = Vec::new();
            let axes = node.shape.iter().zip(widths.iter().cycle()).enumerate();
            for (axis, (&size, &(before, after))) in axes.filter(|axis| *axis.1.1 != (0, 0)) {
                let is_constant = matches!(mode, Pad::Constant(_));
                ensure!(
                    size > 0 || is_constant,
                    "an empty axis can be padded only with a constant"
                );
                let size = size.saturating_add(before).saturating_add(after);
                lookups.push(Lookup { axis, size, function, shift: before as i64 });
            }
            let padded = node.looked_up(&lookups)?;
            let test =
                |lookup| Lookup { function: "remap::is_inside", ..lookup }.apply(&node.shape);
            tests.extend(lookups.into_iter().map(test));
            Ok(padded)
        });
        let tests =
            tests.into_iter().map(|test| Expr::<i64>::new(Term { node: Ok(test), stream: None }));
        match (mode, tests.reduce(|all, test| all & test)) {
            (Pad::Constant(value), Some(is_inside)) => {
                where_(is_inside.cast::<bool>(), padded, value)
            }
            _ => padded,
        }
    }
}
