//! Determinants.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::kernels::DETERMINANT;
use super::lu::Lu;
use super::stack::{Scalar, merge_batch, sizes_of, with_batch_of};
use super::teams::{Work, tile_len};
use crate::error::named;
use crate::expr::materialize;
use crate::kernel::{Instance, compile_ahead};
use crate::linalg::matrices::Matrices;
use crate::linalg::products::square;
use crate::{Array, Operand};

/// The determinant of each matrix.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn det<T: Scalar>(a: impl Operand<T>) -> Result<Array<T>> {
    named("det", || determinants(&materialize(a)?, None))
}

/// The sign of each determinant, and the logarithm of its magnitude: 0 and -∞ for a singular
/// matrix.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn slogdet<T: Scalar>(a: impl Operand<T>) -> Result<(Array<T>, Array<T::Real>)> {
    named("slogdet", || {
        let a = materialize(a)?;
        let count = square(a.shape())?.0.iter().product();
        let logarithms = Array::zeros(a.stream(), [count, 1, 1])?;
        Ok((determinants(&a, Some(&logarithms))?, with_batch_of(&a, &logarithms, 0)?))
    })
}

/// The determinants. If a stack for the `logarithms` is given, it is filled, and the result is the
/// signs.
fn determinants<T: Scalar>(
    given: &Array<T>,
    logarithms: Option<&Array<T::Real>>,
) -> Result<Array<T>> {
    let (gpu, n, a) = (given.stream(), square(given.shape())?.1, merge_batch(given)?);
    // SAFETY: either `multiply_pivots` or the kernel below writes every element.
    let values = unsafe { Array::uninit(gpu, [sizes_of(&a)[0], 1, 1]) }?;
    let mut work =
        Work::new(&DETERMINANT, "determinant", sizes_of(&a), tile_len(n, n).saturating_add(n));
    work.is_unbounded = true;
    let by_library = || {
        compile_ahead(gpu, &[pivots_kernel::<T, T>()], || {
            if let Some(lu) = Lu::reliable(&a)? {
                return multiply_pivots::<T, T>(&lu, &values, logarithms).map(Some);
            }
            Lu::careful(&a)?.map(|lu| multiply_pivots(&lu, &values, logarithms)).transpose()
        })
    };
    if a.is_empty() || work.suits::<T>(gpu)? || by_library()?.is_none() {
        let stacks =
            [Matrices::read(&a), Matrices::write(&values)?, Matrices::write_if(logarithms)?];
        // SAFETY: the outputs have an element for each matrix, and `work` has the workspace that
        // `Lu` in lu.cuh needs.
        unsafe { work.run::<T>(gpu, &[n], &stacks) }?;
    }
    with_batch_of(given, &values, 0)
}

fn pivots_kernel<T: Scalar, W: Scalar>() -> Instance {
    DETERMINANT.instance("multiply_pivots", &[&T::DTYPE.cpp(), &W::DTYPE.cpp()])
}

/// Writes the results of [`determinants`].
fn multiply_pivots<T: Scalar, W: Scalar>(
    lu: &Lu<W>,
    values: &Array<T>,
    logarithms: Option<&Array<T::Real>>,
) -> Result<()> {
    let factors = &lu.factors.array;
    let (gpu, [count, n, _]) = (factors.stream(), sizes_of(factors));
    assert!(values.len() == count && logarithms.is_none_or(|each| each.len() == count));
    let pivots = lu.pivots.as_ref().map_or(Ok(Vec::new()), Array::to_vec)?;
    let starts = pivots.chunks(n).zip(&lu.is_singular).enumerate().flat_map(
        |(index, (pivots, &is_singular))| {
            let swaps = pivots.iter().zip(1..).filter(|&(&pivot, row)| pivot != row).count();
            let sign = if is_singular { 0 } else { [1, -1][swaps % 2] };
            [sign, -lu.shifts[index] * n as i32]
        },
    );
    let starts = Array::from_slice(gpu, [count, 1, 2], &Vec::from_iter(starts))?;
    let kernel = pivots_kernel::<T, W>().load(gpu)?;
    let (values, logarithms) = (Matrices::write(values)?, Matrices::write_if(logarithms)?);
    let arguments =
        (count, n, Matrices::read(factors), Matrices::read(&starts), values, logarithms);
    // SAFETY: each thread reads only one matrix's diagonal and entry of `starts`, and writes that
    // matrix's results, whose lengths are asserted above.
    unsafe { gpu.launch(&kernel, Launch::over(count), arguments) }
}
