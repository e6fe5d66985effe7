//! Checks the arguments of a product, and queues it.

use crate::api::pointers::In;
use crate::driver::{Cublas, Driver, Handle, Outcome, Work, code, ensure};
use crate::machine::{Factor, Matrices, Number, Product};
use crate::softfloat::Format;

const fn number(format: Format, is_complex: bool) -> Number {
    Number { format, is_complex }
}

// The element types, named by the letters in cuBLAS's function names.
pub(super) const H: Number = number(Format::F16, false);
pub(super) const S: Number = number(Format::F32, false);
pub(super) const D: Number = number(Format::F64, false);
pub(super) const C: Number = number(Format::F32, true);
pub(super) const Z: Number = number(Format::F64, true);

/// The types of `A`, `B` and `C`, and then of the factors, from three `cudaDataType`s and a
/// `cublasComputeType_t`.
pub(super) fn mixed_types(data: [u32; 3], compute: u32) -> Outcome<[Number; 4]> {
    let [a, b, c] = data.map(|data| match data {
        0 => Ok(S),
        1 => Ok(D),
        2 => Ok(H),
        4 => Ok(C),
        5 => Ok(Z),
        14 => Ok(number(Format::BF16, false)),
        _ => Err(code::NOT_SUPPORTED),
    });
    let (a, b, c) = (a?, b?, c?);
    let (format, suits) = match compute {
        64 | 65 => (Format::F16, a == H && c == H),
        68 | 69 | 74 | 75 | 77 | 78 => {
            (Format::F32, a.format != Format::F64 && (c == a || c == S && !a.is_complex))
        }
        70 | 71 => (Format::F64, a.format == Format::F64 && c == a),
        _ => return Err(code::NOT_SUPPORTED.into()),
    };
    ensure(suits && a == b, code::NOT_SUPPORTED)?;
    Ok([a, b, c, number(format, c.is_complex)])
}

/// Column-major matrices, as a call gives them.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub(super) address: u64,
    /// A `cublasOperation_t`: none, the transpose, or the conjugate transpose.
    pub(super) operation: u32,
    pub(super) leading: i64,
    pub(super) stride: i64,
}

impl Stored {
    /// `shape` is the matrices' shape after the operation has been applied.
    fn matrices(self, number: Number, shape: [i64; 2]) -> Outcome<Matrices> {
        let Self { address, operation, leading, stride } = self;
        let stored_rows = shape[usize::from(operation != 0)];
        ensure(operation <= 2 && leading >= stored_rows.max(1), code::INVALID_VALUE)?;
        let steps = if operation == 0 { [stride, 1, leading] } else { [stride, leading, 1] };
        Ok(Matrices { address, number, steps, is_conjugated: operation == 2 })
    }
}

/// A vector as a one-column matrix. As in BLAS, a vector with a negative step starts at its far
/// end.
fn column((address, step): (u64, i64), number: Number, len: i64) -> Outcome<Matrices> {
    ensure(step != 0, code::INVALID_VALUE)?;
    let back = step.min(0).wrapping_mul(len.wrapping_sub(1)).wrapping_mul(number.bytes() as i64);
    let address = address.wrapping_sub(back as u64);
    Ok(Matrices { address, number, steps: [0, step, 0], is_conjugated: false })
}

/// `sizes` are the batch count, `m`, `n` and `k`.
fn submit(
    driver: &mut Driver,
    handle: Handle<Cublas>,
    sizes: [i64; 4],
    (factors, number): ([In<u8>; 2], Number),
    operands: [Matrices; 3],
) -> Outcome {
    let Cublas { stream, has_factors_on_device, .. } = *driver.cublas.get(handle)?;
    ensure(sizes.iter().all(|&size| size >= 0), code::INVALID_VALUE)?;
    let [count, rows, columns, terms] = sizes.map(|size| size as usize);
    if [count, rows, columns].contains(&0) {
        return Ok(());
    }
    let is_aligned = |it: &Matrices| it.address.is_multiple_of(it.number.bytes() as u64);
    ensure(operands.iter().all(is_aligned), code::INVALID_VALUE)?;
    let [alpha, beta] = factors.map(|factor| match has_factors_on_device {
        true => Ok(Factor::At(factor.address(), number)),
        false => factor.list(number.bytes()).map(|bytes| Factor::Value(number.decode(&bytes))),
    });
    let (_, context) = driver.stream(stream)?;
    let device = driver.context(context)?.device;
    let product =
        Product { device, count, rows, columns, terms, factors: [alpha?, beta?], operands };
    driver.submit(stream, "a cuBLAS product", Work::Product(product.into()))
}

pub(super) fn gemm(
    driver: &mut Driver,
    handle: Handle<Cublas>,
    sizes @ [_, m, n, k]: [i64; 4],
    factors: [In<u8>; 2],
    [a, b, c]: [Stored; 3],
    types: [Number; 4],
) -> Outcome {
    let (a, b) = (a.matrices(types[0], [m, k])?, b.matrices(types[1], [k, n])?);
    submit(driver, handle, sizes, (factors, types[3]), [a, b, c.matrices(types[2], [m, n])?])
}

/// `shape` is the shape of `a` as it is stored. Each vector is an address and a step.
pub(super) fn gemv(
    driver: &mut Driver,
    handle: Handle<Cublas>,
    shape: [i64; 2],
    factors: [In<u8>; 2],
    (a, x, y): (Stored, (u64, i64), (u64, i64)),
    number: Number,
) -> Outcome {
    let [m, k] = if a.operation == 0 { shape } else { [shape[1], shape[0]] };
    let operands = [a.matrices(number, [m, k])?, column(x, number, k)?, column(y, number, m)?];
    // Unlike `gemm`, `gemv` leaves its output unscaled if `k` is 0.
    submit(driver, handle, [(k != 0).into(), m, 1, k], (factors, number), operands)
}
