//! New arrays.

#![allow(unsafe_code)]

use cuda_safe::{Result, Stream};

use crate::error::{ensure, invalid};
use crate::expr::MATH;
use crate::graph::{Term, View};
use crate::layout::checked_len;
use crate::{Array, DType, Element, Expr, Float, Real, where_};

/// The order of the axes that [`Array::meshgrid`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Indexing {
    /// The first two axes are swapped, so that `x` runs along rows: NumPy's default, `"xy"`.
    Cartesian,
    /// The axes are in the order of the vectors: NumPy's `"ij"`.
    Matrix,
}

/// New arrays are row-major. These functions fail if the size overflows or memory runs out.
impl<T: Element> Array<T> {
    /// An array whose elements are whatever the memory held.
    ///
    /// # Safety
    /// Each element must be written before it is read.
    #[doc(alias = "empty")]
    pub unsafe fn uninit(stream: &Stream, shape: impl AsRef<[usize]>) -> Result<Self> {
        // SAFETY: the caller promises to write each element before it is read.
        Ok(Self::new(stream, unsafe { View::uninit(stream, T::DTYPE, shape.as_ref()) }?))
    }

    /// [`uninit`](Self::uninit) of this shape, on this stream.
    ///
    /// # Safety
    /// Each element must be written before it is read.
    #[doc(alias = "empty_like")]
    pub unsafe fn uninit_like(&self) -> Result<Self> {
        // SAFETY: the caller promises to write each element before it is read.
        unsafe { Self::uninit(&self.stream, self.shape()) }
    }

    /// An array with `value` everywhere.
    pub fn full(stream: &Stream, shape: impl AsRef<[usize]>, value: T) -> Result<Self> {
        // SAFETY: the fill writes every element.
        let array = unsafe { Self::uninit(stream, shape) }?;
        stream.fill::<T::Stored>(&array.span()?, bytemuck::cast(value))?;
        Ok(array)
    }

    /// An array of zeros.
    pub fn zeros(stream: &Stream, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::full(stream, shape, T::nearest(0.0))
    }

    /// An array of ones.
    pub fn ones(stream: &Stream, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::full(stream, shape, T::nearest(1.0))
    }

    /// An array of this shape, on this stream, with `value` everywhere.
    pub fn full_like(&self, value: T) -> Result<Self> {
        Self::full(&self.stream, self.shape(), value)
    }

    /// An array of this shape, on this stream, of zeros.
    pub fn zeros_like(&self) -> Result<Self> {
        Self::zeros(&self.stream, self.shape())
    }

    /// An array of this shape, on this stream, of ones.
    pub fn ones_like(&self) -> Result<Self> {
        Self::ones(&self.stream, self.shape())
    }

    /// A matrix with ones on the diagonal that is `k` above the main one.
    #[doc(alias = "identity")]
    pub fn eye(stream: &Stream, shape: [usize; 2], k: i64) -> Result<Self> {
        Expr::<i64>::new(Term::indices(stream, &shape, &[-1, 1])).equal(k).cast().eval()
    }

    /// Given a vector, builds the square matrix that has the vector as the diagonal `k` above the
    /// main one. Given a matrix, copies that diagonal.
    pub fn diag(&self, k: i64) -> Result<Self> {
        match *self.shape() {
            [len] => {
                let side = len.saturating_add(k.unsigned_abs() as usize);
                let matrix = Self::zeros(&self.stream, [side, side])?;
                matrix.diagonal(k)?.assign(self).map(|()| matrix)
            }
            [_, _] => self.diagonal(k)?.copy(),
            _ => Err(invalid!("diag: shape {:?} is neither a vector nor a matrix", self.shape())),
        }
    }

    /// `start`, `start + step` and so on, up to but excluding `stop`. For floats, element `i` is
    /// `start + i * step`, rounded once, and the length is `ceil((stop - start) / step)`; as in
    /// NumPy, rounding may let the last element reach `stop`. Also fails if the step is 0 or the
    /// length is not finite.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// assert_eq!(Array::arange(&gpu, 10, 0, -4)?.to_vec()?, [10, 6, 2]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    pub fn arange(stream: &Stream, start: T, stop: T, step: T) -> Result<Self>
    where
        T: Real,
    {
        let refused = || {
            invalid!("arange: there is no counting from {start:?} to {stop:?} in steps of {step:?}")
        };
        let index = |len: usize| Expr::index(stream, [len], 0);
        if let [Some(from), Some(to), Some(by)] = [start, stop, step].map(exact_integer) {
            let len = (to - from + by - by.signum()).checked_div(by).ok_or_else(refused)?.max(0);
            return (index(len.try_into().map_err(|_| refused())?).cast::<T>() * step + start)
                .eval();
        }
        let [from, to, by] = [start, stop, step].map(T::approximate);
        let steps = steps_between::<T>(from, to, by);
        let len = Some(steps.ceil()).filter(|len| len.is_finite()).ok_or_else(refused)?;
        // `steps` may have underflowed to 0 although `start` is in the range.
        let has_start = to != from && steps.is_sign_positive();
        let index = index((len as usize).max(has_start.into()));
        where_(index.clone().equal(0), from, index.cast::<f64>().mul_add(by, from)).cast().eval()
    }

    /// `len` numbers, evenly spaced from `start` to `stop`, both included.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// assert_eq!(Array::<f32>::linspace(&gpu, 0.0, 1.0, 3)?.to_vec()?, [0.0, 0.5, 1.0]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    pub fn linspace(stream: &Stream, start: f64, stop: f64, len: usize) -> Result<Self>
    where
        T: Float,
    {
        evenly_spaced(stream, start, stop, len, len.saturating_sub(1)).cast().eval()
    }

    /// `len` numbers, evenly spaced from `start` up to `stop`, which is left out: NumPy's
    /// `endpoint=False`.
    #[doc(alias = "endpoint")]
    pub fn linspace_open(stream: &Stream, start: f64, stop: f64, len: usize) -> Result<Self>
    where
        T: Float,
    {
        evenly_spaced(stream, start, stop, len, len).cast().eval()
    }

    /// `base` to each power in [`linspace`](Self::linspace).
    pub fn logspace(stream: &Stream, start: f64, stop: f64, len: usize, base: f64) -> Result<Self>
    where
        T: Float,
    {
        let powers = evenly_spaced(stream, start, stop, len, len.saturating_sub(1));
        Array::full(stream, [], base)?.power(powers).cast().eval()
    }

    /// For each vector, its coordinate at every point of the grid that the vectors span. The
    /// results are read-only views that take no memory. Fails if an argument is not a vector.
    pub fn meshgrid<const N: usize>(vectors: [&Self; N], indexing: Indexing) -> Result<[Self; N]> {
        let mut axes: [usize; N] = std::array::from_fn(|axis| axis);
        if indexing == Indexing::Cartesian && N > 1 {
            axes.swap(0, 1);
        }
        for vector in vectors {
            ensure!(vector.ndim() == 1, "meshgrid: shape {:?} is not a vector", vector.shape());
        }
        let shape = axes.map(|axis| vectors[axis].len());
        checked_len(&shape)?;
        Ok(std::array::from_fn(|own| {
            let stride =
                |axis: usize| if axes[axis] == own { vectors[own].strides()[0] } else { 0 };
            let layout =
                vectors[own].view.layout.with_axes((0..N).map(|axis| (shape[axis], stride(axis))));
            vectors[own].with(layout).read_only()
        }))
    }
}

/// `(to - from) / by`, computed in `T` as NumPy does, unless that overflows or loses whole steps.
/// In `f64`, 1 would be a little over 100 steps of `0.01f32`, so the range would include its end.
fn steps_between<T: Element>(from: f64, to: f64, by: f64) -> f64 {
    let rounded = |value: f64| T::nearest(value).approximate();
    let narrow = rounded(rounded(to - from) / by);
    let wide = if (to - from).is_finite() { (to - from) / by } else { to / by - from / by };
    if (narrow - wide).abs() < 0.25 { narrow } else { wide }
}

/// The first `len` numbers of the even sequence that goes from `start` to `stop` in `steps` steps.
fn evenly_spaced(stream: &Stream, start: f64, stop: f64, len: usize, steps: usize) -> Expr<f64> {
    let (index, last) = (Expr::index(stream, [len], 0).cast::<f64>(), steps.max(1) as f64);
    let step = (stop - start) / last;
    // Use NumPy's formula unless the step has overflowed or underflowed.
    let inner = if step.is_normal() || start == stop || !(start.is_finite() && stop.is_finite()) {
        &index * if start == stop { 0.0 } else { step } + start
    } else {
        let [x0, x1, y0, y1] = [0.0, last, start, stop].map(|value| Expr::of(value).term);
        Expr::new(Term::call(
            MATH.callee("math::on_line"),
            DType::F64,
            [index.clone().term, x0, x1, y0, y1],
        ))
    };
    where_(index.clone().equal(0.0), start, where_(index.equal(last), stop, inner))
}

/// `None` if `T` is not an integer.
fn exact_integer<T: Element>(value: T) -> Option<i128> {
    match T::DTYPE {
        DType::I64 => Some(bytemuck::cast::<T, i64>(value).into()),
        DType::U64 => Some(bytemuck::cast::<T, u64>(value).into()),
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 => None,
        _ => Some(value.approximate() as i128),
    }
}
