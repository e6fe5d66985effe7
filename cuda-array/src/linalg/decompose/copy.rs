//! The copy that brings large matrices to cuSOLVER and back. It also converts and scales them, and
//! measures the exponents of their rows and columns. So one kernel and one wait give the host all
//! that it needs to choose a method.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::kernels::COPY;
use super::stack::{Packed, Scalar, is_single, sizes_of};
use super::teams::Failure;
use crate::kernel::Instance;
use crate::linalg::matrices::Matrices;
use crate::linalg::scaling::moderate_exponent;
use crate::{Array, Element};

/// Stand-ins for the exponent of 0, and for that of NaN and the infinities, as in the kernel.
const OF_ZERO: i32 = -1 << 20;
const OF_NON_FINITE: i32 = 1 << 20;
/// Rows or columns whose exponents differ by more than this cost single precision half its digits.
const MAX_SINGLE_SPREAD: i32 = 12;

/// The part of a matrix that is used. The rest is taken as zeros. As `Part` in copy.cu.
#[derive(Clone, Copy, Default)]
pub(super) enum Part {
    #[default]
    Whole,
    Lower,
    LowerRealDiagonal,
    Upper,
    UpperUnitDiagonal,
}

/// Which lines to measure. The host gets a number for each line, so a tall matrix's rows are left
/// out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lines {
    Columns,
    RowsToo,
}

/// How to copy a stack that is not empty.
#[derive(Clone, Default)]
pub(super) struct Copying {
    pub(super) part: Part,
    /// For each row of each matrix, the exponent of the power of two to multiply it by. Empty means
    /// no scaling.
    pub(super) rows: Vec<i32>,
    pub(super) columns: Vec<i32>,
}

pub(super) fn copy_kernel<T: Element, U: Element>() -> Instance {
    COPY.instance("copy_matrices", &[&T::DTYPE.cpp(), &U::DTYPE.cpp()])
}

impl Copying {
    pub(super) fn of(part: Part) -> Self {
        Self { part, ..Self::default() }
    }

    pub(super) fn copy<T: Element, U: Element>(
        &self,
        from: &Array<T>,
        to: &Array<U>,
    ) -> Result<()> {
        self.launch(from, Some(to), [None; 2])
    }

    /// The copy as a new, row-major stack.
    pub(super) fn to_new<T: Element, U: Element>(&self, from: &Array<T>) -> Result<Array<U>> {
        // SAFETY: the copy writes every element.
        let to = unsafe { Array::uninit(from.stream(), from.shape()) }?;
        self.copy(from, &to).map(|()| to)
    }

    /// The copy as a new stack for cuSOLVER, and its sizes.
    pub(super) fn pack<T: Element, U: Scalar>(
        &self,
        from: &Array<T>,
        lines: Lines,
    ) -> Result<(Packed<U>, Sizes)> {
        let [count, m, n] = sizes_of(from);
        // SAFETY: the copy writes every element.
        let to = Packed::from_transposes(&unsafe { Array::uninit(from.stream(), [count, n, m]) }?)?;
        let sizes = self.measure(from, Some(&to.array), lines)?;
        Ok((to, sizes))
    }

    /// Copies `from` to `to`, if given, and returns the sizes of the copied values. This waits for
    /// the GPU.
    pub(super) fn measure<T: Element, U: Element>(
        &self,
        from: &Array<T>,
        to: Option<&Array<U>>,
        lines: Lines,
    ) -> Result<Sizes> {
        let [count, m, n] = sizes_of(from);
        let measured_rows = if lines == Lines::RowsToo { m } else { 0 };
        let both = Array::<i32>::zeros(
            to.map_or(from.stream(), Array::stream),
            [count * (measured_rows + n)],
        )?;
        let (middle, lists) =
            (count * measured_rows, |x: Array<i32>, len| x.reshape([count, 1, len]));
        let rows = lists(both.slice_axis(0, ..middle)?, measured_rows)?;
        let columns = lists(both.slice_axis(0, middle..)?, n)?;
        self.launch(from, to, [(measured_rows > 0).then_some(&rows), Some(&columns)])?;
        let mut rows = Vec::from_iter(both.to_vec()?.into_iter().map(|size| size + OF_ZERO));
        let columns = rows.split_off(middle);
        Ok(Sizes { shape: [count, m, n], rows, columns })
    }

    fn launch<T: Element, U: Element>(
        &self,
        from: &Array<T>,
        to: Option<&Array<U>>,
        [row_sizes, column_sizes]: [Option<&Array<i32>>; 2],
    ) -> Result<()> {
        let (gpu, [count, m, n]) = (to.map_or(from.stream(), Array::stream), sizes_of(from));
        assert!(to.is_none_or(|to| to.shape() == from.shape()), "a copy keeps the shape");
        let upload = |shifts: &[i32], len| {
            let is_needed = shifts.iter().any(|&shift| shift != 0);
            is_needed.then(|| Array::from_slice(gpu, [count, 1, len], shifts)).transpose()
        };
        let (rows, columns) = (upload(&self.rows, m)?, upload(&self.columns, n)?);
        let arguments = (
            [count, m, n, self.part as usize],
            Matrices::read(from),
            Matrices::write_if(to)?,
            Matrices::read_if(rows.as_ref()),
            Matrices::read_if(columns.as_ref()),
            Matrices::write_if(row_sizes)?,
            Matrices::write_if(column_sizes)?,
        );
        let launch = Launch::new((count * m.div_ceil(32) * n.div_ceil(32)).min(1 << 30), 256);
        // SAFETY: the two stacks have one shape, and each list has an element for each of its
        // lines.
        unsafe { gpu.launch(&*copy_kernel::<T, U>().load(gpu)?, launch, arguments) }
    }
}

/// The binary exponent of the largest element in each line of each matrix.
pub(super) struct Sizes {
    shape: [usize; 3],
    /// Empty unless they were asked for.
    pub(super) rows: Vec<i32>,
    pub(super) columns: Vec<i32>,
}

impl Sizes {
    /// An `Err` with this `failure` for the first matrix that is not finite.
    pub(super) fn finite(self, failure: Failure) -> Result<Self> {
        let [count, _, n] = self.shape;
        match self.columns.iter().position(|&size| is_non_finite(size)) {
            Some(column) => Err(failure.of(column / n, count)),
            None => Ok(self),
        }
    }

    /// The exponent of the largest element of each matrix.
    pub(super) fn largest(&self) -> Vec<i32> {
        self.columns
            .chunks(self.shape[2])
            .map(|sizes| *sizes.iter().max().unwrap_or(&OF_ZERO))
            .collect()
    }

    /// Whether `T` has single precision and a matrix is graded: its rank depends on rows or columns
    /// so much smaller than its largest that only double precision preserves them.
    pub(super) fn are_graded<T: Scalar>(&self, by_columns_too: bool) -> bool {
        let [_, m, n] = self.shape;
        let is_graded = |sizes: &[i32]| {
            let least = sizes.iter().max().unwrap_or(&0) - MAX_SINGLE_SPREAD;
            sizes.iter().filter(|&&size| size >= least).count() < m.min(n)
                && sizes.iter().any(|&size| size < least && !is_zero(size))
        };
        is_single::<T>()
            && (self.rows.chunks(m).any(is_graded)
                || (by_columns_too && self.columns.chunks(n).any(is_graded)))
    }

    /// The largest difference between the exponents of two non-zero rows, or two non-zero columns,
    /// of any matrix.
    pub(super) fn spread(&self) -> i32 {
        let [_, m, n] = self.shape;
        let spread = |sizes: &[i32]| {
            let sizes = sizes.iter().filter(|&&size| !is_zero(size));
            Some(sizes.clone().max()? - sizes.min()?)
        };
        self.rows.chunks(m).chain(self.columns.chunks(n)).filter_map(spread).max().unwrap_or(0)
    }

    /// The sizes of the whole Hermitian matrices, given those of their lower triangles.
    pub(super) fn mirrored(self) -> Self {
        let lines = Vec::from_iter(self.rows.iter().zip(&self.columns).map(|(a, b)| *a.max(b)));
        Self { rows: lines.clone(), columns: lines, ..self }
    }
}

/// The binary exponent of each element of each matrix's diagonal.
pub(super) fn diagonal_sizes<T: Element>(a: &Array<T>) -> Result<Vec<i32>> {
    Ok(Copying::default()
        .measure::<T, T>(&a.diagonal(0)?.expand_dims(1)?, None, Lines::Columns)?
        .columns)
}

pub(super) fn is_non_finite(size: i32) -> bool {
    size == OF_NON_FINITE
}

pub(super) fn is_zero(size: i32) -> bool {
    size < OF_ZERO / 2
}

/// What to add to each of `sizes` to bring it between `low` and `high`. The size of 0 is left
/// alone.
pub(super) fn shifts_into(sizes: &[i32], [low, high]: [i32; 2]) -> Vec<i32> {
    sizes.iter().map(|&size| if is_zero(size) { 0 } else { size.clamp(low, high) - size }).collect()
}

/// What to add to each of `sizes` to make it moderate for `T`.
pub(super) fn moderating<T: Scalar>(sizes: &[i32]) -> Vec<i32> {
    shifts_into(sizes, [-moderate_exponent::<T>(), moderate_exponent::<T>()])
}

pub(super) fn are_moderate<T: Scalar>(sizes: &[i32]) -> bool {
    sizes.iter().all(|&size| is_zero(size) || size.abs() <= moderate_exponent::<T>())
}

pub(super) fn negated(shifts: &[i32]) -> Vec<i32> {
    shifts.iter().map(|shift| -shift).collect()
}

pub(super) fn repeated(shifts: &[i32], times: usize) -> Vec<i32> {
    shifts.iter().flat_map(|&shift| std::iter::repeat_n(shift, times)).collect()
}

/// `to` is a copy of a `part` of `a`, with these `sizes`. Each matrix whose squares could overflow
/// or underflow is copied again, scaled so that its largest element is near 1. Returns the exponent
/// that each matrix is scaled by.
pub(super) fn rescale<T: Scalar, W: Scalar>(
    a: &Array<T>,
    to: &Array<W>,
    part: Part,
    sizes: &Sizes,
) -> Result<Vec<i32>> {
    let limit = moderate_exponent::<W>() / 2;
    let shift = |size: i32| if is_zero(size) || size.abs() <= limit { 0 } else { -size };
    let shifts = Vec::from_iter(sizes.largest().into_iter().map(shift));
    if shifts.iter().any(|&shift| shift != 0) {
        Copying { part, rows: Vec::new(), columns: repeated(&shifts, sizes.shape[2]) }
            .copy(a, to)?;
    }
    Ok(shifts)
}

/// Undoes the `shifts` of [`rescale`] on values computed from the scaled matrices, and casts them
/// to `U`.
pub(super) fn unscaled<T: Element, U: Element>(
    values: &Array<T>,
    shifts: &[i32],
) -> Result<Array<U>> {
    if T::DTYPE == U::DTYPE && shifts.iter().all(|&shift| shift == 0) {
        return values.view_as();
    }
    let columns = repeated(&negated(shifts), sizes_of(values)[2]);
    Copying { columns, ..Copying::default() }.to_new(values)
}
