//! Arrays of indices.

use std::ops::RangeInclusive;

use cuda_safe::{Result, Stream};

use super::Bounds;
use crate::error::{ensure, invalid};
use crate::layout::{Layout, checked_len};
use crate::{Array, Expr, Operand, Side};

impl Expr<i64> {
    /// Converts row-major indices into `shape` to indices along each axis. An index outside the
    /// shape is an error when the results are evaluated. That check makes evaluation wait for the
    /// GPU.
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

    /// Each element's index along each axis of `shape`, stacked along a new first axis.
    /// [`Expr::index`] gives the same indices without using memory.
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

    /// The rows and the columns of a matrix's elements on and above the diagonal that is `k` above
    /// the main one.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn triu_indices(stream: &Stream, shape: [usize; 2], k: i64) -> Result<[Self; 2]> {
        Self::band(stream, shape, k.into()..=i64::MAX.into())
            .map_err(|error| error.during("triu_indices"))
    }

    /// As [`triu_indices`](Self::triu_indices), on and below that diagonal.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn tril_indices(stream: &Stream, shape: [usize; 2], k: i64) -> Result<[Self; 2]> {
        Self::band(stream, shape, i64::MIN.into()..=k.into())
            .map_err(|error| error.during("tril_indices"))
    }

    /// The rows and the columns of the elements on `diagonals`. Time and memory grow only with the
    /// number of those elements, not with the size of the matrix.
    fn band(
        stream: &Stream,
        shape: [usize; 2],
        diagonals: RangeInclusive<i128>,
    ) -> Result<[Self; 2]> {
        ensure!(
            shape.iter().all(|&size| i64::try_from(size).is_ok()),
            "shape {shape:?} is too large"
        );
        let ([rows, columns], (low, high)) =
            (shape.map(|size| size as i128), diagonals.into_inner());
        let (low, high) = (low.max(1 - rows), high.min(columns - 1));
        if rows == 0 || columns == 0 || low > high {
            return Ok([Self::zeros(stream, [0])?, Self::zeros(stream, [0])?]);
        }
        // `from(k)` counts the elements on and above diagonal `k`: a full triangle, minus its parts
        // that lie outside the matrix.
        let triangle = |side: i128| (side.max(0) as u128) * (side.max(0) as u128 + 1) / 2;
        let from = |k: i128| triangle(columns - k) - triangle(-k) - triangle(columns - k - rows);
        let count = usize::try_from(from(low) - from(high + 1))
            .map_err(|_| invalid!("the number of indices into shape {shape:?} overflows"))?;
        let places = Expr::index(stream, [count], 0);
        places.shape()?;

        // Each of these rows has at least one element.
        let (first_row, end_row) = ((-high).max(0), rows.min(columns - low));
        let row = Expr::index(stream, [(end_row - first_row) as usize], 0) + first_row as i64;
        let first_column = (&row + low as i64).maximum(0);
        let end_column = row.minimum((columns - 1 - high).min(rows) as i64) + high as i64 + 1;
        let ends = (&end_column - first_column).cumsum(0).eval()?;
        let nth_row = ends.searchsorted(&places, Side::Right).eval()?;
        let to_column = (end_column - &ends).eval()?;
        let columns = (to_column.look_up(nth_row.expr()) + places).eval()?;
        nth_row.assign(&nth_row + first_row as i64)?;
        Ok([nth_row, columns])
    }
}

/// The row-major indices into `shape` of the points with these `indices` along each axis. With
/// [`Bounds::Check`] a negative one is an error, as in NumPy.
#[track_caller]
pub fn ravel_multi_index(
    indices: impl IntoIterator<Item = impl Operand<i64>>,
    shape: impl AsRef<[usize]>,
    bounds: Bounds,
) -> Expr<i64> {
    let _site = crate::error::Site::enter();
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
