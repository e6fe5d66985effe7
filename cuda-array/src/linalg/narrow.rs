//! Products of floats whose results are small matrices, which would leave cuBLAS's tiles mostly
//! empty.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::matmul::three;
use super::matrices::{MATRICES, Matrices};
use crate::kernel::{Header, header, multiprocessors};
use crate::{Array, DType, Element};

static KERNELS: Header = header!("narrow.cu"; MATRICES);
const THREADS: usize = 256;
/// The matrices that a thread of `multiply_stacks` makes an element of.
const OWN: usize = 4;
/// The longest side of a result of `multiply_parts`. Larger ones keep cuBLAS busy.
const TILE: usize = 32;
/// With fewer terms than this, a part of a sum is not worth a block.
const MIN_PART: usize = 256;

/// Writes `a b` to `c` if one of these kernels suits the shapes, and returns whether it did. The
/// shapes must fit, none may be empty, there is at most one batch axis, and `c` must overlap
/// nothing.
pub(super) fn try_multiply<T: Element>(a: &Array<T>, b: &Array<T>, c: &Array<T>) -> Result<bool> {
    let ([count, m, n], [.., k]) = (three(c.shape(), 1), three(a.shape(), 1));
    let is_half = matches!(T::DTYPE, DType::F16 | DType::BF16);
    let is_float = T::Mean::DTYPE == T::DTYPE;
    let is_tile = m.min(n) > 1 && m.max(n) <= TILE;
    // Neighbouring threads read along a row of `b`, which costs several times as much if the row is
    // not contiguous.
    let most_terms = if b.strides()[b.ndim() - 1].abs() == 1 { 4096 } else { 1024 };
    if is_float && count >= 64 && m * n <= 256 && k <= 32 && m * n * k <= most_terms {
        multiply_stacks(a, b, c, [count, m, n, k])?;
    } else if is_float && !is_half && is_tile && count <= 4 && k >= 32 * MIN_PART {
        multiply_parts(a, b, c, [count, m, n, k])?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

fn multiply_stacks<T: Element>(
    a: &Array<T>,
    b: &Array<T>,
    c: &Array<T>,
    size @ [count, m, n, _]: [usize; 4],
) -> Result<()> {
    let kernel = KERNELS.instance("multiply_stacks", &[&T::DTYPE.cpp(), &OWN]).load(c.stream())?;
    let (side_by_side, _claim) = (THREADS / (m * n), c.announce_write()?);
    let arguments = (size, side_by_side, Matrices::read(a), Matrices::read(b), Matrices::write(c)?);
    let launch = Launch::new(count.div_ceil(side_by_side * OWN), side_by_side * m * n);
    // SAFETY: the kernel touches only the elements of the three arrays, and exactly one thread
    // writes each element of `c`.
    unsafe { c.stream().launch(&kernel, launch, arguments) }
}

/// Splits the terms among enough blocks to fill the GPU, and adds their sums in a fixed order.
fn multiply_parts<T: Element>(
    a: &Array<T>,
    b: &Array<T>,
    c: &Array<T>,
    size @ [count, m, n, k]: [usize; 4],
) -> Result<()> {
    let gpu = c.stream();
    let kernel = KERNELS.instance("multiply_parts", &[&T::DTYPE.cpp()]).load(gpu)?;
    let wanted = (4 * multiprocessors(gpu.context())?).div_ceil(count);
    let each = k.div_ceil(wanted).max(MIN_PART).next_multiple_of(64);
    let parts = k.div_ceil(each);
    // SAFETY: the kernel writes every element.
    let sums = unsafe { Array::<T>::uninit(gpu, [count * parts, m, n]) }?;
    let arguments = (size, each, Matrices::read(a), Matrices::read(b), Matrices::write(&sums)?);
    // SAFETY: the kernel touches only the elements of the three arrays, and exactly one block
    // writes each element of `sums`.
    unsafe { gpu.launch(&kernel, Launch::new([parts, count], THREADS), arguments) }?;
    let batch = &c.shape()[..c.ndim() - 2];
    c.assign(sums.reshape([batch, &[parts, m, n]].concat())?.sum(-3).cast::<T>())
}
