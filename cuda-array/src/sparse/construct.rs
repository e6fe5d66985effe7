//! New matrices, from their parts and from other matrices.

use std::borrow::Borrow;
use std::collections::HashSet;

use cuda_safe::{Result, Stream};

use super::entries::{Entries, Repeats, check_shape};
use super::{Format, Matrix, dense, iota};
use crate::extend::{check_range, ensure, invalid, named};
use crate::{Array, Expr, Number, Operand, Side};

/// A copy of the caller's values.
fn own_values<T: Number>(data: impl Operand<T>) -> Result<Array<T>> {
    let data = Expr::of(data).into_array()?;
    ensure!(data.ndim() == 1, "the data has shape {:?}, not one axis", data.shape());
    data.copy()
}

/// Copies the caller's indices, one for each of `values`, and checks their range.
fn own_indices<T: Number>(
    what: &'static str,
    indices: impl Operand<i64>,
    values: &Array<T>,
    size: usize,
) -> Result<Array<i64>> {
    let indices = dense(values.stream(), indices)?;
    let (own, wanted) = (indices.shape(), values.shape());
    ensure!(own == wanted, "the {what} indices have shape {own:?}, and the data {wanted:?}");
    let complaint = move |index: &str| format!("{what} {index} is out of range for size {size}");
    check_range(indices, 0..=size as i64 - 1, complaint).eval()
}

/// A COO matrix with a copy of `data` at `rows` and `columns`. The entries may be in any order, and
/// duplicates are added up.
///
/// # Errors
/// If the three are not vectors of one length, or an index is negative or outside the shape.
#[doc(alias = "coo_array")]
pub fn coo_matrix<T: Number>(
    shape: [usize; 2],
    data: impl Operand<T>,
    rows: impl Operand<i64>,
    columns: impl Operand<i64>,
) -> Result<Matrix<T>> {
    named("coo_matrix", || {
        check_shape(shape)?;
        let values = own_values(data)?;
        let rows = own_indices("row", rows, &values, shape[0])?;
        let at = [rows, own_indices("column", columns, &values, shape[1])?];
        Entries { at, values }.assemble(shape, Format::Coo, Repeats::Add)
    })
}

/// A CSR matrix whose row `i` has a copy of `data[indptr[i]..indptr[i + 1]]`, in the columns that
/// `indices` gives. A row's columns may be in any order, and duplicates are added up.
///
/// # Errors
/// If `indptr` does not have one more element than there are rows, or does not run from 0 to the
/// length of `data` and of `indices` without decreasing; or if an index is negative or outside the
/// shape.
#[doc(alias = "csr_array")]
pub fn csr_matrix<T: Number>(
    shape: [usize; 2],
    data: impl Operand<T>,
    indices: impl Operand<i64>,
    indptr: impl Operand<i64>,
) -> Result<Matrix<T>> {
    named("csr_matrix", || compressed(shape, "column", own_values(data)?, indices, indptr))
}

/// A CSC matrix: like [`csr_matrix`], with the roles of rows and columns exchanged.
///
/// # Errors
/// As for [`csr_matrix`].
#[doc(alias = "csc_array")]
pub fn csc_matrix<T: Number>(
    [rows, columns]: [usize; 2],
    data: impl Operand<T>,
    indices: impl Operand<i64>,
    indptr: impl Operand<i64>,
) -> Result<Matrix<T>> {
    named("csc_matrix", || {
        Ok(compressed([columns, rows], "row", own_values(data)?, indices, indptr)?.t())
    })
}

fn compressed<T: Number>(
    size: [usize; 2],
    what: &'static str,
    values: Array<T>,
    indices: impl Operand<i64>,
    indptr: impl Operand<i64>,
) -> Result<Matrix<T>> {
    check_shape(size)?;
    let (stream, len) = (values.stream(), values.len());
    let indices = own_indices(what, indices, &values, size[1])?;
    let indptr = dense(stream, indptr)?.copy()?;
    let wanted = [size[0] + 1];
    ensure!(indptr.shape() == wanted, "indptr has shape {:?}, not {wanted:?}", indptr.shape());
    let (first, last) = (indptr.slice_axis(0, 0)?.item()?, indptr.slice_axis(0, -1)?.item()?);
    ensure!(
        (first, last) == (0, len as i64),
        "indptr goes from {first} to {last}, not from 0 to the {len} entries"
    );
    let falls =
        indptr.slice_axis(0, 1..)?.less(indptr.slice_axis(0, ..-1)?).eval()?.flatnonzero()?;
    ensure!(falls.is_empty(), "indptr falls after element {}", falls.slice_axis(0, 0)?.item()?);
    let lines = (indptr.searchsorted(iota(stream, len), Side::Right) - 1).eval()?;
    Entries { at: [lines, indices], values }.assemble(size, Format::Csr, Repeats::Add)
}

/// The rows and columns of the diagonal that is `k` above the main one.
pub(super) fn diagonal(stream: &Stream, shape: [usize; 2], k: i64) -> Result<[Array<i64>; 2]> {
    check_shape(shape)?;
    let [row, column] = [k.saturating_neg().max(0), k.max(0)];
    let len = (shape[0] as i64 - row).min(shape[1] as i64 - column).max(0) as usize;
    Ok([(iota(stream, len) + row).eval()?, (iota(stream, len) + column).eval()?])
}

/// A CSR matrix with ones on the diagonal that is `k` above the main one.
///
/// # Errors
/// If memory runs out.
#[doc(alias = "identity", alias = "eye_array")]
pub fn eye<T: Number>(stream: &Stream, shape: [usize; 2], k: i64) -> Result<Matrix<T>> {
    named("eye", || {
        let at = diagonal(stream, shape, k)?;
        let values = Array::ones(stream, at[0].shape())?;
        Entries { at, values }.assemble(shape, Format::Csr, Repeats::Add)
    })
}

/// A CSR matrix with each of `diagonals` as far above the main diagonal as its offset says. A
/// single element is broadcast along its diagonal. Zeros are not stored.
///
/// # Errors
/// If there are no diagonals, if one has neither its diagonal's length nor a single element, or if
/// there is not one distinct offset inside the shape for each.
#[doc(alias = "diags_array")]
pub fn diags<T: Number>(
    shape: [usize; 2],
    diagonals: &[impl Borrow<Array<T>>],
    offsets: &[i64],
) -> Result<Matrix<T>> {
    named("diags", || {
        let (count, mut seen) = (diagonals.len(), HashSet::new());
        ensure!(
            count > 0 && count == offsets.len(),
            "there are {count} diagonals and {} offsets",
            offsets.len()
        );
        check_shape(shape)?;
        let parts = diagonals.iter().zip(offsets).map(|(values, &k)| {
            let values: &Array<T> = values.borrow();
            ensure!(seen.insert(k), "offset {k} is given twice");
            let is_inside = (-(shape[0] as i64)..=shape[1] as i64).contains(&k);
            ensure!(is_inside, "offset {k} is outside shape {shape:?}");
            let at = diagonal(values.stream(), shape, k)?;
            let values = named(&format!("offset {k}"), || values.broadcast_to(at[0].shape()))?;
            Ok(Entries { at, values: values.to_contiguous()? })
        });
        Entries::joined(&parts.collect::<Result<Vec<_>>>()?)?.summed(shape, Format::Csr)
    })
}

/// The Kronecker product, in the format of `a`.
///
/// # Errors
/// If the product's size overflows, or memory runs out.
pub fn kron<T: Number>(a: &Matrix<T>, b: &Matrix<T>) -> Result<Matrix<T>> {
    named("kron", || {
        let shape = [0, 1].map(|axis| a.shape()[axis].saturating_mul(b.shape()[axis]));
        check_shape(shape)?;
        let (outer, inner) = (a.entries()?, b.entries()?);
        let along = |axis: usize| {
            let blocks = outer.at[axis].expand_dims(1)? * b.shape()[axis] as i64;
            (blocks + &inner.at[axis]).eval()?.ravel()
        };
        let values = (outer.values.expand_dims(1)? * &inner.values).eval()?.ravel()?;
        Entries { at: [along(0)?, along(1)?], values }.assemble(shape, a.format(), Repeats::Add)
    })
}

/// The matrices one below another, in the format of the first.
///
/// # Errors
/// If there are none, or their numbers of columns differ.
pub fn vstack<T: Number>(blocks: &[impl Borrow<Matrix<T>>]) -> Result<Matrix<T>> {
    named("vstack", || stack(blocks, 0))
}

/// The matrices side by side, in the format of the first.
///
/// # Errors
/// If there are none, or their numbers of rows differ.
pub fn hstack<T: Number>(blocks: &[impl Borrow<Matrix<T>>]) -> Result<Matrix<T>> {
    named("hstack", || stack(blocks, 1))
}

fn stack<T: Number>(blocks: &[impl Borrow<Matrix<T>>], axis: usize) -> Result<Matrix<T>> {
    let first: &Matrix<T> = blocks.first().ok_or_else(|| invalid!("there are no blocks"))?.borrow();
    let (mut shape, mut parts) = (first.shape(), Vec::new());
    shape[axis] = 0;
    for block in blocks.iter().map(Borrow::<Matrix<T>>::borrow) {
        let own = block.shape();
        ensure!(
            own[1 - axis] == shape[1 - axis],
            "shapes {:?} and {own:?} do not fit",
            first.shape()
        );
        let mut part = block.entries()?;
        part.at[axis] = (&part.at[axis] + shape[axis] as i64).eval()?;
        parts.push(part);
        shape[axis] += own[axis];
        check_shape(shape)?;
    }
    Entries::joined(&parts)?.assemble(shape, first.format(), Repeats::Add)
}
