//! The matrix product: its shapes, and the choice of kernel or library.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use crate::error::{ensure, invalid};
use crate::graph::check_same_context;
use crate::kernel::{Header, header};
use crate::layout::{Shape, broadcast_shapes};
use crate::{Array, DType, Element, Expr, Operand};

static KERNELS: Header = header!("matmul.cu");
/// The side of the part of the result that one block of `multiply` makes.
const TILE: usize = 64;
/// A slice of a batch is worth a launch of its own if it has this many elements in an operand.
const LARGE: usize = 1 << 18;

pub(super) fn matmul<T: Element>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    matmul_to(a, b, None)
}

/// The product, in `target` if there is one.
pub(super) fn matmul_to<T: Element>(
    a: &Array<T>,
    b: &Array<T>,
    target: Option<&Array<T>>,
) -> Result<Array<T>> {
    let product = || {
        check_same_context(a.stream(), b.stream())?;
        ensure!(a.ndim() > 0 && b.ndim() > 0, "a scalar is no matrix: use `*`");
        let (left, right) = (if a.ndim() == 1 { a.expand_dims(0)? } else { a.view() }, column(b)?);
        let ((a_batch, [m, k]), (b_batch, [terms, n])) =
            (split(left.shape())?, split(right.shape())?);
        ensure!(k == terms, "rows of {k} elements do not fit columns of {terms}");
        let batch = broadcast_shapes(a_batch, b_batch)?;
        // The axis that was added to a vector is left out of the result.
        let mut shape = batch.clone();
        shape.extend(
            [(a, m), (b, n)].into_iter().filter(|side| side.0.ndim() > 1).map(|side| side.1),
        );
        let c = match target {
            Some(target) => target.check_takes(a.stream(), &shape).map(|()| target.view())?,
            // SAFETY: the product writes every element.
            None => unsafe { Array::uninit(a.stream(), shape) }?,
        };
        if !c.is_empty() {
            let reshaped =
                (a.ndim() == 1 || b.ndim() == 1).then(|| c.reshape(joined(&batch, &[m, n])));
            matrices(
                &left,
                &right,
                reshaped.transpose()?.as_ref().unwrap_or(&c),
                target.is_none(),
            )?;
        }
        Ok(c)
    };
    product().map_err(|error: cuda_safe::Error| {
        error.during(format_args!("matmul of {:?} by {:?}", a.shape(), b.shape()))
    })
}

/// A vector as a matrix of one column, and anything else as it is.
pub(super) fn column<T: Element>(b: &Array<T>) -> Result<Array<T>> {
    if b.ndim() == 1 { b.expand_dims(1) } else { Ok(b.view()) }
}

/// The batch's shape, and the rows and columns.
pub(super) fn split(shape: &[usize]) -> Result<(&[usize], [usize; 2])> {
    let parts = shape.split_last_chunk().map(|(batch, matrix)| (batch, *matrix));
    parts.ok_or_else(|| invalid!("shape {shape:?} has fewer than two axes"))
}

pub(super) fn joined(batch: &[usize], matrix: &[usize]) -> Shape {
    batch.iter().chain(matrix).copied().collect()
}

/// Stores the product in `c`, which has the product's shape and is not empty. Unless `c` is new, it
/// may have any strides and overlap the operands. It is then written in a single call, so that a
/// failure leaves it unchanged.
fn matrices<T: Element>(a: &Array<T>, b: &Array<T>, c: &Array<T>, is_new: bool) -> Result<()> {
    let ((batch, [m, n]), k) = (split(c.shape())?, a.shape()[a.ndim() - 1]);
    if k == 0 {
        return c.assign(T::nearest(0.0));
    }
    // Use a plain reduction where tiles would be mostly empty, or there is only one term.
    let is_thin = !has_library(T::DTYPE) && (m == 1 || n == 1 || m * n <= TILE);
    if is_thin || k == 1 || m * n == 1 {
        let (a, b) = (a.expand_dims(-1)?, b.expand_dims(-3)?);
        return c.assign(sum_of_products(a.expr(), b.expr(), -2));
    }
    let can_write =
        |c: &Array<T>| is_new || (!c.may_share_memory(a) && !c.may_share_memory(b) && is_taken(c));
    if batch.is_empty() {
        if can_write(c) {
            return multiply(a, b, c);
        }
    } else if b.len() == k * n
        && let Some(rows) = merged(a, &[a.len() / k, k])
        && let Some(tall) = merged(c, &[c.len() / n, n]).filter(can_write)
    {
        // `b` is the same for the whole batch, so this is a single tall product.
        return multiply(&rows, &b.reshape([k, n])?, &tall);
    } else {
        let (a, b) =
            (a.broadcast_to(joined(batch, &[m, k]))?, b.broadcast_to(joined(batch, &[k, n]))?);
        if is_new || (is_one_call(&a, &b) && merged(c, &flat(c)).is_some_and(|c| can_write(&c))) {
            return multiply_batches(&a, &b, c);
        }
    }
    // SAFETY: the product writes every element.
    let product = unsafe { Array::uninit(c.stream(), c.shape()) }?;
    matrices(a, b, &product, true)?;
    c.assign(product)
}

/// The sum of `a * b` over `axes`, in `T`. No product is rounded to 16 bits.
pub(super) fn sum_of_products<T: Element>(
    a: Expr<T>,
    b: Expr<T>,
    axes: impl Into<crate::Axes>,
) -> Expr<T> {
    match T::DTYPE {
        DType::F16 | DType::BF16 => times(a.cast::<f32>(), b.cast::<f32>()).sum(axes).cast(),
        _ => times(a, b).sum(axes).cast(),
    }
}

/// `a * b`, also for `bool`.
pub(super) fn times<T: Element>(a: impl Operand<T>, b: impl Operand<T>) -> Expr<T> {
    (Expr::of(a).cast::<T::Sum>() * Expr::of(b).cast::<T::Sum>()).cast()
}

/// A view with another shape and the same number of elements, if strides can express it.
fn merged<T: Element>(x: &Array<T>, shape: &[usize]) -> Option<Array<T>> {
    let (stream, view) = x.parts();
    view.layout.reshaped(shape).map(|layout| Array::new(stream, view.with(layout)))
}

/// The shape with its batch axes merged into one.
fn flat<T: Element>(x: &Array<T>) -> [usize; 3] {
    let (batch, matrix) = x.shape().split_at(x.ndim() - 2);
    [batch.iter().product(), matrix[0], matrix[1]]
}

/// Whether the batch axes can be merged, by their strides or by a copy that costs less than a loop.
fn is_one_call<T: Element>(a: &Array<T>, b: &Array<T>) -> bool {
    let copied = [a, b].into_iter().filter(|x| merged(x, &flat(x)).is_none());
    copied.map(|x| x.len() / x.shape()[0]).all(|part| part < LARGE)
}

/// Multiplies batches. All three arrays have the same batch axes, and those of `c` must be
/// mergeable without a copy.
fn multiply_batches<T: Element>(a: &Array<T>, b: &Array<T>, c: &Array<T>) -> Result<()> {
    if is_one_call(a, b) {
        return multiply(&a.reshape(flat(a))?, &b.reshape(flat(b))?, &c.reshape(flat(c))?);
    }
    (0..c.shape()[0]).try_for_each(|index| {
        multiply_batches(
            &a.slice_axis(0, index)?,
            &b.slice_axis(0, index)?,
            &c.slice_axis(0, index)?,
        )
    })
}

fn has_library(dtype: DType) -> bool {
    use DType::{BF16, C64, C128, F16, F32, F64};
    cfg!(feature = "cublas") && matches!(dtype, F16 | BF16 | F32 | F64 | C64 | C128)
}

/// Whether [`multiply`] can write an array with these strides.
#[cfg_attr(not(feature = "cublas"), expect(unused_variables))]
fn is_taken<T: Element>(c: &Array<T>) -> bool {
    #[cfg(feature = "cublas")]
    if has_library(T::DTYPE) {
        return super::gemm::can_write(c);
    }
    true
}

/// The sizes or strides of two or three axes, as three. `single` stands in for a missing batch
/// axis.
pub(super) fn three<N: Copy>(axes: &[N], single: N) -> [N; 3] {
    let last = axes.len() - 1;
    [if last == 2 { axes[0] } else { single }, axes[last - 1], axes[last]]
}

/// Writes `a b` to `c`. The shapes must fit, none may be empty, and there is at most one batch
/// axis. `c` must not overlap the operands, and must have strides that are [taken](is_taken).
fn multiply<T: Element>(a: &Array<T>, b: &Array<T>, c: &Array<T>) -> Result<()> {
    if super::narrow::try_multiply(a, b, c)? {
        return Ok(());
    }
    let _claim = c.announce_write()?;
    #[cfg(feature = "cublas")]
    if let Some(gemm) = super::gemm::for_type() {
        return gemm(a, b, c);
    }
    let ([count, m, n], [.., k]) = (three(c.shape(), 1), three(a.shape(), 1));
    let kernel = KERNELS.instance("multiply", &[&T::DTYPE.cpp(), &TILE]).load(c.stream())?;
    let tiles = count * m.div_ceil(TILE) * n.div_ceil(TILE);
    let [a_steps, b_steps, c_steps] = [a, b, c].map(|x| three(x.strides(), 0));
    let arguments =
        (a.pointer(), a_steps, b.pointer(), b_steps, c.pointer_mut()?, c_steps, [count, m, n, k]);
    // SAFETY: the kernel touches only the elements of the three arrays, and exactly one thread
    // writes each element of `c`.
    unsafe { c.stream().launch(&kernel, Launch::new(tiles.min(1 << 30), 256), arguments) }
}
