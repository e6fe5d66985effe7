//! Values as columns of real numbers. Interpolation is linear, so a complex column is two real
//! ones.

use cuda_safe::Result;

use crate::{Array, Complex, Element, Expr};

/// How many real numbers make an element.
pub(super) fn parts<T: Element>() -> usize {
    size_of::<T>() / size_of::<T::Real>()
}

/// The real numbers of `values` in row-major order, as a contiguous vector.
pub(super) fn to_reals<T: Element>(values: Expr<T>) -> Result<Array<f64>> {
    match T::DTYPE.is_complex() {
        true => values.cast::<Complex<f64>>().into_array()?.to_contiguous()?.ravel()?.view_as(),
        false => values.cast::<f64>().into_array()?.to_contiguous()?.ravel(),
    }
}

/// The inverse of [`to_reals`].
pub(super) fn from_reals<T: Element>(reals: Expr<f64>, shape: &[usize]) -> Result<Array<T>> {
    let reals = reals.eval()?.ravel()?;
    let values = match T::DTYPE.is_complex() {
        true => reals.view_as::<Complex<f64>>()?.cast::<T>(),
        false => reals.cast::<T>(),
    };
    values.eval()?.reshape(shape)
}

/// A shape as `[outer, along, inner]` around `axis`, where `inner` counts real numbers.
pub(super) fn around<T: Element>(shape: &[usize], axis: usize) -> [usize; 3] {
    let count = |sizes: &[usize]| sizes.iter().product::<usize>();
    [count(&shape[..axis]), shape[axis], count(&shape[axis + 1..]) * parts::<T>()]
}
