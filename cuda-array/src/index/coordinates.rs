//! Arrays of indices.

use cuda_safe::{Result, Stream};

use super::Bounds;
use crate::error::{ensure, invalid};
use crate::expr::Term;
use crate::layout::{Layout, checked_len};
use crate::{Array, Expr, Operand};

impl Expr<i64> {
    /// Of row-major indices into `shape`, the indices along each axis. One that is not in `0..len` is
    /// an error when they are evaluated, and looking for it makes evaluation wait for the GPU.
    pub fn unravel_index(self, shape: impl AsRef<[usize]>) -> Vec<Self> {
        let shape = shape.as_ref();
        let checked =
            Self::attempt("unravel_index", || Ok(self.between(0, checked_len(shape)? as i64)));
        checked.unravel(shape)
    }

    pub(super) fn unravel(mut self, shape: &[usize]) -> Vec<Self> {
        let mut all = Vec::new();
        for (axis, &size) in shape.iter().enumerate().rev() {
            all.insert(0, if axis > 0 { &self % size as i64 } else { self.clone() });
            self = self / size as i64;
        }
        all
    }
}

impl Array<i64> {
    /// See [`Expr::unravel_index`].
    pub fn unravel_index(&self, shape: impl AsRef<[usize]>) -> Vec<Expr<i64>> {
        self.expr().unravel_index(shape)
    }

    /// Each point's index along each axis of `shape`, in an array with one more axis before those.
    /// [`Expr::index`] gives them without memory.
    ///
    /// # Errors
    /// If the size overflows, or memory runs out.
    pub fn indices(stream: &Stream, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        let all = Self::zeros(stream, [&[shape.len()], shape].concat())?;
        (0..shape.len()).try_for_each(|axis| {
            all.slice_axis(0, axis)?.assign(Expr::index(stream, shape, axis))
        })?;
        Ok(all)
    }

    /// The rows and the columns of a matrix's elements on and above the diagonal that is `k` above the
    /// main one.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn triu_indices(stream: &Stream, shape: [usize; 2], k: i64) -> Result<[Self; 2]> {
        Self::triangle(Expr::new(Term::indices(stream, &shape, &[-1, 1])).greater_equal(k))
    }

    /// As [`triu_indices`](Self::triu_indices), on and below that diagonal.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn tril_indices(stream: &Stream, shape: [usize; 2], k: i64) -> Result<[Self; 2]> {
        Self::triangle(Expr::new(Term::indices(stream, &shape, &[-1, 1])).less_equal(k))
    }

    fn triangle(mask: Expr<bool>) -> Result<[Self; 2]> {
        mask.nonzero()?.try_into().map_err(|_| invalid!("a matrix has two axes"))
    }
}

/// The row-major indices into `shape` of the points with these `indices` along each axis. With
/// [`Bounds::Check`] a negative one is an error, as in NumPy.
pub fn ravel_multi_index(
    indices: impl IntoIterator<Item = impl Operand<i64>>,
    shape: impl AsRef<[usize]>,
    bounds: Bounds,
) -> Expr<i64> {
    let (indices, shape): (Vec<_>, _) =
        (indices.into_iter().map(Expr::of).collect(), shape.as_ref());
    Expr::attempt("ravel_multi_index", || {
        ensure!(
            indices.len() == shape.len(),
            "{} arrays of indices do not fit shape {shape:?}",
            indices.len()
        );
        checked_len(shape)?;
        let layout = Layout::contiguous(shape);
        Ok(indices.into_iter().zip(layout.axes()).fold(
            Expr::of(0),
            |sum, (own, (size, stride))| {
                let own = match bounds {
                    Bounds::Check => own.between(0, size as i64),
                    _ => bounds.apply(own, size),
                };
                sum + own * stride as i64
            },
        ))
    })
}
