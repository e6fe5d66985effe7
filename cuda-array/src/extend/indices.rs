//! Gathering, scattering and sorting with indices whose range the caller knows.

use cuda_safe::Result;

use super::Table;
use crate::error::{Site, ensure, named};
use crate::expr::ToTerm;
use crate::graph::Term;
use crate::{Array, Bounds, Element, Expr, Operand, Selection};

/// The elements of `vector` at `indices`, with 0 for an index outside `0..len`. Unlike
/// [`take`](Expr::take) it accepts every index, so it need not wait for the GPU.
///
/// ```
/// # use cuda_array::{Array, extend};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[2i64, -1, 1])?;
/// assert_eq!(extend::look_up(&x, &x).to_vec()?, [1, 0, -1]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[track_caller]
pub fn look_up<T: Element>(vector: &Array<T>, indices: impl Operand<i64>) -> Expr<T> {
    let _site = Site::enter();
    Expr::new(Term::call("op::take", T::DTYPE, [Expr::of(indices).term, Table::new(vector).term()]))
}

/// [`Selection::set`] for indices that are all distinct, which avoids a sort. Indices are
/// [clipped](Bounds::Clip), which avoids a wait. If an element is picked twice anyway, it gets an
/// unspecified value.
///
/// # Errors
/// If the values do not fit, or the array is read-only.
pub fn set_distinct<T: Element>(selection: Selection<T>, values: impl Operand<T>) -> Result<()> {
    selection.bounds(Bounds::Clip).distinct().set(values)
}

/// [`argsort`](Expr::argsort) of a vector of keys in `0..=highest`. It takes one pass for each byte
/// of `highest`, instead of eight passes. If a key is out of range, the result is an unspecified
/// permutation.
///
/// # Errors
/// If the keys are not a vector, or as for [`Expr::eval`].
pub fn argsort_up_to(keys: impl Operand<i64>, highest: u64) -> Result<Array<i64>> {
    named("argsort_up_to", || {
        let keys = Expr::of(keys);
        let shape = keys.shape()?;
        ensure!(shape.len() == 1, "shape {shape:?} is not that of a vector");
        Ok(match u32::try_from(highest) {
            Ok(_) => keys.cast::<u32>().eval()?.sort_with_order(highest)?.1,
            Err(_) => keys.cast::<u64>().eval()?.sort_with_order(highest)?.1,
        })
    })
}
