//! NumPy's advanced indexing: by arrays of integers, and by masks.

mod coordinates;
mod masks;
mod offsets;
mod pad;
mod picks;
mod scatter;
mod selection;
mod slots;

use cuda_safe::Result;

pub use self::coordinates::ravel_multi_index;
pub use self::masks::select;
pub use self::picks::{Pick, Picks};
#[cfg(feature = "device")]
pub(crate) use self::scatter::LIMBS;
pub use self::selection::{Bounds, Selection};
use crate::expr::{materialize, methods};
use crate::layout::axis_of;
use crate::{Array, Element, Expr, Int, Operand, Side};

methods! {
    /// The elements at `indices`, which count in row-major order. This reads the selection that
    /// [`Array::flat`] makes.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = Array::from_slice(&gpu, [3], &[10, 20, 30])?;
    /// assert_eq!(x.take(Array::from_slice(&gpu, [2], &[-1, 0])?).to_vec()?, [30, 10]);
    /// assert!(x.take(3).eval().is_err());
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    pub fn take(&self, indices: impl Operand<i64>) -> Expr<T> {
        Expr::attempt("take", || Ok(materialize(self)?.flat(indices).get()))
    }

    /// Repeats each slice along `axis` as many times as its entry in `counts` says. This waits for
    /// the GPU, to learn the result's length.
    ///
    /// # Errors
    /// If there is no such axis, if `counts` do not broadcast to its length or one is negative, or
    /// if memory runs out.
    #[doc(alias = "repeat_interleave")]
    pub fn repeat_each(&self, counts: impl Operand<i64>, axis: impl Int) -> Result<Array<T>> {
        let array = materialize(self)?;
        array.during("repeat_each", || {
            let size = array.shape()[axis_of(axis, array.ndim())?];
            // With counts up to this limit, their sum cannot wrap around.
            let most = i64::MAX / size.max(1) as i64;
            let complaint = move |count: &str| format!("the count {count} is not 0 to {most}");
            let counts = self.beside(counts).within(0, most, complaint);
            let ends = self.beside(counts).broadcast_to([size]).cumsum(0).eval()?;
            let len = if size == 0 { 0 } else { ends.slice_axis(0, -1)?.item()? as usize };
            let sources = ends.searchsorted(Expr::index(array.stream(), [len], 0), Side::Right);
            array.at_axis(sources, axis).trusted().get().eval()
        })
    }

    /// For each line along `axis`, the elements at that line's `indices`. This reads the selection
    /// that [`Array::along_axis`] makes.
    pub fn take_along_axis(&self, indices: impl Operand<i64>, axis: impl Int) -> Expr<T> {
        Expr::attempt("take_along_axis", || Ok(materialize(self)?.along_axis(indices, axis).get()))
    }
}

impl<T: Element> Array<T> {
    /// Stores `values` at `indices`, which count in row-major order. This sets the selection that
    /// [`flat`](Self::flat) makes.
    ///
    /// # Errors
    /// As for [`Selection::set`].
    pub fn put(&self, indices: impl Operand<i64>, values: impl Operand<T>) -> Result<()> {
        self.flat(indices).set(values)
    }

    /// In each line along `axis`, stores `values` at that line's `indices`. This sets the selection
    /// that [`along_axis`](Self::along_axis) makes.
    ///
    /// # Errors
    /// As for [`Selection::set`].
    pub fn put_along_axis(
        &self,
        indices: impl Operand<i64>,
        values: impl Operand<T>,
        axis: impl Int,
    ) -> Result<()> {
        self.along_axis(indices, axis).set(values)
    }

    /// Stores `values` on the main diagonal of the last two axes.
    ///
    /// # Errors
    /// If the array has fewer than two axes, or as for [`assign`](Self::assign).
    pub fn fill_diagonal(&self, values: impl Operand<T>) -> Result<()> {
        self.diagonal(0)?.assign(values)
    }

    /// The elements of this vector at `indices`, with 0 for an index that is not in `0..len`.
    pub(crate) fn look_up(&self, indices: impl Operand<i64>) -> Expr<T> {
        Expr::new(crate::graph::Term::call(
            "op::take",
            T::DTYPE,
            [Expr::of(indices).term, self.table()],
        ))
    }
}
