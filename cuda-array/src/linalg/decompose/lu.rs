//! cuSOLVER's LU factors of large matrices, and how far they can be trusted. The rules are those of
//! lu.cuh, whose kernels take over wherever a function here returns `None`.

use cuda_safe::blas::{self, Matrix};
use cuda_safe::{Result, solver};

use super::copy::{
    Copying, Lines, Part, are_moderate, diagonal_sizes, is_non_finite, is_zero, repeated, rescale,
    shifts_into,
};
use super::singular::are_singular;
use super::stack::{Packed, Scalar, is_single, sizes_of};
use super::teams::Failure;
use crate::Array;
use crate::expr::materialize;
use crate::linalg::scaling::moderate_exponent;

/// A right-hand side is scaled down to each of these exponents in turn, until its solution no
/// longer overflows.
const HIGHEST_EXPONENTS: [i32; 3] = [1024, 960, 0];

/// With rows or columns whose exponents are further apart, the elimination could underflow.
const MAX_SPREAD: i32 = 300;

/// What a square matrix holds. As `Given` in lu.cuh.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Given {
    Matrix,
    Factors,
    Upper,
    UnitUpper,
}

/// The factors of a stack that is not empty.
pub(super) struct Lu<W: Scalar> {
    pub(super) factors: Packed<W>,
    /// The pivot rows, counted from 1. A triangular matrix has none.
    pub(super) pivots: Option<Array<i64>>,
    /// The exponent of the power of two that each matrix was multiplied by.
    pub(super) shifts: Vec<i32>,
    pub(super) is_singular: Vec<bool>,
}

/// The exponent of each pivot, and of the largest element of its column of `U`.
struct Pivots {
    own: Vec<i32>,
    columns: Vec<i32>,
    side: usize,
}

impl Pivots {
    fn of<W: Scalar>(factors: &Array<W>) -> Result<Self> {
        let columns =
            Copying::of(Part::Upper).measure::<W, W>(factors, None, Lines::Columns)?.columns;
        Ok(Self { own: diagonal_sizes(factors)?, columns, side: sizes_of(factors)[1] })
    }

    /// Whether cuSOLVER can work with these pivots. It multiplies by a pivot's reciprocal, and
    /// squares a complex pivot.
    fn are_ordinary<W: Scalar>(&self) -> bool {
        let limit =
            if is_single::<W>() { 124 } else { 1020 } / if W::DTYPE.is_complex() { 2 } else { 1 };
        self.own.iter().all(|&size| is_zero(size) || size.abs() <= limit)
    }

    fn are_moderate<W: Scalar>(&self) -> bool {
        self.own.iter().chain(&self.columns).all(|size| size.abs() <= moderate_exponent::<W>())
    }

    /// Whether each pivot is so far above the rounding errors of its column that it cannot be mere
    /// rounding error.
    fn are_clear<W: Scalar>(&self) -> bool {
        let noise =
            (4096.0 * self.side as f64 * W::DTYPE.epsilon()).min(1.0 / 512.0).log2().round() as i32;
        self.own
            .iter()
            .zip(&self.columns)
            .all(|(&own, column)| !is_zero(own) && own >= column + noise)
    }

    /// Whether no pivot is negligible beside the largest element of its matrix's `U`.
    fn are_level<W: Scalar>(&self) -> bool {
        let spread = W::DTYPE.epsilon().sqrt().log2() as i32;
        let mut matrices = self.own.chunks(self.side).zip(self.columns.chunks(self.side));
        matrices.all(|(own, columns)| {
            own.iter().min().copied() >= columns.iter().max().map(|most| most + spread)
        })
    }

    fn have_zero(&self) -> Vec<bool> {
        self.own.chunks(self.side).map(|own| own.iter().any(|&size| is_zero(size))).collect()
    }
}

impl<W: Scalar> Lu<W> {
    fn factorise(factors: Packed<W>) -> Result<(Self, Pivots)> {
        let (gpu, [count, n, _]) = (factors.array.stream(), sizes_of(&factors.array));
        let pivots = Array::zeros(gpu, [count, 1, n])?;
        solver::getrf(gpu, factors.matrices()?, &pivots.span()?)?;
        let sizes = Pivots::of(&factors.array)?;
        Ok((
            Self {
                factors,
                pivots: Some(pivots),
                shifts: vec![0; count],
                is_singular: sizes.have_zero(),
            },
            sizes,
        ))
    }

    fn pack(a: &Array<W>, part: Part) -> Result<Packed<W>> {
        let (packed, sizes) = Copying::of(part).pack(a, Lines::Columns)?;
        sizes.finite(Failure::BadMatrix).map(|_| packed)
    }

    /// The factors of the unscaled matrices, if cuSOLVER can compute them.
    pub(super) fn plain(a: &Array<W>) -> Result<Option<Self>> {
        let (lu, pivots) = Self::factorise(Self::pack(a, Part::Whole)?)?;
        Ok(pivots.are_ordinary::<W>().then_some(lu))
    }

    /// Like `plain`, but only if the pivots leave no doubt that the factors are accurate.
    pub(super) fn reliable(a: &Array<W>) -> Result<Option<Self>> {
        let (lu, pivots) = Self::factorise(Self::pack(a, Part::Whole)?)?;
        Ok((pivots.are_moderate::<W>() && pivots.are_clear::<W>() && pivots.are_level::<W>())
            .then_some(lu))
    }

    /// Wraps given factors, with their `pivots` counted from 0, or an upper triangle. `None` unless
    /// they are of moderate size.
    pub(super) fn given(
        a: &Array<W>,
        given: Given,
        pivots: Option<&Array<i64>>,
    ) -> Result<Option<Self>> {
        let (gpu, [count, n, _]) = (a.stream(), sizes_of(a));
        let from_one = |pivots: &Array<i64>| {
            let host = pivots.to_vec()?;
            let is_bad =
                |(place, &row): (usize, &i64)| !((place % n) as i64..n as i64).contains(&row);
            if let Some(place) = host.iter().enumerate().position(is_bad) {
                return Err(Failure::BadPivot.of(place / n, count));
            }
            Array::from_slice(gpu, [count, 1, n], &Vec::from_iter(host.iter().map(|row| row + 1)))
        };
        let pivots = pivots.map(from_one).transpose()?;
        let factors = Self::pack(
            a,
            match given {
                Given::Upper => Part::Upper,
                Given::UnitUpper => Part::UpperUnitDiagonal,
                Given::Matrix | Given::Factors => Part::Whole,
            },
        )?;
        let is_moderate = Pivots::of(&factors.array)?.are_moderate::<W>();
        Ok(is_moderate.then(|| Self {
            factors,
            pivots,
            shifts: vec![0; count],
            is_singular: Vec::new(),
        }))
    }

    /// Solves for the stack `b`. In single precision, the result is `None` if `b` is not of
    /// moderate size or the solution overflows.
    pub(super) fn solve<T: Scalar>(&self, b: &Array<T>) -> Result<Option<Array<T>>> {
        let mut copying = Copying::default();
        let (x, sizes) = copying.pack::<T, W>(b, Lines::Columns)?;
        let sizes = sizes.finite(Failure::BadSides)?.columns;
        if let Some(index) = self.is_singular.iter().position(|&is| is) {
            return Err(Failure::Singular.of(index, self.is_singular.len()));
        }
        let substitute = || -> Result<Vec<bool>> {
            self.substitute(&x)?;
            let found = Copying::default().measure::<W, W>(&x.array, None, Lines::Columns)?;
            Ok(found.columns.into_iter().map(is_non_finite).collect())
        };
        // Even moderate numbers can overflow on the way to a solution that fits.
        if !are_moderate::<W>(&sizes) || substitute()?.contains(&true) {
            if is_single::<W>() {
                return Ok(None);
            }
            let mut has_overflowed = vec![true; sizes.len()];
            copying.columns = vec![0; sizes.len()];
            for highest in HIGHEST_EXPONENTS {
                let shifts = shifts_into(&sizes, [0, highest]);
                for column in (0..sizes.len()).filter(|&column| has_overflowed[column]) {
                    copying.columns[column] = shifts[column];
                }
                copying.copy(b, &x.array)?;
                has_overflowed = substitute()?;
                if !has_overflowed.contains(&true) {
                    break;
                }
            }
        }
        let of_matrices = repeated(&self.shifts, sizes_of(b)[2]);
        let own = copying.columns.iter().chain(std::iter::repeat(&0));
        let columns = of_matrices.iter().zip(own).map(|(matrix, own)| matrix - own).collect();
        Copying { columns, ..Copying::default() }.to_new(&x.array).map(Some)
    }

    fn substitute(&self, x: &Packed<W>) -> Result<()> {
        let (gpu, count) = (x.array.stream(), sizes_of(&x.array)[0]);
        match &self.pivots {
            Some(pivots) => {
                solver::getrs(gpu, self.factors.matrices()?, &pivots.span()?, x.matrices()?)
            }
            None => (0..count).try_for_each(|index| {
                let (one, upper) =
                    (bytemuck::cast(W::nearest(1.0)), Matrix::upper(self.factors.matrix(index)?)?);
                blas::trsm(gpu, one, upper, x.matrix(index)?)
            }),
        }
    }
}

impl<D: Scalar<Real = f64>> Lu<D> {
    /// Scales the matrices into range and factorises them in double precision, if cuSOLVER can.
    pub(super) fn careful<T: Scalar<Double = D>>(a: &Array<T>) -> Result<Option<Self>> {
        let (packed, sizes) = Copying::default().pack::<T, D>(a, Lines::RowsToo)?;
        if sizes.spread() > MAX_SPREAD {
            return Ok(None);
        }
        let shifts = rescale(a, &packed.array, Part::Whole, &sizes)?;
        let (mut lu, pivots) = Self::factorise(packed)?;
        lu.shifts = shifts;
        if !pivots.are_ordinary::<D>() {
            return Ok(None);
        }
        if lu.is_singular.contains(&false) && !pivots.are_clear::<D>() {
            let exact = are_singular(&materialize(a.cast::<D>())?)?.to_vec()?;
            lu.is_singular.iter_mut().zip(exact).for_each(|(is, exactly)| *is |= exactly);
        }
        Ok(Some(lu))
    }
}
