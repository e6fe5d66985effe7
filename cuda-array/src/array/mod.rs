//! The array type.

#![allow(unsafe_code)]

mod bits;
mod create;
mod differences;
mod join;
mod memory;
mod pad;
mod repeat;
mod side_by_side;
mod stacking;
mod transfer;
mod views;

use std::fmt;
use std::marker::PhantomData;

pub use create::Indexing;
use cuda_safe::{Result, Stream};
pub use pad::Pad;
pub(crate) use transfer::check_single;
pub(crate) use views::split_places;

use crate::error::ensure;
use crate::graph::{Claim, Term, View, check_same_context};
use crate::layout::Layout;
use crate::{DType, Element, Expr, Operand, assign_all, eval};

/// Elements of type `T` in GPU memory, seen through a shape and strides, with a stream to work on.
///
/// As in NumPy, a slice, a transpose or a reshape is another `Array` over the same memory, and
/// writing through one shows in the others. There is no `Clone`: [`view`](Self::view) shares and
/// [`copy`](Self::copy) copies. Work on any number of streams and threads is kept in order.
///
/// Operators and functions on `&array` build an [`Expr`]; [`assign`](Self::assign) stands for `=`,
/// and [`add_assign`](Self::add_assign) for `+=`. As a kernel argument, `&array` is a pointer to
/// read and `&mut array` one to write; it must then be [contiguous](Self::is_contiguous).
///
/// ```
/// # use cuda_array::Array;
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [2, 2], &[1, 2, 3, 4])?;
/// let (view, copy) = (x.t(), x.copy()?);
/// view.add_assign(10)?;
/// assert_eq!((x.to_vec()?, copy.to_vec()?), (vec![11, 12, 13, 14], vec![1, 2, 3, 4]));
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[doc(alias = "ndarray", alias = "GPUArray")]
pub struct Array<T> {
    view: View,
    stream: Stream,
    element: PhantomData<fn() -> T>,
}

impl<T: Element> Array<T> {
    /// `view` must have elements of type `T`.
    #[inline]
    pub(crate) fn new(stream: &Stream, view: View) -> Self {
        Self { view, stream: stream.clone(), element: PhantomData }
    }

    /// Another view of the same memory. `layout` must be derived from this array's layout.
    pub(crate) fn with(&self, layout: Layout) -> Self {
        Self::new(&self.stream, self.view.with(layout))
    }

    pub(crate) fn parts(&self) -> (&Stream, &View) {
        (&self.stream, &self.view)
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.view.shape()
    }

    /// How many elements apart neighbours are along each axis. NumPy counts these in bytes.
    pub fn strides(&self) -> &[isize] {
        &self.view.layout.strides
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    #[doc(alias = "size")]
    pub fn len(&self) -> usize {
        self.view.layout.len()
    }

    /// Whether the array has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// `T`, as a value.
    pub fn dtype(&self) -> DType {
        T::DTYPE
    }

    /// Whether the elements follow each other in memory, in row-major order.
    #[doc(alias = "c_contiguous", alias = "flags")]
    pub fn is_contiguous(&self) -> bool {
        self.view.layout.is_contiguous()
    }

    /// Whether the array can be assigned to. Broadcasts, sliding windows and views of them cannot.
    pub fn is_writable(&self) -> bool {
        self.view.writable
    }

    /// Whether the two may have elements in common, judging by their bounds alone.
    pub fn may_share_memory<U: Element>(&self, other: &Array<U>) -> bool {
        self.view.may_overlap(&other.view)
    }

    /// The stream that operations on this array run on.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Another handle to the same elements.
    pub fn view(&self) -> Self {
        Self::new(&self.stream, self.view.clone())
    }

    /// A view whose work goes to `stream`.
    ///
    /// # Errors
    /// If `stream` belongs to another context. Use [`to_stream`](Self::to_stream) to copy there.
    pub fn on(&self, stream: &Stream) -> Result<Self> {
        check_same_context(&self.stream, stream)?;
        Ok(Self::new(stream, self.view.clone()))
    }

    /// The array's current elements, as an expression.
    #[inline]
    pub fn expr(&self) -> Expr<T> {
        let node = Ok(eval::write::reader(&self.stream, &self.view));
        Expr::new(Term { node, stream: Some(self.stream.clone()) })
    }

    /// A new row-major array with the same elements.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn copy(&self) -> Result<Self> {
        self.to_stream(&self.stream)
    }

    /// A new row-major array with the same elements on `stream`, which may be on another GPU.
    ///
    /// # Errors
    /// If memory runs out.
    #[doc(alias = "to_device")]
    pub fn to_stream(&self, stream: &Stream) -> Result<Self> {
        let source = self.to_contiguous()?;
        if !self.is_contiguous() && stream.context() == self.stream.context() {
            return Ok(Self::new(stream, source.view));
        }
        // SAFETY: the copy writes every element.
        let copy = unsafe { Self::uninit(stream, self.shape()) }?;
        stream.copy(&source.view.span()?, &copy.view.span()?)?;
        Ok(copy)
    }

    /// A view if the array is already row-major, and otherwise a row-major copy.
    ///
    /// # Errors
    /// If memory runs out.
    #[doc(alias = "ascontiguousarray")]
    pub fn to_contiguous(&self) -> Result<Self> {
        if self.is_contiguous() { Ok(self.view()) } else { self.expr().eval() }
    }

    /// A view if the array is already column-major, and otherwise a column-major copy.
    ///
    /// # Errors
    /// If memory runs out.
    #[doc(alias = "asfortranarray")]
    pub fn to_column_major(&self) -> Result<Self> {
        Ok(self.t().to_contiguous()?.t())
    }

    /// Stores `value`, broadcast to this shape. As in NumPy, the value may have further leading
    /// axes of size 1, and may read these very elements in any order.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = Array::from_slice(&gpu, [3], &[1, 2, 3])?;
    /// x.assign(x.flip(0)?)?;
    /// assert_eq!(x.to_vec()?, [3, 2, 1]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the view is read-only, the value does not broadcast to it or is in another context, or as
    /// for [`Expr::eval`]. The array is then unchanged.
    #[doc(alias = "copyto", alias = "fill", alias = "__setitem__")]
    pub fn assign(&self, value: impl Operand<T>) -> Result<()> {
        assign_all(((self, value),))
    }

    /// Checks that a result of `shape`, which is computed on `stream`, can be stored here.
    pub(crate) fn check_takes(&self, stream: &Stream, shape: &[usize]) -> Result<()> {
        let own = self.shape();
        ensure!(own == shape, "the result has shape {shape:?}, but the target has {own:?}");
        check_same_context(stream, &self.stream).and(self.view.check_writable())
    }

    /// Makes every live expression that reads this memory take its own copy. Expressions that are
    /// built while the returned claim lives do so too.
    pub(crate) fn announce_write(&self) -> Result<Claim> {
        eval::write::announce(&self.stream, &self.view)
    }
}

impl<T> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let View { layout, dtype, .. } = &self.view;
        write!(
            f,
            "Array({dtype}, {:?}, strides {:?}, on {})",
            &layout.shape[..],
            &layout.strides[..],
            self.stream.device()
        )
    }
}
