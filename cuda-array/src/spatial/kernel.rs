//! Launching `distances.cu`.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use crate::extend::{Header, Pointer, cpp_name, ensure, header, invalid, multiprocessors};
use crate::{Array, DType, Element, Float};

static DISTANCES: Header = header!("distances.cu"; METRICS);
static METRICS: Header = header!("metrics.cuh");

const WARPS: usize = 8;
const LANES: usize = 32;
const MAX_GRID: [usize; 2] = [i32::MAX as usize, u16::MAX as usize];
/// With more columns than this, partial sums in `f32` are accumulated in `f64`.
const LONG_POINT: usize = 1024;

/// A metric of `metrics.cuh`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Formula<'a> {
    Euclidean,
    Sqeuclidean,
    Cityblock,
    Chebyshev,
    MaxNorm,
    Minkowski(f64),
    Hamming,
    Jaccard,
    Canberra,
    Braycurtis,
    Cosine,
    Seuclidean,
    /// With the row-major inverse covariance.
    Mahalanobis(&'a Array<f64>),
}

impl Formula<'_> {
    /// The formula's name in the kernel, how many numbers a point has in each column, and whether
    /// the formula is so cheap that each thread should compute many distances.
    fn facts(self) -> (&'static str, usize, bool) {
        match self {
            Self::Euclidean => ("spatial::Euclidean", 1, true),
            Self::Sqeuclidean => ("spatial::Sqeuclidean", 1, true),
            Self::Cityblock => ("spatial::Cityblock", 1, true),
            Self::Chebyshev => ("spatial::Chebyshev", 1, true),
            Self::MaxNorm => ("spatial::MaxNorm", 1, false),
            Self::Minkowski(_) => ("spatial::Minkowski", 1, false),
            Self::Hamming => ("spatial::Hamming", 1, true),
            Self::Jaccard => ("spatial::Jaccard", 1, false),
            Self::Canberra => ("spatial::Canberra", 1, false),
            Self::Braycurtis => ("spatial::Braycurtis", 1, false),
            Self::Cosine => ("spatial::Cosine", 1, true),
            Self::Seuclidean => ("spatial::Seuclidean", 2, false),
            Self::Mahalanobis(_) => ("spatial::Mahalanobis", 2, false),
        }
    }
}

/// The distances between the rows of `a` and those of `b`, or without `b` the condensed distances
/// among the rows of `a`. `T` is `f32` or `f64`, and must be `f64` for `Cosine`. If the formula
/// needs two numbers for each column, they lie along a third axis.
pub(super) fn distances<T: Float, R: Element>(
    formula: Formula<'_>,
    a: &Array<T>,
    b: Option<&Array<T>>,
) -> Result<Array<R>> {
    let (name, numbers, is_short) = formula.facts();
    let (a, other) = (a.to_contiguous()?, b.map(Array::to_contiguous).transpose()?);
    let (stream, is_condensed, b) = (a.stream(), other.is_none(), other.as_ref().unwrap_or(&a));
    let (a_rows, b_rows, columns) = (a.shape()[0], b.shape()[0], a.shape()[1]);
    assert!([&a, b].iter().all(|points| points.len() == points.shape()[0] * columns * numbers));
    let shape = match is_condensed {
        true => {
            let twice = a_rows.checked_mul(a_rows.saturating_sub(1));
            vec![twice.ok_or_else(|| invalid!("{a_rows} points have too many pairs"))? / 2]
        }
        false => vec![a_rows, b_rows],
    };
    // SAFETY: the kernel writes every element.
    let result = unsafe { Array::uninit(stream, shape) }?;
    if result.is_empty() {
        return Ok(result);
    }

    let is_narrow = size_of::<R>() < size_of::<f64>();
    let sums = if matches!(formula, Formula::Cosine) && is_narrow { DType::F32 } else { T::DTYPE };
    let is_sum = !matches!(formula, Formula::Chebyshev | Formula::MaxNorm);
    let is_long = is_sum && sums == DType::F32 && columns > LONG_POINT;
    // How many columns of the result a thread has.
    let own = if is_short && b_rows <= 2 * LANES { b_rows.div_ceil(LANES) } else { 4 };
    let across = b_rows.div_ceil(own * LANES);
    ensure!(across <= MAX_GRID[0], "{b_rows} points are more than {}", MAX_GRID[0] * own * LANES);
    let many = if columns <= 4 { 8 } else { 64 / sums.size() };
    let fills_gpu = across * (a_rows / (WARPS * many)) >= 2 * multiprocessors(stream)?;
    let rows = if is_short && fills_gpu { many } else { 4 };
    let depth = if columns <= 4 { 4 } else { 16 / numbers };
    // With few columns the kernel is bound by its writes, so more resident blocks help.
    let is_light = own == 1 || (columns <= 4 && rows == many);
    let blocks = if is_light && sums == DType::F32 { 4 } else { 2 };
    let (wide, out) = (cpp_name(sums), cpp_name(R::DTYPE));
    let kernel = DISTANCES
        .instance(
            "spatial::distances",
            &[&name, &wide, &out, &rows, &own, &depth, &blocks, &is_long],
        )
        .load(stream)?;
    let down = a_rows.div_ceil(WARPS * rows).min(MAX_GRID[1]);
    let launch = Launch::new([across, down], LANES * WARPS);
    let (p, matrix) = match formula {
        Formula::Minkowski(p) => (p, None),
        Formula::Mahalanobis(inverse) => {
            assert!(inverse.shape() == [columns; 2] && inverse.is_contiguous());
            // How much cancellation is allowed before it would show in the result's type.
            (2f64.powi(if is_narrow { 28 } else { 10 }), Some(inverse.pointer()))
        }
        _ => (0.0, None),
    };
    let matrix = Pointer::or_null(matrix);
    let (from, to, into) = (a.pointer(), b.pointer(), result.pointer_mut()?);
    let arguments = (from, to, into, a_rows, b_rows, columns, p, matrix, u32::from(is_condensed));
    // SAFETY: the inputs and the matrix are row-major with the sizes given, and the result has an
    // element for each pair.
    unsafe { stream.launch(&kernel, launch, arguments) }?;
    Ok(result)
}
