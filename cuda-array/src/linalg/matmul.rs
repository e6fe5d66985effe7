//! The matrix product: its shapes, and the choice of what computes it.

use cuda_safe::{Launch, Result};

use crate::compile::cuda_file;
use crate::error::{ensure, invalid};
use crate::expr::check_same_context;
use crate::layout::{Shape, broadcast_shapes, checked_len};
use crate::routine::Routines;
use crate::{Array, DType, Element, Expr, Operand};

const KERNELS: Routines = Routines(&[cuda_file!("matmul.cu")]);
/// The side of the part of the result that one block of `multiply` makes.
const TILE: usize = 64;
/// A part of a batch with this many elements in an operand is worth a launch of its own.
const LARGE: usize = 1 << 18;

pub(super) fn matmul<T: Element>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    let product = || {
        check_same_context(a.stream(), b.stream())?;
        match (a.ndim(), b.ndim()) {
            (0, _) | (_, 0) => Err(invalid!("a scalar is no matrix: use `*`")),
            (1, _) => matrices(&a.expand_dims(0)?, &column(b)?)?.squeeze(-2),
            _ => matrices(a, &column(b)?),
        }
    };
    product()
        .and_then(|c| if b.ndim() == 1 { c.squeeze(-1) } else { Ok(c) })
        .map_err(|error| error.during(format_args!("matmul of {:?} by {:?}", a.shape(), b.shape())))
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

fn matrices<T: Element>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    let ((a_batch, [m, k]), (b_batch, [terms, n])) = (split(a.shape())?, split(b.shape())?);
    ensure!(k == terms, "rows of {k} elements do not fit columns of {terms}");
    let batch = broadcast_shapes(a_batch, b_batch)?;
    let shape = joined(&batch, &[m, n]);
    if checked_len(&shape)? == 0 || k == 0 {
        return Array::zeros(a.stream(), shape);
    }
    // Tiles would be mostly empty, or would add nothing up.
    let is_thin = !has_library(T::DTYPE) && (m == 1 || n == 1 || m * n <= TILE);
    if is_thin || k == 1 || m * n == 1 {
        let (a, b) = (a.expand_dims(-1)?, b.expand_dims(-3)?);
        return sum_of_products(a.expr(), b.expr(), -2).eval();
    }
    // SAFETY: the product writes every element.
    let c = unsafe { Array::uninit(a.stream(), shape) }?;
    if batch.is_empty() {
        multiply(a, b, &c)?;
    } else if let Some(rows) = merged(a, &[a.len() / k, k]).filter(|_| b.len() == k * n) {
        // One matrix for the whole batch: that is a single tall product.
        multiply(&rows, &b.reshape([k, n])?, &c.reshape([c.len() / n, n])?)?;
    } else {
        let [a, b] =
            [(a, [m, k]), (b, [k, n])].map(|(x, own)| x.broadcast_to(joined(&batch, &own)));
        multiply_batches(&a?, &b?, &c)?;
    }
    Ok(c)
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

/// A view in another shape of as many elements, if strides can give one.
fn merged<T: Element>(x: &Array<T>, shape: &[usize]) -> Option<Array<T>> {
    let (stream, view) = x.parts();
    view.layout.reshaped(shape).map(|layout| Array::new(stream, view.with(layout)))
}

/// All three have the same batch axes, which must become one.
fn multiply_batches<T: Element>(a: &Array<T>, b: &Array<T>, c: &Array<T>) -> Result<()> {
    let count = split(c.shape())?.0.iter().product();
    let flat = |x: &Array<T>| joined(&[count], &x.shape()[x.ndim() - 2..]);
    let copied = [a, b].into_iter().filter(|x| merged(x, &flat(x)).is_none());
    if copied.map(|x| x.len() / x.shape()[0]).all(|part| part < LARGE) {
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

/// Sizes or strides of two or three axes, after `single` for a batch that is not there.
pub(super) fn three<N: Copy>(axes: &[N], single: N) -> [N; 3] {
    let last = axes.len() - 1;
    [if last == 2 { axes[0] } else { single }, axes[last - 1], axes[last]]
}

/// The shapes fit, none is empty, there is at most one batch axis, and `c` is new and row-major.
fn multiply<T: Element>(a: &Array<T>, b: &Array<T>, c: &Array<T>) -> Result<()> {
    #[cfg(feature = "cublas")]
    if let Some(gemm) = super::gemm::for_type() {
        return gemm(a, b, c);
    }
    let ([count, m, n], [.., k]) = (three(c.shape(), 1), three(a.shape(), 1));
    let kernel = KERNELS.kernel(c.stream(), "multiply", &[&T::DTYPE.cpp(), &TILE])?;
    let tiles = count * m.div_ceil(TILE) * n.div_ceil(TILE);
    let [a_steps, b_steps] = [a, b].map(|x| three(x.strides(), 0));
    let arguments =
        (a.pointer(), a_steps, b.pointer(), b_steps, c.pointer_mut()?, [count, m, n, k]);
    // SAFETY: the kernel keeps to the elements of the three arrays, and one thread writes each of `c`.
    unsafe { c.stream().launch(&kernel, Launch::new(tiles.min(1 << 30), 256), arguments) }
}
