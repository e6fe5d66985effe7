//! NumPy's shorthands for adding axes, and for joining and splitting along them.

use cuda_safe::Result;

use super::join::join;
use crate::error::{ensure, named};
use crate::expr::{Member, methods};
use crate::host::room_for;
use crate::layout::{Shape, axis_of, broadcast_shapes};
use crate::{Array, Element, Expr, Int, Operand, Operands};

/// `shape` with axes of size 1 up to `rank`, which is at most 3. A vector becomes a row.
fn at_least(shape: &[usize], rank: usize) -> Shape {
    let mut shape = Shape::from_slice(shape);
    if shape.len() == 1 && rank > 1 {
        shape.insert(0, 1);
    }
    shape.resize(shape.len().max(rank), 1);
    shape
}

macro_rules! ranks {
    ($($name:ident $rank:literal $doc:literal;)+) => {
        impl<T: Element> Array<T> {$(
            #[doc = $doc]
            #[must_use]
            pub fn $name(&self) -> Self {
                self.reshape(at_least(self.shape(), $rank)).expect("axes of size 1 fit any layout")
            }
        )+}

        impl<T: Element> Expr<T> {$(
            #[doc = concat!("See [`Array::", stringify!($name), "`].")]
            #[track_caller]
            pub fn $name(&self) -> Self {
                self.shape().map_or_else(|_| self.clone(), |shape| self.reshape(at_least(shape, $rank)))
            }
        )+}
    };
}

ranks! {
    atleast_1d 1 "A view with at least one axis.";
    atleast_2d 2 "A view with at least two axes: `[n]` becomes `[1, n]`.";
    atleast_3d 3 "A view with at least three axes: `[n]` becomes `[1, n, 1]`, and `[m, n]` becomes `[m, n, 1]`.";
}

/// Reshapes each part with `widen`, and joins the parts along `axis`, or along axis 0 if they are
/// vectors.
fn join_widened<T: Element>(
    name: &str,
    parts: Vec<Member<T>>,
    widen: fn(&[usize]) -> Shape,
    axis: usize,
) -> Result<Array<T>> {
    named(name, || {
        let widened = parts.into_iter().map(|part| match part {
            Member::InMemory(array) => array.reshape(widen(array.shape())).map(Member::InMemory),
            Member::Lazy(expr) => Ok(Member::Lazy(expr.reshape(widen(expr.shape()?)))),
        });
        let parts = widened.collect::<Result<Vec<_>>>()?;
        let are_vectors =
            parts.first().map(Member::shape).transpose()?.is_some_and(|shape| shape.len() == 1);
        join(parts, if are_vectors { 0 } else { axis })
    })
}

/// These functions fail if the shapes or the axis do not fit, the size overflows or memory runs
/// out.
impl<T: Element> Array<T> {
    /// The parts one above another. A vector is a row.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = Array::from_slice(&gpu, [2], &[1, 2])?;
    /// assert_eq!(Array::vstack((&x, &x * 10))?.to_vec()?, [1, 2, 10, 20]);
    /// assert_eq!(Array::column_stack((&x, &x * 10))?.to_vec()?, [1, 10, 2, 20]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    pub fn vstack<Form>(parts: impl Operands<T, Form>) -> Result<Self> {
        join_widened("vstack", parts.into_members(), |shape| at_least(shape, 2), 0)
    }

    /// Joins the parts along their second axis. Vectors and scalars are joined end to end.
    pub fn hstack<Form>(parts: impl Operands<T, Form>) -> Result<Self> {
        join_widened("hstack", parts.into_members(), |shape| at_least(shape, 1), 1)
    }

    /// The parts joined along their third axis, as [`atleast_3d`](Self::atleast_3d) gives it.
    pub fn dstack<Form>(parts: impl Operands<T, Form>) -> Result<Self> {
        join_widened("dstack", parts.into_members(), |shape| at_least(shape, 3), 2)
    }

    /// The parts side by side. A vector is a column.
    pub fn column_stack<Form>(parts: impl Operands<T, Form>) -> Result<Self> {
        let as_columns = |shape: &[usize]| match *shape {
            [len] => Shape::from_slice(&[len, 1]),
            _ => at_least(shape, 2),
        };
        join_widened("column_stack", parts.into_members(), as_columns, 1)
    }

    /// A view for each index along `axis`, without that axis: the inverse of
    /// [`stack`](Self::stack).
    #[doc(alias = "unbind")]
    pub fn unstack(&self, axis: impl Int) -> Result<Vec<Self>> {
        self.during("unstack", || {
            let count = self.shape()[axis_of(axis, self.ndim())?];
            let mut parts = room_for(count)?;
            for index in 0..count {
                parts.push(self.slice_axis(axis, index)?);
            }
            Ok(parts)
        })
    }

    /// Read-only views of the arrays, in the shape that they all broadcast to.
    pub fn broadcast_arrays<const N: usize>(arrays: [&Self; N]) -> Result<[Self; N]> {
        named("broadcast_arrays", || {
            let shape = arrays
                .iter()
                .try_fold(Shape::new(), |shape, array| broadcast_shapes(&shape, array.shape()))?;
            let views = arrays.iter().map(|array| array.broadcast_to(&shape));
            let mut views = views.collect::<Result<Vec<_>>>()?.into_iter();
            Ok(arrays.map(|_| views.next().expect("each array has a view")))
        })
    }

    /// Applies `function` to each 1-D slice along `axis`. The axes of its results replace `axis`.
    /// The function is called on the host for one slice after another, so prefer any method that
    /// takes an axis. There must be at least one slice, since the results decide the shape.
    pub fn apply_along_axis<U: Element, R: Operand<U>>(
        &self,
        axis: impl Int,
        mut function: impl FnMut(&Self) -> Result<R>,
    ) -> Result<Array<U>> {
        self.during("apply_along_axis", || {
            let (before, lines) = (axis_of(axis, self.ndim())?, self.moveaxis(axis, -1)?);
            let (others, len) = (&lines.shape()[..self.ndim() - 1], self.shape()[before]);
            let lines = lines.reshape([others.iter().product(), len])?.unstack(0)?;
            ensure!(!lines.is_empty(), "there is no line to call the function on");
            let mut results = room_for(lines.len())?;
            for line in &lines {
                results.push(line.expr().beside(function(line)?).eval()?);
            }
            let stacked = Array::<U>::stack(&results, 0)?;
            let all = stacked.reshape([others, &stacked.shape()[1..]].concat())?;
            let order = (0..before).chain(others.len()..all.ndim()).chain(before..others.len());
            all.transpose(Vec::from_iter(order))?.to_contiguous()
        })
    }
}

impl<T: Element> Expr<T> {
    /// See [`Array::unstack`].
    ///
    /// # Errors
    /// If that method would fail, or if building the expression failed.
    pub fn unstack(&self, axis: impl Int) -> Result<Vec<Self>> {
        named("unstack", || {
            let count = self.shape()?[axis_of(axis, self.shape()?.len())?];
            let mut parts = room_for(count)?;
            parts.extend((0..count).map(|index| self.slice_axis(axis, index)));
            Ok(parts)
        })
    }
}

methods! {
    /// A vector of these elements and then those of `values`, both in row-major order. To append
    /// along an axis, use [`Array::concatenate`].
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn append(&self, values: impl Operand<T>) -> Result<Array<T>> {
        named("append", || Array::concatenate([self.ravel(), self.beside(values).ravel()], 0))
    }
}
